//! Calls the ResourceManager's `ResourceTracker`, and repeats a call until it is answered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use spinnery_conf::node::{NodeManagerSettings, TrackerSettings};
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::{Call, ExceptionClass};
use tokio::time::sleep;

use crate::liveness::Liveness;
use crate::login::NodeLogin;
use crate::state::SharedState;

pub(super) const FIRST_RETRY: Duration = Duration::from_millis(20);
/// Hadoop waits 30 s between tries. A node that is back within a second loses less work.
const LONGEST_RETRY: Duration = Duration::from_secs(1);

/// How many different causes are logged for one call.
const MAX_LOGGED: usize = 8;

/// Why a NodeManager stopped without being asked to.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(
        "the ResourceManager at {address} (yarn.resourcemanager.resource-tracker.address) has \
         not answered for {seconds} s: {cause}"
    )]
    Unreachable { address: String, seconds: u64, cause: String },
    #[error("the ResourceManager at {address} refused this node: {reason}")]
    Refused { address: String, reason: String },
    #[error("the port for containers (yarn.nodemanager.address) has failed")]
    PortFailed,
}

/// A client of the ResourceManager that tells `liveness` whether its calls are answered.
pub struct TrackerClient {
    settings: TrackerSettings,
    client: Client,
    login: Arc<NodeLogin>,
    liveness: Arc<Liveness>,
    state: SharedState,
}

impl TrackerClient {
    pub fn new(
        settings: &NodeManagerSettings,
        login: Arc<NodeLogin>,
        liveness: Arc<Liveness>,
        state: SharedState,
    ) -> Self {
        TrackerClient {
            settings: settings.tracker.clone(),
            client: login.resource_tracker(),
            login,
            liveness,
            state,
        }
    }

    pub(super) async fn call_once<C: Call>(
        &mut self,
        request: &C,
    ) -> Result<C::Response, CallError> {
        self.client.call(request).await
    }

    pub(super) fn login(&self) -> &NodeLogin {
        &self.login
    }

    /// Notes that all that a heartbeat's response orders has been done.
    pub(super) fn heartbeat_was_applied(&self) {
        self.liveness.heartbeat_was_applied();
    }

    /// Calls until there is an answer. A repeated heartbeat must be the very same request: the
    /// ResourceManager may only replay its reply, and would miss anything new in it.
    pub(super) async fn call<C: Call>(&mut self, request: &C) -> Result<C::Response, RunError> {
        let settings = &self.settings;
        let mut start = Instant::now();
        let mut has_lacked_tickets = false;
        let mut logged = Vec::new();
        let mut pause = FIRST_RETRY;
        self.liveness.call_began();
        loop {
            let answer = self.client.call(request).await;
            self.state.lock().set_connected(answer.is_ok());
            let error = match answer {
                Ok(reply) => {
                    self.liveness.call_was_answered();
                    return Ok(reply);
                }
                Err(error) if is_final(&error) => return Err(self.refused(&error.to_string())),
                Err(error) => error,
            };
            let is_authentication = is_authentication_failure(&error);
            if is_authentication {
                self.login.note_refusal();
            }
            if is_told_to_retry(&error) {
                // The ResourceManager is there, and giving up would end the containers.
                start = Instant::now();
            }
            let is_overdue = settings.timeout.is_some_and(|timeout| start.elapsed() >= timeout);
            if is_overdue && self.login.lacks_tickets().await {
                // Giving up would end the containers, and the fault may be only the KDC's.
                start = Instant::now();
                has_lacked_tickets = true;
            } else if is_overdue && std::mem::take(&mut has_lacked_tickets) {
                // The KDC may have come back since the last try.
                start = Instant::now();
            } else if is_overdue {
                let address = self.address();
                let seconds = start.elapsed().as_secs();
                return Err(RunError::Unreachable { address, seconds, cause: error.to_string() });
            }
            let cause = error.to_string();
            let is_new = is_authentication && logged.len() < MAX_LOGGED && !logged.contains(&cause);
            if pause == FIRST_RETRY || is_new {
                tracing::warn!("waiting for the ResourceManager at {}: {cause}", self.address());
                logged.push(cause);
            }
            sleep(pause.min(settings.longest_pause)).await;
            pause = (pause * 2).min(LONGEST_RETRY);
        }
    }

    pub(super) fn address(&self) -> String {
        self.client.addresses()
    }

    pub(super) fn refused(&self, reason: &str) -> RunError {
        RunError::Refused { address: self.address(), reason: reason.to_owned() }
    }
}

fn is_authentication_failure(error: &CallError) -> bool {
    matches!(error, CallError::Refused(exception) if exception.class == ExceptionClass::SASL)
}

fn is_told_to_retry(error: &CallError) -> bool {
    matches!(error, CallError::Refused(exception) if exception.class == ExceptionClass::RETRIABLE)
}

/// Whether asking again is pointless. A running node outlasts a ResourceManager's other errors.
fn is_final(error: &CallError) -> bool {
    let permanent = [
        ExceptionClass::NO_SUCH_PROTOCOL,
        ExceptionClass::NO_SUCH_METHOD,
        ExceptionClass::VERSION_MISMATCH,
        ExceptionClass::ACCESS_CONTROL,
        ExceptionClass::AUTHORIZATION,
    ];
    matches!(error, CallError::Refused(exception) if permanent.contains(&exception.class))
}
