//! The FIFO ordering: the highest priority first, and then the oldest.

use super::{Rank, Schedulable};

pub(super) fn rank(schedulable: &Schedulable) -> Rank {
    schedulable.rank(-i64::from(schedulable.priority.0), [0.0; 2])
}
