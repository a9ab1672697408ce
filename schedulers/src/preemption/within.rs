//! Within a Capacity leaf: from users above their limit, and from lower priorities.

use rustc_hash::FxHashMap;
use spinnery_conf::queues::IntraQueuePreemption;
use spinnery_records::{Priority, Resources};

use super::PreemptionPolicy;
use super::capacity::is_within_user_limit;
use super::outlook::{Holder, Outlook};
use crate::measure::scale;
use crate::state::{AppKey, Container, PartitionKey, QueueKey, State, UserKey};
use crate::{limits, work};

pub(super) struct WithinQueues {
    settings: IntraQueuePreemption,
    /// The leaves where it applies, with the highest priority that is asking there.
    leaves: FxHashMap<QueueKey, Priority>,
    /// Each of their users' limit if all were asking.
    user_limits: FxHashMap<UserKey, Resources>,
}

impl WithinQueues {
    pub fn new(state: &State, partition: PartitionKey, settings: IntraQueuePreemption) -> Self {
        let measure = state.cluster.measure(partition);
        let mut leaves = FxHashMap::default();
        let mut user_limits = FxHashMap::default();
        for key in state.queues.all() {
            let queue = &state.queues[key];
            work::count(2 + if queue.is_parent { 0 } else { queue.applications as usize });
            let threshold =
                scale(queue.limits.at(partition).guarantee, settings.minimum_threshold.into());
            let is_full_enough = !measure.exceeds(threshold, queue.accounts.at(partition).used);
            let applications = state.applications_of(key).map(|app| &state.applications[app]);
            let highest = applications.filter(|app| app.is_asking()).map(|app| app.priority).max();
            let is_allowed =
                queue.spec.preemption.preemptable && queue.spec.preemption.preemptable_within;
            let Some(highest) = highest.filter(|_| is_full_enough && is_allowed) else { continue };
            leaves.insert(key, highest);
            work::count(2 + queue.leaf.users.len());
            let limit = limits::limit_among_all_users(state, queue, partition.own_lane());
            for &user in queue.leaf.users.values() {
                let limit = limit.map(|limit| limits::weighted(state, &limit, &state.users[user]));
                user_limits.insert(user, limit.unwrap_or(measure.total));
            }
        }
        WithinQueues { settings, leaves, user_limits }
    }

    fn is_above_limit(&self, outlook: &Outlook, user: UserKey, used: Resources) -> bool {
        self.user_limits.get(&user).is_some_and(|&limit| outlook.measure.exceeds(used, limit))
    }
}

impl PreemptionPolicy for WithinQueues {
    fn is_starved(&self, outlook: &Outlook, app: AppKey, size: &Resources) -> bool {
        let application = &outlook.state.applications[app];
        let used = outlook.used(Holder::User(application.user));
        self.leaves.contains_key(&application.queue)
            && (self.settings.priority_first
                || !self.is_above_limit(outlook, application.user, used + *size))
    }

    fn is_exposed(&self, outlook: &Outlook, app: AppKey) -> bool {
        let application = &outlook.state.applications[app];
        let used = outlook.used(Holder::User(application.user));
        self.leaves.get(&application.queue).is_some_and(|&highest| {
            self.is_above_limit(outlook, application.user, used)
                || (self.settings.priority_first && application.priority < highest)
        })
    }

    fn may_take(
        &self,
        outlook: &Outlook,
        taker: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool {
        let applications = &outlook.state.applications;
        let winner = &applications[taker];
        let loser = &applications[victim.application];
        if winner.queue != loser.queue || victim.is_am {
            return false;
        }
        let winner_after = outlook.used(Holder::User(winner.user)) + *size;
        let loser_after = outlook.used(Holder::User(loser.user)) - victim.size;
        // Like `skipContainerBasedOnIntraQueuePolicy`, it stops one container above the limit.
        let evens_users = winner.user != loser.user
            && self.is_above_limit(outlook, loser.user, loser_after)
            && !self.is_above_limit(outlook, winner.user, winner_after);
        if !self.settings.priority_first || winner.priority == loser.priority {
            return evens_users;
        }
        winner.priority > loser.priority
            && (winner.user == loser.user || is_within_user_limit(outlook, taker))
    }

    fn has_allowance(&self, outlook: &Outlook, app: AppKey) -> bool {
        let leaf = outlook.state.applications[app].queue;
        let guarantee = outlook.state.queues[leaf].limits.at(outlook.partition).guarantee;
        let allowance = scale(guarantee, self.settings.max_allowable_limit.into());
        outlook.measure.exceeds(allowance, outlook.loss(Holder::Queue(leaf)))
    }

    fn stays_within_leaf(&self) -> bool {
        true
    }

    fn overrides_reservations(&self) -> bool {
        false
    }
}
