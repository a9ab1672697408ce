//! What a placement costs on a full and fragmented cluster, from 500 nodes to 50,000.
//!
//! Every application wants more than it will ever get, in one of 32 sizes. Once the cluster is
//! full, a container picked at random ends and the scheduler runs, over and over. A placement's
//! cost is all the CPU time of that, releases included, divided by the containers granted.
//!
//! The clock runs at 10,000 releases a second, as on the largest cluster if containers lasted a
//! minute, so that the reviews of MRYARN, QKnober and FLEX are counted too.
//!
//! The argument `orderings` or `tiers` runs only that comparison.

use std::hint::black_box;
use std::time::Duration;

use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};
use spinnery_conf::queues::{
    Amounts, Calculator, Flex, Mryarn, Ordering, Qknober, QueuePlan, QueueSpec,
};
use spinnery_records::{
    ApplicationId, Ask, ContainerId, LowerTierSupport, NodeId, RequestKey, ResourceTypes,
    Resources, Tier, Timestamp,
};
use spinnery_schedulers::{Decision, Scheduler, Submission, Trial};

const RELEASES_PER_RUN: usize = 10_000;
const RELEASES_PER_MS: u64 = 10;
const IDLE_CALLS_PER_RUN: u32 = 100_000;
const RUNS: usize = 9;

/// The size of one benchmark cluster.
struct Scale {
    nodes: usize,
    parents: usize,
    leaves_per_parent: usize,
    applications: usize,
}

const SCALES: [Scale; 3] = [
    Scale { nodes: 500, parents: 4, leaves_per_parent: 5, applications: 100 },
    Scale { nodes: 5_000, parents: 10, leaves_per_parent: 20, applications: 1_000 },
    Scale { nodes: 50_000, parents: 40, leaves_per_parent: 50, applications: 10_000 },
];

/// A full cluster whose containers are ended and replaced.
struct Cluster {
    scheduler: Scheduler,
    running: Vec<ContainerId>,
    decisions: Vec<Decision>,
    trials: Vec<Trial>,
    rng: Rng,
    releases: u64,
}

/// The time of one run that keeps heartbeats waiting, and the time beside it, in seconds.
struct Pause {
    longest_call: f64,
    dry_runs: f64,
}

/// The seconds that one run took for each placement, and for each call with nothing to do.
#[derive(Clone, Copy)]
struct Timings {
    placement: f64,
    idle_call: f64,
}

fn main() {
    if std::env::args().any(|argument| argument == "tiers") {
        return compare_tiers();
    }
    compare_orderings();
    if std::env::args().any(|argument| argument == "orderings") {
        return;
    }
    println!(
        "\nplan      nodes  queues  applications  containers  memory  vcores  placement  ratio  \
         idle call"
    );
    report("capacity", capacity_plan);
    report("fair drf", fair_plan);
    println!();
    compare_tiers();
}

/// The middle cluster without tiers, and with half of its queues in each other tier. Then every
/// node offers half of its capacity as slack.
fn compare_tiers() {
    let scale = &SCALES[1];
    let mut clusters = Tier::ALL.map(|tier| {
        let mut plan = capacity_plan(scale);
        let lowered = (0..scale.parents).step_by(2).map(|parent| (format!("root.q{parent}"), tier));
        if tier != Tier::Guaranteed {
            plan.tiers.extend(lowered);
        }
        Cluster::full(plan, scale)
    });
    let runs: Vec<_> = (0..RUNS).map(|_| clusters.each_mut().map(Cluster::churn)).collect();
    let cost = |index: usize| median(runs.iter().map(|run| run[index]));
    println!("tier         guaranteed  lower tier  placement  times guaranteed");
    for (index, (tier, cluster)) in Tier::ALL.iter().zip(&clusters).enumerate() {
        cluster.scheduler.check_invariants().expect("the state is consistent");
        let usage = cluster.scheduler.cluster_usage();
        println!(
            "{tier:11} {:11} {:11} {:7.2} µs {:17.2}",
            usage.containers,
            usage.lower_tier.containers,
            cost(index) * 1e6,
            cost(index) / cost(0),
        );
    }
}

