//! Measures how much of the time processes stall for memory that containers share.

use std::time::Duration;

use spinnery_conf::node::ReclaimSettings;
use spinnery_reclamation::{Pressure, PressureWatch};

use crate::resources::MemoryHandler;

/// Samples the kernel's pressure stall information, and remembers the last sample.
#[derive(Default)]
pub struct PressureMeter {
    last: Option<StallSample>,
    watch: PressureWatch,
}

#[derive(Clone, Copy)]
struct StallSample {
    taken_at: Duration,
    stall_time: Duration,
}

impl PressureMeter {
    /// Returns the pressure once it has lasted. Stalls count only if memory `is_scarce`. Otherwise
    /// they are those of a container at its own limit, which no eviction would help.
    pub fn sample(
        &mut self,
        settings: &ReclaimSettings,
        memory: &MemoryHandler,
        is_scarce: bool,
        now: Duration,
    ) -> Option<Pressure> {
        let sample = StallSample { taken_at: now, stall_time: memory.stall_time()? };
        let last = self.last.replace(sample)?;
        let stalled = sample.stall_time.saturating_sub(last.stall_time);
        let fraction = stalled.div_duration_f64(now.saturating_sub(last.taken_at));
        self.watch.record(settings, now, if is_scarce { fraction } else { 0.0 })
    }
}
