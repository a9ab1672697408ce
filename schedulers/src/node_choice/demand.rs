//! The proportion of memory to vcores that a partition's containers need, and how it compares with
//! what the nodes have.

use spinnery_records::Resources;

use crate::calculator::{ResourceCalculator, scale};
use crate::state::Account;

/// The least weight of usable room when containers are packed. It lets the fuller of two nodes win
/// if they strand about the same.
const LEAST_PACKING_WEIGHT: f64 = 0.02;
/// The weight at which only the tightness of the fit counts.
const BEST_FIT_WEIGHT: f64 = 1.0;

/// What is asked of a partition and what it has, in the resources that the calculator counts.
pub(super) struct Demand {
    /// What runs and what waits. No more of the latter counts than would fill the partition, so
    /// that one long backlog does not outweigh all that runs.
    known: Resources,
    /// `known`, and the share of the capacity that it leaves unclaimed. The first few jobs say
    /// little about those that will fill the nodes, and the best guess is that they suit the nodes.
    expected: Resources,
    capacity: Resources,
}

impl Demand {
    /// The demand of the root queue's `account`, in the partition of `calculator`.
    pub fn new(account: &Account, calculator: &ResourceCalculator) -> Self {
        let capacity = calculator.only_counted_types(calculator.total);
        let pending = scale(account.pending, 1.0 / calculator.share(account.pending).max(1.0));
        let known = calculator.only_counted_types(account.used + pending);
        let unclaimed = scale(capacity, (1.0 - calculator.share(known)).max(0.0));
        Demand { known, expected: known + unclaimed, capacity }
    }

    /// The memory that containers are expected to need for each vcore, or `None` if vcores do not
    /// count.
    pub fn expected_memory_per_vcore(&self) -> Option<f64> {
        memory_per_unit(&self.expected, Resources::VCORES)
    }

    /// The memory that the partition has for each unit of the type at `index`, if it has any.
    pub fn capacity_per_unit(&self, index: usize) -> Option<f64> {
        memory_per_unit(&self.capacity, index)
    }

    /// How much a tight fit counts beside what is stranded, when containers are packed.
    ///
    /// If the demand is out of proportion to the nodes, one resource is in surplus and will be
    /// stranded whatever we do. Avoiding that would only scatter containers over the empty nodes.
    /// So the weight rises with the mismatch, up to best fit once one proportion is twice the other.
    /// It is also at least so high that a container in the known proportion prefers a node that
    /// runs others like it to an empty one.
    pub fn packing_weight(&self) -> f64 {
        let surplus = mismatch(&self.known, &self.capacity);
        let unexpected = mismatch(&self.known, &self.expected);
        (LEAST_PACKING_WEIGHT + unexpected.max(surplus * surplus)).min(BEST_FIT_WEIGHT)
    }
}

/// The memory in `resources` for each unit of the type at `index`, if it has both.
fn memory_per_unit(resources: &Resources, index: usize) -> Option<f64> {
    let has_both = resources.memory_mb() > 0 && resources[index] > 0;
    has_both.then(|| resources.memory_mb() as f64 / resources[index] as f64)
}

/// The fraction by which the memory per vcore of one vector exceeds that of the other. It is
/// infinite if either lacks memory or vcores.
fn mismatch(first: &Resources, second: &Resources) -> f64 {
    match [first, second].map(|resources| memory_per_unit(resources, Resources::VCORES)) {
        [Some(first), Some(second)] => first.max(second) / first.min(second) - 1.0,
        _ => f64::INFINITY,
    }
}
