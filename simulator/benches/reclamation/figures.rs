//! The figures of one run, up to the horizon.

use std::collections::BTreeMap;

use spinnery_simulator::{Container, Millis, Outcome, UsePeriod};

use crate::workload::{GUARANTEED_QUEUE, HORIZON_S};

const HORIZON: Millis = Millis(HORIZON_S * 1000);
const DAY_S: f64 = 86_400.0;

/// Use and allocation are mean fractions of the cluster.
pub struct Figures {
    pub vcores_used: f64,
    pub memory_used: f64,
    pub vcores_allocated: f64,
    pub memory_allocated: f64,
    /// What containers would have used beyond their nodes' vcores.
    pub vcores_unmet: f64,
    /// The allocated vcore-seconds of the best-effort containers that finished.
    pub finished_vcore_s: f64,
    /// The fraction of the best-effort containers that were evicted, of all that ended.
    pub evicted: f64,
    /// The fraction of those containers' vcore-seconds that was the evicted ones'.
    pub lost: f64,
    /// How often a node's memory use jumped past its size. It includes those after the horizon.
    pub overruns_per_node_day: f64,
}

impl Figures {
    pub fn of(outcome: &Outcome, nodes: u64) -> Result<Self, String> {
        let Some(last) = outcome.use_timeline.iter().position(|period| period.end == HORIZON)
        else {
            return Err(format!("no period of the timeline ends at {HORIZON}"));
        };
        let periods = &outcome.use_timeline[..=last];
        let best_effort = outcome.containers.iter().filter(|container| container.best_effort);
        let (evicted, finished): (Vec<&Container>, Vec<&Container>) = best_effort
            .filter(|container| container.end <= HORIZON)
            .partition(|container| container.interrupted);
        let finished_vcore_s = vcore_seconds(&finished);
        let lost_vcore_s = vcore_seconds(&evicted);
        let node_days = nodes as f64 * HORIZON.seconds() / DAY_S;
        Ok(Figures {
            vcores_used: UsePeriod::mean(periods, |period| period.vcores_used),
            memory_used: UsePeriod::mean(periods, |period| period.memory_used),
            vcores_allocated: UsePeriod::mean(periods, |period| period.vcores_allocated),
            memory_allocated: UsePeriod::mean(periods, |period| period.memory_allocated),
            vcores_unmet: UsePeriod::mean(periods, |period| period.vcores_unmet),
            finished_vcore_s,
            evicted: evicted.len() as f64 / (evicted.len() + finished.len()) as f64,
            lost: lost_vcore_s / (lost_vcore_s + finished_vcore_s),
            overruns_per_node_day: outcome.best_effort.memory_overruns as f64 / node_days,
        })
    }
}

fn vcore_seconds(containers: &[&Container]) -> f64 {
    let each = |container: &&Container| {
        container.vcores as f64 * (container.end - container.start).seconds()
    };
    containers.iter().map(each).sum()
}

/// How many of the guaranteed containers in `alone` did not run in `shared` from the same start to
/// the same end, uninterrupted.
pub fn changed_guaranteed_containers(alone: &Outcome, shared: &Outcome) -> usize {
    let in_shared = guaranteed_runs(shared);
    let missing = |(run, count): (_, usize)| {
        count.saturating_sub(in_shared.get(&run).copied().unwrap_or_default())
    };
    guaranteed_runs(alone).into_iter().map(missing).sum()
}

/// How many guaranteed containers finished, for each job's name, start and end.
fn guaranteed_runs(outcome: &Outcome) -> BTreeMap<(&str, Millis, Millis), usize> {
    let mut runs = BTreeMap::new();
    for container in &outcome.containers {
        if &*container.queue == GUARANTEED_QUEUE && !container.interrupted {
            let name = &*outcome.jobs[container.job].name;
            *runs.entry((name, container.start, container.end)).or_default() += 1;
        }
    }
    runs
}
