//! The measurements, with one module for each part of the benchmark.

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
pub mod secure;
pub mod soak;
pub mod tiers;

use anyhow::Result;

use crate::report::Samples;

/// How often each figure is measured.
const RUNS: usize = 3;

async fn repeat(mut measure: impl AsyncFnMut() -> Result<f64>) -> Result<Samples> {
    let mut runs = Samples::default();
    for _ in 0..RUNS {
        runs.push(measure().await?);
    }
    Ok(runs)
}

/// Of several variants of Apache YARN, the one with the lowest median of a metric.
fn min_by_median<Variant>(
    variants: &[Variant],
    figure: fn(&Variant) -> &Samples,
) -> Option<&Variant> {
    variants.iter().min_by(|a, b| figure(a).median().total_cmp(&figure(b).median()))
}

fn max_by_median<Variant>(
    variants: &[Variant],
    figure: fn(&Variant) -> &Samples,
) -> Option<&Variant> {
    variants.iter().max_by(|a, b| figure(a).median().total_cmp(&figure(b).median()))
}
