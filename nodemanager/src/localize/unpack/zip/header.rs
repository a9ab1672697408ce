//! The local header that precedes each entry of a zip (APPNOTE.TXT, section 4.3.7).

use std::io::{self, Read};

use crate::localize::unpack::damaged;
use crate::localize::unpack::input::Input;

const ENCRYPTED: u16 = 1;
const HAS_DESCRIPTOR: u16 = 1 << 3;
const UTF8_NAME: u16 = 1 << 11;
const ZIP64_FIELD: u16 = 0x0001;

/// The header before one entry's data.
pub struct LocalHeader {
    /// The writer's operating system, if it says. 0 is MS-DOS and Windows.
    pub platform: u8,
    flags: u16,
    pub method: u16,
    pub dos_time: u16,
    pub dos_date: u16,
    /// None if a data descriptor after the entry has them, as from a writer that cannot seek.
    pub totals: Option<Totals>,
    pub name: Vec<u8>,
    extra: Vec<u8>,
}

/// An entry's checksum and sizes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Totals {
    pub checksum: u32,
    pub compressed_bytes: u64,
    pub bytes: u64,
}

impl LocalHeader {
    pub fn read(input: &mut Input<impl Read>) -> io::Result<Self> {
        let [_, _, _, _, _version, platform] = input.array()?;
        let flags = u16::from_le_bytes(input.array()?);
        let method = u16::from_le_bytes(input.array()?);
        let dos_time = u16::from_le_bytes(input.array()?);
        let dos_date = u16::from_le_bytes(input.array()?);
        let checksum = u32::from_le_bytes(input.array()?);
        let compressed_bytes = u32::from_le_bytes(input.array()?);
        let bytes = u32::from_le_bytes(input.array()?);
        let name_bytes = u16::from_le_bytes(input.array()?);
        let extra_bytes = u16::from_le_bytes(input.array()?);
        let name = input.vector(name_bytes.into())?;
        let extra = input.vector(extra_bytes.into())?;

        let platform = platform & 0x0f;
        let mut header =
            LocalHeader { platform, flags, method, dos_time, dos_date, totals: None, name, extra };
        if flags & HAS_DESCRIPTOR == 0 {
            let [bytes, compressed_bytes] = header.full_sizes([bytes, compressed_bytes])?;
            header.totals = Some(Totals { checksum, compressed_bytes, bytes });
        }
        Ok(header)
    }

    /// The sizes as 64-bit numbers. If either is 4 GB or more, both are in the Zip64 field.
    fn full_sizes(&self, sizes: [u32; 2]) -> io::Result<[u64; 2]> {
        match self.extra_field(ZIP64_FIELD) {
            Some(field) if sizes.contains(&u32::MAX) => match field.as_chunks().0 {
                &[bytes, compressed, ..] => Ok([bytes, compressed].map(u64::from_le_bytes)),
                _ => Err(damaged("an entry's Zip64 field is malformed")),
            },
            _ => Ok(sizes.map(u64::from)),
        }
    }

    pub fn is_encrypted(&self) -> bool {
        self.flags & ENCRYPTED != 0
    }

    pub fn has_utf8_name(&self) -> bool {
        self.flags & UTF8_NAME != 0
    }

    /// Each field's tag and data, up to the first that is malformed, such as alignment padding.
    pub fn extra_fields(&self) -> impl Iterator<Item = (u16, &[u8])> {
        let mut rest = self.extra.as_slice();
        std::iter::from_fn(move || {
            let (tag, after_tag) = rest.split_first_chunk()?;
            let (length, after_length) = after_tag.split_first_chunk()?;
            let (data, after) =
                after_length.split_at_checked(u16::from_le_bytes(*length).into())?;
            rest = after;
            Some((u16::from_le_bytes(*tag), data))
        })
    }

    pub fn extra_field(&self, wanted: u16) -> Option<&[u8]> {
        self.extra_fields().filter(|(tag, _)| *tag == wanted).last().map(|(_, data)| data)
    }
}
