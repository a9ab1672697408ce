//! Reads the books for the rule of a queue, to rank its children.

use spinnery_conf::queues::{Candidate, Goal, Ordering};
use spinnery_records::{MAX_RESOURCE_TYPES, Priority, Resources};

use super::{Portion, Usage, history};
use crate::Scheduler;
use crate::books::{Account, AppKey, Child, Lane, PartitionKey, Queue, Wants};
use crate::measure::{Measure, scale};
use crate::orderings::{Contender, Rank, Reading, Rule, Tier, rank};

impl Scheduler {
    /// None if the queue has one of Hadoop's orderings.
    pub(crate) fn rule_in(&self, queue: &Queue, lane: Lane) -> Option<Rule> {
        let ordering = &queue.spec.ordering;
        let (candidate, max_loss) = match ordering {
            _ if !ordering.is_policy() => return None,
            Ordering::Mryarn(it) if !lane.borrows() => {
                (Candidate::Mryarn { floor: it.floor }, None)
            }
            Ordering::Qknober(it) if !lane.borrows() => {
                (Candidate::Qknober { knob: it.knob }, None)
            }
            Ordering::Flex(flex) if !lane.borrows() => {
                let tenant = queue.tenants.at(lane.partition());
                let active = tenant.and_then(|key| self.policies.tenants[key].active);
                let max_loss = if let Goal::MaxLoss(most) = flex.goal { Some(most) } else { None };
                (active.unwrap_or(Candidate::Drf), max_loss)
            }
            // Nobody has a partition or a guarantee in room that is only lent.
            _ => (Candidate::Drf, None),
        };
        Some(Rule { candidate, max_loss, quantum: history(ordering).quantum.as_secs_f64() })
    }

    /// Where a child that has `wants` stands in the lineup of a parent with this rule.
    pub(crate) fn place_under(
        &self,
        rule: &Rule,
        parent: &Queue,
        child: Child,
        lane: Lane,
        mut wants: Wants,
    ) -> Option<(Rank, Wants)> {
        let tenant = parent.tenants.at(lane.partition()).map(|key| &self.policies.tenants[key]);
        if !lane.borrows() && tenant.is_some_and(|it| it.awaits_choice) {
            return None;
        }
        let account = self.account_of(child, lane.partition());
        let mut rank = self.own_rank(rule, child, lane, &account, None);
        if let Child::Queue(queue) = child {
            rank = rule.inherit(rank, self.queues[queue].lanes.get(lane)?.members.first_key()?);
        }
        // A reservation is served before anyone in line, so it would take the place of packing.
        if rank.tier() == Some(Tier::Packed) && tenant.is_some_and(|it| it.has_rivals) {
            wants.drop_reservations();
        }
        (!wants.is_empty()).then_some((rank, wants))
    }

    /// A child's rank by its own figures, if it had `account`. Hadoop's orderings may go by an
    /// application, which is `first` or else the first in line beneath the child.
    pub(crate) fn own_rank(
        &self,
        rule: &Rule,
        child: Child,
        lane: Lane,
        account: &Account,
        first: Option<AppKey>,
    ) -> Rank {
        let measure = self.cluster.measure(lane.partition());
        let reading = self.reading(rule, child, lane, account, &measure);
        let hadoop = |ordering| {
            let (weight, partition) = reading.map_or((1.0, 0.0), |it| (it.weight, it.partition));
            let mut contender = Contender {
                held: account.held(),
                demand: account.demand(),
                guarantee: Resources::ZERO,
                minimum: Resources::ZERO,
                weight,
                priority: Priority(0),
                seniority: 0,
            };
            match child {
                Child::Queue(queue) if ordering != Ordering::Fifo => {
                    let queue = &self.queues[queue];
                    contender.guarantee = queue.limits.at(lane.partition()).guarantee;
                    (contender.priority, contender.seniority) =
                        (queue.spec.priority, queue.seniority);
                }
                _ => {
                    if let Some(app) = first.or_else(|| self.first_beneath(child, lane)) {
                        contender.seniority = self.applications[app].seniority;
                        if let Child::User(_) = child {
                            contender.priority = self.applications[app].priority;
                            contender.guarantee = scale(measure.total, partition);
                        }
                    }
                }
            }
            rank(&ordering, &contender, &measure)
        };
        match &reading {
            Some(reading) => rule.rank(reading, hadoop),
            None => hadoop(Ordering::Drf { size_based_weight: false }),
        }
    }

    fn reading(
        &self,
        rule: &Rule,
        child: Child,
        lane: Lane,
        account: &Account,
        measure: &Measure,
    ) -> Option<Reading> {
        let key = self.tenant_key(child, lane.partition()).filter(|_| !lane.borrows())?;
        let (tenant, held) = (&self.policies.tenants[key], account.held());
        let portion = Portion::of(held, measure);
        let rates = Usage { used: portion.asset(), entitled: tenant.entitlement(account, measure) };
        Some(Reading {
            held: portion.dominant(),
            part_of_minimum: self.part_of_minimum(child, lane.partition(), held),
            is_starved: tenant.guard.is_overdue && held.is_zero(),
            weight: tenant.weight,
            partition: tenant.partition,
            fluid_share: tenant.fluid_share,
            outlook: tenant.seen.ahead(rates, rule.quantum),
            position: key.position(tenant.order),
        })
    }

    /// How much `held` is of a queue's configured minimum, unless it has reached that.
    pub(crate) fn part_of_minimum(
        &self,
        child: Child,
        partition: PartitionKey,
        held: Resources,
    ) -> Option<f64> {
        let Child::Queue(queue) = child else { return None };
        let minimum = self.queues[queue].limits.get(partition)?.configured_minimum();
        let minimum = Some(minimum).filter(|minimum| !minimum.is_zero())?;
        let minimum = self.cluster.measure(partition).counted(minimum);
        let kinds = (0..MAX_RESOURCE_TYPES).filter(|&kind| minimum[kind] > 0);
        let parts = kinds.map(|kind| held[kind] as f64 / minimum[kind] as f64);
        parts.reduce(f64::max).filter(|&part| part < 1.0)
    }

    fn first_beneath(&self, mut child: Child, lane: Lane) -> Option<AppKey> {
        loop {
            child = match child {
                Child::Queue(queue) => self.queues[queue].lanes.get(lane)?.members.first()?.member,
                Child::User(user) => {
                    return Some(self.users[user].lanes.get(lane)?.members.first()?.member);
                }
            };
        }
    }
}
