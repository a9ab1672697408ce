//! The core's monotonic clock, and the monitor that notices pauses and changes of the system's
//! clock.

use std::time::{Duration, Instant};

use spinnery_records::Timestamp;

use crate::core::{CoreSettings, Input, WallClock};
use crate::time;

/// Both clocks are read in milliseconds and not at the same instant, so they seem to drift a
/// little. A smaller difference than this is not passed on, which keeps reported times steady.
const SMALLEST_CLOCK_STEP_MS: u64 = 500;
const LONGEST_TICK: Duration = Duration::from_secs(1);
const SHORTEST_TICK: Duration = Duration::from_millis(50);

/// The source of the core's monotonic time.
#[derive(Clone, Copy)]
pub struct Clock {
    started_at: Timestamp,
    started: Instant,
}

impl Clock {
    pub fn start() -> Self {
        Clock { started_at: time::now(), started: Instant::now() }
    }

    /// The core's time, which began at the wall clock's reading and never jumps.
    pub fn monotonic(&self) -> Timestamp {
        self.started_at + self.started.elapsed()
    }
}

/// A monitor that notices, at the start of each round, that the system's clock was set or that the
/// process stood still.
///
/// A frozen process gets no notice of it. So the core's thread runs a round at least once a tick,
/// and a much longer gap between two rounds is a pause.
pub struct ClockMonitor {
    tick: Duration,
    last_round: Timestamp,
    /// The wall clock's offset as the core knows it.
    wall_clock: WallClock,
}

impl ClockMonitor {
    /// Creates the monitor of a core that started at the monotonic time `started_at`.
    pub fn new(started_at: Timestamp, tick: Duration) -> Self {
        ClockMonitor { tick, last_round: started_at, wall_clock: WallClock::default() }
    }

    /// A tick so short that a pause which goes unnoticed takes at most half of any timeout.
    pub fn tick_for(settings: &CoreSettings) -> Duration {
        let shortest = settings.node_expiry.min(settings.am_expiry).min(settings.launch_expiry);
        (shortest / 4).clamp(SHORTEST_TICK, LONGEST_TICK)
    }

    pub fn tick(&self) -> Duration {
        self.tick
    }

    /// The inputs that the core must get before those of the round that begins at `now`.
    pub fn observe(&mut self, now: Timestamp, wall: Timestamp) -> [Option<Input>; 2] {
        let gap = now.since(std::mem::replace(&mut self.last_round, now));
        let pause = (gap > 2 * self.tick).then(|| Input::Paused(gap - self.tick));
        let is_set = self.wall_clock.to_wall(now).0.abs_diff(wall.0) >= SMALLEST_CLOCK_STEP_MS;
        if is_set {
            self.wall_clock = WallClock::reading(wall, now);
        }
        [pause, is_set.then_some(Input::WallClockSet(wall))]
    }
}
