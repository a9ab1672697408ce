//! How the policies combine with minimums, maximums, labels, reservations and automatic queues.

use spinnery_conf::queues::{CreationStyle, Templates};
use spinnery_records::Ask;
use spinnery_schedulers::WaitKind;

use super::*;

const ALL: [&str; 3] = ["mryarn", "qknober", "flex"];
const QUEUES_AND_USERS: [(&str, &str); 2] = [("a", "a"), ("b", "b")];

#[test]
fn a_configured_minimum_comes_first_and_a_percentage_is_only_a_weight() {
    let amount = Amounts::absolute(vector((40, 40)));
    let fair = [
        QueueSpec::fair("a", 1.0),
        with(QueueSpec::fair("b", 1.0), |queue| queue.share_mut("").minimum = amount),
    ];
    let plans = [
        (QueuePlan::fair(fair), 40),
        (QueuePlan::capacity([open("a", amount), open("b", amount)]), 40),
        (QueuePlan::capacity([elastic("a", 60.0), elastic("b", 40.0)]), 0),
    ];
    for (plan, kept) in plans {
        let mut example = Example::of(
            everywhere(plan, ordering("mryarn floor=0")),
            (100, 100),
            &QUEUES_AND_USERS,
            &[(1, 1); 2],
        );
        (0..3).for_each(|_| drop(example.round(&[0, 100])));
        assert_eq!(example.round(&[100, 100])[1], kept);
    }
}

#[test]
fn what_a_limit_withholds_is_not_lost_by_sharing() {
    for text in ALL {
        let capped = elastic("a", 50.0).with_maximum(Amounts::percent(50.0));
        let mut limited = QueueSpec::percent("b", 50.0);
        limited.user_limits.as_mut().unwrap().factor = Some(0.4);
        let plan = everywhere(QueuePlan::capacity([capped, limited]), ordering(text));
        let mut example = Example::of(plan, (100, 100), &QUEUES_AND_USERS, &[(1, 1); 2]);
        assert_eq!(example.fill(&[PLENTY; 2]), [50, 21], "{text}");
        let kinds = [0, 1].map(|child| example.cluster.waits_for(example.children[child].id));
        assert_eq!(kinds, [Some(WaitKind::QueueMaximum), Some(WaitKind::UserLimit)]);
        example.cluster.wait(ROUND);
        example.ledger().iter().for_each(|line| assert_near(line.beta, 1.0, 1e-6));
    }
}

#[test]
fn each_label_has_its_own_ledger() {
    let queue = |name| {
        with(elastic(name, 50.0), |queue| queue.share_mut("gpu").capacity = Amounts::percent(50.0))
    };
    let plan = everywhere(QueuePlan::capacity(["a", "b"].map(queue)), ordering("mryarn floor=0"));
    let mut example = Example::of(
        QueuePlan { labels_enabled: true, ..plan },
        (10, 10),
        &QUEUES_AND_USERS,
        &[(1, 1); 2],
    );
    example.cluster.add_labels(&[("gpu".to_owned(), true)]).unwrap();
    example.cluster.set_node_label("n1", None, "gpu").unwrap();
    example.cluster.add_nodes(1, vector((10, 10)));
    let ask_for_gpu = |example: &mut Example, child: usize| {
        let ask = Ask { partition: Some("gpu".into()), ..Ask::anywhere(key(2), gb(1), 100) };
        example.cluster.set_asks(example.children[child].id, vec![ask]).unwrap();
    };
    ask_for_gpu(&mut example, 1);
    (0..3).for_each(|_| assert_eq!(example.round(&[]), [0, 10]));
    ask_for_gpu(&mut example, 0);
    assert_eq!(example.round(&[100, 100]), [10 + 5, 5]);
    let report = example.cluster.policy_report(example.cluster.now);
    let roots = report.queues.iter().filter(|queue| queue.queue == "root");
    assert_eq!(
        Vec::from_iter(roots.map(|queue| (&*queue.label, queue.ledger[1].beta > 1.1))),
        [("", false), ("gpu", true)]
    );
}

#[test]
fn a_large_request_below_its_share_still_reserves_a_node() {
    for text in ALL {
        let mut plan = plan(ChildKind::CapacityQueues, ordering(text), &[1.0; 2]);
        plan.reservations.node_fraction = 1.0;
        let mut example = Example::of(plan, (20, 20), &QUEUES_AND_USERS, &[(1, 1), (6, 6)]);
        example.fill(&[PLENTY, 0]);
        example.fill(&[PLENTY, 1]);
        example.cluster.finish_containers(example.children[0].id, 6);
        assert_eq!(example.held(), [14, 1], "{text}");
    }
}

#[test]
fn a_leaf_beneath_fair_may_have_one_and_shares_among_its_users_first() {
    for text in ALL {
        let leaf = QueueSpec { ordering: ordering(text), ..QueueSpec::fair("q", 1.0) };
        let queues_and_users = [("q", "a"), ("q", "a"), ("q", "b")];
        let mut example =
            Example::of(QueuePlan::fair([leaf]), (20, 20), &queues_and_users, &[(1, 1); 3]);
        assert_eq!(example.fill(&[7, PLENTY, 10]), [5, 5, 10], "{text}");
        example.end_all();
        example.fill(&[1, 0, 0]);
        assert_eq!(example.cluster.headroom(example.children[0].id), vector((19, 19)));
    }
}

#[test]
fn an_auto_created_queue_brings_its_ordering_and_finds_its_ledger_again() {
    let mut plan = QueuePlan::fair([]);
    plan.root.templates = Some(Box::new(Templates {
        style: CreationStyle::Flexible,
        leaf: QueueSpec { ordering: ordering("mryarn floor=0"), ..QueueSpec::fair("*", 1.0) },
        parent: None,
        maximum_depth: 1,
        maximum_queues: 10,
        expiry: Some(Duration::from_secs(10)),
    }));
    let mut example = Example::of(plan, (10, 10), &[("q", "a"), ("q", "b")], &[(1, 1); 2]);
    (0..3).for_each(|_| drop(example.round(&[0, 10])));
    example
        .children
        .iter()
        .for_each(|&Child { id, .. }| drop(example.cluster.remove_application(id)));
    example.cluster.wait(ROUND);
    assert!(example.cluster.queue_report("root.q", "").is_none());
    example.children = ["a", "b"]
        .map(|user| Child { id: example.cluster.start("q", user, 0, gb(1)), task: gb(1) })
        .into();
    assert_eq!(example.round(&[10, 10]), [10, 0]);
}
