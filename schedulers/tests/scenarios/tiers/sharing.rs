//! How queues and users share the lower tier: orderings, limits, preemption and ledgers.

use std::time::Duration;

use spinnery_conf::queues::{Amounts, Calculator, Preemption, QueuePlan, QueueSpec, UserLimits};
use spinnery_records::{ApplicationId, Resources, Tier};
use spinnery_schedulers::{Decision, WaitKind};

use super::with_tiers;
use crate::cluster::*;
use crate::policies::ordering;

const BATCH: [(&str, Tier); 2] = [("root.a", Tier::BestEffort), ("root.b", Tier::BestEffort)];

/// A guaranteed queue, and two best-effort ones of which the second has three times the weight.
fn capacity_plan() -> QueuePlan {
    let queues = [elastic("prod", 96.0), elastic("a", 1.0), elastic("b", 3.0)];
    with_tiers(QueuePlan::capacity(queues), &BATCH)
}

fn fair_plan() -> QueuePlan {
    let queues = [("prod", 96.0), ("a", 1.0), ("b", 3.0)].map(|(name, weight)| {
        with(QueueSpec::fair(name, weight), |queue| {
            queue.preemption.fair_share_timeout = Some(Duration::from_secs(5));
            queue.preemption.fair_share_threshold = 1.0;
        })
    });
    with_tiers(QueuePlan::fair(queues), &BATCH)
}

/// Ten nodes that `prod` has filled, and whose slack comes to 40 GB.
fn full_with_slack(plan: QueuePlan) -> (Cluster, ApplicationId) {
    let mut cluster = Cluster::tiered(plan, 10);
    let prod = cluster.start("prod", "pat", 100, gb(1));
    cluster.report_slack(4);
    cluster.settle();
    (cluster, prod)
}

#[test]
fn queues_share_the_lower_tier_by_weight_under_every_ordering() {
    let mut plans = vec![capacity_plan(), fair_plan()];
    for name in ["drf", "mryarn", "qknober knob=1", "flex candidates=drf,mryarn"] {
        plans.push(with(fair_plan(), |plan| plan.root.ordering = ordering(name)));
    }
    for plan in plans {
        let name = plan.root.ordering.name();
        let (mut cluster, _) = full_with_slack(plan);
        let ann = cluster.start("a", "ann", 1000, gb(1));
        let bob = cluster.start("b", "bob", 1000, gb(1));
        assert_eq!(cluster.counts([ann, bob]), [10, 30], "{name}");
    }
}

#[test]
fn a_late_queue_gets_its_share_by_preemption_only_where_the_site_preempts() {
    let eager = Preemption { ignored_over_capacity: 0.0, ..Preemption::CAPACITY };
    let cases = [
        (capacity_plan(), None, [40, 0]),
        (capacity_plan(), Some(eager), [10, 30]),
        (fair_plan(), None, [40, 0]),
        (fair_plan(), Some(Preemption::FAIR), [10, 30]),
    ];
    for (plan, preemption, expected) in cases {
        let (mut cluster, prod) = full_with_slack(QueuePlan { preemption, ..plan });
        let ann = cluster.start("a", "ann", 1000, gb(1));
        cluster.settle();
        let bob = cluster.start("b", "bob", 1000, gb(1));
        cluster.wait_seconds(14);
        assert_eq!(cluster.kills(), 0);
        cluster.wait_seconds(3600);
        assert_eq!(cluster.counts([ann, bob]), expected);
        assert_eq!((cluster.counts([prod]), cluster.kills()), ([100], expected[1]));
        assert_eq!(cluster.next_deadline(), None);
    }
}

#[test]
fn a_best_effort_queue_takes_nothing_from_a_guaranteed_one_however_large_its_capacity() {
    let plan = QueuePlan::capacity([elastic("prod", 1.0), elastic("a", 99.0)]);
    let plan = QueuePlan { preemption: Some(Preemption::CAPACITY), ..plan };
    let (mut cluster, prod) = full_with_slack(with_tiers(plan, &BATCH[..1]));
    let ann = cluster.start("a", "ann", 1000, gb(1));
    cluster.wait_seconds(600);
    assert_eq!((cluster.counts([prod, ann]), cluster.warned()), ([100, 40], vec![]));
}

