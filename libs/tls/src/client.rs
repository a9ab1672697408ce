//! The TLS configuration of a client.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConfig;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde::{Deserialize, Serialize};
use tokio_rustls::TlsConnector;

use crate::provider::provider;
use crate::reload::Reloading;
use crate::stores::{Trust, summarize};
use crate::verifier::{ExpectedApplication, Verifier};
use crate::{CertificateSummary, HostCheck, KeystoreFile, StoreFile, TlsError, Version};

/// What a [`TlsClient`] is built from. The default trusts the system's roots.
#[derive(Clone, Debug)]
pub struct ClientOptions {
    /// Without one, the system's roots are trusted.
    pub truststore: Option<StoreFile>,
    /// The key for servers that ask for a client certificate.
    pub keystore: Option<KeystoreFile>,
    pub host_check: HostCheck,
    pub versions: Vec<Version>,
    /// How often the stores are checked for changes, if at all.
    pub reload_interval: Option<Duration>,
}

impl Default for ClientOptions {
    fn default() -> Self {
        ClientOptions {
            truststore: None,
            keystore: None,
            host_check: HostCheck::All,
            versions: Version::ALL.to_vec(),
            reload_interval: None,
        }
    }
}

/// Whom a client trusts, without any file or secret, so that it can go to a process of another
/// user. The default trusts the system's roots.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClientTrust {
    /// In DER. Absent for the system's roots.
    certificates: Option<Vec<Vec<u8>>>,
    host_check: HostCheck,
    versions: Vec<Version>,
}

impl Default for ClientTrust {
    fn default() -> Self {
        ClientTrust {
            certificates: None,
            host_check: HostCheck::All,
            versions: Version::ALL.to_vec(),
        }
    }
}

impl ClientTrust {
    /// Reads the truststore. Blocking.
    pub fn of(options: &ClientOptions) -> Result<Self, TlsError> {
        let trust = options.truststore.as_ref().map(StoreFile::trust).transpose()?;
        Ok(ClientTrust {
            certificates: trust
                .map(|trust| trust.certificates.iter().map(|der| der.to_vec()).collect()),
            host_check: options.host_check,
            versions: options.versions.clone(),
        })
    }

    /// A client that has no certificate of its own, and reloads nothing. Blocking.
    pub fn client(&self) -> Result<TlsClient, TlsError> {
        let trust = match &self.certificates {
            Some(certificates) => Trust::of(certificates.iter().cloned().map(Into::into).collect()),
            None => Trust::of_system(),
        };
        let verifier =
            Verifier { trust: Arc::new(trust), host_check: self.host_check, application: None };
        Ok(TlsClient(Reloading::fixed(build(verifier, None, &self.versions)?)))
    }
}

/// The TLS configuration of a client, which follows its stores. Clones share it.
#[derive(Clone)]
pub struct TlsClient(Reloading<Loaded>);

struct Loaded {
    config: Arc<ClientConfig>,
    verifier: Verifier,
    versions: Vec<Version>,
    chain: Vec<CertificateSummary>,
}

impl TlsClient {
    /// Reads the stores. Blocking.
    pub fn new(options: ClientOptions) -> Result<Self, TlsError> {
        let keystore = options.keystore.iter().map(|keystore| &keystore.store);
        let paths = keystore.chain(&options.truststore).map(|store| store.path.clone()).collect();
        Reloading::start(paths, options.reload_interval, move || load(&options)).map(TlsClient)
    }

    /// The current configuration. Ask again for each connection.
    pub fn config(&self) -> Arc<ClientConfig> {
        Arc::clone(&self.0.current().config)
    }

    /// A connector with the current configuration. Ask again for each connection.
    pub fn connector(&self) -> TlsConnector {
        self.config().into()
    }

    /// The certificates that are trusted.
    pub fn trusted(&self) -> Vec<CertificateSummary> {
        summarize(&self.0.current().verifier.trust.certificates)
    }

    /// The client's own certificate and its issuers, if it has a keystore.
    pub fn chain(&self) -> Vec<CertificateSummary> {
        self.0.current().chain.clone()
    }

    /// A client that also accepts this application's certificate, and presents `identity`. It has
    /// its own session cache, so that no session with another application is resumed unchecked.
    pub(crate) fn for_application(
        &self,
        application: ExpectedApplication,
        identity: Arc<CertifiedKey>,
    ) -> Result<Self, TlsError> {
        let current = self.0.current();
        let verifier = Verifier { application: Some(application), ..current.verifier.clone() };
        Ok(TlsClient(Reloading::fixed(build(verifier, Some(identity), &current.versions)?)))
    }
}

impl fmt::Debug for TlsClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TlsClient").finish_non_exhaustive()
    }
}

fn load(options: &ClientOptions) -> Result<Loaded, TlsError> {
    let trust = match &options.truststore {
        Some(store) => store.trust()?,
        None => Trust::of_system(),
    };
    let identity = options.keystore.as_ref().map(KeystoreFile::identity).transpose()?;
    let verifier =
        Verifier { trust: Arc::new(trust), host_check: options.host_check, application: None };
    build(verifier, identity.map(|identity| identity.certified), &options.versions)
}

fn build(
    verifier: Verifier,
    identity: Option<Arc<CertifiedKey>>,
    versions: &[Version],
) -> Result<Loaded, TlsError> {
    let allowed: Vec<_> = versions.iter().map(|version| version.to_rustls()).collect();
    let builder = ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_protocol_versions(&allowed)
        .map_err(|_| TlsError::Settings("no protocol is allowed; allow TLSv1.2 or TLSv1.3".into()))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier.clone()));
    let chain = identity.as_ref().map(|identity| summarize(&identity.cert)).unwrap_or_default();
    let config = match identity {
        Some(identity) => {
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
        }
        None => builder.with_no_client_auth(),
    };
    Ok(Loaded { config: Arc::new(config), verifier, versions: versions.to_vec(), chain })
}