/// Each of our own orderings in every queue of the largest cluster, against `drf`. FLEX has an
/// epoch in every run, which is thirty times as often as by default.
fn compare_orderings() {
    fn give(queue: &mut QueueSpec, ordering: Ordering) {
        queue.ordering = ordering;
        queue.children.iter_mut().for_each(|child| give(child, ordering));
    }
    let flex = Flex { epoch: Duration::from_secs(1), ..Flex::default() };
    let orderings = [
        Ordering::Drf { size_based_weight: false },
        Ordering::Mryarn(Mryarn::default()),
        Ordering::Qknober(Qknober::default()),
        Ordering::Flex(flex),
    ];
    let scale = &SCALES[2];
    let mut clusters = orderings.map(|ordering| {
        let mut plan = fair_plan(scale);
        give(&mut plan.root, ordering);
        Cluster::full(plan, scale)
    });
    let runs: Vec<_> = (0..RUNS).map(|_| clusters.each_mut().map(Cluster::churn)).collect();
    let cost = |index: usize| median(runs.iter().map(|run| run[index]));
    let pauses: Vec<_> =
        (0..RUNS).map(|_| clusters.each_mut().map(Cluster::longest_pause)).collect();
    println!("ordering  containers  memory  vcores  placement  times drf  longest pause  dry runs");
    for (index, (ordering, cluster)) in orderings.iter().zip(&clusters).enumerate() {
        cluster.scheduler.check_invariants().expect("the state is consistent");
        let usage = cluster.scheduler.cluster_usage();
        let percent = |kind: usize| 100 * usage.used[kind] / usage.capacity[kind];
        println!(
            "{:8} {:11} {:6}% {:6}% {:7.2} µs {:10.2} {:11.2} ms {:6.2} ms",
            ordering.name(),
            usage.containers,
            percent(Resources::MEMORY),
            percent(Resources::VCORES),
            cost(index) * 1e6,
            cost(index) / cost(0),
            median(pauses.iter().map(|run| run[index].longest_call)) * 1e3,
            median(pauses.iter().map(|run| run[index].dry_runs)) * 1e3,
        );
    }
}

fn median(of_runs: impl Iterator<Item = f64>) -> f64 {
    let mut seconds: Vec<f64> = of_runs.collect();
    seconds.sort_by(f64::total_cmp);
    seconds[RUNS / 2]
}

fn report(name: &str, plan: fn(&Scale) -> QueuePlan) {
    let mut clusters = SCALES.each_ref().map(|scale| Cluster::full(plan(scale), scale));
    // The scales alternate, so that a busy period of the machine affects all of them.
    let runs: Vec<_> = (0..RUNS)
        .map(|_| {
            clusters
                .each_mut()
                .map(|cluster| Timings { placement: cluster.churn(), idle_call: cluster.idle() })
        })
        .collect();
    let median =
        |scale: usize, pick: fn(Timings) -> f64| median(runs.iter().map(|run| pick(run[scale])));
    for (index, (scale, cluster)) in SCALES.iter().zip(&clusters).enumerate() {
        cluster.scheduler.check_invariants().expect("the state is consistent");
        let usage = cluster.scheduler.cluster_usage();
        let percent = |kind: usize| 100 * usage.used[kind] / usage.capacity[kind];
        let placement = median(index, |run| run.placement);
        println!(
            "{name} {:6} {:7} {:13} {:11} {:6}% {:6}% {:7.2} µs {:6.2} {:7.0} ns",
            scale.nodes,
            scale.parents * scale.leaves_per_parent,
            scale.applications,
            usage.containers,
            percent(Resources::MEMORY),
            percent(Resources::VCORES),
            placement * 1e6,
            placement / median(0, |run| run.placement),
            median(index, |run| run.idle_call) * 1e9,
        );
    }
}

fn capacity_plan(scale: &Scale) -> QueuePlan {
    let queue = |name: &str, weight| {
        let mut queue = QueueSpec::new(name, Amounts::weight(weight));
        queue.user_limits.get_or_insert_default().factor = Some(2.0);
        QueueSpec { maximum_applications: Some(100), am_fraction: Some(1.0), ..queue }
    };
    finish(QueuePlan {
        calculator: Calculator::Dominant,
        ..QueuePlan::capacity(tree(scale, queue))
    })
}

fn fair_plan(scale: &Scale) -> QueuePlan {
    let ordering = Ordering::Drf { size_based_weight: false };
    let mut plan = QueuePlan::fair(tree(scale, |name, weight| QueueSpec {
        ordering,
        ..QueueSpec::fair(name, weight)
    }));
    plan.root.ordering = ordering;
    finish(plan)
}

fn finish(mut plan: QueuePlan) -> QueuePlan {
    plan.allocation.maximum = Resources::new(32 * 1024, 8);
    plan
}

