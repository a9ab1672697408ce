//! Changes to nodes: they are added and removed, resized, drained and labelled.

use std::collections::BTreeSet;

use spinnery_records::{ContainerGrant, NodeId, Resources, Timestamp};

use crate::state::ContainerTier;
use crate::state::lookup::WHOLE_HOST;
use crate::state::{Account, Node, NodeKey, PartitionKey, State, Timer};

/// Larger capacities are taken as this, so that no report from a node can overflow a total.
pub(super) const MAX_CAPACITY: u64 = 1 << 44;
/// Up to this many queues and applications, limits follow every change of capacity at once.
const ALWAYS_EXACT_UP_TO: usize = 200;

impl State {
    /// Adds an empty node. If the scheduler has it already, it stops draining and gets this
    /// capacity.
    pub fn add_node(&mut self, id: NodeId, rack: &str, capacity: Resources) {
        if let Some(node) = self.records.cluster.node(&id) {
            self.records.cluster.edit_node(node, |node| node.capacity_before_draining = None);
            return self.set_node_capacity(&id, capacity);
        }
        let partition = self.partition_labelled(self.node_label(&id));
        let capacity = capacity.map(|amount| amount.min(MAX_CAPACITY));
        let node = Node::new(id, self.records.cluster.shared_name(rack), partition, capacity);
        let node = self.records.cluster.add_node(node);
        self.note_freed(node, ContainerTier::Guaranteed);
        self.note_capacity_changed();
    }

    /// Removes a node, and returns the containers that it had, now released.
    pub fn remove_node(&mut self, node: NodeKey) -> Vec<ContainerGrant> {
        self.cancel_reservations_on(node);
        let containers: Vec<_> = self.records.cluster.nodes[node].container_keys().collect();
        let released = containers.into_iter().map(|key| self.release_container(key)).collect();
        self.end_overcommit(node);
        self.records.cluster.remove_node(node);
        self.note_capacity_changed();
        released
    }

    /// Changes a node's capacity. A node that shrinks below what it runs keeps its containers, and
    /// gets no more.
    pub fn set_node_capacity(&mut self, id: &NodeId, capacity: Resources) {
        let Some(node) = self.records.cluster.node(id) else { return };
        let capacity = capacity.map(|amount| amount.min(MAX_CAPACITY));
        if self.records.cluster.nodes[node].is_draining() {
            let capacity = Some(capacity.into());
            self.records.cluster.edit_node(node, |node| node.capacity_before_draining = capacity);
            self.review_if_overcommitted(node);
        } else if self.records.cluster.nodes[node].guaranteed.capacity != capacity {
            self.cancel_reservations_on(node);
            self.records.cluster.edit_node(node, |node| node.guaranteed.capacity = capacity);
            self.note_freed(node, ContainerTier::Guaranteed);
            self.note_capacity_changed();
        }
    }

    /// Replaces the time at which a node's excess containers are killed. With `None` they may stay.
    pub fn set_overcommit_deadline(&mut self, node: NodeKey, deadline: Option<Timestamp>) {
        self.end_overcommit(node);
        self.records.cluster.nodes[node].overcommit_deadline = deadline;
        self.pending_work.timers.extend(deadline.map(|at| (at, Timer::Overcommit(node))));
        self.pending_work.review_overcommit(node);
    }

    /// Drops a node's overcommit deadline, and the work that was waiting for it.
    pub fn end_overcommit(&mut self, node: NodeKey) {
        if let Some(at) = self.records.cluster.nodes[node].overcommit_deadline.take() {
            self.pending_work.timers.remove(&(at, Timer::Overcommit(node)));
        }
        self.pending_work.overcommits_to_review.remove(&node);
    }

    /// Follows a change of a node's containers or its capacity.
    pub(super) fn review_if_overcommitted(&mut self, node: NodeKey) {
        if self.records.cluster.nodes[node].overcommit_deadline.is_some() {
            self.pending_work.review_overcommit(node);
        }
    }

    /// Drains a node: its capacity follows what it runs, so it gets nothing new.
    pub fn drain_node(&mut self, id: &NodeId) {
        let Some(node) = self.records.cluster.node(id) else { return };
        self.records.cluster.edit_node(node, |node| {
            node.capacity_before_draining.get_or_insert(node.guaranteed.capacity.into());
        });
        self.shrink_if_draining(node);
        self.cancel_reservations_on(node);
    }

    /// Caps the maximum allocation at the largest node.
    pub fn limit_allocations_to_nodes(&mut self) {
        self.records.nodes_limit_allocations = true;
    }

    /// Adds the labels that are new, each with whether it is exclusive.
    pub fn add_labels(&mut self, labels: &[(String, bool)]) {
        for (label, is_exclusive) in labels {
            if self.records.cluster.partition(label).is_none() {
                self.records.cluster.add_partition(label.as_str().into(), !is_exclusive);
            }
        }
        self.mark_all_stale();
    }

