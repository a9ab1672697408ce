//! The four RPC ports. Each handler decodes a call, passes it to the service layer, and encodes the
//! result. A [`ServiceError`] becomes here the exception that Hadoop would throw.

mod admin;
mod am;
mod client;
mod encode;
mod ha;
mod tracker;

use spinnery_protocol::rpc::{Identity, Peer};
use spinnery_protocol::security::RmDelegationToken;
use spinnery_protocol::{Exception, ExceptionClass};
use spinnery_schedulers::AskError;

use crate::core::Refusal;
use crate::service::{Authenticator, Caller, Claim, Interface, Operation, ServiceError};
pub use am::AmPort;
pub use client::ClientPort;
pub use encode::Encoder;
pub use ha::HaPort;
pub use tracker::TrackerPort;

/// Each node and each ApplicationMaster keeps one connection open.
const MAX_DAEMON_CONNECTIONS: usize = 131_072;

type RpcResult<T> = Result<T, Exception>;

/// Turns the user of a new connection to the client or admin port into a caller.
async fn authenticate(
    authenticator: &Authenticator,
    peer: Peer<RmDelegationToken>,
) -> RpcResult<Caller> {
    let Peer { identity, address } = peer;
    let interface = Interface::Rpc;
    let caller = match identity {
        Identity::Simple { user, real_user } => {
            authenticator.authenticate(Claim { user, real_user, address, interface }).await
        }
        Identity::Kerberos { principal, proxied_user } => {
            let acts_for = proxied_user.as_ref().map(ToString::to_string);
            authenticator
                .authenticate_principal(&principal, acts_for.as_deref(), address, interface)
                .await
        }
        Identity::Token(token) => {
            authenticator.authenticate_token(&token, address, interface).await
        }
    };
    Ok(caller?)
}

/// Hadoop wraps an `AccessControlException`, which leaves its name at the head of the message.
fn wrapped_denial(denial: impl std::fmt::Display) -> Exception {
    ExceptionClass::YARN.with(format_args!("{}: {denial}", ExceptionClass::ACCESS_CONTROL.name()))
}

impl From<ServiceError> for Exception {
    fn from(error: ServiceError) -> Self {
        use ServiceError::*;
        let class = match error {
            Refused(refusal) => return refusal.into(),
            ImpersonationDenied(_) | ProtocolDenied(_) => ExceptionClass::AUTHORIZATION,
            GroupsUnknown { .. } => ExceptionClass::RETRIABLE,
            InvalidToken(_) => ExceptionClass::INVALID_TOKEN,
            Unauthenticated(_)
            | TransitionDenied(_)
            | NotAdministrator {
                operation: Operation::TransitionToActive | Operation::TransitionToStandby,
                ..
            } => ExceptionClass::ACCESS_CONTROL,
            NotAdministrator { .. } | TokenDenied(_) | Anonymous | RestSubmissionDisabled => {
                return wrapped_denial(error);
            }
            InvalidAmRequest(_) => ExceptionClass::INVALID_RESOURCE_REQUEST,
            TransitionFailed(_) => ExceptionClass::SERVICE_FAILED,
            Invalid(_) | Unsupported(_) | RefreshFailed(_) => ExceptionClass::YARN,
        };
        class.with(error)
    }
}

impl From<Refusal> for Exception {
    fn from(refusal: Refusal) -> Self {
        use Refusal::*;
        let class = match &refusal {
            UnknownApplication(_) | NothingToKill(_) => ExceptionClass::APPLICATION_NOT_FOUND,
            UnknownAttempt(_) | AttemptOver(_) => ExceptionClass::ATTEMPT_NOT_FOUND,
            UnknownContainer(_) => ExceptionClass::CONTAINER_NOT_FOUND,
            MayNotModify(..) | Denied(_) => return wrapped_denial(refusal),
            InvalidAsk(AskError::Resource(_)) => ExceptionClass::INVALID_RESOURCE_REQUEST,
            InvalidAsk(AskError::Label(_)) => ExceptionClass::INVALID_LABEL_REQUEST,
            InvalidAsk(AskError::Blacklist(_)) => ExceptionClass::INVALID_BLACKLIST_REQUEST,
            AmTooLate(_) | AlreadyRegistered(_) | OutOfStep { .. } => {
                ExceptionClass::INVALID_AM_REQUEST
            }
            NotRegistered(_) | FinishBeforeRegister(_) => ExceptionClass::AM_NOT_REGISTERED,
            ForeignRelease(..) => ExceptionClass::INVALID_CONTAINER_RELEASE,
            Stopping | Unsaved(_) | Overloaded(_) => ExceptionClass::RETRIABLE,
            InvalidAsk(AskError::QueueHasNone(_))
            | NothingToSignal(_)
            | MayNotView(..)
            | Rejected(_)
            | StoreFailing(_)
            | NodeRefused(_)
            | UnknownNode(_)
            | NodeOutOfStep { .. } => ExceptionClass::YARN,
        };
        class.with(refusal)
    }
}
