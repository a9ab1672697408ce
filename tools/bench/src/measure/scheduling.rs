//! Measures `allocation-rate`, `rm-cpu`, `rm-memory`, `grant-latency` and `longest-pause` under the
//! scheduling load.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::time::timeout;

use super::{RUNS, max_by_median, min_by_median, pause, repeat};
use crate::daemons::{Implementation, Scheduler, Setup};
use crate::load::cluster::{Cluster, UNLIMITED_RATE};
use crate::load::probe::Probes;
use crate::load::workload::ClusterShape;
use crate::report::{Metric, Report, Samples};

const WINDOW: Duration = Duration::from_secs(4);
/// The fraction of Apache's maximum rate at which all other metrics are compared.
const TARGET_RATE_FRACTION: f64 = 0.8;
/// The target rate per node when Apache YARN is left out.
const DEFAULT_RATE_PER_NODE: f64 = 0.2;
/// The fraction of the target rate that a daemon must achieve.
const MIN_ACHIEVED_FRACTION: f64 = 0.9;
/// The fraction of its share that each of Spinnery's leaves must hold at the maximum rate.
/// Allocations that have not been collected do not count, and those are up to 30% of the cluster.
pub const MIN_SHARE: f64 = 0.6;
/// The fraction of the cluster that is free while requests are timed. On a full cluster they wait
/// for other containers to exit, which says more about the load than about the daemon.
const FREE_FRACTION: f64 = 0.25;
const MANY_THREADS: &str = "8";
/// How many times the running containers are replaced before shares are measured.
const TURNOVERS: u64 = 2;
/// The heaps that are tried, as multiples of what is live in Apache's heap.
const HEAPS: [f64; 7] = [1.06, 1.2, 1.35, 1.5, 2.0, 3.0, 4.0];
/// A JVM is warm when a window is no faster than this many times the best before it.
const STILL_WARMING: f64 = 1.05;
const MAX_WARM_UP_WINDOWS: usize = 8;

/// The allocation rate and CPU use of a cluster that runs as fast as it can.
#[derive(Clone, Default)]
pub struct Throughput {
    pub rate: Samples,
    pub daemon_cpu: Samples,
    pub generator_cpu: Samples,
}

#[derive(Clone)]
struct Measurements {
    setup: Setup,
    started_in: Duration,
    throughput: Throughput,
    target_rate: f64,
    cpu_us: Samples,
    kernel_us: Samples,
    /// Spinnery's resident memory, or what is live in Apache's heap.
    memory_mb: f64,
    latency_ms: Samples,
    latency_when_full_ms: Samples,
    pause_ms: Samples,
}

pub async fn run(
    ours: &Implementation,
    apache: Option<&Implementation>,
    schedulers: &[Scheduler],
    shape: ClusterShape,
    report: &mut Report,
) -> Result<()> {
    let mut rates = Vec::new();
    let mut cpus = Vec::new();
    let mut latencies = Vec::new();
    let mut pauses = Vec::new();
    let mut details = Vec::new();
    let mut pairs = Vec::new();
    for &scheduler in schedulers {
        let mut variants = Vec::new();
        for setup in apache.into_iter().flat_map(|apache| Setup::variants(apache, scheduler)) {
            // A variant of Apache YARN that breaks down under the load cannot be its best, so it is
            // skipped.
            match measure(setup.clone(), shape, None).await {
                Ok(measured) => variants.push(measured),
                Err(error) => eprintln!("{setup} FAILED, and is left out: {error:#}"),
            }
        }
        ensure!(apache.is_none() || !variants.is_empty(), "Apache YARN failed under {scheduler}");
        let fastest = max_by_median(&variants, |measured| &measured.throughput.rate);
        let least_cpu = min_by_median(&variants, |measured| &measured.cpu_us);
        let least_latency = min_by_median(&variants, |measured| &measured.latency_ms);
        let least_when_full = min_by_median(&variants, |measured| &measured.latency_when_full_ms);
        let least_pause = min_by_median(&variants, |measured| &measured.pause_ms);
        let target_rate = least_cpu
            .map_or(DEFAULT_RATE_PER_NODE * shape.nodes as f64, |measured| measured.target_rate);
        let own = measure(Setup::new(ours, scheduler), shape, Some(target_rate)).await?;

        let against =
            |apache_result: Option<_>, name: &str, unit, pick: fn(&Measurements) -> &Samples| {
                Metric::new(
                    format!("{name}/{scheduler}"),
                    unit,
                    pick(&own).clone(),
                    apache_result.map(pick).cloned(),
                )
            };
        rates.push(against(fastest, "allocation-rate", "containers/s", |measured| {
            &measured.throughput.rate
        }));
        cpus.push(against(least_cpu, "rm-cpu", "µs", |measured| &measured.cpu_us));
        latencies
            .push(against(least_latency, "grant-latency", "ms", |measured| &measured.latency_ms));
        pauses.push(against(least_pause, "longest-pause", "ms", |measured| &measured.pause_ms));
        details.extend([
            against(least_when_full, "grant-latency-when-full", "ms", |measured| {
                &measured.latency_when_full_ms
            }),
            against(least_cpu, "rm-cpu-in-kernel", "µs", |measured| &measured.kernel_us),
            against(fastest, "rm-load-flat-out", "cores", |measured| {
                &measured.throughput.daemon_cpu
            }),
            against(fastest, "generator-load-flat-out", "cores", |measured| {
                &measured.throughput.generator_cpu
            }),
            Metric::new(
                format!("common-rate/{scheduler}"),
                "containers/s",
                Samples::one(target_rate),
                None,
            ),
        ]);
        pairs.push((own, least_cpu.cloned()));
    }
    report.add_worst_of("allocation-rate", 20.0, rates);
    report.add_worst_of("rm-cpu", 10.0, cpus);
    report.add_worst_of("grant-latency", 20.0, latencies);
    report.add_worst_of("longest-pause", 10.0, pauses);
    details.push(with_many_threads(Setup::new(ours, schedulers[0]), shape).await?);

    let advantage = |(own, apache_result): &(Measurements, Option<Measurements>)| {
        apache_result.as_ref().map_or(1.0, |apache_result| apache_result.memory_mb) / own.memory_mb
    };
    let closest = pairs.into_iter().min_by(|a, b| advantage(a).total_cmp(&advantage(b)));
    let (own, apache_result) = closest.context("nothing was measured")?;
    let resident = match &apache_result {
        Some(apache_result) => {
            Some(Samples::one(resident_with_smallest_heap(apache_result, shape).await?))
        }
        None => None,
    };
    report.add_with_target(
        Metric::new("rm-memory", "MB", Samples::one(own.memory_mb), resident),
        10.0,
    );
    report.metrics.extend(details);
    Ok(())
}

