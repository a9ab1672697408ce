//! Reads a TFile, ours or Hadoop's. Only its index is held in memory.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::ops::Range;

use flate2::bufread::ZlibDecoder;

use super::{CHUNK_BYTES, MAGIC, VERSION};

/// The offset of the meta index, the version and the magic.
const TAIL_BYTES: u64 = 28;
/// Enough for over 100,000 blocks.
const MAX_INDEX_BYTES: u64 = 16 << 20;
/// Hadoop's own limit.
const MAX_KEY_BYTES: u64 = 64 * 1024;

/// A function that opens a range of the file.
pub type Source<'a> = &'a dyn Fn(Range<u64>) -> io::Result<Box<dyn Read>>;

/// Where a TFile's data blocks are.
pub struct Index {
    /// Each block, with its count of records.
    blocks: Vec<(Region, u64)>,
}

struct Region {
    place: Range<u64>,
    raw_bytes: u64,
    is_compressed: bool,
}

/// The value of the record that is being read.
struct Value<'a> {
    block: &'a mut dyn BufRead,
    left_in_chunk: u64,
    is_last_chunk: bool,
}

impl Index {
    pub fn read(file: Source, length: u64) -> io::Result<Self> {
        let not_whole = || damaged("it is cut short, or in a format other than TFile");
        let tail_start = length.checked_sub(TAIL_BYTES).ok_or_else(not_whole)?;
        let mut tail = file(tail_start..length)?;
        let offset = array(&mut tail)?;
        let version = array::<4>(&mut tail)?;
        let magic = array(&mut tail)?;
        if magic != MAGIC || version[..2] != VERSION[..2] {
            return Err(not_whole());
        }
        let place = u64::from_be_bytes(offset).min(tail_start)..tail_start;
        let meta_index = Region { raw_bytes: place.end - place.start, place, is_compressed: false };
        let meta_index = &mut &meta_index.load(file)?[..];
        let mut meta_blocks = BTreeMap::new();
        for _ in 0..count(meta_index)? {
            let name = sized(meta_index)?;
            let is_compressed = is_compressed(meta_index)?;
            meta_blocks.insert(name, Region::read(meta_index, is_compressed, length)?);
        }
        let meta_block = |name: &str| {
            meta_blocks.get(name.as_bytes()).ok_or_else(|| damaged("it has no index"))?.load(file)
        };
        let places = &mut &meta_block("data:BCFile.index")?[..];
        let keys = &mut &meta_block("data:TFile.index")?[..];
        let is_compressed = is_compressed(places)?;
        let _first_key = sized(keys)?;
        let blocks = (0..count(places)?).map(|_| {
            let _entry_bytes = count(keys)?;
            let _last_key = sized(keys)?;
            let records = count(keys)?;
            Ok((Region::read(places, is_compressed, length)?, records))
        });
        Ok(Index { blocks: blocks.collect::<io::Result<_>>()? })
    }

    /// The size of all records together, uncompressed.
    pub fn raw_bytes(&self) -> u64 {
        self.blocks.iter().fold(0, |sum, (block, _)| sum.saturating_add(block.raw_bytes))
    }

    /// Shows each key and value to `visitor`, which may read as much of the value as it likes.
    pub fn visit<E: From<io::Error>>(
        &self,
        file: Source,
        mut visitor: impl FnMut(&[u8], &mut dyn Read) -> Result<(), E>,
    ) -> Result<(), E> {
        for (region, records) in &self.blocks {
            let mut block = region.open(file)?;
            for later_records in (0..*records).rev() {
                let key = sized(&mut block)?;
                let mut value = Value { block: &mut block, left_in_chunk: 0, is_last_chunk: false };
                visitor(&key, &mut value)?;
                // A large value ends its block, so one that nobody wants is never fetched.
                if later_records > 0 {
                    io::copy(&mut value, &mut io::sink())?;
                } else if value.is_over() {
                    // zlib's checksum lies at the end.
                    block.fill_buf()?;
                }
            }
        }
        Ok(())
    }
}

impl Region {
    fn read(input: &mut impl Read, is_compressed: bool, file_bytes: u64) -> io::Result<Self> {
        let start = count(input)?;
        let stored_bytes = count(input)?;
        let raw_bytes = count(input)?;
        match start + stored_bytes {
            end if end <= file_bytes => Ok(Region { place: start..end, raw_bytes, is_compressed }),
            _ => Err(damaged("its index points past its end")),
        }
    }

    fn open(&self, file: Source) -> io::Result<Box<dyn BufRead>> {
        let stored = BufReader::with_capacity(CHUNK_BYTES, file(self.place.clone())?);
        Ok(match self.is_compressed {
            true => Box::new(BufReader::with_capacity(CHUNK_BYTES, ZlibDecoder::new(stored))),
            false => Box::new(stored),
        })
    }

    fn load(&self, file: Source) -> io::Result<Vec<u8>> {
        if self.raw_bytes > MAX_INDEX_BYTES {
            return Err(damaged(format!("its index is over {} MiB", MAX_INDEX_BYTES >> 20)));
        }
        exactly(&mut self.open(file)?, self.raw_bytes)
    }
}

impl Value<'_> {
    fn is_over(&self) -> bool {
        self.is_last_chunk && self.left_in_chunk == 0
    }
}

