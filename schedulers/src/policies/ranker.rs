//! Ranks a child under a policy: collects the child's figures and passes them to its parent's
//! policy.

use spinnery_conf::queues::{Candidate, Ordering};
use spinnery_records::{Priority, Resources};

use super::policy::{ChildState, DRF};
use super::{
    ComparedChild, EffectivePolicy, Policies, PreemptionRule, ResourceFractions, ServiceOrder,
    StateView, TOLERANCE, Usage,
};
use crate::calculator::{ResourceCalculator, scale};
use crate::orderings::{Band, Rank, Schedulable, rank};
use crate::state::{
    Account, ActionSet, AppKey, Child, NodeScope, PartitionKey, Queue, QueueKey, State,
};

/// A child that is short of what it is owed may have one reservation, or one for every so many nodes
/// of its partition. On Google's trace more did little for such children, and raised the fairness
/// loss of those with a few small containers, who wait while reservations are served.
const NODES_PER_RESERVATION: usize = 20;

/// A read-only view of the state, the policies and the index, from which ranks are computed.
#[derive(Clone, Copy)]
pub(crate) struct Ranker<'a> {
    pub view: StateView<'a>,
    pub(super) policies: &'a Policies,
    order: &'a dyn ServiceOrder,
}

impl<'a> Ranker<'a> {
    pub fn new(state: &'a State, policies: &'a Policies, order: &'a dyn ServiceOrder) -> Self {
        Ranker { view: StateView::of(state), policies, order }
    }

    /// The policy that orders a queue's children, or `None` if it has one of Hadoop's orderings.
    pub fn effective_policy(&self, queue: &Queue, scope: NodeScope) -> Option<EffectivePolicy> {
        let effective = self.policies.policy_of(queue, scope.partition())?;
        // No child has a static share or a guarantee in borrowed room.
        Some(if scope.borrows() {
            EffectivePolicy::fixed(Candidate::Drf, effective.quantum())
        } else {
            effective
        })
    }

    /// The rank and the wanted actions of a child in the index of a parent that has this policy.
    pub fn position_under(
        &self,
        effective: &EffectivePolicy,
        parent: &Queue,
        child: Child,
        scope: NodeScope,
        mut wanted: ActionSet,
    ) -> Option<(Rank, ActionSet)> {
        let tenant = parent.tenants.at(scope.partition());
        if !scope.borrows() && tenant.is_some_and(|key| self.policies.choosers.is_awaited(key)) {
            return None;
        }
        let account = self.view.account_of(child, scope.partition());
        let mut rank = self.own_rank(effective, child, scope, &account, None);
        if let Child::Queue(queue) = child {
            let beneath = self.order.first_rank(queue, scope)?;
            rank = effective.inherit(rank, beneath);
        }
        // A reservation is served before any request in the index, so it would bypass packing.
        if rank.band() == Some(Band::Packed)
            && tenant.is_some_and(|key| self.policies.tenants[key].shares.has_competing_children)
        {
            wanted.drop_reservations();
        }
        (!wanted.is_empty()).then_some((rank, wanted))
    }

    /// A child's rank by its own figures, if it had `account`. Hadoop's orderings may use an
    /// application's age and priority, from `first` or else from the first application beneath the
    /// child.
    pub fn own_rank(
        &self,
        effective: &EffectivePolicy,
        child: Child,
        scope: NodeScope,
        account: &Account,
        first: Option<AppKey>,
    ) -> Rank {
        let view = &self.view;
        let calculator = view.cluster.calculator(scope.partition());
        let state = self.policies.state_of(view, effective, child, scope, account, &calculator);
        let hadoop = |ordering| {
            let mut schedulable = Schedulable {
                held: account.held(),
                demand: account.demand(),
                guarantee: Resources::ZERO,
                minimum: Resources::ZERO,
                weight: state.map_or(1.0, |state| state.weight),
                priority: Priority(0),
                creation_order: 0,
            };
            if let Child::Queue(queue) = child
                && ordering != Ordering::Fifo
            {
                let queue = &view.queues[queue];
                schedulable.guarantee = queue.limits.at(scope.partition()).guarantee;
                schedulable.priority = queue.spec.priority;
                schedulable.creation_order = queue.creation_order;
            } else if let Some(app) = first.or_else(|| self.order.first_application(child, scope)) {
                schedulable.creation_order = view.applications[app].creation_order;
                if let Child::User(_) = child {
                    let static_share = state.map_or(0.0, |state| state.static_share);
                    schedulable.priority = view.applications[app].priority;
                    schedulable.guarantee = scale(calculator.total, static_share);
                }
            }
            rank(&ordering, &schedulable, &calculator)
        };
        match &state {
            Some(state) => effective.rank(state, &hadoop),
            None => hadoop(DRF),
        }
    }

    /// The dominant share that preemption restores to a child, if its parent's policy has one.
    pub fn protected_share(
        &self,
        child: Child,
        parent: QueueKey,
        partition: PartitionKey,
    ) -> Option<f64> {
        let effective = self.effective_policy(&self.view.queues[parent], partition.own_scope())?;
        if effective.policy().preemption() != PreemptionRule::Guarantee {
            return None;
        }
        let tenant = &self.policies.tenants[self.view.tenant_key(child, partition)?];
        effective.policy().guarantee(tenant.shares.drf_share)
    }

