//! A ResourceManager that only records what a node says, and answers what a test has queued.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use spinnery_protocol::rpc::{ClaimedUser, Router, Service};
use spinnery_protocol::security::MasterKey;
use spinnery_protocol::{Exception, field, wire};
use spinnery_records::{ContainerId, ContainerState, ContainerStatus, LogAggregationReport};

pub struct Manager(Mutex<Books>);

pub struct Books {
    pub id: i64,
    pub container_key: MasterKey,
    pub node_key: MasterKey,
    pub heartbeat_ms: i64,
    pub registrations: Vec<wire::RegisterNodeManagerRequest>,
    pub heartbeats: usize,
    pub status: wire::NodeStatus,
    pub ended: HashMap<ContainerId, ContainerStatus>,
    /// The measured use that came with each container's end.
    pub final_usage: HashMap<ContainerId, wire::container_status::Usage>,
    pub increased: Vec<wire::Container>,
    pub log_reports: Vec<LogAggregationReport>,
    pub has_left: bool,
    pub next_reply: wire::NodeHeartbeatResponse,
}

impl Manager {
    pub(super) fn new(heartbeat_ms: i64) -> Self {
        Manager(Mutex::new(Books {
            id: 1,
            container_key: MasterKey::generate(),
            node_key: MasterKey::generate(),
            heartbeat_ms,
            registrations: Vec::new(),
            heartbeats: 0,
            status: Default::default(),
            ended: HashMap::new(),
            final_usage: HashMap::new(),
            increased: Vec::new(),
            log_reports: Vec::new(),
            has_left: false,
            next_reply: Default::default(),
        }))
    }

    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    async fn register(
        self: Arc<Self>,
        (): (),
        request: wire::RegisterNodeManagerRequest,
    ) -> Result<wire::RegisterNodeManagerResponse, Exception> {
        let mut books = self.books();
        books.registrations.push(request);
        Ok(wire::RegisterNodeManagerResponse {
            container_token_master_key: field(&books.container_key),
            nm_token_master_key: field(&books.node_key),
            rm_identifier: Some(books.id),
            ..Default::default()
        })
    }

    async fn heartbeat(
        self: Arc<Self>,
        (): (),
        request: wire::NodeHeartbeatRequest,
    ) -> Result<wire::NodeHeartbeatResponse, Exception> {
        let mut books = self.books();
        for reported in &request.node_status.containers_statuses {
            let status = reported.decode().unwrap();
            if status.state == ContainerState::Complete {
                books
                    .final_usage
                    .extend(reported.usage.as_ref().map(|usage| (status.id, usage.clone())));
                books.ended.insert(status.id, status);
            }
        }
        books.increased.extend(request.node_status.increased_containers.clone());
        books
            .log_reports
            .extend(request.log_aggregation_reports_for_apps.iter().map(|it| it.decode().unwrap()));
        let mut reply = std::mem::take(&mut books.next_reply);
        if request.last_known_nm_token_master_key.key_id() != books.node_key.id() {
            reply.nm_token_master_key = field(&books.node_key);
            reply.container_token_master_key = field(&books.container_key);
        }
        reply.response_id = Some(request.node_status.response_id() + 1);
        reply.next_heart_beat_interval = Some(books.heartbeat_ms);
        books.status = request.node_status.unwrap();
        books.heartbeats += 1;
        Ok(reply)
    }

    async fn unregister(
        self: Arc<Self>,
        (): (),
        _: wire::UnRegisterNodeManagerRequest,
    ) -> Result<wire::Empty, Exception> {
        self.books().has_left = true;
        Ok(wire::Empty::default())
    }
}

impl Service for Manager {
    type Caller = ();
    const NEEDS_TOKEN: bool = false;

    fn routes() -> Router<Self> {
        Router::default().route(Self::register).route(Self::heartbeat).route(Self::unregister)
    }

    async fn admit_user(&self, _: ClaimedUser) -> Result<(), Exception> {
        Ok(())
    }
}
