//! Where the engine and the policies meet. Only here do the policies change the engine's state,
//! which they do by having a child refiled or by linking it to its tenant.

use spinnery_records::{ContainerId, Timestamp};

use super::reviews::NextStep;
use super::view::{View, view_of};
use super::{Choice, FlexDecision, PolicyReport, PolicyState, Ranker, Rule, TenantKey, Trial};
use crate::books::{AppKey, Child, Lane, PartitionKey, Queue, UserKey, Wants};
use crate::orderings::Rank;
use crate::{Refusal, Scheduler, work};

/// About how many queues, users and applications one call refiles, before it yields to heartbeats.
const REFILES_PER_CALL: usize = 2048;

/// What the scheduler's owner calls.
impl Scheduler {
    /// From now on `schedule` leaves FLEX's dry runs to its owner, who gets them from
    /// [`Scheduler::take_trials`]. On a virtual clock they take no time, and so need no thread.
    pub fn hand_out_trials(&mut self) {
        self.policies.choosers.hand_out_trials();
    }

    /// The outcome of each must come back to [`Scheduler::adopt_choice`].
    pub fn take_trials(&mut self) -> Vec<Trial> {
        self.policies.choosers.take_trials()
    }

    pub fn adopt_choice(&mut self, choice: Choice) {
        let policies = &mut self.policies;
        policies.note_change();
        match policies.choosers.adopt(&view_of!(self), &policies.tenants, choice) {
            Some(changed) => policies.reviews.add_backlog(changed),
            None => policies.reviews.force(),
        }
        self.refile_backlog();
    }

    /// FLEX's last 1,024 decisions, the oldest first.
    pub fn flex_decisions(&self) -> impl DoubleEndedIterator<Item = &FlexDecision> {
        self.policies.choosers.decisions()
    }

    /// It reads every busy queue and user, so it is for people and not for every heartbeat.
    pub fn policy_report(&self, now: Timestamp) -> PolicyReport {
        PolicyReport::new(&self.ranker(), now)
    }

    /// What the policies keep across a restart.
    pub fn save(&self, now: Timestamp) -> PolicyState {
        self.policies.save(&self.cluster, &self.types, now)
    }

    /// Takes up what [`Scheduler::save`] gave, before any container is put back. The ledgers decay
    /// across the gap, and a state from a later release is refused.
    pub fn restore(&mut self, now: Timestamp, state: PolicyState) -> Result<(), Refusal> {
        self.policies.restore(state, &self.types, now)?;
        self.now = now;
        self.adopt_policies();
        self.refile_everything();
        Ok(())
    }

    /// Charges a container that has been put back for the time since the save, or since it was
    /// granted if that is later. It counts as both used and due, and only the first time.
    pub fn charge_survivor(&mut self, now: Timestamp, id: ContainerId) {
        if let Some(key) = self.container_key(id) {
            self.policies.charge_survivor(&view_of!(self), &self.containers[key], now);
        }
    }
}

