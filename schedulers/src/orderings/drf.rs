//! Dominant Resource Fairness: max-min fairness in whichever resource each holds the largest
//! share of, after those below their minimum in that resource.

use spinnery_records::MAX_RESOURCE_TYPES;

use super::{Rank, Schedulable};
use crate::calculator::ResourceCalculator;

pub(super) fn rank(schedulable: &Schedulable, calculator: &ResourceCalculator) -> Rank {
    let Schedulable { held, minimum, .. } = schedulable;
    if !minimum.is_zero() {
        let share = |kind: &usize| held[*kind] as f64 / calculator.total[*kind].max(1) as f64;
        // Of equal shares `max_by` returns the last, and memory has to win a tie.
        let kinds = (0..MAX_RESOURCE_TYPES).rev();
        let dominant = kinds.max_by(|a, b| share(a).total_cmp(&share(b)));
        if let Some(kind) = dominant.filter(|&kind| held[kind] < minimum[kind]) {
            return schedulable.rank(0, [held[kind] as f64 / minimum[kind] as f64, 0.0]);
        }
    }
    schedulable.rank_by_weight(calculator.shares(*held).into())
}

/// The highest priority first, and among equals the lowest dominant share.
pub(super) fn rank_within_priority(
    schedulable: &Schedulable,
    calculator: &ResourceCalculator,
) -> Rank {
    schedulable.rank(-i64::from(schedulable.priority.0), calculator.shares(schedulable.held).into())
}
