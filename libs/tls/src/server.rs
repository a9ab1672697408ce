//! The TLS configuration of a port.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::crypto::{CryptoProvider, ring};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::SingleCertAndKey;
use rustls::{ServerConfig, SupportedCipherSuite, SupportedProtocolVersion};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsAcceptor;
use tracing::warn;

use crate::provider::provider;
use crate::reload::Reloading;
use crate::stores::summarize;
use crate::{CertificateSummary, KeystoreFile, StoreFile, TlsError};

/// A version of TLS that rustls implements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Version {
    Tls12,
    Tls13,
}

impl Version {
    pub const ALL: [Version; 2] = [Version::Tls12, Version::Tls13];

    /// Java's name for it.
    pub fn name(self) -> &'static str {
        match self {
            Version::Tls12 => "TLSv1.2",
            Version::Tls13 => "TLSv1.3",
        }
    }

    pub(crate) fn to_rustls(self) -> &'static SupportedProtocolVersion {
        match self {
            Version::Tls12 => &rustls::version::TLS12,
            Version::Tls13 => &rustls::version::TLS13,
        }
    }
}

/// Java's names for the cipher suites that rustls implements.
pub fn cipher_suite_names() -> Vec<String> {
    ring::ALL_CIPHER_SUITES.iter().map(java_name).collect()
}

fn java_name(suite: &SupportedCipherSuite) -> String {
    suite.suite().as_str().unwrap_or_default().replace("TLS13_", "TLS_")
}

/// What a [`TlsServer`] is built from.
#[derive(Clone, Debug)]
pub struct ServerOptions {
    pub keystore: KeystoreFile,
    /// If present, every client must have a certificate that this store trusts.
    pub client_truststore: Option<StoreFile>,
    pub versions: Vec<Version>,
    /// Some of [`cipher_suite_names`].
    pub cipher_suites: Vec<String>,
    /// How often the stores are checked for changes, if at all.
    pub reload_interval: Option<Duration>,
}

/// The TLS configuration of a port, which follows its stores. Clones share it.
#[derive(Clone)]
pub struct TlsServer(Reloading<Loaded>);

struct Loaded {
    config: Arc<ServerConfig>,
    chain: Vec<CertificateSummary>,
}

impl TlsServer {
    /// Reads the stores. Blocking.
    pub fn new(options: ServerOptions) -> Result<Self, TlsError> {
        let stores = [&options.keystore.store].into_iter().chain(&options.client_truststore);
        let paths = stores.map(|store| store.path.clone()).collect();
        Reloading::start(paths, options.reload_interval, move || load(&options)).map(TlsServer)
    }

    /// The current configuration. Ask again for each connection.
    pub fn config(&self) -> Arc<ServerConfig> {
        Arc::clone(&self.0.current().config)
    }

    /// An acceptor with the current configuration. Ask again for each connection.
    pub fn acceptor(&self) -> TlsAcceptor {
        self.config().into()
    }

    /// The certificates that are being served, with the server's own first.
    pub fn chain(&self) -> Vec<CertificateSummary> {
        self.0.current().chain.clone()
    }
}

impl fmt::Debug for TlsServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsServer").finish_non_exhaustive()
    }
}

fn load(options: &ServerOptions) -> Result<Loaded, TlsError> {
    let certified = options.keystore.identity()?.certified;
    let chain = summarize(&certified.cert);
    if chain.first().is_some_and(|own| !own.is_valid_at(SystemTime::now())) {
        let path = options.keystore.store.path.display();
        warn!("{path}: the certificate has expired or is not valid yet; clients will refuse it");
    }

    let versions: Vec<_> = options.versions.iter().map(|version| version.to_rustls()).collect();
    let mut provider = provider();
    provider.cipher_suites.retain(|suite| {
        options.cipher_suites.contains(&java_name(suite))
            && versions.contains(&suite.version())
            && suite.usable_for_signature_algorithm(certified.key.algorithm())
    });
    // A version without a suite must not be offered, or clients that prefer it would fail.
    let has_suite = |version: &&SupportedProtocolVersion| {
        provider.cipher_suites.iter().any(|suite| suite.version() == *version)
    };
    let versions: Vec<_> = versions.into_iter().filter(has_suite).collect();
    let provider: Arc<CryptoProvider> = Arc::new(provider);
    let builder = ServerConfig::builder_with_provider(Arc::clone(&provider))
        .with_protocol_versions(&versions)
        .map_err(|_| no_cipher_suite())?;

    let builder = match &options.client_truststore {
        None => builder.with_no_client_auth(),
        Some(store) => {
            let verifier =
                WebPkiClientVerifier::builder_with_provider(store.trust()?.roots, provider);
            let verifier =
                verifier.build().map_err(|error| TlsError::Settings(error.to_string()))?;
            builder.with_client_cert_verifier(verifier)
        }
    };
    let config = builder.with_cert_resolver(Arc::new(SingleCertAndKey::from(certified)));
    Ok(Loaded { config: Arc::new(config), chain })
}

fn no_cipher_suite() -> TlsError {
    TlsError::Settings(format!(
        "no allowed cipher suite fits the allowed protocols and the server's key; allow some of {}",
        cipher_suite_names().join(", ")
    ))
}
