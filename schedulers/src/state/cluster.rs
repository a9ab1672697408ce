//! The nodes, and the indexes that follow what they have free.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use spinnery_conf::queues::{Calculator, DEFAULT_PARTITION};
use spinnery_records::{LowerTierSupport, NodeId, Resources};

use super::available_nodes::NodeRoom;
use super::{
    ByTier, ContainerTier, Node, NodeKey, NodeLoad, Partition, PartitionKey, Partitions,
    RoomVersion,
};
use crate::calculator::{ResourceCalculator, only_counted_types};
use crate::collections::Arena;

/// All nodes and partitions, with the indexes that find nodes by name and by room.
pub(crate) struct Cluster {
    calculator: Calculator,
    /// A node with less free than this is not worth reserving.
    minimum_allocation: Resources,
    pub nodes: Arena<NodeKey, Node>,
    pub partitions: Partitions,
    /// The most that any node has of each resource.
    pub largest_node: Option<Resources>,
    pub(super) by_id: FxHashMap<NodeId, NodeKey>,
    /// The nodes by host and by rack, each list sorted. Racks' names start with a slash, so the two
    /// cannot clash.
    pub(super) by_location: FxHashMap<Arc<str>, SmallVec<[NodeKey; 2]>>,
    by_label: BTreeMap<Arc<str>, PartitionKey>,
    /// The labels that nodes have or will have. Port 0 stands for a whole host.
    pub node_labels: BTreeMap<NodeId, Arc<str>>,
    /// The nodes that have ever gained room, by when they last did.
    pub(super) by_room_version: ByTier<BTreeMap<RoomVersion, NodeKey>>,
    room_version: ByTier<RoomVersion>,
    /// The nodes whose room in the lower tier has yet to follow a change.
    pub(super) stale_in_lower_tier: IndexSet<NodeKey, FxBuildHasher>,
    /// See [`Cluster::has_drifted`].
    has_drifted: bool,
}

impl Cluster {
    pub fn new(calculator: Calculator, minimum_allocation: Resources) -> Self {
        let mut cluster = Cluster {
            calculator,
            minimum_allocation: only_counted_types(calculator, minimum_allocation),
            nodes: Arena::default(),
            partitions: Partitions::default(),
            largest_node: None,
            by_id: FxHashMap::default(),
            by_location: FxHashMap::default(),
            by_label: BTreeMap::new(),
            node_labels: BTreeMap::new(),
            by_room_version: ByTier::default(),
            stale_in_lower_tier: IndexSet::default(),
            has_drifted: false,
            room_version: ByTier::default(),
        };
        cluster.add_partition(DEFAULT_PARTITION.into(), false);
        cluster
    }

    pub fn node(&self, id: &NodeId) -> Option<NodeKey> {
        self.by_id.get(id).copied()
    }

    /// The nodes on a host or in a rack.
    pub fn nodes_at(&self, location: &str) -> impl Iterator<Item = NodeKey> {
        self.by_location.get(location).into_iter().flatten().copied()
    }

    /// A shared copy of a rack's name, so that all its nodes use one allocation.
    pub fn shared_name(&self, location: &str) -> Arc<str> {
        self.by_location
            .get_key_value(location)
            .map_or_else(|| location.into(), |(name, _)| name.clone())
    }

    pub fn partition(&self, label: &str) -> Option<PartitionKey> {
        self.by_label.get(label).copied()
    }

    /// The size of a partition in the resources that the calculator counts.
    pub fn counted_capacity(&self, partition: PartitionKey) -> Resources {
        let calculator = self.calculator(partition);
        calculator.only_counted_types(calculator.total)
    }

    pub fn calculator(&self, partition: PartitionKey) -> ResourceCalculator {
        ResourceCalculator { kind: self.calculator, total: self.partitions[partition].capacity }
    }

    /// Whether a node is open, and has some of every resource that all containers need. Leaving the
    /// others out keeps the indexes of available nodes small on a full cluster.
    pub fn is_available(&self, load: &NodeLoad) -> bool {
        load.is_open() && self.minimum_allocation.map(|least| least.min(1)).fits_in(&load.free())
    }

    /// The room that a reservation could gather on a node, unless it has too little to be worth
    /// one.
    ///
    /// That leaves out what ApplicationMasters hold. They stay until their applications end, which
    /// may need the very room that the reservation keeps from them.
    pub fn reservable_room(&self, load: &NodeLoad) -> Option<Resources> {
        let is_worth_it = self.minimum_allocation.fits_in(&load.free());
        is_worth_it.then(|| only_counted_types(self.calculator, load.capacity - load.am_used))
    }

    /// Whether some partition's capacity has moved by more than a hundredth since
    /// [`Cluster::take_resized`].
    pub fn has_drifted(&self) -> bool {
        self.has_drifted
    }

