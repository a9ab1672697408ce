//! Preemption within a Capacity leaf, from users above their limit and from lower priorities.

use rustc_hash::FxHashMap;
use spinnery_conf::queues::IntraQueuePreemption;
use spinnery_records::{Priority, Resources};

use super::PreemptionPolicy;
use super::capacity::is_within_user_limit;
use super::projected_usage::{ProjectedUsage, UsageOwner};
use crate::calculator::scale;
use crate::state::{AppKey, Container, PartitionKey, QueueKey, State, UserKey};
use crate::{limits, work};

/// The intra-queue preemption policy, with the figures that it has computed for one round.
pub(super) struct WithinQueues {
    settings: IntraQueuePreemption,
    /// The leaves where it applies, with the highest priority that is asking there.
    leaves: FxHashMap<QueueKey, Priority>,
    /// Each of their users' limit if all were asking.
    user_limits: FxHashMap<UserKey, Resources>,
}

impl WithinQueues {
    pub fn new(state: &State, partition: PartitionKey, settings: IntraQueuePreemption) -> Self {
        let calculator = state.cluster.calculator(partition);
        let mut leaves = FxHashMap::default();
        let mut user_limits = FxHashMap::default();
        for key in state.queues.all() {
            let queue = &state.queues[key];
            work::count(2 + if queue.is_parent { 0 } else { queue.applications as usize });
            let threshold =
                scale(queue.limits.at(partition).guarantee, settings.minimum_threshold.into());
            let is_full_enough = !calculator.exceeds(threshold, queue.accounts.at(partition).used);
            let applications = state.applications_of(key).map(|app| &state.applications[app]);
            let highest = applications
                .filter(|app| app.is_asking(partition.tier()))
                .map(|app| app.priority)
                .max();
            let is_allowed =
                queue.spec.preemption.preemptable && queue.spec.preemption.preemptable_within;
            if !is_full_enough || !is_allowed {
                continue;
            }
            let Some(highest) = highest else { continue };
            leaves.insert(key, highest);
            work::count(2 + queue.leaf.users.len());
            let limit = limits::limit_among_all_users(state, queue, partition.own_scope());
            for &user in queue.leaf.users.values() {
                let limit = limit.map(|limit| limits::weighted(state, &limit, &state.users[user]));
                user_limits.insert(user, limit.unwrap_or(calculator.total));
            }
        }
        WithinQueues { settings, leaves, user_limits }
    }

    fn is_above_limit(&self, projected: &ProjectedUsage, user: UserKey, used: Resources) -> bool {
        self.user_limits.get(&user).is_some_and(|&limit| projected.calculator.exceeds(used, limit))
    }
}

impl PreemptionPolicy for WithinQueues {
    fn is_starved(&self, projected: &ProjectedUsage, app: AppKey, size: &Resources) -> bool {
        let application = &projected.state.applications[app];
        let used = projected.used(UsageOwner::User(application.user));
        self.leaves.contains_key(&application.queue)
            && (self.settings.priority_first
                || !self.is_above_limit(projected, application.user, used + *size))
    }

    fn may_be_victim(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        let application = &projected.state.applications[app];
        let used = projected.used(UsageOwner::User(application.user));
        self.leaves.get(&application.queue).is_some_and(|&highest| {
            self.is_above_limit(projected, application.user, used)
                || (self.settings.priority_first && application.priority < highest)
        })
    }

    fn may_preempt(
        &self,
        projected: &ProjectedUsage,
        requester: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool {
        let applications = &projected.state.applications;
        let requesting = &applications[requester];
        let victim_app = &applications[victim.application];
        if requesting.queue != victim_app.queue || victim.is_am {
            return false;
        }
        let requester_after = projected.used(UsageOwner::User(requesting.user)) + *size;
        let victim_after = projected.used(UsageOwner::User(victim_app.user)) - victim.size;
        // Like `skipContainerBasedOnIntraQueuePolicy`, it stops one container above the limit.
        let evens_users = requesting.user != victim_app.user
            && self.is_above_limit(projected, victim_app.user, victim_after)
            && !self.is_above_limit(projected, requesting.user, requester_after);
        if !self.settings.priority_first || requesting.priority == victim_app.priority {
            return evens_users;
        }
        requesting.priority > victim_app.priority
            && (requesting.user == victim_app.user || is_within_user_limit(projected, requester))
    }

    fn has_allowance(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        let leaf = projected.state.applications[app].queue;
        let guarantee = projected.state.queues[leaf].limits.at(projected.partition).guarantee;
        let allowance = scale(guarantee, self.settings.max_allowable_limit.into());
        projected.calculator.exceeds(allowance, projected.loss(UsageOwner::Queue(leaf)))
    }

    fn stays_within_leaf(&self) -> bool {
        true
    }

    fn overrides_reservations(&self) -> bool {
        false
    }
}
