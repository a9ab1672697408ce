//! How callers of the web ports authenticate.

use std::path::PathBuf;
use std::time::Duration;

use spinnery_records::Acl;
use spinnery_security::kerberos::Principal;

use super::{NameRules, uses_kerberos};
use crate::keys::{Key, keys};
use crate::node::ANONYMOUS_USER;
use crate::values::{Flag, List, Long, Seconds, Text};
use crate::{Daemon, Hosts, ProxyRule, ProxyUsers, Reader, quoted};

keys! {
    "Authentication on the web ports", read by "both daemons and the proxy server";
    INITIALIZERS: List = "hadoop.http.filter.initializers"
        or "org.apache.hadoop.http.lib.StaticUserWebFilter",
        "Under Kerberos, the ResourceManager and the proxy server use SPNEGO if this has one of \
         Hadoop's authentication filters. A filter that Spinnery does not know stops the daemons.";
    TYPE: Text = "hadoop.http.authentication.type" or "simple",
        "`simple` or `kerberos`, which is SPNEGO. Any other stops the daemons.";
    ANONYMOUS_ALLOWED: Flag = "hadoop.http.authentication.simple.anonymous.allowed" or "true",
        "Whether the proxy, the pages, logs and REST serve requests without `user.name`.";
    PRINCIPAL: Text = "hadoop.http.authentication.kerberos.principal",
        "The web port's principal, such as `HTTP/_HOST@REALM`. `*` is every `HTTP/` principal in \
         the keytab.";
    KEYTAB: Text = "hadoop.http.authentication.kerberos.keytab" or "${user.home}/hadoop.keytab",
        "The keytab of that principal.";
    NAME_RULES: Text = "hadoop.http.authentication.kerberos.name.rules",
        "If set, it must equal `hadoop.security.auth_to_local`, which holds on every port.";
    OPEN_PATHS: List = "hadoop.http.authentication.kerberos.endpoint.whitelist",
        "Paths such as `/prom` that the static user may read without a ticket.";
    RM_PRINCIPAL: Text = "yarn.resourcemanager.webapp.spnego-principal",
        "The ResourceManager's web principal, if the common key is not set.";
    RM_KEYTAB: Text = "yarn.resourcemanager.webapp.spnego-keytab-file",
        "The keytab of that principal.";
    NM_PRINCIPAL: Text = "yarn.nodemanager.webapp.spnego-principal",
        "The NodeManager's web principal, if the common key is not set.";
    NM_KEYTAB: Text = "yarn.nodemanager.webapp.spnego-keytab-file",
        "The keytab of that principal.";
    ACCEPTS_TOKENS: Flag = "yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled"
        or "true",
        "Whether the ResourceManager's web port takes a delegation token in place of SPNEGO.";
    SECRET_PROVIDER: Text = "hadoop.http.authentication.signer.secret.provider" or "file",
        "`file`, or `random` for a secret that is new at each start.";
    SECRET_FILE: Text = "hadoop.http.authentication.signature.secret.file"
        or "${user.home}/hadoop-http-auth-signature-secret",
        "The file whose whole content signs the `hadoop.auth` cookie. If it is missing or empty, \
         the secret is random.";
    VALIDITY: Seconds = "hadoop.http.authentication.token.validity" or "36000",
        "How long the cookie is valid.";
    MAX_INACTIVE: Long = "hadoop.http.authentication.token.max-inactive-interval" or "-1",
        "If above 0, the cookie also expires after this many seconds without a request.";
    COOKIE_DOMAIN: Text = "hadoop.http.authentication.cookie.domain",
        "The cookie's `Domain`. Browsers then send it to every host there.";
    COOKIE_PATH: Text = "hadoop.http.authentication.cookie.path" or "/", "The cookie's `Path`.";
    COOKIE_PERSISTENT: Flag = "hadoop.http.authentication.cookie.persistent" or "false",
        "Whether browsers keep the cookie after they are closed.";
}

/// Hadoop's initializers that install its `AuthenticationFilter`, or a subclass.
const AUTHENTICATION_FILTERS: [&str; 5] = [
    "org.apache.hadoop.security.AuthenticationFilterInitializer",
    "org.apache.hadoop.security.authentication.server.ProxyUserAuthenticationFilterInitializer",
    "org.apache.hadoop.hdfs.web.AuthFilterInitializer",
    "org.apache.hadoop.yarn.server.security.http.RMAuthenticationFilterInitializer",
    "org.apache.hadoop.yarn.server.timeline.security.TimelineAuthenticationFilterInitializer",
];

