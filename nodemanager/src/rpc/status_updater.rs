//! `ResourceTracker`: registering with the ResourceManager, and the heartbeats that follow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire::NodeAction;
use spinnery_protocol::{Typed, field, known, wire};
use spinnery_records::ExitStatus;
use tokio::sync::RwLock;
use tokio::time::{sleep, timeout};

use super::container_service::ContainerService;
use super::keys::{IssuedKeys, Keys, StoredKeys};
use super::policy::AccessPolicy;
use super::reports::StatusReporter;
use super::tracker_client::{FIRST_RETRY, RunError, TrackerClient};
use crate::heartbeat_trigger::HeartbeatTrigger;
use crate::lock;
use crate::login::JobTokens;
use crate::logs::LogManager;
use crate::lower_tier::SchedulerAbilities;
use crate::manager::ContainerManager;
use crate::state::{SharedState, StopReason};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(2);

/// Reports the node to the ResourceManager and carries out what that answers, as Hadoop's
/// `NodeStatusUpdater` does.
pub struct NodeStatusUpdater {
    keeps_containers_on_resync: bool,
    is_set_to_reclaim: bool,
    kill_timeout: Duration,
    client: TrackerClient,
    reporter: Arc<StatusReporter>,
    manager: Arc<ContainerManager>,
    logs: Arc<LogManager>,
    state: SharedState,
    trigger: HeartbeatTrigger,
    /// Written while the node registers again, and read while containers are started.
    registration_lock: Arc<RwLock<()>>,
    response_id: i32,
    /// The version of the system credentials that the node has, or 0 before the first.
    token_sequence_number: i64,
    /// The ResourceManager has told the node to stop, and has removed it already.
    was_told_to_shut_down: bool,
}

impl NodeStatusUpdater {
    pub fn new(
        settings: &NodeManagerSettings,
        client: TrackerClient,
        reporter: StatusReporter,
        manager: Arc<ContainerManager>,
        logs: Arc<LogManager>,
        state: SharedState,
        trigger: HeartbeatTrigger,
    ) -> Self {
        NodeStatusUpdater {
            keeps_containers_on_resync: settings.tracker.keeps_containers_on_resync,
            is_set_to_reclaim: settings.reclaim.is_enabled(),
            kill_timeout: settings.launch.kill_timeout,
            client,
            reporter: Arc::new(reporter),
            manager,
            logs,
            state,
            trigger,
            registration_lock: Arc::default(),
            response_id: 0,
            token_sequence_number: 0,
            was_told_to_shut_down: false,
        }
    }

    pub fn was_told_to_shut_down(&self) -> bool {
        self.was_told_to_shut_down
    }

    /// Registers for the first time, which brings the keys that tokens are checked with.
    pub async fn join(&mut self, stored: StoredKeys) -> Result<Arc<Mutex<Keys>>, RunError> {
        Ok(Arc::new(Mutex::new(Keys::new(stored, self.register().await?))))
    }

    /// The service for ApplicationMasters, whose starts wait while the node registers again.
    pub fn container_service(
        &self,
        keys: Arc<Mutex<Keys>>,
        policy: AccessPolicy,
    ) -> ContainerService {
        ContainerService::new(
            Arc::clone(&self.manager),
            Arc::clone(&self.reporter),
            keys,
            policy,
            Arc::clone(&self.registration_lock),
        )
    }

    /// Sends heartbeats until the ResourceManager tells the node to shut down.
    pub async fn run(&mut self, keys: &Mutex<Keys>) -> Result<(), RunError> {
        loop {
            let reply = self.heartbeat(keys).await?;
            match reply.node_action() {
                NodeAction::SHUTDOWN => {
                    tracing::warn!(
                        reason = reply.diagnostics_message(),
                        "the ResourceManager says to stop"
                    );
                    self.was_told_to_shut_down = true;
                    return Ok(());
                }
                NodeAction::RESYNC => self.resync(keys, reply.diagnostics_message()).await?,
                NodeAction::NORMAL => {
                    self.adopt_system_credentials(&reply);
                    self.apply_response(keys, &reply);
                    self.state.lock().heartbeat_applied();
                    self.client.heartbeat_was_applied();
                    let interval =
                        u64::try_from(reply.next_heart_beat_interval()).ok().filter(|&ms| ms > 0);
                    let interval = interval.map_or(DEFAULT_INTERVAL, Duration::from_millis);
                    let _ = timeout(interval, self.trigger.requested()).await;
                }
            }
        }
    }

