//! Checks the ordered indexes against the records, from the requests up to the root.
//!
//! An entry is computed from the level beneath it, which by then has been checked.

use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;

use super::{Level, OrderedIndex, Snapshot};
use crate::collections::Table;
use crate::invariants::{Check, check_equal, check_same_order};
use crate::state::{ActionSet, AppKey, Child, NodeScope, QueueKey, UserKey};

/// The entries that one owner's ordered indexes should have, by scope.
struct Expected<K, M>(BTreeMap<NodeScope, Vec<(K, M, ActionSet)>>);

impl Snapshot<'_> {
    /// Checks the levels that are up to date. The records and the policies must have passed their
    /// own checks.
    pub fn check_index(&self) -> Check {
        let state = self.state;
        if !state.stale(self.index.tier).is_empty() {
            return Ok(());
        }
        state.applications.iter().try_for_each(|(app, _)| self.check_application(app))?;
        // Ranks follow new limits and shares only at the next call of `schedule`.
        if !state.pending_work[self.index.tier].are_limits_current() || self.policies.is_reviewing()
        {
            return Ok(());
        }
        state.users.iter().try_for_each(|(user, _)| self.check_user(user))?;
        state.queues.all().into_iter().rev().try_for_each(|queue| self.check_queue(queue))
    }

    fn check_application(&self, app: AppKey) -> Check {
        let application = &self.state.applications[app];
        let mut expected = Expected(BTreeMap::new());
        for (&key, &slot) in &application.requests[self.index.tier] {
            let request = &self.state.requests[slot];
            for scope in self.state.cluster.partitions.scopes_of(request.partition) {
                expected.add(scope, slot, Some((key, self.wanted_by_request(request, scope))));
            }
        }
        expected.check(application.id, self.index.applications.get(app))
    }

    fn check_user(&self, key: UserKey) -> Check {
        let user = &self.state.users[key];
        let mut expected = Expected(BTreeMap::new());
        for &app in &user.applications {
            for scope in scopes_in_use(self.index.applications.get(app)) {
                expected.add(scope, app, self.application_position(app, scope));
            }
        }
        let path = &self.state.queues[user.queue].path;
        expected.check(format_args!("user {} in {path}", user.name), self.index.users.get(key))
    }

    fn check_queue(&self, key: QueueKey) -> Check {
        let queue = &self.state.queues[key];
        let mut expected = Expected(BTreeMap::new());
        for &child in &queue.children {
            for scope in scopes_in_use(self.index.queues.get(child)) {
                expected.add(scope, Child::Queue(child), self.queue_position(child, queue, scope));
            }
        }
        for &user in queue.leaf.users.values() {
            for scope in scopes_in_use(self.index.users.get(user)) {
                expected.add(scope, Child::User(user), self.user_position(user, scope));
            }
        }
        expected.check(&queue.path, self.index.queues.get(key))
    }
}

/// The scopes in which an owner has members. Only there can it have an entry in the level above.
fn scopes_in_use<K: Copy + Ord, M: Copy + Hash>(
    levels: Option<&Table<NodeScope, Level<K, M>>>,
) -> impl Iterator<Item = NodeScope> {
    let levels = levels.into_iter().flat_map(Table::iter);
    levels.filter(|(_, level)| !level.members.is_empty()).map(|(scope, _)| scope)
}

impl<K: Copy + Debug + Ord, M: Copy + Debug + Hash + PartialEq> Expected<K, M> {
    fn add(&mut self, scope: NodeScope, member: M, position: Option<(K, ActionSet)>) {
        if let Some((key, wanted)) = position
            && !wanted.is_empty()
        {
            self.0.entry(scope).or_default().push((key, member, wanted));
        }
    }

    fn check(
        mut self,
        owner: impl Display,
        levels: Option<&Table<NodeScope, Level<K, M>>>,
    ) -> Check {
        for scope in scopes_in_use(levels) {
            self.0.entry(scope).or_default();
        }
        let empty = OrderedIndex::default();
        for (scope, mut expected) in self.0 {
            let level = levels.and_then(|levels| levels.get(scope));
            let members = level.map_or(&empty, |level| &level.members);
            let mut kept = Vec::new();
            for entry in members.entries() {
                let (summary, recounted) = entry.subtree_wanted_with_recount();
                check_equal(&owner, "wanted actions in the ordered index", summary, &recounted)?;
                kept.push((entry.key, entry.member, entry.wanted.clone()));
            }
            expected.sort_by_key(|&(key, ..)| key);
            check_same_order(&owner, "ordered index", &kept, &expected)?;
        }
        Ok(())
    }
}
