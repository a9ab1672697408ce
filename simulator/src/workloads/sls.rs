//! Reads the JSON of Hadoop's Scheduler Load Simulator (SLS), which has one object for each job.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use spinnery_conf::{Origin, Problem};
use spinnery_records::Resources;

use super::json::{self, Long};
use crate::Millis;
use crate::job::{Batch, DEFAULT_SIZE, Job, JobList, MAX_MEMORY_MB, MAX_TASKS, MAX_VCORES};
use crate::scenario::fields::{Field, Table};
use crate::source::SourceFile;

const DEFAULT_PRIORITY: i64 = 20;
const MAX_BATCHES: usize = 1000;

#[derive(Deserialize)]
#[serde(expecting = "a job")]
struct Record {
    /// Set only in the record that describes the cluster, which may precede the jobs.
    #[serde(rename = "num.nodes")]
    nodes: Option<IgnoredAny>,
    #[serde(rename = "job.id")]
    id: Option<String>,
    #[serde(rename = "job.user")]
    user: Option<String>,
    #[serde(rename = "job.queue.name")]
    queue: Option<String>,
    #[serde(rename = "job.start.ms")]
    start: Option<Long>,
    #[serde(rename = "job.count")]
    count: Option<Long>,
    #[serde(rename = "am.memory-mb")]
    am_mb: Option<Long>,
    #[serde(rename = "am.vcores")]
    am_vcores: Option<Long>,
    #[serde(rename = "job.tasks")]
    tasks: Option<Vec<Task>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a task")]
struct Task {
    count: Option<Long>,
    #[serde(rename = "container.duration.ms", alias = "duration.ms")]
    duration: Option<Long>,
    #[serde(rename = "container.start.ms")]
    start: Option<Long>,
    #[serde(rename = "container.end.ms")]
    end: Option<Long>,
    #[serde(rename = "container.memory-mb")]
    memory_mb: Option<Long>,
    #[serde(rename = "container.vcores")]
    vcores: Option<Long>,
    #[serde(rename = "container.priority")]
    priority: Option<Long>,
    #[serde(rename = "container.type")]
    kind: Option<String>,
}

/// Adds the trace's jobs, and returns notes for the user.
pub fn add_jobs(
    table: Table,
    source: &SourceFile,
    jobs: &mut JobList,
) -> Result<Vec<String>, Problem> {
    let table = table.with_keys("an SLS workload", &["format", "file", "masters"])?;
    let has_ams = table.optional("masters", Field::flag)?.unwrap_or(true);
    let mut read = Vec::new();
    let mut tasks_left = MAX_TASKS;
    for value in json::values(source)? {
        let record = json::parse::<Record>(source, value)?;
        let origin = source.origin_of(value);
        if record.nodes.is_none() || record.tasks.is_some() {
            let job = record.job(&origin, read.len() + 1, has_ams, &mut tasks_left);
            read.push(job.map_err(|message| Problem::error(&origin, message))?);
        }
    }
    let first = read.iter().map(|(job, _)| job.submit).min().unwrap_or_default();
    for (job, copies) in read {
        (0..copies)
            .try_for_each(|_| jobs.add(Job { submit: job.submit - first, ..job.clone() }))?;
    }
    Ok(vec![
        "The SLS trace starts with its first job. A job asks for all its maps at once, and for its \
         reduces when those have ended. Hosts, labels, request delays and execution types are left \
         out, and a container that states no size has 1 vcore and 1024 MB."
            .to_owned(),
    ])
}

impl Record {
    /// The job, and how many times it is submitted.
    fn job(
        self,
        origin: &Origin,
        number: usize,
        has_am: bool,
        tasks_left: &mut u64,
    ) -> Result<(Job, u64), String> {
        let mut kinds: BTreeMap<(u8, i64, Resources), Vec<Millis>> = BTreeMap::new();
        let tasks = self.tasks.filter(|tasks| !tasks.is_empty());
        for (task, position) in tasks.ok_or("this job has no job.tasks")?.iter().zip(1..) {
            let of_task = |message| format!("task {position} of this job: {message}");
            let size = size("container", task.memory_mb, task.vcores).map_err(of_task)?;
            let is_reduce =
                task.kind.as_ref().is_some_and(|kind| kind.eq_ignore_ascii_case("reduce"));
            let priority = task.priority.map_or(DEFAULT_PRIORITY, |priority| priority.0);
            let duration = task.duration().map_err(of_task)?;
            let count = copies(task.count);
            *tasks_left = (tasks_left.checked_sub(count))
                .ok_or(format!("there are more than {MAX_TASKS} tasks in all"))?;
            let durations = kinds.entry((is_reduce.into(), priority, size)).or_default();
            durations.extend(std::iter::repeat_n(duration, count as usize));
        }
        if kinds.len() > MAX_BATCHES {
            return Err(format!("this job has more than {MAX_BATCHES} sizes and priorities"));
        }
        let batch = |((stage, _, size), durations): (_, Vec<Millis>)| Batch {
            stage,
            size,
            count: durations.len() as u32,
            durations,
        };
        let mut job = Job::new(
            origin.clone(),
            &self.id.unwrap_or(format!("job {number}")),
            self.queue.as_deref().unwrap_or("default"),
            self.user.as_deref().unwrap_or("default"),
            kinds.into_iter().map(batch).collect(),
        );
        let start = self.start.ok_or("this job has no job.start.ms")?;
        job.submit = Millis(start.0.try_into().map_err(|_| "job.start.ms is negative")?);
        let am_size = size("am", self.am_mb, self.am_vcores)?;
        job.am = has_am.then_some(am_size);
        Ok((job, copies(self.count)))
    }
}

impl Task {
    fn duration(&self) -> Result<Millis, String> {
        let millis = match (self.duration, self.start, self.end) {
            (Some(duration), ..) => duration.0,
            (None, Some(start), Some(end)) => end.0.saturating_sub(start.0),
            _ => Err("it needs container.duration.ms, or container.start.ms and container.end.ms")?,
        };
        let duration =
            u64::try_from(millis).ok().map(Millis).filter(|duration| *duration <= Millis::LONGEST);
        duration.ok_or_else(|| format!("it lasts {millis} ms, which is not from 0 to 366 days"))
    }
}

/// The number of copies of a job or task. As in SLS, a count below 1 means 1.
fn copies(count: Option<Long>) -> u64 {
    count.map_or(1, |count| count.0.max(1).unsigned_abs())
}

fn size(prefix: &str, memory_mb: Option<Long>, vcores: Option<Long>) -> Result<Resources, String> {
    let amount = |name, stated: Option<Long>, default, max| match stated {
        None => Ok(default),
        Some(Long(amount)) => {
            (u64::try_from(amount).ok().filter(|amount| (1..=max).contains(amount)))
                .ok_or_else(|| format!("{prefix}.{name} is {amount}, but must be from 1 to {max}"))
        }
    };
    Ok(Resources::new(
        amount("memory-mb", memory_mb, DEFAULT_SIZE.memory_mb(), MAX_MEMORY_MB)?,
        amount("vcores", vcores, DEFAULT_SIZE.vcores(), MAX_VCORES)?,
    ))
}
