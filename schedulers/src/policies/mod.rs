//! MRYARN, QKnober and FLEX, which order the child queues of a parent or the users of a leaf.
//!
//! Each has a module of its own, and the rest of the scheduler knows it only as a [`Policy`].
//!
//! | Module | Its job |
//! |---|---|
//! | `policy` | The interface, and the one place that maps a setting to an implementation |
//! | `mryarn`, `qknober`, `flex` | The three policies |
//! | `tenants`, `ledger` | What each queue and user has held over time |
//! | `shares`, `divisible_drf` | Each one's weight, static share and DRF share |
//! | `reviews` | When those shares are computed again |
//! | `starvation` | Which tenants have long held nothing, or less than they are owed |
//! | `ranker` | Gets a child's rank from its parent's policy |
//! | `view`, `hooks` | What the policies read of the scheduler; what the scheduler calls |
//! | `saved`, `report` | The stored form; the REST reply |
//!
//! A tenant is a queue or a user in one partition. Its static share is what it would have if
//! nothing were shared: its weight's part of its parent's static share. A dominant share is the
//! largest fraction of any resource, and an asset share is the sum of the fractions.
//!
//! A placement touches only the tenants on its own path. Whatever depends on everybody, such as DRF
//! shares and FLEX's choice, is computed in a review.

mod divisible_drf;
mod flex;
mod fractions;
mod hooks;
mod ledger;
mod mryarn;
mod policy;
mod qknober;
mod ranker;
mod report;
mod reviews;
mod saved;
mod shares;
mod starvation;
mod tenants;
mod view;

use flex::Choosers;
pub use flex::{Trial, TrialResult};
pub(crate) use fractions::{ResourceFractions, TOLERANCE};
use ledger::Usage;
pub(crate) use policy::{
    ComparedChild, Comparison, EffectivePolicy, NodeOffer, Packing, Policy, PreemptionRule, Reason,
};
pub(crate) use ranker::Ranker;
pub use report::{FlexDecision, LedgerLine, PolicyReport, Prediction, QueuePolicy};
pub(crate) use reviews::NextStep;
use reviews::Reviews;
use saved::Downtime;
pub use saved::PolicyState;
use shares::{ShareTree, estimate_shares};
use spinnery_records::Timestamp;
use starvation::{MAX_SHORTFALL, StarvationGuard};
use tenants::Tenants;
use view::StateView;
pub(crate) use view::{PathStep, ServiceOrder};

use crate::invariants::Check;
use crate::state::{Child, ContainerTier, PartitionKey, State, TenantKey};

/// The state of MRYARN, QKnober and FLEX, for all queues in one tier.
#[derive(Default)]
pub(crate) struct Policies {
    tier: ContainerTier,
    is_on: bool,
    tenants: Tenants,
    reviews: Reviews,
    /// The tenants that ask and hold nothing.
    guard: StarvationGuard,
    /// The tenants that are short of what their policy owes them. These waits matter only when
    /// something is placed, so they set no deadline, and they are too short to be worth saving.
    shortfalls: StarvationGuard,
    choosers: Choosers,
    downtime: Option<Downtime>,
}

impl Policies {
    pub fn new(tier: ContainerTier) -> Self {
        Policies { tier, ..Policies::default() }
    }

    /// Checks the links between tenants and their queues and users, and the policies' own counts.
    pub fn check_invariants(&self, state: &State) -> Check {
        self.tenants.check_invariants(state, self.tier)?;
        self.shortfalls.check_invariants()?;
        self.guard.check_invariants()
    }

    /// Whether any queue has a policy. If none has, no ledger or share is kept up to date.
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Whether some children are still indexed under the ranks that they had before a review.
    pub fn is_reviewing(&self) -> bool {
        self.is_on && self.reviews.has_backlog()
    }

    /// Whether some tenants that waited before a restart have yet to ask again.
    pub fn has_restored_waits(&self) -> bool {
        self.guard.has_restored()
    }

    /// Notes that demand, capacity or weights have changed, which calls for a review.
    fn note_change(&mut self) {
        self.reviews.note_change();
    }

