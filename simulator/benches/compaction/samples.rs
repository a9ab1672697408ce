//! Samples of the trace's tasks and machines.

use std::error::Error;
use std::fmt;
use std::ops::Range;
use std::path::Path;

use spinnery_conf::queues::Calculator;
use spinnery_records::Resources;

use crate::google::{self, JobRow, MachineGroup, Size, Task};

/// The offsets of the samples, each of which also seeds its order of machines.
pub const OFFSETS: Range<usize> = 0..11;
/// The instant of the snapshots on which the rules' constants were chosen.
pub const TUNING_INSTANT_S: u64 = 36_000;
/// The largest task that counts as small, in Google's units.
pub const SMALL: f64 = 0.125;
/// The largest task that is used at all. Larger ones fit on too few of the machines.
pub const ALL: f64 = 0.4;

const ONE_TASK_IN: usize = 20;
const EQUAL_MACHINE: Size = Size { cpu: 0.5, memory: 0.5 };

/// The jobs and machines of the whole trace.
pub struct Trace {
    jobs: Vec<JobRow>,
    machines: Vec<MachineGroup>,
}

/// Which machines and tasks a measurement uses, and which resources count.
#[derive(Clone, Copy)]
pub struct Case {
    pub machines: Machines,
    /// The largest task in Google's units, which is also the maximum allocation.
    pub largest: f64,
    pub calculator: Calculator,
}

/// Whether machines have the sizes of Google's cell, or are all half of its largest.
#[derive(Clone, Copy)]
pub enum Machines {
    Mix,
    Equal,
}

/// The sampled tasks of one row of the trace.
pub struct Job {
    pub submit_s: u64,
    pub size: Resources,
    pub is_large: bool,
    pub durations_s: Vec<u64>,
}

impl Trace {
    pub fn read(directory: &Path) -> Result<Self, Box<dyn Error>> {
        Ok(Trace { jobs: google::jobs(directory)?, machines: google::machines(directory)? })
    }

    /// When the last job is submitted.
    pub fn end_s(&self) -> u64 {
        self.jobs.last().map_or(0, |job| job.submit_s)
    }

    /// A sample of the tasks that run at an instant if none waits, in order of arrival.
    pub fn snapshot(&self, case: Case, instant_s: u64, offset: usize) -> Vec<Job> {
        self.sample(case, offset, |task| {
            (task.row.submit_s..task.row.submit_s + task.duration_s).contains(&instant_s)
        })
    }

    /// A sample of the tasks for which `is_wanted` holds, in order of arrival.
    pub fn sample(&self, case: Case, offset: usize, is_wanted: impl Fn(&Task) -> bool) -> Vec<Job> {
        let tasks = google::tasks(&self.jobs)
            .filter(|task| task.row.size.largest() <= case.largest && is_wanted(task));
        let sampled: Vec<Task> = tasks.skip(offset).step_by(ONE_TASK_IN).collect();
        let job = |tasks: &[Task]| Job {
            submit_s: tasks[0].row.submit_s,
            size: tasks[0].row.size.resources(),
            is_large: tasks[0].row.size.largest() > SMALL,
            durations_s: tasks.iter().map(|task| task.duration_s).collect(),
        };
        sampled.chunk_by(|a, b| std::ptr::eq(a.row, b.row)).map(job).collect()
    }

    /// As many machines as the cell has, in a random order. A smaller cell takes the first ones.
    pub fn machines(&self, case: Case, offset: usize) -> Vec<Resources> {
        let mut machines = Vec::new();
        for group in &self.machines {
            let size = match case.machines {
                Machines::Mix => group.size,
                Machines::Equal => EQUAL_MACHINE,
            };
            machines.extend(std::iter::repeat_n(size.resources(), group.count));
        }
        fastrand::Rng::with_seed(offset as u64).shuffle(&mut machines);
        machines
    }
}

impl Case {
    pub const fn new(machines: Machines, largest: f64) -> Self {
        Case { machines, largest, calculator: Calculator::Dominant }
    }

    pub const fn memory_only(self) -> Self {
        Case { calculator: Calculator::MemoryOnly, ..self }
    }

    pub fn maximum_allocation(self) -> Resources {
        Size { cpu: self.largest, memory: self.largest }.resources()
    }

    /// The part of `resources` that the calculator counts.
    pub fn counted(self, resources: Resources) -> Resources {
        match self.calculator {
            Calculator::MemoryOnly => Resources::new(resources.memory_mb(), 0),
            Calculator::Dominant => resources,
        }
    }

    /// How many of `machines`, from the first, have the total resources that `jobs` ask for.
    pub fn bound(self, jobs: &[Job], machines: &[Resources]) -> usize {
        let mut missing = self.counted(jobs.iter().map(Job::total).sum());
        let mut count = 0;
        while !missing.is_zero() && count < machines.len() {
            missing -= machines[count];
            count += 1;
        }
        count
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let machines = match self.machines {
            Machines::Mix => "The cell's mix",
            Machines::Equal => "Equal",
        };
        let tasks = if self.largest > SMALL { "all" } else { "small" };
        let counted = if self.calculator == Calculator::MemoryOnly { ", memory only" } else { "" };
        write!(f, "{machines}, {tasks}{counted}")
    }
}

impl Job {
    pub fn tasks(&self) -> usize {
        self.durations_s.len()
    }

    pub fn total(&self) -> Resources {
        self.size.times(self.tasks() as u64)
    }
}

/// The mean of a figure over the samples.
pub fn mean_of_samples(
    figure: impl FnMut(usize) -> Result<usize, Box<dyn Error>>,
) -> Result<f64, Box<dyn Error>> {
    let sum: usize = OFFSETS.map(figure).sum::<Result<_, _>>()?;
    Ok(sum as f64 / OFFSETS.len() as f64)
}
