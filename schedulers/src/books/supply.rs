//! What the open nodes of one partition have to offer.

use spinnery_records::Resources;

use super::{NodeKey, Shape, Want, Wants};
use crate::collections::FreeIndex;

#[derive(Default)]
pub(crate) struct Supply {
    /// Grouped by what they have free besides memory.
    by_room: FreeIndex<NodeKey>,
    /// Those worth reserving, grouped by capacity.
    by_capacity: FreeIndex<NodeKey>,
    /// Every want that some node can satisfy. A want is taken to be one until a search for it
    /// fails; at that moment no node satisfies it, and from then on those that do are counted.
    offer: Wants,
    counted: Vec<Tally>,
}

struct Tally {
    want: Want,
    size: Resources,
    nodes: u32,
}

/// An open node, in the resources that the calculator counts.
pub(super) struct Opening {
    pub node: NodeKey,
    pub free: Resources,
    /// Its capacity, if it has enough free to be worth reserving.
    pub reservable: Option<Resources>,
}

impl Supply {
    pub fn offer(&self) -> &Wants {
        &self.offer
    }

    /// The nodes on which `size` fits now, the roomiest first.
    pub fn nodes_with_room(&self, size: Resources) -> impl Iterator<Item = NodeKey> {
        self.by_room.search(besides_memory(size), size.memory_mb())
    }

    /// The nodes that have some room and on which `size` would fit if they were empty.
    pub fn nodes_to_reserve(&self, size: Resources) -> impl Iterator<Item = NodeKey> {
        self.by_capacity.search(size, 0)
    }

    /// Forgets whatever was known of a shape, whose number may have had another size.
    pub fn reset(&mut self, shape: Shape) {
        let wants = [Want::Take(shape), Want::Reserve(shape)];
        self.counted.retain(|tally| !wants.contains(&tally.want));
        wants.into_iter().for_each(|want| self.offer.insert(want));
    }

    /// Notes that a search found no node for `want`.
    pub fn note_failure(&mut self, want: Want, size: Resources) {
        self.offer.remove(want);
        self.counted.push(Tally { want, size, nodes: 0 });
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
        let Opening { node, free, reservable } = *opening;
        apply(&mut self.by_room, besides_memory(free), free.memory_mb(), node);
        if let Some(capacity) = reservable {
            apply(&mut self.by_capacity, capacity, free.memory_mb(), node);
        }
    }
}

impl Opening {
    fn satisfies(&self, tally: &Tally) -> bool {
        match tally.want {
            Want::Take(_) => tally.size.fits_in(&self.free),
            Want::Reserve(_) => {
                self.reservable.as_ref().is_some_and(|capacity| tally.size.fits_in(capacity))
            }
        }
    }
}

fn besides_memory(mut resources: Resources) -> Resources {
    resources[Resources::MEMORY] = 0;
    resources
}
