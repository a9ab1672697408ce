//! The table that compares policies, on the terminal and in the HTML report.

use spinnery_conf::printable;

use super::{grouped, percent};
use crate::Outcome;

/// One metric in the comparison of policies.
pub struct Column {
    pub heading: &'static str,
    pub meaning: &'static str,
    /// Formats the cell of an outcome, given the first outcome as the baseline.
    pub cell: fn(&Outcome, &Outcome) -> String,
    /// Ranks the outcomes, with the best lowest.
    pub sort_key: fn(&Outcome) -> f64,
    is_shown: fn(&[Outcome]) -> bool,
}

const COLUMNS: [Column; 16] = [
    Column {
        heading: "Makespan",
        meaning: "When the last container ended",
        cell: |outcome, _| outcome.makespan.to_string(),
        sort_key: |outcome| outcome.makespan.seconds(),
        is_shown: |_| true,
    },
    Column {
        heading: "Gain",
        meaning: "How much shorter the makespan is than under the first policy",
        cell: |outcome, first| match std::ptr::eq(outcome, first) {
            true => String::new(),
            false => format!("{:+.1}%", outcome.gain_over(first) * 100.0),
        },
        sort_key: |outcome| outcome.makespan.seconds(),
        is_shown: |all| all.len() > 1,
    },
    Column {
        heading: "Job wait",
        meaning: "The mean time from a job's submission to its first task",
        cell: |outcome, _| outcome.job_wait.mean.to_string(),
        sort_key: |outcome| outcome.job_wait.mean.seconds(),
        is_shown: |_| true,
    },
    Column {
        heading: "p95",
        meaning: "The wait that 95% of the jobs stayed within",
        cell: |outcome, _| outcome.job_wait.p95.to_string(),
        sort_key: |outcome| outcome.job_wait.p95.seconds(),
        is_shown: |_| true,
    },
    Column {
        heading: "Task wait",
        meaning: "The mean time from the request for a task to its start or withdrawal",
        cell: |outcome, _| outcome.mean_task_wait.to_string(),
        sort_key: |outcome| outcome.mean_task_wait.seconds(),
        is_shown: |_| true,
    },
    Column {
        heading: "Job time",
        meaning: "The mean time from a job's submission to its end",
        cell: |outcome, _| outcome.job_time.mean.to_string(),
        sort_key: |outcome| outcome.job_time.mean.seconds(),
        is_shown: |_| true,
    },
    Column {
        heading: "Memory",
        meaning: "How much of the memory was allocated, on average over the makespan",
        cell: |outcome, _| percent(outcome.memory_utilization),
        sort_key: |outcome| -outcome.memory_utilization,
        is_shown: |_| true,
    },
    Column {
        heading: "Memory used",
        meaning: "How much of the memory was really used, on average over the makespan",
        cell: |outcome, _| percent(outcome.memory_use),
        sort_key: |outcome| -outcome.memory_use,
        is_shown: shows_use,
    },
    Column {
        heading: "Vcores",
        meaning: "How many of the vcores were allocated, on average over the makespan",
        cell: |outcome, _| percent(outcome.vcore_utilization),
        sort_key: |outcome| -outcome.vcore_utilization,
        is_shown: |_| true,
    },
    Column {
        heading: "Vcores used",
        meaning: "How many of the vcores were really used, on average over the makespan",
        cell: |outcome, _| percent(outcome.vcore_use),
        sort_key: |outcome| -outcome.vcore_use,
        is_shown: shows_use,
    },
    Column {
        heading: "Fairness loss",
        meaning: "The worst user's shortfall against what it could have run alone in its static share",
        cell: |outcome, _| format!("{:.3}", outcome.fairness_loss),
        sort_key: |outcome| outcome.fairness_loss,
        is_shown: |_| true,
    },
    Column {
        heading: "Withdrawn",
        meaning: "Tasks that were given up",
        cell: |outcome, _| grouped(outcome.tasks.withdrawn),
        sort_key: |outcome| outcome.tasks.withdrawn as f64,
        is_shown: |all| all.iter().any(|outcome| outcome.tasks.withdrawn > 0),
    },
    Column {
        heading: "Interrupted",
        meaning: "Tasks that were preempted, evicted, or lost with their ApplicationMaster or application",
        cell: |outcome, _| grouped(outcome.tasks.interrupted),
        sort_key: |outcome| outcome.tasks.interrupted as f64,
        is_shown: |all| all.iter().any(|outcome| outcome.tasks.interrupted > 0),
    },
    Column {
        heading: "Evicted",
        meaning: "Best-effort tasks that their nodes evicted. They are among the interrupted ones",
        cell: |outcome, _| grouped(outcome.best_effort.evicted),
        sort_key: |outcome| outcome.best_effort.evicted as f64,
        is_shown: has_best_effort,
    },
    Column {
        heading: "Lost",
        meaning: "The part of best-effort tasks' vcore-seconds that was interrupted, and done again",
        cell: |outcome, _| percent(outcome.best_effort.lost_fraction()),
        sort_key: |outcome| outcome.best_effort.lost_fraction(),
        is_shown: has_best_effort,
    },
    Column {
        heading: "Unfinished",
        meaning: "Jobs that were refused or killed, or could never run",
        cell: |outcome, _| grouped(outcome.unfinished.len() as u64),
        sort_key: |outcome| outcome.unfinished.len() as f64,
        is_shown: |all| all.iter().any(|outcome| !outcome.unfinished.is_empty()),
    },
];

/// Whether the scenario has tiers or `use`, without which real use is the allocation.
fn shows_use(outcomes: &[Outcome]) -> bool {
    outcomes.iter().any(|outcome| !outcome.use_timeline.is_empty())
}

fn has_best_effort(outcomes: &[Outcome]) -> bool {
    outcomes.iter().any(|outcome| outcome.best_effort.started > 0)
}

/// The columns that apply to these outcomes.
pub fn columns(outcomes: &[Outcome]) -> Vec<&'static Column> {
    COLUMNS.iter().filter(|column| (column.is_shown)(outcomes)).collect()
}

/// Renders the table as text, with a row for each policy.
pub fn table(outcomes: &[Outcome]) -> String {
    let names = outcomes.iter().map(|outcome| printable(&outcome.policy).to_string());
    let mut lines: Vec<String> = ["Policy".to_owned()].into_iter().chain(names).collect();
    let widest = |cells: &[String]| cells.iter().map(|cell| cell.len()).max().unwrap_or(0);
    let width = widest(&lines);
    lines.iter_mut().for_each(|line| *line = format!("{line:width$}"));
    for column in columns(outcomes) {
        let cells = outcomes.iter().map(|outcome| (column.cell)(outcome, &outcomes[0]));
        let cells: Vec<String> = [column.heading.to_owned()].into_iter().chain(cells).collect();
        let width = widest(&cells);
        lines.iter_mut().zip(cells).for_each(|(line, cell)| *line += &format!("  {cell:>width$}"));
    }
    lines.join("\n")
}
