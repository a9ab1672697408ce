//! Writes one erasure-coded block group, a stripe at a time.
//!
//! Each internal block goes to one DataNode. As many of them may fail as there are parity blocks.
//! The others then go on under a new generation stamp, so that what the failed ones had received is
//! never taken for a whole block. The NameNode has the lost blocks rebuilt afterwards.

use std::io;

use super::open_file::OpenFile;
use super::pipeline::{Destination, Pipeline, PipelineFailure};
use crate::hdfs::block::{Block, LocatedBlock, Replica};
use crate::hdfs::erasure_coding::Policy;
use crate::hdfs::wire;

/// How many packets may be unacknowledged: 1 MB for each internal block.
const WINDOW_PACKETS: usize = 16;

/// A writer of one block group, with a pipeline for each internal block.
pub struct StripedWriter {
    policy: Policy,
    /// The group, with the generation stamp that the NameNode has and the bytes written so far.
    group: Block,
    /// The internal blocks by index, with `None` for one that is lost.
    blocks: Vec<Option<InternalBlock>>,
    /// Whether a DataNode has failed since the generation stamp was last raised.
    needs_recovery: bool,
    parity_cell: Vec<u8>,
}

/// One internal block. It is created at its first byte, so in a small file some never are.
struct InternalBlock {
    replica: Replica,
    token: wire::Token,
    pipeline: Pipeline,
}

impl StripedWriter {
    pub fn start(
        file: &mut OpenFile,
        policy: Policy,
        previous: Option<&Block>,
    ) -> io::Result<Self> {
        let located = file.add_block(previous)?;
        file.hdfs.prepare_transfer()?;
        let block_at = |index| {
            Some(InternalBlock {
                replica: located.replicas.iter().find(|replica| replica.index == index)?.clone(),
                token: located.internal_token(index).clone(),
                pipeline: Pipeline::new(file.layout.checksum, WINDOW_PACKETS),
            })
        };
        let writer = StripedWriter {
            blocks: (0..policy.all_blocks()).map(block_at).collect(),
            group: Block { bytes: 0, ..located.block },
            policy,
            needs_recovery: false,
            parity_cell: Vec::new(),
        };
        writer.check_enough_left(file)?;
        Ok(writer)
    }

    /// Writes one stripe. Only the group's last may be short.
    pub fn write(&mut self, file: &mut OpenFile, stripe: &[u8]) -> io::Result<()> {
        let data_cells: Vec<_> = stripe.chunks(self.policy.cell_bytes).collect();
        let data_blocks = self.policy.data_blocks;
        let codec = self.policy.codec.clone();
        let mut parity_cell = std::mem::take(&mut self.parity_cell);
        self.for_each_block(file, |file, group, internal| {
            let index = internal.replica.index;
            if index < data_blocks {
                return data_cells
                    .get(index)
                    .map_or(Ok(()), |cell| internal.write(file, group, cell));
            }
            codec.encode(index, &data_cells, &mut parity_cell);
            internal.write(file, group, &parity_cell)
        })?;
        self.parity_cell = parity_cell;
        self.group.bytes += stripe.len() as u64;
        self.recover(file)
    }

    /// Returns the group as it is on its DataNodes.
    pub fn close(mut self, file: &mut OpenFile) -> io::Result<Block> {
        self.for_each_block(file, |_, _, internal| internal.pipeline.drain())?;
        self.recover(file)?;
        // A DataNode that fails now has all of its block, so its replica need not be made stale.
        self.for_each_block(file, |_, _, internal| {
            if internal.pipeline.is_connected() { internal.pipeline.close() } else { Ok(()) }
        })?;
        Ok(self.group)
    }

    fn recover(&mut self, file: &mut OpenFile) -> io::Result<()> {
        if !self.needs_recovery {
            return Ok(());
        }
        self.for_each_block(file, |_, _, internal| internal.pipeline.drain())?;
        let mut generation_stamp = self.group.generation_stamp;
        while self.needs_recovery {
            self.needs_recovery = false;
            file.hdfs.prepare_transfer()?;
            let next = file.new_generation(&self.group)?;
            generation_stamp = next.block.generation_stamp;
            self.for_each_block(file, |file, group, internal| internal.reopen(file, group, &next))?;
        }
        let new = Block { generation_stamp, ..self.group.clone() };
        let replicas = self.blocks.iter().map(|block| block.as_ref().map(|block| &block.replica));
        file.update_pipeline(&self.group, &new, replicas)?;
        self.group = new;
        Ok(())
    }

    /// Calls `act` on each block that is not lost. A block for which it fails becomes lost.
    fn for_each_block(
        &mut self,
        file: &mut OpenFile,
        mut act: impl FnMut(&OpenFile, &Block, &mut InternalBlock) -> Result<(), PipelineFailure>,
    ) -> io::Result<()> {
        for slot in &mut self.blocks {
            if let Some(internal) = slot
                && let Err(failure) = act(file, &self.group, internal)
            {
                file.exclude(&internal.replica.node, &failure.error);
                *slot = None;
                self.needs_recovery = true;
            }
        }
        self.check_enough_left(file)
    }

    fn check_enough_left(&self, file: &OpenFile) -> io::Result<()> {
        let left = self.blocks.iter().flatten().count();
        let needed = self.policy.data_blocks;
        if left >= needed {
            return Ok(());
        }
        Err(file.error_with_failures(format_args!(
            "its erasure coding policy needs {needed} DataNodes, and {} has {left} left",
            self.group
        )))
    }
}

impl InternalBlock {
    fn write(
        &mut self,
        file: &OpenFile,
        group: &Block,
        cell: &[u8],
    ) -> Result<(), PipelineFailure> {
        if !self.pipeline.is_connected() {
            let block = group.internal(self.replica.index, 0);
            let replicas = std::slice::from_ref(&self.replica);
            self.pipeline
                .open(file, &Destination { block: &block, token: &self.token, replicas })?;
        }
        for data in cell.chunks(file.layout.packet_bytes()) {
            self.pipeline.queue(data);
            self.pipeline.send()?;
        }
        Ok(())
    }

    fn reopen(
        &mut self,
        file: &OpenFile,
        group: &Block,
        next: &LocatedBlock,
    ) -> Result<(), PipelineFailure> {
        self.token = next.internal_token(self.replica.index).clone();
        if !self.pipeline.is_connected() {
            return Ok(());
        }
        let block = group.internal(self.replica.index, 0);
        let replicas = std::slice::from_ref(&self.replica);
        let to = Destination { block: &block, token: &self.token, replicas };
        self.pipeline.reopen(file, &to, next.block.generation_stamp)
    }
}
