//! MRYARN, QKnober and FLEX. Sizes are written as (vcores, GB).

mod flex;
mod large;
mod limits;
mod lower_tier;
mod mryarn;
mod preemption;
mod qknober;
mod restart;
mod shortfalls;

use std::time::Duration;

use fastrand::Rng;
use spinnery_conf::queues::{Amounts, Calculator, Ordering, QueuePlan, QueueSpec};
use spinnery_records::{ApplicationId, Priority, Resources};
use spinnery_schedulers::{LedgerLine, QueuePolicy};

use crate::cluster::*;
use crate::seeds::{are_seeds_default, for_each_seed};

const ROUND: Duration = Duration::from_mins(1);
const PLENTY: u32 = 10_000;
const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// The kind of children that the ordering chooses among. Every example holds for each kind.
#[derive(Clone, Copy, Debug, PartialEq)]
enum ChildKind {
    FairQueues,
    CapacityQueues,
    FairUsers,
    CapacityUsers,
}

const EVERY_KIND: [ChildKind; 4] = [
    ChildKind::FairQueues,
    ChildKind::CapacityQueues,
    ChildKind::FairUsers,
    ChildKind::CapacityUsers,
];

/// A cluster of one node, with one application for each child.
struct Example {
    cluster: Cluster,
    capacity: Resources,
    children: Vec<Child>,
}

/// The application of one queue or user, and the size of its containers.
#[derive(Clone, Copy)]
struct Child {
    id: ApplicationId,
    task: Resources,
}

/// Parses an ordering from its name and parameters, such as `mryarn floor=0`.
pub fn ordering(text: &str) -> Ordering {
    let mut words = text.split(' ');
    let drf = Ordering::Drf { size_based_weight: false };
    let mut ordering = match words.next().unwrap() {
        "drf" => drf,
        "fifo" => Ordering::Fifo,
        name => Ordering::policy(name).unwrap(),
    };
    for (name, value) in words.map(|word| word.split_once('=').unwrap()) {
        ordering.set(name, value).unwrap();
    }
    ordering
}

fn vector((vcores, gigabytes): (u64, u64)) -> Resources {
    size(gigabytes, vcores)
}

/// Gives every queue the ordering, and lifts the limits that the examples do not have.
fn everywhere(mut plan: QueuePlan, ordering: Ordering) -> QueuePlan {
    fn give(queue: &mut QueueSpec, ordering: Ordering) {
        queue.ordering = ordering;
        queue.children.iter_mut().for_each(|child| give(child, ordering));
    }
    give(&mut plan.root, ordering);
    plan.calculator = Calculator::Dominant;
    plan.allocation.maximum = Resources::UNLIMITED;
    plan.reservations.node_fraction = 0.0;
    plan
}

fn plan(kind: ChildKind, ordering: Ordering, weights: &[f32]) -> QueuePlan {
    let named = NAMES.into_iter().zip(weights.iter().copied());
    let all = weights.iter().sum::<f32>();
    let plan = match kind {
        ChildKind::FairQueues => {
            QueuePlan::fair(named.map(|(name, weight)| QueueSpec::fair(name, weight)))
        }
        ChildKind::CapacityQueues => {
            QueuePlan::capacity(named.map(|(name, weight)| elastic(name, 100.0 * weight / all)))
        }
        ChildKind::FairUsers => QueuePlan::fair([QueueSpec::fair("q", 1.0)]),
        ChildKind::CapacityUsers => {
            QueuePlan::capacity([with(open("q", Amounts::percent(100.0)), |queue| {
                let limits = queue.user_limits.as_mut().unwrap();
                limits.weights = named.map(|(name, weight)| (name.to_owned(), weight)).collect();
            })])
        }
    };
    everywhere(plan, ordering)
}

/// The queue and the user of each child in a [`plan`].
fn queues_and_users(kind: ChildKind) -> [(&'static str, &'static str); 5] {
    let has_users = matches!(kind, ChildKind::FairUsers | ChildKind::CapacityUsers);
    NAMES.map(|name| (if has_users { "q" } else { name }, name))
}

impl Example {
    fn new(kind: ChildKind, ordering: &str, capacity: (u64, u64), tasks: &[(u64, u64)]) -> Self {
        Example::weighted(kind, ordering, capacity, tasks, &vec![1.0; tasks.len()])
    }

    fn weighted(
        kind: ChildKind,
        text: &str,
        capacity: (u64, u64),
        tasks: &[(u64, u64)],
        weights: &[f32],
    ) -> Self {
        Example::of(plan(kind, ordering(text), weights), capacity, &queues_and_users(kind), tasks)
    }

