//! What the readers of all formats produce: entries, or an error.

use rustls::pki_types::CertificateDer;

/// The largest store that is read. Java's own `cacerts` has under 200 KiB.
pub const MAX_STORE_BYTES: usize = 16 << 20;

/// The most rounds of hashing that a store may ask for. Java has the same limit.
pub const MAX_ITERATIONS: u32 = 5_000_000;

/// One entry of a keystore.
pub(super) enum Entry {
    PrivateKey { key: ProtectedKey, chain: Vec<CertificateDer<'static>> },
    Certificate(CertificateDer<'static>),
    SealedSecret(SealedSecret),
    Secret(Vec<u8>),
}

/// A private key, as far as the store's own password opens it.
pub(super) enum ProtectedKey {
    /// PKCS#8's `PrivateKeyInfo`.
    Decrypted(Vec<u8>),
    /// PKCS#8's `EncryptedPrivateKeyInfo`.
    Encrypted(Vec<u8>),
}

/// The fields of the `javax.crypto.SealedObject` in which JCEKS keeps a secret.
pub(super) struct SealedSecret {
    pub algorithm: Vec<u8>,
    pub parameters: Vec<u8>,
    pub encrypted: Vec<u8>,
}

/// Why a store cannot be used. Each message continues the name of the store's file.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum KeystoreError {
    #[error("is empty; copy the store again")]
    Empty,
    #[error("is over {} MiB, so it is no keystore; check the path", MAX_STORE_BYTES >> 20)]
    TooLarge,
    #[error(
        "is PEM text, not a keystore; convert a key with `openssl pkcs12 -export`, or a \
         certificate with `keytool -importcert`"
    )]
    Pem,
    #[error(
        "is not a JKS, JCEKS or PKCS#12 store; check the path, and that no tool has changed the \
         file as text"
    )]
    UnknownFormat,
    #[error("is damaged or cut short ({0}); copy the store again, as a binary file")]
    Damaged(&'static str),
    #[error(
        "starts like PKCS#12, but cannot be read ({0}); if `keytool -list` can read it, rewrite it \
         with `keytool -importkeystore`, with one password for the store and its keys"
    )]
    Pkcs12(String),
    #[error("has another password, or is damaged; try the password with `keytool -list`")]
    WrongPassword,
    #[error(
        "has another password; the configured one starts or ends with white space, which counts \
         as part of it"
    )]
    PaddedPassword,
    #[error("is PKCS#12, which cannot be read without its password; configure the password")]
    NeedsPassword,
    #[error("has a key with another password than the store's; configure the key's password")]
    WrongKeyPassword,
    #[error("asks for too many rounds of hashing; rewrite it with `keytool -importkeystore`")]
    TooManyIterations,
    #[error("encrypts an entry in an unknown way; rewrite it with `keytool -importkeystore`")]
    UnknownProtection,
    #[error("has no private key with a certificate; check that it is not the truststore")]
    NoPrivateKey,
    #[error("has no usable trusted certificate; add one with `keytool -importcert`")]
    NoCertificate,
    #[error(
        "has a key, {0:?}, of a kind that is not supported; use RSA with 2048 to 4096 bits, ECDSA \
         with P-256 or P-384, or Ed25519"
    )]
    UnsupportedKey(String),
    #[error("has a key, {0:?}, that its certificate is not for; import the right certificate")]
    MismatchedKey(String),
}
