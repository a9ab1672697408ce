//! DIGEST-MD5 (RFC 2831), the mechanism by which a client proves that it holds a Hadoop token.
//!
//! The token's identifier is the user name and its password is the secret, both in base64.

mod layer;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
pub use layer::{DigestLayer, Unwrapper, Wrapper};
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;

use super::{Accepted, ClientMechanism, Protection, Protections, SaslError, SecurityLayer};
use crate::random_bytes;

pub const MECHANISM: &str = "DIGEST-MD5";
pub const REALM: &str = "default";
/// Java's words, and then what they mean.
const WRONG_PASSWORD: &str = "Mismatched response. The token has the wrong password";
const NONCE_COUNT: &str = "00000001";

/// The server's side of one exchange: a challenge that is good for one response.
pub struct DigestServer {
    nonce: String,
    protections: Protections,
}

impl DigestServer {
    pub fn new(protections: Protections) -> Self {
        DigestServer { nonce: BASE64.encode(random_bytes::<30>()), protections }
    }

    pub fn challenge(&self) -> Vec<u8> {
        let nonce = &self.nonce;
        let qops = Vec::from_iter(self.protections.iter().map(qop_name)).join(",");
        let mut challenge =
            format!(r#"realm="{REALM}",nonce="{nonce}",qop="{qops}",charset=utf-8"#);
        if self.protections.contains(Protection::Privacy) {
            challenge += &format!(r#",cipher="{}""#, layer::CIPHER);
        }
        (challenge + ",algorithm=md5-sess").into()
    }

    /// Checks a client's response. `look_up` takes the token's identifier, and returns whom it
    /// names and the password that its holder must know.
    pub fn verify<Identity, Password: AsRef<[u8]>, Error: From<SaslError>>(
        self,
        response: &[u8],
        look_up: impl FnOnce(&[u8]) -> Result<(Identity, Password), Error>,
    ) -> Result<Accepted<Identity>, Error> {
        let response = Directives::parse(response)?;
        if response.get("nonce")? != self.nonce || response.get("nc")? != NONCE_COUNT {
            return Err(violation("Mismatched nonce").into());
        }
        let protection = self.chosen_protection(&response)?;
        let username = response.get("username")?;
        let identifier = BASE64.decode(username).map_err(|_| violation("Unreadable username"))?;
        let (identity, password) = look_up(&identifier)?;
        let exchange = Exchange {
            username,
            realm: REALM,
            secret: &BASE64.encode(password),
            nonce: &self.nonce,
            client_nonce: response.get("cnonce")?,
            uri: response.get("digest-uri")?,
            protection,
        };
        if !bool::from(exchange.response().as_bytes().ct_eq(response.get("response")?.as_bytes())) {
            return Err(violation(WRONG_PASSWORD).into());
        }
        let layer = DigestLayer::for_server(&exchange.session_key(), protection);
        Ok(Accepted { identity, outcome: Some(exchange.proof().into()), layer: layer.map(boxed) })
    }

    fn chosen_protection(&self, response: &Directives) -> Result<Protection, SaslError> {
        let qop = response.get("qop").unwrap_or(qop_name(Protection::Authentication));
        let Some(protection) = self.protections.iter().find(|&offered| qop_name(offered) == qop)
        else {
            return Err(violation(&format!("The protection must be {}", self.protections)));
        };
        if protection == Protection::Privacy && response.get("cipher")? != layer::CIPHER {
            return Err(violation(&format!("The cipher must be {}", layer::CIPHER)));
        }
        Ok(protection)
    }
}

/// The client's side of one exchange.
pub struct DigestClient {
    uri: String,
    username: String,
    secret: String,
    protections: Protections,
    /// Present once the challenge has been answered.
    expectation: Option<Expectation>,
}

/// The proof that the server must send, and the security layer that applies if it does.
struct Expectation {
    proof: String,
    layer: Option<DigestLayer>,
}

impl DigestClient {
    /// `uri` is the server's `protocol/serverId`.
    pub fn new(uri: String, username: String, password: &[u8], protections: Protections) -> Self {
        let secret = BASE64.encode(password);
        DigestClient { uri, username, secret, protections, expectation: None }
    }

    pub fn for_token(
        uri: String,
        identifier: &[u8],
        password: &[u8],
        protections: Protections,
    ) -> Self {
        DigestClient::new(uri, BASE64.encode(identifier), password, protections)
    }

    /// As [`ClientMechanism::finish`], for a caller that uses the layer's two directions apart.
    pub fn into_layer(self, outcome: &[u8]) -> Result<Option<DigestLayer>, SaslError> {
        match self.expectation {
            Some(expected) if expected.proof.as_bytes() == outcome => Ok(expected.layer),
            _ => Err(SaslError("The server does not know the token's password".into())),
        }
    }

    fn choose_protection(&self, challenge: &Directives) -> Result<Protection, SaslError> {
        let has = |list: &str, wanted| list.split(',').any(|entry| entry.trim() == wanted);
        let qops = challenge.get("qop").unwrap_or(qop_name(Protection::Authentication));
        let offered = Protection::ALL.into_iter().filter(|&each| has(qops, qop_name(each)));
        let protection = self.protections.choose_among(Protections::new(offered))?;
        if protection == Protection::Privacy && !has(challenge.get("cipher")?, layer::CIPHER) {
            return Err(SaslError(format!("The server does not offer {}", layer::CIPHER)));
        }
        Ok(protection)
    }
}

impl ClientMechanism for DigestClient {
    fn respond(&mut self, challenge: &[u8]) -> Result<Vec<u8>, SaslError> {
        if self.expectation.is_some() {
            return Err(violation("A second challenge"));
        }
        let challenge = Directives::parse(challenge)?;
        let exchange = Exchange {
            username: &self.username,
            realm: challenge.get("realm")?,
            secret: &self.secret,
            nonce: challenge.get("nonce")?,
            client_nonce: &BASE64.encode(random_bytes::<30>()),
            uri: &self.uri,
            protection: self.choose_protection(&challenge)?,
        };
        let Exchange { username, realm, nonce, client_nonce, uri, protection, .. } = exchange;
        let mut response = format!(
            "charset=utf-8,username=\"{username}\",realm=\"{realm}\",nonce=\"{nonce}\",\
             nc={NONCE_COUNT},cnonce=\"{client_nonce}\",digest-uri=\"{uri}\",maxbuf=65536,\
             response={},qop={}",
            exchange.response(),
            qop_name(protection)
        );
        if protection == Protection::Privacy {
            response += &format!(r#",cipher="{}""#, layer::CIPHER);
        }
        let layer = DigestLayer::for_client(&exchange.session_key(), protection);
        self.expectation = Some(Expectation { proof: exchange.proof(), layer });
        Ok(response.into())
    }

    fn finish(
        self: Box<Self>,
        outcome: &[u8],
    ) -> Result<Option<Box<dyn SecurityLayer>>, SaslError> {
        Ok(self.into_layer(outcome)?.map(boxed))
    }
}

fn boxed(layer: DigestLayer) -> Box<dyn SecurityLayer> {
    Box::new(layer)
}

/// The value of the `qop` directive.
fn qop_name(protection: Protection) -> &'static str {
    match protection {
        Protection::Authentication => "auth",
        Protection::Integrity => "auth-int",
        Protection::Privacy => "auth-conf",
    }
}

/// The values that both sides hash.
struct Exchange<'a> {
    username: &'a str,
    realm: &'a str,
    secret: &'a str,
    nonce: &'a str,
    client_nonce: &'a str,
    uri: &'a str,
    protection: Protection,
}

impl Exchange<'_> {
    /// The client's proof that it knows the secret.
    fn response(&self) -> String {
        self.digest("AUTHENTICATE")
    }

