//! The limits on what ApplicationMasters (AMs) may hold of a queue, which leave room for their
//! workers.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{Resources, Tier};

use super::{Limit, LimitCheck};
use crate::calculator::{round_up, scale_up};
use crate::state::{AppKey, ApplicationMaster, PartitionKey, Queue, QueueKey, State, User};

pub(crate) fn check_am_limits(state: &State, app: AppKey) -> LimitCheck {
    let application = &state.applications[app];
    let ApplicationMaster { size, partition, .. } = application.am;
    let calculator = state.cluster.calculator(partition);
    let fits = |held, limit| calculator.only_counted_types(held + size).fits_in(&limit);

    let Some(limit) = am_limit(state, application.queue, partition, size) else {
        return Ok(());
    };
    let held = state.queues[application.queue].leaf.ams.at(partition);
    // Capacity lets a queue's first AM start whatever its size. Fair does not.
    let is_first = held.is_zero() && state.plan.kind == SchedulerKind::Capacity;
    if is_first || size.is_zero() {
        return Ok(());
    }
    if !fits(held, limit) {
        return Err(Limit::AmsInQueue { held, limit }.into());
    }
    let user = &state.users[application.user];
    match (user.ams.at(partition), user_am_limit(state, user, partition)) {
        (held, Some(limit)) if !fits(held, limit) => Err(Limit::AmsOfUser { held, limit }.into()),
        _ => Ok(()),
    }
}

pub(crate) fn am_fraction(state: &State, leaf: QueueKey, partition: PartitionKey) -> Option<f32> {
    let spec = &state.queues[leaf].spec;
    let own = spec.shares.get(&*state.cluster.partitions[partition].label);
    own.and_then(|share| share.am_fraction).or(spec.am_fraction)
}

/// What a leaf's AMs may hold once one of `size` joins them.
pub(crate) fn am_limit(
    state: &State,
    leaf: QueueKey,
    partition: PartitionKey,
    size: Resources,
) -> Option<Resources> {
    let fraction = am_fraction(state, leaf, partition)?.into();
    let limits = state.queues[leaf].limits.at(partition);
    if state.plan.kind == SchedulerKind::Fair {
        // `FSLeafQueue.computeMaxAMResource` uses the free amount of any resource of which the
        // queue has no share. It runs when a node has room, so the AM's size is free then.
        let free = super::free_in(state, partition).each_max(size).each_min(limits.maximum);
        let share = limits.guarantee.zip_with(free, |own, free| if own > 0 { own } else { free });
        return Some(scale_up(share, fraction));
    }
    let reachable = super::reachable(state, leaf, partition);
    let guarantee = state.cluster.calculator(partition).only_counted_types(limits.guarantee);
    let may_borrow = (partition.is_default() || needs_no_guarantee(&state.queues[leaf], partition))
        && guarantee.fits_in(&reachable);
    let usable = if may_borrow { reachable } else { limits.guarantee };
    Some(round_up(scale_up(usable, fraction), state.plan.allocation.minimum))
}

pub(crate) fn user_am_limit(
    state: &State,
    user: &User,
    partition: PartitionKey,
) -> Option<Resources> {
    let queue = &state.queues[user.queue];
    let settings = queue.spec.user_limits.as_ref()?;
    let mut fraction = am_fraction(state, user.queue, partition)?;
    if let Some(factor) = settings.factor {
        let mut part = settings.minimum_percent / 100.0;
        if part < 1.0 {
            part = part.max(1.0 / queue.leaf.competitors.max(1) as f32);
        }
        fraction *= (part * user.weight).min(1.0) * factor;
    }
    let limits = queue.limits.at(partition);
    let usable =
        if needs_no_guarantee(queue, partition) { limits.maximum } else { limits.guarantee };
    Some(round_up(scale_up(usable, fraction.into()), state.plan.allocation.minimum))
}

/// Whether a leaf's workers run in the lower tier, so that its guarantee says nothing of how many
/// AMs it can keep busy. Its limits on AMs then go by its maximum.
fn needs_no_guarantee(leaf: &Queue, partition: PartitionKey) -> bool {
    match leaf.tier {
        Tier::Guaranteed => false,
        Tier::Overflow => leaf.limits.at(partition).guarantee.is_zero(),
        Tier::BestEffort => true,
    }
}
