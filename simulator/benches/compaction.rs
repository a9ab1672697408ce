//! A benchmark of `spinnery.scheduler.node-choice` on Google's 2011 trace, which produces the
//! manual's figures. Run it with `cargo bench -p spinnery-simulator --bench compaction -- TRACES
//! [PART...]`, where `TRACES` is the directory that the module `google` describes.
//!
//! | Part | Measures |
//! |---|---|
//! | `machines` | Compaction: the fewest machines that hold the tasks which run at one instant |
//! | `waits` | How long large and small tasks wait when the trace is replayed on a tight cluster |
//! | `spread` | Over how many machines one job's containers are spread, at several loads |
//!
//! Compaction is Borg's measure (Verma et al., EuroSys 2015). Each figure is the mean of 11 samples,
//! which take every 20th task from a different offset, and machines in a different random order.
//! Jobs reach the real scheduler one at a time, so it knows nothing of those that come later.

#[path = "compaction/cell.rs"]
mod cell;
mod google;
#[path = "compaction/machines.rs"]
mod machines;
#[path = "compaction/samples.rs"]
mod samples;
#[path = "compaction/spread.rs"]
mod spread;
#[path = "compaction/waits.rs"]
mod waits;

use std::error::Error;
use std::path::Path;

use samples::Trace;

type Part = fn(&Trace) -> Result<(), Box<dyn Error>>;

const PARTS: [(&str, Part); 3] =
    [("machines", machines::print), ("waits", waits::print), ("spread", spread::print)];

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let Some((directory, chosen)) = args.split_first() else {
        println!("SKIPPED: name the directory that holds Google's 2011 trace");
        return Ok(());
    };
    if let Some(unknown) = chosen.iter().find(|name| PARTS.iter().all(|(part, _)| part != name)) {
        return Err(format!("{unknown} is not a part; write machines, waits or spread").into());
    }
    let trace = Trace::read(Path::new(directory))?;
    for (name, print) in PARTS {
        if chosen.is_empty() || chosen.iter().any(|part| part == name) {
            print(&trace)?;
        }
    }
    Ok(())
}
