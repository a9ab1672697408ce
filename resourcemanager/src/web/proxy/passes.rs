//! The passes with which a sandboxed page calls its own ApplicationMaster (AM).
//!
//! A browser sends no cookie and no ticket with such a call. So under SPNEGO the pass also names
//! the page's viewer, and logs that user in, for an hour and for that application's pages alone.
//! The AM can read the pass. So the pass is also bound to the tracking URL, or the AM could register
//! another user's AM in its place, and act there as the viewer.

use std::sync::LazyLock;
use std::time::Duration;

use axum::http::request::Parts;
use spinnery_protocol::security::MasterKey;
use spinnery_records::ApplicationId;
use spinnery_web::authentication::Login;
use subtle::ConstantTimeEq;
use url::Url;

use super::target::{PASS_PARAMETER, ProxyTarget};
use crate::time;

const VIEWER_VALIDITY: Duration = Duration::from_hours(1);

/// It is new at each start.
static KEY: LazyLock<MasterKey> = LazyLock::new(MasterKey::generate);

/// Whom a valid pass was issued to.
#[derive(Debug, PartialEq, Eq)]
pub enum Holder {
    Anyone,
    Viewer { name: String, url_hash: String },
}

/// A pass is `SIGNATURE`, or `VIEWER.URL_HASH.EXPIRY.SIGNATURE` with the name in hexadecimal.
/// `base` is the tracking URL from which the page has come.
pub fn issue(application: ApplicationId, base: &Url, proved_viewer: Option<&str>) -> String {
    let expires_at = time::now().0 + VIEWER_VALIDITY.as_millis() as u64;
    let claims = |viewer| format!("{}.{}.{expires_at}.", hex::encode(viewer), hash_of(base));
    sign(application, &proved_viewer.map(claims).unwrap_or_default())
}

fn hash_of(base: &Url) -> String {
    hex::encode(KEY.password(format!("url {base}").as_bytes()))
}

/// False if the request has a viewer's pass that was issued for another tracking URL.
pub fn is_for_url(target: &ProxyTarget, base: &Url) -> bool {
    match signed_holder(target) {
        Some((Holder::Viewer { url_hash, .. }, _)) => url_hash == hash_of(base),
        _ => true,
    }
}

fn sign(application: ApplicationId, claims: &str) -> String {
    let signature = KEY.password(format!("{application} {claims}").as_bytes());
    format!("{claims}{}", hex::encode(signature))
}

/// Returns `None` unless the request has a valid pass for its application.
pub fn holder(target: &ProxyTarget) -> Option<Holder> {
    let (holder, expires_at) = signed_holder(target)?;
    (time::now().0 <= expires_at).then_some(holder)
}

/// The holder and the expiry of a pass whose signature is valid.
fn signed_holder(target: &ProxyTarget) -> Option<(Holder, u64)> {
    let pass = target.pass.as_deref()?;
    let claims = &pass[..pass.rfind('.').map_or(0, |last| last + 1)];
    if !bool::from(pass.as_bytes().ct_eq(sign(target.application, claims).as_bytes())) {
        return None;
    }
    let [viewer, url_hash, expires_at] = Vec::from_iter(claims.split_terminator('.'))[..] else {
        return Some((Holder::Anyone, u64::MAX));
    };
    let name = String::from_utf8(hex::decode(viewer).ok()?).ok()?;
    Some((Holder::Viewer { name, url_hash: url_hash.to_owned() }, expires_at.parse().ok()?))
}

/// Logs in by a pass, if the request is one to the proxy and has a valid pass with a viewer.
pub fn log_in_by_pass(request: &Parts) -> Option<Login> {
    if !request.uri.path_and_query()?.as_str().contains(PASS_PARAMETER) {
        return None;
    }
    match holder(&ProxyTarget::parse(&request.uri).ok()?)? {
        Holder::Viewer { name, .. } => Some(Login::ProxyPass(name)),
        Holder::Anyone => None,
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    #[test]
    fn a_pass_logs_in_only_its_viewer_and_only_at_its_application() {
        let own = "/proxy/application_1_0001/api";
        let application = "application_1_0001".parse().unwrap();
        let log_in = |path: &str, pass: &str| {
            let request = Request::get(format!("{path}?{PASS_PARAMETER}={pass}")).body(()).unwrap();
            log_in_by_pass(&request.into_parts().0)
        };
        let base = Url::parse("http://node:1/").unwrap();
        let pass = issue(application, &base, Some("ann"));
        assert_eq!(log_in(own, &pass), Some(Login::ProxyPass("ann".into())));
        for other in ["/proxy/application_1_0002/", "/conf", &format!("{own}/../../../conf")] {
            assert_eq!(log_in(other, &pass), None, "{other}");
        }
        let renamed = pass.replacen(&hex::encode("ann"), &hex::encode("bob"), 1);
        let expired = sign(application, &format!("{}.0.1.", hex::encode("ann")));
        for invalid in [renamed, expired, issue(application, &base, None), "..".into()] {
            assert_eq!(log_in(own, &invalid), None, "{invalid}");
        }
    }
}
