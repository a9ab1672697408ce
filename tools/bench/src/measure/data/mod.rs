//! How fast one real NodeManager moves bytes: localization, logs and MapReduce's shuffle.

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
use crate::report::{Metric, Report, Runs};

const TARGET: f64 = 2.0;
/// A measurement is not repeated once it has taken this long in all.
const ENOUGH: Duration = Duration::from_secs(45);

/// How much is moved.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub archive_files: usize,
    pub log_mb: usize,
}

struct Figures {
    jars_s: Runs,
    archive_s: Runs,
    upload_s: Runs,
    read_s: Runs,
    small_mb_per_s: Runs,
    large_mb_per_s: Runs,
}

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    sizes: Sizes,
    report: &mut Report,
) -> Result<()> {
    let storage = Storage::start()?;
    localization::upload(&storage, sizes.archive_files)?;
    let theirs = match apache {
        Some(apache) => Some(measure(apache, &storage, sizes).await?),
        None => None,
    };
    let own = measure(ours, &storage, sizes).await?;
    let metric = |name, unit, pick: fn(&Figures) -> &Runs| {
        Metric::new(name, unit, pick(&own).clone(), theirs.as_ref().map(pick).cloned())
            .without_libhadoop()
    };
    report.add_with_target(metric("localize-jars", "s", |figures| &figures.jars_s), TARGET);
    report.add_with_target(metric("localize-archive", "s", |figures| &figures.archive_s), TARGET);
    report.add_with_target(metric("log-upload", "s", |figures| &figures.upload_s), TARGET);
    report.add_with_target(metric("log-read", "s", |figures| &figures.read_s), TARGET);
    let shuffles = vec![
        metric("shuffle-rate/small", "MB/s", |figures| &figures.small_mb_per_s),
        metric("shuffle-rate/large", "MB/s", |figures| &figures.large_mb_per_s),
    ];
    report.add_worst_of("shuffle-rate", TARGET, shuffles);
    Ok(())
}

async fn measure(
    implementation: &Implementation,
    storage: &Storage,
    sizes: Sizes,
) -> Result<Figures> {
    let mut setup = Setup::new(implementation, Scheduler::Capacity).for_jobs().with([
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.nodemanager.remote-app-log-dir", logs::ROOT),
        // An upload begins at the node's next heartbeat, and that wait is not what is measured.
        ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "100"),
    ]);
    setup.core_keys = storage.client_keys();
    eprintln!("{setup}: moving data");
    let site = Site::new(&setup)?;
    let _manager = site.resource_manager().await?;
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
    Ok(Figures { jars_s, archive_s, upload_s, read_s, small_mb_per_s, large_mb_per_s })
}

async fn repeat_briefly(mut measure: impl AsyncFnMut() -> Result<f64>) -> Result<Runs> {
    let start = Instant::now();
    let mut runs = Runs::default();
    for _ in 0..RUNS {
        runs.push(measure().await?);
        if start.elapsed() >= ENOUGH {
            break;
        }
    }
    Ok(runs)
}
