//! Opportunistic containers: their grants and ends, promotion and demotion.

use spinnery_records::ContainerClass::{Guaranteed, Opportunistic};
use spinnery_records::*;
use spinnery_resourcemanager::core::ContainerChange::{Demote, Promote};
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

/// One of Apache's nodes, with 8 GB, and an unmanaged ApplicationMaster.
fn start(settings: CoreSettings) -> (Rig, AttemptId) {
    let mut rig = Rig::new(settings, one_queue());
    rig.lower_tier_support = LowerTierSupport::OpportunisticOnly;
    rig.join("a", Vec::new()).unwrap();
    let attempt = rig.start_unmanaged();
    (rig, attempt)
}

impl Rig {
    fn obtain_opportunistic(&mut self, attempt: AttemptId, count: u32) -> Vec<ContainerId> {
        let allocation = self.allocate(attempt, wanting_opportunistic(count)).unwrap();
        allocation.granted.iter().map(|placed| placed.grant.id).collect()
    }
}

fn reasons(allocation: &Allocation) -> Vec<&str> {
    allocation.refused_updates.iter().map(|refused| &*refused.reason).collect()
}

#[test]
fn they_are_granted_only_where_there_is_room_and_are_evicted_with_hadoops_status() {
    let (mut rig, attempt) = start(settings());
    assert_eq!(rig.obtain(attempt, 6).len(), 6);
    let granted = rig.obtain_opportunistic(attempt, 3);
    assert_eq!(granted.len(), 2);
    assert_eq!(rig.class_of(granted[0]), Opportunistic);

    rig.report("a", vec![exited(granted[0], -108)]);
    let allocation = rig.poll(attempt);
    let end = &allocation.completed[0];
    assert_eq!((end.exit_status.0, end.execution_type), (-108, ExecutionType::Opportunistic));
    assert_eq!(allocation.granted.len(), 1);
    assert_eq!(rig.application(attempt.application).details.unwrap().evictions, 1);
}

#[test]
fn where_they_are_off_their_asks_count_as_guaranteed_and_nothing_is_demoted() {
    let (mut rig, attempt) = start(CoreSettings { grants_opportunistic: false, ..settings() });
    let id = rig.obtain_opportunistic(attempt, 1)[0];
    assert_eq!(rig.class_of(id), Guaranteed);
    let reply = rig.allocate(attempt, updating(id, 0, Demote)).unwrap();
    assert_eq!(reasons(&reply), ["EXECUTION_TYPE_NOT_ALLOWED"]);
}

#[test]
fn an_am_cannot_demote_itself_or_another_applications_container() {
    let (mut rig, other) = start(settings());
    rig.submit_with(|_| {}).unwrap();
    let am = rig.last_am().id;
    rig.register(am.attempt).unwrap();
    let own = rig.allocate(am.attempt, updating(am, 0, Demote)).unwrap();
    assert_eq!(reasons(&own), ["EXECUTION_TYPE_NOT_ALLOWED"]);
    let foreign = rig.allocate(other, updating(am, 0, Demote)).unwrap();
    assert_eq!(reasons(&foreign), ["INVALID_CONTAINER_ID"]);
}

#[test]
fn apaches_node_is_told_of_a_promotion_or_a_demotion_only_with_auto_update() {
    for auto_updates_containers in [false, true] {
        let (mut rig, attempt) = start(CoreSettings { auto_updates_containers, ..settings() });
        let id = rig.obtain_opportunistic(attempt, 1)[0];
        let promoted = rig.allocate(attempt, updating(id, 0, Promote)).unwrap();
        let (change, PlacedContainer { grant, .. }) = &promoted.updated[0];
        assert_eq!((*change, grant.class, grant.version), (Promote, Guaranteed, 1));
        assert_eq!(rig.used(), GB);
        let expected = Vec::from_iter(auto_updates_containers.then_some((id, Guaranteed)));
        assert_eq!(updated_classes(&rig.report("a", all_running(&[id]))), expected);

        let demoted = rig.allocate(attempt, updating(id, 1, Demote)).unwrap();
        assert_eq!(demoted.updated[0].1.grant.version, 2);
        assert_eq!(rig.used(), Resources::ZERO);
        let expected = Vec::from_iter(auto_updates_containers.then_some((id, Opportunistic)));
        assert_eq!(updated_classes(&rig.report("a", all_running(&[id]))), expected);
    }
}

#[test]
fn our_node_is_told_of_every_demotion() {
    let mut rig = Rig::new(settings(), one_queue());
    rig.lower_tier_support = LowerTierSupport::Full;
    rig.join("a", Vec::new()).unwrap();
    let attempt = rig.start_unmanaged();
    let id = rig.obtain(attempt, 1)[0];
    rig.allocate(attempt, updating(id, 0, Demote)).unwrap();
    assert_eq!(updated_classes(&rig.report("a", all_running(&[id]))), [(id, Opportunistic)]);
}

#[test]
fn a_promotion_that_waits_for_room_is_dropped_with_its_container() {
    let (mut rig, attempt) = start(settings());
    let id = rig.obtain_opportunistic(attempt, 1)[0];
    let guaranteed = rig.obtain(attempt, 8);
    assert_eq!(rig.allocate(attempt, updating(id, 0, Promote)).unwrap().updated.len(), 0);
    let again = rig.allocate(attempt, updating(id, 0, Promote)).unwrap();
    assert_eq!(reasons(&again), ["UPDATE_OUTSTANDING_ERROR"]);

    rig.report("a", vec![exited(id, -108), exited(guaranteed[0], 0)]);
    assert_eq!(rig.poll(attempt).updated.len(), 0);
    assert_eq!(rig.used(), GB.times(7));
}

#[test]
fn a_container_may_end_between_its_demotion_and_the_announcement() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    stored.rig.join("absent", Vec::new()).unwrap();
    stored.write();
    // While the core waits for the absent node, the scheduler announces nothing.
    stored.start(CoreSettings { node_wait: MINUTE, ..settings() });
    stored.rig.join("a", all_running(&[am, worker])).unwrap();
    stored.register(am.attempt);
    stored.rig.allocate(am.attempt, updating(worker, 0, Demote)).unwrap();
    stored.rig.report("a", vec![ContainerStatus::running(am), exited(worker, 0)]);

    stored.rig.take_outline();
    stored.rig.wait(MINUTE);
    assert_eq!(stored.rig.take_outline(), [""; 0]);
    assert_eq!(stored.rig.poll(am.attempt).updated.len(), 0);
}

#[test]
fn they_stay_opportunistic_through_a_restart_with_apaches_nodes() {
    let mut stored = Stored::new();
    stored.rig.lower_tier_support = LowerTierSupport::OpportunisticOnly;
    let (am, _) = stored.running(false);
    let id = stored.rig.obtain_opportunistic(am.attempt, 1)[0];
    stored.write();

    stored.restart();
    stored.rig.join("a", all_running(&[am, id])).unwrap();
    stored.register(am.attempt);
    assert_eq!(stored.rig.class_of(id), Opportunistic);
    assert_eq!(stored.rig.used(), GB);
    let promoted = stored.rig.allocate(am.attempt, updating(id, 0, Promote)).unwrap();
    assert_eq!(promoted.updated[0].1.grant.class, Guaranteed);
}
