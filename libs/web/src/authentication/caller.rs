//! The caller of a web request, as authentication has found it.

use std::net::IpAddr;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use spinnery_security::kerberos::Principal;

use crate::rest::RestError;

/// Who has sent a request.
#[derive(Clone, Debug)]
pub struct WebCaller {
    pub login: Login,
    /// The user whom `doAs` names, if no proxy-user rule has been applied to that yet.
    pub acts_for: Option<String>,
    pub address: IpAddr,
    /// Whether this port believes `user.name`. If so, pages offer a field for it, and the
    /// ResourceManager's pages and proxy ignore `doAs`.
    pub may_claim_name: bool,
}

/// A caller's name, and what proves it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Login {
    /// The caller has no name on a port that requires one. It may only ask how the daemon is.
    Missing,
    /// The static user.
    Anonymous(String),
    /// A name that the caller gives under simple authentication. Nothing proves it.
    Claimed(String),
    /// A ticket, or the cookie that one has earned.
    Kerberos { user: String, principal: Principal },
    /// A user for whom a caller with a ticket may act under the proxy-user rules.
    Impersonated { user: String, real_user: String },
    /// The owner of a delegation token whose password has been checked, and its identifier.
    Token { user: String, identifier: Vec<u8> },
    /// The viewer of an application's page, proved by the pass that the web proxy put into it.
    ProxyPass(String),
}

impl WebCaller {
    /// The caller's short name, or the status and reason of a refusal.
    pub fn user(&self) -> Result<&str, (StatusCode, String)> {
        match &self.login {
            Login::Missing => {
                Err((StatusCode::UNAUTHORIZED, "Say who you are with ?user.name=NAME.".into()))
            }
            Login::Anonymous(user)
            | Login::Claimed(user)
            | Login::Kerberos { user, .. }
            | Login::Impersonated { user, .. }
            | Login::Token { user, .. }
            | Login::ProxyPass(user) => Ok(user),
        }
    }

    /// The same, for a REST route.
    pub fn rest_user(&self) -> Result<&str, RestError> {
        self.user().map_err(|(_, reason)| RestError::unauthorized(reason))
    }

    /// Whether credentials prove the caller's name.
    pub fn is_proved(&self) -> bool {
        !matches!(self.login, Login::Missing | Login::Anonymous(_) | Login::Claimed(_))
    }

    /// The name that the caller has given or proved. The static user's is neither.
    pub fn own_name(&self) -> Option<&str> {
        match self.login {
            Login::Anonymous(_) => None,
            _ => self.user().ok(),
        }
    }
}

impl<S: Sync> FromRequestParts<S> for WebCaller {
    type Rejection = RestError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, RestError> {
        parts
            .extensions
            .get()
            .cloned()
            .ok_or_else(|| RestError::forbidden("The request was not authenticated"))
    }
}
