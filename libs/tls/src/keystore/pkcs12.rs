//! PKCS#12, which the `p12-keystore` crate decodes and decrypts.

use std::collections::BTreeMap;

use p12_keystore::error::Error;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, Pkcs12ImportPolicy, Pkcs12Limits};

use super::entry::{Entry, KeystoreError, ProtectedKey};
use crate::Password;

pub(super) fn read(
    bytes: &[u8],
    password: Option<&Password>,
    max_iterations: u32,
) -> Result<BTreeMap<String, Entry>, KeystoreError> {
    // Java cannot read scrypt either, and its parameters could ask for gigabytes.
    let limits = Pkcs12Limits::default().max_kdf_cost(max_iterations.into()).allow_scrypt(false);
    let text = password.map_or("", Password::expose);
    let store = KeyStore::from_pkcs12_with_limits(bytes, text, Pkcs12ImportPolicy::Strict, &limits);
    let store = store.map_err(|error| match error {
        Error::MacError(_) if password.is_none() => KeystoreError::NeedsPassword,
        Error::MacError(_) => KeystoreError::WrongPassword,
        other => KeystoreError::Pkcs12(other.to_string()),
    })?;
    Ok(store.entries().map(|(alias, entry)| (alias.clone(), convert(entry))).collect())
}

fn convert(entry: &KeyStoreEntry) -> Entry {
    let der = |certificate: &Certificate| certificate.as_der().to_vec().into();
    match entry {
        KeyStoreEntry::PrivateKeyChain(chain) => Entry::PrivateKey {
            key: ProtectedKey::Decrypted(chain.key().as_der().to_vec()),
            chain: chain.certs().iter().map(der).collect(),
        },
        KeyStoreEntry::Certificate(certificate) => Entry::Certificate(der(certificate)),
        KeyStoreEntry::Secret(secret) => Entry::Secret(secret.key().to_vec()),
    }
}
