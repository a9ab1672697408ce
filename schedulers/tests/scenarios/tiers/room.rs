//! Which room the lower tier gets, and that the guaranteed tier does not notice it.

use spinnery_conf::queues::{Amounts, Calculator, QueuePlan, QueueSpec};
use spinnery_records::{Ask, LowerTierSupport, Resources, Tier};
use spinnery_schedulers::{Decision, ResizeError, WaitKind};

use super::{opportunistic, prod_and_batch, with_tiers};
use crate::cluster::*;

#[test]
fn best_effort_fills_unallocated_room_and_slack_under_every_scheduler() {
    let fair = QueuePlan::fair([QueueSpec::fair("prod", 1.0), QueueSpec::fair("batch", 1.0)]);
    for plan in [prod_and_batch(Tier::BestEffort), fair, QueuePlan::fifo()] {
        let mut cluster = Cluster::tiered(with_tiers(plan, &[]), 10);
        let prod = cluster.start("prod", "ann", 70, gb(1));
        let tag = vec!["spinnery.tier=best-effort".to_owned()];
        let batch = cluster.try_start("batch", "bob", |submission| submission.tags = tag).unwrap();
        cluster.ask(batch, 1000, gb(1));
        assert_eq!([cluster.classes(prod), cluster.classes(batch)], [[70, 0, 0], [0, 30, 0]]);
        cluster.report_slack(4);
        assert_eq!(cluster.classes(batch), [0, 70, 0]);

        let usage = cluster.cluster_usage();
        assert_eq!((usage.used, usage.pending), (size(70, 70), Resources::ZERO));
        assert_eq!(
            (usage.lower_tier.used, usage.lower_tier.pending_containers),
            (size(70, 70), 930)
        );
        assert_eq!((usage.slack, usage.reclaimed), (size(40, 40), size(40, 40)));
        let first = cluster.node_usage(&node(0)).unwrap();
        assert_eq!((first.containers, first.lower_tier.containers), (14, 7));
        assert_eq!((first.used, first.reclaimed), (size(7, 7), size(4, 4)));
    }
}

#[test]
fn guaranteed_work_takes_a_cluster_that_the_lower_tier_has_filled_at_once() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 10);
    let batch = cluster.start("batch", "bob", 1000, gb(1));
    assert_eq!(cluster.classes(batch), [0, 100, 0]);
    let prod = cluster.start("prod", "ann", 0, gb(1));
    cluster.settle();
    assert_eq!(cluster.headroom(prod).memory_mb(), 50 * 1024, "its whole guarantee");
    cluster.ask(prod, 100, gb(1));
    assert_eq!(cluster.counts([prod, batch]), [100, 100]);
    // The nodes evict by themselves, and what they free is not granted again.
    assert_eq!(cluster.kills(), 0);
    cluster.finish_containers(batch, 100);
    assert_eq!(cluster.counts([batch]), [0]);
    assert_eq!(cluster.queue_report("batch", "").unwrap().used, Resources::ZERO);
}

#[test]
fn the_room_that_a_reservation_holds_is_used_and_does_not_delay_it() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 2);
    let small = cluster.start("prod", "ann", 8, gb(1));
    cluster.settle();
    let large = cluster.start("prod", "ann", 1, gb(8));
    assert_eq!(cluster.waits_for(large), Some(WaitKind::Reserved));
    let batch = cluster.start("batch", "bob", 1000, gb(1));
    assert_eq!(cluster.counts([batch]), [12]);
    cluster.finish_containers(small, 3);
    assert_eq!(cluster.classes(large), [1, 0, 0]);
}

