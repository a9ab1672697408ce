//! Jobs: the work that a simulation runs, whether it came from a scenario or from a trace.

use std::sync::Arc;

use spinnery_conf::{Origin, Problem};
use spinnery_records::{Priority, Resources};

use crate::Millis;
use crate::use_profile::UseProfile;

pub const MAX_JOBS: usize = 1_000_000;
pub const MAX_TASKS: u64 = 100_000_000;
pub const MAX_VCORES: u64 = 1_000_000;
pub const MAX_MEMORY_MB: u64 = 1 << 32;
/// The longest name of a job, user, group or queue.
pub const MAX_NAME_BYTES: usize = 1024;
/// The size of a task or an ApplicationMaster (AM) that states none.
pub const DEFAULT_SIZE: Resources = Resources::new(1024, 1);

/// One application to simulate: who submits it, where and when, and its tasks.
#[derive(Clone, Debug)]
pub struct Job {
    /// The file and line that define the job.
    pub origin: Origin,
    /// The file and line that name its queue.
    pub queue_origin: Origin,
    pub name: Arc<str>,
    /// The requested queue, which placement rules may override.
    pub queue: Arc<str>,
    pub user: Arc<str>,
    pub groups: Arc<[String]>,
    pub priority: Option<Priority>,
    pub submit: Millis,
    /// The size of its AM's container, or `None` if the AM takes no container.
    pub am: Option<Resources>,
    /// How long after its submission the job withdraws the tasks that have not started.
    pub withdraw_after: Option<Millis>,
    /// How many tasks of a batch may run at once.
    pub max_parallel_tasks: u32,
    /// Its tasks, ordered by stage and then by priority.
    pub batches: Arc<[Batch]>,
    /// What its tasks really use. The list repeats if it is shorter than a batch. If it is empty,
    /// they use all that they ask for.
    pub uses: Arc<[Arc<UseProfile>]>,
}

/// A group of a job's tasks that have the same size and stage.
#[derive(Clone, Debug)]
pub struct Batch {
    /// The tasks are requested once all tasks of earlier stages have ended.
    pub stage: u8,
    pub size: Resources,
    pub count: u32,
    /// The tasks' durations, which repeat if there are fewer durations than tasks.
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
            max_parallel_tasks: u32::MAX,
            batches: batches.into(),
            uses: Arc::default(),
        }
    }

    pub fn tasks(&self) -> u64 {
        self.batches.iter().map(|batch| u64::from(batch.count)).sum()
    }

    /// The sizes of all the containers that the job requests.
    pub fn sizes(&self) -> impl Iterator<Item = Resources> {
        self.batches.iter().map(|batch| batch.size).chain(self.am)
    }
}

/// A list of jobs that enforces the limits on a simulation's size.
#[derive(Default)]
pub struct JobList {
    pub all: Vec<Job>,
    tasks: u64,
}

impl JobList {
    pub fn add(&mut self, job: Job) -> Result<(), Problem> {
        // A job that withdraws may request far more tasks than can run, to model endless demand.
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
