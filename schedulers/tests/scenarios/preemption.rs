//! Taking back what was lent.

use std::time::Duration;

use spinnery_conf::queues::{Amounts, IntraQueuePreemption, Preemption, QueuePlan, QueueSpec};
use spinnery_records::{ApplicationId, Priority, Resources};
use spinnery_schedulers::{Decision, WaitKind};

use crate::cluster::*;

/// No dead zone, and everything in one round.
const EAGER: Preemption = Preemption {
    ignored_over_capacity: 0.0,
    total_per_round: 1.0,
    natural_termination_factor: 1.0,
    ..Preemption::CAPACITY
};

fn halves(preemption: Preemption) -> QueuePlan {
    QueuePlan {
        preemption: Some(preemption),
        ..QueuePlan::capacity([elastic("a", 50.0), elastic("b", 50.0)])
    }
}

fn fair_halves(change_b: impl FnOnce(&mut QueueSpec)) -> QueuePlan {
    let queues = [QueueSpec::fair("a", 1.0), with(QueueSpec::fair("b", 1.0), change_b)];
    QueuePlan { preemption: Some(Preemption::FAIR), ..QueuePlan::fair(queues) }
}

/// Ann fills the cluster from `a` and wants more; then Bob asks in `b`.
fn borrowed(plan: QueuePlan, count: u32, size: Resources) -> (Cluster, [ApplicationId; 2]) {
    let mut cluster = Cluster::new(plan);
    let ann = cluster.start("a", "ann", 1000, gb(1));
    cluster.settle();
    let bob = cluster.start("b", "bob", count, size);
    (cluster, [ann, bob])
}

#[test]
fn the_first_round_warns_the_two_newest_and_kills_them_after_the_wait() {
    let (mut cluster, [ann, bob]) = borrowed(halves(Preemption::CAPACITY), 50, gb(1));
    cluster.wait_seconds(17);
    assert_eq!(cluster.warned(), [100, 99].map(|sequence| ann.attempt(1).container(0, sequence)));
    assert_eq!((cluster.kills(), cluster.waits_for(bob)), (0, Some(WaitKind::Preempting)));
    cluster.wait_seconds(1);
    assert_eq!(cluster.counts([ann, bob]), [98, 2]);
}

#[test]
fn it_stops_at_the_dead_zone_or_else_at_the_guarantee() {
    for (settings, expected) in [(Preemption::CAPACITY, [54, 46]), (EAGER, [50, 50])] {
        let (mut cluster, applications) = borrowed(halves(settings), 200, gb(1));
        cluster.wait_seconds(3600);
        assert_eq!((cluster.counts(applications), cluster.kills()), (expected, expected[1]));
        assert_eq!(cluster.next_deadline(), None);
    }
}

#[test]
fn idle_capacity_is_shared_out_too() {
    let queues = [elastic("a", 10.0), elastic("b", 30.0), elastic("idle", 60.0)];
    let (mut cluster, applications) =
        borrowed(QueuePlan { preemption: Some(EAGER), ..QueuePlan::capacity(queues) }, 200, gb(1));
    cluster.wait_seconds(3600);
    assert_eq!(cluster.counts(applications), [25, 75]);
}

#[test]
fn a_large_request_costs_just_enough_containers_on_one_node() {
    let (mut cluster, applications) = borrowed(halves(Preemption::CAPACITY), 1, gb(8));
    cluster.wait_seconds(600);
    assert_eq!((cluster.counts(applications), cluster.kills()), ([92, 1], 8));
}

#[test]
fn nothing_is_killed_for_a_request_that_could_not_use_the_room() {
    let (mut cluster, [_, bob]) = borrowed(halves(EAGER), 5, gb(1));
    cluster.update_blacklist(bob, &["/r0".to_owned(), "/r1".to_owned()], &[]).unwrap();
    cluster.wait_seconds(600);
    assert_eq!(cluster.warned(), []);
}

#[test]
fn a_warning_is_withdrawn_when_the_room_is_found_otherwise() {
    let (mut cluster, [ann, bob]) = borrowed(halves(EAGER), 3, gb(1));
    cluster.wait_seconds(5);
    cluster.finish_containers(ann, 3);
    cluster.wait_seconds(600);
    let withdrawn = cluster.log.iter().filter(|decision| matches!(decision, Decision::Withdraw(_)));
    assert_eq!((withdrawn.count(), cluster.kills(), cluster.counts([bob])), (3, 0, [3]));
}

