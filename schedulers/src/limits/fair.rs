//! The Fair Scheduler's minimums, maximums and shares.

use std::time::Duration;

use spinnery_conf::queues::{Amount, Calculator, Ordering};
use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use super::capacity::resolve;
use super::{WeightedShare, divide_by_weight};
use crate::calculator::ResourceCalculator;
use crate::orderings::application_weight;
use crate::state::{
    Account, AdmissionState, AppKey, ContainerTier, PartitionKey, Queue, QueueKey, State,
};

/// The only partition under the Fair Scheduler, which has no labels.
const DEFAULT_PARTITION: PartitionKey = PartitionKey::DEFAULT;
/// Up to this many queues, instantaneous shares follow every change at once.
const FEW_QUEUES: u32 = 256;
/// In a larger tree, the time between two computations of the shares grows with their cost.
const WAIT_PER_BUSY_QUEUE: Duration = Duration::from_millis(2);
const IDLE_PER_BUSY_QUEUE: u32 = 16;

/// Sets the limits of the children of `parent` from its own.
pub(super) fn compute_fair_limits(state: &mut State, parent: QueueKey, partition: PartitionKey) {
    if partition != DEFAULT_PARTITION {
        return;
    }
    if parent == state.queues.root {
        resolve_fair_settings(state, parent);
        let capacity = state.cluster.partitions[DEFAULT_PARTITION].capacity;
        let limits = state.limits_mut(parent, DEFAULT_PARTITION);
        limits.guarantee = capacity;
        limits.steady_share = limits.guarantee;
    }
    let children = state.queues[parent].children.clone();
    children.iter().for_each(|&child| resolve_fair_settings(state, child));
    let steady = state.queues[parent].limits.at(DEFAULT_PARTITION).steady_share;
    for (&child, share) in
        children.iter().zip(divide_among(state, parent, partition, &children, steady, |_| true))
    {
        state.limits_mut(child, DEFAULT_PARTITION).steady_share = share;
    }
    divide_instantaneous_share(state, parent, partition);
}

/// Works out the instantaneous shares beneath each of `tops`, after queues became busy or idle.
/// Returns how long the next computation has to wait.
///
/// Each share depends on all its siblings, so in a large tree doing this for every change would
/// cost the product of queues and applications. Apache YARN does it on a timer too, and until then
/// a queue that has just become busy has no share.
pub(super) fn update_fair_shares(
    state: &mut State,
    tier: ContainerTier,
    tops: impl IntoIterator<Item = QueueKey>,
) -> Duration {
    let partition = DEFAULT_PARTITION.in_tier(tier);
    let mut busy = 0;
    let mut idle = 0;
    for top in tops {
        for queue in state.queues.downward(top) {
            crate::work::count(1);
            divide_instantaneous_share(state, queue, partition);
            *if is_busy(&state.queues[queue], partition) { &mut busy } else { &mut idle } += 1;
        }
    }
    if busy + idle <= FEW_QUEUES {
        return Duration::ZERO;
    }
    WAIT_PER_BUSY_QUEUE * (busy + idle / IDLE_PER_BUSY_QUEUE)
}

fn resolve_fair_settings(state: &mut State, queue: QueueKey) {
    let total = state.cluster.partitions[DEFAULT_PARTITION].capacity;
    let share = state.queues[queue].spec.share("");
    let limits = state.limits_mut(queue, DEFAULT_PARTITION);
    limits.weight = share.capacity.memory().as_weight().unwrap_or(1.0);
    limits.minimum = resolve(&share.minimum, total);
    limits.maximum = resolve(&share.maximum, total).each_max(limits.minimum);
    for (kind, amount) in share.maximum.0.into_iter().enumerate() {
        if amount == Amount::Percent(100.0) {
            limits.maximum[kind] = u64::MAX;
        }
    }
}

/// Whether a queue has an instantaneous share. In the lower tier it needs to have demand there.
fn is_busy(queue: &Queue, partition: PartitionKey) -> bool {
    match partition.tier() {
        ContainerTier::Guaranteed => queue.running > 0,
        ContainerTier::Lower => queue.accounts.get(partition).is_some_and(Account::is_busy),
    }
}

