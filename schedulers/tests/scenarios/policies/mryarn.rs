use spinnery_schedulers::WaitKind;

use super::*;

const NO_DECAY: &str = "mryarn half-life=-1";

fn m1(among: Among, ordering: &str) -> Pool {
    Pool::new(among, ordering, (100, 100), &[(1, 1); 2])
}

#[test]
fn m1_the_lender_is_repaid() {
    let run = |among, ordering| {
        let mut pool = m1(among, ordering);
        let mut waiting = [0, 0];
        [[20, 100], [40, 60], [80, 50], [60, 50]].map(|new| {
            let granted = pool.round(&[0, 1].map(|child| waiting[child] + new[child]));
            waiting = [0, 1].map(|child| waiting[child] + new[child] - granted[child]);
            granted
        })
    };
    for among in EVERY_WAY {
        assert_eq!(run(among, NO_DECAY), [[20, 80], [40, 60], [80, 20], [60, 40]], "{among:?}");
    }
    assert_eq!(run(Among::FairQueues, "drf"), [[20, 80], [40, 60], [50, 50], [50, 50]]);
}

#[test]
fn m2_nobody_gets_less_than_its_partition_would_give() {
    for among in EVERY_WAY {
        let mut pool = Pool::new(among, NO_DECAY, (30, 30), &[(1, 3), (1, 1)]);
        (0..6).for_each(|_| assert_eq!(pool.round(&[PLENTY; 2]), [5, 15], "{among:?}"));
    }
}

#[test]
fn m3_a_borrower_keeps_its_floor() {
    let run = |among, ordering, rounds| {
        let mut pool = m1(among, ordering);
        Vec::from_iter((0..rounds).map(|round| pool.round(&[100 * u32::from(round >= 3), 100])[1]))
    };
    for among in EVERY_WAY {
        assert_eq!(run(among, NO_DECAY, 9), [100, 100, 100, 13, 13, 13, 13, 48, 50], "{among:?}");
        let without = run(among, "mryarn half-life=-1 floor=0", 7);
        assert_eq!(without, [100, 100, 100, 0, 0, 0, 50], "{among:?}");
    }
}

fn m4(tasks: &[(u64, u64)]) -> Pool {
    let queue = |name| QueueSpec::fair(name, 1.0);
    let plan = QueuePlan::fair([queue("g").with_children(["x", "y"].map(queue)), queue("z")]);
    let plan = everywhere(plan, ordering("mryarn half-life=-1 floor=0"));
    Pool::of(plan, (100, 100), &[("g.x", "x"), ("g.y", "y"), ("z", "z")], tasks)
}

#[test]
fn m4_a_queue_does_not_pay_for_its_siblings_borrowing() {
    let mut pool = m4(&[(1, 1); 3]);
    (0..2).for_each(|_| assert_eq!(pool.round(&[100, 0, 0]), [100, 0, 0]));
    (2..6).for_each(|_| assert_eq!(pool.round(&[100; 3]), [0, 25, 75]));
}

#[test]
fn a_parent_inherits_nothing_from_a_child_whose_request_does_not_fit() {
    let mut pool = m4(&[(1, 1), (80, 80), (1, 1)]);
    pool.round(&[100, 0, 0]);
    assert_eq!(pool.fill(&[0, 0, 30]), [0, 0, 30]);
    assert_eq!(pool.fill(&[100, 1, 100]), [0, 0, 100]);
}

#[test]
fn a_borrower_is_back_at_its_partition_within_the_stated_time() {
    for (floor, half_lives) in [(0.0, 1.0), (0.25, 1.23)] {
        let text = format!("mryarn half-life=10m floor={floor} max-wait=-1");
        let mut pool = Pool::new(Among::FairQueues, &text, (40, 40), &[(1, 1); 2]);
        pool.fill(&[0, 100]);
        pool.cluster.wait(Duration::from_hours(10));
        pool.end_all();
        let rounds = (0..100).take_while(|_| pool.round(&[100, 100])[1] < 20).count();
        assert_near(rounds as f64, 10.0 * half_lives, 1.0);
    }
}

#[test]
fn the_wait_says_how_long_repayment_will_take() {
    let mut pool = m1(Among::FairQueues, NO_DECAY);
    (0..3).for_each(|_| drop(pool.round(&[0, 100])));
    pool.fill(&[100, 100]);
    let [(lender, _), (borrower, _)] = pool.children[..] else { unreachable!() };
    assert_eq!(pool.cluster.waits_for(borrower), Some(WaitKind::Repaying));
    assert_eq!(
        pool.cluster.explanation(borrower),
        "Under mryarn, queue root.b is repaying borrowed capacity, for about 4 more minutes. It has \
         used 2.00 times what it could have run alone, so queue root.a goes first. It holds 13% of \
         the cluster, and keeps 12.5%. No node has <memory:1024, vCores:1> free. The setting is \
         <schedulingPolicy half-life> of queue root in the allocation file."
    );
    assert_eq!(pool.cluster.waits_for(lender), Some(WaitKind::NoRoom));
}

