//! Node lists, decommissioning and node sizes.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use spinnery_conf::Site;
use spinnery_conf::membership::{NodeLists, NodeSize, NodeSizes};
use spinnery_conf::queues::{Preemption, QueuePlan, QueueSpec};
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;

const GENEROUS_TIMEOUT: Decommissioning = Decommissioning::Graceful(None);

pub fn lists(included: &str, excluded: &str) -> NodeLists {
    let directory = tempfile::tempdir().unwrap();
    let pairs = [("include", included), ("exclude", excluded)].map(|(name, text)| {
        let file = directory.path().join(name);
        fs::write(&file, text).unwrap();
        (format!("yarn.resourcemanager.nodes.{name}-path"), file.display().to_string())
    });
    Site::from_pairs(pairs).read(NodeLists::read_again).accept().unwrap()
}

impl Rig {
    pub fn administer(&mut self, command: AdminCommand) -> Result<(), Refusal> {
        self.call(|reply| Input::Administer(command, reply))
    }

    pub fn exclude(&mut self, hosts: &str, decommissioning: Decommissioning) {
        self.administer(AdminCommand::RefreshNodes(Box::new(lists("", hosts)), decommissioning))
            .unwrap();
    }

    pub fn resize(&mut self, host: &str, gigabytes: u64, timeout_ms: i32) -> Result<(), Refusal> {
        let size = NodeSize::new(GB.times(gigabytes), timeout_ms);
        self.administer(AdminCommand::ResizeNodes([(node(host), size)].into()))
    }

    fn states(&self) -> Vec<NodeState> {
        self.core.node_reports(&[], None).items.iter().map(|node| node.state).collect()
    }
}

/// Node `a`, with the running containers of one application.
fn busy(count: u32) -> (Rig, AttemptId, Vec<ContainerId>) {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let containers = rig.obtain(attempt, count);
    rig.report("a", running(&containers));
    (rig, attempt, containers)
}

fn running(containers: &[ContainerId]) -> Vec<ContainerStatus> {
    containers.iter().copied().map(ContainerStatus::running).collect()
}

fn is_refused<T>(answer: Result<T, Refusal>) -> bool {
    matches!(answer, Err(Refusal::NodeRefused(_)))
}

#[test]
fn an_excluded_node_loses_its_containers_and_stays_out_until_it_is_taken_off_the_list() {
    let (mut rig, attempt, _) = busy(1);
    rig.exclude("A.", Decommissioning::AtOnce);
    let allocation = rig.poll(attempt);
    assert_eq!(allocation.completed[0].exit_status, ExitStatus::ABORTED);
    assert_eq!(allocation.changed_nodes[0].state, NodeState::Decommissioned);
    assert!(is_refused(rig.heartbeat(&node("a"), true, Vec::new())));
    assert!(is_refused(rig.join("a", Vec::new())));

    rig.exclude("", Decommissioning::AtOnce);
    rig.join("a", Vec::new()).unwrap();
    assert_eq!(rig.states(), [NodeState::Running]);
}

#[test]
fn a_draining_node_waits_for_its_containers_and_then_for_their_application() {
    let (mut rig, attempt, containers) = busy(2);
    let bystander = rig.start_unmanaged();
    rig.exclude("a", GENEROUS_TIMEOUT);
    assert_eq!(rig.poll(bystander).changed_nodes[0].state, NodeState::Decommissioning);

    rig.report("a", vec![exited(containers[0], 0), ContainerStatus::running(containers[1])]);
    assert_eq!(rig.core.scheduler().cluster_usage().capacity, GB);
    rig.report("a", vec![exited(containers[1], 0)]);
    assert_eq!(rig.obtain(attempt, 1), [], "it may ask, and gets nothing here");
    rig.report("a", Vec::new());
    assert_eq!(rig.states(), [NodeState::Decommissioning]);

    rig.finish(attempt, FinalStatus::Succeeded).unwrap();
    assert_eq!(rig.report("a", Vec::new()).ended_applications, [attempt.application]);
    assert!(is_refused(rig.heartbeat(&node("a"), true, Vec::new())));
    assert_eq!(rig.states(), [NodeState::Decommissioned]);
}

