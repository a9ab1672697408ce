//! The security layer of DIGEST-MD5 (RFC 2831, 2.3 and 2.4).
//!
//! Under integrity, a wrapped message is the message and its MAC. Under privacy, it is the
//! encryption of the message, its padding and its MAC. A version and a sequence number follow in
//! the clear. Each direction has its own keys, and its cipher runs on from one message to the next.

use cbc::cipher::{Array, BlockModeDecrypt, BlockModeEncrypt, KeyIvInit};
use des::TdesEde2;
use hmac::{Hmac, KeyInit, Mac};
use md5::{Digest, Md5};

use crate::sasl::{Protection, SaslError, SecurityLayer};

/// The only cipher that we offer or accept. Java offers it always, and prefers it to the others.
pub(super) const CIPHER: &str = "3des";

const BLOCK_BYTES: usize = 8;
const MAC_BYTES: usize = 10;
const VERSION: [u8; 2] = [0, 1];
const TRAILER_BYTES: usize = 6;

/// The directions, as they appear in the labels from which keys are derived.
const TO_SERVER: &str = "client-to-server";
const TO_CLIENT: &str = "server-to-client";

/// Both directions of one side's security layer.
pub struct DigestLayer {
    pub wrapper: Wrapper,
    pub unwrapper: Unwrapper,
}

/// Signs the messages that one side sends, and under privacy encrypts them.
pub struct Wrapper {
    cipher: Option<cbc::Encryptor<TdesEde2>>,
    signer: Signer,
}

/// Verifies the messages that one side receives, and under privacy decrypts them.
pub struct Unwrapper {
    cipher: Option<cbc::Decryptor<TdesEde2>>,
    signer: Signer,
}

impl DigestLayer {
    pub(super) fn for_client(session_key: &[u8; 16], protection: Protection) -> Option<Self> {
        DigestLayer::new(session_key, protection, TO_SERVER, TO_CLIENT)
    }

    pub(super) fn for_server(session_key: &[u8; 16], protection: Protection) -> Option<Self> {
        DigestLayer::new(session_key, protection, TO_CLIENT, TO_SERVER)
    }

    fn new(key: &[u8; 16], protection: Protection, sends: &str, receives: &str) -> Option<Self> {
        let encrypts = protection == Protection::Privacy;
        (protection != Protection::Authentication).then(|| DigestLayer {
            wrapper: Wrapper {
                cipher: encrypts.then(|| new_cipher(key, sends)),
                signer: Signer::new(key, sends),
            },
            unwrapper: Unwrapper {
                cipher: encrypts.then(|| new_cipher(key, receives)),
                signer: Signer::new(key, receives),
            },
        })
    }
}

impl SecurityLayer for DigestLayer {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, SaslError> {
        Ok(self.wrapper.wrap(message))
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, SaslError> {
        self.unwrapper.unwrap(wrapped)
    }
}

impl Wrapper {
    pub fn wrap(&mut self, message: &[u8]) -> Vec<u8> {
        let (mac, trailer) = self.signer.next(message);
        let padding = match self.cipher {
            Some(_) => BLOCK_BYTES - (message.len() + MAC_BYTES) % BLOCK_BYTES,
            None => 0,
        };
        let mut wrapped = Vec::with_capacity(message.len() + padding + MAC_BYTES + TRAILER_BYTES);
        wrapped.extend_from_slice(message);
        wrapped.resize(message.len() + padding, padding as u8);
        wrapped.extend_from_slice(&mac.finalize().into_bytes()[..MAC_BYTES]);
        if let Some(cipher) = &mut self.cipher {
            cipher.encrypt_blocks(Array::slice_as_chunks_mut(&mut wrapped).0);
        }
        wrapped.extend_from_slice(&trailer);
        wrapped
    }
}

impl Unwrapper {
    /// After a failure the connection must be closed, because the sequence is lost.
    pub fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, SaslError> {
        let refusal = "A wrapped message is damaged, replayed or out of order";
        self.verified(wrapped).ok_or_else(|| SaslError(refusal.into()))
    }

    fn verified(&mut self, wrapped: &[u8]) -> Option<Vec<u8>> {
        let (body, trailer) = wrapped.split_last_chunk::<TRAILER_BYTES>()?;
        let mut body = body.to_vec();
        if let Some(cipher) = &mut self.cipher {
            let (blocks, []) = Array::slice_as_chunks_mut(&mut body) else { return None };
            cipher.decrypt_blocks(blocks);
        }
        let (padded, received_mac) = body.split_last_chunk::<MAC_BYTES>()?;
        let padding = if self.cipher.is_some() { *padded.last()? } else { 0 };
        let length = padded.len().checked_sub(padding.into())?;
        let (mac, expected_trailer) = self.signer.next(&padded[..length]);
        mac.verify_truncated_left(received_mac).ok()?;
        if *trailer != expected_trailer {
            return None;
        }
        body.truncate(length);
        Some(body)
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
        let mut wrapper = DigestLayer::for_client(&KEY, Protection::Privacy).unwrap().wrapper;
        let first = "208d755145a7effb7e117d58f8c74b1d000100000000";
        let second = "77b321675d79d86decbad3f15dace17b000100000001";
        assert_eq!(hex::encode(wrapper.wrap(b"hi")), first);
        assert_eq!(hex::encode(wrapper.wrap(b"hi")), second);

        let mut wrapper = DigestLayer::for_client(&KEY, Protection::Integrity).unwrap().wrapper;
        assert_eq!(hex::encode(wrapper.wrap(b"hi")), "68690e2ec2a4874c8620c63f000100000000");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_message_arrives_once_and_whole_or_not_at_all(
            message: Vec<u8>,
            position: prop::sample::Index,
            protection in prop::sample::select(&[Protection::Integrity, Protection::Privacy]),
        ) {
            let client = || DigestLayer::for_client(&KEY, protection).unwrap();
            let mut wrapped = DigestLayer::for_server(&KEY, protection).unwrap().wrapper.wrap(&message);
            let mut receiver = client();
            prop_assert_eq!(receiver.unwrap(&wrapped), Ok(message));
            prop_assert!(receiver.unwrap(&wrapped).is_err());
            let position = position.index(wrapped.len());
            prop_assert!(client().unwrap(&wrapped[..position]).is_err());
            wrapped[position] ^= 1;
            prop_assert!(client().unwrap(&wrapped).is_err());
        }
    }
}
