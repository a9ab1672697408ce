use microlp::{ComparisonOp, OptimizationDirection, Problem};
use spinnery_records::Ask;
use spinnery_schedulers::WaitKind;

use super::*;

#[test]
fn q1_the_knob_trades_fairness_for_efficiency() {
    let rows = [
        (1.0, [91, 109], 0.882, 0.001, 0.0),
        (0.92, [99, 101], 0.898, 0.089, 0.096),
        (0.75, [118, 82], 0.936, 0.298, 0.3),
        (0.5, [145, 55], 0.990, 0.595, 0.6),
        (0.0, [150, 50], 1.000, 0.650, 1.0),
    ];
    for among in EVERY_WAY {
        for (knob, tasks, efficiency, gap, theta) in rows {
            let mut pool = q1(among, &format!("qknober knob={knob}"));
            assert_eq!(pool.fill(&[PLENTY; 2]), tasks, "{knob} among {among:?}");
            assert_near(pool.efficiency(&tasks), efficiency, 5e-4);
            assert_near(pool.dominant(0, tasks[0]) - pool.dominant(1, tasks[1]), gap, 5e-4);
            let report = pool.report();
            assert_near(report.theta.unwrap(), theta, 1e-6);
            assert_near(report.sharing_incentive_knob.unwrap(), 11.0 / 12.0, 1e-6);
            assert_near(report.ledger[1].guarantee.unwrap(), knob * 6.0 / 11.0, 1e-6);
        }
    }
}

/// Solves for numbers of tasks: the most of `worth`, with each count within its bounds.
fn solve(pool: &Pool, worth: impl Fn(usize) -> f64, bounds: &[(f64, f64)]) -> f64 {
    let mut problem = Problem::new(OptimizationDirection::Maximize);
    let counts: Vec<_> =
        bounds.iter().enumerate().map(|(child, &it)| problem.add_var(worth(child), it)).collect();
    for kind in 0..2 {
        let terms =
            counts.iter().enumerate().map(|(child, &it)| (it, pool.fractions(child, 1)[kind]));
        problem.add_constraint(terms.collect::<Vec<_>>(), ComparisonOp::Le, 1.0 + 1e-9);
    }
    problem.solve().unwrap().into_solution().unwrap().objective()
}

/// Each child's tasks under fluid DRF, by bisection. Every task needs both resources.
fn drf_tasks(pool: &Pool, weights: &[f32], wanted: &[u32]) -> Vec<f64> {
    let at = |level: f64| {
        let tasks = |child: usize| level * f64::from(weights[child]) / pool.dominant(child, 1);
        Vec::from_iter((0..wanted.len()).map(|child| tasks(child).min(wanted[child].into())))
    };
    let mut low = 0.0;
    let mut high = 1.0;
    for _ in 0..60 {
        let level = (low + high) / 2.0;
        let tasks = at((low + high) / 2.0);
        let used = |kind: usize| -> f64 {
            tasks
                .iter()
                .enumerate()
                .map(|(child, count)| count * pool.fractions(child, 1)[kind])
                .sum()
        };
        *if used(0).max(used(1)) <= 1.0 { &mut low } else { &mut high } = level;
    }
    at(low)
}

#[test]
fn guarantees_and_theta_hold_and_efficiency_is_near_the_linear_programs() {
    let mut worst: f64 = 1.0;
    for_seeds(60, |rng| {
        let tasks = random_tasks(rng);
        let knob = f64::from(rng.u8(0..20)) / 20.0;
        let weights: Vec<f32> = tasks.iter().map(|_| rng.u8(1..=3).into()).collect();
        let is_endless = rng.bool();
        let wanted: Vec<u32> =
            tasks.iter().map(|_| if is_endless { PLENTY } else { rng.u32(10..200) }).collect();
        let among = rng.choice([Among::FairQueues, Among::CapacityUsers]).unwrap();
        let text = format!("qknober knob={knob}");
        let mut pool = Pool::weighted(among, &text, (400, 1600), &tasks, &weights);
        let granted = pool.fill(&wanted);

        let due: Vec<f64> =
            drf_tasks(&pool, &weights, &wanted).iter().map(|it| knob * it).collect();
        for (child, &due) in due.iter().enumerate() {
            assert!(f64::from(granted[child]) > due - 1.0, "{granted:?} for {due:?}");
        }
        let bounds: Vec<_> =
            due.iter().zip(&wanted).map(|(&due, &most)| (due, most.into())).collect();
        let best = solve(&pool, |child| pool.asset(child, 1) / 2.0, &bounds);
        worst = worst.min(pool.efficiency(&granted) / best);
        assert!(worst >= 0.97, "{granted:?} reaches {worst} of the best");

        if is_endless {
            let weighted =
                |child: usize, count| pool.dominant(child, count) / f64::from(weights[child]);
            let shares =
                || granted.iter().enumerate().map(|(child, &count)| weighted(child, count));
            let gap = shares().fold(0.0, f64::max) - shares().fold(1.0, f64::min);
            let container = (0..tasks.len()).map(|child| weighted(child, 1)).fold(0.0, f64::max);
            assert!(gap <= pool.report().theta.unwrap() + container, "the gap is {gap}");
        }
    });
    eprintln!("the worst case reached {worst} of the linear program");
}

