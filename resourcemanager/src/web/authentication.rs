//! Finds out who has sent an HTTP request, and has the service layer make a [`Caller`] of that.
//!
//! With Hadoop's simple authentication a request names its user in `user.name` or in a cookie, and
//! one that names nobody is the static user's.

use std::net::Ipv4Addr;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use spinnery_web::callers::{RestCaller, viewer};
use spinnery_web::rest::RestError;

use super::WebState;
use crate::service::{Caller, Claim, Interface};

impl WebState {
    /// The caller of a route under `/ws/v1/cluster`, where `doAs` may name another user.
    pub async fn rest_caller(&self, parts: &mut Parts) -> Result<Caller, RestError> {
        let sender = RestCaller::from_request_parts(parts, self).await?;
        let own_name = sender.user_name(&self.configuration.current().rest.viewers)?;
        let (user, real_user) = match sender.acts_for {
            Some(other) => (other, Some(own_name)),
            None => (own_name, None),
        };
        let claim = Claim { user, real_user, address: sender.address, interface: Interface::Rest };
        Ok(self.services.authenticator.authenticate(claim).await?)
    }

    /// The caller of a page or of another route that only reads. No rule asks for its address.
    pub async fn reader(&self, claimed: Option<&str>) -> Result<Caller, (StatusCode, String)> {
        let user = viewer(&self.configuration.current().web_proxy.viewers, claimed)?;
        let address = Ipv4Addr::UNSPECIFIED.into();
        let claim = Claim { user, real_user: None, address, interface: Interface::Rest };
        let caller = self.services.authenticator.authenticate(claim).await;
        caller.map_err(|denial| (StatusCode::FORBIDDEN, denial.to_string()))
    }
}
