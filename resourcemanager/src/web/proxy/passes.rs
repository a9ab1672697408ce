//! The passes with which a sandboxed page calls its own ApplicationMaster (AM).
//!
//! A browser sends no cookie and no ticket with such a call. So under SPNEGO the pass also names
//! the page's viewer, and logs that user in, for an hour and for that application's pages alone.
//!
//! The AM can read the pass, and must not be able to act as the viewer at another user's AM. So
//! the pass is bound to the server from which the page came:
//!
//! - to the tracking URL, since the job can register another;
//! - to the IP address, which is not looked up again, since the job may own the URL's host name.
//!
//! The job can still give up its port to a later AM, and reach that until the pass expires. Nothing
//! in HTTP tells the two servers apart. Other applications' tracking URLs are no evidence either:
//! any user can register any address, and so could shut the viewers out of another user's pages.

use std::net::IpAddr;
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

/// A pass whose signature is valid. Its text is `SIGNATURE`, or
/// `VIEWER.URL_HASH.ADDRESS.EXPIRY.SIGNATURE` with the name and the address in hexadecimal.
#[derive(Debug, PartialEq, Eq)]
pub enum Pass {
    /// It only shows that a request comes from one of the application's own pages.
    Anonymous,
    Viewer(ViewerPass),
}

/// A pass that also logs a user in.
#[derive(Debug, PartialEq, Eq)]
pub struct ViewerPass {
    name: String,
    url_hash: String,
    /// The only address that the proxy may call with this pass.
    pub address: IpAddr,
    expires_at: u64,
}

impl Pass {
    /// The pass for a page that has come from `address`, under the tracking URL `base`.
    pub fn new(proved_viewer: Option<&str>, base: &Url, address: IpAddr) -> Self {
        let Some(viewer) = proved_viewer else { return Pass::Anonymous };
        Pass::Viewer(ViewerPass {
            name: viewer.to_owned(),
            url_hash: hash_of(base),
            address,
            expires_at: time::now().0 + VIEWER_VALIDITY.as_millis() as u64,
        })
    }

    /// The request's pass, if that was issued for its application. It may have expired.
    fn signed_in(target: &ProxyTarget) -> Option<Self> {
        let text = target.pass.as_deref()?;
        let claims = &text[..text.rfind('.').map_or(0, |last| last + 1)];
        if !bool::from(text.as_bytes().ct_eq(sign(target.application, claims).as_bytes())) {
            return None;
        }
        let fields = Vec::from_iter(claims.split_terminator('.'));
        let [name, url_hash, address, expires_at] = fields[..] else {
            return Some(Pass::Anonymous);
        };
        let text_of = |digits| String::from_utf8(hex::decode(digits).ok()?).ok();
        Some(Pass::Viewer(ViewerPass {
            name: text_of(name)?,
            url_hash: url_hash.to_owned(),
            address: text_of(address)?.parse().ok()?,
            expires_at: expires_at.parse().ok()?,
        }))
    }

    /// The pass that applies to a request. One that has logged the request in applies even if it
    /// has expired since, or that request would be free of its limits and could earn a new pass.
    pub fn of(target: &ProxyTarget, login: &Login) -> Option<Self> {
        let has_logged_in = matches!(login, Login::ProxyPass(_));
        Pass::signed_in(target).filter(|pass| has_logged_in || !pass.has_expired())
    }

    fn has_expired(&self) -> bool {
        matches!(self, Pass::Viewer(pass) if pass.expires_at < time::now().0)
    }

    pub fn text_for(&self, application: ApplicationId) -> String {
        let Pass::Viewer(ViewerPass { name, url_hash, address, expires_at }) = self else {
            return sign(application, "");
        };
        let name = hex::encode(name);
        let address = hex::encode(address.to_string());
        sign(application, &format!("{name}.{url_hash}.{address}.{expires_at}."))
    }
}

impl ViewerPass {
    pub fn is_for_url(&self, base: &Url) -> bool {
        self.url_hash == hash_of(base)
    }
}

fn hash_of(base: &Url) -> String {
    hex::encode(KEY.password(format!("url {base}").as_bytes()))
}

fn sign(application: ApplicationId, claims: &str) -> String {
    let signature = KEY.password(format!("{application} {claims}").as_bytes());
    format!("{claims}{}", hex::encode(signature))
}

/// Logs in by a pass, if the request is one to the proxy and has a valid pass with a viewer.
pub fn log_in_by_pass(request: &Parts) -> Option<Login> {
    if !request.uri.path_and_query()?.as_str().contains(PASS_PARAMETER) {
        return None;
    }
    match Pass::of(&ProxyTarget::parse(&request.uri).ok()?, &Login::Missing)? {
        Pass::Viewer(pass) => Some(Login::ProxyPass(pass.name)),
        Pass::Anonymous => None,
    }
}

#[cfg(test)]
mod tests {
    use axum::http::Request;

    use super::*;

    const OWN: &str = "/proxy/application_1_0001/api";

    fn pass_of(viewer: Option<&str>) -> Pass {
        Pass::new(viewer, &Url::parse("http://node:1/").unwrap(), [127, 0, 0, 2].into())
    }

    fn expired_pass() -> Pass {
        let Pass::Viewer(pass) = pass_of(Some("ann")) else { panic!("it names no viewer") };
        Pass::Viewer(ViewerPass { expires_at: 1, ..pass })
    }

    fn text_of(pass: &Pass) -> String {
        pass.text_for("application_1_0001".parse().unwrap())
    }

    fn request(path: &str, pass: &str) -> Parts {
        Request::get(format!("{path}?{PASS_PARAMETER}={pass}")).body(()).unwrap().into_parts().0
    }

    #[test]
    fn a_pass_logs_in_only_its_viewer_and_only_at_its_application() {
        let log_in = |path: &str, pass: &str| log_in_by_pass(&request(path, pass));
        let pass = text_of(&pass_of(Some("ann")));
        assert_eq!(log_in(OWN, &pass), Some(Login::ProxyPass("ann".into())));
        for other in ["/proxy/application_1_0002/", "/conf", &format!("{OWN}/../../../conf")] {
            assert_eq!(log_in(other, &pass), None, "{other}");
        }
        let renamed = pass.replacen(&hex::encode("ann"), &hex::encode("bob"), 1);
        let moved = pass.replacen(&hex::encode("127.0.0.2"), &hex::encode("127.0.0.3"), 1);
        let expired = text_of(&expired_pass());
        for invalid in [renamed, moved, expired, text_of(&pass_of(None)), "..".into()] {
            assert_eq!(log_in(OWN, &invalid), None, "{invalid}");
        }
    }

    #[test]
    fn a_pass_that_expires_during_its_request_still_binds_it() {
        let target = ProxyTarget::parse(&request(OWN, &text_of(&expired_pass())).uri).unwrap();
        assert_eq!(Pass::of(&target, &Login::ProxyPass("ann".into())), Some(expired_pass()));
        assert_eq!(Pass::of(&target, &Login::Claimed("ann".into())), None);
    }
}
