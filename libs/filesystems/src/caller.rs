//! Who calls HDFS and the KMS, and what proves it.

use std::sync::Arc;
use std::{fmt, io};

use spinnery_protocol::security::Credentials;
use spinnery_security::kerberos::Initiator;

/// The identity with which a client calls servers. It holds secrets, and so is not `Debug`.
#[derive(Clone)]
pub enum Caller {
    /// Hadoop's simple authentication: a user name that nothing proves.
    User(String),
    /// A Kerberos login, which acts as `proxied_user` if that is set.
    Kerberos { initiator: Arc<Initiator>, proxied_user: Option<String> },
    /// A job's delegation tokens. Under simple authentication, the client calls as `user` instead.
    Tokens { user: String, credentials: Arc<Credentials> },
}

impl Caller {
    /// The name to give a server that uses simple authentication.
    pub(crate) fn user(&self) -> &str {
        match self {
            Caller::User(user)
            | Caller::Tokens { user, .. }
            | Caller::Kerberos { proxied_user: Some(user), .. } => user,
            Caller::Kerberos { initiator, proxied_user: None } => &initiator.principal().primary,
        }
    }
}

/// The cause of an error that no retry can mend until the caller has other credentials.
#[derive(Debug)]
pub(crate) struct CredentialFailure(pub String);

impl fmt::Display for CredentialFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CredentialFailure {}

impl From<CredentialFailure> for io::Error {
    fn from(failure: CredentialFailure) -> Self {
        io::Error::new(io::ErrorKind::PermissionDenied, failure)
    }
}

/// Whether an operation failed because a token is missing, has expired or was cancelled. Such an
/// error has the kind [`io::ErrorKind::PermissionDenied`].
pub fn is_credential_failure(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<CredentialFailure>())
}

/// The same failure, with another message.
pub(crate) fn reworded(error: &io::Error, message: String) -> io::Error {
    if is_credential_failure(error) {
        return CredentialFailure(message).into();
    }
    io::Error::new(error.kind(), message)
}
