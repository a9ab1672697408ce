//! Containers between their grant and their end, as ApplicationMasters and nodes see them.

use std::sync::Arc;

use spinnery_records::{Ask, ContainerStatus, ExitStatus, RequestKey, Resources};
use spinnery_resourcemanager::core::{AllocateCall, ContainerChange, Refusal, UpdateRequest};

use crate::rig::*;

#[test]
fn a_call_carries_its_own_grants_and_a_replay_repeats_them() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let first = rig.allocate(attempt, wanting(2)).unwrap();
    assert_eq!((first.granted.len(), first.response_id), (2, 1));

    rig.am_response_ids.insert(attempt, 0);
    assert!(Arc::ptr_eq(&first, &rig.allocate(attempt, wanting(2)).unwrap()));
    assert_eq!(rig.used(), GB.times(2));

    rig.am_response_ids.insert(attempt, 7);
    assert!(matches!(
        rig.allocate(attempt, wanting(2)),
        Err(Refusal::OutOfStep { expected: 1, .. })
    ));
}

#[test]
fn an_am_registers_first_and_once() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.submit_with(|submission| submission.am = None).unwrap().attempt(1);
    assert!(matches!(rig.allocate(attempt, wanting(1)), Err(Refusal::NotRegistered(_))));
    rig.register(attempt).unwrap();
    assert!(matches!(rig.register(attempt), Err(Refusal::AlreadyRegistered(_))));
}

#[test]
fn a_node_token_goes_out_once_for_each_key() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    assert_eq!(rig.allocate(attempt, wanting(2)).unwrap().new_nodes, [node("a")]);
    assert_eq!(rig.allocate(attempt, wanting(1)).unwrap().new_nodes, []);
    rig.node_key_id += 1;
    assert_eq!(rig.allocate(attempt, wanting(1)).unwrap().new_nodes, [node("a")]);
}

#[test]
fn a_node_remembers_an_end_until_the_am_has_confirmed_it() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let id = rig.obtain(attempt, 1)[0];
    assert_eq!(rig.report("a", vec![exited(id, 9)]).forget, []);
    assert_eq!(rig.used(), Resources::ZERO);
    assert_eq!(rig.poll(attempt).completed, [exited(id, 9)]);
    assert_eq!(rig.report("a", vec![exited(id, 9)]).forget, []);
    assert_eq!(rig.poll(attempt).completed, []);
    assert_eq!(rig.report("a", vec![exited(id, 9)]).forget, [id]);
}

#[test]
fn an_am_releases_only_its_own_containers() {
    let mut rig = Rig::with_nodes(&["a"]);
    let owner = rig.start_unmanaged();
    let other = rig.start_unmanaged();
    let id = rig.obtain(owner, 1)[0];
    let release = || AllocateCall { releases: vec![id], ..AllocateCall::default() };
    assert!(matches!(rig.allocate(other, release()), Err(Refusal::ForeignRelease(..))));
    assert_eq!(
        rig.allocate(owner, release()).unwrap().completed[0].exit_status,
        ExitStatus::ABORTED
    );
    assert_eq!(rig.report("a", vec![ContainerStatus::running(id)]).stop, [id]);
}

#[test]
fn a_container_that_is_named_twice_ends_once() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let [awaited, running, ending] = rig.obtain(attempt, 3)[..] else { panic!("three fit") };
    let statuses = [running, running, ending].map(ContainerStatus::running);
    rig.report("a", [&statuses[..], &[exited(ending, 3), exited(ending, 3)]].concat());

    let releases = [awaited, running, ending].repeat(2);
    let allocation =
        rig.allocate(attempt, AllocateCall { releases, ..AllocateCall::default() }).unwrap();
    let ends =
        Vec::from_iter(allocation.completed.iter().map(|status| (status.id, status.exit_status)));
    let aborted = ExitStatus::ABORTED;
    assert_eq!(ends, [(ending, ExitStatus(3)), (awaited, aborted), (running, aborted)]);
    assert_eq!(rig.report("a", Vec::new()).stop, [awaited, running]);
    assert_eq!(rig.used(), Resources::ZERO);
}

#[test]
fn a_refused_call_can_be_corrected_and_repeated() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let asks = vec![Ask::anywhere(RequestKey::default(), GB.times(999), 1)];
    let refusal = rig.allocate(attempt, AllocateCall { asks, ..AllocateCall::default() });
    assert!(matches!(refusal, Err(Refusal::InvalidAsk(_))));
    assert_eq!(rig.obtain(attempt, 1).len(), 1);
}

#[test]
fn a_container_that_is_never_started_expires() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let [started, unused] = rig.obtain(attempt, 2)[..] else { panic!() };
    rig.wait(MINUTE);
    let later = rig.obtain(attempt, 1)[0];
    rig.report("a", vec![ContainerStatus::running(started)]);
    for expected in [unused, later] {
        rig.wait(if expected == unused { 4 * MINUTE } else { MINUTE });
        let reason = "Container expired since it was unused";
        assert_eq!(
            rig.poll(attempt).completed,
            [ContainerStatus::complete(expected, ExitStatus::ABORTED, reason)]
        );
    }
}

#[test]
fn containers_of_two_applications_on_one_node_each_expire_on_time() {
    let mut rig = Rig::with_nodes(&["a"]);
    let [first, second] = [(); 2].map(|()| rig.start_unmanaged());
    rig.obtain(first, 1);
    rig.wait(MINUTE);
    rig.obtain(second, 1);
    // The node's timer was set for a container that is now gone.
    rig.kill("alice", first.application).unwrap();
    rig.wait(4 * MINUTE);
    assert_eq!(rig.used(), GB);
    rig.wait(MINUTE);
    assert_eq!(rig.used(), Resources::ZERO);
}

#[test]
fn an_application_is_charged_for_what_it_held() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let ids = rig.obtain(attempt, 2);
    rig.wait(MINUTE);
    rig.report("a", vec![exited(ids[0], 0)]);
    rig.wait(MINUTE);
    rig.kill("alice", attempt.application).unwrap();
    rig.wait(MINUTE);
    assert_eq!(
        rig.application(attempt.application).details.unwrap().resource_seconds,
        GB.times(180)
    );
}

#[test]
fn a_resize_names_the_current_version_and_a_decrease_goes_to_the_node() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let other = rig.start_unmanaged();
    let container = rig.obtain(attempt, 1)[0];
    let resize = |version, change: fn(Resources) -> ContainerChange, gb: u64| AllocateCall {
        updates: vec![UpdateRequest {
            container,
            version,
            change: change(Resources::new(gb * 1024, 1)),
        }],
        ..AllocateCall::default()
    };
    let running = || vec![ContainerStatus::running(container)];

    let grown = rig.allocate(attempt, resize(0, ContainerChange::Increase, 3)).unwrap();
    assert_eq!((grown.updated[0].1.grant.version, rig.used().memory_mb()), (1, 3072));
    assert_eq!(rig.report("a", running()).updated.len(), 0);

    let stale = rig.allocate(attempt, resize(0, ContainerChange::Decrease, 2)).unwrap();
    assert_eq!(stale.refused_updates[0].reason, "INCORRECT_CONTAINER_VERSION_ERROR");
    let foreign = rig.allocate(other, resize(1, ContainerChange::Decrease, 2)).unwrap();
    assert_eq!(foreign.refused_updates[0].reason, "INVALID_CONTAINER_ID");

    rig.allocate(attempt, resize(1, ContainerChange::Decrease, 2)).unwrap();
    assert_eq!(rig.report("a", running()).updated[0].grant.resources.memory_mb(), 2048);
}
