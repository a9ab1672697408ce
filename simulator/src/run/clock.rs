//! One policy's run: from each instant at which something happens to the next.

use std::collections::BTreeMap;
use std::mem::take;

use spinnery_conf::queues::{Ordering, QueueSpec};
use spinnery_records::{AttemptId, ContainerId, ExitStatus};
use spinnery_resourcemanager::core::{Allocation, Refusal};

use super::am::Am;
use super::cluster::{Cluster, News, application_id};
use super::record::{Ending, Record};
use super::tenancy::Tenancy;
use super::{Detail, TooLarge};
use crate::job::MAX_TASKS;
use crate::{Millis, Outcome, Policy, Scenario};

const MAX_AT_ONCE: u64 = 2_000_000;
const MAX_DAYS: u64 = 1000;
/// With no task running and none to come, only the core's timers can still help a job: by
/// preempting an AM, say. After this long without any change they are taken not to.
const GRACE: Millis = Millis::HOUR;
/// The leaf that all jobs share under `fifo`, where the queues are the scenario's own.
const ONE_LINE: &str = "default";

enum Event {
    Submit,
    Withdraw,
    End(ContainerId),
}

pub struct Run<'a> {
    scenario: &'a Scenario,
    tenancy: &'a Tenancy,
    is_one_line: bool,
    cluster: Cluster,
    now: Millis,
    /// Each event with the index of its job.
    calendar: BTreeMap<Millis, Vec<(usize, Event)>>,
    /// By job, from its submission to its end.
    ams: Vec<Option<Box<Am<'a>>>>,
    /// The jobs that may have a call to make at this instant.
    astir: Vec<usize>,
    record: Record<'a>,
}

impl<'a> Run<'a> {
    pub fn new(
        scenario: &'a Scenario,
        tenancy: &'a Tenancy,
        policy: &'a Policy,
        detail: Detail,
    ) -> Self {
        let mut plan = (*scenario.settings.plan).clone();
        policy.impose_on(&mut plan);
        // First come, first served has no use for queues, as in Hadoop's `FifoScheduler`.
        let is_one_line = policy.is_fifo() && !scenario.has_config;
        if is_one_line {
            let leaf = QueueSpec { ordering: Ordering::Fifo, ..QueueSpec::fair(ONE_LINE, 1.0) };
            plan.root.children = vec![leaf];
        }
        let mut calendar: BTreeMap<Millis, Vec<_>> = BTreeMap::new();
        for (index, job) in scenario.jobs.iter().enumerate() {
            calendar.entry(job.submit).or_default().push((index, Event::Submit));
            if let Some(after) = job.withdraw_after {
                calendar.entry(job.submit + after).or_default().push((index, Event::Withdraw));
            }
        }
        Run {
            scenario,
            tenancy,
            is_one_line,
            cluster: Cluster::new(scenario, plan),
            now: Millis(0),
            calendar,
            ams: scenario.jobs.iter().map(|_| None).collect(),
            astir: Vec::new(),
            record: Record::new(scenario, tenancy, policy, detail),
        }
    }

    pub fn play(mut self, progress: &dyn Fn(u64)) -> Result<Outcome, TooLarge> {
        while self.record.jobs_left > 0
            && let Some(next) = self.next_instant()
        {
            if next.0 > MAX_DAYS * Millis::DAY.0 {
                return Err(TooLarge::Days(MAX_DAYS));
            }
            self.now = next;
            self.cluster.set_time(next);
            for (job, event) in self.calendar.remove(&next).unwrap_or_default() {
                self.apply(job, event);
            }
            self.settle()?;
            progress(take(&mut self.record.newly_over));
        }

        // Every reason is asked for before any job goes, which would change the others'.
        self.now = self.record.last_change;
        let stuck = (0..self.ams.len()).filter(|&job| self.ams[job].is_some());
        for (job, why) in stuck.map(|job| (job, self.cluster.why_waiting(job))).collect::<Vec<_>>()
        {
            self.conclude(job, Some(format!("can never run. {}", why.unwrap_or_default())));
        }
        progress(self.record.newly_over);
        Ok(self.record.close())
    }

    fn next_instant(&self) -> Option<Millis> {
        let deadline = self.cluster.next_deadline();
        match self.calendar.keys().next() {
            Some(&event) => Some(deadline.map_or(event, |deadline| deadline.min(event))),
            None => deadline.filter(|&deadline| deadline <= self.record.last_change + GRACE),
        }
    }

    fn apply(&mut self, job: usize, event: Event) {
        match (event, &mut self.ams[job]) {
            (Event::Submit, _) => self.submit(job),
            (Event::Withdraw, Some(am)) => self.record.withdrawn(am.withdraw()),
            (Event::End(id), Some(am)) => {
                if let Some(task) = am.complete(id) {
                    self.record.task_ended(job, task, Ending::Finished, self.now);
                }
            }
            (_, None) => return,
        }
        self.astir.push(job);
    }

