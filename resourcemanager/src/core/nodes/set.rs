//! A set of nodes, by their registrations. A large application comes to know every node, so each
//! must cost it about a bit.

const BLOCK: u64 = 256;

#[derive(Default)]
pub struct NodeSet {
    /// In order. Each has the number of a block of registrations, and a bit for each in it.
    blocks: Vec<(u64, [u8; BLOCK as usize / 8])>,
}

impl NodeSet {
    /// Returns whether it is new.
    pub fn insert(&mut self, registration: u64) -> bool {
        let (number, (byte, bit)) = (registration / BLOCK, position(registration));
        let place = self.place_of(number).unwrap_or_else(|gap| {
            // Doubling would leave a third of the room unused.
            if self.blocks.len() == self.blocks.capacity() {
                self.blocks.reserve_exact(1 + self.blocks.len() / 4);
            }
            self.blocks.insert(gap, (number, Default::default()));
            gap
        });
        let bits = &mut self.blocks[place].1[byte];
        std::mem::replace(bits, *bits | bit) & bit == 0
    }

    pub fn contains(&self, registration: u64) -> bool {
        let (byte, bit) = position(registration);
        self.place_of(registration / BLOCK).is_ok_and(|place| self.blocks[place].1[byte] & bit != 0)
    }

    fn place_of(&self, number: u64) -> Result<usize, usize> {
        self.blocks.binary_search_by_key(&number, |block| block.0)
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.blocks.iter().flat_map(|(number, bits)| {
            (0..BLOCK).map(move |offset| number * BLOCK + offset).filter(|&registration| {
                let (byte, bit) = position(registration);
                bits[byte] & bit != 0
            })
        })
    }
}

fn position(registration: u64) -> (usize, u8) {
    ((registration % BLOCK / 8) as usize, 1 << (registration % 8))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut set, mut plain) = (NodeSet::default(), BTreeSet::new());
        for _ in 0..2000 {
            let registration = rng.u64(..1000) << (rng.u8(..2) * 40);
            assert_eq!(set.contains(registration), plain.contains(&registration));
            assert_eq!(set.insert(registration), plain.insert(registration));
        }
        assert!(set.iter().eq(plain));
    }
}
