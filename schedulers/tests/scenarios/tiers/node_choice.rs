//! The lower tier follows `spinnery.scheduler.node-choice`, by its own room and its own load.

use std::collections::BTreeMap;

use spinnery_conf::queues::NodeChoiceRule::{self, Adaptive, Packed, Roomiest};
use spinnery_conf::queues::QueuePlan;
use spinnery_records::Tier;

use super::prod_and_batch;
use crate::cluster::*;

#[test]
fn packing_keeps_reclaimed_room_for_large_best_effort_containers() {
    for (node_choice, large) in [(Roomiest, 0), (Packed, 5), (Adaptive, 5)] {
        let plan = QueuePlan { node_choice, ..prod_and_batch(Tier::BestEffort) };
        let mut cluster = Cluster::tiered(plan, 10);
        let prod = cluster.start("prod", "ann", 20, gb(5));
        assert_eq!(cluster.counts([prod]), [20]);
        cluster.report_slack(5);
        let earlier = cluster.start("batch", "bob", 1, gb(4));
        cluster.finish_containers(earlier, 1);
        for _ in 0..2 {
            let small = cluster.start("batch", "bob", 10, gb(1));
            assert_eq!(cluster.counts([small]), [10]);
        }
        let id = cluster.start("batch", "bob", 5, gb(4));
        assert_eq!(cluster.counts([id]), [large], "{node_choice:?}");
    }
}

#[test]
fn on_a_mostly_empty_cluster_guaranteed_growth_does_not_land_on_what_the_lower_tier_has_filled() {
    for node_choice in NodeChoiceRule::ALL {
        for (count, gigabytes) in [(7, 1), (2, 4), (1, 6)] {
            let [alone, beside_batch] =
                [0, count].map(|batch| grow_both_tiers(node_choice, count, batch, gigabytes));
            assert_eq!(alone, beside_batch, "{node_choice:?}, {gigabytes} GB");
        }
    }
}

/// Starts jobs of both tiers in turn on a cluster that is 30% full, and checks that no node is given
/// more than it has. Returns the hosts of the guaranteed containers.
fn grow_both_tiers(
    node_choice: NodeChoiceRule,
    prod_count: u32,
    batch_count: u32,
    gigabytes: u64,
) -> Vec<String> {
    let plan = QueuePlan { node_choice, ..prod_and_batch(Tier::BestEffort) };
    let mut cluster = Cluster::tiered(plan, 40);
    let round = [("batch", batch_count, gigabytes), ("prod", prod_count, gigabytes)];
    let mut granted = BTreeMap::<String, u64>::new();
    let mut guaranteed_hosts = Vec::new();
    for (queue, count, gigabytes) in [("prod", 120, 1)].into_iter().chain(round.repeat(4)) {
        let id = cluster.start(queue, "ann", count, gb(gigabytes));
        let hosts = cluster.hosts(id);
        assert_eq!(hosts.len(), count as usize);
        for host in &hosts {
            let total = granted.entry(host.clone()).or_default();
            *total += gigabytes;
            assert!(*total <= 10, "{node_choice:?} grants {total} GB on {host}");
        }
        if queue == "prod" {
            guaranteed_hosts.extend(hosts);
        }
    }
    guaranteed_hosts
}
