//! Keystores and truststores on disk, and the keys and certificates that TLS takes from them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::RootCertStore;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::keystore::{Keystore, KeystoreError, MAX_STORE_BYTES};
use crate::{CertificateSummary, Password, TlsError, ec_key};

/// A store's file, with the password that opens it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreFile {
    pub path: PathBuf,
    pub password: Option<Password>,
}

/// A store that holds this side's private key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeystoreFile {
    pub store: StoreFile,
    /// Absent if the key has the store's password.
    pub key_password: Option<Password>,
}

/// A private key and its certificate chain, for a library that takes only PEM.
#[derive(Debug)]
pub struct PemIdentity {
    pub chain: String,
    pub key: Password,
}

impl StoreFile {
    /// Reads and parses the file. Blocking.
    pub fn open(&self) -> Result<Keystore, TlsError> {
        let bytes = read(&self.path)
            .map_err(|cause| TlsError::Unreadable { path: self.path.clone(), cause })?;
        Keystore::parse(&bytes, self.password.as_ref()).map_err(|cause| self.error(cause))
    }

    pub fn error(&self, cause: KeystoreError) -> TlsError {
        TlsError::Store { path: self.path.clone(), cause }
    }

    /// The trusted certificates, for a library that takes only PEM. Blocking.
    pub fn trusted_as_pem(&self) -> Result<String, TlsError> {
        Ok(certificates_as_pem(&self.trust()?.certificates))
    }

    pub(crate) fn trust(&self) -> Result<Trust, TlsError> {
        let store = self.open()?;
        let trust =
            Trust::of(store.trusted().map(|(_, certificate)| certificate.clone()).collect());
        if trust.roots.is_empty() {
            return Err(self.error(KeystoreError::NoCertificate));
        }
        Ok(trust)
    }
}

impl KeystoreFile {
    /// Blocking.
    pub fn identity_as_pem(&self) -> Result<PemIdentity, TlsError> {
        let identity = self.identity()?;
        Ok(PemIdentity {
            chain: certificates_as_pem(&identity.certified.cert),
            key: Password::new(pem("PRIVATE KEY", identity.key.secret_der())),
        })
    }

    pub(crate) fn identity(&self) -> Result<Identity, TlsError> {
        let password = self.key_password.clone().or_else(|| self.store.password.clone());
        Identity::of(&self.store.open()?, &password.unwrap_or_default())
            .map_err(|cause| self.store.error(cause))
    }
}

/// A private key with its certificate chain.
pub(crate) struct Identity {
    key: PrivateKeyDer<'static>,
    pub certified: Arc<CertifiedKey>,
}

impl Identity {
    /// Of several keys, this takes the first by alias whose certificate is valid now.
    fn of(store: &Keystore, password: &Password) -> Result<Self, KeystoreError> {
        let is_valid = |chain: &[CertificateDer]| {
            CertificateSummary::of(&chain[0]).is_some_and(|own| own.is_valid_at(SystemTime::now()))
        };
        let chosen = store.chains().min_by_key(|(_, chain)| !is_valid(chain));
        let (alias, chain) = chosen.ok_or(KeystoreError::NoPrivateKey)?;
        let (_, own) = x509_parser::parse_x509_certificate(&chain[0])
            .map_err(|_| KeystoreError::Damaged("a certificate is malformed"))?;
        let key = store.private_key(alias, password)?;
        let completed = ec_key::with_public_key(key.secret_pkcs8_der(), own.public_key());
        let key = PrivateKeyDer::Pkcs8(completed.map_or(key, Into::into));
        let signer =
            any_supported_type(&key).map_err(|_| KeystoreError::UnsupportedKey(alias.into()))?;

        // rustls has this check too, but fails on the version 1 certificates that Java serves.
        if signer.public_key().is_some_and(|public| *public != *own.public_key().raw) {
            return Err(KeystoreError::MismatchedKey(alias.into()));
        }
        Ok(Identity { key, certified: Arc::new(CertifiedKey::new(chain.to_vec(), signer)) })
    }
}

/// The certificates that one side trusts.
#[derive(Debug)]
pub(crate) struct Trust {
    pub certificates: Vec<CertificateDer<'static>>,
    pub roots: Arc<RootCertStore>,
}

impl Trust {
    pub fn of(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates.iter().cloned());
        Trust { certificates, roots: Arc::new(roots) }
    }

    /// A host without any roots trusts nobody, which shows only when a connection is made.
    pub fn of_system() -> Self {
        Trust::of(rustls_native_certs::load_native_certs().certs)
    }
}

pub(crate) fn summarize(certificates: &[CertificateDer]) -> Vec<CertificateSummary> {
    certificates.iter().filter_map(|certificate| CertificateSummary::of(certificate)).collect()
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a named pipe would wait for a writer.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_STORE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn certificates_as_pem(certificates: &[CertificateDer]) -> String {
    certificates.iter().map(|certificate| pem("CERTIFICATE", certificate)).collect()
}

fn pem(label: &str, der: &[u8]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let lines: String =
        der.chunks(BYTES_PER_LINE).map(|line| STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
