//! The work for one operation must not grow with the cluster. It is counted, and never timed.

mod loads;

use loads::{Cost, LOADS, mixed};

use crate::properties::NameSeedOnPanic;

/// Against the size that `cargo bench -p spinnery-schedulers --bench loads` calls large.
const SMALL: f64 = 0.02;
const LARGE: f64 = 0.2;

fn assert_level(name: &str, small: &Cost, large: &Cost) {
    let (before, after) = (small.work_per_operation(), large.work_per_operation());
    assert!(
        after <= 3.0 * before,
        "{name}: {before:.0} visits became {after:.0} at ten times the size"
    );
}

#[test]
fn each_load_costs_at_most_three_times_as_much_at_ten_times_the_size() {
    for (name, load) in LOADS {
        assert_level(name, &load(SMALL), &load(LARGE));
    }
}

#[test]
fn so_does_any_mix_of_their_features() {
    for seed in 0..8 {
        let _seed = NameSeedOnPanic(seed);
        assert_level("a mix", &mixed(seed, SMALL), &mixed(seed, LARGE));
    }
}
