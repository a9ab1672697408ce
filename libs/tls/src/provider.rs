//! The cryptography under rustls.

use rustls::crypto::CryptoProvider;

/// `ring`, which builds in seconds with only a C compiler.
#[allow(deprecated, reason = "it lacks post-quantum key exchange, and so do Java 8 to 21")]
pub fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}
