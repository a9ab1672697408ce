//! The methods of [`Policies`] that the rest of the scheduler calls. Only here do the policies
//! change the scheduler's state, by marking applications as stale or by linking a queue or a user
//! to its tenant.

use super::view::StateView;
use super::{FlexDecision, NextStep, Policies};
use crate::policies::{Trial, TrialResult};
use crate::state::{Child, PartitionKey, State, TenantKey, UserKey};
use crate::work;

/// About how many queues, users and applications one call reindexes, before it yields to
/// heartbeats.
const REINDEXED_PER_CALL: usize = 2048;

impl Policies {
    pub fn hand_out_trials(&mut self) {
        self.choosers.hand_out_trials();
    }

    pub fn take_trials(&mut self) -> Vec<Trial> {
        self.choosers.take_trials()
    }

    pub fn apply_trial_result(&mut self, state: &State, choice: TrialResult) {
        self.note_change();
        match self.choosers.adopt(&StateView::of(state), &self.tenants, choice) {
            Some(changed) => self.reviews.add_backlog(changed),
            None => self.reviews.force(),
        }
    }

    pub fn flex_decisions(&self) -> impl DoubleEndedIterator<Item = &FlexDecision> {
        self.choosers.decisions()
    }

    /// Follows a new queue plan or a new queue. It marks nothing as stale.
    pub fn adopt_plan(&mut self, state: &mut State) {
        self.is_on = state.detect_policies();
        self.reviews.force();
        for key in self.tenants.keys() {
            self.tenants.mark(key);
        }
        for user in state.users.keys() {
            self.add_user(state, user);
            for partition in state.users[user].accounts.keys() {
                let is_own =
                    partition.tier() == self.tier && state.cluster.partitions.contains(partition);
                if is_own && StateView::of(state).is_busy(Child::User(user), partition) {
                    self.touch_path(state, user, partition, false);
                }
            }
        }
    }

    /// Counts a user among those of a leaf, even before the user asks for anything. In the lower
    /// tier, which most users may never use, a user counts only from then on.
    pub fn add_user(&mut self, state: &mut State, user: UserKey) {
        if !self.tier.is_lower() {
            self.touch_path(state, user, PartitionKey::DEFAULT, false);
        }
    }

    /// Keeps the ledgers of a partition that is being removed, by its label.
    pub fn release_partition(&mut self, state: &mut State, partition: PartitionKey) {
        let partition = partition.in_tier(self.tier);
        for key in self.tenants.keys() {
            if let Some((child, own)) = self.tenants[key].holder()
                && own == partition
            {
                state.set_tenant(child, partition, None);
                self.tenants.release(key);
            }
        }
    }

    /// Marks the tenants above each stale account as touched, so that their ledgers will be
    /// updated.
    pub fn follow_changes(&mut self, state: &mut State) {
        if state.stale(self.tier).has_new_demand {
            self.note_change();
        }
        if !self.is_on {
            return;
        }
        self.reviews.note_account_changes(state.stale(self.tier).account_changes);
        let renew = self.reviews.is_postponed(state.time());
        for position in 0..state.stale(self.tier).applications.len() {
            let changed = &state.stale(self.tier).applications[position];
            let user = state.applications[changed.key].user;
            for partition in changed.partitions.clone() {
                self.touch_path(state, user, partition, renew);
            }
        }
    }

    /// Updates the ledgers of the tenants that have been touched since the last call.
    pub fn update_touched_ledgers(&mut self, state: &mut State) {
        while let Some(key) = self.tenants.pop_touched() {
            work::count(1);
            if self.update_ledger(&StateView::of(state), key) {
                self.mark_applications_of(state, key);
            }
        }
    }

    /// Marks as overdue some of the tenants whose waits have reached their limit. Returns whether
    /// that was all of them.
    pub fn promote_overdue(&mut self, state: &mut State) -> bool {
        // A shortfall sets no deadline. If any call could end its wait, the outcome would depend on
        // when the scheduler happens to be called for the other tier.
        let will_place = state.pending_work[self.tier].may_place();
        let mut marked = 0;
        while marked < REINDEXED_PER_CALL {
            let mut due = self.guard.pop_due(state.now);
            if due.is_none() && will_place {
                due = self.shortfalls.pop_due(state.now);
            }
            let Some(key) = due else { return true };
            marked += 1 + self.mark_applications_of(state, key);
        }
        false
    }

    pub fn review_if_due(&mut self, state: &mut State, next: NextStep) {
        if self.reviews.is_due(state.now, self.choosers.next_epoch(), next) {
            self.review(&StateView::of(state));
            state.pending_work[self.tier].note_change();
        }
    }

    /// Some of the queues and users whose shares a review has changed, each before its parent.
    pub fn take_reviewed(&mut self, state: &mut State) -> Vec<(Child, PartitionKey)> {
        let mut reviewed = Vec::new();
        for _ in 0..REINDEXED_PER_CALL {
            let Some(key) = self.reviews.pop_backlog() else { break };
            work::count(1);
            self.tenants.mark(key);
            state.pending_work[self.tier].note_change();
            reviewed.extend(self.tenants[key].holder());
        }
        reviewed
    }

    fn touch_path(
        &mut self,
        state: &mut State,
        user: UserKey,
        partition: PartitionKey,
        renew: bool,
    ) {
        if !self.is_on {
            return;
        }
        let leaf = state.users[user].queue;
        let has_policy = state.queues[leaf].spec.ordering.is_policy();
        let lowest = if has_policy { Child::User(user) } else { Child::Queue(leaf) };
        // A child that has a tenant has one for each queue above it too, so the loop can stop
        // there.
        let mut next = Some(lowest);
        while let Some(child) = next
            && let view = StateView::of(state)
            && view.tenant_key(child, partition).is_none()
        {
            next = view.parent_of(child).map(Child::Queue);
            let key = self.tenants.link(view.name_of(child, partition), child, partition);
            state.set_tenant(child, partition, Some(key));
        }
        let view = StateView { now: state.time(), ..StateView::of(state) };
        self.touch(&view, lowest, partition, renew);
    }

    /// Marks a tenant's applications as stale when it becomes or ceases to be overdue, which
    /// decides whether their requests may reserve. Returns the number of applications.
    fn mark_applications_of(&self, state: &mut State, key: TenantKey) -> usize {
        let Some((child, partition)) = self.tenants[key].holder() else { return 0 };
        state.resume_reserving(partition);
        let applications = StateView::of(state).applications_beneath(child);
        applications.iter().for_each(|&app| state.mark_requests_of(app, self.tier));
        applications.len()
    }
}