    /// Reports the last containers' ends, and unregisters the node.
    pub async fn unregister(&mut self, keys: &Mutex<Keys>) {
        if self.was_told_to_shut_down {
            return;
        }
        let request = wire::UnRegisterNodeManagerRequest {
            node_id: field(self.reporter.node_id()),
            ..Default::default()
        };
        let last_heartbeat = self.next_heartbeat(keys);
        let calls = async {
            self.client.call_once(&last_heartbeat).await?;
            self.client.call_once(&request).await
        };
        if !matches!(timeout(UNREGISTER_TIMEOUT, calls).await, Ok(Ok(_))) {
            tracing::info!("the ResourceManager could not be told that this node is leaving");
        }
    }

    async fn register(&mut self) -> Result<IssuedKeys, RunError> {
        let reply = self.client.call(&self.reporter.registration()).await?;
        let (Some(container_tokens), Some(node_tokens), NodeAction::NORMAL) = (
            reply.container_token_master_key.as_ref(),
            reply.nm_token_master_key.as_ref(),
            reply.node_action(),
        ) else {
            return Err(self.client.refused(reply.diagnostics_message()));
        };
        let scheduler = SchedulerAbilities {
            knows_tiers: reply.knows_tiers(),
            counts_vcores: !reply.ignores_vcores(),
        };
        if self.is_set_to_reclaim && !scheduler.knows_tiers {
            tracing::warn!("nothing is reclaimed, since this ResourceManager does not know tiers");
        }
        self.adopt_capacity(reply.resource.as_ref());
        self.state.lock().set_scheduler(scheduler);
        let capacity = self.reporter.resource_types().show(self.state.lock().capacity());
        let node = self.reporter.node_id();
        tracing::info!("registered with {} as {node}, with {capacity}", self.client.address());
        Ok(IssuedKeys {
            container_tokens: container_tokens.decode(),
            node_tokens: node_tokens.decode(),
            resource_manager_id: reply.rm_identifier(),
        })
    }

    fn adopt_capacity(&self, given: Option<&wire::Resource>) {
        if let Some(Ok(capacity)) = given.map(|given| given.decode(self.reporter.resource_types()))
        {
            self.state.lock().set_capacity(capacity);
        }
    }

    fn next_heartbeat(&self, keys: &Mutex<Keys>) -> wire::NodeHeartbeatRequest {
        let status = self.reporter.node_status(self.response_id);
        let keys = lock(keys);
        // Apache's ResourceManager reads only the ids, but fails on a key with no secret at all.
        let key = |id| {
            field(wire::MasterKey {
                key_id: Some(id),
                bytes: Some(Vec::new()),
                ..Default::default()
            })
        };
        wire::NodeHeartbeatRequest {
            node_status: field(status),
            last_known_container_token_master_key: key(keys.container_token_key_id()),
            last_known_nm_token_master_key: key(keys.node_token_key_id()),
            log_aggregation_reports_for_apps: self
                .logs
                .to_report()
                .iter()
                .map(Into::into)
                .collect(),
            token_sequence_no: Some(self.token_sequence_number),
            ..Default::default()
        }
    }

    /// Sends one heartbeat, and notes what the ResourceManager has received with it.
    async fn heartbeat(
        &mut self,
        keys: &Mutex<Keys>,
    ) -> Result<wire::NodeHeartbeatResponse, RunError> {
        self.state.lock().heartbeat_sent();
        let request = self.next_heartbeat(keys);
        let reply = self.client.call(&request).await?;
        if reply.node_action() == NodeAction::NORMAL {
            self.response_id = reply.response_id();
            let log_reports = request.log_aggregation_reports_for_apps.iter();
            self.logs.were_reported(log_reports.flat_map(|report| report.decode()));
            let mut state = self.state.lock();
            for status in &request.node_status.containers_statuses {
                if status.state() == wire::ContainerState::C_COMPLETE {
                    state.end_was_reported(status.container_id.decode());
                }
            }
            for grown in &request.node_status.increased_containers {
                state.growth_was_reported(grown.id.decode(), grown.version().cast_unsigned());
            }
        }
        Ok(reply)
    }

