//! Nodes and their partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spinnery_conf::queues::{Calculator, DEFAULT_PARTITION};
use spinnery_records::{NodeId, Resources};

use super::supply::{Opening, Supply};
use super::{ClaimKey, ContainerKey, Shape};
use crate::collections::{Arena, key};
use crate::measure::{Measure, counted};

key!(NodeKey);
key!(PartitionKey);
key! {
    /// A line of requests for the nodes of one partition: either those that asked for it, or those
    /// of the default partition that would borrow its idle room.
    Lane
}

pub(crate) struct Cluster {
    calculator: Calculator,
    /// A node with less free than this is not worth reserving.
    minimum_allocation: Resources,
    pub nodes: Arena<NodeKey, Node>,
    pub partitions: Arena<PartitionKey, Partition>,
    /// The most that any node has of each resource.
    pub largest_node: Option<Resources>,
    by_id: FxHashMap<NodeId, NodeKey>,
    /// By host and by rack, whose names start with a slash and so cannot clash. Each is in order.
    by_place: FxHashMap<Arc<str>, SmallVec<[NodeKey; 2]>>,
    by_label: BTreeMap<Arc<str>, PartitionKey>,
    /// The labels that nodes have or will have. Port 0 stands for a whole host.
    pub node_labels: BTreeMap<NodeId, Arc<str>>,
}

pub(crate) struct Node {
    pub id: NodeId,
    pub rack: Arc<str>,
    pub partition: PartitionKey,
    pub capacity: Resources,
    /// Set while the node drains, and its capacity follows its use.
    pub capacity_before_draining: Option<Box<Resources>>,
    pub used: Resources,
    pub containers: Vec<ContainerKey>,
    /// Served in this order. A node with any is closed to everyone else.
    pub claims: Vec<ClaimKey>,
}

#[derive(Default)]
pub(crate) struct Partition {
    pub label: Arc<str>,
    /// Whether requests without a label may borrow idle room here.
    pub is_shared: bool,
    pub capacity: Resources,
    /// How many nodes there are of each capacity.
    pub node_sizes: BTreeMap<Resources, usize>,
    pub supply: Supply,
    /// Under Fair, the first in line was found not to be starved, so for now nobody reserves.
    pub is_reserving_paused: bool,
    /// The claims on these nodes, by shape and then by age.
    pub claims: BTreeMap<Shape, BTreeMap<u64, ClaimKey>>,
}

impl PartitionKey {
    pub const DEFAULT: PartitionKey = PartitionKey(0);

    pub fn own_lane(self) -> Lane {
        Lane(self.0 * 2)
    }

    pub fn borrowing_lane(self) -> Lane {
        Lane(self.0 * 2 + 1)
    }
}

impl Lane {
    pub fn partition(self) -> PartitionKey {
        PartitionKey(self.0 / 2)
    }

    pub fn borrows(self) -> bool {
        self.0 % 2 == 1
    }
}

impl Node {
    pub fn free(&self) -> Resources {
        self.capacity - self.used
    }

    /// What sets the largest allocation. Were that to shrink as nodes drain, the masters that they
    /// wait for would fail on their next ask.
    fn size(&self) -> Resources {
        *self.capacity_before_draining.as_deref().unwrap_or(&self.capacity)
    }

    pub fn is_draining(&self) -> bool {
        self.capacity_before_draining.is_some()
    }

    pub fn is_open(&self) -> bool {
        self.claims.is_empty()
    }
}

impl Partition {
    pub fn node_count(&self) -> usize {
        self.node_sizes.values().sum()
    }

    pub fn has_node_as_large_as(&self, size: &Resources) -> bool {
        self.node_sizes.keys().any(|capacity| size.fits_in(capacity))
    }
}

impl Cluster {
    pub fn new(calculator: Calculator, minimum_allocation: Resources) -> Self {
        let mut cluster = Cluster {
            calculator,
            minimum_allocation: counted(calculator, minimum_allocation),
            nodes: Arena::default(),
            partitions: Arena::default(),
            largest_node: None,
            by_id: FxHashMap::default(),
            by_place: FxHashMap::default(),
            by_label: BTreeMap::new(),
            node_labels: BTreeMap::new(),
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

    pub fn measure(&self, partition: PartitionKey) -> Measure {
        Measure { calculator: self.calculator, total: self.partitions[partition].capacity }
    }

    /// The lanes in which a request for `partition` stands.
    pub fn lanes_of(&self, partition: PartitionKey) -> impl Iterator<Item = Lane> {
        let may_borrow = partition == PartitionKey::DEFAULT;
        let shared = self.partitions.iter().filter(move |(_, other)| may_borrow && other.is_shared);
        [partition.own_lane()].into_iter().chain(shared.map(|(key, _)| key.borrowing_lane()))
    }

    /// A node that has run out of something that every container needs is left out of the supply,
    /// which keeps that small on a full cluster.
    pub fn is_in_supply(&self, node: &Node) -> bool {
        node.is_open() && self.minimum_allocation.map(|least| least.min(1)).fits_in(&node.free())
    }

    pub fn is_worth_reserving(&self, node: &Node) -> bool {
        self.minimum_allocation.fits_in(&node.free())
    }

    pub fn add_partition(&mut self, label: Arc<str>, is_shared: bool) {
        let partition = Partition { label: label.clone(), is_shared, ..Partition::default() };
        self.by_label.insert(label, self.partitions.insert(partition));
    }

    pub fn remove_partition(&mut self, partition: PartitionKey) {
        self.by_label.remove(&self.partitions.remove(partition).label);
    }

    pub fn add_node(&mut self, node: Node) -> NodeKey {
        let (id, rack) = (node.id.clone(), node.rack.clone());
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

    /// Changes a node's use or its claims.
    pub fn edit_load(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        self.index(key, Supply::remove);
        edit(&mut self.nodes[key]);
        self.index(key, Supply::add);
    }

    /// Changes a node's capacity or its partition.
    pub fn edit_node(&mut self, key: NodeKey, edit: impl FnOnce(&mut Node)) {
        self.count_out(key);
        edit(&mut self.nodes[key]);
        self.count_in(key);
    }

    fn count_in(&mut self, key: NodeKey) {
        let node = &self.nodes[key];
        let partition = &mut self.partitions[node.partition];
        partition.capacity += node.capacity;
        *partition.node_sizes.entry(node.size()).or_default() += 1;
        self.largest_node = Some(node.size().each_max(self.largest_node.unwrap_or_default()));
        self.index(key, Supply::add);
    }

    fn count_out(&mut self, key: NodeKey) {
        self.index(key, Supply::remove);
        let node = &self.nodes[key];
        let partition = &mut self.partitions[node.partition];
        partition.capacity -= node.capacity;
        match partition.node_sizes.get_mut(&node.size()) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                partition.node_sizes.remove(&node.size());
                let sizes = self.partitions.iter().flat_map(|(_, other)| other.node_sizes.keys());
                self.largest_node = sizes.copied().reduce(Resources::each_max);
            }
        }
    }

    fn index(&mut self, key: NodeKey, apply: impl Fn(&mut Supply, &Opening)) {
        let node = &self.nodes[key];
        if self.is_in_supply(node) {
            let free = counted(self.calculator, node.free());
            let reservable =
                self.is_worth_reserving(node).then(|| counted(self.calculator, node.capacity));
            apply(
                &mut self.partitions[node.partition].supply,
                &Opening { node: key, free, reservable },
            );
        }
    }
}
