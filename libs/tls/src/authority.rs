//! The ResourceManager's certificate authority, for
//! `yarn.resourcemanager.application-https.policy`.
//!
//! Each ApplicationMaster (AM) gets a keystore with a certificate for its application id, and a
//! truststore with the authority's certificate. The web proxy accepts that certificate from that
//! application only, and presents the authority's own as a client certificate.
//!
//! As in Hadoop's `ProxyCA`, an AM's certificate has expired when it is issued. Only the proxy
//! overlooks that, so one AM cannot use its certificate as a client of another.

use std::fmt;
use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::sign::CertifiedKey;
use time::{Duration, OffsetDateTime};

use crate::keystore::jks;
use crate::provider::provider;
use crate::stores::Trust;
use crate::verifier::ExpectedApplication;
use crate::{Password, TlsClient, TlsError};

/// The stored form is this byte, the certificate's length in two bytes, the certificate, and the
/// private key in PKCS#8.
const STORED_VERSION: u8 = 1;

/// Dates are set back by this much, so that they have passed on every host.
const CLOCK_MARGIN: Duration = Duration::days(1);
/// Nothing replaces the authority, so it must outlast the cluster.
const LIFETIME: Duration = Duration::days(100 * 365);

/// Issues the certificates of ApplicationMasters. Its keys are ECDSA with P-256.
pub struct CertificateAuthority {
    certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
    identity: Arc<CertifiedKey>,
    trust: Arc<Trust>,
}

/// The two JKS files for one ApplicationMaster, and their passwords.
pub struct AmStores {
    pub keystore: Vec<u8>,
    pub keystore_password: Password,
    pub truststore: Vec<u8>,
    pub truststore_password: Password,
}

impl AmStores {
    /// The secrets to add to the AM's credentials, under the names that NodeManagers look for.
    pub fn into_secrets(self) -> [(&'static str, Vec<u8>); 4] {
        [
            ("yarn.application.am.keystore", self.keystore),
            ("yarn.application.am.keystore.password", self.keystore_password.expose().into()),
            ("yarn.application.am.truststore", self.truststore),
            ("yarn.application.am.truststore.password", self.truststore_password.expose().into()),
        ]
    }
}

impl CertificateAuthority {
    /// A new authority, with a random key and name.
    pub fn generate() -> Result<Self, TlsError> {
        let key = KeyPair::generate().map_err(failed)?;
        let mut parameters =
            named(DnType::OrganizationalUnitName, &format!("YARN-{}", random_hex()?));
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.not_before = OffsetDateTime::now_utc() - CLOCK_MARGIN;
        parameters.not_after = parameters.not_before + LIFETIME;
        let certificate = parameters.self_signed(&key).map_err(failed)?;
        CertificateAuthority::from_parts(certificate.der(), &key.serialize_der())
    }

    /// The versioned form for the ResourceManager's store. It holds the private key in the clear.
    pub fn to_stored(&self) -> Vec<u8> {
        let length = (self.certificate.len() as u16).to_be_bytes();
        let key = self.issuer.key().serialize_der();
        [&[STORED_VERSION][..], &length, &self.certificate, &key].concat()
    }

    /// The inverse of [`CertificateAuthority::to_stored`].
    pub fn from_stored(stored: &[u8]) -> Result<Self, TlsError> {
        let cut_short = || failed("its stored form is cut short");
        let (&[version, high, low], rest) = stored.split_first_chunk().ok_or_else(cut_short)?;
        if version != STORED_VERSION {
            return Err(failed(format!("its stored form has the unknown version {version}")));
        }
        let length = u16::from_be_bytes([high, low]).into();
        let (certificate, key) = rest.split_at_checked(length).ok_or_else(cut_short)?;
        CertificateAuthority::from_parts(certificate, key)
    }

    fn from_parts(certificate: &[u8], key: &[u8]) -> Result<Self, TlsError> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).map_err(failed)?;
        let unit = parsed.subject().iter_organizational_unit().next();
        let unit = unit.and_then(|unit| unit.as_str().ok());
        let parameters =
            named(DnType::OrganizationalUnitName, unit.ok_or_else(|| failed("it has no name"))?);

        let certificate = CertificateDer::from(certificate.to_vec());
        let key = PrivateKeyDer::from(PrivatePkcs8KeyDer::from(key.to_vec()));
        let issuer = Issuer::new(parameters, KeyPair::try_from(&key).map_err(failed)?);
        let chain = vec![certificate.clone()];
        let trust = Arc::new(Trust::of(chain.clone()));
        let identity = CertifiedKey::from_der(chain, key, &provider()).map_err(failed)?;
        Ok(CertificateAuthority { certificate, issuer, identity: Arc::new(identity), trust })
    }

    /// Makes a key, a certificate and both stores for an AM of this application.
    pub fn issue(&self, application_id: &str) -> Result<AmStores, TlsError> {
        let key = KeyPair::generate().map_err(failed)?;
        let mut parameters = named(DnType::CommonName, application_id);
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.use_authority_key_identifier_extension = true;
        parameters.not_before = OffsetDateTime::now_utc() - CLOCK_MARGIN;
        parameters.not_after = parameters.not_before;
        let certificate = parameters.signed_by(&key, &self.issuer).map_err(failed)?;

        let keystore_password = Password::new(random_hex()?);
        let truststore_password = Password::new(random_hex()?);
        let chain: [&[u8]; 2] = [certificate.der(), &self.certificate];
        let keystore =
            jks::write_keystore("server", &key.serialize_der(), &chain, &keystore_password);
        Ok(AmStores {
            keystore: keystore.map_err(failed)?,
            keystore_password,
            truststore: jks::write_truststore("client", &self.certificate, &truststore_password),
            truststore_password,
        })
    }

    /// The proxy's client for one application. An AM that has a certificate from elsewhere is
    /// judged by the rules of `others`. This reads no file.
    pub fn proxy_client(
        &self,
        application_id: &str,
        others: &TlsClient,
    ) -> Result<TlsClient, TlsError> {
        let expected = ExpectedApplication {
            id: application_id.to_owned(),
            authority: Arc::clone(&self.trust),
        };
        others.for_application(expected, Arc::clone(&self.identity))
    }
}

impl fmt::Debug for CertificateAuthority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CertificateAuthority").finish_non_exhaustive()
    }
}

/// Parameters whose subject has just this one attribute.
pub(crate) fn named(attribute: DnType, value: &str) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(attribute, value);
    parameters
}

fn random_hex() -> Result<String, TlsError> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(failed)?;
    Ok(hex::encode(bytes))
}

fn failed(cause: impl fmt::Display) -> TlsError {
    TlsError::Authority(cause.to_string())
}
