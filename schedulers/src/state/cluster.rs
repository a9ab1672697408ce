//! The nodes, and the indexes that follow what they have free.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spinnery_conf::queues::{Calculator, DEFAULT_PARTITION};
use spinnery_records::{NodeId, Resources, Timestamp};

use super::available_nodes::NodeRoom;
use super::{ContainerKey, NodeContainer, Partition, PartitionKey, Partitions, ReservationKey};
use crate::calculator::{ResourceCalculator, only_counted_types};
use crate::collections::{Arena, key};

key! {
    /// The key of a [`Node`].
    NodeKey
}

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
    /// Every node, by when it last gained room.
    pub(super) by_room_version: BTreeMap<RoomVersion, NodeKey>,
    room_version: RoomVersion,
    /// See [`Cluster::has_drifted`].
    has_drifted: bool,
}

/// A counter that goes up whenever any node gains room. Each node carries the value from its latest
/// gain, so a search that has failed up to some version need only try the nodes with a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RoomVersion(u64);

/// One NodeManager, with its containers and reservations.
pub(crate) struct Node {
    pub id: NodeId,
    pub rack: Arc<str>,
    pub partition: PartitionKey,
    pub capacity: Resources,
    /// The configured capacity while the node drains, when `capacity` follows its use.
    pub capacity_before_draining: Option<Box<Resources>>,
    /// When the containers that exceed its capacity are killed. It is set only while there are any.
    pub overcommit_deadline: Option<Timestamp>,
    pub used: Resources,
    /// The part of `used` that ApplicationMasters (AMs) hold.
    pub am_used: Resources,
    pub room_version: RoomVersion,
    pub containers: Vec<NodeContainer>,
    /// Its reservations, which are served in this order. A node with any is closed to all other
    /// requests.
    pub reservations: Vec<ReservationKey>,
}

impl Node {
    pub fn new(id: NodeId, rack: Arc<str>, partition: PartitionKey, capacity: Resources) -> Self {
        Node {
            id,
            rack,
            partition,
            capacity,
            capacity_before_draining: None,
            overcommit_deadline: None,
            used: Resources::ZERO,
            am_used: Resources::ZERO,
            room_version: RoomVersion::default(),
            containers: Vec::new(),
            reservations: Vec::new(),
        }
    }

    pub fn container_keys(&self) -> impl Iterator<Item = ContainerKey> {
        self.containers.iter().map(|container| container.key)
    }

    pub fn free(&self) -> Resources {
        self.capacity - self.used
    }

    /// The capacity that the node would have if it were not draining. It sets the largest
    /// allocation: if that shrank as nodes drain, the AMs that they wait for would fail on their
    /// next ask.
    pub fn configured_capacity(&self) -> Resources {
        *self.capacity_before_draining.as_deref().unwrap_or(&self.capacity)
    }

    pub fn is_draining(&self) -> bool {
        self.capacity_before_draining.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.reservations.is_empty()
    }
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
            by_room_version: BTreeMap::new(),
            has_drifted: false,
            room_version: RoomVersion::default(),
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
    pub fn is_available(&self, node: &Node) -> bool {
        node.is_open() && self.minimum_allocation.map(|least| least.min(1)).fits_in(&node.free())
    }

    /// The room that a reservation could gather on a node, unless it has too little to be worth
    /// one.
    ///
    /// That leaves out what ApplicationMasters hold. They stay until their applications end, which
    /// may need the very room that the reservation keeps from them.
    pub fn reservable_room(&self, node: &Node) -> Option<Resources> {
        let is_worth_it = self.minimum_allocation.fits_in(&node.free());
        is_worth_it.then(|| only_counted_types(self.calculator, node.capacity - node.am_used))
    }

    /// Whether some partition's capacity has moved by more than a hundredth since
    /// [`Cluster::take_resized`].
    pub fn has_drifted(&self) -> bool {
        self.has_drifted
    }

