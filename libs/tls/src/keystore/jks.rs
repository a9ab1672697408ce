//! The file layout that JKS and JCEKS share: a header, entries, and a checksum over the password.

use std::collections::BTreeMap;

use rustls::pki_types::CertificateDer;
use sha1::{Digest, Sha1};
use subtle::ConstantTimeEq;

use super::entry::{Entry, KeystoreError, ProtectedKey, SealedSecret};
use super::input::Input;
use super::{protection, serialization};
use crate::Password;

pub(super) const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
pub(super) const JCEKS_MAGIC: [u8; 4] = [0xce; 4];

/// Java has written this version since 1.2.
const VERSION: usize = 2;
const PRIVATE_KEY: usize = 1;
const CERTIFICATE: usize = 2;
const SECRET: usize = 3;
const TIMESTAMP_BYTES: usize = 8;
const CHECKSUM_BYTES: usize = 20;

pub(super) fn read(
    bytes: &[u8],
    password: Option<&Password>,
) -> Result<BTreeMap<String, Entry>, KeystoreError> {
    let mut input = Input(bytes);
    input.bytes(JKS_MAGIC.len())?;
    if input.u32()? != VERSION {
        return Err(KeystoreError::Damaged("its version is unknown"));
    }
    let mut entries = BTreeMap::new();
    for _ in 0..input.u32()? {
        let kind = input.u32()?;
        let alias = String::from_utf8_lossy(input.text()?).into_owned();
        input.bytes(TIMESTAMP_BYTES)?;
        entries.insert(alias, read_entry(kind, &mut input)?);
    }
    let body = &bytes[..bytes.len() - input.0.len()];
    let stored = input.bytes(CHECKSUM_BYTES)?;
    if password.is_some_and(|password| !bool::from(checksum(body, password).ct_eq(stored))) {
        return Err(KeystoreError::WrongPassword);
    }
    Ok(entries)
}

fn read_entry(kind: usize, input: &mut Input) -> Result<Entry, KeystoreError> {
    match kind {
        PRIVATE_KEY => {
            let key = ProtectedKey::Encrypted(input.blob()?.to_vec());
            let chain = (0..input.u32()?).map(|_| read_certificate(input));
            Ok(Entry::PrivateKey { key, chain: chain.collect::<Result<_, _>>()? })
        }
        CERTIFICATE => Ok(Entry::Certificate(read_certificate(input)?)),
        SECRET => {
            let sealed = serialization::read_object(input)?;
            Ok(Entry::SealedSecret(SealedSecret {
                algorithm: sealed.field("sealAlg")?.to_vec(),
                parameters: sealed.field("encodedParams")?.to_vec(),
                encrypted: sealed.field("encryptedContent")?.to_vec(),
            }))
        }
        _ => Err(KeystoreError::Damaged("an entry is of an unknown kind")),
    }
}

fn read_certificate(input: &mut Input) -> Result<CertificateDer<'static>, KeystoreError> {
    let _type_name = input.text()?;
    Ok(input.blob()?.to_vec().into())
}

fn checksum(body: &[u8], password: &Password) -> [u8; CHECKSUM_BYTES] {
    let hash = Sha1::new().chain_update(password.to_utf16_be()).chain_update("Mighty Aphrodite");
    hash.chain_update(body).finalize().into()
}

/// A JKS file with one private key, in PKCS#8, which has the store's password.
pub(crate) fn write_keystore(
    alias: &str,
    key: &[u8],
    chain: &[&[u8]],
    password: &Password,
) -> Result<Vec<u8>, getrandom::Error> {
    let mut output = Output::with_one_entry(PRIVATE_KEY, alias);
    output.blob(&protection::encrypt_key(key, password)?);
    output.u32(chain.len());
    for certificate in chain {
        output.certificate(certificate);
    }
    Ok(output.finish(password))
}

/// A JKS file with one trusted certificate.
pub(crate) fn write_truststore(alias: &str, certificate: &[u8], password: &Password) -> Vec<u8> {
    let mut output = Output::with_one_entry(CERTIFICATE, alias);
    output.certificate(certificate);
    output.finish(password)
}

/// A JKS file that is being written. Its fields are our own, so their lengths fit.
struct Output(Vec<u8>);

impl Output {
    fn with_one_entry(kind: usize, alias: &str) -> Self {
        let mut output = Output(JKS_MAGIC.to_vec());
        output.u32(VERSION);
        output.u32(1);
        output.u32(kind);
        output.text(alias);
        let now_ms = time::OffsetDateTime::now_utc().unix_timestamp() * 1000;
        output.0.extend(now_ms.to_be_bytes());
        output
    }

    fn u32(&mut self, number: usize) {
        self.0.extend((number as u32).to_be_bytes());
    }

    fn text(&mut self, text: &str) {
        self.0.extend((text.len() as u16).to_be_bytes());
        self.0.extend(text.as_bytes());
    }

    fn blob(&mut self, bytes: &[u8]) {
        self.u32(bytes.len());
        self.0.extend(bytes);
    }

    fn certificate(&mut self, certificate: &[u8]) {
        self.text("X.509");
        self.blob(certificate);
    }

    fn finish(mut self, password: &Password) -> Vec<u8> {
        self.0.extend(checksum(&self.0, password));
        self.0
    }
}
