//! Encryption zones. Each file in one has its own key, which the NameNode stores encrypted and
//! only the KMS can decrypt. DataNodes never see anything but encrypted bytes.

use std::io;

use spinnery_conf::file_systems::KmsSettings;

use super::cipher::Cipher;
use super::{Hdfs, wire};
use crate::caller::reworded;
use crate::kms::{EncryptedKey, Kms};
use crate::unsupported;

pub const PROTOCOL_VERSION: wire::CryptoProtocolVersion =
    wire::CryptoProtocolVersion::ENCRYPTION_ZONES;

/// The cipher for a file's bytes from `offset` on.
pub fn cipher(hdfs: &Hdfs, info: &wire::FileEncryptionInfo, offset: u64) -> io::Result<Cipher> {
    file_key(hdfs, info)
        .and_then(|key| Cipher::aes(&key, info.iv(), offset))
        .map_err(|error| reworded(&error, format!("it is in an encryption zone, and {error}")))
}

/// The URL of the file system's key provider, if it has one.
pub fn key_provider(hdfs: &Hdfs) -> io::Result<Option<&str>> {
    let named = hdfs.server_defaults()?.key_provider_uri();
    if named.is_empty() || hdfs.kms.ignores_name_nodes_provider {
        return Ok(hdfs.kms.provider.as_deref());
    }
    Ok(Some(named))
}

/// A client of the file system's key provider, which is trusted if the NameNode that names it is.
pub fn kms<'a>(hdfs: &'a Hdfs, provider: &str) -> io::Result<Kms<'a>> {
    let kms = Kms::new(&hdfs.kms, provider, &hdfs.caller)?;
    if !hdfs.is_trusted && !hdfs.trusted.has_kms(kms.url()) {
        return Err(kms.not_trusted());
    }
    Ok(kms)
}

fn file_key(hdfs: &Hdfs, info: &wire::FileEncryptionInfo) -> io::Result<Vec<u8>> {
    if info.suite != Some(wire::CipherSuite::AES_CTR_NOPADDING.into())
        || info.crypto_protocol_version != Some(PROTOCOL_VERSION.into())
    {
        return Err(unsupported("its cipher is not AES/CTR/NoPadding, the only supported one"));
    }
    let provider = key_provider(hdfs)?.ok_or_else(|| {
        unsupported(format!("no KMS is configured; set {}", KmsSettings::PROVIDER_KEY))
    })?;
    kms(hdfs, provider)?.decrypt(&EncryptedKey {
        zone_key_name: info.key_name(),
        zone_key_version: info.ez_key_version_name(),
        iv: info.iv(),
        material: info.key(),
    })
}
