//! An index that finds nodes by their free room without visiting those that have too little.

use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::ops::Bound;

use spinnery_records::Resources;

use super::Key;

/// Nodes in groups that share a resource vector, each group sorted by free memory.
///
/// A search visits groups, not nodes, and the number of groups depends on how large nodes are
/// rather than on how many there are.
#[derive(PartialEq)]
pub(crate) struct FreeIndex<K> {
    groups: BTreeMap<Resources, BTreeSet<Entry>>,
    tie_break: TieBreak,
    key: PhantomData<K>,
}

/// One group of a [`FreeIndex`]. Its iterators give each node's free memory and its key.
pub(crate) struct FreeGroup<'a, K> {
    shared: &'a Resources,
    nodes: &'a BTreeSet<Entry>,
    index: &'a FreeIndex<K>,
}

/// Which of the nodes that have the same room comes first in every search.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum TieBreak {
    #[default]
    LowestKey,
    HighestKey,
}

/// A node's free memory, and its key [turned](TieBreak::turn) so that the greater wins a tie.
type Entry = (u64, usize);

impl TieBreak {
    /// Turns a key's index into its place in the order of entries, or back.
    fn turn(self, index: usize) -> usize {
        match self {
            TieBreak::LowestKey => usize::MAX - index,
            TieBreak::HighestKey => index,
        }
    }
}

impl<K: Key> FreeIndex<K> {
    pub fn new(tie_break: TieBreak) -> Self {
        FreeIndex { groups: BTreeMap::new(), tie_break, key: PhantomData }
    }

    pub fn tie_break(&self) -> TieBreak {
        self.tie_break
    }

    pub fn insert(&mut self, group: Resources, free_memory: u64, node: K) {
        let entry = (free_memory, self.tie_break.turn(node.index()));
        self.groups.entry(group).or_default().insert(entry);
    }

    pub fn remove(&mut self, group: Resources, free_memory: u64, node: K) {
        if let Some(nodes) = self.groups.get_mut(&group) {
            nodes.remove(&(free_memory, self.tie_break.turn(node.index())));
            if nodes.is_empty() {
                self.groups.remove(&group);
            }
        }
    }

    /// The nodes with `memory` free in the groups that `least` fits in, the roomiest first.
    pub fn search(&self, least: Resources, memory: u64) -> impl Iterator<Item = K> {
        let groups =
            self.groups.range(least..).rev().filter(move |(group, _)| least.fits_in(group));
        groups.flat_map(move |(_, nodes)| {
            let roomy = nodes.iter().rev().take_while(move |(free, _)| *free >= memory);
            roomy.map(move |&(_, place)| self.key_at(place))
        })
    }

    /// The groups in the order of their vectors, from the first that `least` could fit in.
    pub fn groups_from(
        &self,
        least: Resources,
    ) -> impl DoubleEndedIterator<Item = FreeGroup<'_, K>> {
        self.groups.range(least..).map(|(shared, nodes)| FreeGroup { shared, nodes, index: self })
    }

    fn key_at(&self, place: usize) -> K {
        K::from_index(self.tie_break.turn(place))
    }
}

impl<K: Key> FreeGroup<'_, K> {
    /// The group's vector, with the most memory that any of its nodes has free.
    pub fn most_room(&self) -> Resources {
        let mut room = *self.shared;
        room[Resources::MEMORY] = self.nodes.last().map_or(0, |&(memory, _)| memory);
        room
    }

    /// The nodes that have at most `memory` free, the roomiest first.
    pub fn with_memory_up_to(&self, memory: u64) -> impl Iterator<Item = (u64, K)> {
        let nodes = self.nodes.range(..=(memory, usize::MAX)).rev();
        nodes.map(|&(memory, place)| (memory, self.index.key_at(place)))
    }

    /// The nodes that have more than `memory` free, the fullest first.
    pub fn with_memory_above(&self, memory: u64) -> impl Iterator<Item = (u64, K)> {
        let amounts =
            std::iter::successors(self.next_amount(memory), |&amount| self.next_amount(amount));
        amounts.flat_map(move |amount| {
            self.with_memory_up_to(amount).take_while(move |&(free, _)| free == amount)
        })
    }

    /// The least free memory above `memory` that any node has.
    fn next_amount(&self, memory: u64) -> Option<u64> {
        let mut above = self.nodes.range((Bound::Excluded((memory, usize::MAX)), Bound::Unbounded));
        above.next().map(|&(amount, _)| amount)
    }
}

impl<K: Key> Default for FreeIndex<K> {
    fn default() -> Self {
        FreeIndex::new(TieBreak::default())
    }
}
