//! An ordered set that finds, in logarithmic time, its first member that wants a possible action.

use std::cmp::Ordering;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use crate::state::ActionSet;

/// A treap in which every entry also knows what its whole subtree wants, so that a search skips
/// any number of members whose containers are too large for the room there is.
pub(crate) struct OrderedIndex<K, M>(Option<Box<Entry<K, M>>>);

/// One member of an [`OrderedIndex`], and a node of its tree. The fields are in this order so that
/// what a search reads of an entry that it passes is adjacent in memory.
#[repr(C)]
pub(crate) struct Entry<K, M> {
    subtree_wanted: ActionSet,
    before: OrderedIndex<K, M>,
    after: OrderedIndex<K, M>,
    pub key: K,
    pub member: M,
    /// The treap's priority. It is pseudo-random and at least that of any entry beneath, which
    /// keeps the tree shallow.
    height: u32,
    pub wanted: ActionSet,
}

impl<K: Copy + Ord, M: Copy + Hash> OrderedIndex<K, M> {
    /// The union of what the members want.
    pub fn wanted(&self) -> ActionSet {
        self.0.as_ref().map(|top| top.subtree_wanted.clone()).unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn first(&self) -> Option<&Entry<K, M>> {
        self.0.as_deref().map(|top| top.before.first().unwrap_or(top))
    }

    pub fn first_key(&self) -> Option<K> {
        self.first().map(|first| first.key)
    }

    /// The first member, of those whose key is above `after`, that wants something in `possible`.
    pub fn first_wanting(&self, possible: &ActionSet, after: Option<K>) -> Option<&Entry<K, M>> {
        let top = self.0.as_deref().filter(|top| top.subtree_wanted.overlaps(possible))?;
        if after.is_some_and(|after| top.key <= after) {
            return top.after.first_wanting(possible, after);
        }
        (top.before.first_wanting(possible, after))
            .or_else(|| top.wanted.overlaps(possible).then_some(top))
            .or_else(|| top.after.first_wanting(possible, None))
    }

    /// Moves `member` from the key that it was indexed under to a new position, or removes it if
    /// there is none.
    pub fn reindex(&mut self, member: M, indexed_as: Option<K>, position: Option<(K, ActionSet)>) {
        let Some((key, wanted)) = position else {
            indexed_as.and_then(|indexed_as| self.take(indexed_as));
            return;
        };
        // Most changes leave an entry between the same neighbours, wanting the same.
        if indexed_as.is_some_and(|indexed_as| self.rekey_in_place(indexed_as, key, &wanted)) {
            return;
        }
        let entry = match indexed_as.and_then(|indexed_as| self.take(indexed_as)) {
            Some(mut entry) => {
                entry.key = key;
                entry.wanted = wanted;
                entry
            }
            None => Box::new(Entry::new(key, member, wanted)),
        };
        self.insert(entry);
    }

    /// The members in order.
    pub fn entries(&self) -> Vec<&Entry<K, M>> {
        let Some(top) = &self.0 else { return Vec::new() };
        [top.before.entries(), vec![top], top.after.entries()].concat()
    }

    /// Gives an entry a new key if that changes nothing else, and says whether it did.
    fn rekey_in_place(&mut self, indexed_as: K, key: K, wanted: &ActionSet) -> bool {
        let Some(top) = &mut self.0 else { return false };
        let side = indexed_as.cmp(&top.key);
        if side != Ordering::Equal {
            let index = if side == Ordering::Less { &mut top.before } else { &mut top.after };
            return key.cmp(&top.key) == side && index.rekey_in_place(indexed_as, key, wanted);
        }
        let keeps_position = top.wanted == *wanted
            && match key.cmp(&indexed_as) {
                Ordering::Less => top.before.last_key().is_none_or(|last| last < key),
                Ordering::Equal => true,
                Ordering::Greater => top.after.first_key().is_none_or(|first| key < first),
            };
        if keeps_position {
            top.key = key;
        }
        keeps_position
    }

    fn last_key(&self) -> Option<K> {
        self.0.as_ref().map(|top| top.after.last_key().unwrap_or(top.key))
    }

    fn insert(&mut self, mut entry: Box<Entry<K, M>>) {
        match &mut self.0 {
            Some(top) if top.height >= entry.height => {
                top.subtree_wanted.add(&entry.wanted);
                if entry.key < top.key { &mut top.before } else { &mut top.after }.insert(entry);
            }
            _ => {
                (entry.before, entry.after) = OrderedIndex(self.0.take()).split(entry.key);
                *self = entry.summed_up();
            }
        }
    }

    fn take(&mut self, key: K) -> Option<Box<Entry<K, M>>> {
        let top = self.0.as_mut()?;
        let taken = match key.cmp(&top.key) {
            Ordering::Less => top.before.take(key),
            Ordering::Greater => top.after.take(key),
            Ordering::Equal => {
                let rest = OrderedIndex(top.before.0.take()).join(OrderedIndex(top.after.0.take()));
                return std::mem::replace(self, rest).0;
            }
        };
        top.sum_up();
        taken
    }

    fn split(self, key: K) -> (Self, Self) {
        let Some(mut top) = self.0 else { return (OrderedIndex(None), OrderedIndex(None)) };
        if top.key < key {
            let after;
            (top.after, after) = OrderedIndex(top.after.0.take()).split(key);
            (top.summed_up(), after)
        } else {
            let before;
            (before, top.before) = OrderedIndex(top.before.0.take()).split(key);
            (before, top.summed_up())
        }
    }

    fn join(self, later: Self) -> Self {
        match (self.0, later.0) {
            (Some(mut top), Some(later)) if top.height >= later.height => {
                top.after = OrderedIndex(top.after.0.take()).join(OrderedIndex(Some(later)));
                top.summed_up()
            }
            (earlier @ Some(_), Some(mut top)) => {
                top.before = OrderedIndex(earlier).join(OrderedIndex(top.before.0.take()));
                top.summed_up()
            }
            (only, None) | (None, only) => OrderedIndex(only),
        }
    }
}

impl<K, M: Hash> Entry<K, M> {
    /// The entry's `subtree_wanted`, and the same set recomputed from the entry and its two
    /// children.
    pub(super) fn subtree_wanted_with_recount(&self) -> (&ActionSet, ActionSet) {
        let mut recounted = self.wanted.clone();
        for side in [&self.before.0, &self.after.0].into_iter().flatten() {
            recounted.add(&side.subtree_wanted);
        }
        (&self.subtree_wanted, recounted)
    }