#[test]
fn a_draining_node_waits_for_a_container_that_is_yet_to_start() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let releases = rig.obtain(attempt, 1);
    rig.exclude("a", GENEROUS_TIMEOUT);
    rig.report("a", Vec::new());
    rig.allocate(attempt, AllocateCall { releases, ..AllocateCall::default() }).unwrap();
    assert!(is_refused(rig.heartbeat(&node("a"), true, Vec::new())));
}

#[test]
fn the_files_timeout_wins_and_a_new_one_counts_from_the_start() {
    let (mut rig, attempt, _) = busy(1);
    let entry = "<hosts><host><name>a</name><timeout>180</timeout></host></hosts>";
    rig.exclude(entry, Decommissioning::Graceful(Some(MINUTE)));
    rig.wait(2 * MINUTE);
    rig.exclude("a", Decommissioning::Graceful(Some(5 * MINUTE)));
    rig.wait(3 * MINUTE - Duration::from_millis(1));
    assert_eq!(rig.states(), [NodeState::Decommissioning]);
    rig.wait(Duration::from_millis(1));
    assert_eq!(rig.states(), [NodeState::Decommissioned]);
    assert_eq!(rig.poll(attempt).completed.len(), 1);
}

#[test]
fn a_recommissioned_node_has_its_room_back_and_no_deadline() {
    let (mut rig, attempt, containers) = busy(1);
    rig.exclude("a", Decommissioning::Graceful(Some(MINUTE)));
    rig.resize("a", 3, -1).unwrap();
    rig.join("a", running(&containers)).unwrap();
    assert_eq!(rig.obtain(attempt, 9), []);
    rig.resize("a", 4, -1).unwrap();

    rig.exclude("", GENEROUS_TIMEOUT);
    rig.wait(2 * MINUTE);
    let allocation = rig.poll(attempt);
    assert_eq!(
        (allocation.granted.len(), allocation.changed_nodes[0].state),
        (3, NodeState::Running)
    );
}

#[test]
fn an_unhealthy_node_drains_on_and_is_recommissioned_as_unhealthy() {
    let (mut rig, _, containers) = busy(1);
    rig.exclude("a", GENEROUS_TIMEOUT);
    rig.heartbeat(&node("a"), false, running(&containers)).unwrap();
    assert_eq!((rig.states(), rig.used()), (vec![NodeState::Decommissioning], GB));
    rig.exclude("", GENEROUS_TIMEOUT);
    assert_eq!((rig.states(), rig.used()), (vec![NodeState::Unhealthy], Resources::ZERO));
}

#[test]
fn force_ends_only_the_drains_that_are_under_way() {
    let (mut rig, ..) = busy(1);
    rig.join("b", Vec::new()).unwrap();
    rig.exclude("a", GENEROUS_TIMEOUT);
    rig.administer(AdminCommand::ForceDecommission).unwrap();
    assert_eq!(rig.states(), [NodeState::Decommissioned, NodeState::Running]);
}

#[test]
fn a_node_in_neither_list_is_shut_down_and_then_forgotten() {
    let mut rig = Rig::with_nodes(&["a", "b", "c"]);
    let lists = Box::new(lists("a", "b"));
    rig.administer(AdminCommand::RefreshNodes(lists, Decommissioning::AtOnce)).unwrap();
    assert_eq!(rig.states(), [NodeState::Running, NodeState::Decommissioned, NodeState::Shutdown]);
    rig.wait(MINUTE);
    assert_eq!(rig.states(), [NodeState::Running, NodeState::Decommissioned]);
    assert!(is_refused(rig.join("c", Vec::new())));
}

#[test]
fn a_host_that_is_excluded_at_the_start_is_reported_until_it_joins() {
    let mut rig = Rig::new(CoreSettings { node_lists: lists("", "a"), ..settings() }, one_queue());
    assert!(is_refused(rig.join("a", Vec::new())));
    assert_eq!(rig.states(), [NodeState::Decommissioned]);
    rig.exclude("", Decommissioning::AtOnce);
    rig.join("a", Vec::new()).unwrap();
    assert_eq!(rig.states(), [NodeState::Running]);
}

