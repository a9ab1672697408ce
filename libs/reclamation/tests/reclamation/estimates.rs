//! Tests of what is made of samples over time.

use std::time::Duration;

use proptest::prelude::*;
use spinnery_reclamation::{Estimator, Pressure, PressureWatch};

use super::*;

const REQUEST: Resources = Resources::new(1000, 2);

/// Records a sample at this second, and returns the estimate.
fn record(estimator: &mut Estimator, second: u64, request: Resources, usage: Usage) -> Usage {
    estimator.record(&on(), Duration::from_secs(second), request, usage);
    estimator.estimate(request)
}

#[test]
fn the_estimate_is_the_request_for_five_minutes_from_the_first_sample() {
    let mut estimator = Estimator::default();
    let low = usage(100, 200);
    assert_eq!(estimator.estimate(REQUEST), Usage::of(REQUEST));
    assert_eq!(estimator.latest(), None);
    assert_eq!(record(&mut estimator, 7000, REQUEST, low), Usage::of(REQUEST));
    assert_eq!(record(&mut estimator, 7299, REQUEST, low), Usage::of(REQUEST));
    assert_eq!(record(&mut estimator, 7300, REQUEST, low), usage(110, 220));
    assert_eq!(estimator.latest(), Some(low));
}

#[test]
fn a_peak_counts_at_once_and_for_the_whole_window() {
    let mut estimator = Estimator::default();
    let low = usage(100, 200);
    record(&mut estimator, 0, REQUEST, low);
    assert_eq!(record(&mut estimator, 659, REQUEST, usage(500, 1900)), usage(550, 2000));
    assert_eq!(record(&mut estimator, 659 + 900, REQUEST, low), usage(550, 2000));
    assert_eq!(record(&mut estimator, 660 + 900, REQUEST, low), usage(110, 220));
}

#[test]
fn use_beyond_the_request_counts_in_full() {
    let mut estimator = Estimator::default();
    assert_eq!(record(&mut estimator, 0, REQUEST, usage(100, 8000)), usage(1000, 8000));
    assert_eq!(record(&mut estimator, 300, REQUEST, usage(100, 0)), usage(110, 8000));
}

#[test]
fn a_container_warms_up_again_when_it_grows_but_not_when_it_shrinks() {
    let mut estimator = Estimator::default();
    let low = usage(100, 200);
    let smaller = Resources::new(500, 2);
    record(&mut estimator, 0, REQUEST, low);
    assert_eq!(record(&mut estimator, 300, smaller, low), usage(110, 220));
    assert_eq!(estimator.estimate(REQUEST), Usage::of(REQUEST));
    assert_eq!(record(&mut estimator, 303, REQUEST, low), Usage::of(REQUEST));
    assert_eq!(record(&mut estimator, 603, REQUEST, low), usage(110, 220));
}

#[test]
fn pressure_is_reported_each_time_that_it_has_lasted_ten_seconds() {
    let settings = on();
    let mut watch = PressureWatch::default();
    let stalls = [0.9, 0.9, 0.1, 0.9, 0.3, 0.9, 0.9, f64::NAN, 0.9];
    let reports = (0..).zip(stalls).filter_map(|(sample, stalled)| {
        let now = Duration::from_secs(1000 + 5 * sample);
        watch.record(&settings, now, stalled).map(|pressure| (sample, pressure))
    });
    let pressure = |stalled| Pressure { stalled, duration: Duration::from_secs(10) };
    assert_eq!(Vec::from_iter(reports), [(4, pressure(0.3)), (6, pressure(0.9))]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_estimate_follows_the_peak_of_all_samples_in_the_window_at_any_rate(
        window_s in prop::sample::select(vec![0u64, 3, 60, 900]),
        gaps_ms in prop::collection::vec(prop_oneof![1..100u64, 1..100_000u64, 1..2_000_000u64], 80),
        amounts in prop::collection::vec(0..=1000u64, 80),
    ) {
        let window_ms = window_s * 1000;
        let settings = ReclaimSettings {
            warm_up: Duration::ZERO,
            window: Duration::from_millis(window_ms),
            margin: 0.0,
            ..on()
        };
        let mut estimator = Estimator::default();
        let mut samples = Vec::new();
        let mut now_ms = 0;
        for (gap_ms, amount) in gaps_ms.into_iter().zip(amounts) {
            now_ms += gap_ms;
            samples.push((now_ms, amount));
            estimator.record(&settings, Duration::from_millis(now_ms), REQUEST, usage(amount, 0));
            let peak_within = |span_ms: u64| {
                let recent = samples.iter().filter(|(at_ms, _)| now_ms - at_ms <= span_ms);
                recent.map(|(_, amount)| *amount).max().unwrap()
            };
            let allowed = peak_within(window_ms)..=peak_within(window_ms + window_ms / 15);
            prop_assert!(allowed.contains(&estimator.estimate(REQUEST).memory_mb));
        }
    }

    #[test]
    fn under_steady_use_the_estimate_changes_no_sooner_than_announced(
        samples in prop::collection::vec((1..200u64, 0..=1000u64, 0..=2000u64), 1..12),
    ) {
        let settings = on();
        let mut estimator = Estimator::default();
        let mut second = 0;
        for (gap, memory_mb, millivcores) in samples {
            second += gap;
            record(&mut estimator, second, REQUEST, usage(memory_mb, millivcores));
        }
        let steady = estimator.latest().unwrap();
        for second in (second..second + 1500).step_by(7) {
            let announced = estimator.next_change(&settings).map(|due| due.as_secs());
            let before = estimator.estimate(REQUEST);
            let has_changed = record(&mut estimator, second, REQUEST, steady) != before;
            prop_assert!(!has_changed || announced.is_some_and(|due| due <= second));
            prop_assert!(estimator.next_change(&settings).is_none_or(|due| due.as_secs() > second));
        }
        prop_assert_eq!(estimator.next_change(&settings), None);
    }

    #[test]
    fn no_clock_or_amount_gives_an_estimate_below_the_latest_sample(
        samples in prop::collection::vec(any::<(u64, u64, u64)>(), 1..20),
    ) {
        let settings = on();
        let mut estimator = Estimator::default();
        for (second, requested, used) in samples {
            let request = Resources::new(requested, requested);
            let sample = usage(used, used);
            estimator.record(&settings, Duration::from_secs(second), request, sample);
            prop_assert_eq!(estimator.estimate(request).each_min(sample), sample);
        }
    }
}
