//! Hadoop's orderings, which it calls ordering or scheduling policies. An ordering gives each child
//! queue, or each application of a leaf, a [`Rank`] from its own figures; the engine keeps them
//! sorted and applies every limit.
//!
//! MRYARN, QKnober and FLEX are in the `policies` module. In a leaf they order the users, and only
//! each user's applications are ranked here.

mod bands;
mod drf;
mod fair;
mod fifo;
mod utilization;

pub(crate) use bands::Band;
use spinnery_conf::queues::{ApplicationOrder, Ordering};
use spinnery_records::{Priority, Resources};

use crate::calculator::ResourceCalculator;

/// A queue or an application, reduced to the figures that an ordering may use.
pub(crate) struct Schedulable {
    /// In use or reserved.
    pub held: Resources,
    /// In use or asked for.
    pub demand: Resources,
    /// A Capacity queue's capacity.
    pub guarantee: Resources,
    /// A Fair queue's `minResources`.
    pub minimum: Resources,
    pub weight: f64,
    pub priority: Priority,
    /// Lower for the one that was created first, and never the same for two.
    pub creation_order: u64,
}

/// The sort key that an ordering gives to a queue, a user or an application. The lowest is served
/// first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    band: i64,
    figures: [i64; 2],
    creation_order: u64,
}

pub(crate) fn rank(
    ordering: &Ordering,
    schedulable: &Schedulable,
    calculator: &ResourceCalculator,
) -> Rank {
    match ordering {
        Ordering::Utilization => utilization::rank(schedulable, calculator),
        Ordering::PriorityUtilization => utilization::rank_with_priority(schedulable, calculator),
        // These three come here only for the applications of one user.
        Ordering::Mryarn(_) | Ordering::Qknober(_) | Ordering::Flex(_) => {
            match ordering.application_order() {
                Some(ApplicationOrder::Fifo) => fifo::rank(schedulable),
                _ => drf::rank_within_priority(schedulable, calculator),
            }
        }
        Ordering::Fifo => fifo::rank(schedulable),
        Ordering::Fair { .. } => fair::rank(schedulable),
        Ordering::Drf { .. } => drf::rank(schedulable, calculator),
    }
}

/// An application's weight, which is 1 unless the ordering uses size-based weights.
pub(crate) fn application_weight(ordering: &Ordering, demand: Resources) -> f64 {
    match ordering {
        Ordering::Fair { size_based_weight: true } | Ordering::Drf { size_based_weight: true } => {
            (demand.memory_mb() as f64 + 1.0).log2()
        }
        _ => 1.0,
    }
}

/// Maps a float to an integer that sorts as the float does.
fn sortable(figure: f64) -> i64 {
    match figure.to_bits().cast_signed() {
        bits @ 0.. => bits,
        bits => bits ^ i64::MAX,
    }
}

impl Schedulable {
    /// Ranks by `band`, then by each of `figures`, then by creation order.
    fn rank(&self, band: i64, figures: [f64; 2]) -> Rank {
        Rank { band, figures: figures.map(sortable), creation_order: self.creation_order }
    }

    /// The rank of one that has its minimum: by `usage` divided by its weight, or last if that is
    /// 0.
    fn rank_by_weight(&self, usage: [f64; 2]) -> Rank {
        if self.weight > 0.0 {
            self.rank(1, usage.map(|usage| usage / self.weight))
        } else {
            self.rank(2, usage)
        }
    }
}
