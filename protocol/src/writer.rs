//! Encodes a message as it is described, with no tree in between.
//!
//! As a tree, a grant with its tokens is thirty small allocations, and a fifth of its whole cost.
//! The build gives a [`Writer`] one method for each field of its message.

use std::marker::PhantomData;

use protobuf::Message;

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// Fields go out in the order of the calls.
pub struct Writer<'a, M> {
    bytes: &'a mut Vec<u8>,
    message: PhantomData<M>,
}

/// What can be written as a message of type `M`.
pub trait Content<M> {
    fn write(self, to: Writer<M>);
}

impl<M: Message> Content<M> for &M {
    fn write(self, to: Writer<M>) {
        self.write_to_vec(to.bytes).expect("we set every required field");
    }
}

struct Described<F>(F);

/// The message that `describe` writes.
pub fn written<M>(describe: impl FnOnce(Writer<M>) -> Writer<M>) -> impl Content<M> {
    Described(describe)
}

impl<M, F: FnOnce(Writer<M>) -> Writer<M>> Content<M> for Described<F> {
    fn write(self, to: Writer<M>) {
        (self.0)(to);
    }
}

pub fn encoded<M>(content: impl Content<M>) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    content.write(Writer::onto(&mut bytes));
    bytes
}

/// For where a message is seldom made, and goes into another's tree.
pub fn tree<M: Message>(content: impl Content<M>) -> M {
    M::parse_from_bytes(&encoded(content)).expect("we write every required field")
}

impl<'a, M> Writer<'a, M> {
    pub(crate) fn onto(bytes: &'a mut Vec<u8>) -> Self {
        Writer { bytes, message: PhantomData }
    }

    /// Applies `write` to each of `items`: for a repeated field, or an optional one.
    pub fn each<T>(
        self,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(Self, T) -> Self,
    ) -> Self {
        items.into_iter().fold(self, write)
    }

    pub(crate) fn integer(self, field: u64, value: i64) -> Self {
        push_varint(self.bytes, field << 3 | VARINT);
        push_varint(self.bytes, value.cast_unsigned());
        self
    }

    pub(crate) fn octets(self, field: u64, value: &[u8]) -> Self {
        push_varint(self.bytes, field << 3 | DELIMITED);
        push_varint(self.bytes, value.len() as u64);
        self.bytes.extend_from_slice(value);
        self
    }

    pub(crate) fn nested<Inner>(self, field: u64, content: impl Content<Inner>) -> Self {
        push_varint(self.bytes, field << 3 | DELIMITED);
        self.bytes.push(0);
        let start = self.bytes.len();
        content.write(Writer::onto(self.bytes));
        fill_in_length(self.bytes, start);
        self
    }
}

#[inline]
fn push_varint(bytes: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

/// One byte is kept before `start`, which is enough for most. Lengths may not be padded, since
/// Java encodes a token's identifier afresh before it checks the signature.
fn fill_in_length(bytes: &mut Vec<u8>, start: usize) {
    let (mut rest, mut place) = (bytes.len() - start, start - 1);
    while rest >= 0x80 {
        bytes[place] = rest as u8 | 0x80;
        (rest, place) = (rest >> 7, place + 1);
        bytes.insert(place, 0);
    }
    bytes[place] = rest as u8;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{field, wire};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn it_gives_the_bytes_that_the_tree_gives(
            length in prop_oneof![0..300usize, 16_360..16_400usize],
            port: i32,
            request_id: i64,
            shift in 0..64u32,
        ) {
            let (host, request_id) = ("h".repeat(length), request_id >> shift);
            let node = wire::NodeId { host: Some(host.clone()), port: Some(port), ..Default::default() };
            let container = wire::Container { node: field(node), request_id: Some(request_id), ..Default::default() };
            let reply = wire::AllocateReply { granted: vec![container], ..Default::default() };

            let node = written::<wire::NodeId>(|it| it.host(&host).port(port));
            let container = written::<wire::Container>(|it| it.node(node).request_id(request_id));
            let bytes = encoded(written::<wire::AllocateReply>(|it| it.granted(container)));
            prop_assert_eq!(bytes, reply.write_to_bytes().unwrap());
        }
    }
}
