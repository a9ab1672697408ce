//! Worked examples of a node's slack, starts and evictions. The node has 10,000 MB and 10 vcores.

use std::time::Duration;

use spinnery_reclamation::{Pressure, Reason, Shortage};

use super::*;

#[test]
fn the_slack_is_what_is_unused_less_a_tenth_of_the_node_and_at_most_half_of_it() {
    let containers = [using(guaranteed(1, 8000, 10), 5000, 1000)];
    assert_eq!(node(&on()).slack(&containers), Resources::new(2000, 5));
    assert_eq!(node(&off()).slack(&containers), Resources::ZERO);
    assert_eq!(node(&off()).potential_slack(&containers), Resources::new(2000, 5));
    let only_vcores = ReclaimSettings { reclaims_vcores: true, ..off() };
    assert_eq!(node(&only_vcores).slack(&containers), Resources::new(0, 5));
}

#[test]
fn one_containers_use_beyond_its_request_takes_from_what_others_leave() {
    let idle = using(guaranteed(1, 1000, 6), 1000, 0);
    let bursting = using(guaranteed(2, 1000, 1), 1000, 4000);
    assert_eq!(node(&on()).slack(&[idle, bursting]), Resources::new(0, 2));
}

#[test]
fn without_reclamation_a_guaranteed_start_evicts_the_newest_until_the_requests_fit() {
    let containers = [
        best_effort(1, 1000, 3),
        best_effort(3, 1000, 3),
        best_effort(2, 1000, 3),
        guaranteed(4, 1000, 5),
    ];
    let evictions = node(&off()).evict_for_start(&containers, id(4));
    assert_eq!(numbers(&evictions), [3, 2]);
    assert_eq!(
        evictions[0].reason.to_string(),
        "Best-effort container evicted to make room for the guaranteed container \
         container_1_0001_01_000004: containers were granted 14 vcores, and the node has 10."
    );
    assert_eq!(node(&on()).evict_for_start(&containers, id(4)), []);
    let settings = off();
    let by_memory_alone = NodeRules { counts_vcores: false, ..node(&settings) };
    assert_eq!(by_memory_alone.evict_for_start(&containers, id(4)), []);
}

#[test]
fn with_reclamation_a_guaranteed_start_evicts_only_if_its_request_does_not_fit_beside_the_use() {
    let running =
        [using(best_effort(1, 5000, 1), 3000, 0), using(best_effort(2, 5000, 1), 3000, 0)];
    let start = |memory_mb| {
        let containers = [running[0], running[1], guaranteed(3, memory_mb, 1)];
        numbers(&node(&on()).evict_for_start(&containers, id(3)))
    };
    assert_eq!([start(3500), start(3501), start(6501)], [vec![], vec![2], vec![2, 1]]);
}

#[test]
fn a_container_that_holds_none_of_what_is_short_is_passed_over() {
    let with_gpu = |mut container: Container| {
        container.request[GPUS] = 1;
        container
    };
    let settings = on();
    let mut rules = node(&settings);
    rules.capacity[GPUS] = 1;
    let containers =
        [with_gpu(best_effort(1, 1, 1)), best_effort(2, 1, 1), with_gpu(guaranteed(3, 1, 1))];
    assert_eq!(numbers(&rules.evict_for_start(&containers, id(3))), [1]);
    assert_eq!(rules.may_start(&containers, Resources::new(1, 1)), Ok(()));
}

#[test]
fn memory_use_above_evict_is_brought_down_to_evict_to() {
    let evict = |guaranteed_mb| {
        let mut containers = vec![using(guaranteed(1, 10_000, 1), guaranteed_mb, 0)];
        containers.extend((2..6).map(|number| using(best_effort(number, 500, 1), 300, 0)));
        node(&on()).evict_for_use(&containers)
    };
    assert_eq!(evict(8300), []);
    let evictions = evict(8301);
    assert_eq!(numbers(&evictions), [5, 4]);
    assert_eq!(
        evictions[1].reason.to_string(),
        "Best-effort container evicted because its node is short of memory: containers use 9501 MB \
         of 10000 MB, and the limit is 9500 MB (spinnery.nodemanager.reclaim.evict)."
    );
}

#[test]
fn a_full_node_evicts_nothing_while_all_requests_fit() {
    let containers =
        [using(guaranteed(1, 5000, 5), 5000, 5000), using(best_effort(2, 5000, 5), 5000, 5000)];
    let pressure = Pressure { stalled: 1.0, duration: Duration::from_secs(10) };
    assert_eq!(node(&on()).evict_for_use(&containers), []);
    assert_eq!(node(&on()).evict_for_pressure(&containers, pressure), None);
}

#[test]
fn pressure_evicts_the_newest_of_the_lower_tier() {
    let containers = [best_effort(1, 1, 1), best_effort(2, 1, 1), guaranteed(3, 10_000, 1)];
    let pressure = Pressure { stalled: 0.42, duration: Duration::from_secs(12) };
    let eviction = node(&on()).evict_for_pressure(&containers, pressure).unwrap();
    assert_eq!(eviction.container, id(2));
    assert!(
        eviction.reason.to_string().contains("for 12 s, processes stalled for memory at least 42%")
    );
}

#[test]
fn a_node_that_restarts_with_reclamation_off_evicts_until_the_requests_fit() {
    let containers = [guaranteed(1, 9000, 1), best_effort(2, 1000, 1), best_effort(3, 1000, 1)];
    let shortage =
        Shortage::Allocation { resource: Resources::MEMORY, requested: 11_000, capacity: 10_000 };
    let expected = Eviction { container: id(3), reason: Reason::NoRoom(shortage) };
    assert_eq!(node(&off()).evict_for_use(&containers), [expected]);
    assert_eq!(node(&on()).evict_for_use(&containers), []);
}

#[test]
fn a_lower_tier_start_counts_the_containers_that_are_not_measured_at_their_requests() {
    let containers = [using(guaranteed(1, 10_000, 10), 5000, 10_000), best_effort(2, 2000, 1)];
    let start = |memory_mb| node(&on()).may_start(&containers, Resources::new(memory_mb, 1));
    assert_eq!(start(2500), Ok(()));
    assert_eq!(start(2501), Err(Shortage::Memory { expected_mb: 9501, limit_mb: 9500 }));
    assert!(node(&off()).may_start(&containers, Resources::new(1, 0)).is_err());
}
