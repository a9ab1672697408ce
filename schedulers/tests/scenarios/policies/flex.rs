//! FLEX: its choice among candidates, its epochs, and what it learns.

use spinnery_schedulers::{Decision, FlexDecision, WaitKind};

use super::*;

fn decisions(example: &Example) -> Vec<FlexDecision> {
    example.cluster.flex_decisions().filter(|decision| decision.queue == "root").cloned().collect()
}

#[test]
fn the_goal_picks_the_candidate() {
    let predicted = [
        ("drf", 0.882, 0.0),
        ("qknober:0.75", 0.936, 0.18),
        ("qknober:0.5", 0.990, 0.45),
        ("qknober:0", 1.000, 0.50),
        ("fifo", 0.920, 0.98),
    ];
    let goals = [
        ("max-loss=0.1", "drf", [91, 109]),
        ("max-loss=0.2", "qknober:0.75", [118, 82]),
        ("min-gain=0.05", "qknober:0.75", [118, 82]),
        ("min-gain=0.1", "qknober:0.5", [145, 55]),
    ];
    for kind in EVERY_KIND {
        for (goal, chosen, tasks) in goals {
            let mut example = memory_heavy_and_light(kind, &format!("flex {goal}"));
            assert_eq!(example.fill(&[PLENTY; 2]), tasks, "{goal} among {kind:?}");
            let [decision] = &decisions(&example)[..] else { panic!("not one decision") };
            assert_eq!(decision.chosen, chosen);
            assert_eq!(example.report().active_candidate.unwrap(), chosen);
            assert_eq!(decision.predictions.len(), predicted.len());
            for (prediction, (name, efficiency, loss)) in decision.predictions.iter().zip(predicted)
            {
                assert_eq!(prediction.candidate, name);
                assert_near(prediction.efficiency, efficiency, 5e-4);
                assert_near(prediction.loss, loss, 5e-3);
            }
        }
    }
}

#[test]
fn a_dry_run_of_a_large_cluster_takes_long_steps_to_the_same_figures() {
    let text = "flex max-loss=0.2";
    let mut example =
        Example::new(ChildKind::FairQueues, text, (2_000_000, 10_000_000), &[(1, 6), (1, 2)]);
    example
        .children
        .iter()
        .for_each(|&Child { id, task }| example.cluster.ask(id, 9_000_000, task));
    let now = example.cluster.now;
    example.cluster.schedule(now, &mut Vec::new());
    let predictions = &decisions(&example)[0].predictions;
    for (prediction, efficiency) in predictions.iter().zip([0.882, 0.936, 0.991, 1.0, 0.917]) {
        assert_near(prediction.efficiency, efficiency, 0.005);
    }
}

/// Tasks end at random, and demand comes and goes. Returns every decision of the scheduler.
fn churn(example: &mut Example, rng: &mut Rng, steps: usize) -> Vec<Decision> {
    for step in 0..steps {
        if step % 4 == 0 {
            example.fill(&Vec::from_iter(example.children.iter().map(|_| rng.u32(..40))));
        }
        example.cluster.wait_seconds(5 * rng.u64(1..8));
        for &Child { id, .. } in &example.children {
            let held = example.cluster.held_by(id).into_iter().filter(|_| rng.u8(..3) == 0);
            held.for_each(|grant| drop(example.cluster.release(grant.id)));
        }
    }
    example.cluster.log.clone()
}

