//! Whom a client calls as, and which of a server's SASL mechanisms it uses to prove that.

use std::sync::Arc;

use spinnery_security::kerberos::{Initiator, Principal, ServerPrincipal};
use spinnery_security::sasl::digest::{self, DigestClient};
use spinnery_security::sasl::gssapi::{self, GssapiClient};
use spinnery_security::sasl::{ClientMechanism, Protections, SaslError};

use crate::wire;
use crate::wire::ipc_connection_context::UserInformation;
use crate::wire::rpc_sasl::SaslAuth;

/// A client's credentials.
#[derive(Clone)]
pub enum Login {
    /// Hadoop's simple authentication: a user name that nothing proves.
    User(String),
    /// A token, with the protections that the client accepts.
    Token(wire::Token, Protections),
    Kerberos(Arc<KerberosLogin>),
}

/// A Kerberos identity, and what it requires of the servers that it calls.
#[derive(Clone)]
pub struct KerberosLogin {
    pub initiator: Arc<Initiator>,
    pub server: ServerPrincipal,
    pub protections: Protections,
    /// The user in whose name the principal acts as a proxy user.
    pub proxied_user: Option<String>,
}

/// The offer that a client takes, and its side of that mechanism.
pub(super) struct Choice {
    pub offer: SaslAuth,
    pub mechanism: Box<dyn ClientMechanism>,
}

impl Login {
    pub(super) fn uses_sasl(&self) -> bool {
        !matches!(self, Login::User(_))
    }

    /// Picks the mechanism that these credentials can be used with. Under Kerberos it may look up
    /// the name of `server_host`, and so is blocking.
    pub(super) fn choose(
        &self,
        offers: Vec<SaslAuth>,
        server_host: &str,
    ) -> Result<Choice, SaslError> {
        let find = |mechanism| offers.into_iter().find(|offer| offer.mechanism() == mechanism);
        match self {
            Login::User(_) => Err(SaslError("Simple authentication needs no SASL".into())),
            Login::Token(token, protections) => {
                let offer = find(digest::MECHANISM)
                    .ok_or_else(|| SaslError("The server takes no tokens".into()))?;
                let uri = format!("{}/{}", offer.protocol(), offer.server_id());
                let client = DigestClient::for_token(
                    uri,
                    token.identifier(),
                    token.password(),
                    *protections,
                );
                Ok(Choice { offer, mechanism: Box::new(client) })
            }
            Login::Kerberos(login) => {
                let refusal = "The server does not offer Kerberos, which this client requires";
                let offer = find(gssapi::MECHANISM).ok_or_else(|| SaslError(refusal.into()))?;
                let server = login.check_server(&offer, server_host)?;
                let client =
                    GssapiClient::new(Arc::clone(&login.initiator), server, login.protections);
                Ok(Choice { offer, mechanism: Box::new(client) })
            }
        }
    }

    /// The user that the connection context names. A token names its own.
    pub(super) fn user_information(&self) -> Option<UserInformation> {
        let user = match self {
            Login::User(name) => name.clone(),
            Login::Token(..) => return None,
            Login::Kerberos(login) => login
                .proxied_user
                .clone()
                .unwrap_or_else(|| login.initiator.principal().to_string()),
        };
        Some(UserInformation { effective_user: Some(user), ..Default::default() })
    }
}

impl KerberosLogin {
    /// Returns the principal that the server has offered, if it is one that the client expects.
    fn check_server(&self, offer: &SaslAuth, host: &str) -> Result<Principal, SaslError> {
        let name = format!("{}/{}", offer.protocol(), offer.server_id());
        let mut offered: Principal = name.parse().map_err(|error| SaslError(format!("{error}")))?;
        let (is_expected, expectation) = match &self.server {
            ServerPrincipal::Configured(configured) => {
                offered.realm.clone_from(&configured.realm);
                let expected = configured.on_host(host);
                if offered == expected || !configured.has_host_placeholder() {
                    (offered == expected, expected.to_string())
                } else {
                    // The address may be an alias, and Hadoop takes its canonical name.
                    let expected =
                        configured.on_host(&spinnery_security::canonical_host_name(host));
                    (offered == expected, expected.to_string())
                }
            }
            ServerPrincipal::Pattern(pattern) => {
                // A pattern that ends in a whole realm says where the server is.
                let realm = pattern.rsplit_once('@').map(|(_, realm)| realm.to_owned());
                offered.realm = realm
                    .filter(|realm| !realm.contains(['*', '?', '[', '{']))
                    .or_else(|| self.initiator.principal().realm.clone());
                (
                    fast_glob::glob_match(flattened(pattern), flattened(&offered.to_string())),
                    pattern.clone(),
                )
            }
        };
        if !is_expected {
            return Err(SaslError(format!(
                "Server has invalid Kerberos principal: {offered}, expecting: {expectation}"
            )));
        }
        Ok(offered)
    }
}

/// In Hadoop's globs `*` also matches `/`, which is therefore replaced by a character that is in
/// no principal.
fn flattened(name: &str) -> String {
    name.replace('/', "\u{1}")
}