    fn submit(&mut self, index: usize) {
        let job = &self.scenario.jobs[index];
        self.ams[index] = Some(Box::new(Am::new(job)));
        let queue = if self.is_one_line { ONE_LINE } else { &job.queue };
        let owner = self.tenancy.owners[index].clone();
        match owner.and_then(|_| self.cluster.submit(index, job, queue)) {
            Err(reason) => self.conclude(index, Some(format!("can never run. {reason}"))),
            Ok(()) if job.am.is_none() => self.register(index, application_id(index).attempt(1)),
            Ok(()) => {}
        }
    }

    /// It is refused only if the attempt is over already, and then news of that follows.
    fn register(&mut self, job: usize, attempt: AttemptId) {
        if let Some(am) = &mut self.ams[job] {
            am.attempt = self.cluster.register(attempt).ok().map(|()| attempt);
        }
    }

    /// Lets AMs and the core talk, with no time passing, until neither has more to say.
    fn settle(&mut self) -> Result<(), TooLarge> {
        let mut is_placed = false;
        loop {
            let mut astir = take(&mut self.astir);
            astir.sort_unstable();
            astir.dedup();
            let calls = astir.into_iter().filter(|&job| self.attend(job)).count();
            let is_due = self.cluster.next_deadline().is_some_and(|due| due <= self.now);
            if is_placed && calls == 0 && !is_due {
                return Ok(());
            }
            self.cluster.settle();
            is_placed = true;
            while let Some((job, news)) = self.cluster.next_news() {
                self.hear(job, news);
            }
            if self.record.running > MAX_AT_ONCE {
                return Err(TooLarge::AtOnce(MAX_AT_ONCE));
            }
            if self.record.started > MAX_TASKS {
                return Err(TooLarge::InAll(MAX_TASKS));
            }
        }
    }

    /// Has an AM do what its state calls for, and says whether it called the core.
    fn attend(&mut self, job: usize) -> bool {
        let Some(am) = &mut self.ams[job] else { return false };
        if am.is_done() {
            self.conclude(job, None);
            return true;
        }
        let Some((attempt, request)) = am.next_call() else {
            self.record.set_load(job, am.load(), self.now);
            return false;
        };
        self.cluster.allocate(attempt, request);
        true
    }

    fn hear(&mut self, job: usize, news: News) {
        let Some(am) = &mut self.ams[job] else { return };
        match news {
            News::Waiting => am.has_news = true,
            News::AmPlaced(grant) => {
                let attempt = grant.id.attempt;
                am.container = Some((grant, self.now));
                self.register(job, attempt);
            }
            News::Allocation(Ok(allocation)) => self.receive(job, &allocation),
            News::Allocation(Err(Refusal::AttemptOver(_))) => {}
            News::Allocation(Err(refusal)) => {
                self.conclude(job, Some(format!("can never run. {refusal}")));
            }
            News::AttemptEnded => match self.cluster.cause_of_end(job, &self.scenario.jobs[job]) {
                Some(cause) => self.conclude(job, Some(format!("did not finish. {cause}"))),
                None => self.record.attempt_ended(job, am, Ending::Interrupted, self.now),
            },
        }
        self.astir.push(job);
    }

    fn receive(&mut self, job: usize, allocation: &Allocation) {
        let Some(am) = &mut self.ams[job] else { return };
        (am.response_id, am.has_news) = (allocation.response_id, false);
        let preempted =
            allocation.completed.iter().filter(|it| it.exit_status == ExitStatus::PREEMPTED);
        for task in preempted.filter_map(|status| am.interrupt(status.id)) {
            self.record.task_ended(job, task, Ending::Interrupted, self.now);
        }
        for grant in allocation.granted.iter().map(|placed| &placed.grant) {
            if let Some(duration) = am.start(grant, self.now) {
                self.record.task_started(job, self.now);
                let due = self.calendar.entry(self.now + duration).or_default();
                due.push((job, Event::End(grant.id)));
            }
        }
    }

    /// Ends a job, which has done its work unless there is a `failure`.
    fn conclude(&mut self, job: usize, failure: Option<String>) {
        let Some(mut am) = self.ams[job].take() else { return };
        match am.attempt.filter(|_| failure.is_none()) {
            Some(attempt) => self.cluster.finish(attempt, am.container.as_ref().map(|it| &it.0)),
            None => self.cluster.kill(job, &self.scenario.jobs[job]),
        }
        self.record.job_ended(job, &mut am, failure, self.now);
    }
}
