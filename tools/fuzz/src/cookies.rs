//! The fuzz target `cookies`: the value of the `hadoop.auth` cookie.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use spinnery_web::authentication::cookie::Signer;

const SECRET: &[u8] = b"secret";
const NOW_MS: u64 = 1000;

/// The input as a whole cookie, and then as the fields of one that is correctly signed, since no
/// fuzzer would get past the signature.
pub fn run(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let signer = Signer::new(SECRET);
    assert!(signer.verify(text, NOW_MS).is_err(), "a cookie was accepted without its signature");

    let mac = Hmac::<Sha256>::new_from_slice(SECRET).expect("HMAC takes a key of any length");
    let signature = BASE64_STANDARD.encode(mac.chain_update(text).finalize().into_bytes());
    let Ok(session) = signer.verify(&format!("{text}&s={signature}"), NOW_MS) else { return false };
    assert!(session.expires_at >= NOW_MS, "an expired cookie was accepted");
    if let Some(again) = signer.sign(&session) {
        assert_eq!(signer.verify(&again, NOW_MS), Ok(session), "we read what we write");
    }
    true
}

pub fn samples() -> Vec<Vec<u8>> {
    let samples = [
        "u=alice&p=alice@EXAMPLE.COM&t=kerberos-dt&e=2000",
        "u=yarn&p=rm/host@EXAMPLE.COM&t=kerberos&i=1500&e=2000&s=AAAA",
    ];
    samples.map(Vec::from).into()
}
