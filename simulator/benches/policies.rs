//! A benchmark of the scheduling policies, which produces the manual's figures. Run it with `cargo
//! bench -p spinnery-simulator --bench policies`.
//!
//! | Arguments | Measures |
//! |---|---|
//! | `[FIRST_SEED [MIXES]]` | Each policy's gain over DRF, and its fairness loss, on random mixes |
//! | `SCENARIO.toml [TRACE]` | How much faster than real time each policy is simulated |

use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use spinnery_simulator::{Detail, Outcome, Overrides, Scenario, report, simulate};

const POLICIES: &str = r#"["drf", "qknober:0.9,0.75,0.5,0", "flex:0.1,0.2", "mryarn"]"#;

/// A random scenario of three to five equal users on six nodes. Each submits one job at the start,
/// with a random container size and enough work to fill the cluster for 2 to 8 minutes.
fn mix(seed: u64) -> Result<String, std::fmt::Error> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text =
        format!("policy = {POLICIES}\nnodes = [{{ count = 6, vcores = 16, memory-mb = 65536 }}]\n");
    for user in 0..random.u32(3..=5) {
        let vcores = random.u32(1..=4);
        let gb = random.u32(1..=16);
        let tasks = (96 / vcores).min(384 / gb) * random.u32(200..=800) / 100;
        let durations: Vec<u32> = (0..tasks).map(|_| random.u32(30..=90)).collect();
        writeln!(text, "[[jobs]]\nqueue = 'user{user}'\ntasks = {tasks}\nvcores = {vcores}")?;
        writeln!(text, "memory-mb = {}\nduration-s = {durations:?}", gb * 1024)?;
    }
    Ok(text)
}

/// The minimum, median, mean and maximum.
fn summarize(mut figures: Vec<f64>) -> [f64; 4] {
    figures.sort_by(f64::total_cmp);
    let count = figures.len();
    let median = (figures[(count - 1) / 2] + figures[count / 2]) / 2.0;
    [figures[0], median, figures.iter().sum::<f64>() / count as f64, figures[count - 1]]
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let number =
        |index: usize, default: u32| args.get(index).map_or(Ok(default), |arg| arg.parse());
    match args.first() {
        Some(scenario) if scenario.ends_with(".toml") => speed(scenario, args.get(1)),
        _ => mixes(number(0, 1)?.into(), number(1, 30)?.max(1).into()),
    }
}

/// Measures the simulation's speed in CPU time, which a busy machine distorts less than wall time.
fn speed(scenario: &str, trace: Option<&String>) -> Result<(), Box<dyn Error>> {
    // Cargo runs a benchmark in its crate's directory.
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let overrides =
        Overrides { workload: trace.map(|trace| repository.join(trace)), ..Overrides::default() };
    let mut scenario = Scenario::load(&repository.join(scenario), overrides)?;
    println!("{}\n", report::summary(&scenario));
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime));
    let mut outcomes = Vec::new();
    for policy in std::mem::take(&mut scenario.policies) {
        scenario.policies = vec![policy];
        let before = cpu_time()?;
        let outcome = simulate(&scenario, Detail::Totals, &|_| ())?.remove(0);
        let seconds = (cpu_time()? - before).as_secs_f64();
        let times = outcome.makespan.seconds() / seconds;
        println!("{}: {seconds:.1} s, {times:.0} times faster than real time", outcome.policy);
        outcomes.push(outcome);
    }
    let page = report::page(&scenario, &outcomes);
    println!("\n{}\n\nThe report has {} kB.", report::table(&outcomes), page.len() / 1000);
    Ok(())
}

fn mixes(first: u64, count: u64) -> Result<(), Box<dyn Error>> {
    let mut runs: Vec<Vec<Outcome>> = Vec::new();
    for seed in first..first + count {
        let scenario = Scenario::parse("mix", &mix(seed)?, Overrides::default())?;
        runs.push(simulate(&scenario, Detail::Totals, &|_| ())?);
    }

    println!("{} mixes, from seed {first}\n", runs.len());
    println!("| Policy | Median gain | Mean | Range | Median loss | Worst loss |");
    println!("|---|---:|---:|---:|---:|---:|");
    for (index, outcome) in runs[0].iter().enumerate() {
        let gains = runs.iter().map(|run| run[index].gain_over(&run[0]) * 100.0);
        let [least, median, mean, most] = summarize(gains.collect());
        let [_, loss, _, worst] =
            summarize(runs.iter().map(|run| run[index].fairness_loss).collect());
        println!(
            "| `{}` | {median:+.1}% | {mean:+.1}% | {least:+.1}% to {most:+.1}% | {loss:.2} | {worst:.2} |",
            outcome.policy
        );
    }
    Ok(())
}
