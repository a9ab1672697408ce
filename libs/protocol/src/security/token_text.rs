//! A token as HTTP and the environment carry it: the Writable form in unpadded, URL-safe Base64.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;

use super::credentials::{read_token, write_token};
use crate::wire;

/// Text that is no token. The message never quotes it, since it may be most of a secret.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("Could not decode encoded token")]
pub struct InvalidTokenText;

/// As Hadoop's `Token.encodeToUrlString`.
pub fn encode(token: &wire::Token) -> String {
    let mut bytes = Vec::new();
    write_token(&mut bytes, token);
    URL_SAFE_NO_PAD_INDIFFERENT.encode(bytes)
}

/// As Hadoop's `Token.decodeFromUrlString`.
pub fn decode(text: &[u8]) -> Result<wire::Token, InvalidTokenText> {
    let bytes = decode_base64(text).ok_or(InvalidTokenText)?;
    read_token(&mut &bytes[..]).map_err(|_| InvalidTokenText)
}

/// Like Hadoop, accepts both alphabets, with or without padding and line breaks.
pub fn decode_base64(text: &[u8]) -> Option<Vec<u8>> {
    let digits = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    let url_safe = digits.map(|&byte| match byte {
        b'+' => b'-',
        b'/' => b'_',
        other => other,
    });
    URL_SAFE_NO_PAD_INDIFFERENT.decode(Vec::from_iter(url_safe)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_alphabet_is_read_and_the_safe_one_is_written() {
        let token = decode(b"Av//\r\nAAFLAXM=").unwrap();
        assert_eq!(token.identifier(), [0xff, 0xff]);
        assert_eq!([token.kind(), token.service()], ["K", "s"]);
        assert_eq!(encode(&token), "Av__AAFLAXM");
        assert_eq!(decode(b"Av__AAFL"), Err(InvalidTokenText));
    }
}
