//! Reports of a simulation's results: a table for the terminal, a web page, and JSON.

mod charts;
mod page;
mod plot;
mod table;

use std::io::{self, Write};

pub use page::page;
use serde::Serialize;
pub use table::table;

use crate::{Outcome, Scenario};

/// Writes the results as JSON. The first outcome's fields are at the top level and the others are
/// under `compared`, so that a script written for one policy also works with several.
pub fn write_json(out: &mut impl Write, scenario: &Scenario, all: &[Outcome]) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<'a> {
        notes: &'a [String],
        #[serde(flatten)]
        first: Option<&'a Outcome>,
        compared: &'a [Outcome],
    }
    let compared = all.get(1..).unwrap_or_default();
    serde_json::to_writer(
        &mut *out,
        &Document { notes: &scenario.notes, first: all.first(), compared },
    )?;
    writeln!(out)
}

/// One sentence on the size of a scenario.
pub fn summary(scenario: &Scenario) -> String {
    let capacity = scenario.capacity();
    format!(
        "{} of {} on {} with {} and {} GB in all",
        counted(scenario.job_count() as u64, "job"),
        counted(scenario.task_count(), "task"),
        counted(scenario.node_count(), "node"),
        counted(capacity.vcores(), "vcore"),
        grouped((capacity.memory_mb() + 512) / 1024),
    )
}

/// A count followed by its noun, in the plural where needed.
fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// A number with commas between the thousands.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

fn percent(fraction: f64) -> String {
    format!("{:.1}%", fraction * 100.0)
}
