//! Whom a client calls as, and which of a server's SASL mechanisms it uses to prove that.

use spinnery_security::sasl::digest::{self, DigestClient};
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

    /// Picks the mechanism that these credentials can be used with.
    pub(super) fn choose(&self, offers: Vec<SaslAuth>) -> Result<Choice, SaslError> {
        let offer = offers.into_iter().find(|offer| offer.mechanism() == digest::MECHANISM);
        let (Login::Token(token, protections), Some(offer)) = (self, offer) else {
            return Err(SaslError("The server takes no tokens".into()));
        };
        let uri = format!("{}/{}", offer.protocol(), offer.server_id());
        let client =
            DigestClient::for_token(uri, token.identifier(), token.password(), *protections);
        Ok(Choice { offer, mechanism: Box::new(client) })
    }

    /// The user that the connection context names. A token names its own.
    pub(super) fn user_information(&self) -> Option<UserInformation> {
        let Login::User(name) = self else { return None };
        Some(UserInformation { effective_user: Some(name.clone()), ..Default::default() })
    }
}
