//! SASL DIGEST-MD5 (RFC 2831) as Hadoop uses it. A token's identifier is the user name and its
//! password the secret, both in base64. RPC only authenticates; a DataNode may also require privacy.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::privacy::{self, Unwrapper, Wrapper};
use super::random_bytes;
use crate::{Exception, ExceptionClass};

pub const MECHANISM: &str = "DIGEST-MD5";
pub const REALM: &str = "default";
const NONCE_COUNT: &str = "00000001";
const AUTHENTICATE_ONLY: &str = "auth";
const PRIVACY: &str = "auth-conf";

/// The server's side: one challenge, good for one response.
pub struct Challenge {
    nonce: String,
}

impl Challenge {
    pub fn random() -> Self {
        Challenge { nonce: BASE64.encode(random_bytes::<30>()) }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let nonce = &self.nonce;
        format!(r#"realm="{REALM}",nonce="{nonce}",qop="auth",charset=utf-8,algorithm=md5-sess"#)
            .into()
    }

    /// Checks a client's response against the password that `look_up` gives for its identifier.
    /// Returns what `look_up` found, and the proof that the server knows the password too.
    pub fn verify<T, P: AsRef<[u8]>>(
        self,
        response: &[u8],
        look_up: impl FnOnce(&[u8]) -> Result<(T, P), Exception>,
    ) -> Result<(T, Vec<u8>), Exception> {
        let response = Directives::parse(response)?;
        if response.get("nonce")? != self.nonce || response.get("nc")? != NONCE_COUNT {
            return Err(violation("Mismatched nonce"));
        }
        if response.get("qop").is_ok_and(|qop| qop != AUTHENTICATE_ONLY) {
            return Err(violation("Only qop=auth is offered"));
        }
        let username = response.get("username")?;
        let identifier = BASE64.decode(username).map_err(|_| violation("Unreadable username"))?;
        let (found, password) = look_up(&identifier)?;
        let exchange = Exchange {
            username,
            realm: REALM,
            password: password.as_ref(),
            nonce: &self.nonce,
            client_nonce: response.get("cnonce")?,
            uri: response.get("digest-uri")?,
            qop: AUTHENTICATE_ONLY,
        };
        if !bool::from(exchange.response().as_bytes().ct_eq(response.get("response")?.as_bytes())) {
            return Err(violation("Mismatched response"));
        }
        Ok((found, exchange.proof().into()))
    }
}

/// The client's side: its response to a challenge, and the proof that it expects back.
pub struct Answer {
    pub response: Vec<u8>,
    pub expected_proof: Vec<u8>,
}

impl Answer {
    pub fn to(
        challenge: &[u8],
        uri: &str,
        identifier: &[u8],
        password: &[u8],
    ) -> Result<Self, Exception> {
        let challenge = Directives::parse(challenge)?;
        let username = BASE64.encode(identifier);
        Ok(Answer::with_qop(&challenge, uri, &username, password, AUTHENTICATE_ONLY)?.0)
    }

    /// An answer that chooses encryption, and the two ciphers for the messages that follow it.
    pub fn with_privacy(
        challenge: &[u8],
        uri: &str,
        username: &str,
        password: &[u8],
    ) -> Result<(Self, Wrapper, Unwrapper), Exception> {
        let challenge = Directives::parse(challenge)?;
        for (directive, wanted) in [("qop", PRIVACY), ("cipher", privacy::CIPHER)] {
            let offered = challenge.get(directive)?;
            if !offered.split(',').any(|choice| choice.trim() == wanted) {
                let message = format!("The server offers {directive} {offered}, without {wanted}");
                return Err(ExceptionClass::SASL.with(message));
            }
        }
        let (mut answer, key) = Answer::with_qop(&challenge, uri, username, password, PRIVACY)?;
        answer.response.extend(format!(",cipher=\"{}\"", privacy::CIPHER).bytes());
        let (wrapper, unwrapper) = privacy::for_client(&key);
        Ok((answer, wrapper, unwrapper))
    }

    /// Also returns the session key.
    fn with_qop(
        challenge: &Directives,
        uri: &str,
        username: &str,
        password: &[u8],
        qop: &str,
    ) -> Result<(Self, [u8; 16]), Exception> {
        let exchange = Exchange {
            username,
            realm: challenge.get("realm")?,
            password,
            nonce: challenge.get("nonce")?,
            client_nonce: &BASE64.encode(random_bytes::<30>()),
            uri,
            qop,
        };
        let Exchange { realm, nonce, client_nonce, .. } = exchange;
        let response = format!(
            "charset=utf-8,username=\"{username}\",realm=\"{realm}\",nonce=\"{nonce}\",\
             nc={NONCE_COUNT},cnonce=\"{client_nonce}\",digest-uri=\"{uri}\",maxbuf=65536,\
             response={},qop={qop}",
            exchange.response()
        );
        let answer = Answer { response: response.into(), expected_proof: exchange.proof().into() };
        Ok((answer, exchange.session_key(&BASE64.encode(password))))
    }
}

/// Everything that both sides hash.
struct Exchange<'a> {
    username: &'a str,
    realm: &'a str,
    password: &'a [u8],
    nonce: &'a str,
    client_nonce: &'a str,
    uri: &'a str,
    /// The quality of protection.
    qop: &'a str,
}

