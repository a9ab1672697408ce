use spinnery_conf::queues::{IntraQueuePreemption, Preemption};

use super::*;

/// Preemption is on, between queues and within them, and no container ends by itself.
fn preempting(among: Among, text: &str, capacity: (u64, u64), tasks: &[(u64, u64)]) -> Pool {
    let mut pool = Pool::new(among, text, capacity, tasks);
    let mut plan = pool.cluster.plan().clone();
    for queue in &mut plan.root.children {
        queue.preemption.fair_share_timeout = Some(Duration::from_secs(5));
        queue.preemption.fair_share_threshold = 1.0;
    }
    plan.preemption = Some(match among {
        Among::FairQueues | Among::FairUsers => Preemption::FAIR,
        _ => Preemption {
            ignored_over_capacity: 0.0,
            natural_termination_factor: 1.0,
            within_queues: Some(IntraQueuePreemption::default()),
            ..Preemption::CAPACITY
        },
    });
    pool.cluster.refresh(plan).unwrap();
    pool
}

fn after_minutes(pool: &mut Pool, minutes: u64) -> Vec<u32> {
    pool.cluster.wait(Duration::from_mins(minutes));
    pool.held()
}

#[test]
fn a_lender_preempts_for_its_share_and_never_for_repayment() {
    for among in [Among::FairQueues, Among::CapacityQueues, Among::FairUsers] {
        let mut pool = preempting(among, "mryarn", (40, 40), &[(1, 1); 2]);
        pool.fill(&[0, PLENTY]);
        after_minutes(&mut pool, 60);
        pool.fill(&[PLENTY; 2]);
        assert_eq!(after_minutes(&mut pool, 30), [20, 20], "{among:?}");
        assert_eq!(pool.cluster.kills(), 20);
    }
}

#[test]
fn a_borrower_preempts_only_for_its_floor_until_it_has_repaid() {
    for among in [Among::FairQueues, Among::CapacityQueues, Among::FairUsers] {
        let mut pool = preempting(among, "mryarn half-life=-1", (40, 40), &[(1, 1); 2]);
        (0..15).for_each(|_| drop(pool.round(&[0, PLENTY])));
        pool.fill(&[PLENTY, 0]);
        pool.fill(&[PLENTY; 2]);
        assert_eq!(after_minutes(&mut pool, 15), [35, 5], "{among:?}");
        assert_eq!(after_minutes(&mut pool, 15), [20, 20], "{among:?}");
    }
}

#[test]
fn qknober_restores_the_guarantee_and_no_more() {
    for among in EVERY_WAY {
        for (knob, expected) in [(0.0, [40, 0]), (0.5, [30, 10]), (1.0, [20, 20])] {
            let text = format!("qknober knob={knob} max-wait=-1");
            let mut pool = preempting(among, &text, (40, 40), &[(1, 1); 2]);
            pool.fill(&[PLENTY, 0]);
            pool.fill(&[PLENTY; 2]);
            assert_eq!(after_minutes(&mut pool, 10), expected, "{knob} among {among:?}");
            assert_eq!(pool.cluster.kills() as u32, expected[1]);
        }
    }
}

#[test]
fn qknober_takes_nobody_below_the_guarantee() {
    for among in EVERY_WAY {
        let mut pool = preempting(among, "qknober", (40, 40), &[(14, 14), (1, 1), (1, 1)]);
        pool.fill(&[1, 0, 0]);
        pool.fill(&[0, PLENTY, 0]);
        pool.fill(&[0, PLENTY, PLENTY]);
        assert_eq!(after_minutes(&mut pool, 10), [1, 16, 10], "{among:?}");
    }
}

#[test]
fn flex_preempts_for_loss_beyond_its_limit_and_not_for_a_switch() {
    for among in [Among::FairQueues, Among::CapacityQueues] {
        let mut pool = preempting(
            among,
            "flex candidates=qknober:0.5 max-loss=0.5",
            (200, 1000),
            &[(1, 6), (1, 2)],
        );
        assert_eq!(pool.fill(&[PLENTY; 2]), [145, 55]);
        let mut switch_to = |text| {
            let plan = everywhere(pool.cluster.plan().clone(), ordering(text));
            pool.cluster.refresh(plan).unwrap();
            after_minutes(&mut pool, 4)
        };
        assert_eq!(switch_to("flex candidates=drf max-loss=0.5"), [145, 55], "{among:?}");
        assert!(switch_to("flex candidates=drf max-loss=0.1")[1] >= 75, "{among:?}");
    }
}
