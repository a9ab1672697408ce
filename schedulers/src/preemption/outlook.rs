//! What everybody in one partition will be using once the planned evictions are done.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use spinnery_records::{ContainerId, Resources};

use super::{Inputs, Preemptions};
use crate::measure::Measure;
use crate::policies::Ranker;
use crate::state::{AppKey, Container, NodeKey, PartitionKey, QueueKey, State, UserKey};
use crate::work;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Application(AppKey),
    User(UserKey),
    Queue(QueueKey),
    Node(NodeKey),
}

pub(super) struct Outlook<'a> {
    pub state: &'a State,
    pub ranker: Ranker<'a>,
    pub preemptions: &'a Preemptions,
    pub partition: PartitionKey,
    pub measure: Measure,
    changes: &'a mut Changes,
}

/// What a round has planned in one partition, and has yet to happen.
#[derive(Default)]
pub(super) struct Changes {
    gains: FxHashMap<Holder, Resources>,
    losses: FxHashMap<Holder, Resources>,
    /// Not a hash table, whose growth would be one long step.
    doomed: BTreeMap<ContainerId, Transfer>,
}

/// One container that is to come or go. It names all whom it was counted for, so that it can be
/// taken back exactly, whatever has become of them.
pub(super) struct Transfer {
    holders: SmallVec<[Holder; 6]>,
    size: Resources,
}

impl Changes {
    pub fn revoke(&mut self, gain: &Transfer) {
        gain.subtract_from(&mut self.gains);
    }

    pub fn spare(&mut self, container: ContainerId) {
        if let Some(loss) = self.doomed.remove(&container) {
            loss.subtract_from(&mut self.losses);
        }
    }
}

impl Transfer {
    fn new(state: &State, app: AppKey, node: NodeKey, size: Resources) -> Self {
        let application = &state.applications[app];
        let queues = state.queues.upward(application.queue).map(|(key, _)| Holder::Queue(key));
        let others = [Holder::Application(app), Holder::User(application.user), Holder::Node(node)];
        Transfer { holders: queues.chain(others).collect(), size }
    }

    fn add_to(&self, totals: &mut FxHashMap<Holder, Resources>) {
        work::count(self.holders.len() / 2);
        self.holders.iter().for_each(|&holder| *totals.entry(holder).or_default() += self.size);
    }

    fn subtract_from(&self, totals: &mut FxHashMap<Holder, Resources>) {
        work::count(self.holders.len() / 2);
        self.holders.iter().for_each(|&holder| *totals.entry(holder).or_default() -= self.size);
    }
}

impl<'a> Outlook<'a> {
    pub fn new(inputs: Inputs<'a>, partition: PartitionKey, changes: &'a mut Changes) -> Self {
        let Inputs { state, ranker, preemptions } = inputs;
        Outlook {
            state,
            ranker,
            preemptions,
            partition,
            measure: state.cluster.measure(partition),
            changes,
        }
    }

    /// In the resources that the calculator counts.
    pub fn used(&self, holder: Holder) -> Resources {
        let state = self.state;
        let partition = self.partition;
        let now = match holder {
            Holder::Application(key) => state.applications[key].accounts.at(partition).used,
            Holder::User(key) => state.users[key].accounts.at(partition).used,
            Holder::Queue(key) => state.queues[key].accounts.at(partition).used,
            Holder::Node(key) => state.cluster.nodes[key].used,
        };
        let gain = self.changes.gains.get(&holder).copied().unwrap_or_default();
        self.measure.counted(now + gain - self.loss(holder))
    }

    pub fn room_on(&self, node: NodeKey) -> Resources {
        self.state.cluster.nodes[node].capacity - self.used(Holder::Node(node))
    }

    pub fn loss(&self, holder: Holder) -> Resources {
        self.changes.losses.get(&holder).copied().unwrap_or_default()
    }

    pub fn is_doomed(&self, container: &Container) -> bool {
        self.changes.doomed.contains_key(&container.id)
    }

    pub fn grant(&mut self, app: AppKey, node: NodeKey, size: Resources) -> Transfer {
        let gain = Transfer::new(self.state, app, node, size);
        gain.add_to(&mut self.changes.gains);
        gain
    }

    pub fn doom(&mut self, container: &Container) {
        let loss = Transfer::new(self.state, container.application, container.node, container.size);
        loss.add_to(&mut self.changes.losses);
        self.changes.doomed.insert(container.id, loss);
    }

    pub fn spare(&mut self, container: &Container) {
        self.changes.spare(container.id);
    }

    /// What a container of `size` would still lack: on `node`, and under each maximum above it.
    pub fn shortfall(&self, app: AppKey, node: NodeKey, size: Resources) -> Resources {
        work::count(2);
        let lack = |holder, limit: Resources| {
            let lack = self.used(holder) + size - limit;
            lack.zip_with(size, |lack, wanted| if wanted > 0 { lack } else { 0 })
        };
        let queues = self.state.queues.upward(self.state.applications[app].queue);
        let in_queues = queues
            .map(|(key, queue)| lack(Holder::Queue(key), queue.limits.at(self.partition).maximum));
        lack(Holder::Node(node), self.state.cluster.nodes[node].capacity) + in_queues.sum()
    }
}
