//! Two of Hadoop's `Writable` formats that come with jobs: a token's identifier, and the settings
//! for renewing tokens. Neither parser allocates more than its input holds.

use std::io;

/// What a delegation token of HDFS or the KMS attests: Hadoop's
/// `AbstractDelegationTokenIdentifier`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TokenIdentifier {
    pub owner: String,
    /// The short name of the user who may renew the token. If it is empty, nobody may.
    pub renewer: String,
    /// The proxy user who has fetched the token, or else empty.
    pub real_user: String,
    /// In milliseconds since 1970.
    pub issued_ms: i64,
    /// The time beyond which the token cannot be renewed, in milliseconds since 1970.
    pub max_date_ms: i64,
    pub sequence_number: i64,
}

impl TokenIdentifier {
    const VERSION: u8 = 0;

    /// Ignores the id of the signing key, and whatever a distribution has added after it.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes.strip_prefix(&[Self::VERSION])?;
        Some(TokenIdentifier {
            owner: read_text(bytes)?,
            renewer: read_text(bytes)?,
            real_user: read_text(bytes)?,
            issued_ms: read_vlong(bytes)?,
            max_date_ms: read_vlong(bytes)?,
            sequence_number: read_vlong(bytes)?,
        })
    }
}

/// The keys and values of a launch context's `tokens_conf`, as `Configuration.write` lays them
/// out. An empty input has none.
pub fn parse_tokens_conf(mut bytes: &[u8]) -> io::Result<Vec<(String, String)>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    read_configuration(&mut bytes).ok_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidData, "the tokens_conf is damaged or cut short")
    })
}

fn read_configuration(bytes: &mut &[u8]) -> Option<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for _ in 0..usize::try_from(read_vlong(bytes)?).ok()? {
        pairs.push((read_text(bytes)?, read_text(bytes)?));
        // The compressed names of the files that set the key.
        for _ in 0..read_optional_length(bytes)? {
            let length = read_optional_length(bytes)?;
            bytes.split_off(..length)?;
        }
    }
    Some(pairs)
}

/// A length in four bytes, where -1 stands for Java's `null`.
fn read_optional_length(bytes: &mut &[u8]) -> Option<usize> {
    match i32::from_be_bytes(bytes.split_off(..4)?.try_into().ok()?) {
        -1 => Some(0),
        length => length.try_into().ok(),
    }
}

fn read_text(bytes: &mut &[u8]) -> Option<String> {
    let length = usize::try_from(read_vlong(bytes)?).ok()?;
    String::from_utf8(bytes.split_off(..length)?.to_vec()).ok()
}

/// As `WritableUtils.readVLong`. The first byte is the value, or else its sign and its width.
fn read_vlong(bytes: &mut &[u8]) -> Option<i64> {
    let (is_negative, width) = match bytes.split_off_first()?.cast_signed() {
        value @ -112.. => return Some(value.into()),
        marker @ -120.. => (false, marker.abs_diff(-112)),
        marker => (true, marker.abs_diff(-120)),
    };
    let digits = bytes.split_off(..usize::from(width))?;
    let value = digits.iter().fold(0, |value, digit| value << 8 | i64::from(*digit));
    Some(if is_negative { !value } else { value })
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use spinnery_protocol::security::{write_bytes, write_length};

    use super::*;

    #[test]
    fn an_identifier_is_read() {
        let bytes = b"\0\x05alice\x02rm\0\x8a\x01\xa2\xd7\x00\x00\x01\
                      \x8a\x01\xa2\xd7\x00\x00\x02\x8f\x80\x02";
        let expected = TokenIdentifier {
            owner: "alice".into(),
            renewer: "rm".into(),
            real_user: String::new(),
            issued_ms: 0x01a2_d700_0001,
            max_date_ms: 0x01a2_d700_0002,
            sequence_number: 128,
        };
        assert_eq!(TokenIdentifier::parse(bytes), Some(expected));
        assert_eq!(TokenIdentifier::parse(&bytes[..20]), None);
    }

    #[test]
    fn negative_numbers_are_read() {
        assert_eq!(read_vlong(&mut &[0x90][..]), Some(-112));
        assert_eq!(read_vlong(&mut &[0x87, 0x70][..]), Some(-113));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn settings_are_read_back_and_refused_when_cut(
            pairs in vec((".{0,200}", ".{0,8}"), 1..4),
            sources in vec(vec(any::<u8>(), 0..8), 0..3),
            cut: prop::sample::Index,
        ) {
            let mut bytes = Vec::new();
            write_length(&mut bytes, pairs.len());
            for (key, value) in &pairs {
                write_bytes(&mut bytes, key.as_bytes());
                write_bytes(&mut bytes, value.as_bytes());
                let count = if sources.is_empty() { -1 } else { sources.len() as i32 };
                bytes.extend(count.to_be_bytes());
                for source in &sources {
                    bytes.extend((source.len() as i32).to_be_bytes());
                    bytes.extend(source);
                }
            }
            prop_assert_eq!(parse_tokens_conf(&bytes).unwrap(), pairs);
            prop_assert!(parse_tokens_conf(&bytes[..1 + cut.index(bytes.len() - 1)]).is_err());
        }

        #[test]
        fn nothing_read_is_larger_than_its_input(
            bytes in vec(prop_oneof![0..4u8, any::<u8>()], 0..40),
        ) {
            let pairs = parse_tokens_conf(&bytes).unwrap_or_default();
            prop_assert!(pairs.len() <= bytes.len());
            let owner = TokenIdentifier::parse(&bytes).map(|identifier| identifier.owner);
            prop_assert!(owner.unwrap_or_default().len() <= bytes.len());
        }
    }
}
