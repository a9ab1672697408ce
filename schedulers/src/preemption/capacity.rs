//! Preemption between Capacity queues. Each queue's ideal share is what it would hold if all had
//! asked at once.

use std::cmp::Reverse;

use rustc_hash::{FxBuildHasher, FxHashMap};
use spinnery_conf::queues::{Ordering, Preemption};
use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use super::PreemptionPolicy;
use super::projected_usage::{ProjectedUsage, UsageOwner};
use crate::calculator::{round_down, scale, scale_up};
use crate::limits::{WeightedShare, divide_by_weight};
use crate::state::{AppKey, Container, PartitionKey, QueueKey, State, User};
use crate::{limits, work};

/// The work that is counted for computing one queue's ideal share.
pub(super) const WORK_PER_QUEUE: usize = 4;

/// The preemption policy between Capacity queues, with each queue's ideal share for one round.
pub(super) struct IdealShares {
    by_queue: FxHashMap<QueueKey, Entitlement>,
}

/// One queue's demand and ideal share.
#[derive(Clone, Copy, Default)]
struct Entitlement {
    /// In use, or asked for within the limits.
    demand: Resources,
    /// In use where preemption is disabled.
    unpreemptable: Resources,
    ideal: Resources,
    /// The share of the partition that a leaf may lose in one round.
    allowance: f64,
}

impl IdealShares {
    pub fn new(state: &State, partition: PartitionKey, settings: &Preemption) -> Self {
        let calculator = state.cluster.calculator(partition);
        let queues = state.queues.all();
        work::count(WORK_PER_QUEUE * queues.len());
        let mut shares = IdealShares {
            by_queue: FxHashMap::with_capacity_and_hasher(queues.len(), FxBuildHasher),
        };
        queues.iter().rev().for_each(|&queue| shares.sum_demand(state, queue, partition));
        shares.of(state.queues.root).ideal = calculator.only_counted_types(calculator.total);
        queues.iter().for_each(|&queue| shares.divide(state, queue, partition));

        let step = state.plan.allocation.minimum;
        let mut total_excess = 0.0;
        for &key in queues.iter().filter(|&&key| !state.queues[key].is_parent) {
            let queue = &state.queues[key];
            let share = shares.of(key);
            // Rounding to the nearest container keeps a megabyte lost to earlier rounding from
            // deciding anything.
            share.ideal = round_down(share.ideal + scale(step, 0.5), step);
            let used = queue.accounts.at(partition).used;
            let dead_zone_end = scale(
                queue.limits.at(partition).guarantee,
                1.0 + f64::from(settings.ignored_over_capacity),
            );
            if queue.spec.preemption.preemptable && calculator.exceeds(used, dead_zone_end) {
                share.allowance = calculator.share(used - share.ideal);
                total_excess += share.allowance;
            }
        }
        let within_round = (f64::from(settings.total_per_round) / total_excess).min(1.0);
        for share in shares.by_queue.values_mut() {
            share.allowance *= within_round * f64::from(settings.natural_termination_factor);
        }
        shares
    }

    fn of(&mut self, queue: QueueKey) -> &mut Entitlement {
        self.by_queue.entry(queue).or_default()
    }

    fn sum_demand(&mut self, state: &State, key: QueueKey, partition: PartitionKey) {
        let queue = &state.queues[key];
        let used = queue.accounts.at(partition).used;
        let maximum = queue.limits.at(partition).maximum;
        let own = self.of(key);
        if !queue.is_parent {
            own.demand = used + allowed_pending(state, key, partition);
            own.unpreemptable =
                if queue.spec.preemption.preemptable { Resources::ZERO } else { used };
        }
        own.demand = own.demand.each_min(maximum).each_max(own.unpreemptable);
        let Entitlement { demand, unpreemptable, .. } = *own;
        if let Some(parent) = queue.parent {
            self.of(parent).demand += demand;
            self.of(parent).unpreemptable += unpreemptable;
        }
    }

    /// Divides a parent's ideal share. Every child gets its guarantee if it wants it. The rest goes
    /// to the highest priority where the parent has priorities, in proportion to guarantees, and
    /// last to those that have none.
    fn divide(&mut self, state: &State, parent: QueueKey, partition: PartitionKey) {
        let has_priorities = state.queues[parent].spec.ordering == Ordering::PriorityUtilization;
        let limits = |child: QueueKey| state.queues[child].limits.at(partition);
        let precedence = |child: &QueueKey| {
            let priority = has_priorities.then_some(state.queues[*child].spec.priority);
            (limits(*child).guarantee_fraction == 0.0, Reverse(priority))
        };
        let mut children = state.queues[parent].children.clone();
        children.sort_by_key(precedence);

        let mut rest = self.of(parent).ideal;
        for &child in &children {
            let share = self.of(child);
            let floor =
                share.demand.each_min(limits(child).guarantee).each_max(share.unpreemptable);
            share.ideal = state.cluster.calculator(partition).only_counted_types(floor);
            rest -= share.ideal;
        }
        for peers in children.chunk_by(|a, b| precedence(a) == precedence(b)) {
            for kind in 0..MAX_RESOURCE_TYPES {
                if rest[kind] == 0 {
                    continue;
                }
                let weighted_share = |&child: &QueueKey| WeightedShare {
                    weight: f64::from(limits(child).guarantee_fraction).max(1e-6),
                    floor: self.by_queue[&child].ideal[kind],
                    ceiling: self.by_queue[&child].demand[kind],
                };
                let weighted_shares: Vec<WeightedShare> =
                    peers.iter().map(weighted_share).collect();
                let available = rest[kind]
                    + weighted_shares
                        .iter()
                        .map(|weighted_share| weighted_share.floor)
                        .sum::<u64>();
                let parts = divide_by_weight(available, &weighted_shares);
                rest[kind] = available.saturating_sub(parts.iter().sum());
                peers
                    .iter()
                    .zip(parts)
                    .for_each(|(&child, part)| self.of(child).ideal[kind] = part);
            }
        }
    }

