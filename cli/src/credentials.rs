//! Whom a command acts as, and what proves it.
//!
//! Under Kerberos a command has what Hadoop's `UserGroupInformation` has: the ticket cache, perhaps
//! a user to act for, and delegation tokens from files or from the environment. As in Hadoop, a
//! token is preferred wherever one fits, and the ticket is needed only where none does.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::net::ToSocketAddrs;
use std::sync::Arc;

use anyhow::{Context, ensure};
use spinnery_conf::security::{KerberosSettings, TokenSource, TokenSources};
use spinnery_conf::{Address, ClientSettings, Site};
use spinnery_filesystems::Caller;
use spinnery_protocol::rpc::{KerberosLogin, Login};
use spinnery_protocol::security::{Credentials, RmDelegationToken, token_text};
use spinnery_protocol::wire;
use spinnery_security::kerberos::{Initiator, KerberosError, Principal};
use spinnery_security::sasl::Protections;

use crate::terminal::print_note;

const PROXY_USER_VARIABLE: &str = "HADOOP_PROXY_USER";
const HDFS_TOKEN_KIND: &str = "HDFS_DELEGATION_TOKEN";
const MAX_TOKEN_FILE_BYTES: u64 = 16 << 20;

/// The user of a command, with the proofs that its servers may ask for.
pub struct UserCredentials {
    /// The short name of the user, or of the one whom a proxy user acts for.
    pub user: String,
    /// What RPC connections with Kerberos or a token may choose from.
    pub protections: Protections,
    /// Absent under simple authentication.
    pub kerberos: Option<KerberosCredentials>,
}

/// What a command holds on a Kerberized cluster. It has a ticket, or tokens, or both.
pub struct KerberosCredentials {
    pub settings: KerberosSettings,
    pub proxied_user: Option<String>,
    /// All the tokens that the command was given.
    pub tokens: Arc<Credentials>,
    /// The one among `tokens` that this cluster's ResourceManager has issued.
    pub resource_manager_token: Option<wire::Token>,
    ticket: Result<Arc<Initiator>, KerberosError>,
}

impl UserCredentials {
    /// Reads the environment, the ticket cache and the token files. It does not contact the KDC.
    pub fn find(site: &Site, client: &ClientSettings) -> anyhow::Result<Arc<Self>> {
        let environment = site.environment();
        let settings = client.security.kerberos.clone();
        let kerberos = settings.map(|settings| KerberosCredentials::find(site, settings, client));
        let kerberos = kerberos.transpose()?;
        let user = match &kerberos {
            Some(kerberos) => kerberos.user()?,
            None => environment.variable("HADOOP_USER_NAME").map(str::to_owned),
        };
        Ok(Arc::new(UserCredentials {
            user: user.unwrap_or_else(|| environment.user().to_owned()),
            protections: client.security.protections,
            kerberos,
        }))
    }

    /// The login for the ResourceManager's client port.
    pub fn client_login(&self) -> anyhow::Result<Login> {
        match self.kerberos.as_ref().and_then(|kerberos| kerberos.resource_manager_token.clone()) {
            Some(token) => Ok(Login::Token(token, self.protections)),
            None => self.admin_login(),
        }
    }

    /// The login for the admin port, which takes no tokens. `_HOST` in the expected principal is
    /// replaced for each connection, so one login serves every member of an HA group.
    pub fn admin_login(&self) -> anyhow::Result<Login> {
        let Some(kerberos) = &self.kerberos else { return Ok(Login::User(self.user.clone())) };
        let server = kerberos.settings.expected_resource_manager.clone();
        Ok(Login::Kerberos(Arc::new(KerberosLogin {
            initiator: kerberos.ticket()?,
            server: server.context(
                "yarn.resourcemanager.principal is not set, so the ResourceManager cannot be \
                 told from another server",
            )?,
            protections: self.protections,
            proxied_user: kerberos.proxied_user.clone(),
        })))
    }

