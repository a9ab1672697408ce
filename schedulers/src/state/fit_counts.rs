//! For each action that a search has failed for, a count of the nodes that allow it now.
//!
//! On a full cluster that is nearly every action, and each grant or release changes one node's
//! room. Testing every action against the room before and after would be slow. So the actions are
//! sorted by size, and a change visits only those whose size lies between the two.

use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_records::Resources;

use super::{ActionSet, Cluster, Exclusions, Node, NodeFilter, NodeKey, ShapeAction};
use crate::invariants::{Check, check_equal};

/// The counts of fitting nodes for one kind of action in one partition.
#[derive(Default)]
pub(super) struct FitCounts {
    groups: Vec<Group>,
}

/// The counts of the actions whose sizes differ only in memory.
struct Group {
    besides_memory: Resources,
    /// Sorted by memory.
    counts: Vec<FitCount>,
}

/// The number of nodes that allow one action.
struct FitCount {
    memory_mb: u64,
    action: ShapeAction,
    nodes: u32,
    exclusions: Exclusions,
}

impl FitCounts {
    /// Starts to count for an action that no node allows at present.
    pub fn start(&mut self, action: ShapeAction, filter: NodeFilter) {
        let besides_memory = besides_memory(filter.size);
        let found = self.groups.binary_search_by_key(&besides_memory, |group| group.besides_memory);
        let index = found.unwrap_or_else(|gap| {
            self.groups.insert(gap, Group { besides_memory, counts: Vec::new() });
            gap
        });
        let memory_mb = filter.size.memory_mb();
        let counts = &mut self.groups[index].counts;
        let position = counts.partition_point(|count| count.memory_mb <= memory_mb);
        counts.insert(
            position,
            FitCount { memory_mb, action, nodes: 0, exclusions: filter.exclusions },
        );
    }

    /// Stops counting for an action, if it was counted under this size.
    pub fn stop(&mut self, action: ShapeAction, size: Resources) {
        let found =
            self.groups.binary_search_by_key(&besides_memory(size), |group| group.besides_memory);
        let Ok(index) = found else { return };
        self.groups[index].counts.retain(|count| count.action != action);
        if self.groups[index].counts.is_empty() {
            self.groups.remove(index);
        }
    }

    /// Follows a change of a node's room, and keeps in `possible` the actions that some node
    /// allows.
    pub fn follow(
        &mut self,
        node: &Node,
        before: Option<&Resources>,
        after: Option<&Resources>,
        possible: &mut ActionSet,
    ) {
        if before == after {
            return;
        }
        // The groups are sorted, and none after this bound fits in either room.
        let rooms = before.into_iter().chain(after);
        let bound = rooms.map(|&room| besides_memory(room)).max().unwrap_or_default();
        for group in self.groups.iter_mut().take_while(|group| group.besides_memory <= bound) {
            let fitted = group.fitting(before);
            let fitting = group.fitting(after);
            let between = &mut group.counts[fitted.min(fitting)..fitted.max(fitting)];
            for count in between.iter_mut().filter(|count| !count.exclusions.excludes(node)) {
                if fitting > fitted {
                    count.nodes += 1;
                    if count.nodes == 1 {
                        possible.insert(count.action);
                    }
                } else {
                    count.nodes -= 1;
                    if count.nodes == 0 {
                        possible.remove(count.action);
                    }
                }
            }
        }
    }

    /// Counts the nodes again from their `rooms`. It reads the nodes once for each group, and for
    /// each action only those that it excludes by name.
    pub fn check_invariants(
        &self,
        owner: &str,
        cluster: &Cluster,
        rooms: &FxHashMap<NodeKey, Resources>,
        possible: &ActionSet,
    ) -> Check {
        for group in &self.groups {
            let memory_of = |node: &NodeKey, support| {
                let room = rooms.get(node)?;
                let is_supported = cluster.nodes[*node].lower_tier_support >= support;
                (is_supported && group.besides_memory.fits_in(room)).then_some(room.memory_mb())
            };
            let mut by_support = FxHashMap::default();
            for count in &group.counts {
                let Exclusions { blacklist, backed_off, needed_support } = &count.exclusions;
                let memory_of = |node: &NodeKey| memory_of(node, *needed_support);
                let memories = by_support.entry(*needed_support).or_insert_with(|| {
                    let mut memories: Vec<u64> = rooms.keys().filter_map(memory_of).collect();
                    memories.sort_unstable();
                    memories
                });
                let blacklisted = blacklist.iter().flat_map(|name| cluster.nodes_at(name));
                let backed_off = backed_off.iter().flat_map(|nodes| nodes.iter());
                let named = blacklisted.chain(backed_off.filter_map(|id| cluster.node(id)));
                let fits = |node: &NodeKey| memory_of(node) >= Some(count.memory_mb);
                let excluded: FxHashSet<NodeKey> = named.filter(fits).collect();
                let too_small = memories.partition_point(|&memory| memory < count.memory_mb);
                let nodes = memories.len() - too_small - excluded.len();
                let name = format_args!("{:?} in {owner}", count.action);
                check_equal(name, "fitting nodes", count.nodes as usize, nodes)?;
                check_equal(name, "possibility", possible.contains(count.action), nodes > 0)?;
            }
        }
        Ok(())
    }
}

impl Group {
    /// How many of the counts, from the first, have a size that fits in `room`.
    fn fitting(&self, room: Option<&Resources>) -> usize {
        match room {
            Some(room) if self.besides_memory.fits_in(room) => {
                self.counts.partition_point(|count| count.memory_mb <= room.memory_mb())
            }
            _ => 0,
        }
    }
}

pub(super) fn besides_memory(mut resources: Resources) -> Resources {
    resources[Resources::MEMORY] = 0;
    resources
}