/// Hadoop's initializers whose filters keep nobody out of a daemon.
const HARMLESS_FILTERS: [&str; 3] = [
    "org.apache.hadoop.http.lib.StaticUserWebFilter",
    "org.apache.hadoop.security.HttpCrossOriginFilterInitializer",
    "org.apache.hadoop.yarn.server.timeline.webapp.CrossOriginFilterInitializer",
];

const HANDLERS_PACKAGE: &str = "org.apache.hadoop.security.authentication.server.";

/// How callers of each daemon's web port authenticate.
#[derive(Clone, Debug)]
pub struct WebAuthenticationSettings {
    resource_manager: WebAuthentication,
    node_manager: WebAuthentication,
    proxy_server: WebAuthentication,
}

/// How callers of one web port authenticate. The static user is the one whom a caller without a
/// name counts as.
#[derive(Clone, Debug)]
pub enum WebAuthentication {
    /// Callers are who `user.name` says. Without a static user, they must give a name.
    Simple {
        static_user: Option<String>,
    },
    /// The cluster uses Kerberos, but this port does not. A name would prove nothing, so every
    /// caller is the static user, and may only read.
    Anonymous {
        static_user: String,
        requires_name: bool,
    },
    Spnego(Box<SpnegoSettings>),
}

/// The settings of Hadoop's `AuthenticationFilter` with Kerberos.
#[derive(Clone, Debug)]
pub struct SpnegoSettings {
    /// It may contain `_HOST`. `None` is every `HTTP/` principal in the keytab.
    pub principal: Option<Principal>,
    pub keytab: PathBuf,
    pub name_rules: NameRules,
    /// The paths that the static user may read without credentials.
    pub open_paths: Vec<String>,
    pub static_user: String,
    /// Only a ResourceManager does.
    pub accepts_delegation_tokens: bool,
    /// The rules for `doAs`. The ResourceManager has none here, because it can refresh its own.
    pub proxy_users: Option<ProxyUsers>,
    pub cookie: CookieSettings,
}

/// The settings of the `hadoop.auth` cookie.
#[derive(Clone, Debug)]
pub struct CookieSettings {
    /// `None` for a random secret.
    pub secret_file: Option<PathBuf>,
    pub validity: Duration,
    pub max_inactive: Option<Duration>,
    pub domain: Option<String>,
    pub path: String,
    pub is_persistent: bool,
}

impl WebAuthentication {
    pub fn spnego(&self) -> Option<&SpnegoSettings> {
        match self {
            WebAuthentication::Spnego(settings) => Some(settings),
            _ => None,
        }
    }
}

impl WebAuthenticationSettings {
    pub fn of(&self, daemon: Daemon) -> &WebAuthentication {
        match daemon {
            Daemon::ResourceManager => &self.resource_manager,
            Daemon::NodeManager => &self.node_manager,
            Daemon::ProxyServer => &self.proxy_server,
        }
    }

    pub(crate) fn read(reader: &mut Reader) -> Self {
        let is_kerberized = uses_kerberos(reader);
        let has_filter = has_authentication_filter(reader);
        let has_kerberos_type = has_kerberos_type(reader);
        let mut read_port = |daemon| {
            // Apache's NodeManager adds the filter by itself. Where the cluster has no Kerberos,
            // the alternative would be to believe names, which the type forbids.
            let is_filtered = has_filter
                || daemon == Daemon::NodeManager
                || !is_kerberized
                || own_identity(reader, daemon).is_some();
            if has_kerberos_type && is_filtered {
                return WebAuthentication::Spnego(Box::new(SpnegoSettings::read(reader, daemon)));
            }
            let static_user = reader.get(&ANONYMOUS_USER);
            let requires_name = !reader.get(&ANONYMOUS_ALLOWED);
            if is_kerberized {
                return WebAuthentication::Anonymous { static_user, requires_name };
            }
            WebAuthentication::Simple { static_user: (!requires_name).then_some(static_user) }
        };
        let settings = WebAuthenticationSettings {
            resource_manager: read_port(Daemon::ResourceManager),
            node_manager: read_port(Daemon::NodeManager),
            proxy_server: read_port(Daemon::ProxyServer),
        };
        if let WebAuthentication::Anonymous { static_user, .. } = &settings.resource_manager {
            let message = format!(
                "the cluster uses Kerberos but not every web port does, so anyone can read there \
                 what {} may, and nobody can change anything; set {} to kerberos and add {} to {}",
                quoted(static_user),
                TYPE.name,
                AUTHENTICATION_FILTERS[0],
                INITIALIZERS.name,
            );
            reader.warn(if has_kerberos_type { INITIALIZERS.name } else { TYPE.name }, message);
        }
        settings
    }
}

