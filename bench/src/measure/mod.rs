//! One file for each part of the benchmark.

pub mod flood;
mod floor;
pub mod launching;
pub mod pages;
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

/// Of several ways to run Apache YARN, the one with the least median.
fn least<'a>(ways: impl Iterator<Item = &'a Runs>) -> Option<Runs> {
    ways.min_by(|a, b| a.median().total_cmp(&b.median())).cloned()
}
