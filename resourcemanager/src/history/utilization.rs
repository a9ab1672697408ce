//! The cluster's usage over the last hour.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use spinnery_records::{Resources, Timestamp};

use crate::core::ClusterMetrics;
use crate::driver::CoreHandle;
use crate::time;

const INTERVAL: Duration = Duration::from_secs(5);
const MAX_SAMPLES: usize = 720;

/// The samples of the last hour.
#[derive(Default)]
pub struct UtilizationHistory(Mutex<VecDeque<Sample>>);

/// The cluster's memory and vcores at one instant.
#[derive(Clone, Copy)]
pub struct Sample {
    pub at: Timestamp,
    /// The levels of memory in MB, and of vcores, indexed as in [`Resources`].
    pub levels: [Levels; 2],
}

/// How much of one resource the cluster has, has granted, really uses, and is asked for.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    pub capacity: f64,
    /// What is granted in the guaranteed tier.
    pub held: f64,
    /// What is granted in the lower tier, which can take the total beyond the capacity.
    pub lower_tier: f64,
    /// What the nodes have measured.
    pub used: f64,
    /// What is pending in the guaranteed tier.
    pub wanted: f64,
}

impl Levels {
    /// What is granted in both tiers.
    pub fn granted(&self) -> f64 {
        self.held + self.lower_tier
    }
}

impl Sample {
    pub fn new(at: Timestamp, figures: &ClusterMetrics) -> Self {
        let cluster = &figures.all_partitions;
        let levels = |kind: usize, used: f64| Levels {
            capacity: cluster.capacity[kind] as f64,
            held: cluster.used[kind] as f64,
            lower_tier: cluster.lower_tier.used[kind] as f64,
            used,
            wanted: cluster.pending[kind] as f64,
        };
        let memory = levels(Resources::MEMORY, figures.utilized_mb as f64);
        Sample { at, levels: [memory, levels(Resources::VCORES, figures.utilized_vcores)] }
    }
}

impl UtilizationHistory {
    /// The samples, oldest first.
    pub fn samples(&self) -> Vec<Sample> {
        self.lock().iter().copied().collect()
    }

    /// Takes a sample from time to time. It never returns.
    pub async fn sample_periodically(&self, core: &CoreHandle) {
        loop {
            if let Ok(figures) = core.read(|core| Ok(core.cluster_metrics())).await {
                self.add(Sample::new(time::now(), &figures));
            }
            tokio::time::sleep(INTERVAL).await;
        }
    }

    fn add(&self, sample: Sample) {
        let mut samples = self.lock();
        if samples.len() == MAX_SAMPLES {
            samples.pop_front();
        }
        samples.push_back(sample);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Sample>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_hour_is_kept() {
        let history = UtilizationHistory::default();
        for number in 0..1000 {
            history
                .add(Sample { at: Timestamp(0) + INTERVAL * number, levels: Default::default() });
        }
        let samples = history.samples();
        let span = samples[samples.len() - 1].at.since(samples[0].at);
        assert_eq!(span + INTERVAL, Duration::from_hours(1));
    }
}
