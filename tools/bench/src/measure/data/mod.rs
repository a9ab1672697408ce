//! Measures how fast one real NodeManager moves data: localization, logs and MapReduce's shuffle.

mod localization;
mod logs;
mod samples;
mod shuffle;
mod storage;

use std::time::{Duration, Instant};

use anyhow::Result;

use self::storage::Storage;
use super::RUNS;
use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::report::{Metric, Report, Samples};

const TARGET: f64 = 2.0;
/// A measurement is not repeated once it has taken this long in all.
const REPEAT_BUDGET: Duration = Duration::from_secs(45);

/// The amounts of data to move.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub archive_files: usize,
    pub log_mb: usize,
}

struct Measurements {
    jars_s: Samples,
    archive_s: Samples,
    upload_s: Samples,
    read_s: Samples,
    small_mb_per_s: Samples,
    large_mb_per_s: Samples,
}

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    sizes: Sizes,
    report: &mut Report,
) -> Result<()> {
    let storage = Storage::start()?;
    localization::upload(&storage, sizes.archive_files)?;
    let apache_result = match apache {
        Some(apache) => Some(measure(apache, &storage, sizes).await?),
        None => None,
    };
    let own = measure(ours, &storage, sizes).await?;
    let metric = |name, unit, pick: fn(&Measurements) -> &Samples| {
        Metric::new(name, unit, pick(&own).clone(), apache_result.as_ref().map(pick).cloned())
            .without_libhadoop()
    };
    report.add_with_target(metric("localize-jars", "s", |measured| &measured.jars_s), TARGET);
    report.add_with_target(metric("localize-archive", "s", |measured| &measured.archive_s), TARGET);
    report.add_with_target(metric("log-upload", "s", |measured| &measured.upload_s), TARGET);
    report.add_with_target(metric("log-read", "s", |measured| &measured.read_s), TARGET);
    let shuffles = vec![
        metric("shuffle-rate/small", "MB/s", |measured| &measured.small_mb_per_s),
        metric("shuffle-rate/large", "MB/s", |measured| &measured.large_mb_per_s),
    ];
    report.add_worst_of("shuffle-rate", TARGET, shuffles);
    Ok(())
}

async fn measure(
    implementation: &Implementation,
    storage: &Storage,
    sizes: Sizes,
) -> Result<Measurements> {
    let mut setup = Setup::new(implementation, Scheduler::Capacity).for_jobs().with([
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.nodemanager.remote-app-log-dir", logs::ROOT),
        // An upload begins at the node's next heartbeat, and that wait is not what is measured.
        ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "100"),
    ]);
    setup.core_keys = storage.client_keys();
    eprintln!("{setup}: moving data");
    let site = Site::new(&setup)?;
    let _resource_manager = site.resource_manager().await?;
    let mut node = site.start("NodeManager")?;
    clients::await_node(&mut site.client(USER), &mut node).await?;

    let small_mb_per_s = shuffle::rate(&site, shuffle::SMALL_OUTPUTS).await?;
    let large_mb_per_s = shuffle::rate(&site, shuffle::LARGE_OUTPUTS).await?;
    eprintln!(
        "  shuffle: {small_mb_per_s} MB/s of small outputs, and {large_mb_per_s} of large ones"
    );
    let (upload_s, read_s) = logs::upload_and_read(&site, storage, sizes.log_mb).await?;
    eprintln!("  {} MB of logs: uploaded in {upload_s} s, and read in {read_s} s", sizes.log_mb);
    // The first time warms the JVM.
    localization::jars(&site, storage).await?;
    let jars_s = repeat_briefly(async || localization::jars(&site, storage).await).await?;
    eprintln!("  Spark's jars: {jars_s} s");
    let archive_s =
        repeat_briefly(async || localization::archive(&site, storage, sizes.archive_files).await)
            .await?;
    eprintln!("  an archive of {} files: {archive_s} s", sizes.archive_files);
    node.ensure_running()?;
    Ok(Measurements { jars_s, archive_s, upload_s, read_s, small_mb_per_s, large_mb_per_s })
}

async fn repeat_briefly(mut measure: impl AsyncFnMut() -> Result<f64>) -> Result<Samples> {
    let start = Instant::now();
    let mut runs = Samples::default();
    for _ in 0..RUNS {
        runs.push(measure().await?);
        if start.elapsed() >= REPEAT_BUDGET {
            break;
        }
    }
    Ok(runs)
}
