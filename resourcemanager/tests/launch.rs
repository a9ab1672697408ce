//! The launch of an ApplicationMaster, on a node whose first reply is lost.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use spinnery_conf::{Addresses, Site};
use spinnery_protocol::rpc::{Authentication, Client, Login, Peer, Router, Server, Service};
use spinnery_protocol::security::{MasterKey, Password};
use spinnery_protocol::{Exception, ExceptionClass, Typed, field, wire};
use spinnery_records::{ContainerStatus, NodeId, ResourceTypes, Resources};
use spinnery_resourcemanager::ResourceManager;
use spinnery_security::sasl::Protections;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

/// Starts a container once and, as real nodes do, refuses its token from then on.
#[derive(Default)]
struct Node {
    key: OnceLock<MasterKey>,
    starts: AtomicUsize,
    has_started: Notify,
}

impl Service for Node {
    type Caller = ();
    type Token = ();

    fn routes() -> Router<Self> {
        Router::default().route(Self::start).route(Self::statuses)
    }

    async fn admit(&self, peer: Peer<()>) -> Result<(), Exception> {
        peer.into_token()
    }

    fn check_token(&self, identifier: &[u8]) -> Result<((), Password), Exception> {
        Ok(((), self.key.wait().password(identifier)))
    }
}

impl Node {
    async fn start(
        self: Arc<Self>,
        (): (),
        _: wire::StartContainersRequest,
    ) -> Result<wire::StartContainersResponse, Exception> {
        if self.starts.fetch_add(1, Ordering::SeqCst) > 0 {
            return Err(
                ExceptionClass::INVALID_TOKEN.with("Attempt to relaunch the same container")
            );
        }
        self.has_started.notify_one();
        std::future::pending().await
    }

    async fn statuses(
        self: Arc<Self>,
        (): (),
        request: wire::GetContainerStatusesRequest,
    ) -> Result<wire::GetContainerStatusesResponse, Exception> {
        let running = |id: &wire::ContainerId| (&ContainerStatus::running(id.decode())).into();
        let statuses = request.container_id.iter().map(running).collect();
        Ok(wire::GetContainerStatusesResponse { status: statuses, ..Default::default() })
    }
}

/// Passes connections on to the node, and cuts the one that has started the container.
async fn relay(listener: TcpListener, to: std::net::SocketAddr, node: Arc<Node>) {
    loop {
        let (mut caller, _) = listener.accept().await.unwrap();
        let mut callee = TcpStream::connect(to).await.unwrap();
        tokio::select! {
            _ = tokio::io::copy_bidirectional(&mut caller, &mut callee) => {}
            () = node.has_started.notified() => {}
        }
    }
}

#[tokio::test]
async fn a_lost_reply_costs_no_attempt() {
    let site = || {
        Site::from_pairs(Addresses::any_on_loopback())
            .with([("yarn.resourcemanager.recovery.enabled", "false")])
    };
    let manager = ResourceManager::start(site).await.unwrap();
    let connect = |address| Client::new(address, Login::User("ann".into()));
    let size = |megabytes| {
        field(wire::Resource::encode(&Resources::new(megabytes, 1), &ResourceTypes::default()))
    };

    let node = Arc::new(Node::default());
    let inner = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let outer = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let id = NodeId::new("127.0.0.1", outer.local_addr().unwrap().port());
    tokio::spawn(relay(outer, inner.local_addr().unwrap(), Arc::clone(&node)));
    tokio::spawn(
        Server::new(inner, Authentication::tokens(Protections::default()), 1 << 20)
            .serve(Arc::clone(&node)),
    );
    let registration = wire::RegisterNodeManagerRequest {
        node_id: field(&id),
        resource: size(8192),
        ..Default::default()
    };
    let reply = connect(&manager.addresses().tracker).call(&registration).await.unwrap();
    let key = &reply.nm_token_master_key;
    assert!(node.key.set(MasterKey::new(key.key_id(), key.bytes())).is_ok());

    let mut client = connect(&manager.addresses().client);
    let application =
        client.call(&wire::GetNewApplicationRequest::new()).await.unwrap().application_id;
    let submission = wire::ApplicationSubmissionContext {
        application_id: application.clone(),
        am_container_spec: field(wire::ContainerLaunchContext::new()),
        resource: size(1024),
        max_app_attempts: Some(1),
        ..Default::default()
    };
    let submit = wire::SubmitApplicationRequest {
        application_submission_context: field(submission),
        ..Default::default()
    };
    client.call(&submit).await.unwrap();

    let request =
        wire::GetApplicationReportRequest { application_id: application, ..Default::default() };
    let mut diagnostics = String::new();
    for _ in 0..6000 {
        diagnostics =
            client.call(&request).await.unwrap().application_report.diagnostics().to_owned();
        if diagnostics.contains("is launched") || diagnostics.contains("failed") {
            break;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    assert!(diagnostics.starts_with("AM container is launched"), "{diagnostics}");
    assert_eq!(node.starts.load(Ordering::SeqCst), 2);
}
