//! Times the loads whose work `tests/scenarios/growth.rs` counts, at two sizes. Arguments pick
//! the loads whose names contain them.

#[path = "../tests/scenarios/growth/loads.rs"]
mod loads;

use loads::{Cost, LOADS, mixed, rounds};

fn main() {
    println!("| Load | A tenth of the size | Full size | Longest call | Visits | Most in a call |");
    println!("|---|---:|---:|---:|---:|---:|");
    for (name, load) in LOADS {
        print_row(name, load);
    }
    for round in rounds::all() {
        print_row(&format!("Preemption, {round}: a round"), |scale| round.cost(scale));
    }
    for seed in 0..8 {
        print_row(&format!("Mix {seed}: a release"), |scale| mixed(seed, scale));
    }
}

fn print_row(name: &str, load: impl Fn(f64) -> Cost) {
    let mut filters = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
    if filters.peek().is_some() && !filters.any(|filter| name.contains(&filter)) {
        return;
    }
    let [small, large] = [0.1, 1.0].map(|scale| {
        let mut runs = [(); 3].map(|()| load(scale));
        runs.sort_by_key(|cost| cost.time);
        let [_, median, _] = runs;
        median
    });
    let micros = |cost: &Cost| cost.time.as_secs_f64() * 1e6 / cost.operations as f64;
    println!(
        "| {name} | {:.1} µs | {:.1} µs | {:.1} ms | {:.0} and {:.0} | {} |",
        micros(&small),
        micros(&large),
        large.longest_call.as_secs_f64() * 1e3,
        small.work_per_operation(),
        large.work_per_operation(),
        large.most_work_in_a_call,
    );
}
