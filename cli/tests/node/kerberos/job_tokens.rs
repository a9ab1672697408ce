//! Which credentials the node shows to HDFS, and how long it keeps a job's.

use std::convert::Infallible;
use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use spinnery_protocol::rpc::{Identity, Peer, Router, Server, Service};
use spinnery_protocol::security::{Credentials, Password, write_bytes, write_length};
use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_protocol::{Exception, ExceptionClass, field, wire};
use spinnery_records::LogAggregationStatus;
use tokio::net::TcpListener;

use super::realm::{NODE, Realm, restart_command};
use crate::aggregation::{aggregating, reported};
use crate::rig::{ATTEMPT, Job, Rig, Site, assert_has, names_in, until};

const NAME_NODE: &str = "nn/localhost@EXAMPLE.COM";

/// Refuses everyone, and records each principal and the owner of each token.
struct MockNameNode {
    address: SocketAddr,
    callers: Mutex<Vec<String>>,
}

impl Service for MockNameNode {
    type Caller = ();
    type Token = Infallible;

    fn routes() -> Router<Self> {
        Router::default()
    }

    fn check_token(&self, identifier: &[u8]) -> Result<(Infallible, Password), Exception> {
        let owner = &identifier[2..][..identifier[1].into()];
        self.callers.lock().unwrap().push(String::from_utf8_lossy(owner).into_owned());
        Err(ExceptionClass::INVALID_TOKEN.with("the token is expired"))
    }

    async fn admit(&self, peer: Peer<Infallible>) -> Result<(), Exception> {
        if let Identity::Kerberos { principal, .. } = peer.identity {
            self.callers.lock().unwrap().push(principal.to_string());
        }
        Err(ExceptionClass::ACCESS_CONTROL.with("nobody may"))
    }
}

impl MockNameNode {
    async fn start(realm: &Realm) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let mock = Arc::new(MockNameNode { address, callers: Mutex::default() });
        tokio::spawn(
            Server::new(listener, realm.server(NAME_NODE), 1 << 20).serve(Arc::clone(&mock)),
        );
        mock
    }

    fn site(&self) -> Site {
        Site::default()
            .set("fs.defaultFS", format!("hdfs://{}", self.address))
            .set("dfs.namenode.kerberos.principal", NAME_NODE)
    }

    /// Credentials with one token for this NameNode, which is known by its owner.
    fn token(&self, owner: &str) -> Credentials {
        let mut identifier = vec![0];
        [owner, "", ""].iter().for_each(|text| write_bytes(&mut identifier, text.as_bytes()));
        [1, 1 << 60, 1, 1].into_iter().for_each(|number| write_length(&mut identifier, number));
        let token = wire::Token {
            identifier: Some(identifier),
            password: Some(b"password".to_vec()),
            kind: Some("HDFS_DELEGATION_TOKEN".into()),
            service: Some(self.address.to_string()),
            ..Default::default()
        };
        Credentials { tokens: [(self.address.to_string(), token)].into(), ..Default::default() }
    }

    /// The callers since this was last asked, without repetitions.
    fn take_callers(&self) -> Vec<String> {
        let mut callers = std::mem::take(&mut *self.callers.lock().unwrap());
        callers.dedup();
        callers
    }

    async fn await_caller(&self, name: &str) {
        until(&format!("{name} calls"), || self.take_callers().iter().any(|caller| caller == name))
            .await;
    }

    /// Who calls for a container that needs a file of this NameNode's.
    async fn callers_for(
        &self,
        rig: &Rig,
        credentials: &Credentials,
        visibility: LocalResourceVisibility,
    ) -> Vec<String> {
        let job = Job::script("true").credentials(credentials);
        let mut job = job.resource("file", "/file".as_ref(), LocalResourceType::FILE, visibility);
        let url = job.context.local_resources[0].value.as_mut().unwrap().resource.as_mut().unwrap();
        url.set_scheme("hdfs".into());
        url.set_host(self.address.ip().to_string());
        url.set_port(self.address.port().into());
        assert_has(&rig.run(&job).await.diagnostics, "Failed to download");
        self.take_callers()
    }
}

