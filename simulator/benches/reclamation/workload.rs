//! Turns a sample of the trace into a scenario.
//!
//! Every 20th production task is guaranteed, and arrives when it did. The cluster has as many nodes,
//! each half of Google's largest, as make the first of those ask for 70% of it. All other tasks that
//! ended are a best-effort backlog, which waits from the start in its order of arrival. Task k of
//! the file follows the day of use 7919 k modulo their number, by the clock, up to its request.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use spinnery_records::Resources;

use crate::google::{self, JobRow, Size, USAGE_STEP_S, UsageDay};

/// The time over which figures are taken, after which the backlog is withdrawn. It is just short of
/// the trace's end, and a multiple of the periods in an outcome's timeline.
pub const HORIZON_S: u64 = 70_080;
pub const GUARANTEED_QUEUE: &str = "root.production";
const BEST_EFFORT_QUEUE: &str = "root.batch";

const NODE: Size = Size { cpu: 0.5, memory: 0.5 };
/// Larger tasks are left out.
const LARGEST_TASK: f64 = 0.4;
const PRODUCTION_STRIDE: usize = 20;
const PRODUCTION_LOAD: f64 = 0.7;
/// A prime, so that neighbouring tasks follow unrelated days.
const DAY_STRIDE: usize = 7919;

/// The files of the trace.
pub struct Trace {
    jobs: Vec<JobRow>,
    days: Vec<UsageDay>,
}

/// Which part of the trace is used.
pub struct Sample {
    pub offset: usize,
    pub days: Days,
    pub rotate_percent: usize,
    pub shrink: usize,
}

/// Which jobs' days of use the tasks follow. No job is in both halves.
#[derive(Clone, Copy, Debug)]
pub enum Days {
    All,
    Even,
    Odd,
}

/// How the tasks' memory differs from the trace's.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    /// Whether the requests for memory are doubled, so that memory runs out before CPU.
    pub is_tight: bool,
    pub heaps: Heaps,
}

/// How much of its memory a task uses.
#[derive(Clone, Copy, PartialEq)]
pub enum Heaps {
    AsTraced,
    /// 90% throughout.
    Full,
    /// From 20% at its start to 90% at its end.
    Growing,
}

/// The sampled tasks, from which scenarios are written.
pub struct Workload {
    pub nodes: u64,
    guaranteed: Vec<Job>,
    backlog: Vec<Job>,
    /// The scenario's `[uses]`.
    uses: String,
}

/// The sampled tasks of one row of the trace.
struct Job {
    row: usize,
    submit_s: u64,
    size: Resources,
    durations_s: Vec<u64>,
    /// For each task, the name of its day in `[uses]`.
    days: Vec<String>,
}

impl Trace {
    pub fn read(directory: &Path) -> Result<Self, Box<dyn Error>> {
        Ok(Trace { jobs: google::jobs(directory)?, days: google::usage(directory)? })
    }
}

impl Workload {
    pub fn of(trace: &Trace, sample: &Sample, shape: Shape) -> Self {
        let days: Vec<&UsageDay> = trace.days.iter().filter(|day| sample.days.has(day)).collect();
        let size_of = |row: &JobRow| {
            let factor = if shape.is_tight { 2.0 } else { 1.0 };
            Size { memory: row.size.memory * factor, ..row.size }
        };
        let mut guaranteed = Vec::new();
        let mut backlog = Vec::new();
        let mut production_tasks = 0;
        let mut other_tasks = 0;
        let rows = trace.jobs.iter().enumerate();
        let tasks =
            rows.flat_map(|(index, row)| row.durations_s.iter().map(move |&s| (index, row, s)));
        for (number, (index, row, duration_s)) in tasks.enumerate() {
            if size_of(row).largest() > LARGEST_TASK || !(row.is_production() || row.has_ended) {
                continue;
            }
            let (jobs, seen, stride) = match row.is_production() {
                true => (&mut guaranteed, &mut production_tasks, PRODUCTION_STRIDE * sample.shrink),
                false => (&mut backlog, &mut other_tasks, sample.shrink),
            };
            if *seen % stride == sample.offset % stride {
                let job = Job::last_of(jobs, index, row.submit_s, size_of(row).resources());
                job.durations_s.push(duration_s);
                job.days.push(format!("d{}", number * DAY_STRIDE % days.len()));
            }
            *seen += 1;
        }
        let moved = backlog.len() * sample.rotate_percent / 100;
        backlog.rotate_left(moved);
        let uses = days.iter().enumerate().map(|(number, day)| named_use(number, day, shape.heaps));
        Workload { nodes: nodes_for(&guaranteed), guaranteed, backlog, uses: uses.collect() }
    }