/// Also reports the filters that are Hadoop's, but unknown. `key_support` reports all others.
fn has_authentication_filter(reader: &mut Reader) -> bool {
    let classes = reader.get(&INITIALIZERS);
    for class in classes.iter().map(String::as_str) {
        let is_known = AUTHENTICATION_FILTERS.contains(&class) || HARMLESS_FILTERS.contains(&class);
        if class.starts_with("org.apache.hadoop.") && !is_known {
            let effect = "whoever it keeps out would get in; remove it to go without";
            reader.error(
                INITIALIZERS.name,
                format!("{} cannot run here, so {effect}", quoted(class)),
            );
        }
    }
    classes.iter().any(|class| AUTHENTICATION_FILTERS.contains(&class.as_str()))
}

/// Whether any web port uses SPNEGO.
pub(crate) fn has_kerberos_type(reader: &mut Reader) -> bool {
    let written = reader.get(&TYPE);
    match written.strip_prefix(HANDLERS_PACKAGE).unwrap_or(&written).to_lowercase().as_str() {
        "kerberos" | "kerberosauthenticationhandler" => true,
        "" | "simple" | "pseudoauthenticationhandler" => false,
        _ => {
            let remedy = "write kerberos, or simple to go without";
            reader.error(TYPE.name, format!("{} is unsupported; {remedy}", quoted(&written)));
            false
        }
    }
}

/// The daemon's own keys for its principal and its keytab, if the site sets both.
fn own_identity(reader: &mut Reader, daemon: Daemon) -> Option<[&'static Key<Text>; 2]> {
    let keys = match daemon {
        Daemon::ResourceManager => [&RM_PRINCIPAL, &RM_KEYTAB],
        Daemon::NodeManager => [&NM_PRINCIPAL, &NM_KEYTAB],
        Daemon::ProxyServer => return None,
    };
    let values = keys.map(|key| reader.get(key));
    values.iter().all(|value| !value.is_empty()).then_some(keys)
}

impl SpnegoSettings {
    fn read(reader: &mut Reader, daemon: Daemon) -> Self {
        let [principal, keytab] = match own_identity(reader, daemon) {
            Some(own) if reader.get(&PRINCIPAL).is_empty() => own,
            _ => [&PRINCIPAL, &KEYTAB],
        };
        let is_resource_manager = daemon == Daemon::ResourceManager;
        SpnegoSettings {
            principal: read_principal(reader, principal),
            keytab: reader.get(keytab).into(),
            name_rules: read_name_rules(reader),
            open_paths: reader.get(&OPEN_PATHS),
            static_user: reader.get(&ANONYMOUS_USER),
            accepts_delegation_tokens: is_resource_manager
                && reader.get(&ACCEPTS_TOKENS)
                && uses_kerberos(reader),
            proxy_users: (!is_resource_manager).then(|| read_common_proxy_users(reader)),
            cookie: CookieSettings::read(reader),
        }
    }
}

/// Returns `None` for `*`. An unset principal is this host's, in the default realm.
fn read_principal(reader: &mut Reader, key: &Key<Text>) -> Option<Principal> {
    if reader.get(key) == "*" {
        return None;
    }
    super::read_principal(reader, key).or_else(|| "HTTP/_HOST".parse().ok())
}

fn read_name_rules(reader: &mut Reader) -> NameRules {
    const COMMON_KEY: &str = "hadoop.security.auth_to_local";
    let own = reader.get(&NAME_RULES);
    let common = reader.named::<Text>(COMMON_KEY).unwrap_or("DEFAULT".into());
    if !own.is_empty() && !own.split_whitespace().eq(common.split_whitespace()) {
        let message = format!("differs from {COMMON_KEY}, which holds on every port; remove it");
        reader.error(NAME_RULES.name, message);
    }
    NameRules::read(reader)
}

/// The rules of `hadoop.proxyuser.*`, without those that hold only at the ResourceManager.
fn read_common_proxy_users(reader: &mut Reader) -> ProxyUsers {
    const PREFIX: &str = "hadoop.proxyuser.";
    let mut proxies = ProxyUsers::new();
    for name in reader.names_under(PREFIX) {
        let Some((user, _)) = name[PREFIX.len()..].rsplit_once('.') else { continue };
        let [users, groups, hosts] = ["users", "groups", "hosts"].map(|part| {
            reader.named::<List>(&format!("{PREFIX}{user}.{part}")).unwrap_or_default()
        });
        let rule = ProxyRule {
            may_act_for: Acl::parse(&format!("{} {}", users.join(","), groups.join(","))),
            hosts: hosts.into_iter().map(Hosts::parse).collect(),
        };
        proxies.insert(user.to_owned(), rule);
    }
    proxies
}

