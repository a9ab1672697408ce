//! Tests of `settings`, `tier` and `use`: what nodes lend, what they evict, and what is reported.

use serde_json::{Value, json};
use spinnery_simulator::report;

use super::*;

/// One node of ten vcores and 10,000 MB, with a guaranteed and a best-effort queue.
const CLUSTER: &str = "nodes = [{ vcores = 10, memory-mb = 10000 }]
    queues = [{ path = 'prod' }, { path = 'batch', tier = 'best-effort' }]\n";
const ON: &str = "settings = { 'spinnery.nodemanager.reclaim.enabled' = true }\n";

/// A guaranteed task that holds the whole node for an hour, and best-effort tasks of a tenth of it.
fn beside_full_node(settings: &str, prod_use: &str, tasks: u32) -> String {
    format!(
        "{settings}{CLUSTER}jobs = [
           {{ queue = 'prod', vcores = 10, memory-mb = 10000, duration-s = 3600, use = {prod_use} }},
           {{ queue = 'batch', tasks = {tasks}, memory-mb = 1000, duration-s = 1000 }}]"
    )
}

#[test]
fn real_use_follows_the_lists_on_either_clock() {
    let mean_use = |usage: &str| {
        let outcome = run(&format!(
            "nodes = [{{ vcores = 1, memory-mb = 1000 }}]
             jobs = [{{ submit-s = 100, memory-mb = 1000, duration-s = 300, use = {usage} }}]"
        ));
        assert_near(outcome.vcore_utilization, 0.75);
        [outcome.vcore_use, outcome.memory_use].map(|mean| (mean * 400.0).round())
    };
    assert_eq!(mean_use("{ step-s = 100, vcores = [0.1, 0.5] }"), [110.0, 300.0]);
    assert_eq!(mean_use("{ step-s = 100, vcores = [0.1, 0.5], clock = 'task' }"), [70.0, 300.0]);
    assert_eq!(mean_use("{ vcores = 0, memory = [0.6] }"), [0.0, 180.0]);
    // It moves every 30 seconds, and so lags the straight line, whose sum is 150.
    assert_eq!(mean_use("{ memory = { from = 0, to = 1 } }"), [300.0, 136.0]);
}

#[test]
fn tasks_take_a_list_of_uses_in_turn() {
    let outcome = run(&format!(
        "{FOUR_SLOTS} uses = {{ idle = {{ vcores = 0.1 }} }}
         jobs = [{{ tasks = 3, duration-s = 10, use = ['idle', {{ vcores = 0.6 }}] }}]"
    ));
    assert_near(outcome.vcore_use, (0.1 + 0.6 + 0.1) / 4.0);
}

#[test]
fn without_use_everything_that_is_allocated_is_used() {
    let outcome = run(&format!("{FOUR_SLOTS} jobs = [{{ tasks = 3, duration-s = 10 }}]"));
    assert_eq!([outcome.vcore_use, outcome.memory_use], [0.75, 0.75]);
}

#[test]
fn best_effort_tasks_start_in_unused_room_once_its_holder_has_warmed_up() {
    let usage = "{ vcores = 0.5, memory = 0.5 }";
    // The estimate is 5.5 vcores, and 9 may be filled.
    let on = run(&beside_full_node(ON, usage, 4));
    assert_eq!(
        spans(&on, "root.batch"),
        [(300.0, 1300.0), (300.0, 1300.0), (300.0, 1300.0), (1300.0, 2300.0)]
    );
    assert_eq!(on.best_effort.finished_vcore_s, 4000.0);
    assert_eq!(on.fairness_loss, 0.0);

    let off = run(&beside_full_node("", usage, 4));
    assert_eq!(started_at(&off, "root.batch", 3600.0), 4);

    let dotted = "[settings]\nspinnery.nodemanager.reclaim = { enabled = 'true', warm-up = 60 }\n";
    let sooner = run(&format!("{}\n{dotted}", beside_full_node("", usage, 4)));
    assert_eq!(started_at(&sooner, "root.batch", 60.0), 3);
}

#[test]
fn room_is_lent_again_only_when_a_peak_has_left_the_window() {
    let usage = "{ step-s = 600, vcores = [1, 0.5, 0.5, 0.5, 0.5, 0.5], memory = 0.5 }";
    let outcome = run(&beside_full_node(ON, usage, 1));
    assert_eq!(spans(&outcome, "root.batch"), [(1500.0, 2500.0)]);
}

