//! The index of everything that waits for a container, in the order in which it is served.
//!
//! It is a tree of ordered indexes: requests in their application, applications under their user,
//! users in their leaf, and queues in their parent. There is one such tree for each [`NodeScope`].
//! Each entry shows which container shapes are wanted beneath it and allowed by its limits, and
//! each partition shows which shapes its nodes have room for. A placement walks down that tree once
//! and reindexes one path on the way back up, so its cost grows only with the logarithm of the
//! cluster's size.
//!
//! Nothing outside this module moves an entry. A change to the records marks what it touched as
//! [`Stale`](crate::state::Stale), and [`Index::update`] follows all marks in one pass. Between two
//! calls of `schedule` the index may be behind, but it names no application, user or queue that is
//! gone.

mod capped_users;
mod invariants;
mod ordered_index;
mod snapshot;
mod update;

use std::collections::BTreeSet;

use capped_users::CappedUsers;
pub(crate) use ordered_index::Entry;
use ordered_index::OrderedIndex;
pub(crate) use snapshot::{Snapshot, application_rank, is_large_enough_to_reserve};

use crate::collections::{SideTable, Table};
use crate::orderings::Rank;
use crate::policies::ServiceOrder;
use crate::state::{
    ActionSet, AppKey, Child, ContainerTier, NodeScope, QueueKey, RequestSlot, SchedulerRequestKey,
    UserKey,
};

/// The ordered indexes of all applications, users and queues, in one tier.
#[derive(Default)]
pub(crate) struct Index {
    tier: ContainerTier,
    applications: SideTable<AppKey, Table<NodeScope, Level<SchedulerRequestKey, RequestSlot>>>,
    users: SideTable<UserKey, Table<NodeScope, Level<Rank, AppKey>>>,
    queues: SideTable<QueueKey, Table<NodeScope, Level<Rank, Child>>>,
    capped_users: SideTable<QueueKey, CappedUsers>,
    /// The scopes in which something has changed since a walk last found no request to serve.
    open_scopes: BTreeSet<NodeScope>,
    /// Leaves in which more users may be back within their limit.
    to_uncap: BTreeSet<QueueKey>,
    /// The work list of an update. It is empty in between, and kept for its allocations.
    pending: update::Pending,
}

/// One application's, user's or queue's part of the index in one scope: its members in order, and
/// its own key in the level above.
struct Level<K, M> {
    members: OrderedIndex<K, M>,
    /// The owner's key in the ordered index above, while it is in it.
    indexed_as: Option<Rank>,
    /// A limit was found to stop every member, so the owner stays out of the ordered index above.
    blocked: bool,
}

impl<K, M> Level<K, M> {
    /// Notes the owner's new position in the ordered index above, and returns the key it had there.
    fn move_to(&mut self, position: &Option<(Rank, ActionSet)>) -> Option<Rank> {
        std::mem::replace(&mut self.indexed_as, position.as_ref().map(|(rank, _)| *rank))
    }
}

impl<K, M> Default for Level<K, M> {
    fn default() -> Self {
        Level { members: OrderedIndex::default(), indexed_as: None, blocked: false }
    }
}

impl Index {
    pub fn new(tier: ContainerTier) -> Self {
        Index { tier, ..Index::default() }
    }

    pub fn tier(&self) -> ContainerTier {
        self.tier
    }

    pub fn requests_of(
        &self,
        app: AppKey,
        scope: NodeScope,
    ) -> Option<&OrderedIndex<SchedulerRequestKey, RequestSlot>> {
        Some(&self.applications.get(app)?.get(scope)?.members)
    }

    pub fn applications_of(
        &self,
        user: UserKey,
        scope: NodeScope,
    ) -> Option<&OrderedIndex<Rank, AppKey>> {
        Some(&self.users.get(user)?.get(scope)?.members)
    }

    /// A parent's queues, or a leaf's users.
    pub fn children_of(
        &self,
        queue: QueueKey,
        scope: NodeScope,
    ) -> Option<&OrderedIndex<Rank, Child>> {
        Some(&self.queues.get(queue)?.get(scope)?.members)
    }

    /// See [`Index::skip_queue_at_maximum`].
    pub fn is_stalled(&self, queue: QueueKey, scope: NodeScope) -> bool {
        self.queues.get(queue).and_then(|scopes| scopes.get(scope)).is_some_and(|own| own.blocked)
    }

    /// The first scope in which there may be a request to serve.
    pub fn first_open_scope(&self) -> Option<NodeScope> {
        self.open_scopes.first().copied()
    }

    pub fn open_scope(&mut self, scope: NodeScope) {
        self.open_scopes.insert(scope);
    }

    /// Notes that a scope has no request to serve, until something changes there.
    pub fn close_scope(&mut self, scope: NodeScope) {
        self.open_scopes.remove(&scope);
    }

    /// Drops the empty ordered indexes of an application that is gone.
    pub fn forget_application(&mut self, app: AppKey) {
        self.applications.take(app);
    }

    /// Drops the empty ordered indexes of a user who has left a leaf.
    pub fn forget_user(&mut self, user: UserKey, leaf: QueueKey) {
        for scope in self.users.take(user).keys() {
            self.capped_users.at_mut(leaf).remove(user, scope);
        }
    }
}

impl ServiceOrder for Index {
    fn first_rank(&self, queue: QueueKey, scope: NodeScope) -> Option<Rank> {
        self.children_of(queue, scope)?.first_key()
    }

    fn first_application(&self, mut child: Child, scope: NodeScope) -> Option<AppKey> {
        loop {
            child = match child {
                Child::Queue(queue) => self.children_of(queue, scope)?.first()?.member,
                Child::User(user) => {
                    return Some(self.applications_of(user, scope)?.first()?.member);
                }
            };
        }
    }
}
