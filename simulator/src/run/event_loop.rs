//! The event loop of one policy's run, which jumps from each instant at which something happens to
//! the next.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use spinnery_conf::queues::{Ordering, QueuePlan, QueueSpec, under_root};
use spinnery_records::{AttemptId, ContainerId, ExitStatus, Tier};
use spinnery_resourcemanager::core::{Allocation, Refusal};

use super::am::{Am, AmContainer};
use super::cluster::{Cluster, Notification, application_id};
use super::node::Launch;
use super::recorder::{Ending, Recorder};
use super::tenancy::Tenancy;
use super::{Detail, TooLarge};
use crate::job::MAX_TASKS;
use crate::use_profile::TaskRun;
use crate::{Millis, Outcome, Policy, Scenario};

const MAX_AT_ONCE: u64 = 2_000_000;
const MAX_SAMPLES: u64 = 5_000_000_000;
const MAX_DAYS: u64 = 1000;
/// With no task running and none to come, only the core's timers can still help a job: by
/// preempting an ApplicationMaster (AM), say. After this long without any change they are taken not
/// to.
const GRACE: Millis = Millis::HOUR;

enum Event {
    Submit,
    Withdraw,
    End(ContainerId),
}

/// One run of a scenario under one policy.
pub struct Run<'a> {
    scenario: &'a Scenario,
    tenancy: &'a Tenancy,
    /// Whether all jobs of a tier share one queue.
    has_single_queue: bool,
    cluster: Cluster<'a>,
    now: Millis,
    /// Each event with the index of its job.
    pending_events: BTreeMap<Millis, Vec<(usize, Event)>>,
    /// The AMs by job, each from its submission to its end.
    ams: Vec<Option<Box<Am<'a>>>>,
    /// The jobs that may have a call to make at this instant.
    ready_jobs: Vec<usize>,
    recorder: Recorder<'a>,
}

impl<'a> Run<'a> {
    pub fn new(
        scenario: &'a Scenario,
        tenancy: &'a Tenancy,
        policy: &'a Policy,
        detail: Detail,
    ) -> Self {
        let mut plan = (*scenario.settings.plan).clone();
        policy.apply_to(&mut plan);
        // First come, first served has no use for queues, as in Hadoop's `FifoScheduler`.
        let has_single_queue = policy.is_fifo() && !scenario.has_config;
        if has_single_queue {
            merge_queues(&mut plan);
        }
        let mut pending_events: BTreeMap<Millis, Vec<_>> = BTreeMap::new();
        for (index, job) in scenario.jobs.iter().enumerate() {
            pending_events.entry(job.submit).or_default().push((index, Event::Submit));
            if let Some(after) = job.withdraw_after {
                pending_events
                    .entry(job.submit + after)
                    .or_default()
                    .push((index, Event::Withdraw));
            }
        }
        Run {
            scenario,
            tenancy,
            has_single_queue,
            cluster: Cluster::new(scenario, plan),
            now: Millis(0),
            pending_events,
            ams: scenario.jobs.iter().map(|_| None).collect(),
            ready_jobs: Vec::new(),
            recorder: Recorder::new(scenario, tenancy, policy, detail),
        }
    }

    /// Runs until every job has ended, or can never run.
    pub fn play(mut self, progress: &dyn Fn(u64)) -> Result<Outcome, TooLarge> {
        while self.recorder.jobs_left > 0
            && let Some(next) = self.next_instant()
        {
            if next.0 > MAX_DAYS * Millis::DAY.0 {
                return Err(TooLarge::Days(MAX_DAYS));
            }
            self.now = next;
            self.cluster.set_time(next);
            for (job, event) in self.pending_events.remove(&next).unwrap_or_default() {
                self.apply(job, event);
            }
            self.settle()?;
            progress(take(&mut self.recorder.newly_ended));
        }

        // Every reason is asked for before any job goes, which would change the others'.
        self.now = self.recorder.last_change;
        let stuck = (0..self.ams.len()).filter(|&job| self.ams[job].is_some());
        for (job, why) in stuck.map(|job| (job, self.cluster.why_waiting(job))).collect::<Vec<_>>()
        {
            self.end_job(job, Some(format!("can never run. {}", why.unwrap_or_default())));
        }
        progress(self.recorder.newly_ended);
        Ok(self.recorder.close(self.cluster.into_meter()))
    }