#[test]
fn a_rise_in_guaranteed_memory_evicts_and_the_tasks_run_again() {
    let usage = "{ step-s = 900, vcores = 0.5, memory = [0.5, 0.75, 0.75, 0.75] }";
    let scenario = parse(&beside_full_node(ON, usage, 3));
    let outcomes = run_all(&scenario);
    let outcome = &outcomes[0];
    assert_eq!(spans(outcome, "root.prod"), [(0.0, 3600.0)]);
    assert_eq!((outcome.tasks.finished, outcome.tasks.interrupted), (4, 2));
    assert_eq!(started_at(outcome, "root.batch", 3600.0), 2);

    let mut bytes = Vec::new();
    report::write_json(&mut bytes, &scenario, &outcomes).unwrap();
    let document: Value = serde_json::from_slice(&bytes).unwrap();
    let expected = json!({"started": 5, "evicted": 2, "evicted_for": {"memory_use": 2},
        "finished_vcore_s": 3000.0, "lost_vcore_s": 1200.0, "unmet_vcores": 0.0, "memory_overruns": 1});
    assert_eq!(document["best_effort"], expected);
    let containers = document["containers"].as_array().unwrap();
    let evicted = containers.iter().find(|container| container["interrupted"] == true).unwrap();
    assert_eq!([&evicted["start_s"], &evicted["end_s"]], [300, 900]);
    assert_eq!(evicted["best_effort"], true);

    let table = report::table(&outcomes);
    assert!(
        table.contains("Vcores  Vcores used") && table.ends_with("2        2  28.6%"),
        "{table}"
    );
    let page = report::page(&scenario, &outcomes);
    assert_eq!(page.matches("Real use and allocation").count(), 2);
    assert!(!page.contains("NaN"));
}

#[test]
fn a_guaranteed_task_starts_at_once_on_a_node_full_of_best_effort_ones() {
    for policy in ["drf", "fifo", "mryarn"] {
        let outcome = run(&format!(
            "policy = '{policy}'\n{CLUSTER}jobs = [
               {{ queue = 'batch', tasks = 10, memory-mb = 1000, duration-s = 100 }},
               {{ queue = 'prod', submit-s = 30, vcores = 2, memory-mb = 1000, duration-s = 10, master = true }}]"
        ));
        assert_eq!(spans(&outcome, "root.prod"), [(30.0, 40.0); 2], "{policy}");
        assert_eq!(outcome.best_effort.evicted_for["guaranteed_start"], 3, "{policy}");
        assert_eq!(outcome.tasks.finished, 11, "{policy}");
    }
}

#[test]
fn the_am_of_a_best_effort_job_is_guaranteed_and_outlives_its_tasks_evictions() {
    let outcome = run(&format!(
        "{CLUSTER}jobs = [
           {{ queue = 'batch', master = true, tasks = 2, memory-mb = 4000, duration-s = 100 }},
           {{ queue = 'prod', submit-s = 30, memory-mb = 8000, duration-s = 10 }}]"
    ));
    let expected = [(0.0, 140.0), (0.0, 30.0), (0.0, 30.0), (40.0, 140.0), (40.0, 140.0)];
    assert_eq!(spans(&outcome, "root.batch"), expected);
    assert!(outcome.containers[0].am && !outcome.containers[0].best_effort);
}

#[test]
fn cpu_beyond_the_nodes_is_unmet_and_evicts_nothing() {
    let outcome =
        run(&beside_full_node(ON, "{ step-s = 1200, vcores = [0.5, 1, 1], memory = 0.5 }", 3));
    assert_eq!(outcome.best_effort.evicted, 0);
    assert_near(outcome.best_effort.unmet_vcores, 0.3 * 100.0 / 3600.0);
    assert_near(outcome.vcore_use, (0.5 * 1200.0 + 0.3 * 900.0 + 2400.0) / 3600.0);
}

#[test]
fn an_overflow_task_that_has_been_promoted_is_not_evicted() {
    let outcome = run(&format!(
        "{ON}nodes = [{{ vcores = 10, memory-mb = 10000 }}]
         queues = [{{ path = 'prod' }}, {{ path = 'extra', tier = 'overflow' }}]
         jobs = [
           {{ queue = 'prod', vcores = 10, memory-mb = 10000, duration-s = 600, use = {{ vcores = 0.1, memory = 0.1 }} }},
           {{ queue = 'extra', submit-s = 1, vcores = 4, memory-mb = 4000, duration-s = 1000 }},
           {{ queue = 'prod', submit-s = 700, vcores = 10, memory-mb = 10000, duration-s = 10 }}]"
    ));
    assert_eq!(spans(&outcome, "root.extra"), [(300.0, 1300.0)]);
    assert_eq!(spans(&outcome, "root.prod"), [(0.0, 600.0), (1300.0, 1310.0)]);
}