#[test]
fn a_maximum_holds_in_the_lower_tier_unless_it_is_the_whole_cluster() {
    let mut plan = capacity_plan();
    plan.root.children[1].share_mut("").maximum = Amounts::percent(25.0);
    let mut cluster = Cluster::tiered(plan, 10);
    cluster.report_slack(5);
    let ann = cluster.start("a", "ann", 1000, gb(1));
    assert_eq!(cluster.counts([ann]), [25]);
    assert_eq!(cluster.waits_for(ann), Some(WaitKind::QueueMaximum));
    let explanation = cluster.explanation(ann);
    assert!(explanation.contains("of queue root.a in the lower tier hold"), "{explanation}");
    assert!(explanation.ends_with("root.a.maximum-capacity."), "{explanation}");
    let bob = cluster.start("b", "bob", 1000, gb(1));
    assert_eq!(cluster.counts([bob]), [125]);
}

#[test]
fn the_user_limit_factor_does_not_hold_in_the_lower_tier_but_users_still_share() {
    let mut plan = capacity_plan();
    plan.root.children[1].user_limits =
        Some(UserLimits { minimum_percent: 25.0, ..UserLimits::default() });
    let (mut cluster, _) = full_with_slack(plan);
    let ann = cluster.start("a", "ann", 1000, gb(1));
    assert_eq!(cluster.counts([ann]), [40]);
    let bob = cluster.start("a", "bob", 1000, gb(1));
    cluster.finish_containers(ann, 15);
    assert_eq!(cluster.counts([ann, bob]), [25, 15]);
    assert_eq!(cluster.waits_for(ann), Some(WaitKind::UserLimit));
}

#[test]
fn a_queue_of_capacity_zero_starts_guaranteed_ams_and_gets_what_others_leave() {
    let queues = [elastic("prod", 90.0), QueueSpec::percent("a", 0.0), elastic("b", 10.0)];
    let mut cluster = Cluster::tiered(with_tiers(QueuePlan::capacity(queues), &BATCH), 10);
    let applications = [(); 3].map(|()| cluster.start_with_am("a", "ann", gb(1)));
    assert_eq!(applications.map(|id| cluster.classes(id)), [[1, 0, 0]; 3]);
    assert!(cluster.held_by(applications[0])[0].is_am);
    let queue = cluster.queue_report("a", "").unwrap();
    assert_eq!((queue.tier, queue.users[0].am_limit), (Tier::BestEffort, queue.am_limit));

    cluster.ask(applications[0], 1000, gb(1));
    let bob = cluster.start("b", "bob", 60, gb(1));
    assert_eq!([cluster.classes(applications[0]), cluster.classes(bob)], [[1, 37, 0], [0, 60, 0]]);
    let usage = cluster.application_usage(applications[0]).unwrap();
    assert_eq!((usage.containers, usage.lower_tier.containers), (38, 37));
}

#[test]
fn the_lower_tier_has_ledgers_of_its_own_which_survive_a_restart() {
    let mut plan = QueuePlan { calculator: Calculator::Dominant, ..capacity_plan() };
    plan.root.ordering = ordering("mryarn");
    let (mut cluster, _) = full_with_slack(plan.clone());
    cluster.start("a", "ann", 1000, gb(1));
    cluster.wait_seconds(100);
    let used_by_a = |cluster: &Cluster, is_lower_tier| {
        let report = cluster.policy_report(cluster.now);
        let root = report.queues.iter().find(|queue| queue.is_lower_tier == is_lower_tier);
        let line = root.unwrap().ledger.iter().find(|line| line.name == "root.a");
        line.map_or(0.0, |line| line.used).round()
    };
    // It has held all of the tier's memory and vcores for 100 seconds.
    assert_eq!([used_by_a(&cluster, false), used_by_a(&cluster, true)], [0.0, 200.0]);

    let saved = serde_json::to_string(&cluster.save(cluster.now)).unwrap();
    let mut restarted = Cluster::tiered(plan, 10);
    let now = cluster.now;
    restarted.now = now;
    restarted.restore(now, serde_json::from_str(&saved).unwrap()).unwrap();
    restarted.start("a", "ann", 0, Resources::ZERO);
    restarted.settle();
    assert_eq!([used_by_a(&restarted, false), used_by_a(&restarted, true)], [0.0, 200.0]);
}