#[test]
fn with_one_candidate_and_no_limit_on_loss_flex_equals_that_candidate() {
    let pairs = [
        ("drf", "drf", ChildKind::FairQueues),
        ("drf", "drf", ChildKind::FairUsers),
        ("fifo", "fifo", ChildKind::CapacityUsers),
        ("qknober:0.5", "qknober knob=0.5 max-wait=-1", ChildKind::CapacityQueues),
        ("qknober:0", "qknober knob=0 max-wait=-1", ChildKind::FairUsers),
        ("mryarn", "mryarn max-wait=-1", ChildKind::FairQueues),
    ];
    for_seeds(3, |rng| {
        let tasks = random_tasks(rng);
        for (candidate, alone, kind) in pairs {
            let run = |text: &str| {
                churn(&mut Example::new(kind, text, (40, 160), &tasks), &mut rng.clone(), 16)
            };
            // The review at an epoch's start stands for half a second, so no epoch may begin just
            // before one of the events, which are at multiples of five seconds.
            let flex = format!("flex candidates={candidate} max-loss=1 max-wait=-1 epoch=30100ms");
            assert_eq!(run(&flex), run(alone), "{candidate} among {kind:?}");
        }
    });
}

#[test]
fn measured_loss_stays_near_the_limit() {
    for_seeds(8, |rng| {
        let tasks = random_tasks(rng);
        let most = rng.choice([0.05, 0.1, 0.2]).unwrap();
        let text = format!("flex max-loss={most} half-life=-1");
        let mut example = Example::new(rng.choice(EVERY_KIND).unwrap(), &text, (100, 400), &tasks);
        for _ in 0..12 {
            example.round(&Vec::from_iter(tasks.iter().map(|_| rng.u32(10..100))));
        }
        for line in example.ledger() {
            assert!(1.0 - line.beta <= most + 0.03, "{line:?} under {most}");
        }
    });
}

#[test]
fn switching_loses_no_request_and_ends_no_container() {
    let mut example = memory_heavy_and_light(ChildKind::FairQueues, "flex max-loss=0.15");
    let mut left = vec![1500, 1200];
    let mut done = vec![0, 0];
    while left != [0, 0] {
        let granted = example.fill(&left);
        example.cluster.wait(ROUND);
        assert_eq!(example.held(), granted);
        example.end_all();
        for (child, &Child { id, task }) in example.children.iter().enumerate() {
            left[child] -= granted[child];
            done[child] += granted[child];
            let pending = example.cluster.application_usage(id).unwrap().pending;
            assert_eq!(pending, task.times(left[child].into()));
        }
    }
    assert_eq!(done, [1500, 1200]);
    let decisions = decisions(&example);
    assert!(decisions.windows(2).filter(|pair| pair[0].chosen != pair[1].chosen).count() >= 2);
}

#[test]
fn flex_chooses_each_epoch_while_anybody_waits_and_keeps_the_latest_decisions() {
    let mut example =
        Example::new(ChildKind::FairQueues, "flex epoch=2s max-wait=-1", (2, 2), &[(1, 1); 2]);
    example.cluster.wait(ROUND);
    assert_eq!((decisions(&example).len(), example.cluster.next_deadline()), (0, None));
    example.fill(&[5, 5]);
    example.cluster.wait_seconds(2100);
    let numbers: Vec<u64> = decisions(&example).iter().map(|decision| decision.number).collect();
    assert_eq!(numbers, Vec::from_iter(1052 - 1024..1052));
    example.fill(&[0, 0]);
    assert_eq!(example.cluster.next_deadline(), None);
}

fn apply_trials(example: &mut Example) -> usize {
    let trials = example.cluster.take_trials();
    let count = trials.len();
    trials.into_iter().for_each(|trial| example.cluster.apply_trial_result(trial.run()));
    example.cluster.settle();
    count
}

#[test]
fn only_a_contest_waits_for_its_first_choice_and_none_for_a_later_one() {
    for kind in EVERY_KIND {
        let mut example = memory_heavy_and_light(kind, "flex max-loss=0.2");
        example.cluster.run_trials_externally();
        assert_eq!(example.fill(&[PLENTY; 2]), [0, 0]);
        assert_eq!((apply_trials(&mut example), example.held()), (1, vec![118, 82]));

        example.cluster.wait_seconds(45);
        example.end_all();
        assert!(example.fill(&[PLENTY; 2]).iter().sum::<u32>() > 150);
        assert_eq!(decisions(&example).len(), 1);
        assert_eq!((apply_trials(&mut example), decisions(&example).len()), (1, 2));
        example.cluster.wait_seconds(20);
        assert_eq!(apply_trials(&mut example), 1);

        let mut roomy = memory_heavy_and_light(kind, "flex");
        roomy.cluster.run_trials_externally();
        assert_eq!(roomy.fill(&[20, 30]), [20, 30]);
        assert_eq!(apply_trials(&mut roomy), 1);
    }
}

