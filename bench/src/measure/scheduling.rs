//! `allocation-rate`, `rm-cpu`, `rm-memory` and `grant-latency`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use spinnery_protocol::wire;
use spinnery_records::Resources;
use tokio::time::{MissedTickBehavior, interval, timeout};

use super::{RUNS, floor, least, most, repeat};
use crate::daemons::{Make, Scheduler, Setup};
use crate::load::churn::{Cluster, Shape};
use crate::load::clients;
use crate::report::{Metric, Report, Runs};

const SHAPE: Shape = Shape {
    nodes: 5000,
    node_size: Resources::new(64 * 1024, 32),
    heartbeat_interval: Duration::from_secs(1),
    masters: 1000,
};
const WINDOW: Duration = Duration::from_secs(5);
const FLAT_OUT: f64 = f64::MAX;
/// CPU and memory are compared at this part of Apache's rate, in its way that takes the least CPU.
const PACE: f64 = 0.8;
/// The pace when Apache YARN is left out.
const PACE_ALONE: f64 = 2000.0;
/// A pace is kept if this much of it is granted.
const KEPT: f64 = 0.9;
/// This multiple of what is live in Apache's heap counts as enough without a trial, so that a host
/// which slows down during the search cannot make the heap seem much larger than it is.
const LARGEST_HEAP: f64 = 1.5;
const HEAP_TRIALS: usize = 3;
/// A JVM is warm when a window is no faster than this many times the best before it.
const STILL_WARMING: f64 = 1.05;
const MOST_WARM_UP_WINDOWS: usize = 8;
const LISTED: usize = 10_000;

/// The cluster flat out.
#[derive(Clone, Default)]
struct Sprint {
    rate: Runs,
    daemon_cpu: Runs,
    generator_cpu: Runs,
}

#[derive(Clone)]
struct Figures {
    setup: Setup,
    filled_in: Duration,
    sprint: Sprint,
    pace: f64,
    cpu_us: Runs,
    kernel_us: Runs,
    /// Spinnery's resident memory, or what is live in Apache's heap.
    memory_mb: f64,
    /// The same, less any pages of files that went untouched.
    needed_mb: f64,
    latency_ms: Runs,
}

pub async fn run(ours: &Make, apache: Option<&Make>, report: &mut Report) -> Result<()> {
    let (mut rates, mut cpus, mut latencies, mut loads) = (vec![], vec![], vec![], vec![]);
    let mut pairs = Vec::new();
    for scheduler in [Scheduler::Capacity, Scheduler::Fair("drf")] {
        let mut variants = Vec::new();
        for setup in apache.into_iter().flat_map(|make| Setup::variants(make, scheduler)) {
            variants.push(measure(setup, None).await?);
        }
        let fastest = most(&variants, |it| &it.sprint.rate);
        let thriftiest = least(&variants, |it| &it.cpu_us);
        let promptest = least(&variants, |it| &it.latency_ms);
        let pace = thriftiest.map_or(PACE_ALONE, |it| it.pace);
        let floor_us = floor::cores(SHAPE.nodes + SHAPE.masters, WINDOW).await?.scaled(1e6 / pace);
        eprintln!("only to read the calls and write replies: {floor_us} µs for each container");
        let own = measure(Setup::new(ours, scheduler), Some(pace)).await?;

        let against = |theirs: Option<_>, name: &str, unit, pick: fn(&Figures) -> &Runs| {
            let (own, theirs) = (pick(&own).clone(), theirs.map(pick).cloned());
            Metric::new(format!("{name}/{scheduler}"), unit, own, theirs)
        };
        rates.push(against(fastest, "allocation-rate", "containers/s", |it| &it.sprint.rate));
        cpus.push(against(thriftiest, "rm-cpu", "µs", |it| &it.cpu_us));
        latencies.push(against(promptest, "grant-latency", "ms", |it| &it.latency_ms));
        loads.push(against(thriftiest, "rm-cpu-in-kernel", "µs", |it| &it.kernel_us));
        loads.push(Metric::new(format!("rm-cpu-floor/{scheduler}"), "µs", floor_us, None));
        loads.push(against(fastest, "rm-load-flat-out", "cores", |it| &it.sprint.daemon_cpu));
        loads.push(against(fastest, "generator-load-flat-out", "cores", |it| {
            &it.sprint.generator_cpu
        }));
        loads.push(Metric::new(
            format!("common-rate/{scheduler}"),
            "containers/s",
            Runs::one(pace),
            None,
        ));
        pairs.push((own, thriftiest.cloned()));
    }
    report.add_worst_of("allocation-rate", 10.0, rates);
    report.add_worst_of("rm-cpu", 10.0, cpus);
    report.add_worst_of("grant-latency", 20.0, latencies);
    report.add_own("grant-latency-floor", "ms", floor::latency(SHAPE.nodes, WINDOW).await?);

    let advantage = |(own, theirs): &(Figures, Option<Figures>)| {
        theirs.as_ref().map_or(1.0, |it| it.memory_mb) / own.memory_mb
    };
    let closest = pairs.into_iter().min_by(|a, b| advantage(a).total_cmp(&advantage(b)));
    let (own, theirs) = closest.context("nothing was measured")?;
    let (heap, resident) = match &theirs {
        Some(theirs) => Some(smallest_heap(theirs).await),
        None => None,
    }
    .unzip();
    let memory = |name, ours, theirs: Option<_>| {
        Metric::new(name, "MB", Runs::one(ours), theirs.map(Runs::one))
    };
    report.add_with_target(memory("rm-memory", own.memory_mb, heap), 10.0);
    report.add(memory("rm-memory/resident-on-both-sides", own.memory_mb, resident.flatten()));
    report.add(memory("rm-memory/less-untouched-file-pages", own.needed_mb, heap));
    report.metrics.extend(loads);
    extras(ours, report).await
}

