//! The fair ordering: max-min fairness in memory, after those that are below their minimum.

use super::{Rank, Schedulable};

pub(super) fn rank(schedulable: &Schedulable) -> Rank {
    let held = schedulable.held.memory_mb() as f64;
    let owed = schedulable.minimum.memory_mb().min(schedulable.demand.memory_mb()) as f64;
    if held < owed {
        schedulable.rank(0, [held / owed, 0.0])
    } else {
        schedulable.rank_by_weight([held, 0.0])
    }
}
