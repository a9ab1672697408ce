//! The core's side of a distributed scheduler in one of Apache's NodeManagers.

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
    ] {
        let refusal = rig.allocate(attempt, reporting(vec![grant]));
        assert!(matches!(refusal, Err(Refusal::Rejected(_))), "{refusal:?}");
    }
    assert_eq!(rig.core.scheduler().cluster_usage().lower_tier.containers, 0);
}
