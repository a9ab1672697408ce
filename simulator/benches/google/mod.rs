//! Reads the extracts of Google's 2011 cluster trace that the benchmarks replay.
//!
//! The data is by Google (John Wilkes, Charles Reiss and others), github.com/google/cluster-data,
//! under CC-BY 4.0. It is not part of this project, so a benchmark takes the directory that holds
//! the files as an argument. Each file is comma-separated with a header, and a list is one field
//! with spaces in it.
//!
//! | File | Columns |
//! |---|---|
//! | `google-2011-jobs.csv` | `submit_s`, `job`, `user`, `name`, `priority`, `cpu`, `memory`, `end`, `durations_s` |
//! | `google-2011-machines.csv` | `count`, `cpu`, `memory` |
//! | `google-2011-usage.csv` | `id`, `priority`, `day`, `resource`, `permille` |

#![allow(dead_code, reason = "each benchmark uses a part of this module")]

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use spinnery_records::Resources;

/// The lowest priority of production work.
pub const PRODUCTION_PRIORITY: u32 = 9;

/// The seconds for which each value of a [`UsageDay`] holds.
pub const USAGE_STEP_S: u64 = 300;

/// What we take the largest machine to be. Google keeps its real size secret.
const LARGEST_MACHINE: Resources = Resources::new(655_360, 160);

/// A request or a machine in Google's units, which are fractions of the largest machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    pub cpu: f64,
    pub memory: f64,
}

impl Size {
    /// The size in MB and vcores, each rounded to the nearest and at least 1.
    pub fn resources(self) -> Resources {
        let scale = |fraction: f64, whole: u64| ((fraction * whole as f64).round() as u64).max(1);
        Resources::new(
            scale(self.memory, LARGEST_MACHINE.memory_mb()),
            scale(self.cpu, LARGEST_MACHINE.vcores()),
        )
    }

    /// The larger of the two fractions.
    pub fn largest(self) -> f64 {
        self.cpu.max(self.memory)
    }
}

/// The tasks of one job that agree in everything but their duration. A job can have several rows.
#[derive(Clone, Debug)]
pub struct JobRow {
    /// Seconds from the start of the trace. All that ran before then has 0.
    pub submit_s: u64,
    pub job: u64,
    pub user: String,
    /// Runs of one program have the same name.
    pub name: String,
    pub priority: u32,
    /// Each task's request.
    pub size: Size,
    /// Whether the tasks ended within the trace. If not, their durations are lower bounds.
    pub has_ended: bool,
    /// The running time of each task.
    pub durations_s: Vec<u64>,
}

impl JobRow {
    pub fn is_production(&self) -> bool {
        self.priority >= PRODUCTION_PRIORITY
    }
}

/// One task of a [`JobRow`].
#[derive(Clone, Copy, Debug)]
pub struct Task<'a> {
    pub row: &'a JobRow,
    pub duration_s: u64,
}

/// The machines of one size.
#[derive(Clone, Copy, Debug)]
pub struct MachineGroup {
    pub count: usize,
    pub size: Size,
}

/// What one job used on one day, as fractions of its request. A fraction can exceed 1.
#[derive(Clone, Debug)]
pub struct UsageDay {
    pub job: u64,
    pub day: u32,
    pub priority: u32,
    pub cpu: Vec<f64>,
    pub memory: Vec<f64>,
}

/// The jobs, in order of arrival.
pub fn jobs(directory: &Path) -> Result<Vec<JobRow>, Box<dyn Error>> {
    read_rows(directory, "google-2011-jobs.csv", |row| {
        Ok(JobRow {
            submit_s: row.value("submit_s")?,
            job: row.value("job")?,
            user: row.value("user")?,
            name: row.value("name")?,
            priority: row.value("priority")?,
            size: row.size()?,
            has_ended: row.text("end")? != "open",
            durations_s: row.list("durations_s")?,
        })
    })
}