/// What the engine calls.
impl Scheduler {
    pub(crate) fn ranker(&self) -> Ranker<'_> {
        Ranker { view: view_of!(self), policies: &self.policies }
    }

    /// See [`Ranker::rule_in`].
    pub(crate) fn rule_in(&self, queue: &Queue, lane: Lane) -> Option<Rule> {
        if queue.spec.ordering.is_policy() { self.ranker().rule_in(queue, lane) } else { None }
    }

    /// See [`Ranker::place_under`].
    pub(crate) fn place_under(
        &self,
        rule: &Rule,
        parent: &Queue,
        child: Child,
        lane: Lane,
        wants: Wants,
    ) -> Option<(Rank, Wants)> {
        self.ranker().place_under(rule, parent, child, lane, wants)
    }

    /// See [`Ranker::overdue_above`].
    pub(crate) fn overdue_above(
        &self,
        app: AppKey,
        partition: PartitionKey,
    ) -> impl Iterator<Item = Child> {
        self.ranker().overdue_above(app, partition)
    }

    /// Whether the starvation guard speaks for an application, which it does for one container or
    /// reservation.
    pub(crate) fn is_guarded(&self, app: AppKey, partition: PartitionKey) -> bool {
        let holds_nothing = |child| view_of!(self).account_of(child, partition).held().is_zero();
        self.overdue_above(app, partition).any(holds_nothing)
    }

    /// When [`Scheduler::review_if_due`] next has something to do.
    pub(crate) fn next_review(&self) -> Option<Timestamp> {
        if self.policies.is_on { self.policies.next_deadline() } else { None }
    }

    /// Does a bounded part of the policies' work that is due, and returns whether that was all.
    /// Until then the ranks are a mix of old and new, and nothing is to be placed or preempted.
    pub(crate) fn review_if_due(&mut self) -> bool {
        if !self.policies.is_on {
            return true;
        }
        let next = match self.preemptions.next_round {
            Some(at) if at <= self.now => NextStep::Preemption,
            _ if self.agenda.changed => NextStep::Placement,
            _ => NextStep::Nothing,
        };
        if !self.promote_overdue() {
            return false;
        }
        let policies = &mut self.policies;
        if policies.reviews.is_due(self.now, policies.choosers.next_epoch(), next) {
            policies.review(&view_of!(self));
            self.agenda.changed = true;
        }
        self.refile_backlog()
    }

    /// Counts a user among those of a leaf, even before the user asks for anything.
    pub(crate) fn add_tenant(&mut self, user: UserKey) {
        self.touch_path(user, PartitionKey::DEFAULT, false);
    }

    /// Notes that the accounts of a user, and so of the queues above, have changed. The caller
    /// refiles them.
    pub(crate) fn touch(&mut self, user: UserKey, partition: PartitionKey) {
        if self.policies.is_on {
            self.policies.reviews.note_account_change();
            self.touch_path(user, partition, self.policies.reviews.is_put_off(self.time()));
        }
    }

    /// Has the ledgers follow the changes since the last call.
    pub(crate) fn enter_touched(&mut self) {
        while let Some(key) = self.policies.tenants.pop_touched() {
            work::count(1);
            if self.policies.update_ledger(&view_of!(self), key) {
                self.refile_applications_of(key);
            }
        }
    }

    /// Follows a new plan or a new queue. Nobody is refiled.
    pub(crate) fn adopt_policies(&mut self) {
        let has_policy = |queue: &Queue| queue.spec.ordering.is_policy();
        self.policies.is_on = self.queues.all().iter().any(|&key| has_policy(&self.queues[key]));
        self.policies.reviews.force();
        for key in self.policies.tenants.keys() {
            self.policies.tenants.mark(key);
        }
        for user in self.users.keys() {
            self.add_tenant(user);
            for partition in self.users[user].accounts.keys() {
                let is_real = self.cluster.partitions.contains(partition);
                if is_real && view_of!(self).is_busy(Child::User(user), partition) {
                    self.touch_path(user, partition, false);
                }
            }
        }
    }

    /// Keeps the ledgers of a partition that is being removed, by its label.
    pub(crate) fn release_partition(&mut self, partition: PartitionKey) {
        for key in self.policies.tenants.keys() {
            if let Some((child, own)) = self.policies.tenants[key].holder()
                && own == partition
            {
                *self.tenant_link(child, partition) = None;
                self.policies.tenants.release(key);
            }
        }
    }

    fn touch_path(&mut self, user: UserKey, partition: PartitionKey, renew: bool) {
        if !self.policies.is_on {
            return;
        }
        let leaf = self.users[user].queue;
        let has_policy = self.queues[leaf].spec.ordering.is_policy();
        let lowest = if has_policy { Child::User(user) } else { Child::Queue(leaf) };
        // Whoever has a tenant has one for each queue above, too.
        let mut next = Some(lowest);
        while let Some(child) = next
            && self.tenant_link(child, partition).is_none()
        {
            let view = view_of!(self);
            next = view.parent_of(child).map(Child::Queue);
            let key = self.policies.tenants.link(view.name_of(child, partition), child, partition);
            *self.tenant_link(child, partition) = Some(key);
        }
        let view = View { now: self.time(), ..view_of!(self) };
        self.policies.touch(&view, lowest, partition, renew);
    }

    fn tenant_link(&mut self, child: Child, partition: PartitionKey) -> &mut Option<TenantKey> {
        match child {
            Child::Queue(queue) => self.queues[queue].tenants.at_mut(partition),
            Child::User(user) => self.users[user].tenants.at_mut(partition),
        }
    }

    /// Refiles some of those who have now waited for `max-wait`. Returns whether that was all.
    fn promote_overdue(&mut self) -> bool {
        let mut refiled = 0;
        while refiled < REFILES_PER_CALL {
            let Some(key) = self.policies.guard.pop_due(self.now) else { return true };
            refiled += 1 + self.refile_applications_of(key);
        }
        false
    }

    /// Refiles some of the tenants whose shares have changed. Returns whether that was all.
    fn refile_backlog(&mut self) -> bool {
        for _ in 0..REFILES_PER_CALL {
            let Some(key) = self.policies.reviews.pop_backlog() else { break };
            work::count(1);
            self.policies.tenants.mark(key);
            self.agenda.changed = true;
            match self.policies.tenants[key].holder() {
                Some((Child::Queue(queue), partition)) => {
                    self.refile_queue(queue, partition.own_lane());
                }
                Some((Child::User(user), _)) => self.refile_user(user),
                None => {}
            }
        }
        !self.policies.is_reviewing()
    }

    /// Follows the start or the end of a tenant's being overdue, which decides whether its requests
    /// may reserve. Returns the number of its applications.
    fn refile_applications_of(&mut self, key: TenantKey) -> usize {
        let Some((child, partition)) = self.policies.tenants[key].holder() else { return 0 };
        self.cluster.partitions[partition].is_reserving_paused = false;
        let applications = view_of!(self).applications_beneath(child);
        for &app in &applications {
            self.requests_of(app).into_iter().for_each(|slot| self.refile_request(slot));
            self.refile(app);
        }
        applications.len()
    }
}
