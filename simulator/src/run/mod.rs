//! Runs a scenario: the ResourceManager's real core on a virtual clock, with simulated
//! ApplicationMasters and nodes.

mod accounts;
mod am;
mod cluster;
mod event_loop;
mod meter;
mod node;
mod nodes;
mod recorder;
mod series;
mod tenancy;

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::{Outcome, Scenario};
use event_loop::Run;
use tenancy::Tenancy;

/// How much of a run its outcome keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Detail {
    Totals,
    /// Also keeps every container, at about 100 bytes each.
    Containers,
}

/// A limit that a scenario turns out to pass only as it runs.
#[derive(Debug, thiserror::Error)]
pub enum TooLarge {
    #[error("more than {0} containers run at once; use fewer and larger ones")]
    AtOnce(u64),
    #[error("more than {0} containers start; use fewer and longer tasks")]
    InAll(u64),
    #[error("nodes look at their containers more than {0} times; use longer steps or fewer tasks")]
    Samples(u64),
    #[error("the jobs take more than {0} days; add nodes, or simulate less work")]
    Days(u64),
}

/// Runs the scenario under each of its policies, on as many threads as there are cores.
///
/// `progress` is called with the number of tasks that have newly ended. Each task ends once for
/// every policy.
pub fn simulate(
    scenario: &Scenario,
    detail: Detail,
    progress: &(dyn Fn(u64) + Sync),
) -> Result<Vec<Outcome>, TooLarge> {
    let tenancy = Tenancy::of(scenario);
    let next = AtomicUsize::new(0);
    let work = || {
        let indexes = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let policies = indexes.map_while(|index| Some((index, scenario.policies.get(index)?)));
        let play = |policy| Run::new(scenario, &tenancy, policy, detail).play(progress);
        policies.map(|(index, policy)| (index, play(policy))).collect::<Vec<_>>()
    };
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> =
            (0..threads.min(scenario.policies.len())).map(|_| scope.spawn(work)).collect();
        let finished = workers.into_iter().map(|worker| worker.join());
        finished
            .flat_map(|joined| joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    outcomes.sort_by_key(|(index, _)| *index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
