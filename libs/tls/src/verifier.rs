//! Decides whether a server's certificate is accepted.
//!
//! rustls checks chains and signatures. Its own verifier would refuse two things that Java accepts
//! and Hadoop sites rely on: a host name in the common name only, and a self-signed certificate
//! that is marked as an authority and is itself in the truststore.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};
use serde::{Deserialize, Serialize};

use crate::CertificateSummary;
use crate::provider::provider;
use crate::stores::Trust;

static ALGORITHMS: LazyLock<WebPkiSupportedAlgorithms> =
    LazyLock::new(|| provider().signature_verification_algorithms);

/// Which servers must have a certificate for the name under which they are reached. The chain is
/// checked in any case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostCheck {
    #[default]
    All,
    ExceptLocalhost,
    None,
}

impl HostCheck {
    fn applies_to(self, host: &str) -> bool {
        const LOCAL: [&str; 4] = ["localhost", "localhost.localdomain", "127.0.0.1", "::1"];
        match self {
            HostCheck::All => true,
            HostCheck::ExceptLocalhost => !LOCAL.iter().any(|name| name.eq_ignore_ascii_case(host)),
            HostCheck::None => false,
        }
    }
}

/// The rules for one client's servers.
#[derive(Clone, Debug)]
pub(crate) struct Verifier {
    pub trust: Arc<Trust>,
    pub host_check: HostCheck,
    /// Present if the server is an ApplicationMaster.
    pub application: Option<ExpectedApplication>,
}

/// The application whose certificate, from the ResourceManager's authority, a server may present.
#[derive(Clone, Debug)]
pub(crate) struct ExpectedApplication {
    pub id: String,
    pub authority: Arc<Trust>,
}

impl ExpectedApplication {
    /// Such a certificate has expired on purpose, so it is checked as of its own date.
    fn is_issuer_of(&self, certificate: &ParsedCertificate, summary: &CertificateSummary) -> bool {
        let issued = summary.not_before.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let issued = UnixTime::since_unix_epoch(issued);
        let roots = &self.authority.roots;
        verify_server_cert_signed_by_trust_anchor(certificate, roots, &[], issued, ALGORITHMS.all)
            .is_ok()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        let summary = CertificateSummary::of(own).ok_or(CertificateError::BadEncoding)?;
        if let Some(application) = &self.application
            && application.is_issuer_of(&parsed, &summary)
        {
            return match summary.common_name.as_ref() == Some(&application.id) {
                true => Ok(ServerCertVerified::assertion()),
                false => Err(Error::General(format!(
                    "the server has the certificate of {}, not that of {}",
                    summary.subject, application.id
                ))),
            };
        }

        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(now.as_secs());
        if !(self.trust.certificates.contains(own) && summary.is_valid_at(time)) {
            let roots = &self.trust.roots;
            let all = ALGORITHMS.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, all)?;
        }
        let host = server_name.to_str();
        let has_common_name_only = summary.dns_names.is_empty() && summary.is_for_host(&host);
        if self.host_check.applies_to(&host) && !has_common_name_only {
            verify_server_name(&parsed, server_name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &ALGORITHMS)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &ALGORITHMS)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        ALGORITHMS.supported_schemes()
    }
}
