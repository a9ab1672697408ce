//! The lower tier follows `spinnery.scheduler.node-choice`, by its own room and its own load.

use spinnery_conf::queues::NodeChoiceRule::{Adaptive, Packed, Roomiest};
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
        for _ in 0..2 {
            let small = cluster.start("batch", "bob", 10, gb(1));
            assert_eq!(cluster.counts([small]), [10]);
        }
        let id = cluster.start("batch", "bob", 5, gb(4));
        assert_eq!(cluster.counts([id]), [large], "{node_choice:?}");
    }
}