    fn next_instant(&self) -> Option<Millis> {
        let deadline = self.cluster.next_deadline();
        match self.pending_events.keys().next() {
            Some(&event) => Some(deadline.map_or(event, |deadline| deadline.min(event))),
            None => deadline.filter(|&deadline| deadline <= self.recorder.last_change + GRACE),
        }
    }

    fn apply(&mut self, job: usize, event: Event) {
        match (event, &mut self.ams[job]) {
            (Event::Submit, _) => self.submit(job),
            (Event::Withdraw, Some(am)) => self.recorder.withdrawn(am.withdraw()),
            (Event::End(id), Some(am)) => {
                if let Some(task) = am.complete(id) {
                    match self.cluster.has_node_managers() {
                        true => {
                            self.cluster.exit(&task.node, id);
                            am.has_updates = true;
                        }
                        false => am.release(id),
                    }
                    self.recorder.task_ended(job, task, Ending::Finished, self.now);
                }
            }
            (_, None) => return,
        }
        self.ready_jobs.push(job);
    }

    fn submit(&mut self, index: usize) {
        let job = &self.scenario.jobs[index];
        self.ams[index] = Some(Box::new(Am::new(job)));
        let queue = match self.has_single_queue {
            true => single_queue(self.scenario.settings.plan.tier_of(&job.queue)),
            false => &job.queue,
        };
        let owner = self.tenancy.owners[index].clone();
        match owner.and_then(|_| self.cluster.submit(index, job, queue)) {
            Err(reason) => self.end_job(index, Some(format!("can never run. {reason}"))),
            Ok(()) if job.am.is_none() => self.register(index, application_id(index).attempt(1)),
            Ok(()) => {}
        }
    }

    /// Registers an AM. That is refused only if the attempt is over already, and then a
    /// notification of that follows.
    fn register(&mut self, job: usize, attempt: AttemptId) {
        if let Some(am) = &mut self.ams[job] {
            am.attempt = self.cluster.register(attempt).ok().map(|()| attempt);
        }
    }

    /// Lets the AMs call and the core respond, with no time passing, until nothing more changes.
    fn settle(&mut self) -> Result<(), TooLarge> {
        let mut is_placed = false;
        loop {
            let mut ready_jobs = take(&mut self.ready_jobs);
            ready_jobs.sort_unstable();
            ready_jobs.dedup();
            let calls = ready_jobs.into_iter().filter(|&job| self.step_am(job)).count();
            let is_due = self.cluster.next_deadline().is_some_and(|due| due <= self.now);
            if is_placed && calls == 0 && !is_due {
                return Ok(());
            }
            self.cluster.settle();
            is_placed = true;
            while let Some((job, notification)) = self.cluster.next_notification() {
                self.handle(job, notification);
            }
            if self.recorder.running > MAX_AT_ONCE {
                return Err(TooLarge::AtOnce(MAX_AT_ONCE));
            }
            if self.recorder.started > MAX_TASKS {
                return Err(TooLarge::InAll(MAX_TASKS));
            }
            if self.cluster.container_visits() > MAX_SAMPLES {
                return Err(TooLarge::Samples(MAX_SAMPLES));
            }
        }
    }

    /// Has an AM do what its state calls for, and says whether it called the core.
    fn step_am(&mut self, job: usize) -> bool {
        let Some(am) = &mut self.ams[job] else { return false };
        if am.is_done() {
            self.end_job(job, None);
            return true;
        }
        let Some((attempt, request)) = am.next_call() else {
            self.recorder.set_load(job, am.load(), self.now);
            return false;
        };
        self.cluster.allocate(attempt, request);
        true
    }

