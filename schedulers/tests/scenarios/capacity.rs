//! How the Capacity Scheduler divides a cluster among queues and users.

use spinnery_conf::queues::{
    Amount, Amounts, Calculator, Ordering, QueuePlan, QueueSpec, UserLimits,
};
use spinnery_records::{Priority, ResourceTypes, Resources};
use spinnery_schedulers::WaitKind;

use crate::cluster::*;
use crate::seeds::for_each_seed;

/// What one greedy application in each queue gets.
fn contend<const N: usize>(plan: QueuePlan, queues: [&str; N]) -> [usize; N] {
    let mut cluster = Cluster::new(plan);
    let applications = queues.map(|queue| cluster.start(queue, "ann", 200, gb(1)));
    cluster.counts(applications)
}

/// Queue `q` of 40 GB with these limits, beside an idle one.
fn with_user_limits(minimum_percent: f32, factor: f32, weights: &[(&str, f32)]) -> Cluster {
    let weights = weights.iter().map(|&(user, weight)| (user.to_owned(), weight)).collect();
    let user_limits = Some(UserLimits { minimum_percent, factor: Some(factor), weights });
    let q = QueueSpec { user_limits, ..elastic("q", 40.0) };
    Cluster::new(QueuePlan::capacity([q, elastic("idle", 60.0)]))
}

#[test]
fn percentages_multiply_down_the_tree() {
    let a = elastic("a", 40.0).with_children([elastic("a1", 25.0), elastic("a2", 75.0)]);
    let plan = QueuePlan::capacity([a, elastic("b", 60.0)]);
    assert_eq!(contend(plan, ["a1", "root.a.a2", "b"]), [10, 30, 60]);
}

#[test]
fn idle_capacity_is_lent_in_proportion_to_guarantees() {
    let plan = QueuePlan::capacity([elastic("a", 10.0), elastic("b", 30.0), elastic("c", 60.0)]);
    assert_eq!(contend(plan, ["a", "b"]), [25, 75]);
}

#[test]
fn a_maximum_is_a_percentage_of_the_parents_maximum() {
    let leaf = elastic("leaf", 100.0).with_maximum(Amounts::percent(50.0));
    let a = elastic("a", 20.0).with_maximum(Amounts::percent(50.0)).with_children([leaf]);
    assert_eq!(contend(QueuePlan::capacity([a, elastic("b", 80.0)]), ["leaf"]), [25]);
}

#[test]
fn a_maximum_loses_a_container_to_hadoops_float_arithmetic() {
    let a = elastic("a", 50.0).with_maximum(Amounts::percent(70.0));
    assert_eq!(contend(QueuePlan::capacity([a, elastic("b", 50.0)]), ["a"]), [69]);
}

#[test]
fn weights_divide_as_percentages_do() {
    let plan =
        QueuePlan::capacity([open("a", Amounts::weight(1.0)), open("b", Amounts::weight(3.0))]);
    assert_eq!(contend(plan, ["a", "b"]), [25, 75]);
}

#[test]
fn absolute_amounts_shrink_to_a_cluster_that_is_too_small() {
    let absolute = |name, gigabytes| open(name, Amounts::absolute(size(gigabytes, gigabytes)));
    let mut cluster = Cluster::new(QueuePlan::capacity([absolute("a", 40), absolute("b", 160)]));
    assert_eq!([cluster.share_of("a"), cluster.share_of("b")], [20, 80]);
    cluster.add_nodes(30, size(10, 10));
    assert_eq!([cluster.share_of("a"), cluster.share_of("b")], [40, 160]);
}

#[test]
fn mixed_modes_serve_amounts_then_percentages_then_weights() {
    let queues = [
        open("amount", Amounts::absolute(size(20, 20))),
        elastic("percent", 25.0),
        open("light", Amounts::weight(1.0)),
        open("heavy", Amounts::weight(2.0)),
    ];
    let plan = QueuePlan { legacy_queue_mode: false, ..QueuePlan::capacity(queues) };
    assert_eq!(contend(plan, ["amount", "percent", "light", "heavy"]), [20, 20, 20, 40]);
}

