//! Preemption between two children of a queue that has MRYARN, QKnober or FLEX.
//!
//! A policy's [`PreemptionRule`] either forbids some of what the scheduler's own rules would do, or
//! replaces those rules with a guarantee. A configured minimum is restored under every policy.

use spinnery_conf::queues::{Preemption, SchedulerKind};
use spinnery_records::Resources;

use super::PreemptionPolicy;
use super::capacity::is_within_user_limit;
use super::outlook::{Holder, Outlook};
use crate::orderings::{Rank, Tier};
use crate::policies::{PreemptionRule, TOLERANCE};
use crate::state::{Account, AppKey, Child, Container, QueueKey};
use crate::work;

/// The scheduler's own preemption policies, bound by the orderings, and that of the guarantees
/// after them.
pub(super) fn bind(
    own: Vec<Box<dyn PreemptionPolicy>>,
    settings: &Preemption,
) -> Vec<Box<dyn PreemptionPolicy>> {
    let bound = own.into_iter().map(|policy| Box::new(Bound(policy)) as Box<dyn PreemptionPolicy>);
    bound.chain([Box::new(Guarantees(*settings)) as Box<dyn PreemptionPolicy>]).collect()
}

/// Two applications' users and queues, each with the queue that ranks it, upward to where they
/// are siblings.
struct Parting {
    taker: Vec<(Child, QueueKey)>,
    victim: Vec<(Child, QueueKey)>,
    /// The queue that ranks the last of each.
    queue: QueueKey,
}

impl Parting {
    /// None for two applications of one user in one leaf.
    fn of(outlook: &Outlook, taker: AppKey, victim: AppKey) -> Option<Self> {
        work::count(2);
        let [mut taker, mut victim] =
            [taker, victim].map(|app| Vec::from_iter(lineage(outlook, app)));
        while taker.pop_if(|last| Some(&*last) == victim.last()).is_some() {
            victim.pop();
        }
        Some(Parting { queue: taker.last()?.1, taker, victim })
    }
}

fn lineage(outlook: &Outlook, app: AppKey) -> impl Iterator<Item = (Child, QueueKey)> {
    outlook.ranker.view.lineage(outlook.state.applications[app].user)
}

fn used(outlook: &Outlook, child: Child) -> Resources {
    outlook.used(match child {
        Child::Queue(queue) => Holder::Queue(queue),
        Child::User(user) => Holder::User(user),
    })
}

/// The dominant share that a child has above its guarantee, if its parent's policy restores one.
fn surplus(outlook: &Outlook, (child, parent): (Child, QueueKey), less: Resources) -> Option<f64> {
    work::count(1);
    let guarantee = outlook.ranker.protected_share(child, parent, outlook.partition)?;
    Some(outlook.measure.share(used(outlook, child) - less) - guarantee)
}

fn is_short(surplus: f64) -> bool {
    surplus < -TOLERANCE
}

/// Whether the lowest of an application's user and queues that has a guarantee lacks it.
pub(super) fn lacks_guarantee(outlook: &Outlook, app: AppKey) -> bool {
    lineage(outlook, app).find_map(|it| surplus(outlook, it, Resources::ZERO)).is_some_and(is_short)
}

fn keeps_guarantees(outlook: &Outlook, steps: &[(Child, QueueKey)], less: Resources) -> bool {
    !steps.iter().filter_map(|&step| surplus(outlook, step, less)).any(is_short)
}

fn lacks_minimum(outlook: &Outlook, steps: &[(Child, QueueKey)], less: Resources) -> bool {
    let part = |child| {
        outlook.ranker.view.part_of_minimum(child, outlook.partition, used(outlook, child) - less)
    };
    steps.iter().any(|&(child, _)| part(child).is_some())
}

/// Where the last of `steps` would stand for the sake of the first, with `less` taken from all.
fn rank(outlook: &Outlook, steps: &[(Child, QueueKey)], less: Resources) -> Option<Rank> {
    let state = outlook.state;
    let lane = outlook.partition.own_lane();
    steps.iter().fold(None, |beneath, &(child, parent)| {
        work::count(2);
        let rule = outlook.ranker.rule_in(&state.queues[parent], lane)?;
        let used = used(outlook, child) - less;
        let demand = outlook
            .measure
            .counted(outlook.ranker.view.account_of(child, outlook.partition).demand());
        let account = Account { used, pending: demand - used, ..Account::default() };
        let own = outlook.ranker.own_rank(&rule, child, lane, &account, None);
        Some(beneath.map_or(own, |beneath| rule.inherit(own, beneath)))
    })
}

struct Bound(Box<dyn PreemptionPolicy>);

