//! Packets, which carry a block's bytes in either direction.
//!
//! A packet is the length of its payload (4 bytes, which count themselves), the length of its
//! header (2 bytes), the header, a checksum for each chunk of the data, and the data.

use std::io::{self, ErrorKind, Read};

use protobuf::{EnumOrUnknown, Message};
use spinnery_protocol::enumeration;

use crate::hdfs::failure::invalid;
use crate::hdfs::wire::{self, ChecksumType};

/// The most data that we send in one packet.
pub const MAX_DATA_BYTES: usize = 64 * 1024;
/// The sequence number of a packet that only keeps the connection open.
pub const HEARTBEAT_SEQNO: i64 = -1;

/// Hadoop's own limit on what it receives.
const MAX_PAYLOAD_BYTES: usize = 16 << 20;
const LENGTH_BYTES: usize = 4;
const CRC_BYTES: usize = 4;

/// How a block's bytes are checked: one CRC for each chunk.
#[derive(Clone, Copy, Debug)]
pub struct Checksum {
    kind: ChecksumType,
    chunk_bytes: usize,
}

impl Checksum {
    /// Hadoop's default checksum.
    pub const DEFAULT: Self = Checksum { kind: ChecksumType::CHECKSUM_CRC32C, chunk_bytes: 512 };

    pub fn new(kind: EnumOrUnknown<ChecksumType>, chunk_bytes: u32) -> io::Result<Self> {
        match kind.enum_value() {
            Ok(kind) if chunk_bytes > 0 => Ok(Checksum { kind, chunk_bytes: chunk_bytes as usize }),
            _ => {
                let kind = kind.value();
                let message =
                    format!("checksums of type {kind} for {chunk_bytes} bytes are unknown");
                Err(io::Error::new(ErrorKind::Unsupported, message))
            }
        }
    }

    pub fn chunk_bytes(self) -> usize {
        self.chunk_bytes
    }

    /// How many bytes the CRCs of this much data take.
    fn size_for(self, data_bytes: usize) -> usize {
        match self.kind {
            ChecksumType::CHECKSUM_NULL => 0,
            _ => data_bytes.div_ceil(self.chunk_bytes) * CRC_BYTES,
        }
    }

    fn crcs(self, data: &[u8]) -> impl Iterator<Item = [u8; CRC_BYTES]> {
        data.chunks(self.chunk_bytes).filter_map(move |chunk| match self.kind {
            ChecksumType::CHECKSUM_NULL => None,
            ChecksumType::CHECKSUM_CRC32 => Some(crc32fast::hash(chunk).to_be_bytes()),
            ChecksumType::CHECKSUM_CRC32C => Some(crc32c::crc32c(chunk).to_be_bytes()),
        })
    }
}

impl From<Checksum> for wire::Checksum {
    fn from(checksum: Checksum) -> Self {
        wire::Checksum {
            type_: enumeration(checksum.kind),
            bytes_per_checksum: Some(checksum.chunk_bytes as u32),
            ..Default::default()
        }
    }
}

/// A packet that is ready to be sent.
pub struct Packet {
    pub seqno: i64,
    /// Where its data ends in the block.
    pub end: u64,
    pub bytes: Vec<u8>,
}

impl Packet {
    /// A data packet. `offset` must be at the start of a checksum chunk.
    pub fn of_data(seqno: i64, offset: u64, data: &[u8], checksum: Checksum) -> Self {
        Packet::encode(seqno, offset, data, checksum, false)
    }

    /// The empty packet that ends a block of this length.
    pub fn last(seqno: i64, block_bytes: u64) -> Self {
        Packet::encode(seqno, block_bytes, &[], Checksum::DEFAULT, true)
    }

    pub fn heartbeat() -> Self {
        Packet::encode(HEARTBEAT_SEQNO, 0, &[], Checksum::DEFAULT, false)
    }

