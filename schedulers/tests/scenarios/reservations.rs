//! Large containers do not starve behind small ones.

use spinnery_conf::queues::{Amounts, QueuePlan, QueueSpec};
use spinnery_records::{ApplicationId, Resources};
use spinnery_schedulers::WaitKind;

use crate::cluster::*;

fn two_queues() -> QueuePlan {
    QueuePlan::capacity([elastic("small", 50.0), elastic("large", 50.0)])
}

/// Small containers fill the cluster with more to come, and then one of 8 GB is wanted.
fn crowded(plan: QueuePlan) -> (Cluster, ApplicationId, ApplicationId) {
    let mut cluster = Cluster::new(plan);
    let small = cluster.start("small", "ann", 10_000, gb(1));
    cluster.settle();
    let large = cluster.start("large", "bob", 1, gb(8));
    (cluster, small, large)
}

#[test]
fn room_gathers_for_a_large_container_while_small_ones_come_and_go() {
    let fair = QueuePlan::fair([QueueSpec::fair("small", 1.0), QueueSpec::fair("large", 1.0)]);
    for plan in [two_queues(), fair] {
        let (mut cluster, small, large) = crowded(plan);
        cluster.finish_containers(small, 100);
        assert_eq!(cluster.counts([small, large]), [92, 1]);
    }
}

#[test]
fn without_reservations_it_would_starve() {
    let (mut cluster, small, large) =
        crowded(with(two_queues(), |plan| plan.reservations.node_fraction = 0.0));
    cluster.finish_containers(small, 100);
    assert_eq!(cluster.counts([small, large]), [100, 0]);
}

#[test]
fn a_reservation_counts_as_use_and_moves_to_a_node_with_room() {
    for (keep_looking, expected) in [(true, 1), (false, 0)] {
        let (mut cluster, small, large) =
            crowded(with(two_queues(), |plan| plan.reservations.keep_looking = keep_looking));
        cluster.finish_containers(small, 10);
        assert_eq!(cluster.waits_for(large), Some(WaitKind::Reserved));
        assert_eq!(cluster.application_usage(large).unwrap().reserved, gb(8));
        assert_eq!(cluster.counts([small]), [92]);
        cluster.add_nodes(1, size(10, 10));
        assert_eq!(cluster.counts([large]), [expected]);
    }
}

#[test]
fn a_withdrawn_request_gives_up_its_reservation() {
    let (mut cluster, small, large) = crowded(two_queues());
    cluster.finish_containers(small, 10);
    cluster.ask(large, 0, gb(8));
    assert_eq!(cluster.counts([small]), [100]);
    assert_eq!(cluster.cluster_usage().reserved, Resources::ZERO);
}

#[test]
fn a_capacity_queue_at_its_maximum_keeps_its_last_room_for_the_first_in_line() {
    let capped = elastic("q", 20.0).with_maximum(Amounts::percent(20.0));
    let mut cluster = Cluster::new(QueuePlan::capacity([capped, elastic("other", 80.0)]));
    let (first, second) =
        (cluster.start("q", "ann", 3, gb(8)), cluster.start("q", "bob", 9, gb(1)));
    assert_eq!(cluster.counts([first, second]), [2, 0]);
    assert_eq!(cluster.waits_for(second), Some(WaitKind::BehindReservation));
    cluster.finish_containers(first, 1);
    assert_eq!(cluster.counts([first, second]), [2, 4]);
}

#[test]
fn a_request_that_no_node_or_maximum_could_ever_hold_blocks_nobody() {
    let capped = elastic("q", 6.0).with_maximum(Amounts::percent(6.25));
    let mut cluster =
        Cluster::of(QueuePlan::capacity([capped, elastic("other", 94.0)]), 16, size(7, 7));
    for queue in ["q", "other"] {
        let (first, second) =
            (cluster.start(queue, "ann", 1, gb(8)), cluster.start(queue, "bob", 3, gb(1)));
        assert_eq!(cluster.counts([first, second]), [0, 3]);
    }
}

#[test]
fn a_fair_application_reserves_few_nodes_and_only_while_below_its_share() {
    let plan = || QueuePlan::fair([QueueSpec::fair("small", 1.0), QueueSpec::fair("large", 1.0)]);
    let (mut cluster, small, large) = crowded(plan());
    cluster.ask(large, 9, gb(8));
    cluster.finish_containers(small, 10);
    assert_eq!(cluster.application_usage(large).unwrap().reserved_containers, 1);

    let mut cluster = Cluster::new(plan());
    let (_, large) =
        (cluster.start("small", "ann", 1, gb(1)), cluster.start("large", "bob", 20, gb(8)));
    assert_eq!(cluster.counts([large]), [10]);
    assert_eq!(cluster.cluster_usage().reserved, Resources::ZERO);
}
