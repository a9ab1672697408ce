//! What everybody in one partition will be using once the planned evictions are done.

use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_records::{ContainerId, Resources};

use crate::Scheduler;
use crate::books::{AppKey, Container, NodeKey, PartitionKey, QueueKey, UserKey};
use crate::measure::Measure;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Application(AppKey),
    User(UserKey),
    Queue(QueueKey),
    Node(NodeKey),
}

pub(super) struct Outlook<'a> {
    pub books: &'a Scheduler,
    pub partition: PartitionKey,
    pub measure: Measure,
    gains: FxHashMap<Holder, Resources>,
    losses: FxHashMap<Holder, Resources>,
    doomed: FxHashSet<ContainerId>,
}

impl<'a> Outlook<'a> {
    pub fn new(books: &'a Scheduler, partition: PartitionKey) -> Self {
        let (gains, losses, doomed) = Default::default();
        Outlook {
            books,
            partition,
            measure: books.cluster.measure(partition),
            gains,
            losses,
            doomed,
        }
    }

    /// In the resources that the calculator counts.
    pub fn used(&self, holder: Holder) -> Resources {
        let (books, partition) = (self.books, self.partition);
        let now = match holder {
            Holder::Application(key) => books.applications[key].accounts.at(partition).used,
            Holder::User(key) => books.users[key].accounts.at(partition).used,
            Holder::Queue(key) => books.queues[key].accounts.at(partition).used,
            Holder::Node(key) => books.cluster.nodes[key].used,
        };
        let gain = self.gains.get(&holder).copied().unwrap_or_default();
        self.measure.counted(now + gain - self.loss(holder))
    }

    pub fn room_on(&self, node: NodeKey) -> Resources {
        self.books.cluster.nodes[node].capacity - self.used(Holder::Node(node))
    }

    pub fn loss(&self, holder: Holder) -> Resources {
        self.losses.get(&holder).copied().unwrap_or_default()
    }

    pub fn is_doomed(&self, container: &Container) -> bool {
        self.doomed.contains(&container.id())
    }

    pub fn grant(&mut self, app: AppKey, node: NodeKey, size: Resources) {
        holders(self.books, app, node)
            .for_each(|holder| *self.gains.entry(holder).or_default() += size);
    }

    pub fn doom(&mut self, container: &Container) {
        self.doomed.insert(container.id());
        for holder in holders(self.books, container.application(), container.node) {
            *self.losses.entry(holder).or_default() += container.size();
        }
    }

    pub fn spare(&mut self, container: &Container) {
        self.doomed.remove(&container.id());
        for holder in holders(self.books, container.application(), container.node) {
            *self.losses.entry(holder).or_default() -= container.size();
        }
    }

    /// What a container of `size` would still lack: on `node`, and under each maximum above it.
    pub fn shortfall(&self, app: AppKey, node: NodeKey, size: Resources) -> Resources {
        let lack = |holder, limit: Resources| {
            let lack = self.used(holder) + size - limit;
            lack.zip_with(size, |lack, wanted| if wanted > 0 { lack } else { 0 })
        };
        let queues = self.books.queues.upward(self.books.applications[app].queue);
        let in_queues = queues
            .map(|(key, queue)| lack(Holder::Queue(key), queue.limits.at(self.partition).maximum));
        lack(Holder::Node(node), self.books.cluster.nodes[node].capacity) + in_queues.sum()
    }
}

fn holders(books: &Scheduler, app: AppKey, node: NodeKey) -> impl Iterator<Item = Holder> {
    let application = &books.applications[app];
    let queues = books.queues.upward(application.queue).map(|(key, _)| Holder::Queue(key));
    queues.chain([Holder::Application(app), Holder::User(application.user), Holder::Node(node)])
}
