//! An established Kerberos security context.

use super::KerberosError;
use super::library::{
    CONFIDENTIALITY_FLAG, INTEGRITY_FLAG, REPLAY_FLAG, RawContext, SEQUENCE_FLAG,
};
use crate::sasl::Protection;

/// The keys and sequence numbers that two authenticated peers share, for protecting messages.
pub struct Context {
    pub(super) raw: RawContext,
    /// The services that the client asked for.
    pub(super) flags: u32,
}

impl Context {
    /// Whether the context can give that protection, including the detection of replays.
    pub(crate) fn supports(&self, protection: Protection) -> bool {
        let has = |flags| self.flags & flags != 0;
        let detects_replays = has(REPLAY_FLAG | SEQUENCE_FLAG);
        match protection {
            Protection::Authentication => true,
            Protection::Integrity => detects_replays && has(INTEGRITY_FLAG),
            Protection::Privacy => detects_replays && has(CONFIDENTIALITY_FLAG),
        }
    }

    pub(crate) fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>, KerberosError> {
        encrypted_if_required(self.raw.wrap(message, encrypt)?, encrypt)
    }

    pub(crate) fn unwrap(
        &mut self,
        wrapped: &[u8],
        must_be_encrypted: bool,
    ) -> Result<Vec<u8>, KerberosError> {
        encrypted_if_required(self.raw.unwrap(wrapped)?, must_be_encrypted)
    }
}

fn encrypted_if_required(
    (bytes, is_encrypted): (Vec<u8>, bool),
    is_required: bool,
) -> Result<Vec<u8>, KerberosError> {
    if is_required && !is_encrypted {
        return Err(KerberosError(
            "a message is not encrypted, although privacy was chosen".into(),
        ));
    }
    Ok(bytes)
}
