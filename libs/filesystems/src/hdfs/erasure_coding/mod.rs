//! Erasure coding policies, and how they lay a block group out.
//!
//! A group's bytes are cut into cells, which go to its data blocks in round-robin order. A stripe
//! is one cell of each data block, with the parity cells that are computed from them. In the last
//! stripe, data cells may be short or empty. They count as padded with zeros, and the parity cells
//! are as long as the first data cell.

mod codec;
mod galois;

use std::io::{self, ErrorKind};

pub use self::codec::Codec;
use super::wire;

const BUILT_IN_CELL_BYTES: u32 = 1 << 20;
/// A block's id has four bits for its index in the group.
const MAX_BLOCKS: u32 = 16;
/// The largest supported cell, as a whole stripe is held in memory. By default NameNodes allow
/// cells of up to 4 MB.
const MAX_CELL_BYTES: u32 = 16 << 20;

/// An erasure coding policy: the shape of a block group, and its codec.
#[derive(Clone)]
pub struct Policy {
    pub data_blocks: usize,
    pub parity_blocks: usize,
    pub cell_bytes: usize,
    pub codec: Codec,
}

impl Policy {
    /// A file's policy, if it has one. Fails for a codec that a site has plugged in.
    pub fn of(policy: Option<&wire::ErasureCodingPolicy>) -> io::Result<Option<Self>> {
        let Some(policy) = policy else { return Ok(None) };
        let schema = policy.schema.get_or_default();
        let (codec, data_blocks, parity_blocks, cell_bytes) = match policy.id() {
            // The policy named "replication".
            0 => return Ok(None),
            1 => ("rs", 6, 3, BUILT_IN_CELL_BYTES),
            2 => ("rs", 3, 2, BUILT_IN_CELL_BYTES),
            3 => ("rs-legacy", 6, 3, BUILT_IN_CELL_BYTES),
            4 => ("xor", 2, 1, BUILT_IN_CELL_BYTES),
            5 => ("rs", 10, 4, BUILT_IN_CELL_BYTES),
            _ => (
                schema.codec_name(),
                schema.data_units(),
                schema.parity_units(),
                policy.cell_size(),
            ),
        };
        let known = Policy::new(codec, data_blocks, parity_blocks, cell_bytes).ok_or_else(|| {
            let message = format!(
                "its erasure coding policy {:?} (id {}) is unsupported; Spinnery knows the codecs \
                 rs, rs-legacy, and xor with one parity block, for cells of up to {} MB",
                policy.name(),
                policy.id(),
                MAX_CELL_BYTES >> 20
            );
            io::Error::new(ErrorKind::Unsupported, message)
        })?;
        Ok(Some(known))
    }

    fn new(codec: &str, data_blocks: u32, parity_blocks: u32, cell_bytes: u32) -> Option<Self> {
        let is_valid = data_blocks > 0
            && parity_blocks > 0
            && data_blocks.saturating_add(parity_blocks) <= MAX_BLOCKS
            && (1..=MAX_CELL_BYTES).contains(&cell_bytes)
            && cell_bytes.is_multiple_of(1024);
        if !is_valid {
            return None;
        }
        let data_blocks = data_blocks as usize;
        let parity_blocks = parity_blocks as usize;
        let codec = Codec::named(codec, data_blocks, parity_blocks)?;
        Some(Policy { data_blocks, parity_blocks, cell_bytes: cell_bytes as usize, codec })
    }

    pub fn all_blocks(&self) -> usize {
        self.data_blocks + self.parity_blocks
    }

    /// How much of a file a whole stripe holds.
    pub fn stripe_bytes(&self) -> usize {
        self.data_blocks * self.cell_bytes
    }

    /// The length of one cell, in a stripe that holds `stripe_bytes` of the file.
    pub fn cell_length(&self, stripe_bytes: usize, index: usize) -> usize {
        let cells_before = if index < self.data_blocks { index } else { 0 };
        stripe_bytes.saturating_sub(cells_before * self.cell_bytes).min(self.cell_bytes)
    }

    /// The length of one internal block, in a group that holds `group_bytes` of the file.
    pub fn block_length(&self, group_bytes: u64, index: usize) -> u64 {
        let whole_stripes = group_bytes / self.stripe_bytes() as u64;
        let rest = (group_bytes % self.stripe_bytes() as u64) as usize;
        whole_stripes * self.cell_bytes as u64 + self.cell_length(rest, index) as u64
    }
}

#[cfg(test)]
mod tests {
    use spinnery_protocol::field;

    use super::*;

    fn custom_policy(
        codec: &str,
        data_units: u32,
        parity_units: u32,
    ) -> io::Result<Option<Policy>> {
        let mut schema = wire::ECSchema::new();
        schema.set_codec_name(codec.into());
        schema.set_data_units(data_units);
        schema.set_parity_units(parity_units);
        Policy::of(Some(&wire::ErasureCodingPolicy {
            id: Some(65),
            name: Some("OWN".into()),
            cell_size: Some(1024),
            schema: field(schema),
            ..Default::default()
        }))
    }

    #[test]
    fn a_policy_whose_parity_we_cannot_compute_is_refused() {
        for (codec, data, parity) in [("hhxor", 6, 3), ("xor", 2, 2), ("rs", 0, 1), ("rs", 16, 1)] {
            let refusal = custom_policy(codec, data, parity).err().unwrap();
            assert_eq!(refusal.kind(), ErrorKind::Unsupported);
            assert!(refusal.to_string().contains("policy \"OWN\" (id 65)"), "{refusal}");
        }
    }

    #[test]
    fn parity_blocks_are_as_long_as_the_first_data_block() {
        let policy = custom_policy("rs", 3, 2).unwrap().unwrap();
        let lengths = |bytes| [0, 1, 2, 3, 4].map(|index| policy.block_length(bytes, index));
        assert_eq!(lengths(10), [10, 0, 0, 10, 10]);
        assert_eq!(lengths(3072), [1024; 5]);
        assert_eq!(lengths(3072 + 1030), [2048, 1030, 1024, 2048, 2048]);
    }
}
