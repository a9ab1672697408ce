//! The tree of queues.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::{Bound, Index, IndexMut};
use std::sync::Arc;

use spinnery_conf::queues::{FoundQueue, NotFound, QueueLookup, QueueRole, QueueSpec, QueueState};
use spinnery_records::{Resources, Tier, Timestamp};

use super::{
    Account, AskingUsersUsage, ByTier, ContainerTier, PartitionKey, QueueCounts, User, UserKey,
};
use crate::collections::{Arena, Table, key};

key! {
    /// The key of a [`Queue`].
    QueueKey
}

key! {
    /// The key of what the policies keep for one queue or user in one partition.
    TenantKey
}

/// A tenant, with the tier whose policies keep it.
pub(crate) type TenantOfTier = (ContainerTier, TenantKey);

/// All queues, with their indexes by path and by short name.
pub(crate) struct QueueTree {
    queues: Arena<QueueKey, Queue>,
    by_path: BTreeMap<Arc<str>, QueueKey>,
    by_name: BTreeMap<String, BTreeSet<QueueKey>>,
    pub root: QueueKey,
}

/// One parent or leaf queue, with its settings, limits and totals.
pub(crate) struct Queue {
    pub key: QueueKey,
    pub path: Arc<str>,
    pub parent: Option<QueueKey>,
    pub children: Vec<QueueKey>,
    /// Its settings, without their `children`.
    pub spec: QueueSpec,
    /// Its own tier, or the one that it inherits.
    pub tier: Tier,
    pub is_parent: bool,
    /// Whether it was created on demand from a template.
    pub is_automatic: bool,
    pub creation_order: u64,
    pub limits: Table<PartitionKey, Limits>,
    pub accounts: Table<PartitionKey, Account>,
    pub tenants: Table<PartitionKey, Option<TenantKey>>,
    /// How many applications are in it or beneath it.
    pub applications: u32,
    /// How many of those count as running.
    pub running: u32,
    /// How many of the running ones are in the best-effort tier.
    pub running_best_effort: u32,
    /// When an automatic queue is removed, if it stays empty.
    pub expires_at: Option<Timestamp>,
    pub leaf: Leaf,
    pub counts: QueueCounts,
}

/// The part of a [`Queue`] that only a leaf uses: its users, and the totals over them.
#[derive(Default)]
pub(crate) struct Leaf {
    pub users: BTreeMap<Arc<str>, UserKey>,
    /// How many users [compete for ApplicationMasters (AMs)](User::competes_for_ams).
    pub competitors: u32,
    /// The sum of the asking users' weights, in millionths.
    pub asking_weight: ByTier<u64>,
    /// What those users hold.
    pub asking_users_usage: Table<PartitionKey, AskingUsersUsage>,
    pub ams: Table<PartitionKey, Resources>,
    /// When the queue last went from empty to having an application, as a number in creation order.
    pub busy_since: u64,
}

impl Table<PartitionKey, Option<TenantKey>> {
    /// A queue's or a user's tenants, in all partitions.
    pub fn of_all_tiers(&self) -> impl Iterator<Item = TenantOfTier> {
        self.iter().filter_map(|(partition, &tenant)| Some((partition.tier(), tenant?)))
    }
}

impl Leaf {
    /// Follows a change to `user`, who `competed` for AMs before it or did not.
    pub fn recount_competitor(&mut self, competed: bool, user: &User) {
        self.competitors += u32::from(user.competes_for_ams());
        self.competitors -= u32::from(competed);
    }
}

/// Something that a queue orders: a child queue of a parent, or a user of a leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Child {
    Queue(QueueKey),
    User(UserKey),
}

/// A queue's settings in one partition, worked out for the partition's present size.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub maximum: Resources,
    /// Capacity's effective capacity, or Fair's instantaneous share.
    pub guarantee: Resources,
    /// Fair's `minResources`.
    pub minimum: Resources,
    /// Fair's share if every queue were busy.
    pub steady_share: Resources,
    pub weight: f32,
    /// Capacity's guarantee as a fraction of the partition.
    pub guarantee_fraction: f32,
    pub maximum_fraction: f32,
    /// Whether Capacity's guarantee was given as an amount.
    pub is_absolute: bool,
}

impl Limits {
    /// The minimum that is served before MRYARN, QKnober and FLEX have a say. They treat any other
    /// capacity only as a weight.
    pub fn configured_minimum(&self) -> Resources {
        if self.is_absolute { self.guarantee } else { self.minimum }
    }
}

impl Queue {
    fn new(
        key: QueueKey,
        path: Arc<str>,
        parent: Option<QueueKey>,
        spec: &QueueSpec,
        creation_order: u64,
    ) -> Self {
        Queue {
            key,
            path,
            parent,
            children: Vec::new(),
            spec: childless(spec),
            tier: Tier::Guaranteed,
            is_parent: spec.is_parent(),
            is_automatic: false,
            creation_order,
            limits: Table::default(),
            accounts: Table::default(),
            tenants: Table::default(),
            applications: 0,
            running: 0,
            running_best_effort: 0,
            expires_at: None,
            leaf: Leaf::default(),
            counts: QueueCounts::default(),
        }
    }

    /// Whether an application in it or beneath it runs that may have guaranteed containers besides
    /// its ApplicationMaster's.
    pub fn runs_guaranteed_work(&self) -> bool {
        self.running > self.running_best_effort
    }

    /// Gives the queue new settings, under the name it has.
    pub fn set_spec(&mut self, spec: &QueueSpec) {
        let name = std::mem::take(&mut self.spec.name);
        self.spec = childless(spec);
        self.spec.name = name;
    }