impl Exchange<'_> {
    fn response(&self) -> String {
        self.digest(&BASE64.encode(self.password), "AUTHENTICATE")
    }

    fn proof(&self) -> String {
        format!("rspauth={}", self.digest(&BASE64.encode(self.password), ""))
    }

    /// What the RFC calls H(A1).
    fn session_key(&self, secret: &str) -> [u8; 16] {
        let Exchange { username, realm, nonce, client_nonce, .. } = self;
        let secret = Md5::digest(format!("{username}:{realm}:{secret}"));
        let nonces = format!(":{nonce}:{client_nonce}");
        Md5::new().chain_update(secret).chain_update(nonces).finalize().into()
    }

    fn digest(&self, secret: &str, method: &str) -> String {
        let Exchange { nonce, client_nonce, uri, qop, .. } = self;
        let session = hex::encode(self.session_key(secret));
        let suffix = if *qop == PRIVACY { ":00000000000000000000000000000000" } else { "" };
        let request = hex::encode(Md5::digest(format!("{method}:{uri}{suffix}")));
        let all = format!("{session}:{nonce}:{NONCE_COUNT}:{client_nonce}:{qop}:{request}");
        hex::encode(Md5::digest(all))
    }
}

/// `name=value` and `name="value"` pairs, separated by commas.
///
/// Backslash escapes are not undone: every value in Hadoop's exchange is base64 or a fixed word.
struct Directives<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Directives<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, Exception> {
        let mut rest = str::from_utf8(bytes).map_err(|_| violation("Not UTF-8"))?.trim();
        let mut directives = Vec::new();
        while !rest.is_empty() {
            let (name, tail) = rest.split_once('=').ok_or_else(|| violation("Missing ="))?;
            let (value, tail) = match tail.strip_prefix('"') {
                Some(quoted) => {
                    quoted.split_once('"').ok_or_else(|| violation("Unclosed quote"))?
                }
                None => tail.split_once(',').unwrap_or((tail, "")),
            };
            directives.push((name.trim(), value));
            rest = tail.trim_start_matches([',', ' ']);
        }
        Ok(Directives(directives))
    }

    fn get(&self, wanted: &str) -> Result<&'a str, Exception> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|&(_, value)| value).ok_or_else(|| violation(&format!("Missing {wanted}")))
    }
}

fn violation(what: &str) -> Exception {
    ExceptionClass::SASL.with(format_args!("DIGEST-MD5: digest response format violation. {what}."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn knows_password(identifier: &[u8]) -> Result<(Vec<u8>, &'static str), Exception> {
        Ok((identifier.to_vec(), "password"))
    }

    fn answer(challenge: &Challenge, password: &[u8]) -> Answer {
        Answer::to(&challenge.to_bytes(), "/default", b"identifier", password).unwrap()
    }

    #[test]
    fn digests_match_the_example_of_rfc_2831() {
        let exchange = Exchange {
            username: "chris",
            realm: "elwood.innosoft.com",
            password: b"",
            nonce: "OA6MG9tEQGm2hh",
            client_nonce: "OA6MHXh6VqTrRk",
            uri: "imap/elwood.innosoft.com",
            qop: AUTHENTICATE_ONLY,
        };
        assert_eq!(exchange.digest("secret", "AUTHENTICATE"), "d388dad90d4bbd760a152321f2143af7");
        assert_eq!(exchange.digest("secret", ""), "ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn only_the_right_password_passes() {
        let challenge = Challenge::random();
        let right = answer(&challenge, b"password");
        let verdict = challenge.verify(&right.response, knows_password);
        assert_eq!(verdict, Ok((b"identifier".to_vec(), right.expected_proof)));

        let challenge = Challenge::random();
        let wrong = answer(&challenge, b"guess");
        let verdict = challenge.verify(&wrong.response, knows_password);
        assert_eq!(verdict, Err(violation("Mismatched response")));
    }

    #[test]
    fn a_recorded_response_cannot_be_replayed() {
        let recorded = answer(&Challenge::random(), b"password");
        let verdict = Challenge::random().verify(&recorded.response, knows_password);
        assert_eq!(verdict, Err(violation("Mismatched nonce")));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn made_up_responses_are_refused(response in r#"((username|nc|cnonce|response|.)=?"?.{0,4}"?,?){0,8}"#) {
            let challenge = Challenge::random();
            let response = format!("nonce=\"{}\",{response}", challenge.nonce);
            prop_assert!(challenge.verify(response.as_bytes(), knows_password).is_err());
        }
    }
}
