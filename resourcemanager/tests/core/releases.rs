//! Applications with more containers than one step grants, reports or releases.

use std::collections::BTreeSet;
use std::time::Duration;

use spinnery_records::{ApplicationState, AttemptId, ContainerId, ContainerStatus, Resources};
use spinnery_resourcemanager::core::{AllocateCall, Refusal};

use crate::rig::*;

const HOSTS: [&str; 2] = ["a", "b"];
const CONTAINERS: usize = 9000;

fn large_cluster() -> Rig {
    let mut rig = Rig::new(settings(), one_queue());
    rig.node_size = GB.times(CONTAINERS as u64);
    for host in HOSTS {
        rig.join(host, Vec::new()).unwrap();
    }
    rig
}

/// Asks for what is missing in each call, as Hadoop's clients do. Every grant comes once, none is
/// too many, and no reply has more than 4,000.
fn obtain_all(rig: &mut Rig, attempt: AttemptId) -> Vec<ContainerId> {
    let mut ids = rig.obtain(attempt, CONTAINERS as u32);
    rig.wait(Duration::ZERO);
    while ids.len() < CONTAINERS {
        let allocation = rig.allocate(attempt, wanting((CONTAINERS - ids.len()) as u32)).unwrap();
        rig.wait(Duration::ZERO);
        assert!((1..=4000).contains(&allocation.granted.len()));
        ids.extend(allocation.granted.iter().map(|placed| placed.grant.id));
    }
    assert_eq!(BTreeSet::from_iter(&ids).len(), CONTAINERS);
    assert!(rig.poll(attempt).granted.is_empty());
    ids
}

fn containers_to_stop(rig: &mut Rig) -> BTreeSet<ContainerId> {
    HOSTS.into_iter().flat_map(|host| rig.report(host, Vec::new()).stop.clone()).collect()
}

#[test]
fn a_kill_releases_in_slices_and_stops_every_container() {
    let mut rig = large_cluster();
    let attempt = rig.start_unmanaged();
    let ids = obtain_all(&mut rig, attempt);
    rig.kill("alice", attempt.application).unwrap();
    assert_eq!(rig.state(attempt.application), ApplicationState::Killed);
    assert_eq!(rig.used(), GB.times(5000));

    rig.wait(Duration::ZERO);
    assert_eq!(rig.used(), Resources::ZERO);
    assert_eq!(containers_to_stop(&mut rig), BTreeSet::from_iter(ids));
    assert!(rig.core.scheduler().demand(attempt.application).is_none());
}

#[test]
fn the_next_attempt_gets_no_ends_of_the_last_ones_containers() {
    let mut rig = large_cluster();
    let application = rig.submit_with(|_| {}).unwrap();
    rig.register(application.attempt(1)).unwrap();
    let last = *obtain_all(&mut rig, application.attempt(1)).last().unwrap();
    rig.end_am(1);
    let host = rig.tokens[&last].node.host.clone();
    assert_eq!(rig.report(&host, vec![exited(last, 1)]).forget.last(), Some(&last));

    rig.wait(Duration::ZERO);
    assert_eq!(rig.used(), GB);
    rig.register(application.attempt(2)).unwrap();
    assert_eq!(rig.poll(application.attempt(2)).completed, []);
}

#[test]
fn each_container_of_a_large_release_is_reported_once() {
    let mut rig = large_cluster();
    let attempt = rig.start_unmanaged();
    let ids = obtain_all(&mut rig, attempt);
    let call = AllocateCall { releases: ids.clone(), ..AllocateCall::default() };
    let mut ends: Vec<ContainerStatus> = rig.allocate(attempt, call).unwrap().completed.clone();
    assert_eq!(rig.used(), GB.times(5000));

    rig.wait(Duration::ZERO);
    assert_eq!(rig.used(), Resources::ZERO);
    for expected in [4000, 1000, 0] {
        let allocation = rig.poll(attempt);
        assert_eq!(allocation.completed.len(), expected);
        ends.extend(allocation.completed.iter().cloned());
    }
    assert_eq!(Vec::from_iter(ends.iter().map(|status| status.id)), ids);
    assert_eq!(containers_to_stop(&mut rig), BTreeSet::from_iter(ids));
}

#[test]
fn a_node_is_told_once_of_a_killed_application_whose_containers_are_released_later() {
    let mut rig = large_cluster();
    let attempt = rig.start_unmanaged();
    let last = *obtain_all(&mut rig, attempt).last().unwrap();
    let host = rig.tokens[&last].node.host.clone();
    rig.kill("alice", attempt.application).unwrap();
    assert_eq!(rig.report(&host, Vec::new()).ended_applications, [attempt.application]);
    rig.report(&host, vec![exited(last, 143)]);

    // A node that registers again is told of every ended application that it is thought to have.
    rig.wait(Duration::ZERO);
    rig.join(&host, Vec::new()).unwrap();
    assert_eq!(rig.report(&host, Vec::new()).ended_applications, []);
}

#[test]
fn a_huge_release_is_put_off_whole_and_a_second_one_is_told_to_try_again() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let held = rig.obtain(attempt, 1)[0];
    let releasing = |count: u64| {
        let unknown = (0..count).map(|number| attempt.container(0, 100 + number));
        AllocateCall { releases: unknown.chain([held]).collect(), ..AllocateCall::default() }
    };
    rig.allocate(attempt, releasing(1_100_000)).unwrap();
    assert_eq!(rig.used(), GB);
    assert!(matches!(rig.allocate(attempt, releasing(5000)), Err(Refusal::Overloaded(_))));
    rig.wait(Duration::ZERO);
    assert_eq!(rig.used(), Resources::ZERO);
    rig.allocate(attempt, releasing(5000)).unwrap();
}
