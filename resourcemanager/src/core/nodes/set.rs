//! A set of nodes, by their registrations. A large application comes to know every node, so each
//! must cost it about a bit.

#[derive(Default)]
pub struct NodeSet {
    /// In order. Each has the number of a block of 64 registrations, and a bit for each in it.
    blocks: Vec<(u64, u64)>,
}

impl NodeSet {
    /// Returns whether it is new.
    pub fn insert(&mut self, registration: u64) -> bool {
        let (number, bit) = (registration / 64, 1 << (registration % 64));
        let place = self.blocks.binary_search_by_key(&number, |block| block.0);
        let place = place.inspect_err(|&gap| self.blocks.insert(gap, (number, 0)));
        let (_, bits) = &mut self.blocks[place.unwrap_or_else(|gap| gap)];
        std::mem::replace(bits, *bits | bit) & bit == 0
    }

    pub fn clear(&mut self) {
        self.blocks.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.blocks.iter().flat_map(|&(number, bits)| {
            (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| number * 64 + bit)
        })
    }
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
            assert_eq!(set.insert(registration), plain.insert(registration));
        }
        assert!(set.iter().eq(plain));
    }
}
