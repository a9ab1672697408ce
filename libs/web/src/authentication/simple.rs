//! Hadoop's simple authentication, under which a caller is who it says it is.

use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::{Login, WebCaller, cookie};
use crate::rest::Parameters;

const NAME_PARAMETER: &str = "user.name";

/// The name in the query. For REST it may be in the cookie instead, but never for a page, because
/// applications' pages could use that cookie too.
pub(super) fn claimed_name(request: &Parts, parameters: &Parameters) -> Option<String> {
    let in_query = parameters.one(NAME_PARAMETER);
    let path = request.uri.path();
    if path.starts_with("/ws/v1/") || path.starts_with("/conf") {
        return in_query.map(str::to_owned).or_else(|| name_in_cookie(&request.headers));
    }
    in_query.map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned)
}

fn name_in_cookie(headers: &HeaderMap) -> Option<String> {
    let value = cookie::values_in(headers).next()?;
    let name = value.split('&').find_map(|part| part.strip_prefix("u="))?;
    Some(percent_decode_str(name).decode_utf8_lossy().into_owned()).filter(|name| !name.is_empty())
}

/// Middleware that returns a request's `user.name` in a cookie, unless the port uses SPNEGO.
///
/// Hadoop's clients give their name once, and from then on send only the cookie. It needs no
/// signature, since it proves no more than `user.name` does. Its path limits it to the REST API.
pub async fn remember_names(caller: WebCaller, request: Request, next: Next) -> Response {
    let parameters = Parameters::of(request.uri());
    let name = match caller.login {
        Login::Claimed(_) | Login::Anonymous(_) => parameters.one(NAME_PARAMETER),
        _ => None,
    };
    let cookie = name.map(|name| {
        let name = utf8_percent_encode(name, NON_ALPHANUMERIC);
        format!(r#"{}="u={name}&t=simple"; Path=/ws/v1; HttpOnly; SameSite=Strict"#, cookie::NAME)
    });
    let mut response = next.run(request).await;
    if let Some(Ok(cookie)) = cookie.map(HeaderValue::try_from) {
        response.headers_mut().append(header::SET_COOKIE, cookie);
    }
    response
}