    /// The whole scenario.
    pub fn scenario(&self, policy: &str, settings: &BTreeMap<String, String>) -> String {
        let mut text = self.header(policy, settings);
        text += &format!("[uses]\n{}", self.uses);
        for job in &self.guaranteed {
            text += &job.table(GUARANTEED_QUEUE);
            text += &format!("submit-s = {}\nuse = {:?}\n", job.submit_s, job.days);
        }
        for job in &self.backlog {
            text += &job.table(BEST_EFFORT_QUEUE);
            text += &format!("withdraw-after-s = {HORIZON_S}\nuse = {:?}\n", job.days);
        }
        text
    }

    /// The scenario without the backlog, and without `use`, which then decides nothing.
    pub fn guaranteed_alone(&self, policy: &str, settings: &BTreeMap<String, String>) -> String {
        let mut text = self.header(policy, settings);
        for job in &self.guaranteed {
            text += &job.table(GUARANTEED_QUEUE);
            text += &format!("submit-s = {}\n", job.submit_s);
        }
        text
    }

    fn header(&self, policy: &str, settings: &BTreeMap<String, String>) -> String {
        let node = NODE.resources();
        let lines = [
            format!("policy = {policy:?}"),
            format!(
                "nodes = [{{ count = {}, vcores = {}, memory-mb = {} }}]",
                self.nodes,
                node.vcores(),
                node.memory_mb()
            ),
            format!("[[queues]]\npath = '{GUARANTEED_QUEUE}'"),
            format!("[[queues]]\npath = '{BEST_EFFORT_QUEUE}'\ntier = 'best-effort'"),
            "[settings]".to_owned(),
        ];
        let settings = settings.iter().map(|(key, value)| format!("{key:?} = {value:?}"));
        lines.into_iter().chain(settings).map(|line| line + "\n").collect()
    }
}

/// The number of nodes of which the tasks that run at the start ask for [`PRODUCTION_LOAD`].
fn nodes_for(guaranteed: &[Job]) -> u64 {
    let first = guaranteed.iter().filter(|job| job.submit_s == 0);
    let asked: Resources = first.map(|job| job.size.times(job.durations_s.len() as u64)).sum();
    let node = NODE.resources();
    let needed = |resource: usize| asked[resource] as f64 / node[resource] as f64 / PRODUCTION_LOAD;
    needed(Resources::MEMORY).max(needed(Resources::VCORES)).ceil() as u64
}

/// One line of `[uses]`.
fn named_use(number: usize, day: &UsageDay, heaps: Heaps) -> String {
    let capped = |fractions: &[f64]| Vec::from_iter(fractions.iter().map(|each| each.min(1.0)));
    let memory = match heaps {
        Heaps::AsTraced => format!("{:?}", capped(&day.memory)),
        Heaps::Full => "0.9".to_owned(),
        Heaps::Growing => "{ from = 0.2, to = 0.9 }".to_owned(),
    };
    let vcores = capped(&day.cpu);
    format!("d{number} = {{ step-s = {USAGE_STEP_S}, vcores = {vcores:?}, memory = {memory} }}\n")
}

impl Job {
    /// The last of `jobs`, which is first added if it is not that of `row`.
    fn last_of(jobs: &mut Vec<Job>, row: usize, submit_s: u64, size: Resources) -> &mut Job {
        if jobs.last().is_none_or(|last| last.row != row) {
            jobs.push(Job { row, submit_s, size, durations_s: Vec::new(), days: Vec::new() });
        }
        let last = jobs.len() - 1;
        &mut jobs[last]
    }

    fn table(&self, queue: &str) -> String {
        format!(
            "[[jobs]]\nname = 'row {}'\nqueue = '{queue}'\ntasks = {}\nvcores = {}\n\
             memory-mb = {}\nduration-s = {:?}\n",
            self.row,
            self.durations_s.len(),
            self.size.vcores(),
            self.size.memory_mb(),
            self.durations_s
        )
    }
}

impl Days {
    fn has(self, day: &UsageDay) -> bool {
        match self {
            Days::All => true,
            Days::Even => day.job.is_multiple_of(2),
            Days::Odd => !day.job.is_multiple_of(2),
        }
    }
}

impl FromStr for Days {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Days, Self::Err> {
        match text {
            "all" => Ok(Days::All),
            "even" => Ok(Days::Even),
            "odd" => Ok(Days::Odd),
            _ => Err("write all, even or odd"),
        }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Sample { offset, days, rotate_percent, shrink } = self;
        let days = format!("{days:?}").to_lowercase();
        write!(
            f,
            "Offset {offset}, {days} days, backlog rotated by {rotate_percent}%, size 1/{shrink}"
        )
    }
}
