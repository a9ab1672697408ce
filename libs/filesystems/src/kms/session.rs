//! One operation on one KMS host, with its authentication.
//!
//! A KMS has its own authentication setting, whatever the cluster's. So the first request only
//! names the user, and SPNEGO follows if the server asks for it. A delegation token needs no such
//! second step.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use hyper::{Method, Request, Response, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use spinnery_security::canonical_host_name;
use spinnery_security::kerberos::{Initiator, Principal};

use super::http::Endpoint;
use crate::caller::CredentialFailure;

const TOKEN_HEADER: &str = "X-Hadoop-Delegation-Token";
const NEGOTIATE: &str = "Negotiate";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One request of the KMS's REST interface.
pub struct Operation {
    pub method: Method,
    /// What follows `/v1/`, with a query. It may hold a token, so no message may quote it.
    pub resource: String,
    pub body: Option<Value>,
}

/// The credentials that a KMS is called with.
pub enum Login<'a> {
    /// A name only. `missing_token` says why a job has nothing better.
    User {
        name: &'a str,
        missing_token: Option<CredentialFailure>,
    },
    Kerberos {
        initiator: &'a Initiator,
        proxied_user: Option<&'a str>,
    },
    /// A delegation token, encoded for a header.
    Token(String),
}

/// Returns the reply's JSON, or null. A refusal has the kind [`ErrorKind::PermissionDenied`].
pub fn call(endpoint: &Endpoint, login: &Login, operation: &Operation) -> io::Result<Value> {
    let query = match login {
        Login::User { name, .. } => format!("&user.name={}", escaped(name)),
        Login::Kerberos { initiator, proxied_user } => {
            let do_as = proxied_user.map(|user| format!("&doAs={}", escaped(user)));
            let name = escaped(&initiator.principal().primary);
            format!("&user.name={name}{}", do_as.unwrap_or_default())
        }
        Login::Token(_) => String::new(),
    };
    let send = |header: Option<(&str, &str)>| {
        let target = format!("{}/v1/{}{query}", endpoint.url.path, operation.resource);
        let mut request = Request::builder().method(&operation.method).uri(target);
        if operation.body.is_some() {
            request = request.header(CONTENT_TYPE, "application/json");
        }
        if let Some((name, value)) = header {
            request = request.header(name, value);
        }
        let body = operation.body.as_ref().map(Value::to_string).unwrap_or_default();
        endpoint.send(request.body(body).map_err(io::Error::other)?)
    };
    let mut response = match login {
        Login::Token(token) => send(Some((TOKEN_HEADER, token)))?,
        Login::User { .. } | Login::Kerberos { .. } => send(None)?,
    };
    if let Login::Kerberos { initiator, .. } = login
        && response.status() == StatusCode::UNAUTHORIZED
    {
        let server = principal_of(endpoint.host);
        let (context, token) = initiator.initiate_negotiate(&server).map_err(io::Error::other)?;
        let authorization = format!("{NEGOTIATE} {}", BASE64.encode(token));
        response = send(Some((AUTHORIZATION.as_str(), &authorization)))?;
        if response.status().is_success() {
            context.verify_server(&negotiate_token(&response)).map_err(io::Error::other)?;
        }
    }
    let json = serde_json::from_slice(response.body()).unwrap_or_default();
    if !response.status().is_success() {
        return Err(refusal(response.status(), &json, login));
    }
    Ok(json)
}

/// Percent-encodes a segment of a path, or a value in a query.
pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn principal_of(host: &str) -> Principal {
    let is_address = host.parse::<IpAddr>().is_ok();
    let host = if is_address { canonical_host_name(host) } else { host.to_owned() };
    Principal { primary: "HTTP".to_owned(), instance: Some(host.to_lowercase()), realm: None }
}

/// The server's part of the SPNEGO exchange, which is empty if it has sent none.
fn negotiate_token(response: &Response<Vec<u8>>) -> Vec<u8> {
    let token =
        response.headers().get_all(WWW_AUTHENTICATE).iter().find_map(|value| {
            BASE64.decode(value.to_str().ok()?.strip_prefix(NEGOTIATE)?.trim()).ok()
        });
    token.unwrap_or_default()
}

/// Quotes only a Java exception. A job's token may name any web server, and an error page may
/// repeat the request with its token.
fn refusal(status: StatusCode, json: &Value, login: &Login) -> io::Error {
    let cause = match json["RemoteException"]["message"].as_str() {
        Some(text) => format!("{status}: {:.500}", text.lines().next().unwrap_or_default()),
        None => status.to_string(),
    };
    match (status, login) {
        (StatusCode::UNAUTHORIZED, Login::User { missing_token: Some(missing), .. }) => {
            CredentialFailure(missing.to_string()).into()
        }
        (StatusCode::UNAUTHORIZED, Login::User { .. }) => {
            CredentialFailure(format!("it requires a Kerberos ticket or a token ({cause})")).into()
        }
        (StatusCode::FORBIDDEN, _) if cause.contains("InvalidToken") => {
            let what = "the delegation token has expired or was cancelled";
            CredentialFailure(format!("{what} ({cause})")).into()
        }
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
            io::Error::new(ErrorKind::PermissionDenied, cause)
        }
        _ => io::Error::other(cause),
    }
}
