//! The results of a simulation. Their fields are also those of `simulate --json`, which scripts
//! read.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use spinnery_conf::Problem;

use crate::Millis;

/// The results of running a scenario under one policy.
///
/// Shares, efficiency and utilization are fractions of the cluster. A cluster-second is the whole
/// cluster for one second. The *static share* of a queue or user is the fraction that it would get
/// if every queue were busy.
#[derive(Debug, Serialize)]
pub struct Outcome {
    pub policy: String,
    /// When the last container ended.
    #[serde(rename = "makespan_s")]
    pub makespan: Millis,
    /// The largest shortfall of any user against what it could have run alone in its static share.
    pub fairness_loss: f64,
    /// The mean utilization of the resources that are scheduled.
    pub efficiency: f64,
    /// The mean allocation of memory. With reclamation it can exceed 1, as can that of vcores.
    pub memory_utilization: f64,
    pub vcore_utilization: f64,
    /// The mean real use of memory, which is less than the allocation if jobs have `use`.
    pub memory_use: f64,
    pub vcore_use: f64,
    /// The time from a job's submission to the start of its first task.
    #[serde(rename = "job_wait_s")]
    pub job_wait: DurationStats,
    /// The time from a job's submission to its end.
    #[serde(rename = "job_time_s")]
    pub job_time: DurationStats,
    /// The mean time from the request for a task to its start or withdrawal.
    #[serde(rename = "mean_task_wait_s")]
    pub mean_task_wait: Millis,
    pub tasks: TaskCounts,
    pub best_effort: BestEffortOutcome,
    /// Allocation and real use over time. Empty if the scenario has neither tiers nor `use`.
    #[serde(skip)]
    pub use_timeline: Vec<UsePeriod>,
    /// The leaf queues that had jobs, sorted by path.
    pub queues: Vec<QueueOutcome>,
    pub users: Vec<UserOutcome>,
    /// The jobs that were refused, killed or could never run, each with its reason.
    pub unfinished: Vec<Problem>,
    pub jobs: Vec<JobOutcome>,
    /// Every container, by start time. Empty under [`Detail::Totals`](crate::Detail::Totals).
    pub containers: Vec<Container>,
}

/// The mean, 95th percentile and maximum of a set of durations.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct DurationStats {
    pub mean: Millis,
    pub p95: Millis,
    pub max: Millis,
}

/// How many tasks ended in each way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct TaskCounts {
    pub finished: u64,
    pub withdrawn: u64,
    /// How many times a task was preempted, evicted, or lost with its ApplicationMaster (AM).
    pub interrupted: u64,
}

/// What became of the containers that started in the lower tier.
#[derive(Debug, Default, Serialize)]
pub struct BestEffortOutcome {
    pub started: u64,
    /// How many their nodes evicted. Each also counts as an interrupted task.
    pub evicted: u64,
    /// The same, by the name of the reason.
    pub evicted_for: BTreeMap<&'static str, u64>,
    /// The allocated vcore-seconds of those that finished.
    pub finished_vcore_s: f64,
    /// The allocated vcore-seconds of those that were interrupted.
    pub lost_vcore_s: f64,
    /// The mean of what containers would have used beyond their nodes' vcores, as a fraction of the
    /// cluster. A real node would slow its best-effort containers by that much. A simulated task
    /// keeps its duration.
    pub unmet_vcores: f64,
    /// How often the use of a node's memory jumped past its size before anything was evicted. On a
    /// real node the kernel would have killed a best-effort container.
    pub memory_overruns: u64,
}

/// One interval of a run, with the mean fractions of the cluster that were allocated and used.
#[derive(Clone, Copy, Debug)]
pub struct UsePeriod {
    pub start: Millis,
    pub end: Millis,
    pub memory_allocated: f64,
    pub vcores_allocated: f64,
    pub memory_used: f64,
    pub vcores_used: f64,
    /// See [`BestEffortOutcome::unmet_vcores`].
    pub vcores_unmet: f64,
}

/// The results of one leaf queue.
#[derive(Debug, Serialize)]
pub struct QueueOutcome {
    #[serde(serialize_with = "text")]
    pub path: Arc<str>,
    /// Its static share, which has nothing to do with node partitions.
    #[serde(rename = "partition")]
    pub static_share: f64,
    pub jobs: usize,
    #[serde(rename = "job_wait_s")]
    pub job_wait: DurationStats,
    #[serde(rename = "job_time_s")]
    pub job_time: DurationStats,
    /// The largest fairness loss among its users.
    pub fairness_loss: f64,
    pub used_cluster_s: f64,
    /// What it held beyond its static share.
    pub borrowed_cluster_s: f64,
    /// What other queues held of its static share.
    pub lent_cluster_s: f64,
    #[serde(skip)]
    pub timeline: Vec<Period>,
}

