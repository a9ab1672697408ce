//! The master keys with which the ResourceManager signs tokens, and NodeManagers verify them.

use std::fmt;

use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use spinnery_security::random_bytes;

use crate::wire;

/// The secret half of a token: the HMAC-SHA1 of its identifier.
pub type Password = [u8; 20];

/// A secret with which the ResourceManager signs one kind of token.
#[derive(Clone)]
pub struct MasterKey {
    id: i32,
    secret: Vec<u8>,
    /// Keyed once and cloned for each token, which halves the hashing.
    mac: Hmac<Sha1>,
}

impl MasterKey {
    pub fn new(id: i32, secret: &[u8]) -> Self {
        let mac = Hmac::new_from_slice(secret).expect("HMAC takes a key of any length");
        MasterKey { id, secret: secret.to_vec(), mac }
    }

    /// A fresh key. Its id is random too, so that tokens from before a restart match no key.
    pub fn generate() -> Self {
        Self::new(i32::from_le_bytes(random_bytes()), &random_bytes::<32>())
    }

    /// A fresh key with the next id.
    pub fn successor(&self) -> Self {
        Self::new(self.id.wrapping_add(1), &random_bytes::<32>())
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn password(&self, identifier: &[u8]) -> Password {
        self.mac.clone().chain_update(identifier).finalize().into_bytes().into()
    }

    /// Whether this key signed the token. The comparison takes constant time.
    pub fn signed(&self, token: &wire::Token) -> bool {
        self.mac.clone().chain_update(token.identifier()).verify_slice(token.password()).is_ok()
    }
}

impl fmt::Debug for MasterKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasterKey").field("id", &self.id).finish_non_exhaustive()
    }
}

impl From<&MasterKey> for wire::MasterKey {
    fn from(key: &MasterKey) -> Self {
        Self { key_id: Some(key.id), bytes: Some(key.secret.clone()), ..Default::default() }
    }
}

impl wire::MasterKey {
    pub fn decode(&self) -> MasterKey {
        MasterKey::new(self.key_id(), self.bytes())
    }
}

/// The newest key and, while it is still accepted, the one before it.
#[derive(Clone, Debug)]
pub struct KeyRing {
    newest: MasterKey,
    older: Option<MasterKey>,
}

impl KeyRing {
    pub fn new(key: MasterKey) -> Self {
        KeyRing { newest: key, older: None }
    }

    /// Makes `key` the newest, unless it is already.
    pub fn roll(&mut self, key: MasterKey) {
        if key.id != self.newest.id {
            self.older = Some(std::mem::replace(&mut self.newest, key));
        }
    }

    pub fn retire_older(&mut self) {
        self.older = None;
    }

    pub fn newest(&self) -> &MasterKey {
        &self.newest
    }

    pub fn oldest(&self) -> &MasterKey {
        self.older.as_ref().unwrap_or(&self.newest)
    }

    pub fn find(&self, id: i32) -> Option<&MasterKey> {
        [&self.newest, self.oldest()].into_iter().find(|key| key.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_are_hmac_sha1() {
        // RFC 2202, test case 2.
        let password = MasterKey::new(1, b"Jefe").password(b"what do ya want for nothing?");
        assert_eq!(hex::encode(password), "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79");
    }

    #[test]
    fn a_ring_accepts_a_key_until_it_is_retired() {
        let first = MasterKey::generate();
        let mut ring = KeyRing::new(first.clone());
        ring.roll(first.successor());
        ring.roll(ring.newest().clone());
        assert_eq!(ring.oldest().id(), first.id());
        assert!(ring.find(first.id()).is_some());
        ring.retire_older();
        assert!(ring.find(first.id()).is_none());
        assert_eq!(ring.oldest().id(), ring.newest().id());
    }
}
