//! Over how many machines a new job is spread, in a cell that a part of a snapshot has loaded.

use std::collections::BTreeSet;
use std::error::Error;

use spinnery_conf::queues::NodeChoiceRule;
use spinnery_records::Resources;

use crate::cell::{Cell, snapshot_plan};
use crate::samples::{ALL, Case, Machines, SMALL, TUNING_INSTANT_S, Trace, mean_of_samples};

const CONTAINERS: usize = 100;
const CONTAINER: Resources = Resources::new(16 * 1024, 4);
/// The share of the cell's machines that the totals of the other jobs need.
const LOADS_PERCENT: [usize; 4] = [0, 15, 40, 70];
const CASES: [Case; 4] = [
    Case::new(Machines::Equal, ALL),
    Case::new(Machines::Equal, SMALL),
    Case::new(Machines::Equal, ALL).memory_only(),
    Case::new(Machines::Equal, SMALL).memory_only(),
];

pub fn print(trace: &Trace) -> Result<(), Box<dyn Error>> {
    println!("Machines that one job's {CONTAINERS} containers of {CONTAINER} go to\n");
    println!("| Machines, tasks | Load | `roomiest` | `packed` | `adaptive` |");
    println!("|---|---:|---:|---:|---:|");
    for case in CASES {
        for percent in LOADS_PERCENT {
            print!("| {case} | {percent}% |");
            for rule in NodeChoiceRule::ALL {
                let used =
                    mean_of_samples(|offset| machines_used(trace, case, offset, percent, rule))?;
                print!(" {used:.0} |");
            }
            println!();
        }
    }
    println!();
    Ok(())
}

fn machines_used(
    trace: &Trace,
    case: Case,
    offset: usize,
    load_percent: usize,
    rule: NodeChoiceRule,
) -> Result<usize, Box<dyn Error>> {
    let jobs = trace.snapshot(case, TUNING_INSTANT_S, offset);
    let mut machines = trace.machines(case, offset);
    machines.truncate(case.bound(&jobs, &machines));
    let mut cell = Cell::new(snapshot_plan(case, rule), &machines);
    let mut left: Resources = machines[..machines.len() * load_percent / 100].iter().copied().sum();
    for job in &jobs {
        if !case.counted(job.total()).fits_in(&left) {
            break;
        }
        left -= job.total();
        cell.place(job.tasks(), job.size)?;
    }
    let grants = cell.place(CONTAINERS, CONTAINER)?;
    Ok(BTreeSet::from_iter(grants.iter().map(|grant| &grant.node)).len())
}
