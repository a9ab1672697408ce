//! Refreshes, moves, automatic queues and changes of nodes.

use std::time::Duration;

use spinnery_conf::queues::{Amounts, CreationStyle, QueuePlan, QueueSpec, QueueState, Templates};
use spinnery_schedulers::QueueStatus;

use crate::cluster::*;

fn split(a: f32) -> QueuePlan {
    QueuePlan::capacity([
        elastic("a", a).with_maximum(Amounts::percent(a)),
        elastic("b", 100.0 - a),
    ])
}

fn templates(style: CreationStyle, leaf: QueueSpec) -> Option<Box<Templates>> {
    let parent = Some(leaf.clone());
    let expiry = Some(Duration::from_secs(300));
    Some(Box::new(Templates { style, leaf, parent, maximum_depth: 2, maximum_queues: 3, expiry }))
}

/// Queues of weight 1 are created on demand beneath the root, beside `fixed` of weight 2.
fn flexible() -> QueuePlan {
    let mut plan = QueuePlan::capacity([open("fixed", Amounts::weight(2.0))]);
    plan.root.templates = templates(CreationStyle::Flexible, open("", Amounts::weight(1.0)));
    plan
}

fn paths(cluster: &mut Cluster) -> Vec<String> {
    cluster.settle();
    cluster.queue_reports("").iter().map(|queue| queue.path.to_string()).collect()
}

#[test]
fn a_refresh_applies_to_applications_that_wait() {
    let mut cluster = Cluster::new(split(25.0));
    let ann = cluster.start("a", "ann", 200, gb(1));
    assert_eq!(cluster.counts([ann]), [25]);
    cluster.refresh(split(75.0)).unwrap();
    assert_eq!(cluster.counts([ann]), [75]);
}

#[test]
fn a_capacity_queue_is_removed_only_once_stopped_and_drained() {
    let mut cluster = Cluster::new(split(25.0));
    let ann = cluster.start("a", "ann", 1, gb(1));
    let without_a = || QueuePlan::capacity([elastic("b", 100.0)]);
    assert!(cluster.refresh(without_a()).unwrap_err().0.ends_with("Current State : RUNNING"));
    assert_eq!(cluster.share_of("b"), 75);

    cluster
        .refresh(with(split(25.0), |plan| plan.root.children[0].state = QueueState::Stopped))
        .unwrap();
    assert_eq!(cluster.queue_report("a", "").unwrap().status, QueueStatus::Draining);
    assert!(cluster.refresh(without_a()).is_err());
    cluster.remove_application(ann);
    cluster.refresh(without_a()).unwrap();
    assert_eq!(paths(&mut cluster), ["root", "root.b"]);
}

#[test]
fn one_refresh_may_both_stop_and_remove_an_empty_queue() {
    let mut cluster = Cluster::new(split(25.0));
    let without_a = QueuePlan::capacity([elastic("b", 100.0)]);
    cluster.refresh(QueuePlan { retired: ["root.a".to_owned()].into(), ..without_a }).unwrap();
    assert_eq!(paths(&mut cluster), ["root", "root.b"]);
}

#[test]
fn some_changes_need_a_restart() {
    let mut cluster = Cluster::new(split(25.0));
    let mut refusal =
        |change: fn(&mut QueuePlan)| cluster.refresh(with(split(25.0), change)).unwrap_err().0;
    let to_parent = refusal(|plan| plan.root.children[0].children = vec![elastic("x", 100.0)]);
    assert!(to_parent.starts_with("Can not convert the leaf queue: root.a"));
    let smaller = refusal(|plan| plan.root.children[0].maximum_allocation = Some(gb(2)));
    assert!(smaller.contains("the maximum allocation size can not be decreased"));
    let managed = refusal(|plan| {
        plan.root.templates =
            templates(CreationStyle::Managed { refuse_when_full: false }, elastic("", 10.0));
    });
    assert!(managed.starts_with("Can not convert parent queue: root"));
    assert!(refusal(|plan| *plan = QueuePlan::fifo()).contains("scheduler.class"));
}

