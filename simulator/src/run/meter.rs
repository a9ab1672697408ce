//! What the nodes' containers were granted and really used over time, and what the nodes evicted.

use std::collections::BTreeMap;

use spinnery_reclamation::{Reason, Usage};
use spinnery_records::Resources;

use super::node::Node;
use super::series::Series;
use crate::{Millis, UsePeriod};

/// The sums over all nodes.
pub struct Meter {
    capacity: Usage,
    total: Reading,
    /// The fractions of the cluster that make up a [`UsePeriod`], in the order of its fields.
    fractions: Series<5>,
    evictions: BTreeMap<&'static str, u64>,
    memory_overruns: u64,
}

/// The figures of one node, or their sum.
#[derive(Clone, Copy, Default)]
pub struct Reading {
    allocated: Usage,
    used: Usage,
    /// What containers would use beyond their node's size.
    unmet: Usage,
}

/// The meter's results at the end of a run.
#[derive(Default)]
pub struct Measurements {
    pub timeline: Vec<UsePeriod>,
    /// By the name of their reason.
    pub evictions: BTreeMap<&'static str, u64>,
    pub memory_overruns: u64,
}

impl Reading {
    pub fn of(node: &Node) -> Self {
        let used = node.demand().each_min(Usage::of(node.capacity()));
        Reading { allocated: Usage::of(node.allocated()), used, unmet: node.demand() - used }
    }
}

impl Meter {
    pub fn new(capacity: Resources) -> Self {
        Meter {
            capacity: Usage::of(capacity),
            total: Reading::default(),
            fractions: Series::default(),
            evictions: BTreeMap::new(),
            memory_overruns: 0,
        }
    }

    /// Notes that one node's figures have changed.
    pub fn replace(&mut self, before: Reading, after: Reading, now: Millis) {
        self.accrue(now);
        let total = &mut self.total;
        total.allocated = total.allocated - before.allocated + after.allocated;
        total.used = total.used - before.used + after.used;
        total.unmet = total.unmet - before.unmet + after.unmet;
    }

    pub fn count_eviction(&mut self, reason: &Reason) {
        *self.evictions.entry(reason.name()).or_default() += 1;
    }

    /// Notes that a node's containers have jumped past its memory in one step.
    pub fn count_overrun(&mut self) {
        self.memory_overruns += 1;
    }

    pub fn close(mut self, end: Millis) -> Measurements {
        self.accrue(end);
        let timeline = self.fractions.means().into_iter().map(|(span, fractions)| {
            let [memory_allocated, vcores_allocated, memory_used, vcores_used, vcores_unmet] =
                fractions;
            UsePeriod {
                start: span.start,
                end: span.end,
                memory_allocated,
                vcores_allocated,
                memory_used,
                vcores_used,
                vcores_unmet,
            }
        });
        Measurements {
            timeline: timeline.collect(),
            evictions: self.evictions,
            memory_overruns: self.memory_overruns,
        }
    }

    fn accrue(&mut self, now: Millis) {
        let memory = |amount: Usage| amount.memory_mb as f64 / self.capacity.memory_mb as f64;
        let vcores = |amount: Usage| amount.millivcores as f64 / self.capacity.millivcores as f64;
        let Reading { allocated, used, unmet } = self.total;
        let fractions =
            [memory(allocated), vcores(allocated), memory(used), vcores(used), vcores(unmet)];
        self.fractions.extend_to(now, fractions);
    }
}
