//! A bounded search for the node with the lowest [`Cost`].
//!
//! The index of free room has a group for each number of free vcores, sorted by free memory. So the
//! cheapest node of a group is one look-up away, next to the group's ideal memory. The search reads
//! a limited number of groups, from the fullest when it packs and from the emptiest when it
//! spreads. Its work does not depend on the number of nodes.

use spinnery_records::Resources;

use super::NodeChoice;
use super::cost::{Cost, Goal};
use crate::collections::FreeGroup;
use crate::state::{Locality, NodeKey};
use crate::work;

/// How many groups with enough room a search compares. Those that have a custom type which the
/// container does not need are compared besides, so that they cannot crowd out the others.
const GROUPS_COMPARED: usize = 16;
/// How many groups a search reads in all, with enough room or not.
const GROUPS_READ: usize = 256;
/// How many nodes at the hosts or racks that a request names a search compares.
const NAMED_NODES_COMPARED: usize = 8;
/// How many nodes of the index may fail the filter before a search gives up.
const FAILURES_ALLOWED: usize = 8;

/// One search, with the cheapest node that it has seen so far.
pub(super) struct CheapestNode<'a> {
    choice: &'a NodeChoice<'a>,
    cost: Cost,
    /// The free room that a node must have, which is at least the container's size.
    needed: Resources,
    /// The farthest that a node may be.
    locality: Locality,
    /// The minimum allocation. A node that has no room for it is full.
    minimum: Resources,
    best: Option<NodeKey>,
    best_cost: f64,
    failures: usize,
}

impl<'a> CheapestNode<'a> {
    pub fn new(
        choice: &'a NodeChoice<'a>,
        cost: Cost,
        needed: Resources,
        locality: Locality,
        minimum: Resources,
    ) -> Self {
        let best_cost = f64::INFINITY;
        CheapestNode { choice, cost, needed, locality, minimum, best: None, best_cost, failures: 0 }
    }

    /// The cheapest of the nodes that the search reads and `known`, if any has the needed room.
    pub fn find(mut self, known: NodeKey) -> Option<NodeKey> {
        let locations = self.choice.locations;
        let has_read_all = match self.locality {
            Locality::Host => self.read_named(locations.hosts.keys()),
            Locality::Rack => self.read_named(locations.whole_racks()),
            Locality::Anywhere => false,
        };
        if !has_read_all {
            let partition = &self.choice.cluster.partitions[self.choice.partition];
            let groups = partition.available_nodes.free_groups_from(self.needed);
            match self.cost.goal() {
                Goal::Pack | Goal::PackApart => self.read_groups(groups),
                Goal::Spread => self.read_groups(groups.rev()),
            }
        }
        self.compare(known);
        self.best
    }

    /// Compares the first nodes at these hosts or racks, and returns whether those were all.
    fn read_named(&mut self, mut names: impl Iterator<Item = impl AsRef<str>>) -> bool {
        let cluster = self.choice.cluster;
        let mut compared = 0;
        for name in names.by_ref().take(NAMED_NODES_COMPARED) {
            for node in cluster.nodes_at(name.as_ref()) {
                if compared == NAMED_NODES_COMPARED {
                    return false;
                }
                self.compare(node);
                compared += 1;
            }
        }
        names.next().is_none()
    }

    fn compare(&mut self, key: NodeKey) {
        let Some(free) = self.choice.room_on(&self.choice.cluster.nodes[key]) else { return };
        let cost = self.cost.of(&free, free.memory_mb());
        if cost < self.best_cost && self.needed.fits_in(&free) {
            self.take_if_it_passes(key, cost);
        }
    }

    fn read_groups<'g>(&mut self, groups: impl Iterator<Item = FreeGroup<'g, NodeKey>>) {
        let mut compared = 0;
        for group in groups.take(GROUPS_READ) {
            if compared == GROUPS_COMPARED || self.failures == FAILURES_ALLOWED {
                return;
            }
            let most_room = group.most_room();
            if self.needed.fits_in(&most_room) {
                work::count(1);
                compared += usize::from(!self.cost.has_unneeded_type(&most_room));
                self.read_group(&group, &most_room);
            }
        }
    }

    fn read_group(&mut self, group: &FreeGroup<NodeKey>, most_room: &Resources) {
        let ideal = self.cost.ideal_memory_mb(most_room);
        let ideal = ideal.clamp(self.needed.memory_mb(), most_room.memory_mb());
        if self.cost.of(most_room, ideal) >= self.best_cost {
            return;
        }
        self.read_outwards(most_room, group.with_memory_up_to(ideal));
        if ideal < most_room.memory_mb() {
            self.read_outwards(most_room, group.with_memory_above(ideal));
        }
    }

    /// Reads nodes of one group in order of rising cost, until one passes the filter or is no
    /// cheaper than the best.
    fn read_outwards(&mut self, free: &Resources, nodes: impl Iterator<Item = (u64, NodeKey)>) {
        for (memory_mb, key) in nodes {
            let cost = self.cost.of(free, memory_mb);
            let is_worth_trying = memory_mb >= self.needed.memory_mb() && cost < self.best_cost;
            if !is_worth_trying
                || self.failures == FAILURES_ALLOWED
                || self.take_if_it_passes(key, cost)
            {
                return;
            }
            self.failures += 1;
        }
    }

    /// Makes a node the best if it passes the filter and is close enough, and returns whether it did.
    fn take_if_it_passes(&mut self, key: NodeKey, cost: f64) -> bool {
        let passes = self.choice.score(key).is_some_and(|locality| locality <= self.locality)
            && !self.is_left_to_guaranteed(key);
        if passes {
            self.best = Some(key);
            self.best_cost = cost;
        }
        passes
    }

    /// Whether the goal is [`Goal::PackApart`], and that rules a node out.
    fn is_left_to_guaranteed(&self, key: NodeKey) -> bool {
        let guaranteed = &self.choice.cluster.nodes[key].guaranteed;
        self.cost.goal() == Goal::PackApart
            && !guaranteed.used.is_zero()
            && self.minimum.fits_in(&guaranteed.free())
    }
}