    pub fn user_weight(&self, user: &str) -> f32 {
        let limits = self.spec.user_limits.as_ref();
        limits.and_then(|limits| limits.weights.get(user).copied()).unwrap_or(1.0)
    }
}

fn childless(spec: &QueueSpec) -> QueueSpec {
    QueueSpec { children: Vec::new(), ..spec.clone() }
}

impl QueueTree {
    /// A tree of the root alone.
    pub fn new(root: &QueueSpec) -> Self {
        let mut queues = Arena::default();
        let path: Arc<str> = root.name.as_str().into();
        let key = queues.insert(Queue {
            is_parent: true,
            ..Queue::new(queues.next_key(), path.clone(), None, root, 0)
        });
        QueueTree { queues, by_path: [(path, key)].into(), by_name: BTreeMap::new(), root: key }
    }

    pub fn add(
        &mut self,
        parent: QueueKey,
        name: &str,
        spec: &QueueSpec,
        creation_order: u64,
    ) -> QueueKey {
        let path: Arc<str> = format!("{}.{name}", self[parent].path).into();
        let mut queue =
            Queue::new(self.queues.next_key(), path.clone(), Some(parent), spec, creation_order);
        name.clone_into(&mut queue.spec.name);
        let key = self.queues.insert(queue);
        self.by_path.insert(path, key);
        self.by_name.entry(name.to_owned()).or_default().insert(key);
        self[parent].children.push(key);
        key
    }

    /// Removes a queue that has no children.
    pub fn remove(&mut self, key: QueueKey) {
        let Queue { path, parent, spec, .. } = self.queues.remove(key);
        self.by_path.remove(&path);
        if self.by_name.get_mut(&spec.name).is_some_and(|all| all.remove(&key) && all.is_empty()) {
            self.by_name.remove(&spec.name);
        }
        if let Some(parent) = parent {
            self[parent].children.retain(|&child| child != key);
        }
    }

    pub fn len(&self) -> usize {
        self.queues.len()
    }

    pub fn contains(&self, key: QueueKey) -> bool {
        self.queues.contains(key)
    }

    pub fn at_path(&self, path: &str) -> Option<QueueKey> {
        self.by_path.get(path).copied()
    }

    /// The paths that come after `path`, in order.
    pub fn paths_after(&self, path: Option<&str>) -> impl Iterator<Item = &Arc<str>> {
        let start = path.map_or(Bound::Unbounded, Bound::Excluded);
        self.by_path.range::<str, _>((start, Bound::Unbounded)).map(|(path, _)| path)
    }

    pub fn child(&self, parent: QueueKey, name: &str) -> Option<QueueKey> {
        self.at_path(&format!("{}.{name}", self[parent].path))
    }

    /// The queue with this full path, or the only one with this short name.
    pub fn named(&self, name: &str) -> Result<QueueKey, NotFound> {
        match (self.at_path(name), self.by_name.get(name)) {
            (Some(key), _) => Ok(key),
            (None, Some(all)) if all.len() > 1 => Err(NotFound::Ambiguous),
            (None, all) => all.and_then(|all| all.first().copied()).ok_or(NotFound::Missing),
        }
    }

    /// The queue, its parent, and so on to the root.
    pub fn upward(&self, key: QueueKey) -> impl Iterator<Item = (QueueKey, &Queue)> {
        std::iter::successors(Some(key), |&key| self[key].parent).map(|key| (key, &self[key]))
    }

    pub fn for_each_upward(&mut self, key: QueueKey, mut change: impl FnMut(&mut Queue)) {
        let mut next = Some(key);
        while let Some(key) = next {
            change(&mut self[key]);
            next = self[key].parent;
        }
    }

    /// The queue and all beneath it, each before its children.
    pub fn downward(&self, key: QueueKey) -> Vec<QueueKey> {
        let mut order = Vec::new();
        let mut stack = vec![key];
        while let Some(key) = stack.pop() {
            order.push(key);
            stack.extend(self[key].children.iter().rev());
        }
        order
    }

    pub fn all(&self) -> Vec<QueueKey> {
        self.downward(self.root)
    }
}

impl Index<QueueKey> for QueueTree {
    type Output = Queue;

    fn index(&self, key: QueueKey) -> &Queue {
        &self.queues[key]
    }
}

impl IndexMut<QueueKey> for QueueTree {
    fn index_mut(&mut self, key: QueueKey) -> &mut Queue {
        &mut self.queues[key]
    }
}

impl QueueLookup for QueueTree {
    fn find(&self, name: &str) -> Result<FoundQueue<'_>, NotFound> {
        let queue = &self[self.named(name)?];
        let role = QueueRole::of(&queue.spec, queue.is_parent);
        Ok(FoundQueue { path: &queue.path, role, is_declared: !queue.is_automatic })
    }
}

/// Whether a queue accepts applications. It prints as Hadoop's `QueueState` does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueStatus {
    Running,
    /// Stopped, with applications left.
    Draining,
    Stopped,
}

impl fmt::Display for QueueStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            QueueStatus::Running => "RUNNING",
            QueueStatus::Draining => "DRAINING",
            QueueStatus::Stopped => "STOPPED",
        })
    }
}

impl Queue {
    pub(crate) fn status(&self) -> QueueStatus {
        match (self.spec.state, self.applications) {
            (QueueState::Running, _) => QueueStatus::Running,
            (QueueState::Stopped, 0) => QueueStatus::Stopped,
            (QueueState::Stopped, _) => QueueStatus::Draining,
        }
    }
}
