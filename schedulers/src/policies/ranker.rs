//! Gives a queue's policy the figures of a child, to learn where that child stands.

use spinnery_conf::queues::{Candidate, Ordering};
use spinnery_records::{Priority, Resources};

use super::policy::{ChildState, DRF};
use super::{Policies, Portion, PreemptionRule, Rule, ServiceOrder, Side, Usage, View};
use crate::measure::{Measure, scale};
use crate::orderings::{Contender, Rank, Tier, rank};
use crate::state::{Account, AppKey, Child, Lane, PartitionKey, Queue, QueueKey, State, Wants};

#[derive(Clone, Copy)]
pub(crate) struct Ranker<'a> {
    pub view: View<'a>,
    pub(super) policies: &'a Policies,
    order: &'a dyn ServiceOrder,
}

impl<'a> Ranker<'a> {
    pub fn new(state: &'a State, policies: &'a Policies, order: &'a dyn ServiceOrder) -> Self {
        Ranker { view: View::of(state), policies, order }
    }

    /// None if the queue has one of Hadoop's orderings.
    pub fn rule_in(&self, queue: &Queue, lane: Lane) -> Option<Rule> {
        let rule = Rule::of(&queue.spec.ordering, || {
            let tenant = queue.tenants.at(lane.partition());
            tenant.and_then(|key| self.policies.choosers.active(key)).unwrap_or(Candidate::Drf)
        })?;
        // Nobody has a static share or a guarantee in room that is only lent.
        Some(if lane.borrows() { Rule::fixed(Candidate::Drf, rule.quantum()) } else { rule })
    }

    /// Where a child that has `wants` stands in the ordered index of a parent with this rule.
    pub fn place_under(
        &self,
        rule: &Rule,
        parent: &Queue,
        child: Child,
        lane: Lane,
        mut wants: Wants,
    ) -> Option<(Rank, Wants)> {
        let tenant = parent.tenants.at(lane.partition());
        if !lane.borrows() && tenant.is_some_and(|key| self.policies.choosers.is_awaited(key)) {
            return None;
        }
        let account = self.view.account_of(child, lane.partition());
        let mut rank = self.own_rank(rule, child, lane, &account, None);
        if let Child::Queue(queue) = child {
            let beneath = self.order.first_rank(queue, lane)?;
            rank = rule.inherit(rank, beneath);
        }
        // A reservation is served before anyone in line, so it would take the place of packing.
        if rank.tier() == Some(Tier::Packed)
            && tenant.is_some_and(|key| self.policies.tenants[key].shares.has_rivals)
        {
            wants.drop_reservations();
        }
        (!wants.is_empty()).then_some((rank, wants))
    }

    /// A child's rank by its own figures, if it had `account`. Hadoop's orderings may go by an
    /// application, which is `first` or else the first in line beneath the child.
    pub fn own_rank(
        &self,
        rule: &Rule,
        child: Child,
        lane: Lane,
        account: &Account,
        first: Option<AppKey>,
    ) -> Rank {
        let view = &self.view;
        let measure = view.cluster.measure(lane.partition());
        let state = self.state_of(rule, child, lane, account, &measure);
        let hadoop = |ordering| {
            let mut contender = Contender {
                held: account.held(),
                demand: account.demand(),
                guarantee: Resources::ZERO,
                minimum: Resources::ZERO,
                weight: state.map_or(1.0, |state| state.weight),
                priority: Priority(0),
                seniority: 0,
            };
            if let Child::Queue(queue) = child
                && ordering != Ordering::Fifo
            {
                let queue = &view.queues[queue];
                contender.guarantee = queue.limits.at(lane.partition()).guarantee;
                contender.priority = queue.spec.priority;
                contender.seniority = queue.seniority;
            } else if let Some(app) = first.or_else(|| self.order.first_application(child, lane)) {
                contender.seniority = view.applications[app].seniority;
                if let Child::User(_) = child {
                    let static_share = state.map_or(0.0, |state| state.static_share);
                    contender.priority = view.applications[app].priority;
                    contender.guarantee = scale(measure.total, static_share);
                }
            }
            rank(&ordering, &contender, &measure)
        };
        match &state {
            Some(state) => rule.rank(state, &hadoop),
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
        let rule = self.rule_in(&self.view.queues[parent], partition.own_lane())?;
        if rule.policy().preemption() != PreemptionRule::Guarantee {
            return None;
        }
        let tenant = &self.policies.tenants[self.view.tenant_key(child, partition)?];
        rule.policy().guarantee(tenant.shares.drf_share)
    }

    /// What a policy needs to know of a child to explain a wait.
    pub fn side(&self, child: Child, partition: PartitionKey, rank: Rank) -> Option<Side<'a>> {
        let view = &self.view;
        let account = view.account_of(child, partition);
        let measure = view.cluster.measure(partition);
        Some(Side {
            name: match child {
                Child::Queue(queue) => format!("queue {}", view.queues[queue].path),
                Child::User(user) => format!("user {}", view.users[user].name),
            },
            rank,
            tenant: &self.policies.tenants[view.tenant_key(child, partition)?],
            held: measure.share(account.held()),
            pending: Portion::of(account.pending, &measure),
        })
    }

    /// The user of an application, and its queues, as far as they have waited for `max-wait`.
    pub fn overdue_above(
        self,
        app: AppKey,
        partition: PartitionKey,
    ) -> impl Iterator<Item = Child> + use<'a> {
        let Ranker { view, policies: Policies { guard, .. }, .. } = self;
        let lineage = guard.is_anybody_overdue().then(|| view.lineage(view.applications[app].user));
        lineage.into_iter().flatten().map(|(child, _)| child).filter(move |&child| {
            view.tenant_key(child, partition).is_some_and(|key| guard.is_overdue(key))
        })
    }

    /// Whether the starvation guard speaks for an application, which it does for one container or
    /// reservation.
    pub fn is_guarded(&self, app: AppKey, partition: PartitionKey) -> bool {
        let holds_nothing = |child| self.view.account_of(child, partition).held().is_zero();
        self.overdue_above(app, partition).any(holds_nothing)
    }

    fn state_of(
        &self,
        rule: &Rule,
        child: Child,
        lane: Lane,
        account: &Account,
        measure: &Measure,
    ) -> Option<ChildState> {
        if lane.borrows() {
            return None;
        }
        let key = self.view.tenant_key(child, lane.partition())?;
        let tenant = &self.policies.tenants[key];
        let held = account.held();
        let portion = Portion::of(held, measure);
        let rates = Usage { used: portion.asset(), entitled: tenant.entitlement(account, measure) };
        Some(ChildState {
            held: portion.dominant(),
            part_of_minimum: self.view.part_of_minimum(child, lane.partition(), held),
            is_starved: held.is_zero() && self.policies.guard.is_overdue(key),
            weight: tenant.shares.weight,
            static_share: tenant.shares.static_share,
            drf_share: tenant.shares.drf_share,
            outlook: tenant.shares.usage.ahead(rates, rule.quantum().as_secs_f64()),
            position: tenant.shares.position(key),
        })
    }
}
