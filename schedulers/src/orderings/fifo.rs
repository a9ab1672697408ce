//! The highest priority first, then the oldest.

use super::{Contender, Rank};

pub(super) fn rank(contender: &Contender) -> Rank {
    contender.rank(-i64::from(contender.priority.0), [0.0; 2])
}
