//! The limits of queues and users. A check that fails returns the [`Limit`] that binds.

mod ams;
mod capacity;
mod fair;
mod headroom;
mod lower_tier;
mod users;
mod weighted_shares;

pub(crate) use ams::{am_fraction, am_limit, check_am_limits, user_am_limit};
pub(crate) use capacity::has_capacity_for_leaf;
pub(crate) use fair::{application_shares, fair_calculator, is_below_fair_share};
pub(crate) use headroom::{headroom, limit_of};
use spinnery_conf::queues::{Amount, SchedulerKind};
use spinnery_records::{Resources, Tier};
pub(crate) use users::{
    check_user_against, check_user_limit, is_above, limit_among_all_users, unreserved_user_limit,
    user_limit, weighted,
};
pub(crate) use weighted_shares::{WeightedShare, divide_by_weight};

use crate::state::{
    Account, ContainerTier, Limits, NodeScope, PartitionKey, Queue, QueueKey, State,
};
use crate::work;

/// The outcome of checking a limit. The error is boxed to keep the common outcome small.
pub(crate) type LimitCheck = Result<(), Box<Limit>>;

/// A limit that stops an application, with its numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    RunningInQueue { queue: QueueKey, limit: u32 },
    RunningOfUser { limit: u32 },
    AmsInQueue { held: Resources, limit: Resources },
    AmsOfUser { held: Resources, limit: Resources },
    QueueMaximum { queue: QueueKey, held: Resources, limit: Resources },
    User { held: Resources, limit: Resources, cause: UserLimitCause, weight: f32 },
}

/// Which of the rules for a user's limit has set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UserLimitCause {
    /// `user-limit-factor` times the queue's capacity.
    Factor,
    /// The queue's maximum, where the factor does not apply: it is off, the queue has no capacity,
    /// or the request borrows or is in the lower tier.
    Maximum,
    /// A part of the queue, which other users want too.
    Sharing,
}

/// Brings a tier's limits up to date, and returns whether any are new. This is deferred until
/// they are needed, because many nodes tend to register at once.
pub(crate) fn update_limits(state: &mut State, tier: ContainerTier, will_preempt: bool) -> bool {
    let now = state.now;
    let stale_limits = state.take_stale_limits(tier);
    let stale_fair_shares = state.pending_work[tier].take_stale_fair_shares(now, will_preempt);
    let are_limits_new = !stale_limits.is_empty() || !stale_fair_shares.is_empty();
    stale_limits
        .into_iter()
        .for_each(|(top, partitions)| compute_limits(state, tier, top, partitions));
    if !stale_fair_shares.is_empty() {
        let wait = fair::update_fair_shares(state, tier, stale_fair_shares);
        state.pending_work[tier].postpone_fair_shares(now + wait);
    }
    are_limits_new
}

/// Works out the limits of the queues beneath `top`, in these partitions.
fn compute_limits(
    state: &mut State,
    tier: ContainerTier,
    top: QueueKey,
    partitions: Vec<PartitionKey>,
) {
    let queues = state.queues.downward(top);
    for partition in partitions {
        work::count(queues.len());
        for &queue in &queues {
            match state.plan.kind {
                _ if tier.is_lower() => {
                    lower_tier::compute_lower_tier_limits(state, queue, partition)
                }
                SchedulerKind::Fair => fair::compute_fair_limits(state, queue, partition),
                _ => capacity::compute_capacity_limits(state, queue, partition),
            }
        }
    }
    for queue in queues {
        pool_guarantees(state, queue, tier);
    }
}

/// Sums a queue's limits over the non-exclusive partitions. Queues that borrow are ordered by their
/// use of that guarantee.
fn pool_guarantees(state: &mut State, key: QueueKey, tier: ContainerTier) {
    let partitions = &state.cluster.partitions;
    let queue = &state.queues[key];
    let lends = |&(partition, _): &(PartitionKey, &Limits)| {
        partition.tier() == tier
            && partitions.contains(partition)
            && partitions[partition].is_shared
    };
    let pooled =
        queue.limits.iter().filter(lends).map(|(_, limits)| *limits).reduce(|sum, limits| Limits {
            guarantee: sum.guarantee + limits.guarantee,
            maximum: sum.maximum + limits.maximum,
            ..sum
        });
    if let Some(pooled) = pooled {
        *state.limits_mut(key, PartitionKey::POOL.in_tier(tier)) = pooled;
    }
}

