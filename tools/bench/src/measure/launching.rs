//! `start-latency`, `launch-rate` and `nm-memory` on one real NodeManager.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::{least, most, repeat};
use crate::daemons::{Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::load::worker::Worker;
use crate::queues;
use crate::report::{Metric, Report, Runs};
use crate::usage::Pid;

const STARTS_PER_RUN: usize = 7;
const WINDOW: Duration = Duration::from_secs(10);
/// More than a node's own directories and those of one application, and fewer than ten containers'.
const MOST_ENTRIES_WHEN_CLEAN: usize = 30;
const CLEAN_UP_TIMEOUT: Duration = Duration::from_mins(2);
const SLEEPERS: u32 = 50;
const RESTING_CORES: f64 = 0.05;
const MOST_SECONDS_TO_REST: u32 = 20;

struct Figures {
    start_ms: Runs,
    rate: Runs,
    memory_mb: Runs,
}

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    report: &mut Report,
) -> Result<()> {
    let mut theirs = Vec::new();
    for setup in apache
        .into_iter()
        .flat_map(|implementation| Setup::variants(implementation, Scheduler::Capacity))
    {
        theirs.push(measure(&setup).await?);
    }
    let own = measure(&Setup::new(ours, Scheduler::Capacity)).await?;
    let smaller = |name, unit, pick: fn(&Figures) -> &Runs| {
        Metric::new(name, unit, pick(&own).clone(), least(&theirs, pick).map(pick).cloned())
    };
    let fastest = most(&theirs, |it| &it.rate).map(|it| it.rate.clone());
    let rate = Metric::new("launch-rate", "containers/s", own.rate.clone(), fastest);
    report.add_with_target(
        smaller("start-latency", "ms", |it| &it.start_ms).without_libhadoop(),
        10.0,
    );
    report.add_with_target(rate.without_libhadoop(), 20.0);
    report.add_with_target(smaller("nm-memory", "MB", |it| &it.memory_mb), 10.0);
    Ok(())
}

async fn measure(setup: &Setup) -> Result<Figures> {
    eprintln!("{setup}: one real NodeManager");
    let site = Site::new(setup)?;
    let _manager = site.resource_manager().await?;
    let mut node = site.start("NodeManager")?;
    let mut client = site.client(USER);
    clients::await_node(&mut client, &mut node).await?;

    // This comes first, and so warms the JVMs for the rest.
    let mut worker = Worker::start(&site, &mut client, clients::launch_context("true")).await?;
    sustained_rate(&site, &mut worker).await?;
    let rate = repeat(async || sustained_rate(&site, &mut worker).await).await?;
    worker.am.finish().await?;
    eprintln!("  {rate} containers a second");

    await_rest(node.pid).await?;
    start_latency(&site).await?;
    let start_ms = repeat(async || start_latency(&site).await).await?;
    eprintln!("  submission to master: {start_ms} ms");

    let mut worker =
        Worker::start(&site, &mut client, clients::launch_context("exec sleep 600")).await?;
    worker.run(SLEEPERS, |it| it.started >= SLEEPERS).await?;
    let memory_mb = repeat(async || memory_beside_sleepers(node.pid).await).await?;
    worker.am.finish().await?;
    eprintln!("  {memory_mb} MB with {SLEEPERS} containers");

    node.ensure_running()?;
    Ok(Figures { start_ms, rate, memory_mb })
}

/// Containers a second, over a window of launches and the time until their directories are gone.
async fn sustained_rate(site: &Site, worker: &mut Worker) -> Result<f64> {
    let ended_before = worker.ended;
    let start = Instant::now();
    worker.run(1_000_000, |_| start.elapsed() >= WINDOW).await?;
    worker.run(0, |worker| worker.ended == worker.started).await?;
    while count_entries(&site.root().join("local"), MOST_ENTRIES_WHEN_CLEAN)
        > MOST_ENTRIES_WHEN_CLEAN
    {
        ensure!(start.elapsed() < CLEAN_UP_TIMEOUT, "the containers' directories were not removed");
        sleep(Duration::from_millis(20)).await;
    }
    Ok(f64::from(worker.ended - ended_before) / start.elapsed().as_secs_f64())
}

/// Counts what is beneath `top`, and gives up soon after `enough`.
fn count_entries(top: &Path, enough: usize) -> usize {
    let mut count = 0;
    let mut unread = vec![top.to_owned()];
    while count <= enough
        && let Some(directory) = unread.pop()
    {
        // A directory may be removed while we read it.
        for entry in fs::read_dir(directory).into_iter().flatten().flatten().take(enough + 1) {
            count += 1;
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                unread.push(entry.path());
            }
        }
    }
    count
}

/// Waits until the node has finished with the last application.
async fn await_rest(node: Pid) -> Result<()> {
    for _ in 0..MOST_SECONDS_TO_REST {
        let before = node.cpu()?.all;
        sleep(Duration::from_secs(1)).await;
        if node.cpu()?.all - before < RESTING_CORES {
            break;
        }
    }
    Ok(())
}

/// The median. An AM shows that it runs by connecting to us, which bash does without a fork.
async fn start_latency(site: &Site) -> Result<f64> {
    let doorbell = TcpListener::bind("127.0.0.1:0").await?;
    let mut client = site.client(USER);
    let ring = format!(": >/dev/tcp/127.0.0.1/{}", doorbell.local_addr()?.port());
    let mut latencies = Runs::default();
    for _ in 0..STARTS_PER_RUN {
        let request =
            clients::prepare(&mut client, &queues::path(0), Some(clients::launch_context(&ring)))
                .await?;
        let start = Instant::now();
        let rung = async { anyhow::Ok(doorbell.accept().await.map(|_| start.elapsed())?) };
        let (latency, _) = tokio::try_join!(rung, async { Ok(client.call(&request).await?) })?;
        latencies.push(latency.as_secs_f64() * 1e3);
        let id = request.application_submission_context.application_id.decode();
        clients::await_report(&mut client, id, |state, _| state.has_ended()).await?;
        // Else every submission would come just after the heartbeat that told of the last end.
        sleep(Duration::from_millis(fastrand::u64(50..250))).await;
    }
    Ok(latencies.median())
}

/// Of the daemon and of whatever it keeps running to watch its containers.
async fn memory_beside_sleepers(daemon: Pid) -> Result<f64> {
    loop {
        sleep(Duration::from_secs(1)).await;
        let (sleepers, helpers): (Vec<_>, Vec<_>) = daemon
            .descendants()?
            .into_iter()
            .partition(|it| it.name().is_ok_and(|it| it == "sleep"));
        if sleepers.len() >= SLEEPERS as usize {
            let helpers: f64 = helpers.into_iter().flat_map(Pid::proportional_mb).sum();
            return Ok(daemon.resident_mb()? + helpers);
        }
    }
}
