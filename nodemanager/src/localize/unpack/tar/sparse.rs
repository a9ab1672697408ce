//! The maps that say which regions of a sparse file a tar stores.
//!
//! GNU tar has four formats. Its own keeps the map in the header and the blocks after it. In pax
//! archives, versions 0.0 and 0.1 keep it in extended records, and 1.0 before the file's data.
//! bsdtar writes 1.0 for every file with holes, without being asked.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::pax::number;
use super::reader::{BLOCK_BYTES, Kind};
use crate::localize::unpack::damaged;
use crate::localize::unpack::input::Input;

const MAX_REGIONS: usize = 1_000_000;
/// Twenty digits and a line break.
const MAX_LINE_BYTES: u64 = 21;

/// A file's size, and its stored regions in ascending order.
pub struct Map {
    bytes: u64,
    regions: Vec<Range<u64>>,
}

impl Map {
    fn new(bytes: u64) -> Self {
        Map { bytes, regions: Vec::new() }
    }

    fn add(&mut self, offset: u64, length: u64) -> io::Result<()> {
        if self.regions.len() == MAX_REGIONS {
            return Err(damaged(format!("its sparse map has more than {MAX_REGIONS} regions")));
        }
        let previous_end = self.regions.last().map_or(0, |region| region.end);
        match offset.checked_add(length) {
            Some(end) if previous_end <= offset && end <= self.bytes => {
                self.regions.push(offset..end);
                Ok(())
            }
            _ => Err(malformed()),
        }
    }

    fn add_gnu(&mut self, regions: &[GnuSparseHeader]) -> io::Result<()> {
        let mut used = regions.iter().take_while(|region| !region.is_empty());
        used.try_for_each(|region| self.add(region.offset()?, region.length()?))
    }

    /// Fails unless the regions add up to the `stored` bytes that follow in the archive.
    pub fn into_kind(self, stored: u64) -> io::Result<Kind> {
        let Map { bytes, regions } = self;
        if regions.iter().map(|region| region.end - region.start).sum::<u64>() != stored {
            return Err(malformed());
        }
        Ok(Kind::SparseFile { bytes, regions })
    }
}

pub fn read_gnu_map(header: &Header, input: &mut Input<impl Read>) -> io::Result<Map> {
    let header = header.as_gnu().ok_or_else(|| damaged("its sparse format is not GNU tar's"))?;
    let mut map = Map::new(header.real_size()?);
    map.add_gnu(&header.sparse)?;
    let mut is_extended = header.is_extended();
    while is_extended {
        let mut block = GnuExtSparseHeader::new();
        *block.as_mut_bytes() = input.array()?;
        is_extended = block.is_extended();
        // Every block but the last is full, so the limit on regions bounds the blocks too.
        if is_extended && block.sparse().iter().any(GnuSparseHeader::is_empty) {
            return Err(malformed());
        }
        map.add_gnu(block.sparse())?;
    }
    Ok(map)
}

/// What the `GNU.sparse` records of a pax header say.
#[derive(Default)]
pub struct PaxSparse {
    /// The file's real name. The header has a stand-in, such as `GNUSparseFile.0/NAME`.
    pub name: Option<Vec<u8>>,
    bytes: Option<u64>,
    major_version: u64,
    /// Offsets and lengths alternately, in the versions before 1.0.
    numbers: Vec<u64>,
}

impl PaxSparse {
    pub fn take_record(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        match key.strip_prefix(b"GNU.sparse.") {
            Some(b"name") => self.name = Some(value.to_vec()),
            Some(b"size" | b"realsize") => self.bytes = Some(number(value)?),
            Some(b"major") => self.major_version = number(value)?,
            Some(b"offset" | b"numbytes") => self.numbers.push(number(value)?),
            Some(b"map") => {
                self.numbers =
                    value.split(|&byte| byte == b',').map(number).collect::<Result<_, _>>()?
            }
            _ => {}
        }
        Ok(())
    }

    pub fn is_present(&self) -> bool {
        self.bytes.is_some() || self.major_version > 0 || !self.numbers.is_empty()
    }

    /// Builds the map. If it is at the start of the member's `data`, that part is consumed.
    pub fn read_map(&self, data: impl BufRead) -> io::Result<Map> {
        let mut map = Map::new(self.bytes.ok_or_else(malformed)?);
        match (self.major_version, self.numbers.as_chunks()) {
            (0, (pairs, [])) => {
                pairs.iter().try_for_each(|&[offset, length]| map.add(offset, length))?
            }
            (0, _) => return Err(malformed()),
            (1, _) => read_lines(&mut map, data)?,
            (version, _) => {
                return Err(damaged(format!("version {version} of the sparse format is unknown")));
            }
        }
        Ok(map)
    }
}

/// Reads a map of version 1.0: a count, then offsets and lengths, each a decimal line, and zeros up
/// to the end of the block.
fn read_lines(map: &mut Map, mut data: impl BufRead) -> io::Result<()> {
    let mut consumed = 0;
    let mut next_number = || {
        let mut line = Vec::new();
        consumed += data.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        number(line.strip_suffix(b"\n").ok_or_else(malformed)?)
    };
    for _ in 0..next_number()? {
        map.add(next_number()?, next_number()?)?;
    }
    let padding = consumed.next_multiple_of(BLOCK_BYTES) - consumed;
    data.read_exact(&mut [0; BLOCK_BYTES][..padding])
}

fn malformed() -> io::Error {
    damaged("its sparse map is malformed")
}
