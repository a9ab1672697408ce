//! The rules of `spinnery.scheduler.node-choice`: which of the equally close nodes a container gets.

use std::collections::BTreeSet;

use spinnery_conf::queues::NodeChoiceRule::{self, Adaptive, Packed, Roomiest};
use spinnery_conf::queues::{Amounts, Calculator, LocalityDelay, Ordering, Qknober, QueuePlan};
use spinnery_records::{ApplicationId, Ask, ResourceTypes, Resources};

use crate::cluster::*;
use crate::seeds::for_each_seed;

const CALCULATORS: [Calculator; 2] = [Calculator::MemoryOnly, Calculator::Dominant];

/// One queue that allows containers of 8 GB and 8 vcores, and in which nothing waits for locality
/// or reserves a node.
fn plan(node_choice: NodeChoiceRule, calculator: Calculator) -> QueuePlan {
    let mut plan = QueuePlan { node_choice, calculator, ..one_queue() };
    plan.locality = LocalityDelay::Off;
    plan.allocation.maximum[Resources::VCORES] = 8;
    plan.reservations.node_fraction = 0.0;
    plan
}

/// Starts a job, and returns the hosts of its containers.
fn place(cluster: &mut Cluster, count: u32, size: Resources) -> Vec<String> {
    let id = cluster.start("q", "ann", count, size);
    cluster.hosts(id)
}

/// Runs a container on one node.
fn occupy(cluster: &mut Cluster, host: &str, size: Resources) -> ApplicationId {
    let id = cluster.start("q", "bob", 0, size);
    let asks = [ask_at(host, 1, true), ask_at("*", 1, false)];
    cluster.set_asks(id, asks.map(|ask| Ask { size, ..ask }).into()).unwrap();
    assert_eq!(cluster.hosts(id), [host]);
    id
}

/// Runs one container to its end, which shows the scheduler that this size is asked for.
fn run_once(cluster: &mut Cluster, size: Resources) {
    let id = cluster.start("q", "bob", 1, size);
    cluster.finish_containers(id, 1);
}

fn distinct(hosts: &[String]) -> usize {
    BTreeSet::from_iter(hosts).len()
}

#[test]
fn packing_keeps_room_for_large_containers_where_the_roomiest_node_does_not() {
    for calculator in CALCULATORS {
        for (rule, large) in [(Roomiest, 0), (Packed, 5), (Adaptive, 5)] {
            let mut cluster = Cluster::of(plan(rule, calculator), 10, size(10, 10));
            run_once(&mut cluster, size(8, 8));
            for _ in 0..4 {
                assert_eq!(place(&mut cluster, 10, gb(1)).len(), 10);
            }
            assert_eq!(place(&mut cluster, 5, size(8, 8)).len(), large, "{rule:?}, {calculator:?}");
        }
    }
}

#[test]
fn packing_strands_no_memory_beside_used_up_vcores() {
    for (rule, placed) in [(Roomiest, 4), (Packed, 8)] {
        let mut cluster = Cluster::of(plan(rule, Calculator::Dominant), 1, size(4, 8));
        cluster.add_nodes(1, size(16, 4));
        let needs_memory = cluster.start("q", "ann", 4, size(4, 1));
        let needs_vcores = cluster.start("q", "ann", 4, size(1, 2));
        let counts = cluster.counts([needs_memory, needs_vcores]);
        assert_eq!(counts.iter().sum::<usize>(), placed, "{rule:?}");
    }
}

#[test]
fn with_memory_alone_packed_is_best_fit() {
    for_each_seed(20, |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::of(plan(Packed, Calculator::MemoryOnly), 0, Resources::ZERO);
        let mut free = Vec::from_iter((0..30).map(|_| random.u64(8..40)));
        free.iter().for_each(|&gigabytes| cluster.add_nodes(1, size(gigabytes, 4)));
        for _ in 0..40 {
            let asked = random.u64(1..=8);
            let tightest = free.iter().copied().filter(|&room| room >= asked).min();
            let host = place(&mut cluster, 1, gb(asked)).remove(0);
            let chosen = &mut free[host[1..].parse::<usize>().unwrap()];
            assert_eq!(Some(*chosen), tightest);
            *chosen -= asked;
        }
    });
}

#[test]
fn packed_fills_nodes_also_when_one_resource_is_in_surplus() {
    let mut cluster = Cluster::of(plan(Packed, Calculator::Dominant), 10, size(64, 8));
    let mut hosts = place(&mut cluster, 4, size(3, 1));
    hosts.extend(place(&mut cluster, 12, size(1, 1)));
    assert_eq!(distinct(&hosts), 2);
}

#[test]
fn packed_fills_one_node_after_another_with_a_job_of_any_proportion() {
    for memory_mb in (1..=8).map(|gigabytes| gigabytes * 1024) {
        let mut cluster = Cluster::of(plan(Packed, Calculator::Dominant), 10, size(32, 8));
        let hosts = place(&mut cluster, 20, Resources::new(memory_mb, 1));
        let on_each_node = (32 * 1024 / memory_mb).min(8) as usize;
        assert_eq!(distinct(&hosts), hosts.len().div_ceil(on_each_node), "{memory_mb} MB");
    }
}

#[test]
fn by_default_a_job_that_runs_alone_is_spread_evenly_however_large_it_is() {
    for calculator in CALCULATORS {
        let [roomiest, default] = [Roomiest, NodeChoiceRule::default()].map(|rule| {
            place(&mut Cluster::of(plan(rule, calculator), 10, size(10, 10)), 70, gb(1))
        });
        assert_eq!(default, roomiest);
        assert!(default.chunks(10).all(|round| distinct(round) == 10));
    }
}

