//! QKnober: its guarantees, and its packing against a linear program's optimum.

use microlp::{ComparisonOp, OptimizationDirection, Problem};
use spinnery_records::Ask;
use spinnery_schedulers::WaitKind;

use super::*;

#[test]
fn the_knob_trades_fairness_for_efficiency() {
    let rows = [
        (1.0, [91, 109], 0.882, 0.001, 0.0),
        (0.92, [99, 101], 0.898, 0.089, 0.096),
        (0.75, [118, 82], 0.936, 0.298, 0.3),
        (0.5, [145, 55], 0.990, 0.595, 0.6),
        (0.0, [150, 50], 1.000, 0.650, 1.0),
    ];
    for kind in EVERY_KIND {
        for (knob, tasks, efficiency, gap, theta) in rows {
            let mut example = memory_heavy_and_light(kind, &format!("qknober knob={knob}"));
            assert_eq!(example.fill(&[PLENTY; 2]), tasks, "{knob} among {kind:?}");
            assert_near(example.efficiency(&tasks), efficiency, 5e-4);
            assert_near(example.dominant(0, tasks[0]) - example.dominant(1, tasks[1]), gap, 5e-4);
            let report = example.report();
            assert_near(report.theta.unwrap(), theta, 1e-6);
            assert_near(report.sharing_incentive_knob.unwrap(), 11.0 / 12.0, 1e-6);
            assert_near(report.ledger[1].guarantee.unwrap(), knob * 6.0 / 11.0, 1e-6);
        }
    }
}

/// Solves for numbers of tasks: the most of `worth`, with each count within its bounds.
fn solve(example: &Example, worth: impl Fn(usize) -> f64, bounds: &[(f64, f64)]) -> f64 {
    let mut problem = Problem::new(OptimizationDirection::Maximize);
    let counts: Vec<_> = bounds
        .iter()
        .enumerate()
        .map(|(child, &range)| problem.add_var(worth(child), range))
        .collect();
    for kind in 0..2 {
        let terms = counts
            .iter()
            .enumerate()
            .map(|(child, &count)| (count, example.fractions(child, 1)[kind]));
        problem.add_constraint(terms.collect::<Vec<_>>(), ComparisonOp::Le, 1.0 + 1e-9);
    }
    problem.solve().unwrap().into_solution().unwrap().objective()
}

/// Each child's tasks under divisible DRF, by bisection. Every task needs both resources.
fn drf_tasks(example: &Example, weights: &[f32], wanted: &[u32]) -> Vec<f64> {
    let at = |level: f64| {
        let tasks = |child: usize| level * f64::from(weights[child]) / example.dominant(child, 1);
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
                .map(|(child, count)| count * example.fractions(child, 1)[kind])
                .sum()
        };
        *if used(0).max(used(1)) <= 1.0 { &mut low } else { &mut high } = level;
    }
    at(low)
}

#[test]
fn guarantees_and_theta_hold_and_efficiency_is_near_the_linear_programs() {
    // Packing is a heuristic, and a few workloads do worse than any of the default seeds.
    let least = if are_seeds_default() { 0.97 } else { 0.9 };
    let mut worst: f64 = 1.0;
    for_seeds(60, |rng| {
        let tasks = random_tasks(rng);
        let knob = f64::from(rng.u8(0..20)) / 20.0;
        let weights: Vec<f32> = tasks.iter().map(|_| rng.u8(1..=3).into()).collect();
        let is_endless = rng.bool();
        let wanted: Vec<u32> =
            tasks.iter().map(|_| if is_endless { PLENTY } else { rng.u32(10..200) }).collect();
        let kind = rng.choice([ChildKind::FairQueues, ChildKind::CapacityUsers]).unwrap();
        let text = format!("qknober knob={knob}");
        let mut example = Example::weighted(kind, &text, (400, 1600), &tasks, &weights);
        let granted = example.fill(&wanted);

        let due: Vec<f64> =
            drf_tasks(&example, &weights, &wanted).iter().map(|tasks| knob * tasks).collect();
        for (child, &due) in due.iter().enumerate() {
            assert!(f64::from(granted[child]) > due - 1.0, "{granted:?} for {due:?}");
        }
        let bounds: Vec<_> =
            due.iter().zip(&wanted).map(|(&due, &most)| (due, most.into())).collect();
        let best = solve(&example, |child| example.asset(child, 1) / 2.0, &bounds);
        worst = worst.min(example.efficiency(&granted) / best);
        assert!(worst >= least, "{granted:?} reaches {worst} of the best");

        if is_endless {
            let weighted =
                |child: usize, count| example.dominant(child, count) / f64::from(weights[child]);
            let shares =
                || granted.iter().enumerate().map(|(child, &count)| weighted(child, count));
            let gap = shares().fold(0.0, f64::max) - shares().fold(1.0, f64::min);
            let container = (0..tasks.len()).map(|child| weighted(child, 1)).fold(0.0, f64::max);
            assert!(gap <= example.report().theta.unwrap() + container, "the gap is {gap}");
        }
    });
    eprintln!("the worst case reached {worst} of the linear program");
}

