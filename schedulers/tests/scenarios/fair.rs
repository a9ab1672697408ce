//! How the Fair Scheduler divides a cluster among queues and applications.

use spinnery_conf::queues::{Amounts, Ordering, QueuePlan, QueueSpec};
use spinnery_records::Resources;

use crate::cluster::*;

const DRF: Ordering = Ordering::Drf { size_based_weight: false };

fn with_minimum(queue: QueueSpec, minimum: Resources) -> QueueSpec {
    with(queue, |queue| queue.share_mut("").minimum = Amounts::absolute(minimum))
}

fn one_one_two() -> [QueueSpec; 3] {
    [QueueSpec::fair("a", 1.0), QueueSpec::fair("b", 1.0), QueueSpec::fair("c", 2.0)]
}

#[test]
fn the_instantaneous_share_counts_only_busy_queues() {
    let mut cluster = Cluster::new(QueuePlan::fair(one_one_two()));
    let applications = ["a", "b"].map(|queue| cluster.start(queue, "ann", 200, gb(1)));
    assert_eq!(cluster.counts(applications), [50, 50]);
    assert_eq!(["a", "b", "c"].map(|queue| cluster.share_of(queue)), [50, 50, 0]);
    let steady = |queue| cluster.queue_report(queue, "").unwrap().steady_share.memory_mb() / 1024;
    assert_eq!(["a", "b", "c"].map(steady), [25, 25, 50]);

    cluster.start("c", "ann", 1, gb(1));
    cluster.remove_application(applications[0]);
    assert_eq!(["a", "b", "c"].map(|queue| cluster.share_of(queue)), [0, 33, 67]);
}

#[test]
fn a_minimum_comes_before_weights() {
    let [a, b, c] = one_one_two();
    let mut cluster = Cluster::new(QueuePlan::fair([with_minimum(a, size(40, 0)), b, c]));
    let applications = ["a", "b", "c"].map(|queue| cluster.start(queue, "ann", 200, gb(1)));
    assert_eq!(cluster.counts(applications), [40, 20, 40]);
    assert_eq!(["a", "b", "c"].map(|queue| cluster.share_of(queue)), [40, 20, 40]);
}

#[test]
fn a_maximum_binds_in_every_resource_and_for_all_beneath() {
    let parent = QueueSpec::fair("p", 1.0).with_children(one_one_two());
    let mut cluster =
        Cluster::new(QueuePlan::fair([parent.with_maximum(Amounts::absolute(size(90, 30)))]));
    let applications = ["p.a", "root.p.c"].map(|queue| cluster.start(queue, "ann", 200, gb(1)));
    assert_eq!(cluster.counts(applications), [10, 20]);
}

#[test]
fn drf_equalises_dominant_shares() {
    let mut plan = QueuePlan::fair([QueueSpec { ordering: DRF, ..QueueSpec::fair("q", 1.0) }]);
    plan.root.ordering = DRF;
    let mut cluster = Cluster::of(plan, 1, size(18, 9));
    let applications = [size(4, 1), size(1, 3)].map(|size| cluster.start("q", "ann", 20, size));
    assert_eq!(cluster.counts(applications), [3, 2]);
}

#[test]
fn a_leaf_orders_its_applications_by_its_own_policy() {
    let size_based = Ordering::Fair { size_based_weight: true };
    let plain = Ordering::Fair { size_based_weight: false };
    for (ordering, expected) in
        [(plain, [50, 50]), (Ordering::Fifo, [60, 40]), (size_based, [38, 62])]
    {
        let mut cluster =
            Cluster::new(QueuePlan::fair([QueueSpec { ordering, ..QueueSpec::fair("q", 1.0) }]));
        let applications = [60, 60_000].map(|count| cluster.start("q", "ann", count, gb(1)));
        assert_eq!(cluster.counts(applications), expected, "{ordering:?}");
    }
}

#[test]
fn a_queue_of_no_weight_is_served_last() {
    let mut cluster =
        Cluster::new(QueuePlan::fair([QueueSpec::fair("a", 0.0), QueueSpec::fair("b", 0.1)]));
    let applications = ["a", "b"].map(|queue| cluster.start(queue, "ann", 90, gb(1)));
    assert_eq!(cluster.counts(applications), [10, 90]);
}

#[test]
fn headroom_stops_at_the_share_in_memory_only() {
    let mut cluster = Cluster::new(QueuePlan::fair(one_one_two()));
    let [ann, _] = ["a", "b"].map(|queue| cluster.start(queue, "ann", 10, gb(1)));
    cluster.settle();
    assert_eq!(cluster.headroom(ann), size(40, 80));
}
