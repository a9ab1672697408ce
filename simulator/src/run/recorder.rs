//! Everything that a run notes on its way, and the [`Outcome`] that it adds up to.

use spinnery_conf::{Problem, quoted};
use spinnery_records::Resources;

use super::Detail;
use super::accounts::Accounts;
use super::am::{Am, AmContainer, Load, Task};
use super::meter::{Measurements, Meter};
use super::tenancy::{Tenancy, ratio};
use crate::*;

/// Whether a container did its work to the end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    Interrupted,
}

/// Where and since when a container has run.
struct Placement {
    node: std::sync::Arc<str>,
    size: Resources,
    start: Millis,
    is_best_effort: bool,
}

/// The record of one run, which becomes its [`Outcome`].
pub struct Recorder<'a> {
    scenario: &'a Scenario,
    tenancy: &'a Tenancy,
    policy: &'a Policy,
    detail: Detail,
    accounts: Accounts<'a>,
    /// Each job's load, as the accounts have it.
    loads: Vec<Load>,
    jobs: Vec<JobOutcome>,
    containers: Vec<Container>,
    unfinished: Vec<Problem>,
    tasks: TaskCounts,
    best_effort: BestEffortOutcome,
    makespan: Millis,
    pub jobs_left: usize,
    pub started: u64,
    pub running: u64,
    /// Tasks that have finished or never will, since progress was last reported.
    pub newly_ended: u64,
    /// When a job's load last changed.
    pub last_change: Millis,
}

impl<'a> Recorder<'a> {
    pub fn new(
        scenario: &'a Scenario,
        tenancy: &'a Tenancy,
        policy: &'a Policy,
        detail: Detail,
    ) -> Self {
        let jobs = scenario.jobs.iter().zip(&tenancy.owners).map(|(job, owner)| JobOutcome {
            name: job.name.clone(),
            queue: match owner {
                Ok(user) => tenancy.leaves[tenancy.users[*user].leaf].path.clone(),
                Err(_) => job.queue.clone(),
            },
            user: job.user.clone(),
            submit: job.submit,
            start: None,
            end: None,
        });
        Recorder {
            scenario,
            tenancy,
            policy,
            detail,
            accounts: Accounts::new(scenario, tenancy),
            loads: vec![Load::default(); scenario.jobs.len()],
            jobs: jobs.collect(),
            containers: Vec::new(),
            unfinished: Vec::new(),
            tasks: TaskCounts::default(),
            best_effort: BestEffortOutcome::default(),
            makespan: Millis(0),
            jobs_left: scenario.jobs.len(),
            started: 0,
            running: 0,
            newly_ended: 0,
            last_change: Millis(0),
        }
    }

    pub fn set_load(&mut self, job: usize, load: Load, now: Millis) {
        let before = std::mem::replace(&mut self.loads[job], load);
        if before != load
            && let Ok(user) = &self.tenancy.owners[job]
        {
            self.accounts.replace(*user, before, load, now);
            self.last_change = now;
        }
    }

    pub fn task_started(&mut self, job: usize, now: Millis) {
        self.jobs[job].start.get_or_insert(now);
        self.started += 1;
        self.running += 1;
    }

    pub fn task_ended(&mut self, job: usize, task: Task, ending: Ending, now: Millis) {
        self.running -= 1;
        match ending {
            Ending::Finished => {
                self.tasks.finished += 1;
                self.newly_ended += 1;
            }
            Ending::Interrupted => self.tasks.interrupted += 1,
        }
        let Task { node, size, start, is_best_effort, .. } = task;
        if is_best_effort {
            let work = size.vcores() as f64 * (now - start).seconds();
            self.best_effort.started += 1;
            match ending {
                Ending::Finished => self.best_effort.finished_vcore_s += work,
                Ending::Interrupted => self.best_effort.lost_vcore_s += work,
            }
        }
        let placement = Placement { node: node.host, size, start, is_best_effort };
        self.container_ended(job, placement, false, ending, now);
    }

    pub fn withdrawn(&mut self, tasks: u64) {
        self.tasks.withdrawn += tasks;
        self.newly_ended += tasks;
    }

    pub fn attempt_ended(&mut self, job: usize, am: &mut Am, ending: Ending, now: Millis) {
        for task in am.lose_attempt() {
            self.task_ended(job, task, Ending::Interrupted, now);
        }
        if let Some((AmContainer { grant, start }, size)) =
            am.container.take().zip(self.scenario.jobs[job].am)
        {
            self.container_ended(
                job,
                Placement { node: grant.node.host, size, start, is_best_effort: false },
                true,
                ending,
                now,
            );
        }
    }