#[test]
fn a_queue_without_a_guarantee_gets_only_what_nobody_wants() {
    let zero = QueueSpec { maximum_applications: Some(10), ..elastic("zero", 0.0) };
    let mut cluster = Cluster::new(QueuePlan::capacity([zero, elastic("all", 100.0)]));
    let applications =
        [cluster.start("zero", "ann", 200, gb(1)), cluster.start("all", "bob", 93, gb(1))];
    assert_eq!(cluster.counts(applications), [7, 93]);
}

#[test]
fn queue_priority_decides_who_borrows() {
    let urgent = QueueSpec { priority: Priority(5), ..elastic("urgent", 20.0) };
    let mut plan = QueuePlan::capacity([elastic("a", 30.0), urgent, elastic("idle", 50.0)]);
    plan.root.ordering = Ordering::PriorityUtilization;
    assert_eq!(contend(plan, ["a", "urgent"]), [30, 70]);
}

#[test]
fn a_lone_user_overshoots_the_factor_by_one_container() {
    for (factor, expected) in [(1.0, 41), (2.0, 81), (0.5, 21)] {
        let mut cluster = with_user_limits(25.0, factor, &[]);
        let ann = cluster.start("q", "ann", 200, gb(1));
        assert_eq!(cluster.counts([ann]), [expected]);
    }
}

#[test]
fn users_who_all_ask_share_a_queue_down_to_the_minimum_percent() {
    let mut cluster = with_user_limits(25.0, 10.0, &[]);
    let applications = ["a", "b", "c", "d", "e"].map(|user| cluster.start("q", user, 200, gb(1)));
    assert_eq!(cluster.counts(applications), [26, 26, 26, 22, 0]);
}

/// One queue that has the whole of 100 GB and 100 vcores, and divides them among its users.
fn shared_by_dominant_share(minimum_percent: f32, weights: &[(&str, f32)]) -> Cluster {
    let weights = weights.iter().map(|&(user, weight)| (user.to_owned(), weight)).collect();
    let user_limits = Some(UserLimits { minimum_percent, factor: None, weights });
    let plan = QueuePlan::capacity([QueueSpec { user_limits, ..elastic("q", 100.0) }]);
    Cluster::of(QueuePlan { calculator: Calculator::Dominant, ..plan }, 1, size(100, 100))
}

#[test]
fn users_with_different_dominant_resources_fill_their_queue() {
    let mut cluster = shared_by_dominant_share(25.0, &[]);
    let ann = cluster.start("q", "ann", 200, size(4, 1));
    let bob = cluster.start("q", "bob", 200, size(1, 4));
    assert_eq!(cluster.counts([ann, bob]), [20, 20]);
}

#[test]
fn the_user_with_the_lower_dominant_share_has_headroom_and_does_not_wait_for_the_limit() {
    let mut cluster = shared_by_dominant_share(25.0, &[]);
    let ann = cluster.start("q", "ann", 10, size(4, 1));
    cluster.settle();
    let bob = cluster.start("q", "bob", 15, size(1, 4));
    cluster.settle();
    cluster.update_blacklist(ann, &["n0".to_owned()], &[]).unwrap();
    cluster.ask(ann, 1, size(4, 1));
    cluster.ask(bob, 1, size(1, 4));
    assert_eq!(cluster.waits_for(ann), Some(WaitKind::NoAcceptableNode));
    assert_eq!(cluster.waits_for(bob), Some(WaitKind::UserLimit));
    assert_eq!(cluster.headroom(ann).memory_mb(), 11 * 1024);
    assert_eq!(cluster.headroom(bob).vcores(), 0);
}

#[test]
fn sharing_never_holds_back_all_users_whatever_their_weights_and_sizes() {
    for_each_seed(200, |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        let users = &["a", "b", "c", "d", "e"][..rng.usize(2..=5)];
        let weight = |&user| (user, rng.choice([0.3, 0.5, 0.5, 1.0, 1.0, 2.0]).unwrap());
        let weights: Vec<_> = users.iter().map(weight).collect();
        let mut cluster = shared_by_dominant_share(rng.choice([1.0, 25.0]).unwrap(), &weights);
        let start = |user| cluster.start("q", user, 999, size(rng.u64(1..5), rng.u64(1..5)));
        let applications: Vec<_> = users.iter().copied().map(start).collect();
        // Each node changes which resource is the scarcer.
        for _ in 0..3 {
            let is_limited = |&id: &_| cluster.waits_for(id) == Some(WaitKind::UserLimit);
            if applications.iter().all(is_limited) {
                let by_sharing = |&id: &_| cluster.explanation(id).contains("limit-percent");
                assert!(!applications.iter().all(by_sharing));
            }
            cluster.add_nodes(1, size(rng.u64(10..200), rng.u64(10..200)));
        }
    });
}

