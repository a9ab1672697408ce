//! Reads SWIM's samples of MapReduce jobs, which give only a submit time and three byte counts for
//! each job.

use spinnery_conf::{Origin, Problem, quoted};
use spinnery_records::Resources;

use crate::Millis;
use crate::job::{Batch, Job, JobList};
use crate::scenario::fields::{Field, Table};
use crate::source::SourceFile;

const COLUMNS: [&str; 5] = ["submit time", "gap", "input bytes", "shuffle bytes", "output bytes"];
/// The tenants' default container sizes. They differ in shape, or packing would have no effect.
const SIZES: [Resources; 4] = [
    Resources::new(2048, 1),
    Resources::new(2048, 2),
    Resources::new(8192, 1),
    Resources::new(4096, 4),
];
const DEFAULT_QUEUES: [&str; 4] = ["root.a", "root.b", "root.c", "root.d"];
const START_UP_S: f64 = 10.0;
/// The largest fraction by which a task's duration differs from the mean, in either direction.
const DURATION_JITTER: f64 = 0.25;
const DURATIONS_PER_BATCH: u64 = 16;
const MIB: f64 = (1 << 20) as f64;

/// The assumptions that turn a SWIM trace's byte counts into jobs.
pub struct SwimModel {
    tenants: Vec<Tenant>,
    split_mb: u64,
    mb_per_s: f64,
    seed: u64,
}

/// A queue, a user and a container size, which jobs are assigned to at random.
struct Tenant {
    origin: Origin,
    queue: String,
    user: String,
    size: Resources,
}

impl SwimModel {
    pub fn read(table: Table, leaves: &[String]) -> Result<Self, Problem> {
        let keys = ["format", "file", "tenants", "split-mb", "mb-per-s", "seed"];
        let table = table.with_keys("a SWIM workload", &keys)?;
        let written = table.optional("tenants", |list| list.each(Tenant::read))?;
        let tenants = written.filter(|tenants| !tenants.is_empty()).unwrap_or_else(|| {
            let queues = match leaves {
                [] => DEFAULT_QUEUES.to_vec(),
                _ => leaves.iter().map(String::as_str).collect(),
            };
            let pairs = queues.into_iter().zip(SIZES.into_iter().cycle());
            pairs.map(|(queue, size)| Tenant::new(table.origin(), queue, size)).collect()
        });
        Ok(SwimModel {
            tenants,
            split_mb: table.integer_or("split-mb", 1..=1 << 30, 1024)?,
            mb_per_s: table.optional("mb-per-s", |field| field.number(0.001..=1e6))?.unwrap_or(8.0),
            seed: table.integer_or("seed", 0..=u32::MAX.into(), 1)?,
        })
    }

    pub fn add_jobs(
        &self,
        source: &SourceFile,
        jobs: &mut JobList,
    ) -> Result<Vec<String>, Problem> {
        let mut random = fastrand::Rng::with_seed(self.seed);
        let rows = source.text.split(['\n', '\r']).map(str::trim);
        for row in rows.filter(|row| !row.is_empty() && !row.starts_with('#')) {
            let origin = source.origin_of(row);
            let (name, [submit, _, input, shuffle, output]) =
                columns(row).map_err(|message| Problem::error(&origin, message))?;
            let tenant = &self.tenants[random.u32(..self.tenants.len() as u32) as usize];
            // Without a shuffle there are no reducers, and the maps write the output.
            let stages = match shuffle {
                0.0 => vec![input + output],
                _ => vec![input, shuffle + output],
            };
            let batch = |(stage, bytes)| self.batch(stage, bytes, tenant.size, &mut random);
            let batches = (0..).zip(stages).map(batch).collect();
            jobs.add(Job {
                submit: Millis::from_seconds(submit),
                queue_origin: tenant.origin.clone(),
                ..Job::new(origin, name, &tenant.queue, &tenant.user, batches)
            })?;
        }
        let SwimModel { split_mb, mb_per_s, seed, .. } = self;
        Ok(vec![format!(
            "A SWIM trace has only times and byte counts, so the rest is invented. Each job goes at \
             random (seed {seed}) to one of {} tenants, each with a queue, a user and a container \
             size. It has a map for every {split_mb} MB of input, and then a reduce for every \
             {split_mb} MB of shuffle and output. A task takes {START_UP_S} s and then does \
             {mb_per_s} MB a second, give or take {}%. There are no ApplicationMasters.",
            self.tenants.len(),
            DURATION_JITTER * 100.0,
        )])
    }

    fn batch(&self, stage: u8, bytes: f64, size: Resources, random: &mut fastrand::Rng) -> Batch {
        let count = ((bytes / MIB / self.split_mb as f64).ceil() as u32).max(1);
        let mean = START_UP_S + bytes / MIB / f64::from(count) / self.mb_per_s;
        let duration = |_| {
            let seconds = mean * (1.0 + DURATION_JITTER * (2.0 * random.f64() - 1.0));
            Millis::from_seconds(seconds.round()).min(Millis::LONGEST)
        };
        let durations = (0..DURATIONS_PER_BATCH.min(count.into())).map(duration).collect();
        Batch { stage, size, count, durations }
    }
}

impl Tenant {
    fn new(origin: Origin, queue: &str, size: Resources) -> Self {
        let user = queue.rsplit('.').next().unwrap_or(queue).to_owned();
        Tenant { origin, queue: queue.to_owned(), user, size }
    }

    fn read(item: Field) -> Result<Self, Problem> {
        let table =
            item.table()?.with_keys("a tenant", &["queue", "user", "vcores", "memory-mb"])?;
        let tenant = Tenant::new(table.origin(), table.require("queue")?.text()?, table.size()?);
        let user = table.optional("user", Field::scalar_text)?.unwrap_or(tenant.user);
        Ok(Tenant { user, ..tenant })
    }
}

fn columns(row: &str) -> Result<(&str, [f64; 5]), String> {
    let cells: Vec<&str> = match row.contains('\t') {
        true => row.split('\t').map(|cell| cell.trim().trim_matches('"')).collect(),
        false => row.split_whitespace().collect(),
    };
    let (Some((name, cells)), 6) = (cells.split_first(), cells.len()) else {
        return Err(format!(
            "a SWIM row has 6 columns with tabs between (name, {}), but this has {}",
            COLUMNS.join(", "),
            cells.len()
        ));
    };
    let mut numbers = [0.0; 5];
    for ((number, cell), column) in numbers.iter_mut().zip(cells).zip(COLUMNS) {
        *number = whole_number(cell).ok_or_else(|| {
            format!("the {column} {} is not valid; write digits alone, and no header", quoted(cell))
        })?;
    }
    if name.to_lowercase().starts_with("total") {
        return Err("this row looks like a total, and not a job; remove it".to_owned());
    }
    Ok((name, numbers))
}

/// Parses an integer. It accepts `49.0` and `4.9E+01`, but not `49.000`, which may mean thousands.
fn whole_number(cell: &str) -> Option<f64> {
    let is_plain = !cell.contains('.') || cell.ends_with(".0") || cell.contains(['e', 'E']);
    cell.parse().ok().filter(|number: &f64| is_plain && *number >= 0.0 && number.fract() == 0.0)
}
