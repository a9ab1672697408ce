//! A benchmark of how each policy's cost grows with the number of queues, users and container
//! sizes. Run it with `cargo bench -p spinnery-simulator --bench scale [-- POLICY...]`.
//!
//! Each load runs at two sizes, a factor of ten apart, on the same 100 nodes. The time per task is
//! measured over a whole simulation. The longest pause is the longest single call of the scheduler
//! on the same jobs. It excludes FLEX's dry runs, which a ResourceManager does on another thread.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use spinnery_conf::queues::{Ordering, QueuePlan, QueueSpec};
use spinnery_records::{
    ApplicationId, Ask, DEFAULT_RACK, NodeId, RequestKey, ResourceTypes, Resources, Timestamp,
};
use spinnery_schedulers::{Decision, Scheduler, Submission};
use spinnery_simulator::{Detail, Overrides, Scenario, simulate};

const NODES: usize = 100;

/// What a load has many of.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Dimension {
    Queues,
    Users,
    Sizes,
}

struct Job {
    queue: String,
    user: String,
    tasks: u32,
    size: Resources,
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut policies: Vec<String> =
        std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if policies.is_empty() {
        policies = ["drf", "mryarn", "qknober", "flex"].map(String::from).into();
    }
    println!("| Many | Policy | For each task, small | Large | Ratio | Longest pause, large |");
    println!("|---|---|---:|---:|---:|---:|");
    for (dimension, large) in
        [(Dimension::Queues, 10_000), (Dimension::Users, 10_000), (Dimension::Sizes, 1000)]
    {
        for policy in &policies {
            let few = seconds_per_task(&jobs(dimension, large / 10), policy)? * 1e6;
            let more = seconds_per_task(&jobs(dimension, large), policy)? * 1e6;
            let pause = longest_pause(&jobs(dimension, large), policy)?.as_secs_f64() * 1e3;
            println!(
                "| {large} {dimension:?} | `{policy}` | {few:.0} µs | {more:.0} µs | {:.1} | {pause:.0} ms |",
                more / few
            );
        }
    }
    Ok(())
}

/// One job for each queue, user or size.
fn jobs(dimension: Dimension, count: u64) -> Vec<Job> {
    let mut random = fastrand::Rng::with_seed(1);
    let job = |number: u64| {
        let (tasks, memory_mb) = match dimension {
            Dimension::Sizes => (50, 1024 + number * 8000 / count),
            _ => (5, 1024 * random.u64(1..=8)),
        };
        Job {
            queue: format!("q{}", if dimension == Dimension::Users { 0 } else { number }),
            user: format!("u{number}"),
            tasks,
            size: Resources::new(memory_mb, random.u64(1..=4)),
        }
    };
    (0..count).map(job).collect()
}

fn seconds_per_task(jobs: &[Job], policy: &str) -> Result<f64, Box<dyn Error>> {
    let mut random = fastrand::Rng::with_seed(2);
    let mut text = format!("policy = '{policy}'\n");
    writeln!(text, "nodes = [{{ count = {NODES}, vcores = 16, memory-mb = 65536 }}]")?;
    for Job { queue, user, tasks, size } in jobs {
        let durations = [(); 5].map(|()| f64::from(random.u32(30_000..90_000)) / 1000.0);
        writeln!(text, "[[jobs]]\nqueue = '{queue}'\nuser = '{user}'\ntasks = {tasks}")?;
        writeln!(text, "vcores = {}\nmemory-mb = {}", size.vcores(), size.memory_mb())?;
        writeln!(text, "duration-s = {durations:?}")?;
    }
    let scenario = Scenario::parse("scale", &text, Overrides::default())?;
    let start = cpu_time();
    let outcomes = simulate(&scenario, Detail::Totals, &|_| ())?;
    Ok((cpu_time() - start).as_secs_f64() / outcomes[0].tasks.finished as f64)
}

/// The longest call of the scheduler in the first 15 minutes, which is long enough for `max-wait`
/// to pass for most waiting jobs.
fn longest_pause(jobs: &[Job], policy: &str) -> Result<Duration, Box<dyn Error>> {
    let ordering = Ordering::policy(policy).unwrap_or(Ordering::Drf { size_based_weight: false });
    let leaf =
        |job: &Job| (job.queue.clone(), QueueSpec { ordering, ..QueueSpec::fair(&job.queue, 1.0) });
    let leaves: BTreeMap<String, QueueSpec> = jobs.iter().map(leaf).collect();
    let mut plan = QueuePlan::fair(leaves.into_values());
    plan.root.ordering = ordering;
    plan.allocation.maximum = Resources::UNLIMITED;
    let mut scheduler = Scheduler::new(plan, ResourceTypes::default());
    scheduler.run_trials_externally();
    for node in 0..NODES {
        let id = NodeId::new(&format!("n{node}"), 1);
        scheduler.add_node(id, DEFAULT_RACK, Resources::new(65_536, 16));
    }
    let mut decisions = Vec::new();
    scheduler.schedule(Timestamp(0), &mut decisions);
    for (number, job) in (1..).zip(jobs) {
        let id = ApplicationId { cluster_timestamp: 1, number };
        scheduler.submit(Submission::new(id, &job.user, &job.queue))?;
        scheduler.start_attempt(id.attempt(1), 0, false);
        scheduler.set_asks(id, vec![Ask::anywhere(RequestKey::default(), job.size, 1000)])?;
        // A ResourceManager handles submissions in batches, and schedules after each.
        if number % 100 == 0 {
            scheduler.schedule(Timestamp(0), &mut decisions);
        }
    }

    let mut random = fastrand::Rng::with_seed(3);
    let mut running = Vec::new();
    let mut longest = Duration::ZERO;
    for now in (0..15 * 60_000).step_by(200).map(Timestamp) {
        loop {
            let choices = scheduler.take_trials().into_iter().map(|trial| trial.run());
            let choices: Vec<_> = choices.collect();
            let start = cpu_time();
            choices.into_iter().for_each(|choice| scheduler.apply_trial_result(choice));
            scheduler.schedule(now, &mut decisions);
            longest = longest.max(cpu_time() - start);
            if scheduler.next_deadline().is_none_or(|at| at > now) {
                break;
            }
        }
        running.extend(decisions.drain(..).filter_map(|decision| match decision {
            Decision::Grant(grant) => Some(grant.id),
            _ => None,
        }));
        if !running.is_empty() {
            scheduler.release(running.swap_remove(random.usize(..running.len())));
        }
    }
    Ok(longest)
}

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}