#[test]
fn a_node_gets_only_the_classes_that_its_nodemanager_can_run() {
    let mut cluster = Cluster::of(prod_and_batch(Tier::BestEffort), 3, size(10, 10));
    cluster.set_lower_tier_support(&node(1), LowerTierSupport::OpportunisticOnly);
    cluster.report_slack(5);
    let batch = cluster.start("batch", "bob", 100, gb(1));
    assert_eq!(cluster.waits_for(batch), Some(WaitKind::NoTierSupport));
    assert!(cluster.explanation(batch).ends_with("The setting is spinnery.queue.root.batch.tier."));
    assert_eq!(cluster.headroom(batch), Resources::ZERO);

    let prod = cluster.start("prod", "ann", 0, gb(1));
    cluster.set_asks(prod, vec![opportunistic(100, gb(1))]).unwrap();
    assert_eq!(cluster.hosts(prod), ["n1"; 10]);
    cluster.set_asks(prod, vec![opportunistic(0, gb(1))]).unwrap();
    cluster.finish_containers(prod, 10);
    cluster.set_lower_tier_support(&node(2), LowerTierSupport::Full);
    assert_eq!(cluster.hosts(batch), ["n2"; 15]);
    assert_eq!(cluster.waits_for(batch), Some(WaitKind::NoLowerTierRoom));
}

#[test]
fn a_wait_for_room_has_the_lower_tiers_numbers_and_says_when_reclamation_is_off() {
    let plan = QueuePlan { calculator: Calculator::Dominant, ..prod_and_batch(Tier::BestEffort) };
    let mut cluster = Cluster::tiered(plan, 2);
    cluster.start("prod", "ann", 12, gb(1));
    let batch = cluster.start("batch", "bob", 100, gb(1));
    assert_eq!(
        cluster.explanation(batch),
        "No node in the lower tier has <memory:1024, vCores:1> free. Of <memory:8192, vCores:8>, \
         <memory:8192, vCores:8> is in use. Queue root.batch uses <memory:8192, vCores:8> and its \
         share is <memory:4096, vCores:4>. No node offers room that its containers leave unused. \
         The setting is spinnery.nodemanager.reclaim.enabled."
    );
    cluster.report_slack(1);
    cluster.wait_seconds(1);
    let explanation = cluster.explanation(batch);
    assert!(explanation.contains("Of <memory:10240, vCores:10>, "), "{explanation}");
    assert!(explanation.contains("offer <memory:2048, vCores:2> beyond"), "{explanation}");
}

#[test]
fn headroom_is_the_room_of_the_tiers_that_an_application_uses() {
    let headroom_gb = |tier| {
        let mut plan = prod_and_batch(tier);
        plan.root.children[1].share_mut("").maximum = Amounts::percent(60.0);
        let mut cluster = Cluster::tiered(plan, 10);
        cluster.start("prod", "ann", 80, gb(1));
        let batch = cluster.start("batch", "bob", 0, gb(1));
        [0, 3, 8].map(|slack| {
            cluster.report_slack(slack);
            cluster.settle();
            (cluster.headroom(batch).memory_mb() + 512) / 1024
        })
    };
    assert_eq!(headroom_gb(Tier::Guaranteed), [20, 20, 20]);
    assert_eq!(headroom_gb(Tier::BestEffort), [20, 50, 60]);
    assert_eq!(headroom_gb(Tier::Overflow), [20, 50, 80]);
}

#[test]
fn a_large_best_effort_container_reserves_a_node_and_gives_it_up_if_it_cannot_fit_there() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let large = cluster.start("batch", "bob", 0, gb(8));
    let small = cluster.start("batch", "cy", 1000, gb(1));
    cluster.settle();
    cluster.ask(large, 2, gb(8));
    cluster.finish_containers(small, 7);
    assert_eq!(cluster.waits_for(large), Some(WaitKind::Reserved));
    cluster.finish_containers(small, 1);
    assert_eq!(cluster.counts([large, small]), [1, 2]);

    cluster.finish_containers(small, 2);
    assert_eq!(cluster.node_usage(&node(0)).unwrap().lower_tier.reserved, gb(8));
    let prod = cluster.start("prod", "ann", 3, gb(1));
    assert_eq!(cluster.counts([prod]), [3]);
    cluster.finish_containers(large, 1);
    assert_eq!(cluster.counts([large, small]), [0, 7]);
}

