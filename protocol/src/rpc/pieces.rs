//! What a handler may answer with: a reply, or one that is encoded as it is made.

use std::marker::PhantomData;

use protobuf::Message;

use super::frame::FrameWriter;

/// A reply of type `R`, in either form.
pub trait Reply<R>: Send + 'static {
    fn write_to(&self, frame: FrameWriter) -> FrameWriter;
}

/// A reply with long repeated fields, written an entry at a time.
///
/// To protobuf, messages that follow one another are one message. As a tree, an entry is dozens of
/// small allocations; this way the next entry gets the same ones, still in the processor's cache.
pub struct Pieces<R> {
    bytes: Vec<u8>,
    reply: PhantomData<R>,
}

impl<R: Message> Pieces<R> {
    pub fn starting_with(first: &R) -> Self {
        let mut pieces = Pieces { bytes: Vec::with_capacity(512), reply: PhantomData };
        pieces.add(first);
        pieces
    }

    pub fn add(&mut self, piece: &R) {
        piece.write_to_vec(&mut self.bytes).expect("we set every required field");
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
        let granting = |versions: &[i32]| {
            let container = |&it| Container { version: Some(it), ..Default::default() };
            AllocateReply {
                granted: versions.iter().map(container).collect(),
                ..Default::default()
            }
        };
        let versions = Vec::from_iter(0..200);
        let mut pieces =
            Pieces::starting_with(&AllocateReply { response_id: Some(7), ..granting(&[]) });
        versions.chunks(3).for_each(|some| pieces.add(&granting(some)));

        let bytes = pieces.write_to(FrameWriter::starting_with(&Empty::new())).finish();
        let mut frame = Frame::take(&mut BytesMut::from(&bytes[..]), usize::MAX).unwrap().unwrap();
        frame.read::<Empty>().unwrap();
        let whole = AllocateReply { response_id: Some(7), ..granting(&versions) };
        assert_eq!((frame.read::<AllocateReply>().unwrap(), frame.bytes_left()), (whole, 0));
    }
}
