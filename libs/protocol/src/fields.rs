//! The fields of an encoded message, read in place and without a schema.

const MAX_VARINT_BYTES: usize = 10;

/// The bytes are not an encoded message of the expected type.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the message cannot be read")]
pub struct Malformed;

impl From<protobuf::Error> for Malformed {
    fn from(_: protobuf::Error) -> Self {
        Malformed
    }
}

/// One field of an encoded message.
pub(crate) struct Field<'a> {
    pub number: u64,
    pub value: Value<'a>,
    /// The whole field, with its tag.
    pub encoded: &'a [u8],
}

/// A field's value, as far as the wire type alone explains it.
pub(crate) enum Value<'a> {
    Integer(u64),
    /// Text, bytes or a message.
    Delimited(&'a [u8]),
    /// A number of fixed width, or either end of a group.
    Other,
}

/// The fields of a message that have not been read yet.
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Field<'a>>, Malformed> {
        let start = self.0;
        if start.is_empty() {
            return Ok(None);
        }
        let tag = self.integer()?;
        let value = match tag & 7 {
            0 => Value::Integer(self.integer()?),
            2 => Value::Delimited(self.delimited()?),
            1 => self.take(8).map(|_| Value::Other)?,
            5 => self.take(4).map(|_| Value::Other)?,
            3 | 4 => Value::Other,
            _ => return Err(Malformed),
        };
        Ok(Some(Field { number: tag >> 3, value, encoded: &start[..start.len() - self.0.len()] }))
    }

    /// Reads a length, and then so many bytes.
    #[inline(always)]
    pub fn delimited(&mut self) -> Result<&'a [u8], Malformed> {
        let length = usize::try_from(self.integer()?).map_err(|_| Malformed)?;
        self.take(length)
    }

    #[inline(always)]
    fn take(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..length).ok_or(Malformed)
    }

    #[inline(always)]
    fn integer(&mut self) -> Result<u64, Malformed> {
        let mut value = 0;
        for index in 0..MAX_VARINT_BYTES {
            let byte = *self.0.split_off_first().ok_or(Malformed)?;
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed)
    }
}