#[test]
fn a_warning_is_withdrawn_when_its_container_is_promoted() {
    let plan = QueuePlan { preemption: Some(Preemption::CAPACITY), ..capacity_plan() };
    let tiers = [("root.a", Tier::Overflow), ("root.b", Tier::BestEffort)];
    let mut plan = with_tiers(plan, &tiers);
    plan.root.children[0].preemption.preemptable = false;
    let (mut cluster, prod) = full_with_slack(plan);
    let ann = cluster.start("a", "ann", 40, gb(1));
    cluster.settle();
    cluster.start("b", "bob", 30, gb(1));
    cluster.wait_seconds(5);
    let warned = cluster.warned();
    assert!(!warned.is_empty());
    cluster.remove_application(prod);
    assert_eq!(cluster.classes(ann), [40, 0, 0]);
    assert!(warned.iter().all(|&id| cluster.log.contains(&Decision::Withdraw(id))));
    cluster.wait_seconds(60);
    assert_eq!((cluster.kills(), cluster.standing_warnings().len()), (0, 0));
}

#[test]
fn under_fair_a_best_effort_queue_takes_only_its_minimum_from_the_guaranteed_shares() {
    for (minimum, expected) in [(0, 100), (10, 90)] {
        let mut batch = QueueSpec::fair("a", 1.0);
        batch.share_mut("").minimum = Amounts::absolute(size(minimum, minimum));
        let plan = QueuePlan::fair([QueueSpec::fair("prod", 1.0), batch]);
        let mut cluster = Cluster::tiered(with_tiers(plan, &BATCH[..1]), 10);
        cluster.start("prod", "pat", 10, gb(1));
        let ann = cluster.start_with_am("a", "ann", gb(2));
        assert_eq!(cluster.classes(ann), [1, 0, 0]);
        assert_eq!([cluster.share_of("prod"), cluster.share_of("a")], [expected, 50]);
    }
}

#[test]
fn the_shares_shrink_with_the_tier_once_nodes_have_evicted() {
    let eager = Preemption { ignored_over_capacity: 0.0, ..Preemption::CAPACITY };
    let mut cluster = Cluster::tiered(QueuePlan { preemption: Some(eager), ..capacity_plan() }, 10);
    let ann = cluster.start("a", "ann", 1000, gb(1));
    cluster.settle();
    cluster.start("prod", "pat", 60, gb(1));
    cluster.wait_seconds(10);
    cluster.finish_containers(ann, 60);
    let bob = cluster.start("b", "bob", 1000, gb(1));
    cluster.wait_seconds(3600);
    assert_eq!(cluster.counts([ann, bob]), [10, 30]);
}

#[test]
fn under_fair_a_parent_of_best_effort_work_alone_takes_nothing_from_the_guaranteed_shares() {
    let plan = |tier| {
        let team = QueueSpec::fair("team", 1.0).with_children([QueueSpec::fair("batch", 1.0)]);
        let plan = QueuePlan::fair([QueueSpec::fair("prod", 1.0), team]);
        with_tiers(plan, &[("root.team.batch", tier)])
    };
    let mut cluster = Cluster::tiered(plan(Tier::BestEffort), 10);
    cluster.start("prod", "pat", 10, gb(1));
    cluster.start("root.team.batch", "ann", 10, gb(1));
    assert_eq!(cluster.share_of("prod"), 100);
    cluster.refresh(plan(Tier::Guaranteed)).unwrap();
    assert_eq!(cluster.share_of("prod"), 50);
}

#[test]
fn under_fair_a_tagged_application_takes_nothing_from_the_guaranteed_shares() {
    let plan = QueuePlan::fair([QueueSpec::fair("prod", 1.0), QueueSpec::fair("a", 1.0)]);
    let mut cluster = Cluster::tiered(plan, 10);
    cluster.start("prod", "pat", 10, gb(1));
    let tags = vec!["spinnery.tier=best-effort".into()];
    cluster.try_start("a", "ann", |submission| submission.tags = tags).unwrap();
    assert_eq!(cluster.share_of("prod"), 100);
    let guaranteed = cluster.start("a", "bob", 1, gb(1));
    assert_eq!(cluster.share_of("prod"), 50);
    cluster.remove_application(guaranteed);
    assert_eq!(cluster.share_of("prod"), 100);
}
