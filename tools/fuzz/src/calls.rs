//! The fuzz target `calls`: RPC requests to a running ResourceManager, through its handlers and
//! into its core.
//!
//! One daemon serves many inputs, so reproducing a finding may need the inputs before it. The
//! panic's message gives the location.

use std::net::TcpListener;
use std::sync::{LazyLock, Mutex};

use protobuf::Message;
use spinnery_conf::{Addresses, Site};
use spinnery_protocol::rpc::{CallError, Client, Login};
use spinnery_protocol::{Call, Typed, enumeration, field, wire};
use spinnery_records::{
    ApplicationId, AttemptId, ContainerId, ContainerStatus, ExitStatus, NodeId, Priority,
    ResourceTypes, Resources,
};
use spinnery_resourcemanager::ResourceManager;
use spinnery_security::sasl::Protections;
use tokio::runtime::{Builder, Runtime};

pub const APPLICATION: ApplicationId = ApplicationId { cluster_timestamp: 1, number: 1 };
const CONTAINER: ContainerId =
    ContainerId { attempt: AttemptId { application: APPLICATION, number: 1 }, number: 1 };
/// After this many calls a new daemon is started, so that the sample application is alive again.
const CALLS_PER_DAEMON: u32 = 200;

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("it starts"));
static CLUSTER: Mutex<Option<Cluster>> = Mutex::new(None);

struct Cluster {
    _manager: ResourceManager,
    /// The address that every node is given, so that no input makes the daemon call anything else.
    node: TcpListener,
    client: Client,
    admin: Client,
    tracker: Client,
    am: Client,
    heartbeat_id: i32,
    allocate_id: i32,
    calls: u32,
}

/// The first byte picks the method, and the rest is the request.
pub fn run(input: &[u8]) -> bool {
    let Some((&method, request)) = input.split_first() else { return false };
    let mut slot = CLUSTER.lock().expect("no call has panicked");
    let cluster = slot.take().filter(|cluster| cluster.calls < CALLS_PER_DAEMON);
    let cluster = slot.insert(cluster.unwrap_or_else(|| RUNTIME.block_on(Cluster::start())));
    RUNTIME.block_on(cluster.call(method, request)).is_some()
}

async fn send<C: Call>(client: &mut Client, request: &C) -> Option<C::Response> {
    match client.call(request).await {
        Err(CallError::Unreachable(error)) => panic!("{} got no answer: {error}", C::METHOD),
        answer => answer.ok(),
    }
}

impl Cluster {
    async fn start() -> Self {
        let site = Site::from_pairs(Addresses::any_on_loopback()).with([
            ("yarn.resourcemanager.recovery.enabled", "false"),
            ("yarn.node-labels.enabled", "true"),
            ("yarn.scheduler.capacity.root.queues", "default,other"),
            ("yarn.scheduler.capacity.root.default.capacity", "50"),
            ("yarn.scheduler.capacity.root.other.capacity", "50"),
        ]);
        let manager = ResourceManager::start(move || site.clone()).await.expect("it starts");
        let addresses = manager.addresses().clone();
        let connect = |address| Client::new(address, Login::User("alice".into()));
        let mut cluster = Cluster {
            _manager: manager,
            node: TcpListener::bind("127.0.0.1:0").expect("a port is free"),
            client: connect(&addresses.client),
            admin: connect(&addresses.admin),
            tracker: connect(&addresses.tracker),
            am: connect(&addresses.scheduler),
            heartbeat_id: 0,
            allocate_id: 0,
            calls: 0,
        };
        cluster.register(registration()).await.expect("the node is admitted");
        send(&mut cluster.client, &submission(APPLICATION, true)).await;
        let asked = wire::GetApplicationReportRequest {
            application_id: field(APPLICATION),
            ..Default::default()
        };
        let report =
            send(&mut cluster.client, &asked).await.expect("it was accepted").application_report;
        cluster.am.set_login(Login::Token((*report.am_rm_token).clone(), Protections::default()));
        send(&mut cluster.am, &wire::RegisterApplicationMasterRequest::new()).await;
        cluster
    }

    fn node_id(&self) -> wire::NodeId {
        (&NodeId::new("127.0.0.1", self.node.local_addr().expect("it is bound").port())).into()
    }

    async fn register(&mut self, mut request: wire::RegisterNodeManagerRequest) -> Option<()> {
        request.node_id = field(self.node_id());
        self.heartbeat_id = 0;
        send(&mut self.tracker, &request).await.map(drop)
    }

