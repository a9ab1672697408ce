//! Preemption between two children of a queue that has MRYARN, QKnober or FLEX.
//!
//! A policy's [`PreemptionRule`] either forbids some of what the scheduler's own rules would do, or
//! replaces those rules with a guarantee. A configured minimum is restored under every policy.

use spinnery_conf::queues::{Preemption, SchedulerKind};
use spinnery_records::Resources;

use super::PreemptionPolicy;
use super::capacity::is_within_user_limit;
use super::projected_usage::{ProjectedUsage, UsageOwner};
use crate::orderings::{Band, Rank};
use crate::policies::{PathStep, PreemptionRule, TOLERANCE};
use crate::state::{Account, AppKey, Child, Container, QueueKey};
use crate::work;

/// Wraps the scheduler's own preemption policies so that they obey the queues' policies, and
/// appends the one that restores guarantees.
pub(super) fn constrain(
    own: Vec<Box<dyn PreemptionPolicy>>,
    settings: &Preemption,
) -> Vec<Box<dyn PreemptionPolicy>> {
    let constrained = own
        .into_iter()
        .map(|policy| Box::new(RuleBoundPolicy { inner: policy }) as Box<dyn PreemptionPolicy>);
    constrained
        .chain([Box::new(Guarantees { settings: *settings }) as Box<dyn PreemptionPolicy>])
        .collect()
}

/// The paths of two applications from their users upward, as far as the level where they are
/// siblings.
struct DivergingPaths {
    requester: Vec<PathStep>,
    victim: Vec<PathStep>,
    /// The queue at which the paths meet, which ranks the last step of each.
    queue: QueueKey,
}

impl DivergingPaths {
    /// The paths, or `None` for two applications of one user in one leaf.
    fn of(projected: &ProjectedUsage, requester: AppKey, victim: AppKey) -> Option<Self> {
        work::count(2);
        let [mut requester, mut victim] =
            [requester, victim].map(|app| Vec::from_iter(path_to_root(projected, app)));
        while requester.pop_if(|last| Some(&*last) == victim.last()).is_some() {
            victim.pop();
        }
        Some(DivergingPaths { queue: requester.last()?.parent, requester, victim })
    }
}

fn path_to_root(projected: &ProjectedUsage, app: AppKey) -> impl Iterator<Item = PathStep> {
    projected.ranker.view.path_to_root(projected.state.applications[app].user)
}

fn used(projected: &ProjectedUsage, child: Child) -> Resources {
    projected.used(match child {
        Child::Queue(queue) => UsageOwner::Queue(queue),
        Child::User(user) => UsageOwner::User(user),
    })
}

/// The dominant share that a child has above its guarantee, if its parent's policy restores one.
fn surplus(
    projected: &ProjectedUsage,
    PathStep { child, parent }: PathStep,
    less: Resources,
) -> Option<f64> {
    work::count(1);
    let guarantee = projected.ranker.protected_share(child, parent, projected.partition)?;
    Some(projected.calculator.share(used(projected, child) - less) - guarantee)
}

fn is_short(surplus: f64) -> bool {
    surplus < -TOLERANCE
}

/// Whether the lowest of an application's user and queues that has a guarantee lacks it.
pub(super) fn lacks_guarantee(projected: &ProjectedUsage, app: AppKey) -> bool {
    path_to_root(projected, app)
        .find_map(|step| surplus(projected, step, Resources::ZERO))
        .is_some_and(is_short)
}

fn keeps_guarantees(projected: &ProjectedUsage, steps: &[PathStep], less: Resources) -> bool {
    !steps.iter().filter_map(|&step| surplus(projected, step, less)).any(is_short)
}

fn lacks_minimum(projected: &ProjectedUsage, steps: &[PathStep], less: Resources) -> bool {
    let part = |child| {
        projected.ranker.view.part_of_minimum(
            child,
            projected.partition,
            used(projected, child) - less,
        )
    };
    steps.iter().any(|&PathStep { child, .. }| part(child).is_some())
}

/// The rank of the last of `steps`, with what it inherits from the steps beneath, if each had
/// `less` taken from it.
fn rank(projected: &ProjectedUsage, steps: &[PathStep], less: Resources) -> Option<Rank> {
    let state = projected.state;
    let scope = projected.partition.own_scope();
    steps.iter().fold(None, |beneath, &PathStep { child, parent }| {
        work::count(2);
        let effective = projected.ranker.effective_policy(&state.queues[parent], scope)?;
        let used = used(projected, child) - less;
        let demand = projected.calculator.only_counted_types(
            projected.ranker.view.account_of(child, projected.partition).demand(),
        );
        let account = Account { used, pending: demand - used, ..Account::default() };
        let own = projected.ranker.own_rank(&effective, child, scope, &account, None);
        Some(beneath.map_or(own, |beneath| effective.inherit(own, beneath)))
    })
}

