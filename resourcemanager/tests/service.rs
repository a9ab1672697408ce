//! The service layer of a running ResourceManager, through RPC and REST: who may do what, and what
//! the audit log then says.

use std::io;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use spinnery_conf::{Addresses, Site};
use spinnery_protocol::rpc::{Client, Login};
use spinnery_protocol::{Typed, field, wire};
use spinnery_records::{
    ApplicationId, ContainerStatus, ContainerUsage, ExitStatus, NodeHealth, NodeId, ResourceTypes,
    Resources, Timestamp,
};
use spinnery_resourcemanager::{AUDIT_TARGET, ResourceManager};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const APPS: &str = "/ws/v1/cluster/apps";

/// The log of this whole process. Each test has users of its own, by whom it finds its lines.
static LOG: LazyLock<Mutex<Vec<u8>>> = LazyLock::new(|| {
    tracing_subscriber::fmt().with_ansi(false).with_writer(|| LogWriter).init();
    Mutex::default()
});

struct LogWriter;

impl io::Write for LogWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.lock().unwrap().extend(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The fields of each audit line that names `user`.
fn audit_lines(user: &str) -> Vec<String> {
    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    let marker = format!("{AUDIT_TARGET}: audit ");
    let fields = log.lines().filter_map(|line| Some(line.split_once(&marker)?.1.to_owned()));
    fields.filter(|line| line.contains(&format!("user={user:?}"))).collect()
}

async fn start() -> ResourceManager {
    LazyLock::force(&LOG);
    let site = || {
        Site::from_pairs(Addresses::any_on_loopback()).with([
            ("yarn.resourcemanager.recovery.enabled", "false"),
            ("yarn.webapp.enable-rest-app-submissions", "true"),
            ("yarn.admin.acl", "boss,operator"),
            ("yarn.node-labels.enabled", "true"),
            ("hadoop.proxyuser.gateway.users", "ann"),
            ("hadoop.proxyuser.gateway.hosts", "*"),
        ])
    };
    ResourceManager::start(site).await.unwrap()
}

/// Sends one HTTP request, and returns the response's status and its whole text.
async fn http(manager: &ResourceManager, method: &str, target: &str, body: &str) -> (u16, String) {
    let address = manager.addresses().web.to_string();
    let request = format!(
        "{method} {target} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut response = String::new();
    socket.read_to_string(&mut response).await.unwrap();
    (response.split(' ').nth(1).unwrap().parse().unwrap(), response)
}

#[tokio::test]
async fn a_rest_call_in_another_users_name_is_audited_as_rest_with_its_real_user() {
    let manager = start().await;
    let submission = r#"{"application-id": "application_1_0001", "unmanaged-AM": true}"#;
    for (user, expected) in [("ann", 202), ("bob", 403)] {
        let target = format!("{APPS}?user.name=gateway&doAs={user}");
        assert_eq!(http(&manager, "POST", &target, submission).await.0, expected);
    }
    let expected = [
        r#"user="gateway" address=127.0.0.1 via=rest operation="impersonate" subject="ann" outcome=done"#,
        r#"user="ann" address=127.0.0.1 via=rest real_user="gateway" operation="submitApplication" subject="application_1_0001" outcome=done detail="to queue default: N/A""#,
        r#"user="gateway" address=127.0.0.1 via=rest operation="impersonate" subject="bob" outcome=refused cause="User: gateway is not allowed to impersonate bob""#,
    ];
    assert_eq!(audit_lines("gateway"), expected);
}

#[tokio::test]
async fn rest_refuses_a_non_administrator_whether_or_not_the_body_can_be_read() {
    let manager = start().await;
    let target = "/ws/v1/cluster/add-node-labels?user.name=carol";
    for body in [r#"{"nodeLabelInfo": [{"name": "gpu"}]}"#, "{"] {
        let (status, response) = http(&manager, "POST", target, body).await;
        assert_eq!(status, 403, "{response}");
    }
    let lines = audit_lines("carol");
    assert_eq!(lines.len(), 2);
    assert!(lines.iter().all(|line| line.contains("doesn't have permission")), "{lines:?}");
}

#[tokio::test]
async fn only_an_administrator_checks_the_invariants_and_both_tries_are_audited() {
    let manager = start().await;
    let check = async |user: &str| {
        let mut admin = Client::new(&manager.addresses().admin, Login::User(user.into()));
        admin.call(&wire::CheckInvariantsRequest::new()).await
    };
    assert_eq!(check("boss").await.unwrap().violations, [""; 0]);
    let denial = check("dave").await.unwrap_err().to_string();
    assert!(denial.contains("doesn't have permission to call 'checkInvariants'"), "{denial}");
    for (user, outcome) in [("boss", "done"), ("dave", "refused")] {
        let expected = format!(r#"via=rpc operation="spinneryCheckInvariants" outcome={outcome}"#);
        assert!(audit_lines(user)[0].contains(&expected));
    }
}

#[tokio::test]
async fn the_peak_that_a_node_sends_with_a_containers_end_reaches_its_page() {
    let manager = start().await;
    // The node's port accepts the launch of the ApplicationMaster, and never answers it.
    let node_port = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let node = NodeId::new("127.0.0.1", node_port.local_addr().unwrap().port());
    let mut tracker = Client::new(&manager.addresses().tracker, Login::User("node".into()));
    let size = wire::Resource::encode(&Resources::new(8192, 8), &ResourceTypes::default());
    let registration = wire::RegisterNodeManagerRequest {
        node_id: field(&node),
        resource: field(size),
        ..Default::default()
    };
    tracker.call(&registration).await.unwrap();
    let submission = r#"{"application-id": "application_1_0001", "max-app-attempts": 1,
        "am-container-spec": {"commands": {"command": "true"}},
        "resource": {"memory": 1024, "vCores": 1}}"#;
    assert_eq!(http(&manager, "POST", &format!("{APPS}?user.name=erin"), submission).await.0, 202);

    let id = ApplicationId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, 1);
    let ended = wire::ContainerStatus {
        usage: field(ContainerUsage { memory_mb: 10, peak_memory_mb: 321, cores: 0.5 }),
        ..(&ContainerStatus::complete(id, ExitStatus(1), "it failed")).into()
    };
    let status = wire::NodeStatus {
        node_id: field(&node),
        node_health_status: field(&NodeHealth::healthy(Timestamp(0))),
        containers_statuses: vec![ended],
        ..Default::default()
    };
    let heartbeat = wire::NodeHeartbeatRequest { node_status: field(status), ..Default::default() };
    tracker.call(&heartbeat).await.unwrap();

    let mut page = String::new();
    for _ in 0..1000 {
        page = http(&manager, "GET", &format!("/cluster/container/{id}"), "").await.1;
        if page.contains("Peak") {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(page.contains("321") && page.contains("it failed"), "{page}");
}

#[tokio::test]
async fn each_change_over_rest_reaches_its_service_and_each_refusal_has_its_status() {
    let manager = start().await;
    let mut tracker = Client::new(&manager.addresses().tracker, Login::User("node".into()));
    let size = wire::Resource::encode(&Resources::new(8192, 8), &ResourceTypes::default());
    let registration = wire::RegisterNodeManagerRequest {
        node_id: field(&NodeId::new("127.0.0.1", 1)),
        resource: field(size),
        ..Default::default()
    };
    tracker.call(&registration).await.unwrap();

    // The only application is unmanaged, so nothing is launched on that node.
    let steps = r#"
        POST /apps/new-application | | 200 | maximum-resource-capability
        POST /apps | {"application-id": "application_1_0001"} | 400 | no launch context
        POST /apps | {"application-id": "application_1_0001", "reservation-id": "r"} | 400 | reservation system
        POST /apps | {"application-id": "application_1_0001", "unmanaged-AM": true} | 202 | /apps/application_1_0001
        GET /apps/application_1_0001 | | 200 | "applicationType":"YARN"
        GET /apps/application_1_0001/appattempts/appattempt_1_0001_000001 | | 200 | "host":"N/A","rpcPort":-1
        PUT /apps/application_1_0001/priority | {"priority": 0} | 200 | "priority":0
        PUT /apps/application_1_0001/queue | {"queue": "absent"} | 400 | absent
        PUT /apps/application_1_0001/timeout | {"type": "LIFETIME", "expiryTime": "soon"} | 400 | ISO8601
        PUT /apps/application_1_0001/timeout | {"type": "LIFETIME", "expiryTime": "2200-01-01T00:00:00.000+0000"} | 200 | 2200-01-01
        POST /containers/container_1_0001_01_000009/signal/wave | | 400 | valid are: [OUTPUT_THREAD_DUMP,
        POST /containers/container_1_0001_01_000009/signal/graceful_shutdown | | 400 | absent container
        PUT /apps/application_1_0002/state | {"state": "KILLED"} | 404 | not found
        PUT /apps/application_1_0001/state | {"state": "KILLED"} | 200 | KILLED
        POST /add-node-labels | {"nodeLabelInfo": [{"name": "gpu"}]} | 200 | OK
        POST /replace-node-to-labels | {"nodeToLabels": [{"nodeId": "a b", "labels": ["gpu"]}]} | 400 | host name
        POST /replace-node-to-labels | {"nodeToLabels": [{"nodeId": "a", "labels": ["x", "y"]}]} | 400 | 2 labels
        POST /replace-node-to-labels | {"nodeToLabels": [{"nodeId": "127.0.0.1", "labels": ["gpu"]}]} | 200 | OK
        GET /nodes/127.0.0.1:1/get-labels | | 200 | "name":"gpu","exclusivity":false
        POST /nodes/127.0.0.1:1/resource | {"resource": {"memory": -1}} | 400 | less than 0
        POST /nodes/127.0.0.1:1/resource | {"resource": {"memory": 2048, "vCores": 2}} | 200 | "memory":2048
    "#;
    for step in steps.trim().lines() {
        let parts = Vec::from_iter(step.split('|').map(str::trim));
        let [request, body, status, text] = parts[..] else { panic!("{step}") };
        let (method, path) = request.split_once(' ').unwrap();
        let target = format!("/ws/v1/cluster{path}?user.name=operator");
        let (found, response) = http(&manager, method, &target, body).await;
        assert!(found.to_string() == status && response.contains(text), "{step}: {response}");
    }
}

#[tokio::test]
async fn a_tier_tag_is_checked_at_a_submission_over_rest_and_over_rpc() {
    let manager = start().await;
    let mut client = Client::new(&manager.addresses().client, Login::User("gina".into()));
    for (number, tag, is_valid) in
        [(1, "Spinnery.Tier=Best-Effort", true), (3, "spinnery.tier=cheap", false)]
    {
        let submission = format!(
            r#"{{"application-id": "application_1_000{number}", "unmanaged-AM": true,
                "application-tags": {{"tag": ["{tag}"]}}}}"#
        );
        let (status, response) =
            http(&manager, "POST", &format!("{APPS}?user.name=gina"), &submission).await;
        assert_eq!(status, if is_valid { 202 } else { 400 }, "{response}");

        let context = wire::ApplicationSubmissionContext {
            application_id: field(ApplicationId { cluster_timestamp: 1, number: number + 1 }),
            unmanaged_am: Some(true),
            application_tags: vec![tag.into()],
            ..Default::default()
        };
        let request = wire::SubmitApplicationRequest {
            application_submission_context: field(context),
            ..Default::default()
        };
        assert_eq!(client.call(&request).await.is_ok(), is_valid);
    }
}
