//! What a handler may answer with: a reply, or one that is encoded as it is made.

use std::marker::PhantomData;

use protobuf::Message;

use super::frame::FrameWriter;
use crate::{Content, Writer};

/// A reply of type `R`, in either form.
pub trait Reply<R>: Send + 'static {
    fn write_to(&self, frame: FrameWriter) -> FrameWriter;
}

/// A reply in pieces. To protobuf, messages that follow one another are one message.
pub struct Pieces<R> {
    bytes: Vec<u8>,
    reply: PhantomData<R>,
}

impl<R: Message> Pieces<R> {
    pub fn starting_with(first: &R) -> Self {
        let mut pieces = Pieces { bytes: Vec::with_capacity(1000), reply: PhantomData };
        first.write(pieces.and());
        pieces
    }

    pub fn and(&mut self) -> Writer<'_, R> {
        Writer::onto(&mut self.bytes)
    }
}

impl<R: Message> Reply<R> for R {
    fn write_to(&self, frame: FrameWriter) -> FrameWriter {
        frame.and(self)
    }
}

impl<R: Message> Reply<R> for Pieces<R> {
    fn write_to(&self, frame: FrameWriter) -> FrameWriter {
        frame.and_encoded(&self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;

    use super::*;
    use crate::rpc::frame::Frame;
    use crate::wire::{AllocateReply, Container, Empty};

    #[test]
    fn pieces_are_read_as_one_reply() {
        let container = |version| Container { version: Some(version), ..Default::default() };
        let first = AllocateReply { response_id: Some(7), ..Default::default() };
        let granted = Vec::from_iter((0..200).map(container));
        let mut pieces = Pieces::starting_with(&first);
        pieces.and().each(&granted, |it, container| it.granted(container));

        let bytes = pieces.write_to(FrameWriter::starting_with(&Empty::new())).finish();
        let mut frame = Frame::take(&mut BytesMut::from(&bytes[..]), usize::MAX).unwrap().unwrap();
        frame.read::<Empty>().unwrap();
        let whole = AllocateReply { granted, ..first };
        assert_eq!((frame.read::<AllocateReply>().unwrap(), frame.bytes_left()), (whole, 0));
    }
}
