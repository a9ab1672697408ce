//! Hadoop's token file, which travels in a launch context.

use std::collections::BTreeMap;

use bytes::Buf;
use protobuf::CodedInputStream;

use crate::wire;

const MAGIC: &[u8] = b"HDTS";
const WRITABLE_FORMAT: u8 = 0;
const PROTOBUF_FORMAT: u8 = 1;

/// A job's tokens and secrets, each by its alias.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    pub tokens: BTreeMap<String, wire::Token>,
    pub secrets: BTreeMap<String, Vec<u8>>,
}

/// Only the aliases are shown, since the rest is secret.
impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Credentials");
        fields.field("tokens", &self.tokens.keys()).field("secrets", &self.secrets.keys()).finish()
    }
}

/// Why a token file cannot be read.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum CredentialsError {
    #[error("the credentials do not begin with HDTS and a known format version")]
    UnknownFormat,
    #[error("the credentials are damaged or cut short")]
    Damaged,
}

use CredentialsError::{Damaged, UnknownFormat};

impl Credentials {
    /// Reads either format. An empty input holds no credentials, and spare bytes at the end are
    /// ignored: Spark sends a whole buffer, however little of it is in use.
    pub fn parse(bytes: &[u8]) -> Result<Self, CredentialsError> {
        if bytes.is_empty() {
            return Ok(Self::default());
        }
        match bytes.strip_prefix(MAGIC) {
            Some([WRITABLE_FORMAT, rest @ ..]) => Self::parse_writable(rest),
            Some([PROTOBUF_FORMAT, rest @ ..]) => Self::parse_protobuf(rest),
            _ => Err(UnknownFormat),
        }
    }

    fn parse_writable(mut bytes: &[u8]) -> Result<Self, CredentialsError> {
        let bytes = &mut bytes;
        let mut credentials = Self::default();
        for _ in 0..read_length(bytes)? {
            let alias = read_text(bytes)?;
            credentials.tokens.insert(alias, read_token(bytes)?);
        }
        for _ in 0..read_length(bytes)? {
            credentials.secrets.insert(read_text(bytes)?, read_bytes(bytes)?);
        }
        Ok(credentials)
    }

    fn parse_protobuf(bytes: &[u8]) -> Result<Self, CredentialsError> {
        let file: wire::Credentials =
            CodedInputStream::from_bytes(bytes).read_message().map_err(|_| Damaged)?;
        let mut credentials = Self::default();
        for mut entry in file.tokens {
            credentials.tokens.insert(entry.take_alias(), entry.token.take().ok_or(Damaged)?);
        }
        for mut entry in file.secrets {
            credentials.secrets.insert(entry.take_alias(), entry.take_secret());
        }
        Ok(credentials)
    }

    /// The Writable format, which every Hadoop release reads.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = [MAGIC, &[WRITABLE_FORMAT]].concat();
        write_length(&mut out, self.tokens.len());
        for (alias, token) in &self.tokens {
            write_bytes(&mut out, alias.as_bytes());
            write_token(&mut out, token);
        }
        write_length(&mut out, self.secrets.len());
        for (alias, secret) in &self.secrets {
            write_bytes(&mut out, alias.as_bytes());
            write_bytes(&mut out, secret);
        }
        out
    }
}

/// One token, as `Token.write` lays it out.
pub fn read_token(bytes: &mut &[u8]) -> Result<wire::Token, CredentialsError> {
    Ok(wire::Token {
        identifier: Some(read_bytes(bytes)?),
        password: Some(read_bytes(bytes)?),
        kind: Some(read_text(bytes)?),
        service: Some(read_text(bytes)?),
        ..Default::default()
    })
}

/// The inverse of [`read_token`].
pub(super) fn write_token(out: &mut Vec<u8>, token: &wire::Token) {
    write_bytes(out, token.identifier());
    write_bytes(out, token.password());
    write_bytes(out, token.kind().as_bytes());
    write_bytes(out, token.service().as_bytes());
}

/// Above 127, a length is this marker less its width in bytes, and then those bytes.
const WIDE_LENGTH: u8 = 0x90;

fn read_length(bytes: &mut &[u8]) -> Result<usize, CredentialsError> {
    let length = match bytes.try_get_u8().map_err(|_| Damaged)? {
        short @ 0..=0x7f => short.into(),
        marker @ 0x8c..WIDE_LENGTH => {
            bytes.try_get_uint((WIDE_LENGTH - marker).into()).map_err(|_| Damaged)?
        }
        _ => return Err(Damaged),
    };
    usize::try_from(length).map_err(|_| Damaged)
}

fn read_bytes(bytes: &mut &[u8]) -> Result<Vec<u8>, CredentialsError> {
    let length = read_length(bytes)?;
    bytes.split_off(..length).map(<[u8]>::to_vec).ok_or(Damaged)
}

fn read_text(bytes: &mut &[u8]) -> Result<String, CredentialsError> {
    String::from_utf8(read_bytes(bytes)?).map_err(|_| Damaged)
}

/// As `WritableUtils.writeVLong` does.
pub fn write_length(out: &mut Vec<u8>, length: usize) {
    let wide = length.to_be_bytes();
    let unused = (length.leading_zeros() / 8) as usize;
    match u8::try_from(length) {
        Ok(short @ 0..=0x7f) => out.push(short),
        _ => {
            out.push(WIDE_LENGTH - (wide.len() - unused) as u8);
            out.extend_from_slice(&wide[unused..]);
        }
    }
}

/// As `Text.write` does.
pub fn write_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    write_length(out, bytes.len());
    out.extend_from_slice(bytes);
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn lengths_are_hadoop_vints() {
        for (length, expected) in [(127, "7f"), (128, "8f80"), (256, "8e0100"), (65536, "8d010000")]
        {
            let mut out = Vec::new();
            write_length(&mut out, length);
            assert_eq!(hex::encode(&out), expected);
            assert_eq!(read_length(&mut &out[..]), Ok(length));
        }
    }

    #[test]
    fn the_protobuf_format_is_read() {
        let credentials = Credentials::parse(b"HDTS\x01\x08\x12\x06\x0a\x01k\x1a\x01v").unwrap();
        assert_eq!(credentials.secrets["k"], b"v");
    }

    #[test]
    fn a_count_beyond_the_bytes_is_refused() {
        assert_eq!(Credentials::parse(b"HDTS\0\x8c\x7f\xff\xff\xff"), Err(Damaged));
        assert_eq!(Credentials::parse(b"HDTS\x02"), Err(UnknownFormat));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_is_read_despite_padding_and_refused_when_cut(
            secrets in btree_map(".{0,8}", vec(any::<u8>(), 0..300), 0..4),
            identifier in vec(any::<u8>(), 0..300),
            cut: prop::sample::Index,
        ) {
            let token = wire::Token {
                identifier: Some(identifier),
                password: Some(vec![1]),
                kind: Some("kind".into()),
                service: Some(String::new()),
                ..Default::default()
            };
            let credentials = Credentials { tokens: [("alias".into(), token)].into(), secrets };
            let mut bytes = credentials.to_bytes();
            prop_assert!(Credentials::parse(&bytes[..1 + cut.index(bytes.len() - 1)]).is_err());
            bytes.extend([0; 9]);
            prop_assert_eq!(Credentials::parse(&bytes), Ok(credentials));
        }
    }
}
