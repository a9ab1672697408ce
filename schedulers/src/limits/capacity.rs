//! The Capacity Scheduler's guarantees and maximums, from percentages, weights and amounts.

use spinnery_conf::queues::{Amount, Amounts, Share};
use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use crate::calculator::{ResourceCalculator, scale};
use crate::state::{Limits, PartitionKey, QueueKey, State};

/// Sets the limits of the children of `parent` from its own.
pub(super) fn compute_capacity_limits(
    state: &mut State,
    parent: QueueKey,
    partition: PartitionKey,
) {
    let calculator = state.cluster.calculator(partition);
    if parent == state.queues.root {
        *state.limits_mut(parent, partition) = Limits {
            guarantee: calculator.total,
            maximum: calculator.total,
            guarantee_fraction: 1.0,
            maximum_fraction: 1.0,
            ..Limits::default()
        };
    }
    let queue = &state.queues[parent];
    let label = &state.cluster.partitions[partition].label;
    let above = queue.limits.at(partition);
    let mut children = queue.children.clone();
    // As in Hadoop, a queue that sets nothing for a label gets not even idle room there.
    let closed = Share { maximum: Amounts::percent(0.0), ..Share::default() };
    let share = |&child: &QueueKey| {
        state.queues[child].spec.shares.get(&**label).map_or(closed, |share| **share)
    };
    let limits = if queue.spec.is_managed() {
        // Capacity goes to the leaves that have been busy longest.
        let precedence = |child: &QueueKey| {
            let child = &state.queues[*child];
            (child.applications == 0, child.leaf.busy_since)
        };
        children.sort_by_key(precedence);
        divide_managed(children.iter().map(share), &above, &calculator)
    } else {
        let shares: Vec<Share> = children.iter().map(share).collect();
        divide(&shares, &above, &calculator, state.plan.legacy_queue_mode)
    };
    for (child, limits) in children.into_iter().zip(limits) {
        *state.limits_mut(child, partition) = limits;
    }
}

/// Whether a managed parent has capacity left for one more leaf.
pub(crate) fn has_capacity_for_leaf(state: &State, parent: QueueKey) -> bool {
    let queue = &state.queues[parent];
    let partition = PartitionKey::DEFAULT;
    let share =
        queue.spec.templates.as_ref().map(|templates| templates.leaf.share("")).unwrap_or_default();
    entitled_leaves(&share, &queue.limits.at(partition), &state.cluster.calculator(partition))
        > queue.children.len()
}

fn divide(
    shares: &[Share],
    above: &Limits,
    calculator: &ResourceCalculator,
    legacy: bool,
) -> Vec<Limits> {
    if legacy && let Some(fractions) = plain_fractions(shares) {
        let limits = |(share, fraction)| by_fraction(share, fraction, above, calculator);
        return shares.iter().zip(fractions).map(limits).collect();
    }
    let mut guarantees = vec![Resources::ZERO; shares.len()];
    for kind in (0..MAX_RESOURCE_TYPES).filter(|&kind| above.guarantee[kind] > 0) {
        let amounts: Vec<Amount> = shares.iter().map(|share| share.capacity.0[kind]).collect();
        for (guarantee, part) in guarantees.iter_mut().zip(parts(&amounts, above.guarantee[kind])) {
            guarantee[kind] = part;
        }
    }
    let limits = |(share, guarantee)| by_amount(share, guarantee, above, calculator);
    shares.iter().zip(guarantees).map(limits).collect()
}

/// Each sibling's fraction of the parent, unless some have absolute amounts.
fn plain_fractions(shares: &[Share]) -> Option<Vec<f32>> {
    let amounts = || shares.iter().map(|share| share.capacity.memory());
    let weights: f32 = amounts().map(|amount| amount.as_weight().unwrap_or(0.0)).sum();
    let fraction = |amount| match amount {
        Amount::Percent(percent) => Some(percent / 100.0),
        Amount::Weight(weight) => Some(if weights > 0.0 { weight / weights } else { 0.0 }),
        Amount::Absolute(_) => None,
    };
    amounts().map(fraction).collect()
}

