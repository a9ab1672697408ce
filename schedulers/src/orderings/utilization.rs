//! The Capacity Scheduler's order of queues: the least use of its guarantee first.

use super::{Rank, Schedulable};
use crate::calculator::ResourceCalculator;

/// The distance between two bands of utilization. It is wider than any priority, so that priorities
/// order only the queues of one band.
const BAND: i64 = 1 << 33;

pub(super) fn rank(schedulable: &Schedulable, calculator: &ResourceCalculator) -> Rank {
    let (band, figures) = utilization(schedulable, calculator);
    schedulable.rank(band, figures)
}

/// Queues below their guarantee go before those above it, and among each, priority decides.
pub(super) fn rank_with_priority(
    schedulable: &Schedulable,
    calculator: &ResourceCalculator,
) -> Rank {
    let (band, figures) = utilization(schedulable, calculator);
    schedulable.rank(band * BAND - i64::from(schedulable.priority.0), figures)
}

/// A queue's band (below its guarantee, at or above it, or without one) and its figures within the
/// band. Ties go to the larger guarantee.
fn utilization(schedulable: &Schedulable, calculator: &ResourceCalculator) -> (i64, [f64; 2]) {
    let held = calculator.share(schedulable.held);
    let guarantee = calculator.share(schedulable.guarantee);
    if guarantee > 0.0 {
        (i64::from(held >= guarantee), [held / guarantee, -guarantee])
    } else {
        (2, [held, 0.0])
    }
}
