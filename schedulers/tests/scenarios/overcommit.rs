//! Preemption on nodes that are made smaller than what they run.

use std::collections::BTreeSet;
use std::time::Duration;

use spinnery_conf::queues::{Calculator, Preemption, QueuePlan};
use spinnery_records::{ApplicationId, ContainerId, Resources};
use spinnery_schedulers::work_done;

use crate::cluster::*;

/// One node of 8 GB, on which one application has `count` containers. Queues do not preempt.
fn busy(count: u32) -> (Cluster, ApplicationId) {
    let mut cluster = Cluster::of(one_queue(), 1, size(8, 8));
    let ann = cluster.start("q", "ann", count, gb(1));
    cluster.settle();
    (cluster, ann)
}

fn resize(cluster: &mut Cluster, capacity: Resources, timeout_seconds: Option<u64>) {
    let deadline = timeout_seconds.map(|seconds| cluster.now + Duration::from_secs(seconds));
    cluster.resize_node(&node(0), capacity, deadline);
    cluster.settle();
}

fn numbered<const N: usize>(id: ApplicationId, sequences: [u64; N]) -> BTreeSet<ContainerId> {
    sequences.map(|sequence| id.attempt(1).container(0, sequence)).into()
}

fn live(cluster: &mut Cluster, id: ApplicationId) -> BTreeSet<ContainerId> {
    cluster.held_by(id).iter().map(|grant| grant.id).collect()
}

#[test]
fn without_a_deadline_the_node_keeps_its_containers() {
    let (mut cluster, ann) = busy(3);
    resize(&mut cluster, size(1, 8), None);
    cluster.wait_seconds(600);
    assert_eq!(cluster.warned(), []);
    assert_eq!(cluster.counts([ann]), [3]);
}

#[test]
fn the_newest_are_warned_and_those_that_do_not_fit_at_the_deadline_are_killed() {
    let (mut cluster, ann) = busy(4);
    resize(&mut cluster, size(2, 8), Some(60));
    assert_eq!(cluster.standing_warnings(), numbered(ann, [3, 4]));
    cluster.finish_containers(ann, 1);
    assert_eq!(cluster.standing_warnings(), numbered(ann, [4]));
    cluster.wait_seconds(59);
    assert_eq!(cluster.kills(), 0);
    cluster.wait_seconds(1);
    assert_eq!(live(&mut cluster, ann), numbered(ann, [2, 3]));
    assert_eq!(cluster.next_deadline(), None);
}

#[test]
fn a_timeout_of_zero_kills_without_a_warning_and_ams_go_last() {
    let (mut cluster, ann) = busy(2);
    let bob = cluster.start_with_am("q", "bob", gb(1));
    cluster.wait_seconds(1);
    resize(&mut cluster, size(1, 8), Some(0));
    assert_eq!(cluster.counts([ann, bob]), [0, 1]);
    assert_eq!(cluster.warned(), []);
}

#[test]
fn growing_again_or_dropping_the_deadline_withdraws_the_warnings() {
    for (gigabytes, timeout) in [(2, Some(60)), (1, None)] {
        let (mut cluster, ann) = busy(2);
        resize(&mut cluster, size(1, 8), Some(60));
        resize(&mut cluster, size(gigabytes, 8), timeout);
        assert_eq!(cluster.standing_warnings(), BTreeSet::new());
        assert_eq!(cluster.next_deadline(), None);
        assert_eq!(cluster.counts([ann]), [2]);
    }
}

#[test]
fn only_the_resources_that_the_calculator_counts_have_to_fit() {
    for (calculator, left) in [(Calculator::MemoryOnly, 4), (Calculator::Dominant, 1)] {
        let mut cluster = Cluster::of(QueuePlan { calculator, ..one_queue() }, 1, size(8, 8));
        let ann = cluster.start("q", "ann", 4, gb(1));
        cluster.settle();
        resize(&mut cluster, size(8, 1), Some(0));
        assert_eq!(cluster.counts([ann]), [left]);
    }
}

#[test]
fn a_draining_node_is_held_to_its_new_size_too() {
    let (mut cluster, ann) = busy(4);
    cluster.drain_node(&node(0));
    resize(&mut cluster, size(2, 8), Some(60));
    cluster.set_node_capacity(&node(0), size(3, 8));
    cluster.settle();
    assert_eq!(cluster.standing_warnings(), numbered(ann, [4]));
    cluster.wait_seconds(60);
    assert_eq!(cluster.counts([ann]), [3]);
}

#[test]
fn a_deadline_does_not_outlive_its_node() {
    let (mut cluster, ann) = busy(4);
    resize(&mut cluster, size(2, 8), Some(60));
    cluster.remove_node(&node(0));
    cluster.add_nodes(1, size(8, 8));
    cluster.ask(ann, 4, gb(1));
    cluster.settle();
    cluster.set_node_capacity(&node(1), size(1, 8));
    cluster.wait_seconds(600);
    assert_eq!(cluster.counts([ann]), [4]);
}

#[test]
fn neither_reason_withdraws_the_warning_of_the_other() {
    for does_node_grow_again in [true, false] {
        let preemption = Preemption {
            wait_before_kill: Duration::from_mins(4),
            total_per_round: 1.0,
            natural_termination_factor: 1.0,
            ..Preemption::CAPACITY
        };
        let queues = QueuePlan::capacity([elastic("a", 50.0), elastic("b", 50.0)]);
        let plan = QueuePlan { preemption: Some(preemption), ..queues };
        let mut cluster = Cluster::of(plan, 1, size(8, 8));
        let ann = cluster.start("a", "ann", 8, gb(1));
        let newest = ann.attempt(1).container(0, 8);
        cluster.settle();
        resize(&mut cluster, size(7, 8), Some(240));
        let bob = cluster.start("b", "bob", 2, gb(1));
        cluster.wait_seconds(60);
        assert_eq!(cluster.standing_warnings(), numbered(ann, [6, 7, 8]));

        if does_node_grow_again {
            resize(&mut cluster, size(8, 8), None);
        } else {
            cluster.remove_application(bob);
        }
        cluster.wait_seconds(60);
        assert!(cluster.standing_warnings().contains(&newest));
        assert_eq!(cluster.warned().iter().filter(|&&id| id == newest).count(), 1);
        cluster.wait_seconds(180);
        assert!(!live(&mut cluster, ann).contains(&newest));
    }
}

#[test]
fn no_call_is_long_when_every_node_shrinks_at_once() {
    const NODES: usize = 500;
    let mut cluster = Cluster::of(one_queue(), NODES, size(8, 8));
    let ann = cluster.start("q", "ann", 8 * NODES as u32, gb(1));
    cluster.settle();
    let deadline = cluster.now + Duration::from_secs(60);
    (0..NODES).for_each(|number| cluster.resize_node(&node(number), size(1, 8), Some(deadline)));
    cluster.wait_seconds(59);
    assert_eq!(cluster.standing_warnings().len(), 7 * NODES);

    let mut decisions = Vec::new();
    let began = work_done();
    while decisions.len() < 7 * NODES {
        let before = work_done();
        assert!(cluster.next_deadline().is_some_and(|at| at <= deadline));
        cluster.schedule(deadline, &mut decisions);
        assert!(work_done() - before < 6_000);
    }
    assert!(work_done() - began > 60_000, "the cluster is too small to need slices");
    assert_eq!(cluster.containers(ann).count(), 8 * NODES, "only the owner releases");
}
