//! Node labels, exclusive and not.

use spinnery_conf::queues::{AccessibleLabels, Amounts, Preemption, QueuePlan, QueueSpec};
use spinnery_records::{ApplicationId, Ask};
use spinnery_schedulers::{AskError, WaitKind};

use crate::cluster::*;

/// Four of the ten nodes have `gpu`: a quarter for `a`, the rest for `b`, and none for `plain`.
fn labelled(is_exclusive: bool) -> Cluster {
    let with_gpu = |name, percent| {
        with(elastic(name, 25.0), |queue| {
            queue.accessible_labels = AccessibleLabels::Only(["gpu".to_owned()].into());
            queue.share_mut("gpu").capacity = Amounts::percent(percent);
        })
    };
    let plain = QueueSpec {
        accessible_labels: AccessibleLabels::Only([].into()),
        ..elastic("plain", 50.0)
    };
    let b = QueueSpec { default_label: Some("gpu".to_owned()), ..with_gpu("b", 75.0) };
    let plan = QueuePlan::capacity([with_gpu("a", 25.0), b, plain]);
    let mut cluster = Cluster::new(QueuePlan {
        labels_enabled: true,
        preemption: Some(Preemption::CAPACITY),
        ..plan
    });
    cluster.add_labels(&[("gpu".to_owned(), is_exclusive)]).unwrap();
    for host in ["n0", "n1", "n2", "n3"] {
        cluster.set_node_label(host, None, "gpu").unwrap();
    }
    cluster
}

fn ask_for(
    cluster: &mut Cluster,
    id: ApplicationId,
    label: &str,
    count: u32,
) -> Result<(), AskError> {
    cluster.set_asks(
        id,
        vec![Ask { partition: Some(label.into()), ..Ask::anywhere(key(1), gb(1), count) }],
    )
}

#[test]
fn each_partition_is_divided_by_its_own_capacities() {
    let mut cluster = labelled(true);
    let applications = ["a", "b", "plain"].map(|queue| cluster.start(queue, "ann", 200, gb(1)));
    ask_for(&mut cluster, applications[0], "gpu", 200).unwrap();
    assert_eq!(cluster.counts(applications), [10, 30, 60]);
    assert!(
        cluster
            .held_by(applications[1])
            .iter()
            .all(|grant| cluster.node_label(&grant.node) == "gpu")
    );
}

#[test]
fn only_a_partition_that_is_not_exclusive_lends_its_idle_room() {
    for (is_exclusive, expected) in [(true, 60), (false, 90)] {
        let mut cluster = labelled(is_exclusive);
        let applications =
            [cluster.start("plain", "ann", 200, gb(1)), cluster.start("b", "bob", 10, gb(1))];
        assert_eq!(cluster.counts(applications), [expected, 10]);
    }
}

#[test]
fn borrowed_room_is_the_last_resort_never_an_ams_and_is_taken_back() {
    let mut cluster = labelled(false);
    let ann = cluster.start("plain", "ann", 60, gb(1));
    assert!(cluster.held_by(ann).iter().all(|grant| cluster.node_label(&grant.node).is_empty()));
    let am = cluster.start_with_am("plain", "cy", gb(1));
    cluster.ask(ann, 200, gb(1));
    assert_eq!(cluster.counts([ann, am]), [100, 0]);

    let owner = cluster.start("b", "bob", 30, gb(1));
    cluster.wait_seconds(600);
    assert_eq!(cluster.counts([ann, owner]), [70, 30]);
}

#[test]
fn a_label_must_be_single_known_and_open_to_the_queue() {
    let mut cluster = labelled(true);
    let [a, plain] = ["a", "plain"].map(|queue| cluster.start(queue, "ann", 0, gb(1)));
    let mut refusal = |id, label| ask_for(&mut cluster, id, label, 1).unwrap_err().to_string();
    assert!(
        refusal(plain, "gpu").contains("queue=plain doesn't have permission to access all labels")
    );
    assert!(refusal(a, "gpu&&ssd").contains("specified more than one node label"));

    for (labels_enabled, expected) in
        [(true, "cluster do not contain"), (false, "node label not enabled")]
    {
        let mut cluster = Cluster::new(QueuePlan { labels_enabled, ..one_queue() });
        let ann = cluster.start("q", "ann", 0, gb(1));
        assert!(ask_for(&mut cluster, ann, "gpu", 1).unwrap_err().to_string().contains(expected));
    }
}