impl Read for Value<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.left_in_chunk == 0 && !self.is_last_chunk {
            let length = number(&mut self.block)?;
            self.left_in_chunk = length.unsigned_abs();
            self.is_last_chunk = length >= 0;
        }
        if self.is_over() || buffer.is_empty() {
            return Ok(0);
        }
        match (&mut self.block).take(self.left_in_chunk).read(buffer)? {
            0 => Err(damaged("a record is cut short")),
            read => {
                self.left_in_chunk -= read as u64;
                Ok(read)
            }
        }
    }
}

pub fn damaged(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}

fn is_compressed(input: &mut impl Read) -> io::Result<bool> {
    match &*String::from_utf8_lossy(&sized(input)?) {
        "none" => Ok(false),
        "gz" => Ok(true),
        other => Err(damaged(format!("it is compressed with {other:?}, and not with gz or none"))),
    }
}

fn array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn exactly(input: &mut impl Read, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes).map(|()| bytes)
}

pub(super) fn number(input: &mut impl Read) -> io::Result<i64> {
    let first = i64::from(i8::from_be_bytes(array(input)?));
    let (high, following) = match first {
        -32.. => (first, 0),
        -72.. => (first + 52, 1),
        -104.. => (first + 88, 2),
        -120.. => (first + 112, 3),
        _ => (i8::from_be_bytes(array(input)?).into(), first + 128),
    };
    (0..following).try_fold(high, |n, _| Ok(n << 8 | i64::from(array::<1>(input)?[0])))
}

fn count(input: &mut impl Read) -> io::Result<u64> {
    number(input)?.try_into().map_err(|_| damaged("a length is negative"))
}

fn sized(input: &mut impl Read) -> io::Result<Vec<u8>> {
    match count(input)? {
        length @ ..=MAX_KEY_BYTES => exactly(input, length),
        _ => Err(damaged("a key is too long")),
    }
}

/// Reads what [`super::java_text`] writes.
pub fn java_text(input: &mut impl Read) -> io::Result<String> {
    let length = u16::from_be_bytes(array(input)?);
    let mut units: Vec<u16> = Vec::new();
    for byte in exactly(input, length.into())?.into_iter().map(u16::from) {
        match (byte, units.last_mut()) {
            (0x80..0xc0, Some(unit)) => *unit = *unit << 6 | byte & 0x3f,
            (0x80.., _) => units.push(byte & 0x1f),
            _ => units.push(byte),
        }
    }
    Ok(String::from_utf16_lossy(&units))
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::io::{Cursor, Write};

    use super::super::Writer;
    use super::*;

    type Records = Vec<(Vec<u8>, Vec<u8>)>;

    fn records(sizes: &[usize]) -> Records {
        let mut random = fastrand::Rng::with_seed(1);
        let mut record = |size: usize| {
            let mut value = vec![0; size];
            random.fill(&mut value);
            (size.to_string().into_bytes(), value)
        };
        sizes.iter().map(|&size| record(size)).collect()
    }

    fn written(records: &Records, is_compressed: bool) -> Vec<u8> {
        let mut writer = Writer::new(Vec::new(), is_compressed).unwrap();
        for (key, value) in records {
            writer.append(key, |out| out.write_all(value)).unwrap();
        }
        writer.finish().unwrap()
    }

    fn part(file: &[u8], place: Range<u64>) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(Cursor::new(file[place.start as usize..place.end as usize].to_vec())))
    }

    fn read(file: &[u8]) -> io::Result<Records> {
        let source = |place| part(file, place);
        let mut found = Vec::new();
        Index::read(&source, file.len() as u64)?.visit(&source, |key, value| {
            let mut bytes = Vec::new();
            value.read_to_end(&mut bytes)?;
            found.push((key.to_vec(), bytes));
            io::Result::Ok(())
        })?;
        Ok(found)
    }

    #[test]
    fn what_is_written_is_read() {
        for sizes in [&[][..], &[0, 1, 65_536, 65_537, 131_072, 5, 300_000, 0]] {
            let records = records(sizes);
            for is_compressed in [false, true] {
                assert!(read(&written(&records, is_compressed)).unwrap() == records);
            }
        }
    }

    #[test]
    fn values_may_be_left_unread() {
        let file = written(&records(&[70_000, 3, 300_000, 9]), true);
        let source = |place| part(&file, place);
        let keys = Cell::new(String::new());
        let index = Index::read(&source, file.len() as u64).unwrap();
        let note = |key: &[u8], value: &mut dyn Read| {
            keys.set(keys.take() + &String::from_utf8_lossy(key) + " ");
            value.read_exact(&mut [0; 2])
        };
        index.visit(&source, note).unwrap();
        assert_eq!(keys.take(), "70000 3 300000 9 ");
    }

    #[test]
    fn damage_gives_an_error_and_no_panic() {
        let records = records(&[40, 7]);
        for is_compressed in [false, true] {
            let file = written(&records, is_compressed);
            for at in 0..file.len() {
                assert!(read(&file[..at]).is_err());
                for byte in [0, 0x7f, 0x80, 0x87, 0xff] {
                    let mut file = file.clone();
                    file[at] = byte;
                    let outcome = read(&file);
                    if is_compressed && (MAGIC.len()..MAGIC.len() + 50).contains(&at) {
                        assert!(outcome.is_err() || outcome.unwrap() == records);
                    }
                }
            }
        }
    }

    #[test]
    fn another_compression_is_named() {
        let mut file = written(&records(&[1]), true);
        let at = file.windows(3).rposition(|window| window == b"\x02gz").unwrap();
        file[at + 1..at + 3].copy_from_slice(b"xz");
        assert!(read(&file).unwrap_err().to_string().contains(r#"compressed with "xz""#));
    }
}
