//! What requests need of a node, as small numbers, and sets of those.
//!
//! However many requests wait, they come in few sizes and have few blacklists. So "is there anyone in this queue whose
//! container would fit?" is one test of two bit sets, exact in any number of resources.

use rustc_hash::FxHashMap;
use spinnery_records::Resources;

use super::{Blacklist, Node};
use crate::collections::{Arena, Key, key};

key! {
    /// Stands for a [`NodeFilter`] that some request has.
    Shape
}

/// What a node must have, or be, to take a container, wherever its request would rather be.
///
/// Each partition counts the nodes that pass a filter, so a condition that is added here takes
/// every request that fails it out of line at once, however many there are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter {
    /// In the resources that the calculator counts.
    pub size: Resources,
    pub blacklist: Blacklist,
}

impl NodeFilter {
    /// Whether the container may go to `node`, if that has `room`.
    pub fn passes(&self, node: &Node, room: &Resources) -> bool {
        self.size.fits_in(room) && !self.blacklist.excludes(node)
    }
}

#[derive(Default)]
pub(crate) struct Shapes {
    /// Each filter, and how many requests have it.
    filters: Arena<Shape, (NodeFilter, usize)>,
    by_filter: FxHashMap<NodeFilter, Shape>,
}

impl Shapes {
    /// The shape of `filter`. It lasts until released as often as acquired.
    pub fn acquire(&mut self, filter: NodeFilter) -> Shape {
        let insert = |filter: &NodeFilter| self.filters.insert((filter.clone(), 0));
        let shape = *self.by_filter.entry(filter).or_insert_with_key(insert);
        self.filters[shape].1 += 1;
        shape
    }

    pub fn release(&mut self, shape: Shape) {
        self.filters[shape].1 -= 1;
        if self.filters[shape].1 == 0 {
            self.by_filter.remove(&self.filters.remove(shape).0);
        }
    }

    pub fn filter(&self, shape: Shape) -> &NodeFilter {
        &self.filters[shape].0
    }

    pub fn size(&self, shape: Shape) -> &Resources {
        &self.filter(shape).size
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Want {
    /// To be granted a container of this shape.
    Take(Shape),
    /// To have room kept for one.
    Reserve(Shape),
}

/// A set of [`Want`]s, which allocates only when there are more than 64 shapes.
#[derive(Clone, Debug, Default, Eq)]
pub(crate) struct Wants {
    first: Word,
    /// Never ends with an empty word, so that equal sets compare equal.
    rest: Vec<Word>,
}

type Word = u128;
const WORD_BITS: usize = Word::BITS as usize;
/// Every other bit.
const TAKES: Word = Word::MAX / 3;

impl Want {
    fn from_position(word: usize, bit: u32) -> Want {
        let position = word * WORD_BITS + bit as usize;
        let shape = Shape::from_index(position / 2);
        if position.is_multiple_of(2) { Want::Take(shape) } else { Want::Reserve(shape) }
    }

    /// The index of its word, and its mask there.
    fn position(self) -> (usize, Word) {
        let position = match self {
            Want::Take(shape) => shape.index() * 2,
            Want::Reserve(shape) => shape.index() * 2 + 1,
        };
        (position / WORD_BITS, 1 << (position % WORD_BITS))
    }
}

impl Wants {
    pub fn is_empty(&self) -> bool {
        self.first == 0 && self.rest.is_empty()
    }

    pub fn contains(&self, want: Want) -> bool {
        let (index, mask) = want.position();
        self.word(index) & mask != 0
    }

    pub fn overlaps(&self, other: &Wants) -> bool {
        self.first & other.first != 0 || self.rest.iter().zip(&other.rest).any(|(a, b)| a & b != 0)
    }

    pub fn insert(&mut self, want: Want) {
        let (index, mask) = want.position();
        *self.word_mut(index) |= mask;
    }

    pub fn remove(&mut self, want: Want) {
        let (index, mask) = want.position();
        *self.word_mut(index) &= !mask;
        self.trim();
    }

    pub fn add(&mut self, other: &Wants) {
        self.first |= other.first;
        for (index, word) in other.rest.iter().enumerate().rev() {
            *self.word_mut(index + 1) |= word;
        }
    }

    pub fn keep_only(&mut self, other: &Wants) {
        for index in 0..=self.rest.len() {
            *self.word_mut(index) &= other.word(index);
        }
        self.trim();
    }

    pub fn retain(&mut self, mut keep: impl FnMut(Want) -> bool) {
        for index in 0..=self.rest.len() {
            let word = self.word_mut(index);
            let mut unseen = *word;
            while unseen != 0 {
                let bit = unseen.trailing_zeros();
                unseen &= unseen - 1;
                if !keep(Want::from_position(index, bit)) {
                    *word &= !(1 << bit);
                }
            }
        }
        self.trim();
    }

    pub fn shapes_to_take(&self) -> impl Iterator<Item = Shape> {
        (0..=self.rest.len()).flat_map(|index| {
            let rests = std::iter::successors(Some(self.word(index) & TAKES), |it| {
                Some(it & it.wrapping_sub(1))
            });
            let bits = rests.take_while(|&rest| rest != 0).map(Word::trailing_zeros);
            bits.map(move |bit| Shape::from_index((index * WORD_BITS + bit as usize) / 2))
        })
    }

    pub fn drop_reservations(&mut self) {
        for index in 0..=self.rest.len() {
            *self.word_mut(index) &= TAKES;
        }
        self.trim();
    }

    fn word(&self, index: usize) -> Word {
        index.checked_sub(1).map_or(self.first, |index| self.rest.get(index).map_or(0, |w| *w))
    }

    fn word_mut(&mut self, index: usize) -> &mut Word {
        if self.rest.len() < index {
            self.rest.resize(index, 0);
        }
        index.checked_sub(1).map_or(&mut self.first, |index| &mut self.rest[index])
    }

    fn trim(&mut self) {
        while self.rest.pop_if(|word| *word == 0).is_some() {}
    }
}

/// A derived one would call `memcmp` on two empty vectors. With AVX-512 that touches their dangling
/// pointers, which is so slow that it would be a tenth of a grant's cost.
impl PartialEq for Wants {
    fn eq(&self, other: &Wants) -> bool {
        self.first == other.first && self.rest.iter().eq(&other.rest)
    }
}

impl FromIterator<Want> for Wants {
    fn from_iter<I: IntoIterator<Item = Want>>(wants: I) -> Self {
        let mut set = Wants::default();
        wants.into_iter().for_each(|want| set.insert(want));
        set
    }
}
