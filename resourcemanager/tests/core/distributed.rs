//! The core's side of a distributed scheduler in one of Apache's NodeManagers.

use spinnery_conf::queues::{Amounts, QueuePlan, QueueSpec};
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;

/// The container that an attempt's proxy would grant as its `nth`, counting from 1.
fn remote_grant(rig: &Rig, attempt: AttemptId, nth: u64, host: &str) -> RemoteGrant {
    let start = rig.core.remote_grant_rules(attempt).id_start;
    let id = ContainerId { number: start.number - nth, ..start };
    RemoteGrant { id, node: node(host), resources: GB, request: RequestKey::default() }
}

fn reporting(remote_grants: Vec<RemoteGrant>) -> AllocateCall {
    AllocateCall { remote_grants, ..AllocateCall::default() }
}

fn offered_hosts(rig: &Rig, limit: usize) -> Vec<String> {
    let offer = rig.core.offered_nodes(None, limit).items;
    offer.iter().map(|node| node.address.id.host.to_string()).collect()
}

#[test]
fn only_nodes_with_room_are_offered_and_the_roomiest_first() {
    let mut rig = Rig::with_nodes(&["a", "b", "c"]);
    rig.lower_tier_support = LowerTierSupport::None;
    rig.join("d", Vec::new()).unwrap();
    let attempt = rig.start_unmanaged();
    // The proxy counts no room, so it may put more on a node than fits.
    let grants =
        (1..=10).map(|nth| remote_grant(&rig, attempt, nth, if nth == 1 { "a" } else { "b" }));
    let call = reporting(grants.collect());
    rig.allocate(attempt, call).unwrap();
    assert_eq!(offered_hosts(&rig, 10), ["c", "a"]);
    assert_eq!(offered_hosts(&rig, 1), ["c"]);
}

#[test]
fn a_remote_grant_lives_and_expires_like_any_other() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let grants = [1, 2].map(|nth| remote_grant(&rig, attempt, nth, "a"));
    let [started, unused] = [grants[0].id, grants[1].id];
    assert_eq!(rig.allocate(attempt, reporting(grants.into())).unwrap().granted.len(), 0);
    assert_eq!(rig.class_of(started), ContainerClass::Opportunistic);
    assert_eq!(rig.report("a", all_running(&[started])).stop, []);

    rig.wait(settings().launch_expiry);
    assert_eq!(rig.poll(attempt).completed[0].id, unused);
    // The scheduler's own numbers go on from where they were.
    assert!(rig.obtain(attempt, 1)[0].sequence() < 10);
}

#[test]
fn a_grant_on_an_unknown_node_ends_at_once_and_one_that_no_proxy_makes_is_refused() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let other = rig.start_unmanaged();
    let lost = remote_grant(&rig, attempt, 1, "gone");
    let reply = rig.allocate(attempt, reporting(vec![lost])).unwrap();
    assert_eq!(reply.completed[0].exit_status, ExitStatus::ABORTED);

    let own = remote_grant(&rig, attempt, 2, "a");
    for grant in [
        remote_grant(&rig, other, 2, "a"),
        RemoteGrant { id: attempt.container(0, 5), ..own.clone() },
        RemoteGrant { id: attempt.container(1, own.id.sequence()), ..own.clone() },
        RemoteGrant { resources: GB.times(1 << 20), ..own.clone() },
        RemoteGrant { resources: Resources::ZERO, ..own.clone() },
    ] {
        let refusal = rig.allocate(attempt, reporting(vec![grant]));
        assert!(matches!(refusal, Err(Refusal::Rejected(_))), "{refusal:?}");
    }
    assert_eq!(rig.core.scheduler().cluster_usage().lower_tier.containers, 0);
}

/// Reports this many grants of one size on the only node, which has 8 GB. Returns how many are
/// recorded, and why the last one is not.
fn report_beyond_a_limit(plan: QueuePlan, count: u64, resources: Resources) -> (usize, String) {
    let mut rig = Rig::new(settings(), plan);
    rig.join("a", Vec::new()).unwrap();
    let attempt = rig.start_unmanaged();
    let grant = |nth| RemoteGrant { resources, ..remote_grant(&rig, attempt, nth, "a") };
    let call = reporting((1..=count).map(grant).collect());
    let reply = rig.allocate(attempt, call).unwrap();
    let recorded = rig.core.scheduler().cluster_usage().lower_tier.containers;
    assert_eq!(recorded + reply.completed.len(), count as usize);
    (recorded, reply.completed.last().unwrap().diagnostics.clone())
}

#[test]
fn grants_beyond_a_queues_limits_end_at_once() {
    let default = QueueSpec::percent("default", 25.0).with_maximum(Amounts::percent(50.0));
    let plan = QueuePlan::capacity([default, QueueSpec::percent("other", 75.0)]);
    let (recorded, reason) = report_beyond_a_limit(plan, 6, GB);
    assert_eq!(recorded, 4);
    assert!(reason.contains("maximum in the lower tier"), "{reason}");

    let default =
        QueueSpec { maximum_allocation: Some(GB), ..QueueSpec::percent("default", 100.0) };
    let (recorded, reason) = report_beyond_a_limit(QueuePlan::capacity([default]), 1, GB.times(2));
    assert_eq!(recorded, 0);
    assert!(reason.contains("maximum allocation"), "{reason}");
}

#[test]
fn a_node_takes_grants_up_to_twice_its_memory_and_a_thousand_of_any_size() {
    let (recorded, reason) = report_beyond_a_limit(one_queue(), 20, GB);
    assert_eq!(recorded, 16);
    assert!(reason.contains("takes no more"), "{reason}");

    let mut plan = one_queue();
    plan.allocation.minimum = Resources::ZERO;
    assert_eq!(report_beyond_a_limit(plan, 1001, Resources::ZERO).0, 1000);
}

#[test]
fn the_ends_of_unrecorded_grants_do_not_pile_up() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let lost = remote_grant(&rig, attempt, 1, "gone");
    for _ in 0..5 {
        rig.allocate(attempt, reporting(vec![lost.clone(); 10_000])).unwrap();
    }
    let fetched = (0..10).map(|_| rig.poll(attempt).completed.len());
    assert_eq!(fetched.sum::<usize>(), 16_000);
}
