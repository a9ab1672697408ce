//! Max-min fairness in memory, after those below their minimum.

use super::{Contender, Rank};

pub(super) fn rank(contender: &Contender) -> Rank {
    let held = contender.held.memory_mb() as f64;
    let owed = contender.minimum.memory_mb().min(contender.demand.memory_mb()) as f64;
    if held < owed {
        contender.rank(0, [held / owed, 0.0])
    } else {
        contender.rank_by_weight([held, 0.0])
    }
}
