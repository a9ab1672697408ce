//! Decompresses one zip entry, and verifies its size and its checksum.

use std::io::{self, BufRead, Read};

use bzip2::bufread::BzDecoder;
use deflate64::Deflate64Decoder;
use flate2::bufread::DeflateDecoder;
use flate2::{Crc, CrcReader};

use super::header::{LocalHeader, Totals};
use super::{CENTRAL_HEADER, DATA_DESCRIPTOR, LOCAL_HEADER};
use crate::localize::unpack::input::Input;
use crate::localize::unpack::{cut_short, damaged};

const STORED: u16 = 0;
const DEFLATE: u16 = 8;
/// Windows Explorer uses it for files over 2 GB.
const DEFLATE64: u16 = 9;
const BZIP2: u16 = 12;
/// The longest data descriptor, and the signature of the record after it.
const DESCRIPTOR_LOOKAHEAD: usize = 28;

/// Has `consume` read the entry's content to its end, and leaves `input` at the next record.
pub fn read<T>(
    header: &LocalHeader,
    input: &mut Input<impl Read>,
    consume: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<T> {
    if header.is_encrypted() {
        return Err(damaged("it is encrypted"));
    }
    let start = input.position();
    let (outcome, checksum, bytes) = match header.totals {
        Some(totals) => {
            let mut compressed = input.exactly(totals.compressed_bytes);
            let measured = decompress(header.method, &mut compressed, consume)?;
            io::copy(&mut compressed, &mut io::sink())?;
            measured
        }
        None if header.method == STORED => {
            measure(UntilDescriptor { input, checksum: Crc::new(), bytes: 0 }, consume)?
        }
        // A compressed stream marks its own end.
        None => decompress(header.method, &mut *input, consume)?,
    };
    let found = Totals { checksum, compressed_bytes: input.position() - start, bytes };
    match header.totals {
        Some(totals) if totals == found => {}
        Some(_) => return Err(mismatch()),
        None => {
            let ahead = input.peek(DESCRIPTOR_LOOKAHEAD)?;
            let failure = if ahead.len() < DESCRIPTOR_LOOKAHEAD { cut_short } else { mismatch };
            let length = descriptor_length(ahead, found).ok_or_else(failure)?;
            input.consume(length);
        }
    }
    Ok(outcome)
}

fn decompress<T>(
    method: u16,
    compressed: impl BufRead,
    consume: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<(T, u32, u64)> {
    let unsupported = match method {
        STORED => return measure(compressed, consume),
        DEFLATE => return measure(DeflateDecoder::new(compressed), consume),
        DEFLATE64 => return measure(Deflate64Decoder::with_buffer(compressed), consume),
        BZIP2 => return measure(BzDecoder::new(compressed), consume),
        1..=6 => "from PKZIP 1",
        14 => "LZMA",
        93 => "Zstandard",
        95 => "XZ",
        98 => "PPMd",
        _ => "unknown",
    };
    Err(damaged(format!(
        "its compression method, {method} ({unsupported}), is unsupported; use Deflate"
    )))
}

/// Has `consume` read the content, and returns its result with the content's checksum and length.
fn measure<T>(
    content: impl Read,
    consume: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<(T, u32, u64)> {
    // The limit is never reached. It counts the bytes, which `CrcReader` does only up to 4 GB.
    let mut content = CrcReader::new(content.take(u64::MAX));
    let outcome = consume(&mut content)?;
    Ok((outcome, content.crc().sum(), u64::MAX - content.get_ref().limit()))
}

/// The length of the data descriptor at the start of `bytes`, if it agrees with `totals` and
/// another record follows it.
///
/// Its signature is optional, and nothing says reliably whether its sizes have 4 bytes or 8. macOS
/// writes 4 also for files over 4 GB.
fn descriptor_length(bytes: &[u8], totals: Totals) -> Option<usize> {
    let unsigned = bytes.strip_prefix(&DATA_DESCRIPTOR).unwrap_or(bytes);
    let sizes = unsigned.strip_prefix(&totals.checksum.to_le_bytes())?;
    [4, 8].into_iter().find_map(|width| {
        let rest = sizes
            .strip_prefix(&totals.compressed_bytes.to_le_bytes()[..width])?
            .strip_prefix(&totals.bytes.to_le_bytes()[..width])?;
        let is_followed = rest.starts_with(&LOCAL_HEADER) || rest.starts_with(&CENTRAL_HEADER);
        is_followed.then_some(bytes.len() - rest.len())
    })
}

/// A stored entry of unknown length. It ends at the first signed data descriptor that agrees with
/// the bytes before it.
struct UntilDescriptor<'a, R> {
    input: &'a mut Input<R>,
    checksum: Crc,
    bytes: u64,
}

impl<R: Read> Read for UntilDescriptor<'_, R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let ahead = self.input.peek(DESCRIPTOR_LOOKAHEAD)?;
        if ahead.len() < DESCRIPTOR_LOOKAHEAD {
            return Err(cut_short());
        }
        let bytes = self.bytes;
        let totals = Totals { checksum: self.checksum.sum(), compressed_bytes: bytes, bytes };
        if ahead.starts_with(&DATA_DESCRIPTOR) && descriptor_length(ahead, totals).is_some() {
            return Ok(0);
        }
        // Up to the next place where a descriptor might start.
        let candidates = ahead[1..].array_windows().take(out.len());
        let clear = 1 + candidates.take_while(|&bytes| *bytes != DATA_DESCRIPTOR).count();
        let length = (&ahead[..clear]).read(out)?;
        self.checksum.update(&out[..length]);
        self.bytes += length as u64;
        self.input.consume(length);
        Ok(length)
    }
}

fn mismatch() -> io::Error {
    damaged("it is damaged: its size or its checksum is not the recorded one")
}
