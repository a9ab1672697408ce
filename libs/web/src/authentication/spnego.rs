//! Checks the ticket in an `Authorization: Negotiate` header (RFC 4559).

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use spinnery_conf::security::NameMapper;
use spinnery_conf::security::web::SpnegoSettings;
use spinnery_security::kerberos::{
    Acceptor, AnyHostAcceptor, KerberosError, Principal, default_realm,
};
use spinnery_security::machine_name;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

const SCHEME: &str = "Negotiate";
/// The most tickets that are checked at once. Anyone can send one, and each takes a thread.
const MAX_CHECKS: usize = 4;

/// Turns tickets into users.
pub struct Negotiator {
    checker: Arc<TicketChecker>,
    permits: Arc<Semaphore>,
}

/// The part of a [`Negotiator`] that blocks.
struct TicketChecker {
    keys: ServerKeys,
    names: NameMapper,
}

/// The principals for which tickets are accepted.
enum ServerKeys {
    One(Acceptor),
    AnyHost(AnyHostAcceptor),
}

/// A caller whose ticket is valid.
pub struct Accepted {
    pub user: String,
    pub principal: Principal,
    /// The `WWW-Authenticate` header that proves the server's identity, if the caller asked for it.
    pub proof: Option<HeaderValue>,
}

impl Negotiator {
    /// Fails unless the keytab has the principal. `host` is the one listened on. Blocking.
    pub fn new(settings: &SpnegoSettings, host: &str) -> Result<Self, KerberosError> {
        let keys = match &settings.principal {
            Some(principal) => {
                let acceptor = Acceptor::new(on_listening_host(principal, host), &settings.keytab);
                acceptor.check()?;
                ServerKeys::One(acceptor)
            }
            None => {
                let acceptor = AnyHostAcceptor::new("HTTP", &settings.keytab);
                acceptor.check()?;
                ServerKeys::AnyHost(acceptor)
            }
        };
        let names = NameMapper::new(settings.name_rules.clone(), default_realm()?);
        Ok(Negotiator {
            checker: Arc::new(TicketChecker { keys, names }),
            permits: Arc::new(Semaphore::new(MAX_CHECKS)),
        })
    }

    /// Returns the cause of a refusal as its error.
    pub async fn accept(&self, encoded: &str) -> Result<Accepted, String> {
        let token = STANDARD.decode(encoded).map_err(|_| "The Negotiate token is not Base64")?;
        let permit = Arc::clone(&self.permits).acquire_owned().await;
        let checker = Arc::clone(&self.checker);
        let check = spawn_blocking(move || {
            let _permit = permit;
            checker.check(&token)
        });
        check.await.map_err(|error| error.to_string())?
    }
}

impl TicketChecker {
    fn check(&self, token: &[u8]) -> Result<Accepted, String> {
        let ticket = match &self.keys {
            ServerKeys::One(acceptor) => acceptor.accept_negotiate(token),
            ServerKeys::AnyHost(acceptor) => acceptor.accept_negotiate(token),
        };
        let ticket = ticket.map_err(|error| error.to_string())?;
        let user = self.names.short_name(&ticket.client).map_err(|error| error.to_string())?;
        let mut proof = None;
        if !ticket.reply.is_empty() {
            proof = format!("{SCHEME} {}", STANDARD.encode(&ticket.reply)).try_into().ok();
        }
        Ok(Accepted { user, principal: ticket.client, proof })
    }
}

/// Replaces `_HOST` as Hadoop does: with the host listened on, or for every interface with this
/// machine's canonical name. Blocking.
pub fn on_listening_host(principal: &Principal, host: &str) -> Principal {
    let is_wildcard = host.parse::<IpAddr>().is_ok_and(|address| address.is_unspecified());
    if is_wildcard && principal.has_host_placeholder() {
        return principal.on_host(&machine_name());
    }
    principal.on_host(host)
}

/// The Base64 of a request's `Negotiate` credentials.
pub fn negotiate_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(SCHEME).then(|| token.trim())
}