#[test]
fn a_choice_among_many_applies_at_once_without_an_early_review() {
    let names: Vec<String> = (0..80).map(|number| format!("q{number}")).collect();
    let example = || {
        let parent = |(name, leaves): (&str, &[String])| {
            QueueSpec::fair(name, 1.0)
                .with_children(leaves.iter().map(|leaf| QueueSpec::fair(leaf, 1.0)))
        };
        let plan = QueuePlan::fair(["x", "y"].into_iter().zip(names.chunks(40)).map(parent));
        let plan = everywhere(plan, ordering("flex candidates=qknober:0 max-loss=1"));
        let queues_and_users = [("x.q0", "a"), ("x.q0", "b"), ("x.q1", "c"), ("y.q79", "d")];
        Example::of(plan, (200, 1000), &queues_and_users, &[(1, 6), (1, 2), (2, 3), (1, 9)])
    };
    let [on_the_spot, handed_out] = [false, true].map(|hands_out| {
        let mut example = example();
        if hands_out {
            example.cluster.run_trials_externally();
        }
        example.fill(&[PLENTY; 4]);
        if hands_out {
            assert_eq!((example.held(), apply_trials(&mut example)), (vec![0; 4], 1));
            let review = example.cluster.now + Duration::from_millis(500);
            assert_eq!(example.cluster.next_deadline(), Some(review));
        }
        example.held()
    });
    assert_eq!(handed_out, on_the_spot);
}

#[test]
fn a_choice_that_comes_after_a_refresh_holds_nobody_up() {
    for (now, tasks) in [("drf", [91, 109]), ("flex max-loss=0.2", [118, 82])] {
        let mut example =
            memory_heavy_and_light(ChildKind::FairQueues, "flex candidates=fifo max-loss=1");
        example.cluster.run_trials_externally();
        assert_eq!(example.fill(&[PLENTY; 2]), [0, 0]);
        example.cluster.refresh(plan(ChildKind::FairQueues, ordering(now), &[1.0; 2])).unwrap();
        while apply_trials(&mut example) > 0 {}
        assert_eq!(example.held(), tasks, "{now}");
    }
}

#[test]
fn flex_learns_what_node_boundaries_cost() {
    let mut cluster = Cluster::of(
        plan(ChildKind::FairQueues, ordering("flex candidates=drf"), &[1.0]),
        6,
        size(5, 5),
    );
    cluster.start("a", "a", PLENTY, size(3, 3));
    cluster.wait(Duration::from_hours(1));
    let prediction = &cluster.flex_decisions().last().unwrap().predictions[0];
    assert_near(prediction.dry_run_efficiency, 1.0, 1e-6);
    assert_near(prediction.efficiency, 0.6, 0.01);
}

#[test]
fn the_wait_names_the_choice() {
    let mut example =
        memory_heavy_and_light(ChildKind::FairQueues, "flex candidates=fifo max-loss=1");
    assert_eq!(example.fill(&[PLENTY; 2]), [166, 2]);
    let id = example.children[1].id;
    assert_eq!(example.cluster.waits_for(id), Some(WaitKind::FlexChoice));
    let text = example.cluster.explanation(id);
    assert!(
        text.starts_with(
            "Under flex, which has chosen fifo, queue root.b comes after queue root.a."
        ),
        "{text}"
    );

    example
        .cluster
        .refresh(plan(ChildKind::FairQueues, ordering("flex candidates=fifo"), &[1.0; 2]))
        .unwrap();
    let text = example.cluster.explanation(example.children[0].id);
    assert!(
        text.contains("yields to queue root.b, which has lost more by sharing than the 10%"),
        "{text}"
    );
}
