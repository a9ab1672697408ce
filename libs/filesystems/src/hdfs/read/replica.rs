//! Reads a range of one replica from its DataNode.

use std::io::{self, ErrorKind, Write};
use std::ops::Range;

use protobuf::Message;
use spinnery_protocol::{enumeration, field};

use crate::hdfs::block::{Block, DataNode, operation_header};
use crate::hdfs::failure::invalid;
use crate::hdfs::transfer::{Checksum, Connection, Operation, ReceivedPacket, check_status};
use crate::hdfs::{Hdfs, wire};

/// One read operation on a DataNode, which verifies the checksums of what it receives.
pub struct ReplicaReader {
    connection: Connection,
    checksum: Checksum,
    packet: ReceivedPacket,
    /// The bytes of the block that are still to be returned.
    unread: Range<u64>,
}

impl ReplicaReader {
    pub fn open(
        hdfs: &Hdfs,
        node: &DataNode,
        block: &Block,
        token: &wire::Token,
        range: Range<u64>,
    ) -> io::Result<Self> {
        let request = wire::OpReadBlock {
            header: field(operation_header(block, token, &hdfs.client_name)),
            offset: Some(range.start),
            len: Some(range.end - range.start),
            ..Default::default()
        };
        let (connection, response) = send(hdfs, node, token, &request)?;
        check_status(response.status, response.message())?;
        let checksum = &response.read_op_checksum_info.checksum;
        let checksum =
            Checksum::new(checksum.type_.unwrap_or_default(), checksum.bytes_per_checksum())?;
        Ok(ReplicaReader { connection, checksum, packet: ReceivedPacket::default(), unread: range })
    }

    /// Reads at least one byte. The range must have one left, and `buffer` room for it.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.available().is_empty() {
            self.packet.receive(&mut self.connection.input, self.checksum)?;
        }
        let available = self.available();
        if available.is_empty() {
            return Err(invalid(format!(
                "it did not send byte {} of the block",
                self.unread.start
            )));
        }
        let count = available.len().min(buffer.len());
        buffer[..count].copy_from_slice(&available[..count]);
        self.unread.start += count as u64;
        Ok(count)
    }

    /// The unread bytes of the latest packet. Packets are aligned to checksum chunks, so they may
    /// extend beyond the range at both ends.
    fn available(&self) -> &[u8] {
        let Some(skipped) = self.unread.start.checked_sub(self.packet.offset()) else { return &[] };
        let rest = self.packet.data().get(skipped as usize..).unwrap_or_default();
        &rest[..rest.len().min((self.unread.end - self.unread.start) as usize)]
    }

    /// Ends a read that has delivered its whole range, and returns the connection for reuse.
    pub fn finish(mut self) -> io::Result<Connection> {
        self.packet.receive(&mut self.connection.input, self.checksum)?;
        if !self.packet.is_last() {
            return Err(invalid("it sent more than was asked for"));
        }
        let status = enumeration(wire::Status::CHECKSUM_OK);
        let status = wire::ClientReadStatus { status, ..Default::default() };
        self.connection.output.write_all(&status.write_length_delimited_to_bytes()?)?;
        Ok(self.connection)
    }
}

/// Sends a read request, on an idle connection if there is one.
fn send(
    hdfs: &Hdfs,
    node: &DataNode,
    token: &wire::Token,
    request: &wire::OpReadBlock,
) -> io::Result<(Connection, wire::BlockOpResponse)> {
    if let Some(mut connection) = hdfs.data_nodes.take_idle(node) {
        match connection.request(Operation::Read, request) {
            Ok(response) => return Ok((connection, response)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Err(error),
            // DataNodes close a connection that has been idle for a few seconds.
            Err(_) => {}
        }
    }
    let mut connection = hdfs.data_nodes.connect(node, token, hdfs.settings.socket_timeout)?;
    let response = connection.request(Operation::Read, request)?;
    Ok((connection, response))
}
