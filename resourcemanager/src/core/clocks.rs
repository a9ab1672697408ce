//! How the core's monotonic time relates to the wall clock, and to the time in which it listened.
//!
//! The `now` of [`Core::step`] is monotonic. It starts at the wall clock's reading and never jumps,
//! so setting the system's clock fires no timer. The scheduler, the timers and the meters use it.
//! Whatever leaves the core as a time, in a token, a report or the store, is wall-clock time,
//! because other machines compare it with their own clocks.

use std::collections::VecDeque;
use std::time::Duration;

use spinnery_records::{ContainerGrant, Timestamp};
use tracing::warn;

use super::Core;

/// Past this many, the two oldest pauses count as one.
const MAX_PAUSES: usize = 1024;

/// The offset that converts between monotonic and wall-clock time.
#[derive(Clone, Copy, Debug, Default)]
pub struct WallClock {
    /// How far the wall clock is ahead of monotonic time.
    offset_ms: i64,
}

impl WallClock {
    /// The clock that reads `wall` at the monotonic time `now`.
    pub fn reading(wall: Timestamp, now: Timestamp) -> Self {
        WallClock { offset_ms: wall.as_i64() - now.as_i64() }
    }

    pub fn to_wall(self, monotonic: Timestamp) -> Timestamp {
        Timestamp(monotonic.0.saturating_add_signed(self.offset_ms))
    }

    pub fn to_monotonic(self, wall: Timestamp) -> Timestamp {
        Timestamp(wall.0.saturating_add_signed(-self.offset_ms))
    }

    /// Converts a grant of the scheduler's to wall-clock time, as tokens and reports state it.
    pub fn outgoing(self, grant: ContainerGrant) -> ContainerGrant {
        ContainerGrant { granted_at: self.to_wall(grant.granted_at), ..grant }
    }
}

/// The periods in which the ResourceManager could not receive calls, because its process was frozen
/// or its core was busy. A peer's silence during them is not the peer's fault.
#[derive(Default)]
pub struct Pauses {
    /// Oldest first.
    recent: VecDeque<Pause>,
    total: Duration,
}

struct Pause {
    ended_at: Timestamp,
    /// The length of all earlier pauses.
    total_before: Duration,
}

impl Pauses {
    fn add(&mut self, ended_at: Timestamp, length: Duration) {
        if self.recent.len() == MAX_PAUSES
            && let Some(oldest) = self.recent.pop_front()
        {
            self.recent[0].total_before = oldest.total_before;
        }
        self.recent.push_back(Pause { ended_at, total_before: self.total });
        self.total += length;
    }

    /// When the ResourceManager will have listened for `timeout`, counting from `since`.
    pub fn deadline(&self, since: Timestamp, timeout: Duration) -> Timestamp {
        let first_after = self.recent.partition_point(|pause| pause.ended_at <= since);
        let paused_before =
            self.recent.get(first_after).map_or(self.total, |pause| pause.total_before);
        since + timeout + (self.total - paused_before)
    }
}

impl Core {
    pub(super) fn wall_now(&self) -> Timestamp {
        self.wall_clock.to_wall(self.now)
    }

    pub(super) fn set_wall_clock(&mut self, wall: Timestamp) {
        let step_ms = wall.as_i64() - self.wall_now().as_i64();
        warn!(step_ms, "the system's clock has been set");
        self.wall_clock = WallClock::reading(wall, self.now);
        self.correct_inherited_times(step_ms);
        // The store has deadlines in the earlier wall-clock time, which a restart would misread.
        for &id in &self.unretired {
            self.journal.note_progress(id);
        }
        self.journal.note_drains();
        self.save_ledgers();
    }

    pub(super) fn note_pause(&mut self, length: Duration) {
        warn!(
            ?length,
            "the ResourceManager could not listen for a while; that time does not count against \
             nodes or ApplicationMasters"
        );
        self.pauses.add(self.now, length);
        self.scheduler.postpone_preemptions(length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_never_earlier_than_the_pauses_since_its_start_make_it() {
        let second = Duration::from_secs(1);
        let mut pauses = Pauses::default();
        let count = 2 * MAX_PAUSES as u64;
        for number in 1..=count {
            pauses.add(Timestamp(number * 10_000), second);
        }
        for number in 0..=count {
            let since = Timestamp(number * 10_000);
            let exact = since + second + second * (count - number) as u32;
            let deadline = pauses.deadline(since, second);
            assert!(deadline >= exact);
            assert!(number <= MAX_PAUSES as u64 || deadline == exact);
        }
    }
}
