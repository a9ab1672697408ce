//! MRYARN: lending, repayment, and the lifetime of ledgers.

use spinnery_schedulers::WaitKind;

use super::*;

const NO_DECAY: &str = "mryarn half-life=-1";

fn two_equal_children(kind: ChildKind, ordering: &str) -> Example {
    Example::new(kind, ordering, (100, 100), &[(1, 1); 2])
}

#[test]
fn the_lender_is_repaid() {
    let run = |kind, ordering| {
        let mut example = two_equal_children(kind, ordering);
        let mut waiting = [0, 0];
        [[20, 100], [40, 60], [80, 50], [60, 50]].map(|new| {
            let granted = example.round(&[0, 1].map(|child| waiting[child] + new[child]));
            waiting = [0, 1].map(|child| waiting[child] + new[child] - granted[child]);
            granted
        })
    };
    for kind in EVERY_KIND {
        assert_eq!(run(kind, NO_DECAY), [[20, 80], [40, 60], [80, 20], [60, 40]], "{kind:?}");
    }
    assert_eq!(run(ChildKind::FairQueues, "drf"), [[20, 80], [40, 60], [50, 50], [50, 50]]);
}

#[test]
fn nobody_gets_less_than_its_static_share_would_give() {
    for kind in EVERY_KIND {
        let mut example = Example::new(kind, NO_DECAY, (30, 30), &[(1, 3), (1, 1)]);
        (0..6).for_each(|_| assert_eq!(example.round(&[PLENTY; 2]), [5, 15], "{kind:?}"));
    }
}

#[test]
fn a_borrower_keeps_its_floor() {
    let run = |kind, ordering, rounds| {
        let mut example = two_equal_children(kind, ordering);
        Vec::from_iter(
            (0..rounds).map(|round| example.round(&[100 * u32::from(round >= 3), 100])[1]),
        )
    };
    for kind in EVERY_KIND {
        assert_eq!(run(kind, NO_DECAY, 9), [100, 100, 100, 13, 13, 13, 13, 48, 50], "{kind:?}");
        let without = run(kind, "mryarn half-life=-1 floor=0", 7);
        assert_eq!(without, [100, 100, 100, 0, 0, 0, 50], "{kind:?}");
    }
}

fn nested_queues(tasks: &[(u64, u64)]) -> Example {
    let queue = |name| QueueSpec::fair(name, 1.0);
    let plan = QueuePlan::fair([queue("g").with_children(["x", "y"].map(queue)), queue("z")]);
    let plan = everywhere(plan, ordering("mryarn half-life=-1 floor=0"));
    Example::of(plan, (100, 100), &[("g.x", "x"), ("g.y", "y"), ("z", "z")], tasks)
}

#[test]
fn a_queue_does_not_pay_for_its_siblings_borrowing() {
    let mut example = nested_queues(&[(1, 1); 3]);
    (0..2).for_each(|_| assert_eq!(example.round(&[100, 0, 0]), [100, 0, 0]));
    (2..6).for_each(|_| assert_eq!(example.round(&[100; 3]), [0, 25, 75]));
}

#[test]
fn a_parent_inherits_nothing_from_a_child_whose_request_does_not_fit() {
    let mut example = nested_queues(&[(1, 1), (80, 80), (1, 1)]);
    example.round(&[100, 0, 0]);
    assert_eq!(example.fill(&[0, 0, 30]), [0, 0, 30]);
    assert_eq!(example.fill(&[100, 1, 100]), [0, 0, 100]);
}

#[test]
fn a_borrower_is_back_at_its_static_share_within_the_stated_time() {
    for (floor, half_lives) in [(0.0, 1.0), (0.25, 1.23)] {
        let text = format!("mryarn half-life=10m floor={floor} max-wait=-1");
        let mut example = Example::new(ChildKind::FairQueues, &text, (40, 40), &[(1, 1); 2]);
        example.fill(&[0, 100]);
        example.cluster.wait(Duration::from_hours(10));
        example.end_all();
        let rounds = (0..100).take_while(|_| example.round(&[100, 100])[1] < 20).count();
        assert_near(rounds as f64, 10.0 * half_lives, 1.0);
    }
}

#[test]
fn the_wait_says_how_long_repayment_will_take() {
    let mut example = two_equal_children(ChildKind::FairQueues, NO_DECAY);
    (0..3).for_each(|_| drop(example.round(&[0, 100])));
    example.fill(&[100, 100]);
    let lender = example.children[0].id;
    let borrower = example.children[1].id;
    assert_eq!(example.cluster.waits_for(borrower), Some(WaitKind::Repaying));
    assert_eq!(
        example.cluster.explanation(borrower),
        "Under mryarn, queue root.b is repaying borrowed capacity, for about 4 more minutes. It has \
         used 2.00 times what it could have run alone, so queue root.a goes first. It holds 13% of \
         the cluster, and keeps 12.5%. No node has <memory:1024, vCores:1> free. The setting is \
         <schedulingPolicy half-life> of queue root in the allocation file."
    );
    assert_eq!(example.cluster.waits_for(lender), Some(WaitKind::NoRoom));
}