/// Divides one resource: absolute amounts first, scaled down if they are more than there is;
/// then percentages of the rest; then weights of what remains.
fn parts(amounts: &[Amount], whole: u64) -> impl Iterator<Item = u64> {
    let mut absolute = 0.0;
    let mut percent = 0.0;
    let mut weights = 0.0;
    for amount in amounts {
        match *amount {
            Amount::Absolute(amount) => absolute += amount as f64,
            Amount::Percent(amount) => percent += f64::from(amount),
            Amount::Weight(amount) => weights += f64::from(amount),
        }
    }
    let whole = whole as f64;
    let rest = (whole - absolute).max(0.0);
    let remainder = rest * (100.0 - percent).max(0.0) / 100.0;
    amounts.iter().map(move |amount| match *amount {
        Amount::Absolute(amount) if absolute > whole => (amount as f64 * whole / absolute) as u64,
        Amount::Absolute(amount) => amount,
        Amount::Percent(amount) => (rest * f64::from(amount) / percent.max(100.0)) as u64,
        Amount::Weight(amount) => (remainder * f64::from(amount) / weights).round() as u64,
    })
}

/// Gives the leaves of a managed parent their template's capacity while it lasts, and then none.
fn divide_managed(
    shares: impl Iterator<Item = Share>,
    above: &Limits,
    calculator: &ResourceCalculator,
) -> Vec<Limits> {
    let limits = |(position, share): (usize, Share)| {
        let is_entitled = position < entitled_leaves(&share, above, calculator);
        match share.capacity.memory() {
            _ if !is_entitled => by_fraction(&share, 0.0, above, calculator),
            Amount::Percent(percent) => by_fraction(&share, percent / 100.0, above, calculator),
            _ => by_amount(&share, resolve(&share.capacity, above.guarantee), above, calculator),
        }
    };
    shares.enumerate().map(limits).collect()
}

fn entitled_leaves(share: &Share, above: &Limits, calculator: &ResourceCalculator) -> usize {
    let fraction = match share.capacity.memory() {
        Amount::Percent(percent) => f64::from(percent) / 100.0,
        _ => calculator.ratio(resolve(&share.capacity, above.guarantee), above.guarantee),
    };
    (1.0 / fraction + 1e-4) as usize
}

/// A queue's limits from its fraction of the parent. Fractions are multiplied down the tree as
/// `f32` and the result is cut short, as in `AbstractCSQueue.updateEffectiveResources`: 70% of 100
/// GB is one megabyte less than 70 GB.
fn by_fraction(
    share: &Share,
    fraction: f32,
    above: &Limits,
    calculator: &ResourceCalculator,
) -> Limits {
    let guarantee_fraction = above.guarantee_fraction * fraction;
    let guarantee = scale(calculator.total, guarantee_fraction.into());
    let mut limits =
        Limits { guarantee_fraction, ..by_amount(share, guarantee, above, calculator) };
    if let Some(percent) = share.maximum.as_percent() {
        limits.maximum_fraction = above.maximum_fraction * (percent / 100.0);
        limits.maximum =
            scale(calculator.total, limits.maximum_fraction.into()).each_min(above.maximum);
    }
    Limits { guarantee, ..limits }
}

fn by_amount(
    share: &Share,
    guarantee: Resources,
    above: &Limits,
    calculator: &ResourceCalculator,
) -> Limits {
    let maximum = resolve(&share.maximum, above.maximum).each_min(above.maximum);
    let guarantee = guarantee.each_min(maximum);
    Limits {
        guarantee,
        maximum,
        weight: share.capacity.memory().as_weight().unwrap_or(0.0),
        guarantee_fraction: calculator.share(guarantee) as f32,
        maximum_fraction: calculator.share(maximum) as f32,
        is_absolute: matches!(share.capacity.memory(), Amount::Absolute(_)),
        ..Limits::default()
    }
}

/// Turns amounts into resources, taking percentages of `whole`. A weight gives all of `whole`, as
/// there are no siblings to weigh it against.
pub(super) fn resolve(amounts: &Amounts, mut whole: Resources) -> Resources {
    for (kind, amount) in amounts.0.into_iter().enumerate() {
        match amount {
            Amount::Absolute(amount) => whole[kind] = amount,
            Amount::Percent(percent) => {
                whole[kind] = (whole[kind] as f64 * f64::from(percent) / 100.0) as u64;
            }
            Amount::Weight(_) => {}
        }
    }
    whole
}