#[test]
fn shares_go_down_the_tree_and_packing_looks_through_it() {
    let queue = |name| QueueSpec::fair(name, 1.0);
    let plan = QueuePlan::fair([queue("g").with_children(["x", "y"].map(queue)), queue("z")]);
    let plan = everywhere(plan, ordering("qknober knob=0.5"));
    let places = [("g.x", "x"), ("g.y", "y"), ("z", "z")];
    let mut pool = Pool::of(plan, (120, 480), &places, &[(1, 1), (1, 4), (1, 1)]);
    // Vcores run out first, so DRF gives 30, 30 and 60. Only y's tasks can use the memory.
    assert_eq!(pool.fill(&[PLENTY; 3]), [15, 75, 30]);
}

#[test]
fn packing_does_not_overturn_an_applications_priorities() {
    let mut pool = q1(Among::FairQueues, "qknober knob=0");
    let id = pool.children[0].0;
    let first = vector((4, 1));
    let snug = vector((1, 5));
    let asks = vec![Ask::anywhere(key(1), first, 3), Ask::anywhere(key(2), snug, PLENTY)];
    pool.cluster.set_asks(id, asks).unwrap();
    let sizes: Vec<_> = pool.cluster.held_by(id).iter().map(|grant| grant.resources).collect();
    assert_eq!(sizes[..4], [first, first, first, snug]);
}

#[test]
fn the_wait_gives_the_guarantee() {
    let mut pool = q1(Among::CapacityUsers, "qknober");
    pool.fill(&[PLENTY; 2]);
    let id = pool.children[1].0;
    assert_eq!(pool.cluster.waits_for(id), Some(WaitKind::AboveGuarantee));
    assert_eq!(
        pool.cluster.explanation(id),
        "Under qknober, user b holds 41% of the cluster and is guaranteed 40.9%, which is 0.75 of \
         its DRF share. The rest goes to whoever's containers fit a node best. No node has \
         <memory:2048, vCores:1> free. The setting is \
         yarn.scheduler.capacity.root.q.ordering-policy.qknober.knob."
    );
}

/// The first child's tasks always fit better, and end one by one, so the second's never has room.
#[test]
fn at_knob_zero_only_the_guard_helps() {
    for among in EVERY_WAY {
        for (max_wait, expected) in [("5m", Some(5 * 6 + 8)), ("-1", None)] {
            let text = format!("qknober knob=0 max-wait={max_wait}");
            let mut pool = Pool::new(among, &text, (20, 20), &[(1, 1), (8, 2)]);
            pool.fill(&[PLENTY, 0]);
            pool.fill(&[PLENTY, 1]);
            let started = (2..100).find(|_| {
                pool.cluster.wait_seconds(10);
                pool.cluster.finish_containers(pool.children[0].0, 1);
                pool.held()[1] == 1
            });
            assert_eq!(started, expected, "{among:?}");
        }
    }
}

#[test]
fn a_large_tree_has_its_shares_within_half_a_second() {
    let names: Vec<String> = (0..100).map(|number| format!("q{number}")).collect();
    let plan = QueuePlan::fair(names.iter().map(|name| QueueSpec::fair(name, 1.0)));
    let plan = everywhere(plan, ordering("qknober"));
    let mut pool = Pool::of(plan, (200, 1000), &[("q0", "a"), ("q1", "b")], &[(1, 6), (1, 2)]);
    pool.fill(&[PLENTY, 0]);
    pool.fill(&[PLENTY; 2]);
    assert_eq!(pool.cluster.next_deadline(), Some(pool.cluster.now + Duration::from_millis(500)));
    pool.cluster.wait(Duration::from_millis(500));
    pool.end_all();
    assert_eq!(pool.fill(&[]), [118, 82]);
}
