//! Admission: which applications are accepted, and when their ApplicationMasters (AMs) start.

use std::time::Duration;

use spinnery_conf::queues::{Amounts, Lifetimes, QueuePlan, QueueSpec, QueueState};
use spinnery_records::{Acl, ApplicationId, Priority};
use spinnery_schedulers::{Submission, WaitKind};

use crate::cluster::*;

/// Hadoop's defaults: 10 GB for the AMs of `q`, and 4 GB for those of one user.
fn forty_percent() -> QueuePlan {
    QueuePlan::capacity([QueueSpec::percent("q", 40.0), elastic("other", 60.0)])
}

#[test]
fn ams_wait_behind_the_users_limit_and_then_the_queues() {
    let mut cluster = Cluster::new(forty_percent());
    let users = ["ann", "ann", "ann", "bob", "bob", "cy", "cy"];
    let applications = users.map(|user| cluster.start_with_am("q", user, gb(2)));
    assert_eq!(cluster.counts(applications), [1, 1, 0, 1, 1, 1, 0]);
    assert_eq!(cluster.waits_for(applications[6]), Some(WaitKind::QueueAmLimit));

    cluster.remove_application(applications[0]);
    assert_eq!(cluster.counts([applications[2], applications[6]]), [1, 0]);
}

#[test]
fn a_capacity_queues_first_am_starts_whatever_its_size() {
    let mut cluster = Cluster::of(forty_percent(), 1, size(10, 10));
    let applications = [gb(8), gb(1)].map(|am| cluster.start_with_am("q", "ann", am));
    assert_eq!(cluster.counts(applications), [1, 0]);
}

#[test]
fn a_fair_queues_first_am_must_fit_the_limit() {
    let mut cluster = Cluster::of(QueuePlan::fair([QueueSpec::fair("q", 1.0)]), 1, size(10, 10));
    let applications = [6, 3, 2, 1].map(|am| cluster.start_with_am("q", "ann", gb(am)));
    assert_eq!(cluster.counts(applications), [0, 1, 1, 0]);
}

#[test]
fn an_unmanaged_am_counts_against_capacitys_limit() {
    let mut cluster = Cluster::new(forty_percent());
    let applications = [(); 5].map(|()| cluster.start("q", "ann", 1, gb(1)));
    assert_eq!(cluster.counts(applications), [1, 1, 1, 1, 0]);
}

#[test]
fn an_am_starts_when_another_queue_gives_back_what_it_borrowed() {
    let mut cluster = Cluster::new(forty_percent());
    let borrower = cluster.start("other", "zed", 60, gb(1));
    cluster.settle();
    let applications = ["ann", "bob"].map(|user| cluster.start_with_am("q", user, gb(4)));
    assert_eq!(cluster.counts(applications), [1, 0]);
    cluster.remove_application(borrower);
    cluster.wait_seconds(1);
    assert_eq!(cluster.counts(applications), [1, 1]);
}

#[test]
fn each_attempt_numbers_its_containers_from_the_ams() {
    let mut cluster = Cluster::new(one_queue());
    let ann = cluster.start_with_am("q", "ann", gb(1));
    cluster.settle();
    cluster.ask(ann, 1, gb(1));
    cluster.finish_containers(ann, 1);
    cluster.ask(ann, 5, gb(1));
    cluster.end_attempt(ann);
    cluster.start_attempt(ann.attempt(2), 3, true);
    let held: Vec<_> = cluster.held_by(ann).iter().map(|grant| (grant.id, grant.is_am)).collect();
    assert_eq!(
        held,
        [(ann.attempt(1).container(0, 2), false), (ann.attempt(2).container(3, 1), true)]
    );
}

#[test]
fn running_limits_hold_for_parents_and_for_users_across_queues() {
    let leaves = [QueueSpec::fair("a", 1.0), QueueSpec::fair("b", 1.0)];
    let parent = QueueSpec { maximum_running: Some(2), ..QueueSpec::fair("p", 1.0) };
    let mut plan = QueuePlan::fair([parent.with_children(leaves), QueueSpec::fair("c", 1.0)]);
    plan.running_per_user.named.insert("ann".to_owned(), Some(1));
    let mut cluster = Cluster::new(plan);
    let submissions = [("p.a", "ann"), ("c", "ann"), ("p.b", "bob"), ("p.b", "cy"), ("p.a", "di")];
    let applications = submissions.map(|(queue, user)| cluster.start(queue, user, 1, gb(1)));
    assert_eq!(cluster.counts(applications), [1, 0, 1, 0, 0]);
    cluster.remove_application(applications[0]);
    assert_eq!(cluster.counts(applications), [0, 1, 1, 1, 0]);
}