    /// The server's proof that it knows the secret.
    fn proof(&self) -> String {
        format!("rspauth={}", self.digest(""))
    }

    /// What the RFC calls H(A1).
    fn session_key(&self) -> [u8; 16] {
        let Exchange { username, realm, secret, nonce, client_nonce, .. } = self;
        let secret = Md5::digest(format!("{username}:{realm}:{secret}"));
        let nonces = format!(":{nonce}:{client_nonce}");
        Md5::new().chain_update(secret).chain_update(nonces).finalize().into()
    }

    fn digest(&self, method: &str) -> String {
        let Exchange { nonce, client_nonce, uri, protection, .. } = *self;
        let session = hex::encode(self.session_key());
        let suffix = match protection {
            Protection::Authentication => "",
            Protection::Integrity | Protection::Privacy => ":00000000000000000000000000000000",
        };
        let request = hex::encode(Md5::digest(format!("{method}:{uri}{suffix}")));
        let qop = qop_name(protection);
        let all = format!("{session}:{nonce}:{NONCE_COUNT}:{client_nonce}:{qop}:{request}");
        hex::encode(Md5::digest(all))
    }
}

/// `name=value` and `name="value"` pairs, separated by commas.
///
/// Backslash escapes are not undone: every value in Hadoop's exchange is base64 or a fixed word.
struct Directives<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Directives<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self, SaslError> {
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

