//! Compaction: the fewest machines on which a snapshot can be placed afresh.

use std::error::Error;

use spinnery_conf::queues::NodeChoiceRule;
use spinnery_records::Resources;

use crate::cell::{Cell, snapshot_plan};
use crate::google::Size;
use crate::samples::{ALL, Case, Job, Machines, SMALL, TUNING_INSTANT_S, Trace, mean_of_samples};

/// The share of a snapshot's tasks that may be left waiting, as in Borg's paper.
const MAY_WAIT: f64 = 0.002;
/// The other two instants played no part in the choice of the rules' constants.
const INSTANTS_S: [u64; 3] = [TUNING_INSTANT_S, 22_000, 58_000];
const CASES: [Case; 6] = [
    Case::new(Machines::Mix, ALL),
    Case::new(Machines::Equal, ALL),
    Case::new(Machines::Mix, SMALL),
    Case::new(Machines::Equal, SMALL),
    Case::new(Machines::Mix, ALL).memory_only(),
    Case::new(Machines::Equal, SMALL).memory_only(),
];

/// What places the tasks.
#[derive(Clone, Copy)]
enum Placer {
    Scheduler(NodeChoiceRule),
    /// The baseline, which scans every machine for the one with the least CPU plus memory left.
    BestFit,
}

pub fn print(trace: &Trace) -> Result<(), Box<dyn Error>> {
    for instant_s in INSTANTS_S {
        println!(
            "Machines that hold the snapshot at {instant_s} s, and their ratio to the bound\n"
        );
        println!("| Machines, tasks | Bound | `roomiest` | Best fit | `packed` | `adaptive` |");
        println!("|---|---:|---:|---:|---:|---:|");
        for case in CASES {
            print_row(trace, case, instant_s)?;
        }
        println!();
    }
    Ok(())
}

fn print_row(trace: &Trace, case: Case, instant_s: u64) -> Result<(), Box<dyn Error>> {
    let snapshot = |offset| trace.snapshot(case, instant_s, offset);
    let machines = |offset| trace.machines(case, offset);
    let bound = mean_of_samples(|offset| Ok(case.bound(&snapshot(offset), &machines(offset))))?;
    print!("| {case} | {bound:.0} |");
    for placer in [
        Placer::Scheduler(NodeChoiceRule::Roomiest),
        Placer::BestFit,
        Placer::Scheduler(NodeChoiceRule::Packed),
        Placer::Scheduler(NodeChoiceRule::Adaptive),
    ] {
        let fewest = mean_of_samples(|offset| {
            fewest_machines(placer, case, &snapshot(offset), &machines(offset))
        })?;
        print!(" {fewest:.0} ({:.3}) |", fewest / bound);
    }
    println!();
    Ok(())
}

/// Finds by bisection a number of machines that holds `jobs` while one fewer does not.
fn fewest_machines(
    placer: Placer,
    case: Case,
    jobs: &[Job],
    machines: &[Resources],
) -> Result<usize, Box<dyn Error>> {
    let tasks: usize = jobs.iter().map(Job::tasks).sum();
    let holds = |count: usize| -> Result<bool, Box<dyn Error>> {
        let machines = machines.get(..count).ok_or("the whole cell is too small")?;
        let placed = match placer {
            Placer::Scheduler(rule) => placed_by_scheduler(rule, case, jobs, machines)?,
            Placer::BestFit => placed_by_best_fit(case, jobs, machines),
        };
        Ok((tasks - placed) as f64 <= MAY_WAIT * tasks as f64)
    };
    // The tasks that may wait can bring the answer a little below the bound.
    let bound = case.bound(jobs, machines);
    let mut step = bound.div_ceil(10).max(1);
    let mut too_few = bound.saturating_sub(step);
    while !holds(too_few + step)? {
        too_few += step;
        step *= 2;
    }
    let mut enough = too_few + step;
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        if holds(middle)? {
            enough = middle;
        } else {
            too_few = middle;
        }
    }
    Ok(enough)
}

fn placed_by_scheduler(
    rule: NodeChoiceRule,
    case: Case,
    jobs: &[Job],
    machines: &[Resources],
) -> Result<usize, Box<dyn Error>> {
    let mut cell = Cell::new(snapshot_plan(case, rule), machines);
    jobs.iter().map(|job| Ok(cell.place(job.tasks(), job.size)?.len())).sum()
}

fn placed_by_best_fit(case: Case, jobs: &[Job], machines: &[Resources]) -> usize {
    let largest = Size { cpu: 1.0, memory: 1.0 }.resources();
    let mb_per_vcore = largest.memory_mb() / largest.vcores();
    let mut free: Vec<Resources> = machines.iter().map(|&machine| case.counted(machine)).collect();
    let mut placed = 0;
    for job in jobs {
        let size = case.counted(job.size);
        for _ in 0..job.tasks() {
            let fitting = free.iter_mut().filter(|room| size.fits_in(room));
            let tightest =
                fitting.min_by_key(|room| room.memory_mb() + room.vcores() * mb_per_vcore);
            if let Some(room) = tightest {
                *room -= size;
                placed += 1;
            }
        }
    }
    placed
}
