//! Identifies the caller of a web request, and refuses changes that come from other origins.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use axum::extract::{ConnectInfo, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use spinnery_conf::Viewers;

use crate::rest::{Parameters, RestError};

const NAME: &str = "user.name";
const COOKIE: &str = "hadoop.auth=";
const MAX_NAME_BYTES: usize = 1024;

/// The caller of a REST request, before the site's rules for authentication are applied.
#[derive(Clone, Debug)]
pub struct RestCaller {
    /// The user name that the caller gives, in the query or else in the cookie.
    pub claimed: Option<String>,
    /// The user whom `doAs` names.
    pub acts_for: Option<String>,
    pub address: IpAddr,
}

impl RestCaller {
    /// The caller's user name, or the error if the site does not serve this caller.
    pub fn user_name(&self, viewers: &Viewers) -> Result<String, RestError> {
        viewer(viewers, self.claimed.as_deref()).map_err(|(status, why)| match status {
            StatusCode::UNAUTHORIZED => RestError::unauthorized(why),
            _ => RestError::forbidden(why),
        })
    }
}

impl<S: Sync> FromRequestParts<S> for RestCaller {
    type Rejection = RestError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, RestError> {
        let parameters = Parameters::of(&parts.uri);
        let [in_query, acts_for] =
            [NAME, "doAs"].map(|name| parameters.one(name).map(str::to_owned));
        let claimed = in_query.or_else(|| name_in_cookie(&parts.headers));
        if claimed.iter().chain(&acts_for).any(|name| name.len() > MAX_NAME_BYTES) {
            let excess = format_args!("A user's name may have {MAX_NAME_BYTES} bytes at most");
            return Err(RestError::bad_request(excess));
        }
        let peer = parts.extensions.get::<ConnectInfo<SocketAddr>>();
        let address = peer.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip().to_canonical());
        Ok(RestCaller { claimed, acts_for, address })
    }
}

/// Middleware that returns a request's `user.name` in a cookie.
///
/// Hadoop's clients give their name once, and from then on send only the cookie. It needs no
/// signature, since it proves no more than `user.name` does. Its path limits it to the REST API.
pub async fn remember_names(request: Request, next: Next) -> Response {
    let parameters = Parameters::of(request.uri());
    let cookie = parameters.one(NAME).filter(|name| name.len() <= MAX_NAME_BYTES).map(|name| {
        let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
        format!(r#"{COOKIE}"u={name}&t=simple"; Path=/ws/v1; HttpOnly; SameSite=Strict"#)
    });
    let mut response = next.run(request).await;
    if let Some(Ok(cookie)) = cookie.map(HeaderValue::try_from) {
        response.headers_mut().append(header::SET_COOKIE, cookie);
    }
    response
}

fn name_in_cookie(headers: &HeaderMap) -> Option<String> {
    let lines = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
    let mut cookies = lines.flat_map(|line| line.split(';'));
    let token = cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE))?;
    let name = token.trim_matches('"').split('&').find_map(|part| part.strip_prefix("u="))?;
    Some(percent_decode_str(name).decode_utf8_lossy().into_owned()).filter(|name| !name.is_empty())
}

/// The user name of a caller who claims this name or none, or the status and reason of a refusal.
/// As under Hadoop's simple authentication, the claim is not verified.
pub fn viewer(viewers: &Viewers, claimed: Option<&str>) -> Result<String, (StatusCode, String)> {
    match (viewers, claimed) {
        (Viewers::Nobody, _) => Err((
            StatusCode::FORBIDDEN,
            "Spinnery cannot check what hadoop.http.authentication.type asks for.".into(),
        )),
        (_, Some(name)) => Ok(name.to_owned()),
        (Viewers::Anyone(name), None) => Ok(name.clone()),
        (Viewers::Named, None) => {
            Err((StatusCode::UNAUTHORIZED, "Say who you are with ?user.name=NAME.".into()))
        }
    }
}

/// Middleware that refuses a request with an unsafe method if it comes from a page of another
/// origin. An application's page has the origin `null`, although it is served from this address.
pub async fn refuse_other_origins(request: Request, next: Next) -> Response {
    if is_cross_origin(request.headers()) && !request.method().is_safe() {
        return (StatusCode::FORBIDDEN, "A page from elsewhere may change nothing here.\n")
            .into_response();
    }
    next.run(request).await
}

/// Whether the request has an `Origin` header that differs from its `Host`.
pub fn is_cross_origin(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    text(header::ORIGIN).is_some_and(|origin| {
        origin.split_once("://").is_none_or(|(_, authority)| Some(authority) != text(header::HOST))
    })
}
