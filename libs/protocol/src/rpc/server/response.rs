//! The frames with which a server answers a call, or ends a connection.

use std::fmt::Display;

use protobuf::Message;

use crate::rpc::frame::{self, Frame, FrameWriter};
use crate::wire::rpc_response_header::{RpcErrorCode, RpcStatus};
use crate::{Exception, ExceptionClass, enumeration, wire};

/// An error that ends a connection.
pub struct FatalError {
    pub reason: String,
    /// Whether the client failed authentication or authorization, which is audited.
    pub is_unauthorized: bool,
    /// The last frame that the client gets.
    pub frame: Vec<u8>,
}

/// The parts of a request's header that its response must repeat.
#[derive(Clone)]
pub struct ReplyTo {
    pub call_id: i32,
    client_id: Vec<u8>,
    retry_count: i32,
}

impl From<wire::RpcRequestHeader> for ReplyTo {
    fn from(mut header: wire::RpcRequestHeader) -> Self {
        let client_id = header.take_client_id();
        ReplyTo { call_id: header.call_id(), client_id, retry_count: header.retry_count() }
    }
}

impl ReplyTo {
    /// For an error that belongs to no call.
    pub fn whole_connection() -> Self {
        ReplyTo { call_id: frame::WHOLE_CONNECTION_ID, client_id: Vec::new(), retry_count: -1 }
    }

    pub fn success(&self, response: &impl Message) -> Vec<u8> {
        FrameWriter::starting_with(&self.header(RpcStatus::SUCCESS)).and(response).finish()
    }

    /// Fails the call, and leaves the connection open.
    pub fn error(&self, code: RpcErrorCode, exception: Exception) -> Vec<u8> {
        self.failure(RpcStatus::ERROR, code, exception)
    }

    pub fn unauthorized(&self, exception: Exception) -> FatalError {
        self.fatal(RpcErrorCode::FATAL_UNAUTHORIZED, exception)
    }

    pub fn too_busy(&self, exception: Exception) -> FatalError {
        self.fatal(RpcErrorCode::ERROR_RPC_SERVER, exception)
    }

    pub fn malformed(&self, reason: impl Display) -> FatalError {
        self.fatal(RpcErrorCode::FATAL_INVALID_RPC_HEADER, ExceptionClass::RPC_SERVER.with(reason))
    }

    /// Reads the next message of this request's frame.
    pub fn read<M: Message>(&self, frame: &mut Frame) -> Result<M, FatalError> {
        frame.read().map_err(|_| {
            let unreadable =
                ExceptionClass::RPC_SERVER.with(format_args!("Error decoding the {}", M::NAME));
            self.fatal(RpcErrorCode::FATAL_DESERIALIZING_REQUEST, unreadable)
        })
    }

    pub fn fatal(&self, code: RpcErrorCode, exception: Exception) -> FatalError {
        FatalError {
            reason: exception.message.clone(),
            is_unauthorized: code == RpcErrorCode::FATAL_UNAUTHORIZED,
            frame: self.failure(RpcStatus::FATAL, code, exception),
        }
    }

    fn failure(&self, status: RpcStatus, code: RpcErrorCode, exception: Exception) -> Vec<u8> {
        let header = wire::RpcResponseHeader {
            exception_class_name: Some(exception.class.name().to_owned()),
            error_msg: Some(exception.message),
            error_detail: enumeration(code),
            ..self.header(status)
        };
        FrameWriter::starting_with(&header).finish()
    }

    fn header(&self, status: RpcStatus) -> wire::RpcResponseHeader {
        frame::response_header(self.call_id, &self.client_id, self.retry_count, status)
    }
}
