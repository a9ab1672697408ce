//! `ResourceTracker`: registering with the ResourceManager, and the heartbeats that follow.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::wire::NodeAction;
use spinnery_protocol::{Call, Typed, field, known, wire};
use spinnery_records::ExitStatus;
use tokio::time::{sleep, timeout};

use super::keys::{StoredKeys, IssuedKeys, Keys};
use super::reports;
use crate::ledger::StopReason;
use crate::lock;
use crate::node::Node;

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(20);
/// Hadoop waits 30 s between tries. A node that is back within a second loses less work.
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(2);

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

/// The way to the ResourceManager.
pub struct Link {
    node: Arc<Node>,
    client: Client,
}

/// A registered node's dealings with the ResourceManager.
pub struct Tracker {
    link: Link,
    pub keys: Arc<Mutex<Keys>>,
    response_id: i32,
    /// The ResourceManager has told the node to stop, and has struck it off already.
    pub was_told_to_shut_down: bool,
}

impl Link {
    pub fn new(node: Arc<Node>) -> Self {
        let login = Login::User(node.settings.user.clone());
        let client = Client::among(&node.settings.tracker.addresses, login);
        Link { node, client }
    }

    pub async fn join(mut self, stored: StoredKeys) -> Result<Tracker, RunError> {
        let issued = self.register().await?;
        let keys = Arc::new(Mutex::new(Keys::new(self.node.store.clone(), stored, issued)));
        Ok(Tracker { link: self, keys, response_id: 0, was_told_to_shut_down: false })
    }

    async fn register(&mut self) -> Result<IssuedKeys, RunError> {
        let request = reports::registration(&self.node);
        let reply = self.call(&request).await?;
        let (Some(container_tokens), Some(node_tokens), NodeAction::NORMAL) = (
            reply.container_token_master_key.as_ref(),
            reply.nm_token_master_key.as_ref(),
            reply.node_action(),
        ) else {
            return Err(self.refused(reply.diagnostics_message()));
        };
        self.adopt_capacity(reply.resource.as_ref());
        let capacity = self.node.settings.resource_types.show(self.node.ledger().capacity);
        tracing::info!("registered with {} as {}, with {capacity}", self.address(), self.node.id);
        Ok(IssuedKeys {
            container_tokens: container_tokens.decode(),
            node_tokens: node_tokens.decode(),
            resource_manager_id: reply.rm_identifier(),
        })
    }

    fn adopt_capacity(&self, given: Option<&wire::Resource>) {
        if let Some(Ok(capacity)) = given.map(|it| it.decode(&self.node.settings.resource_types)) {
            self.node.ledger().capacity = capacity;
        }
    }