    /// The guaranteed partitions whose capacity has changed since the last call.
    pub fn take_resized(&mut self) -> Vec<PartitionKey> {
        self.has_drifted = false;
        let mut resized = self.partitions.keys_in(ContainerTier::Guaranteed);
        resized.retain(|&key| {
            let Partition { capacity, capacity_for_limits, .. } = &mut self.partitions[key];
            std::mem::replace(capacity_for_limits, *capacity) != *capacity
        });
        resized
    }

    fn watch_drift(&mut self, key: PartitionKey) {
        let Partition { capacity, capacity_for_limits, .. } = self.partitions[key];
        let drift = capacity.zip_with(capacity_for_limits, u64::abs_diff);
        self.has_drifted |= !drift.fits_in(&capacity_for_limits.map(|amount| amount / 100));
    }

    pub fn bump_room_version(&mut self, key: NodeKey, tier: ContainerTier) {
        self.room_version[tier].0 += 1;
        let version = self.room_version[tier];
        let earlier = std::mem::replace(&mut self.nodes[key].load_mut(tier).room_version, version);
        self.by_room_version[tier].remove(&earlier);
        self.by_room_version[tier].insert(version, key);
    }

    pub fn room_version(&self, tier: ContainerTier) -> RoomVersion {
        self.room_version[tier]
    }

    /// The nodes that have gained room in a tier since `version`, the earliest first.
    pub fn freed_since(
        &self,
        tier: ContainerTier,
        version: RoomVersion,
    ) -> impl Iterator<Item = (RoomVersion, NodeKey)> {
        let later = self.by_room_version[tier].range((Bound::Excluded(version), Bound::Unbounded));
        later.map(|(&version, &node)| (version, node))
    }

    pub fn add_partition(&mut self, label: Arc<str>, is_shared: bool) {
        self.by_label.insert(label.clone(), self.partitions.insert(label, is_shared));
    }

    pub fn remove_partition(&mut self, partition: PartitionKey) {
        self.by_label.remove(&self.partitions.remove(partition));
    }

    pub fn add_node(&mut self, node: Node) -> NodeKey {
        let id = node.id.clone();
        let rack = node.rack.clone();
        let key = self.nodes.insert(node);
        for location in [id.host.clone(), rack] {
            let nodes = self.by_location.entry(location).or_default();
            if let Err(gap) = nodes.binary_search(&key) {
                nodes.insert(gap, key);
            }
        }
        self.by_id.insert(id, key);
        self.count_in(key);
        key
    }

    pub fn remove_node(&mut self, key: NodeKey) {
        self.count_out(key);
        let node = self.nodes.remove(key);
        self.by_id.remove(&node.id);
        for tier in ContainerTier::BOTH {
            self.by_room_version[tier].remove(&node.load(tier).room_version);
        }
        self.stale_in_lower_tier.swap_remove(&key);
        self.watch_drift(node.partition);
        for location in [node.id.host, node.rack] {
            let Some(nodes) = self.by_location.get_mut(&location) else { continue };
            if let Ok(index) = nodes.binary_search(&key) {
                nodes.remove(index);
            }
            if nodes.is_empty() {
                self.by_location.remove(&location);
            }
        }
    }

    /// Changes what a tier holds on a node, or its reservations there.
    pub fn edit_load(
        &mut self,
        key: NodeKey,
        tier: ContainerTier,
        edit: impl FnOnce(&mut NodeLoad),
    ) {
        self.edit_in_tier(key, tier, |node| edit(node.load_mut(tier)));
        if !tier.is_lower() {
            self.mark_lower_tier_stale(key);
        }
    }

    /// Changes a node's capacity or its partition.
    pub fn edit_node(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        self.count_out(key);
        edit(&mut self.nodes[key]);
        self.count_in(key);
    }

    pub fn set_lower_tier_support(&mut self, key: NodeKey, support: LowerTierSupport) {
        self.count_out_of_lower_tier(key);
        self.nodes[key].lower_tier_support = support;
        self.count_in_lower_tier(key);
    }

    pub fn set_slack(&mut self, key: NodeKey, slack: Resources) {
        let node = &mut self.nodes[key];
        let twin = &mut self.partitions[node.partition_in(ContainerTier::Lower)];
        twin.slack -= node.slack();
        node.reported_slack = slack;
        twin.slack += node.slack();
        self.mark_lower_tier_stale(key);
    }

    /// Brings one stale node's room in the lower tier up to date. Returns the node, and its
    /// capacity in that tier until now.
    pub fn update_next_lower_tier_room(&mut self) -> Option<(NodeKey, Resources)> {
        let key = self.stale_in_lower_tier.pop()?;
        let node = &mut self.nodes[key];
        node.is_lower_tier_stale = false;
        let before = node.lower.capacity;
        let (capacity, unallocated) = node.room_left_by_guaranteed();
        if (capacity, unallocated) != (before, node.unallocated) {
            self.edit_in_tier(key, ContainerTier::Lower, |node| {
                node.lower.capacity = capacity;
                node.unallocated = unallocated;
            });
        }
        Some((key, before))
    }