    async fn call(&mut self, method: u8, bytes: &[u8]) -> Option<()> {
        macro_rules! plain {
            ($port:ident, $request:ident) => {{
                let request = wire::$request::parse_from_bytes(bytes).ok()?;
                self.calls += 1;
                send(&mut self.$port, &request).await.map(drop)
            }};
        }
        match method % 24 {
            0 => plain!(client, SubmitApplicationRequest),
            1 => self.register(Message::parse_from_bytes(bytes).ok()?).await,
            2 => {
                let mut request = wire::AllocateRequest::parse_from_bytes(bytes).ok()?;
                request.response_id.get_or_insert(self.allocate_id);
                self.calls += 1;
                self.allocate_id = send(&mut self.am, &request).await?.response_id();
                Some(())
            }
            3 => {
                let mut request = wire::NodeHeartbeatRequest::parse_from_bytes(bytes).ok()?;
                let status = request.node_status.mut_or_insert_default();
                status.node_id = field(self.node_id());
                status.response_id.get_or_insert(self.heartbeat_id);
                self.heartbeat_id = send(&mut self.tracker, &request).await?.response_id();
                Some(())
            }
            4 => plain!(client, GetApplicationsRequest),
            5 => plain!(client, GetApplicationReportRequest),
            6 => plain!(client, GetApplicationAttemptsRequest),
            7 => plain!(client, KillApplicationRequest),
            8 => plain!(client, FailApplicationAttemptRequest),
            9 => plain!(client, ClientSignalContainerRequest),
            10 => plain!(client, MoveApplicationAcrossQueuesRequest),
            11 => plain!(client, UpdateApplicationPriorityRequest),
            12 => plain!(client, UpdateApplicationTimeoutsRequest),
            13 => plain!(client, GetContainerReportRequest),
            14 => plain!(client, GetContainersRequest),
            15 => plain!(client, GetClusterNodesRequest),
            16 => plain!(client, GetQueueInfoRequest),
            17 => plain!(client, GetLabelsToNodesRequest),
            18 => plain!(am, RegisterApplicationMasterRequest),
            19 => plain!(am, FinishApplicationMasterRequest),
            20 => plain!(admin, AddToClusterNodeLabelsRequest),
            21 => plain!(admin, RemoveFromClusterNodeLabelsRequest),
            22 => plain!(admin, ReplaceLabelsOnNodeRequest),
            _ => plain!(admin, UpdateNodeResourceRequest),
        }
    }
}

fn gigabytes(count: u64) -> wire::Resource {
    wire::Resource::encode(&Resources::new(count * 1024, count), &ResourceTypes::default())
}

fn ask() -> wire::ResourceRequest {
    wire::ResourceRequest {
        priority: field(Priority(1)),
        resource_name: Some("*".into()),
        capability: field(gigabytes(1)),
        num_containers: Some(2),
        ..Default::default()
    }
}

fn registration() -> wire::RegisterNodeManagerRequest {
    let known = wire::register_node_manager_request::NMContainerStatus {
        container_id: field(CONTAINER),
        container_state: enumeration(wire::ContainerState::C_RUNNING),
        resource: field(gigabytes(1)),
        ..Default::default()
    };
    wire::RegisterNodeManagerRequest {
        resource: field(gigabytes(64)),
        container_statuses: vec![known],
        ..Default::default()
    }
}

fn submission(id: ApplicationId, is_unmanaged: bool) -> wire::SubmitApplicationRequest {
    let submission = wire::ApplicationSubmissionContext {
        application_id: field(id),
        application_name: Some("job".into()),
        application_tags: vec!["tag".into()],
        unmanaged_am: Some(is_unmanaged),
        am_container_spec: field(wire::ContainerLaunchContext::new()),
        am_container_resource_request: vec![ask()],
        attempt_failures_validity_interval: Some(1000),
        ..Default::default()
    };
    wire::SubmitApplicationRequest {
        application_submission_context: field(submission),
        ..Default::default()
    }
}

pub fn samples() -> Vec<Vec<u8>> {
    fn sample(method: u8, request: impl Message) -> Vec<u8> {
        [vec![method], request.write_to_bytes().expect("the sample is whole")].concat()
    }
    let update = wire::UpdateContainerRequest {
        container_version: Some(0),
        container_id: field(CONTAINER),
        update_type: enumeration(wire::ContainerUpdateType::INCREASE_RESOURCE),
        capability: field(gigabytes(2)),
        ..Default::default()
    };
    let ended = ContainerStatus::complete(CONTAINER, ExitStatus(1), "failed");
    let status =
        wire::NodeStatus { containers_statuses: vec![(&ended).into()], ..Default::default() };
    let of_application = || wire::GetApplicationReportRequest {
        application_id: field(APPLICATION),
        ..Default::default()
    };
    vec![
        sample(0, submission(ApplicationId { number: 2, ..APPLICATION }, false)),
        sample(1, registration()),
        sample(2, wire::AllocateRequest { ask: vec![ask()], ..Default::default() }),
        sample(2, wire::AllocateRequest { update_requests: vec![update], ..Default::default() }),
        sample(2, wire::AllocateRequest { release: vec![CONTAINER.into()], ..Default::default() }),
        sample(3, wire::NodeHeartbeatRequest { node_status: field(status), ..Default::default() }),
        sample(4, wire::GetApplicationsRequest::new()),
        sample(5, of_application()),
        sample(6, of_application()),
        sample(7, of_application()),
    ]
}
