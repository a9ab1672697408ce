//! The headers that answer a web port's `401 Negotiate`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use spinnery_protocol::security::token_text;
use spinnery_protocol::wire;
use spinnery_security::canonical_host_name;
use spinnery_security::kerberos::Principal;
use ureq::http::HeaderName;
use ureq::http::header::AUTHORIZATION;

use crate::credentials::KerberosCredentials;

pub const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-hadoop-delegation-token");

/// A delegation token, as `Token.encodeToUrlString` writes it.
pub fn with_token(token: &wire::Token) -> (HeaderName, String) {
    (TOKEN_HEADER, token_text::encode(token))
}

/// A SPNEGO token for `HTTP/host`, or for the canonical name if the KDC does not know that one.
/// The web ports are taken to be in the ResourceManager's realm, which need not be the user's.
pub fn with_ticket(
    kerberos: &KerberosCredentials,
    host: &str,
) -> anyhow::Result<(HeaderName, String)> {
    let initiator = kerberos.ticket()?;
    let resource_manager = kerberos.settings.resource_manager.principal.as_ref();
    let initiate = |host: &str| {
        initiator.initiate_negotiate(&Principal {
            primary: "HTTP".into(),
            instance: Some(host.to_lowercase()),
            realm: resource_manager.and_then(|principal| principal.realm.clone()),
        })
    };
    let (_, token) = initiate(host).or_else(|error| {
        let canonical = canonical_host_name(host.trim_matches(['[', ']']));
        if canonical.eq_ignore_ascii_case(host) { Err(error) } else { initiate(&canonical) }
    })?;
    Ok((AUTHORIZATION, format!("Negotiate {}", BASE64_STANDARD.encode(token))))
}
