//! A client of Hadoop's key management server (KMS): it has files' keys decrypted, and fetches,
//! renews and cancels delegation tokens.

mod http;
mod session;

use std::collections::btree_map::Entry;
use std::io::{self, ErrorKind};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use hyper::Method;
use serde_json::{Value, json};
use spinnery_conf::file_systems::{KmsSettings, KmsUrl, TrustedServices};
use spinnery_protocol::security::{Credentials, token_text};
use spinnery_protocol::wire::Token;

use self::http::Endpoint;
use self::session::{Login, Operation, escaped};
use crate::caller::{Caller, CredentialFailure, reworded};
use crate::tokens::{self, KMS_KIND};
use crate::unsupported;

/// A file's key, as the NameNode stores it.
pub struct EncryptedKey<'a> {
    pub zone_key_name: &'a str,
    pub zone_key_version: &'a str,
    pub iv: &'a [u8],
    pub material: &'a [u8],
}

/// A client of one KMS, which may have several hosts.
pub struct Kms<'a> {
    settings: &'a KmsSettings,
    url: KmsUrl,
    caller: &'a Caller,
}

impl<'a> Kms<'a> {
    pub fn new(settings: &'a KmsSettings, provider: &str, caller: &'a Caller) -> io::Result<Self> {
        let url = KmsUrl::parse(provider).ok_or_else(|| {
            unsupported(format!(
                "the key provider {provider:.200} is not a KMS such as kms://https@host:9600/kms"
            ))
        })?;
        Ok(Kms { settings, url, caller })
    }

    /// The KMS that has issued a token. Older clients name it by address only, and mean the site's.
    pub fn of_token(
        settings: &'a KmsSettings,
        token: &Token,
        caller: &'a Caller,
    ) -> io::Result<Self> {
        let named = Some(token.service()).filter(|service| service.starts_with(KmsUrl::PREFIX));
        let provider = named.or(settings.provider.as_deref()).ok_or_else(|| {
            unsupported(format!("the token names no KMS; set {}", KmsSettings::PROVIDER_KEY))
        })?;
        Kms::new(settings, provider, caller)
    }

    pub fn url(&self) -> &KmsUrl {
        &self.url
    }

    /// The refusal to send it a Kerberos ticket. A ticket is for a host, not a port, so a job that
    /// listens there could use it at that host's web ports.
    pub fn not_trusted(&self) -> io::Error {
        unsupported(format!(
            "the site's files do not name the KMS {:.500}; if it can be trusted, add it to {}",
            self.url.text,
            TrustedServices::KEY
        ))
    }

    pub fn decrypt(&self, key: &EncryptedKey) -> io::Result<Vec<u8>> {
        let body = json!({
            "name": key.zone_key_name,
            "iv": BASE64.encode(key.iv),
            "material": BASE64.encode(key.material),
        });
        let resource = format!("keyversion/{}/_eek?eek_op=decrypt", escaped(key.zone_key_version));
        let reply = self.call(&Operation { method: Method::POST, resource, body: Some(body) })?;
        let material = reply["material"].as_str();
        let key = material.and_then(|text| token_text::decode_base64(text.as_bytes()));
        key.ok_or_else(|| self.lacks("key"))
    }

    /// Adds a token under the alias that Hadoop's clients use, unless `credentials` has one there.
    pub fn add_token(
        &self,
        renewer: &str,
        use_ip: bool,
        credentials: &mut Credentials,
    ) -> io::Result<()> {
        let alias = match self.settings.provider {
            Some(_) => tokens::new_service(&self.address_of(&self.url.hosts[0]), use_ip)?,
            None => self.url.text.clone(),
        };
        let Entry::Vacant(entry) = credentials.tokens.entry(alias) else { return Ok(()) };
        let resource = format!("?op=GETDELEGATIONTOKEN&renewer={}", escaped(renewer));
        let reply = self.call(&Operation { method: Method::GET, resource, body: None })?;
        let token = reply["Token"]["urlString"].as_str();
        let token = token.and_then(|text| token_text::decode(text.as_bytes()).ok());
        let token = token.ok_or_else(|| self.lacks("token"))?;
        entry.insert(Token { service: Some(self.url.text.clone()), ..token });
        Ok(())
    }

    /// Returns the token's new expiry, in milliseconds since 1970.
    pub fn renew_token(&self, token: &Token) -> io::Result<i64> {
        let reply = self.change_token("RENEWDELEGATIONTOKEN", token)?;
        reply["long"].as_i64().ok_or_else(|| self.lacks("expiry"))
    }

    pub fn cancel_token(&self, token: &Token) -> io::Result<()> {
        self.change_token("CANCELDELEGATIONTOKEN", token).map(drop)
    }

    fn change_token(&self, operation: &str, token: &Token) -> io::Result<Value> {
        let resource = format!("?op={operation}&token={}", token_text::encode(token));
        self.call(&Operation { method: Method::PUT, resource, body: None })
    }

    /// Tries each host once, from a random one on, until one answers or refuses.
    fn call(&self, operation: &Operation) -> io::Result<Value> {
        let login = self.login()?;
        let [first] = spinnery_security::random_bytes();
        let hosts = self.url.hosts.iter().cycle().skip(first.into()).take(self.url.hosts.len());
        let mut causes = Vec::new();
        for host in hosts {
            let endpoint = Endpoint { settings: self.settings, url: &self.url, host };
            match session::call(&endpoint, &login, operation) {
                Ok(reply) => return Ok(reply),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    let message = format!("the KMS at {} refuses: {error}", self.address_of(host));
                    return Err(reworded(&error, message));
                }
                Err(error) => causes.push(format!("{}: {error}", self.address_of(host))),
            }
        }
        Err(io::Error::other(format!("the call to the KMS failed ({})", causes.join("; "))))
    }

    fn login(&self) -> io::Result<Login<'a>> {
        Ok(match self.caller {
            Caller::User(name) => Login::User { name, missing_token: None },
            Caller::Kerberos { initiator, proxied_user } => {
                Login::Kerberos { initiator, proxied_user: proxied_user.as_deref() }
            }
            Caller::Tokens { user, credentials } => {
                let services = self.token_services();
                match tokens::select(credentials, KMS_KIND, &services) {
                    Some(token) => Login::Token(token_text::encode(token)),
                    None => {
                        let message = tokens::lacks(credentials, KMS_KIND, &services[..1]);
                        Login::User { name: user, missing_token: Some(CredentialFailure(message)) }
                    }
                }
            }
        })
    }

    /// The services that this KMS's tokens may have. The usual one is first.
    fn token_services(&self) -> Vec<String> {
        let mut services = vec![self.url.text.clone()];
        for host in &self.url.hosts {
            services.push(self.url.text_for(host));
            // A host that does not resolve is reported if it is called.
            services.extend(tokens::services_of(&self.address_of(host)).unwrap_or_default());
        }
        services
    }

    fn address_of(&self, host: &str) -> String {
        format!("{host}:{}", self.url.port)
    }

    fn lacks(&self, what: &str) -> io::Error {
        let message = format!("the reply of the KMS {} has no {what}", self.url.text);
        io::Error::new(ErrorKind::InvalidData, message)
    }
}
