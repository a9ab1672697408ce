//! Nodes that register, report, fall silent and come back.

use spinnery_records::{ContainerStatus, ExitStatus, NodeState, Resources};
use spinnery_resourcemanager::core::Refusal;

use crate::rig::*;

fn state(rig: &Rig) -> NodeState {
    rig.core.node_reports(&[], None).items[0].state
}

#[test]
fn a_silent_node_is_lost_with_its_containers() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let id = rig.obtain(attempt, 1)[0];
    rig.report("a", vec![ContainerStatus::running(id)]);
    for _ in 0..3 {
        rig.wait(6 * MINUTE);
        assert_eq!(rig.poll(attempt).completed, []);
    }
    rig.wait(2 * MINUTE);

    let allocation = rig.poll(attempt);
    assert_eq!(
        allocation.completed,
        [ContainerStatus::complete(id, ExitStatus::ABORTED, "Container released on a *lost* node")]
    );
    assert_eq!((allocation.changed_nodes[0].state, allocation.cluster_nodes), (NodeState::Lost, 0));
    assert!(matches!(rig.heartbeat(&node("a"), true, Vec::new()), Err(Refusal::UnknownNode(_))));

    rig.join("a", vec![ContainerStatus::running(id)]).unwrap();
    assert_eq!(
        (state(&rig), &rig.report("a", Vec::new()).stop[..]),
        (NodeState::Running, &[id][..])
    );
}

#[test]
fn an_unhealthy_node_gets_nothing_until_it_recovers() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let id = rig.obtain(attempt, 1)[0];
    let response = rig.heartbeat(&node("a"), false, vec![ContainerStatus::running(id)]).unwrap();
    assert_eq!((state(&rig), &response.stop[..]), (NodeState::Unhealthy, &[id][..]));
    assert_eq!(rig.obtain(attempt, 1), []);
    rig.report("a", Vec::new());
    assert_eq!(rig.poll(attempt).granted.len(), 1);
}

#[test]
fn a_grant_that_is_lost_before_it_reaches_its_am_is_repeated() {
    let mut rig = Rig::with_nodes(&[]);
    let attempt = rig.start_unmanaged();
    rig.obtain(attempt, 1);
    rig.join("a", Vec::new()).unwrap();
    rig.heartbeat(&node("a"), false, Vec::new()).unwrap();
    rig.join("b", Vec::new()).unwrap();
    let allocation = rig.poll(attempt);
    assert_eq!((allocation.granted.len(), allocation.completed.len()), (1, 0));
    assert_eq!(allocation.granted[0].grant.node, node("b"));
}

#[test]
fn a_node_that_registers_again_keeps_what_it_still_runs() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let [kept, gone] = rig.obtain(attempt, 2)[..] else { panic!() };
    rig.report("a", vec![ContainerStatus::running(kept), ContainerStatus::running(gone)]);
    rig.join("a", vec![ContainerStatus::running(kept)]).unwrap();
    assert_eq!(
        rig.poll(attempt).completed.iter().map(|status| status.id).collect::<Vec<_>>(),
        [gone]
    );
    assert_eq!(rig.used(), GB);
}

#[test]
fn a_node_cannot_end_a_container_on_another() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let id = rig.obtain(attempt, 1)[0];
    rig.join("b", Vec::new()).unwrap();
    assert_eq!(rig.report("b", vec![exited(id, 0)]).forget, [id]);
    assert_eq!(rig.used(), GB);
}

#[test]
fn a_repeated_heartbeat_gets_the_same_response_and_one_out_of_step_a_resync() {
    let mut rig = Rig::with_nodes(&["a"]);
    let unknown = rig.start_unmanaged().container(0, 9);
    for (last_id, unknown_ids) in [(0, vec![unknown]), (1, Vec::new())] {
        let first =
            rig.report("a", unknown_ids.iter().map(|&id| ContainerStatus::running(id)).collect());
        rig.node_response_ids.insert(node("a"), last_id);
        for response in [first, rig.report("a", Vec::new())] {
            assert_eq!((response.response_id, &response.stop), (last_id + 1, &unknown_ids));
        }
    }

    rig.node_response_ids.insert(node("a"), 5);
    assert!(matches!(
        rig.heartbeat(&node("a"), true, Vec::new()),
        Err(Refusal::NodeOutOfStep { .. })
    ));
    assert_eq!(state(&rig), NodeState::Rebooted);
}

#[test]
fn a_node_below_the_smallest_container_is_refused() {
    let mut plan = one_queue();
    plan.allocation.minimum = Resources::new(9000, 1);
    let refusal = Rig::new(settings(), plan).join("a", Vec::new());
    assert!(matches!(refusal, Err(Refusal::NodeRefused(_))));
}

#[test]
fn a_long_list_comes_whole_in_pages() {
    let mut rig = Rig::with_nodes(&[]);
    (0..256).for_each(|number| rig.join(&format!("host{number:03}"), Vec::new()).unwrap());
    let mut hosts = Vec::new();
    let mut after = None;
    loop {
        let page = rig.core.node_reports(&[], after);
        assert!(page.items.len() < 256);
        hosts.extend(page.items.into_iter().map(|node| node.id.host));
        after = page.continues_after;
        if after.is_none() {
            break;
        }
    }
    assert!(hosts.len() == 256 && hosts.is_sorted_by(|a, b| a < b));
}

#[test]
fn new_nodes_are_reported_to_an_am_a_hundred_at_a_time() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let hosts: Vec<String> = (0..230).map(|number| format!("n{number}")).collect();
    for host in &hosts {
        rig.join(host, Vec::new()).unwrap();
    }
    let replies = [(); 4].map(|()| rig.poll(attempt));
    assert_eq!(replies.each_ref().map(|reply| reply.changed_nodes.len()), [100, 100, 30, 0]);
    let reported = replies.iter().flat_map(|reply| &reply.changed_nodes);
    assert!(reported.map(|report| &*report.id.host).eq(&hosts));
}