    /// What a policy needs to know of a child to explain a wait.
    pub fn compared_child(
        &self,
        child: Child,
        partition: PartitionKey,
        rank: Rank,
    ) -> Option<ComparedChild<'a>> {
        let view = &self.view;
        let account = view.account_of(child, partition);
        let calculator = view.cluster.calculator(partition);
        Some(ComparedChild {
            name: match child {
                Child::Queue(queue) => format!("queue {}", view.queues[queue].path),
                Child::User(user) => format!("user {}", view.users[user].name),
            },
            rank,
            tenant: &self.policies.tenants[view.tenant_key(child, partition)?],
            held: calculator.share(account.held()),
            pending: ResourceFractions::of(account.pending, &calculator),
        })
    }

    /// Those of an application's user and queues that have waited for `max-wait`, or have long been
    /// short of what their policy owes them.
    pub fn overdue_above(
        self,
        app: AppKey,
        partition: PartitionKey,
    ) -> impl Iterator<Item = Child> + use<'a> {
        let Ranker { view, policies: Policies { guard, shortfalls, .. }, .. } = self;
        let is_anybody_overdue = guard.is_anybody_overdue() || shortfalls.is_anybody_overdue();
        let path_to_root =
            is_anybody_overdue.then(|| view.path_to_root(view.applications[app].user));
        path_to_root.into_iter().flatten().map(|step| step.child).filter(move |&child| {
            let tenant = view.tenant_key(child, partition);
            tenant.is_some_and(|key| guard.is_overdue(key) || shortfalls.is_overdue(key))
        })
    }

    /// Whether the starvation guard lets an application reserve. It does so until the overdue user
    /// or queue has a container or a reservation, and is no longer [short](Policies::is_short).
    pub fn may_reserve_as_overdue(&self, app: AppKey, partition: PartitionKey) -> bool {
        self.overdue_above(app, partition).any(|child| {
            self.view.account_of(child, partition).held().is_zero()
                || self.policies.is_short(&self.view, child, partition)
        })
    }
}

impl Policies {
    /// Whether a child holds and has reserved less than its policy owes it, and may reserve more.
    ///
    /// Policies keep their promises only to within a container. So a child does not count as short
    /// if its mean container would take it past both that share and its static share.
    pub(super) fn is_short(&self, view: &StateView, child: Child, partition: PartitionKey) -> bool {
        let account = view.account_of(child, partition);
        let nodes = view.cluster.partitions[partition].node_count;
        let most_reserved = (nodes / NODES_PER_RESERVATION).max(1);
        if account.pending_containers <= account.reserved_containers as u64
            || account.reserved_containers >= most_reserved
        {
            return false;
        }
        let Some(key) = view.tenant_key(child, partition) else { return false };
        let shares = &self.tenants[key].shares;
        let calculator = view.cluster.calculator(partition);
        let mean_container = account.pending.map(|amount| amount / account.pending_containers);
        let with_one_more = calculator.share(account.held() + mean_container) - TOLERANCE;
        // No policy owes more than the larger of these, which spares most children the rest.
        if with_one_more > shares.static_share.max(shares.drf_share) {
            return false;
        }
        let Some(parent) = view.parent_of(child) else { return false };
        let Some(effective) = self.policy_of(&view.queues[parent], partition) else { return false };
        let scope = partition.own_scope();
        self.state_of(view, &effective, child, scope, &account, &calculator).is_some_and(|state| {
            let owed = effective.policy().owed_share(&state);
            state.held < owed - TOLERANCE && with_one_more <= owed.max(state.static_share)
        })
    }

    fn policy_of(&self, queue: &Queue, partition: PartitionKey) -> Option<EffectivePolicy> {
        EffectivePolicy::of(&queue.spec.ordering, || {
            let tenant = queue.tenants.at(partition);
            tenant.and_then(|key| self.choosers.active(key)).unwrap_or(Candidate::Drf)
        })
    }

    fn state_of(
        &self,
        view: &StateView,
        effective: &EffectivePolicy,
        child: Child,
        scope: NodeScope,
        account: &Account,
        calculator: &ResourceCalculator,
    ) -> Option<ChildState> {
        if scope.borrows() {
            return None;
        }
        let key = view.tenant_key(child, scope.partition())?;
        let tenant = &self.tenants[key];
        let held = account.held();
        let fractions = ResourceFractions::of(held, calculator);
        let rates =
            Usage { used: fractions.asset(), entitled: tenant.entitlement(account, calculator) };
        Some(ChildState {
            held: fractions.dominant(),
            part_of_minimum: view.part_of_minimum(child, scope.partition(), held),
            is_overdue: held.is_zero() && self.guard.is_overdue(key),
            weight: tenant.shares.weight,
            static_share: tenant.shares.static_share,
            drf_share: tenant.shares.drf_share,
            projected_ledger: tenant.shares.usage.ahead(rates, effective.quantum().as_secs_f64()),
            position: tenant.shares.position(key),
        })
    }
}