#[test]
fn shares_are_divided_down_the_tree_and_packing_compares_across_it() {
    let queue = |name| QueueSpec::fair(name, 1.0);
    let plan = QueuePlan::fair([queue("g").with_children(["x", "y"].map(queue)), queue("z")]);
    let plan = everywhere(plan, ordering("qknober knob=0.5"));
    let queues_and_users = [("g.x", "x"), ("g.y", "y"), ("z", "z")];
    let mut example = Example::of(plan, (120, 480), &queues_and_users, &[(1, 1), (1, 4), (1, 1)]);
    // Vcores run out first, so DRF gives 30, 30 and 60. Only y's tasks can use the memory.
    assert_eq!(example.fill(&[PLENTY; 3]), [15, 75, 30]);
}

#[test]
fn packing_does_not_overturn_an_applications_priorities() {
    let mut example = memory_heavy_and_light(ChildKind::FairQueues, "qknober knob=0");
    let id = example.children[0].id;
    let first = vector((4, 1));
    let snug = vector((1, 5));
    let asks = vec![Ask::anywhere(key(1), first, 3), Ask::anywhere(key(2), snug, PLENTY)];
    example.cluster.set_asks(id, asks).unwrap();
    let sizes: Vec<_> = example.cluster.held_by(id).iter().map(|grant| grant.resources).collect();
    assert_eq!(sizes[..4], [first, first, first, snug]);
}

#[test]
fn the_wait_gives_the_guarantee() {
    let mut example = memory_heavy_and_light(ChildKind::CapacityUsers, "qknober");
    example.fill(&[PLENTY; 2]);
    let id = example.children[1].id;
    assert_eq!(example.cluster.waits_for(id), Some(WaitKind::AboveGuarantee));
    assert_eq!(
        example.cluster.explanation(id),
        "Under qknober, user b holds 41% of the cluster and is guaranteed 40.9%, which is 0.75 of \
         its DRF share. The rest goes to whoever's containers fit a node best. No node has \
         <memory:2048, vCores:1> free. The setting is \
         yarn.scheduler.capacity.root.q.ordering-policy.qknober.knob."
    );
}

/// The first child's tasks always fit better, and end one by one, so the second's never has room.
#[test]
fn at_knob_zero_only_the_guard_helps() {
    for kind in EVERY_KIND {
        for (max_wait, expected) in [("5m", Some(5 * 6 + 8)), ("-1", None)] {
            let text = format!("qknober knob=0 max-wait={max_wait}");
            let mut example = Example::new(kind, &text, (20, 20), &[(1, 1), (8, 2)]);
            example.fill(&[PLENTY, 0]);
            example.fill(&[PLENTY, 1]);
            let started = (2..100).find(|_| {
                example.cluster.wait_seconds(10);
                example.cluster.finish_containers(example.children[0].id, 1);
                example.held()[1] == 1
            });
            assert_eq!(started, expected, "{kind:?}");
        }
    }
}

#[test]
fn a_large_tree_has_its_shares_within_half_a_second() {
    let names: Vec<String> = (0..100).map(|number| format!("q{number}")).collect();
    let plan = QueuePlan::fair(names.iter().map(|name| QueueSpec::fair(name, 1.0)));
    let plan = everywhere(plan, ordering("qknober"));
    let mut example =
        Example::of(plan, (200, 1000), &[("q0", "a"), ("q1", "b")], &[(1, 6), (1, 2)]);
    example.fill(&[PLENTY, 0]);
    example.fill(&[PLENTY; 2]);
    assert_eq!(
        example.cluster.next_deadline(),
        Some(example.cluster.now + Duration::from_millis(500))
    );
    example.cluster.wait(Duration::from_millis(500));
    example.end_all();
    assert_eq!(example.fill(&[]), [118, 82]);
}