    /// `queues_and_users` are the children's queues and users.
    fn of(
        plan: QueuePlan,
        capacity: (u64, u64),
        queues_and_users: &[(&str, &str)],
        tasks: &[(u64, u64)],
    ) -> Self {
        let mut cluster = Cluster::of(plan, 1, vector(capacity));
        let start = |(&(queue, user), &task)| Child {
            id: cluster.start(queue, user, 0, vector(task)),
            task: vector(task),
        };
        let children = queues_and_users.iter().zip(tasks).map(start).collect();
        Example { cluster, capacity: vector(capacity), children }
    }

    /// Asks for these numbers of tasks, and returns how many each child then holds.
    fn fill(&mut self, wanted: &[u32]) -> Vec<u32> {
        for (&Child { id, task }, &count) in self.children.iter().zip(wanted) {
            self.cluster.ask(id, count, task);
        }
        self.cluster.settle();
        self.held()
    }

    fn held(&self) -> Vec<u32> {
        self.children
            .iter()
            .map(|&Child { id, .. }| self.cluster.containers(id).count() as u32)
            .collect()
    }

    /// Like `fill`, but then runs the tasks for one quantum and ends them.
    fn round(&mut self, wanted: &[u32]) -> Vec<u32> {
        let granted = self.fill(wanted);
        self.cluster.wait(ROUND);
        self.end_all();
        granted
    }

    fn end_all(&mut self) {
        for &Child { id, .. } in &self.children {
            let containers: Vec<_> = self.cluster.containers(id).collect();
            containers.iter().for_each(|grant| drop(self.cluster.release(grant.id)));
        }
    }

    /// Each resource of `count` of a child's tasks, as a fraction of the node.
    fn fractions(&self, child: usize, count: u32) -> [f64; 2] {
        let held = self.children[child].task.times(count.into());
        [0, 1].map(|kind| held[kind] as f64 / self.capacity[kind] as f64)
    }

    fn dominant(&self, child: usize, count: u32) -> f64 {
        self.fractions(child, count).into_iter().fold(0.0, f64::max)
    }

    fn asset(&self, child: usize, count: u32) -> f64 {
        self.fractions(child, count).iter().sum()
    }

    fn efficiency(&self, counts: &[u32]) -> f64 {
        counts.iter().enumerate().map(|(child, &count)| self.asset(child, count)).sum::<f64>() / 2.0
    }

    /// The report of the queue that has the children.
    fn report(&self) -> QueuePolicy {
        let queues = self.cluster.policy_report(self.cluster.now).queues;
        queues.into_iter().find(|queue| queue.ledger.len() > 1).unwrap()
    }

    fn ledger(&self) -> Vec<LedgerLine> {
        self.report().ledger
    }
}

/// A node of 200 vcores and 1,000 GB, for one child with tasks of 6 GB and one with tasks of 2 GB.
fn memory_heavy_and_light(kind: ChildKind, ordering: &str) -> Example {
    Example::new(kind, ordering, (200, 1000), &[(1, 6), (1, 2)])
}

fn random_tasks(rng: &mut Rng) -> Vec<(u64, u64)> {
    (0..rng.usize(2..=5)).map(|_| (rng.u64(1..=4), rng.u64(1..=16))).collect()
}

/// Runs a property with a generator for each seed.
fn for_seeds(default_count: u64, mut property: impl FnMut(&mut Rng)) {
    for_each_seed(default_count, |seed| property(&mut Rng::with_seed(seed)));
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, within: f64) {
    assert!((actual - expected).abs() <= within, "{actual} is not within {within} of {expected}");
}

#[test]
fn drf_gives_three_and_two_tasks_in_its_papers_example() {
    for kind in EVERY_KIND {
        for ordering in ["drf", "qknober knob=1", "flex candidates=drf max-loss=1"] {
            let is_of_fair = matches!(kind, ChildKind::FairQueues | ChildKind::FairUsers);
            if ordering != "drf" || is_of_fair {
                let mut example = Example::new(kind, ordering, (9, 18), &[(1, 4), (3, 1)]);
                assert_eq!(example.fill(&[PLENTY; 2]), [3, 2], "{ordering} among {kind:?}");
            }
        }
    }
}

#[test]
fn one_users_applications_go_by_priority_and_then_share_fairly() {
    for name in ["mryarn", "qknober", "flex"] {
        for (parameter, expected) in [("", [8, 4, 4]), (" application-order=fifo", [16, 0, 4])] {
            let ordering = ordering(&format!("{name}{parameter}"));
            let plan = with(plan(ChildKind::CapacityUsers, ordering, &[1.0]), |plan| {
                plan.maximum_priority = Priority(1);
            });
            let mut cluster = Cluster::of(plan, 1, size(20, 20));
            let older = cluster.start("q", "a", PLENTY, size(1, 1));
            let larger = cluster.start("q", "a", PLENTY, size(1, 2));
            let urgent =
                cluster.try_start("q", "a", |job| job.priority = Some(Priority(1))).unwrap();
            cluster.ask(urgent, 4, size(1, 1));
            assert_eq!(cluster.counts([older, larger, urgent]), expected, "{name}{parameter}");
        }
    }
}
