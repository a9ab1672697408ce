//! Tests of the timing that a scenario specifies, and of the metrics in an outcome.

use std::sync::atomic::{AtomicU64, Ordering};

use spinnery_simulator::{Millis, TaskCounts};

use super::*;

#[test]
fn durations_repeat_over_the_tasks() {
    let outcome = run("nodes = [{ vcores = 1, memory-mb = 1024 }]
         jobs = [{ submit-s = 5, tasks = 4, duration-s = [30, 37, 0.5] }]");
    let expected = [(5.0, 35.0), (35.0, 72.0), (72.0, 72.5), (72.5, 102.5)];
    assert_eq!(spans(&outcome, "root.default"), expected);
    assert_eq!(outcome.makespan, Millis(102_500));
}

#[test]
fn events_of_one_instant_all_apply_before_any_placement() {
    // At 10 four tasks end and b arrives, so b has its half at once, although a was waiting.
    let outcome = run(&format!(
        "{FOUR_SLOTS} jobs = [{{ queue = 'a', tasks = 8, duration-s = 10 }},
                              {{ queue = 'b', tasks = 8, duration-s = 10, submit-s = 10 }}]"
    ));
    assert_eq!(
        (started_at(&outcome, "root.a", 10.0), started_at(&outcome, "root.b", 10.0)),
        (2, 2)
    );
}

#[test]
fn tasks_are_withdrawn_before_the_placements_of_that_instant() {
    let outcome = run(&format!(
        "{FOUR_SLOTS} jobs = [{{ submit-s = 100, tasks = 2_000_000_000, duration-s = 30, withdraw-after-s = 60 }}]"
    ));
    let expected = TaskCounts { finished: 8, withdrawn: 1_999_999_992, interrupted: 0 };
    assert_eq!((outcome.tasks, outcome.makespan), (expected, Millis(160_000)));
}

