//! Hadoop's resource calculators: which resources count, and how two vectors compare.

use spinnery_conf::queues::Calculator;
use spinnery_records::Resources;

/// Hadoop's `ResourceCalculator`, together with the size of the partition within which it compares.
#[derive(Clone, Copy)]
pub(crate) struct ResourceCalculator {
    pub kind: Calculator,
    pub total: Resources,
}

/// `resources` without the types that `calculator` ignores.
pub(crate) fn only_counted_types(calculator: Calculator, resources: Resources) -> Resources {
    match calculator {
        Calculator::MemoryOnly => Resources::new(resources.memory_mb(), 0),
        Calculator::Dominant => resources,
    }
}

impl ResourceCalculator {
    pub fn only_counted_types(&self, resources: Resources) -> Resources {
        only_counted_types(self.kind, resources)
    }

    /// What Hadoop reports for a computed amount. `DefaultResourceCalculator` makes its results
    /// with `Resources.createResource(memory)`, which puts in one vcore.
    pub fn reported(&self, resources: Resources) -> Resources {
        match (self.kind, resources.memory_mb()) {
            (Calculator::MemoryOnly, memory) => Resources::new(memory, memory.min(1)),
            (Calculator::Dominant, _) => resources,
        }
    }

    /// The largest fraction of the partition that `resources` has of any type, and the next.
    pub fn shares(&self, resources: Resources) -> (f64, f64) {
        let total = self.only_counted_types(self.total);
        let present = resources.amounts().iter().zip(total.amounts()).filter(|(_, all)| **all > 0);
        present.fold((0.0, 0.0), |(first, second), (&amount, &all)| {
            let share = amount as f64 / all as f64;
            if share > first { (share, first) } else { (first, share.max(second)) }
        })
    }

    pub fn share(&self, resources: Resources) -> f64 {
        self.shares(resources).0
    }

    /// The dominant share of `part` divided by that of `whole`, or 0 if `whole` is empty.
    pub fn ratio(&self, part: Resources, whole: Resources) -> f64 {
        let whole = self.share(whole);
        if whole > 0.0 { self.share(part) / whole } else { 0.0 }
    }

    pub fn exceeds(&self, amount: Resources, limit: Resources) -> bool {
        self.shares(amount) > self.shares(limit)
    }

    pub fn larger(&self, a: Resources, b: Resources) -> Resources {
        if self.exceeds(b, a) { b } else { a }
    }

    pub fn smaller(&self, a: Resources, b: Resources) -> Resources {
        if self.exceeds(a, b) { b } else { a }
    }
}

/// Each amount times `factor`, rounded down.
pub(crate) fn scale(resources: Resources, factor: f64) -> Resources {
    resources.map(|amount| (amount as f64 * factor) as u64)
}

/// Each amount times `factor`, rounded up. The product is narrowed first, as in Hadoop, so that
/// a tenth of 100 is 10 although the `f32` nearest to a tenth is a little more.
pub(crate) fn scale_up(resources: Resources, factor: f64) -> Resources {
    resources.map(|amount| ((amount as f64 * factor) as f32).ceil() as u64)
}

pub(crate) fn round_up(resources: Resources, step: Resources) -> Resources {
    resources.zip_with(step, |amount, step| amount.checked_next_multiple_of(step).unwrap_or(amount))
}

pub(crate) fn round_down(resources: Resources, step: Resources) -> Resources {
    resources.zip_with(step, |amount, step| amount - amount.checked_rem(step).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_calculators_disagree_where_vcores_dominate() {
        let total = Resources::new(100, 100);
        let more_memory = Resources::new(20, 5);
        let more_vcores = Resources::new(10, 30);
        let by = |calculator| {
            ResourceCalculator { kind: calculator, total }.larger(more_memory, more_vcores)
        };
        assert_eq!(by(Calculator::MemoryOnly), more_memory);
        assert_eq!(by(Calculator::Dominant), more_vcores);
    }

    #[test]
    fn a_step_of_zero_rounds_nothing() {
        let step = Resources::new(1024, 0);
        assert_eq!(round_up(Resources::new(1500, 3), step), Resources::new(2048, 3));
        assert_eq!(round_down(Resources::new(1500, 3), step), Resources::new(1024, 3));
    }
}
