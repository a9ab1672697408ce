//! Tenants are known by name, so that a ledger outlasts its queue or its user's last application.

use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::Candidate;
use spinnery_records::Timestamp;

use super::guard::Guard;
use super::ledger::Ledger;
use super::{Policies, Portion, Usage, history};
use crate::Scheduler;
use crate::books::{Account, AppKey, Child, PartitionKey, Queue, QueueKey, UserKey};
use crate::collections::{Key, Table, key};
use crate::measure::Measure;

key!(TenantKey);

/// Beyond this many ledgers of queues and users that are gone, the oldest are forgotten.
const MAX_DEPARTED: usize = 100_000;
/// By then less than a thousandth of a ledger is left.
const HALF_LIVES_KEPT: u32 = 10;
/// Goes after every name, until a review gives a newcomer its place.
const UNSORTED: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TenantName {
    pub queue: Arc<str>,
    pub label: Arc<str>,
    pub user: Option<Arc<str>>,
}

/// A queue, or a user in a leaf, in one partition.
#[derive(Default)]
pub(crate) struct Tenant {
    /// None while no such queue or user exists.
    pub(super) holder: Option<(Child, PartitionKey)>,
    pub(super) last_held: Timestamp,
    pub ledger: Ledger,
    pub(super) is_touched: bool,
    pub(super) guard: Guard,

    /// The number of the review that the rest is from.
    pub(super) review: u64,
    /// The ledger as it was then, so that siblings are compared at one time.
    pub seen: Usage,
    pub weight: f64,
    /// The dominant shares that it would have if nothing were shared, and under DRF.
    pub partition: f64,
    pub fluid_share: f64,
    /// Its demand, if limits cut that short.
    pub(super) ceiling: Option<Portion>,
    /// Its place among its siblings' names.
    pub(super) order: u32,
    /// Whether several of its children have demand.
    pub(super) has_rivals: bool,
    /// What FLEX runs in it.
    pub(super) active: Option<Candidate>,
    /// Whether its children stay out of line until FLEX has chosen.
    pub(super) awaits_choice: bool,
}

impl Tenant {
    /// The asset share of what it could run alone in its own partition.
    pub fn entitlement(&self, account: &Account, measure: &Measure) -> f64 {
        let mut demand = Portion::of(account.demand(), measure);
        if let Some(ceiling) = self.ceiling {
            let used = Portion::of(account.used, measure);
            demand = demand.zip_with(ceiling, f64::min).zip_with(used, f64::max);
        }
        match demand.dominant() {
            dominant if dominant > self.partition => demand.asset() * self.partition / dominant,
            _ => demand.asset(),
        }
    }
}

impl Policies {
    pub(super) fn named(&mut self, name: TenantName) -> TenantKey {
        *self.by_name.entry(name).or_insert_with(|| self.tenants.insert(Tenant::default()))
    }

    /// Every user whom a leaf remembers, in the order of their names.
    pub(super) fn users_of(
        &self,
        leaf: &Arc<str>,
        label: &Arc<str>,
    ) -> impl Iterator<Item = (&Arc<str>, TenantKey)> {
        let first = TenantName { queue: leaf.clone(), label: label.clone(), user: Some("".into()) };
        self.by_name.range(first.clone()..).map_while(move |(name, &key)| {
            let is_here = name.queue == first.queue && name.label == first.label;
            Some((name.user.as_ref().filter(|_| is_here)?, key))
        })
    }

    pub(super) fn mark(&mut self, key: TenantKey) {
        if !std::mem::replace(&mut self.tenants[key].is_touched, true) {
            self.touched.push(key);
        }
    }

    /// Keeps the ledgers of a queue or a user that is being removed.
    pub fn release(&mut self, tenants: &Table<PartitionKey, Option<TenantKey>>) {
        for &key in tenants.values().flatten() {
            self.tenants[key].holder = None;
            self.mark(key);
        }
    }

    /// Forgets those that have been gone for so long that their ledgers say nothing.
    pub(super) fn forget_departed(&mut self, now: Timestamp) {
        let is_departed = |tenant: &Tenant| tenant.holder.is_none() && !tenant.is_touched;
        let departed = self.tenants.iter().filter(|(_, tenant)| is_departed(tenant));
        let mut times: Vec<Timestamp> = departed.map(|(_, tenant)| tenant.last_held).collect();
        times.sort_unstable_by(|a, b| b.cmp(a));
        let latest_excess = times.get(MAX_DEPARTED).copied();
        self.by_name.retain(|_, key| {
            let tenant = &self.tenants[*key];
            let kept_for = tenant.ledger.half_life.map(|it| it.saturating_mul(HALF_LIVES_KEPT));
            let is_old = now.since(tenant.last_held) > kept_for.unwrap_or(Duration::MAX)
                || Some(tenant.last_held) <= latest_excess;
            let is_forgotten = is_departed(tenant) && is_old;
            if is_forgotten {
                self.tenants.remove(*key);
            }
            !is_forgotten
        });
    }
}

impl Scheduler {
    pub(super) fn tenant_key(&self, child: Child, partition: PartitionKey) -> Option<TenantKey> {
        match child {
            Child::Queue(queue) => self.queues[queue].tenants.at(partition),
            Child::User(user) => self.users[user].tenants.at(partition),
        }
    }

    pub(crate) fn tenant(&self, child: Child, partition: PartitionKey) -> Option<&Tenant> {
        self.tenant_key(child, partition).map(|key| &self.policies.tenants[key])
    }

