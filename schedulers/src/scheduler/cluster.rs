//! The scheduler's methods for nodes, their labels, and the queue plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use spinnery_conf::queues::{AllocationSizes, QueuePlan};
use spinnery_records::{ContainerGrant, NodeId, Resources, Timestamp};

use super::Scheduler;
use crate::queues::QueueRefresh;
use crate::{Decision, Refusal, queues, validation};

impl Scheduler {
    /// Adds an empty node. If the scheduler has it already, it stops draining and gets this
    /// capacity.
    pub fn add_node(&mut self, id: NodeId, rack: &str, capacity: Resources) {
        self.state.add_node(id, rack, capacity);
    }

    /// Removes a node, and returns the containers that it had, now released.
    pub fn remove_node(&mut self, id: &NodeId) -> Vec<ContainerGrant> {
        let Some(node) = self.state.cluster.node(id) else { return Vec::new() };
        let released = self.state.remove_node(node);
        released.iter().for_each(|grant| self.forget_container(grant));
        released
    }

    /// Changes a node's capacity. A node that shrinks below what it runs gets no more containers,
    /// and keeps those that it has unless [`Scheduler::resize_node`] has set a deadline.
    pub fn set_node_capacity(&mut self, id: &NodeId, capacity: Resources) {
        self.state.set_node_capacity(id, capacity);
    }

    /// Gives a node the capacity that an administrator has set, and replaces its deadline.
    ///
    /// If the node then runs more than fits and there is a deadline, `schedule` warns the excess
    /// containers, and at the deadline kills those that still do not fit: the newest first, and
    /// ApplicationMasters last. A deadline that has passed kills without a warning. The deadline is
    /// dropped as soon as the node's containers fit. Without one, they all may stay.
    pub fn resize_node(
        &mut self,
        id: &NodeId,
        capacity: Resources,
        overcommit_deadline: Option<Timestamp>,
    ) {
        let Some(node) = self.state.cluster.node(id) else { return };
        self.state.set_node_capacity(id, capacity);
        self.state.set_overcommit_deadline(node, overcommit_deadline);
    }

    /// Drains a node: its capacity follows what it runs, so it gets nothing new.
    pub fn drain_node(&mut self, id: &NodeId) {
        self.state.drain_node(id);
    }

    /// Caps the maximum allocation at the largest node. Hadoop waits a while after it starts before
    /// it does this, so that the first node to register does not set the maximum.
    pub fn limit_allocations_to_nodes(&mut self) {
        self.state.limit_allocations_to_nodes();
    }

    /// Adds labels, each with whether it is exclusive. If one is refused, none is added.
    pub fn add_labels(&mut self, labels: &[(String, bool)]) -> Result<(), Refusal> {
        validation::check_new_labels(&self.state, labels)?;
        self.state.add_labels(labels);
        self.update_limits_and_reindex();
        Ok(())
    }

    /// Removes labels from the cluster and from its nodes. If one is refused, none is removed.
    pub fn remove_labels(&mut self, labels: &[String]) -> Result<(), Refusal> {
        validation::check_removal(&self.state, labels)?;
        self.state.unlabel_nodes(labels);
        self.reindex();
        let partitions: BTreeSet<_> =
            labels.iter().filter_map(|label| self.state.cluster.partition(label)).collect();
        for &partition in &partitions {
            for tier in self.tiers.values_mut() {
                tier.policies.release_partition(&mut self.state, partition);
            }
        }
        self.state.remove_partitions(&partitions);
        self.update_limits_and_reindex();
        Ok(())
    }

    /// Labels one node or, without a port, a whole host; the empty label clears. It holds for
    /// nodes that register later too, and running containers move to the new partition.
    pub fn set_node_label(
        &mut self,
        host: &str,
        port: Option<u16>,
        label: &str,
    ) -> Result<(), Refusal> {
        let partition = validation::check_node_label(&self.state, label)?;
        self.state.set_node_label(host, port, partition);
        Ok(())
    }

    /// Replaces the whole queue plan, or refuses it and changes nothing.
    pub fn refresh(&mut self, plan: impl Into<Arc<QueuePlan>>) -> Result<(), Refusal> {
        let mut plan = plan.into();
        queues::check_plan(&self.state, &plan)?;
        // Running containers were rounded and counted by these settings, so they cannot change.
        let kept =
            AllocationSizes { maximum: plan.allocation.maximum, ..self.state.plan.allocation };
        if (plan.calculator, plan.allocation) != (self.state.plan.calculator, kept) {
            let plan = Arc::make_mut(&mut plan);
            plan.calculator = self.state.plan.calculator;
            plan.allocation = kept;
            let notice = "A new resource calculator, minimum allocation or increment takes effect \
                          only when the ResourceManager restarts.";
            self.decisions.push(Decision::Notice(notice.to_owned()));
        }
        self.state.set_plan(plan);
        self.adopt_plan();
        Ok(())
    }

    /// Makes the tree match the plan, as far as running applications allow.
    pub(super) fn adopt_plan(&mut self) {
        let refresh = QueueRefresh::run(&mut self.state);
        self.plan_is_deferred = refresh.is_deferred;
        self.release_tenants(refresh.released_tenants);
        self.adopt_policies();
        for app in self.state.applications.keys() {
            self.answer_promotions_if_best_effort(app);
        }
        self.update_limits_and_reindex();
        self.admission.review_running_limits(&mut self.state);
    }

    /// Follows a change of queues, labels or orderings at once, so that no report mixes the new
    /// settings with limits or ranks from the old.
    pub(super) fn update_limits_and_reindex(&mut self) {
        self.update_limits();
        self.reindex();
    }
}