    /// A queue's entitlement. One that was created during the round is owed nothing, and gives
    /// nothing up.
    fn entitlement(&self, queue: QueueKey) -> &Entitlement {
        const NONE: Entitlement = Entitlement {
            demand: Resources::ZERO,
            unpreemptable: Resources::ZERO,
            ideal: Resources::ZERO,
            allowance: 0.0,
        };
        self.by_queue.get(&queue).unwrap_or(&NONE)
    }

    fn leaf_of(&self, projected: &ProjectedUsage, app: AppKey) -> (Resources, &Entitlement) {
        let leaf = projected.state.applications[app].queue;
        (projected.used(UsageOwner::Queue(leaf)), self.entitlement(leaf))
    }
}

/// What the active applications of a leaf ask for, as far as their users' limits go.
fn allowed_pending(state: &State, leaf: QueueKey, partition: PartitionKey) -> Resources {
    let queue = &state.queues[leaf];
    let calculator = state.cluster.calculator(partition);
    if queue.accounts.get(partition).is_none_or(|account| account.pending.is_zero()) {
        return Resources::ZERO;
    }
    let limit = limits::unreserved_user_limit(state, queue, partition.own_scope());
    let of_user = |user: &User| {
        work::count(1 + user.applications.len());
        let asking = user
            .applications
            .iter()
            .map(|&app| &state.applications[app])
            .filter(|app| app.is_asking(partition.tier()));
        let pending: Resources = asking.map(|app| app.accounts.at(partition).pending).sum();
        let Some(limit) = &limit else { return pending };
        let room = calculator.share(limits::weighted(state, limit, user))
            - calculator.share(user.accounts.at(partition).used);
        scale_up(pending, (room / calculator.share(pending)).clamp(0.0, 1.0))
    };
    queue.leaf.users.values().map(|&user| of_user(&state.users[user])).sum()
}

/// Whether the user of an application would be served, as far as the user limit goes.
pub(super) fn is_within_user_limit(projected: &ProjectedUsage, app: AppKey) -> bool {
    work::count(2);
    let state = projected.state;
    let application = &projected.state.applications[app];
    let limit = limits::unreserved_user_limit(
        state,
        &state.queues[application.queue],
        projected.partition.own_scope(),
    );
    let used = projected.used(UsageOwner::User(application.user));
    let user = &state.users[application.user];
    limit.is_none_or(|limit| !limits::is_above(state, &limit, user, used, &projected.calculator))
}

impl PreemptionPolicy for IdealShares {
    fn is_starved(&self, projected: &ProjectedUsage, app: AppKey, size: &Resources) -> bool {
        let (used, share) = self.leaf_of(projected, app);
        (0..MAX_RESOURCE_TYPES).all(|kind| size[kind] == 0 || used[kind] < share.ideal[kind])
            && is_within_user_limit(projected, app)
    }

    fn may_be_victim(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        let (used, share) = self.leaf_of(projected, app);
        share.allowance > 0.0 && !used.fits_in(&share.ideal)
    }

    /// Either the victim keeps its ideal share, or the requester stays within its own. In neither
    /// case is the victim then owed the room back, so preemption settles.
    fn may_preempt(
        &self,
        projected: &ProjectedUsage,
        requester: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool {
        let state = projected.state;
        let partition = projected.partition;
        let leaf = state.applications[victim.application].queue;
        if !self.may_be_victim(projected, victim.application)
            || leaf == state.applications[requester].queue
        {
            return false;
        }
        if victim.is_am {
            // As in Hadoop, a queue keeps the ApplicationMasters that its guarantee has room for.
            let queue = &state.queues[leaf];
            let fraction = limits::am_fraction(state, leaf, partition).unwrap_or(0.0);
            let kept = scale(queue.limits.at(partition).guarantee, fraction.into());
            if !projected.calculator.exceeds(queue.leaf.ams.at(partition), kept) {
                return false;
            }
        }
        let (used, share) = self.leaf_of(projected, victim.application);
        let keeps = |kind: usize| {
            used[kind] > share.ideal[kind] && (used - victim.size)[kind] >= share.ideal[kind]
        };
        let (requester_used, requester_share) = self.leaf_of(projected, requester);
        (0..MAX_RESOURCE_TYPES).any(keeps)
            || (requester_used + *size).fits_in(&requester_share.ideal)
    }

    fn has_allowance(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        let leaf = projected.state.applications[app].queue;
        // Without the margin, a rounding error would let 20% of ten containers allow a third.
        projected.calculator.share(projected.loss(UsageOwner::Queue(leaf)))
            < self.entitlement(leaf).allowance * (1.0 - 1e-6)
    }
}