    pub(crate) fn account_of(&self, child: Child, partition: PartitionKey) -> Account {
        match child {
            Child::Queue(queue) => self.queues[queue].accounts.at(partition),
            Child::User(user) => self.users[user].accounts.at(partition),
        }
    }

    /// The queue whose ordering ranks `child`.
    pub(crate) fn parent_of(&self, child: Child) -> Option<QueueKey> {
        match child {
            Child::Queue(queue) => self.queues[queue].parent,
            Child::User(user) => Some(self.users[user].queue),
        }
    }

    /// A user, the user's leaf and so on upward, each with the queue that ranks it.
    pub(crate) fn lineage(&self, user: UserKey) -> impl Iterator<Item = (Child, QueueKey)> {
        let first = (Child::User(user), self.users[user].queue);
        std::iter::successors(Some(first), |&(_, queue)| {
            Some((Child::Queue(queue), self.queues[queue].parent?))
        })
    }

    pub(super) fn applications_beneath(&self, child: Child) -> Vec<AppKey> {
        match child {
            Child::User(user) => self.users[user].applications.iter().copied().collect(),
            Child::Queue(top) => {
                let queues = self.queues.downward(top).into_iter();
                queues.flat_map(|queue| self.applications_of(queue)).collect()
            }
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

    /// Notes that the accounts of a user, and so of the queues above, have changed.
    pub(crate) fn touch(&mut self, user: UserKey, partition: PartitionKey) {
        if !self.policies.is_on {
            return;
        }
        let leaf = self.users[user].queue;
        if self.queues[leaf].spec.ordering.is_policy() {
            self.touch_one(Child::User(user), partition);
        }
        let mut next = Some(leaf);
        while let Some(queue) = next {
            self.touch_one(Child::Queue(queue), partition);
            next = self.queues[queue].parent;
        }
    }

    fn touch_one(&mut self, child: Child, partition: PartitionKey) {
        let key = self.tenant_key(child, partition).unwrap_or_else(|| self.link(child, partition));
        let (review, tenant) = (self.policies.reviews.number, &mut self.policies.tenants[key]);
        if tenant.review != review {
            // It was idle at the last review, and makes do with these until the next.
            (tenant.review, tenant.seen) = (review, tenant.ledger.at(self.now));
            (tenant.fluid_share, tenant.ceiling, tenant.order) = (tenant.partition, None, UNSORTED);
        }
        self.policies.mark(key);
    }

    fn link(&mut self, child: Child, partition: PartitionKey) -> TenantKey {
        let key = self.policies.named(self.name_of(child, partition));
        self.policies.tenants[key].holder = Some((child, partition));
        *match child {
            Child::Queue(queue) => self.queues[queue].tenants.at_mut(partition),
            Child::User(user) => self.users[user].tenants.at_mut(partition),
        } = Some(key);
        key
    }

    /// Follows a new plan or a new queue. Nobody is refiled.
    pub(crate) fn adopt_policies(&mut self) {
        let has_policy = |queue: &Queue| queue.spec.ordering.is_policy();
        self.policies.is_on = self.queues.all().iter().any(|&key| has_policy(&self.queues[key]));
        self.policies.reviews.force();
        self.policies.tenants.keys().into_iter().for_each(|key| self.policies.mark(key));
        for user in self.users.keys() {
            // A user with an application counts among a leaf's users, even before asking.
            self.touch(user, PartitionKey::DEFAULT);
            for partition in self.users[user].accounts.keys() {
                if !self.users[user].accounts.at(partition).demand().is_zero() {
                    self.touch(user, partition);
                }
            }
        }
    }

    /// Keeps the ledgers of a partition that is being removed, by its label.
    pub(crate) fn release_partition(&mut self, partition: PartitionKey) {
        for key in self.policies.tenants.keys() {
            match self.policies.tenants[key].holder.take_if(|(_, own)| *own == partition) {
                Some((Child::Queue(it), _)) => *self.queues[it].tenants.at_mut(partition) = None,
                Some((Child::User(it), _)) => *self.users[it].tenants.at_mut(partition) = None,
                None => continue,
            }
            self.policies.mark(key);
        }
    }

    /// Brings the touched ledgers up to now, and sets the rates at which they run from here on.
    pub(crate) fn enter_touched(&mut self) {
        while let Some(key) = self.policies.touched.pop() {
            let holder = self.policies.tenants[key].holder.filter(|&(child, _)| match child {
                Child::Queue(_) => self.policies.is_on,
                Child::User(user) => self.queues[self.users[user].queue].spec.ordering.is_policy(),
            });
            let mut rates = Usage::default();
            let mut half_life = self.policies.tenants[key].ledger.half_life;
            if let Some((child, partition)) = holder {
                let (account, measure) =
                    (self.account_of(child, partition), self.cluster.measure(partition));
                rates.used = Portion::of(account.used, &measure).asset();
                rates.entitled = self.policies.tenants[key].entitlement(&account, &measure);
                let parent = self.parent_of(child).unwrap_or(self.queues.root);
                half_life = history(&self.queues[parent].spec.ordering).half_life;
            }
            let tenant = &mut self.policies.tenants[key];
            tenant.ledger.advance(self.now);
            if holder.is_some() || tenant.ledger.rates != rates {
                tenant.last_held = self.now;
            }
            (tenant.ledger.rates, tenant.ledger.half_life) = (rates, half_life);
            tenant.is_touched = false;
            self.watch(key);
        }
    }
}

impl TenantKey {
    /// A number that sorts as `order` does, and that no other tenant has.
    pub(super) fn position(self, order: u32) -> u64 {
        (u64::from(order) << 32) | self.index() as u64
    }
}
