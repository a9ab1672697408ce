//! Tells sustained memory pressure from a passing stall.

use std::time::Duration;

use spinnery_conf::node::ReclaimSettings;

/// Memory pressure that has lasted long enough to evict a container.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pressure {
    /// The smallest fraction of the time that processes stalled for memory, in any sample.
    pub stalled: f64,
    pub duration: Duration,
}

/// Follows the kernel's pressure stall information (PSI) for memory.
///
/// Memory in use does not show a node that is thrashing its page cache, but stalls do.
#[derive(Clone, Debug, Default)]
pub struct PressureWatch {
    last_sample_at: Option<Duration>,
    /// The pressure up to the last sample, if that had any.
    ongoing: Option<Pressure>,
}

impl PressureWatch {
    /// Takes the fraction of the time since the last call that processes stalled for memory.
    ///
    /// After it has reported pressure it starts over, which gives an eviction time to take effect.
    pub fn record(
        &mut self,
        settings: &ReclaimSettings,
        now: Duration,
        stalled: f64,
    ) -> Option<Pressure> {
        let elapsed = now.saturating_sub(self.last_sample_at.replace(now).unwrap_or(now));
        if stalled.is_nan() || stalled < settings.pressure {
            self.ongoing = None;
            return None;
        }
        let pressure = self.ongoing.get_or_insert(Pressure { stalled, duration: Duration::ZERO });
        pressure.stalled = pressure.stalled.min(stalled);
        pressure.duration = pressure.duration.saturating_add(elapsed);
        self.ongoing.take_if(|pressure| pressure.duration >= settings.pressure_duration)
    }
}