async fn measure(setup: Setup, pace: Option<f64>) -> Result<Figures> {
    eprintln!("{setup}: filling {} nodes", SHAPE.nodes);
    let began = Instant::now();
    let mut cluster = Cluster::filled(&setup, SHAPE).await?;
    let filled_in = began.elapsed();
    // Apache's pace follows from its sprint, in which its shares are too slow to settle to be held
    // against it. Our pace is given, and comes first as in `smallest_heap`.
    let (pace, early) = match pace {
        Some(pace) => cluster.daemon.pid.forget_touches().map(|()| (pace, None))?,
        None => sprint(&mut cluster, 0.0).await.map(|it| (it.rate.median() * PACE, Some(it)))?,
    };
    cluster.churn(WINDOW / 2, pace).await?;
    let mut kernel_us = Runs::default();
    let cpu_us = repeat(async || {
        let window = cluster.churn(WINDOW, pace).await?;
        kernel_us.push(window.daemon_cpu_in_kernel / window.grants_per_second * 1e6);
        Ok(window.daemon_cpu / window.grants_per_second * 1e6)
    })
    .await?;
    let daemon = &cluster.daemon;
    let (memory_mb, needed_mb) = match setup.make {
        Make::Spinnery(_) => (daemon.pid.resident_mb()?, daemon.pid.needed_mb()?),
        Make::Apache => daemon.live_heap_mb().map(|live| (live, live))?,
    };
    let containers = cluster.books.containers;
    eprintln!("  at {pace:.0} a second: {cpu_us} µs each, {kernel_us} of them in the kernel");
    eprintln!("  {memory_mb:.1} MB for {containers} containers");
    let sprint = match early {
        Some(sprint) => sprint,
        None => sprint(&mut cluster, 0.75).await?,
    };
    cluster.make_room().await?;
    let latency_ms =
        repeat(async || Ok(cluster.grant_latencies(WINDOW).await?.quantile(0.99))).await?;
    eprintln!("  ask to grant, p99: {latency_ms} ms");
    Ok(Figures {
        setup,
        filled_in,
        sprint,
        pace,
        cpu_us,
        kernel_us,
        memory_mb,
        needed_mb,
        latency_ms,
    })
}

