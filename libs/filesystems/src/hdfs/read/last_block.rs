//! Finds a file's blocks and its length, also while it is being written.
//!
//! The NameNode's length leaves out a last block that is not complete. That block may hold a whole
//! file that was closed long ago and has since been opened for append. Only the block's DataNodes
//! know how much of it may be read, so the client asks one of them, as
//! `DFSInputStream.readBlockLength` does.

use std::io::{self, ErrorKind};
use std::ops::Range;

use spinnery_protocol::field;
use spinnery_protocol::rpc::{CallError, Client, Login};
use tokio::time::timeout;

use super::locate;
use crate::hdfs::block::{DataNode, LocatedBlock};
use crate::hdfs::erasure_coding::Policy;
use crate::hdfs::failure::{self, DataNodeFailures};
use crate::hdfs::{Hdfs, wire};

/// A file's length, its erasure coding policy, and the blocks of the requested range.
pub struct LocatedFile {
    pub bytes: u64,
    pub policy: Option<Policy>,
    /// Present if the file is in an encryption zone.
    pub encryption: Option<wire::FileEncryptionInfo>,
    /// The blocks that hold the requested range, in order.
    pub blocks: Vec<LocatedBlock>,
}

pub fn locate_with_length(hdfs: &Hdfs, path: &str, part: &Range<u64>) -> io::Result<LocatedFile> {
    let mut retries_left = hdfs.settings.read_retries;
    loop {
        let located = locate(hdfs, path, part)?;
        let mut file = LocatedFile {
            bytes: located.file_length(),
            policy: Policy::of(located.ec_policy.as_ref())?,
            encryption: located.file_encryption_info.clone().into_option(),
            blocks: located.blocks.iter().map(LocatedBlock::from).collect(),
        };
        let mut last = match located.last_block.as_ref() {
            Some(last) if !located.is_last_block_complete() && part.end > file.bytes => {
                LocatedBlock::from(last)
            }
            _ => return Ok(file),
        };
        let length = match file.policy {
            None => visible_length(hdfs, &last),
            // The file is closed, and only the DataNodes' block reports are outstanding.
            Some(_) if !located.under_construction() => Ok(last.block.bytes),
            Some(_) => Err(io::Error::other(
                "it is erasure-coded and still being written, so its length is unknown",
            )),
        };
        match length {
            Ok(length) => {
                last.block.bytes = length;
                file.bytes = last.end();
                file.blocks.retain(|located| located.block.id != last.block.id);
                file.blocks.push(last);
                return Ok(file);
            }
            Err(error) if retries_left == 0 => return Err(error),
            Err(_) => retries_left -= 1,
        }
        // After a NameNode's start, the DataNodes may not have reported the block yet.
        std::thread::sleep(hdfs.settings.read_pause);
    }
}

/// How much of an incomplete block may be read. It is never less than the NameNode has recorded.
fn visible_length(hdfs: &Hdfs, last: &LocatedBlock) -> io::Result<u64> {
    let recorded = last.block.bytes;
    let mut failures = DataNodeFailures::default();
    let mut may_be_unwritten = recorded == 0;
    for node in last.replicas.iter().map(|replica| &replica.node) {
        let error = match fetch_visible_length(hdfs, node, last) {
            Ok(length) if length >= recorded => return Ok(length),
            Ok(length) => io::Error::other(format!("it has only {length} of {recorded} bytes")),
            Err(CallError::Refused(exception)) => {
                may_be_unwritten &= failure::class_of(&exception) == "ReplicaNotFoundException";
                failure::to_io_error(&exception)
            }
            Err(CallError::Unreachable(error)) => {
                may_be_unwritten = false;
                hdfs.data_nodes.mark_failed(node);
                error
            }
        };
        failures.add(node, &error);
    }
    // The writer has been given the block, and has not yet reached any of its DataNodes.
    if may_be_unwritten {
        return Ok(0);
    }
    let what = format!("Cannot obtain block length for {}, which is being written", last.block);
    Err(failures.explain(ErrorKind::Other, what))
}

fn fetch_visible_length(
    hdfs: &Hdfs,
    node: &DataNode,
    last: &LocatedBlock,
) -> Result<u64, CallError> {
    // Without `dfs.block.access.token.enable`, a block's token is empty.
    let login = if last.token.identifier().is_empty() {
        Login::User(hdfs.caller.user().to_owned())
    } else {
        Login::Token((&last.token).into(), hdfs.settings.security.rpc_protections)
    };
    let mut client = Client::new(node.rpc_address(hdfs.settings.uses_data_node_hostnames), login);
    let request =
        wire::GetReplicaVisibleLengthRequest { block: field(&last.block), ..Default::default() };
    let call = async { timeout(hdfs.settings.socket_timeout, client.call(&request)).await };
    let length = hdfs.runtime.block_on(call).map_err(io::Error::from)??.length();
    // A DataNode returns -1 if none of the replica may be read.
    if length.cast_signed() < 0 {
        return Err(io::Error::other("its replica awaits recovery").into());
    }
    Ok(length)
}
