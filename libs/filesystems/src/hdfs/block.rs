//! HDFS blocks, their replicas, and the DataNodes that hold them.

use std::fmt;

use protobuf::EnumOrUnknown;
use spinnery_protocol::field;

use super::wire;

/// One version of a block, or of a group of erasure-coded blocks.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub pool: String,
    pub id: u64,
    /// The version, which increases with each recovery so that a replica that missed one is known
    /// to be stale.
    pub generation_stamp: u64,
    pub bytes: u64,
}

impl Block {
    /// The internal block of a block group that has this index and length.
    pub fn internal(&self, index: usize, bytes: u64) -> Block {
        Block { id: self.id.wrapping_add(index as u64), bytes, ..self.clone() }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "blk_{}_{}", self.id.cast_signed(), self.generation_stamp)
    }
}

impl From<&Block> for wire::ExtendedBlock {
    fn from(block: &Block) -> Self {
        wire::ExtendedBlock {
            pool_id: Some(block.pool.clone()),
            block_id: Some(block.id),
            generation_stamp: Some(block.generation_stamp),
            num_bytes: Some(block.bytes),
            ..Default::default()
        }
    }
}

/// A DataNode, as the NameNode described it.
#[derive(Clone, Debug)]
pub struct DataNode {
    /// The NameNode's description, which is sent back to servers unchanged.
    pub info: wire::DatanodeInfo,
}

impl DataNode {
    pub fn uuid(&self) -> &str {
        self.info.id.datanode_uuid()
    }

    /// The address at which blocks are read and written.
    pub fn transfer_address(&self, by_hostname: bool) -> String {
        format!("{}:{}", self.host(by_hostname), self.info.id.xfer_port())
    }

    pub fn rpc_address(&self, by_hostname: bool) -> String {
        format!("{}:{}", self.host(by_hostname), self.info.id.ipc_port())
    }

    fn host(&self, by_hostname: bool) -> &str {
        if by_hostname { self.info.id.host_name() } else { self.info.id.ip_addr() }
    }
}

impl fmt::Display for DataNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.transfer_address(false))
    }
}

/// The DataNode and storage that hold a copy of a block, or will hold it.
#[derive(Clone, Debug)]
pub struct Replica {
    pub node: DataNode,
    pub storage_type: EnumOrUnknown<wire::StorageType>,
    pub storage_id: String,
    /// In a block group, which of its internal blocks this is. Otherwise 0.
    pub index: usize,
}

/// A block with its place in the file, its replicas, and the tokens that give access to them.
#[derive(Clone, Debug)]
pub struct LocatedBlock {
    pub block: Block,
    pub offset: u64,
    /// The replicas, nearest first.
    pub replicas: Vec<Replica>,
    pub token: wire::Token,
    internal_tokens: Vec<(usize, wire::Token)>,
}

impl LocatedBlock {
    pub fn end(&self) -> u64 {
        self.offset.saturating_add(self.block.bytes)
    }

    /// The token for one internal block of a group.
    pub fn internal_token(&self, index: usize) -> &wire::Token {
        let found = self.internal_tokens.iter().find(|(owner, _)| *owner == index);
        found.map_or(&self.token, |(_, token)| token)
    }
}

impl From<&wire::LocatedBlock> for LocatedBlock {
    fn from(located: &wire::LocatedBlock) -> Self {
        let indices = located.block_indices();
        let replicas = located.locs.iter().enumerate().map(|(position, node)| Replica {
            node: DataNode { info: node.clone() },
            storage_type: located.storage_types.get(position).copied().unwrap_or_default(),
            storage_id: located.storage_ids.get(position).cloned().unwrap_or_default(),
            index: indices.get(position).map_or(0, |index| usize::from(*index)),
        });
        let owners = indices.iter().map(|index| usize::from(*index));
        LocatedBlock {
            block: Block {
                pool: located.b.pool_id().to_owned(),
                id: located.b.block_id(),
                generation_stamp: located.b.generation_stamp(),
                bytes: located.b.num_bytes(),
            },
            offset: located.offset(),
            replicas: replicas.collect(),
            token: located.block_token.get_or_default().clone(),
            internal_tokens: owners.zip(located.block_tokens.iter().cloned()).collect(),
        }
    }
}

/// The header that begins every operation on a DataNode.
pub fn operation_header(
    block: &Block,
    token: &wire::Token,
    client_name: &str,
) -> wire::ClientOperationHeader {
    let base =
        wire::BaseHeader { block: field(block), token: field(token.clone()), ..Default::default() };
    wire::ClientOperationHeader {
        base_header: field(base),
        client_name: Some(client_name.to_owned()),
        ..Default::default()
    }
}