    fn get(&self, wanted: &str) -> Result<&'a str, SaslError> {
        let found = self.0.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|&(_, value)| value).ok_or_else(|| violation(&format!("Missing {wanted}")))
    }
}

fn violation(what: &str) -> SaslError {
    SaslError(format!("DIGEST-MD5: digest response format violation. {what}."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn knows_password(identifier: &[u8]) -> Result<(Vec<u8>, &'static str), SaslError> {
        Ok((identifier.to_vec(), "password"))
    }

    fn client(password: &[u8], protection: Protection) -> DigestClient {
        let protections = Protections::only(protection);
        DigestClient::for_token("/default".into(), b"identifier", password, protections)
    }

    fn server() -> DigestServer {
        DigestServer::new(Protections::default())
    }

    fn refusal(server: DigestServer, response: &[u8]) -> SaslError {
        server.verify(response, knows_password).err().unwrap()
    }

    #[test]
    fn digests_match_the_example_of_rfc_2831() {
        let exchange = Exchange {
            username: "chris",
            realm: "elwood.innosoft.com",
            secret: "secret",
            nonce: "OA6MG9tEQGm2hh",
            client_nonce: "OA6MHXh6VqTrRk",
            uri: "imap/elwood.innosoft.com",
            protection: Protection::Authentication,
        };
        assert_eq!(exchange.response(), "d388dad90d4bbd760a152321f2143af7");
        assert_eq!(exchange.proof(), "rspauth=ea40f60335c427b5527b84dbabcdfffd");
    }

    #[test]
    fn both_sides_agree_on_each_protection() {
        for protection in Protection::ALL {
            let server = DigestServer::new(Protections::new(Protection::ALL).unwrap());
            let mut client = client(b"password", protection);
            let response = client.respond(&server.challenge()).unwrap();
            let accepted = server.verify(&response, knows_password).unwrap();
            assert_eq!(accepted.identity, b"identifier");
            let layer = client.into_layer(&accepted.outcome.unwrap()).unwrap();
            assert_eq!(layer.is_none(), protection == Protection::Authentication);
            assert_eq!(layer.is_none(), accepted.layer.is_none());
            if let Some((mut client, mut server)) = layer.zip(accepted.layer) {
                assert_eq!(server.unwrap(&client.wrap(b"call").unwrap()).unwrap(), b"call");
                assert_eq!(client.unwrap(&server.wrap(b"reply").unwrap()).unwrap(), b"reply");
            }
        }
    }

    #[test]
    fn a_wrong_password_fails_on_both_sides() {
        let server = server();
        let mut client = client(b"guess", Protection::Authentication);
        let response = client.respond(&server.challenge()).unwrap();
        assert_eq!(refusal(server, &response), violation(WRONG_PASSWORD));
        assert!(client.into_layer(b"rspauth=0").is_err());
    }

    #[test]
    fn a_recorded_response_cannot_be_replayed() {
        let mut client = client(b"password", Protection::Authentication);
        let recorded = client.respond(&server().challenge()).unwrap();
        assert_eq!(refusal(server(), &recorded), violation("Mismatched nonce"));
    }

    #[test]
    fn neither_side_accepts_a_weaker_protection_than_it_requires() {
        assert!(client(b"password", Protection::Privacy).respond(&server().challenge()).is_err());

        let server = DigestServer::new(Protections::only(Protection::Privacy));
        let weakened = String::from_utf8(server.challenge()).unwrap().replace("auth-conf", "auth");
        let response = client(b"password", Protection::Authentication).respond(weakened.as_bytes());
        assert_eq!(
            refusal(server, &response.unwrap()),
            violation("The protection must be privacy")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn invented_responses_are_refused(response in r#"((username|nc|cnonce|response|.)=?"?.{0,4}"?,?){0,8}"#) {
            let server = server();
            let response = format!("nonce=\"{}\",{response}", server.nonce);
            prop_assert!(server.verify(response.as_bytes(), knows_password).is_err());
        }
    }
}