    /// The identity with which to read HDFS.
    pub fn file_system_caller(&self) -> Caller {
        let user = self.user.clone();
        let Some(kerberos) = &self.kerberos else { return Caller::User(user) };
        let has_token =
            kerberos.tokens.tokens.values().any(|token| token.kind() == HDFS_TOKEN_KIND);
        match kerberos.ticket() {
            Ok(initiator) if !has_token => {
                Caller::Kerberos { initiator, proxied_user: kerberos.proxied_user.clone() }
            }
            _ => Caller::Tokens { user, credentials: Arc::clone(&kerberos.tokens) },
        }
    }
}

impl KerberosCredentials {
    fn find(
        site: &Site,
        settings: KerberosSettings,
        client: &ClientSettings,
    ) -> anyhow::Result<Self> {
        let environment = site.environment();
        let tokens = read_tokens(site.read(TokenSources::read).accept()?)?;
        let ticket = Initiator::from_ticket_cache();
        if tokens.tokens.is_empty() {
            ticket.clone()?;
        }
        let is_for_cluster = |token: &&wire::Token| {
            let mut managers = client.resource_managers.iter();
            token.kind() == RmDelegationToken::KIND
                && managers.any(|addresses| is_for_service(token, &addresses.client))
        };
        let proxied_user = environment.variable(PROXY_USER_VARIABLE).or_else(|| {
            let property = environment.system_properties.get(PROXY_USER_VARIABLE);
            property.map(String::as_str).filter(|user| !user.is_empty())
        });
        Ok(KerberosCredentials {
            settings,
            proxied_user: proxied_user.map(str::to_owned),
            resource_manager_token: tokens.tokens.values().find(is_for_cluster).cloned(),
            tokens: Arc::new(tokens),
            ticket,
        })
    }

    /// The login of the ticket cache, or the reason why there is none.
    pub fn ticket(&self) -> Result<Arc<Initiator>, KerberosError> {
        self.ticket.clone()
    }

    /// Returns `None` if there are only tokens.
    fn user(&self) -> anyhow::Result<Option<String>> {
        let principal: Principal = match (&self.proxied_user, &self.ticket) {
            (Some(user), _) => user.parse().context(PROXY_USER_VARIABLE)?,
            (None, Ok(initiator)) => initiator.principal().clone(),
            (None, Err(_)) => return Ok(None),
        };
        Ok(Some(self.settings.name_mapper()?.short_name(&principal)?))
    }
}

/// As in Hadoop, a missing file and text that is no token are only reported.
fn read_tokens(sources: TokenSources) -> anyhow::Result<Credentials> {
    let mut all = Credentials::default();
    for TokenSource { origin, text: path } in &sources.files {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                print_note(format_args!("{origin} names {path}, which is missing"));
                continue;
            }
            file => file,
        };
        let credentials = file.map_err(anyhow::Error::from).and_then(parse_token_file);
        let credentials = credentials.with_context(|| format!("cannot read {path} ({origin})"))?;
        all.tokens.extend(credentials.tokens);
        all.secrets.extend(credentials.secrets);
    }
    for TokenSource { origin, text } in &sources.encoded {
        let Ok(token) = token_text::decode(text.as_bytes()) else {
            print_note(format_args!("{origin} has an entry that is no token"));
            continue;
        };
        all.tokens.insert(token.service().to_owned(), token);
    }
    Ok(all)
}

fn parse_token_file(file: File) -> anyhow::Result<Credentials> {
    let mut bytes = Vec::new();
    let length = file.take(MAX_TOKEN_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= MAX_TOKEN_FILE_BYTES, "it is over {} MiB", MAX_TOKEN_FILE_BYTES >> 20);
    Ok(Credentials::parse(&bytes)?)
}

/// Whether a token's service lists this address. Hadoop writes each ResourceManager there as
/// `ip:port`, or as `host:port` if `hadoop.security.token.service.use_ip` is false.
fn is_for_service(token: &wire::Token, address: &Address) -> bool {
    let resolved = (address.host.as_str(), address.port).to_socket_addrs().into_iter().flatten();
    let mut names = resolved.map(|resolved| resolved.to_string()).chain([address.to_string()]);
    names.any(|name| token.service().split(',').any(|entry| entry.eq_ignore_ascii_case(&name)))
}
