//! The partitions into which labels divide the nodes, and the scopes in which requests wait for
//! them.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use spinnery_records::Resources;

use super::available_nodes::AvailableNodes;
use super::{ReservationKey, Shape};
use crate::collections::{Arena, key};

key! {
    /// The key of a [`Partition`].
    PartitionKey
}

/// The set of nodes that a request competes for: either its own partition, or all the non-exclusive
/// partitions, from which it may borrow. It is like Hadoop's pair of a partition and a
/// `SchedulingMode`. The index keeps a separate order for each scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeScope(PartitionKey);

/// The nodes that have one label, or that have none, with their totals and indexes.
#[derive(Default)]
pub(crate) struct Partition {
    pub label: Arc<str>,
    /// Whether the label is non-exclusive, so that requests without a label may borrow idle room
    /// here.
    pub is_shared: bool,
    pub capacity: Resources,
    /// The capacity for which the queues' limits were last worked out.
    pub(super) capacity_for_limits: Resources,
    /// How many nodes there are of each capacity.
    pub node_sizes: BTreeMap<Resources, usize>,
    pub node_count: usize,
    /// How many of them have a reservation.
    pub reserved_nodes: usize,
    pub available_nodes: AvailableNodes,
    /// Whether reserving is paused, because under Fair the next request was found not to be
    /// starved.
    pub is_reserving_paused: bool,
    /// The reservations on these nodes, by shape and then by age.
    pub reservations: BTreeMap<Shape, BTreeMap<u64, ReservationKey>>,
}

/// All partitions, and the pool of the non-exclusive ones.
///
/// A request without a label may borrow idle room under any label that is not exclusive. If it were
/// indexed once for each such label, the cost of every grant would grow with their number. So their
/// nodes and what runs on them are also counted in one [pool](PartitionKey::POOL), which has a
/// single scope. The pool can be looked up like a partition, but no node names it and no list of
/// partitions has it.
#[derive(Default)]
pub(crate) struct Partitions {
    real: Arena<PartitionKey, Partition>,
    pool: Partition,
    /// How many are not exclusive.
    pub(super) shared_count: usize,
}

impl PartitionKey {
    pub const DEFAULT: PartitionKey = PartitionKey(0);
    /// All non-exclusive partitions, taken together.
    pub const POOL: PartitionKey = PartitionKey(u32::MAX);

    pub fn own_scope(self) -> NodeScope {
        NodeScope(self)
    }
}

impl NodeScope {
    /// The scope of the default partition's requests when they borrow idle room. It sorts last.
    pub const BORROWING: NodeScope = NodeScope(PartitionKey::POOL);

    pub fn partition(self) -> PartitionKey {
        self.0
    }

    pub fn borrows(self) -> bool {
        self == NodeScope::BORROWING
    }
}

impl Partition {
    /// Whether one more node may be reserved. However many large requests wait, half of the nodes
    /// stay open to the others.
    pub fn allows_reserving(&self) -> bool {
        !self.is_reserving_paused && self.reserved_nodes < (self.node_count / 2).max(2)
    }

    pub fn add_reservation(
        &mut self,
        shape: Shape,
        creation_order: u64,
        reservation: ReservationKey,
    ) {
        self.reservations.entry(shape).or_default().insert(creation_order, reservation);
    }

    pub fn remove_reservation(&mut self, shape: Shape, creation_order: u64) {
        let Some(of_shape) = self.reservations.get_mut(&shape) else { return };
        of_shape.remove(&creation_order);
        if of_shape.is_empty() {
            self.reservations.remove(&shape);
        }
    }

    pub fn has_node_as_large_as(&self, size: &Resources) -> bool {
        self.node_sizes.keys().any(|capacity| size.fits_in(capacity))
    }
}

impl Partitions {
    pub(super) fn insert(&mut self, label: Arc<str>, is_shared: bool) -> PartitionKey {
        self.shared_count += usize::from(is_shared);
        self.real.insert(Partition { label, is_shared, ..Partition::default() })
    }

    pub(super) fn remove(&mut self, key: PartitionKey) -> Partition {
        let partition = self.real.remove(key);
        self.shared_count -= usize::from(partition.is_shared);
        partition
    }

    pub fn contains(&self, key: PartitionKey) -> bool {
        self.real.contains(key)
    }

    pub fn len(&self) -> usize {
        self.real.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (PartitionKey, &Partition)> {
        self.real.iter()
    }

    pub fn keys(&self) -> Vec<PartitionKey> {
        self.real.keys()
    }

    /// The keys under which a node of this partition and its containers are counted: the
    /// partition's, and the pool's if it is non-exclusive.
    pub fn accounted_under(&self, key: PartitionKey) -> impl Iterator<Item = PartitionKey> + use<> {
        [key].into_iter().chain(self[key].is_shared.then_some(PartitionKey::POOL))
    }

    /// The scopes in which a request for this partition is indexed.
    pub fn scopes_of(&self, key: PartitionKey) -> impl Iterator<Item = NodeScope> + use<> {
        let may_borrow = key == PartitionKey::DEFAULT && self.shared_count > 0;
        [key.own_scope()].into_iter().chain(may_borrow.then_some(NodeScope::BORROWING))
    }
}

impl Index<PartitionKey> for Partitions {
    type Output = Partition;

    fn index(&self, key: PartitionKey) -> &Partition {
        if key == PartitionKey::POOL { &self.pool } else { &self.real[key] }
    }
}

impl IndexMut<PartitionKey> for Partitions {
    fn index_mut(&mut self, key: PartitionKey) -> &mut Partition {
        if key == PartitionKey::POOL { &mut self.pool } else { &mut self.real[key] }
    }
}
