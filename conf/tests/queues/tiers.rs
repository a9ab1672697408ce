//! The tiers of queues, under each scheduler.

use std::time::Duration;

use spinnery_conf::queues::draw;
use spinnery_conf::to_xml;
use spinnery_records::{ResourceTypes, Tier};

use crate::LoadedPlan;

const TREE: &str = "root.queues=prod,batch; root.prod.capacity=90; root.batch.capacity=10;
    root.batch.queues=low,mid; root.batch.low.capacity=50; root.batch.mid.capacity=50";

/// Loads `TREE`, with these keys in yarn-site.xml.
fn capacity_with(keys: &[(&str, &str)]) -> LoadedPlan {
    let pairs = TREE.split(';').filter_map(|pair| pair.trim().split_once('='));
    let pairs: Vec<_> =
        pairs.map(|(key, value)| (format!("yarn.scheduler.capacity.{key}"), value)).collect();
    let tree = to_xml(pairs.iter().map(|(key, value)| (key.as_str(), *value)));
    let site = to_xml(keys.iter().copied());
    LoadedPlan::of(&[("yarn-site.xml", site), ("capacity-scheduler.xml", tree)])
}

#[test]
fn a_tier_is_inherited_and_drawn() {
    let loaded = capacity_with(&[
        ("spinnery.queue.root.batch.tier", " Best-Effort "),
        ("spinnery.queue.root.batch.mid.tier", "overflow"),
    ]);
    let plan = loaded.assert_clean().plan;
    assert_eq!(plan.tier_of("root.prod"), Tier::Guaranteed);
    assert_eq!(plan.tier_of("root.batch.low"), Tier::BestEffort);
    assert_eq!(plan.tier_of("root.batch.mid"), Tier::Overflow);
    assert_eq!(plan.tier_of("root.batches"), Tier::Guaranteed);
    assert_eq!(plan.eviction_backoff, LoadedPlan::fair("").plan.eviction_backoff);

    let drawing = draw(&plan, &ResourceTypes::default());
    let words = drawing.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("prod 90% 100% 90% 10% fifo └─"), "{drawing}");
    assert!(words.contains("low 5% 100% 100% 10% fifo best-effort"), "{drawing}");
    assert!(words.contains("mid 5% 100% 5% 10% fifo overflow"), "{drawing}");
}

#[test]
fn a_tier_may_be_set_for_a_queue_that_will_be_auto_created() {
    let loaded = LoadedPlan::fair_with(&[("spinnery.queue.root.ann.tier", "best-effort")], "");
    let plan = loaded.assert_clean().plan;
    assert_eq!(plan.tier_of("root.ann"), Tier::BestEffort);
    let drawing = draw(&plan, &ResourceTypes::default());
    assert!(drawing.contains("root.ann is best-effort once it is auto-created."), "{drawing}");
}

#[test]
fn the_fifo_scheduler_has_tiers_too() {
    let fifo = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler";
    let site = to_xml([
        ("yarn.resourcemanager.scheduler.class", fifo),
        ("spinnery.queue.root.default.tier", "overflow"),
        ("spinnery.scheduler.eviction-backoff", "90"),
    ]);
    let plan = LoadedPlan::of(&[("yarn-site.xml", site)]).assert_clean().plan;
    assert_eq!(plan.tier_of("root.default"), Tier::Overflow);
    assert_eq!(plan.eviction_backoff, Duration::from_secs(90));
}

#[test]
fn a_mistaken_tier_or_path_is_reported_with_its_remedy() {
    capacity_with(&[("spinnery.queue.root.batch.tier", "besteffort")])
        .assert_problem(true, "guaranteed, overflow or best-effort");
    for path in ["batch", "root.bach"] {
        capacity_with(&[(&format!("spinnery.queue.{path}.tier"), "best-effort")])
            .assert_problem(false, "did you mean root.batch?");
    }
    capacity_with(&[("spinnery.queue.root.prod.child.tier", "overflow")])
        .assert_problem(false, "there is no queue");
}
