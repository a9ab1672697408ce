//! Overflow, and the changes of an application's tier: by its tag, a move or a refresh.

use spinnery_conf::queues::{
    Amounts, CreationStyle, NodeChoiceRule, Preemption, QueuePlan, QueueSpec, Templates,
};
use spinnery_records::{
    ApplicationId, ContainerClass, ContainerGrant, LowerTierSupport, NodeId, Tier,
};
use spinnery_schedulers::{Decision, Rejection, Submission, WaitKind};

use super::{opportunistic, prod_and_batch, with_tiers};
use crate::cluster::*;

fn start_tagged(
    cluster: &mut Cluster,
    queue: &str,
    tags: &[&str],
) -> Result<ApplicationId, Rejection> {
    let tags = tags.iter().map(|&tag| tag.to_owned()).collect();
    cluster.try_start(queue, "bob", |submission| submission.tags = tags)
}

#[test]
fn overflow_is_guaranteed_while_there_is_room_and_is_promoted_in_place_later() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::Overflow), 10);
    let prod = cluster.start("prod", "ann", 80, gb(1));
    cluster.report_slack(3);
    cluster.settle();
    let batch = cluster.start("batch", "bob", 60, gb(1));
    assert_eq!(cluster.classes(batch), [20, 30, 0]);
    let kinds = Vec::from_iter(cluster.waits(batch).map(|wait| wait.kind));
    assert_eq!(kinds, [WaitKind::NoRoom, WaitKind::NoLowerTierRoom]);
    assert_eq!(cluster.demand(batch).unwrap().asks.len(), 1);
    cluster.ask(batch, 0, gb(1));
    assert_eq!(cluster.waits_for(batch), None);
    assert!(!cluster.has_requests(batch));

    let before = cluster.held_by(batch);
    cluster.remove_application(prod);
    let mut after = cluster.held_by(batch);
    assert_eq!(cluster.classes(batch), [50, 0, 0]);
    after.iter_mut().zip(&before).for_each(|(after, before)| after.class = before.class);
    assert_eq!(after, before, "nothing but the class changes, not even the version");
    let is_promotion = |decision: &&Decision| {
        matches!(decision, Decision::ClassChanged { was: ContainerClass::BestEffort, .. })
    };
    assert_eq!(cluster.log.iter().filter(is_promotion).count(), 30);
    let counts = cluster.queue_report("batch", "").unwrap().counts;
    assert_eq!((counts.allocated, counts.allocated_in_lower_tier, counts.promoted), (50, 30, 30));
}

#[test]
fn overflow_goes_beyond_a_limit_and_is_promoted_only_within_it() {
    let by_maximum = elastic("batch", 10.0).with_maximum(Amounts::percent(20.0));
    let by_user_limit = QueueSpec::percent("batch", 19.0);
    for batch in [by_maximum, by_user_limit] {
        let plan = QueuePlan::capacity([elastic("prod", 81.0), batch]);
        let mut cluster = Cluster::tiered(with_tiers(plan, &[("root.batch", Tier::Overflow)]), 10);
        let batch = cluster.start("batch", "bob", 35, gb(1));
        assert_eq!(cluster.classes(batch), [20, 15, 0]);
        cluster.finish_containers(batch, 4);
        assert_eq!(cluster.classes(batch), [20, 11, 0]);
    }
}

#[test]
fn a_promotion_stays_on_its_node_although_another_on_that_host_fits_better() {
    let plan =
        QueuePlan { node_choice: NodeChoiceRule::Packed, ..prod_and_batch(Tier::BestEffort) };
    let mut cluster = Cluster::tiered(plan, 1);
    let id = cluster.start("batch", "bob", 1, gb(2));
    cluster.settle();
    let neighbour = NodeId { port: 8042, ..node(0) };
    cluster.add_node(neighbour.clone(), "/r0", size(2, 2));
    cluster.set_lower_tier_support(&neighbour, LowerTierSupport::Full);
    cluster.move_application(id, "prod").unwrap();
    assert_eq!(cluster.classes(id), [1, 0, 0]);
    assert_eq!(cluster.node_usage(&node(0)).unwrap().used, gb(2));
}

#[test]
fn a_container_that_waits_for_promotion_reserves_no_node() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::Overflow), 1);
    let prod = cluster.start("prod", "ann", 8, gb(1));
    cluster.report_slack(4);
    cluster.settle();
    let batch = cluster.start("batch", "bob", 1, gb(6));
    assert_eq!(cluster.classes(batch), [0, 1, 0]);
    cluster.ask(prod, 2, gb(1));
    assert_eq!(cluster.counts([prod]), [10]);
}

#[test]
fn an_overflow_queue_gets_its_guarantee_back_by_preemption() {
    let preemption = Some(Preemption { ignored_over_capacity: 0.0, ..Preemption::CAPACITY });
    let mut cluster =
        Cluster::tiered(QueuePlan { preemption, ..prod_and_batch(Tier::Overflow) }, 4);
    let prod = cluster.start("prod", "ann", 40, gb(1));
    cluster.report_slack(2);
    cluster.settle();
    let batch = cluster.start("batch", "bob", 8, gb(1));
    assert_eq!(cluster.classes(batch), [0, 8, 0]);
    cluster.wait_seconds(600);
    assert_eq!([cluster.classes(prod), cluster.classes(batch)], [[32, 0, 0], [8, 0, 0]]);
}

