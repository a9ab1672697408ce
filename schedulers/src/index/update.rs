//! Brings the index up to date: each stale entry once, from the requests up to the root.

use std::collections::BinaryHeap;
use std::mem::take;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use spinnery_conf::queues::Ordering;

use super::{Index, Snapshot};
use crate::policies::Policies;
use crate::state::{
    AppKey, Child, ClosedRequest, NodeScope, PartitionKey, Queue, QueueKey, RequestSlot, Stale,
    State, UserKey,
};
use crate::{limits, work};

/// A release may raise the user limit over thousands of users, and the next grant lower it again.
/// So where more than this many are capped, they return to the index two at a time, those who hold
/// least first, for as long as the limit allows.
const MOST_UNCAPPED_TOGETHER: usize = 16;

/// The users and queues that an update has yet to reindex.
#[derive(Default)]
pub(super) struct Pending {
    users: Vec<UserKey>,
    /// The leaves in which capped users may be back within their limit.
    leaves: Vec<QueueKey>,
    /// The queues, each with its depth, so that a parent comes after all its children.
    queues: BinaryHeap<(usize, QueueKey, NodeScope)>,
}

/// One update of the index, with the state and the policies that it reads.
struct Update<'a> {
    index: &'a mut Index,
    state: &'a State,
    policies: &'a Policies,
}

impl Index {
    /// Follows every change to the records since the last call. The policies follow them first,
    /// since ranks depend on their shares.
    pub fn update(&mut self, state: &mut State, policies: &mut Policies) {
        if state.stale(self.tier).is_empty() {
            return;
        }
        policies.follow_changes(state);
        state.drain_stale(self.tier, |state, stale| {
            Update { index: self, state, policies }.follow(stale)
        });
    }

    /// Reindexes some of those whose shares a review has changed. Returns whether that was all.
    pub fn reindex_changed_shares(&mut self, state: &mut State, policies: &mut Policies) -> bool {
        let reviewed = policies.take_reviewed(state);
        let mut update = Update { index: self, state, policies };
        for (child, partition) in reviewed {
            match child {
                Child::Queue(queue) => update.reindex_queue(queue, partition.own_scope()),
                Child::User(user) => update.reindex_user(user),
            }
        }
        !policies.is_reviewing()
    }

    /// Removes a user who is above the limit from the index, until the user is within it again.
    pub fn cap_user(
        &mut self,
        state: &State,
        policies: &Policies,
        user: UserKey,
        scope: NodeScope,
    ) {
        self.users.at_mut(user).at_mut(scope).blocked = true;
        self.pending.users.push(user);
        let mut update = Update { index: self, state, policies };
        update.add_queue(state.users[user].queue, scope);
        update.finish();
    }

    /// Continues with a leaf that may have more users to uncap, and returns whether there was one.
    pub fn uncap_more_users(&mut self, state: &State, policies: &Policies) -> bool {
        let Some(leaf) = self.to_uncap.pop_first() else { return false };
        self.pending.leaves.push(leaf);
        Update { index: self, state, policies }.finish();
        true
    }

    /// Removes a queue from the index until anything beneath it changes. That keeps the room under
    /// its maximum for its first request, which needs more.
    pub fn skip_queue_at_maximum(
        &mut self,
        state: &State,
        policies: &Policies,
        queue: QueueKey,
        scope: NodeScope,
    ) {
        self.queues.at_mut(queue).at_mut(scope).blocked = true;
        let mut update = Update { index: self, state, policies };
        for (queue, _) in state.queues.upward(queue) {
            update.reindex_queue(queue, scope);
        }
    }
}

