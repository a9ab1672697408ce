//! Checks the keytabs on this host, and logs in from each. Everything here blocks.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_conf::security::{KerberosSettings, NameMapper};
use spinnery_conf::{Daemon, ProxyServerSettings, Site};
use spinnery_security::kerberos::{AnyHostAcceptor, Initiator, KerberosError, Principal};
use spinnery_security::{canonical_host_name, machine_name};

use super::{Finding, check_private, names};
use crate::login::{self, Keytab, KeytabProblem, check_readable};
use crate::os;

const AUTHENTICATION_KEY: &str = "hadoop.security.authentication";
const RM_PRINCIPAL_KEY: &str = "yarn.resourcemanager.principal";
const WEB_KEYTAB_KEY: &str = "hadoop.http.authentication.kerberos.keytab";
/// It is the default of each daemon, and on most hosts holds only the host's own keys.
const SYSTEM_KEYTAB: &str = "/etc/krb5.keytab";
const KDC_TIMEOUT: Duration = Duration::from_secs(20);
/// Kerberos refuses a clock that is further off, unless krb5.conf sets another `clockskew`.
const MAX_SKEW_SECONDS: u32 = 300;
const NOTABLE_SKEW_SECONDS: u32 = 30;
const SET_CLOCK: &str = "set this host's clock, and keep it right with chrony or NTP";

/// One daemon's principal and keytab, as configured.
struct Identity {
    daemon: Daemon,
    daemon_name: &'static str,
    principal_key: &'static str,
    keytab_key: &'static str,
    principal: Principal,
    keytab: PathBuf,
    /// What `_HOST` may stand for, in order of preference.
    hosts: Vec<String>,
}

pub fn inspect(site: &Site, settings: &NodeManagerSettings) -> Vec<Finding> {
    let mut findings = inspect_web_keytab(settings);
    let Some(kerberos) = &settings.security.kerberos else { return findings };
    let names = match kerberos.name_mapper() {
        Ok(names) => names,
        Err(error) => {
            let remedy = "install the realm's krb5.conf as /etc/krb5.conf, or export KRB5_CONFIG \
                          in hadoop-env.sh";
            let finding = Finding::new("login", Some(AUTHENTICATION_KEY), error.to_string());
            findings.push(finding.fatal_for(&Daemon::ALL, remedy));
            return findings;
        }
    };
    let mut others = Vec::from_iter(resource_manager(settings, kerberos));
    others.extend(proxy_server(site));
    // Where a keytab is shared, or is the system's, only its content says who runs here.
    others.retain(|other| {
        let is_shared = other.keytab == kerberos.node_manager.keytab
            || other.keytab == Path::new(SYSTEM_KEYTAB);
        if is_shared { other.find().is_ok() } else { other.keytab.exists() }
    });
    let mut offset_seconds = None;
    if let Some(node) = node_manager(settings, kerberos) {
        if !node.keytab.exists() && !others.is_empty() {
            let found =
                format!("there is no {}, so no NodeManager can run here", node.keytab.display());
            let finding = Finding::new("keytab", Some(node.keytab_key), found);
            findings.push(finding.warning("if one is to, create it with `kadmin ktadd`"));
        } else if let Some(initiator) = node.inspect(&names, &mut findings) {
            offset_seconds = initiator.clock_offset_seconds().ok();
            findings.extend(tickets(&initiator, settings, kerberos));
        }
        if node.principal.has_host_placeholder()
            && let Ok(keytab) = node.find()
        {
            findings.push(names::of_node(&keytab.principal, &settings.tracker.addresses));
        }
    }
    for other in others {
        if let Some(initiator) = other.inspect(&names, &mut findings) {
            offset_seconds = offset_seconds.or(initiator.clock_offset_seconds().ok());
        }
        if other.principal.has_host_placeholder()
            && let Ok(keytab) = other.find()
        {
            findings.push(names::of_server(&keytab.principal, other.principal_key));
        }
    }
    findings.extend(offset_seconds.map(clock));
    findings
}

fn node_manager(settings: &NodeManagerSettings, kerberos: &KerberosSettings) -> Option<Identity> {
    Some(Identity {
        daemon: Daemon::NodeManager,
        daemon_name: "the NodeManager",
        principal_key: login::PRINCIPAL_KEY,
        keytab_key: login::KEYTAB_KEY,
        principal: kerberos.node_manager.principal.clone()?,
        keytab: kerberos.node_manager.keytab.clone(),
        hosts: vec![machine_name(), os::host::node_name(settings)],
    })
}

