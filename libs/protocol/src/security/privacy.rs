//! The encryption of messages after a DIGEST-MD5 exchange that chose `auth-conf` (RFC 2831, 2.4).
//!
//! A wrapped message is the encryption of the message, its padding and its MAC, followed in the
//! clear by a version and a sequence number. Each direction has its own keys, and its cipher runs
//! on from one message to the next, so messages must be unwrapped in the order they were wrapped.

use std::io;

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};

/// The one cipher that we speak, which every Java server offers.
pub(super) const CIPHER: &str = "3des";

const BLOCK_BYTES: usize = 8;
const MAC_BYTES: usize = 10;
const VERSION: [u8; 2] = [0, 1];
const TRAILER_BYTES: usize = 6;

/// Encrypts the messages that one side sends.
pub struct Wrapper {
    cipher: cbc::Encryptor<TdesEde2>,
    signer: Signer,
}

/// Decrypts and verifies the messages that one side receives.
pub struct Unwrapper {
    cipher: cbc::Decryptor<TdesEde2>,
    signer: Signer,
}

pub(super) fn for_client(session_key: &[u8; 16]) -> (Wrapper, Unwrapper) {
    (Wrapper::new(session_key, "client-to-server"), Unwrapper::new(session_key, "server-to-client"))
}

impl Wrapper {
    fn new(session_key: &[u8; 16], direction: &str) -> Self {
        let cipher = new_cipher(session_key, direction);
        Wrapper { cipher, signer: Signer::new(session_key, direction) }
    }

    pub fn wrap(&mut self, message: &[u8]) -> Vec<u8> {
        let (mac, trailer) = self.signer.next(message);
        let padding = BLOCK_BYTES - (message.len() + MAC_BYTES) % BLOCK_BYTES;
        let mut wrapped = Vec::with_capacity(message.len() + padding + MAC_BYTES + TRAILER_BYTES);
        wrapped.extend_from_slice(message);
        wrapped.resize(message.len() + padding, padding as u8);
        wrapped.extend_from_slice(&mac.finalize().into_bytes()[..MAC_BYTES]);
        self.cipher.encrypt_blocks(Array::slice_as_chunks_mut(&mut wrapped).0);
        wrapped.extend_from_slice(&trailer);
        wrapped
    }
}

impl Unwrapper {
    fn new(session_key: &[u8; 16], direction: &str) -> Self {
        let cipher = new_cipher(session_key, direction);
        Unwrapper { cipher, signer: Signer::new(session_key, direction) }
    }

    /// After a failure, no later message can be unwrapped.
    pub fn unwrap(&mut self, wrapped: &[u8]) -> io::Result<Vec<u8>> {
        self.verified(wrapped).ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidData, "an encrypted message is damaged")
        })
    }

    fn verified(&mut self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (encrypted, trailer) = wrapped.split_last_chunk::<TRAILER_BYTES>()?;
        if !encrypted.len().is_multiple_of(BLOCK_BYTES) {
            return None;
        }
        let mut decrypted = encrypted.to_vec();
        self.cipher.decrypt_blocks(Array::slice_as_chunks_mut(&mut decrypted).0);
        let (padded, received_mac) = decrypted.split_last_chunk::<MAC_BYTES>()?;
        let length = padded.len().checked_sub(usize::from(*padded.last()?))?;
        let (mac, expected_trailer) = self.signer.next(&padded[..length]);
        mac.verify_truncated_left(received_mac).ok()?;
        if *trailer != expected_trailer {
            return None;
        }
        decrypted.truncate(length);
        Some(decrypted)
    }
}

/// Numbers and signs the messages of one direction.
struct Signer {
    mac: Hmac<Md5>,
    sequence_number: u32,
}

impl Signer {
    fn new(session_key: &[u8; 16], direction: &str) -> Self {
        let label = format!("Digest session key to {direction} signing key magic constant");
        let mac = Hmac::new_from_slice(&derive_key(session_key, &label));
        Signer { mac: mac.expect("HMAC takes a key of any length"), sequence_number: 0 }
    }

    /// The MAC and the trailer of the next message.
    fn next(&mut self, message: &[u8]) -> (Hmac<Md5>, [u8; TRAILER_BYTES]) {
        let number = self.sequence_number.to_be_bytes();
        self.sequence_number = self.sequence_number.wrapping_add(1);
        let mut trailer = [0; TRAILER_BYTES];
        trailer[..VERSION.len()].copy_from_slice(&VERSION);
        trailer[VERSION.len()..].copy_from_slice(&number);
        (self.mac.clone().chain_update(number).chain_update(message), trailer)
    }
}

fn new_cipher<C: KeyIvInit>(session_key: &[u8; 16], direction: &str) -> C {
    let label = format!("Digest H(A1) to {direction} sealing key magic constant");
    let secret = derive_key(session_key, &label);
    // The first 112 bits fill two DES keys, seven to a byte. DES ignores each byte's lowest bit.
    let bits = u128::from_be_bytes(secret);
    let key: [u8; 16] = std::array::from_fn(|index| (bits >> (120 - 7 * index)) as u8 & 0xfe);
    C::new_from_slices(&key, &secret[8..]).expect("these are the sizes for triple DES")
}

fn derive_key(session_key: &[u8; 16], label: &str) -> [u8; 16] {
    Md5::new().chain_update(session_key).chain_update(label).finalize().into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const KEY: [u8; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];

    #[test]
    fn messages_are_wrapped_as_by_java() {
        let (mut wrapper, _) = for_client(&KEY);
        let first = "208d755145a7effb7e117d58f8c74b1d000100000000";
        let second = "77b321675d79d86decbad3f15dace17b000100000001";
        assert_eq!(hex::encode(wrapper.wrap(b"hi")), first);
        assert_eq!(hex::encode(wrapper.wrap(b"hi")), second);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_message_arrives_whole_or_not_at_all(message: Vec<u8>, place: prop::sample::Index) {
            let unwrap = |wrapped: &[u8]| for_client(&KEY).1.unwrap(wrapped).ok();
            let mut wrapped = Wrapper::new(&KEY, "server-to-client").wrap(&message);
            prop_assert_eq!(unwrap(&wrapped), Some(message));
            let place = place.index(wrapped.len());
            prop_assert_eq!(unwrap(&wrapped[..place]), None);
            wrapped[place] ^= 1;
            prop_assert_eq!(unwrap(&wrapped), None);
        }
    }
}
