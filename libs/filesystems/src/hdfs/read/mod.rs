//! Reads a file, block after block.

mod last_block;
mod replica;
mod replicated;
mod striped;

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::rc::Rc;

use self::replicated::ReplicatedReader;
use self::striped::StripedReader;
use super::block::LocatedBlock;
use super::cipher::Decrypting;
use super::erasure_coding::Policy;
use super::failure::{self, DataNodeFailures};
use super::{Hdfs, wire, zone};

/// The largest offset in a request, which the server reads into a Java `long`.
const MAX_OFFSET: u64 = i64::MAX as u64;

/// A reader of a range of a file, as the file was when it was opened. It never ends early without
/// an error.
pub struct FileReader {
    hdfs: Rc<Hdfs>,
    path: String,
    policy: Option<Policy>,
    /// The bytes of the file that are still to be read.
    unread: Range<u64>,
    /// The blocks that hold them, in order.
    blocks: VecDeque<LocatedBlock>,
    /// The reader of the first of those blocks.
    current: Option<BlockReader>,
}

enum BlockReader {
    Replicated(Box<ReplicatedReader>),
    Striped(StripedReader),
}

/// The error that none of a block's known DataNodes can deliver it. The reader's
/// [`DataNodeFailures`] has the causes.
struct Unavailable;

impl FileReader {
    /// Returns a reader that also decrypts, if the file is in an encryption zone.
    pub fn open(hdfs: Rc<Hdfs>, path: &str, part: Range<u64>) -> io::Result<Box<dyn Read>> {
        let located = last_block::locate_with_length(&hdfs, path, &part)?;
        let unread = part.start.min(located.bytes)..part.end.min(located.bytes);
        let cipher = located.encryption.map(|info| zone::cipher(&hdfs, &info, unread.start));
        let reader = FileReader {
            hdfs,
            path: path.to_owned(),
            policy: located.policy,
            unread,
            blocks: located.blocks.into(),
            current: None,
        };
        Ok(match cipher.transpose()? {
            Some(cipher) => Box::new(Decrypting::new(reader, cipher)),
            None => Box::new(reader),
        })
    }

    /// Reads from the block that holds the next byte.
    fn read_block(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let position = self.unread.start;
        while self.blocks.front().is_some_and(|block| block.end() <= position) {
            self.blocks.pop_front();
            self.current = None;
        }
        let located = self.blocks.front_mut().filter(|block| block.offset <= position);
        let located = located.ok_or_else(|| {
            failure::invalid(format!("the NameNode names no block for byte {position}"))
        })?;
        let mut retries_left = self.hdfs.settings.read_retries;
        loop {
            let reader = match &mut self.current {
                Some(reader) => reader,
                None => {
                    self.hdfs.prepare_transfer()?;
                    let end = self.unread.end.min(located.end());
                    let range = position - located.offset..end - located.offset;
                    self.current.insert(BlockReader::new(&self.hdfs, located, &self.policy, range))
                }
            };
            if let Ok(count) = reader.read(&self.hdfs, buffer) {
                return Ok(count);
            }
            if retries_left == 0 {
                return Err(reader.explain(located));
            }
            // A DataNode may be back, the block may have moved, or its token may have expired.
            retries_left -= 1;
            self.current = None;
            std::thread::sleep(self.hdfs.settings.read_pause);
            *located = locate_again(&self.hdfs, &self.path, located)?;
        }
    }
}

impl Read for FileReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() || buffer.is_empty() {
            return Ok(0);
        }
        let count = self.read_block(buffer)?;
        self.unread.start += count as u64;
        Ok(count)
    }
}

impl BlockReader {
    fn new(
        hdfs: &Hdfs,
        located: &LocatedBlock,
        policy: &Option<Policy>,
        range: Range<u64>,
    ) -> Self {
        match policy {
            Some(policy) => BlockReader::Striped(StripedReader::new(hdfs, located, policy, range)),
            None => {
                let nodes = located.replicas.iter().map(|replica| replica.node.clone()).collect();
                let block = located.block.clone();
                let reader = ReplicatedReader::new(hdfs, block, &located.token, nodes, range);
                BlockReader::Replicated(Box::new(reader))
            }
        }
    }

    fn read(&mut self, hdfs: &Hdfs, buffer: &mut [u8]) -> Result<usize, Unavailable> {
        match self {
            BlockReader::Replicated(reader) => reader.read(hdfs, buffer),
            BlockReader::Striped(reader) => reader.read(hdfs, buffer),
        }
    }

    fn explain(&self, located: &LocatedBlock) -> io::Error {
        let mut failures = DataNodeFailures::default();
        let cause = match self {
            _ if located.replicas.is_empty() => "the NameNode knows no DataNode that has it".into(),
            BlockReader::Replicated(reader) => {
                failures.extend(reader.failures());
                "no DataNode delivers a sound copy".into()
            }
            BlockReader::Striped(reader) => {
                reader.failures().for_each(|more| failures.extend(more));
                reader.failure_reason()
            }
        };
        let block = &located.block;
        failures.explain(ErrorKind::Other, format_args!("Could not obtain block {block}: {cause}"))
    }
}

/// What the NameNode knows of the blocks that hold `part` of a file.
fn locate(hdfs: &Hdfs, path: &str, part: &Range<u64>) -> io::Result<wire::LocatedBlocks> {
    let offset = part.start.min(MAX_OFFSET);
    let request = wire::GetBlockLocationsRequest {
        src: Some(path.into()),
        offset: Some(offset),
        length: Some(part.end.min(MAX_OFFSET).saturating_sub(offset)),
        ..Default::default()
    };
    let located = hdfs.call(&request)?.locations.into_option();
    located.ok_or_else(|| failure::not_found(path))
}

/// Looks up the current DataNodes and tokens of a known block.
fn locate_again(hdfs: &Hdfs, path: &str, known: &LocatedBlock) -> io::Result<LocatedBlock> {
    let located = locate(hdfs, path, &(known.offset..known.offset.saturating_add(1)))?;
    let mut candidates = located.blocks.iter().chain(located.last_block.as_ref());
    let same = candidates.find(|candidate| candidate.b.block_id() == known.block.id);
    let same = same.ok_or_else(|| io::Error::other("it changed while it was being read"))?;
    let mut fresh = LocatedBlock::from(same);
    fresh.offset = known.offset;
    fresh.block.bytes = known.block.bytes;
    Ok(fresh)
}
