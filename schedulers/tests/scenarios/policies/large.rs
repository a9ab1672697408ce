//! Trees so large that reviews are postponed, and done in slices.

use spinnery_schedulers::{Decision, work_done};

use super::*;

const POLICIES: [&str; 3] = ["mryarn", "qknober", "flex"];

/// An example with one queue or user for each of `tasks`, whose application has asked for nothing
/// yet.
fn large_example(
    kind: ChildKind,
    text: &str,
    capacity: (u64, u64),
    tasks: &[(u64, u64)],
) -> Example {
    let names: Vec<String> = (0..tasks.len()).map(|number| format!("n{number:05}")).collect();
    let has_users = kind == ChildKind::FairUsers;
    let queues = if has_users { &names[..1] } else { &names[..] };
    let plan = QueuePlan::fair(queues.iter().map(|name| QueueSpec::fair(name, 1.0)));
    let location = |number: usize| (&*queues[if has_users { 0 } else { number }], &*names[number]);
    let queues_and_users: Vec<(&str, &str)> = (0..tasks.len()).map(location).collect();
    Example::of(everywhere(plan, ordering(text)), capacity, &queues_and_users, tasks)
}

/// Ends the oldest container each `interval`, without checking invariants, and returns the visits
/// for each.
fn churn(example: &mut Example, releases: usize, interval: Duration) -> u64 {
    let cluster = &mut example.cluster;
    let mut log = std::mem::take(&mut cluster.log);
    let before = work_done();
    for oldest in 0..releases {
        let Decision::Grant(grant) = &log[oldest] else { panic!("nothing is preempted") };
        let now = cluster.now + interval;
        cluster.now = now;
        cluster.note_time(now);
        cluster.release(grant.id).unwrap();
        while cluster.next_deadline().is_some_and(|at| at <= now) {
            cluster.schedule(now, &mut log);
        }
    }
    let visits = work_done() - before;
    cluster.log = log.split_off(releases);
    cluster.settle();
    visits / releases as u64
}

#[test]
fn a_placement_among_ten_times_the_queues_or_users_visits_at_most_three_times_as_much() {
    for kind in [ChildKind::FairQueues, ChildKind::FairUsers] {
        for text in POLICIES {
            let [small, large] = [100, 1000].map(|count| {
                let mut rng = Rng::with_seed(1);
                let tasks: Vec<_> = (0..count).map(|_| (rng.u64(1..=4), rng.u64(1..=8))).collect();
                let mut example = large_example(kind, text, (100, 400), &tasks);
                example.fill(&vec![PLENTY; count]);
                churn(&mut example, 100, Duration::from_millis(600))
            });
            assert!(large <= 3 * small, "{text} among {kind:?}: {small}, and then {large}");
        }
    }
}

#[test]
fn packing_among_ten_times_the_sizes_visits_at_most_three_times_as_much() {
    let [small, large] = [5, 50].map(|kinds: u64| {
        let tasks: Vec<_> =
            (0..300).map(|number| (1 + number % 6, 1 + number / 6 % kinds)).collect();
        let mut example =
            large_example(ChildKind::FairUsers, "qknober knob=0", (3000, 30_000), &tasks);
        let before = work_done();
        let granted: u32 = example.fill(&[PLENTY; 300]).iter().sum();
        assert!(example.efficiency(&example.held()) > 0.5);
        (work_done() - before) / u64::from(granted)
    });
    assert!(large <= 3 * small, "{small}, and then {large}");
}

#[test]
fn a_large_review_yields_and_nothing_is_placed_until_it_is_done() {
    let mut example = large_example(ChildKind::FairUsers, "qknober", (10, 10), &[(1, 1); 3000]);
    for &Child { id, task } in &example.children {
        example.cluster.ask(id, 1, task);
    }
    let now = example.cluster.now;
    let mut decisions = Vec::new();
    example.cluster.schedule(now, &mut decisions);
    assert_eq!(decisions, []);
    assert!(example.cluster.next_deadline().is_some_and(|at| at <= now));

    // The first user is among the last to be reindexed, and leaves before that.
    let gone = example.children.remove(0).id;
    example.cluster.remove_application(gone);
    assert_eq!(example.fill(&[])[..11], [1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0]);
}

/// A thousand hold a little each, so that the next review is seconds away when two ask for much.
#[test]
fn newcomers_share_fairly_while_the_review_is_postponed() {
    for kind in [ChildKind::FairQueues, ChildKind::FairUsers] {
        for text in POLICIES {
            let mut tasks = vec![(1, 1); 1002];
            tasks[0] = (10, 10);
            tasks[1] = (10, 5);
            let mut example = large_example(kind, text, (1400, 1400), &tasks);
            let mut wanted = vec![1; 1002];
            wanted[..2].fill(0);
            example.fill(&wanted);
            example.cluster.wait_seconds(10);
            // A refresh is followed by a review at once.
            let plan = example.cluster.plan().clone();
            example.cluster.refresh(plan).unwrap();
            example.cluster.wait_seconds(1);

            let held = example.fill(&[PLENTY; 2]);
            let review = example.cluster.next_deadline().unwrap();
            assert!(review > example.cluster.now + Duration::from_secs(1), "{text} among {kind:?}");
            assert!(held[0].min(held[1]) >= 15, "{text} among {kind:?}: {:?}", &held[..2]);
        }
    }
}

#[test]
fn under_mryarn_a_user_who_was_just_served_yields_before_the_next_review() {
    let mut example =
        large_example(ChildKind::FairUsers, "mryarn floor=0", (1, 1), &[(1, 1); 1000]);
    example.fill(&[PLENTY; 1000]);
    let mut served = std::collections::BTreeSet::new();
    for _ in 0..4 {
        served.extend(example.held().iter().position(|&count| count > 0));
        churn(&mut example, 1, Duration::from_millis(600));
    }
    assert_eq!(served.len(), 4);
}

#[test]
fn fair_shares_follow_within_seconds_and_cost_no_more_among_ten_times_the_queues() {
    let [small, large] = [300, 3000].map(|count| {
        let mut example = large_example(
            ChildKind::FairQueues,
            "drf",
            (count, count),
            &vec![(1, 1); count as usize],
        );
        example.cluster.wait_seconds(10);
        let before = work_done();
        for Child { id, .. } in example.children.drain(1..) {
            let now = example.cluster.now + Duration::from_millis(50);
            example.cluster.now = now;
            example.cluster.remove_application(id);
            example.cluster.schedule(now, &mut Vec::new());
        }
        let visits = (work_done() - before) / count;
        example.cluster.wait_seconds(1);
        assert_eq!(example.cluster.share_of("root.n00000"), count);
        visits
    });
    assert!(large <= 3 * small, "{small}, and then {large}");
}