    /// A response has all the system credentials if the node's number was not the latest. Before
    /// Hadoop 3.3 there is no number, and every response has them.
    fn adopt_system_credentials(&mut self, reply: &wire::NodeHeartbeatResponse) {
        let login = self.client.login();
        let earlier = std::mem::replace(&mut self.token_sequence_number, reply.token_sequence_no());
        let entries = &reply.system_credentials_for_apps;
        if !login.uses_kerberos() || (entries.is_empty() && earlier == self.token_sequence_number) {
            return;
        }
        let mut all = HashMap::new();
        for entry in entries {
            let application = entry.app_id.decode();
            match Credentials::parse(entry.credentials_for_app()) {
                Ok(credentials) => drop(all.insert(application, JobTokens::of(&credentials))),
                Err(error) => {
                    tracing::warn!(%application, "ignoring its system credentials: {error}")
                }
            }
        }
        login.system_credentials().replace(all);
    }

    /// Carries out what a response orders. An order about a container that is not here is ignored.
    fn apply_response(&self, keys: &Mutex<Keys>, reply: &wire::NodeHeartbeatResponse) {
        self.adopt_capacity(reply.resource.as_ref());
        let mut keys = lock(keys);
        let container_tokens = reply.container_token_master_key.as_ref().map(|key| key.decode());
        let node_tokens = reply.nm_token_master_key.as_ref().map(|key| key.decode());
        keys.roll(container_tokens, node_tokens);

        for id in &reply.containers_to_be_removed_from_nm {
            self.state.lock().forget(id.decode());
        }
        if !reply.containers_to_cleanup.is_empty() {
            let ids = reply.containers_to_cleanup.iter().map(|id| id.decode());
            self.state.lock().stop(ids, &killed_by_resource_manager());
        }
        for id in reply.applications_to_cleanup.iter().map(|id| id.decode()) {
            self.manager.end_application(id, "Application killed by ResourceManager");
            keys.forget(id);
        }
        for request in &reply.containers_to_signal {
            if let Ok(signal) = known(request.command) {
                self.state.with_container(request.container_id.decode(), |container| {
                    container.signal(signal.into())
                });
            }
        }
        for container in &reply.containers_to_update {
            let signed = &container.container_token;
            let token =
                keys.verify(signed, self.reporter.node_id(), self.reporter.resource_types());
            if let Err(error) =
                token.and_then(|token| Ok(self.manager.update(token, signed.identifier())?))
            {
                tracing::info!(container = %container.id.decode(), "not updated: {error}");
            }
        }
        if let Some(limit) = reply.container_queuing_limit.as_ref()
            && let Ok(length) = limit.max_queue_length().try_into()
        {
            self.state.lock().trim_queue(length);
        }
    }

    /// Registers again, with a ResourceManager that has restarted or had given the node up.
    async fn resync(&mut self, keys: &Mutex<Keys>, reason: &str) -> Result<(), RunError> {
        tracing::warn!(reason, "the ResourceManager asks this node to register again");
        if !self.keeps_containers_on_resync {
            self.state.lock().stop_all(&killed_by_resource_manager());
            let _ = timeout(self.kill_timeout, self.state.stops_finished()).await;
        }
        // A ResourceManager that forgets the node at once must not be flooded with registrations.
        sleep(FIRST_RETRY).await;
        // A container that started now would be missing from the registration, or have its token
        // checked against the id of the previous ResourceManager.
        let _no_starts = Arc::clone(&self.registration_lock).write_owned().await;
        let issued = self.register().await?;
        lock(keys).adopt(issued);
        self.response_id = 0;
        // Another ResourceManager may have come to the same number with other credentials.
        self.token_sequence_number = 0;
        Ok(())
    }
}

fn killed_by_resource_manager() -> StopReason {
    StopReason::new(ExitStatus::KILLED_BY_RESOURCE_MANAGER, "Container Killed by ResourceManager")
}
