//! A file that is open for writing, and the calls to the NameNode that concern it.

use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::{Duration, Instant};

use protobuf::MessageField;
use spinnery_conf::file_systems::HdfsSettings;
use spinnery_protocol::field;

use super::keep_alive::KeepAlive;
use crate::caller::reworded;
use crate::hdfs::block::{Block, DataNode, LocatedBlock, Replica};
use crate::hdfs::cipher::Cipher;
use crate::hdfs::erasure_coding::Policy;
use crate::hdfs::failure::DataNodeFailures;
use crate::hdfs::name_node::NameNodeClient;
use crate::hdfs::transfer::{Checksum, MAX_DATA_BYTES};
use crate::hdfs::{Hdfs, permission, wire, zone};
use crate::{FileSystem, new_runtime};

/// Hadoop's `CreateFlag`s.
const CREATE: u32 = 1;
const OVERWRITE: u32 = 2;

/// Half of the lease's soft limit, after which another client may take the file over.
const LEASE_RENEWAL_INTERVAL: Duration = Duration::from_secs(30);
const FIRST_COMPLETE_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_COMPLETE_PAUSE: Duration = Duration::from_secs(1);

/// How a file's bytes are stored.
pub struct Layout {
    pub replication: u32,
    /// The size of one block, or internal block. It is a multiple of the chunk size and the cell
    /// size.
    pub block_bytes: u64,
    pub checksum: Checksum,
    pub policy: Option<Policy>,
}

impl Layout {
    fn new(replication: u32, block_bytes: u64, checksum: Checksum, policy: Option<Policy>) -> Self {
        // Only a block's last packet may end within a chunk.
        let checksum = match &policy {
            _ if checksum.chunk_bytes() > MAX_DATA_BYTES => Checksum::DEFAULT,
            Some(policy) if !policy.cell_bytes.is_multiple_of(checksum.chunk_bytes()) => {
                Checksum::DEFAULT
            }
            _ => checksum,
        };
        let step =
            policy.as_ref().map_or(checksum.chunk_bytes(), |policy| policy.cell_bytes) as u64;
        Layout { replication, block_bytes: (block_bytes / step).max(1) * step, checksum, policy }
    }

    pub fn packet_bytes(&self) -> usize {
        MAX_DATA_BYTES - MAX_DATA_BYTES % self.checksum.chunk_bytes()
    }

    /// How much of the file a packet holds, or a stripe.
    pub fn unit_bytes(&self) -> usize {
        self.policy.as_ref().map_or(self.packet_bytes(), Policy::stripe_bytes)
    }

    /// How much of the file a block holds, or a block group.
    pub fn block_capacity(&self) -> u64 {
        let data_blocks = self.policy.as_ref().map_or(1, |policy| policy.data_blocks);
        self.block_bytes.saturating_mul(data_blocks as u64)
    }
}

/// A file whose lease this client holds, and renews until the value is dropped.
pub struct OpenFile {
    pub hdfs: Rc<Hdfs>,
    pub path: String,
    pub layout: Layout,
    id: u64,
    /// The DataNodes that have failed, which are excluded from later blocks.
    excluded: Vec<DataNode>,
    failures: DataNodeFailures,
    _lease_renewal: KeepAlive,
}

impl OpenFile {
    /// In an encryption zone, also returns the cipher through which all bytes must go.
    pub fn create(hdfs: Rc<Hdfs>, path: &str, mode: u32) -> io::Result<(Self, Option<Cipher>)> {
        let defaults = hdfs.server_defaults()?;
        let replication = hdfs.settings.replication.unwrap_or(defaults.replication());
        let block_bytes = hdfs.settings.block_bytes.unwrap_or(defaults.block_size());
        let kind = defaults.checksum_type.unwrap_or(defaults.checksum_type().into());
        let checksum = Checksum::new(kind, defaults.bytes_per_checksum())?;
        let response = hdfs.call(&wire::CreateRequest {
            src: Some(path.into()),
            masked: permission(mode),
            client_name: Some(hdfs.client_name.clone()),
            create_flag: Some(CREATE | OVERWRITE),
            create_parent: Some(false),
            replication: Some(replication),
            block_size: Some(block_bytes),
            crypto_protocol_version: vec![zone::PROTOCOL_VERSION.into()],
            ..Default::default()
        })?;
        let status = response.fs.get_or_default();
        // The first error matters more than a failure to remove the empty file.
        let remove = |_: &io::Error| drop(hdfs.delete(path));
        let policy = Policy::of(status.ec_policy.as_ref()).inspect_err(remove)?;
        let cipher = status.file_encryption_info.as_ref().map(|info| zone::cipher(&hdfs, info, 0));
        let cipher = cipher.transpose().inspect_err(remove)?;
        let file = OpenFile {
            path: path.to_owned(),
            layout: Layout::new(replication, block_bytes, checksum, policy),
            id: status.file_id(),
            excluded: Vec::new(),
            failures: DataNodeFailures::default(),
            _lease_renewal: renew_lease(&hdfs)?,
            hdfs,
        };
        Ok((file, cipher))
    }

    /// Records a DataNode's failure for messages, and excludes it from the file's later blocks.
    pub fn exclude(&mut self, node: &DataNode, error: &io::Error) {
        self.failures.add(node, error);
        if !self.excluded.iter().any(|known| known.uuid() == node.uuid()) {
            self.excluded.push(node.clone());
        }
    }

    /// An error whose message is `what`, followed by the DataNodes that have failed.
    pub fn error_with_failures(&self, what: impl std::fmt::Display) -> io::Error {
        self.failures.explain(ErrorKind::Other, what)
    }

