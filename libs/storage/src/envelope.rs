//! A stored value: its format's version, a checksum, and MessagePack with named fields.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Format;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("{0}")]
    Damaged(String),
    #[error("it has format {0}")]
    Newer(u8),
}

impl Format {
    pub fn seal_bytes(self, payload: &[u8]) -> Vec<u8> {
        let mut value = [&[self.version], payload].concat();
        value.extend(crc32fast::hash(&value).to_be_bytes());
        value
    }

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

    pub fn seal(self, record: &impl Serialize) -> Vec<u8> {
        let payload = rmp_serde::to_vec_named(record).expect("plain data always has an encoding");
        self.seal_bytes(&payload)
    }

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