#[test]
fn a_fair_queue_that_is_dropped_or_made_a_parent_changes_once_it_is_empty() {
    let leaf = |name| QueueSpec::fair(name, 1.0);
    let mut cluster = Cluster::new(QueuePlan::fair([leaf("a"), leaf("b"), leaf("idle")]));
    let applications = ["a", "b"].map(|queue| cluster.start(queue, "ann", 1, gb(1)));
    cluster.refresh(QueuePlan::fair([leaf("b").with_children([leaf("x")])])).unwrap();
    assert_eq!(paths(&mut cluster), ["root", "root.a", "root.b"]);
    applications.into_iter().for_each(|id| drop(cluster.remove_application(id)));
    assert_eq!(paths(&mut cluster), ["root", "root.b", "root.b.x"]);
}

#[test]
fn a_moved_application_takes_its_containers_and_requests_along() {
    let mut cluster = Cluster::new(split(25.0));
    let ann = cluster.start("a", "ann", 60, gb(1));
    cluster.settle();
    assert_eq!(cluster.move_application(ann, "b").as_deref(), Ok("root.b"));
    assert_eq!(cluster.counts([ann]), [60]);
    assert_eq!(
        ["a", "b"].map(|queue| cluster.queue_report(queue, "").unwrap().containers),
        [0, 60]
    );
    assert!(cluster.move_application(ann, "root").unwrap_err().0.ends_with("is not a Leaf Queue."));
}

#[test]
fn fair_refuses_a_move_that_would_break_a_limit() {
    let small = QueueSpec::fair("small", 1.0).with_maximum(Amounts::absolute(size(5, 5)));
    let closed = QueueSpec { maximum_running: Some(0), ..QueueSpec::fair("closed", 1.0) };
    let mut cluster = Cluster::new(QueuePlan::fair([QueueSpec::fair("a", 1.0), small, closed]));
    let ann = cluster.start("a", "ann", 6, gb(1));
    cluster.settle();
    assert!(cluster.move_application(ann, "small").unwrap_err().0.contains("maxShare"));
    assert!(cluster.move_application(ann, "closed").unwrap_err().0.contains("maxRunningApps"));
}

#[test]
fn flexible_queues_take_their_weight_and_go_when_idle() {
    let mut cluster = Cluster::new(flexible());
    let applications =
        ["fixed", "root.ann", "root.team.bob"].map(|queue| cluster.start(queue, "ann", 200, gb(1)));
    assert_eq!(cluster.counts(applications), [50, 25, 25]);
    cluster.refresh(flexible()).unwrap();
    cluster.remove_application(applications[2]);
    cluster.wait_seconds(299);
    assert_eq!(cluster.share_of("fixed"), 50);
    cluster.wait_seconds(301);
    assert_eq!(paths(&mut cluster), ["root", "root.fixed", "root.ann"]);
    assert_eq!(cluster.share_of("fixed"), 67);
}

#[test]
fn a_refused_submission_leaves_no_queue_behind() {
    let mut cluster = Cluster::new(flexible());
    for queue in ["root.x.y.z", "root.fixed.x", "root..x", "root. x"] {
        assert!(cluster.try_start(queue, "ann", |_| {}).is_err(), "{queue}");
    }
    let too_large = spinnery_records::Ask::anywhere(key(0), gb(99), 1);
    assert!(
        cluster.try_start("root.x.y", "ann", |submission| submission.am = vec![too_large]).is_err()
    );
    assert_eq!(paths(&mut cluster), ["root", "root.fixed"]);
}

#[test]
fn a_lost_node_returns_its_containers_and_a_shrunken_one_keeps_them() {
    let mut cluster = Cluster::of(one_queue(), 2, size(4, 4));
    let ann = cluster.start("q", "ann", 100, gb(1));
    cluster.settle();
    assert_eq!(cluster.remove_node(&node(0)).len(), 4);
    cluster.set_node_capacity(&node(1), size(2, 2));
    assert_eq!(cluster.counts([ann]), [4]);
    cluster.finish_containers(ann, 3);
    assert_eq!(cluster.counts([ann]), [2]);
}
