//! Tests of scenarios whose queues come from a configuration directory.

use spinnery_conf::to_xml;
use spinnery_simulator::Millis;

use super::*;

const FAIR: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";

/// A Capacity Scheduler directory with two queues of half the cluster each. `settings` adds
/// space-separated `key=value` pairs.
fn capacity(settings: &str, site: &[(&str, &str)], scenario: &str) -> Directory {
    let all = format!(
        "root.queues=a,b root.a.capacity=50 root.b.capacity=50 root.a.user-limit-factor=-1 {settings}"
    );
    let pairs: Vec<(String, &str)> = (all.split_whitespace())
        .filter_map(|setting| setting.split_once('='))
        .map(|(key, value)| (format!("yarn.scheduler.capacity.{key}"), value))
        .collect();
    Directory::with(&[
        ("capacity-scheduler.xml", &to_xml(pairs.iter().map(|(key, value)| (&**key, *value)))),
        ("yarn-site.xml", &to_xml(site.iter().copied())),
        ("s.toml", &format!("config = '.'\n{FOUR_SLOTS}{scenario}")),
    ])
}

#[test]
fn limits_and_mappings_apply() {
    let outcome = capacity(
        "root.a.maximum-capacity=75 queue-mappings=g:analysts:a",
        &[],
        "jobs = [{ groups = ['analysts'], tasks = 4, duration-s = 10 }]",
    )
    .run();
    assert_eq!(spans(&outcome, "root.a"), [(0.0, 10.0), (0.0, 10.0), (0.0, 10.0), (10.0, 20.0)]);
    assert_eq!((&*outcome.policy, outcome.queues[0].static_share), ("configured", 0.5));
}

#[test]
fn neither_rounding_nor_the_limit_on_ams_holds_back_jobs_without_one() {
    let jobs = "jobs = [{ queue = 'a', repeat = 8, memory-mb = 512, duration-s = 10 }]";
    let directory = capacity("", &[], jobs);
    assert_eq!(directory.run().makespan, Millis(10_000));
    assert!(directory.load().unwrap().notes[0].contains("by memory alone"));
}

#[test]
fn a_policy_replaces_every_ordering() {
    let directory = capacity(
        "",
        &[],
        "policy = ['configured', 'fair']
         jobs = [{ queue = 'a', repeat = 2, tasks = 4, duration-s = 10 }]",
    );
    let outcomes = run_all(&directory.load().unwrap());
    let second_jobs_start = outcomes.iter().map(|outcome| outcome.jobs[1].start.unwrap());
    assert_eq!(second_jobs_start.collect::<Vec<_>>(), [Millis(10_000), Millis(0)]);
}

#[test]
fn rejected_jobs_are_reported_with_the_schedulers_reason() {
    let outcome = capacity(
        "root.b.maximum-application-lifetime=5 root.b.default-application-lifetime=5",
        &[("yarn.scheduler.maximum-allocation-mb", "2048")],
        "jobs = [{ queue = 'nowhere', duration-s = 10 },
                 { queue = 'a', memory-mb = 3000, duration-s = 10 },
                 { queue = 'b', duration-s = 10 }]",
    )
    .run();
    let causes =
        ["unknown queue", "greater than maximum allowed allocation", "exceeded the lifetime"];
    assert_eq!(outcome.unfinished.len(), causes.len());
    for ((problem, cause), line) in outcome.unfinished.iter().zip(causes).zip(3..) {
        assert!(problem.message.contains(cause) && problem.line == Some(line), "{problem}");
    }
    assert_eq!(spans(&outcome, "root.b"), [(0.0, 5.0)]);
}

#[test]
fn only_errors_that_concern_scheduling_stop_a_simulation() {
    let jobs = "jobs = [{ queue = 'a', duration-s = 10 }]";
    let secure = capacity("", &[("hadoop.security.authentication", "kerberos")], jobs);
    assert_eq!(secure.run().tasks.finished, 1);
    let error = capacity("root.a.maximum-capacity=lots", &[], jobs).load().err().unwrap();
    assert!(error.contains("capacity-scheduler.xml:") && error.contains("lots"), "{error}");
}

