//! A tenant is a queue, or a user in a leaf, in one partition. Tenants are known by name, so that a
//! ledger outlasts its queue or its user's last application.

use std::collections::BTreeMap;
use std::mem::replace;
use std::ops::{Index, IndexMut};
use std::sync::Arc;
use std::time::Duration;

use spinnery_records::Timestamp;

use super::ledger::Ledger;
use super::shares::Shares;
use super::{ResourceFractions, Usage};
use crate::calculator::ResourceCalculator;
use crate::collections::Arena;
use crate::invariants::{Check, check_equal, check_same_items};
use crate::state::{Account, Child, ContainerTier, PartitionKey, State, TenantKey};
use crate::work;

/// Beyond this many ledgers of queues and users that are gone, the oldest are forgotten.
const MAX_DEPARTED: usize = 100_000;
/// How many half-lives a departed tenant's ledger is kept. By then less than a thousandth is left.
const HALF_LIVES_KEPT: u32 = 10;

/// The lasting identity of a tenant: a queue's path, a label and, for a user, the user's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TenantName {
    pub queue: Arc<str>,
    pub label: Arc<str>,
    pub user: Option<Arc<str>>,
}

/// All tenants, including those whose queue or user is gone.
#[derive(Default)]
pub(super) struct Tenants {
    tenants: Arena<TenantKey, Tenant>,
    by_name: BTreeMap<TenantName, TenantKey>,
    /// The tenants whose ledgers have yet to follow a change.
    touched: Vec<TenantKey>,
}

/// What the policies keep for one queue or user in one partition.
#[derive(Default)]
pub(super) struct Tenant {
    pub shares: Shares,
    holder: Option<(Child, PartitionKey)>,
    ledger: Ledger,
    /// When its ledger last ran.
    last_held: Timestamp,
    is_touched: bool,
    /// For a leaf, how many of its users have a ledger.
    known_users: usize,
}

impl Tenant {
    /// The queue or user that it belongs to, or `None` while that does not exist.
    pub fn holder(&self) -> Option<(Child, PartitionKey)> {
        self.holder
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn known_users(&self) -> usize {
        self.known_users
    }

    pub fn last_held(&self, now: Timestamp) -> Timestamp {
        if self.holder.is_some() { now } else { self.last_held }
    }

    /// The asset share of what it could run alone in its static share.
    pub fn entitlement(&self, account: &Account, calculator: &ResourceCalculator) -> f64 {
        let mut demand = ResourceFractions::of(account.demand(), calculator);
        if let Some(limited) = self.shares.limited_demand {
            let used = ResourceFractions::of(account.used, calculator);
            demand = demand.zip_with(limited, f64::min).zip_with(used, f64::max);
        }
        let static_share = self.shares.static_share;
        match demand.dominant() {
            dominant if dominant > static_share => demand.asset() * static_share / dominant,
            _ => demand.asset(),
        }
    }

    /// Runs the ledger at these rates from `now` on.
    pub fn run_ledger(&mut self, now: Timestamp, rates: Usage, half_life: Option<Duration>) {
        self.ledger.advance(now);
        self.ledger.rates = rates;
        self.ledger.half_life = half_life;
        self.last_held = now;
    }

    /// Stops the ledger, which from `now` on only decays.
    pub fn stop_ledger(&mut self, now: Timestamp) {
        self.ledger.advance(now);
        if std::mem::take(&mut self.ledger.rates) != Usage::default() {
            self.last_held = now;
        }
    }

    pub fn restore(&mut self, ledger: Ledger, last_held: Timestamp) {
        self.ledger = ledger;
        self.last_held = last_held;
    }

    /// See [`Ledger::charge_both`].
    pub fn charge_both(&mut self, asset: f64, since: Timestamp, now: Timestamp) {
        self.ledger.charge_both(asset, since, now);
    }

    fn has_departed(&self) -> bool {
        self.holder.is_none() && !self.is_touched
    }
}

impl Tenants {
    pub fn check_invariants(&self, state: &State, tier: ContainerTier) -> Check {
        let queues = state.queues.all().into_iter();
        let queues = queues.map(|key| (Child::Queue(key), &state.queues[key].tenants));
        let users = state.users.iter().map(|(key, user)| (Child::User(key), &user.tenants));
        let linked = queues.chain(users).flat_map(|(child, tenants)| {
            let of_tier = tenants.iter().filter(move |(partition, _)| partition.tier() == tier);
            of_tier.filter_map(move |(partition, &key)| Some((key?, (child, partition))))
        });
        let holders = self.tenants.iter().filter_map(|(key, tenant)| Some((key, tenant.holder?)));
        check_same_items("the queues and users", "tenants", linked, holders)?;
        check_same_items("the tenants", "names", self.by_name.values().copied(), self.keys())?;

        for (name, key) in self.iter().filter(|(name, _)| name.user.is_none()) {
            let users = self.users_of(name.clone()).count();
            check_equal(&name.queue, "users with a ledger", self.tenants[key].known_users, users)?;
        }
        Ok(())
    }

