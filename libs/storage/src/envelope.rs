//! The envelope of a stored value: a version byte, the payload and a CRC-32 of both. The payload is
//! usually MessagePack with named fields.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Format;

/// Why a stored value cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// Its checksum is wrong, or its payload cannot be decoded.
    #[error("{0}")]
    Damaged(String),
    /// It is intact, but has a later version than this release reads.
    #[error("it has format {0}")]
    Newer(u8),
}

impl Format {
    /// Wraps a payload in an envelope.
    pub fn seal_bytes(self, payload: &[u8]) -> Vec<u8> {
        let mut value = [&[self.version], payload].concat();
        value.extend(crc32fast::hash(&value).to_be_bytes());
        value
    }

    /// Checks an envelope's checksum and version, and returns its payload.
    pub fn open_bytes(self, value: &[u8]) -> Result<&[u8], Unreadable> {
        let verified = value
            .split_last_chunk()
            .filter(|(content, sum)| crc32fast::hash(content).to_be_bytes() == **sum);
        match verified.and_then(|(content, _)| content.split_first()) {
            Some((&version, _)) if version > self.version => Err(Unreadable::Newer(version)),
            Some((_, payload)) => Ok(payload),
            None => Err(Unreadable::Damaged("its checksum is wrong".into())),
        }
    }

    /// Encodes a record as MessagePack, and wraps it in an envelope.
    pub fn seal(self, record: &impl Serialize) -> Vec<u8> {
        let payload = rmp_serde::to_vec_named(record).expect("plain data always has an encoding");
        self.seal_bytes(&payload)
    }

    /// Checks an envelope, and decodes the record in it.
    pub fn open<T: DeserializeOwned>(self, value: &[u8]) -> Result<T, Unreadable> {
        rmp_serde::from_slice(self.open_bytes(value)?)
            .map_err(|error| Unreadable::Damaged(error.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_or_lost_tail_is_damage_and_not_a_newer_format() {
        let format = Format { version: 1 };
        let value = format.seal(&("queue", 7));
        assert_eq!(format.open(&value), Ok(("queue".to_owned(), 7)));
        for bit in 0..value.len() * 8 {
            let mut damaged = value.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(format.open_bytes(&damaged), Err(Unreadable::Damaged(_))));
            assert!(matches!(format.open_bytes(&value[..bit / 8]), Err(Unreadable::Damaged(_))));
        }
    }
}
