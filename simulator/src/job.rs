//! The work to be done, whichever file it came from.

use std::sync::Arc;

use spinnery_conf::{Origin, Problem};
use spinnery_records::{Priority, Resources};

use crate::Millis;

pub const MAX_JOBS: usize = 1_000_000;
pub const MAX_TASKS: u64 = 100_000_000;
pub const MAX_VCORES: u64 = 1_000_000;
pub const MAX_MEMORY_MB: u64 = 1 << 32;
/// Of a job, a user, a group or a queue, in bytes.
pub const MAX_NAME_BYTES: usize = 1024;
/// For a task or an AM that states no size.
pub const DEFAULT_SIZE: Resources = Resources::new(1024, 1);

#[derive(Clone, Debug)]
pub struct Job {
    pub origin: Origin,
    /// Where its queue is named.
    pub queue_origin: Origin,
    pub name: Arc<str>,
    /// As asked for. Placement rules may overrule it.
    pub queue: Arc<str>,
    pub user: Arc<str>,
    pub groups: Arc<[String]>,
    pub priority: Option<Priority>,
    pub submit: Millis,
    pub am: Option<Resources>,
    pub withdraw_after: Option<Millis>,
    /// How many tasks of a batch may run at once.
    pub width: u32,
    /// By stage, and within one by priority.
    pub batches: Arc<[Batch]>,
}

/// Tasks of one size.
#[derive(Clone, Debug)]
pub struct Batch {
    /// They are asked for when all tasks of earlier stages have ended.
    pub stage: u8,
    pub size: Resources,
    pub count: u32,
    /// Repeated over the tasks.
    pub durations: Vec<Millis>,
}

impl Job {
    /// A job that is submitted at the start, by a user whose only group has the user's name.
    pub fn new(origin: Origin, name: &str, queue: &str, user: &str, batches: Vec<Batch>) -> Self {
        Job {
            queue_origin: origin.clone(),
            origin,
            name: name.into(),
            queue: queue.into(),
            user: user.into(),
            groups: [user.to_owned()].into(),
            priority: None,
            submit: Millis(0),
            am: None,
            withdraw_after: None,
            width: u32::MAX,
            batches: batches.into(),
        }
    }

    pub fn tasks(&self) -> u64 {
        self.batches.iter().map(|batch| u64::from(batch.count)).sum()
    }

    pub fn sizes(&self) -> impl Iterator<Item = Resources> {
        self.batches.iter().map(|batch| batch.size).chain(self.am)
    }
}

/// Collects jobs, up to the limits.
#[derive(Default)]
pub struct JobList {
    pub all: Vec<Job>,
    tasks: u64,
}

impl JobList {
    pub fn add(&mut self, job: Job) -> Result<(), Problem> {
        // A job that withdraws may ask for far more than can run, to stand for endless demand.
        if job.withdraw_after.is_none() {
            self.tasks += job.tasks();
        }
        let names = [&*job.name, &job.queue, &job.user].into_iter();
        let message = if self.all.len() == MAX_JOBS {
            format!("there are more than {MAX_JOBS} jobs; simulate a shorter time")
        } else if self.tasks > MAX_TASKS {
            format!("there are more than {MAX_TASKS} tasks in all; use fewer and longer ones")
        } else if job.submit > Millis::LONGEST {
            "the job is submitted more than 366 days after the start".to_owned()
        } else if names
            .chain(job.groups.iter().map(String::as_str))
            .any(|name| name.len() > MAX_NAME_BYTES)
        {
            format!("a name is over {MAX_NAME_BYTES} bytes")
        } else {
            self.all.push(job);
            return Ok(());
        };
        Err(Problem::error(&job.origin, message))
    }
}
