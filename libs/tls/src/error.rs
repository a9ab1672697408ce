//! Why TLS cannot be set up, and why a handshake failed.

use std::io;
use std::path::PathBuf;

use rustls::{AlertDescription, CertificateError};

use crate::keystore::KeystoreError;

/// Why TLS cannot be set up. Each message has the cause, then the remedy.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("{}: cannot be read: {cause}; check the path, and that this user may read it", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Store { path: PathBuf, cause: KeystoreError },
    /// The settings are incomplete, or allow no connection.
    #[error("{0}")]
    Settings(String),
    #[error("the certificate authority for ApplicationMasters failed: {0}")]
    Authority(String),
}

/// An error of a TLS connection as text, with a remedy if its cause is a well-known one.
pub fn explain(error: &io::Error) -> String {
    let cause = error.get_ref().and_then(|inner| inner.downcast_ref::<rustls::Error>());
    match cause.and_then(remedy) {
        Some(remedy) => format!("{error}; {remedy}"),
        None => error.to_string(),
    }
}

fn remedy(error: &rustls::Error) -> Option<&'static str> {
    use AlertDescription::{BadCertificate, CertificateRequired, CertificateUnknown, UnknownCA};
    use CertificateError::{
        Expired, ExpiredContext, NotValidForName, NotValidForNameContext, NotValidYet,
        NotValidYetContext, UnknownIssuer,
    };
    use rustls::Error;

    Some(match error {
        Error::InvalidCertificate(UnknownIssuer) => {
            "add the certificate of the peer's issuer to the truststore"
        }
        Error::InvalidCertificate(Expired | ExpiredContext { .. }) => {
            "renew the peer's certificate"
        }
        Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => {
            "compare the clocks of both hosts"
        }
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "use a name that the certificate has, or issue one with this name"
        }
        // A self-signed certificate from OpenSSL ends here if it is not trusted, since it is a CA's.
        Error::InvalidCertificate(_) => {
            "the peer needs an X.509 version 3 certificate, signed with SHA-256 or better, and one \
             that is self-signed must be in the truststore"
        }
        Error::NoCertificatesPresented | Error::AlertReceived(CertificateRequired) => {
            "the server requires a client certificate"
        }
        Error::AlertReceived(UnknownCA | BadCertificate | CertificateUnknown) => {
            "the peer refused this side's certificate, so check the peer's truststore"
        }
        Error::InvalidMessage(_) => "the peer may be speaking plain HTTP",
        Error::PeerIncompatible(_) => "both sides need TLS 1.2 or 1.3, with ECDHE and AES-GCM",
        _ => return None,
    })
}