/// Which of several ResourceManagers this host is, shows in its keytab.
fn resource_manager(
    settings: &NodeManagerSettings,
    kerberos: &KerberosSettings,
) -> Option<Identity> {
    let hosts = settings.tracker.addresses.iter().map(|address| {
        if address.is_wildcard() {
            machine_name()
        } else if address.host.parse::<std::net::IpAddr>().is_ok() {
            canonical_host_name(&address.host)
        } else {
            address.host.clone()
        }
    });
    Some(Identity {
        daemon: Daemon::ResourceManager,
        daemon_name: "the ResourceManager",
        principal_key: RM_PRINCIPAL_KEY,
        keytab_key: "yarn.resourcemanager.keytab",
        principal: kerberos.resource_manager.principal.clone()?,
        keytab: kerberos.resource_manager.keytab.clone(),
        hosts: hosts.collect(),
    })
}

fn proxy_server(site: &Site) -> Option<Identity> {
    let settings = ProxyServerSettings::load(site).settings;
    let identity = settings.identity?;
    Some(Identity {
        daemon: Daemon::ProxyServer,
        daemon_name: "the proxy server",
        principal_key: "yarn.web-proxy.principal",
        keytab_key: "yarn.web-proxy.keytab",
        principal: identity.principal?,
        keytab: identity.keytab,
        hosts: vec![settings.address.host, machine_name()],
    })
}

impl Identity {
    fn find(&self) -> Result<Keytab, KeytabProblem> {
        Keytab::find_on_hosts(&self.principal, &self.keytab, &self.hosts)
    }

    /// Checks the keytab and the principal, and returns the login if that succeeds.
    fn inspect(&self, names: &NameMapper, findings: &mut Vec<Finding>) -> Option<Arc<Initiator>> {
        let about_keytab = |found: String| Finding::new("keytab", Some(self.keytab_key), found);
        findings.extend(check_private("keytab", self.keytab_key, &self.keytab));
        let keytab = match self.find() {
            Ok(keytab) => keytab,
            Err(KeytabProblem { found, remedy }) => {
                findings.push(about_keytab(found).fatal_for(&[self.daemon], remedy));
                return None;
            }
        };
        let found = format!("{} has the keys of {}", keytab.path.display(), keytab.principal);
        findings.push(about_keytab(found));

        let about_login = |found: String| Finding::new("login", Some(self.principal_key), found);
        let logged_in = keytab.log_in().and_then(|initiator| {
            within_timeout(move || initiator.ensure_logged_in().map(|()| initiator))
        });
        let initiator = match logged_in {
            Ok(initiator) => initiator,
            Err(error) => {
                findings.push(about_login(error.to_string()).error(remedy_for(&error)));
                return None;
            }
        };
        let logged_in = format!("{} can log in as {}", self.daemon_name, initiator.principal());
        findings.push(match names.short_name(initiator.principal()) {
            Ok(user) => about_login(format!("{logged_in}, which is the user {user}")),
            Err(error) => about_login(format!("{logged_in}, but: {error}"))
                .fatal_for(&[self.daemon], "add a rule for it to hadoop.security.auth_to_local"),
        });
        Some(initiator)
    }
}

/// Whether the node can get a ticket for each ResourceManager.
fn tickets(
    initiator: &Arc<Initiator>,
    settings: &NodeManagerSettings,
    kerberos: &KerberosSettings,
) -> Vec<Finding> {
    let Some(server) = &kerberos.resource_manager.principal else { return Vec::new() };
    let finding = |found: String| Finding::new("login", Some(RM_PRINCIPAL_KEY), found);
    let mut findings = Vec::new();
    for tracker in &settings.tracker.addresses {
        let initiator = Arc::clone(initiator);
        let server = server.clone();
        let address = tracker.clone();
        findings.push(
            match within_timeout(move || login::fetch_ticket(&initiator, &server, &address)) {
                Ok(()) => {
                    finding(format!("the KDC has a ticket for the ResourceManager at {tracker}"))
                }
                Err(error) => finding(error.to_string()).error(remedy_for(&error)),
            },
        );
    }
    findings
}

