//! Calls the ResourceManager's `ResourceTracker`, and repeats a call until it is answered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use spinnery_conf::node::{NodeManagerSettings, TrackerSettings};
use spinnery_protocol::rpc::{CallError, Client};
use spinnery_protocol::{Call, ExceptionClass};
use tokio::time::sleep;

use crate::liveness::Liveness;
use crate::login;
use crate::state::SharedState;

pub(super) const FIRST_RETRY: Duration = Duration::from_millis(20);
/// Hadoop waits 30 s between tries. A node that is back within a second loses less work.
const LONGEST_RETRY: Duration = Duration::from_secs(1);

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
    liveness: Arc<Liveness>,
    state: SharedState,
}

impl TrackerClient {
    pub fn new(
        settings: &NodeManagerSettings,
        liveness: Arc<Liveness>,
        state: SharedState,
    ) -> Self {
        TrackerClient {
            settings: settings.tracker.clone(),
            client: login::resource_tracker(settings),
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

    /// Notes that all that a heartbeat's response orders has been done.
    pub(super) fn heartbeat_was_applied(&self) {
        self.liveness.heartbeat_was_applied();
    }

    /// Calls until there is an answer. A repeated heartbeat must be the very same request: the
    /// ResourceManager may only replay its reply, and would miss anything new in it.
    pub(super) async fn call<C: Call>(&mut self, request: &C) -> Result<C::Response, RunError> {
        let settings = &self.settings;
        let start = Instant::now();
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
            if settings.timeout.is_some_and(|timeout| start.elapsed() >= timeout) {
                let address = self.address();
                let seconds = start.elapsed().as_secs();
                return Err(RunError::Unreachable { address, seconds, cause: error.to_string() });
            }
            if pause == FIRST_RETRY {
                tracing::warn!("waiting for the ResourceManager at {}: {error}", self.address());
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