    /// A new block after `previous`, and the DataNodes to write it to.
    pub fn add_block(&mut self, previous: Option<&Block>) -> io::Result<LocatedBlock> {
        let response = self.hdfs.call(&wire::AddBlockRequest {
            src: Some(self.path.clone()),
            client_name: Some(self.hdfs.client_name.clone()),
            previous: optional(previous),
            exclude_nodes: descriptions(&self.excluded),
            file_id: Some(self.id),
            ..Default::default()
        });
        // If the NameNode has no DataNodes left to choose, the reason is in why we excluded some.
        let response = response.map_err(|error| reworded(&error, self.failures.after(&error)))?;
        Ok(response.block.get_or_default().into())
    }

    pub fn abandon_block(&self, block: &Block) -> io::Result<()> {
        let request = wire::AbandonBlockRequest {
            b: field(block),
            src: Some(self.path.clone()),
            holder: Some(self.hdfs.client_name.clone()),
            file_id: Some(self.id),
            ..Default::default()
        };
        self.hdfs.call(&request).map(drop)
    }

    /// The block's replicas with one more among them, if the NameNode finds a DataNode for it.
    pub fn add_replica(&self, block: &Block, replicas: &[Replica]) -> io::Result<LocatedBlock> {
        let response = self.hdfs.call(&wire::GetAdditionalDatanodeRequest {
            src: Some(self.path.clone()),
            blk: field(block),
            existings: descriptions(replicas.iter().map(|replica| &replica.node)),
            excludes: descriptions(&self.excluded),
            num_additional_nodes: Some(1),
            client_name: Some(self.hdfs.client_name.clone()),
            existing_storage_uuids: replicas
                .iter()
                .map(|replica| replica.storage_id.clone())
                .collect(),
            file_id: Some(self.id),
            ..Default::default()
        })?;
        Ok(response.block.get_or_default().into())
    }

    /// The first step of a recovery: the block with a new generation stamp, and new tokens.
    pub fn new_generation(&self, block: &Block) -> io::Result<LocatedBlock> {
        let response = self.hdfs.call(&wire::UpdateBlockForPipelineRequest {
            block: field(block),
            client_name: Some(self.hdfs.client_name.clone()),
            ..Default::default()
        })?;
        Ok(response.block.get_or_default().into())
    }

    /// The last step of a recovery: reports the replicas of the new generation to the NameNode. In
    /// a block group, the replicas are by index, with `None` for a block that is lost.
    pub fn update_pipeline<'a>(
        &self,
        old: &Block,
        new: &Block,
        replicas: impl Iterator<Item = Option<&'a Replica>>,
    ) -> io::Result<()> {
        let (new_nodes, storage_ids) = replicas
            .map(|replica| match replica {
                Some(replica) => {
                    (replica.node.info.id.get_or_default().clone(), replica.storage_id.clone())
                }
                None => (no_data_node(), String::new()),
            })
            .unzip();
        let request = wire::UpdatePipelineRequest {
            client_name: Some(self.hdfs.client_name.clone()),
            old_block: field(old),
            new_block: field(new),
            new_nodes,
            storage_ids,
            ..Default::default()
        };
        self.hdfs.call(&request).map(drop)
    }

    /// Closes the file. The NameNode agrees once enough DataNodes have reported the last block.
    pub fn complete(&self, last: Option<&Block>) -> io::Result<()> {
        let request = wire::CompleteRequest {
            src: Some(self.path.clone()),
            client_name: Some(self.hdfs.client_name.clone()),
            last: optional(last),
            file_id: Some(self.id),
            ..Default::default()
        };
        let started = Instant::now();
        let timeout = self.hdfs.settings.call_timeout;
        let mut pause = FIRST_COMPLETE_PAUSE;
        while !self.hdfs.call(&request)?.result() {
            if started.elapsed() > timeout {
                return Err(self.error_with_failures(format_args!(
                    "too few DataNodes have reported its last block to the NameNode in {timeout:?} \
                     ({})",
                    HdfsSettings::CALL_TIMEOUT_KEY
                )));
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_COMPLETE_PAUSE);
        }
        Ok(())
    }
}

fn renew_lease(hdfs: &Hdfs) -> io::Result<KeepAlive> {
    let name_nodes = hdfs.name_node.borrow().name_nodes().clone();
    let client_name = Some(hdfs.client_name.clone());
    let request = wire::RenewLeaseRequest { client_name, ..Default::default() };
    KeepAlive::every(LEASE_RENEWAL_INTERVAL, move || {
        // If the lease is lost, the writer's next call fails and says so.
        if let Ok(runtime) = new_runtime() {
            let _ = runtime.block_on(NameNodeClient::new(name_nodes.clone()).call(&request));
        }
    })
}

fn optional(block: Option<&Block>) -> MessageField<wire::ExtendedBlock> {
    block.map(wire::ExtendedBlock::from).into()
}

fn descriptions<'a>(nodes: impl IntoIterator<Item = &'a DataNode>) -> Vec<wire::DatanodeInfo> {
    nodes.into_iter().map(|node| node.info.clone()).collect()
}

/// Hadoop's `DatanodeID.EMPTY_DATANODE_ID`.
fn no_data_node() -> wire::DatanodeID {
    wire::DatanodeID {
        ip_addr: Some("null".into()),
        host_name: Some("null".into()),
        datanode_uuid: Some("null".into()),
        xfer_port: Some(0),
        info_port: Some(0),
        ipc_port: Some(0),
        ..Default::default()
    }
}
