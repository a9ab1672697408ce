//! The figures in docs/policies.md: `cargo bench -p spinnery-simulator [-- FIRST_SEED [MIXES]]`.
//!
//! Each policy's gain in makespan over DRF, and its fairness loss, on random mixes of users.

use std::error::Error;
use std::fmt::Write;

use spinnery_simulator::{Detail, Outcome, Overrides, Scenario, simulate};

const POLICIES: &str = r#"["drf", "qknober:0.75,0.5,0", "flex:0.1,0.2", "mryarn"]"#;

/// Three to five equal users on six nodes. Each submits one job at the start, of a random size
/// of container, with work for 2 to 8 minutes of the whole cluster.
fn mix(seed: u64) -> Result<String, std::fmt::Error> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text =
        format!("policy = {POLICIES}\nnodes = [{{ count = 6, vcores = 16, memory-mb = 65536 }}]\n");
    for user in 0..random.u32(3..=5) {
        let (vcores, gb) = (random.u32(1..=4), random.u32(1..=16));
        let tasks = (96 / vcores).min(384 / gb) * random.u32(200..=800) / 100;
        let durations: Vec<u32> = (0..tasks).map(|_| random.u32(30..=90)).collect();
        writeln!(text, "[[jobs]]\nqueue = 'user{user}'\ntasks = {tasks}\nvcores = {vcores}")?;
        writeln!(text, "memory-mb = {}\nduration-s = {durations:?}", gb * 1024)?;
    }
    Ok(text)
}

/// The least, the median, the mean and the greatest.
fn spread(mut figures: Vec<f64>) -> [f64; 4] {
    figures.sort_by(f64::total_cmp);
    let count = figures.len();
    let median = (figures[(count - 1) / 2] + figures[count / 2]) / 2.0;
    [figures[0], median, figures.iter().sum::<f64>() / count as f64, figures[count - 1]]
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut numbers = std::env::args().skip(1).filter_map(|word| word.parse::<u32>().ok());
    let first = u64::from(numbers.next().unwrap_or(1));
    let seeds = first..first + u64::from(numbers.next().unwrap_or(30).max(1));
    let mut runs: Vec<Vec<Outcome>> = Vec::new();
    for seed in seeds.clone() {
        let scenario = Scenario::parse("mix", &mix(seed)?, Overrides::default())?;
        runs.push(simulate(&scenario, Detail::Totals, &|_| ())?);
    }

    println!("{} mixes, from seed {first}\n", runs.len());
    println!("| Policy | Median gain | Mean | Range | Median loss | Worst loss |");
    println!("|---|---:|---:|---:|---:|---:|");
    for (index, outcome) in runs[0].iter().enumerate() {
        let gains = runs.iter().map(|run| run[index].gain_over(&run[0]) * 100.0);
        let [least, median, mean, most] = spread(gains.collect());
        let [_, loss, _, worst] = spread(runs.iter().map(|run| run[index].fairness_loss).collect());
        println!(
            "| `{}` | {median:+.1}% | {mean:+.1}% | {least:+.1}% to {most:+.1}% | {loss:.2} | {worst:.2} |",
            outcome.policy
        );
    }
    Ok(())
}
