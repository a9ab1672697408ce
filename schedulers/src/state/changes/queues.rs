//! Adds, changes and removes queues, and holds their limits.

use std::mem::take;
use std::sync::Arc;

use spinnery_conf::queues::{QueuePlan, QueueSpec};
use spinnery_records::Timestamp;

use crate::state::{Child, Limits, PartitionKey, QueueKey, State, TenantKey, Timer, User};

impl State {
    /// Replaces the queue plan. The caller still has to update the tree of queues.
    pub fn set_plan(&mut self, plan: Arc<QueuePlan>) {
        self.records.plan = plan;
    }

    /// Adds a queue that the plan declares.
    pub fn add_queue(&mut self, parent: QueueKey, name: &str, spec: &QueueSpec) -> QueueKey {
        let creation_order = self.next_creation_order();
        self.records.queues.add(parent, name, spec, creation_order)
    }

    /// Adds a chain of automatic queues, each beneath the one before, and returns the last: a leaf.
    pub fn add_automatic_queues(
        &mut self,
        mut parent: QueueKey,
        chain: &[(&str, QueueSpec)],
    ) -> QueueKey {
        self.pending_work.stale_limits.insert(parent);
        for (depth, (name, spec)) in chain.iter().enumerate() {
            parent = self.add_queue(parent, name, spec);
            self.records.queues[parent].is_parent = depth + 1 < chain.len();
            self.records.queues[parent].is_automatic = true;
        }
        parent
    }

    /// Gives a queue the settings that the plan declares for it.
    pub fn declare_queue(&mut self, key: QueueKey, spec: &QueueSpec) {
        self.cancel_expiry(key);
        self.records.queues[key].set_spec(spec);
        self.records.queues[key].is_automatic = false;
    }

    /// Gives an automatic queue the settings of its template.
    pub fn apply_template(&mut self, key: QueueKey, template: &QueueSpec) {
        self.records.queues[key].set_spec(template);
    }

    /// Updates the users' weights and marks the index as stale, after the queues have got new
    /// settings.
    pub fn finish_refresh(&mut self) {
        for key in self.records.users.keys() {
            let user = &mut self.records.users[key];
            let queue = &mut self.records.queues[user.queue];
            let counted = |user: &User| if user.asking > 0 { user.fixed_weight() } else { 0 };
            queue.leaf.asking_weight -= counted(user);
            user.weight = queue.user_weight(&user.name);
            queue.leaf.asking_weight += counted(user);
        }
        self.mark_all_stale();
    }

    /// Removes a queue that has no applications, with all beneath it. Returns their tenants.
    pub fn remove_queue(&mut self, top: QueueKey) -> Vec<TenantKey> {
        let mut tenants = Vec::new();
        let Some(parent) = self.records.queues[top].parent else { return tenants };
        for queue in self.records.queues.downward(top).into_iter().rev() {
            self.cancel_expiry(queue);
            self.pending_work.forget(queue);
            tenants.extend(self.records.queues[queue].tenants.values().flatten());
            self.records.queues.remove(queue);
        }
        self.pending_work.stale_limits.insert(parent);
        if self.records.queues[parent].is_automatic {
            self.pending_work.emptied.insert(parent);
        }
        self.pending_work.changed = true;
        tenants
    }

    /// Schedules the removal of an empty queue for `at`, unless it gains an application before.
    pub fn start_expiry(&mut self, queue: QueueKey, at: Timestamp) {
        self.records.queues[queue].expires_at = Some(at);
        self.pending_work.timers.insert((at, Timer::Expire(queue)));
    }

    fn cancel_expiry(&mut self, queue: QueueKey) {
        if let Some(at) = self.records.queues[queue].expires_at.take() {
            self.pending_work.timers.remove(&(at, Timer::Expire(queue)));
        }
    }

    /// Follows a leaf's gain of its first application, or its loss of the last.
    pub(super) fn note_busy_or_idle(&mut self, leaf: QueueKey) {
        let parent = self.records.queues[leaf].parent;
        self.pending_work
            .stale_limits
            .extend(parent.filter(|&parent| self.records.queues[parent].spec.is_managed()));
        let upward: Vec<QueueKey> = self.records.queues.upward(leaf).map(|(key, _)| key).collect();
        upward.into_iter().for_each(|queue| self.cancel_expiry(queue));
        if self.records.queues[leaf].applications == 0 {
            self.pending_work.emptied.insert(leaf);
        }
        self.pending_work.changed = true;
    }

    /// The parents beneath which limits are to be computed now, each with the partitions. Their
    /// subtrees are marked as stale.
    pub fn take_stale_limits(&mut self) -> Vec<(QueueKey, Vec<PartitionKey>)> {
        let root = self.records.queues.root;
        let tops = take(&mut self.pending_work.stale_limits);
        let mut parts = Vec::new();
        if tops.contains(&root)
            || self.pending_work.limits_due_at.is_some_and(|at| at <= self.records.now)
        {
            self.pending_work.limits_due_at = None;
            self.pending_work.changed = true;
            let resized = self.records.cluster.take_resized();
            if !tops.contains(&root) {
                parts.push((root, resized));
            }
        }
        let partitions = &self.records.cluster.partitions;
        parts.extend(tops.into_iter().map(|top| (top, partitions.keys())));
        parts.iter().for_each(|&(top, _)| self.mark_subtree(top));
        parts
    }

    /// A queue's limits, to be changed. Nothing is marked as stale, so this is only for the queues
    /// of [`State::take_stale_limits`] and for Fair's instantaneous shares, by which nothing is
    /// indexed.
    pub fn limits_mut(&mut self, queue: QueueKey, partition: PartitionKey) -> &mut Limits {
        self.records.queues[queue].limits.at_mut(partition)
    }

    /// Brings `has_policies` up to date, and returns it.
    pub fn detect_policies(&mut self) -> bool {
        let has_policy = |&key: &QueueKey| self.queues[key].spec.ordering.is_policy();
        self.records.has_policies = self.queues.all().iter().any(has_policy);
        self.has_policies
    }

    pub fn set_tenant(&mut self, child: Child, partition: PartitionKey, tenant: Option<TenantKey>) {
        let tenants = match child {
            Child::Queue(queue) => &mut self.records.queues[queue].tenants,
            Child::User(user) => &mut self.records.users[user].tenants,
        };
        *tenants.at_mut(partition) = tenant;
    }
}
