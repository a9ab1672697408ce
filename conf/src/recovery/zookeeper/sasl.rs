//! How the ResourceManager logs in to ZooKeeper with SASL.
//!
//! As in Hadoop, a section of the JAAS file comes first, and then the `hadoop.zk.kerberos` keys.
//! ZooKeeper's own client is configured by system properties, which are read from the site's JVM
//! options.

use std::path::PathBuf;

use spinnery_security::kerberos::Principal;
use spinnery_tls::Password;

use super::jaas::{self, LoginModule};
use super::{KEYTAB, PRINCIPAL, SERVER_PRINCIPAL};
use crate::files::substitution;
use crate::files::text::{read_text, without_file_scheme};
use crate::security::read_principal;
use crate::{Origin, Problem, Reader, Severity};

/// A SASL login to ZooKeeper.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ZooKeeperSasl {
    DigestMd5 { user: String, password: Password },
    Kerberos(ZooKeeperKerberos),
}

/// Both sides of a Kerberos login to ZooKeeper.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZooKeeperKerberos {
    pub client: KerberosSource,
    /// `_HOST` stands for the server that is reached. Without a realm, the client's is meant.
    pub server: Principal,
    /// Whether `_HOST` is the server's canonical name, and not the configured one.
    pub canonicalizes_host: bool,
}

/// Where the client's tickets come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KerberosSource {
    /// The principal may contain `_HOST`.
    Keytab {
        principal: Principal,
        keytab: PathBuf,
    },
    TicketCache,
}

impl ZooKeeperSasl {
    /// Java goes on without SASL if the JAAS file is unusable. So does this, unless `is_needed`.
    pub(super) fn read(reader: &mut Reader, is_needed: bool) -> Option<Self> {
        if is_switched_off(reader, "zookeeper.sasl.client") {
            return None;
        }
        if let Some(file) = property(reader, "java.security.auth.login.config") {
            // A second equals sign tells Java to read no other file.
            let file = without_file_scheme(file.trim_start_matches('='));
            match from_jaas_file(reader, file) {
                Ok(None) => {}
                Ok(sasl) => return sasl,
                Err(cause) => {
                    let severity = if is_needed { Severity::Error } else { Severity::Warning };
                    let message = format!("gives no login for ZooKeeper: {cause}");
                    reader.report(Problem::new(severity, &Origin::file(file), message));
                }
            }
        }
        let principal = read_principal(reader, &PRINCIPAL);
        let keytab = reader.get(&KEYTAB);
        if principal.is_some() == keytab.is_empty() {
            let missing = if keytab.is_empty() { KEYTAB.name } else { PRINCIPAL.name };
            reader.error(
                missing,
                "is needed too for Kerberos; set both the principal and the keytab",
            );
        }
        kerberos(reader, KerberosSource::Keytab { principal: principal?, keytab: keytab.into() })
    }
}

fn from_jaas_file(reader: &mut Reader, file: &str) -> Result<Option<ZooKeeperSasl>, String> {
    let text = read_text(file.as_ref()).map_err(|error| format!("it cannot be read: {error}"))?;
    let name = property(reader, "zookeeper.sasl.clientconfig").unwrap_or("Client".into());
    let Some(module) = jaas::section(&text, &name)?.into_iter().next() else { return Ok(None) };
    let option = |name: &str| {
        let value = option_of(&module, name, reader);
        value.ok_or_else(|| format!("its login module lacks the option {name}; add it"))
    };
    let is_on = |name| option(name).is_ok_and(|value| value.eq_ignore_ascii_case("true"));
    if module.class.ends_with(".DigestLoginModule") {
        let password = Password::new(option("password")?);
        return Ok(Some(ZooKeeperSasl::DigestMd5 { user: option("username")?, password }));
    }
    if !module.class.ends_with(".Krb5LoginModule") {
        return Err("its login module is unknown; use Krb5LoginModule or DigestLoginModule".into());
    }
    let client = if is_on("useKeyTab") {
        let principal =
            option("principal")?.parse::<Principal>().map_err(|error| error.to_string())?;
        KerberosSource::Keytab { principal, keytab: without_file_scheme(&option("keyTab")?).into() }
    } else if is_on("useTicketCache") && option("ticketCache").is_err() {
        KerberosSource::TicketCache
    } else {
        return Err("it needs useKeyTab=true, or useTicketCache=true with the default cache".into());
    };
    Ok(kerberos(reader, client))
}

/// Java replaces `${name}` in an option with that system property.
fn option_of(module: &LoginModule, name: &str, reader: &Reader) -> Option<String> {
    let value = module.options.get(name)?;
    let expanded = substitution::expand(value, |name| property(reader, name).map(Into::into));
    Some(expanded.unwrap_or_else(|_| value.clone()))
}

fn kerberos(reader: &mut Reader, client: KerberosSource) -> Option<ZooKeeperSasl> {
    let configured = reader.optional(&SERVER_PRINCIPAL).filter(|name| !name.is_empty());
    let service = configured.or_else(|| property(reader, "zookeeper.sasl.client.username"));
    let service = service.unwrap_or("zookeeper".into());
    let mut server = match property(reader, "zookeeper.server.principal") {
        Some(principal) => principal,
        None if service.contains(['/', '@']) => service,
        None => format!("{service}/_HOST"),
    };
    if let Some(realm) = property(reader, "zookeeper.server.realm")
        && !server.contains('@')
    {
        server = format!("{server}@{realm}");
    }
    let server = server.parse::<Principal>();
    let server =
        server.map_err(|error| reader.error(SERVER_PRINCIPAL.name, error.to_string())).ok()?;
    let canonicalizes_host =
        !is_switched_off(reader, "zookeeper.sasl.client.canonicalize.hostname");
    Some(ZooKeeperSasl::Kerberos(ZooKeeperKerberos { client, server, canonicalizes_host }))
}

fn property(reader: &Reader, name: &str) -> Option<String> {
    reader.site().environment().system_properties.get(name).cloned()
}

fn is_switched_off(reader: &Reader, name: &str) -> bool {
    property(reader, name).is_some_and(|value| !value.eq_ignore_ascii_case("true"))
}
