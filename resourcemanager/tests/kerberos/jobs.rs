//! The tokens that jobs bring, and what their ApplicationMasters are launched with.
//!
//! The jobs carry the ResourceManager's own tokens, which need no NameNode.

use std::sync::Arc;

use spinnery_protocol::rpc::{Authentication, Client, Peer, Router, Server, Service};
use spinnery_protocol::security::{Credentials, MasterKey, Password};
use spinnery_protocol::wire::YarnApplicationState;
use spinnery_protocol::{Exception, field, wire};
use spinnery_records::{ApplicationId, NodeId};
use spinnery_resourcemanager::ResourceManager;
use spinnery_resourcemanager::store::{Backend, EmbeddedBackend, Section};
use spinnery_security::sasl::{Protection, Protections};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::cluster::*;
use crate::ports::ping;
use crate::tokens::{cancel, get};

fn job_with(token: &wire::Token) -> wire::ApplicationSubmissionContext {
    let credentials =
        Credentials { tokens: [("rm".into(), token.clone())].into(), ..Default::default() };
    let launch =
        wire::ContainerLaunchContext { tokens: Some(credentials.to_bytes()), ..Default::default() };
    wire::ApplicationSubmissionContext {
        am_container_spec: field(launch),
        resource: gigabyte(),
        ..Default::default()
    }
}

async fn wait_for_state(client: &mut Client, id: ApplicationId, state: YarnApplicationState) {
    let has_state = async || report(client, id).await.yarn_application_state() == state;
    wait_until(&format!("{id} is {state:?}"), has_state).await;
}

async fn kill(client: &mut Client, id: ApplicationId) {
    let request = wire::KillApplicationRequest { application_id: field(id), ..Default::default() };
    client.call(&request).await.unwrap();
}

pub async fn a_bad_token_fails_its_application(realm: &Realm) {
    let manager = realm.start(&[]).await;
    let mut ann = realm.client(&manager.addresses().client, "ann");
    let token = get(&mut ann, "yarn").await.unwrap();
    cancel(&mut ann, &token).await.unwrap();
    let id = submit(&mut ann, job_with(&token)).await;
    wait_for_state(&mut ann, id, YarnApplicationState::FAILED).await;
    let diagnostics = report(&mut ann, id).await.take_diagnostics();
    assert!(
        diagnostics.starts_with("Failed to renew token: Kind: RM_DELEGATION_TOKEN"),
        "{diagnostics}"
    );
}

pub async fn a_token_is_renewed_across_a_restart_and_cancelled_after_its_last_job(realm: &Realm) {
    let store = tempfile::tempdir().unwrap();
    let interval =
        |milliseconds| ("yarn.resourcemanager.delegation.token.renew-interval", milliseconds);
    let [recovery, directory] = store_keys(store.path());
    let manager = realm.start(&[recovery, directory, interval("1")]).await;
    let mut ann = realm.client(&manager.addresses().client, "ann");
    let shared = get(&mut ann, "yarn").await.unwrap();
    let kept = get(&mut ann, "yarn").await.unwrap();
    let keeper = wire::ApplicationSubmissionContext {
        cancel_tokens_when_complete: Some(false),
        ..job_with(&kept)
    };
    let mut ids = Vec::new();
    for job in [keeper, job_with(&shared), job_with(&shared)] {
        let id = submit(&mut ann, job).await;
        wait_for_state(&mut ann, id, YarnApplicationState::ACCEPTED).await;
        ids.push(id);
    }
    stop(manager).await;

    // Both tokens have expired, so only a renewal after the restart can make them valid.
    let manager = realm.start(&[recovery, directory, interval("600000")]).await;
    let address = &manager.addresses().client;
    let is_valid = async |token| ping(&mut token_client(address, token)).await.is_ok();
    wait_until("both are renewed", async || is_valid(&shared).await && is_valid(&kept).await).await;
    let mut ann = realm.client(address, "ann");
    kill(&mut ann, ids[0]).await;
    kill(&mut ann, ids[1]).await;
    assert!(is_valid(&shared).await);
    kill(&mut ann, ids[2]).await;
    wait_until("it is cancelled", async || !is_valid(&shared).await).await;
    assert!(is_valid(&kept).await);
}

/// A NodeManager that passes on the credentials of each container that it is asked to start.
struct Node {
    key: MasterKey,
    started: mpsc::UnboundedSender<Credentials>,
}

impl Service for Node {
    type Caller = ();
    type Token = ();

    fn routes() -> Router<Self> {
        Router::default().route(
            |node: Arc<Self>, (), request: wire::StartContainersRequest| async move {
                let launch = &request.start_container_request[0].container_launch_context;
                node.started.send(Credentials::parse(launch.tokens()).unwrap()).unwrap();
                Ok(wire::StartContainersResponse::new())
            },
        )
    }

    async fn admit(&self, peer: Peer<()>) -> Result<(), Exception> {
        peer.into_token()
    }

    fn check_token(&self, identifier: &[u8]) -> Result<((), Password), Exception> {
        Ok(((), self.key.password(identifier)))
    }
}

/// Has one ApplicationMaster launched on a node that requires privacy, and returns its credentials.
async fn launch(realm: &Realm, manager: &ResourceManager) -> Credentials {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let registration = wire::RegisterNodeManagerRequest {
        node_id: field(&NodeId::new("127.0.0.1", listener.local_addr().unwrap().port())),
        resource: gigabyte(),
        ..Default::default()
    };
    let mut tracker = realm.client(&manager.addresses().tracker, "nm/localhost");
    let key = tracker.call(&registration).await.unwrap().nm_token_master_key.decode();
    let (started, mut launches) = mpsc::unbounded_channel();
    let authentication = Authentication::tokens(Protections::only(Protection::Privacy));
    let server = Server::new(listener, authentication, 1 << 20);
    tokio::spawn(server.serve(Arc::new(Node { key, started })));

    let mut ann = realm.client(&manager.addresses().client, "ann");
    let token = get(&mut ann, "yarn").await.unwrap();
    let id = submit(&mut ann, job_with(&token)).await;
    wait_until("the launch", async || !launches.is_empty()).await;
    kill(&mut ann, id).await;
    launches.recv().await.unwrap()
}

pub async fn an_am_is_launched_with_privacy_and_a_certificate_of_the_stored_authority(
    realm: &Realm,
) {
    let store = tempfile::tempdir().unwrap();
    let [recovery, directory] = store_keys(store.path());
    let mut authorities = Vec::new();
    for _ in 0..2 {
        let policy = ("yarn.resourcemanager.application-https.policy", "STRICT");
        let manager = realm.start(&[recovery, directory, policy]).await;
        let credentials = launch(realm, &manager).await;
        assert!(
            credentials.secrets.contains_key("yarn.application.am.keystore"),
            "{credentials:?}"
        );
        stop(manager).await;
        let mut backend = EmbeddedBackend::open(store.path()).unwrap();
        authorities
            .extend(backend.get(Section::Cluster, &["certificate-authority".into()]).unwrap());
    }
    assert!(authorities[0].is_some() && authorities[0] == authorities[1]);
}
