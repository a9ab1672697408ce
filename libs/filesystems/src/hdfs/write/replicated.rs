//! Writes one replicated block, and recovers from DataNodes that fail.
//!
//! If one fails before any byte is sent, the block is abandoned for one on other DataNodes. If it
//! fails later, the others continue under a new generation stamp, as in Hadoop's `DataStreamer`.
//! The NameNode restores the missing replica afterwards.

use std::io;

use spinnery_conf::file_systems::{HdfsSettings, ReplacementPolicy};
use spinnery_protocol::field;

use super::open_file::OpenFile;
use super::pipeline::{Destination, Pipeline, PipelineFailure, timeout_for};
use crate::hdfs::block::{Block, Replica, operation_header};
use crate::hdfs::transfer::{Operation, check_status};
use crate::hdfs::wire;

/// How many packets may be unacknowledged: 5 MB, as in Hadoop's client.
const WINDOW_PACKETS: usize = 80;
const REPLACEMENT_ATTEMPTS: usize = 3;
/// A copy to a replacement DataNode gets one more DataNode's timeout for every so many bytes.
const BYTES_PER_TIMEOUT: u64 = 12 << 20;

/// A writer of one replicated block.
pub struct ReplicatedWriter {
    /// The block, with the generation stamp that the NameNode has.
    block: Block,
    replicas: Vec<Replica>,
    pipeline: Pipeline,
}

impl ReplicatedWriter {
    pub fn start(file: &mut OpenFile, previous: Option<&Block>) -> io::Result<Self> {
        for _ in 0..=file.hdfs.settings.write_retries {
            let located = file.add_block(previous)?;
            if located.replicas.is_empty() {
                return Err(
                    file.error_with_failures("the NameNode named no DataNode for a new block")
                );
            }
            file.hdfs.prepare_transfer()?;
            let mut pipeline = Pipeline::new(file.layout.checksum, WINDOW_PACKETS);
            let block = located.block;
            let replicas = located.replicas;
            let to = Destination { block: &block, token: &located.token, replicas: &replicas };
            match pipeline.open(file, &to) {
                Ok(()) => return Ok(ReplicatedWriter { block, replicas, pipeline }),
                Err(failure) => file.exclude(&replicas[failure.position].node, &failure.error),
            }
            file.abandon_block(&block)?;
        }
        Err(file.error_with_failures("Unable to create new block"))
    }

    /// Writes one packet.
    pub fn write(&mut self, file: &mut OpenFile, data: &[u8]) -> io::Result<()> {
        self.pipeline.queue(data);
        while let Err(failure) = self.pipeline.send() {
            self.recover(file, failure)?;
        }
        Ok(())
    }

    /// Returns the block as it is on its DataNodes.
    pub fn close(mut self, file: &mut OpenFile) -> io::Result<Block> {
        while let Err(failure) = self.pipeline.close() {
            self.recover(file, failure)?;
        }
        Ok(Block { bytes: self.pipeline.bytes_acknowledged(), ..self.block })
    }

    /// Rebuilds the pipeline without the failed DataNode. The loop ends, because each iteration
    /// excludes one more DataNode permanently.
    fn recover(&mut self, file: &mut OpenFile, mut failure: PipelineFailure) -> io::Result<()> {
        self.block.bytes = self.pipeline.bytes_acknowledged();
        loop {
            file.exclude(&self.replicas.remove(failure.position).node, &failure.error);
            if self.replicas.is_empty() {
                return Err(file
                    .error_with_failures(format_args!("all DataNodes of {} failed", self.block)));
            }
            file.hdfs.prepare_transfer()?;
            if self.wants_replacement(file) {
                self.replace(file)?;
            }
            let next = file.new_generation(&self.block)?;
            let generation_stamp = next.block.generation_stamp;
            let to =
                Destination { block: &self.block, token: &next.token, replicas: &self.replicas };
            match self.pipeline.reopen(file, &to, generation_stamp) {
                Ok(()) => {
                    let new = Block { generation_stamp, ..self.block.clone() };
                    file.update_pipeline(&self.block, &new, self.replicas.iter().map(Some))?;
                    self.block = new;
                    return Ok(());
                }
                Err(another) => failure = another,
            }
        }
    }

    fn wants_replacement(&self, file: &OpenFile) -> bool {
        // The NameNode copies a finished block as well as we could.
        if self.pipeline.is_closing() {
            return false;
        }
        let wanted = file.layout.replication as usize;
        match file.hdfs.settings.replacement {
            ReplacementPolicy::Never => false,
            ReplacementPolicy::WhenHalfAreLost => wanted >= 3 && self.replicas.len() <= wanted / 2,
            ReplacementPolicy::Always => self.replicas.len() < wanted,
        }
    }

    /// Adds a DataNode to the pipeline, with a copy of what has been written.
    fn replace(&mut self, file: &mut OpenFile) -> io::Result<()> {
        for source in self.replicas.iter().cycle().take(REPLACEMENT_ATTEMPTS) {
            let extended = file.add_replica(&self.block, &self.replicas)?;
            let is_new = |candidate: &&Replica| {
                self.replicas.iter().all(|known| known.node.uuid() != candidate.node.uuid())
            };
            let Some(target) = extended.replicas.iter().find(is_new) else { break };
            match self.copy(file, &extended.token, source, target) {
                Ok(()) => {
                    self.replicas.push(target.clone());
                    return Ok(());
                }
                Err(error) => {
                    let cause = format!("{} could not copy the block to it: {error}", source.node);
                    file.exclude(&target.node, &io::Error::other(cause));
                }
            }
        }
        let settings = &file.hdfs.settings;
        let left = self.replicas.len();
        let are_sufficient =
            settings.sufficient_replicas.is_some_and(|minimum| left >= minimum as usize);
        if settings.is_replacement_optional || are_sufficient {
            return Ok(());
        }
        Err(file.error_with_failures(format_args!(
            "{} has {left} of its {} DataNodes left, and no other can be added, which {} asks for",
            self.block,
            file.layout.replication,
            HdfsSettings::REPLACEMENT_KEY
        )))
    }

    fn copy(
        &self,
        file: &OpenFile,
        token: &wire::Token,
        source: &Replica,
        target: &Replica,
    ) -> io::Result<()> {
        let request = wire::OpTransferBlock {
            header: field(operation_header(&self.block, token, &file.hdfs.client_name)),
            targets: vec![target.node.info.clone()],
            target_storage_types: vec![target.storage_type],
            target_storage_ids: vec![target.storage_id.clone()],
            ..Default::default()
        };
        let allowances = 2 + (self.block.bytes / BYTES_PER_TIMEOUT) as usize;
        let timeout = timeout_for(file.hdfs.settings.socket_timeout, allowances);
        let mut connection = file.hdfs.data_nodes.connect(&source.node, token, timeout)?;
        let response = connection.request(Operation::Transfer, &request)?;
        check_status(response.status, response.message())
    }
}
