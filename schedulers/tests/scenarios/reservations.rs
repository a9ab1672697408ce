//! Reservations, which keep large containers from starving behind small ones.

use std::collections::BTreeSet;

use spinnery_conf::queues::{Amounts, QueuePlan, QueueSpec};
use spinnery_records::{ApplicationId, Ask, Resources};
use spinnery_schedulers::WaitKind;

use crate::cluster::*;
use crate::seeds::{are_seeds_default, for_each_seed};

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
fn without_reservations_a_large_container_starves() {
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
    let first = cluster.start("q", "ann", 3, gb(8));
    let second = cluster.start("q", "bob", 9, gb(1));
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
        let first = cluster.start(queue, "ann", 1, gb(8));
        let second = cluster.start(queue, "bob", 3, gb(1));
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
    let _ = cluster.start("small", "ann", 1, gb(1));
    let large = cluster.start("large", "bob", 20, gb(8));
    assert_eq!(cluster.counts([large]), [10]);
    assert_eq!(cluster.cluster_usage().reserved, Resources::ZERO);
}

#[test]
fn large_requests_leave_most_of_an_idle_cluster_to_small_ones() {
    let plan = || with(one_queue(), |plan| plan.allocation.maximum = size(64, 4));
    for (large_jobs, reserved) in [(1, 1), (20, 10)] {
        let mut cluster = Cluster::of(plan(), 20, size(64, 32));
        let spread = cluster.start("q", "ann", 20, gb(2));
        assert_eq!(BTreeSet::from_iter(cluster.hosts(spread)).len(), 20);
        for _ in 0..large_jobs {
            cluster.start("q", "bob", 20, gb(63));
        }
        cluster.settle();
        let small = cluster.start("q", "cy", 20, gb(1));
        assert_eq!(cluster.counts([small]), [20]);
        assert_eq!(cluster.cluster_usage().reserved_containers, reserved);
    }
}

/// An application whose ApplicationMaster runs, and asks for `count` containers.
fn start_job(cluster: &mut Cluster, queue: &str, am: u64, count: u32, task: u64) -> ApplicationId {
    let id = cluster.start_with_am(queue, "ann", gb(am));
    cluster.settle();
    cluster.ask(id, count, gb(task));
    cluster.settle();
    id
}

fn end_workers(cluster: &mut Cluster, id: ApplicationId) -> usize {
    let workers: Vec<_> = cluster.containers(id).filter(|grant| !grant.is_am).collect();
    for worker in &workers {
        cluster.release(worker.id);
        cluster.settle();
    }
    workers.len()
}

#[test]
fn no_room_is_kept_for_a_container_that_needs_application_masters_to_end() {
    let fair = |name| QueueSpec { am_fraction: None, ..QueueSpec::fair(name, 1.0) };
    // A queue's maximum is as much in the way as a node's size.
    let capped = elastic("parent", 10.0)
        .with_maximum(Amounts::percent(10.0))
        .with_children([elastic("small", 50.0), elastic("large", 50.0)]);
    let cases = [
        (two_queues(), 1),
        (QueuePlan::fair([fair("small"), fair("large")]), 1),
        (QueuePlan::capacity([capped, elastic("other", 90.0)]), 10),
    ];
    for (plan, nodes) in cases {
        let mut cluster = Cluster::of(plan, nodes, size(8, 8));
        let small = start_job(&mut cluster, "small", 3, 50, 1);
        let large = cluster.start_with_am("large", "ann", gb(1));
        let mut ended = end_workers(&mut cluster, small);
        cluster.ask(large, 1, gb(5));
        for _ in 0..50 {
            ended += end_workers(&mut cluster, small);
        }
        assert_eq!(ended, 50);
        cluster.remove_application(small);
        assert_eq!(cluster.counts([large]), [2]);
    }
}

#[test]
fn no_room_is_kept_for_growth_that_needs_the_growing_container_to_end() {
    let mut cluster = Cluster::of(one_queue(), 1, size(8, 8));
    let job = start_job(&mut cluster, "q", 2, 1, 4);
    let worker = cluster.containers(job).find(|grant| !grant.is_am).unwrap().id;
    cluster.resize(worker, gb(8)).unwrap();
    cluster.settle();
    cluster.ask(job, 2, gb(1));
    assert_eq!(cluster.counts([job]), [4]);
}

/// Three nodes of 8 GB, on each of which another application has a container of this size.
fn partly_taken(taken_gb: [u64; 3]) -> (Cluster, [ApplicationId; 3]) {
    let plan = with(one_queue(), |plan| plan.reservations.node_fraction = 1.0);
    let mut cluster = Cluster::of(plan, 3, size(8, 8));
    let holders = [0, 1, 2].map(|number| {
        let id = cluster.start("q", "bob", 0, gb(1));
        let asks = only_on(&[&format!("n{number}")], 1, taken_gb[number], false);
        cluster.set_asks(id, asks).unwrap();
        assert_eq!(cluster.hosts(id), [format!("n{number}")]);
        id
    });
    (cluster, holders)
}

