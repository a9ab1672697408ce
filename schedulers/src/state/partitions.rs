//! The partitions into which labels divide the nodes, and the scopes in which requests wait for
//! them.
//!
//! Each partition exists twice, once in each tier. The twin in the lower tier has the same nodes,
//! but only the room that guaranteed containers leave on them. Accounts, limits, reservations and
//! ledgers are all kept by partition, so each tier has its own and sees nothing of the other's.

use std::collections::BTreeMap;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use spinnery_records::Resources;

use super::available_nodes::AvailableNodes;
use super::largest_ask::LargestAsk;
use super::{ByTier, ContainerTier, LowerTierRoom, ReservationKey, Shape};
use crate::collections::{Arena, Key};

/// The key of a [`Partition`] in one tier. The lower tier's keys sort after all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PartitionKey(u32);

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
    /// What the queues share. In the lower tier that changes with every guaranteed grant, so it is
    /// [`LowerTierRoom::size`] as of the time when the queues' limits were last worked out.
    pub capacity: Resources,
    /// The capacity for which the queues' limits were last worked out.
    pub(super) capacity_for_limits: Resources,
    /// How many nodes there are of each capacity. It is kept only in the guaranteed tier.
    pub node_sizes: BTreeMap<Resources, usize>,
    /// The sum of the nodes' slack. This and `lower_tier_room` are kept only in the lower tier.
    pub slack: Resources,
    pub lower_tier_room: LowerTierRoom,
    pub node_count: usize,
    /// How many of them have a reservation.
    pub reserved_nodes: usize,
    pub available_nodes: AvailableNodes,
    pub largest_ask: LargestAsk,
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
pub(crate) struct Partitions {
    real: Arena<PartitionKey, ByTier<Partition>>,
    pool: ByTier<Partition>,
    /// How many are not exclusive.
    pub(super) shared_count: usize,
}

impl Key for PartitionKey {
    fn from_index(index: usize) -> Self {
        PartitionKey(index as u32)
    }

    fn index(self) -> usize {
        self.in_tier(ContainerTier::Guaranteed).0 as usize
    }
}

impl PartitionKey {
    /// The nodes without a label, in the guaranteed tier.
    pub const DEFAULT: PartitionKey = PartitionKey(0);
    /// All non-exclusive partitions taken together, in the guaranteed tier.
    pub const POOL: PartitionKey = PartitionKey(u32::MAX >> 1);

    pub fn tier(self) -> ContainerTier {
        ContainerTier::in_key(self.0)
    }

    /// The same nodes, in this tier.
    pub fn in_tier(self, tier: ContainerTier) -> PartitionKey {
        PartitionKey(tier.put_in(self.0))
    }

    /// The same nodes, in the guaranteed tier.
    pub fn guaranteed(self) -> PartitionKey {
        self.in_tier(ContainerTier::Guaranteed)
    }

    pub fn is_default(self) -> bool {
        self.guaranteed() == PartitionKey::DEFAULT
    }

    pub fn is_pool(self) -> bool {
        self.guaranteed() == PartitionKey::POOL
    }

    pub fn own_scope(self) -> NodeScope {
        NodeScope(self)
    }
}

impl NodeScope {
    /// The scope of the default partition's requests when they borrow idle room. It sorts last in
    /// its tier.
    pub fn borrowing(tier: ContainerTier) -> NodeScope {
        NodeScope(PartitionKey::POOL.in_tier(tier))
    }

    pub fn partition(self) -> PartitionKey {
        self.0
    }

    pub fn tier(self) -> ContainerTier {
        self.0.tier()
    }

    pub fn borrows(self) -> bool {
        self.0.is_pool()
    }
}

impl Partition {
    fn new(tier: ContainerTier) -> Self {
        Partition { available_nodes: AvailableNodes::new(tier), ..Partition::default() }
    }

    /// Whether one more node may be reserved. However many large requests wait, half of the nodes
    /// stay open to the others. The lower tier exists to use idle room and always has a backlog, so
    /// it keeps room idle on only a tenth of them.
    pub fn allows_reserving(&self, tier: ContainerTier) -> bool {
        let most = match tier {
            ContainerTier::Guaranteed => (self.node_count / 2).max(2),
            ContainerTier::Lower => (self.node_count / 10).max(1),
        };
        !self.is_reserving_paused && self.reserved_nodes < most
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
        let partition =
            |tier| Partition { label: label.clone(), is_shared, ..Partition::new(tier) };
        self.real.insert(ByTier::new(partition))
    }

    /// Removes a partition from both tiers, and returns its label.
    pub(super) fn remove(&mut self, key: PartitionKey) -> Arc<str> {
        let partition = &self.real.remove(key)[ContainerTier::Guaranteed];
        self.shared_count -= usize::from(partition.is_shared);
        partition.label.clone()
    }

    pub fn contains(&self, key: PartitionKey) -> bool {
        self.real.contains(key)
    }

    pub fn len(&self) -> usize {
        self.real.len()
    }

    /// The partitions of the guaranteed tier.
    pub fn iter(&self) -> impl Iterator<Item = (PartitionKey, &Partition)> {
        self.real.iter().map(|(key, twins)| (key, &twins[ContainerTier::Guaranteed]))
    }

    pub fn keys_in(&self, tier: ContainerTier) -> Vec<PartitionKey> {
        self.real.iter().map(|(key, _)| key.in_tier(tier)).collect()
    }

    /// The keys under which a node of this partition and its containers are counted: the
    /// partition's, and the pool's if it is non-exclusive.
    pub fn accounted_under(&self, key: PartitionKey) -> impl Iterator<Item = PartitionKey> + use<> {
        [key]
            .into_iter()
            .chain(self[key].is_shared.then_some(PartitionKey::POOL.in_tier(key.tier())))
    }

    /// The scopes in which a request for this partition is indexed.
    pub fn scopes_of(&self, key: PartitionKey) -> impl Iterator<Item = NodeScope> + use<> {
        let may_borrow = key.is_default() && self.shared_count > 0;
        [key.own_scope()].into_iter().chain(may_borrow.then_some(NodeScope::borrowing(key.tier())))
    }
}

impl Default for Partitions {
    fn default() -> Self {
        Partitions { real: Arena::default(), pool: ByTier::new(Partition::new), shared_count: 0 }
    }
}

impl Index<PartitionKey> for Partitions {
    type Output = Partition;

    fn index(&self, key: PartitionKey) -> &Partition {
        let twins = if key.is_pool() { &self.pool } else { &self.real[key] };
        &twins[key.tier()]
    }
}

impl IndexMut<PartitionKey> for Partitions {
    fn index_mut(&mut self, key: PartitionKey) -> &mut Partition {
        let twins = if key.is_pool() { &mut self.pool } else { &mut self.real[key] };
        &mut twins[key.tier()]
    }
}
