//! What the open nodes of one partition have to offer.

use rustc_hash::FxHashMap;
use spinnery_records::Resources;

use super::tallies::{Tallies, besides_memory};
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
    takes: Tallies,
    reservations: Tallies,
    shapes: FxHashMap<Shape, KnownShape>,
}

struct KnownShape {
    filter: NodeFilter,
    /// No node that last gained room by then passes the filter.
    searched: Gain,
}

/// The room of an open node, in the resources that the calculator counts.
#[derive(PartialEq)]
pub(super) struct Opening {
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
        let known = KnownShape { filter: filter.clone(), searched: Gain::default() };
        if let Some(earlier) = self.shapes.insert(shape, known) {
            self.takes.stop(Want::Take(shape), earlier.filter.size);
            self.reservations.stop(Want::Reserve(shape), earlier.filter.size);
        }
        self.offer.insert(Want::Take(shape));
        self.offer.insert(Want::Reserve(shape));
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
        match want {
            Want::Take(_) => self.takes.start(want, filter),
            Want::Reserve(_) => self.reservations.start(want, filter),
        }
    }

    /// Follows a change of a node's room. A node without an opening is not in the supply.
    pub(super) fn follow(
        &mut self,
        key: NodeKey,
        node: &Node,
        before: Option<&Opening>,
        after: Option<&Opening>,
    ) {
        if before == after {
            return;
        }
        if let Some(before) = before {
            self.index(key, before, FreeIndex::remove);
        }
        if let Some(after) = after {
            self.index(key, after, FreeIndex::insert);
        }
        let [free_before, free_after] = [before, after].map(|opening| Some(&opening?.free));
        self.takes.follow(node, free_before, free_after, &mut self.offer);
        let [before, after] = [before, after].map(|opening| opening?.reservable.as_ref());
        self.reservations.follow(node, before, after, &mut self.offer);
    }

    fn index(
        &mut self,
        node: NodeKey,
        opening: &Opening,
        apply: impl Fn(&mut FreeIndex<NodeKey>, Resources, u64, NodeKey),
    ) {
        let Opening { free, reservable } = *opening;
        apply(&mut self.by_room, besides_memory(free), free.memory_mb(), node);
        if let Some(capacity) = reservable {
            apply(&mut self.by_capacity, capacity, free.memory_mb(), node);
        }
    }
}
