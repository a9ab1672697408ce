//! The errors of the service layer.

use std::sync::Arc;

use super::Operation;
use crate::core::Refusal;
use crate::delegation::TokenError;

/// Why an operation was not carried out. Clients parse some of the messages, so those are Hadoop's.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    /// The core has refused it.
    #[error(transparent)]
    Refused(#[from] Refusal),

    /// The caller has not proved who it is, or its principal maps to no user.
    #[error("{0}")]
    Unauthenticated(String),
    /// hadoop-policy.xml or `yarn.nodemanager.principal` does not let the caller use a protocol.
    #[error("{0}")]
    ProtocolDenied(String),
    /// hadoop-policy.xml or a proxy-user rule needs groups that could not be looked up. It is no
    /// denial, so callers may try again.
    #[error(
        "The groups of {user} cannot be looked up at present, and {rule} needs them. \
         The ResourceManager's log says why."
    )]
    GroupsUnknown { user: Arc<str>, rule: String },
    /// A delegation token is unreadable, forged, cancelled or expired.
    #[error("{0}")]
    InvalidToken(String),
    /// The caller may not get, renew or cancel this delegation token.
    #[error("{0}")]
    TokenDenied(String),
    /// The `hadoop.proxyuser` rules do not let one user act as the other.
    #[error("{0}")]
    ImpersonationDenied(String),
    #[error("User {user} doesn't have permission to call '{}'", operation.name_in_denial())]
    NotAdministrator { user: Arc<str>, operation: Operation },
    #[error(
        "The default static user cannot carry out this operation. \
         Say who you are with ?user.name=NAME."
    )]
    Anonymous,
    #[error(
        "App submission via REST is disabled. \
         Set yarn.webapp.enable-rest-app-submissions to true to allow it."
    )]
    RestSubmissionDisabled,

    /// An argument is malformed or over a limit.
    #[error("{0}")]
    Invalid(String),
    /// A submission does not say properly what its ApplicationMaster needs.
    #[error("Invalid resource request, {0}")]
    InvalidAmRequest(&'static str),
    #[error("Spinnery does not support {0}")]
    Unsupported(&'static str),
    /// A refresh has changed nothing.
    #[error("{0}")]
    RefreshFailed(String),

    /// This kind of failover is not how the cluster is set up.
    #[error("{0}")]
    TransitionDenied(&'static str),
    #[error("RM could not transition to Active: {0}")]
    TransitionFailed(String),
}

impl From<TokenError> for ServiceError {
    fn from(error: TokenError) -> Self {
        use TokenError::*;
        match error {
            Unreadable | Unknown(_) | NothingToRenew(_) | NothingToCancel(_) | WrongPassword(_)
            | Expired(_) => ServiceError::InvalidToken(error.to_string()),
            NoRenewer { .. } | NotRenewer { .. } | MayNotCancel(_) | TooMany { .. } => {
                ServiceError::TokenDenied(error.to_string())
            }
        }
    }
}