impl Bound {
    fn allows(outlook: &Outlook, taker: AppKey, victim: &Container) -> bool {
        let Some(parting) = Parting::of(outlook, taker, victim.application) else { return true };
        // A borrowed node is its owners' to take back, whatever the borrower is promised.
        if victim.asked_partition != outlook.partition
            || lacks_minimum(outlook, &parting.taker, Resources::ZERO)
        {
            return true;
        }
        if !keeps_guarantees(outlook, &parting.victim, victim.size) {
            return false;
        }
        let state = outlook.state;
        let rule =
            outlook.ranker.rule_in(&state.queues[parting.queue], outlook.partition.own_lane());
        let Some((rule, rank_of_taker)) = rule.zip(rank(outlook, &parting.taker, Resources::ZERO))
        else {
            return true;
        };
        let would_keep_room = Some(rank_of_taker) < rank(outlook, &parting.victim, victim.size);
        let is_allowed = match (rule.policy().preemption(), rank_of_taker.tier()) {
            (_, Some(Tier::Starved)) | (PreemptionRule::Rank, _) => would_keep_room,
            (PreemptionRule::RankInTier(only), tier) => tier == Some(only) && would_keep_room,
            (PreemptionRule::Guarantee, _) => return false,
        };
        if !is_allowed {
            let next = &outlook.preemptions.ledgers_move_at;
            let at = state.now + rule.quantum();
            next.set(Some(next.get().map_or(at, |next| next.min(at))));
        }
        is_allowed
    }
}

impl PreemptionPolicy for Bound {
    fn is_starved(&self, outlook: &Outlook, app: AppKey, size: &Resources) -> bool {
        self.0.is_starved(outlook, app, size)
    }

    fn is_exposed(&self, outlook: &Outlook, app: AppKey) -> bool {
        self.0.is_exposed(outlook, app)
    }

    fn may_take(
        &self,
        outlook: &Outlook,
        taker: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool {
        self.0.may_take(outlook, taker, size, victim) && Self::allows(outlook, taker, victim)
    }

    fn has_allowance(&self, outlook: &Outlook, app: AppKey) -> bool {
        self.0.has_allowance(outlook, app)
    }

    fn stays_within_leaf(&self) -> bool {
        self.0.stays_within_leaf()
    }

    fn overrides_reservations(&self) -> bool {
        self.0.overrides_reservations()
    }
}

/// Restores what a policy guarantees, and takes nobody below that. It spares AMs.
struct Guarantees(Preemption);

impl PreemptionPolicy for Guarantees {
    fn is_starved(&self, outlook: &Outlook, app: AppKey, _: &Resources) -> bool {
        let state = outlook.state;
        let id = outlook.state.applications[app].id;
        lacks_guarantee(outlook, app)
            && match state.plan.kind {
                SchedulerKind::Fair => {
                    outlook.preemptions.starvation.is_guarantee_overdue(id, state.now)
                }
                _ => is_within_user_limit(outlook, app),
            }
    }

    fn is_exposed(&self, outlook: &Outlook, app: AppKey) -> bool {
        let lowest = lineage(outlook, app).find_map(|it| surplus(outlook, it, Resources::ZERO));
        let leaf = &outlook.state.queues[outlook.state.applications[app].queue];
        leaf.spec.preemption.preemptable && lowest.is_some_and(|surplus| surplus > TOLERANCE)
    }

    fn may_take(
        &self,
        outlook: &Outlook,
        taker: AppKey,
        _: &Resources,
        victim: &Container,
    ) -> bool {
        if victim.is_am || !self.is_exposed(outlook, victim.application) {
            return false;
        }
        let Some(parting) = Parting::of(outlook, taker, victim.application) else { return false };
        let queue = &outlook.state.queues[parting.queue];
        let is_enabled = queue.is_parent
            || outlook.state.plan.kind == SchedulerKind::Fair
            || (self.0.within_queues.is_some() && queue.spec.preemption.preemptable_within);
        let sibling = parting.taker.last().and_then(|&it| surplus(outlook, it, Resources::ZERO));
        is_enabled
            && sibling.is_some_and(is_short)
            && keeps_guarantees(outlook, &parting.victim, victim.size)
            && !lacks_minimum(outlook, &parting.victim, victim.size)
    }

    fn has_allowance(&self, outlook: &Outlook, _: AppKey) -> bool {
        let taken = outlook.loss(Holder::Queue(outlook.state.queues.root));
        outlook.measure.share(taken) < f64::from(self.0.total_per_round) * (1.0 - 1e-6)
    }

    fn overrides_reservations(&self) -> bool {
        false
    }
}
