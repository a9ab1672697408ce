//! The frames of Hadoop RPC. A frame is a 4-byte length and then protobuf messages, each after its
//! own length. The first message is a header.

use bytes::{Buf, Bytes, BytesMut};
use protobuf::{CodedInputStream, Message};

use crate::fields::{Fields, Malformed, Value};
use crate::wire::rpc_request_header::{Operation, RpcKind};
use crate::wire::rpc_response_header::RpcStatus;
use crate::{enumeration, wire};

pub const MAGIC: &[u8; 4] = b"hrpc";
pub const VERSION: u8 = 9;
/// Every one of YARN's protocols has this version.
pub const PROTOCOL_VERSION: u64 = 1;
pub const PREAMBLE_BYTES: usize = 7;

/// The values of the preamble's last byte.
pub const NO_SASL: u8 = 0;
pub const SASL: u8 = 0xdf;

/// The reserved call ids, of frames that are not calls.
pub const WHOLE_CONNECTION_ID: i32 = -1;
pub const CONTEXT_ID: i32 = -3;
pub const PING_ID: i32 = -4;
pub const SASL_ID: i32 = -33;

const LENGTH_BYTES: usize = 4;
/// The deepest nesting of messages in any request that we serve.
const MAX_NESTING: u32 = 8;

/// The first bytes that a client sends. `sasl` is [`SASL`] or [`NO_SASL`].
pub fn preamble(sasl: u8) -> [u8; PREAMBLE_BYTES] {
    let [h, r, p, c] = *MAGIC;
    [h, r, p, c, VERSION, 0, sasl]
}

pub fn request_header(call_id: i32, client_id: &[u8], retry_count: i32) -> wire::RpcRequestHeader {
    wire::RpcRequestHeader {
        rpc_kind: enumeration(RpcKind::PROTOCOL_BUFFER),
        rpc_op: enumeration(Operation::FINAL_PACKET),
        call_id: Some(call_id),
        client_id: Some(client_id.into()),
        retry_count: Some(retry_count),
        ..Default::default()
    }
}

pub fn response_header(
    call_id: i32,
    client_id: &[u8],
    retry_count: i32,
    status: RpcStatus,
) -> wire::RpcResponseHeader {
    wire::RpcResponseHeader {
        call_id: Some(call_id.cast_unsigned()),
        status: enumeration(status),
        server_ipc_version_num: Some(VERSION.into()),
        client_id: Some(client_id.into()),
        retry_count: Some(retry_count),
        ..Default::default()
    }
}

/// A frame that is longer than its receiver allows. The message is Hadoop's.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("Requested data length {length} is longer than maximum configured RPC length {limit}")]
pub struct Oversized {
    length: usize,
    limit: usize,
}

/// The messages of one received frame that have not been read yet.
pub struct Frame(Bytes);

impl Frame {
    /// Takes the first frame out of `received`, if all of it is there.
    pub fn take(received: &mut BytesMut, limit: usize) -> Result<Option<Frame>, Oversized> {
        let Some(&length) = received.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes(length) as usize;
        if length > limit {
            return Err(Oversized { length, limit });
        }
        if received.len() < LENGTH_BYTES + length {
            return Ok(None);
        }
        received.advance(LENGTH_BYTES);
        Ok(Some(Frame(received.split_to(length).freeze())))
    }

    /// Whether what is left has more than `limit` nested parts. Two bytes of a message can make
    /// a hundred times as many of memory, so its size alone does not bound what it costs to read.
    pub fn has_more_parts_than(&self, limit: usize) -> bool {
        let has_more = |message| count_parts(message, MAX_NESTING) > limit;
        self.0.len() / 2 > limit && self.next_message().is_ok_and(has_more)
    }

    /// The bytes of the next message, which stays unread.
    pub fn next_message(&self) -> Result<&[u8], Malformed> {
        Fields(&self.0).delimited()
    }

    pub fn bytes_left(&self) -> usize {
        self.0.len()
    }

    pub fn read<M: Message>(&mut self) -> protobuf::Result<M> {
        let mut stream = CodedInputStream::from_bytes(&self.0);
        let message = stream.read_message()?;
        let consumed = stream.pos() as usize;
        drop(stream);
        self.0.advance(consumed);
        Ok(message)
    }
}

/// Counts the fields that may be messages, without a schema. Text that happens to look like
/// fields adds a few.
fn count_parts(bytes: &[u8], depth: u32) -> usize {
    let mut parts = 0;
    let mut fields = Fields(bytes);
    while depth > 0
        && let Ok(Some(field)) = fields.next()
    {
        if let Value::Delimited(content) = field.value {
            parts += 1 + count_parts(content, depth - 1);
        }
    }
    parts
}

/// Builds one frame.
pub struct FrameWriter(Vec<u8>);

impl FrameWriter {
    pub fn starting_with(header: &impl Message) -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.resize(LENGTH_BYTES, 0);
        FrameWriter(bytes).and(header)
    }

    pub fn and(mut self, message: &impl Message) -> Self {
        message.write_length_delimited_to_vec(&mut self.0).expect("we set every required field");
        self
    }

    pub fn finish(mut self) -> Vec<u8> {
        let length = (self.0.len() - LENGTH_BYTES) as u32;
        self.0[..LENGTH_BYTES].copy_from_slice(&length.to_be_bytes());
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::field;

    #[test]
    fn parts_are_counted_at_every_depth() {
        let ask = wire::ResourceRequest {
            capability: field(wire::Resource::new()),
            num_containers: Some(-1),
            ..Default::default()
        };
        let request = wire::AllocateRequest { ask: vec![ask; 50], ..Default::default() };
        let frame = Frame(request.write_length_delimited_to_bytes().unwrap().into());
        assert!(frame.has_more_parts_than(99));
        assert!(!frame.has_more_parts_than(100));
    }
}
