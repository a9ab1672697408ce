//! TLS for the web ports and their clients, from Java's keystores.
//!
//! [`keystore`] reads the three formats that Java writes. [`TlsServer`] and [`TlsClient`] turn
//! stores into rustls configurations, and follow the files when they change. The
//! [`CertificateAuthority`] secures the connection from the web proxy to an ApplicationMaster.
//! Nothing here knows Hadoop's keys: `spinnery_conf::security::tls` maps them to these types.

mod authority;
mod certificate;
mod client;
mod ec_key;
mod error;
pub mod keystore;
mod password;
mod provider;
mod reload;
mod server;
mod stores;
pub mod testing;
mod verifier;

pub use authority::{AmStores, CertificateAuthority};
pub use certificate::CertificateSummary;
pub use client::{ClientOptions, ClientTrust, TlsClient};
pub use error::{TlsError, explain};
pub use password::Password;
pub use provider::provider;
pub use rustls;
pub use server::{ServerOptions, TlsServer, Version, cipher_suite_names};
pub use stores::{KeystoreFile, PemIdentity, StoreFile};
pub use tokio_rustls;
pub use verifier::HostCheck;