#[test]
fn settings_override_a_directorys_keys() {
    let site = spinnery_conf::to_xml([
        ("spinnery.nodemanager.reclaim.enabled", "true"),
        ("spinnery.nodemanager.reclaim.warm-up", "1m"),
    ]);
    let queues = spinnery_conf::to_xml([
        ("yarn.scheduler.capacity.root.queues", "prod,batch"),
        ("yarn.scheduler.capacity.root.prod.capacity", "90"),
        ("yarn.scheduler.capacity.root.prod.user-limit-factor", "2"),
        ("yarn.scheduler.capacity.root.batch.capacity", "10"),
    ]);
    let scenario = "config = '.'\nnodes = [{ vcores = 1, memory-mb = 8000 }]
        jobs = [{ queue = 'prod', memory-mb = 8000, duration-s = 600, use = { memory = 0.5 } },
                { queue = 'batch', memory-mb = 500, duration-s = 100 }]
        [settings]\n'spinnery.queue.root.batch.tier' = 'best-effort'
        'spinnery.nodemanager.reclaim.warm-up' = '2m'";
    let files =
        [("s.toml", scenario), ("yarn-site.xml", &site), ("capacity-scheduler.xml", &queues)];
    assert_eq!(spans(&Directory::with(&files).run(), "root.batch"), [(120.0, 220.0)]);
}

#[test]
fn settings_that_have_no_effect_get_a_note() {
    let scenario = parse(&format!(
        "{FOUR_SLOTS} jobs = [{{ duration-s = 1 }}]
         [settings]
         'yarn.nodemanager.vmem-check-enabled' = true
         'yarn.scheduler.fair.preemption' = true
         'spinnery.queue.root.nowhere.tier' = 'overflow'
         'spinnery.nodemanager.reclaim.enabled' = true"
    ));
    let expected = [
        "s.toml:4: yarn.nodemanager.vmem-check-enabled: has no effect on a simulation",
        "s.toml:5: yarn.scheduler.fair.preemption: has no effect without config",
        "s.toml:6: spinnery.queue.root.nowhere.tier: has no effect, as there is no queue",
        "Reclamation is on, but has no effect, as no queue has the tier",
    ];
    assert_eq!(scenario.notes.len(), expected.len(), "{:?}", scenario.notes);
    for (note, start) in scenario.notes.iter().zip(expected) {
        assert!(note.starts_with(start), "{note}");
    }
}

#[test]
fn the_example_finishes_sooner_with_reclamation() {
    let text = std::fs::read_to_string(example("scenarios/reclamation.toml")).unwrap();
    let on = run(&text);
    let off = run(&text.replace("= true", "= false"));
    assert!(on.gain_over(&off) > 0.15 && on.vcore_utilization > 1.0 && on.best_effort.evicted > 0);
    assert_eq!(spans(&on, "root.reports"), spans(&off, "root.reports"));
}

/// Jobs of random sizes, times and use in one queue.
fn random_jobs(random: &mut fastrand::Rng, queue: &str) -> String {
    let mut text = String::new();
    for _ in 0..6 {
        let mut fractions = || Vec::from_iter((0..3).map(|_| f64::from(random.u8(0..=10)) / 10.0));
        let usage = format!("step-s = 200, vcores = {:?}, memory = {:?}", fractions(), fractions());
        text += &format!(
            "[[jobs]]\nqueue = '{queue}'\nsubmit-s = {}\ntasks = {}\nvcores = {}\nmemory-mb = {}
             duration-s = {}\nuse = {{ {usage} }}\n",
            random.u32(0..1500),
            random.u32(1..8),
            random.u32(1..5),
            random.u32(500..5000),
            random.u32(1..1500),
        );
    }
    text
}

#[test]
fn guaranteed_tasks_run_as_if_there_were_no_lower_tier() {
    let seeds = std::env::var("SEEDS").unwrap_or("0..12".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    let mut evicted = 0;
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut random = fastrand::Rng::with_seed(seed);
        let header = format!(
            "nodes = [{{ count = 3, vcores = 10, memory-mb = 10000 }}]
             queues = [{{ path = 'prod' }}, {{ path = 'batch', tier = 'best-effort' }}]
             settings.spinnery.nodemanager.reclaim = {{ enabled = {}, warm-up = 30, window = 60 }}\n",
            seed % 4 != 0
        );
        let guaranteed = random_jobs(&mut random, "prod");
        let alone = run(&format!("{header}{guaranteed}"));
        let shared = run(&format!("{header}{guaranteed}{}", random_jobs(&mut random, "batch")));
        assert_eq!(spans(&shared, "root.prod"), spans(&alone, "root.prod"), "seed {seed}");
        assert!(shared.jobs.iter().all(|job| job.end.is_some()), "seed {seed}");
        assert_eq!(shared.tasks.interrupted, shared.best_effort.evicted, "seed {seed}");
        evicted += shared.best_effort.evicted;
    }
    assert!(evicted > 0);
}
