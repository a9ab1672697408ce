//! What goes into the schedule, and what comes out of it.

use std::sync::Arc;

use spinnery_records::{ApplicationId, Timestamp};

use super::host::RenewalError;
use super::token::{JobSettings, JobTokens, Token};

/// An application that is submitted or recovered.
pub struct NewApplication {
    pub id: ApplicationId,
    pub user: Arc<str>,
    pub tokens: JobTokens,
    pub cancel_when_complete: bool,
    pub is_recovered: bool,
}

/// A request for one application's system credentials.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fetch {
    pub application: ApplicationId,
    pub user: Arc<str>,
}

/// New system credentials.
pub struct FetchedTokens {
    pub tokens: Vec<Token>,
    /// The same as a token file.
    pub file: Arc<[u8]>,
}

/// Something that has happened.
pub enum Input {
    Add(NewApplication),
    Complete(ApplicationId),
    KeepAlive(Vec<ApplicationId>),
    /// The outcome of [`Call::Renew`], which is the token's new expiry.
    Renewed(Token, Result<Timestamp, RenewalError>),
    Cancelled(Token, Result<(), RenewalError>),
    Fetched(Fetch, Result<FetchedTokens, RenewalError>),
    /// Only time has passed.
    Tick,
}

/// Something that the schedule's owner must do.
pub enum Effect {
    /// Make the call, and return its outcome as an input.
    Call(Call),
    /// Accept or fail a new application.
    Checked(ApplicationId, Result<(), String>),
    /// Set or clear the failure in an accepted application's diagnostics.
    Failure(ApplicationId, Option<String>),
    /// Set or remove an application's system credentials.
    SystemCredentials(ApplicationId, Option<Arc<[u8]>>),
}

/// A call to the issuer of a token.
#[derive(Clone)]
pub enum Call {
    Renew(Token, JobSettings),
    Cancel(Token, JobSettings),
    Fetch(Fetch),
}

impl Call {
    /// The input which says that this call has failed.
    pub fn failed(self, error: RenewalError) -> Input {
        match self {
            Call::Renew(token, _) => Input::Renewed(token, Err(error)),
            Call::Cancel(token, _) => Input::Cancelled(token, Err(error)),
            Call::Fetch(fetch) => Input::Fetched(fetch, Err(error)),
        }
    }
}

/// The renewer's state and work. All but the first two fields count from the start of the term.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RenewalMetrics {
    /// The tokens that applications have now.
    pub tokens: u64,
    /// Those whose latest renewal has failed, and will be retried.
    pub failing_tokens: u64,
    pub renewals: u64,
    pub renewal_failures: u64,
    /// Tokens of accepted applications whose renewal has failed for good.
    pub expired_tokens: u64,
    pub cancellations: u64,
    pub cancellation_failures: u64,
    /// Successful requests for system credentials.
    pub fetches: u64,
    pub fetch_failures: u64,
}
