//! The value of the `hadoop.auth` cookie, as Hadoop's `AuthToken` and `Signer` write it.
//!
//! Daemons that share a secret accept each other's cookies, whether they are Apache's or ours.

use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub(super) const NAME: &str = "hadoop.auth";
const SIGNATURE_MARK: &str = "&s=";

/// What a cookie says of its holder. Times are milliseconds since the epoch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Session {
    /// The short name.
    pub user: String,
    pub principal: String,
    /// The type of the authentication handler that issued it, such as `kerberos`.
    pub kind: String,
    /// When it expires unless a request renews it.
    pub inactive_at: Option<u64>,
    pub expires_at: u64,
}

/// Why a cookie is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidCookie {
    #[error("The cookie's signature is not valid; it is forged, or was signed with another secret")]
    Signature,
    #[error("The cookie is signed, but malformed")]
    Malformed,
    #[error("The cookie of {0} has expired")]
    Expired(String),
    #[error("The cookie of {0} was not issued for a Kerberos ticket")]
    NotKerberos(String),
}

/// Signs and verifies cookies with one secret.
pub struct Signer {
    keyed: Hmac<Sha256>,
}

impl Signer {
    pub fn new(secret: &[u8]) -> Self {
        Signer { keyed: Hmac::new_from_slice(secret).expect("HMAC takes a key of any length") }
    }

    /// Returns `None` if a name has a character that would end its field or the cookie.
    pub fn sign(&self, session: &Session) -> Option<String> {
        let Session { user, principal, kind, inactive_at, expires_at } = session;
        let is_reserved = |character: char| character.is_control() || "&;\"\\".contains(character);
        if [user, principal, kind].iter().any(|text| text.is_empty() || text.contains(is_reserved))
        {
            return None;
        }
        let inactive = inactive_at.map(|time| format!("i={time}&")).unwrap_or_default();
        let fields = format!("u={user}&p={principal}&t={kind}&{inactive}e={expires_at}");
        let signature = self.keyed.clone().chain_update(&fields).finalize().into_bytes();
        Some(format!("{fields}{SIGNATURE_MARK}{}", STANDARD.encode(signature)))
    }

    /// Nothing in the value is parsed before its signature has been checked.
    pub fn verify(&self, value: &str, now_ms: u64) -> Result<Session, InvalidCookie> {
        let (fields, signature) =
            value.rsplit_once(SIGNATURE_MARK).ok_or(InvalidCookie::Signature)?;
        let signature = STANDARD.decode(signature).map_err(|_| InvalidCookie::Signature)?;
        let expected = self.keyed.clone().chain_update(fields);
        expected.verify_slice(&signature).map_err(|_| InvalidCookie::Signature)?;
        let session = parse(fields).ok_or(InvalidCookie::Malformed)?;
        if now_ms > session.expires_at || session.inactive_at.is_some_and(|time| now_ms > time) {
            return Err(InvalidCookie::Expired(session.user));
        }
        Ok(session)
    }
}

fn parse(fields: &str) -> Option<Session> {
    let field = |name: &str| {
        let mut parts = fields.split('&');
        parts.find_map(|part| part.strip_prefix(name)).filter(|value| !value.is_empty())
    };
    Some(Session {
        user: field("u=")?.to_owned(),
        principal: field("p=")?.to_owned(),
        kind: field("t=")?.to_owned(),
        inactive_at: field("i=").map(str::parse).transpose().ok()?,
        expires_at: field("e=")?.parse().ok()?,
    })
}

/// The values of a request's `hadoop.auth` cookies, without their quotes.
pub(super) fn values_in(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(header::COOKIE).iter();
    let cookies = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let cookies = cookies.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
    cookies.filter(|(name, _)| *name == NAME).map(|(_, value)| value.trim_matches('"'))
}

/// The secret that Hadoop's `FileSignerSecretProvider` takes from a file's content.
///
/// Sites often fill the file with random bytes, but Java reads it as UTF-8, and so replaces every
/// malformed sequence. It differs from Rust in taking an encoded surrogate for a single one.
pub(super) fn secret_in(content: &[u8]) -> Vec<u8> {
    let mut secret = Vec::new();
    let mut rest = content;
    while let Some(chunk) = rest.utf8_chunks().next() {
        secret.extend(chunk.valid().as_bytes());
        rest = &rest[chunk.valid().len()..];
        let malformed_bytes = match rest {
            [] => break,
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
            [0xed, 0xa0..=0xbf, ..] => 2,
            _ => chunk.invalid().len(),
        };
        secret.extend("\u{fffd}".as_bytes());
        rest = &rest[malformed_bytes..];
    }
    secret
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// From Apache YARN 3.5.0, whose secret file held `secret` and a line break.
    const APACHES: &str = "u=alice&p=alice@EXAMPLE.COM&t=kerberos-dt&e=1798916352339\
                           &s=AC92fJ+HAnbdL00MDKwQFQ14LOltIztWOPa5UCM6eaA=";
    const EXPIRES_AT: u64 = 1_798_916_352_339;

    #[test]
    fn a_cookie_is_the_same_as_apaches() {
        let signer = Signer::new(&secret_in(b"secret\n"));
        let session = signer.verify(APACHES, EXPIRES_AT).unwrap();
        assert_eq!(session.user, "alice");
        assert_eq!(signer.sign(&session).unwrap(), APACHES);
        let expired = Err(InvalidCookie::Expired("alice".into()));
        assert_eq!(signer.verify(APACHES, EXPIRES_AT + 1), expired);
        assert_eq!(Signer::new(b"secret").verify(APACHES, 0), Err(InvalidCookie::Signature));

        let idle = signer.sign(&Session { inactive_at: Some(5), ..session }).unwrap();
        assert!(idle.contains("&t=kerberos-dt&i=5&e=") && signer.verify(&idle, 5).is_ok());
        assert_eq!(signer.verify(&idle, 6), expired);
    }

    #[test]
    fn a_binary_secret_is_read_as_java_reads_it() {
        let secret = secret_in(b"a\xed\xa0\x80b\xed\xa0c\xe2\x82d\xff\xc0\x80\xf0\x9f\x98");
        assert_eq!(secret, "a?b?c?d????".replace('?', "\u{fffd}").as_bytes());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_name_is_read_back_as_another(
            user in "(u=|e=|s=|&|;|=|a|李){0,4}",
            principal in "(u=|t=|&s=|@|a){0,4}",
            inactive_at: Option<u64>,
            expires_at: u64,
        ) {
            let signer = Signer::new(b"key");
            let session =
                Session { user, principal, kind: "kerberos".into(), inactive_at, expires_at };
            if let Some(value) = signer.sign(&session) {
                prop_assert_eq!(signer.verify(&value, 0), Ok(session));
            }
        }

        #[test]
        fn any_change_breaks_the_signature(
            start in 0..APACHES.len(),
            cut in 0..4usize,
            text in ".{0,3}",
        ) {
            let mut changed = APACHES.to_owned();
            changed.replace_range(start..APACHES.len().min(start + cut), &text);
            let verdict = Signer::new(b"secret\n").verify(&changed, 0);
            prop_assert_eq!(verdict.is_ok(), changed == APACHES);
        }

        #[test]
        fn any_content_gives_a_secret_that_is_text(content: Vec<u8>) {
            let secret = String::from_utf8(secret_in(&content)).unwrap();
            prop_assert_eq!(secret.is_empty(), content.is_empty());
        }
    }
}