#[test]
fn a_tag_lowers_an_applications_tier_and_never_raises_it() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let cases: [(&str, &[&str], Tier); 5] = [
        ("prod", &["nightly", "spinnery.tiered", "spinnery.tierä"], Tier::Guaranteed),
        ("prod", &["Spinnery.Tier=Overflow"], Tier::Overflow),
        ("prod", &["spinnery.tier=best-effort", "spinnery.tier=overflow"], Tier::BestEffort),
        ("batch", &["spinnery.tier=guaranteed"], Tier::BestEffort),
        ("batch", &[], Tier::BestEffort),
    ];
    for (queue, tags, expected) in cases {
        let id = start_tagged(&mut cluster, queue, tags).unwrap();
        assert_eq!(cluster.application_usage(id).unwrap().tier, expected, "{tags:?}");
    }
}

#[test]
fn a_tag_that_names_no_tier_refuses_the_submission_but_not_the_recovery() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let rejection = start_tagged(&mut cluster, "prod", &["spinnery.tier=low"]).unwrap_err();
    assert!(matches!(rejection, Rejection::InvalidRequest(_)));
    assert_eq!(
        rejection.to_string(),
        "The tag \"spinnery.tier=low\" names no tier; after spinnery.tier= write guaranteed, \
         overflow or best-effort"
    );
    for (number, name, expected) in [(8, "low", Tier::Guaranteed), (9, "overflow", Tier::Overflow)]
    {
        let id = ApplicationId { cluster_timestamp: 1, number };
        let tags = vec![format!("spinnery.tier={name}")];
        cluster
            .recover_application(Submission { tags, ..Submission::new(id, "bob", "root.prod") })
            .unwrap();
        assert_eq!(cluster.application_usage(id).unwrap().tier, expected);
    }
}

#[test]
fn a_move_changes_the_tier_of_requests_and_promotes_but_demotes_nothing() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let id = cluster.start("batch", "bob", 4, gb(1));
    assert_eq!(cluster.classes(id), [0, 4, 0]);
    cluster.ask(id, 20, gb(1));
    cluster.move_application(id, "prod").unwrap();
    assert_eq!(cluster.classes(id), [10, 0, 0]);
    cluster.report_slack(3);
    assert_eq!(cluster.classes(id), [10, 0, 0]);
    cluster.move_application(id, "batch").unwrap();
    assert_eq!(cluster.classes(id), [10, 3, 0]);
    assert_eq!(cluster.application_usage(id).unwrap().pending, gb(1).times(11));

    let tagged = start_tagged(&mut cluster, "batch", &["spinnery.tier=overflow"]).unwrap();
    cluster.move_application(tagged, "prod").unwrap();
    assert_eq!(cluster.application_usage(tagged).unwrap().tier, Tier::Overflow);
}

#[test]
fn automatic_queues_inherit_their_tier_and_follow_a_refresh() {
    let plan = |tier| {
        let mut plan = QueuePlan::fair([]);
        plan.root.templates = Some(Box::new(Templates {
            style: CreationStyle::Flexible,
            leaf: QueueSpec::fair("", 1.0),
            parent: None,
            maximum_depth: 1,
            maximum_queues: 10,
            expiry: None,
        }));
        with_tiers(plan, &[("root", tier), ("root.vip", Tier::Guaranteed)])
    };
    let mut cluster = Cluster::tiered(plan(Tier::BestEffort), 1);
    let vip = cluster.start("root.vip", "ann", 2, gb(1));
    let other = cluster.start("root.other", "bob", 3, gb(1));
    assert_eq!([cluster.classes(vip), cluster.classes(other)], [[2, 0, 0], [0, 3, 0]]);
    cluster.refresh(plan(Tier::Guaranteed)).unwrap();
    assert_eq!(cluster.classes(other), [3, 0, 0]);
}

#[test]
fn kept_containers_are_not_promoted_into_the_room_of_the_next_am() {
    let batch = elastic("batch", 10.0).with_maximum(Amounts::percent(10.0));
    let plan = QueuePlan::capacity([elastic("prod", 90.0), batch]);
    let mut cluster = Cluster::tiered(with_tiers(plan, &[("root.batch", Tier::Overflow)]), 10);
    let id = cluster.start_with_am("batch", "bob", gb(2));
    let first_am = cluster.held_by(id)[0].id;
    cluster.ask(id, 7, gb(2));
    assert_eq!(cluster.classes(id), [5, 3, 0]);
    let am_of = |cluster: &mut Cluster| cluster.held_by(id).into_iter().find(|grant| grant.is_am);

    cluster.release(first_am);
    cluster.start_attempt(id.attempt(2), 0, false);
    let second_am = am_of(&mut cluster).expect("the second attempt has no AM");
    cluster.release_and_ask_again(second_am.id);
    assert!(am_of(&mut cluster).is_some());
    assert_eq!(cluster.classes(id), [5, 3, 0]);

    // Promotions resume once the AM has its container.
    let is_guaranteed_task = |grant: &ContainerGrant| grant.class.is_guaranteed() && !grant.is_am;
    let task = cluster.held_by(id).into_iter().find(is_guaranteed_task).unwrap();
    cluster.release(task.id);
    assert_eq!(cluster.classes(id), [5, 2, 0]);
}

#[test]
fn each_awaited_container_is_pending_once_and_no_running_one_is() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::Overflow), 1);
    cluster.report_slack(2);
    let id = cluster.start("batch", "bob", 15, gb(1));
    assert_eq!(cluster.classes(id), [10, 2, 0]);
    cluster.set_asks(id, vec![opportunistic(4, gb(1))]).unwrap();
    cluster.settle();
    assert_eq!(cluster.application_usage(id).unwrap().pending, gb(1).times(3 + 4));
    assert_eq!(cluster.demand(id).unwrap().partitions[0].pending, gb(1).times(3 + 4));
}
