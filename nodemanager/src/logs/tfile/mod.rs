//! Hadoop's TFile: unsorted records in blocks, with the indexes at the end. This file writes it.
//!
//! ```text
//! magic | data blocks | TFile.meta | TFile.index | BCFile.index | meta index | its offset | version | magic
//! ```
//!
//! Nothing here knows of logs or of the NodeManager, and a value of any size streams through.

pub mod reader;

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;

const MAGIC: [u8; 16] = 0xd111d368_91b5d7b6_39df4140_92bae150_u128.to_be_bytes();
const VERSION: [u8; 4] = [0, 1, 0, 0];
/// A block ends with the first record that takes it past this, as in Hadoop's logs.
const BLOCK_BYTES: u64 = 256 * 1024;
const CHUNK_BYTES: usize = 64 * 1024;

/// Writes a TFile in one pass.
pub struct Writer<W> {
    out: W,
    position: u64,
    is_compressed: bool,
    block: Option<Block>,
    first_key: Option<Vec<u8>>,
    records: i64,
    blocks: i64,
    /// Each block's last key and count of records.
    key_index: Vec<u8>,
    /// Each block's place in the file.
    block_index: Vec<u8>,
}

struct Block {
    start: u64,
    raw_bytes: u64,
    records: i64,
    last_key: Vec<u8>,
    /// Present if the file is compressed. What Hadoop calls `gz` is a zlib stream.
    compressor: Option<ZlibEncoder<Vec<u8>>>,
}

/// The value of the record that is being written.
pub struct Value<'a, W> {
    writer: &'a mut Writer<W>,
    chunk: Vec<u8>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut out: W, is_compressed: bool) -> io::Result<Self> {
        out.write_all(&MAGIC)?;
        Ok(Writer {
            out,
            position: MAGIC.len() as u64,
            is_compressed,
            block: None,
            first_key: None,
            records: 0,
            blocks: 0,
            key_index: Vec::new(),
            block_index: Vec::new(),
        })
    }

    /// Adds a record, whose value is what `fill` writes.
    pub fn append(
        &mut self,
        key: &[u8],
        fill: impl FnOnce(&mut Value<W>) -> io::Result<()>,
    ) -> io::Result<()> {
        self.first_key.get_or_insert_with(|| key.to_vec());
        self.records += 1;
        let block = self.block();
        block.records += 1;
        block.last_key = key.to_vec();
        self.write_in_block(&sized(key))?;

        let mut value = Value { writer: self, chunk: Vec::new() };
        fill(&mut value)?;
        let last_chunk = sized(&value.chunk);
        self.write_in_block(&last_chunk)?;
        if self.block().raw_bytes >= BLOCK_BYTES { self.end_block() } else { Ok(()) }
    }

    /// Writes the indexes, without which no record can be read.
    pub fn finish(mut self) -> io::Result<W> {
        self.end_block()?;
        let codec = sized(if self.is_compressed { b"gz" } else { b"none" });
        let no_comparator = sized(b"");
        let first_key = self.first_key.as_deref().map_or_else(Vec::new, sized);
        let meta_blocks = [
            ("data:TFile.meta", [&VERSION[..], &number(self.records), &no_comparator].concat()),
            ("data:TFile.index", [&sized(&first_key)[..], &self.key_index].concat()),
            ("data:BCFile.index", [&codec[..], &number(self.blocks), &self.block_index].concat()),
        ];
        let mut meta_index = number(meta_blocks.len() as i64);
        for (name, content) in meta_blocks {
            let length = content.len() as u64;
            let place = region(self.position, length, length);
            meta_index.extend([sized(name.as_bytes()), sized(b"none"), place].concat());
            self.emit(&content)?;
        }
        self.emit(&[&meta_index[..], &self.position.to_be_bytes(), &VERSION, &MAGIC].concat())?;
        Ok(self.out)
    }

    fn block(&mut self) -> &mut Block {
        self.block.get_or_insert_with(|| Block {
            start: self.position,
            raw_bytes: 0,
            records: 0,
            last_key: Vec::new(),
            compressor: (self.is_compressed)
                .then(|| ZlibEncoder::new(Vec::new(), Compression::default())),
        })
    }

    fn write_in_block(&mut self, bytes: &[u8]) -> io::Result<()> {
        let block = self.block();
        block.raw_bytes += bytes.len() as u64;
        let Some(compressor) = &mut block.compressor else { return self.emit(bytes) };
        compressor.write_all(bytes)?;
        let compressed = std::mem::take(compressor.get_mut());
        self.emit(&compressed)
    }

    fn end_block(&mut self) -> io::Result<()> {
        let Some(block) = self.block.take() else { return Ok(()) };
        if let Some(compressor) = block.compressor {
            self.emit(&compressor.finish()?)?;
        }
        self.blocks += 1;
        self.key_index.extend(sized(&[sized(&block.last_key), number(block.records)].concat()));
        self.block_index.extend(region(block.start, self.position - block.start, block.raw_bytes));
        Ok(())
    }

    fn emit(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}