#[test]
fn adaptive_spreads_on_a_busy_cluster_while_nodes_keep_room_for_the_largest_container() {
    for calculator in CALCULATORS {
        let mut cluster = Cluster::of(plan(Adaptive, calculator), 4, size(20, 20));
        run_once(&mut cluster, size(8, 8));
        place(&mut cluster, 40, gb(1));
        assert_eq!(distinct(&place(&mut cluster, 4, gb(1))), 4);
        assert_eq!(distinct(&place(&mut cluster, 4, gb(1))), 4);
        assert_eq!(distinct(&place(&mut cluster, 8, gb(1))), 1);
        assert_eq!(place(&mut cluster, 3, size(8, 8)).len(), 3);
    }
}

#[test]
fn with_memory_alone_the_default_spreads_small_containers_although_a_whole_node_is_allowed() {
    let plan = plan(NodeChoiceRule::default(), Calculator::MemoryOnly);
    let mut cluster = Cluster::of(plan, 10, size(8, 8));
    for _ in 0..7 {
        assert_eq!(distinct(&place(&mut cluster, 10, gb(1))), 10);
    }
}

#[test]
fn adaptive_keeps_room_for_a_size_until_the_day_after_it_was_asked_for() {
    let mut cluster = Cluster::of(plan(Adaptive, Calculator::MemoryOnly), 10, size(8, 8));
    run_once(&mut cluster, gb(8));
    place(&mut cluster, 20, gb(1));
    for nodes in [1, 1, 6] {
        assert_eq!(distinct(&place(&mut cluster, 6, gb(1))), nodes);
        cluster.wait_seconds(24 * 60 * 60);
    }
}

#[test]
fn locality_comes_first_and_the_rule_chooses_among_the_closest() {
    let mut cluster = Cluster::of(plan(Packed, Calculator::Dominant), 40, size(10, 10));
    occupy(&mut cluster, "n1", size(8, 8));
    occupy(&mut cluster, "n4", size(2, 2));
    occupy(&mut cluster, "n36", size(5, 5));
    let mut near = |locations: &[&str]| {
        let id = cluster.start("q", "ann", 0, gb(1));
        let asks = locations.iter().map(|location| ask_at(location, 1, true));
        cluster.set_asks(id, asks.collect()).unwrap();
        cluster.hosts(id)
    };
    assert_eq!(near(&["n2", "n4", "n6", "/r0", "*"]), ["n4"]);
    assert_eq!(near(&["/r0", "*"]), ["n36"]);
    assert_eq!(near(&["*"]), ["n1"]);
}

#[test]
fn packing_passes_over_blacklisted_nodes_and_other_partitions() {
    for calculator in CALCULATORS {
        let mut plan = QueuePlan { labels_enabled: true, ..plan(Packed, calculator) };
        plan.root.children[0].share_mut("ssd").capacity = Amounts::percent(100.0);
        let mut cluster = Cluster::of(plan, 6, size(10, 10));
        for (host, used) in [("n1", 8), ("n2", 7), ("n3", 6), ("n4", 5)] {
            occupy(&mut cluster, host, size(used, used));
        }
        cluster.add_labels(&[("ssd".to_owned(), true)]).unwrap();
        for host in ["n0", "n1"] {
            cluster.set_node_label(host, None, "ssd").unwrap();
        }

        let unlabelled = cluster.start("q", "ann", 1, gb(1));
        cluster.update_blacklist(unlabelled, &["n2".to_owned()], &[]).unwrap();
        assert_eq!(cluster.hosts(unlabelled), ["n3"]);

        let labelled = cluster.start("q", "ann", 0, gb(1));
        let ask = Ask { partition: Some("ssd".into()), ..ask_at("*", 3, true) };
        cluster.set_asks(labelled, vec![ask]).unwrap();
        assert_eq!(cluster.hosts(labelled), ["n1", "n1", "n0"]);
    }
}

#[test]
fn packing_leaves_nodes_with_gpus_to_the_containers_that_need_them() {
    let mut types = ResourceTypes::default();
    let gpu = types.declare("yarn.io/gpu", "").unwrap();
    let with_gpus = |resources, count| with(resources, |own: &mut Resources| own[gpu] = count);
    let mut cluster = Cluster::empty(plan(Packed, Calculator::Dominant), types);
    // Each is a group of the index, and all come before that of the nodes without GPUs.
    for vcores in 8..38 {
        cluster.add_nodes(1, with_gpus(size(vcores, vcores), 4));
    }
    cluster.add_nodes(2, size(40, 40));

    let hosts = place(&mut cluster, 80, gb(1));
    assert_eq!(BTreeSet::from_iter(hosts), ["n30", "n31"].map(String::from).into());
    assert_eq!(distinct(&place(&mut cluster, 4, with_gpus(gb(1), 1))), 1);
    assert_eq!(place(&mut cluster, 29, with_gpus(size(8, 8), 4)).len(), 29);
}

#[test]
fn a_policy_that_packs_follows_packed() {
    for (rule, nodes) in [(Adaptive, 10), (Packed, 1)] {
        let mut plan = plan(rule, Calculator::Dominant);
        plan.root.children[0].ordering = Ordering::Qknober(Qknober::default());
        let mut cluster = Cluster::new(plan);
        assert_eq!(distinct(&place(&mut cluster, 10, gb(1))), nodes);
    }
}

#[test]
fn a_refresh_changes_the_rule() {
    let mut cluster = Cluster::new(plan(Roomiest, Calculator::MemoryOnly));
    assert_eq!(distinct(&place(&mut cluster, 5, gb(1))), 5);
    cluster.refresh(plan(Packed, Calculator::MemoryOnly)).unwrap();
    assert_eq!(distinct(&place(&mut cluster, 5, gb(1))), 1);
}
