//! The settings of authentication, of protected connections and of service-level authorization.

pub(crate) mod name_rules;
pub(crate) mod policy;
pub mod tls;
pub(crate) mod token_sources;
pub mod web;

use std::path::PathBuf;

pub use name_rules::{NameMapper, NameRules, NoShortName};
pub use policy::{ServicePolicy, ServiceRule};
use spinnery_security::kerberos::{KerberosError, Principal, ServerPrincipal, default_realm};
use spinnery_security::sasl::{Protection, Protections};
pub use token_sources::{TokenSource, TokenSources};

use crate::keys::{Key, keys};
use crate::values::{List, Text};
use crate::{Reader, quoted};

keys! {
    "Kerberos and protected connections", read by "both daemons and the command line";
    AUTHENTICATION: Text = "hadoop.security.authentication" or "simple",
        "`simple` believes the name that a caller gives. `kerberos` requires a ticket or a token.";
    RPC_PROTECTION: List = "hadoop.rpc.protection" or "authentication",
        "What connections with Kerberos or a token may choose from: `authentication`, `integrity` \
         and `privacy`.";
    RM_PRINCIPAL: Text = "yarn.resourcemanager.principal",
        "The ResourceManager's principal. `_HOST` stands for its host.";
    RM_PRINCIPAL_PATTERN: Text = "yarn.resourcemanager.principal.pattern",
        "A glob. If set, clients accept any ResourceManager whose principal matches it.";
    RM_KEYTAB: Text = "yarn.resourcemanager.keytab" or "/etc/krb5.keytab",
        "The ResourceManager's keytab.";
    NM_PRINCIPAL: Text = "yarn.nodemanager.principal",
        "The NodeManagers' principal. Only it may register a node. `_HOST` stands for the node.";
    NM_KEYTAB: Text = "yarn.nodemanager.keytab" or "/etc/krb5.keytab",
        "The NodeManager's keytab.";
    HTTP_POLICY: Text = "yarn.http.policy" or "HTTP_ONLY",
        "With `HTTPS_ONLY` the web ports use TLS. As in Apache YARN, `HTTP_AND_HTTPS` means \
         `HTTP_ONLY`.";
}

/// The security settings that servers and their clients must agree on.
#[derive(Clone, Debug, Default)]
pub struct SecuritySettings {
    /// Absent under simple authentication.
    pub kerberos: Option<KerberosSettings>,
    /// They apply to token connections under simple authentication too.
    pub protections: Protections,
    /// Whether the web ports use TLS. Every web address in the settings is then the HTTPS one.
    pub uses_https: bool,
}

/// The principals of a cluster, and how they map to users.
#[derive(Clone, Debug)]
pub struct KerberosSettings {
    pub resource_manager: ServiceIdentity,
    /// What a client requires of the ResourceManager's principal. Absent if no key says.
    pub expected_resource_manager: Option<ServerPrincipal>,
    pub node_manager: ServiceIdentity,
    pub name_rules: NameRules,
    /// The file that `-Djava.security.krb5.conf` names in the site's JVM options.
    pub krb5_conf: Option<PathBuf>,
}

/// The principal and the keytab of one kind of daemon.
#[derive(Clone, Debug)]
pub struct ServiceIdentity {
    /// It may contain `_HOST`. A client's configuration need not have it.
    pub principal: Option<Principal>,
    pub keytab: PathBuf,
}

impl SecuritySettings {
    /// `http` or `https`, for URLs of the daemons' web ports.
    pub fn web_scheme(&self) -> &'static str {
        if self.uses_https { "https" } else { "http" }
    }

    pub(crate) fn read(reader: &mut Reader) -> Self {
        SecuritySettings {
            kerberos: uses_kerberos(reader).then(|| KerberosSettings::read(reader)),
            protections: read_protections(reader, &RPC_PROTECTION).unwrap_or_default(),
            uses_https: uses_https(reader),
        }
    }
}

impl KerberosSettings {
    /// The rules, together with the default realm from krb5.conf. Blocking.
    pub fn name_mapper(&self) -> Result<NameMapper, KerberosError> {
        Ok(NameMapper::new(self.name_rules.clone(), default_realm()?))
    }

    fn read(reader: &mut Reader) -> Self {
        let resource_manager = ServiceIdentity::read(reader, &RM_PRINCIPAL, &RM_KEYTAB);
        let pattern = reader.optional(&RM_PRINCIPAL_PATTERN).filter(|pattern| !pattern.is_empty());
        let configured = resource_manager.principal.clone().map(ServerPrincipal::Configured);
        KerberosSettings {
            expected_resource_manager: pattern.map(ServerPrincipal::Pattern).or(configured),
            resource_manager,
            node_manager: ServiceIdentity::read(reader, &NM_PRINCIPAL, &NM_KEYTAB),
            name_rules: NameRules::read(reader),
            krb5_conf: reader
                .site()
                .environment()
                .look_up("java.security.krb5.conf")
                .map(Into::into),
        }
    }
}

impl ServiceIdentity {
    pub(crate) fn read(reader: &mut Reader, principal: &Key<Text>, keytab: &Key<Text>) -> Self {
        ServiceIdentity {
            principal: read_principal(reader, principal),
            keytab: reader.get(keytab).into(),
        }
    }
}

pub(crate) fn uses_kerberos(reader: &mut Reader) -> bool {
    let method = reader.get(&AUTHENTICATION);
    let is_simple = method.eq_ignore_ascii_case("simple");
    if !is_simple && !method.eq_ignore_ascii_case("kerberos") {
        let message = format!("{} is not valid; write simple or kerberos", quoted(&method));
        reader.error(AUTHENTICATION.name, message);
    }
    !is_simple
}

pub(crate) fn uses_https(reader: &mut Reader) -> bool {
    let policy = reader.get(&HTTP_POLICY);
    match policy.to_uppercase().as_str() {
        "HTTPS_ONLY" => return true,
        "HTTP_ONLY" => {}
        "HTTP_AND_HTTPS" => {
            reader.warn(HTTP_POLICY.name, "serves plain HTTP only; write HTTPS_ONLY for TLS");
        }
        _ => {
            let message =
                format!("{} is not valid; write HTTP_ONLY or HTTPS_ONLY", quoted(&policy));
            reader.error(HTTP_POLICY.name, message);
        }
    }
    false
}

/// Returns `None` if the key is unset or empty.
pub(crate) fn read_principal(reader: &mut Reader, key: &Key<Text>) -> Option<Principal> {
    let text = Some(reader.get(key)).filter(|text| !text.is_empty())?;
    text.parse::<Principal>().map_err(|error| reader.error(key.name, error.to_string())).ok()
}

/// Reads a list such as `privacy,integrity`. Returns `None` for an empty one.
pub(crate) fn read_protections(reader: &mut Reader, key: &Key<List>) -> Option<Protections> {
    let mut protections = Vec::new();
    for name in reader.get(key) {
        match Protection::ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(&name)) {
            Some(protection) => protections.push(protection),
            None => {
                let remedy = "write authentication, integrity or privacy";
                reader.error(key.name, format!("{} is not valid; {remedy}", quoted(&name)));
            }
        }
    }
    Protections::new(protections)
}
