//! The scheduler's state, as far as the policies read it.

use spinnery_conf::queues::{Ordering, QueuePlan};
use spinnery_records::{MAX_RESOURCE_TYPES, Resources, Timestamp};

use super::tenants::TenantName;
use crate::collections::Arena;
use crate::orderings::Rank;
use crate::state::{
    Account, AppKey, Application, Child, Cluster, NodeScope, PartitionKey, QueueKey, QueueTree,
    State, TenantKey, User, UserKey,
};
use crate::work;

/// A read-only view of the records that the policies need.
#[derive(Clone, Copy)]
pub(crate) struct StateView<'a> {
    pub(super) now: Timestamp,
    pub(super) plan: &'a QueuePlan,
    pub(super) cluster: &'a Cluster,
    pub(super) queues: &'a QueueTree,
    pub(super) users: &'a Arena<UserKey, User>,
    pub(super) applications: &'a Arena<AppKey, Application>,
}

/// The part of the index that the policies read. It is a trait because the index in turn depends on
/// the policies.
pub(crate) trait ServiceOrder {
    /// The rank of a queue's first child.
    fn first_rank(&self, queue: QueueKey, scope: NodeScope) -> Option<Rank>;

    /// The application beneath `child` that is served first.
    fn first_application(&self, child: Child, scope: NodeScope) -> Option<AppKey>;
}

/// One step on the path from a user to the root: a user or a queue, and the queue that ranks it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PathStep {
    pub child: Child,
    pub parent: QueueKey,
}

impl<'a> StateView<'a> {
    pub(super) fn of(state: &'a State) -> Self {
        StateView {
            now: state.now,
            plan: &state.plan,
            cluster: &state.cluster,
            queues: &state.queues,
            users: &state.users,
            applications: &state.applications,
        }
    }

    pub fn account_of(&self, child: Child, partition: PartitionKey) -> Account {
        match child {
            Child::Queue(queue) => self.queues[queue].accounts.at(partition),
            Child::User(user) => self.users[user].accounts.at(partition),
        }
    }

    /// Whether a child holds or asks for anything.
    pub(super) fn is_busy(&self, child: Child, partition: PartitionKey) -> bool {
        let account = match child {
            Child::Queue(queue) => self.queues[queue].accounts.get(partition),
            Child::User(user) => self.users[user].accounts.get(partition),
        };
        account.is_some_and(|account| !account.used.is_zero() || !account.pending.is_zero())
    }

    pub(super) fn tenant_key(&self, child: Child, partition: PartitionKey) -> Option<TenantKey> {
        match child {
            Child::Queue(queue) => self.queues[queue].tenants.at(partition),
            Child::User(user) => self.users[user].tenants.at(partition),
        }
    }

    pub(super) fn name_of(&self, child: Child, partition: PartitionKey) -> TenantName {
        let (queue, user) = match child {
            Child::Queue(queue) => (queue, None),
            Child::User(user) => (self.users[user].queue, Some(self.users[user].name.clone())),
        };
        let label = self.cluster.partitions[partition].label.clone();
        TenantName { queue: self.queues[queue].path.clone(), label, user }
    }

    /// The queue whose ordering ranks `child`.
    pub(super) fn parent_of(&self, child: Child) -> Option<QueueKey> {
        match child {
            Child::Queue(queue) => self.queues[queue].parent,
            Child::User(user) => Some(self.users[user].queue),
        }
    }

    /// The ordering that ranks `child`. For the root it is the root's own.
    pub(super) fn ordering_over(&self, child: Child) -> &'a Ordering {
        &self.queues[self.parent_of(child).unwrap_or(self.queues.root)].spec.ordering
    }

    /// A user, the user's leaf and so on upward, each with the queue that ranks it.
    pub fn path_to_root(&self, user: UserKey) -> impl Iterator<Item = PathStep> + use<'a> {
        let queues = self.queues;
        let first = PathStep { child: Child::User(user), parent: self.users[user].queue };
        std::iter::successors(Some(first), move |step| {
            Some(PathStep { child: Child::Queue(step.parent), parent: queues[step.parent].parent? })
        })
    }

    pub(super) fn applications_beneath(&self, child: Child) -> Vec<AppKey> {
        let of_user = |user: UserKey| {
            let applications = &self.users[user].applications;
            work::count(applications.len());
            applications.iter().copied()
        };
        match child {
            Child::User(user) => of_user(user).collect(),
            Child::Queue(top) => {
                let queues = self.queues.downward(top).into_iter();
                let users = queues.flat_map(|queue| self.queues[queue].leaf.users.values());
                users.copied().flat_map(of_user).collect()
            }
        }
    }

    /// The fraction of a queue's configured minimum that `held` is, or `None` if it has reached
    /// that.
    pub fn part_of_minimum(
        &self,
        child: Child,
        partition: PartitionKey,
        held: Resources,
    ) -> Option<f64> {
        let Child::Queue(queue) = child else { return None };
        let minimum = self.queues[queue].limits.get(partition)?.configured_minimum();
        if minimum.is_zero() {
            return None;
        }
        let minimum = self.cluster.calculator(partition).only_counted_types(minimum);
        let kinds = (0..MAX_RESOURCE_TYPES).filter(|&kind| minimum[kind] > 0);
        let parts = kinds.map(|kind| held[kind] as f64 / minimum[kind] as f64);
        parts.reduce(f64::max).filter(|&part| part < 1.0)
    }
}