#[test]
fn application_counts_follow_capacity_and_the_user_limit() {
    let mut plan = QueuePlan { maximum_applications: 10, ..forty_percent() };
    plan.root.children[0].user_limits.as_mut().unwrap().minimum_percent = 75.0;
    let mut cluster = Cluster::of(plan, 0, gb(1));
    for _ in 0..3 {
        cluster.start("q", "ann", 0, gb(1));
    }
    assert!(
        cluster.rejection("q", "ann").contains("root.q already has 3 applications from user ann")
    );
    cluster.start("q", "bob", 0, gb(1));
    assert!(
        cluster.rejection("q", "cy").contains("root.q already has 4 applications, cannot accept")
    );
    for _ in 0..6 {
        cluster.start("other", "zed", 0, gb(1));
    }
    assert!(
        cluster.rejection("other", "zed").starts_with("Maximum system application limit reached")
    );
}

#[test]
fn only_a_running_leaf_with_a_clear_name_takes_applications() {
    let parent = |name| elastic(name, 50.0).with_children([open("twin", Amounts::percent(100.0))]);
    let stopped = QueueSpec { state: QueueState::Stopped, ..parent("b") };
    let mut cluster = Cluster::new(QueuePlan::capacity([parent("a"), stopped]));
    assert!(cluster.rejection("nope", "ann").ends_with("to unknown queue: nope"));
    assert!(cluster.rejection("a", "ann").ends_with("to non-leaf queue : a"));
    assert!(cluster.rejection("twin", "ann").contains("to ambiguous queue: twin"));
    assert!(cluster.rejection("root.b.twin", "ann").contains("Queue root.b is STOPPED."));
}

#[test]
fn a_queue_supplies_and_caps_priority_and_lifetime() {
    let seconds = |seconds| Some(Duration::from_secs(seconds));
    let lifetimes = Lifetimes { default: seconds(60), maximum: seconds(600) };
    let q = QueueSpec { lifetimes, default_priority: Priority(2), ..elastic("q", 100.0) };
    let mut cluster =
        Cluster::new(QueuePlan { maximum_priority: Priority(5), ..QueuePlan::capacity([q]) });
    let mut submit = |number, priority, lifetime| {
        let plain = Submission::new(ApplicationId { cluster_timestamp: 1, number }, "ann", "q");
        let accepted = cluster.submit(Submission { priority, lifetime, ..plain }).unwrap();
        (accepted.priority, accepted.lifetime)
    };
    assert_eq!(submit(1, None, None), (Priority(2), seconds(60)));
    assert_eq!(submit(2, Some(Priority(9)), seconds(9000)), (Priority(5), seconds(600)));
    assert_eq!(submit(3, Some(Priority(1)), seconds(90)), (Priority(1), seconds(90)));
}

#[test]
fn access_to_a_queue_or_any_above_it_is_enough() {
    let leaf = with(elastic("leaf", 100.0), |leaf| leaf.acls.submit = Acl::parse("ann"));
    let parent = with(elastic("p", 100.0), |parent| parent.acls.administer = Acl::parse(" admins"));
    let mut plan =
        QueuePlan { acls_enabled: true, ..QueuePlan::capacity([parent.with_children([leaf])]) };
    plan.root.acls = Default::default();
    let mut cluster = Cluster::new(plan);
    let admins = ["admins".to_owned()];
    assert!(cluster.may_submit("leaf", "ann", &[]) && !cluster.may_administer("leaf", "ann", &[]));
    assert!(
        cluster.may_submit("leaf", "bob", &admins)
            && cluster.may_administer("leaf", "bob", &admins)
    );
    assert!(
        cluster.rejection("leaf", "bob").starts_with("User bob does not have permission to submit")
    );
}

#[test]
fn a_users_reported_am_limit_is_never_above_the_queues() {
    let mut queue = QueueSpec::percent("q", 100.0);
    queue.user_limits.as_mut().unwrap().factor = Some(4.0);
    let mut cluster = Cluster::new(QueuePlan::capacity([queue]));
    cluster.start_with_am("q", "ann", gb(1));
    cluster.settle();
    let report = cluster.queue_report("q", "").unwrap();
    assert_eq!((report.am_limit, report.users[0].am_limit), (Some(gb(10)), Some(gb(10))));
}
