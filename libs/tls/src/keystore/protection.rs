//! How JKS and JCEKS derive keys from a password, to protect a private key or a secret.
//!
//! Both schemes are Sun's own and weak, so a store is only as safe as its file's permissions.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use md5::Md5;
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;
use x509_parser::der_parser::asn1_rs::{Any, FromDer, OctetString, Oid, Sequence, ToDer};

use super::entry::{KeystoreError, SealedSecret};
use super::input::Input;
use super::serialization;
use crate::Password;

/// 1.3.6.1.4.1.42.2.17.1.1, the scheme of JKS.
const JKS_SCHEME: [u8; 10] = [0x2b, 6, 1, 4, 1, 42, 2, 17, 1, 1];
/// 1.3.6.1.4.1.42.2.19.1, the scheme of JCEKS.
const JCEKS_SCHEME: [u8; 9] = [0x2b, 6, 1, 4, 1, 42, 2, 19, 1];
const JCEKS_SCHEME_NAME: &[u8] = b"PBEWithMD5AndTripleDES";

const SHA1_BYTES: usize = 20;
const JCEKS_SALT_BYTES: usize = 8;
const TRIPLE_DES_KEY_BYTES: usize = 24;

const MALFORMED: KeystoreError = KeystoreError::Damaged("an encrypted entry is malformed");

/// Turns an `EncryptedPrivateKeyInfo` into a `PrivateKeyInfo`.
pub(super) fn decrypt_key(
    info: &[u8],
    password: &Password,
    max_iterations: u32,
) -> Result<Vec<u8>, KeystoreError> {
    let (_, info) = Sequence::from_der(info).map_err(|_| MALFORMED)?;
    let (rest, algorithm) = Sequence::from_der(&info.content).map_err(|_| MALFORMED)?;
    let (_, encrypted) = <&[u8]>::from_der(rest).map_err(|_| MALFORMED)?;
    let (parameters, scheme) = Oid::from_der(&algorithm.content).map_err(|_| MALFORMED)?;
    if scheme.as_bytes() == JKS_SCHEME {
        return decrypt_jks(encrypted, password);
    }
    if scheme.as_bytes() != JCEKS_SCHEME {
        return Err(KeystoreError::UnknownProtection);
    }
    let key = decrypt_jceks(parameters, encrypted, password, max_iterations)?;
    // One wrong password in 256 gives valid padding.
    let is_der = Any::from_der(&key).is_ok_and(|(rest, _)| rest.is_empty());
    if is_der { Ok(key) } else { Err(KeystoreError::WrongKeyPassword) }
}

/// Turns a `PrivateKeyInfo` into the `EncryptedPrivateKeyInfo` of a JKS file.
pub(super) fn encrypt_key(key: &[u8], password: &Password) -> Result<Vec<u8>, getrandom::Error> {
    const NULL: [u8; 2] = [5, 0];
    let password = password.to_utf16_be();
    let mut salt = [0; SHA1_BYTES];
    getrandom::fill(&mut salt)?;
    let protected = [&salt, &*mask(key, salt, &password), &sha1(&password, key)].concat();

    let sequence =
        |first: &[u8], second: &[u8]| der(&Sequence::new([first, second].concat().into()));
    let algorithm = sequence(&der(&Oid::new(JKS_SCHEME.as_slice().into())), &NULL);
    Ok(sequence(&algorithm, &der(&OctetString::new(&protected))))
}

fn der(value: &impl ToDer) -> Vec<u8> {
    value.to_der_vec().expect("a vector takes any number of bytes")
}

/// The bytes of the `SecretKeySpec` that was sealed.
pub(super) fn unseal(
    sealed: &SealedSecret,
    password: &Password,
    max_iterations: u32,
) -> Result<Vec<u8>, KeystoreError> {
    if sealed.algorithm != JCEKS_SCHEME_NAME {
        return Err(KeystoreError::UnknownProtection);
    }
    let plain = decrypt_jceks(&sealed.parameters, &sealed.encrypted, password, max_iterations)?;
    let specification = serialization::read_object(&mut Input(&plain));
    let specification = specification.map_err(|_| KeystoreError::WrongKeyPassword)?;
    Ok(specification.field("key")?.to_vec())
}

/// `protected` is a salt, the masked key, and a hash of the password and the key.
fn decrypt_jks(protected: &[u8], password: &Password) -> Result<Vec<u8>, KeystoreError> {
    let (salt, rest) = protected.split_first_chunk::<SHA1_BYTES>().ok_or(MALFORMED)?;
    let (masked, hash) = rest.split_last_chunk::<SHA1_BYTES>().ok_or(MALFORMED)?;
    let password = password.to_utf16_be();
    let key = mask(masked, *salt, &password);
    let is_right = bool::from(sha1(&password, &key).ct_eq(hash));
    if is_right { Ok(key) } else { Err(KeystoreError::WrongKeyPassword) }
}

/// XORs the bytes with a chain of hashes that starts from the salt. It is its own inverse.
fn mask(bytes: &[u8], salt: [u8; SHA1_BYTES], password: &[u8]) -> Vec<u8> {
    let hashes = std::iter::successors(Some(salt), |previous| Some(sha1(password, previous)));
    bytes.iter().zip(hashes.skip(1).flatten()).map(|(byte, mask)| byte ^ mask).collect()
}

fn sha1(password: &[u8], bytes: &[u8]) -> [u8; SHA1_BYTES] {
    Sha1::new().chain_update(password).chain_update(bytes).finalize().into()
}

/// Each half of the salt is hashed with the password, again and again. The two results together
/// are the key and the IV of Triple DES.
fn decrypt_jceks(
    parameters: &[u8],
    encrypted: &[u8],
    password: &Password,
    max_iterations: u32,
) -> Result<Vec<u8>, KeystoreError> {
    let (_, parameters) = Sequence::from_der(parameters).map_err(|_| MALFORMED)?;
    let (rest, salt) = <&[u8]>::from_der(&parameters.content).map_err(|_| MALFORMED)?;
    let (_, iterations) = u32::from_der(rest).map_err(|_| MALFORMED)?;
    if salt.len() != JCEKS_SALT_BYTES || iterations == 0 {
        return Err(MALFORMED);
    }
    if iterations > max_iterations {
        return Err(KeystoreError::TooManyIterations);
    }
    let md5 =
        |bytes: &[u8]| Md5::new().chain_update(bytes).chain_update(password.expose()).finalize();
    let derive = |half: &[u8]| (1..iterations).fold(md5(half), |hash, _| md5(&hash));
    let derived: Vec<u8> = salt.chunks(JCEKS_SALT_BYTES / 2).flat_map(derive).collect();
    let (key, iv) = derived.split_at(TRIPLE_DES_KEY_BYTES);

    let cipher =
        cbc::Decryptor::<des::TdesEde3>::new_from_slices(key, iv).map_err(|_| MALFORMED)?;
    let mut buffer = encrypted.to_vec();
    let plain = cipher.decrypt_padded::<Pkcs7>(&mut buffer);
    Ok(plain.map_err(|_| KeystoreError::WrongKeyPassword)?.to_vec())
}