    /// Calls until there is an answer. A repeated heartbeat must be the very same request: the
    /// ResourceManager may only replay its reply, and would miss any news in it.
    async fn call<C: Call>(&mut self, request: &C) -> Result<C::Reply, RunError> {
        let node = Arc::clone(&self.node);
        let settings = &node.settings.tracker;
        let start = Instant::now();
        let mut pause = FIRST_RETRY;
        node.liveness.call_began();
        loop {
            let answer = self.client.call(request).await;
            node.ledger().counters.is_connected = answer.is_ok();
            let error = match answer {
                Ok(reply) => {
                    node.liveness.call_was_answered();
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

    fn address(&self) -> String {
        self.client.addresses()
    }

    fn refused(&self, reason: &str) -> RunError {
        RunError::Refused { address: self.address(), reason: reason.to_owned() }
    }
}

/// Whether asking again is pointless. A running node outlasts a ResourceManager's other errors.
fn is_final(error: &spinnery_protocol::rpc::CallError) -> bool {
    use spinnery_protocol::ExceptionClass as Class;
    let permanent = [
        Class::NO_SUCH_PROTOCOL,
        Class::NO_SUCH_METHOD,
        Class::VERSION_MISMATCH,
        Class::ACCESS_CONTROL,
        Class::AUTHORIZATION,
    ];
    matches!(error, spinnery_protocol::rpc::CallError::Refused(it) if permanent.contains(&it.class))
}

impl Tracker {
    /// Sends heartbeats until the ResourceManager tells the node to shut down.
    pub async fn run(&mut self) -> Result<(), RunError> {
        let node = Arc::clone(&self.link.node);
        loop {
            let reply = self.heartbeat().await?;
            match reply.node_action() {
                NodeAction::SHUTDOWN => {
                    tracing::warn!(
                        reason = reply.diagnostics_message(),
                        "the ResourceManager says to stop"
                    );
                    self.was_told_to_shut_down = true;
                    return Ok(());
                }
                NodeAction::RESYNC => self.resync(reply.diagnostics_message()).await?,
                NodeAction::NORMAL => {
                    self.apply_response(&reply);
                    node.liveness.heartbeat_was_applied();
                    let interval =
                        u64::try_from(reply.next_heart_beat_interval()).ok().filter(|&ms| ms > 0);
                    let interval = interval.map_or(DEFAULT_INTERVAL, Duration::from_millis);
                    let _ = timeout(interval, node.news.notified()).await;
                }
            }
        }
    }

    /// Reports the last ends, and gives up the node's place.
    pub async fn leave(mut self) {
        if self.was_told_to_shut_down {
            return;
        }
        let node = field(&self.link.node.id);
        let request = wire::UnRegisterNodeManagerRequest { node_id: node, ..Default::default() };
        let last = self.next_heartbeat();
        let unregister = async {
            self.link.client.call(&last).await?;
            self.link.client.call(&request).await
        };
        if !matches!(timeout(UNREGISTER_TIMEOUT, unregister).await, Ok(Ok(_))) {
            tracing::info!("the ResourceManager could not be told that this node is leaving");
        }
    }

    fn next_heartbeat(&self) -> wire::NodeHeartbeatRequest {
        let status = field(reports::node_status(&self.link.node, self.response_id));
        let keys = lock(&self.keys);
        // Apache's ResourceManager reads only the ids, but fails on a key with no secret at all.
        let known = |id| wire::MasterKey {
            key_id: Some(id),
            bytes: Some(Vec::new()),
            ..Default::default()
        };
        wire::NodeHeartbeatRequest {
            node_status: status,
            last_known_container_token_master_key: field(known(
                keys.container_tokens.newest().id(),
            )),
            last_known_nm_token_master_key: field(known(keys.node_tokens.newest().id())),
            log_aggregation_reports_for_apps: self
                .link
                .node
                .logs
                .to_report()
                .iter()
                .map(Into::into)
                .collect(),
            ..Default::default()
        }
    }

    async fn heartbeat(&mut self) -> Result<wire::NodeHeartbeatResponse, RunError> {
        let request = self.next_heartbeat();
        let reply = self.link.call(&request).await?;
        if reply.node_action() == NodeAction::NORMAL {
            self.response_id = reply.response_id();
            self.link.node.logs.were_reported(
                request.log_aggregation_reports_for_apps.iter().flat_map(|it| it.decode()),
            );
            let mut ledger = self.link.node.ledger();
            for status in &request.node_status.containers_statuses {
                if status.state() == wire::ContainerState::C_COMPLETE {
                    ledger.end_was_reported(status.container_id.decode());
                }
            }
            for grown in &request.node_status.increased_containers {
                if let Some(container) = ledger.containers.get_mut(&grown.id.decode()) {
                    container.has_unreported_growth =
                        container.grant.version.cast_signed() != grown.version();
                }
            }
        }
        Ok(reply)
    }

    fn apply_response(&self, reply: &wire::NodeHeartbeatResponse) {
        self.link.adopt_capacity(reply.resource.as_ref());
        let node = &self.link.node;
        let mut keys = lock(&self.keys);
        let issued = [&reply.container_token_master_key, &reply.nm_token_master_key];
        let [container_tokens, node_tokens] = issued.map(|key| key.as_ref().map(|it| it.decode()));
        keys.roll(container_tokens, node_tokens);
        for id in &reply.containers_to_be_removed_from_nm {
            node.ledger().forget(id.decode());
        }
        // An order about a container that is not here, or no longer, needs no answer.
        for id in &reply.containers_to_cleanup {
            let _ = node.stop(id.decode(), &killed_by_resource_manager());
        }
        for id in reply.applications_to_cleanup.iter().map(|id| id.decode()) {
            node.end_application(id, "Application killed by ResourceManager");
            keys.forget(id);
        }
        for request in &reply.containers_to_signal {
            if let Ok(signal) = known(request.command) {
                let _ = node
                    .with_container(request.container_id.decode(), |it| it.signal(signal.into()));
            }
        }
        for container in &reply.containers_to_update {
            let token =
                keys.verify(&container.container_token, &node.id, &node.settings.resource_types);
            if let Err(error) =
                token.and_then(|it| Ok(node.resize(it, container.container_token.identifier())?))
            {
                tracing::info!(container = %container.id.decode(), "not resized: {error}");
            }
        }
    }

    /// Registers again, with a ResourceManager that has restarted or had given the node up.
    async fn resync(&mut self, reason: &str) -> Result<(), RunError> {
        tracing::warn!(reason, "the ResourceManager asks this node to register again");
        let node = Arc::clone(&self.link.node);
        if !node.settings.tracker.keeps_containers_on_resync {
            let stop = killed_by_resource_manager();
            node.ledger().containers.values_mut().for_each(|container| container.stop(&stop));
            node.await_stops().await;
        }
        // A ResourceManager that forgets the node at once must not be hammered.
        sleep(FIRST_RETRY).await;
        // A container that started now would be missing from the list, or be judged by the id of
        // the ResourceManager before.
        let _no_starts = node.registration.write().await;
        let issued = self.link.register().await?;
        lock(&self.keys).adopt(issued);
        self.response_id = 0;
        Ok(())
    }
}

fn killed_by_resource_manager() -> StopReason {
    StopReason::new(ExitStatus::KILLED_BY_RESOURCE_MANAGER, "Container Killed by ResourceManager")
}
