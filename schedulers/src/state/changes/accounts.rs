//! Keeps the totals of applications, users and queues, along one path to the root.

use crate::state::{
    Account, AppKey, Application, AskingUsersUsage, PartitionKey, Queue, QueueKey, State,
};
use crate::work;

impl State {
    /// Adds to the accounts of an application, its user and its queues.
    pub(super) fn charge(&mut self, app: AppKey, partition: PartitionKey, amount: &Account) {
        if !amount.pending.is_zero() {
            self.stale.has_new_demand = true;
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
        to_account(&mut application.total, amount);
        let user = &mut self.records.users[application.user];
        for counted_in in self.records.cluster.partitions.accounted_under(partition) {
            let account = user.accounts.at_mut(counted_in);
            if user.asking > 0 && !amount.held().is_zero() {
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
        self.mark_account(app, partition);
    }

    /// Runs a change after which an application may start or stop asking, and updates the totals
    /// that the user limits depend on.
    pub(super) fn tracking_asking(&mut self, app: AppKey, change: impl FnOnce(&mut Application)) {
        let application = &mut self.records.applications[app];
        let was_asking = application.is_asking();
        change(application);
        let user = &mut self.records.users[application.user];
        let user_was_asking = user.asking > 0;
        let competed = user.competes_for_ams();
        user.asking = user.asking + u32::from(application.is_asking()) - u32::from(was_asking);
        if user_was_asking == (user.asking > 0) {
            return;
        }
        let leaf = &mut self.records.queues[user.queue].leaf;
        leaf.recount_competitor(competed, user);
        for (partition, account) in user.accounts.iter() {
            let total = leaf.asking_users_usage.at_mut(partition);
            if user_was_asking {
                total.remove(account);
            } else if !account.held().is_zero() {
                total.add(account, self.records.cluster.counted_capacity(partition));
            }
        }
        if user_was_asking {
            leaf.asking_weight -= user.fixed_weight();
        } else {
            leaf.asking_weight += user.fixed_weight();
        }
    }

    /// Recounts a leaf's total if the partition's size has changed, which may change a user's
    /// dominant resource.
    pub(in crate::state) fn recount_asking_users_usage(&mut self, key: QueueKey) {
        let leaf = &mut self.records.queues[key].leaf;
        for partition in leaf.asking_users_usage.keys() {
            let total = leaf.asking_users_usage.at_mut(partition);
            if total.is_empty() || total.basis() == self.records.cluster.counted_capacity(partition)
            {
                continue;
            }
            work::count(leaf.users.len());
            let users = leaf.users.values().map(|&user| &self.records.users[user]);
            let asking = users.filter(|user| user.asking > 0);
            let accounts = asking.map(|user| user.accounts.at(partition));
            *total =
                AskingUsersUsage::of(accounts, self.records.cluster.counted_capacity(partition));
        }
    }
}
