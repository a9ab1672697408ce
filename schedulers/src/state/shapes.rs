//! What requests need of a node, as small numbers.

use rustc_hash::FxHashMap;
use spinnery_records::Resources;

use super::{ActionSet, Blacklist, Node};
use crate::collections::{Arena, key};

key! {
    /// Stands for a [`NodeFilter`] that some request has.
    Shape
}

/// What a node must have, or be, to take a container, wherever its request would rather be.
///
/// Each partition counts the nodes that pass a filter, so a condition that is added here takes
/// every request that fails it out of line at once, however many there are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter {
    /// In the resources that the calculator counts.
    pub size: Resources,
    pub blacklist: Blacklist,
}

impl NodeFilter {
    /// Whether the container may go to `node`, if that has `room`.
    pub fn passes(&self, node: &Node, room: &Resources) -> bool {
        self.size.fits_in(room) && !self.blacklist.excludes(node)
    }
}

#[derive(Default)]
pub(crate) struct Shapes {
    /// Each filter, and how many requests have it.
    filters: Arena<Shape, (NodeFilter, usize)>,
    by_filter: FxHashMap<NodeFilter, Shape>,
    /// No shape has less of any resource than the first, or more than the second. Mostly all shapes
    /// fit in a queue's room or none does, which these tell at once.
    bounds: Option<(Resources, Resources)>,
    /// How many shapes have gone since `bounds` were exact.
    removals: usize,
}

impl Shapes {
    /// The shape of `filter`. It lasts until released as often as acquired.
    pub fn acquire(&mut self, filter: NodeFilter) -> Shape {
        self.bounds = Some(widened(self.bounds, filter.size));
        let insert = |filter: &NodeFilter| self.filters.insert((filter.clone(), 0));
        let shape = *self.by_filter.entry(filter).or_insert_with_key(insert);
        self.filters[shape].1 += 1;
        shape
    }

    pub fn release(&mut self, shape: Shape) {
        self.filters[shape].1 -= 1;
        if self.filters[shape].1 == 0 {
            self.by_filter.remove(&self.filters.remove(shape).0);
            self.removals += 1;
            // So that each removal pays for a fixed part of this.
            if self.removals * 8 > self.by_filter.len() {
                let sizes = self.by_filter.keys().map(|filter| filter.size);
                self.bounds = sizes.fold(None, |bounds, size| Some(widened(bounds, size)));
                self.removals = 0;
            }
        }
    }

    /// Keeps the wants to take what fits in `room`, and to reserve what fits in `reservable`.
    pub fn keep_fitting(&self, wanted: &mut ActionSet, room: &Resources, reservable: &Resources) {
        let Some((least, most)) = &self.bounds else { return };
        if !least.fits_in(room) {
            wanted.drop_grants();
        } else if !most.fits_in(room) {
            wanted.retain_grants(|shape| self.size(shape).fits_in(room));
        }
        if !least.fits_in(reservable) {
            wanted.drop_reservations();
        } else if !most.fits_in(reservable) {
            wanted.retain_reservations(|shape| self.size(shape).fits_in(reservable));
        }
    }

    pub fn filter(&self, shape: Shape) -> &NodeFilter {
        &self.filters[shape].0
    }

    pub fn size(&self, shape: Shape) -> &Resources {
        &self.filter(shape).size
    }
}

fn widened(bounds: Option<(Resources, Resources)>, size: Resources) -> (Resources, Resources) {
    let (least, most) = bounds.unwrap_or((size, size));
    (least.each_min(size), most.each_max(size))
}