/// Fails if a leaf ends with less than `floor` of its due.
async fn sprint(cluster: &mut Cluster, floor: f64) -> Result<Sprint> {
    let (mut sprint, mut beats) = (Sprint::default(), Runs::default());
    warm_up(cluster).await?;
    for _ in 0..RUNS {
        let window = cluster.churn(WINDOW, FLAT_OUT).await?;
        sprint.rate.push(window.grants_per_second);
        sprint.daemon_cpu.push(window.daemon_cpu);
        sprint.generator_cpu.push(window.generator_cpu);
        beats.push(window.heartbeats_per_second);
    }
    let (Sprint { rate, daemon_cpu, generator_cpu }, books) = (&sprint, &cluster.books);
    let (share, fullness) = (books.least_share(), books.fullness());
    eprintln!("  {rate} containers and {beats} heartbeats a second, {fullness:.2} full");
    eprintln!(
        "  on {daemon_cpu} cores, and the generator on {generator_cpu}; least share {share:.2}"
    );
    ensure!(share >= floor, "a queue has only {share:.2} of its share");
    Ok(sprint)
}

async fn warm_up(cluster: &mut Cluster) -> Result<()> {
    let mut best = 0.0;
    for _ in 0..MOST_WARM_UP_WINDOWS {
        let rate = cluster.churn(WINDOW, FLAT_OUT).await?.grants_per_second;
        if rate <= best * STILL_WARMING {
            break;
        }
        best = rate;
    }
    Ok(())
}

/// The smallest heap that keeps the pace, by bisection, and the JVM's resident memory with it.
/// `usual` was measured with heap to spare.
async fn smallest_heap(usual: &Figures) -> (f64, Option<f64>) {
    let (mut too_small, mut enough) = (usual.memory_mb, (usual.memory_mb * LARGEST_HEAP, None));
    for _ in 0..HEAP_TRIALS {
        let heap_mb = too_small.midpoint(enough.0).round();
        eprintln!("{}: a heap of {heap_mb} MB", usual.setup);
        match resident_at_pace(usual, heap_mb as u32).await {
            Ok(resident) => enough = (heap_mb, Some(resident)),
            Err(error) => {
                eprintln!("  too small: {}", error.root_cause());
                too_small = heap_mb;
            }
        }
    }
    enough
}

/// Fails if the heap is too small. One good stretch is enough, since the JVM may still be warming.
async fn resident_at_pace(usual: &Figures, heap_mb: u32) -> Result<f64> {
    let setup = Setup { heap_mb, ..usual.setup.clone() };
    let filling = timeout(usual.filled_in * 2, Cluster::filled(&setup, SHAPE));
    let (mut cluster, mut rates) = (filling.await??, Runs::default());
    for _ in 0..MOST_WARM_UP_WINDOWS / 2 {
        rates.push(cluster.churn(WINDOW * 2, usual.pace).await?.grants_per_second);
        if rates.quantile(1.0) >= usual.pace * KEPT {
            return cluster.daemon.pid.resident_mb();
        }
    }
    bail!("{rates} containers a second")
}

/// The rate under our own orderings, and under a client that lists every application.
async fn extras(ours: &Make, report: &mut Report) -> Result<()> {
    // QKnober guarantees half of a share by default, and FLEX may run it.
    for (ordering, floor) in [("mryarn", 0.6), ("qknober", 0.35), ("flex", 0.35)] {
        let setup = Setup::new(ours, Scheduler::Fair(ordering));
        eprintln!("{setup}");
        let rate = sprint(&mut Cluster::filled(&setup, SHAPE).await?, floor).await?.rate;
        report.add_own(format!("allocation-rate/{ordering}"), "containers/s", rate);
    }

    let setup = Setup::new(ours, Scheduler::Capacity);
    eprintln!("{setup}, while a client lists {LISTED} applications every second");
    let mut cluster = Cluster::filled(&setup, SHAPE).await?;
    clients::add_ended_applications(&cluster.site, LISTED - SHAPE.masters).await?;
    let mut client = cluster.site.client(clients::USER);
    let listing = async {
        let mut seconds = interval(Duration::from_secs(1));
        seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            seconds.tick().await;
            let listed = client.call(&wire::ApplicationsRequest::new()).await?.reports.len();
            ensure!(listed == LISTED, "a list has {listed} applications");
        }
    };
    let sprint = tokio::select! {
        sprint = sprint(&mut cluster, 0.75) => sprint,
        failure = listing => failure,
    };
    report.add_own("allocation-rate/while-listed", "containers/s", sprint?.rate);
    Ok(())
}
