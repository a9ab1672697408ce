//! `cargo xtask bench`. It knows the daemons only as processes with ports.

mod chart;
mod daemons;
mod load;
mod measure;
mod queues;
mod report;
mod usage;

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};
use compat_tests::process::{self, Sweep};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use daemons::Make;
use report::Report;

/// No part takes nearly this long unless a daemon hangs.
const PART_LIMIT: Duration = Duration::from_mins(40);

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench", about = "Measures Spinnery and Apache YARN in turn")]
struct Options {
    /// What to measure
    #[arg(default_values = ["scheduling", "launching", "recovery"])]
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
    /// How many applications the soak runs
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(100..))]
    applications: u32,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// The ResourceManager under 5,000 nodes
    Scheduling,
    /// One real NodeManager, and Spark
    Launching,
    /// A start with 10,000 stored applications
    Recovery,
    /// Spinnery alone, with 50,000 nodes and a million containers
    Scale,
    /// Spinnery alone: what one user's flood does to nodes and to others
    Flood,
    /// Spinnery alone: the web pages, with 100 applications and with 10,000
    Pages,
    /// Spinnery alone: whether memory, descriptors and threads stay level
    Soak,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let ours = Make::Spinnery(match &options.spinnery {
        Some(program) => program.canonicalize()?,
        None => compat_tests::build::released("spinnery")?,
    });
    let apache = (!options.alone).then_some(Make::Apache);
    process::take_charge()?;
    let mut report = Report::default();
    for &part in &options.parts {
        let _sweep = Sweep;
        let measuring = async {
            let (apache, report) = (apache.as_ref(), &mut report);
            match part {
                Part::Scheduling => measure::scheduling::run(&ours, apache, report).await,
                Part::Launching => measure::launching::run(&ours, apache, report).await,
                Part::Recovery => measure::recovery::run(&ours, apache, report).await,
                Part::Scale => measure::scale::run(&ours, report).await,
                Part::Flood => measure::flood::run(&ours, report).await,
                Part::Pages => measure::pages::run(&ours, report).await,
                Part::Soak => measure::soak::run(&ours, options.applications, report).await,
            }
        };
        tokio::select! {
            outcome = tokio::time::timeout(PART_LIMIT, measuring) => outcome??,
            () = interruption() => bail!("interrupted"),
        }
        // After each part, so that one that fails does not take the others' figures along.
        if let Some(file) = &options.json {
            fs::write(file, format!("{:#}\n", report.to_json()))?;
        }
        if let Some(file) = &options.chart {
            fs::write(file, chart::draw(&report))?;
        }
    }
    print!("\n{report}");
    Ok(())
}

async fn interruption() {
    while !process::interrupted() {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}
