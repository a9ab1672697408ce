//! Adds, changes and removes queues, and holds their limits.

use std::mem::take;
use std::sync::Arc;

use spinnery_conf::queues::{QueuePlan, QueueSpec};
use spinnery_records::Timestamp;

use crate::state::{
    Child, ContainerTier, Limits, PartitionKey, QueueKey, State, TenantKey, TenantOfTier, Timer,
};

impl State {
    /// Replaces the queue plan. The caller still has to update the tree of queues.
    pub fn set_plan(&mut self, plan: Arc<QueuePlan>) {
        self.records.plan = plan;
    }

    /// Adds a queue that the plan declares.
    pub fn add_queue(&mut self, parent: QueueKey, name: &str, spec: &QueueSpec) -> QueueKey {
        let creation_order = self.next_creation_order();
        let key = self.records.queues.add(parent, name, spec, creation_order);
        self.follow_tier_setting(key);
        key
    }

    fn follow_tier_setting(&mut self, key: QueueKey) {
        let queue = &mut self.records.queues[key];
        queue.tier = self.records.plan.tier_of(&queue.path);
    }

    /// Adds a chain of automatic queues, each beneath the one before, and returns the last: a leaf.
    pub fn add_automatic_queues(
        &mut self,
        mut parent: QueueKey,
        chain: &[(&str, QueueSpec)],
    ) -> QueueKey {
        self.pending_work.note_stale_limits(parent);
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

    /// Updates the users' weights and the tiers, and marks the index as stale, after the queues
    /// have got new settings.
    pub fn finish_refresh(&mut self) {
        for key in self.records.users.keys() {
            let user = &mut self.records.users[key];
            let queue = &mut self.records.queues[user.queue];
            let before = user.weight_in_millionths();
            user.weight = queue.user_weight(&user.name);
            for tier in ContainerTier::BOTH.into_iter().filter(|&tier| user.asking[tier] > 0) {
                queue.leaf.asking_weight[tier] -= before;
                queue.leaf.asking_weight[tier] += user.weight_in_millionths();
            }
        }
        self.records.queues.all().into_iter().for_each(|key| self.follow_tier_setting(key));
        self.records.applications.keys().into_iter().for_each(|app| self.follow_tier(app));
        self.mark_all_stale();
    }

    /// Removes a queue that has no applications, with all beneath it. Returns their tenants.
    pub fn remove_queue(&mut self, top: QueueKey) -> Vec<TenantOfTier> {
        let mut tenants = Vec::new();
        let Some(parent) = self.records.queues[top].parent else { return tenants };
        for queue in self.records.queues.downward(top).into_iter().rev() {
            self.cancel_expiry(queue);
            self.pending_work.forget(queue);
            tenants.extend(self.records.queues[queue].tenants.of_all_tiers());
            self.records.queues.remove(queue);
        }
        self.pending_work.note_stale_limits(parent);
        if self.records.queues[parent].is_automatic {
            self.pending_work.emptied.insert(parent);
        }
        self.pending_work[ContainerTier::Guaranteed].changed = true;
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
        if let Some(parent) = parent.filter(|&parent| self.records.queues[parent].spec.is_managed())
        {
            self.pending_work.note_stale_limits(parent);
        }
        let upward: Vec<QueueKey> = self.records.queues.upward(leaf).map(|(key, _)| key).collect();
        upward.into_iter().for_each(|queue| self.cancel_expiry(queue));
        if self.records.queues[leaf].applications == 0 {
            self.pending_work.emptied.insert(leaf);
        }
        self.pending_work[ContainerTier::Guaranteed].changed = true;
    }

    /// The parents beneath which limits are to be computed now, each with the partitions. Their
    /// subtrees are marked as stale.
    pub fn take_stale_limits(&mut self, tier: ContainerTier) -> Vec<(QueueKey, Vec<PartitionKey>)> {
        let root = self.records.queues.root;
        let work = &mut self.pending_work[tier];
        let tops = take(&mut work.stale_limits);
        let mut parts = Vec::new();
        if tops.contains(&root) || work.limits_due_at.is_some_and(|at| at <= self.records.now) {
            work.limits_due_at = None;
            work.changed = true;
            let resized = match tier {
                ContainerTier::Guaranteed => self.records.cluster.take_resized(),
                ContainerTier::Lower => self.adopt_lower_tier_sizes(),
            };
            if !tops.contains(&root) {
                parts.push((root, resized));
            }
        }
        let partitions = &self.records.cluster.partitions;
        parts.extend(tops.into_iter().map(|top| (top, partitions.keys_in(tier))));
        for &(top, _) in &parts {
            self.mark_subtree(top, tier);
            // The lower tier's limits are derived from those that are about to be computed.
            if !tier.is_lower() && self.records.uses_lower_tier {
                self.pending_work[ContainerTier::Lower].stale_limits.insert(top);
                self.pending_work[ContainerTier::Lower].changed = true;
            }
        }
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