#[test]
fn a_ledger_outlasts_applications_moves_and_refreshes() {
    for kind in EVERY_KIND {
        let mut example = two_equal_children(kind, NO_DECAY);
        (0..3).for_each(|_| drop(example.round(&[0, 100])));
        let Child { id: borrower, task } = example.children[1];
        let queue = example.cluster.application_usage(borrower).unwrap().queue;
        _ = example.cluster.move_application(borrower, "a");
        example.cluster.remove_application(borrower);
        for text in ["qknober", "flex", NO_DECAY] {
            example.cluster.refresh(plan(kind, ordering(text), &[1.0; 2])).unwrap();
            example.cluster.settle();
        }
        example.children[1].id = example.cluster.start(&queue, "b", 0, task);
        assert_eq!(example.round(&[100, 100]), [87, 13], "{kind:?}");
        example.cluster.refresh(plan(kind, ordering("mryarn floor=0.5"), &[1.0; 2])).unwrap();
        assert_eq!(example.round(&[100, 100]), [75, 25], "{kind:?}");
    }
}

#[test]
fn a_user_who_has_long_been_gone_is_forgotten() {
    let mut example = two_equal_children(ChildKind::FairUsers, "mryarn half-life=1h");
    example.round(&[10, 10]);
    example.cluster.remove_application(example.children.pop().unwrap().id);
    let mut users_after = |hours| {
        example.cluster.wait(Duration::from_hours(hours));
        example.round(&[1]);
        example.cluster.policy_report(example.cluster.now).queues[1].ledger.len()
    };
    assert_eq!([users_after(9), users_after(2)], [2, 1]);
}

fn random_demands(rng: &mut Rng, children: usize) -> Vec<Vec<u32>> {
    let mut wanted = || if rng.u8(..3) == 0 { 0 } else { rng.u32(1..25) };
    (0..12).map(|_| (0..children).map(|_| wanted()).collect()).collect()
}

#[test]
fn nothing_that_fits_waits_and_sharing_costs_each_child_about_a_container_at_most() {
    // Rounding to whole containers makes a few workloads lose between one and two.
    let containers = if are_seeds_default() { 1.0 } else { 2.0 };
    for_seeds(30, |rng| {
        let tasks = random_tasks(rng);
        let kind = rng.choice(EVERY_KIND).unwrap();
        let mut example = Example::new(kind, NO_DECAY, (40, 160), &tasks);
        let largest = (0..tasks.len()).map(|child| example.asset(child, 1)).fold(0.0, f64::max);
        for wanted in random_demands(rng, tasks.len()) {
            let granted = example.fill(&wanted);
            let free = example.capacity - example.cluster.cluster_usage().used;
            for (child, Child { task, .. }) in example.children.iter().enumerate() {
                assert!(granted[child] == wanted[child] || !task.fits_in(&free));
            }
            example.round(&[]);
            for line in example.ledger() {
                let lost = line.entitled - line.used;
                assert!(lost < containers * largest * ROUND.as_secs_f64(), "{line:?}");
            }
        }
    });
}

#[test]
fn standing_demand_of_one_shape_converges_to_the_weights() {
    for_seeds(6, |rng| {
        let weights: Vec<f32> = (0..3).map(|_| rng.u8(1..=4).into()).collect();
        let kind = rng.choice([ChildKind::FairQueues, ChildKind::CapacityQueues]).unwrap();
        let mut example = Example::weighted(kind, NO_DECAY, (23, 100), &[(1, 2); 3], &weights);
        (0..3).for_each(|_| drop(example.round(&[PLENTY, 0, 0])));
        (0..50).for_each(|_| drop(example.round(&[PLENTY; 3])));
        let ledger = example.ledger();
        let all: f64 = ledger.iter().map(|line| line.used).sum();
        for (line, weight) in ledger.iter().zip(&weights) {
            assert_near(line.used / all, f64::from(weight / weights.iter().sum::<f32>()), 0.005);
        }
    });
}

/// Junk runs only where there is room left after the real tasks, which is the best case for it.
#[test]
fn padding_demand_with_junk_does_not_raise_useful_work() {
    let mut losses = 0;
    for_seeds(15, |rng| {
        let tasks = random_tasks(rng);
        let demands = random_demands(rng, tasks.len());
        let useful = |padding: u32| {
            let mut example = Example::new(ChildKind::FairQueues, NO_DECAY, (40, 160), &tasks);
            let round = |wanted: &Vec<u32>| {
                example.round(&with(wanted.clone(), |padded| padded[0] += padding))[0]
                    .min(wanted[0])
            };
            demands.iter().map(round).sum::<u32>()
        };
        let honest = useful(0);
        let padded = useful(PLENTY);
        // Containers are whole, so a few workloads gain a task or three by luck.
        let luck = if are_seeds_default() { 0 } else { 3 + honest / 10 };
        assert!(padded <= honest + luck, "{padded} tasks with junk, and {honest} without");
        losses += u32::from(padded < honest);
    });
    assert!(losses >= 10 || !are_seeds_default(), "junk cost its submitter in only {losses} cases");
}