async fn send_system_credentials(rig: &Rig, credentials: &Credentials) {
    {
        let mut state = rig.manager.state();
        state.token_sequence_number += 1;
        state.system_credentials = vec![wire::SystemCredentialsForApps {
            app_id: field(ATTEMPT.application),
            credentials_for_app: Some(credentials.to_bytes()),
            ..Default::default()
        }];
    }
    rig.next_heartbeat().await;
    rig.next_heartbeat().await;
}

#[tokio::test]
async fn only_a_public_resource_is_ever_fetched_with_the_nodes_login() {
    use LocalResourceVisibility::{APPLICATION, PRIVATE, PUBLIC};
    let Some(realm) = Realm::enter() else { return };
    let name_node = MockNameNode::start(&realm).await;
    let rig = realm.start(name_node.site()).await;
    let none = Credentials::default();
    assert!(name_node.callers_for(&rig, &none, PRIVATE).await.is_empty());
    assert_eq!(name_node.callers_for(&rig, &none, PUBLIC).await, [NODE]);

    let own = name_node.token("job");
    assert_eq!(name_node.callers_for(&rig, &own, PRIVATE).await, ["job"]);
    assert_eq!(name_node.callers_for(&rig, &own, APPLICATION).await, ["job"]);
    assert_eq!(name_node.callers_for(&rig, &own, PUBLIC).await, ["job", NODE]);
}

#[tokio::test]
async fn system_credentials_serve_localization_and_never_reach_a_container() {
    let Some(realm) = Realm::enter() else { return };
    let name_node = MockNameNode::start(&realm).await;
    let rig = realm.start(name_node.site()).await;
    send_system_credentials(&rig, &name_node.token("system")).await;
    let own = name_node.token("job");
    assert_eq!(
        name_node.callers_for(&rig, &own, LocalResourceVisibility::PRIVATE).await,
        ["system"]
    );
    let job = Job::script("grep -aoE 'job|system' $HADOOP_TOKEN_FILE_LOCATION").credentials(&own);
    assert_eq!(rig.output_of(&job).await, "job\n");
}

#[tokio::test]
async fn an_upload_has_the_jobs_token_after_a_restart_until_system_credentials_replace_it() {
    let Some(realm) = Realm::enter() else { return };
    let name_node = MockNameNode::start(&realm).await;
    let site = name_node.site().set("yarn.log-aggregation-enable", true);
    let mut rig = realm.start(site.set(".recovery.enabled", false)).await;
    rig.run(&Job::script("echo log").credentials(&name_node.token("job"))).await;
    rig.kill().await;
    rig.restart(restart_command(&rig)).await;
    name_node.await_caller("job").await;
    assert_has(&reported(&rig, LogAggregationStatus::RunningWithFailure).await, "expired");
    send_system_credentials(&rig, &name_node.token("system")).await;
    name_node.await_caller("system").await;
}

#[tokio::test]
async fn retention_uses_the_nodes_login() {
    let Some(realm) = Realm::enter() else { return };
    let name_node = MockNameNode::start(&realm).await;
    let site = name_node.site().set("yarn.log-aggregation-enable", true);
    let _rig = realm.start(site.set("yarn.log-aggregation.retain-seconds", 3600)).await;
    name_node.await_caller(NODE).await;
}

#[tokio::test]
async fn tokens_are_kept_privately_and_erased_after_the_upload() {
    let Some(realm) = Realm::enter() else { return };
    let name_node = MockNameNode::start(&realm).await;
    let site = aggregating(Site::default());
    fs::create_dir(site.path("logs")).unwrap();
    fs::write(site.path("logs/application_1_0007.5.tokens"), "without a journal").unwrap();
    let rig = realm.start(site).await;
    rig.run(&Job::script("echo log").credentials(&name_node.token("job"))).await;
    let mut files = names_in(&rig.path("logs"));
    files.retain(|name| name.ends_with(".tokens"));
    let [file] = &files[..] else { panic!("{files:?}") };
    assert_eq!(rig.path("logs").join(file).metadata().unwrap().permissions().mode() & 0o777, 0o600);

    rig.end_application();
    reported(&rig, LogAggregationStatus::Succeeded).await;
    assert_eq!(names_in(&rig.path("logs")), [""; 0]);
}
