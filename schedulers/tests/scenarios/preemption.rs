//! Preemption for starved requests, between queues and within them.

use std::collections::BTreeSet;
use std::time::Duration;

use spinnery_conf::queues::{Amounts, IntraQueuePreemption, Preemption, QueuePlan, QueueSpec};
use spinnery_records::{ApplicationId, Priority, Resources};
use spinnery_schedulers::{Decision, WaitKind};

use crate::cluster::*;
use crate::seeds::{are_seeds_default, for_each_seed};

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
fn preemption_stops_at_the_dead_zone_or_else_at_the_guarantee() {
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
fn ams_go_last() {
    let mut cluster = Cluster::new(halves(EAGER));
    let ann = cluster.start("a", "ann", 99, gb(1));
    let newest = cluster.start_with_am("a", "cy", gb(1));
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

/// Makes one call of `schedule`, and says whether it has left work for the next.
fn schedule_once(cluster: &mut Cluster) -> bool {
    let now = cluster.now;
    let mut decisions = Vec::new();
    cluster.schedule(now, &mut decisions);
    for decision in &decisions {
        if let Decision::Kill(victim) = decision {
            cluster.release(*victim).unwrap();
        }
    }
    cluster.log.append(&mut decisions);
    cluster.next_deadline().is_some_and(|at| at <= now)
}

/// Ann holds all 4,000 GB, and Bob asks for more than his half.
fn large_and_borrowed() -> (Cluster, [ApplicationId; 2]) {
    let mut cluster = Cluster::of(halves(EAGER), 400, size(10, 10));
    let ann = cluster.start("a", "ann", 4000, gb(1));
    cluster.settle();
    let bob = cluster.start("b", "bob", 3000, gb(1));
    cluster.settle();
    (cluster, [ann, bob])
}

#[test]
fn a_round_in_many_slices_takes_exactly_what_is_owed_while_its_victims_end() {
    let (mut cluster, [ann, bob]) = large_and_borrowed();
    cluster.now = cluster.now + EAGER.interval;
    let mut slices = 0;
    while schedule_once(&mut cluster) {
        slices += 1;
        for victim in cluster.warned().into_iter().rev().take(10) {
            cluster.release(victim);
        }
    }
    assert!(slices > 3, "{slices}");
    assert_eq!(cluster.warned().len(), 2000);
    cluster.wait_seconds(30);
    assert_eq!(cluster.counts([ann, bob]), [2000, 2000]);
    assert_eq!(cluster.warned().len(), 2000);
    assert!(!cluster.log.iter().any(|decision| matches!(decision, Decision::Withdraw(_))));
}

#[test]
fn a_refresh_that_turns_preemption_off_stops_a_round_that_is_killing() {
    let (mut cluster, _) = large_and_borrowed();
    cluster.wait(EAGER.interval);
    cluster.now = cluster.now + EAGER.wait_before_kill;
    assert!(schedule_once(&mut cluster));
    let kills = cluster.kills();
    assert!((1..2000).contains(&kills), "{kills}");
    cluster.refresh(QueuePlan { preemption: None, ..halves(EAGER) }).unwrap();
    cluster.wait_seconds(30);
    let withdrawn = cluster.log.iter().filter(|decision| matches!(decision, Decision::Withdraw(_)));
    assert_eq!((cluster.kills(), withdrawn.count()), (kills, 2000 - kills));
}

#[test]
fn anything_may_change_between_the_slices_of_a_round() {
    for_each_seed(4, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let timeout = Some(Duration::from_secs(1));
        let fair = fair_halves(|b| b.preemption.fair_share_timeout = timeout);
        let within = Preemption { within_queues: Some(IntraQueuePreemption::default()), ..EAGER };
        let plan = if seed % 2 == 0 { halves(within) } else { fair };
        let mut cluster = Cluster::of(plan.clone(), 300, size(20, 20));
        let mut ids = Vec::new();
        for queue in ["a", "b"] {
            ids.extend((0..20).map(|user| cluster.start(queue, &format!("u{user}"), 300, gb(1))));
            cluster.settle();
        }
        let mut changes_in_rounds = 0;
        let mut shrunken = BTreeSet::new();
        for _ in 0..150 {
            if schedule_once(&mut cluster) {
                changes_in_rounds += 1;
            } else {
                cluster.now = cluster.now + Duration::from_secs(8);
            }
            let index = rng.usize(..ids.len());
            let host = rng.usize(..300);
            let queue = rng.choice(["a", "b"]).unwrap();
            match rng.u8(..40) {
                0..10 => {
                    cluster.remove_application(ids[index]);
                    ids[index] = cluster.start(queue, &format!("u{host}"), 300, gb(rng.u64(1..4)));
                }
                10..20 => cluster.ask(ids[index], rng.u32(..3) * 100, gb(rng.u64(1..4))),
                20..26 => drop(cluster.remove_node(&node(host))),
                26..30 => cluster.add_node(node(host), "/r0", size(20, 20)),
                30..32 => cluster.drain_node(&node(host)),
                32..34 => {
                    let deadline = cluster.now + Duration::from_secs(1);
                    cluster.resize_node(&node(host), size(10, 10), Some(deadline));
                    shrunken.insert(node(host));
                }
                34..39 => drop(cluster.move_application(ids[index], queue)),
                _ => cluster.refresh(plan.clone()).unwrap(),
            }
        }
        cluster.wait_seconds(1);
        if are_seeds_default() {
            assert!(changes_in_rounds > 10 && cluster.kills() > 0, "{changes_in_rounds}");
        }
        cluster.standing_warnings();
        // A node's deadline may pass before the first call that could warn of it.
        let mut may_be_killed: BTreeSet<_> = cluster.warned().into_iter().collect();
        for decision in &cluster.log {
            match decision {
                Decision::Grant(grant) if shrunken.contains(&grant.node) => {
                    may_be_killed.insert(grant.id);
                }
                Decision::Kill(id) => assert!(may_be_killed.contains(id), "{id} had no warning"),
                _ => {}
            }
        }
    });
}

/// Only the oldest containers, which are tried last, are on a node that suits the last request.
#[test]
fn a_request_behind_many_unplaceable_ones_has_its_search_in_a_later_round() {
    let mut plan = halves(EAGER);
    plan.allocation.maximum = size(100, 100);
    plan.reservations.node_fraction = 0.0;
    let mut cluster = Cluster::of(plan, 1, size(20, 20));
    cluster.start("a", "ann", 4020, gb(1));
    cluster.settle();
    cluster.add_nodes(400, size(10, 10));
    cluster.settle();
    for user in 0..40 {
        cluster.start("b", &format!("u{user}"), 1, gb(21));
    }
    let bob = cluster.start("b", "bob", 1, gb(20));
    cluster.wait(EAGER.interval);
    assert_eq!(cluster.warned(), []);
    cluster.wait_seconds(30);
    assert_eq!(cluster.hosts(bob), ["n0"]);
}

#[test]
fn a_reservation_that_a_queues_maximum_held_back_is_served_once_the_queue_has_room() {
    let parent = with(elastic("p", 50.0), |parent| {
        parent.children = vec![elastic("a", 50.0), elastic("b", 50.0)];
        parent.shares.get_mut("").unwrap().maximum = Amounts::percent(50.0);
    });
    let queues = [parent, elastic("other", 50.0)];
    let plan = QueuePlan { preemption: Some(EAGER), ..QueuePlan::capacity(queues) };
    let mut cluster = Cluster::of(plan, 4, size(2, 2));
    cluster.add_nodes(1, size(8, 8));
    let large = cluster.start("b", "bob", 1, gb(4));
    cluster.settle();
    let small = cluster.start("b", "bob", 0, gb(2));
    let asks = [0, 1].map(|number| ask_at(&node(number).host, 1, true));
    let asks = asks.into_iter().chain([ask_at("/r0", 1, false), ask_at("/r1", 1, false)]);
    let asks = asks.chain([ask_at("*", 2, false)]).map(|ask| with(ask, |ask| ask.size = gb(2)));
    cluster.set_asks(small, asks.collect()).unwrap();
    assert_eq!(cluster.counts([large, small]), [1, 2]);

    let ann = cluster.start("a", "ann", 1, gb(4));
    cluster.wait_seconds(4);
    assert_eq!(cluster.counts([ann]), [0]);
    cluster.finish_containers(small, 2);
    cluster.wait_seconds(4);
    assert_eq!((cluster.counts([ann, large]), cluster.kills()), ([1, 1], 0));
}
