//! Reading capacity-scheduler.xml.

use std::time::Duration;

use spinnery_conf::queues::*;
use spinnery_records::{Priority, Resources};

use crate::LoadedPlan;

const TWO: &str = "root.queues=a,b; root.a.capacity=40; root.b.capacity=60;";
const NESTED: &str = "root.a.queues=x; root.a.x.capacity=100;";

fn with(settings: &str) -> LoadedPlan {
    LoadedPlan::capacity(&format!("{TWO}{}", settings.replace("NESTED", NESTED)))
}

#[test]
fn without_a_file_there_is_one_default_queue() {
    let stock = LoadedPlan::of(&[]).assert_clean();
    assert_eq!(stock.plan.queues().len(), 2);
    assert_eq!(stock.queue("root.default").share("").capacity, Amounts::percent(100.0));
    LoadedPlan::capacity("").assert_problem(true, "root.queues: is not set");
}

#[test]
fn capacities_come_in_every_spelling() {
    let capacity =
        |settings: &str| with(settings).assert_clean().queue("root.a").share("").capacity;
    assert_eq!(capacity("root.a.capacity=\n 40.0f "), Amounts::percent(40.0));
    assert_eq!(capacity("root.a.capacity=1.5w; root.b.capacity=1w"), Amounts::weight(1.5));
    assert_eq!(
        capacity("root.a.capacity=[memory=4Gi, vcores=2]; root.b.capacity=[memory=1]"),
        Amounts::absolute(Resources::new(4096, 2))
    );
    let mixed = capacity("legacy-queue-mode.enabled=false; root.a.capacity=[memory=50%,vcores=2w]");
    assert_eq!(mixed.0[..2], [Amount::Percent(50.0), Amount::Weight(2.0)]);
}

#[test]
fn what_apache_yarn_refuses_is_one_error() {
    let absolute = "root.a.capacity=[memory=4096,vcores=4]; root.b.capacity=[memory=1,vcores=1];";
    let cases = [
        ("root.a.capacity=30", "add up to 90 (a 30 + b 60)"),
        ("root.a.capacity=40%", "root.a.capacity: \"40%\" is not valid"),
        ("root.maximum-am-resource-percent=half", "write a number"),
        ("root.a.capacity=140", "from 0 to 100"),
        ("root.a.capacity=2w", "root.a has a weight, but root.b has a percentage"),
        ("NESTED root.a.capacity=0; root.b.capacity=100", "root.a has no capacity"),
        ("root.a.accessible-node-labels.gpu.capacity=50", "for the label gpu add up to 50"),
        ("root.gone.accessible-node-labels.gpu=1", "names a label but no setting"),
        (&format!("{absolute} NESTED"), "on both levels"),
        (
            &format!("{absolute} NESTED root.a.x.capacity=[memory=5000,vcores=1]"),
            "more than its own",
        ),
        (&format!("{absolute} root.a.maximum-capacity=[memory=1024]"), "above the queue's maximum"),
        ("NESTED root.a.state=STOPPED; root.a.x.state=RUNNING", "its parent, root.a, is STOPPED"),
        ("root.ordering-policy=fair", "not a policy for a parent"),
        ("root.a.maximum-allocation-mb=9000", "raise yarn.scheduler.maximum-allocation-mb"),
        ("root.a.maximum-application-lifetime=5; root.a.default-application-lifetime=6", "above"),
        (
            "root.a.minimum-user-limit-percent=50; root.b.minimum-user-limit-percent=10; root.user-settings.ann.weight=3",
            "root.user-settings.ann.weight: 3 is out of range for root.a",
        ),
        ("NESTED root.a.accessible-node-labels=g; root.a.x.accessible-node-labels=*", "not among"),
        ("root.a.accessible-node-labels= ; root.a.default-node-label-expression=g", "may not use"),
        ("root.a.acl_application_max_priority=[user=ann]", "max_priority is missing"),
        ("queue-mappings=u:ann:nowhere", "there is no queue nowhere"),
        ("queue-mappings=u:%user:a.%user", "root.a is a leaf queue"),
        ("queue-mappings=ann:a", "write u:user:queue"),
        (
            "mapping-rule-format=json; mapping-rule-json={\"rules\":[{\"type\":\"user\"}]}",
            "missing field",
        ),
        ("yarn.resource-types=gpu", "counts only memory"),
        ("yarn.scheduler.minimum-allocation-mb=0", "write at least 1"),
    ];
    for (settings, text) in cases {
        let mut loaded = with(settings);
        loaded.problems.retain(|problem| problem.is_error());
        loaded.assert_problem(true, text);
    }
}

#[test]
fn what_apache_yarn_ignores_is_one_warning() {
    let cases = [
        ("root.a.maximum-capcity=50", "did you mean maximum-capacity?"),
        ("root.a.disable-preemption=true", "did you mean disable_preemption?"),
        ("root.a.acl_submit_jobs=*", "did you mean acl_submit_applications?"),
        ("root.A.state=STOPPED", "no queue root.A; did you mean root.a?"),
        ("root.reports.capacity=10", "add reports to yarn.scheduler.capacity.root.queues"),
        ("NESTED root.x.state=STOPPED", "did you mean root.a.x?"),
        ("NESTED root.a.user-limit-factor=2", "set it on the leaves"),
        ("root.a.leaf-queue-template.capacity=5", "auto-create-child-queue.enabled to true"),
        ("node-locality-dely=1", "did you mean yarn.scheduler.capacity.node-locality-delay?"),
        ("maximum-am-resource-percent=20", "write 0.2 for 20%"),
        ("root.a.acl_submit_applications=ann", "set yarn.acl.enable to true"),
        ("yarn.acl.enable=true; root.a.acl_submit_applications=ann", "may administer the root"),
        ("root.auto-queue-creation-v2.enabled=true", "beside children without weights"),
        ("lazy-preemption-enabled=true", "unsupported"),
        ("yarn.scheduler.fair.preemption=true", "the Fair Scheduler is not in use"),
    ];
    for (settings, text) in cases {
        with(settings).assert_problem(false, text);
    }
    with("schedule-asynchronously.enable=true").assert_clean();
}