async fn measure(
    setup: Setup,
    shape: ClusterShape,
    target_rate: Option<f64>,
) -> Result<Measurements> {
    eprintln!("{setup}: {} nodes", shape.nodes);
    let began = Instant::now();
    let mut cluster = Cluster::busy(&setup, shape).await?;
    let started_in = began.elapsed();
    let mut probes = Probes::start(&cluster).await?;
    // Apache's shares settle too slowly to be checked within this measurement.
    let throughput =
        measure_throughput(&mut cluster, if setup.is_apache() { 0.0 } else { MIN_SHARE }).await?;
    let target_rate = target_rate.unwrap_or(throughput.rate.median() * TARGET_RATE_FRACTION);
    ensure!(target_rate > 0.0, "nothing was granted");

    // The cluster fills up, and the grants that were on their way arrive.
    cluster.run(WINDOW, target_rate).await?;
    let mut rate = Samples::default();
    let mut kernel_us = Samples::default();
    let cpu_us = repeat(async || {
        let window = cluster.run(WINDOW, target_rate).await?;
        rate.push(window.containers_per_second);
        kernel_us.push(window.daemon_cpu_in_kernel / window.grants_or_completions_per_second * 1e6);
        Ok(window.daemon_cpu / window.grants_or_completions_per_second * 1e6)
    })
    .await?;
    eprintln!("  at {rate} a second: {cpu_us} µs each, {kernel_us} of them in the kernel");
    let has_kept_rate = rate.quantile(1.0) >= target_rate * MIN_ACHIEVED_FRACTION;
    ensure!(
        has_kept_rate || setup.is_apache(),
        "the rate of {target_rate:.0} a second was not kept"
    );
    let resident_mb = cluster.daemon.pid.resident_mb()?;

    let latency_when_full_ms =
        Samples::one(latency_p99(&mut cluster, &mut probes, target_rate).await?);
    let memory_mb = if setup.is_apache() { cluster.daemon.live_heap_mb()? } else { resident_mb };
    let running = cluster.model().running();
    let stopped = cluster.model().counts().stopped;
    eprintln!("  {memory_mb:.1} MB for {running} containers; {stopped} were preempted so far");

    cluster.keep_free(FREE_FRACTION).await?;
    let latency_ms =
        repeat(async || latency_p99(&mut cluster, &mut probes, target_rate).await).await?;
    eprintln!("  ask to grant, p99: {latency_ms} ms, and {latency_when_full_ms} when full");
    let pause_ms = pause::longest(&mut cluster, target_rate).await?;
    cluster.finish().await?;
    eprintln!("  that took {} s", began.elapsed().as_secs());
    Ok(Measurements {
        setup,
        started_in,
        throughput,
        target_rate,
        cpu_us,
        kernel_us,
        memory_mb,
        latency_ms,
        latency_when_full_ms,
        pause_ms,
    })
}

