//! Checks that the work for one operation does not grow with the cluster. Work is counted, and
//! never timed.

mod loads;

use loads::rounds::{self, Demand};
use loads::{Cost, LOADS, mixed};

use crate::seeds::for_each_seed;

/// The two scales that are compared, as fractions of the full size of `cargo bench -p
/// spinnery-schedulers --bench loads`.
const SMALL: f64 = 0.02;
const LARGE: f64 = 0.2;

fn assert_does_not_grow(name: &str, small: &Cost, large: &Cost) {
    let before = small.work_per_operation();
    let after = large.work_per_operation();
    assert!(
        after <= 3.0 * before,
        "{name}: {before:.0} visits became {after:.0} at ten times the size"
    );
}

#[test]
fn each_load_costs_at_most_three_times_as_much_at_ten_times_the_size() {
    for (name, load) in LOADS {
        assert_does_not_grow(name, &load(SMALL), &load(LARGE));
    }
}

#[test]
fn each_mix_of_loads_costs_at_most_three_times_as_much_at_ten_times_the_size() {
    for_each_seed(8, |seed| {
        assert_does_not_grow("a mix", &mixed(seed, SMALL), &mixed(seed, LARGE));
    });
}

/// `WORK_PER_CALL`, plus the step that passes it.
const MOST_WORK_IN_A_CALL: u64 = 31_000;

fn assert_rounds_are_sliced(demand: Demand) {
    let has_few_queues = |round: &rounds::Round| round.queues < 1000;
    let rounds = rounds::all().into_iter().filter(|round| round.demand == demand);
    for round in rounds.filter(has_few_queues) {
        // Capacity takes so little in one round that a small cluster would need no second slice.
        let is_gentle = demand == Demand::HalfStarved && !round.is_fair && round.policy.is_none();
        let most = round.cost(if is_gentle { LARGE } else { SMALL }).most_work_in_a_call;
        assert!(most <= MOST_WORK_IN_A_CALL, "{round}: {most} visits in one call");
    }
}

#[test]
fn no_call_is_long_while_half_of_the_queues_take_their_share_back() {
    assert_rounds_are_sliced(Demand::HalfStarved);
}

#[test]
fn no_call_is_long_while_no_node_can_be_cleared_for_the_starved() {
    assert_rounds_are_sliced(Demand::StarvedInVain);
}

#[test]
fn a_round_in_which_nobody_is_starved_reads_no_container() {
    let rounds = rounds::all().into_iter().filter(|round| round.demand == Demand::NobodyStarved);
    for round in rounds {
        let work = round.cost(SMALL).work_per_operation();
        let size = SMALL * (round.queues + round.applications) as f64;
        assert!(work <= 40.0 * size, "{round}: {work} visits for {size} queues and applications");
    }
}