/// One interval of a queue's timeline, with the mean shares that it held, borrowed and lent.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub start: Millis,
    pub end: Millis,
    pub held: f64,
    pub borrowed: f64,
    pub lent: f64,
}

/// The results of one user within one leaf queue.
#[derive(Debug, Serialize)]
pub struct UserOutcome {
    #[serde(serialize_with = "text")]
    pub queue: Arc<str>,
    #[serde(serialize_with = "text")]
    pub user: Arc<str>,
    pub used_cluster_s: f64,
    /// What the user could have run alone in its static share.
    pub entitled_cluster_s: f64,
}

/// When one job was submitted, started and ended.
#[derive(Debug, Serialize)]
pub struct JobOutcome {
    #[serde(serialize_with = "text")]
    pub name: Arc<str>,
    #[serde(serialize_with = "text")]
    pub queue: Arc<str>,
    #[serde(serialize_with = "text")]
    pub user: Arc<str>,
    #[serde(rename = "submit_s")]
    pub submit: Millis,
    /// When its first task started.
    #[serde(rename = "start_s")]
    pub start: Option<Millis>,
    /// When it ended, or `None` if it did not finish.
    #[serde(rename = "end_s")]
    pub end: Option<Millis>,
}

/// One container that ran during a simulation.
#[derive(Debug, Serialize)]
pub struct Container {
    #[serde(serialize_with = "text")]
    pub queue: Arc<str>,
    #[serde(rename = "start_s")]
    pub start: Millis,
    #[serde(rename = "end_s")]
    pub end: Millis,
    #[serde(serialize_with = "text")]
    pub user: Arc<str>,
    /// An index into [`Outcome::jobs`].
    pub job: usize,
    #[serde(serialize_with = "text")]
    pub node: Arc<str>,
    pub vcores: u64,
    pub memory_mb: u64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[serde(rename = "master")]
    pub am: bool,
    /// Whether it started in the lower tier.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub best_effort: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

fn text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text)
}

impl DurationStats {
    pub(crate) fn of(spans: impl Iterator<Item = Millis>) -> DurationStats {
        let mut spans: Vec<Millis> = spans.collect();
        spans.sort_unstable();
        let Some(&max) = spans.last() else { return DurationStats::default() };
        let total: u64 = spans.iter().map(|span| span.0).sum();
        let p95 = spans[(spans.len() * 95).div_ceil(100) - 1];
        DurationStats { mean: Millis(total / spans.len() as u64), p95, max }
    }
}

impl Period {
    pub fn seconds(&self) -> f64 {
        (self.end - self.start).seconds()
    }
}

impl UsePeriod {
    /// The mean of one figure over consecutive periods.
    pub fn mean(periods: &[UsePeriod], figure: impl Fn(&UsePeriod) -> f64) -> f64 {
        let seconds = |period: &UsePeriod| (period.end - period.start).seconds();
        let sum: f64 = periods.iter().map(|period| figure(period) * seconds(period)).sum();
        let total: f64 = periods.iter().map(seconds).sum();
        if total > 0.0 { sum / total } else { 0.0 }
    }
}

impl BestEffortOutcome {
    /// The fraction of the lower tier's work that was interrupted, and had to be done again.
    pub fn lost_fraction(&self) -> f64 {
        let total = self.finished_vcore_s + self.lost_vcore_s;
        if total > 0.0 { self.lost_vcore_s / total } else { 0.0 }
    }
}

impl UserOutcome {
    /// The fraction of its entitlement that the user did not get.
    pub fn fairness_loss(&self) -> f64 {
        let loss = 1.0 - self.used_cluster_s / self.entitled_cluster_s;
        // Sums of floats have rounding errors, and an entitlement of zero gives NaN.
        if loss > 1e-9 { loss } else { 0.0 }
    }
}

impl Outcome {
    /// By what fraction its makespan is shorter than that of `baseline`.
    pub fn gain_over(&self, baseline: &Outcome) -> f64 {
        match baseline.makespan {
            Millis(0) => 0.0,
            before => 1.0 - self.makespan.seconds() / before.seconds(),
        }
    }
}
