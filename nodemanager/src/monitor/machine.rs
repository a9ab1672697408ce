//! Measures how much memory and CPU the whole machine uses.

use std::fs::read_to_string;
use std::time::Instant;

use spinnery_conf::node::Hardware;

use crate::state::Measurement;

/// Samples the machine, and remembers the last sample's CPU time.
#[derive(Default)]
pub struct MachineMeter {
    /// The busy clock ticks at the last sample, and its time.
    last: Option<(u64, Instant)>,
}

impl MachineMeter {
    pub fn sample(&mut self) -> Option<Measurement> {
        let memory = read_to_string("/proc/meminfo").ok()?;
        let used = |total, free| {
            Hardware::bytes_in(&memory, total)?.checked_sub(Hardware::bytes_in(&memory, free)?)
        };
        let physical_bytes = used("MemTotal", "MemAvailable")?;
        let virtual_bytes = physical_bytes + used("SwapTotal", "SwapFree")?;

        // The first line starts with the ticks spent in user mode, niced, and in the kernel.
        let counters = read_to_string("/proc/stat").ok()?;
        let busy = counters.split_whitespace().skip(1).take(3);
        let ticks: u64 = busy.filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
        let cores = self.last.replace((ticks, Instant::now())).map_or(0.0, |(before, then)| {
            super::meter::cores(ticks.saturating_sub(before), then.elapsed())
        });
        Some(Measurement { physical_bytes, virtual_bytes, peak_bytes: physical_bytes, cores })
    }
}
