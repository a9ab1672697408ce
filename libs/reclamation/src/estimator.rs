//! The estimate of what one container will use.

use std::time::Duration;

use spinnery_conf::node::ReclaimSettings;
use spinnery_records::Resources;

use crate::Usage;

/// The window is divided into this many slots.
const SLOTS_PER_WINDOW: u64 = 15;
/// The current slot is only partly over, so one more is kept.
const SLOTS: u64 = SLOTS_PER_WINDOW + 1;

/// Estimates a container's use from samples: its request while it warms up, and then its recent
/// peak plus a margin, up to its request. A container that uses more than its request, as one
/// without a strict CPU limit can, is expected to go on doing so.
///
/// Keeping the window's samples would take memory in proportion to the sampling rate. Instead the
/// window is divided into slots, which each keep only their peak. A sample therefore counts for the
/// whole window, and for up to a fifteenth longer.
///
/// Nothing is stored across a restart: a recovered container gets a new estimator, and so warms up
/// again.
#[derive(Clone, Debug, Default)]
pub struct Estimator {
    /// `None` until the first sample.
    history: Option<History>,
}

/// What is kept of the samples since the container last began to warm up.
#[derive(Clone, Debug)]
struct History {
    first_sample_at: Duration,
    is_warm: bool,
    /// The container's request at the latest sample.
    request: Usage,
    latest: Usage,
    /// The number of the latest sample's slot, counted from the clock's origin.
    slot: u64,
    /// The peak of each slot, at its number modulo [`SLOTS`].
    peaks: [Usage; SLOTS as usize],
    /// The largest of `peaks`.
    peak: Usage,
    estimate: Usage,
}

impl Estimator {
    /// Takes a sample. `now` is the time on any clock that does not jump.
    ///
    /// A container whose request has grown warms up again, as it probably means to use the rest.
    pub fn record(
        &mut self,
        settings: &ReclaimSettings,
        now: Duration,
        request: Resources,
        usage: Usage,
    ) {
        let request = Usage::of(request);
        let history = match &mut self.history {
            Some(history) if history.covers(request) => history,
            other => other.insert(History::starting_at(now)),
        };
        history.add(settings.window, now, usage);
        history.is_warm = now.saturating_sub(history.first_sample_at) >= settings.warm_up;
        let expected = match history.is_warm {
            true => history.peak.scaled(1.0 + settings.margin).each_min(request),
            false => request,
        };
        history.request = request;
        history.estimate = expected.each_max(history.peak);
    }

    /// The latest sample, if there has been one.
    #[inline]
    pub fn latest(&self) -> Option<Usage> {
        self.history.as_ref().map(|history| history.latest)
    }

    /// The estimate as of the latest sample. It is `request` if the container has not been measured
    /// at that size.
    #[inline]
    pub fn estimate(&self, request: Resources) -> Usage {
        let request = Usage::of(request);
        match &self.history {
            Some(history) if history.request == request => history.estimate,
            _ => request,
        }
    }

    /// The first time at which the estimate can change if the use stays as it is. A simulation
    /// needs no samples before then.
    pub fn next_change(&self, settings: &ReclaimSettings) -> Option<Duration> {
        let history = self.history.as_ref()?;
        if !history.is_warm {
            return Some(history.first_sample_at.saturating_add(settings.warm_up));
        }
        let memory = history.peak_expiry(settings.window, |usage| usage.memory_mb);
        let vcores = history.peak_expiry(settings.window, |usage| usage.millivcores);
        memory.into_iter().chain(vcores).min()
    }
}

impl History {
    fn starting_at(now: Duration) -> Self {
        History {
            first_sample_at: now,
            is_warm: false,
            request: Usage::ZERO,
            latest: Usage::ZERO,
            slot: 0,
            peaks: [Usage::ZERO; SLOTS as usize],
            peak: Usage::ZERO,
            estimate: Usage::ZERO,
        }
    }

    /// Whether `request` is no larger than the one under which the samples were taken.
    fn covers(&self, request: Usage) -> bool {
        request.each_max(self.request) == self.request
    }

    fn add(&mut self, window: Duration, now: Duration, usage: Usage) {
        self.latest = usage;
        let Some(slot) = millis(now).checked_div(slot_millis(window)) else {
            self.peak = usage;
            return;
        };
        if slot > self.slot {
            for age in 0..(slot - self.slot).min(SLOTS) {
                self.peaks[((slot - age) % SLOTS) as usize] = Usage::ZERO;
            }
            self.slot = slot;
            self.peak = self.peaks.iter().copied().fold(Usage::ZERO, Usage::each_max);
        }
        let current = &mut self.peaks[(self.slot % SLOTS) as usize];
        *current = current.each_max(usage);
        self.peak = self.peak.each_max(usage);
    }

    /// When the peak of one resource leaves the window, if it is above the latest sample.
    fn peak_expiry(&self, window: Duration, amount: impl Fn(Usage) -> u64) -> Option<Duration> {
        let peak = amount(self.peak);
        if peak == amount(self.latest) {
            return None;
        }
        let mut newest_first = (0..SLOTS).filter_map(|age| self.slot.checked_sub(age));
        let slot = newest_first.find(|slot| amount(self.peaks[(slot % SLOTS) as usize]) == peak)?;
        Some(Duration::from_millis(slot.saturating_add(SLOTS).saturating_mul(slot_millis(window))))
    }
}

/// The length of a slot, which is zero without a window.
fn slot_millis(window: Duration) -> u64 {
    millis(window).div_ceil(SLOTS_PER_WINDOW)
}

fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}