#[test]
fn locality_and_blacklists_hold_in_the_lower_tier() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 4);
    cluster.start("prod", "ann", 40, gb(1));
    let local = cluster.start("batch", "bob", 0, gb(1));
    let asks = vec![ask_at("n2", 1, true), ask_at("/r0", 1, false), ask_at("*", 1, false)];
    cluster.set_asks(local, asks).unwrap();
    let wary = cluster.start("batch", "cy", 2, gb(1));
    cluster.update_blacklist(wary, &["/r0".to_owned()], &[]).unwrap();
    cluster.set_node_slack(&node(0), size(2, 2));
    assert_eq!(cluster.counts([local, wary]), [0, 0]);
    cluster.report_slack(1);
    assert_eq!(cluster.hosts(local), ["n2"]);
    assert_eq!(cluster.hosts(wary), ["n3", "n1"]);
}

#[test]
fn labels_hold_in_the_lower_tier_and_its_containers_follow_their_node() {
    for (is_exclusive, borrowed) in [(true, 0), (false, 5)] {
        let mut plan = QueuePlan { labels_enabled: true, ..prod_and_batch(Tier::BestEffort) };
        plan.root.children[1].share_mut("gpu").capacity = Amounts::percent(100.0);
        let mut cluster = Cluster::tiered(plan, 2);
        cluster.add_labels(&[("gpu".to_owned(), is_exclusive)]).unwrap();
        cluster.set_node_label("n0", None, "gpu").unwrap();
        let labelled = cluster.start("batch", "ann", 0, gb(1));
        let ask = Ask { partition: Some("gpu".into()), ..Ask::anywhere(key(1), gb(1), 5) };
        cluster.set_asks(labelled, vec![ask]).unwrap();
        let plain = cluster.start("batch", "bob", 100, gb(1));
        assert_eq!(cluster.hosts(labelled), ["n0"; 5]);
        assert_eq!(cluster.classes(plain), [0, 10 + borrowed, 0]);

        let in_lower_tier = |cluster: &Cluster, label| {
            cluster.queue_report("batch", label).unwrap().lower_tier.containers
        };
        assert_eq!(in_lower_tier(&cluster, "gpu"), 5 + borrowed);
        cluster.set_node_label("n0", None, "").unwrap();
        cluster.settle();
        assert_eq!([in_lower_tier(&cluster, "gpu"), in_lower_tier(&cluster, "")], [0, 20]);
    }
}

#[test]
fn a_draining_node_keeps_its_best_effort_containers_and_gets_no_more() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let batch = cluster.start("batch", "bob", 100, gb(1));
    cluster.settle();
    cluster.drain_node(&node(0));
    cluster.report_slack(5);
    cluster.finish_containers(batch, 4);
    assert_eq!(cluster.node_usage(&node(0)).unwrap().containers, 6);
    assert_eq!(cluster.cluster_usage().reclaimed, Resources::ZERO);
    cluster.add_node(node(0), "/r0", size(10, 10));
    assert_eq!(cluster.counts([batch]), [15]);
}

#[test]
fn a_node_that_shrinks_loses_its_lower_tier_first() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let batch = cluster.start("batch", "bob", 4, gb(1));
    cluster.settle();
    let prod = cluster.start("prod", "ann", 6, gb(1));
    cluster.report_slack(1);
    cluster.settle();
    let now = cluster.now;
    cluster.resize_node(&node(0), size(6, 6), Some(now));
    assert_eq!(cluster.counts([prod, batch]), [6, 1]);
}

#[test]
fn a_best_effort_container_grows_and_shrinks_within_the_lower_tier() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    cluster.start("prod", "ann", 8, gb(1));
    let batch = cluster.start("batch", "bob", 1, gb(2));
    let container = cluster.held_by(batch)[0].id;
    cluster.resize(container, gb(5)).unwrap();
    assert_eq!(cluster.held_by(batch)[0].resources, gb(2));
    assert_eq!(cluster.demote(container), Err(ResizeError::Outstanding));
    cluster.report_slack(3);
    cluster.settle();
    cluster.resize(container, gb(1)).unwrap();
    cluster.settle();
    let sizes = cluster.log.iter().filter_map(|decision| match decision {
        Decision::Resized(grant) => Some(grant.resources),
        _ => None,
    });
    assert_eq!(Vec::from_iter(sizes), [gb(5), gb(1)]);
    assert_eq!(cluster.cluster_usage().used, size(8, 8));
}
