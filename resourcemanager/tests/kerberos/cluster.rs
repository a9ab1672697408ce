//! A realm with a few principals, and ResourceManagers in it.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use compat_tests::kdc::Kdc;
use spinnery_conf::{Address, Addresses, Site};
use spinnery_protocol::rpc::{Client, KerberosLogin, Login};
use spinnery_protocol::{Typed, field, wire};
use spinnery_records::{ApplicationId, ResourceTypes, Resources};
use spinnery_resourcemanager::{AUDIT_TARGET, ResourceManager};
use spinnery_security::kerberos::{Initiator, ServerPrincipal};
use spinnery_security::sasl::{Protection, Protections};

const RM: &str = "rm/localhost";
const CALLERS: [&str; 6] = ["ann", "bob", "oozie", "unmapped/host", "nm/localhost", "nm/elsewhere"];
const RULES: &str = "RULE:[2:$1](rm|nm)s/.*/yarn/ RULE:[1:$1]";
const TIMEOUT: Duration = Duration::from_secs(60);

/// The log of this whole process.
static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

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

/// A running KDC, with a login for each of its principals.
pub struct Realm {
    pub kdc: Kdc,
    keytab: String,
    initiators: BTreeMap<&'static str, Arc<Initiator>>,
}

impl Realm {
    pub fn new(kdc: Kdc) -> Self {
        tracing_subscriber::fmt().with_ansi(false).with_writer(|| LogWriter).init();
        let keytab = kdc.add_principal(RM).unwrap();
        let log_in = |name: &str, keytab: &Path| {
            Initiator::from_keytab(name.parse().unwrap(), keytab).unwrap()
        };
        let callers = CALLERS.map(|name| (name, log_in(name, &kdc.add_principal(name).unwrap())));
        let mut initiators = BTreeMap::from(callers);
        initiators.insert(RM, log_in(RM, &keytab));
        Realm { kdc, keytab: keytab.display().to_string(), initiators }
    }

    /// A secure site with privacy and no store, unless `changes` say otherwise.
    pub fn site(&self, changes: &[(&str, &str)]) -> Site {
        Site::from_pairs(Addresses::any_on_loopback())
            .with([
                ("hadoop.security.authentication", "kerberos"),
                ("hadoop.rpc.protection", "privacy"),
                ("hadoop.security.auth_to_local", RULES),
                ("yarn.resourcemanager.principal", "rm/_HOST@EXAMPLE.COM"),
                ("yarn.resourcemanager.keytab", &self.keytab),
                ("yarn.nodemanager.principal", "nm/_HOST@EXAMPLE.COM"),
                ("yarn.resourcemanager.recovery.enabled", "false"),
                ("yarn.acl.enable", "true"),
                ("yarn.admin.acl", " "),
                ("hadoop.proxyuser.oozie.users", "ann"),
                ("hadoop.proxyuser.oozie.hosts", "*"),
            ])
            .with(changes.iter().copied())
    }

    pub async fn try_start(&self, changes: &[(&str, &str)]) -> Result<ResourceManager, String> {
        let site = self.site(changes);
        ResourceManager::start(move || site.clone()).await.map_err(|error| error.to_string())
    }

    pub async fn start(&self, changes: &[(&str, &str)]) -> ResourceManager {
        self.try_start(changes).await.unwrap()
    }

    pub async fn start_with_store(&self, store: &Path) -> ResourceManager {
        self.start(&store_keys(store)).await
    }

    pub fn login(&self, principal: &str) -> KerberosLogin {
        KerberosLogin {
            initiator: Arc::clone(&self.initiators[principal]),
            server: ServerPrincipal::Configured("rm/_HOST@EXAMPLE.COM".parse().unwrap()),
            protections: Protections::only(Protection::Privacy),
            proxied_user: None,
        }
    }

    pub fn client(&self, address: &Address, principal: &str) -> Client {
        client_with(address, self.login(principal))
    }

    pub fn proxy_client(&self, address: &Address, principal: &str, user: &str) -> Client {
        client_with(
            address,
            KerberosLogin { proxied_user: Some(user.into()), ..self.login(principal) },
        )
    }
}

pub fn store_keys(store: &Path) -> [(&str, &str); 2] {
    [
        ("yarn.resourcemanager.recovery.enabled", "true"),
        ("spinnery.resourcemanager.store.dir", store.to_str().unwrap()),
    ]
}

pub fn client_with(address: &Address, login: KerberosLogin) -> Client {
    Client::new(address, Login::Kerberos(Arc::new(login)))
}

pub fn token_client(address: &Address, token: &wire::Token) -> Client {
    Client::new(address, Login::Token(token.clone(), Protections::only(Protection::Privacy)))
}

pub async fn stop(manager: ResourceManager) {
    manager.run_until(async {}).await.unwrap();
}

#[track_caller]
pub fn assert_refused(outcome: Result<impl Debug, impl Display>, cause: &str) {
    let refusal = outcome.expect_err(cause).to_string();
    assert!(refusal.contains(cause), "{refusal:?} lacks {cause:?}");
}

pub async fn wait_until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        let log = String::from_utf8_lossy(&LOG.lock().unwrap()).into_owned();
        assert!(began.elapsed() < TIMEOUT, "never: {what}\n{log}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// How many audit lines have all these parts.
pub fn count_audited(parts: &[&str]) -> usize {
    let is_wanted =
        |line: &&str| line.contains(AUDIT_TARGET) && parts.iter().all(|part| line.contains(part));
    String::from_utf8_lossy(&LOG.lock().unwrap()).lines().filter(is_wanted).count()
}

/// Waits for an audit line that has all these parts.
pub async fn assert_audited(parts: &[&str]) {
    wait_until(&format!("{parts:?}"), async || count_audited(parts) > 0).await;
}

pub fn gigabyte() -> protobuf::MessageField<wire::Resource> {
    field(wire::Resource::encode(&Resources::new(1024, 1), &ResourceTypes::default()))
}

pub async fn submit(
    client: &mut Client,
    mut context: wire::ApplicationSubmissionContext,
) -> ApplicationId {
    let id = client.call(&wire::GetNewApplicationRequest::new()).await.unwrap().application_id;
    context.application_id = id.clone();
    let request = wire::SubmitApplicationRequest {
        application_submission_context: field(context),
        ..Default::default()
    };
    client.call(&request).await.unwrap();
    id.decode()
}

pub async fn submit_unmanaged(client: &mut Client) -> ApplicationId {
    submit(
        client,
        wire::ApplicationSubmissionContext { unmanaged_am: Some(true), ..Default::default() },
    )
    .await
}

pub async fn report(client: &mut Client, id: ApplicationId) -> wire::ApplicationReport {
    let request =
        wire::GetApplicationReportRequest { application_id: field(id), ..Default::default() };
    client.call(&request).await.unwrap().application_report.unwrap()
}

/// The user as whom this client submits.
pub async fn user_of(client: &mut Client) -> String {
    let id = submit_unmanaged(client).await;
    report(client, id).await.take_user()
}
