//! A child that has less than its policy owes it, and whose containers fit in no room that another's
//! smaller ones leave. None of these plans allows reservations by itself.

use super::*;

/// The second child has one large container and asks for more, while the first child's small ones
/// end one by one. Returns how many large ones it has in the end.
fn large_containers_won(kind: ChildKind, ordering: &str) -> u32 {
    let mut example = Example::new(kind, ordering, (40, 40), &[(1, 1), (4, 4)]);
    assert_eq!(example.fill(&[36, 1]), [36, 1]);
    example.fill(&[PLENTY; 2]);
    for _ in 0..40 {
        example.cluster.wait_seconds(10);
        example.cluster.finish_containers(example.children[0].id, 1);
    }
    example.held()[1]
}

#[test]
fn small_containers_do_not_keep_a_child_below_what_it_is_owed() {
    // Half of the node is five containers, and three quarters of that round up to four.
    let owed = [("qknober knob=0.75", 4), ("qknober knob=0.4", 2), ("mryarn", 5), ("flex", 5)];
    for kind in EVERY_KIND {
        for (ordering, containers) in owed {
            assert_eq!(large_containers_won(kind, ordering), containers, "{ordering}, {kind:?}");
        }
    }
}

#[test]
fn a_child_reserves_nothing_if_it_is_owed_no_more_or_the_guard_is_off() {
    let orderings = [
        "qknober knob=0.2",
        "qknober knob=1",
        "flex candidates=drf max-loss=1",
        "qknober max-wait=-1",
        "mryarn max-wait=-1",
        "flex max-wait=-1",
    ];
    for ordering in orderings {
        assert_eq!(large_containers_won(ChildKind::FairQueues, ordering), 1, "{ordering}");
    }
}

#[test]
fn after_five_seconds_a_child_that_is_short_reserves_one_node_or_one_in_twenty() {
    let cases = [("mryarn", 10, 1), ("qknober", 10, 1), ("flex", 10, 1), ("qknober", 40, 2)];
    for (text, nodes, reservations) in cases {
        let plan = plan(ChildKind::FairQueues, ordering(text), &[1.0; 2]);
        let mut cluster = Cluster::of(plan, nodes, size(10, 10));
        let small = cluster.start("a", "a", PLENTY, gb(1));
        cluster.settle();
        for _ in 0..3 {
            cluster.start("b", "b", 4, size(4, 4));
        }
        let mut reserved_after = |seconds| {
            cluster.wait_seconds(seconds);
            cluster.finish_containers(small, 1);
            cluster.cluster_usage().reserved
        };
        assert_eq!(reserved_after(4), Resources::ZERO, "{text}");
        // Only a node with some free room can be reserved, and each release leaves one more.
        assert_eq!(reserved_after(2), size(4, 4), "{text}");
        for _ in 0..2 {
            assert_eq!(reserved_after(10), size(4, 4).times(reservations), "{text}");
        }
    }
}

/// Such containers would reserve half of a cluster on which every child waits for its turn.
#[test]
fn a_container_that_is_larger_than_the_static_share_reserves_nothing_before_max_wait() {
    for text in ["mryarn", "qknober", "flex"] {
        let mut example = Example::new(ChildKind::FairQueues, text, (20, 20), &[(1, 1), (12, 12)]);
        example.fill(&[PLENTY, 0]);
        example.fill(&[PLENTY, 1]);
        example.cluster.wait_seconds(60);
        example.cluster.finish_containers(example.children[0].id, 1);
        assert_eq!(example.held(), [20, 0], "{text}");
    }
}
