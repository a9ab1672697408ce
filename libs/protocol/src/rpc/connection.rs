//! One RPC connection's stream of frames, at the client or at the server.
//!
//! Until SASL has chosen a security layer, frames travel as they are. After that, every frame on
//! the wire is a SASL `WRAP` message, and the unwrapped contents of those messages form a second
//! stream of ordinary frames. A peer may cut that inner stream anywhere, even inside a length.

use bytes::BytesMut;
use spinnery_security::sasl::{SaslError, SecurityLayer};

use super::frame::{self, Frame, FrameWriter, Oversized};
use crate::wire::rpc_response_header::RpcStatus;
use crate::wire::rpc_sasl::SaslState;
use crate::{enumeration, wire};

/// A peer that has not proved its identity cannot make the other end hold more than this.
pub(super) const MAX_HANDSHAKE_FRAME_BYTES: usize = 64 * 1024;

/// How much larger than its contents a `WRAP` frame may be, for its header and its MAC.
const MAX_WRAPPING_OVERHEAD_BYTES: usize = 1024;

/// Which end of a connection this is. The two ends put different headers on their frames.
#[derive(Clone, Copy)]
pub(super) enum Side {
    Client,
    Server,
}

/// Turns received bytes into frames, and frames into bytes to send. It does no I/O.
pub(super) struct Connection {
    side: Side,
    received: BytesMut,
    wrapping: Option<Box<Wrapping>>,
}

/// A security layer, and the bytes that it has unwrapped and that are not yet a whole frame.
struct Wrapping {
    layer: Box<dyn SecurityLayer>,
    unwrapped: BytesMut,
}

/// Why no more frames can be read from a connection.
#[derive(Debug, thiserror::Error)]
pub(super) enum StreamError {
    #[error(transparent)]
    Oversized(#[from] Oversized),
    #[error("A frame is not wrapped, although the connection has a security layer")]
    NotWrapped,
    #[error(transparent)]
    Sasl(#[from] SaslError),
}

impl Connection {
    pub fn new(side: Side) -> Self {
        Connection { side, received: BytesMut::new(), wrapping: None }
    }

    /// The buffer to which bytes from the peer are appended.
    pub fn input(&mut self) -> &mut BytesMut {
        &mut self.received
    }

    /// Whether bytes have arrived that no frame has consumed yet.
    pub fn has_unread_input(&self) -> bool {
        let has_unwrapped =
            self.wrapping.as_ref().is_some_and(|wrapping| !wrapping.unwrapped.is_empty());
        has_unwrapped || !self.received.is_empty()
    }

    /// Applies the layer to every later frame, in both directions.
    pub fn install(&mut self, layer: Option<Box<dyn SecurityLayer>>) {
        self.wrapping = layer.map(|layer| Box::new(Wrapping { layer, unwrapped: BytesMut::new() }));
    }

    /// Consumes the next frame, if all of it has arrived.
    pub fn next_frame(&mut self, max_bytes: usize) -> Result<Option<Frame>, StreamError> {
        let Some(wrapping) = &mut self.wrapping else {
            return Ok(Frame::take(&mut self.received, max_bytes)?);
        };
        let max_wrapped_bytes = max_bytes.saturating_add(MAX_WRAPPING_OVERHEAD_BYTES);
        loop {
            if let Some(frame) = Frame::take(&mut wrapping.unwrapped, max_bytes)? {
                return Ok(Some(frame));
            }
            let Some(outer) = Frame::take(&mut self.received, max_wrapped_bytes)? else {
                if wrapping.unwrapped.is_empty() {
                    // An idle connection keeps no buffer.
                    wrapping.unwrapped = BytesMut::new();
                }
                return Ok(None);
            };
            let wrapped = wrapped_contents(self.side, outer).ok_or(StreamError::NotWrapped)?;
            wrapping.unwrapped.extend_from_slice(&wrapping.layer.unwrap(&wrapped)?);
        }
    }

    /// Returns the bytes to send for a frame. They must be sent in the order of these calls.
    pub fn encode(&mut self, frame: Vec<u8>) -> Result<Vec<u8>, SaslError> {
        let Some(wrapping) = &mut self.wrapping else { return Ok(frame) };
        let wrapped = wrapping.layer.wrap(&frame)?;
        Ok(self.sasl_frame(&sasl_message(SaslState::WRAP, Some(wrapped))))
    }

    /// The frame that carries one SASL message from this side.
    pub fn sasl_frame(&self, message: &wire::RpcSasl) -> Vec<u8> {
        let writer = match self.side {
            Side::Client => {
                FrameWriter::starting_with(&frame::request_header(frame::SASL_ID, &[], -1))
            }
            Side::Server => FrameWriter::starting_with(&frame::response_header(
                frame::SASL_ID,
                &[],
                -1,
                RpcStatus::SUCCESS,
            )),
        };
        writer.and(message).finish()
    }
}

pub(super) fn sasl_message(state: SaslState, token: Option<Vec<u8>>) -> wire::RpcSasl {
    wire::RpcSasl { state: enumeration(state), token, ..Default::default() }
}

/// The token of a `WRAP` frame that `receiver` has got. Any other frame gives `None`.
fn wrapped_contents(receiver: Side, mut frame: Frame) -> Option<Vec<u8>> {
    let call_id = match receiver {
        Side::Server => frame.read::<wire::RpcRequestHeader>().ok()?.call_id(),
        Side::Client => frame.read::<wire::RpcResponseHeader>().ok()?.call_id().cast_signed(),
    };
    if call_id != frame::SASL_ID {
        return None;
    }
    let message: wire::RpcSasl = frame.read().ok()?;
    if message.state == enumeration(SaslState::WRAP) { message.token } else { None }
}
