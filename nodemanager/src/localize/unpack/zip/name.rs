//! The name that Hadoop gives a zip entry.

use std::io;

use super::Dialect;
use super::header::LocalHeader;
use crate::localize::unpack::damaged;

const UNICODE_PATH_FIELD: u16 = 0x7075;
const MS_DOS: u8 = 0;

/// Decodes an entry's name. Java reads every name as UTF-8, whatever the header says.
pub fn decode(header: &LocalHeader, dialect: Dialect) -> io::Result<String> {
    if dialect == Dialect::Jar {
        return String::from_utf8(header.name.clone())
            .map_err(|_| damaged(format!("the name {:?} is not UTF-8", lossy(&header.name))));
    }
    let name = lossy(unicode_path(header).unwrap_or(&header.name));
    // `ZipArchiveEntry.setName` does this for PowerShell and .NET, which write backslashes.
    if header.platform == MS_DOS && !name.contains('/') {
        return Ok(name.replace('\\', "/"));
    }
    Ok(name)
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut checksum = flate2::Crc::new();
    checksum.update(bytes);
    checksum.sum()
}

/// The UTF-8 name that WinZip and WinRAR add, unless the entry has been renamed since.
fn unicode_path(header: &LocalHeader) -> Option<&[u8]> {
    let field = header.extra_field(UNICODE_PATH_FIELD)?;
    let (original, name) = field.strip_prefix(&[1])?.split_first_chunk()?;
    let is_current = u32::from_le_bytes(*original) == checksum(&header.name);
    (is_current && !header.has_utf8_name()).then_some(name)
}

/// Decodes UTF-8 with a `?` for each malformed sequence, as Commons Compress does.
fn lossy(mut bytes: &[u8]) -> String {
    let mut text = String::new();
    while let Some(chunk) = bytes.utf8_chunks().next() {
        text.push_str(chunk.valid());
        bytes = &bytes[chunk.valid().len()..];
        let malformed = match bytes {
            [] => break,
            // An encoded surrogate is one sequence to Java, and three to Rust.
            [0xed, 0xa0..=0xbf, 0x80..=0xbf, ..] => 3,
            [0xed, 0xa0..=0xbf, ..] => 2,
            _ => chunk.invalid().len(),
        };
        text.push('?');
        bytes = &bytes[malformed..];
    }
    text
}