    fn encode(seqno: i64, offset: u64, data: &[u8], checksum: Checksum, is_last: bool) -> Self {
        let header = wire::PacketHeader {
            offset_in_block: Some(offset.cast_signed()),
            seqno: Some(seqno),
            last_packet_in_block: Some(is_last),
            data_len: Some(data.len() as i32),
            ..Default::default()
        };
        let header = header.write_to_bytes().expect("every required field is set");
        let payload_bytes = LENGTH_BYTES + checksum.size_for(data.len()) + data.len();
        let mut bytes = Vec::with_capacity(payload_bytes + 2 + header.len());
        bytes.extend_from_slice(&(payload_bytes as u32).to_be_bytes());
        bytes.extend_from_slice(&(header.len() as u16).to_be_bytes());
        bytes.extend_from_slice(&header);
        for crc in checksum.crcs(data) {
            bytes.extend_from_slice(&crc);
        }
        bytes.extend_from_slice(data);
        Packet { seqno, end: offset + data.len() as u64, bytes }
    }
}

/// The latest packet from a DataNode. Its buffer is reused for the next packet.
#[derive(Default)]
pub struct ReceivedPacket {
    offset: u64,
    is_last: bool,
    /// The checksums, followed at `data_start` by the data.
    payload: Vec<u8>,
    data_start: usize,
}

impl ReceivedPacket {
    /// Where its data starts in the block.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    pub fn is_last(&self) -> bool {
        self.is_last
    }

    /// Bytes that have passed their checksums. There are none after a failure.
    pub fn data(&self) -> &[u8] {
        self.payload.get(self.data_start..).unwrap_or_default()
    }

    pub fn receive(&mut self, input: &mut impl Read, checksum: Checksum) -> io::Result<()> {
        self.data_start = usize::MAX;
        let mut payload_bytes = [0; LENGTH_BYTES];
        input.read_exact(&mut payload_bytes)?;
        let mut header_bytes = [0; 2];
        input.read_exact(&mut header_bytes)?;
        let mut header = vec![0; u16::from_be_bytes(header_bytes).into()];
        input.read_exact(&mut header)?;

        let malformed = || invalid("it sent a malformed packet");
        let header = wire::PacketHeader::parse_from_bytes(&header).map_err(|_| malformed())?;
        let offset = u64::try_from(header.offset_in_block()).map_err(|_| malformed())?;
        let data_bytes = usize::try_from(header.data_len()).map_err(|_| malformed())?;
        let checksum_bytes = checksum.size_for(data_bytes);
        let payload_bytes = u32::from_be_bytes(payload_bytes) as usize;
        if payload_bytes > MAX_PAYLOAD_BYTES
            || payload_bytes != LENGTH_BYTES + checksum_bytes + data_bytes
        {
            return Err(malformed());
        }
        self.payload.resize(checksum_bytes + data_bytes, 0);
        input.read_exact(&mut self.payload)?;

        let (crcs, data) = self.payload.split_at(checksum_bytes);
        let mut pairs = checksum.crcs(data).zip(crcs.as_chunks().0);
        if let Some(chunk) = pairs.position(|(computed, received)| computed != *received) {
            let place = offset + (chunk * checksum.chunk_bytes) as u64;
            return Err(invalid(format!("Checksum error at byte {place} of the block")));
        }
        self.offset = offset;
        self.is_last = header.last_packet_in_block();
        self.data_start = checksum_bytes;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::hdfs::transfer::read_message;

    fn data_of(mut bytes: &[u8], checksum: Checksum) -> Option<Vec<u8>> {
        let mut packet = ReceivedPacket::default();
        let outcome = packet.receive(&mut bytes, checksum);
        assert!(outcome.is_ok() || packet.data().is_empty());
        outcome.ok().map(|()| packet.data().to_vec())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_packet_never_gives_other_data(
            data: Vec<u8>, kind in 1..=2, chunk_bytes in 1..40_u32, place: Index, flip in 1..=255_u8,
        ) {
            let checksum = Checksum::new(EnumOrUnknown::from_i32(kind), chunk_bytes).unwrap();
            let mut bytes = Packet::of_data(3, 0, &data, checksum).bytes;
            prop_assert_eq!(data_of(&bytes, checksum), Some(data.clone()));
            let place = place.index(bytes.len());
            prop_assert_eq!(data_of(&bytes[..place], checksum), None);
            bytes[place] ^= flip;
            prop_assert!(data_of(&bytes, checksum).is_none_or(|found| found == data));
        }

        #[test]
        fn noise_is_no_packet_and_causes_no_panic(noise: Vec<u8>) {
            prop_assert_eq!(data_of(&noise, Checksum::DEFAULT), None);
            let _ = read_message::<wire::BlockOpResponse>(&mut &noise[..]);
        }
    }
}
