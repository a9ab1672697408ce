//! A token as HTTP carries it: Hadoop's `Token.encodeToUrlString`, which is the Writable form in
//! unpadded, URL-safe Base64.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use spinnery_protocol::security::{read_token, write_bytes};
use spinnery_protocol::wire;

pub fn encode(token: &wire::Token) -> String {
    let mut bytes = Vec::new();
    let kind = token.kind().as_bytes();
    for part in [token.identifier(), token.password(), kind, token.service().as_bytes()] {
        write_bytes(&mut bytes, part);
    }
    URL_SAFE_NO_PAD_INDIFFERENT.encode(bytes)
}

/// Hadoop takes Base64 in either alphabet. The error never quotes the text, which is a secret.
pub fn decode(text: &[u8]) -> Result<wire::Token, String> {
    let url_safe = text.iter().map(|&byte| match byte {
        b'+' => b'-',
        b'/' => b'_',
        other => other,
    });
    let bytes = URL_SAFE_NO_PAD_INDIFFERENT.decode(Vec::from_iter(url_safe)).ok();
    let token = bytes.and_then(|bytes| read_token(&mut &bytes[..]).ok());
    token.ok_or_else(|| "Could not decode encoded token".into())
}
