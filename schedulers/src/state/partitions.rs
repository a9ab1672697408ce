//! The partitions into which labels divide the nodes, and the lanes in which requests wait for them.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use spinnery_records::Resources;

use super::available_nodes::AvailableNodes;
use super::{ReservationKey, Shape};
use crate::collections::{Arena, key};

key!(PartitionKey);

/// A line of requests for the nodes of one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeScope(PartitionKey);

#[derive(Default)]
pub(crate) struct Partition {
    pub label: Arc<str>,
    /// Whether requests without a label may borrow idle room here.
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
    /// Under Fair, the first in line was found not to be starved, so for now nobody reserves.
    pub is_reserving_paused: bool,
    /// The reservations on these nodes, by shape and then by age.
    pub reservations: BTreeMap<Shape, BTreeMap<u64, ReservationKey>>,
}

/// The real partitions, and the pool.
///
/// A request without a label may borrow idle room under any label that is not exclusive. Were it to
/// stand in a lane for each, every grant would cost as much as there are such labels. So their nodes
/// and what runs on them are also counted in one [pool](PartitionKey::POOL), with a single lane. The
/// pool can be looked up like a partition, but no node is in it, and no list of partitions has it.
#[derive(Default)]
pub(crate) struct Partitions {
    real: Arena<PartitionKey, Partition>,
    pool: Partition,
    /// How many are not exclusive.
    pub(super) shared_count: usize,
}

impl PartitionKey {
    pub const DEFAULT: PartitionKey = PartitionKey(0);
    /// All partitions that lend, taken together.
    pub const POOL: PartitionKey = PartitionKey(u32::MAX);

    pub fn own_scope(self) -> NodeScope {
        NodeScope(self)
    }
}

impl NodeScope {
    /// For the requests of the default partition that would borrow idle room. It sorts last.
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

    /// Where a node of this partition, and what it runs, is counted: there, and perhaps in the pool.
    pub fn counting(&self, key: PartitionKey) -> impl Iterator<Item = PartitionKey> + use<> {
        [key].into_iter().chain(self[key].is_shared.then_some(PartitionKey::POOL))
    }

    /// The lanes in which a request for this partition stands.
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