#[test]
fn running_containers_follow_their_node_to_another_partition() {
    let mut cluster = labelled(true);
    let bob = cluster.start("b", "bob", 50, gb(1));
    cluster.settle();
    for host in ["n0", "n1", "n2", "n3"] {
        cluster.set_node_label(host, Some(8041), "").unwrap();
    }
    assert_eq!(cluster.waits_for(bob), Some(WaitKind::NoNodeWithLabel));
    assert_eq!(cluster.queue_report("b", "").unwrap().used, size(40, 40));

    cluster.set_node_label("n10", None, "gpu").unwrap();
    cluster.add_nodes(1, size(10, 10));
    assert_eq!(cluster.counts([bob]), [50]);
}

#[test]
fn a_label_goes_only_when_no_queue_names_it() {
    let mut cluster = labelled(true);
    assert!(
        cluster
            .remove_labels(&["gpu".to_owned()])
            .unwrap_err()
            .0
            .contains("queue=root.a is using this label")
    );
    assert!(cluster.add_labels(&[("gpu".to_owned(), false)]).is_err());
    assert!(
        cluster.add_labels(&[("ssd".to_owned(), false), ("no good".to_owned(), true)]).is_err()
    );

    cluster.add_labels(&[("ssd".to_owned(), false)]).unwrap();
    cluster.set_node_label("n9", None, "ssd").unwrap();
    let ann = cluster.start("plain", "ann", 200, gb(1));
    assert_eq!(cluster.counts([ann]), [60]);
    cluster.remove_labels(&["ssd".to_owned()]).unwrap();
    cluster.finish_containers(ann, 60);
    assert_eq!((cluster.node_label(&node(9)), cluster.labels().len()), ("", 1));
    assert_eq!(cluster.queue_report("plain", "").unwrap().used, size(60, 60));
}

#[test]
fn access_to_a_label_without_a_capacity_there_gives_nothing() {
    let mut cluster = Cluster::new(QueuePlan { labels_enabled: true, ..one_queue() });
    cluster.add_labels(&[("gpu".to_owned(), true)]).unwrap();
    cluster.set_node_label("n0", None, "gpu").unwrap();
    let ann = cluster.start("q", "ann", 0, gb(1));
    ask_for(&mut cluster, ann, "gpu", 1).unwrap();
    assert!(cluster.explanation(ann).ends_with("root.q.accessible-node-labels.gpu.capacity."));
}

#[test]
fn ams_that_fill_a_partition_are_no_deadlock_while_their_workers_run_on_a_label() {
    let queue = with(elastic("q", 100.0), |queue| {
        queue.accessible_labels = AccessibleLabels::Only(["gpu".to_owned()].into());
        queue.share_mut("gpu").capacity = Amounts::percent(100.0);
    });
    let plan = QueuePlan { labels_enabled: true, ..QueuePlan::capacity([queue]) };
    let mut cluster = Cluster::of(plan, 2, size(4, 4));
    cluster.add_labels(&[("gpu".to_owned(), true)]).unwrap();
    cluster.set_node_label("n1", None, "gpu").unwrap();
    let busy = cluster.start_with_am("q", "ann", gb(4));
    cluster.settle();
    ask_for(&mut cluster, busy, "gpu", 10).unwrap();
    let waiting = cluster.start("q", "bob", 1, gb(1));
    assert_eq!(cluster.counts([busy, waiting]), [5, 0]);
    let wait = cluster.waits_for(waiting);
    assert!(wait.is_some_and(|wait| wait != WaitKind::Deadlock), "{wait:?}");
}