#[test]
fn a_shrunken_node_is_told_and_without_a_timeout_keeps_what_it_runs() {
    let (mut rig, attempt, containers) = busy(3);
    rig.resize("a", 1, -1).unwrap();
    assert_eq!(rig.report("a", running(&containers)).capacity.as_deref().copied(), Some(GB));
    assert_eq!(rig.report("a", running(&containers)).capacity, None);
    rig.wait(5 * MINUTE);
    let allocation = rig.poll(attempt);
    assert!(allocation.completed.is_empty() && allocation.preemption.is_none());
    assert!(matches!(rig.resize("b", 1, -1), Err(Refusal::Rejected(_))));
}

#[test]
fn the_newest_containers_are_warned_and_at_the_deadline_those_still_in_the_way_go() {
    let (mut rig, attempt, containers) = busy(4);
    rig.resize("a", 2, 60_000).unwrap();
    assert_eq!(rig.poll(attempt).preemption.as_ref().unwrap().victims, containers[2..]);

    rig.report("a", [vec![exited(containers[0], 0)], running(&containers[1..])].concat());
    assert_eq!(rig.poll(attempt).preemption.as_ref().unwrap().victims, containers[3..]);
    rig.wait(MINUTE);
    let allocation = rig.poll(attempt);
    let ends: Vec<_> = allocation.completed.iter().map(|end| (end.id, end.exit_status)).collect();
    assert_eq!(ends, [(containers[3], ExitStatus::PREEMPTED)]);
    assert!(allocation.preemption.is_none());
}

#[test]
fn growing_again_withdraws_the_warning() {
    let (mut rig, attempt, _) = busy(2);
    rig.resize("a", 1, 60_000).unwrap();
    rig.resize("a", 2, -1).unwrap();
    rig.wait(MINUTE);
    assert!(rig.poll(attempt).preemption.is_none());
    assert_eq!(rig.used(), GB.times(2));
}

#[test]
fn the_scheduler_and_a_shrunken_node_cannot_withdraw_each_others_warnings() {
    for node_gives_way in [true, false] {
        let queue = |name| QueueSpec {
            am_fraction: Some(1.0),
            user_limits: None,
            ..QueueSpec::percent(name, 50.0)
        };
        let preemption = Preemption {
            wait_before_kill: 4 * MINUTE,
            total_per_round: 1.0,
            natural_termination_factor: 1.0,
            ..Preemption::CAPACITY
        };
        let plan = QueuePlan::capacity([queue("default"), queue("other")]);
        let mut rig = Rig::new(settings(), QueuePlan { preemption: Some(preemption), ..plan });
        rig.join("a", Vec::new()).unwrap();
        let over_share = rig.start_unmanaged();
        let containers = rig.obtain(over_share, 8);
        rig.report("a", running(&containers));
        let newest = containers[7];
        let is_warned = |rig: &mut Rig| {
            rig.poll(over_share)
                .preemption
                .as_ref()
                .is_some_and(|found| found.victims.contains(&newest))
        };

        rig.resize("a", 7, 240_000).unwrap();
        let in_other = |submission: &mut Submission| {
            submission.am = None;
            submission.queue = "other".into();
        };
        let starved = rig.submit_with(in_other).unwrap().attempt(1);
        rig.register(starved).unwrap();
        rig.obtain(starved, 2);
        rig.wait(MINUTE);
        assert!(is_warned(&mut rig));
        if node_gives_way {
            rig.resize("a", 8, -1).unwrap();
        } else {
            rig.kill("alice", starved.application).unwrap();
        }
        rig.wait(MINUTE);
        assert!(is_warned(&mut rig), "the warning went, with node_gives_way={node_gives_way}");
        rig.wait(3 * MINUTE);
        assert!(rig.poll(over_share).completed.iter().any(|end| end.id == newest));
    }
}

#[test]
fn a_size_from_the_file_holds_when_the_node_registers_again() {
    let mut rig = Rig::with_nodes(&["a"]);
    let sizes = BTreeMap::from([(node("a"), NodeSize::new(GB.times(2), -1))]);
    rig.administer(AdminCommand::RefreshNodeSizes(NodeSizes(sizes))).unwrap();
    rig.join("a", Vec::new()).unwrap();
    assert_eq!(rig.core.scheduler().cluster_usage().capacity, GB.times(2));
    assert_eq!(rig.report("a", Vec::new()).capacity.as_deref().copied(), Some(GB.times(2)));
}
