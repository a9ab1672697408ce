//! The fuzz targets `keystores` and `certificates`: Java's keystores and credential providers, and
//! the certificates that they and TLS peers supply.

use std::fs;
use std::path::Path;

use spinnery_tls::keystore::Keystore;
use spinnery_tls::{CertificateSummary, Password};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../libs/tls/tests/fixtures");
const STORES: [&str; 7] = [
    "common-name.jks",
    "credentials.jceks",
    "openssl.p12",
    "server.jceks",
    "server.p12",
    "trust.jks",
    "trust.p12",
];
/// The password of the stores, and that of the credential provider.
const PASSWORDS: [&str; 2] = ["storepass", "none"];
/// Enough for today's PKCS#12 files. Java 8's and JCEKS entries take more, which would
/// leave the fuzzer few runs.
const MAX_ITERATIONS: u32 = 100_000;

/// The input as a store. It is also read without a password, since no fuzzer would get past the
/// checksum.
pub fn keystores(input: &[u8]) -> bool {
    let passwords = PASSWORDS.map(Password::new);
    let parse = |password| Keystore::parse_within(input, password, MAX_ITERATIONS);
    let Ok(store) = parse(Some(&passwords[0])).or_else(|_| parse(None)) else { return false };
    for alias in store.aliases() {
        for password in &passwords {
            let _ = store.private_key(alias, password);
            let _ = store.secret(alias, password);
        }
    }
    for (_, certificate) in store.trusted() {
        certificates(certificate);
    }
    true
}

pub fn keystore_samples() -> Vec<Vec<u8>> {
    let read = |name| fs::read(Path::new(FIXTURES).join(name)).expect("it is a fixture");
    STORES.map(read).into()
}

pub fn certificates(input: &[u8]) -> bool {
    let Some(summary) = CertificateSummary::of(input) else { return false };
    summary.is_for_host("node1.example.com");
    summary.is_for_host("127.0.0.1");
    true
}

pub fn certificate_samples() -> Vec<Vec<u8>> {
    let password = Password::new(PASSWORDS[0]);
    let parse = |bytes: Vec<u8>| Keystore::parse(&bytes, Some(&password)).ok();
    let mut samples = Vec::new();
    for store in keystore_samples().into_iter().filter_map(parse) {
        samples.extend(store.trusted().map(|(_, certificate)| certificate.to_vec()));
    }
    samples
}
