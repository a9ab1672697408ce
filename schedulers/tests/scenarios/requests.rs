//! Asks, their rounding and refusal, and the resizing of containers.

use spinnery_conf::queues::{Amounts, Calculator, QueuePlan, QueueSpec};
use spinnery_records::{Ask, Resources};
use spinnery_schedulers::{AskError, Decision, ResizeError};

use crate::cluster::*;

fn granted_size(plan: QueuePlan, asked: Resources) -> Resources {
    let mut cluster = Cluster::new(plan);
    let ann = cluster.start("q", "ann", 1, asked);
    cluster.held_by(ann)[0].resources
}

#[test]
fn sizes_are_raised_to_the_minimum_and_rounded_to_the_step() {
    let dominant = || QueuePlan { calculator: Calculator::Dominant, ..one_queue() };
    assert_eq!(granted_size(one_queue(), Resources::new(1500, 3)), size(2, 1));
    assert_eq!(granted_size(dominant(), Resources::new(1500, 3)), size(2, 3));
    assert_eq!(granted_size(dominant(), Resources::ZERO), size(1, 1));
    let mut fair = QueuePlan::fair([QueueSpec::fair("q", 1.0)]);
    fair.allocation.step = Resources::new(256, 2);
    assert_eq!(granted_size(fair, Resources::new(1100, 3)), Resources::new(1280, 4));
}

#[test]
fn dropped_vcores_are_noted_once() {
    let mut cluster = Cluster::new(one_queue());
    for user in ["ann", "bob"] {
        cluster.start("q", user, 1, size(1, 3));
    }
    cluster.settle();
    let is_notice = |decision: &&Decision| matches!(decision, Decision::Notice(text) if text.contains("resource-calculator"));
    assert_eq!(cluster.log.iter().filter(is_notice).count(), 1);
}

#[test]
fn one_ask_above_the_maximum_refuses_the_whole_call() {
    let q = QueueSpec { maximum_allocation: Some(size(4, 4)), ..elastic("q", 100.0) };
    let mut cluster = Cluster::new(QueuePlan::capacity([q]));
    let ann = cluster.start("q", "ann", 0, gb(1));
    let asks = vec![Ask::anywhere(key(1), gb(1), 3), Ask::anywhere(key(2), gb(5), 1)];
    let Err(AskError::Resource(message)) = cluster.set_asks(ann, asks) else {
        panic!("not refused")
    };
    let numbers = "type=[memory-mb], Requested resource=<memory:5120, vCores:1>, maximum allowed allocation=<memory:4096, vCores:4>";
    assert!(message.contains(numbers), "{message}");
    assert_eq!(cluster.counts([ann]), [0]);
}

#[test]
fn the_maximum_shrinks_to_the_largest_node_only_once_that_is_turned_on() {
    let mut cluster = Cluster::of(one_queue(), 2, size(6, 2));
    assert_eq!(cluster.maximum_allocation().memory_mb(), 8192);
    cluster.limit_allocations_to_nodes();
    assert_eq!(cluster.maximum_allocation(), size(6, 2));
}

#[test]
fn a_fair_queue_that_may_have_none_of_a_resource_refuses_asks_for_it() {
    let q = QueueSpec::fair("q", 1.0).with_maximum(Amounts::absolute(size(10, 0)));
    let mut cluster = Cluster::new(QueuePlan::fair([q]));
    let ann = cluster.start("q", "ann", 0, gb(1));
    let refused = cluster.set_asks(ann, vec![Ask::anywhere(key(1), gb(1), 1)]);
    assert!(matches!(refused, Err(AskError::QueueHasNone(_))));
}

#[test]
fn a_new_ask_replaces_the_count_and_the_size() {
    let mut cluster = Cluster::new(one_queue());
    let ann = cluster.start("q", "ann", 50, gb(1));
    cluster.ask(ann, 2, gb(3));
    assert_eq!(
        cluster.held_by(ann).iter().map(|grant| grant.resources).collect::<Vec<_>>(),
        [gb(3); 2]
    );
}

#[test]
fn lower_priority_numbers_are_served_first() {
    let mut cluster = Cluster::of(one_queue(), 1, size(2, 2));
    let ann = cluster.start("q", "ann", 0, gb(1));
    cluster
        .set_asks(ann, [20, 5, 10].map(|priority| Ask::anywhere(key(priority), gb(1), 1)).into())
        .unwrap();
    assert_eq!(
        cluster.held_by(ann).iter().map(|grant| grant.request).collect::<Vec<_>>(),
        [key(5), key(10)]
    );
}

#[test]
fn a_container_that_its_am_never_received_is_asked_for_again() {
    let mut cluster = Cluster::new(one_queue());
    let ann = cluster.start("q", "ann", 0, gb(1));
    cluster
        .set_asks(ann, vec![ask_at("n7", 1, true), ask_at("/r1", 1, false), ask_at("*", 1, false)])
        .unwrap();
    let first = cluster.held_by(ann)[0].id;
    cluster.release_and_ask_again(first);
    assert_eq!(cluster.hosts(ann), ["n7"]);
    assert_ne!(cluster.held_by(ann)[0].id, first);
}

#[test]
fn a_container_shrinks_at_once_and_grows_when_its_node_has_room() {
    let mut cluster = Cluster::of(one_queue(), 1, size(8, 8));
    let ann = cluster.start("q", "ann", 2, gb(4));
    let [first, second] = [0, 1].map(|index| cluster.held_by(ann)[index].id);
    let sizes = |cluster: &mut Cluster| {
        cluster
            .held_by(ann)
            .iter()
            .map(|grant| (grant.resources, grant.version))
            .collect::<Vec<_>>()
    };
    cluster.add_nodes(1, size(8, 8));
    cluster.resize(first, gb(6)).unwrap();
    assert_eq!(sizes(&mut cluster), [(gb(4), 0), (gb(4), 0)]);
    assert_eq!(cluster.resize(first, gb(7)), Err(ResizeError::Outstanding));
    assert_eq!(cluster.resize(second, gb(9)), Err(ResizeError::OutOfRange));

    cluster.resize(second, gb(2)).unwrap();
    assert_eq!(sizes(&mut cluster), [(gb(6), 1), (gb(2), 1)]);
    assert_eq!(
        cluster.log.iter().filter(|decision| matches!(decision, Decision::Resized(_))).count(),
        2
    );
}

#[test]
fn a_flood_of_grants_takes_several_calls() {
    let mut cluster = Cluster::of(QueuePlan::fifo(), 120, size(100, 100));
    cluster.start("default", "ann", 12_000, gb(1));
    let now = cluster.now;
    let mut decisions = Vec::new();
    cluster.schedule(now, &mut decisions);
    assert!((1000..2500).contains(&decisions.len()), "{}", decisions.len());
    while cluster.next_deadline() == Some(now) {
        cluster.schedule(now, &mut decisions);
    }
    assert_eq!((decisions.len(), cluster.next_deadline()), (12_000, None));
}
