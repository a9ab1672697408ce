//! The passes with which a sandboxed page calls its own ApplicationMaster (AM).
//!
//! A browser sends no cookie and no ticket with such a call. So under SPNEGO the pass also names
//! the page's viewer, and logs that user in, for an hour and for that application's pages alone.
//! The AM can read the pass, but gains nothing: it could believe any name anyway.

use std::sync::LazyLock;
use std::time::Duration;

use axum::http::request::Parts;
use spinnery_protocol::security::MasterKey;
use spinnery_records::ApplicationId;
use spinnery_web::authentication::Login;
use subtle::ConstantTimeEq;

use super::target::{PASS_PARAMETER, ProxyTarget};
use crate::time;

const VIEWER_VALIDITY: Duration = Duration::from_hours(1);

/// It is new at each start.
static KEY: LazyLock<MasterKey> = LazyLock::new(MasterKey::generate);

/// Whom a valid pass was issued to.
#[derive(Debug, PartialEq, Eq)]
pub enum Holder {
    Anyone,
    Viewer(String),
}

/// A pass is `SIGNATURE`, or `VIEWER.EXPIRY.SIGNATURE` with the name in hexadecimal.
pub fn issue(application: ApplicationId, proved_viewer: Option<&str>) -> String {
    let expires_at = time::now().0 + VIEWER_VALIDITY.as_millis() as u64;
    let claims = proved_viewer.map(|viewer| format!("{}.{expires_at}.", hex::encode(viewer)));
    sign(application, &claims.unwrap_or_default())
}

fn sign(application: ApplicationId, claims: &str) -> String {
    let signature = KEY.password(format!("{application} {claims}").as_bytes());
    format!("{claims}{}", hex::encode(signature))
}

/// Returns `None` unless the request has a valid pass for its application.
pub fn holder(target: &ProxyTarget) -> Option<Holder> {
    let pass = target.pass.as_deref()?;
    let claims = &pass[..pass.rfind('.').map_or(0, |last| last + 1)];
    if !bool::from(pass.as_bytes().ct_eq(sign(target.application, claims).as_bytes())) {
        return None;
    }
    let Some((viewer, expires_at)) = claims.trim_end_matches('.').split_once('.') else {
        return Some(Holder::Anyone);
    };
    if time::now().0 > expires_at.parse().ok()? {
        return None;
    }
    String::from_utf8(hex::decode(viewer).ok()?).ok().map(Holder::Viewer)
}

/// Logs in by a pass, if the request is one to the proxy and has a valid pass with a viewer.
pub fn log_in_by_pass(request: &Parts) -> Option<Login> {
    if !request.uri.path_and_query()?.as_str().contains(PASS_PARAMETER) {
        return None;
    }
    match holder(&ProxyTarget::parse(&request.uri).ok()?)? {
        Holder::Viewer(viewer) => Some(Login::ProxyPass(viewer)),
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
        let pass = issue(application, Some("ann"));
        assert_eq!(log_in(own, &pass), Some(Login::ProxyPass("ann".into())));
        for other in ["/proxy/application_1_0002/", "/conf", &format!("{own}/../../../conf")] {
            assert_eq!(log_in(other, &pass), None, "{other}");
        }
        let renamed = pass.replacen(&hex::encode("ann"), &hex::encode("bob"), 1);
        let expired = sign(application, &format!("{}.1.", hex::encode("ann")));
        for invalid in [renamed, expired, issue(application, None), "..".into()] {
            assert_eq!(log_in(own, &invalid), None, "{invalid}");
        }
    }
}
