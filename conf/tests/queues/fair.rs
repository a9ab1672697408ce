//! Reading the Fair Scheduler's keys and its allocation file.

use std::time::Duration;

use spinnery_conf::queues::*;
use spinnery_records::Resources;

use crate::LoadedPlan;

fn queue_with(elements: &str) -> LoadedPlan {
    LoadedPlan::fair(&format!("<queue name='a'>{elements}</queue>"))
}

fn policy(rules: &str) -> LoadedPlan {
    LoadedPlan::fair(&format!("<queuePlacementPolicy>{rules}</queuePlacementPolicy>"))
}

#[test]
fn resources_come_in_every_spelling() {
    let fixed = Amount::Absolute;
    let percent = Amount::Percent;
    let cases = [
        ("1024 mb, 2 vcores", [fixed(1024), fixed(2)]),
        ("1024\u{a0}mb,\u{a0}2\u{a0}vcores", [fixed(1024), fixed(2)]),
        ("2vcores,1024MB", [fixed(1024), fixed(2)]),
        ("\n 1024.5 mb 2 vcores ", [fixed(1024), fixed(2)]),
        ("vcores = 2, memory-mb = 1024", [fixed(1024), fixed(2)]),
        ("memory-mb=1024", [fixed(1024), percent(100.0)]),
        ("50.5 %", [percent(50.5), percent(50.5)]),
        ("30% CPU, 55% memory", [percent(55.0), percent(30.0)]),
        ("vcores=30%", [percent(100.0), percent(30.0)]),
    ];
    for (text, expected) in cases {
        let loaded = queue_with(&format!("<maxResources>{text}</maxResources>")).assert_clean();
        assert_eq!(loaded.queue("root.a").share("").maximum.0[..2], expected, "{text}");
    }
    for text in [
        "",
        "1024 mb",
        "1 gb, 1 vcores",
        "-1 mb, 1 vcores",
        "memory=1",
        "memory-mb=1G",
        "50% cpu",
        "memory-mb=5%, vcores=1",
    ] {
        queue_with(&format!("<maxResources>{text}</maxResources>"))
            .assert_problem(true, ":1: maxResources: ");
    }
}

#[test]
fn what_apache_yarn_refuses_is_one_error() {
    queue_with("<weight>heavy</weight>").assert_problem(true, "write a number");
    queue_with("<aclSubmitApps/>").assert_problem(true, "one space for nobody");
    queue_with("<queue name='b.c'/>").assert_problem(true, "has a dot");
    queue_with("<queue name='b'/><maxAMShare>0.1</maxAMShare>")
        .assert_problem(true, "for leaf queues");
    LoadedPlan::fair("<queue name='root'/>\n<queue name='a'/>")
        .assert_problem(true, ":2: queue: stands beside");
    LoadedPlan::fair("<defaultQueueSchedulingPolicy>FIFO</defaultQueueSchedulingPolicy>")
        .assert_problem(true, "each leaf");
    policy("<rule name='specified'/>").assert_problem(true, "may give no queue");
    policy("<rule name='user'/><rule name='default'/>").assert_problem(true, "never be reached");
    policy("<rule name='primarygroup'/>").assert_problem(true, "did you mean primaryGroup?");
    policy("<rule name='nestedUserQueue'/>").assert_problem(true, "needs a <rule> inside");
    policy("<rule name='nestedUserQueue'><rule name='user'/></rule>")
        .assert_problem(true, "cannot give the parent");
    LoadedPlan::fair_with(&[("yarn.scheduler.fair.allocation.file", "/no/such/file.xml")], "")
        .assert_problem(true, "cannot be read");
}