fn only_on(hosts: &[&str], count: u32, gigabytes: u64, relaxes: bool) -> Vec<Ask> {
    let named = hosts.iter().map(|host| ask_at(host, 1, true));
    let wider = ["/r0", "/r1", "*"].map(|location| ask_at(location, count, relaxes));
    named.chain(wider).map(|ask| Ask { size: gb(gigabytes), ..ask }).collect()
}

#[test]
fn a_reservation_still_moves_anywhere_after_its_request_got_one_of_its_hosts() {
    let (mut cluster, [on_n0, _, _]) = partly_taken([8, 4, 4]);
    // These are too small for it, but leave the queue room under its maximum.
    cluster.add_nodes(4, size(4, 4));
    let ann = cluster.start("q", "ann", 0, gb(1));
    cluster.set_asks(ann, only_on(&["n0", "n1"], 2, 8, true)).unwrap();
    cluster.wait_seconds(10);
    assert_eq!(cluster.application_usage(ann).unwrap().reserved, gb(8).times(2));
    cluster.remove_application(on_n0);
    assert_eq!(cluster.hosts(ann), ["n0"]);
    cluster.add_nodes(1, size(8, 8));
    assert_eq!(cluster.hosts(ann), ["n0", "n7"]);
}

#[test]
fn a_reservation_moves_to_an_idle_node_that_its_request_comes_to_allow() {
    for is_blacklisted in [true, false] {
        let (mut cluster, [_, _, on_n2]) = partly_taken([4, 8, 8]);
        cluster.remove_application(on_n2);
        let ann = cluster.start("q", "ann", 0, gb(1));
        if is_blacklisted {
            cluster.update_blacklist(ann, &["n2".to_owned()], &[]).unwrap();
        }
        cluster.set_asks(ann, only_on(&["n0"], 1, 8, is_blacklisted)).unwrap();
        cluster.wait_seconds(10);
        assert_eq!(cluster.waits_for(ann), Some(WaitKind::Reserved));
        match is_blacklisted {
            true => cluster.update_blacklist(ann, &[], &["n2".to_owned()]).unwrap(),
            false => cluster.set_asks(ann, only_on(&["n0", "n2"], 1, 8, false)).unwrap(),
        }
        assert_eq!(cluster.hosts(ann), ["n2"], "blacklisted: {is_blacklisted}");
    }
}

#[test]
fn application_masters_that_leave_no_room_are_called_a_deadlock_only_while_all_of_them_wait() {
    let mut cluster = Cluster::of(one_queue(), 1, size(8, 8));
    let first = start_job(&mut cluster, "q", 3, 0, 3);
    let second = start_job(&mut cluster, "q", 3, 1, 3);
    assert_eq!(cluster.waits_for(second), Some(WaitKind::NoRoom));
    cluster.ask(first, 1, gb(3));
    assert_eq!(cluster.waits_for(second), Some(WaitKind::Deadlock));
    let why = cluster.explanation(first);
    assert!(why.contains("2 of them hold <memory:6144"), "{why}");
    assert!(why.ends_with("root.q.maximum-am-resource-percent."), "{why}");
    cluster.remove_application(first);
    assert_eq!(cluster.counts([second]), [2]);
}

#[test]
fn on_small_clusters_every_job_ends_or_reports_a_deadlock() {
    let mut finished = 0;
    let mut deadlocked = 0;
    for_each_seed(300, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let fair = |name| QueueSpec { am_fraction: None, ..QueueSpec::fair(name, 1.0) };
        let plan = match random.bool() {
            true => two_queues(),
            false => QueuePlan::fair([fair("small"), fair("large")]),
        };
        let mut cluster = Cluster::of(plan, random.usize(1..=3), size(8, 8));
        // Each job's tasks that are yet to be asked for, and yet to end.
        let mut jobs = Vec::new();
        for _ in 0..random.usize(2..6) {
            let am = random.u64(1..=3);
            let queue = random.choice(["small", "large"]).unwrap();
            let id = cluster.start_with_am(queue, "ann", gb(am));
            let count = random.u32(1..20);
            jobs.push((id, Some((count, gb(random.u64(1..=8 - am)))), count as usize));
        }
        let mut has_progressed = true;
        while std::mem::take(&mut has_progressed) {
            for (id, unasked, running) in &mut jobs {
                if !cluster.held_by(*id).is_empty()
                    && let Some((count, size)) = unasked.take()
                {
                    cluster.ask(*id, count, size);
                    cluster.settle();
                    has_progressed = true;
                }
                let ended = end_workers(&mut cluster, *id);
                *running -= ended;
                has_progressed |= ended > 0;
            }
            for (id, ..) in jobs.extract_if(.., |&mut (.., running)| running == 0) {
                cluster.remove_application(id);
                finished += 1;
            }
        }
        for (id, ..) in jobs {
            assert_eq!(
                cluster.waits_for(id),
                Some(WaitKind::Deadlock),
                "{}",
                cluster.explanation(id)
            );
            assert_eq!(cluster.cluster_usage().reserved_containers, 0);
            deadlocked += 1;
        }
    });
    if are_seeds_default() {
        assert!(finished > 500 && deadlocked > 0, "{finished} ended, {deadlocked} did not");
    }
}