#[test]
fn a_ledger_outlasts_applications_moves_and_refreshes() {
    for among in EVERY_WAY {
        let mut pool = m1(among, NO_DECAY);
        (0..3).for_each(|_| drop(pool.round(&[0, 100])));
        let (borrower, task) = pool.children[1];
        let queue = pool.cluster.application_usage(borrower).unwrap().queue;
        _ = pool.cluster.move_application(borrower, "a");
        pool.cluster.remove_application(borrower);
        for text in ["qknober", "flex", NO_DECAY] {
            pool.cluster.refresh(plan(among, ordering(text), &[1.0; 2])).unwrap();
            pool.cluster.settle();
        }
        pool.children[1].0 = pool.cluster.start(&queue, "b", 0, task);
        assert_eq!(pool.round(&[100, 100]), [87, 13], "{among:?}");
        pool.cluster.refresh(plan(among, ordering("mryarn floor=0.5"), &[1.0; 2])).unwrap();
        assert_eq!(pool.round(&[100, 100]), [75, 25], "{among:?}");
    }
}

#[test]
fn a_user_who_has_long_been_gone_is_forgotten() {
    let mut pool = m1(Among::FairUsers, "mryarn half-life=1h");
    pool.round(&[10, 10]);
    pool.cluster.remove_application(pool.children.pop().unwrap().0);
    let mut users_after = |hours| {
        pool.cluster.wait(Duration::from_hours(hours));
        pool.round(&[1]);
        pool.cluster.policy_report(pool.cluster.now).queues[1].ledger.len()
    };
    assert_eq!([users_after(9), users_after(2)], [2, 1]);
}

fn random_demands(rng: &mut Rng, children: usize) -> Vec<Vec<u32>> {
    let mut wanted = || if rng.u8(..3) == 0 { 0 } else { rng.u32(1..25) };
    (0..12).map(|_| (0..children).map(|_| wanted()).collect()).collect()
}

#[test]
fn nothing_that_fits_waits_and_nobody_loses_more_than_a_container_by_sharing() {
    for_seeds(30, |rng| {
        let tasks = random_tasks(rng);
        let among = rng.choice(EVERY_WAY).unwrap();
        let mut pool = Pool::new(among, NO_DECAY, (40, 160), &tasks);
        let largest = (0..tasks.len()).map(|child| pool.asset(child, 1)).fold(0.0, f64::max);
        for wanted in random_demands(rng, tasks.len()) {
            let granted = pool.fill(&wanted);
            let free = pool.capacity - pool.cluster.cluster_usage().used;
            for (child, (_, task)) in pool.children.iter().enumerate() {
                assert!(granted[child] == wanted[child] || !task.fits_in(&free));
            }
            pool.round(&[]);
            for line in pool.ledger() {
                assert!(line.entitled - line.used < largest * ROUND.as_secs_f64(), "{line:?}");
            }
        }
    });
}

#[test]
fn standing_demand_of_one_shape_converges_to_the_weights() {
    for_seeds(6, |rng| {
        let weights: Vec<f32> = (0..3).map(|_| rng.u8(1..=4).into()).collect();
        let among = rng.choice([Among::FairQueues, Among::CapacityQueues]).unwrap();
        let mut pool = Pool::weighted(among, NO_DECAY, (23, 100), &[(1, 2); 3], &weights);
        (0..3).for_each(|_| drop(pool.round(&[PLENTY, 0, 0])));
        (0..50).for_each(|_| drop(pool.round(&[PLENTY; 3])));
        let ledger = pool.ledger();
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
            let mut pool = Pool::new(Among::FairQueues, NO_DECAY, (40, 160), &tasks);
            let round = |wanted: &Vec<u32>| {
                pool.round(&with(wanted.clone(), |padded| padded[0] += padding))[0].min(wanted[0])
            };
            demands.iter().map(round).sum::<u32>()
        };
        let honest = useful(0);
        let padded = useful(PLENTY);
        assert!(padded <= honest, "{padded} tasks with junk, and {honest} without");
        losses += u32::from(padded < honest);
    });
    assert!(losses >= 10, "junk cost its submitter in only {losses} cases");
}
