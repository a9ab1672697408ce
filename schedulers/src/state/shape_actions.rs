//! Sets of actions on container shapes, as bits.
//!
//! The same type says what the requests beneath a queue want, and what a partition's nodes make
//! possible. However many requests wait, they come in few shapes. So "is there a request in this
//! queue whose container would fit?" is one test of two bit sets, exact in any number of resources.

use smallvec::SmallVec;

use super::{ContainerTier, Shape};
use crate::collections::Key;

/// A grant or a reservation for one shape, which a request may want and a node may allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ShapeAction {
    /// The grant of a container of this shape.
    Grant(Shape),
    /// The reservation of a node for a container of this shape.
    Reserve(Shape),
}

/// A set of [`ShapeAction`]s of one tier, which allocates only when that has more than 512 shapes.
///
/// It never ends with an empty word, so that equal sets compare equal.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ActionSet(SmallVec<[Word; 16]>);

type Word = u64;
const WORD_BITS: usize = Word::BITS as usize;
/// The bits of a word that stand for grants. The others stand for reservations.
const GRANTS: Word = Word::MAX / 3;

impl ShapeAction {
    pub fn shape(self) -> Shape {
        let (ShapeAction::Grant(shape) | ShapeAction::Reserve(shape)) = self;
        shape
    }

    /// The index of its word, and its mask there.
    fn position(self) -> (usize, Word) {
        let position =
            self.shape().index() * 2 + usize::from(matches!(self, ShapeAction::Reserve(_)));
        (position / WORD_BITS, 1 << (position % WORD_BITS))
    }
}

impl ActionSet {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, action: ShapeAction) -> bool {
        let (index, mask) = action.position();
        self.0.get(index).is_some_and(|word| word & mask != 0)
    }

    pub fn overlaps(&self, other: &ActionSet) -> bool {
        self.0.iter().zip(&other.0).any(|(own, theirs)| own & theirs != 0)
    }

    pub fn insert(&mut self, action: ShapeAction) {
        let (index, mask) = action.position();
        self.grow_to(index + 1);
        self.0[index] |= mask;
    }

    pub fn remove(&mut self, action: ShapeAction) {
        let (index, mask) = action.position();
        if let Some(word) = self.0.get_mut(index) {
            *word &= !mask;
            self.trim();
        }
    }

    pub fn add(&mut self, other: &ActionSet) {
        self.grow_to(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(own, theirs)| *own |= theirs);
    }

    pub fn keep_only(&mut self, other: &ActionSet) {
        self.0.truncate(other.0.len());
        self.0.iter_mut().zip(&other.0).for_each(|(own, theirs)| *own &= theirs);
        self.trim();
    }

    pub fn retain_grants(&mut self, keep: impl Fn(Shape) -> bool) {
        self.retain_among(GRANTS, keep);
    }

    pub fn retain_reservations(&mut self, keep: impl Fn(Shape) -> bool) {
        self.retain_among(!GRANTS, keep);
    }

    pub fn drop_grants(&mut self) {
        self.0.iter_mut().for_each(|word| *word &= !GRANTS);
        self.trim();
    }

    pub fn drop_reservations(&mut self) {
        self.0.iter_mut().for_each(|word| *word &= GRANTS);
        self.trim();
    }

    pub fn shapes_to_grant(&self, tier: ContainerTier) -> impl Iterator<Item = Shape> {
        let words = self.0.iter().enumerate();
        let shapes = words
            .flat_map(|(index, word)| bits(word & GRANTS).map(move |bit| shape_at(index, bit)));
        shapes.map(move |shape| shape.in_tier(tier))
    }

    fn retain_among(&mut self, mask: Word, keep: impl Fn(Shape) -> bool) {
        for (index, word) in self.0.iter_mut().enumerate() {
            for bit in bits(*word & mask).filter(|&bit| !keep(shape_at(index, bit))) {
                *word &= !(1 << bit);
            }
        }
        self.trim();
    }

    fn grow_to(&mut self, words: usize) {
        if self.0.len() < words {
            self.0.resize(words, 0);
        }
    }

    fn trim(&mut self) {
        while self.0.last() == Some(&0) {
            self.0.pop();
        }
    }
}

/// The positions of the bits that are set, lowest first.
fn bits(word: Word) -> impl Iterator<Item = u32> {
    let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(Word::trailing_zeros)
}

fn shape_at(word: usize, bit: u32) -> Shape {
    Shape::from_index((word * WORD_BITS + bit as usize) / 2)
}

/// A derived `Clone` would copy word by word, and allocate anew for each copy of a large set.
impl Clone for ActionSet {
    fn clone(&self) -> Self {
        ActionSet(SmallVec::from_slice(&self.0))
    }

    fn clone_from(&mut self, source: &Self) {
        self.0.clear();
        self.0.extend_from_slice(&source.0);
    }
}

impl FromIterator<ShapeAction> for ActionSet {
    fn from_iter<I: IntoIterator<Item = ShapeAction>>(wanted: I) -> Self {
        let mut set = ActionSet::default();
        wanted.into_iter().for_each(|action| set.insert(action));
        set
    }
}