/// The web port only accepts tickets, so it needs no login.
fn inspect_web_keytab(settings: &NodeManagerSettings) -> Vec<Finding> {
    let Some(spnego) = settings.web_authentication.of(Daemon::NodeManager).spnego() else {
        return Vec::new();
    };
    let path = &spnego.keytab;
    let address = &settings.web_address;
    let host = if address.is_wildcard() { machine_name() } else { address.host.clone() };
    let name = match &spnego.principal {
        Some(principal) => Keytab::find_on_hosts(principal, path, &[host])
            .map(|keytab| keytab.principal.to_string()),
        None => check_readable(path).and_then(|()| {
            AnyHostAcceptor::new("HTTP", path).check().map(|()| "HTTP".to_owned()).map_err(
                |error| KeytabProblem {
                    found: error.to_string(),
                    remedy: format!("add HTTP/{host} with `kadmin ktadd`"),
                },
            )
        }),
    };
    let has_same_keys = |daemon: &Daemon| {
        let own = settings.web_authentication.of(*daemon).spnego();
        own.is_some_and(|own| own.keytab == *path && own.principal == spnego.principal)
    };
    let daemons = Vec::from_iter(Daemon::ALL.into_iter().filter(has_same_keys));
    let finding = |found: String| Finding::new("keytab", Some(WEB_KEYTAB_KEY), found);
    let mut findings = Vec::from_iter(check_private("keytab", WEB_KEYTAB_KEY, path));
    findings.push(match name {
        Ok(name) => finding(format!("{} has the keys of {name}", path.display())),
        Err(KeytabProblem { found, remedy }) => finding(found).fatal_for(&daemons, remedy),
    });
    findings
}

fn clock(offset_seconds: i32) -> Finding {
    let skew = offset_seconds.unsigned_abs();
    let direction = if offset_seconds > 0 { "behind" } else { "ahead of" };
    let finding = Finding::new("clock", None, format!("it is {skew} s {direction} the KDC's"));
    match skew {
        0 => Finding::new("clock", None, "it agrees with the KDC's"),
        1..NOTABLE_SKEW_SECONDS => finding,
        NOTABLE_SKEW_SECONDS..MAX_SKEW_SECONDS => finding
            .warning(format!("{SET_CLOCK}: tickets are refused from {MAX_SKEW_SECONDS} s on")),
        _ => finding.error(SET_CLOCK),
    }
}

/// The library has no timeout of its own that could be set.
fn within_timeout<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, KerberosError> + Send + 'static,
) -> Result<T, KerberosError> {
    let (sender, outcome) = mpsc::channel();
    let thread = std::thread::Builder::new().spawn(move || drop(sender.send(call())));
    thread.map_err(|error| KerberosError(format!("cannot start a thread: {error}")))?;
    outcome.recv_timeout(KDC_TIMEOUT).unwrap_or_else(|_| {
        Err(KerberosError(format!("no KDC has answered in {} s", KDC_TIMEOUT.as_secs())))
    })
}

/// What to do about a failure, by the words of MIT's messages.
fn remedy_for(error: &KerberosError) -> &'static str {
    const OLD_KEYS: &str = "the keytab's keys are not the KDC's: compare `klist -k` with `kvno`, \
                            and fetch the keytab again";
    const UNREACHABLE: &str =
        "see that the KDC runs, that krb5.conf names it, and that no firewall blocks its port";
    let remedies = [
        ("Clock skew", SET_CLOCK),
        (
            "not found in Kerberos database",
            "create that principal with `kadmin addprinc`, or correct it",
        ),
        ("Preauthentication failed", OLD_KEYS),
        ("Password incorrect", OLD_KEYS),
        ("integrity check failed", OLD_KEYS),
        (
            "encryption type",
            "fetch the keytab again with a type that krb5.conf permits, such as AES",
        ),
        ("expired", "have the principal's expiry lifted with `kadmin modprinc`"),
        ("revoked", "have the principal unlocked with `kadmin modprinc`"),
        ("Cannot contact", UNREACHABLE),
        ("Cannot find KDC", UNREACHABLE),
        ("no KDC has answered", UNREACHABLE),
    ];
    let known = remedies.iter().find(|(words, _)| error.0.contains(words));
    known.map_or(
        "try `KRB5_TRACE=/dev/stderr kinit -kt KEYTAB PRINCIPAL`, which shows each step",
        |known| known.1,
    )
}