    pub fn job_ended(&mut self, job: usize, am: &mut Am, failure: Option<String>, now: Millis) {
        let ending = if failure.is_some() { Ending::Interrupted } else { Ending::Finished };
        self.attempt_ended(job, am, ending, now);
        self.set_load(job, Load::default(), now);
        self.newly_ended += am.tasks_left();
        self.jobs_left -= 1;
        let Some(failure) = failure else {
            self.jobs[job].end = Some(now);
            return;
        };
        let job = &self.scenario.jobs[job];
        let message = format!("{} {}", quoted(&job.name), failure.trim_end());
        self.unfinished.push(Problem::error(&job.origin, message));
    }

    fn container_ended(
        &mut self,
        job: usize,
        Placement { node, size, start, is_best_effort }: Placement,
        am: bool,
        ending: Ending,
        end: Millis,
    ) {
        self.makespan = end;
        if self.detail == Detail::Containers {
            let JobOutcome { queue, user, .. } = &self.jobs[job];
            self.containers.push(Container {
                queue: queue.clone(),
                start,
                end,
                user: user.clone(),
                job,
                node,
                vcores: size.vcores(),
                memory_mb: size.memory_mb(),
                am,
                best_effort: is_best_effort,
                interrupted: ending == Ending::Interrupted,
            });
        }
    }

    /// Adds everything up. Without a `meter` of the nodes, all that was allocated was used.
    pub fn close(mut self, meter: Option<Meter>) -> Outcome {
        let totals = self.accounts.close(self.last_change.max(self.makespan), self.makespan);
        let Measurements { timeline, evictions, memory_overruns } =
            meter.map(|meter| meter.close(self.makespan)).unwrap_or_default();
        let [memory_use, vcore_use] = match timeline.is_empty() {
            true => totals.utilization,
            false => [
                UsePeriod::mean(&timeline, |period| period.memory_used),
                UsePeriod::mean(&timeline, |period| period.vcores_used),
            ],
        };
        let best_effort = BestEffortOutcome {
            evicted: evictions.values().sum(),
            evicted_for: evictions,
            unmet_vcores: UsePeriod::mean(&timeline, |period| period.vcores_unmet),
            memory_overruns,
            ..self.best_effort
        };
        let mut members = vec![(Vec::new(), 0.0); self.tenancy.leaves.len()];
        for (job, owner) in self.jobs.iter().zip(&self.tenancy.owners) {
            owner.iter().for_each(|&user| members[self.tenancy.users[user].leaf].0.push(job));
        }
        for (outcome, user) in totals.users.iter().zip(&self.tenancy.users) {
            members[user.leaf].1 = outcome.fairness_loss().max(members[user.leaf].1);
        }
        let leaves = self.tenancy.leaves.iter().zip(members).zip(totals.timelines);
        let queues = leaves.map(|((leaf, (jobs, fairness_loss)), timeline)| {
            let (job_wait, job_time) = spreads(jobs.iter().copied());
            QueueOutcome {
                path: leaf.path.clone(),
                static_share: leaf.static_share[Resources::MEMORY],
                jobs: jobs.len(),
                job_wait,
                job_time,
                fairness_loss,
                used_cluster_s: cluster_seconds(&timeline, |period| period.held),
                borrowed_cluster_s: cluster_seconds(&timeline, |period| period.borrowed),
                lent_cluster_s: cluster_seconds(&timeline, |period| period.lent),
                timeline,
            }
        });
        let queues: Vec<QueueOutcome> = queues.collect();
        let (job_wait, job_time) = spreads(self.jobs.iter());
        let asked = (self.started + self.tasks.withdrawn) as f64;
        self.containers.sort_by_key(|container| (container.start, container.job, !container.am));
        Outcome {
            policy: self.policy.to_string(),
            makespan: self.makespan,
            fairness_loss: queues.iter().map(|queue| queue.fairness_loss).fold(0.0, f64::max),
            efficiency: totals.efficiency,
            memory_utilization: totals.utilization[Resources::MEMORY],
            vcore_utilization: totals.utilization[Resources::VCORES],
            memory_use,
            vcore_use,
            job_wait,
            job_time,
            mean_task_wait: Millis::from_seconds(ratio(totals.task_seconds_waited, asked)),
            tasks: self.tasks,
            best_effort,
            use_timeline: timeline,
            queues,
            users: totals.users,
            unfinished: self.unfinished,
            jobs: self.jobs,
            containers: self.containers,
        }
    }
}

/// The waits and the times of those jobs that started.
fn spreads<'a>(
    jobs: impl Iterator<Item = &'a JobOutcome> + Clone,
) -> (DurationStats, DurationStats) {
    let waits = jobs.clone().filter_map(|job| Some(job.start? - job.submit));
    (
        DurationStats::of(waits),
        DurationStats::of(jobs.filter_map(|job| Some(job.start.and(job.end)? - job.submit))),
    )
}

fn cluster_seconds(timeline: &[Period], share: impl Fn(&Period) -> f64) -> f64 {
    timeline.iter().map(|period| share(period) * period.seconds()).sum()
}