    fn handle(&mut self, job: usize, notification: Notification) {
        let Some(am) = &mut self.ams[job] else { return };
        match notification {
            Notification::ApplicationUpdated => am.has_updates = true,
            Notification::AmPlaced(grant) => {
                let attempt = grant.id.attempt;
                let launch = Launch {
                    id: grant.id,
                    class: grant.class,
                    size: self.scenario.jobs[job].am.unwrap_or_default(),
                    run: TaskRun { start: self.now, duration: Millis::LONGEST },
                    profile: None,
                };
                self.cluster.launch(&grant.node, launch);
                am.container = Some(AmContainer { grant, start: self.now });
                self.register(job, attempt);
            }
            Notification::Allocation(Ok(allocation)) => self.receive(job, &allocation),
            Notification::Allocation(Err(Refusal::AttemptOver(_))) => {}
            Notification::Allocation(Err(refusal)) => {
                self.end_job(job, Some(format!("can never run. {refusal}")));
            }
            Notification::AttemptEnded => {
                match self.cluster.cause_of_end(job, &self.scenario.jobs[job]) {
                    Some(cause) => self.end_job(job, Some(format!("did not finish. {cause}"))),
                    None => self.recorder.attempt_ended(job, am, Ending::Interrupted, self.now),
                }
            }
        }
        self.ready_jobs.push(job);
    }

    fn receive(&mut self, job: usize, allocation: &Allocation) {
        let Some(am) = &mut self.ams[job] else { return };
        am.response_id = allocation.response_id;
        am.has_updates = false;
        let preempted = allocation
            .completed
            .iter()
            .filter(|status| status.exit_status == ExitStatus::PREEMPTED);
        for task in preempted.filter_map(|status| am.interrupt(status.id)) {
            self.recorder.task_ended(job, task, Ending::Interrupted, self.now);
        }
        for grant in allocation.granted.iter().map(|placed| &placed.grant) {
            if let Some(launch) = am.start(grant, self.now) {
                self.cluster.launch(&grant.node, launch);
                self.recorder.task_started(job, self.now);
                let due = self.pending_events.entry(self.now + launch.run.duration).or_default();
                due.push((job, Event::End(grant.id)));
            }
        }
    }

    /// Ends a job, which has done its work unless there is a `failure`.
    fn end_job(&mut self, job: usize, failure: Option<String>) {
        let Some(mut am) = self.ams[job].take() else { return };
        match am.attempt {
            Some(attempt) if failure.is_none() => {
                self.cluster.finish(attempt, am.container.as_ref().map(|own| &own.grant))
            }
            _ => self.cluster.kill(job, &self.scenario.jobs[job]),
        }
        self.recorder.job_ended(job, &mut am, failure, self.now);
    }
}

/// The leaf that all jobs of a tier share under `fifo`, where the queues are the scenario's own.
fn single_queue(tier: Tier) -> &'static str {
    match tier {
        Tier::Guaranteed => "default",
        Tier::Overflow => "overflow",
        Tier::BestEffort => "best-effort",
    }
}

/// Replaces a plan's queues with one first-come, first-served leaf for each tier that it has.
fn merge_queues(plan: &mut QueuePlan) {
    let mut tiers = BTreeSet::from([Tier::Guaranteed]);
    tiers.extend(take(&mut plan.tiers).into_values());
    plan.root.children.clear();
    for tier in tiers {
        let name = single_queue(tier);
        plan.root
            .children
            .push(QueueSpec { ordering: Ordering::Fifo, ..QueueSpec::fair(name, 1.0) });
        if tier != Tier::Guaranteed {
            plan.tiers.insert(under_root(name).to_string(), tier);
        }
    }
}
