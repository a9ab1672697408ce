//! Figures over a time of unknown length, in bounded space.

use std::ops::Range;

use crate::Millis;

/// More than a chart has room to show.
const MAX_PERIODS: u64 = 400;

/// A time series: sums over periods of one length, which doubles whenever there would be too many.
#[derive(Clone)]
pub struct Series<const N: usize> {
    period_ms: u64,
    end: Millis,
    sums: Vec<[f64; N]>,
}

impl<const N: usize> Default for Series<N> {
    fn default() -> Self {
        // Doubling leads from this to 15 seconds and a minute, on which rounds of tasks tend to
        // end.
        Series { period_ms: 1875, end: Millis(0), sums: Vec::new() }
    }
}

impl<const N: usize> Series<N> {
    /// Notes the figures that have held since the last call.
    pub fn extend_to(&mut self, end: Millis, figures: [f64; N]) {
        while end.0 > self.period_ms * MAX_PERIODS {
            self.period_ms *= 2;
            let merged =
                |pair: &[[f64; N]]| std::array::from_fn(|i| pair.iter().map(|sums| sums[i]).sum());
            self.sums = self.sums.chunks(2).map(merged).collect();
        }
        while self.end < end {
            let period = self.end.0 / self.period_ms;
            let until = end.min(Millis((period + 1) * self.period_ms));
            self.sums.resize(period as usize + 1, [0.0; N]);
            for (sum, figure) in self.sums[period as usize].iter_mut().zip(figures) {
                *sum += figure * (until - self.end).0 as f64;
            }
            self.end = until;
        }
    }

    /// Each period, and its mean figures.
    pub fn means(&self) -> Vec<(Range<Millis>, [f64; N])> {
        let mean = |(period, sums): (u64, &[f64; N])| {
            let start = Millis(period * self.period_ms);
            let end = self.end.min(start + Millis(self.period_ms));
            (start..end, sums.map(|sum| sum / (end - start).0 as f64))
        };
        (0..).zip(&self.sums).map(mean).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_periods_keeps_the_total_and_bounds_their_number() {
        let mut series = Series::default();
        series.extend_to(Millis(1000), [3.0]);
        series.extend_to(Millis::DAY + Millis(7), [1.0]);
        let means = series.means();
        assert!((200..=400).contains(&means.len()));
        let parts = means.iter().map(|(span, [mean])| mean * (span.end - span.start).0 as f64);
        assert!((parts.sum::<f64>() - (Millis::DAY.0 + 2007) as f64).abs() < 1e-3);
    }
}
