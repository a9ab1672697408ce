//! Counters and histograms of durations, for the metrics.

use std::time::Duration;

/// The upper ends of the buckets, in microseconds: from 50 µs to six hours.
const BOUNDS: [u64; 16] = [
    50,
    250,
    1_000,
    5_000,
    25_000,
    100_000,
    250_000,
    1_000_000,
    2_500_000,
    10_000_000,
    30_000_000,
    60_000_000,
    300_000_000,
    900_000_000,
    3_600_000_000,
    21_600_000_000,
];

/// A count of events, and their total duration.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    pub count: u64,
    pub total: Duration,
}

impl Timing {
    pub fn record(&mut self, took: Duration) {
        self.count += 1;
        self.total = self.total.saturating_add(took);
    }

    pub fn mean_millis(&self) -> f64 {
        self.total.as_secs_f64() * 1000.0 / self.count.max(1) as f64
    }
}

/// A histogram of durations, with their count and total.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    pub timing: Timing,
    buckets: [u64; BOUNDS.len()],
}

impl Latencies {
    pub fn record(&mut self, took: Duration) {
        self.timing.record(took);
        let bucket = BOUNDS.iter().position(|&bound| took <= Duration::from_micros(bound));
        if let Some(bucket) = bucket {
            self.buckets[bucket] += 1;
        }
    }

    /// Each bucket's upper end, with the number of events that took no longer.
    pub fn cumulative(&self) -> impl Iterator<Item = (Duration, u64)> {
        BOUNDS.into_iter().zip(self.buckets).scan(0, |total, (bound, count)| {
            *total += count;
            Some((Duration::from_micros(bound), *total))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket_and_the_longest_to_none() {
        let mut latencies = Latencies::default();
        for millis in [0, 1, 2, 100_000_000] {
            latencies.record(Duration::from_millis(millis));
        }
        let counts: Vec<u64> = latencies.cumulative().map(|(_, count)| count).collect();
        assert_eq!((&counts[..4], counts.last()), (&[1, 1, 2, 3][..], Some(&3)));
        assert_eq!(latencies.timing.count, 4);
    }
}