#[test]
fn a_preempted_task_starts_again_from_its_beginning() {
    let site = [
        ("yarn.resourcemanager.scheduler.class", FAIR),
        ("yarn.scheduler.fair.preemption", "true"),
    ];
    let queues = "<allocations>
        <defaultFairSharePreemptionTimeout>5</defaultFairSharePreemptionTimeout>
        <defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>
        <queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
        <queue name='a'/><queue name='b'/></allocations>";
    let jobs = "jobs = [{ queue = 'a', tasks = 4, duration-s = 100 },
                        { queue = 'b', tasks = 2, duration-s = 10, submit-s = 10 }]";
    let outcome = Directory::with(&[
        ("yarn-site.xml", &to_xml(site)),
        ("fair-scheduler.xml", queues),
        ("s.toml", &format!("config = '.'\n{FOUR_SLOTS}{jobs}")),
    ])
    .run();
    assert_eq!((outcome.tasks.finished, outcome.tasks.interrupted), (6, 2));
    let (start, end) = spans(&outcome, "root.b")[0];
    assert!((30.0..32.0).contains(&start), "5 s of starving and 15 of warning, not {start}");
    assert_eq!(outcome.makespan.seconds(), end + 100.0);
}

#[test]
fn a_job_whose_am_is_preempted_gets_another_attempt() {
    let outcome = capacity(
        "root.a.capacity=10 root.b.capacity=90",
        &[("yarn.resourcemanager.scheduler.monitor.enable", "true")],
        "jobs = [{ queue = 'a', master = { memory-mb = 3072 }, tasks = 2, duration-s = 100 },
                 { queue = 'b', memory-mb = 2048, duration-s = 10, submit-s = 10 }]",
    )
    .run();
    assert_eq!((outcome.tasks.finished, &outcome.unfinished[..]), (3, &[][..]));
    let ams = outcome.containers.iter().filter(|container| container.am);
    assert_eq!(ams.map(|am| am.interrupted).collect::<Vec<_>>(), [true, false]);
}

#[test]
fn simulated_node_managers_stop_what_the_scheduler_preempts() {
    let run_with = |usage: &str| {
        let jobs = format!(
            "jobs = [{{ queue = 'a', master = {{ memory-mb = 3072 }}, tasks = 2, duration-s = 100 {usage} }},
                     {{ queue = 'b', memory-mb = 2048, duration-s = 10, submit-s = 10 }}]"
        );
        let site = [("yarn.resourcemanager.scheduler.monitor.enable", "true")];
        capacity("root.a.capacity=10 root.b.capacity=90", &site, &jobs).run()
    };
    let plain = run_with("");
    let measured = run_with(", use = { memory = 1 }");
    assert!(plain.containers.iter().any(|container| container.interrupted));
    assert_eq!(spans(&measured, "root.a"), spans(&plain, "root.a"));
    assert_eq!(spans(&measured, "root.b"), spans(&plain, "root.b"));
    assert_near(measured.memory_use, plain.memory_utilization);
}

#[test]
fn the_example_directories_are_clean_and_use_their_policies() {
    for name in ["mryarn", "qknober", "flex"] {
        let site = spinnery_conf::Site::load(&example(name));
        let loaded = spinnery_conf::ResourceManagerSettings::load(&site);
        assert_eq!(loaded.problems, []);
        assert_eq!(loaded.settings.plan.root.ordering.name(), name);
    }
}

#[test]
fn the_example_with_real_queues_finishes() {
    let path = example("scenarios/real-queues.toml");
    for outcome in run_all(&Scenario::load(&path, Overrides::default()).unwrap()) {
        assert_eq!(outcome.tasks.finished, 2000);
    }
}
