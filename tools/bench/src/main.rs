//! The benchmark behind `cargo xtask bench`, which measures Spinnery and Apache YARN under the same
//! load.
//!
//! It knows the daemons only as processes with ports. `daemons` starts them, `load` simulates their
//! peers, `measure` has one module for each part of the benchmark, and `report` prints the results.

mod chart;
mod daemons;
mod load;
mod measure;
mod queues;
mod report;
mod usage;

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};
use compat_tests::process::{self, Sweep};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::LocalSet;
use tokio::time::timeout;

use daemons::{Implementation, Krb5ConfLocation, Scheduler};
use load::topology::NODES_PER_RACK;
use load::workload::{ClusterShape, HEARTBEAT_INTERVAL_MS};
use measure::data::Sizes;
use report::Report;

/// The generator shares its cores with the daemon that it measures, so it must take little CPU.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// No part takes nearly this long unless a daemon hangs.
const PART_TIMEOUT: Duration = Duration::from_mins(40);
const FULL_SIZE: usize = 5000;
/// With fewer nodes some queues would have no user.
const SMALLEST_SIZE: usize = 120;

#[derive(Parser)]
#[command(
    bin_name = "cargo xtask bench",
    about = "Measures Spinnery and Apache YARN, one after the other"
)]
struct Options {
    /// What to measure
    #[arg(default_values = ["scheduling", "secure", "failover", "launching", "recovery", "listing", "data", "jobs"])]
    parts: Vec<Part>,
    /// Write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Draw the advantages in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Leave Apache YARN out
    #[arg(long)]
    alone: bool,
    /// Measure this program, and not a release build of the checkout
    #[arg(long, value_name = "PROGRAM")]
    spinnery: Option<PathBuf>,
    /// Add a key to Spinnery's yarn-site.xml
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_key)]
    set: Vec<(String, String)>,
    /// Measure under this scheduler alone
    #[arg(long)]
    scheduler: Option<SchedulerName>,
    /// How many nodes to simulate, in whole racks of 40. Most other sizes shrink with it
    #[arg(long, default_value_t = FULL_SIZE, value_parser = parse_nodes)]
    nodes: usize,
    /// The heartbeat interval of the scheduling load
    #[arg(long, value_name = "MS", default_value_t = HEARTBEAT_INTERVAL_MS, value_parser = clap::value_parser!(u64).range(100..=60_000))]
    heartbeat_ms: u64,
    /// How many applications the soak runs
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(100..))]
    applications: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum SchedulerName {
    Capacity,
    Fair,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Part {
    /// The ResourceManager under 5,000 nodes
    Scheduling,
    /// The same load with Kerberos, and with every connection encrypted
    Secure,
    /// A standby takes over 100,000 running containers
    Failover,
    /// One real NodeManager
    Launching,
    /// A start with 10,000 stored applications
    Recovery,
    /// 10,000 applications over REST
    Listing,
    /// Localization, logs and MapReduce's shuffle
    Data,
    /// Spark's pi, and a MapReduce job with 200 maps
    Jobs,
    /// Spinnery alone: the rate under its own policies, and while a client lists applications
    Policies,
    /// Spinnery alone: the rate with tiers, reclamation and packing, and without
    Tiers,
    /// Spinnery alone, with ten times the nodes
    Scale,
    /// Spinnery alone: what one user's flood does to nodes and to others
    Flood,
    /// Spinnery alone: the web pages, with 100 applications and with 10,000
    Pages,
    /// Spinnery alone: whether memory, descriptors and threads stay level
    Soak,
}

fn main() -> Result<()> {
    let options = Options::parse();
    #[allow(unsafe_code)]
    // SAFETY: no other thread has been started.
    let krb5_conf = unsafe { Krb5ConfLocation::reserve() }?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(run(options, &krb5_conf))
}

async fn run(options: Options, krb5_conf: &Krb5ConfLocation) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let program = match &options.spinnery {
        Some(program) => program.canonicalize()?,
        None => compat_tests::build::release_program("spinnery")?,
    };
    let ours = Implementation::Spinnery { program, keys: options.set.clone() };
    process::take_charge()?;
    let mut report = Report::default();
    let mut failed = Vec::new();
    for &part in &options.parts {
        let _sweep = Sweep;
        let start = Instant::now();
        let measuring = measure(part, &options, &ours, krb5_conf, &mut report);
        let tasks = LocalSet::new();
        let outcome = tokio::select! {
            outcome = timeout(PART_TIMEOUT, tasks.run_until(measuring)) => outcome,
            () = interruption() => bail!("interrupted"),
        };
        // A part that fails must not lose the results of the others.
        match outcome.map_err(anyhow::Error::from).flatten() {
            Ok(()) => eprintln!("{part:?} took {} s", start.elapsed().as_secs()),
            Err(error) => {
                eprintln!("{part:?} failed: {error:?}");
                failed.push(part);
            }
        }
        if let Some(file) = &options.json {
            fs::write(file, format!("{:#}\n", report.to_json()))?;
        }
        if let Some(file) = &options.chart {
            fs::write(file, chart::draw(&report))?;
        }
    }
    print!("\n{report}");
    ensure!(failed.is_empty(), "these parts failed: {failed:?}");
    Ok(())
}

