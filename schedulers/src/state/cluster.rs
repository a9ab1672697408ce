//! The nodes, and the indexes that follow what they have free.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spinnery_conf::queues::{Calculator, DEFAULT_PARTITION};
use spinnery_records::{NodeId, Resources, Timestamp};

use super::supply::Opening;
use super::{ContainerKey, NodeContainer, Partition, PartitionKey, Partitions, ReservationKey};
use crate::collections::{Arena, key};
use crate::measure::{Measure, counted};

key!(NodeKey);

pub(crate) struct Cluster {
    calculator: Calculator,
    /// A node with less free than this is not worth reserving.
    minimum_allocation: Resources,
    pub nodes: Arena<NodeKey, Node>,
    pub partitions: Partitions,
    /// The most that any node has of each resource.
    pub largest_node: Option<Resources>,
    by_id: FxHashMap<NodeId, NodeKey>,
    /// By host and by rack, whose names start with a slash and so cannot clash. Each is in order.
    by_place: FxHashMap<Arc<str>, SmallVec<[NodeKey; 2]>>,
    by_label: BTreeMap<Arc<str>, PartitionKey>,
    /// The labels that nodes have or will have. Port 0 stands for a whole host.
    pub node_labels: BTreeMap<NodeId, Arc<str>>,
    /// Every node, by when it last gained room.
    by_gain: BTreeMap<Gain, NodeKey>,
    last_gain: Gain,
    /// See [`Cluster::has_drifted`].
    has_drifted: bool,
}

/// Numbers the times that any node gained room. A search that has found no node up to some number
/// need only look at those that have a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Gain(u64);