fn tree(scale: &Scale, queue: impl Fn(&str, f32) -> QueueSpec) -> Vec<QueueSpec> {
    let numbered = |number: usize| queue(&format!("q{number}"), 1.0 + (number % 3) as f32);
    let parent =
        |number| numbered(number).with_children((0..scale.leaves_per_parent).map(numbered));
    (0..scale.parents).map(parent).collect()
}

impl Cluster {
    fn full(plan: QueuePlan, scale: &Scale) -> Self {
        let mut rng = Rng::with_seed(1);
        let has_tiers = !plan.tiers.is_empty();
        let mut scheduler = Scheduler::new(plan, ResourceTypes::default());
        scheduler.run_trials_externally();
        for node in 0..scale.nodes {
            let (gigabytes, vcores) = [(64, 24), (96, 32), (64, 32)][node % 3];
            let id = NodeId::new(&format!("n{node}"), 8041);
            let rack = format!("/r{}", node / 40);
            let capacity = Resources::new(gigabytes * 1024, vcores);
            scheduler.add_node(id.clone(), &rack, capacity);
            scheduler.set_lower_tier_support(&id, LowerTierSupport::Full);
            if has_tiers {
                scheduler.set_node_slack(&id, capacity.map(|amount| amount / 2));
            }
        }
        for number in 0..scale.applications {
            let id = ApplicationId { cluster_timestamp: 1, number: number as u32 };
            let parent = number % scale.parents;
            let leaf = number / scale.parents % scale.leaves_per_parent;
            let submission = Submission::new(
                id,
                &format!("u{}", number % 3),
                &format!("root.q{parent}.q{leaf}"),
            );
            scheduler.submit(submission).expect("the queue takes it");
            scheduler.start_attempt(id.attempt(1), 0, false);
            let size =
                Resources::new([1, 2, 3, 4, 6, 8, 12, 20][rng.usize(..8)] * 1024, rng.u64(1..=4));
            let ask = Ask::anywhere(RequestKey::default(), size, 10_000_000);
            scheduler.set_asks(id, vec![ask]).expect("the size is allowed");
        }

        let mut cluster = Cluster {
            scheduler,
            running: Vec::new(),
            decisions: Vec::new(),
            trials: Vec::new(),
            rng,
            releases: 0,
        };
        while cluster.schedule() > 0 || cluster.run_trials() {}
        cluster.churn();
        cluster
    }

    /// Returns how many containers were granted.
    fn schedule(&mut self) -> usize {
        let before = self.running.len();
        self.scheduler.schedule(Timestamp(self.releases / RELEASES_PER_MS), &mut self.decisions);
        self.trials.extend(self.scheduler.take_trials());
        for decision in self.decisions.drain(..) {
            if let Decision::Grant(grant) = decision {
                self.running.push(grant.id);
            }
        }
        self.running.len() - before
    }

    /// Runs FLEX's trials, as another thread would. Returns whether there were any.
    fn run_trials(&mut self) -> bool {
        let has_any = !self.trials.is_empty();
        self.trials.drain(..).for_each(|trial| self.scheduler.apply_trial_result(trial.run()));
        has_any
    }

    fn end_one(&mut self) {
        let ended = self.running.swap_remove(self.rng.usize(..self.running.len()));
        self.scheduler.release(ended);
        self.releases += 1;
    }

    /// Measures the longest call of `schedule` in one run, and the dry runs beside it.
    fn longest_pause(&mut self) -> Pause {
        let mut longest = Duration::ZERO;
        let mut beside = Duration::ZERO;
        for _ in 0..RELEASES_PER_RUN {
            self.end_one();
            let start = cpu_time();
            self.schedule();
            let end = cpu_time();
            longest = longest.max(end - start);
            if self.run_trials() {
                beside += cpu_time() - end;
            }
        }
        Pause { longest_call: longest.as_secs_f64(), dry_runs: beside.as_secs_f64() }
    }

    /// Seconds for each container granted.
    fn churn(&mut self) -> f64 {
        let start = cpu_time();
        let mut granted = 0;
        for _ in 0..RELEASES_PER_RUN {
            self.end_one();
            granted += self.schedule();
            self.run_trials();
        }
        (cpu_time() - start).as_secs_f64() / granted as f64
    }

    /// Seconds for each call with nothing to do, which is all that an idle heartbeat comes to here.
    fn idle(&mut self) -> f64 {
        let start = cpu_time();
        for _ in 0..IDLE_CALLS_PER_RUN {
            black_box((self.schedule(), self.scheduler.next_deadline()));
        }
        (cpu_time() - start).as_secs_f64() / f64::from(IDLE_CALLS_PER_RUN)
    }
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
}
