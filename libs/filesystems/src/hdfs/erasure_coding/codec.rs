//! Computes parity cells, and rebuilds lost data cells from them.
//!
//! Each of Hadoop's codecs is linear: a cell is a sum of the stripe's data cells, each multiplied
//! by a factor. The codecs differ only in those factors.

use super::galois::{add_multiple, inverse, invert, multiply, unit_row};

/// One of Hadoop's erasure codes, as a matrix over GF(256).
#[derive(Clone)]
pub struct Codec {
    data_blocks: usize,
    /// For each block of a group, its factor for each data block.
    factors: Vec<Vec<u8>>,
}

impl Codec {
    /// The codec with this name in Hadoop, if it is supported.
    pub fn named(name: &str, data_blocks: usize, parity_blocks: usize) -> Option<Self> {
        let parity_factors = match name {
            "rs" => cauchy_factors(data_blocks, parity_blocks)?,
            "rs-legacy" => remainder_factors(data_blocks, parity_blocks),
            "xor" if parity_blocks == 1 => vec![vec![1; data_blocks]],
            _ => return None,
        };
        let data_factors = (0..data_blocks).map(|index| unit_row(data_blocks, index));
        Some(Codec { data_blocks, factors: data_factors.chain(parity_factors).collect() })
    }

    /// Computes the cell of the block at `index`. Empty data cells at the end may be omitted.
    pub fn encode(&self, index: usize, data_cells: &[&[u8]], cell: &mut Vec<u8>) {
        cell.clear();
        cell.resize(data_cells.first().map_or(0, |first| first.len()), 0);
        for (factor, data) in self.factors[index].iter().zip(data_cells) {
            add_multiple(cell, *factor, data);
        }
    }

    /// Rebuilds the data cell at `index`, which has `length` bytes, from as many cells as there are
    /// data blocks. Each comes with the index of its block.
    pub fn decode(&self, index: usize, length: usize, known: &[(usize, &[u8])]) -> Option<Vec<u8>> {
        let known = known.get(..self.data_blocks)?;
        let rows: Vec<&[u8]> = known.iter().map(|(block, _)| &self.factors[*block][..]).collect();
        let mut cell = vec![0; length];
        for (factor, (_, source)) in invert(&rows)?[index].iter().zip(known) {
            add_multiple(&mut cell, *factor, source);
        }
        Some(cell)
    }
}

/// The Cauchy matrix of `RSRawEncoder`, which is also ISA-L's.
fn cauchy_factors(data_blocks: usize, parity_blocks: usize) -> Option<Vec<Vec<u8>>> {
    let row = |parity: usize| (0..data_blocks).map(|data| inverse((parity ^ data) as u8)).collect();
    (data_blocks..data_blocks + parity_blocks).map(row).collect()
}

/// The factors of `RSLegacyRawEncoder`. There, with p parity blocks, data block d is the
/// coefficient of x^(p+d), and the parity blocks are the coefficients of the remainder after
/// dividing by (x + 1)(x + 2)(x + 4)..., of p factors. Polynomials are written lowest power first.
fn remainder_factors(data_blocks: usize, parity_blocks: usize) -> Vec<Vec<u8>> {
    let mut divisor = vec![1];
    let mut root = 1;
    for _ in 0..parity_blocks {
        let mut product = [&[0], &divisor[..]].concat();
        add_multiple(&mut product, root, &divisor);
        divisor = product;
        root = multiply(root, 2);
    }
    let mut factors = vec![Vec::new(); parity_blocks];
    // This is the remainder of x^(p-1), and then of each higher power.
    let mut remainder = unit_row(parity_blocks, parity_blocks - 1);
    for _ in 0..data_blocks {
        remainder.insert(0, 0);
        let overflow = remainder.pop().unwrap_or_default();
        add_multiple(&mut remainder, overflow, &divisor);
        for (row, factor) in factors.iter_mut().zip(&remainder) {
            row.push(*factor);
        }
    }
    factors
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BUILT_IN: [(&str, usize, usize); 5] =
        [("rs", 6, 3), ("rs", 3, 2), ("rs-legacy", 6, 3), ("xor", 2, 1), ("rs", 10, 4)];
    const CELL_BYTES: usize = 4;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default()
        })]

        /// The `hdfs/erasure-coding` compatibility suite checks that the parity equals Hadoop's.
        #[test]
        fn the_data_is_rebuilt_from_any_sufficient_set_of_blocks(
            (name, data_blocks, parity_blocks) in prop::sample::select(&BUILT_IN),
            bytes in prop::collection::vec(any::<u8>(), 1..=10 * CELL_BYTES),
            order in Just((0..14).collect::<Vec<usize>>()).prop_shuffle(),
        ) {
            let codec = Codec::named(name, data_blocks, parity_blocks).unwrap();
            let data: Vec<&[u8]> = bytes.chunks(CELL_BYTES).take(data_blocks).collect();
            let mut cells = vec![Vec::new(); data_blocks + parity_blocks];
            for (index, cell) in cells.iter_mut().enumerate() {
                codec.encode(index, &data, cell);
            }
            let remaining = order.iter().filter_map(|index| Some((*index, &cells.get(*index)?[..])));
            let known: Vec<_> = remaining.take(data_blocks).collect();
            for (index, original) in data.iter().enumerate() {
                let rebuilt = codec.decode(index, original.len(), &known);
                prop_assert_eq!(rebuilt.as_deref(), Some(*original));
            }
            prop_assert_eq!(codec.decode(0, 1, &known[1..]), None);
        }
    }
}
