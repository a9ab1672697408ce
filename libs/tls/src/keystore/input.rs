//! Reads the big-endian fields that Java's `DataOutputStream` writes.

use super::entry::KeystoreError;

/// The bytes of a store that have not been read yet.
pub(super) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn bytes(&mut self, count: usize) -> Result<&'a [u8], KeystoreError> {
        self.0.split_off(..count).ok_or(KeystoreError::Damaged("a field passes the end"))
    }

    fn number(&mut self, size: usize) -> Result<usize, KeystoreError> {
        Ok(self.bytes(size)?.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    pub fn u8(&mut self) -> Result<u8, KeystoreError> {
        Ok(self.bytes(1)?[0])
    }

    pub fn u16(&mut self) -> Result<usize, KeystoreError> {
        self.number(2)
    }

    pub fn u32(&mut self) -> Result<usize, KeystoreError> {
        self.number(4)
    }

    /// Text after a 16-bit length.
    pub fn text(&mut self) -> Result<&'a [u8], KeystoreError> {
        let length = self.u16()?;
        self.bytes(length)
    }

    /// Bytes after a 32-bit length.
    pub fn blob(&mut self) -> Result<&'a [u8], KeystoreError> {
        let length = self.u32()?;
        self.bytes(length)
    }
}