#[test]
fn every_error_comes_in_one_run_with_its_line() {
    let loaded = with("root.a.state=PAUSED; root.b.user-limit-factor=two; root.b.capacity=50");
    let lines: Vec<_> = loaded
        .problems
        .iter()
        .map(|problem| (problem.file.as_str(), problem.line.is_some()))
        .collect();
    assert_eq!(lines, [("capacity-scheduler.xml", true); 3]);
}

#[test]
fn children_inherit_the_same_settings_as_in_hadoop() {
    let loaded = with(
        "NESTED root.a.state=stopped; root.a.disable_preemption=true; root.a.maximum-allocation-mb=2048;
         root.a.user-settings.j.doe.weight=0.5; root.a.maximum-application-lifetime=60;
         root.a.default-node-label-expression=g; root.ordering-policy=priority-utilization",
    )
    .assert_clean();
    let leaf = loaded.queue("root.a.x");
    assert_eq!((leaf.state, leaf.preemption.preemptable), (QueueState::Stopped, false));
    assert_eq!(
        leaf.maximum_allocation.map(|size| (size.memory_mb(), size.vcores())),
        Some((2048, 4))
    );
    assert_eq!(leaf.user_limits.as_ref().unwrap().weights["j.doe"], 0.5);
    assert_eq!(leaf.lifetimes.default, Some(Duration::from_secs(60)));
    assert_eq!(leaf.default_label.as_deref(), Some("g"));
    assert_eq!(
        (loaded.queue("root.a").ordering, leaf.ordering),
        (Ordering::PriorityUtilization, Ordering::Fifo)
    );
}

#[test]
fn hadoops_oddities_are_kept() {
    let no_maximum = with("NESTED root.a.default-application-lifetime=60").assert_clean();
    assert_eq!(no_maximum.queue("root.a.x").lifetimes.default, None);
    with("root.b.capacity=[memory=1024,vcores=1]").assert_problem(false, "root.a has a percentage");
    with("root.a.capacity=[memory=1024,vcores=1]").assert_problem(true, "has absolute amounts");
    with("root.a.maximum-capacity=150").assert_problem(false, "out of range");
    with("root.a.maximum-allocation=memory-mb=4G").assert_problem(false, "allows no container");

    let by_group = with(
        "yarn.cluster.max-application-priority=9; root.a.acl_application_max_priority=[group=ops max_priority=5]",
    );
    let acls = &by_group.queue("root.a").acls;
    assert!(acls.allows_priority("ops", &[], Priority(5)));
    assert!(!acls.allows_priority("ann", &["ops".into()], Priority(5)));
}

#[test]
fn the_most_specific_template_wins() {
    let loaded = with(
        "root.a.auto-queue-creation-v2.enabled=true; root.*.auto-queue-creation-v2.template.priority=1;
         root.a.auto-queue-creation-v2.template.capacity=2w;
         root.a.auto-queue-creation-v2.leaf-template.capacity=3w;
         root.a.*.auto-queue-creation-v2.template.maximum-capacity=80",
    )
    .assert_clean();
    let templates = loaded.queue("root.a").templates.as_ref().unwrap();
    let leaf = &templates.leaf;
    let parent = templates.parent.as_ref().unwrap();
    assert_eq!((leaf.share("").capacity, leaf.priority), (Amounts::weight(3.0), Priority(1)));
    assert_eq!((leaf.am_fraction, leaf.user_limits.as_ref().unwrap().factor), (Some(1.0), None));
    assert_eq!(parent.share("").capacity, Amounts::weight(2.0));
    let further = parent.templates.as_ref().unwrap().leaf.share("");
    assert_eq!((further.capacity, further.maximum), (Amounts::weight(1.0), Amounts::percent(80.0)));
}

#[test]
fn preemption_needs_its_monitor() {
    let wait = "yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill=5";
    assert_eq!(with(wait).plan.preemption, None);
    let on =
        with(&format!("yarn.resourcemanager.scheduler.monitor.enable=true; {wait}")).assert_clean();
    let expected =
        Preemption { wait_before_kill: Duration::from_millis(5), ..Preemption::CAPACITY };
    assert_eq!(on.plan.preemption, Some(expected));
}

#[test]
fn a_tree_has_limits() {
    let level =
        |depth: usize| format!("root{0}.queues=q; root{0}.q.capacity=100;", ".q".repeat(depth));
    let chain = |depth| LoadedPlan::capacity(&(0..depth).map(level).collect::<String>());
    chain(MAX_QUEUE_DEPTH).assert_clean();
    assert!(chain(MAX_QUEUE_DEPTH + 1).problems[0].message.contains("more than 32 deep"));
    LoadedPlan::capacity(&format!("root.queues={}", "q".repeat(MAX_QUEUE_PATH)))
        .assert_problem(true, "over 1024 bytes");
}
