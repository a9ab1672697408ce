//! Issues, renews and clears the cookie that spares a caller a ticket for each request.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use axum::http::{HeaderMap, HeaderValue, header};
use spinnery_conf::security::web::CookieSettings;
use spinnery_security::kerberos::Principal;
use spinnery_security::random_bytes;
use tracing::{info, warn};

use super::Login;
use super::cookie::{self, InvalidCookie, Session, Signer};

/// The types of Hadoop's Kerberos handlers, without and with delegation tokens. Either issues a
/// cookie only for a ticket.
const KERBEROS: &str = "kerberos";
const KERBEROS_WITH_TOKENS: &str = "kerberos-dt";
const MAX_SECRET_BYTES: u64 = 1 << 20;
/// Whoever has one cookie can find a shorter secret by trying them all.
const MIN_STRONG_SECRET_BYTES: usize = 16;

/// The cookies of one web port. It keeps no state: all that it needs is in each cookie.
pub struct Sessions {
    signer: Signer,
    settings: CookieSettings,
    kind: &'static str,
    uses_https: bool,
}

impl Sessions {
    /// Blocking.
    pub fn new(settings: CookieSettings, accepts_tokens: bool, uses_https: bool) -> Self {
        let in_file = settings.secret_file.as_deref().and_then(|path| {
            let report = |error| {
                info!(path = %path.display(), %error, "cookies are signed with a random secret");
            };
            read_secret(path).map_err(report).ok()
        });
        Sessions {
            signer: Signer::new(&in_file.unwrap_or_else(|| random_bytes::<32>().into())),
            settings,
            kind: if accepts_tokens { KERBEROS_WITH_TOKENS } else { KERBEROS },
            uses_https,
        }
    }

    /// Sets the cookie of a caller whose ticket has been accepted.
    pub fn begin(&self, user: &str, principal: &Principal, reply_headers: &mut HeaderMap) {
        let session = Session {
            user: user.to_owned(),
            principal: principal.to_string(),
            kind: self.kind.to_owned(),
            inactive_at: self.settings.max_inactive.map(from_now),
            expires_at: from_now(self.settings.validity),
        };
        self.set(&session, reply_headers);
    }

    /// Logs in by a request's cookie, if it has one. An invalid one is cleared.
    pub fn resume(
        &self,
        headers: &HeaderMap,
        reply_headers: &mut HeaderMap,
    ) -> Option<Result<Login, InvalidCookie>> {
        let value = cookie::values_in(headers).find(|value| !value.is_empty())?;
        let login = self.verify(value, reply_headers);
        if login.is_err() {
            self.set_header("", 0, reply_headers);
        }
        Some(login)
    }

    fn verify(&self, value: &str, reply_headers: &mut HeaderMap) -> Result<Login, InvalidCookie> {
        let mut session = self.signer.verify(value, from_now(Duration::ZERO))?;
        // A daemon with simple authentication and the same secret signs any name that it is given.
        if ![KERBEROS, KERBEROS_WITH_TOKENS].contains(&session.kind.as_str()) {
            return Err(InvalidCookie::NotKerberos(session.user));
        }
        let principal = session.principal.parse().map_err(|_| InvalidCookie::Malformed)?;
        if let Some(max_inactive) = self.settings.max_inactive {
            session.inactive_at = Some(from_now(max_inactive));
            self.set(&session, reply_headers);
        }
        Ok(Login::Kerberos { user: session.user, principal })
    }

    /// A caller whose name cannot be in a cookie gets none, and so sends a ticket each time.
    fn set(&self, session: &Session, reply_headers: &mut HeaderMap) {
        if let Some(value) = self.signer.sign(session) {
            self.set_header(&format!("\"{value}\""), session.expires_at, reply_headers);
        }
    }

