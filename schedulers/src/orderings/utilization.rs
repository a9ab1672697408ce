//! The Capacity Scheduler's order of queues: the least use of its guarantee first.

use super::{Contender, Rank};
use crate::measure::Measure;

/// Wider than any priority, so that priorities order only the queues of one band.
const BAND: i64 = 1 << 33;

pub(super) fn rank(contender: &Contender, measure: &Measure) -> Rank {
    let (band, figures) = utilization(contender, measure);
    contender.rank(band, figures)
}

/// Queues below their guarantee go before those above it, and among each, priority decides.
pub(super) fn rank_with_priority(contender: &Contender, measure: &Measure) -> Rank {
    let (band, figures) = utilization(contender, measure);
    contender.rank(band * BAND - i64::from(contender.priority.0), figures)
}

/// Ties go to the larger guarantee, and queues without one go last.
fn utilization(contender: &Contender, measure: &Measure) -> (i64, [f64; 2]) {
    let held = measure.share(contender.held);
    let guarantee = measure.share(contender.guarantee);
    if guarantee > 0.0 {
        (i64::from(held >= guarantee), [held / guarantee, -guarantee])
    } else {
        (2, [held, 0.0])
    }
}
