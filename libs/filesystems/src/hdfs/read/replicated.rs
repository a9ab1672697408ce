//! Reads a range of one block from whichever of its replicas delivers it.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;

use super::Unavailable;
use super::replica::ReplicaReader;
use crate::hdfs::block::{Block, DataNode};
use crate::hdfs::failure::DataNodeFailures;
use crate::hdfs::{Hdfs, wire};

/// A reader of one block that moves to another replica when a DataNode fails.
pub struct ReplicatedReader {
    block: Block,
    token: wire::Token,
    /// The bytes of the block that are still to be read.
    unread: Range<u64>,
    /// The DataNodes that have not failed on this block. The first is the one in use.
    nodes: VecDeque<DataNode>,
    replica: Option<ReplicaReader>,
    failures: DataNodeFailures,
}

impl ReplicatedReader {
    /// Creates a reader, which connects at its first read.
    pub fn new(
        hdfs: &Hdfs,
        block: Block,
        token: &wire::Token,
        mut nodes: Vec<DataNode>,
        range: Range<u64>,
    ) -> Self {
        nodes.sort_by_key(|node| hdfs.data_nodes.has_failed(node));
        ReplicatedReader {
            block,
            token: token.clone(),
            unread: range,
            nodes: nodes.into(),
            replica: None,
            failures: DataNodeFailures::default(),
        }
    }

    pub fn failures(&self) -> &DataNodeFailures {
        &self.failures
    }

    /// Whether all the DataNodes that are left have failed before, on other blocks.
    pub fn has_only_failed_nodes(&self, hdfs: &Hdfs) -> bool {
        self.nodes.iter().all(|node| hdfs.data_nodes.has_failed(node))
    }

    /// Reads at least one byte. The range must have one left, and `buffer` room for it.
    pub fn read(&mut self, hdfs: &Hdfs, buffer: &mut [u8]) -> Result<usize, Unavailable> {
        while let Some(node) = self.nodes.pop_front() {
            match self.read_from(hdfs, &node, buffer) {
                Ok(count) => {
                    self.nodes.push_front(node);
                    return Ok(count);
                }
                Err(error) => {
                    self.replica = None;
                    self.failures.add(&node, &error);
                    hdfs.data_nodes.mark_failed(&node);
                }
            }
        }
        Err(Unavailable)
    }

    /// Fills `buffer` with the bytes at `offset`. They must be within the range.
    pub fn read_exact_at(
        &mut self,
        hdfs: &Hdfs,
        offset: u64,
        mut buffer: &mut [u8],
    ) -> Result<(), Unavailable> {
        if offset != self.unread.start {
            self.unread.start = offset;
            self.replica = None;
        }
        while !buffer.is_empty() {
            let count = self.read(hdfs, buffer)?;
            buffer = &mut buffer[count..];
        }
        Ok(())
    }

    fn read_from(&mut self, hdfs: &Hdfs, node: &DataNode, buffer: &mut [u8]) -> io::Result<usize> {
        let replica = match &mut self.replica {
            Some(replica) => replica,
            None => {
                let range = self.unread.clone();
                self.replica.insert(ReplicaReader::open(
                    hdfs,
                    node,
                    &self.block,
                    &self.token,
                    range,
                )?)
            }
        };
        let count = replica.read(buffer)?;
        self.unread.start += count as u64;
        // All the bytes have been verified, so a failure to finish only loses the connection.
        if self.unread.is_empty()
            && let Some(Ok(connection)) = self.replica.take().map(ReplicaReader::finish)
        {
            hdfs.data_nodes.keep_idle(node, connection);
        }
        Ok(count)
    }
}
