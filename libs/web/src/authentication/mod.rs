//! Finds out who has sent a web request, as Hadoop's `AuthenticationFilter` does.
//!
//! One middleware runs before every route of a port. It either refuses the request, or attaches a
//! [`WebCaller`] to it. Handlers take the caller from there, and never from the query.

mod caller;
pub mod cookie;
mod proxy_users;
mod sessions;
pub mod simple;
mod spnego;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use spinnery_conf::security::web::{SpnegoSettings, WebAuthentication};
use spinnery_security::kerberos::KerberosError;

use crate::groups::CallerGroups;
use crate::rest::{Parameters, RestError};
pub use caller::{Login, WebCaller};
use sessions::Sessions;
pub use spnego::on_listening_host;
use spnego::{Negotiator, negotiate_token};

/// The parameter in which a request may carry a delegation token. No link or page may repeat it.
pub const TOKEN_PARAMETER: &str = "delegation";
const MAX_NAME_BYTES: usize = 1024;
const MAX_AUDITED_CHARS: usize = 1000;

/// The health checks of load balancers and service managers, which have no tickets, and the web
/// proxy's script, which a browser fetches from within a sandbox.
const ALWAYS_OPEN_PATHS: [&str; 3] = ["/health", "/ready", "/proxy/sandbox.js"];

/// Checks the credentials that only one daemon knows, such as its delegation tokens. It returns
/// `None` if the request has none, and otherwise the login or the cause of a refusal. It is used
/// only under SPNEGO.
pub type DaemonLogin = Box<dyn Fn(&Parts) -> Option<Result<Login, String>> + Send + Sync>;

/// The authentication of one web port.
pub(crate) enum Authenticator {
    Simple { static_user: Option<String> },
    Anonymous { static_user: String, requires_name: bool },
    Spnego(Box<SpnegoFilter>),
}

/// What a port needs to authenticate by ticket or by cookie.
pub(crate) struct SpnegoFilter {
    settings: SpnegoSettings,
    negotiator: Negotiator,
    sessions: Sessions,
    groups: Arc<CallerGroups>,
}

/// The state of the [`authenticate`] middleware.
pub(crate) struct Filter {
    pub authenticator: Authenticator,
    pub daemon_login: DaemonLogin,
}

/// Why a request does not reach its route.
enum Refusal {
    /// It has no valid credentials, but the caller may try again with a ticket.
    Challenge,
    /// The cause is audited, and told to the caller.
    Forbidden {
        user: String,
        operation: &'static str,
        cause: String,
    },
    NameTooLong,
}

impl Refusal {
    fn invalid_credentials(cause: String) -> Self {
        Refusal::Forbidden { user: String::new(), operation: "authenticate", cause }
    }
}

impl Authenticator {
    /// `host` is the one that the port listens on. Blocking.
    pub fn new(
        settings: WebAuthentication,
        groups: CallerGroups,
        host: &str,
        uses_https: bool,
    ) -> Result<Self, KerberosError> {
        Ok(match settings {
            WebAuthentication::Simple { static_user } => Authenticator::Simple { static_user },
            WebAuthentication::Anonymous { static_user, requires_name } => {
                Authenticator::Anonymous { static_user, requires_name }
            }
            WebAuthentication::Spnego(settings) => Authenticator::Spnego(Box::new(SpnegoFilter {
                negotiator: Negotiator::new(&settings, host)?,
                sessions: Sessions::new(
                    settings.cookie.clone(),
                    settings.accepts_delegation_tokens,
                    uses_https,
                ),
                groups: Arc::new(groups),
                settings: *settings,
            })),
        })
    }
}

pub(crate) async fn authenticate(
    State(filter): State<Arc<Filter>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let peer = head.extensions.get::<ConnectInfo<SocketAddr>>();
    let address = peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical());
    let mut reply_headers = HeaderMap::new();
    let mut response = match filter.identify(&head, address, &mut reply_headers).await {
        Ok(caller) => {
            // Hadoop's `AuthenticatedURL` logs in with `OPTIONS` at any address, and gives up
            // unless that is accepted.
            let is_login =
                head.method == Method::OPTIONS && matches!(caller.login, Login::Kerberos { .. });
            head.extensions.insert(caller);
            match next.run(Request::from_parts(head, body)).await {
                refused if is_login && refused.status() == StatusCode::METHOD_NOT_ALLOWED => {
                    StatusCode::OK.into_response()
                }
                response => response,
            }
        }
        // `LogsCLI` first probes each address without credentials, and takes a refusal for an
        // outage. No route sees the probe.
        Err(Refusal::Challenge)
            if head.method == Method::HEAD && head.uri.path().starts_with("/ws/v1/") =>
        {
            StatusCode::OK.into_response()
        }
        Err(Refusal::Challenge) => {
            reply_headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Negotiate"));
            let advice = "Authentication required. Run kinit, and use curl --negotiate -u : or a \
                          browser that is set up for SPNEGO.";
            RestError::unauthorized(advice).into_response_for(&head.headers)
        }
        Err(Refusal::Forbidden { user, operation, cause }) => {
            audit_refusal(&head, address, &user, operation, &cause);
            RestError::forbidden(cause).into_response_for(&head.headers)
        }
        Err(Refusal::NameTooLong) => {
            let excess = format_args!("A user's name may have {MAX_NAME_BYTES} bytes at most");
            RestError::bad_request(excess).into_response_for(&head.headers)
        }
    };
    response.headers_mut().extend(reply_headers);
    response
}

