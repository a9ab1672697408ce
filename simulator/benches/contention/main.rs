//! A benchmark of what MRYARN, QKnober and FLEX gain or lose against DRF on Google's 2011 trace,
//! with its real users and container sizes, on a cluster that is too small for it.
//!
//! ```sh
//! cargo bench -p spinnery-simulator --bench contention -- TRACE_DIRECTORY [OPTION...]
//! ```
//!
//! | Option | Does |
//! |---|---|
//! | `--nodes N,N...` | Runs every sample on each of these numbers of nodes, and not on 31 |
//! | `--sample N` | Runs only one of the three samples. The policies were tuned on the first |
//! | `--policy POLICY` | Compares this with `drf`, and not the usual ones. May be repeated |
//! | `--reservations` | Uses the Fair Scheduler's default settings, under which jobs reserve nodes |
//! | `--preemption` | The same, with preemption after five seconds |
//!
//! Fairness loss is that of the worst user, who is often one with a single task. So it moves much
//! with any change to the load, and only a range of `--nodes` shows whether two policies differ.

#[path = "../google/mod.rs"]
mod google;
mod guarantees;
mod losses;
mod workload;

use std::error::Error;
use std::ops::Range;
use std::path::PathBuf;

use guarantees::{Checks, Guarantee};
use losses::WorstLoss;
use spinnery_simulator::{Detail, Outcome, Policy, simulate};
use workload::{NODE, QueueSettings, SAMPLES, Workload};

const USAGE: &str = "usage: contention TRACE_DIRECTORY [--nodes N,N...] [--sample N] \
                     [--policy POLICY]... [--reservations | --preemption]";
const USUAL_POLICIES: [&str; 3] = ["mryarn", "qknober:0.9,0.75,0.5,0", "flex:0.1,0.2"];
/// Users are counted whose fairness loss is above this, which is FLEX's default limit.
const NOTABLE_LOSS: f64 = 0.1;

/// The benchmark's command line.
struct Options {
    directory: PathBuf,
    samples: Range<usize>,
    node_counts: Vec<u64>,
    /// DRF, and then those to compare with it.
    policies: Vec<Policy>,
    settings: QueueSettings,
}

/// The results of one policy, on one sample and one number of nodes.
struct Run {
    sample: usize,
    nodes: u64,
    outcome: Outcome,
    /// How much sooner the last task ends than under DRF, as a fraction.
    gain: f64,
    /// The mean and the 95th percentile of job times, as multiples of DRF's.
    mean_ratio: f64,
    p95_ratio: f64,
    worst_loss: Option<WorstLoss>,
    checks: Checks,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse(std::env::args().skip(1).filter(|arg| arg != "--bench"))?;
    let rows = google::jobs(&options.directory)?;
    let mut runs = Vec::new();
    for sample in options.samples.clone() {
        let workload = Workload::sample(&rows, sample);
        println!("Sample {}: {workload}", sample + 1);
        for &nodes in &options.node_counts {
            runs.extend(compare(&options, &workload, sample, nodes)?);
        }
    }
    print_runs(&runs);
    print_losses(&runs);
    let by_policy: Vec<Vec<&Run>> = (0..options.policies.len())
        .map(|first| runs.iter().skip(first).step_by(options.policies.len()).collect())
        .collect();
    print_checks(&by_policy);
    print_summary(&by_policy);
    Ok(())
}

impl Options {
    fn parse(mut args: impl Iterator<Item = String>) -> Result<Options, Box<dyn Error>> {
        let mut options = Options {
            directory: args.next().ok_or(USAGE)?.into(),
            samples: 0..SAMPLES,
            node_counts: vec![31],
            policies: Policy::parse("drf")?,
            settings: QueueSettings::WeightsOnly,
        };
        while let Some(option) = args.next() {
            match option.as_str() {
                "--nodes" => {
                    let list = args.next().ok_or(USAGE)?;
                    options.node_counts =
                        list.split(',').map(str::parse).collect::<Result<_, _>>()?;
                }
                "--sample" => {
                    options.samples = match args.next().ok_or(USAGE)?.parse()? {
                        number @ 1..=SAMPLES => number - 1..number,
                        _ => return Err(format!("the samples are 1 to {SAMPLES}").into()),
                    };
                }
                "--policy" => options.policies.extend(Policy::parse(&args.next().ok_or(USAGE)?)?),
                "--reservations" => options.settings = QueueSettings::Reservations,
                "--preemption" => options.settings = QueueSettings::Preemption,
                _ => return Err(USAGE.into()),
            }
        }
        if options.policies.len() == 1 {
            for policy in USUAL_POLICIES {
                options.policies.extend(Policy::parse(policy)?);
            }
        }
        Ok(options)
    }
}

