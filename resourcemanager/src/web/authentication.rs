//! The credentials that only the ResourceManager can check, and the [`Caller`] that the service
//! layer makes of a [`WebCaller`].

use axum::http::{HeaderMap, StatusCode, Uri};
use spinnery_protocol::security::{RmDelegationToken, token_text};
use spinnery_protocol::wire;
use spinnery_security::kerberos::Principal;
use spinnery_web::authentication::{Login, TOKEN_PARAMETER, WebCaller};
use spinnery_web::rest::{Parameters, RestError};

use super::WebState;
use crate::service::{Caller, Claim, Interface, ServiceError, Services};

/// The headers in which a delegation token logs in: Hadoop's common one, and YARN's older one.
const TOKEN_HEADERS: [&str; 2] = ["x-hadoop-delegation-token", "hadoop-yarn-auth-delegation-token"];

impl WebState {
    /// The caller of a route under `/ws/v1/cluster`.
    pub async fn rest_caller(&self, sender: &WebCaller) -> Result<Caller, RestError> {
        Ok(self.caller(sender, sender.rest_user()?, sender.acts_for.as_deref()).await?)
    }

    /// The caller of a page, of the proxy or of another route that only reads. There `doAs` counts
    /// only under SPNEGO.
    pub async fn reader(&self, sender: &WebCaller) -> Result<Caller, (StatusCode, String)> {
        let acts_for = if sender.may_claim_name { None } else { sender.acts_for.as_deref() };
        let caller = self.caller(sender, sender.user()?, acts_for).await;
        caller.map_err(|denial| (StatusCode::FORBIDDEN, denial.to_string()))
    }

    async fn caller(
        &self,
        sender: &WebCaller,
        own_name: &str,
        acts_for: Option<&str>,
    ) -> Result<Caller, ServiceError> {
        let authenticator = &self.services.authenticator;
        let address = sender.address;
        let interface = Interface::Rest;
        // A site may use SPNEGO without Kerberos for RPC. Its service layer knows only names.
        let is_kerberized = self.configuration.current().security.kerberos.is_some();
        match &sender.login {
            Login::Kerberos { principal, .. } if is_kerberized => {
                authenticator.authenticate_principal(principal, acts_for, address, interface).await
            }
            Login::Token { identifier, .. } => {
                let (token, _) = RmDelegationToken::parse(identifier)
                    .map_err(|exception| ServiceError::Unauthenticated(exception.message))?;
                authenticator.authenticate_token(&token, address, interface).await
            }
            _ => {
                let user = acts_for.unwrap_or(own_name).to_owned();
                let real_user = acts_for.map(|_| own_name.to_owned());
                authenticator.authenticate(Claim { user, real_user, address, interface }).await
            }
        }
    }
}

/// The delegation token with which a request wants to log in, if there is one.
pub fn token_in(headers: &HeaderMap, uri: &Uri) -> Option<Result<wire::Token, String>> {
    let decode = |text: &[u8]| token_text::decode(text).map_err(|error| error.to_string());
    let mut in_headers = TOKEN_HEADERS.iter().filter_map(|name| headers.get(*name));
    if let Some(value) = in_headers.find(|value| !value.is_empty()) {
        return Some(decode(value.as_bytes()));
    }
    let parameters = Parameters::of(uri);
    parameters.one(TOKEN_PARAMETER).map(|text| decode(text.as_bytes()))
}

/// Logs in as the owner of a delegation token, if that is valid now.
pub fn log_in_by_token(services: &Services, token: wire::Token) -> Result<Login, String> {
    let verified = services.tokens.verify(&token).map_err(|error| error.to_string())?;
    let owner = verified.owner.parse::<Principal>().map_err(|error| error.to_string())?;
    let user = services.authenticator.short_name(&owner).map_err(|error| error.to_string())?;
    Ok(Login::Token { user, identifier: token.identifier.unwrap_or_default() })
}