impl Filter {
    async fn identify(
        &self,
        request: &Parts,
        address: IpAddr,
        reply_headers: &mut HeaderMap,
    ) -> Result<WebCaller, Refusal> {
        let parameters = Parameters::of(&request.uri);
        let caller = match &self.authenticator {
            Authenticator::Simple { static_user } => {
                let claimed = within_limit(simple::claimed_name(request, &parameters))?;
                let anonymous = || static_user.clone().map(Login::Anonymous);
                return Ok(WebCaller {
                    login: claimed.map(Login::Claimed).or_else(anonymous).unwrap_or(Login::Missing),
                    acts_for: within_limit(parameters.one("doAs").map(str::to_owned))?,
                    address,
                    may_claim_name: true,
                });
            }
            Authenticator::Anonymous { static_user, requires_name } => {
                let mut login = Login::Anonymous(static_user.clone());
                let is_read = request.method.is_safe();
                if *requires_name && is_read && simple::claimed_name(request, &parameters).is_none()
                {
                    login = Login::Missing;
                }
                WebCaller { login, acts_for: None, address, may_claim_name: false }
            }
            Authenticator::Spnego(spnego) => {
                let login = match (self.daemon_login)(request) {
                    Some(login) => login.map_err(Refusal::invalid_credentials)?,
                    None => spnego.log_in(request, address, reply_headers).await?,
                };
                spnego.apply_do_as(login, &parameters, address).await?
            }
        };
        if let Login::Anonymous(user) = &caller.login
            && !request.method.is_safe()
        {
            let cause = "Only a caller who has authenticated with Kerberos may change anything";
            let user = user.clone();
            return Err(Refusal::Forbidden {
                user,
                operation: "authenticate",
                cause: cause.into(),
            });
        }
        Ok(caller)
    }
}

impl SpnegoFilter {
    /// Logs in by the cookie, or else by a ticket.
    async fn log_in(
        &self,
        request: &Parts,
        address: IpAddr,
        reply_headers: &mut HeaderMap,
    ) -> Result<Login, Refusal> {
        match self.sessions.resume(&request.headers, reply_headers) {
            Some(Ok(login)) => return Ok(login),
            Some(Err(cause)) => {
                audit_refusal(request, address, "", "authenticate", &cause.to_string());
            }
            None => {}
        }
        let Some(token) = negotiate_token(&request.headers) else {
            let path = request.uri.path();
            if ALWAYS_OPEN_PATHS.contains(&path) {
                return Ok(Login::Missing);
            }
            if self.settings.open_paths.iter().any(|open| open == path) {
                return Ok(Login::Anonymous(self.settings.static_user.clone()));
            }
            return Err(Refusal::Challenge);
        };
        let accepted = self.negotiator.accept(token).await.map_err(Refusal::invalid_credentials)?;
        reply_headers.extend(accepted.proof.map(|proof| (header::WWW_AUTHENTICATE, proof)));
        self.sessions.begin(&accepted.user, &accepted.principal, reply_headers);
        Ok(Login::Kerberos { user: accepted.user, principal: accepted.principal })
    }

    /// As in Hadoop, `doAs` counts in any case of letters, and only after a login with Kerberos.
    async fn apply_do_as(
        &self,
        login: Login,
        parameters: &Parameters,
        address: IpAddr,
    ) -> Result<WebCaller, Refusal> {
        let mut caller = WebCaller { login, acts_for: None, address, may_claim_name: false };
        let Login::Kerberos { user, .. } = &caller.login else { return Ok(caller) };
        let other = parameters.one_in_any_case("doAs").filter(|other| other != user);
        let Some(other) = within_limit(other.map(str::to_owned))? else { return Ok(caller) };
        let Some(rules) = &self.settings.proxy_users else {
            caller.acts_for = Some(other);
            return Ok(caller);
        };
        proxy_users::authorize(rules, &self.groups, user, &other, address).await.map_err(
            |cause| Refusal::Forbidden { user: user.clone(), operation: "impersonate", cause },
        )?;
        caller.login = Login::Impersonated { user: other, real_user: user.clone() };
        Ok(caller)
    }
}

fn within_limit(name: Option<String>) -> Result<Option<String>, Refusal> {
    match name {
        Some(name) if name.len() > MAX_NAME_BYTES => Err(Refusal::NameTooLong),
        name => Ok(name),
    }
}

/// Writes a line of the audit log. It has the path but not the query, which may hold a token.
fn audit_refusal(request: &Parts, address: IpAddr, user: &str, operation: &str, cause: &str) {
    let truncated = |text: &str| String::from_iter(text.chars().take(MAX_AUDITED_CHARS));
    tracing::info!(
        target: "audit",
        user = truncated(user),
        %address,
        via = %"rest",
        operation,
        subject = truncated(request.uri.path()),
        outcome = %"refused",
        detail = truncated(request.method.as_str()),
        cause = truncated(cause),
        "audit"
    );
}
