//! Decides how the NodeManager and its helpers authenticate to other daemons.
//!
//! Under Kerberos the node itself logs in from its keytab. What it does for a job, it does with
//! that job's tokens, in a helper that runs as the job's user and never learns of the keytab.
//!
//! Nothing here waits for the KDC before the node has started. Tickets are fetched in the
//! background and kept in memory, so an open connection or a valid ticket outlasts an outage.

mod helper;
mod keytab;
mod tokens;

use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::Address;
use spinnery_conf::node::NodeManagerSettings;
use spinnery_protocol::rpc::{Client, KerberosLogin, Login};
use spinnery_records::ApplicationId;
use spinnery_security::canonical_host_name;
use spinnery_security::kerberos::{Initiator, KerberosError, Principal, ServerPrincipal};
use tokio::time::{sleep, timeout};

pub use self::helper::HelperLogin;
pub use self::keytab::{Keytab, KeytabProblem, check_readable};
pub use self::tokens::{JobTokens, SystemCredentials};
use crate::error::StartError;
use crate::tasks::{blocking, detached};

pub const PRINCIPAL_KEY: &str = "yarn.nodemanager.principal";
pub const KEYTAB_KEY: &str = "yarn.nodemanager.keytab";
const NAME_RULES_KEY: &str = "hadoop.security.auth_to_local";
/// How often the tickets for the ResourceManagers are checked. The KDC is asked only for one that
/// is missing.
const TICKET_CHECK_INTERVAL: Duration = Duration::from_secs(30);
const TICKET_CHECK_TIMEOUT: Duration = Duration::from_secs(10);

/// The node's own identity, and the tokens that the ResourceManager has fetched for jobs.
pub struct NodeLogin {
    /// The name by which HDFS knows the node: its account, or its principal's short name.
    user: String,
    trackers: Vec<Address>,
    /// None under simple authentication.
    kerberos: Option<KerberosState>,
    system_credentials: SystemCredentials,
}

/// The node's login under Kerberos.
struct KerberosState {
    keytab: Keytab,
    tracker_login: Arc<KerberosLogin>,
    /// As configured, perhaps with `_HOST`.
    resource_manager: Option<Principal>,
}

impl NodeLogin {
    /// Fails without a usable principal and keytab. `host` is the name that the node registers
    /// under.
    pub async fn open(settings: &NodeManagerSettings, host: &str) -> Result<Self, StartError> {
        let mut login = NodeLogin {
            user: settings.user.clone(),
            trackers: settings.tracker.addresses.clone(),
            kerberos: None,
            system_credentials: SystemCredentials::default(),
        };
        let Some(kerberos) = settings.security.kerberos.clone() else { return Ok(login) };
        let protections = settings.security.protections;
        let host = host.to_owned();
        blocking(move || {
            let unset = || StartError::new(PRINCIPAL_KEY, "a principal is missing");
            let principal = kerberos.node_manager.principal.as_ref().ok_or_else(unset)?;
            let server: ServerPrincipal =
                kerberos.expected_resource_manager.clone().ok_or_else(unset)?;
            let unusable = |error| StartError::new(PRINCIPAL_KEY, error);
            let names = kerberos.name_mapper().map_err(unusable)?;
            let keytab = Keytab::find(principal, &kerberos.node_manager.keytab, &host)
                .map_err(|problem| StartError::new(KEYTAB_KEY, problem))?;
            keytab.warn_if_open();
            let initiator = keytab.log_in().map_err(unusable)?;
            login.user = names.short_name(initiator.principal()).map_err(|error| {
                StartError::new(NAME_RULES_KEY, format!("{error}; add a rule for this principal"))
            })?;
            let tracker_login =
                Arc::new(KerberosLogin { initiator, server, protections, proxied_user: None });
            let resource_manager = kerberos.resource_manager.principal;
            login.kerberos = Some(KerberosState { keytab, tracker_login, resource_manager });
            Ok(login)
        })
        .await
    }

    pub fn user(&self) -> &str {
        &self.user
    }

    /// None under simple authentication.
    pub fn keytab(&self) -> Option<&Keytab> {
        self.kerberos.as_ref().map(|kerberos| &kerberos.keytab)
    }

    pub fn uses_kerberos(&self) -> bool {
        self.kerberos.is_some()
    }

    pub fn system_credentials(&self) -> &SystemCredentials {
        &self.system_credentials
    }

    /// A client of the ResourceManagers' `ResourceTracker`.
    pub fn resource_tracker(&self) -> Client {
        let login = match &self.kerberos {
            Some(kerberos) => Login::Kerberos(Arc::clone(&kerberos.tracker_login)),
            None => Login::User(self.user.clone()),
        };
        Client::among(&self.trackers, login)
    }

    /// The login of a helper that runs as the NodeManager's account, and acts in the node's name.
    pub fn for_own_helper(&self) -> HelperLogin {
        self.keytab().cloned().map_or(HelperLogin::Simple, HelperLogin::Keytab)
    }

    /// The login of a helper that acts for a job. System credentials replace the job's own tokens.
    pub fn for_job(&self, application: ApplicationId, own: &JobTokens) -> HelperLogin {
        if !self.uses_kerberos() {
            return HelperLogin::Simple;
        }
        let mut tokens = own.clone();
        tokens.update(&self.system_credentials.of(application));
        HelperLogin::Tokens(tokens)
    }

    /// Has the node log in again soon, since the ResourceManager's key may have been changed.
    pub fn note_refusal(&self) {
        if let Some(kerberos) = &self.kerberos {
            kerberos.tracker_login.initiator.note_refusal();
        }
    }

    /// Keeps a ticket for every ResourceManager, so that a failover does not need the KDC.
    pub async fn keep_tickets(&self) {
        while self.uses_kerberos() {
            if let Err(error) = self.fetch_tickets().await {
                tracing::warn!(%error, "a ticket for a ResourceManager is missing");
            }
            sleep(TICKET_CHECK_INTERVAL).await;
        }
    }

    /// Whether calls may be failing for lack of a ticket, and not through the ResourceManager.
    pub async fn lacks_tickets(&self) -> bool {
        !matches!(timeout(TICKET_CHECK_TIMEOUT, self.fetch_tickets()).await, Ok(Ok(())))
    }

    async fn fetch_tickets(&self) -> Result<(), KerberosError> {
        let Some(kerberos) = &self.kerberos else { return Ok(()) };
        let initiator = Arc::clone(&kerberos.tracker_login.initiator);
        let server = kerberos.resource_manager.clone();
        let trackers = self.trackers.clone();
        let fetch = move || {
            initiator.ensure_logged_in()?;
            let Some(server) = server else { return Ok(()) };
            let outcomes =
                trackers.iter().map(|tracker| fetch_ticket(&initiator, &server, tracker));
            // One that fails must not keep the others from being tried.
            outcomes.fold(Ok(()), Result::and)
        };
        detached(fetch).await.unwrap_or_else(|error| Err(KerberosError(error.to_string())))
    }
}

/// Fetches the ticket for one ResourceManager, under either name that its host may have. Blocking.
pub fn fetch_ticket(
    initiator: &Initiator,
    server: &Principal,
    tracker: &Address,
) -> Result<(), KerberosError> {
    if !server.has_host_placeholder() {
        return initiator.initiate(server).map(drop);
    }
    let canonical = server.on_host(&canonical_host_name(&tracker.host));
    let as_written = server.on_host(&tracker.host);
    match initiator.initiate(&canonical) {
        Err(error) if as_written != canonical => {
            initiator.initiate(&as_written).map(drop).map_err(|_| error)
        }
        outcome => outcome.map(drop),
    }
}
