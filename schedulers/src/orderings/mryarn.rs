//! MRYARN, based on H-MRF: first whoever has lost most by sharing, then whoever has had least.

use super::{Rank, Reading, Tier};
use crate::policies::TOLERANCE;

pub(super) fn rank(reading: &Reading, floor: f64) -> Rank {
    let Reading { held, partition, outlook, weight, .. } = *reading;
    if held < floor * partition - TOLERANCE {
        reading.rank(Tier::Floor, held / partition)
    } else if outlook.beta() < 1.0 - TOLERANCE {
        reading.rank(Tier::Lender, outlook.beta())
    } else if weight > 0.0 {
        reading.rank(Tier::LeastServed, outlook.used / weight)
    } else {
        reading.rank(Tier::Weightless, outlook.used)
    }
}
