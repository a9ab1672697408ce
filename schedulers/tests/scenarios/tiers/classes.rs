//! Opportunistic containers, promotion and demotion on request, and the recovery of classes.

use spinnery_records::{ApplicationId, ContainerClass, ContainerGrant, LowerTierSupport, Tier};
use spinnery_schedulers::{Decision, ResizeError, Submission, WaitKind};

use super::{opportunistic, prod_and_batch, with_tiers};
use crate::cluster::*;

/// The old class, the new one and the new version, for each change so far.
fn class_changes(cluster: &mut Cluster) -> Vec<(ContainerClass, ContainerClass, u32)> {
    cluster.settle();
    let change = |decision: &Decision| match decision {
        Decision::ClassChanged { grant, was } => Some((*was, grant.class, grant.version)),
        _ => None,
    };
    cluster.log.iter().filter_map(change).collect()
}

#[test]
fn guaranteed_and_opportunistic_asks_with_one_key_are_two_requests() {
    for (tier, expected) in [(Tier::Guaranteed, [3, 0, 7]), (Tier::BestEffort, [0, 3, 7])] {
        let mut cluster = Cluster::tiered(prod_and_batch(tier), 1);
        let id = cluster.start("batch", "bob", 3, gb(1));
        cluster.set_asks(id, vec![opportunistic(20, gb(1))]).unwrap();
        assert_eq!(cluster.classes(id), expected);
        assert_eq!(cluster.waits_for(id), Some(WaitKind::NoLowerTierRoom));
        let asks = cluster.demand(id).unwrap().asks;
        assert_eq!(asks, [with(opportunistic(13, gb(1)), |ask| ask.partition = Some("".into()))]);
    }
}

#[test]
fn an_am_is_guaranteed_whatever_it_asks_for_and_cannot_be_demoted() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let am = vec![opportunistic(1, gb(1))];
    let id = cluster.try_start("batch", "bob", |submission| submission.am = am).unwrap();
    assert_eq!(cluster.classes(id), [1, 0, 0]);
    let container = cluster.held_by(id)[0].id;
    assert_eq!(cluster.demote(container), Err(ResizeError::ExecutionTypeNotAllowed));
    cluster.release_and_ask_again(container);
    assert_eq!(cluster.classes(id), [1, 0, 0]);
}

#[test]
fn a_promotion_waits_for_guaranteed_room_on_its_node_and_a_demotion_frees_that() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::Guaranteed), 1);
    let id = cluster.start("prod", "ann", 10, gb(1));
    cluster.set_asks(id, vec![opportunistic(1, gb(1))]).unwrap();
    cluster.report_slack(1);
    let held = cluster.held_by(id);
    cluster.promote(held[10].id).unwrap();
    assert_eq!(class_changes(&mut cluster), []);
    assert_eq!(cluster.promote(held[10].id), Err(ResizeError::Outstanding));
    assert_eq!(cluster.resize(held[10].id, gb(2)), Err(ResizeError::Outstanding));
    assert_eq!(cluster.waits_for(id), Some(WaitKind::NoRoom));

    cluster.demote(held[0].id).unwrap();
    let [guaranteed, _, opportunistic] = ContainerClass::ALL;
    let expected = [(guaranteed, opportunistic, 1), (opportunistic, guaranteed, 1)];
    assert_eq!(class_changes(&mut cluster), expected);
    assert_eq!(cluster.classes(id), [10, 0, 1]);
    let counts = cluster.queue_report("prod", "").unwrap().counts;
    assert_eq!((counts.promoted, counts.demoted), (1, 1));
}

#[test]
fn a_best_effort_application_cannot_leave_the_lower_tier_by_promotion() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
    let id = cluster.start("batch", "bob", 0, gb(1));
    cluster.set_asks(id, vec![opportunistic(2, gb(1))]).unwrap();
    let held = cluster.held_by(id);
    cluster.promote(held[0].id).unwrap();
    assert_eq!(cluster.classes(id), [0, 1, 1]);
    cluster.set_lower_tier_support(&node(0), LowerTierSupport::OpportunisticOnly);
    assert_eq!(cluster.promote(held[1].id), Err(ResizeError::ExecutionTypeNotAllowed));
}

#[test]
fn a_container_that_was_never_received_is_asked_for_again_as_what_it_was() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::Overflow), 1);
    cluster.start("prod", "ann", 10, gb(1));
    cluster.report_slack(2);
    cluster.settle();
    let id = cluster.start("batch", "bob", 1, gb(1));
    cluster.set_asks(id, vec![opportunistic(1, gb(1))]).unwrap();
    for grant in cluster.held_by(id) {
        cluster.release_and_ask_again(grant.id);
    }
    assert_eq!(cluster.classes(id), [0, 1, 1]);
}

#[test]
fn recovered_containers_keep_their_class_and_overflow_resumes_its_promotions() {
    let mut cluster = Cluster::tiered(prod_and_batch(Tier::Overflow), 1);
    cluster.report_slack(5);
    let id = cluster.start("batch", "bob", 13, gb(1));
    cluster.set_asks(id, vec![opportunistic(2, gb(1))]).unwrap();
    let held: Vec<ContainerGrant> = cluster.held_by(id);

    // The node has yet to say that it knows tiers, and has reported no slack.
    let mut restarted = Cluster::of(prod_and_batch(Tier::Overflow), 1, size(10, 10));
    restarted.recover_application(Submission::new(id, "bob", "root.batch")).unwrap();
    restarted.resume_attempt(id.attempt(1), 1);
    held.iter().for_each(|grant| assert_eq!(restarted.recover_container(grant), Some(gb(1))));
    assert_eq!(restarted.classes(id), [10, 3, 2]);
    assert_eq!(restarted.cluster_usage().reclaimed, size(5, 5));
    restarted.finish_containers(id, 4);
    assert_eq!(restarted.classes(id), [9, 0, 2]);
}

#[test]
fn a_waiting_promotion_stays_in_the_lower_tier_once_its_application_is_best_effort() {
    let causes: [fn(&mut Cluster, ApplicationId); 2] = [
        |cluster, id| drop(cluster.move_application(id, "batch").unwrap()),
        |cluster, _| {
            let plan = with_tiers(prod_and_batch(Tier::BestEffort), &[("root", Tier::BestEffort)]);
            cluster.refresh(plan).unwrap();
        },
    ];
    let supports =
        [(LowerTierSupport::Full, [9, 1, 0]), (LowerTierSupport::OpportunisticOnly, [9, 0, 1])];
    for cause in causes {
        for (support, expected) in supports {
            let mut cluster = Cluster::tiered(prod_and_batch(Tier::BestEffort), 1);
            cluster.report_slack(1);
            let id = cluster.start("prod", "ann", 10, gb(1));
            cluster.set_asks(id, vec![opportunistic(1, gb(1))]).unwrap();
            let held = cluster.held_by(id);
            cluster.set_lower_tier_support(&node(0), support);
            cluster.promote(held[10].id).unwrap();
            cluster.settle();
            cause(&mut cluster, id);
            cluster.finish_containers(id, 1);
            assert_eq!(cluster.classes(id), expected);
        }
    }
}