    /// The partitions whose capacity has changed since the last call.
    pub fn take_resized(&mut self) -> Vec<PartitionKey> {
        self.has_drifted = false;
        let mut resized = self.partitions.keys();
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

    pub fn bump_room_version(&mut self, key: NodeKey) {
        self.room_version.0 += 1;
        let earlier = std::mem::replace(&mut self.nodes[key].room_version, self.room_version);
        self.by_room_version.remove(&earlier);
        self.by_room_version.insert(self.room_version, key);
    }

    pub fn room_version(&self) -> RoomVersion {
        self.room_version
    }

    /// The nodes that have gained room since `version`, the earliest first.
    pub fn freed_since(
        &self,
        version: RoomVersion,
    ) -> impl Iterator<Item = (RoomVersion, NodeKey)> {
        let later = self.by_room_version.range((Bound::Excluded(version), Bound::Unbounded));
        later.map(|(&version, &node)| (version, node))
    }

    pub fn add_partition(&mut self, label: Arc<str>, is_shared: bool) {
        self.by_label.insert(label.clone(), self.partitions.insert(label, is_shared));
    }

    pub fn remove_partition(&mut self, partition: PartitionKey) {
        self.by_label.remove(&self.partitions.remove(partition).label);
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
        self.by_room_version.remove(&node.room_version);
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

    /// Changes a node's use or its reservations.
    pub fn edit_load(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        let before = self.node_room(key);
        let node = &mut self.nodes[key];
        let was_reserved = !node.is_open();
        edit(node);
        let reserved_nodes = &mut self.partitions[node.partition].reserved_nodes;
        *reserved_nodes =
            *reserved_nodes + usize::from(!node.is_open()) - usize::from(was_reserved);
        self.reindex(key, before, self.node_room(key));
    }

    /// Changes a node's capacity or its partition.
    pub fn edit_node(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        self.count_out(key);
        edit(&mut self.nodes[key]);
        self.count_in(key);
    }

    fn count_in(&mut self, key: NodeKey) {
        let node = &self.nodes[key];
        for partition in self.partitions.accounted_under(node.partition) {
            self.partitions[partition].capacity += node.capacity;
        }
        let partition = &mut self.partitions[node.partition];
        partition.node_count += 1;
        partition.reserved_nodes += usize::from(!node.is_open());
        *partition.node_sizes.entry(node.configured_capacity()).or_default() += 1;
        self.largest_node =
            Some(node.configured_capacity().each_max(self.largest_node.unwrap_or_default()));
        self.watch_drift(node.partition);
        self.reindex(key, None, self.node_room(key));
    }

    fn count_out(&mut self, key: NodeKey) {
        self.reindex(key, self.node_room(key), None);
        let node = &self.nodes[key];
        for partition in self.partitions.accounted_under(node.partition) {
            self.partitions[partition].capacity -= node.capacity;
        }
        let partition = &mut self.partitions[node.partition];
        partition.node_count -= 1;
        partition.reserved_nodes -= usize::from(!node.is_open());
        match partition.node_sizes.get_mut(&node.configured_capacity()) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                partition.node_sizes.remove(&node.configured_capacity());
                let sizes = self.partitions.iter().flat_map(|(_, other)| other.node_sizes.keys());
                self.largest_node = sizes.copied().reduce(Resources::each_max);
            }
        }
    }

    /// What a node has free, unless it is not [available](Cluster::is_available).
    pub(super) fn node_room(&self, key: NodeKey) -> Option<NodeRoom> {
        let node = &self.nodes[key];
        self.is_available(node).then(|| NodeRoom {
            free: only_counted_types(self.calculator, node.free()),
            reservable: self.reservable_room(node),
        })
    }

    fn reindex(&mut self, key: NodeKey, before: Option<NodeRoom>, after: Option<NodeRoom>) {
        let node = &self.nodes[key];
        for partition in self.partitions.accounted_under(node.partition) {
            self.partitions[partition].available_nodes.follow(
                key,
                node,
                before.as_ref(),
                after.as_ref(),
            );
        }
    }
}