#[test]
fn what_apache_yarn_ignores_is_one_warning() {
    queue_with("<maxResource>50%</maxResource>")
        .assert_problem(false, "did you mean <maxResources>?");
    queue_with("<maxRunningJobs>5</maxRunningJobs>")
        .assert_problem(false, "YARN has <maxRunningApps>");
    queue_with("<userMaxAppsDefault>5</userMaxAppsDefault>")
        .assert_problem(false, "under <allocations>");
    queue_with("<minResources>50%</minResources>").assert_problem(false, "as it is a percentage");
    queue_with("<weight>1</weight><weight>2</weight>").assert_problem(false, "replaces the value");
    LoadedPlan::fair("<queue name='a' weight='2'/>").assert_problem(false, "settings as elements");
    let root = "<queue name='root'><schedulingPolicy>fair</schedulingPolicy></queue>";
    LoadedPlan::fair(&format!(
        "<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>{root}"
    ))
    .assert_problem(false, "those queues use fair too");
    let drf = queue_with("<schedulingPolicy>drf</schedulingPolicy>");
    drf.assert_problem(false, "not allowed beneath fair");
    assert_eq!(drf.queue("root.a").ordering, Ordering::Fair { size_based_weight: false });
}

#[test]
fn auto_created_queues_inherit_defaults_and_their_parents_settings() {
    let loaded = LoadedPlan::fair(
        "<queueMaxAppsDefault>7</queueMaxAppsDefault><queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
         <defaultMinSharePreemptionTimeout>30</defaultMinSharePreemptionTimeout>
         <user name='ann'><maxRunningApps>2</maxRunningApps></user>
         <pool name='a' type='parent'><allowPreemptionFrom>false</allowPreemptionFrom>
           <maxChildResources>10%</maxChildResources>
           <maxContainerAllocation>2048 mb, 9 vcores</maxContainerAllocation></pool>",
    )
    .assert_clean();
    assert_eq!(loaded.plan.running_per_user.of("ann"), &Some(2));
    let templates = loaded.queue("root.a").templates.as_ref().unwrap();
    let leaf = &templates.leaf;
    assert_eq!((leaf.maximum_running, leaf.am_fraction), (Some(7), None));
    assert_eq!(leaf.preemption.minimum_share_timeout, Some(Duration::from_secs(30)));
    assert!(!leaf.preemption.preemptable);
    assert_eq!(leaf.maximum_allocation, Some(Resources::new(2048, 4)));
    assert_eq!(leaf.share("").maximum, Amounts::percent(10.0));
    let grandchild = &templates.parent.as_ref().unwrap().templates.as_ref().unwrap().leaf;
    assert_eq!(grandchild.share("").maximum, Amounts::percent(100.0));
}

#[test]
fn the_sites_keys_apply() {
    let settings = [
        ("yarn.scheduler.increment-allocation-mb", "512"),
        ("yarn.scheduler.fair.preemption", "true"),
        ("yarn.scheduler.fair.user-as-default-queue", "false"),
        ("yarn.scheduler.fair.locality.threshold.node", "0.5"),
        ("yarn.scheduler.fair.locality.threshold.rack", "2"),
        ("yarn.scheduler.fair.assignmultiple", "true"),
    ];
    let plan = LoadedPlan::fair_with(&settings, "").assert_clean().plan;
    assert_eq!(plan.allocation.step, Resources::new(512, 1));
    assert_eq!(plan.reservations.smallest_request, Resources::new(1024, 2));
    assert_eq!(plan.preemption, Some(Preemption::FAIR));
    assert_eq!(plan.locality, LocalityDelay::Fractions { node: 0.5, rack: 1.0 });
    let rules = [QueueSource::Specified, QueueSource::Fixed("root.default".into())];
    assert_eq!(
        plan.placement.rules,
        PlacementRules::Fair(rules.map(|source| FairRule::new(source, true)).into())
    );
    assert!(plan.watched_file.unwrap().ends_with("fair-scheduler.xml"));
}

#[test]
fn a_tree_has_limits() {
    let nested =
        |depth| LoadedPlan::fair(&("<queue name='q'>".repeat(depth) + &"</queue>".repeat(depth)));
    nested(MAX_QUEUE_DEPTH).assert_clean();
    nested(MAX_QUEUE_DEPTH + 1).assert_problem(true, "more than 32 deep");
    let wide: String =
        (0..=MAX_QUEUES).map(|number| format!("<queue name='q{number}'/>")).collect();
    LoadedPlan::fair(&wide).assert_problem(true, "more than 50000 queues");
}
