//! The counts of evictions, and an application's back-off from a node that keeps evicting.

use std::time::Duration;

use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ApplicationId, Tier};
use spinnery_schedulers::WaitKind;

use super::prod_and_batch;
use crate::cluster::*;

/// Has a node evict one of an application's containers, and returns how many it then has there.
fn evict(cluster: &mut Cluster, id: ApplicationId, number: usize) -> usize {
    let victim = cluster.held_by(id).into_iter().rfind(|grant| grant.node == node(number));
    cluster.count_eviction(victim.as_ref().unwrap().id);
    cluster.release(victim.unwrap().id);
    count_on(cluster, id, number)
}

fn count_on(cluster: &mut Cluster, id: ApplicationId, number: usize) -> usize {
    cluster.held_by(id).iter().filter(|grant| grant.node == node(number)).count()
}

fn busy(plan: QueuePlan, nodes: usize) -> (Cluster, ApplicationId) {
    let mut cluster = Cluster::tiered(plan, nodes);
    let batch = cluster.start("batch", "bob", 1000, gb(1));
    (cluster, batch)
}

#[test]
fn after_three_evictions_an_application_stays_off_the_node_for_five_minutes() {
    let (mut cluster, batch) = busy(prod_and_batch(Tier::BestEffort), 2);
    cluster.wait_seconds(10);
    assert_eq!([(); 3].map(|()| evict(&mut cluster, batch, 1)), [10, 10, 9]);
    cluster.wait_seconds(100);
    assert_eq!(cluster.waits_for(batch), Some(WaitKind::EvictionBackoff));
    assert_eq!(
        cluster.explanation(batch),
        "Node n1:8041 has room for <memory:1024, vCores:1> in the lower tier, but has evicted 3 or \
         more of the application's containers. The application stays off it for another 200 s. \
         The setting is spinnery.scheduler.eviction-backoff."
    );
    let counts = cluster.queue_report("root", "").unwrap().counts;
    assert_eq!((counts.evicted, counts.evicted_resources), (3, size(3, 3)));
    assert_eq!((counts.evicted_millis, counts.preempted), (gb(1).times(10_000), 0));
    assert_eq!(cluster.node_usage(&node(1)).unwrap().evicted, 3);
    assert_eq!(cluster.application_usage(batch).unwrap().evicted, 3);

    cluster.wait_seconds(199);
    assert_eq!(count_on(&mut cluster, batch, 1), 9);
    cluster.wait_seconds(1);
    assert_eq!(count_on(&mut cluster, batch, 1), 10);
    assert_eq!(cluster.next_deadline(), None);
}

#[test]
fn others_use_the_node_meanwhile_and_so_do_its_own_guaranteed_containers() {
    let (mut cluster, batch) = busy(prod_and_batch(Tier::BestEffort), 2);
    assert_eq!([(); 4].map(|()| evict(&mut cluster, batch, 1)), [10, 10, 9, 8]);
    let other = cluster.start("batch", "cy", 5, gb(1));
    assert_eq!(cluster.hosts(other), ["n1", "n1"]);
    cluster.move_application(batch, "prod").unwrap();
    assert_eq!(cluster.classes(batch), [20, 0, 0]);
    cluster.remove_application(batch);
    cluster.wait_seconds(10);
    assert_eq!(cluster.next_deadline(), None);
}

#[test]
fn evictions_that_are_far_apart_or_a_back_off_of_zero_keep_nobody_off() {
    let off = QueuePlan { eviction_backoff: Duration::ZERO, ..prod_and_batch(Tier::BestEffort) };
    for (plan, seconds) in [(prod_and_batch(Tier::BestEffort), 300), (off, 0)] {
        let (mut cluster, batch) = busy(plan, 2);
        for _ in 0..5 {
            assert_eq!(evict(&mut cluster, batch, 1), 10);
            cluster.wait_seconds(seconds);
        }
    }
}

#[test]
fn an_application_backs_off_at_most_half_of_the_nodes() {
    for (nodes, expected) in [(1, 10), (2, 19), (5, 48)] {
        let (mut cluster, batch) = busy(prod_and_batch(Tier::BestEffort), nodes);
        for number in (0..nodes).flat_map(|number| [number; 3]) {
            evict(&mut cluster, batch, number);
        }
        assert_eq!(cluster.counts([batch]), [expected]);
    }
}
