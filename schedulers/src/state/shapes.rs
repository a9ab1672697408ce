//! Shapes: small numbers that stand for what requests need of a node.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spinnery_records::{LowerTierSupport, NodeId, Resources};

use super::{ActionSet, Blacklist, ByTier, ContainerTier, Node};
use crate::collections::{Arena, Key};
use crate::invariants::{Check, check_same_items};

/// The key of a [`NodeFilter`] that some request has. Each tier numbers its own, so that the lower
/// tier's shapes neither lengthen the guaranteed tier's sets of actions nor break its ties.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shape(u32);

impl Key for Shape {
    fn from_index(index: usize) -> Self {
        Shape(index as u32)
    }

    fn index(self) -> usize {
        self.in_tier(ContainerTier::Guaranteed).0 as usize
    }
}

impl Shape {
    pub(super) fn tier(self) -> ContainerTier {
        ContainerTier::in_key(self.0)
    }

    /// The shape that has the same number in this tier.
    pub(super) fn in_tier(self, tier: ContainerTier) -> Shape {
        Shape(tier.put_in(self.0))
    }
}

/// The conditions that a node must meet to take a container, apart from locality.
///
/// Each partition counts the nodes that pass a filter. So a condition that is added here excludes
/// every request that fails it from placement at once, however many there are.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NodeFilter {
    /// The container's size, in the resources that the calculator counts.
    pub size: Resources,
    pub exclusions: Exclusions,
}

/// The nodes that a container is kept off, whatever room they have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Exclusions {
    pub blacklist: Blacklist,
    /// The nodes that have evicted too many of its application's containers.
    pub backed_off: Option<Arc<BTreeSet<NodeId>>>,
    pub needed_support: LowerTierSupport,
}

impl Exclusions {
    pub fn excludes(&self, node: &Node) -> bool {
        node.lower_tier_support < self.needed_support
            || self.blacklist.excludes(node)
            || self.backed_off.as_ref().is_some_and(|nodes| nodes.contains(&node.id))
    }
}

impl NodeFilter {
    /// Whether the container may go to `node`, if that has `room`.
    pub fn passes(&self, node: &Node, room: &Resources) -> bool {
        self.size.fits_in(room) && !self.exclusions.excludes(node)
    }
}

/// The shapes that requests have, each stored once in each tier.
#[derive(Default)]
pub(crate) struct Shapes(ByTier<ShapeTable>);

/// The shapes of one tier.
#[derive(Default)]
struct ShapeTable {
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
    pub fn acquire(&mut self, tier: ContainerTier, filter: NodeFilter) -> Shape {
        self.0[tier].acquire(filter).in_tier(tier)
    }

    pub fn release(&mut self, shape: Shape) {
        self.0[shape.tier()].release(shape);
    }

    /// Keeps in `wanted` the grants that fit in `room`, and the reservations that fit in
    /// `reservable`.
    pub fn keep_fitting(
        &self,
        tier: ContainerTier,
        wanted: &mut ActionSet,
        room: &Resources,
        reservable: &Resources,
    ) {
        self.0[tier].keep_fitting(wanted, room, reservable);
    }

    pub fn filter(&self, shape: Shape) -> &NodeFilter {
        &self.0[shape.tier()].entries[shape].filter
    }

    pub fn size(&self, shape: Shape) -> &Resources {
        &self.filter(shape).size
    }

    /// Checks each shape's count against `references`, which has the shape once for each.
    pub(super) fn check_references(&self, references: impl Iterator<Item = Shape>) -> Check {
        let mut recounted = FxHashMap::<Shape, usize>::default();
        references.for_each(|shape| *recounted.entry(shape).or_default() += 1);
        let kept = ContainerTier::BOTH.into_iter().flat_map(|tier| {
            let entries = self.0[tier].entries.iter();
            entries.map(move |(shape, entry)| (shape.in_tier(tier), entry.references))
        });
        check_same_items("the shapes", "references", kept, recounted)
    }
}

impl ShapeTable {
    fn acquire(&mut self, filter: NodeFilter) -> Shape {
        self.bounds = Some(widened(self.bounds, filter.size));
        let insert = |filter: &NodeFilter| {
            self.entries.insert(ShapeEntry { filter: filter.clone(), references: 0 })
        };
        let shape = *self.by_filter.entry(filter).or_insert_with_key(insert);
        self.entries[shape].references += 1;
        shape
    }

    fn release(&mut self, shape: Shape) {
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

    fn keep_fitting(&self, wanted: &mut ActionSet, room: &Resources, reservable: &Resources) {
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

    fn size(&self, shape: Shape) -> &Resources {
        &self.entries[shape].filter.size
    }
}

fn widened(bounds: Option<SizeBounds>, size: Resources) -> SizeBounds {
    let SizeBounds { least, most } = bounds.unwrap_or(SizeBounds { least: size, most: size });
    SizeBounds { least: least.each_min(size), most: most.each_max(size) }
}
