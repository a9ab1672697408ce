//! What the token renewer needs from the rest of the ResourceManager.

use std::io::{self, ErrorKind};

use spinnery_protocol::wire;
use spinnery_records::ApplicationId;

/// The ResourceManager, as its token renewer sees it. Only the methods that renew and cancel may
/// block.
pub trait RenewalHost: Send + Sync {
    /// The first renewal of a new application's tokens has ended. An error is the diagnostics with
    /// which to fail the application.
    fn submission_checked(&self, id: ApplicationId, outcome: Result<(), String>);

    /// Why one of an accepted application's tokens cannot be renewed, or `None` once it can again.
    fn failure_changed(&self, id: ApplicationId, failure: Option<String>);

    /// Whether an `RM_DELEGATION_TOKEN` is this cluster's. Others are left alone.
    fn is_own_token(&self, token: &wire::Token) -> bool;

    /// Returns the token's new expiry, in milliseconds since 1970.
    fn renew_own_token(&self, token: &wire::Token) -> Result<i64, RenewalError>;

    fn cancel_own_token(&self, token: &wire::Token) -> Result<(), RenewalError>;
}

/// Why a token could not be renewed, cancelled or fetched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RenewalError {
    pub message: String,
    /// Whether the server has refused, so that a new application need not wait for a retry.
    pub is_permanent: bool,
}

impl From<io::Error> for RenewalError {
    fn from(error: io::Error) -> Self {
        RenewalError {
            message: error.to_string(),
            is_permanent: matches!(
                error.kind(),
                ErrorKind::PermissionDenied | ErrorKind::Unsupported
            ),
        }
    }
}
