//! Measures `start-latency`, `launch-rate` and `nm-memory` on one real NodeManager.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::{max_by_median, repeat};
use crate::daemons::{Daemon, Implementation, Scheduler, Setup, Site};
use crate::load::clients::{self, USER};
use crate::load::runner::CommandRunner;
use crate::queues;
use crate::report::{Metric, Report, Samples};
use crate::usage::Pid;

const STARTS_PER_RUN: usize = 7;
const WINDOW: Duration = Duration::from_secs(10);
/// The most entries in a clean local directory. It is more than the node's own directories and
/// those of one application, and fewer than ten containers leave.
const MAX_ENTRIES_WHEN_CLEAN: usize = 30;
const CLEAN_UP_TIMEOUT: Duration = Duration::from_mins(2);
const IDLE_CONTAINERS: u32 = 50;
const IDLE_CORES: f64 = 0.05;
const MAX_IDLE_WAIT_SECONDS: u32 = 20;

struct Measurements {
    start_ms: Samples,
    rate: Samples,
    memory_mb: Samples,
}

/// A ResourceManager and one NodeManager, which stop when this is dropped.
struct Daemons {
    node: Daemon,
    _resource_manager: Daemon,
    site: Site,
}

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    report: &mut Report,
) -> Result<()> {
    let mut apache_result = None;
    let mut apache_rates = Vec::new();
    if let Some(apache) = apache {
        let plain = Setup::new(apache, Scheduler::Capacity);
        let measured = apache_result.insert(measure(&plain).await?);
        // Tuning can improve only the rate. It leaves the NodeManager as it is, and makes each
        // start wait for a heartbeat.
        let (_, tuned_rate) = start_and_measure_rate(&Setup { is_tuned: true, ..plain }).await?;
        apache_rates = vec![measured.rate.clone(), tuned_rate];
    }
    let own = measure(&Setup::new(ours, Scheduler::Capacity)).await?;
    let metric = |name, unit, pick: fn(&Measurements) -> &Samples| {
        Metric::new(name, unit, pick(&own).clone(), apache_result.as_ref().map(pick).cloned())
    };
    let fastest = max_by_median(&apache_rates, |rate| rate).cloned();
    let rate = Metric::new("launch-rate", "containers/s", own.rate.clone(), fastest);
    report.add_with_target(
        metric("start-latency", "ms", |measured| &measured.start_ms).without_libhadoop(),
        10.0,
    );
    report.add_with_target(rate.without_libhadoop(), 20.0);
    report.add_with_target(metric("nm-memory", "MB", |measured| &measured.memory_mb), 10.0);
    Ok(())
}

async fn start_and_measure_rate(setup: &Setup) -> Result<(Daemons, Samples)> {
    eprintln!("{setup}: one real NodeManager");
    let site = Site::new(setup)?;
    let resource_manager = site.resource_manager().await?;
    let mut node = site.start("NodeManager")?;
    let mut client = site.client(USER);
    clients::await_node(&mut client, &mut node).await?;

    let mut runner =
        CommandRunner::start(&site, &mut client, clients::launch_context("true")).await?;
    sustained_rate(&site, &mut runner).await?;
    let rate = repeat(async || sustained_rate(&site, &mut runner).await).await?;
    runner.am.finish().await?;
    eprintln!("  {rate} containers a second");
    node.ensure_running()?;
    Ok((Daemons { node, _resource_manager: resource_manager, site }, rate))
}

async fn measure(setup: &Setup) -> Result<Measurements> {
    // This comes first, and so warms the JVMs for the rest.
    let (mut daemons, rate) = start_and_measure_rate(setup).await?;
    let Daemons { node, site, .. } = &mut daemons;
    let mut client = site.client(USER);

    await_idle(node.pid).await?;
    start_latency(site).await?;
    let start_ms = repeat(async || start_latency(site).await).await?;
    eprintln!("  submission to ApplicationMaster: {start_ms} ms");

    let mut runner =
        CommandRunner::start(site, &mut client, clients::launch_context("exec sleep 600")).await?;
    runner.run(IDLE_CONTAINERS, |runner| runner.started >= IDLE_CONTAINERS).await?;
    let memory_mb = repeat(async || memory_with_idle_containers(node.pid).await).await?;
    runner.am.finish().await?;
    eprintln!("  {memory_mb} MB with {IDLE_CONTAINERS} containers");

    node.ensure_running()?;
    Ok(Measurements { start_ms, rate, memory_mb })
}

/// Containers a second, over a window of launches and the time until their directories are gone.
async fn sustained_rate(site: &Site, runner: &mut CommandRunner) -> Result<f64> {
    let ended_before = runner.ended;
    let start = Instant::now();
    runner.run(1_000_000, |_| start.elapsed() >= WINDOW).await?;
    runner.run(0, |runner| runner.ended == runner.started).await?;
    while count_entries(&site.root().join("local"), MAX_ENTRIES_WHEN_CLEAN) > MAX_ENTRIES_WHEN_CLEAN
    {
        ensure!(start.elapsed() < CLEAN_UP_TIMEOUT, "the containers' directories were not removed");
        sleep(Duration::from_millis(20)).await;
    }
    Ok(f64::from(runner.ended - ended_before) / start.elapsed().as_secs_f64())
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
async fn await_idle(node: Pid) -> Result<()> {
    for _ in 0..MAX_IDLE_WAIT_SECONDS {
        let before = node.cpu()?.all;
        sleep(Duration::from_secs(1)).await;
        if node.cpu()?.all - before < IDLE_CORES {
            break;
        }
    }
    Ok(())
}

/// The median time from a submission until its ApplicationMaster runs, which it shows by connecting
/// to a local port. Bash does that without a fork.
async fn start_latency(site: &Site) -> Result<f64> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut client = site.client(USER);
    let command = format!(": >/dev/tcp/127.0.0.1/{}", listener.local_addr()?.port());
    let mut latencies = Samples::default();
    for _ in 0..STARTS_PER_RUN {
        let request = clients::prepare(
            &mut client,
            &queues::path(0),
            Some(clients::launch_context(&command)),
        )
        .await?;
        let start = Instant::now();
        let connected = async { anyhow::Ok(listener.accept().await.map(|_| start.elapsed())?) };
        let (latency, _) = tokio::try_join!(connected, async { Ok(client.call(&request).await?) })?;
        latencies.push(latency.as_secs_f64() * 1e3);
        let id = request.application_submission_context.application_id.decode();
        clients::await_report(&mut client, id, |state, _| state.has_ended()).await?;
        // Otherwise every submission would come just after the heartbeat that reported the last
        // completion.
        sleep(Duration::from_millis(fastrand::u64(50..250))).await;
    }
    Ok(latencies.median())
}

/// The memory of the daemon and of the helper processes that supervise its containers, in MB.
async fn memory_with_idle_containers(daemon: Pid) -> Result<f64> {
    loop {
        sleep(Duration::from_secs(1)).await;
        let (sleepers, helpers): (Vec<_>, Vec<_>) = daemon
            .descendants()?
            .into_iter()
            .partition(|process| process.name().is_ok_and(|name| name == "sleep"));
        if sleepers.len() >= IDLE_CONTAINERS as usize {
            let helpers: f64 = helpers.into_iter().flat_map(Pid::proportional_mb).sum();
            return Ok(daemon.resident_mb()? + helpers);
        }
    }
}
