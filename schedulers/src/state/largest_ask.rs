//! The largest container that has lately been asked of a partition.

use spinnery_records::{Resources, Timestamp};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// The most of each resource that one container was asked to have, today or yesterday. That is long
/// enough to keep room for a daily job, and lets a single large request be forgotten.
#[derive(Default)]
pub(crate) struct LargestAsk {
    /// The day of the latest request, counted from the epoch.
    day: u64,
    on_that_day: Resources,
    on_the_day_before: Resources,
}

impl LargestAsk {
    pub fn note(&mut self, size: Resources, now: Timestamp) {
        let today = now.0 / DAY_MS;
        if today > self.day {
            self.on_the_day_before = self.at(now);
            self.on_that_day = Resources::ZERO;
            self.day = today;
        }
        self.on_that_day = self.on_that_day.each_max(size);
    }

    pub fn at(&self, now: Timestamp) -> Resources {
        match (now.0 / DAY_MS).saturating_sub(self.day) {
            0 => self.on_that_day.each_max(self.on_the_day_before),
            1 => self.on_that_day,
            _ => Resources::ZERO,
        }
    }
}
