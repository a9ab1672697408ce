//! A mock ResourceManager, which records what a node sends and answers with what a test has queued.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use spinnery_protocol::rpc::{Identity, Peer, Router, Service};
use spinnery_protocol::security::MasterKey;
use spinnery_protocol::{Exception, ExceptionClass, field, wire};
use spinnery_records::{ContainerId, ContainerState, ContainerStatus, LogAggregationReport};

use super::Site;

/// The server side of `ResourceTracker`, for one node.
pub struct MockResourceManager(Mutex<RecordedState>);

/// What the mock has received, and what it will answer. Tests read and change it freely.
pub struct RecordedState {
    pub id: i64,
    pub container_key: MasterKey,
    pub node_key: MasterKey,
    pub heartbeat_ms: i64,
    /// Without this it stands for Apache's ResourceManager.
    pub knows_tiers: bool,
    pub ignores_vcores: bool,
    pub registrations: Vec<wire::RegisterNodeManagerRequest>,
    pub heartbeats: usize,
    /// How many of the next heartbeats are refused with a `RetriableException`.
    pub retriable_refusals: usize,
    /// The node's status in the last heartbeat.
    pub status: wire::NodeStatus,
    pub ended: HashMap<ContainerId, ContainerStatus>,
    /// The measured use that came with each container's end.
    pub final_usage: HashMap<ContainerId, wire::container_status::Usage>,
    pub increased: Vec<wire::Container>,
    pub log_reports: Vec<LogAggregationReport>,
    pub has_left: bool,
    /// The principal of each connection that used Kerberos.
    pub principals: Vec<String>,
    /// They are sent to a node that does not have `token_sequence_number`.
    pub system_credentials: Vec<wire::SystemCredentialsForApps>,
    pub token_sequence_number: i64,
    /// The response to the next heartbeat, which is sent once.
    pub next_reply: wire::NodeHeartbeatResponse,
}

impl MockResourceManager {
    pub(super) fn new(site: &Site) -> Self {
        MockResourceManager(Mutex::new(RecordedState {
            id: 1,
            container_key: MasterKey::generate(),
            node_key: MasterKey::generate(),
            heartbeat_ms: site.heartbeat_ms,
            knows_tiers: site.knows_tiers,
            ignores_vcores: false,
            registrations: Vec::new(),
            heartbeats: 0,
            retriable_refusals: 0,
            status: Default::default(),
            ended: HashMap::new(),
            final_usage: HashMap::new(),
            increased: Vec::new(),
            log_reports: Vec::new(),
            has_left: false,
            principals: Vec::new(),
            system_credentials: Vec::new(),
            token_sequence_number: 1,
            next_reply: Default::default(),
        }))
    }

    pub fn state(&self) -> MutexGuard<'_, RecordedState> {
        self.0.lock().unwrap()
    }

    async fn register(
        self: Arc<Self>,
        (): (),
        request: wire::RegisterNodeManagerRequest,
    ) -> Result<wire::RegisterNodeManagerResponse, Exception> {
        let mut state = self.state();
        state.registrations.push(request);
        Ok(wire::RegisterNodeManagerResponse {
            container_token_master_key: field(&state.container_key),
            nm_token_master_key: field(&state.node_key),
            rm_identifier: Some(state.id),
            knows_tiers: state.knows_tiers.then_some(true),
            ignores_vcores: state.ignores_vcores.then_some(true),
            ..Default::default()
        })
    }

    async fn heartbeat(
        self: Arc<Self>,
        (): (),
        request: wire::NodeHeartbeatRequest,
    ) -> Result<wire::NodeHeartbeatResponse, Exception> {
        let mut state = self.state();
        if state.retriable_refusals > 0 {
            state.retriable_refusals -= 1;
            return Err(ExceptionClass::RETRIABLE.with("Try again."));
        }
        for reported in &request.node_status.containers_statuses {
            let status = reported.decode().unwrap();
            if status.state == ContainerState::Complete {
                state
                    .final_usage
                    .extend(reported.usage.as_ref().map(|usage| (status.id, usage.clone())));
                state.ended.insert(status.id, status);
            }
        }
        state.increased.extend(request.node_status.increased_containers.clone());
        state.log_reports.extend(
            request.log_aggregation_reports_for_apps.iter().map(|report| report.decode().unwrap()),
        );
        let mut reply = std::mem::take(&mut state.next_reply);
        if request.last_known_nm_token_master_key.key_id() != state.node_key.id() {
            reply.nm_token_master_key = field(&state.node_key);
            reply.container_token_master_key = field(&state.container_key);
        }
        if request.token_sequence_no() != state.token_sequence_number {
            reply.system_credentials_for_apps = state.system_credentials.clone();
        }
        reply.token_sequence_no = Some(state.token_sequence_number);
        reply.response_id = Some(request.node_status.response_id() + 1);
        reply.next_heart_beat_interval = Some(state.heartbeat_ms);
        state.status = request.node_status.unwrap();
        state.heartbeats += 1;
        Ok(reply)
    }

    async fn unregister(
        self: Arc<Self>,
        (): (),
        _: wire::UnRegisterNodeManagerRequest,
    ) -> Result<wire::Empty, Exception> {
        self.state().has_left = true;
        Ok(wire::Empty::default())
    }
}

impl Service for MockResourceManager {
    type Caller = ();
    type Token = Infallible;

    fn routes() -> Router<Self> {
        Router::default().route(Self::register).route(Self::heartbeat).route(Self::unregister)
    }

    async fn admit(&self, peer: Peer<Infallible>) -> Result<(), Exception> {
        if let Identity::Kerberos { principal, .. } = peer.identity {
            self.state().principals.push(principal.to_string());
        }
        Ok(())
    }
}