async fn measure(
    part: Part,
    options: &Options,
    ours: &Implementation,
    krb5_conf: &Krb5ConfLocation,
    report: &mut Report,
) -> Result<()> {
    let apache = (!options.alone).then_some(&Implementation::Apache);
    let schedulers: &[_] = match options.scheduler {
        Some(SchedulerName::Capacity) => &[Scheduler::Capacity],
        Some(SchedulerName::Fair) => &[Scheduler::Fair("drf")],
        None => &[Scheduler::Capacity, Scheduler::Fair("drf")],
    };
    let shape = ClusterShape::new(options.nodes, Duration::from_millis(options.heartbeat_ms));
    let scaled = |full: usize| (full * options.nodes).div_ceil(FULL_SIZE);
    match part {
        Part::Scheduling => measure::scheduling::run(ours, apache, schedulers, shape, report).await,
        Part::Secure => measure::secure::run(ours, apache, shape, krb5_conf, report).await,
        Part::Failover => measure::failover::run(ours, apache, schedulers[0], shape, report).await,
        Part::Launching => measure::launching::run(ours, apache, report).await,
        Part::Recovery => measure::recovery::run(ours, apache, report).await,
        Part::Listing => measure::listing::run(ours, apache, scaled(10_000), report).await,
        Part::Data => {
            let sizes = Sizes { archive_files: scaled(50_000), log_mb: scaled(1024) };
            measure::data::run(ours, apache, sizes, report).await
        }
        Part::Jobs => measure::jobs::run(ours, apache, scaled(200), report).await,
        Part::Policies => measure::policies::run(ours, shape, report).await,
        Part::Tiers => measure::tiers::run(ours, schedulers, shape, report).await,
        Part::Scale => measure::scale::run(ours, options.nodes, report).await,
        Part::Flood => measure::flood::run(ours, report).await,
        Part::Pages => measure::pages::run(ours, report).await,
        Part::Soak => measure::soak::run(ours, options.applications, report).await,
    }
}

fn parse_key(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').context("it has no `=`")?;
    Ok((key.to_owned(), value.to_owned()))
}

fn parse_nodes(text: &str) -> Result<usize> {
    let nodes: usize = text.parse()?;
    let is_usable = nodes >= SMALLEST_SIZE && nodes.is_multiple_of(NODES_PER_RACK);
    ensure!(is_usable, "it must be a multiple of {NODES_PER_RACK}, and at least {SMALLEST_SIZE}");
    Ok(nodes)
}

async fn interruption() {
    while !process::interrupted() {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
