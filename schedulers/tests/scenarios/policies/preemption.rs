//! Preemption under MRYARN, QKnober and FLEX.

use spinnery_conf::queues::{IntraQueuePreemption, Preemption};

use super::*;

/// Preemption is on, between queues and within them, and no container ends by itself.
fn preempting(kind: ChildKind, text: &str, capacity: (u64, u64), tasks: &[(u64, u64)]) -> Example {
    let mut example = Example::new(kind, text, capacity, tasks);
    let mut plan = example.cluster.plan().clone();
    for queue in &mut plan.root.children {
        queue.preemption.fair_share_timeout = Some(Duration::from_secs(5));
        queue.preemption.fair_share_threshold = 1.0;
    }
    plan.preemption = Some(match kind {
        ChildKind::FairQueues | ChildKind::FairUsers => Preemption::FAIR,
        _ => Preemption {
            ignored_over_capacity: 0.0,
            natural_termination_factor: 1.0,
            within_queues: Some(IntraQueuePreemption::default()),
            ..Preemption::CAPACITY
        },
    });
    example.cluster.refresh(plan).unwrap();
    example
}

fn after_minutes(example: &mut Example, minutes: u64) -> Vec<u32> {
    example.cluster.wait(Duration::from_mins(minutes));
    example.held()
}

#[test]
fn a_lender_preempts_for_its_share_and_never_for_repayment() {
    for kind in [ChildKind::FairQueues, ChildKind::CapacityQueues, ChildKind::FairUsers] {
        let mut example = preempting(kind, "mryarn", (40, 40), &[(1, 1); 2]);
        example.fill(&[0, PLENTY]);
        after_minutes(&mut example, 60);
        example.fill(&[PLENTY; 2]);
        assert_eq!(after_minutes(&mut example, 30), [20, 20], "{kind:?}");
        assert_eq!(example.cluster.kills(), 20);
    }
}

#[test]
fn a_borrower_preempts_only_for_its_floor_until_it_has_repaid() {
    for kind in [ChildKind::FairQueues, ChildKind::CapacityQueues, ChildKind::FairUsers] {
        let mut example = preempting(kind, "mryarn half-life=-1", (40, 40), &[(1, 1); 2]);
        (0..15).for_each(|_| drop(example.round(&[0, PLENTY])));
        example.fill(&[PLENTY, 0]);
        example.fill(&[PLENTY; 2]);
        assert_eq!(after_minutes(&mut example, 15), [35, 5], "{kind:?}");
        assert_eq!(after_minutes(&mut example, 15), [20, 20], "{kind:?}");
    }
}

#[test]
fn qknober_restores_the_guarantee_and_no_more() {
    for kind in EVERY_KIND {
        for (knob, expected) in [(0.0, [40, 0]), (0.5, [30, 10]), (1.0, [20, 20])] {
            let text = format!("qknober knob={knob} max-wait=-1");
            let mut example = preempting(kind, &text, (40, 40), &[(1, 1); 2]);
            example.fill(&[PLENTY, 0]);
            example.fill(&[PLENTY; 2]);
            assert_eq!(after_minutes(&mut example, 10), expected, "{knob} among {kind:?}");
            assert_eq!(example.cluster.kills() as u32, expected[1]);
        }
    }
}

#[test]
fn qknober_takes_nobody_below_the_guarantee() {
    for kind in EVERY_KIND {
        let mut example = preempting(kind, "qknober", (40, 40), &[(14, 14), (1, 1), (1, 1)]);
        example.fill(&[1, 0, 0]);
        example.fill(&[0, PLENTY, 0]);
        example.fill(&[0, PLENTY, PLENTY]);
        assert_eq!(after_minutes(&mut example, 10), [1, 16, 10], "{kind:?}");
    }
}

#[test]
fn flex_preempts_for_loss_beyond_its_limit_and_not_for_a_switch() {
    for kind in [ChildKind::FairQueues, ChildKind::CapacityQueues] {
        let mut example = preempting(
            kind,
            "flex candidates=qknober:0.5 max-loss=0.5",
            (200, 1000),
            &[(1, 6), (1, 2)],
        );
        assert_eq!(example.fill(&[PLENTY; 2]), [145, 55]);
        let mut switch_to = |text| {
            let plan = everywhere(example.cluster.plan().clone(), ordering(text));
            example.cluster.refresh(plan).unwrap();
            after_minutes(&mut example, 4)
        };
        assert_eq!(switch_to("flex candidates=drf max-loss=0.5"), [145, 55], "{kind:?}");
        assert!(switch_to("flex candidates=drf max-loss=0.1")[1] >= 75, "{kind:?}");
    }
}