/// One of the scheduler's own preemption policies, limited by the queues' [`PreemptionRule`]s.
struct RuleBoundPolicy {
    inner: Box<dyn PreemptionPolicy>,
}

impl RuleBoundPolicy {
    fn allows(projected: &ProjectedUsage, requester: AppKey, victim: &Container) -> bool {
        let Some(paths) = DivergingPaths::of(projected, requester, victim.application) else {
            return true;
        };
        // A partition's own queues may take back a borrowed node, whatever the borrower is
        // guaranteed.
        if victim.asked_partition != projected.partition.guaranteed()
            || lacks_minimum(projected, &paths.requester, Resources::ZERO)
        {
            return true;
        }
        if !keeps_guarantees(projected, &paths.victim, victim.size) {
            return false;
        }
        let state = projected.state;
        let effective = projected
            .ranker
            .effective_policy(&state.queues[paths.queue], projected.partition.own_scope());
        let Some((effective, requester_rank)) =
            effective.zip(rank(projected, &paths.requester, Resources::ZERO))
        else {
            return true;
        };
        let would_keep_room = Some(requester_rank) < rank(projected, &paths.victim, victim.size);
        let is_allowed = match (effective.policy().preemption(), requester_rank.band()) {
            (_, Some(Band::Starved)) | (PreemptionRule::Rank, _) => would_keep_room,
            (PreemptionRule::RankInBand(only), band) => band == Some(only) && would_keep_room,
            (PreemptionRule::Guarantee, _) => return false,
        };
        if !is_allowed {
            let next = &projected.preemptions.retry_at;
            let at = state.now + effective.quantum();
            next.set(Some(next.get().map_or(at, |next| next.min(at))));
        }
        is_allowed
    }
}

impl PreemptionPolicy for RuleBoundPolicy {
    fn is_starved(&self, projected: &ProjectedUsage, app: AppKey, size: &Resources) -> bool {
        self.inner.is_starved(projected, app, size)
    }

    fn may_be_victim(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        self.inner.may_be_victim(projected, app)
    }

    fn may_preempt(
        &self,
        projected: &ProjectedUsage,
        requester: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool {
        self.inner.may_preempt(projected, requester, size, victim)
            && Self::allows(projected, requester, victim)
    }

    fn has_allowance(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        self.inner.has_allowance(projected, app)
    }

    fn stays_within_leaf(&self) -> bool {
        self.inner.stays_within_leaf()
    }

    fn overrides_reservations(&self) -> bool {
        self.inner.overrides_reservations()
    }
}

/// The preemption policy that restores what a queue's policy guarantees. It takes nobody below a
/// guarantee, and never preempts an ApplicationMaster.
struct Guarantees {
    settings: Preemption,
}

impl PreemptionPolicy for Guarantees {
    fn is_starved(&self, projected: &ProjectedUsage, app: AppKey, _: &Resources) -> bool {
        let state = projected.state;
        let id = projected.state.applications[app].id;
        lacks_guarantee(projected, app)
            && match state.plan.kind {
                SchedulerKind::Fair => {
                    projected.preemptions.starvation.is_guarantee_overdue(id, state.now)
                }
                _ => is_within_user_limit(projected, app),
            }
    }

    fn may_be_victim(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        let lowest =
            path_to_root(projected, app).find_map(|step| surplus(projected, step, Resources::ZERO));
        let leaf = &projected.state.queues[projected.state.applications[app].queue];
        leaf.spec.preemption.preemptable && lowest.is_some_and(|surplus| surplus > TOLERANCE)
    }

    fn may_preempt(
        &self,
        projected: &ProjectedUsage,
        requester: AppKey,
        _: &Resources,
        victim: &Container,
    ) -> bool {
        if victim.is_am || !self.may_be_victim(projected, victim.application) {
            return false;
        }
        let Some(paths) = DivergingPaths::of(projected, requester, victim.application) else {
            return false;
        };
        let queue = &projected.state.queues[paths.queue];
        let is_enabled = queue.is_parent
            || projected.state.plan.kind == SchedulerKind::Fair
            || (self.settings.within_queues.is_some() && queue.spec.preemption.preemptable_within);
        let sibling =
            paths.requester.last().and_then(|&step| surplus(projected, step, Resources::ZERO));
        is_enabled
            && sibling.is_some_and(is_short)
            && keeps_guarantees(projected, &paths.victim, victim.size)
            && !lacks_minimum(projected, &paths.victim, victim.size)
    }

    fn has_allowance(&self, projected: &ProjectedUsage, _: AppKey) -> bool {
        let taken = projected.loss(UsageOwner::Queue(projected.state.queues.root));
        projected.calculator.share(taken) < f64::from(self.settings.total_per_round) * (1.0 - 1e-6)
    }

    fn overrides_reservations(&self) -> bool {
        false
    }
}