impl Update<'_> {
    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { state: self.state, index: self.index, policies: self.policies }
    }

    fn follow(&mut self, stale: &Stale) {
        let state = self.state;
        for closed in &stale.closed_requests {
            self.remove_request(closed);
        }
        let tier = self.index.tier;
        for &slot in stale.requests.iter().filter(|&&slot| state.has_request_in(slot, tier)) {
            self.reindex_request(slot);
        }
        for changed in &stale.applications {
            let application = &state.applications[changed.key];
            self.reindex_application(changed.key);
            self.index.pending.users.push(application.user);
            // Only these scopes can have changed, however many labels the queues are asked for.
            let partitions = changed.partitions.iter();
            let charged = partitions.flat_map(|&key| state.cluster.partitions.accounted_under(key));
            let waiting = self.index.applications.at_mut(changed.key).keys();
            let mut scopes: SmallVec<[NodeScope; 4]> =
                waiting.chain(charged.map(PartitionKey::own_scope)).collect();
            scopes.sort_unstable();
            scopes.dedup();
            scopes.into_iter().for_each(|scope| self.add_queue(application.queue, scope));
        }
        let mut seen = FxHashSet::default();
        for &top in stale.subtrees.iter().filter(|&&top| state.queues.contains(top)) {
            if !seen.contains(&top) {
                let queues = state.queues.downward(top).into_iter();
                queues
                    .filter(|&queue| seen.insert(queue))
                    .for_each(|queue| self.follow_limits(queue));
            }
        }
        self.finish();
    }

    /// Follows a change of a queue's limits, or of the cluster's size.
    fn follow_limits(&mut self, key: QueueKey) {
        let state = self.state;
        let Queue { spec, accounts, leaf, .. } = &state.queues[key];
        // Only dominant shares and the limit on reservations move with the cluster's size.
        let has_reservations = accounts.iter().any(|(partition, account)| {
            partition.tier() == self.index.tier && !account.reserved.is_zero()
        });
        if has_reservations
            || spec.ordering.is_policy()
            || matches!(spec.ordering, Ordering::Drf { .. })
        {
            state.applications_of(key).for_each(|app| self.reindex_application(app));
            self.index.pending.users.extend(leaf.users.values());
        }
        // The capped users may be out of order now. Those who are still above the limit are capped
        // again when they are next chosen.
        for (user, scope) in self.index.capped_users.take(key).all() {
            self.index.users.at_mut(user).at_mut(scope).blocked = false;
            self.index.pending.users.push(user);
        }
        for scope in self.index.queues.at_mut(key).keys() {
            self.add_queue(key, scope);
        }
    }

    fn add_queue(&mut self, queue: QueueKey, scope: NodeScope) {
        let depth = self.state.queues.upward(queue).count();
        self.index.pending.queues.push((depth, queue, scope));
    }

    /// Reindexes the pending users, and then the pending queues and all above them. Any of those
    /// may be free of the limit that stalled it.
    fn finish(&mut self) {
        let mut users = take(&mut self.index.pending.users);
        let mut leaves = take(&mut self.index.pending.leaves);
        users.sort_unstable();
        users.dedup();
        for user in users.drain(..) {
            self.reindex_user(user);
            leaves.push(self.state.users[user].queue);
        }
        leaves.sort_unstable();
        leaves.dedup();
        leaves.drain(..).for_each(|leaf| self.uncap_users(leaf));
        self.index.pending.users = users;
        self.index.pending.leaves = leaves;

        let mut last = None;
        while let Some(next @ (depth, queue, scope)) = self.index.pending.queues.pop() {
            let scopes = self.index.queues.at_mut(queue);
            if last.replace(next) == Some(next) {
                continue;
            }
            if scopes.get(scope).is_some() {
                scopes.at_mut(scope).blocked = false;
                self.reindex_queue(queue, scope);
            }
            if let Some(parent) = self.state.queues[queue].parent {
                self.index.pending.queues.push((depth - 1, parent, scope));
            }
        }
    }

    fn remove_request(&mut self, closed: &ClosedRequest) {
        let scopes = self.index.applications.at_mut(closed.application);
        for scope in [closed.partition.own_scope(), NodeScope::borrowing(closed.partition.tier())] {
            if scopes.get(scope).is_some() {
                work::count(1);
                scopes.at_mut(scope).members.reindex(closed.slot, Some(closed.scheduler_key), None);
            }
        }
    }

    fn reindex_request(&mut self, slot: RequestSlot) {
        let request = &self.state.requests[slot];
        let mut borrows = false;
        for scope in self.state.cluster.partitions.scopes_of(request.partition) {
            work::count(1);
            borrows |= scope.borrows();
            let wanted = self.snapshot().wanted_by_request(request, scope);
            let position = (!wanted.is_empty()).then_some((request.scheduler_key, wanted));
            let level = self.index.applications.at_mut(request.application).at_mut(scope);
            level.members.reindex(slot, Some(request.scheduler_key), position);
        }
        // The last non-exclusive label may have been removed.
        let borrowing = NodeScope::borrowing(request.tier());
        let scopes = self.index.applications.at_mut(request.application);
        if !borrows && scopes.get(borrowing).is_some() {
            scopes.at_mut(borrowing).members.reindex(slot, Some(request.scheduler_key), None);
        }
    }

    fn reindex_application(&mut self, app: AppKey) {
        let user = self.state.applications[app].user;
        for scope in self.index.applications.at_mut(app).keys() {
            work::count(1);
            let position = self.snapshot().application_position(app, scope);
            let indexed_as = self.index.applications.at_mut(app).at_mut(scope).move_to(&position);
            self.index.users.at_mut(user).at_mut(scope).members.reindex(app, indexed_as, position);
        }
    }

    fn reindex_user(&mut self, user: UserKey) {
        let leaf = self.state.users[user].queue;
        for scope in self.index.users.at_mut(user).keys() {
            work::count(1);
            if self.index.users.at_mut(user).at_mut(scope).blocked {
                self.recap_user(user, scope);
            }
            let position = self.snapshot().user_position(user, scope);
            let indexed_as = self.index.users.at_mut(user).at_mut(scope).move_to(&position);
            let members = &mut self.index.queues.at_mut(leaf).at_mut(scope).members;
            members.reindex(Child::User(user), indexed_as, position);
        }
    }

    fn reindex_queue(&mut self, queue: QueueKey, scope: NodeScope) {
        self.index.open_scopes.insert(scope);
        let Some(parent) = self.state.queues[queue].parent else { return };
        work::count(1);
        let position = self.snapshot().queue_position(queue, &self.state.queues[parent], scope);
        let indexed_as = self.index.queues.at_mut(queue).at_mut(scope).move_to(&position);
        let members = &mut self.index.queues.at_mut(parent).at_mut(scope).members;
        members.reindex(Child::Queue(queue), indexed_as, position);
    }

    /// Keeps a capped user in order among the others, after a change to what the user holds.
    fn recap_user(&mut self, key: UserKey, scope: NodeScope) {
        let user = &self.state.users[key];
        let held = user.accounts.at(scope.partition()).held();
        let shares = self.state.cluster.calculator(scope.partition()).shares(held);
        self.index.capped_users.at_mut(user.queue).insert(key, user, scope, shares);
    }

    /// Returns to the index the users who are no longer above the limit.
    fn uncap_users(&mut self, leaf: QueueKey) {
        let state = self.state;
        let Some(capped) = self.index.capped_users.get(leaf).filter(|capped| !capped.is_empty())
        else {
            return;
        };
        let is_crowd = capped.len() > MOST_UNCAPPED_TOGETHER;
        let most = if is_crowd { 2 } else { MOST_UNCAPPED_TOGETHER };
        let mut freed = Vec::new();
        for (scope, users) in capped.groups() {
            work::count(1);
            let limit = limits::user_limit(state, &state.queues[leaf], scope);
            let is_within = |&user: &UserKey| {
                let check =
                    |limit| limits::check_user_against(state, &state.users[user], scope, &limit);
                limit.is_none_or(|limit| check(limit).is_ok())
            };
            freed.extend(users.take(most).take_while(is_within).map(|user| (user, scope)));
        }
        if is_crowd && !freed.is_empty() {
            self.index.to_uncap.insert(leaf);
        }
        for (user, scope) in freed {
            self.index.capped_users.at_mut(leaf).remove(user, scope);
            self.index.users.at_mut(user).at_mut(scope).blocked = false;
            self.reindex_user(user);
            self.add_queue(leaf, scope);
        }
    }
}
