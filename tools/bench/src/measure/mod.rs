//! One file for each part of the benchmark.

pub mod data;
pub mod failover;
pub mod flood;
pub mod jobs;
pub mod launching;
pub mod listing;
pub mod pages;
mod pause;
pub mod policies;
pub mod recovery;
pub mod scale;
pub mod scheduling;
pub mod soak;

use anyhow::Result;

use crate::report::Runs;

/// How often each figure is measured.
const RUNS: usize = 3;

async fn repeat(mut measure: impl AsyncFnMut() -> Result<f64>) -> Result<Runs> {
    let mut runs = Runs::default();
    for _ in 0..RUNS {
        runs.push(measure().await?);
    }
    Ok(runs)
}

/// Of several ways to run Apache YARN, the one with the least median of a figure.
fn least<Way>(ways: &[Way], figure: fn(&Way) -> &Runs) -> Option<&Way> {
    ways.iter().min_by(|a, b| figure(a).median().total_cmp(&figure(b).median()))
}

fn most<Way>(ways: &[Way], figure: fn(&Way) -> &Runs) -> Option<&Way> {
    ways.iter().max_by(|a, b| figure(a).median().total_cmp(&figure(b).median()))
}
