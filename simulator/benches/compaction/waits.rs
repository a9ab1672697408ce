//! How long tasks wait when a sample of the trace is replayed, with node reservations on.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::error::Error;

use spinnery_conf::queues::NodeChoiceRule;
use spinnery_records::{ContainerId, Timestamp};

use crate::cell::{Cell, plan};
use crate::samples::{ALL, Case, Job, Machines, OFFSETS, TUNING_INSTANT_S, Trace};

/// The sizes of the cell, as multiples of the bound for the tasks that run at one instant.
const TIMES_THE_BOUND: [f64; 2] = [1.1, 1.3];
const CASES: [Case; 3] = [
    Case::new(Machines::Mix, ALL),
    Case::new(Machines::Equal, ALL),
    Case::new(Machines::Equal, ALL).memory_only(),
];
const LONG_WAIT_S: u64 = 60;

/// The wait of each task in seconds. One that has not started when the trace ends waits until then.
#[derive(Default)]
struct Waits {
    large: Vec<u64>,
    small: Vec<u64>,
}

impl Waits {
    fn add(&mut self, job: &Job, until_s: u64) {
        let waits = if job.is_large { &mut self.large } else { &mut self.small };
        waits.push(until_s - job.submit_s);
    }
}

pub fn print(trace: &Trace) -> Result<(), Box<dyn Error>> {
    println!("The mean wait, and the share of tasks that wait for over {LONG_WAIT_S} s\n");
    println!("| Machines, tasks | Times the bound | Rule | Large tasks | Small tasks |");
    println!("|---|---:|---|---:|---:|");
    for case in CASES {
        for factor in TIMES_THE_BOUND {
            for rule in NodeChoiceRule::ALL {
                let waits = replay_samples(trace, case, factor, rule)?;
                let large = summary(&waits.large);
                let small = summary(&waits.small);
                println!("| {case} | {factor} | `{}` | {large} | {small} |", rule.name());
            }
        }
    }
    println!();
    Ok(())
}

fn summary(waits: &[u64]) -> String {
    let tasks = waits.len() as f64;
    let mean = waits.iter().sum::<u64>() as f64 / tasks;
    let long = waits.iter().filter(|&&wait| wait > LONG_WAIT_S).count() as f64 / tasks;
    format!("{mean:.0} s, {:.1}%", long * 100.0)
}

fn replay_samples(
    trace: &Trace,
    case: Case,
    times_the_bound: f64,
    rule: NodeChoiceRule,
) -> Result<Waits, Box<dyn Error>> {
    let mut waits = Waits::default();
    for offset in OFFSETS {
        let mut machines = trace.machines(case, offset);
        let bound = case.bound(&trace.snapshot(case, TUNING_INSTANT_S, offset), &machines);
        machines.truncate((bound as f64 * times_the_bound) as usize);
        let jobs = trace.sample(case, offset, |_| true);
        replay(Cell::new(plan(case, rule), &machines), &jobs, trace.end_s(), &mut waits)?;
    }
    Ok(waits)
}

/// Submits each job at its time, and ends each task after its duration, until `end_s`.
fn replay(
    mut cell: Cell,
    jobs: &[Job],
    end_s: u64,
    waits: &mut Waits,
) -> Result<(), Box<dyn Error>> {
    let mut arrivals = jobs.iter().peekable();
    let mut unstarted: Vec<_> = jobs.iter().map(|job| job.durations_s.iter()).collect();
    let mut endings = BinaryHeap::<Reverse<(u64, ContainerId)>>::new();
    let mut now_s = 0;
    while now_s <= end_s {
        while let Some(&Reverse((ends_s, container))) = endings.peek()
            && ends_s <= now_s
        {
            endings.pop();
            cell.scheduler.release(container);
        }
        if let Some(job) = arrivals.next_if(|job| job.submit_s <= now_s) {
            cell.submit(job.tasks(), job.size)?;
        }
        for grant in cell.schedule(Timestamp(now_s * 1000)) {
            let number = grant.id.application().number as usize;
            let duration_s = unstarted[number].next().ok_or("a job got too many containers")?;
            endings.push(Reverse((now_s + duration_s, grant.id)));
            waits.add(&jobs[number], now_s);
        }
        let next_arrival_s = arrivals.peek().map_or(u64::MAX, |job| job.submit_s);
        let next_ending_s = endings.peek().map_or(u64::MAX, |&Reverse((ends_s, _))| ends_s);
        now_s = next_arrival_s.min(next_ending_s);
    }
    for (job, tasks) in jobs.iter().zip(unstarted) {
        tasks.for_each(|_| waits.add(job, end_s));
    }
    Ok(())
}