#[test]
fn a_queue_or_the_whole_monitor_can_be_exempt() {
    let exempt = with(halves(EAGER), |plan| plan.root.children[0].preemption.preemptable = false);
    for plan in [exempt, halves(Preemption { observe_only: true, ..EAGER })] {
        let (mut cluster, _) = borrowed(plan, 50, gb(1));
        cluster.wait_seconds(600);
        assert_eq!(cluster.warned(), []);
    }
}

#[test]
fn masters_go_last() {
    let mut cluster = Cluster::new(halves(EAGER));
    let ann = cluster.start("a", "ann", 99, gb(1));
    let newest = cluster.start_with_master("a", "cy", gb(1));
    cluster.settle();
    cluster.start("b", "bob", 50, gb(1));
    cluster.wait_seconds(600);
    assert_eq!(cluster.counts([ann, newest]), [49, 1]);
}

#[test]
fn siblings_preempt_under_a_full_parent_although_the_cluster_has_room() {
    let parent = elastic("p", 50.0).with_maximum(Amounts::percent(50.0));
    let parent = parent.with_children([elastic("a", 60.0), elastic("b", 40.0)]);
    let plan = QueuePlan {
        preemption: Some(EAGER),
        ..QueuePlan::capacity([parent, elastic("idle", 50.0)])
    };
    let (mut cluster, applications) = borrowed(plan, 50, gb(2));
    cluster.wait_seconds(600);
    assert_eq!(cluster.counts(applications), [30, 10]);
}

#[test]
fn within_a_queue_users_are_evened_out_or_priority_wins() {
    for (priority_first, expected) in [(false, [52, 48]), (true, [48, 52])] {
        let within_queues = Some(IntraQueuePreemption { priority_first, ..Default::default() });
        let mut plan = QueuePlan { maximum_priority: Priority(9), ..one_queue() };
        plan.preemption = Some(Preemption { within_queues, ..EAGER });
        plan.root.children[0].user_limits.as_mut().unwrap().minimum_percent = 50.0;
        let mut cluster = Cluster::new(plan);
        let ann = cluster.start("q", "ann", 1000, gb(1));
        cluster.settle();
        let bob = cluster.start("q", "bob", 1000, gb(1));
        cluster.set_priority(bob, Priority(5), "bob", &[]).unwrap();
        cluster.wait_seconds(3600);
        assert_eq!((cluster.counts([ann, bob]), cluster.next_deadline()), (expected, None));
    }
}

#[test]
fn fair_preempts_up_to_the_threshold_after_the_timeout() {
    let plan = fair_halves(|b| b.preemption.fair_share_timeout = Some(Duration::from_secs(60)));
    let (mut cluster, applications) = borrowed(plan, 200, gb(1));
    cluster.wait_seconds(60);
    assert_eq!(cluster.warned(), []);
    cluster.wait_seconds(16);
    assert_eq!(cluster.counts(applications), [75, 25]);
    cluster.wait_seconds(600);
    assert_eq!((cluster.kills(), cluster.next_deadline()), (25, None));
}

#[test]
fn fair_restores_a_minimum_and_without_a_timeout_nothing() {
    for (timeout, expected) in [(Some(Duration::from_secs(5)), [30, 70]), (None, [100, 0])] {
        let plan = fair_halves(|b| {
            b.share_mut("").minimum = Amounts::absolute(size(70, 0));
            b.preemption.minimum_share_timeout = timeout;
        });
        let (mut cluster, applications) = borrowed(plan, 200, gb(1));
        cluster.wait_seconds(600);
        assert_eq!(cluster.counts(applications), expected);
    }
}

#[test]
fn fair_preempts_between_the_applications_of_one_queue() {
    let plan = fair_halves(|b| {
        b.preemption.fair_share_timeout = Some(Duration::ZERO);
        b.preemption.fair_share_threshold = 1.0;
    });
    let mut cluster = Cluster::new(plan);
    let ann = cluster.start("b", "ann", 1000, gb(1));
    cluster.settle();
    let bob = cluster.start("b", "bob", 1000, gb(1));
    cluster.wait_seconds(600);
    assert_eq!(cluster.counts([ann, bob]), [50, 50]);
}