#[test]
fn user_weights_scale_the_limit() {
    let mut cluster = with_user_limits(10.0, 10.0, &[("ann", 3.0)]);
    let applications = ["bob", "ann"].map(|user| cluster.start("q", user, 200, gb(1)));
    assert_eq!(cluster.counts(applications), [26, 74]);
}

#[test]
fn a_capped_user_goes_on_when_the_limit_rises() {
    let mut cluster = with_user_limits(100.0, 1.0, &[]);
    let ann = cluster.start("q", "ann", 200, gb(1));
    cluster.finish_containers(ann, 5);
    assert_eq!(cluster.counts([ann]), [41]);
    cluster.add_nodes(10, size(10, 10));
    assert_eq!(cluster.counts([ann]), [81]);
}

#[test]
fn fifo_serves_by_priority_and_then_by_age() {
    let mut cluster = Cluster::new(QueuePlan { maximum_priority: Priority(10), ..one_queue() });
    let applications = ["ann", "bob", "ann"].map(|user| cluster.start("q", user, 45, gb(1)));
    assert_eq!(cluster.set_priority(applications[2], Priority(99), "ann", &[]), Ok(Priority(10)));
    assert_eq!(cluster.counts(applications), [45, 10, 45]);
}

#[test]
fn fair_ordering_evens_out_memory() {
    let q =
        QueueSpec { ordering: Ordering::Fair { size_based_weight: false }, ..elastic("q", 100.0) };
    let mut cluster = Cluster::of(QueuePlan::capacity([q]), 1, size(100, 100));
    let applications =
        [cluster.start("q", "ann", 200, gb(1)), cluster.start("q", "bob", 200, gb(5))];
    assert_eq!(cluster.counts(applications), [50, 10]);
}

#[test]
fn only_the_dominant_calculator_counts_vcores() {
    for (calculator, expected) in [(Calculator::MemoryOnly, 8), (Calculator::Dominant, 2)] {
        let mut cluster = Cluster::of(QueuePlan { calculator, ..one_queue() }, 1, size(16, 4));
        let ann = cluster.start("q", "ann", 20, size(2, 2));
        assert_eq!(cluster.counts([ann]), [expected]);
    }
}

#[test]
fn a_sites_own_resource_is_counted_and_limited() {
    let mut types = ResourceTypes::default();
    let gpu = types.declare("yarn.io/gpu", "").unwrap();
    let with_gpus = |resources: Resources, gpus| with(resources, |resources| resources[gpu] = gpus);
    let maximum = with(Amounts::percent(100.0), |maximum| maximum.0[gpu] = Amount::Absolute(3));
    let plan = QueuePlan::capacity([elastic("a", 50.0).with_maximum(maximum), elastic("b", 50.0)]);
    let mut cluster = Cluster::empty(QueuePlan { calculator: Calculator::Dominant, ..plan }, types);
    cluster.add_nodes(8, size(10, 10));
    cluster.add_nodes(2, with_gpus(size(10, 10), 4));
    let ann = cluster.start("a", "ann", 20, with_gpus(gb(1), 1));
    assert_eq!(cluster.hosts(ann), ["n8", "n9", "n8"]);
}

#[test]
fn headroom_is_the_least_that_user_queue_and_cluster_leave() {
    let mut cluster = with_user_limits(100.0, 1.0, &[]);
    let ann = cluster.start("q", "ann", 15, gb(1));
    cluster.settle();
    assert_eq!(cluster.headroom(ann), gb(25));
    cluster.start("idle", "bob", 80, gb(1));
    cluster.settle();
    assert_eq!(cluster.headroom(ann), size(5, 5));
}

#[test]
fn the_fifo_scheduler_has_one_queue_and_no_limits() {
    let mut cluster = Cluster::new(QueuePlan::fifo());
    let applications = ["default", "anything"].map(|queue| cluster.start(queue, "ann", 70, gb(1)));
    assert_eq!(cluster.counts(applications), [70, 30]);
}