    /// Takes labels off every node that has them.
    pub fn unlabel_nodes(&mut self, labels: &[String]) {
        self.records
            .cluster
            .node_labels
            .retain(|_, label| !labels.iter().any(|gone| **gone == **label));
        self.records.cluster.nodes.keys().into_iter().for_each(|node| self.follow_label(node));
    }

    /// Removes partitions that have no nodes, and in which nothing is stale.
    pub fn remove_partitions(&mut self, partitions: &BTreeSet<PartitionKey>) {
        for &partition in partitions {
            self.records.cluster.remove_partition(partition);
        }
        // Their keys will be used again, for other labels.
        for key in self.records.containers.keys() {
            let container = &mut self.records.containers[key];
            if partitions.contains(&container.asked_partition) {
                container.asked_partition = self.records.cluster.nodes[container.node].partition;
            }
        }
        // One of them may have been the last non-exclusive partition.
        self.mark_all_stale();
    }

    /// Gives a partition's label to one node or, without a port, to a whole host.
    pub fn set_node_label(&mut self, host: &str, port: Option<u16>, partition: PartitionKey) {
        let label = self.records.cluster.partitions[partition].label.clone();
        let id = NodeId::new(host, port.unwrap_or(WHOLE_HOST));
        let labels = &mut self.records.cluster.node_labels;
        if id.port == WHOLE_HOST {
            labels.extract_if(id.clone()..=NodeId::new(host, u16::MAX), |_, _| true).count();
        }
        // One node's empty label is kept only as an exception to its host's.
        if label.is_empty() && !labels.contains_key(&NodeId::new(host, WHOLE_HOST)) {
            labels.remove(&id);
        } else {
            labels.insert(id, label);
        }
        let nodes: Vec<NodeKey> = self.records.cluster.nodes_at(host).collect();
        nodes.into_iter().for_each(|node| self.follow_label(node));
    }

    fn follow_label(&mut self, key: NodeKey) {
        let node = &self.records.cluster.nodes[key];
        let from = node.partition;
        let to = self.partition_labelled(self.node_label(&node.id));
        if from == to {
            return;
        }
        self.cancel_reservations_on(key);
        let containers = Vec::from_iter(self.records.cluster.nodes[key].container_keys());
        for &container in &containers {
            let container = &self.records.containers[container];
            let app = container.application;
            let tier = container.tier();
            let account = Account::container(container);
            self.refund(app, from.in_tier(tier), &account);
            self.charge(app, to.in_tier(tier), &account);
        }
        self.records.cluster.edit_node(key, |node| node.partition = to);
        // The requests for growth and promotion go along to the new partition.
        for container in containers {
            if let Some(growth) = self.cancel_growth(container) {
                self.ask_to_grow(container, growth);
            }
            if self.cancel_promotion(container) {
                self.ask_to_promote(container);
            }
        }
        ContainerTier::BOTH.into_iter().for_each(|tier| self.note_freed(key, tier));
        self.note_cluster_changed();
    }

    pub(super) fn note_freed(&mut self, node: NodeKey, tier: ContainerTier) {
        if !tier.is_lower() {
            self.shrink_if_draining(node);
        }
        self.review_if_overcommitted(node);
        self.records.cluster.bump_room_version(node, tier);
        self.pending_work[tier].freed.insert(node);
        self.pending_work[tier].changed = true;
    }

    fn shrink_if_draining(&mut self, key: NodeKey) {
        let node = &self.records.cluster.nodes[key];
        if node.is_draining() && node.guaranteed.capacity != node.guaranteed.used {
            self.records
                .cluster
                .edit_node(key, |node| node.guaranteed.capacity = node.guaranteed.used);
            self.note_capacity_changed();
        }
    }

    /// Schedules the update of the queues' limits after a change of capacity. Working out all
    /// limits again takes as long as there are queues and applications. On a large cluster one node
    /// moves them too little to be worth that, so such changes are gathered for one heartbeat
    /// interval. No node is ever overfilled meanwhile, since each has its own limit.
    fn note_capacity_changed(&mut self) {
        let is_cheap =
            self.records.queues.len() + self.records.applications.len() <= ALWAYS_EXACT_UP_TO;
        let due = match is_cheap || self.records.cluster.has_drifted() {
            true => self.records.now,
            false => self.time() + self.records.plan.heartbeat_interval,
        };
        self.pending_work[ContainerTier::Guaranteed].update_limits_by(due);
        self.pending_work[ContainerTier::Guaranteed].changed = true;
    }

    pub(in crate::state) fn note_cluster_changed(&mut self) {
        self.pending_work.note_stale_limits(self.records.queues.root);
        self.pending_work[ContainerTier::Guaranteed].changed = true;
    }
}
