//! Turns a third of the trace's batch tasks into a scenario with a queue for each user.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::{self, Write};
use std::ops::Range;
use std::path::Path;

use spinnery_records::Resources;
use spinnery_simulator::{Overrides, Policy, Scenario};

use crate::google::{JobRow, PRODUCTION_PRIORITY};

/// The tasks are dealt out in turn to this many samples, which so have none in common.
pub const SAMPLES: usize = 3;
/// Half of the largest machine, which is the most common size in the cell.
pub const NODE: Resources = Resources::new(327_680, 80);

const BATCH_PRIORITIES: Range<u32> = 2..PRODUCTION_PRIORITY;
const LONGEST_TASK_S: u64 = 3600;
/// The largest request that is kept, as a fraction of the largest machine.
const LARGEST_TASK: f64 = 0.4;

/// What the queues have besides their equal weights.
#[derive(Clone, Copy, PartialEq)]
pub enum QueueSettings {
    /// Nothing, as in any scenario without a configuration directory.
    WeightsOnly,
    /// The Fair Scheduler's defaults, which include reservations.
    Reservations,
    /// Those, and preemption.
    Preemption,
}

/// One sample of the batch tasks that ended within the trace and lasted up to an hour.
pub struct Workload<'a> {
    jobs: Vec<Job<'a>>,
}

/// The tasks of one row of the trace that are in the sample.
struct Job<'a> {
    row: &'a JobRow,
    durations_s: Vec<u64>,
}

impl<'a> Workload<'a> {
    pub fn sample(rows: &'a [JobRow], sample: usize) -> Self {
        let is_batch = |row: &&JobRow| {
            BATCH_PRIORITIES.contains(&row.priority)
                && row.has_ended
                && row.size.largest() <= LARGEST_TASK
        };
        let mut jobs = Vec::new();
        let mut dealt = 0;
        for row in rows.iter().filter(is_batch) {
            let mut durations_s = Vec::new();
            for &duration in row.durations_s.iter().filter(|&&seconds| seconds <= LONGEST_TASK_S) {
                if dealt % SAMPLES == sample {
                    durations_s.push(duration);
                }
                dealt += 1;
            }
            if !durations_s.is_empty() {
                jobs.push(Job { row, durations_s });
            }
        }
        Workload { jobs }
    }

    pub fn scenario(
        &self,
        nodes: u64,
        settings: QueueSettings,
        policies: &[Policy],
    ) -> Result<Scenario, Box<dyn Error>> {
        let mut text = format!("[[nodes]]\ncount = {nodes}\n{}\n", size_keys(NODE));
        for Job { row, durations_s } in &self.jobs {
            writeln!(text, "[[jobs]]\nqueue = '{}'\nsubmit-s = {}", row.user, row.submit_s)?;
            writeln!(text, "tasks = {}\nduration-s = {durations_s:?}", durations_s.len())?;
            writeln!(text, "{}", size_keys(row.size.resources()))?;
        }
        let mut overrides = Overrides { policies: policies.to_vec(), ..Overrides::default() };
        let directory = tempfile::tempdir()?;
        if settings != QueueSettings::WeightsOnly {
            self.write_fair_configuration(directory.path(), settings)?;
            overrides.config = Some(directory.path().to_owned());
        }
        Ok(Scenario::parse("contention", &text, overrides)?)
    }

    fn write_fair_configuration(
        &self,
        directory: &Path,
        settings: QueueSettings,
    ) -> Result<(), Box<dyn Error>> {
        let class = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
        let properties = [
            ("yarn.resourcemanager.scheduler.class", class.to_owned()),
            ("yarn.scheduler.maximum-allocation-mb", NODE.memory_mb().to_string()),
            ("yarn.scheduler.maximum-allocation-vcores", NODE.vcores().to_string()),
            ("yarn.scheduler.fair.preemption", (settings == QueueSettings::Preemption).to_string()),
        ];
        let mut site = String::new();
        for (name, value) in properties {
            writeln!(site, "<property><name>{name}</name><value>{value}</value></property>")?;
        }
        let mut queues = String::new();
        writeln!(queues, "<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>")?;
        writeln!(
            queues,
            "<defaultFairSharePreemptionTimeout>5</defaultFairSharePreemptionTimeout>"
        )?;
        for user in self.users() {
            writeln!(queues, "<queue name='{user}'/>")?;
        }
        let site = format!("<configuration>\n{site}</configuration>\n");
        let allocations = format!("<allocations>\n{queues}</allocations>\n");
        std::fs::write(directory.join("yarn-site.xml"), site)?;
        std::fs::write(directory.join("fair-scheduler.xml"), allocations)?;
        Ok(())
    }

    fn users(&self) -> BTreeSet<&str> {
        self.jobs.iter().map(|job| job.row.user.as_str()).collect()
    }
}

impl fmt::Display for Workload<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tasks: usize = self.jobs.iter().map(|job| job.durations_s.len()).sum();
        write!(f, "{tasks} tasks in {} jobs of {} users", self.jobs.len(), self.users().len())
    }
}

fn size_keys(size: Resources) -> String {
    format!("vcores = {}\nmemory-mb = {}", size.vcores(), size.memory_mb())
}
