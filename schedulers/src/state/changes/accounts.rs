//! Keeps the totals of applications, users and queues, along one path to the root.

use spinnery_conf::queues::SchedulerKind;

use crate::state::{
    Account, AppKey, Application, AskingUsersUsage, ByTier, ContainerTier, PartitionKey, Queue,
    QueueKey, State,
};
use crate::work;

impl State {
    /// Adds to the accounts of an application, its user and its queues.
    pub(super) fn charge(&mut self, app: AppKey, partition: PartitionKey, amount: &Account) {
        if !amount.pending.is_zero() {
            self.stale[partition.tier()].has_new_demand = true;
        }
        self.update_accounts(app, partition, amount, |to, amount| *to += amount);
    }

    pub(super) fn refund(&mut self, app: AppKey, partition: PartitionKey, amount: &Account) {
        self.update_accounts(app, partition, amount, |to, amount| *to -= amount);
    }

    fn update_accounts(
        &mut self,
        app: AppKey,
        partition: PartitionKey,
        amount: &Account,
        to_account: impl Fn(&mut Account, &Account),
    ) {
        let application = &mut self.records.applications[app];
        to_account(application.accounts.at_mut(partition), amount);
        let tier = partition.tier();
        if !tier.is_lower() {
            to_account(&mut application.total, amount);
        }
        let leaf = application.queue;
        let user = &mut self.records.users[application.user];
        let has_fair_shares = tier.is_lower() && self.records.plan.kind == SchedulerKind::Fair;
        let is_busy = |queue: &Queue| queue.accounts.get(partition).is_some_and(Account::is_busy);
        let was_busy = has_fair_shares && is_busy(&self.records.queues[leaf]);
        for counted_in in self.records.cluster.partitions.accounted_under(partition) {
            let account = user.accounts.at_mut(counted_in);
            if user.asking[tier] > 0 && !amount.held().is_zero() {
                let total =
                    self.records.queues[user.queue].leaf.asking_users_usage.at_mut(counted_in);
                total.remove(account);
                to_account(account, amount);
                total.add(account, self.records.cluster.counted_capacity(counted_in));
            } else {
                to_account(account, amount);
            }
            let update_accounts =
                |queue: &mut Queue| to_account(queue.accounts.at_mut(counted_in), amount);
            self.records.queues.for_each_upward(user.queue, update_accounts);
        }
        if has_fair_shares && was_busy != is_busy(&self.records.queues[leaf]) {
            self.note_busy_or_idle_in(leaf, partition);
        }
        self.mark_account(app, partition);
    }

    /// Has the Fair Scheduler's shares of the lower tier follow a leaf that has begun or ceased to
    /// use it. They change beneath the lowest queue in which anybody else does.
    fn note_busy_or_idle_in(&mut self, leaf: QueueKey, partition: PartitionKey) {
        let queues = &self.records.queues;
        let own = queues[leaf].accounts.get(partition);
        let shared = queues.upward(leaf).find(|(_, queue)| queue.accounts.get(partition) != own);
        let top = shared.map_or(queues.root, |(key, _)| key);
        self.pending_work[partition.tier()].stale_fair_shares.insert(top);
    }

    /// Runs a change after which an application may start or stop asking, and updates the totals
    /// that the user limits depend on.
    pub(super) fn tracking_asking(&mut self, app: AppKey, change: impl FnOnce(&mut Application)) {
        let application = &mut self.records.applications[app];
        let was_asking = ByTier::new(|tier| application.is_asking(tier));
        change(application);
        for tier in ContainerTier::BOTH {
            if was_asking[tier] != self.records.applications[app].is_asking(tier) {
                self.count_asking(app, tier, !was_asking[tier]);
            }
        }
    }

    /// Follows an application that has started or stopped asking in a tier.
    fn count_asking(&mut self, app: AppKey, tier: ContainerTier, is_asking: bool) {
        let user = &mut self.records.users[self.records.applications[app].user];
        let user_was_asking = user.asking[tier] > 0;
        let competed = user.competes_for_ams();
        user.asking[tier] = if is_asking { user.asking[tier] + 1 } else { user.asking[tier] - 1 };
        if user_was_asking == (user.asking[tier] > 0) {
            return;
        }
        let leaf = &mut self.records.queues[user.queue].leaf;
        leaf.recount_competitor(competed, user);
        for (partition, account) in user.accounts.iter().filter(|(key, _)| key.tier() == tier) {
            let total = leaf.asking_users_usage.at_mut(partition);
            if user_was_asking {
                total.remove(account);
            } else if !account.held().is_zero() {
                total.add(account, self.records.cluster.counted_capacity(partition));
            }
        }
        if user_was_asking {
            leaf.asking_weight[tier] -= user.weight_in_millionths();
        } else {
            leaf.asking_weight[tier] += user.weight_in_millionths();
        }
    }

    /// Recounts a leaf's total if the partition's size has changed, which may change a user's
    /// dominant resource.
    pub(in crate::state) fn recount_asking_users_usage(
        &mut self,
        key: QueueKey,
        tier: ContainerTier,
    ) {
        let leaf = &mut self.records.queues[key].leaf;
        for partition in leaf.asking_users_usage.keys().filter(|key| key.tier() == tier) {
            let total = leaf.asking_users_usage.at_mut(partition);
            if total.is_empty() || total.basis() == self.records.cluster.counted_capacity(partition)
            {
                continue;
            }
            work::count(leaf.users.len());
            let users = leaf.users.values().map(|&user| &self.records.users[user]);
            let asking = users.filter(|user| user.asking[tier] > 0);
            let accounts = asking.map(|user| user.accounts.at(partition));
            *total =
                AskingUsersUsage::of(accounts, self.records.cluster.counted_capacity(partition));
        }
    }
}