/// Checks that `size` more stays within the maximum of `leaf` and of every queue above it.
/// `reading` picks the part of an account that counts.
pub(crate) fn check_queue_maximums(
    state: &State,
    leaf: QueueKey,
    scope: NodeScope,
    size: &Resources,
    reading: impl Fn(&Account) -> Resources,
) -> LimitCheck {
    for (key, queue) in state.queues.upward(leaf) {
        let held = queue.accounts.get(scope.partition()).map_or(Resources::ZERO, &reading);
        let limit = state.maximum_in(queue, scope);
        if !size.fits_in(&(limit - held)) {
            return Err(Limit::QueueMaximum { queue: key, held, limit }.into());
        }
    }
    Ok(())
}

/// What a leaf could hold if it took all that is free and allowed now.
pub(crate) fn reachable(state: &State, leaf: QueueKey, partition: PartitionKey) -> Resources {
    let held = |queue: &Queue| queue.accounts.at(partition).held();
    let room = |(_, queue): (_, &Queue)| queue.limits.at(partition).maximum - held(queue);
    let least = state.queues.upward(leaf).map(room).fold(Resources::UNLIMITED, Resources::each_min);
    let leaf = &state.queues[leaf];
    (held(leaf) + least).each_min(leaf.limits.at(partition).maximum)
}

/// What is not allocated in a partition of the guaranteed tier.
pub(crate) fn free_in(state: &State, partition: PartitionKey) -> Resources {
    let used = state.queues[state.queues.root].accounts.at(partition).used;
    state.cluster.partitions[partition].capacity - used
}

/// How many applications a leaf may have, in all and of one user.
pub(crate) fn maximum_applications(state: &State, leaf: QueueKey) -> Option<(u32, u32)> {
    let queue = &state.queues[leaf];
    // Hadoop exempts the leaves of a managed parent, whose capacity may be none for a while.
    let is_exempt = queue.parent.is_some_and(|parent| state.queues[parent].spec.is_managed());
    if state.plan.kind != SchedulerKind::Capacity || is_exempt {
        return None;
    }
    let partitions = state.cluster.partitions.iter();
    let limits: Vec<Limits> = partitions.map(|(key, _)| queue.limits.at(key)).collect();
    // Hadoop's rule would let a queue that lives on the lower tier alone accept nothing.
    let lives_on_lower_tier = queue.tier != Tier::Guaranteed
        && limits.iter().all(|limits| limits.guarantee_fraction == 0.0);
    let fractions = limits.iter().map(|limits| {
        if lives_on_lower_tier { limits.maximum_fraction } else { limits.guarantee_fraction }
    });
    // An absolute amount has no fraction of the cluster until there are nodes.
    let is_absolute = |(_, queue): (_, &Queue)| {
        matches!(queue.spec.share("").capacity.memory(), Amount::Absolute(_))
    };
    let is_unknown = state.cluster.nodes.len() == 0
        && (!state.plan.legacy_queue_mode || state.queues.upward(leaf).any(is_absolute));
    let fraction = if is_unknown { 1.0 } else { fractions.fold(0.0, f32::max) };
    let part = (state.plan.maximum_applications as f32 * fraction) as u32;
    let of_queue = queue.spec.maximum_applications.unwrap_or(part);
    let of_user = queue.spec.user_limits.as_ref().and_then(|limits| {
        Some((of_queue as f32 * (limits.minimum_percent / 100.0) * limits.factor?) as u32)
    });
    Some((of_queue, of_user.map_or(of_queue, |of_user| of_user.min(of_queue))))
}