impl<W: Write> Write for Value<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.chunk.len() == CHUNK_BYTES {
            // A negative length says that another chunk follows.
            self.writer.write_in_block(&number(-(CHUNK_BYTES as i64)))?;
            self.writer.write_in_block(&self.chunk)?;
            self.chunk.clear();
        }
        let taken = bytes.len().min(CHUNK_BYTES - self.chunk.len());
        self.chunk.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// TFile's own variable-length integer, which is not that of Hadoop's `Writable`s.
fn number(n: i64) -> Vec<u8> {
    let fits = |bytes: usize, limit: i64| (-limit..limit).contains(&(n >> (8 * bytes)));
    let (first, following) = match n {
        -32..128 => (n, 0),
        _ if fits(1, 20) => ((n >> 8) - 52, 1),
        _ if fits(2, 16) => ((n >> 16) - 88, 2),
        _ if fits(3, 8) => ((n >> 24) - 112, 3),
        _ => {
            let length = (4..8).find(|&length| fits(length - 1, 128)).unwrap_or(8);
            (length as i64 - 129, length)
        }
    };
    [&[first as u8], &n.to_be_bytes()[8 - following..]].concat()
}

/// Returns the bytes behind their length.
fn sized(bytes: &[u8]) -> Vec<u8> {
    [&number(bytes.len() as i64), bytes].concat()
}

fn region(start: u64, stored_bytes: u64, raw_bytes: u64) -> Vec<u8> {
    [start, stored_bytes, raw_bytes]
        .into_iter()
        .flat_map(|value| number(value.cast_signed()))
        .collect()
}

/// A text as Java's `DataOutput.writeUTF` has it: a length, and each UTF-16 unit on its own.
pub fn java_text(text: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for unit in text.encode_utf16() {
        let six_bits = |shift: u16| 0x80 | (unit >> shift) as u8 & 0x3f;
        match unit {
            1..0x80 => bytes.push(unit as u8),
            0 | 0x80..0x800 => bytes.extend([0xc0 | (unit >> 6) as u8, six_bits(0)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, six_bits(6), six_bits(0)]),
        }
    }
    let length = u16::try_from(bytes.len())
        .map_err(|_| io::Error::other(format!("a text of {} bytes is too long", bytes.len())))?;
    Ok([&length.to_be_bytes(), &bytes[..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hex(bytes: &[u8]) -> String {
        bytes.iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// What `org.apache.hadoop.io.file.tfile.Utils.writeVLong` writes at each change of form.
    #[test]
    fn numbers_are_hadoops() {
        let vectors = [
            (-65536, "a70000"),
            (-33, "cbdf"),
            (-32, "e0"),
            (127, "7f"),
            (128, "cc80"),
            (5119, "dfff"),
            (5120, "a81400"),
            (1048575, "b7ffff"),
            (1048576, "90100000"),
            (134217727, "97ffffff"),
            (134217728, "8308000000"),
            (2147483647, "837fffffff"),
            (2147483648, "840080000000"),
            (549755813888, "85008000000000"),
            (9223372036854775807, "877fffffffffffffff"),
        ];
        for (n, expected) in vectors {
            assert_eq!(hex(&number(n)), expected, "{n}");
            assert_eq!(reader::number(&mut &number(n)[..]).unwrap(), n);
        }
    }

    #[test]
    fn texts_are_javas() {
        assert_eq!(hex(&java_text("a\0é日😀").unwrap()), "000e61c080c3a9e697a5eda0bdedb880");
        let read = reader::java_text(&mut &java_text("a\0é日😀").unwrap()[..]);
        assert_eq!(read.unwrap(), "a\0é日😀");
        assert!(java_text(&"é".repeat(40_000)).is_err());
    }
}
