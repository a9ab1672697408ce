//! Fetches, renews and cancels the delegation tokens of one HDFS.

use std::collections::btree_map::Entry;
use std::io;

use spinnery_conf::file_systems::{KmsUrl, NameNodes};
use spinnery_protocol::field;
use spinnery_protocol::security::Credentials;
use spinnery_protocol::wire::Token;

use super::{Hdfs, login, wire, zone};
use crate::tokens;

impl Hdfs {
    /// Adds a token of this file system and one of its KMS, unless `credentials` has them already.
    pub fn add_delegation_tokens(
        &self,
        renewer: &str,
        credentials: &mut Credentials,
    ) -> io::Result<()> {
        let use_ip = self.settings.security.token_services_use_ip;
        let service = match &self.name_nodes {
            NameNodes::Single(address) => tokens::new_service(address, use_ip)?,
            NameNodes::Service(service) => service.token_service(),
        };
        if let Entry::Vacant(entry) = credentials.tokens.entry(service) {
            let request = wire::GetDelegationTokenRequest {
                renewer: Some(renewer.to_owned()),
                ..Default::default()
            };
            if let Some(token) = self.call(&request)?.token.as_ref() {
                let service = Some(entry.key().clone());
                entry.insert(Token { service, ..token.into() });
            }
        }
        // Other kinds of key provider have no tokens.
        match zone::key_provider(self)?.filter(|provider| provider.starts_with(KmsUrl::PREFIX)) {
            Some(provider) => zone::kms(self, provider)?.add_token(renewer, use_ip, credentials),
            None => Ok(()),
        }
    }

    /// Whether the NameNode says that this is its KMS.
    pub fn has_kms(&self, url: &KmsUrl) -> io::Result<bool> {
        Ok(zone::key_provider(self)?.is_some_and(|provider| url.is_part_of(provider)))
    }

    /// Returns the token's new expiry, in milliseconds since 1970.
    pub fn renew_token(&self, token: &Token) -> io::Result<i64> {
        let request =
            wire::RenewDelegationTokenRequest { token: field(token), ..Default::default() };
        Ok(self.call(&request)?.new_expiry_time().cast_signed())
    }

    /// A NameNode cancels a token without checking its password. A job's own server could claim to
    /// have renewed another's token, and pass the cancellation on, so only trusted ones get this.
    pub fn cancel_token(&self, token: &Token) -> io::Result<()> {
        if !self.is_trusted {
            return Err(login::not_trusted(&self.name_nodes, "so its tokens are left to expire"));
        }
        let request =
            wire::CancelDelegationTokenRequest { token: field(token), ..Default::default() };
        self.call(&request).map(drop)
    }
}