    /// Writes the attributes in the order of `AuthenticationFilter.createAuthCookie`.
    fn set_header(&self, value: &str, expires_at: u64, reply_headers: &mut HeaderMap) {
        let mut text = format!("{}={value}; Path={}", cookie::NAME, self.settings.path);
        if let Some(domain) = &self.settings.domain {
            let _ = write!(text, "; Domain={domain}");
        }
        if self.settings.is_persistent {
            let time = i64::try_from(expires_at).ok();
            let time = time.and_then(|time| jiff::Timestamp::from_millisecond(time).ok());
            let date = time.unwrap_or(jiff::Timestamp::MAX).strftime("%a, %d-%b-%Y %H:%M:%S GMT");
            let _ = write!(text, "; Expires={date}");
        }
        if self.uses_https {
            text += "; Secure";
        }
        text += "; HttpOnly";
        if let Ok(mut value) = HeaderValue::try_from(text) {
            value.set_sensitive(true);
            reply_headers.insert(header::SET_COOKIE, value);
        }
    }
}

/// The time after `delay`, in milliseconds since the epoch. It fits Java's `long`.
fn from_now(delay: Duration) -> u64 {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.saturating_add(delay).as_millis().min(i64::MAX as u128) as u64
}

fn read_secret(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mode = file.metadata()?.mode();
    let mut content = Vec::new();
    file.take(MAX_SECRET_BYTES + 1).read_to_end(&mut content)?;
    if content.trim_ascii().is_empty() || content.len() as u64 > MAX_SECRET_BYTES {
        return Err(io::Error::other("the file is empty, or longer than 1 MiB"));
    }
    let path = path.display();
    if mode & 0o004 != 0 {
        warn!(%path, "any job can read the cookies' secret, and so act as anyone; run chmod o-r");
    }
    if content.len() < MIN_STRONG_SECRET_BYTES {
        warn!(%path, "the cookies' secret is short enough to guess; write 32 random characters");
    }
    Ok(cookie::secret_in(&content))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sessions(secret: &str, change: impl FnOnce(&mut CookieSettings)) -> Sessions {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, secret).unwrap();
        let mut settings = CookieSettings {
            secret_file: Some(file.path().to_owned()),
            validity: Duration::from_hours(1),
            max_inactive: None,
            domain: None,
            path: "/".into(),
            is_persistent: false,
        };
        change(&mut settings);
        Sessions::new(settings, false, true)
    }

    /// The `Set-Cookie` header after a login, and the request headers that return it.
    fn log_in(sessions: &Sessions) -> (String, HeaderMap) {
        let mut reply = HeaderMap::new();
        sessions.begin("ann", &"ann@R".parse().unwrap(), &mut reply);
        let set = reply[header::SET_COOKIE].to_str().unwrap().to_owned();
        let returned = set.split(';').next().unwrap().parse().unwrap();
        (set, HeaderMap::from_iter([(header::COOKIE, returned)]))
    }

    #[test]
    fn only_a_file_with_content_gives_two_daemons_one_secret() {
        for (secret, is_shared) in [("a secret of some length", true), ("", false), ("\n", false)] {
            let (_, request) = log_in(&sessions(secret, |_| {}));
            let mut reply = HeaderMap::new();
            let login = sessions(secret, |_| {}).resume(&request, &mut reply).unwrap();
            assert_eq!(login.is_ok(), is_shared, "{secret:?}");
            let cleared = reply.get(header::SET_COOKIE).map(|value| value.to_str().unwrap());
            assert_eq!(cleared, (!is_shared).then_some("hadoop.auth=; Path=/; Secure; HttpOnly"));
        }
    }

    #[test]
    fn the_cookie_has_the_sites_attributes_and_each_request_renews_it() {
        let sessions = sessions("", |settings| {
            settings.domain = Some("example.com".into());
            settings.is_persistent = true;
            settings.max_inactive = Some(Duration::from_mins(5));
        });
        let (set, request) = log_in(&sessions);
        let form = concat!(
            r#"^hadoop.auth="u=ann&p=ann@R&t=kerberos&i=\d{13}&e=\d{13}&s=\S{44}"; Path=/; "#,
            r"Domain=example.com; Expires=\w{3}, \d\d-\w{3}-\d{4} [\d:]{8} GMT; Secure; HttpOnly$",
        );
        let form = regex_lite::Regex::new(form).unwrap();
        assert!(form.is_match(&set), "{set}");
        let mut reply = HeaderMap::new();
        assert!(sessions.resume(&request, &mut reply).unwrap().is_ok());
        assert!(form.is_match(reply[header::SET_COOKIE].to_str().unwrap()));
    }
}