/// Every task of `jobs`, in the order of the file.
pub fn tasks(jobs: &[JobRow]) -> impl Iterator<Item = Task<'_>> {
    jobs.iter()
        .flat_map(|row| row.durations_s.iter().map(move |&duration_s| Task { row, duration_s }))
}

/// The cell's machines at the start of the trace.
pub fn machines(directory: &Path) -> Result<Vec<MachineGroup>, Box<dyn Error>> {
    read_rows(directory, "google-2011-machines.csv", |row| {
        Ok(MachineGroup { count: row.value("count")?, size: row.size()? })
    })
}

/// The days of measured use, in the order of the file. A day takes two rows of the file, one for
/// each resource.
pub fn usage(directory: &Path) -> Result<Vec<UsageDay>, Box<dyn Error>> {
    let mut first_rows: BTreeMap<(u64, u32), UsageDay> = BTreeMap::new();
    let days = read_rows(directory, "google-2011-usage.csv", |row| {
        let job = row.value("id")?;
        let day = row.value("day")?;
        let priority = row.value("priority")?;
        let empty = UsageDay { job, day, priority, cpu: Vec::new(), memory: Vec::new() };
        let mut usage = first_rows.remove(&(job, day)).unwrap_or(empty);
        let permille: Vec<u32> = row.list("permille")?;
        let fractions = permille.into_iter().map(|value| f64::from(value) / 1000.0).collect();
        match row.text("resource")? {
            "cpu" => usage.cpu = fractions,
            "memory" => usage.memory = fractions,
            other => return Err(format!("{other:?} is neither cpu nor memory")),
        }
        if usage.cpu.is_empty() || usage.memory.is_empty() {
            first_rows.insert((job, day), usage);
            return Ok(None);
        }
        Ok(Some(usage))
    })?;
    if let Some((job, day)) = first_rows.keys().next() {
        return Err(format!("day {day} of job {job} lacks its use of one resource").into());
    }
    Ok(days.into_iter().flatten().collect())
}

/// One line of a file, whose fields are found by the names in the header.
struct Row<'a> {
    header: &'a [&'a str],
    fields: Vec<&'a str>,
}

impl Row<'_> {
    fn text(&self, column: &str) -> Result<&str, String> {
        let position = self.header.iter().position(|name| *name == column);
        let field = position.and_then(|position| self.fields.get(position));
        field.copied().ok_or_else(|| format!("the column {column} is missing"))
    }

    fn value<T: FromStr>(&self, column: &str) -> Result<T, String> {
        parse(self.text(column)?, column)
    }

    fn list<T: FromStr>(&self, column: &str) -> Result<Vec<T>, String> {
        self.text(column)?.split_whitespace().map(|item| parse(item, column)).collect()
    }

    fn size(&self) -> Result<Size, String> {
        Ok(Size { cpu: self.value("cpu")?, memory: self.value("memory")? })
    }
}

fn parse<T: FromStr>(text: &str, column: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("{text:?} is not valid in the column {column}"))
}

/// Converts each line of a file after its header. A relative `directory` starts at the root of the
/// repository, because Cargo runs a benchmark in its crate's directory.
fn read_rows<T>(
    directory: &Path,
    file: &str,
    mut convert: impl FnMut(&Row) -> Result<T, String>,
) -> Result<Vec<T>, Box<dyn Error>> {
    let path = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("..").join(directory).join(file);
    let text = std::fs::read_to_string(&path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut lines = text.lines();
    let header: Vec<&str> = lines.next().unwrap_or_default().split(',').collect();
    let mut converted = Vec::new();
    for (line, number) in lines.zip(2..) {
        let row = Row { header: &header, fields: line.split(',').collect() };
        let item =
            convert(&row).map_err(|cause| format!("{}:{number}: {cause}", path.display()))?;
        converted.push(item);
    }
    Ok(converted)
}
