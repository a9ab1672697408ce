//! Shapes: small numbers that stand for what requests need of a node.

use rustc_hash::FxHashMap;
use spinnery_records::Resources;

use super::{ActionSet, Blacklist, Node};
use crate::collections::{Arena, key};
use crate::invariants::{Check, check_same_items};

key! {
    /// The key of a [`NodeFilter`] that some request has.
    Shape
}

/// The conditions that a node must meet to take a container, apart from locality.
///
/// Each partition counts the nodes that pass a filter. So a condition that is added here excludes
/// every request that fails it from placement at once, however many there are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter {
    /// The container's size, in the resources that the calculator counts.
    pub size: Resources,
    pub blacklist: Blacklist,
}

impl NodeFilter {
    /// Whether the container may go to `node`, if that has `room`.
    pub fn passes(&self, node: &Node, room: &Resources) -> bool {
        self.size.fits_in(room) && !self.blacklist.excludes(node)
    }
}

/// The shapes that requests have, each stored once.
#[derive(Default)]
pub(crate) struct Shapes {
    entries: Arena<Shape, ShapeEntry>,
    by_filter: FxHashMap<NodeFilter, Shape>,
    /// Usually either all shapes fit in a queue's room or none does, which these show at once.
    bounds: Option<SizeBounds>,
    /// How many shapes have been removed since `bounds` were exact.
    removals: usize,
}

struct ShapeEntry {
    filter: NodeFilter,
    /// How often the shape has been acquired and not released.
    references: usize,
}

/// No shape has less of any resource than `least`, or more than `most`.
#[derive(Clone, Copy)]
struct SizeBounds {
    least: Resources,
    most: Resources,
}

impl Shapes {
    /// The shape of `filter`. It lasts until it has been released as often as acquired.
    pub fn acquire(&mut self, filter: NodeFilter) -> Shape {
        self.bounds = Some(widened(self.bounds, filter.size));
        let insert = |filter: &NodeFilter| {
            self.entries.insert(ShapeEntry { filter: filter.clone(), references: 0 })
        };
        let shape = *self.by_filter.entry(filter).or_insert_with_key(insert);
        self.entries[shape].references += 1;
        shape
    }

    pub fn release(&mut self, shape: Shape) {
        self.entries[shape].references -= 1;
        if self.entries[shape].references == 0 {
            self.by_filter.remove(&self.entries.remove(shape).filter);
            self.removals += 1;
            // Recomputing only this rarely makes its cost for each removal constant.
            if self.removals * 8 > self.by_filter.len() {
                let sizes = self.by_filter.keys().map(|filter| filter.size);
                self.bounds = sizes.fold(None, |bounds, size| Some(widened(bounds, size)));
                self.removals = 0;
            }
        }
    }

    /// Keeps in `wanted` the grants that fit in `room`, and the reservations that fit in
    /// `reservable`.
    pub fn keep_fitting(&self, wanted: &mut ActionSet, room: &Resources, reservable: &Resources) {
        let Some(SizeBounds { least, most }) = &self.bounds else { return };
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
        &self.entries[shape].filter
    }

    pub fn size(&self, shape: Shape) -> &Resources {
        &self.filter(shape).size
    }

    /// Checks each shape's count against `references`, which has the shape once for each.
    pub(super) fn check_references(&self, references: impl Iterator<Item = Shape>) -> Check {
        let mut recounted = FxHashMap::<Shape, usize>::default();
        references.for_each(|shape| *recounted.entry(shape).or_default() += 1);
        let kept = self.entries.iter().map(|(shape, entry)| (shape, entry.references));
        check_same_items("the shapes", "references", kept, recounted)
    }
}

fn widened(bounds: Option<SizeBounds>, size: Resources) -> SizeBounds {
    let SizeBounds { least, most } = bounds.unwrap_or(SizeBounds { least: size, most: size });
    SizeBounds { least: least.each_min(size), most: most.each_max(size) }
}
