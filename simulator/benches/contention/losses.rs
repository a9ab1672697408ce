//! Finds the evidence for a run's fairness loss: who lost, when, and what happened meanwhile.

use std::collections::BTreeMap;
use std::fmt;

use spinnery_records::Resources;
use spinnery_simulator::{Container, Millis, Outcome};

/// The user whose loss is the run's fairness loss, and the wait that cost that user most.
pub struct WorstLoss {
    user: String,
    loss: f64,
    tasks: usize,
    /// The user's part of all that was allocated in the run.
    part_of_work: f64,
    submit: Millis,
    size: Resources,
    waited: Millis,
    ran: Millis,
    /// The least that the task could have waited without preemption: see [`soonest_room`].
    least_wait: Millis,
    /// How many containers of other users started while it waited.
    passed_by: usize,
}

impl WorstLoss {
    pub const COLUMNS: &[&str] = &[
        "User",
        "Loss",
        "Tasks",
        "Part of the work",
        "Asked at",
        "Vcores, GB",
        "Waited",
        "Ran",
        "Least possible wait",
        "Passed by",
    ];

    /// `None` if nobody lost anything.
    pub fn of(outcome: &Outcome, node: Resources) -> Option<WorstLoss> {
        let losers = outcome.users.iter().filter(|user| user.fairness_loss() > 0.0);
        let user = losers.max_by(|a, b| a.fairness_loss().total_cmp(&b.fairness_loss()))?;
        let (own, others): (Vec<&Container>, Vec<&Container>) =
            outcome.containers.iter().partition(|container| container.user == user.user);
        let submit_of = |container: &Container| outcome.jobs[container.job].submit;
        let task = own.iter().max_by_key(|task| (task.start - submit_of(task)).0 * task.vcores)?;
        let submit = submit_of(task);
        let all_work: f64 = outcome.users.iter().map(|user| user.used_cluster_s).sum();
        let meanwhile = submit..task.start;
        Some(WorstLoss {
            user: user.user.to_string(),
            loss: user.fairness_loss(),
            tasks: own.len(),
            part_of_work: user.used_cluster_s / all_work,
            submit,
            size: size_of(task),
            waited: task.start - submit,
            ran: task.end - task.start,
            least_wait: soonest_room(outcome, node, size_of(task), submit).min(task.start) - submit,
            passed_by: others.iter().filter(|other| meanwhile.contains(&other.start)).count(),
        })
    }
}

pub fn size_of(container: &Container) -> Resources {
    Resources::new(container.memory_mb, container.vcores)
}

/// When a busy node would first have had room for `size`, if nothing had started from `since` on.
/// A scheduler could reach that only if it knew when each container ends.
fn soonest_room(outcome: &Outcome, node: Resources, size: Resources, since: Millis) -> Millis {
    let mut running: Vec<&Container> = outcome.containers.iter().collect();
    running.retain(|container| container.start < since && since < container.end);
    running.sort_by_key(|container| container.end);
    let mut used: BTreeMap<&str, Resources> = BTreeMap::new();
    for container in &running {
        *used.entry(&container.node).or_default() += size_of(container);
    }
    if used.values().any(|&used| size.fits_in(&(node - used))) {
        return since;
    }
    for container in running {
        let used = used.entry(&container.node).or_default();
        *used -= size_of(container);
        if size.fits_in(&(node - *used)) {
            return container.end;
        }
    }
    since
}

impl fmt::Display for WorstLoss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} | {:.2} | {} | ", self.user, self.loss, self.tasks)?;
        write!(f, "{:.4}% | {:.0} s | ", self.part_of_work * 100.0, self.submit.seconds())?;
        write!(f, "{}, {:.0} | ", self.size.vcores(), self.size.memory_mb() as f64 / 1024.0)?;
        write!(f, "{:.0} s | {:.0} s | ", self.waited.seconds(), self.ran.seconds())?;
        write!(f, "{:.0} s | {}", self.least_wait.seconds(), self.passed_by)
    }
}