impl CookieSettings {
    fn read(reader: &mut Reader) -> Self {
        let provider = reader.get(&SECRET_PROVIDER);
        if !["file", "random"].contains(&provider.as_str()) {
            let message = "is unsupported, so each daemon signs cookies with a random secret of \
                           its own; write file to share one";
            reader.warn(SECRET_PROVIDER.name, message);
        }
        let secret_file = reader.get(&SECRET_FILE);
        let inactive_seconds = u64::try_from(reader.get(&MAX_INACTIVE)).unwrap_or(0);
        let domain = read_attribute(reader, &COOKIE_DOMAIN);
        CookieSettings {
            secret_file: (provider == "file").then(|| secret_file.into()),
            validity: reader.get(&VALIDITY),
            max_inactive: (inactive_seconds > 0).then(|| Duration::from_secs(inactive_seconds)),
            domain: (!domain.is_empty()).then_some(domain),
            path: read_attribute(reader, &COOKIE_PATH),
            is_persistent: reader.get(&COOKIE_PERSISTENT),
        }
    }
}

fn read_attribute(reader: &mut Reader, key: &Key<Text>) -> String {
    let value = reader.get(key);
    if !value.bytes().all(|byte| byte.is_ascii_graphic() && byte != b';') {
        reader.error(key.name, format!("{} cannot be part of a cookie", quoted(&value)));
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Loaded, Site};

    const KERBERIZED: (&str, &str) = ("hadoop.security.authentication", "kerberos");
    const SPNEGO: (&str, &str) = (TYPE.name, "kerberos");
    const FILTER: (&str, &str) = (INITIALIZERS.name, AUTHENTICATION_FILTERS[0]);

    fn read(pairs: &[(&str, &str)]) -> Loaded<WebAuthenticationSettings> {
        Site::from_pairs(pairs.iter().copied()).read(WebAuthenticationSettings::read)
    }

    #[test]
    fn no_port_of_a_kerberized_cluster_believes_a_name() {
        let own = [(RM_PRINCIPAL.name, "HTTP/_HOST@R"), (RM_KEYTAB.name, "/k")];
        let cases: [(&[_], _); _] = [
            (&[], "simple simple simple"),
            (&[FILTER], "simple simple simple"),
            (&[SPNEGO], "spnego spnego spnego"),
            (&[KERBERIZED], "anonymous anonymous anonymous"),
            (&[KERBERIZED, FILTER], "anonymous anonymous anonymous"),
            (&[KERBERIZED, own[0], own[1]], "anonymous anonymous anonymous"),
            (&[KERBERIZED, SPNEGO], "anonymous spnego anonymous"),
            (&[KERBERIZED, SPNEGO, own[0], own[1]], "spnego spnego anonymous"),
            (&[KERBERIZED, SPNEGO, FILTER], "spnego spnego spnego"),
        ];
        for (pairs, expected) in cases {
            let Loaded { settings, problems } = read(pairs);
            let kinds = Daemon::ALL.map(|daemon| match settings.of(daemon) {
                WebAuthentication::Simple { .. } => "simple",
                WebAuthentication::Anonymous { .. } => "anonymous",
                WebAuthentication::Spnego(_) => "spnego",
            });
            assert_eq!(kinds.join(" "), expected, "{pairs:?}");
            assert_eq!(!problems.is_empty(), expected.starts_with("anonymous"), "{problems:?}");
        }
    }

    #[test]
    fn a_login_that_cannot_be_performed_is_an_error() {
        let handler = format!("{HANDLERS_PACKAGE}JWTRedirectAuthenticationHandler");
        for pair in [
            (TYPE.name, "ldap"),
            (TYPE.name, "multi-scheme"),
            (TYPE.name, &handler),
            (INITIALIZERS.name, "org.apache.hadoop.gateway.LoginInitializer"),
        ] {
            assert!(read(&[pair]).problems.iter().any(|problem| problem.is_error()), "{pair:?}");
        }
    }

    #[test]
    fn a_rule_for_the_resourcemanager_does_not_hold_at_a_node() {
        let common = ("hadoop.proxyuser.hue.users", "ann");
        let own = ("yarn.resourcemanager.proxyuser.hue.users", "*");
        let settings = read(&[SPNEGO, common, own]).settings;
        let WebAuthentication::Spnego(node) = settings.of(Daemon::NodeManager) else { panic!() };
        assert_eq!(node.proxy_users.as_ref().unwrap()["hue"].may_act_for, Acl::parse("ann"));
    }
}
