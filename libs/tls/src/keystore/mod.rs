//! Reads Java's keystores: JKS, JCEKS and PKCS#12.
//!
//! The first bytes tell the formats apart. The configured type is no guide, because Java loads a
//! PKCS#12 file under the type `jks` too, and `keytool` has written PKCS#12 by default since Java
//! 9.

mod entry;
mod input;
pub(crate) mod jks;
mod pkcs12;
mod protection;
mod serialization;

use std::collections::BTreeMap;
use std::fmt;

use entry::{Entry, ProtectedKey};
pub use entry::{KeystoreError, MAX_ITERATIONS, MAX_STORE_BYTES};
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};

use crate::Password;

/// The format of a keystore's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jks,
    Jceks,
    Pkcs12,
}

impl Format {
    fn of(bytes: &[u8]) -> Result<Self, KeystoreError> {
        const PEM_MARKER: &[u8] = b"-----BEGIN ";
        match bytes {
            [] => Err(KeystoreError::Empty),
            _ if bytes.starts_with(&jks::JKS_MAGIC) => Ok(Format::Jks),
            _ if bytes.starts_with(&jks::JCEKS_MAGIC) => Ok(Format::Jceks),
            [0x30, ..] => Ok(Format::Pkcs12),
            _ if bytes.windows(PEM_MARKER.len()).any(|window| window == PEM_MARKER) => {
                Err(KeystoreError::Pem)
            }
            _ => Err(KeystoreError::UnknownFormat),
        }
    }
}

/// The entries of one keystore, by alias. Keys and secrets are decrypted only when asked for.
pub struct Keystore {
    format: Format,
    entries: BTreeMap<String, Entry>,
    max_iterations: u32,
}

impl Keystore {
    /// Without a password, the checksum of a JKS or JCEKS file is not verified, as in Java.
    pub fn parse(bytes: &[u8], password: Option<&Password>) -> Result<Self, KeystoreError> {
        Keystore::parse_within(bytes, password, MAX_ITERATIONS)
    }

    /// As [`Keystore::parse`], with another limit on the work of deriving keys from passwords.
    pub fn parse_within(
        bytes: &[u8],
        password: Option<&Password>,
        max_iterations: u32,
    ) -> Result<Self, KeystoreError> {
        if bytes.len() > MAX_STORE_BYTES {
            return Err(KeystoreError::TooLarge);
        }
        let format = Format::of(bytes)?;
        let entries = match format {
            Format::Jks | Format::Jceks => jks::read(bytes, password),
            Format::Pkcs12 => pkcs12::read(bytes, password, max_iterations),
        };
        let is_padded =
            password.is_some_and(|password| password.expose().trim() != password.expose());
        match entries {
            Ok(entries) => Ok(Keystore { format, entries, max_iterations }),
            Err(KeystoreError::WrongPassword) if is_padded => Err(KeystoreError::PaddedPassword),
            Err(error) => Err(error),
        }
    }

    pub fn format(&self) -> Format {
        self.format
    }

    pub fn aliases(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The alias and the certificate chain of each private key. A chain is never empty.
    pub fn chains(&self) -> impl Iterator<Item = (&str, &[CertificateDer<'static>])> {
        self.entries.iter().filter_map(|(alias, entry)| match entry {
            Entry::PrivateKey { chain, .. } if !chain.is_empty() => Some((&**alias, &**chain)),
            _ => None,
        })
    }

    /// What Java trusts in a truststore: the certificate entries, and each key's own certificate.
    pub fn trusted(&self) -> impl Iterator<Item = (&str, &CertificateDer<'static>)> {
        self.entries.iter().filter_map(|(alias, entry)| match entry {
            Entry::Certificate(certificate) => Some((&**alias, certificate)),
            Entry::PrivateKey { chain, .. } => Some((&**alias, chain.first()?)),
            Entry::SealedSecret(_) | Entry::Secret(_) => None,
        })
    }

    /// Decrypts a private key. In PKCS#12, the store's password has done that already.
    pub fn private_key(
        &self,
        alias: &str,
        password: &Password,
    ) -> Result<PrivatePkcs8KeyDer<'static>, KeystoreError> {
        let Some(Entry::PrivateKey { key, .. }) = self.entries.get(alias) else {
            return Err(KeystoreError::NoPrivateKey);
        };
        let key = match key {
            ProtectedKey::Decrypted(key) => key.clone(),
            ProtectedKey::Encrypted(key) => {
                protection::decrypt_key(key, password, self.max_iterations)?
            }
        };
        Ok(key.into())
    }

    /// Decrypts a secret, such as one that `hadoop credential create` stored. Java keeps aliases in
    /// lower case.
    pub fn secret(
        &self,
        alias: &str,
        password: &Password,
    ) -> Result<Option<Password>, KeystoreError> {
        let bytes = match self.entries.get(&alias.to_lowercase()) {
            Some(Entry::Secret(bytes)) => bytes.clone(),
            Some(Entry::SealedSecret(sealed)) => {
                protection::unseal(sealed, password, self.max_iterations)?
            }
            _ => return Ok(None),
        };
        Ok(Some(Password::new(String::from_utf8_lossy(&bytes))))
    }
}

impl fmt::Debug for Keystore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {:?}", self.format, self.entries.keys())
    }
}