    fn mark_lower_tier_stale(&mut self, key: NodeKey) {
        if !std::mem::replace(&mut self.nodes[key].is_lower_tier_stale, true) {
            self.stale_in_lower_tier.insert(key);
        }
    }

    /// Changes a node in a way that only one tier's totals and indexes depend on.
    fn edit_in_tier(&mut self, key: NodeKey, tier: ContainerTier, edit: impl FnOnce(&mut Node)) {
        let before = self.node_room(key, tier);
        let node = &mut self.nodes[key];
        let partition = &mut self.partitions[node.partition_in(tier)];
        partition.reserved_nodes -= usize::from(!node.load(tier).is_open());
        if tier.is_lower() {
            partition.lower_tier_room.remove(node);
            edit(node);
            partition.lower_tier_room.add(node);
        } else {
            edit(node);
        }
        partition.reserved_nodes += usize::from(!node.load(tier).is_open());
        self.reindex(key, tier, before, self.node_room(key, tier));
    }

    fn count_in(&mut self, key: NodeKey) {
        let tier = ContainerTier::Guaranteed;
        let node = &self.nodes[key];
        for partition in self.partitions.accounted_under(node.partition) {
            self.partitions[partition].capacity += node.guaranteed.capacity;
        }
        let partition = &mut self.partitions[node.partition];
        partition.node_count += 1;
        partition.reserved_nodes += usize::from(!node.guaranteed.is_open());
        *partition.node_sizes.entry(node.configured_capacity()).or_default() += 1;
        self.largest_node =
            Some(node.configured_capacity().each_max(self.largest_node.unwrap_or_default()));
        self.watch_drift(node.partition);
        self.reindex(key, tier, None, self.node_room(key, tier));
        self.count_in_lower_tier(key);
    }

    fn count_out(&mut self, key: NodeKey) {
        let tier = ContainerTier::Guaranteed;
        self.count_out_of_lower_tier(key);
        self.reindex(key, tier, self.node_room(key, tier), None);
        let node = &self.nodes[key];
        for partition in self.partitions.accounted_under(node.partition) {
            self.partitions[partition].capacity -= node.guaranteed.capacity;
        }
        let partition = &mut self.partitions[node.partition];
        partition.node_count -= 1;
        partition.reserved_nodes -= usize::from(!node.guaranteed.is_open());
        match partition.node_sizes.get_mut(&node.configured_capacity()) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                partition.node_sizes.remove(&node.configured_capacity());
                let sizes = self.partitions.iter().flat_map(|(_, other)| other.node_sizes.keys());
                self.largest_node = sizes.copied().reduce(Resources::each_max);
            }
        }
    }

    fn count_in_lower_tier(&mut self, key: NodeKey) {
        let tier = ContainerTier::Lower;
        let node = &self.nodes[key];
        let twin = &mut self.partitions[node.partition_in(tier)];
        twin.node_count += 1;
        twin.reserved_nodes += usize::from(!node.lower.is_open());
        twin.slack += node.slack();
        twin.lower_tier_room.add(node);
        self.reindex(key, tier, None, self.node_room(key, tier));
        self.mark_lower_tier_stale(key);
    }

    fn count_out_of_lower_tier(&mut self, key: NodeKey) {
        let tier = ContainerTier::Lower;
        self.reindex(key, tier, self.node_room(key, tier), None);
        let node = &self.nodes[key];
        let twin = &mut self.partitions[node.partition_in(tier)];
        twin.node_count -= 1;
        twin.reserved_nodes -= usize::from(!node.lower.is_open());
        twin.slack -= node.slack();
        twin.lower_tier_room.remove(node);
    }

    /// What a node has free in a tier, unless it is not [available](Cluster::is_available) there.
    pub(super) fn node_room(&self, key: NodeKey, tier: ContainerTier) -> Option<NodeRoom> {
        let load = self.nodes[key].load(tier);
        self.is_available(load).then(|| NodeRoom {
            free: only_counted_types(self.calculator, load.free()),
            reservable: self.reservable_room(load),
        })
    }

    fn reindex(
        &mut self,
        key: NodeKey,
        tier: ContainerTier,
        before: Option<NodeRoom>,
        after: Option<NodeRoom>,
    ) {
        let node = &self.nodes[key];
        for partition in self.partitions.accounted_under(node.partition_in(tier)) {
            let available_nodes = &mut self.partitions[partition].available_nodes;
            available_nodes.follow(key, node, before.as_ref(), after.as_ref());
        }
    }
}