/// The allocation rate with the thread counts that only large hosts get by default. The load also
/// checks the replies on that code path.
async fn with_many_threads(setup: Setup, shape: ClusterShape) -> Result<Metric> {
    eprintln!("{setup}: {MANY_THREADS} threads of each kind");
    let setup = setup.with([("spinnery.resourcemanager.threads", MANY_THREADS)]);
    let mut cluster = Cluster::busy(&setup, shape).await?;
    let rate = measure_throughput(&mut cluster, MIN_SHARE).await?.rate;
    cluster.finish().await?;
    Ok(Metric::new(format!("allocation-rate/{MANY_THREADS}-threads"), "containers/s", rate, None))
}

async fn latency_p99(cluster: &mut Cluster, probes: &mut Probes, target_rate: f64) -> Result<f64> {
    let (_, latencies) = cluster.run_during(target_rate, probes.latencies(WINDOW)).await?;
    Ok(latencies.quantile(0.99))
}

/// Measures the maximum allocation rate. Fails if a leaf ends with less than `floor` of its fair
/// share.
pub async fn measure_throughput(cluster: &mut Cluster, floor: f64) -> Result<Throughput> {
    let mut throughput = Throughput::default();
    let mut heartbeats = Samples::default();
    if floor > 0.0 {
        settle_shares(cluster).await?;
    }
    warm_up(cluster).await?;
    for _ in 0..RUNS {
        let window = cluster.run(WINDOW, UNLIMITED_RATE).await?;
        throughput.rate.push(window.containers_per_second);
        throughput.daemon_cpu.push(window.daemon_cpu);
        throughput.generator_cpu.push(window.generator_cpu);
        heartbeats.push(window.heartbeats_per_second);
    }
    let Throughput { rate, daemon_cpu, generator_cpu } = &throughput;
    let utilization = cluster.model().utilization();
    let share = cluster.model().min_share();
    eprintln!("  {rate} containers and {heartbeats} heartbeats a second, {utilization:.2} full");
    eprintln!(
        "  on {daemon_cpu} cores, and the generator on {generator_cpu}; least share {share:.2}"
    );
    ensure!(share >= floor, "a queue has only {share:.2} of its share");
    Ok(throughput)
}

/// Runs until the queues' shares result from scheduling, and not from the initial load.
pub async fn settle_shares(cluster: &mut Cluster) -> Result<()> {
    while cluster.model().counts().completed < cluster.model().running() as u64 * TURNOVERS {
        let window = cluster.run(WINDOW, UNLIMITED_RATE).await?;
        ensure!(window.containers_per_second > 0.0, "grants have stopped");
    }
    Ok(())
}

async fn warm_up(cluster: &mut Cluster) -> Result<()> {
    let mut best = 0.0;
    for _ in 0..MAX_WARM_UP_WINDOWS {
        let rate = cluster.run(WINDOW, UNLIMITED_RATE).await?.containers_per_second;
        if rate <= best * STILL_WARMING {
            break;
        }
        best = rate;
    }
    Ok(())
}

/// The resident memory of Apache YARN with the smallest heap that sustains the target rate.
/// `baseline` was measured with heap to spare.
async fn resident_with_smallest_heap(baseline: &Measurements, shape: ClusterShape) -> Result<f64> {
    // A binary search, since each attempt takes minutes.
    let mut untried = &HEAPS[..];
    let mut smallest = None;
    while let Some(multiple) = untried.get(untried.len() / 2) {
        let heap_mb = (baseline.memory_mb * multiple) as u32;
        eprintln!("{}: a heap of {heap_mb} MB", baseline.setup);
        match resident_at_rate(baseline, shape, heap_mb).await {
            Ok(resident) => {
                eprintln!("  it keeps its rate in {resident:.0} MB");
                smallest = Some(resident);
                untried = &untried[..untried.len() / 2];
            }
            Err(error) => {
                eprintln!("  too small: {}", error.root_cause());
                untried = &untried[untried.len() / 2 + 1..];
            }
        }
    }
    smallest.with_context(|| format!("{} kept its rate with none of the heaps", baseline.setup))
}

/// The resident memory with this heap. Fails if no window reaches the target rate. One is enough,
/// since the JVM may still be warming up.
async fn resident_at_rate(
    baseline: &Measurements,
    shape: ClusterShape,
    heap_mb: u32,
) -> Result<f64> {
    let setup = Setup { heap_mb, ..baseline.setup.clone() };
    let starting = timeout(baseline.started_in * 2, Cluster::busy(&setup, shape));
    let mut cluster = starting.await??;
    let mut rates = Samples::default();
    for _ in 0..MAX_WARM_UP_WINDOWS / 2 {
        rates.push(cluster.run(WINDOW * 2, baseline.target_rate).await?.containers_per_second);
        if rates.quantile(1.0) >= baseline.target_rate * MIN_ACHIEVED_FRACTION {
            return cluster.daemon.pid.resident_mb();
        }
    }
    bail!("{rates} containers a second")
}
