//! The delegation tokens of HDFS and the KMS: what they say, and which one is for which server.

mod writable;

use std::io;
use std::net::ToSocketAddrs;

use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire::Token;

pub use self::writable::{TokenIdentifier, parse_tokens_conf};

pub const HDFS_KIND: &str = "HDFS_DELEGATION_TOKEN";
pub const KMS_KIND: &str = "kms-dt";

/// The most tokens that one message names.
const MAX_NAMED_TOKENS: usize = 8;

/// The token of this kind whose service or alias is one of `services`. Among several it is the one
/// issued last, so that the ResourceManager's fresh tokens replace those that a job came with.
pub(crate) fn select<'a>(
    credentials: &'a Credentials,
    kind: &str,
    services: &[String],
) -> Option<&'a Token> {
    let is_wanted = |name: &str| services.iter().any(|service| service.eq_ignore_ascii_case(name));
    let candidates = credentials.tokens.iter().filter(|(alias, token)| {
        token.kind() == kind && (is_wanted(token.service()) || is_wanted(alias))
    });
    candidates.map(|(_, token)| token).max_by_key(|token| {
        TokenIdentifier::parse(token.identifier()).map(|identifier| identifier.issued_ms)
    })
}

/// The message for when [`select`] has found nothing.
pub(crate) fn lacks(credentials: &Credentials, kind: &str, services: &[String]) -> String {
    let message = format!("the credentials have no {kind} for {}", services.join(" or "));
    let others = credentials.tokens.values().filter(|token| token.kind() == kind);
    let others = others.take(MAX_NAMED_TOKENS).map(|token| format!("{:.200}", token.service()));
    match Vec::from_iter(others).join(", ") {
        others if others.is_empty() => message,
        others => format!("{message}, only for {others}"),
    }
}

/// The services that a token for the server at `host:port` may have, whether its holder names
/// servers by host or by address. Blocking.
pub(crate) fn services_of(address: &str) -> io::Result<Vec<String>> {
    let mut services = vec![address.to_lowercase()];
    services.extend(resolve(address)?.into_iter().filter(|resolved| resolved != address));
    Ok(services)
}

/// The service for a new token, as `SecurityUtil.buildTokenService` spells it. Blocking.
pub(crate) fn new_service(address: &str, use_ip: bool) -> io::Result<String> {
    let resolved = if use_ip { resolve(address)?.into_iter().next() } else { None };
    Ok(resolved.unwrap_or_else(|| address.to_lowercase()))
}

/// Each `ip:port` of an address. Like Java, it puts IPv4 first.
fn resolve(address: &str) -> io::Result<Vec<String>> {
    let resolved = address.to_socket_addrs();
    let resolved = resolved.map_err(|error| io::Error::other(format!("{address}: {error}")))?;
    let mut resolved = Vec::from_iter(resolved);
    resolved.sort_by_key(|each| each.is_ipv6());
    Ok(resolved.iter().map(ToString::to_string).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token(kind: &str, service: &str, issued_ms: u8) -> Token {
        Token {
            identifier: Some(vec![0, 0, 0, 0, issued_ms, 0, 0, 0]),
            kind: Some(kind.to_owned()),
            service: Some(service.to_owned()),
            ..Default::default()
        }
    }

    #[test]
    fn the_newest_token_of_the_kind_and_the_server_is_selected() {
        let tokens = [
            ("a", token(HDFS_KIND, "localhost:8020", 1)),
            ("b", token(HDFS_KIND, "127.0.0.1:8020", 2)),
            ("c", token(HDFS_KIND, "localhost:8020", 0)),
            ("d", token(HDFS_KIND, "127.0.0.1:8021", 3)),
            ("e", token(KMS_KIND, "127.0.0.1:8020", 4)),
        ];
        let tokens = tokens.map(|(alias, token)| (alias.to_owned(), token)).into();
        let credentials = Credentials { tokens, ..Default::default() };
        let services = services_of("LocalHost:8020").unwrap();
        assert_eq!(select(&credentials, HDFS_KIND, &services), credentials.tokens.get("b"));

        let services = ["other:1".to_owned()];
        assert_eq!(select(&credentials, KMS_KIND, &services), None);
        assert_eq!(
            lacks(&credentials, KMS_KIND, &services),
            "the credentials have no kms-dt for other:1, only for 127.0.0.1:8020"
        );
    }

    #[test]
    fn a_new_token_names_its_server_as_the_site_says() {
        assert_eq!(new_service("LocalHost:1", true).unwrap(), "127.0.0.1:1");
        assert_eq!(new_service("LocalHost:1", false).unwrap(), "localhost:1");
    }
}
