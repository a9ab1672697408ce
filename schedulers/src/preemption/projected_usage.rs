//! The usage that one partition will have once the planned evictions are done.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spinnery_records::{ContainerId, Resources};

use super::{Inputs, Preemptions};
use crate::calculator::ResourceCalculator;
use crate::policies::Ranker;
use crate::state::{AppKey, Container, NodeKey, PartitionKey, QueueKey, State, UserKey};
use crate::work;

/// Something whose usage an eviction changes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum UsageOwner {
    Application(AppKey),
    User(UserKey),
    Queue(QueueKey),
    Node(NodeKey),
}

/// A view of the state with the planned changes applied: victims are gone, and the requests that
/// they are evicted for have their containers.
pub(super) struct ProjectedUsage<'a> {
    pub state: &'a State,
    pub ranker: Ranker<'a>,
    pub preemptions: &'a Preemptions,
    pub partition: PartitionKey,
    pub calculator: ResourceCalculator,
    changes: &'a mut PlannedChanges,
}

/// The gains and losses that a round has planned in one partition, and that have yet to happen.
#[derive(Default)]
pub(super) struct PlannedChanges {
    gains: FxHashMap<UsageOwner, Resources>,
    losses: FxHashMap<UsageOwner, Resources>,
    /// The victims. This is not a hash table, whose rehashing would stall one call of `schedule`.
    victims: BTreeMap<ContainerId, UsageChange>,
}

/// One container that is to be granted or killed. It lists every owner that it was counted for, so
/// that it can be undone exactly even if the application has moved or ended.
pub(super) struct UsageChange {
    owners: SmallVec<[UsageOwner; 6]>,
    size: Resources,
}

impl PlannedChanges {
    pub fn revoke(&mut self, gain: &UsageChange) {
        gain.subtract_from(&mut self.gains);
    }

    pub fn unmark_victim(&mut self, container: ContainerId) {
        if let Some(loss) = self.victims.remove(&container) {
            loss.subtract_from(&mut self.losses);
        }
    }
}

impl UsageChange {
    fn new(state: &State, app: AppKey, node: NodeKey, size: Resources) -> Self {
        let application = &state.applications[app];
        let queues = state.queues.upward(application.queue).map(|(key, _)| UsageOwner::Queue(key));
        let others = [
            UsageOwner::Application(app),
            UsageOwner::User(application.user),
            UsageOwner::Node(node),
        ];
        UsageChange { owners: queues.chain(others).collect(), size }
    }

    fn add_to(&self, totals: &mut FxHashMap<UsageOwner, Resources>) {
        work::count(self.owners.len() / 2);
        self.owners.iter().for_each(|&owner| *totals.entry(owner).or_default() += self.size);
    }

    fn subtract_from(&self, totals: &mut FxHashMap<UsageOwner, Resources>) {
        work::count(self.owners.len() / 2);
        self.owners.iter().for_each(|&owner| *totals.entry(owner).or_default() -= self.size);
    }
}

impl<'a> ProjectedUsage<'a> {
    pub fn new(
        inputs: Inputs<'a>,
        partition: PartitionKey,
        changes: &'a mut PlannedChanges,
    ) -> Self {
        let Inputs { state, ranker, preemptions } = inputs;
        ProjectedUsage {
            state,
            ranker,
            preemptions,
            partition,
            calculator: state.cluster.calculator(partition),
            changes,
        }
    }

    /// An owner's projected usage, in the resources that the calculator counts.
    pub fn used(&self, owner: UsageOwner) -> Resources {
        let state = self.state;
        let partition = self.partition;
        let now = match owner {
            UsageOwner::Application(key) => state.applications[key].accounts.at(partition).used,
            UsageOwner::User(key) => state.users[key].accounts.at(partition).used,
            UsageOwner::Queue(key) => state.queues[key].accounts.at(partition).used,
            UsageOwner::Node(key) => state.cluster.nodes[key].load(partition.tier()).used,
        };
        let gain = self.changes.gains.get(&owner).copied().unwrap_or_default();
        self.calculator.only_counted_types(now + gain - self.loss(owner))
    }

    pub fn room_on(&self, node: NodeKey) -> Resources {
        self.state.cluster.nodes[node].load(self.partition.tier()).capacity
            - self.used(UsageOwner::Node(node))
    }

    pub fn loss(&self, owner: UsageOwner) -> Resources {
        self.changes.losses.get(&owner).copied().unwrap_or_default()
    }

    pub fn is_victim(&self, container: &Container) -> bool {
        self.changes.victims.contains_key(&container.id)
    }

    pub fn grant(&mut self, app: AppKey, node: NodeKey, size: Resources) -> UsageChange {
        let gain = UsageChange::new(self.state, app, node, size);
        gain.add_to(&mut self.changes.gains);
        gain
    }

    pub fn mark_victim(&mut self, container: &Container) {
        let loss =
            UsageChange::new(self.state, container.application, container.node, container.size);
        loss.add_to(&mut self.changes.losses);
        self.changes.victims.insert(container.id, loss);
    }

    pub fn unmark_victim(&mut self, container: &Container) {
        self.changes.unmark_victim(container.id);
    }

    /// What a container of `size` would still lack: on `node`, and under each maximum above it.
    pub fn shortfall(&self, app: AppKey, node: NodeKey, size: Resources) -> Resources {
        work::count(2);
        let lack = |owner, limit: Resources| {
            let lack = self.used(owner) + size - limit;
            lack.zip_with(size, |lack, wanted| if wanted > 0 { lack } else { 0 })
        };
        let queues = self.state.queues.upward(self.state.applications[app].queue);
        let in_queues = queues.map(|(key, queue)| {
            lack(UsageOwner::Queue(key), queue.limits.at(self.partition).maximum)
        });
        lack(
            UsageOwner::Node(node),
            self.state.cluster.nodes[node].load(self.partition.tier()).capacity,
        ) + in_queues.sum()
    }
}