    pub fn find(&self, name: &TenantName) -> Option<TenantKey> {
        self.by_name.get(name).copied()
    }

    /// The tenant of this name, which is added if need be. So is the leaf of a user.
    pub fn find_or_add(&mut self, name: TenantName) -> TenantKey {
        if let Some(key) = self.find(&name) {
            return key;
        }
        if name.user.is_some() {
            let leaf = self.find_or_add(TenantName { user: None, ..name.clone() });
            self.tenants[leaf].known_users += 1;
        }
        let key = self.tenants.insert(Tenant::default());
        self.by_name.insert(name, key);
        key
    }

    pub fn link(&mut self, name: TenantName, child: Child, partition: PartitionKey) -> TenantKey {
        let key = self.find_or_add(name);
        self.tenants[key].holder = Some((child, partition));
        key
    }

    /// Unlinks a tenant whose queue or user is being removed, and keeps its ledger.
    pub fn release(&mut self, key: TenantKey) {
        self.tenants[key].holder = None;
        self.mark(key);
    }

    pub fn keys(&self) -> Vec<TenantKey> {
        self.tenants.keys()
    }

    /// All tenants, in the order of their names.
    pub fn iter(&self) -> impl Iterator<Item = (&TenantName, TenantKey)> {
        self.by_name.iter().map(|(name, &key)| (name, key))
    }

    /// Every user that has a ledger in a leaf, in the order of their names.
    pub fn users_of(&self, leaf: TenantName) -> impl Iterator<Item = (&Arc<str>, TenantKey)> {
        let first = TenantName { user: Some("".into()), ..leaf };
        self.by_name.range(first.clone()..).map_while(move |(name, &key)| {
            let is_here = name.queue == first.queue && name.label == first.label;
            if is_here { Some((name.user.as_ref()?, key)) } else { None }
        })
    }

    /// Notes that a tenant's ledger has to follow a change.
    pub fn mark(&mut self, key: TenantKey) {
        if !replace(&mut self.tenants[key].is_touched, true) {
            self.touched.push(key);
        }
    }

    pub fn pop_touched(&mut self) -> Option<TenantKey> {
        let key = self.touched.pop()?;
        self.tenants[key].is_touched = false;
        Some(key)
    }

    /// Forgets and returns those that have been gone for so long that their ledgers have decayed
    /// away. A leaf stays for as long as any of its users does.
    pub fn forget_departed(&mut self, now: Timestamp) -> Vec<(TenantName, TenantKey)> {
        work::count(self.by_name.len());
        let departed = self.tenants.iter().filter(|(_, tenant)| tenant.has_departed());
        let mut times: Vec<Timestamp> = departed.map(|(_, tenant)| tenant.last_held).collect();
        let latest_excess = (times.len() > MAX_DEPARTED)
            .then(|| *times.select_nth_unstable_by(MAX_DEPARTED, |a, b| b.cmp(a)).1);
        let is_expired = |tenant: &Tenant| {
            let kept_for = tenant.ledger.half_life.map(|span| span.saturating_mul(HALF_LIVES_KEPT));
            let is_old = now.since(tenant.last_held) > kept_for.unwrap_or(Duration::MAX)
                || Some(tenant.last_held) <= latest_excess;
            tenant.has_departed() && is_old
        };
        // In reverse order a leaf comes after its users.
        let mut forgotten = Vec::new();
        for (name, &key) in self.by_name.iter().rev() {
            if !is_expired(&self.tenants[key]) || self.tenants[key].known_users > 0 {
                continue;
            }
            if name.user.is_some()
                && let Some(&leaf) = self.by_name.get(&TenantName { user: None, ..name.clone() })
            {
                self.tenants[leaf].known_users -= 1;
            }
            self.tenants.remove(key);
            forgotten.push((name.clone(), key));
        }
        for (name, _) in &forgotten {
            self.by_name.remove(name);
        }
        forgotten
    }
}

impl Index<TenantKey> for Tenants {
    type Output = Tenant;

    fn index(&self, key: TenantKey) -> &Tenant {
        &self.tenants[key]
    }
}

impl IndexMut<TenantKey> for Tenants {
    fn index_mut(&mut self, key: TenantKey) -> &mut Tenant {
        &mut self.tenants[key]
    }
}
