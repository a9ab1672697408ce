//! For each scarce want, how many nodes can satisfy it.
//!
//! On a full cluster nearly every want is scarce, and each grant or release changes one node's
//! room. Rather than test every want against the room before and after, the wants are sorted by
//! size, so that a change visits only those that lie between the two.

use spinnery_records::Resources;

use super::{Blacklist, Node, NodeFilter, Want, Wants};

#[derive(Default)]
pub(super) struct Tallies {
    groups: Vec<Group>,
}

/// The wants whose sizes differ only in memory.
struct Group {
    besides_memory: Resources,
    /// By memory.
    tallies: Vec<ApplicationCounts>,
}

struct ApplicationCounts {
    memory_mb: u64,
    want: Want,
    nodes: u32,
    blacklist: Blacklist,
}

impl Tallies {
    /// Starts to count for a want that no node satisfies at present.
    pub fn start(&mut self, want: Want, filter: NodeFilter) {
        let besides_memory = besides_memory(filter.size);
        let found = self.groups.binary_search_by_key(&besides_memory, |group| group.besides_memory);
        let index = found.unwrap_or_else(|gap| {
            self.groups.insert(gap, Group { besides_memory, tallies: Vec::new() });
            gap
        });
        let memory_mb = filter.size.memory_mb();
        let tallies = &mut self.groups[index].tallies;
        let place = tallies.partition_point(|tally| tally.memory_mb <= memory_mb);
        tallies.insert(
            place,
            ApplicationCounts { memory_mb, want, nodes: 0, blacklist: filter.blacklist },
        );
    }

    /// Stops counting for a want, if it was counted under this size.
    pub fn stop(&mut self, want: Want, size: Resources) {
        let found =
            self.groups.binary_search_by_key(&besides_memory(size), |group| group.besides_memory);
        let Ok(index) = found else { return };
        self.groups[index].tallies.retain(|tally| tally.want != want);
        if self.groups[index].tallies.is_empty() {
            self.groups.remove(index);
        }
    }

    /// Follows a change of a node's room, and keeps in `offer` the wants that some node satisfies.
    pub fn follow(
        &mut self,
        node: &Node,
        before: Option<&Resources>,
        after: Option<&Resources>,
        offer: &mut Wants,
    ) {
        if before == after {
            return;
        }
        // In the order of `groups`, none after this fits in either.
        let rooms = before.into_iter().chain(after);
        let bound = rooms.map(|&room| besides_memory(room)).max().unwrap_or_default();
        for group in self.groups.iter_mut().take_while(|group| group.besides_memory <= bound) {
            let fitted = group.fitting(before);
            let fitting = group.fitting(after);
            let between = &mut group.tallies[fitted.min(fitting)..fitted.max(fitting)];
            for tally in between.iter_mut().filter(|tally| !tally.blacklist.excludes(node)) {
                if fitting > fitted {
                    tally.nodes += 1;
                    if tally.nodes == 1 {
                        offer.insert(tally.want);
                    }
                } else {
                    tally.nodes -= 1;
                    if tally.nodes == 0 {
                        offer.remove(tally.want);
                    }
                }
            }
        }
    }
}

impl Group {
    /// How many of the tallies, from the first, have a size that fits in `room`.
    fn fitting(&self, room: Option<&Resources>) -> usize {
        match room {
            Some(room) if self.besides_memory.fits_in(room) => {
                self.tallies.partition_point(|tally| tally.memory_mb <= room.memory_mb())
            }
            _ => 0,
        }
    }
}

pub(super) fn besides_memory(mut resources: Resources) -> Resources {
    resources[Resources::MEMORY] = 0;
    resources
}