#[test]
fn requests_are_neither_rounded_nor_capped() {
    let outcome = run("nodes = [{ vcores = 100, memory-mb = 100_000 }]
         jobs = [{ queue = 'big', vcores = 90, memory-mb = 99_000, duration-s = 1 },
                 { queue = 'small', tasks = 11, memory-mb = 100, duration-s = 1 }]");
    assert_eq!(started_at(&outcome, "root.big", 0.0), 1);
    assert_eq!(started_at(&outcome, "root.small", 0.0), 10);
}

#[test]
fn drf_gives_the_papers_example() {
    let outcome = run("nodes = [{ vcores = 9, memory-mb = 18432 }]
         jobs = [{ queue = 'a', tasks = 9, vcores = 1, memory-mb = 4096, duration-s = 60 },
                 { queue = 'b', tasks = 9, vcores = 3, memory-mb = 1024, duration-s = 60 }]");
    assert_eq!((started_at(&outcome, "root.a", 0.0), started_at(&outcome, "root.b", 0.0)), (3, 2));
}

#[test]
fn weights_divide_each_level_and_idle_queues_keep_their_static_share() {
    let outcome = run("nodes = [{ count = 3, vcores = 4, memory-mb = 4096 }]
         queues = [{ path = 'root.eng', weight = 2 }, { path = 'root.eng.etl', weight = 3 },
                   { path = 'root.eng.ml' }, { path = 'ops' }, { path = 'idle' }]
         jobs = [{ queue = 'root.eng.etl', tasks = 20, duration-s = 60 },
                 { queue = 'ml', tasks = 20, duration-s = 60 },
                 { queue = 'ops', tasks = 20, duration-s = 60 }]");
    let queues = outcome.queues.iter();
    let first: Vec<_> =
        queues.map(|queue| (started_at(&outcome, &queue.path, 0.0), queue.static_share)).collect();
    assert_eq!(first, [(6, 0.375), (2, 0.125), (4, 0.25)]);
}

#[test]
fn fifo_serves_jobs_in_their_order_whatever_their_queues() {
    let outcome = run(&format!(
        "policy = 'fifo'\n{FOUR_SLOTS} jobs = [{{ queue = 'z', tasks = 8, duration-s = 10 }},
                                              {{ queue = 'a', tasks = 4, duration-s = 10 }}]"
    ));
    assert_eq!(spans(&outcome, "root.a"), [(20.0, 30.0); 4]);
    // Alone in its half of the cluster, queue a would have been busy for all 30 seconds.
    assert_near(outcome.fairness_loss, 1.0 - 10.0 / 15.0);
    assert_eq!((outcome.job_wait.mean, outcome.job_wait.p95), (Millis(10_000), Millis(20_000)));
    assert_eq!(outcome.mean_task_wait, Millis(10_000));
    assert_eq!(outcome.job_time.mean, Millis(25_000));
}

#[test]
fn what_one_queue_borrows_another_has_lent() {
    let outcome = run("nodes = [{ vcores = 4, memory-mb = 8192 }]
         jobs = [{ queue = 'a', tasks = 4, memory-mb = 2048, duration-s = 60 },
                 { queue = 'b', tasks = 2, duration-s = 60, submit-s = 60 }]");
    let [a, b] = &outcome.queues[..] else { panic!("{:?}", outcome.queues) };
    let figures = [a.used_cluster_s, a.borrowed_cluster_s, a.lent_cluster_s, b.lent_cluster_s];
    figures
        .into_iter()
        .zip([60.0, 30.0, 0.0, 30.0])
        .for_each(|(actual, expected)| assert_near(actual, expected));
    assert_near(outcome.memory_utilization, 0.625);
    assert_near(outcome.vcore_utilization, 0.75);
    assert_near(outcome.efficiency, 0.6875);
    assert_near(outcome.fairness_loss, 0.0);
}

#[test]
fn an_am_holds_its_container_until_the_last_task_ends() {
    let outcome = run(&format!(
        "{FOUR_SLOTS} jobs = [{{ master = true, tasks = 4, duration-s = 10 }},
                              {{ submit-s = 20, tasks = 4, duration-s = 10 }}]"
    ));
    let spans = spans(&outcome, "root.default");
    assert_eq!(spans[..5], [(0.0, 20.0), (0.0, 10.0), (0.0, 10.0), (0.0, 10.0), (10.0, 20.0)]);
    assert_eq!(spans[5..], [(20.0, 30.0); 4]);
    assert_eq!(outcome.containers.iter().position(|container| container.am), Some(0));
}

#[test]
fn jobs_that_can_never_run_are_reported_and_the_others_finish() {
    let outcome = run("nodes = [{ vcores = 4, memory-mb = 4096 }]
         jobs = [{ name = 'huge', vcores = 5, duration-s = 10 },
                 { name = 'fine', duration-s = 10 },
                 { name = 'cramped', master = true, vcores = 4, duration-s = 10 }]");
    let reasons: Vec<String> =
        outcome.unfinished.iter().map(|problem| problem.to_string()).collect();
    let [huge, cramped] = &reasons[..] else { panic!("{reasons:?}") };
    assert!(
        huge.starts_with("s.toml:2: \"huge\" can never run. No node is large enough"),
        "{huge}"
    );
    assert!(cramped.starts_with("s.toml:4: \"cramped\" can never run. "), "{cramped}");
    assert_eq!((outcome.tasks.finished, outcome.makespan), (1, Millis(10_000)));
}

#[test]
fn more_allocations_than_fit_in_one_scheduling_pass_still_start_at_one_instant() {
    let outcome = run("nodes = [{ vcores = 10_500, memory-mb = 10_500 }]
         jobs = [{ tasks = 10_500, memory-mb = 1, duration-s = 1 }]");
    assert_eq!(outcome.makespan, Millis(1000));
}

#[test]
fn work_that_would_take_years_is_refused() {
    let scenario =
        parse(&format!("{FOUR_SLOTS} jobs = [{{ tasks = 20, duration-s = 30_000_000 }}]"));
    let error = simulate(&scenario, Detail::Totals, &|_| ()).unwrap_err();
    assert!(error.to_string().contains("more than 1000 days"), "{error}");
}

fn random_scenario(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut text = "policy = ['drf', 'fair', 'fifo', 'mryarn', 'qknober:0.5', 'flex']
                    nodes = [{ count = 3, vcores = 8, memory-mb = 16384 }]\n"
        .to_owned();
    for _ in 0..8 {
        text += &format!(
            "[[jobs]]\nqueue = '{}'\nuser = 'u{}'\nsubmit-s = {}\ntasks = {}\nvcores = {}\n\
             memory-mb = {}\nduration-s = [{}, 20]\nmaster = {}\nwithdraw-after-s = {}\n",
            ["a", "b.x", "b.y"][random.usize(..3)],
            random.u8(..2),
            10 * random.u8(..8),
            random.u8(..15),
            random.u8(1..=4),
            random.u32(500..8000),
            10 * random.u8(..6),
            random.u8(..4) == 0,
            [0, 30, 9999, 9999][random.usize(..4)],
        );
    }
    text
}

#[test]
fn every_task_is_accounted_for_and_no_node_is_overfilled() {
    for seed in 0..12 {
        let scenario = parse(&random_scenario(seed));
        let reported = AtomicU64::new(0);
        let progress = |tasks| _ = reported.fetch_add(tasks, Ordering::Relaxed);
        let outcomes = simulate(&scenario, Detail::Containers, &progress).unwrap();
        assert_eq!(reported.into_inner(), 6 * scenario.task_count(), "seed {seed}");
        for outcome in &outcomes {
            let case = format!("seed {seed}, {}", outcome.policy);
            assert_eq!(outcome.unfinished, [], "{case}");
            assert_eq!(outcome.tasks.finished + outcome.tasks.withdrawn, scenario.task_count());
            for current in &outcome.containers {
                let concurrent = (outcome.containers.iter()).filter(|container| {
                    container.node == current.node
                        && (container.start..container.end).contains(&current.start)
                });
                let (vcores, mb) = concurrent.fold((0, 0), |(vcores, mb), container| {
                    (vcores + container.vcores, mb + container.memory_mb)
                });
                assert!(vcores <= 8 && mb <= 16384, "{case}");
            }
            let held = outcome
                .containers
                .iter()
                .map(|container| container.vcores * (container.end - container.start).0);
            let whole = 24.0 * outcome.makespan.0 as f64;
            assert_near(
                outcome.vcore_utilization * whole / 1000.0,
                held.sum::<u64>() as f64 / 1000.0,
            );
        }
        if seed == 0 {
            assert_eq!(format!("{outcomes:?}"), format!("{:?}", run_all(&scenario)));
        }
    }
}
