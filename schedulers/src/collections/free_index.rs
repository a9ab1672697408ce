//! An index that finds nodes by their free room without visiting those that have too little.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use spinnery_records::Resources;

/// Nodes in groups that share a resource vector, each group sorted by free memory.
///
/// A search visits groups, not nodes, and the number of groups depends on how large nodes are
/// rather than on how many there are.
#[derive(PartialEq)]
pub(crate) struct FreeIndex<K>(BTreeMap<Resources, BTreeSet<(u64, Reverse<K>)>>);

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
}

impl<K> Default for FreeIndex<K> {
    fn default() -> Self {
        FreeIndex(BTreeMap::new())
    }
}