    fn new(key: K, member: M, wanted: ActionSet) -> Self {
        let height = FxBuildHasher.hash_one(FxBuildHasher.hash_one(&member)) as u32;
        let before = OrderedIndex(None);
        let after = OrderedIndex(None);
        Entry { key, member, wanted, subtree_wanted: ActionSet::default(), height, before, after }
    }

    fn sum_up(&mut self) {
        self.subtree_wanted.clone_from(&self.wanted);
        for side in [&self.before.0, &self.after.0].into_iter().flatten() {
            self.subtree_wanted.add(&side.subtree_wanted);
        }
    }

    fn summed_up(mut self: Box<Self>) -> OrderedIndex<K, M> {
        self.sum_up();
        OrderedIndex(Some(self))
    }
}

impl<K, M> Default for OrderedIndex<K, M> {
    fn default() -> Self {
        OrderedIndex(None)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::collections::Key;
    use crate::state::{Shape, ShapeAction};

    fn wanting(shape: usize) -> ActionSet {
        [ShapeAction::Grant(Shape::from_index(shape * 20))].into_iter().collect()
    }

    fn depth(index: &OrderedIndex<u32, u32>) -> u32 {
        index.0.as_ref().map_or(0, |top| 1 + depth(&top.before).max(depth(&top.after)))
    }

    #[test]
    fn members_that_arrive_in_order_make_a_shallow_tree() {
        let mut index = OrderedIndex::default();
        for member in 0..10_000 {
            index.reindex(member, None, Some((member, wanting(0))));
        }
        assert!(depth(&index) < 50, "{}", depth(&index));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_search_finds_what_a_scan_finds(
            moves in prop::collection::vec((0..20u8, prop::option::of((0..9u8, 0..8usize))), 0..80),
            offered in 0..8usize,
            after in prop::option::of((0..9u8, 0..20u8)),
        ) {
            let mut index = OrderedIndex::default();
            let mut positions = BTreeMap::new();
            for (member, position) in moves {
                let position = position.map(|(rank, shape)| ((rank, member), wanting(shape)));
                let indexed_as = positions.insert(member, position.clone()).flatten().map(|(key, _)| key);
                index.reindex(member, indexed_as, position);
            }
            let possible = wanting(offered);
            let wanting = positions.values().flatten().filter(|(_, wanted)| *wanted == possible);
            let scanned = wanting.map(|(key, _)| *key).filter(|key| Some(*key) > after).min();
            prop_assert_eq!(index.first_wanting(&possible, after).map(|entry| entry.key), scanned);
        }
    }
}