    /// Unlinks the tenant of a queue or a user that has been removed, and keeps its ledger.
    pub fn release(&mut self, tenant: TenantKey) {
        self.tenants.release(tenant);
    }

    /// When a tenant next becomes overdue, or a review is due.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        if !self.is_on {
            return None;
        }
        let review = self.reviews.deadline(self.choosers.next_epoch());
        review.into_iter().chain(self.guard.next_deadline()).min()
    }

    /// Computes every busy tenant's shares, and starts FLEX's epochs that are due. Reindexing the
    /// tenants takes longer, so they are left in the backlog.
    fn review(&mut self, view: &StateView) {
        let delay = self.reviews.extra_delay();
        if self.reviews.begin(view.now) {
            self.forget_departed(view.now);
        }
        self.choosers.begin_review();
        for partition in view.cluster.partitions.keys_in(self.tier) {
            let tree = ShareTree::compute(view, &self.tenants, partition);
            self.reviews.add_effort(tree.nodes.len(), tree.idle);
            tree.store(view, &mut self.tenants, self.reviews.number());
            self.choosers.review(view, &self.tenants, &tree, delay);
            self.reviews.add_backlog(tree.nodes.iter().rev().filter_map(|node| node.tenant));
        }
    }

    fn forget_departed(&mut self, now: Timestamp) {
        for (name, key) in self.tenants.forget_departed(now) {
            self.choosers.forget(&name, key);
            self.guard.forget(key);
        }
        if self.downtime.take_if(|downtime| downtime.is_over(now)).is_some() {
            self.guard.forget_restored();
        }
    }

    /// Marks the tenants of a child and of the queues above it as touched, so that their ledgers
    /// will be updated. A tenant that the last review did not see gets an estimate of its shares,
    /// as do all if `renew` is set.
    fn touch(
        &mut self,
        view: &StateView,
        child: Child,
        partition: PartitionKey,
        renew: bool,
    ) -> Option<TenantKey> {
        let parent = view.parent_of(child);
        let parent = parent.and_then(|key| self.touch(view, Child::Queue(key), partition, renew));
        let key = view.tenant_key(child, partition)?;
        let review = self.reviews.number();
        if renew || self.tenants[key].shares.review != review {
            estimate_shares(view, &mut self.tenants, key, parent, review);
        }
        self.tenants.mark(key);
        Some(key)
    }

    /// Brings a touched ledger up to now, and sets the rates at which it runs from here on.
    /// Returns whether that ended a wait for which the tenant was overdue.
    fn update_ledger(&mut self, view: &StateView, key: TenantKey) -> bool {
        let tenant = &mut self.tenants[key];
        let holder = tenant.holder().filter(|&(child, _)| match child {
            Child::Queue(_) => self.is_on,
            Child::User(_) => view.ordering_over(child).is_policy(),
        });
        let Some((child, partition)) = holder else {
            tenant.stop_ledger(view.now);
            let was_starved = self.guard.watch(key, None, view.now);
            let was_short = self.shortfalls.watch(key, None, view.now);
            return was_starved || was_short;
        };
        let account = view.account_of(child, partition);
        let calculator = view.cluster.calculator(partition);
        let rates = Usage {
            used: ResourceFractions::of(account.used, &calculator).asset(),
            entitled: tenant.entitlement(&account, &calculator),
        };
        let ordering = view.ordering_over(child);
        tenant.run_ledger(view.now, rates, ordering.history().half_life);

        // A reservation may yet be cancelled, so only a container ends the wait.
        let is_waiting = account.used.is_zero() && !account.pending.is_zero();
        let is_watched = is_waiting && view.parent_of(child).is_some();
        let max_wait = ordering.max_wait();
        let was_starved = self.guard.watch(key, if is_watched { max_wait } else { None }, view.now);
        let is_short = max_wait.is_some() && self.is_short(view, child, partition);
        let was_short = self.shortfalls.watch(key, is_short.then_some(MAX_SHORTFALL), view.now);
        was_starved || was_short
    }
}
