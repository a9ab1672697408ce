//! Errors as Java peers know them: a class name and a message.

use std::borrow::Cow;
use std::fmt;

use spinnery_records::ContainerId;
use spinnery_security::sasl::SaslError;

use crate::{field, wire};

/// The Java class that a client rebuilds, and by which it decides whether to try again.
///
/// Clients retry `java.io.IOException` for a quarter of an hour, which makes a permanent error
/// look like a hang, so that class is not among these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExceptionClass(Cow<'static, str>);

macro_rules! classes {
    ($($name:ident = $class:literal,)+) => {
        impl ExceptionClass {
            $(pub const $name: Self = Self(Cow::Borrowed(concat!("org.apache.hadoop.", $class)));)+
        }
    };
}

classes! {
    YARN = "yarn.exceptions.YarnException",
    APPLICATION_NOT_FOUND = "yarn.exceptions.ApplicationNotFoundException",
    ATTEMPT_NOT_FOUND = "yarn.exceptions.ApplicationAttemptNotFoundException",
    CONTAINER_NOT_FOUND = "yarn.exceptions.ContainerNotFoundException",
    AM_NOT_REGISTERED = "yarn.exceptions.ApplicationMasterNotRegisteredException",
    INVALID_AM_REQUEST = "yarn.exceptions.InvalidApplicationMasterRequestException",
    INVALID_RESOURCE_REQUEST = "yarn.exceptions.InvalidResourceRequestException",
    INVALID_LABEL_REQUEST = "yarn.exceptions.InvalidLabelResourceRequestException",
    INVALID_BLACKLIST_REQUEST = "yarn.exceptions.InvalidResourceBlacklistRequestException",
    INVALID_CONTAINER_RELEASE = "yarn.exceptions.InvalidContainerReleaseException",
    INVALID_CONTAINER = "yarn.exceptions.InvalidContainerException",
    INVALID_AUX_SERVICE = "yarn.exceptions.InvalidAuxServiceException",
    NODE_NOT_READY = "yarn.exceptions.NMNotYetReadyException",
    ACCESS_CONTROL = "security.AccessControlException",
    AUTHORIZATION = "security.authorize.AuthorizationException",
    INVALID_TOKEN = "security.token.SecretManager$InvalidToken",
    RETRIABLE = "ipc.RetriableException",
    STANDBY = "ipc.StandbyException",
    SERVICE_FAILED = "ha.ServiceFailedException",
    HEALTH_CHECK_FAILED = "ha.HealthCheckFailedException",
    IPC = "ipc.IpcException",
    UNREADABLE_MESSAGE = "thirdparty.protobuf.InvalidProtocolBufferException",
    RPC_SERVER = "ipc.RpcServerException",
    NO_SUCH_METHOD = "ipc.RpcNoSuchMethodException",
    NO_SUCH_PROTOCOL = "ipc.RpcNoSuchProtocolException",
    VERSION_MISMATCH = "ipc.RPC$VersionMismatch",
}

impl ExceptionClass {
    pub const SASL: Self = Self(Cow::Borrowed("javax.security.sasl.SaslException"));

    pub fn named(class: impl Into<Cow<'static, str>>) -> Self {
        Self(class.into())
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    /// Whether the same call may succeed later.
    pub fn is_transient(&self) -> bool {
        [Self::RETRIABLE, Self::NODE_NOT_READY, Self::STANDBY].contains(self)
    }

    pub fn with(self, message: impl fmt::Display) -> Exception {
        Exception { class: self, message: message.to_string() }
    }
}

/// A Java exception, as it travels in an RPC response.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Exception {
    pub class: ExceptionClass,
    pub message: String,
}

impl Exception {
    /// The entry that fails one container of a batch.
    pub fn for_container(self, container: ContainerId) -> wire::ContainerExceptionMap {
        let exception = wire::container_exception_map::SerializedException {
            message: Some(self.message),
            trace: Some(String::new()),
            class_name: Some(self.class.0.into_owned()),
            ..Default::default()
        };
        wire::ContainerExceptionMap {
            container_id: field(container),
            exception: field(exception),
            ..Default::default()
        }
    }
}

impl From<SaslError> for Exception {
    fn from(error: SaslError) -> Self {
        ExceptionClass::SASL.with(error)
    }
}

impl From<&wire::ContainerExceptionMap> for Exception {
    fn from(failure: &wire::ContainerExceptionMap) -> Self {
        ExceptionClass::named(failure.exception.class_name().to_owned())
            .with(failure.exception.message())
    }
}
