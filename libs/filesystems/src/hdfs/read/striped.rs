//! Reads a range of an erasure-coded block group, one stripe at a time.
//!
//! Parity blocks are read only in place of data blocks that are unavailable.

use std::ops::Range;

use super::Unavailable;
use super::replicated::ReplicatedReader;
use crate::hdfs::Hdfs;
use crate::hdfs::block::LocatedBlock;
use crate::hdfs::erasure_coding::Policy;
use crate::hdfs::failure::DataNodeFailures;

/// A reader of one block group that rebuilds missing cells from parity.
pub struct StripedReader {
    policy: Policy,
    group_bytes: u64,
    /// The bytes of the group that are still to be returned.
    unread: Range<u64>,
    /// A reader for each internal block, by index. An internal block has several replicas while a
    /// DataNode is being decommissioned.
    blocks: Vec<ReplicatedReader>,
    /// The blocks' indices, in the order in which they are tried.
    preference: Vec<usize>,
    /// The number of the stripe whose data is in `cells`.
    loaded_stripe: Option<u64>,
    cells: Vec<Vec<u8>>,
}

impl StripedReader {
    pub fn new(hdfs: &Hdfs, group: &LocatedBlock, policy: &Policy, range: Range<u64>) -> Self {
        let stripe_bytes = policy.stripe_bytes() as u64;
        let cell_bytes = policy.cell_bytes as u64;
        let start = range.start / stripe_bytes * cell_bytes;
        let end = range.end.div_ceil(stripe_bytes).saturating_mul(cell_bytes);
        let reader_of = |index| {
            let block = group.block.internal(index, policy.block_length(group.block.bytes, index));
            let replicas = group.replicas.iter().filter(|replica| replica.index == index);
            let nodes = replicas.map(|replica| replica.node.clone()).collect();
            let range = start..end.min(block.bytes);
            ReplicatedReader::new(hdfs, block, group.internal_token(index), nodes, range)
        };
        let blocks: Vec<_> = (0..policy.all_blocks()).map(reader_of).collect();
        let mut preference: Vec<_> = (0..blocks.len()).collect();
        preference.sort_by_key(|index| blocks[*index].has_only_failed_nodes(hdfs));
        StripedReader {
            policy: policy.clone(),
            group_bytes: group.block.bytes,
            unread: range,
            blocks,
            preference,
            loaded_stripe: None,
            cells: vec![Vec::new(); policy.all_blocks()],
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = &DataNodeFailures> {
        self.blocks.iter().map(ReplicatedReader::failures)
    }

    /// Why the group cannot be read, once a read has failed.
    pub fn failure_reason(&self) -> String {
        let Policy { parity_blocks, .. } = self.policy;
        format!(
            "more of its erasure-coded blocks are lost than the {parity_blocks} that can be rebuilt"
        )
    }

    /// Reads at least one byte. The range must have one left, and `buffer` room for it.
    pub fn read(&mut self, hdfs: &Hdfs, buffer: &mut [u8]) -> Result<usize, Unavailable> {
        let stripe_bytes = self.policy.stripe_bytes() as u64;
        let stripe = self.unread.start / stripe_bytes;
        if self.loaded_stripe != Some(stripe) {
            self.load(hdfs, stripe)?;
            self.loaded_stripe = Some(stripe);
        }
        let offset = (self.unread.start % stripe_bytes) as usize;
        let cell = &self.cells[offset / self.policy.cell_bytes];
        let available = &cell[offset % self.policy.cell_bytes..];
        let wanted = (self.unread.end - self.unread.start).min(buffer.len() as u64) as usize;
        let count = available.len().min(wanted);
        buffer[..count].copy_from_slice(&available[..count]);
        self.unread.start += count as u64;
        Ok(count)
    }

    /// Fills `cells` with the data of one stripe, rebuilding what cannot be read.
    fn load(&mut self, hdfs: &Hdfs, stripe: u64) -> Result<(), Unavailable> {
        let policy = &self.policy;
        let whole = policy.stripe_bytes() as u64;
        let stripe_bytes = (self.group_bytes - stripe * whole).min(whole) as usize;
        let offset = stripe * policy.cell_bytes as u64;
        let length_of = |index| policy.cell_length(stripe_bytes, index);

        // A cell past the end of the file is known without being read.
        let mut known: Vec<_> =
            (0..policy.data_blocks).filter(|index| length_of(*index) == 0).collect();
        known.iter().for_each(|index| self.cells[*index].clear());
        for &index in &self.preference {
            if known.len() < policy.data_blocks && length_of(index) > 0 {
                let cell = &mut self.cells[index];
                cell.resize(length_of(index), 0);
                if self.blocks[index].read_exact_at(hdfs, offset, cell).is_ok() {
                    known.push(index);
                }
            }
        }
        for lost in (0..policy.data_blocks).filter(|index| !known.contains(index)) {
            let sources: Vec<_> =
                known.iter().map(|index| (*index, &*self.cells[*index])).collect();
            let rebuilt = policy.codec.decode(lost, length_of(lost), &sources);
            self.cells[lost] = rebuilt.ok_or(Unavailable)?;
        }
        Ok(())
    }
}
