//! What the open nodes of one partition have to offer.

use rustc_hash::FxHashMap;
use spinnery_records::Resources;

use super::{Gain, Node, NodeFilter, NodeKey, Shape, Want, Wants};
use crate::collections::FreeIndex;

/// The kind of room that a node must have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Room {
    /// Free now.
    Free,
    /// What a reservation could gather.
    Reservable,
}

#[derive(Default)]
pub(crate) struct Supply {
    /// Grouped by what they have free besides memory.
    by_room: FreeIndex<NodeKey>,
    /// Those worth reserving, grouped by the room that a reservation could gather.
    by_capacity: FreeIndex<NodeKey>,
    /// Every want that some node can satisfy. A want is taken to be one until a search for it
    /// fails; at that moment no node satisfies it, and from then on those that do are counted.
    offer: Wants,
    counted: Vec<Tally>,
    shapes: FxHashMap<Shape, KnownShape>,
}

struct KnownShape {
    filter: NodeFilter,
    /// No node that last gained room by then passes the filter.
    searched: Gain,
}

struct Tally {
    want: Want,
    filter: NodeFilter,
    nodes: u32,
}

/// An open node, in the resources that the calculator counts.
pub(super) struct Opening<'a> {
    pub key: NodeKey,
    pub node: &'a Node,
    pub free: Resources,
    /// See [`Cluster::reservable_room`](super::Cluster::reservable_room).
    pub reservable: Option<Resources>,
}

impl Supply {
    pub fn offer(&self) -> &Wants {
        &self.offer
    }

    /// The nodes on which `size` fits now, the roomiest first.
    pub fn nodes_with_room(&self, size: Resources) -> impl Iterator<Item = NodeKey> {
        self.nodes_with(Room::Free, size)
    }

    pub fn nodes_with(&self, room: Room, size: Resources) -> impl Iterator<Item = NodeKey> {
        match room {
            Room::Free => self.by_room.search(besides_memory(size), size.memory_mb()),
            Room::Reservable => self.by_capacity.search(size, 0),
        }
    }

    /// Makes a shape known, and forgets what was known of its number under another filter.
    pub fn introduce(&mut self, shape: Shape, filter: &NodeFilter) {
        if self.shapes.get(&shape).is_some_and(|known| known.filter == *filter) {
            return;
        }
        self.shapes.insert(shape, KnownShape { filter: filter.clone(), searched: Gain::default() });
        let wants = [Want::Take(shape), Want::Reserve(shape)];
        self.counted.retain(|tally| !wants.contains(&tally.want));
        wants.into_iter().for_each(|want| self.offer.insert(want));
    }

    pub fn searched(&self, shape: Shape) -> Gain {
        self.shapes.get(&shape).map_or_else(Gain::default, |known| known.searched)
    }

    pub fn note_searched(&mut self, shape: Shape, until: Gain) {
        self.shapes.entry(shape).and_modify(|known| known.searched = until);
    }

    /// Notes that a search found no node for `want`.
    pub fn note_failure(&mut self, want: Want, filter: NodeFilter) {
        self.offer.remove(want);
        self.counted.push(Tally { want, filter, nodes: 0 });
    }

    pub(super) fn add(&mut self, opening: &Opening) {
        self.index(opening, FreeIndex::insert);
        for tally in self.counted.iter_mut().filter(|tally| opening.satisfies(tally)) {
            tally.nodes += 1;
            self.offer.insert(tally.want);
        }
    }

    pub(super) fn remove(&mut self, opening: &Opening) {
        self.index(opening, FreeIndex::remove);
        for tally in self.counted.iter_mut().filter(|tally| opening.satisfies(tally)) {
            tally.nodes -= 1;
            if tally.nodes == 0 {
                self.offer.remove(tally.want);
            }
        }
    }

    fn index(
        &mut self,
        opening: &Opening,
        apply: impl Fn(&mut FreeIndex<NodeKey>, Resources, u64, NodeKey),
    ) {
        let Opening { key: node, free, reservable, .. } = *opening;
        apply(&mut self.by_room, besides_memory(free), free.memory_mb(), node);
        if let Some(capacity) = reservable {
            apply(&mut self.by_capacity, capacity, free.memory_mb(), node);
        }
    }
}

impl Opening<'_> {
    fn satisfies(&self, tally: &Tally) -> bool {
        match tally.want {
            Want::Take(_) => tally.filter.passes(self.node, &self.free),
            Want::Reserve(_) => {
                self.reservable.as_ref().is_some_and(|room| tally.filter.passes(self.node, room))
            }
        }
    }
}

fn besides_memory(mut resources: Resources) -> Resources {
    resources[Resources::MEMORY] = 0;
    resources
}