pub(crate) struct Node {
    pub id: NodeId,
    pub rack: Arc<str>,
    pub partition: PartitionKey,
    pub capacity: Resources,
    /// Set while the node drains, and its capacity follows its use.
    pub capacity_before_draining: Option<Box<Resources>>,
    /// When the containers that exceed its capacity are killed. It is set only while there are any.
    pub overcommit_deadline: Option<Timestamp>,
    pub used: Resources,
    /// The part of `used` that ApplicationMasters hold.
    pub am_used: Resources,
    pub last_gain: Gain,
    pub containers: Vec<NodeContainer>,
    /// Served in this order. A node with any is closed to everyone else.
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
            last_gain: Gain::default(),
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
            minimum_allocation: counted(calculator, minimum_allocation),
            nodes: Arena::default(),
            partitions: Partitions::default(),
            largest_node: None,
            by_id: FxHashMap::default(),
            by_place: FxHashMap::default(),
            by_label: BTreeMap::new(),
            node_labels: BTreeMap::new(),
            by_gain: BTreeMap::new(),
            has_drifted: false,
            last_gain: Gain::default(),
        };
        cluster.add_partition(DEFAULT_PARTITION.into(), false);
        cluster
    }

    pub fn node(&self, id: &NodeId) -> Option<NodeKey> {
        self.by_id.get(id).copied()
    }

    /// The nodes on a host or in a rack.
    pub fn nodes_at(&self, place: &str) -> impl Iterator<Item = NodeKey> {
        self.by_place.get(place).into_iter().flatten().copied()
    }

    /// One copy of a rack's name serves all its nodes.
    pub fn shared_name(&self, place: &str) -> Arc<str> {
        self.by_place.get_key_value(place).map_or_else(|| place.into(), |(name, _)| name.clone())
    }

    pub fn partition(&self, label: &str) -> Option<PartitionKey> {
        self.by_label.get(label).copied()
    }

    /// The size of a partition in the resources that the calculator counts.
    pub fn counted_capacity(&self, partition: PartitionKey) -> Resources {
        let measure = self.measure(partition);
        measure.counted(measure.total)
    }

    pub fn measure(&self, partition: PartitionKey) -> Measure {
        Measure { calculator: self.calculator, total: self.partitions[partition].capacity }
    }

    /// A node that has run out of something that every container needs is left out of the supply,
    /// which keeps that small on a full cluster.
    pub fn is_in_supply(&self, node: &Node) -> bool {
        node.is_open() && self.minimum_allocation.map(|least| least.min(1)).fits_in(&node.free())
    }

    /// The room that a reservation could gather on a node, unless it has too little to be worth
    /// one.
    ///
    /// That leaves out what ApplicationMasters hold. They stay until their applications end, which
    /// may need the very room that the reservation keeps from them.
    pub fn reservable_room(&self, node: &Node) -> Option<Resources> {
        let is_worth_it = self.minimum_allocation.fits_in(&node.free());
        is_worth_it.then(|| counted(self.calculator, node.capacity - node.am_used))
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
            let Partition { capacity, apportioned, .. } = &mut self.partitions[key];
            std::mem::replace(apportioned, *capacity) != *capacity
        });
        resized
    }

    fn watch_drift(&mut self, key: PartitionKey) {
        let Partition { capacity, apportioned, .. } = self.partitions[key];
        let drift = capacity.zip_with(apportioned, u64::abs_diff);
        self.has_drifted |= !drift.fits_in(&apportioned.map(|amount| amount / 100));
    }

    pub fn note_gain(&mut self, key: NodeKey) {
        self.last_gain.0 += 1;
        let earlier = std::mem::replace(&mut self.nodes[key].last_gain, self.last_gain);
        self.by_gain.remove(&earlier);
        self.by_gain.insert(self.last_gain, key);
    }

    pub fn last_gain(&self) -> Gain {
        self.last_gain
    }

    /// The nodes that have gained room since, in that order.
    pub fn gained_since(&self, gain: Gain) -> impl Iterator<Item = (Gain, NodeKey)> {
        let later = self.by_gain.range((Bound::Excluded(gain), Bound::Unbounded));
        later.map(|(&gain, &node)| (gain, node))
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
        for place in [id.host.clone(), rack] {
            let nodes = self.by_place.entry(place).or_default();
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
        self.by_gain.remove(&node.last_gain);
        self.watch_drift(node.partition);
        for place in [node.id.host, node.rack] {
            let Some(nodes) = self.by_place.get_mut(&place) else { continue };
            if let Ok(index) = nodes.binary_search(&key) {
                nodes.remove(index);
            }
            if nodes.is_empty() {
                self.by_place.remove(&place);
            }
        }
    }

    /// Changes a node's use or its reservations.
    pub fn edit_load(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        let before = self.opening(key);
        let node = &mut self.nodes[key];
        let was_reserved = !node.is_open();
        edit(node);
        let reserved_nodes = &mut self.partitions[node.partition].reserved_nodes;
        *reserved_nodes =
            *reserved_nodes + usize::from(!node.is_open()) - usize::from(was_reserved);
        self.reindex(key, before, self.opening(key));
    }

    /// Changes a node's capacity or its partition.
    pub fn edit_node(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        self.count_out(key);
        edit(&mut self.nodes[key]);
        self.count_in(key);
    }

    fn count_in(&mut self, key: NodeKey) {
        let node = &self.nodes[key];
        for partition in self.partitions.counting(node.partition) {
            self.partitions[partition].capacity += node.capacity;
        }
        let partition = &mut self.partitions[node.partition];
        partition.node_count += 1;
        partition.reserved_nodes += usize::from(!node.is_open());
        *partition.node_sizes.entry(node.configured_capacity()).or_default() += 1;
        self.largest_node =
            Some(node.configured_capacity().each_max(self.largest_node.unwrap_or_default()));
        self.watch_drift(node.partition);
        self.reindex(key, None, self.opening(key));
    }

    fn count_out(&mut self, key: NodeKey) {
        self.reindex(key, self.opening(key), None);
        let node = &self.nodes[key];
        for partition in self.partitions.counting(node.partition) {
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

    fn opening(&self, key: NodeKey) -> Option<Opening> {
        let node = &self.nodes[key];
        self.is_in_supply(node).then(|| Opening {
            free: counted(self.calculator, node.free()),
            reservable: self.reservable_room(node),
        })
    }

    fn reindex(&mut self, key: NodeKey, before: Option<Opening>, after: Option<Opening>) {
        let node = &self.nodes[key];
        for partition in self.partitions.counting(node.partition) {
            self.partitions[partition].supply.follow(key, node, before.as_ref(), after.as_ref());
        }
    }
}
