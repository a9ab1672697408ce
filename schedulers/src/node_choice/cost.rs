//! What it costs to put a container on a node, judged by the room that the node has left.
//!
//! Containers need memory and vcores in some proportion, which we expect from the [`Demand`]. The
//! part of a node's free room that is in this proportion is *usable*. The rest, of one resource, is
//! *stranded*: it stays idle when the other runs out. Both are measured in MB, by converting vcores
//! at that proportion.
//!
//! The cost is what is stranded, plus a weight times what is usable. A positive weight prefers
//! full nodes, and a negative one empty nodes. The idea of scoring against stranded resources is
//! from Borg (Verma et al., EuroSys 2015), whose paper gives no formula.

use spinnery_records::{MAX_RESOURCE_TYPES, Resources};

use super::demand::Demand;

/// The weight of usable room when containers are spread. At this weight a container makes its node
/// less attractive to the next one of its size, unless it needs over three times as much of one
/// resource for each unit of the other as is expected.
const SPREADING_WEIGHT: f64 = -2.0;
/// The index of the first resource type that a site has declared.
const FIRST_CUSTOM_TYPE: usize = Resources::VCORES + 1;

/// Whether empty nodes or full ones are preferred.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    Spread,
    Pack,
    /// Packs the lower tier, but not on nodes that guaranteed containers have partly filled.
    /// Guaranteed packing goes on with those, and would evict what it finds there.
    PackApart,
}

/// The cost of each possible node for one container. All resources are those that the calculator
/// counts.
pub(super) struct Cost {
    goal: Goal,
    size: Resources,
    /// See [`Demand::expected_memory_per_vcore`].
    memory_per_vcore: Option<f64>,
    usable_weight: f64,
    /// The memory that the partition has for each unit of a custom type. Free units add to the cost
    /// at this rate, which keeps nodes with GPUs for the containers that need them.
    custom_weights: [f64; MAX_RESOURCE_TYPES],
}

impl Cost {
    pub fn new(goal: Goal, size: Resources, demand: &Demand) -> Self {
        let memory_per_vcore = demand.expected_memory_per_vcore();
        let usable_weight = match goal {
            Goal::Spread => SPREADING_WEIGHT,
            Goal::Pack | Goal::PackApart => demand.packing_weight(),
        };
        let custom_weights =
            std::array::from_fn(|index| demand.capacity_per_unit(index).unwrap_or(0.0));
        Cost { goal, size, memory_per_vcore, usable_weight, custom_weights }
    }

    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// The cost of a node that has `memory_mb` free, and of the other types what `free` has.
    pub fn of(&self, free: &Resources, memory_mb: u64) -> f64 {
        let memory = memory_mb.saturating_sub(self.size.memory_mb()) as f64;
        let vcores_as_memory = self.vcores_as_memory(free).unwrap_or(memory);
        let stranded = (memory - vcores_as_memory).abs();
        let usable = memory.min(vcores_as_memory);
        let custom = (FIRST_CUSTOM_TYPE..MAX_RESOURCE_TYPES)
            .map(|index| self.left(free, index) * self.custom_weights[index]);
        stranded + self.usable_weight * usable + custom.sum::<f64>()
    }

    /// The free memory that costs least beside the other types of `free`. The cost never falls with
    /// the distance from it, in either direction.
    pub fn ideal_memory_mb(&self, free: &Resources) -> u64 {
        match (self.vcores_as_memory(free), self.goal) {
            (Some(memory), _) => self.size.memory_mb().saturating_add(memory as u64),
            (None, Goal::Pack | Goal::PackApart) => self.size.memory_mb(),
            (None, Goal::Spread) => u64::MAX,
        }
    }

    /// Whether `free` has some of a custom type that the container does not need.
    pub fn has_unneeded_type(&self, free: &Resources) -> bool {
        (FIRST_CUSTOM_TYPE..MAX_RESOURCE_TYPES)
            .any(|index| free[index] > 0 && self.size[index] == 0)
    }

    fn vcores_as_memory(&self, free: &Resources) -> Option<f64> {
        Some(self.left(free, Resources::VCORES) * self.memory_per_vcore?)
    }

    /// What is left of one type after the container has been placed.
    fn left(&self, free: &Resources, index: usize) -> f64 {
        free[index].saturating_sub(self.size[index]) as f64
    }
}

#[cfg(test)]
mod tests {
    use spinnery_conf::queues::Calculator;

    use super::*;
    use crate::calculator::ResourceCalculator;
    use crate::state::Account;

    /// The search reads each group outwards from the ideal, and stops at the first node that is no
    /// better than the best so far.
    #[test]
    fn the_cost_never_falls_with_the_distance_from_the_ideal_memory() {
        let mut random = fastrand::Rng::with_seed(1);
        for goal in [Goal::Spread, Goal::Pack].repeat(200) {
            let mut resources = |most| Resources::new(random.u64(..most * 16), random.u64(..most));
            let size = resources(4);
            let free = size + resources(8);
            let calculator = ResourceCalculator { kind: Calculator::Dominant, total: resources(8) };
            let account = Account { used: resources(8), ..Account::default() };
            let cost = Cost::new(goal, size, &Demand::new(&account, &calculator));
            let ideal = cost.ideal_memory_mb(&free);
            for memory in size.memory_mb()..300 {
                let rise = cost.of(&free, memory + 1) - cost.of(&free, memory);
                assert!(memory >= ideal || rise < 1e-9, "{memory} MB is below {ideal} MB");
                assert!(memory <= ideal || rise > -1e-9, "{memory} MB is above {ideal} MB");
            }
        }
    }
}
