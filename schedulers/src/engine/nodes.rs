//! Nodes come, go and change size.

use spinnery_records::{ContainerGrant, NodeId, Resources};

use crate::Scheduler;
use crate::books::{Node, NodeKey};

/// Larger capacities are taken as this, so that no report from a node can overflow a total.
const MAX_CAPACITY: u64 = 1 << 44;
/// Up to this many queues and applications, limits follow every change of capacity at once.
const ALWAYS_EXACT_UP_TO: usize = 200;

impl Scheduler {
    /// Adds an empty node. If the scheduler has it already, it stops draining and gets this capacity.
    pub fn add_node(&mut self, id: NodeId, rack: &str, capacity: Resources) {
        if let Some(node) = self.cluster.node(&id) {
            self.cluster.edit_node(node, |node| node.capacity_before_draining = None);
            return self.set_node_capacity(&id, capacity);
        }
        let partition = self.partition_labelled(self.node_label(&id));
        let capacity = capacity.map(|amount| amount.min(MAX_CAPACITY));
        let node = Node::new(id, self.cluster.shared_name(rack), partition, capacity);
        let node = self.cluster.add_node(node);
        self.note_freed(node);
        self.note_capacity_changed();
    }

    /// Removes a node, and returns the containers that it had, now released.
    pub fn remove_node(&mut self, id: &NodeId) -> Vec<ContainerGrant> {
        let Some(node) = self.cluster.node(id) else { return Vec::new() };
        self.cancel_claims_on(node);
        let containers: Vec<_> = self.cluster.nodes[node].container_keys().collect();
        let released = containers.into_iter().map(|key| self.release_container(key)).collect();
        self.cluster.remove_node(node);
        self.note_capacity_changed();
        released
    }

    /// A node that shrinks below what it runs keeps its containers, and gets no more.
    pub fn set_node_capacity(&mut self, id: &NodeId, capacity: Resources) {
        let Some(node) = self.cluster.node(id) else { return };
        let capacity = capacity.map(|amount| amount.min(MAX_CAPACITY));
        if self.cluster.nodes[node].is_draining() {
            let capacity = Some(capacity.into());
            self.cluster.edit_node(node, |node| node.capacity_before_draining = capacity);
        } else if self.cluster.nodes[node].capacity != capacity {
            self.cancel_claims_on(node);
            self.cluster.edit_node(node, |node| node.capacity = capacity);
            self.note_freed(node);
            self.note_capacity_changed();
        }
    }

    /// From now on the node is only as large as what it runs, so it gets nothing new.
    pub fn drain_node(&mut self, id: &NodeId) {
        let Some(node) = self.cluster.node(id) else { return };
        self.cluster.edit_node(node, |node| {
            node.capacity_before_draining.get_or_insert(node.capacity.into());
        });
        self.shrink_if_draining(node);
        self.cancel_claims_on(node);
    }

    pub(super) fn shrink_if_draining(&mut self, key: NodeKey) {
        let node = &self.cluster.nodes[key];
        if node.is_draining() && node.capacity != node.used {
            self.cluster.edit_node(key, |node| node.capacity = node.used);
            self.note_capacity_changed();
        }
    }

    /// Working out all limits again takes as long as there are queues and applications. On a large
    /// cluster one node moves them too little to be worth that, so such changes are gathered for
    /// one heartbeat interval. No node is ever overfilled meanwhile, since each has its own limit.
    fn note_capacity_changed(&mut self) {
        let is_cheap = self.queues.len() + self.applications.len() <= ALWAYS_EXACT_UP_TO;
        if is_cheap || self.cluster.has_drifted() {
            return self.note_cluster_changed();
        }
        self.agenda.changed = true;
        let due = self.time() + self.plan.heartbeat_interval;
        self.agenda.apportion_at.get_or_insert(due);
    }

    pub(super) fn note_cluster_changed(&mut self) {
        self.agenda.to_apportion.insert(self.queues.root);
        self.agenda.changed = true;
    }
}
