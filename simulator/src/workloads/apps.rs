//! Reads a saved reply of `/ws/v1/cluster/apps` as a workload. The reply has each application's
//! totals but not its containers, so those are synthesized.

use serde::Deserialize;
use serde_json::value::RawValue;
use spinnery_conf::{Origin, Problem};
use spinnery_records::{Priority, Resources};

use super::json::{self, Long};
use crate::Millis;
use crate::job::{Batch, Job, JobList, MAX_MEMORY_MB};
use crate::scenario::fields::Table;
use crate::source::SourceFile;

/// Memory is rounded to this step, because real containers come in few sizes and averages would
/// give thousands.
const MEMORY_STEP_MB: u64 = 128;
/// A date in 1973. Any start time that was given in seconds by mistake is below it.
const EARLIEST_START_MS: u64 = 100_000_000_000;

#[derive(Deserialize)]
#[serde(expecting = "a reply of /ws/v1/cluster/apps")]
struct Reply<'a> {
    /// Hadoop writes `null` or `{}` for no applications.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    apps: Option<List<'a>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with the list `app`")]
struct List<'a> {
    #[serde(borrow, default)]
    app: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an application")]
struct Application {
    id: String,
    user: String,
    queue: String,
    priority: Option<Long>,
    started_time: Long,
    /// Absent before Hadoop 2.9, and 0 for one that was never launched.
    #[serde(default)]
    launch_time: Long,
    elapsed_time: Long,
    memory_seconds: Long,
    vcore_seconds: Long,
}

/// Adds a job for each application that held resources, and returns notes for the user.
pub fn add_jobs(
    table: Table,
    source: &SourceFile,
    jobs: &mut JobList,
) -> Result<Vec<String>, Problem> {
    let table = table.with_keys("an apps workload", &["format", "file", "task-s"])?;
    let longest = table.integer_or("task-s", 1..=Millis::LONGEST.0 / 1000, 300)?;
    // Replies that were saved one after another overlap, and the later record is the more complete.
    let mut by_id = std::collections::BTreeMap::new();
    for value in json::values(source)? {
        for record in
            json::parse::<Reply>(source, value)?.apps.into_iter().flat_map(|list| list.app)
        {
            let application: Application = json::parse(source, record.get())?;
            by_id.insert(application.id.clone(), (application, source.origin_of(record.get())));
        }
    }
    let listed = by_id.len();
    // Where access lists hide an application from the caller, its times are 0.
    by_id.retain(|_, (application, _)| application.started_time.0 != 0);
    let hidden = listed - by_id.len();
    let mut read = Vec::new();
    for (application, origin) in
        by_id.into_values().filter(|(application, _)| application.has_run())
    {
        let job = application.job(&origin, longest);
        read.push(job.map_err(|message| Problem::error(&origin, message))?);
    }
    let first = read.iter().map(|job| job.submit).min();
    let idle = listed - hidden - read.len();
    for job in read {
        jobs.add(Job { submit: job.submit - first.unwrap_or_default(), ..job })?;
    }

    let mut notes = vec![format!(
        "The list of applications has only totals, so containers are invented. Each application \
         does its vcore-seconds in tasks of 1 vcore, its mean memory per vcore (to \
         {MEMORY_STEP_MB} MB) and at most {longest} s, and runs as many at once as it held vcores \
         on average. Its ApplicationMaster counts as part of that work."
    )];
    if idle > 0 {
        notes.push(format!("Left out, as they held nothing: {idle} of {listed} applications."));
    }
    if hidden > 0 {
        notes.push(format!(
            "Left out, as access lists hid them: {hidden} of {listed} applications. Save the reply \
             as an administrator, with ?user.name=NAME."
        ));
    }
    Ok(notes)
}

impl Application {
    fn has_run(&self) -> bool {
        self.vcore_seconds.0 > 0 && self.memory_seconds.0 > 0
    }

    fn job(&self, origin: &Origin, longest_s: u64) -> Result<Job, String> {
        let started =
            (u64::try_from(self.started_time.0).ok().filter(|&millis| millis >= EARLIEST_START_MS))
                .ok_or("startedTime is too small to be in milliseconds since 1970")?;
        let waited = self.launch_time.0.saturating_sub(self.started_time.0).max(0);
        let ran_s = (self.elapsed_time.0.saturating_sub(waited) as f64 / 1000.0).max(1.0);
        let work = self.vcore_seconds.0 as f64;
        let width = (work / ran_s).round().max(1.0);
        let tasks = width * (work / width / longest_s as f64).ceil();

        let steps = self.memory_seconds.0 as f64 / work / MEMORY_STEP_MB as f64;
        let memory_mb = (steps.round() as u64).max(1).saturating_mul(MEMORY_STEP_MB);
        let batch = Batch {
            stage: 0,
            size: Resources::new(memory_mb.min(MAX_MEMORY_MB), 1),
            count: tasks as u32,
            durations: vec![Millis::from_seconds(work / tasks)],
        };
        Ok(Job {
            submit: Millis(started),
            max_parallel_tasks: width as u32,
            priority: self.priority.and_then(|priority| priority.0.try_into().ok()).map(Priority),
            ..Job::new(origin.clone(), &self.id, &self.queue, &self.user, vec![batch])
        })
    }
}
