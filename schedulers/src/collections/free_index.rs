//! An index that finds nodes by their free room without visiting those that have too little.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use spinnery_records::Resources;

use super::Key;

/// Nodes in groups that share a resource vector, each group sorted by free memory.
///
/// A search visits groups, not nodes, and the number of groups depends on how large nodes are
/// rather than on how many there are.
#[derive(PartialEq)]
pub(crate) struct FreeIndex<K>(BTreeMap<Resources, BTreeSet<(u64, Reverse<K>)>>);

/// One group of a [`FreeIndex`]. Its iterators give each node's free memory and its key.
pub(crate) struct FreeGroup<'a, K> {
    shared: &'a Resources,
    nodes: &'a BTreeSet<(u64, Reverse<K>)>,
}

impl<K: Copy + Ord> FreeIndex<K> {
    pub fn insert(&mut self, group: Resources, free_memory: u64, node: K) {
        self.0.entry(group).or_default().insert((free_memory, Reverse(node)));
    }

    pub fn remove(&mut self, group: Resources, free_memory: u64, node: K) {
        if let Some(nodes) = self.0.get_mut(&group) {
            nodes.remove(&(free_memory, Reverse(node)));
            if nodes.is_empty() {
                self.0.remove(&group);
            }
        }
    }

    /// The nodes with `memory` free in the groups that `least` fits in, the roomiest first.
    pub fn search(&self, least: Resources, memory: u64) -> impl Iterator<Item = K> {
        let groups = self.0.range(least..).rev().filter(move |(group, _)| least.fits_in(group));
        groups.flat_map(move |(_, nodes)| {
            let roomy = nodes.iter().rev().take_while(move |(free, _)| *free >= memory);
            roomy.map(|(_, Reverse(node))| *node)
        })
    }

    /// The groups in the order of their vectors, from the first that `least` could fit in.
    pub fn groups_from(
        &self,
        least: Resources,
    ) -> impl DoubleEndedIterator<Item = FreeGroup<'_, K>> {
        self.0.range(least..).map(|(shared, nodes)| FreeGroup { shared, nodes })
    }
}

impl<K: Key + Ord> FreeGroup<'_, K> {
    /// The group's vector, with the most memory that any of its nodes has free.
    pub fn most_room(&self) -> Resources {
        let mut room = *self.shared;
        room[Resources::MEMORY] = self.nodes.last().map_or(0, |&(memory, _)| memory);
        room
    }

    /// The nodes that have at most `memory` free, the roomiest first.
    pub fn with_memory_up_to(&self, memory: u64) -> impl Iterator<Item = (u64, K)> {
        let nodes = self.nodes.range(..=Self::last_with(memory)).rev();
        nodes.map(|&(memory, Reverse(node))| (memory, node))
    }

    /// The nodes that have more than `memory` free, the fullest first.
    pub fn with_memory_above(&self, memory: u64) -> impl Iterator<Item = (u64, K)> {
        let nodes = self.nodes.range((Bound::Excluded(Self::last_with(memory)), Bound::Unbounded));
        nodes.map(|&(memory, Reverse(node))| (memory, node))
    }

    /// The last entry that a node with `memory` free can have.
    fn last_with(memory: u64) -> (u64, Reverse<K>) {
        (memory, Reverse(K::from_index(0)))
    }
}

impl<K> Default for FreeIndex<K> {
    fn default() -> Self {
        FreeIndex(BTreeMap::new())
    }
}
