//! What a daemon plugs into a server: how its callers authenticate, and what they may call.

use std::future::ready;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use spinnery_security::kerberos::{Acceptor, Principal};
use spinnery_security::sasl::Protections;

use super::Router;
use crate::security::Password;
use crate::{Exception, ExceptionClass};

/// One way for a client to authenticate, which Hadoop calls an `AuthMethod`.
#[derive(Clone)]
pub enum Mechanism {
    /// The client names its user, and nothing proves it.
    Simple,
    /// The client proves with DIGEST-MD5 that it holds a token. See [`Service::check_token`].
    Token,
    /// The client presents a Kerberos ticket for the acceptor's principal, with GSSAPI.
    Kerberos(Arc<Acceptor>),
}

impl Mechanism {
    /// The name of Hadoop's `AuthMethod`.
    pub(super) fn method(&self) -> &'static str {
        match self {
            Mechanism::Simple => "SIMPLE",
            Mechanism::Token => "TOKEN",
            Mechanism::Kerberos(_) => "KERBEROS",
        }
    }
}

/// How the clients of one port must authenticate.
#[derive(Clone)]
pub struct Authentication {
    /// In the order in which they are offered. A client takes the first that it can use.
    pub mechanisms: Vec<Mechanism>,
    /// The protections that a connection with SASL may choose from.
    pub protections: Protections,
}

impl Authentication {
    pub fn simple() -> Self {
        Authentication { mechanisms: vec![Mechanism::Simple], protections: Protections::default() }
    }

    pub fn tokens(protections: Protections) -> Self {
        Authentication { mechanisms: vec![Mechanism::Token], protections }
    }
}

/// The client of a connection whose handshake is complete.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer<Token> {
    pub identity: Identity<Token>,
    pub address: IpAddr,
}

/// Who a client is, according to the mechanism that it used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity<Token> {
    Simple {
        user: String,
        /// The proxy user who acts in the name of `user`, if there is one.
        real_user: Option<String>,
    },
    /// What [`Service::check_token`] returned for a token whose password the client knows.
    Token(Token),
    Kerberos {
        principal: Principal,
        /// Another user in whose name the principal asks to act, as a short or a full name. The
        /// service must check that the principal is a proxy user for them.
        proxied_user: Option<Principal>,
    },
}

impl<Token> Peer<Token> {
    /// The token of the client, for a service that admits nobody else.
    pub fn into_token(self) -> Result<Token, Exception> {
        match self.identity {
            Identity::Token(token) => Ok(token),
            _ => Err(ExceptionClass::ACCESS_CONTROL.with("This service admits only token holders")),
        }
    }
}

/// A connection that has failed authentication or authorization.
pub struct RefusedConnection<'a> {
    pub address: SocketAddr,
    /// The user or principal that the client has given, proved or not. Empty if there is none.
    pub user: String,
    /// The user for whom it asked to act, if [`Service::admit`] has refused that.
    pub proxied_user: Option<String>,
    pub cause: &'a str,
}

impl<Token> Identity<Token> {
    /// The user for whom a proxy user asks to act.
    pub(super) fn proxied_user(&self) -> Option<String> {
        match self {
            Identity::Simple { user, real_user: Some(_) } => Some(user.clone()),
            Identity::Kerberos { proxied_user, .. } => {
                proxied_user.as_ref().map(Principal::to_string)
            }
            Identity::Simple { real_user: None, .. } | Identity::Token(_) => None,
        }
    }
}

/// The state and the methods behind one port.
pub trait Service: Send + Sync + Sized + 'static {
    /// The client of a connection, as the handlers see it. Each call gets a clone.
    type Caller: Clone + Send + Sync + 'static;

    /// What a token attests. A service that takes no tokens uses `Infallible`.
    type Token: Send + 'static;

    /// At this many connections, a new one replaces the oldest that has not authenticated. If all
    /// have, the new one is closed.
    const MAX_CONNECTIONS: usize = 16_384;

    fn routes() -> Router<Self>;

    /// Reads a token's identifier, and returns the password that its holder must know. The client
    /// has not proved anything yet when this is called.
    fn check_token(&self, _identifier: &[u8]) -> Result<(Self::Token, Password), Exception> {
        Err(ExceptionClass::INVALID_TOKEN.with("This service takes no tokens"))
    }

    /// The user that a token's identifier names, for the audit of a refusal. It may be forged.
    fn user_in_token(_identifier: &[u8]) -> Option<String> {
        None
    }

    /// Turns an authenticated client into a caller, or refuses its connection.
    fn admit(
        &self,
        peer: Peer<Self::Token>,
    ) -> impl Future<Output = Result<Self::Caller, Exception>> + Send;

    /// Checks before each call that the caller may use the call's protocol. A refusal closes the
    /// connection.
    fn authorize(&self, _caller: &Self::Caller, _protocol: &str) -> Result<(), Exception> {
        Ok(())
    }

    /// Records that a connection failed authentication or authorization.
    fn audit_refusal(&self, _refusal: RefusedConnection) {}

    /// The name of the [`Quota`](super::Quota) that a caller's connections and calls count against.
    /// A caller without one is not limited.
    fn quota_name(_caller: &Self::Caller) -> Option<String> {
        None
    }

    /// Updates what is known about a caller with a quota, such as its groups, before each call.
    fn refresh_caller(&self, caller: Self::Caller) -> impl Future<Output = Self::Caller> + Send {
        ready(caller)
    }
}
