//! The simulated ApplicationMaster (AM) of a job.

use std::mem::take;

use rustc_hash::FxHashMap;
use spinnery_records::{
    Ask, AttemptId, ContainerGrant, ContainerId, NodeId, Priority, RequestKey, Resources,
};
use spinnery_resourcemanager::core::AllocateCall;

use super::node::Launch;
use crate::Millis;
use crate::job::Job;
use crate::use_profile::TaskRun;

/// A job's AM: which tasks are left, which run, and what it has asked for.
pub struct Am<'a> {
    job: &'a Job,
    /// Set while it is registered.
    pub attempt: Option<AttemptId>,
    /// The container in which it runs itself, if it has one.
    pub container: Option<AmContainer>,
    pub response_id: i32,
    pub has_updates: bool,
    batches: Vec<BatchProgress>,
    running: FxHashMap<ContainerId, Task>,
    releases: Vec<ContainerId>,
}

/// The container in which an AM itself runs.
pub struct AmContainer {
    pub grant: ContainerGrant,
    pub start: Millis,
}

/// How far one batch of the job's tasks has come.
#[derive(Default)]
struct BatchProgress {
    started: u32,
    unstarted: u32,
    /// The numbers of the tasks that were interrupted, and have to start again.
    retries: Vec<u32>,
    running: u32,
    /// How many the scheduler believes to be wanted.
    asked: u32,
}

/// A task that runs in a container.
pub struct Task {
    batch: usize,
    /// Its place within the batch.
    number: u32,
    pub start: Millis,
    pub size: Resources,
    pub node: NodeId,
    /// Whether it started in the lower tier.
    pub is_best_effort: bool,
}

/// A job's part in the accounts.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Load {
    pub held: Resources,
    pub pending: Resources,
    pub waiting_tasks: u64,
}

impl BatchProgress {
    fn left(&self) -> u32 {
        self.unstarted + self.retries.len() as u32
    }

    fn is_done(&self) -> bool {
        self.left() == 0 && self.running == 0
    }
}

impl<'a> Am<'a> {
    pub fn new(job: &'a Job) -> Self {
        let batches = job.batches.iter();
        Am {
            job,
            attempt: None,
            container: None,
            response_id: 0,
            has_updates: false,
            batches: batches
                .map(|batch| BatchProgress { unstarted: batch.count, ..BatchProgress::default() })
                .collect(),
            running: FxHashMap::default(),
            releases: Vec::new(),
        }
    }

    pub fn is_done(&self) -> bool {
        self.batches.iter().all(BatchProgress::is_done)
    }

    pub fn tasks_left(&self) -> u64 {
        self.batches.iter().map(|batch| u64::from(batch.left() + batch.running)).sum()
    }

    /// The next call of `allocate`, if there is anything to send or to fetch.
    pub fn next_call(&mut self) -> Option<(AttemptId, AllocateCall)> {
        let attempt = self.attempt?;
        let unfinished = self.batches.iter().position(|progress| !progress.is_done());
        let stage = unfinished.map(|first| self.job.batches[first].stage);
        let mut asks = Vec::new();
        for (index, (progress, batch)) in
            self.batches.iter_mut().zip(&*self.job.batches).enumerate()
        {
            let room = self.job.max_parallel_tasks.saturating_sub(progress.running);
            let wanted = if Some(batch.stage) == stage { progress.left().min(room) } else { 0 };
            if std::mem::replace(&mut progress.asked, wanted) != wanted {
                let key = RequestKey { priority: Priority(index as i32), request_id: index as i64 };
                asks.push(Ask::anywhere(key, batch.size, wanted));
            }
        }
        let has_reason =
            take(&mut self.has_updates) || !asks.is_empty() || !self.releases.is_empty();
        let response_id = self.response_id;
        let releases = take(&mut self.releases);
        has_reason
            .then(|| (attempt, AllocateCall { response_id, asks, releases, ..Default::default() }))
    }

    /// Starts the next task in a container, and returns what its node is to run.
    pub fn start(&mut self, grant: &ContainerGrant, now: Millis) -> Option<Launch<'a>> {
        let index = grant.request.request_id as usize;
        let progress = &mut self.batches[index];
        let batch = &self.job.batches[index];
        progress.asked = progress.asked.saturating_sub(1);
        if progress.left() == 0 {
            self.releases.push(grant.id);
            return None;
        }
        let number = progress.retries.pop().unwrap_or_else(|| {
            progress.unstarted -= 1;
            progress.started += 1;
            progress.started - 1
        });
        progress.running += 1;
        let task = Task {
            batch: index,
            number,
            start: now,
            size: batch.size,
            node: grant.node.clone(),
            is_best_effort: !grant.class.is_guaranteed(),
        };
        self.running.insert(grant.id, task);
        let duration = batch.durations[number as usize % batch.durations.len()];
        let uses = &self.job.uses;
        Some(Launch {
            id: grant.id,
            class: grant.class,
            size: batch.size,
            run: TaskRun { start: now, duration },
            profile: (number as usize).checked_rem(uses.len()).map(|place| &*uses[place]),
        })
    }

    /// Gives a container back at the next call.
    pub fn release(&mut self, id: ContainerId) {
        self.releases.push(id);
    }

    /// Ends a task that has done its work. `None` if the task was interrupted before.
    pub fn complete(&mut self, id: ContainerId) -> Option<Task> {
        let task = self.running.remove(&id)?;
        self.batches[task.batch].running -= 1;
        Some(task)
    }

    /// Ends a task that was preempted, evicted or lost. It will start again from its beginning.
    pub fn interrupt(&mut self, id: ContainerId) -> Option<Task> {
        let task = self.running.remove(&id)?;
        let progress = &mut self.batches[task.batch];
        progress.running -= 1;
        progress.retries.push(task.number);
        Some(task)
    }

    /// Loses all that the attempt had but its finished work, and returns the tasks that ran.
    pub fn lose_attempt(&mut self) -> Vec<Task> {
        self.attempt = None;
        self.response_id = 0;
        self.releases.clear();
        self.batches.iter_mut().for_each(|progress| progress.asked = 0);
        let mut ids: Vec<ContainerId> = self.running.keys().copied().collect();
        ids.sort_unstable();
        ids.into_iter().filter_map(|id| self.interrupt(id)).collect()
    }

    /// Gives up the tasks that never started, and returns their number.
    pub fn withdraw(&mut self) -> u64 {
        self.batches.iter_mut().map(|progress| u64::from(take(&mut progress.unstarted))).sum()
    }

    pub fn load(&self) -> Load {
        let own = self.job.am.unwrap_or_default();
        let mut load = match self.container {
            Some(_) => Load { held: own, ..Load::default() },
            None => Load { pending: own, ..Load::default() },
        };
        for (progress, batch) in self.batches.iter().zip(&*self.job.batches) {
            load.held += batch.size.times(progress.running.into());
            load.pending += batch.size.times(progress.asked.into());
            load.waiting_tasks += u64::from(progress.asked);
        }
        load
    }
}