/// Runs one sample under every policy.
fn compare(
    options: &Options,
    workload: &Workload,
    sample: usize,
    nodes: u64,
) -> Result<Vec<Run>, Box<dyn Error>> {
    let scenario = workload.scenario(nodes, options.settings, &options.policies)?;
    let outcomes = simulate(&scenario, Detail::Containers, &|_| ())?;
    let drf_makespan = outcomes[0].makespan.seconds();
    let drf_times = outcomes[0].job_time;
    let mut runs = Vec::new();
    for (mut outcome, policy) in outcomes.into_iter().zip(&options.policies) {
        if outcome.tasks.finished != scenario.task_count() {
            return Err(format!("under {policy}, some tasks did not finish").into());
        }
        let worst_loss = WorstLoss::of(&outcome, NODE);
        let checks = Checks::of(&outcome, Guarantee::of(policy)?, nodes, NODE);
        outcome.containers = Vec::new();
        runs.push(Run {
            sample,
            nodes,
            gain: 1.0 - outcome.makespan.seconds() / drf_makespan,
            mean_ratio: outcome.job_time.mean.seconds() / drf_times.mean.seconds(),
            p95_ratio: outcome.job_time.p95.seconds() / drf_times.p95.seconds(),
            worst_loss,
            checks,
            outcome,
        });
    }
    Ok(runs)
}

impl Run {
    /// The first cells of its row in a table.
    fn label(&self) -> String {
        format!("{} | {} | `{}`", self.sample + 1, self.nodes, self.outcome.policy)
    }

    fn users_with_notable_loss(&self) -> usize {
        self.outcome.users.iter().filter(|user| user.fairness_loss() > NOTABLE_LOSS).count()
    }
}

fn print_header(title: &str, columns: &[&str]) {
    println!("\n{title}\n");
    println!("| {} |", columns.join(" | "));
    println!("{}|", "|---".repeat(columns.len()));
}

fn print_runs(runs: &[Run]) {
    let columns =
        ["Sample", "Nodes", "Policy", "Makespan", "Gain", "Vcores", "Mean job", "p95", "Loss"];
    print_header("Each run, with its gain over DRF and the vcores that were allocated:", &columns);
    for run in runs {
        let outcome = &run.outcome;
        println!(
            "| {} | {:.0} s | {:+.1}% | {:.0}% | {:.0} s | {:.0} s | {:.2} |",
            run.label(),
            outcome.makespan.seconds(),
            run.gain * 100.0,
            outcome.vcore_utilization * 100.0,
            outcome.job_time.mean.seconds(),
            outcome.job_time.p95.seconds(),
            outcome.fairness_loss,
        );
    }
}

fn print_losses(runs: &[Run]) {
    let columns = [&["Sample", "Nodes", "Policy"], WorstLoss::COLUMNS].concat();
    print_header("The user who lost most, and that user's costliest wait:", &columns);
    for run in runs {
        if let Some(loss) = &run.worst_loss {
            println!("| {} | {loss} |", run.label());
        }
    }
}

fn print_checks(by_policy: &[Vec<&Run>]) {
    let columns = [&["Policy"], Checks::COLUMNS].concat();
    print_header("How the guarantees were kept, at worst:", &columns);
    for runs in by_policy {
        let worst = runs.iter().map(|run| run.checks).fold(Checks::default(), Checks::worst);
        println!("| `{}` | {worst} |", runs[0].outcome.policy);
    }
}

fn print_summary(by_policy: &[Vec<&Run>]) {
    let users = format!("Users above {NOTABLE_LOSS}");
    let columns = ["Policy", "Gain", "Mean job", "p95", "Mean loss", "Range of loss", &users];
    print_header("Means over all runs, against DRF:", &columns);
    for runs in by_policy {
        let mean = |figure: fn(&Run) -> f64| {
            runs.iter().map(|run| figure(run)).sum::<f64>() / runs.len() as f64
        };
        let losses = || runs.iter().map(|run| run.outcome.fairness_loss);
        println!(
            "| `{}` | {:+.1}% | {:+.1}% | {:+.1}% | {:.2} | {:.2} to {:.2} | {:.1} |",
            runs[0].outcome.policy,
            mean(|run| run.gain) * 100.0,
            mean(|run| run.mean_ratio - 1.0) * 100.0,
            mean(|run| run.p95_ratio - 1.0) * 100.0,
            mean(|run| run.outcome.fairness_loss),
            losses().fold(1.0, f64::min),
            losses().fold(0.0, f64::max),
            mean(|run| run.users_with_notable_loss() as f64),
        );
    }
}