pub(super) fn divide_instantaneous_share(
    state: &mut State,
    parent: QueueKey,
    partition: PartitionKey,
) {
    let queue = &state.queues[parent];
    if queue.children.is_empty() {
        return;
    }
    let (busy, idle): (Vec<_>, Vec<_>) =
        queue.children.iter().partition(|&&child| is_busy(&state.queues[child], partition));
    let whole = queue.limits.at(partition).guarantee;
    let mut shares = divide_among(state, parent, partition, &busy, whole, |_| true);
    // A queue with only best-effort applications runs only ApplicationMasters in the guaranteed
    // tier. It keeps its share, which sets their limit, but the others get theirs as if it had no
    // weight. Otherwise best-effort work would lower their headroom and their own such limits.
    let has_weight = Queue::runs_guaranteed_work;
    if !partition.tier().is_lower() && !busy.iter().all(|&child| has_weight(&state.queues[child])) {
        let undisturbed = divide_among(state, parent, partition, &busy, whole, has_weight);
        for ((share, undisturbed), &child) in shares.iter_mut().zip(undisturbed).zip(&busy) {
            if has_weight(&state.queues[child]) {
                *share = undisturbed;
            }
        }
    }
    let nothing = idle.into_iter().map(|child| (child, Resources::ZERO));
    for (child, share) in busy.into_iter().zip(shares).chain(nothing) {
        state.limits_mut(child, partition).guarantee = share;
    }
}

fn divide_among(
    state: &State,
    parent: QueueKey,
    partition: PartitionKey,
    among: &[QueueKey],
    whole: Resources,
    has_weight: impl Fn(&Queue) -> bool,
) -> Vec<Resources> {
    let whole = fair_calculator(state, &state.queues[parent]).only_counted_types(whole);
    let mut shares = vec![Resources::ZERO; among.len()];
    for kind in (0..MAX_RESOURCE_TYPES).filter(|&kind| whole[kind] > 0) {
        let weighted_share = |&child: &QueueKey| {
            let limits = state.queues[child].limits.at(partition);
            let floor = limits.minimum[kind];
            let ceiling = limits.maximum[kind];
            let weight = if has_weight(&state.queues[child]) { limits.weight.into() } else { 0.0 };
            WeightedShare { weight, floor, ceiling }
        };
        let weighted_shares: Vec<WeightedShare> = among.iter().map(weighted_share).collect();
        for (share, part) in shares.iter_mut().zip(divide_by_weight(whole[kind], &weighted_shares))
        {
            share[kind] = part;
        }
    }
    shares
}

/// The calculator by which a queue divides its share. `fair` and `fifo` divide only memory, and so
/// leave no share of any other resource to the queues beneath.
pub(crate) fn fair_calculator(state: &State, queue: &Queue) -> ResourceCalculator {
    let shares_everything =
        |queue: &Queue| !matches!(queue.spec.ordering, Ordering::Fair { .. } | Ordering::Fifo);
    let mut path_to_root =
        std::iter::successors(Some(queue), |child| Some(&state.queues[child.parent?]));
    let calculator = match queue.spec.ordering {
        Ordering::Drf { .. } if !state.has_policies => Calculator::Dominant,
        _ if state.has_policies && path_to_root.all(shares_everything) => Calculator::Dominant,
        _ => Calculator::MemoryOnly,
    };
    ResourceCalculator {
        kind: calculator,
        total: state.cluster.partitions[DEFAULT_PARTITION].capacity,
    }
}

/// The applications of a leaf that run in a tier, each with its part of the leaf's share there.
pub(crate) fn application_shares(
    state: &State,
    leaf: QueueKey,
    tier: ContainerTier,
) -> Vec<(AppKey, Resources)> {
    let queue = &state.queues[leaf];
    let whole = fair_calculator(state, queue)
        .only_counted_types(queue.limits.at(DEFAULT_PARTITION.in_tier(tier)).guarantee);
    let runs = |&app: &AppKey| {
        let application = &state.applications[app];
        application.admission_state >= AdmissionState::Runnable
            && (!tier.is_lower() || application.total_in(tier).is_busy())
    };
    let running: Vec<AppKey> = state.applications_of(leaf).filter(runs).collect();
    let oldest = running.iter().min_by_key(|&&app| state.applications[app].creation_order).copied();
    let weight = |&app: &AppKey| match &queue.spec.ordering {
        Ordering::Fifo => f64::from(Some(app) == oldest),
        ordering => application_weight(ordering, state.applications[app].total_in(tier).demand()),
    };
    let weights: f64 = running.iter().map(weight).sum();
    let share = |app| whole.map(|amount| (amount as f64 * weight(app) / weights) as u64);
    running.iter().map(|app| (*app, share(app))).collect()
}

/// Whether an application has less than an equal part of its leaf's share.
pub(crate) fn is_below_fair_share(state: &State, app: AppKey, tier: ContainerTier) -> bool {
    let application = &state.applications[app];
    let queue = &state.queues[application.queue];
    // Under `fifo` the whole share belongs to the first application, which is the one that is
    // served.
    let parts = if queue.spec.ordering == Ordering::Fifo { 1 } else { queue.running.max(1) };
    let calculator = fair_calculator(state, queue);
    calculator.share(application.total_in(tier).used) * f64::from(parts)
        < calculator.share(queue.limits.at(DEFAULT_PARTITION.in_tier(tier)).guarantee)
}
