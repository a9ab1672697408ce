//! Times that an earlier run stored, when the system's clock is corrected after the start.
//!
//! Such a time is a reading of the wall clock, and was converted with the clock as it was at the
//! start. When the clock is then set, either that reading or the new one is wrong. The rule is to
//! end nothing early:
//!
//! - After a step back, the times keep their wall-clock reading, which moves them later.
//! - After a step forward they stay, unless the clock was earlier at the start than a stored
//!   record. Then it is known to have been slow, and the times keep their wall-clock reading too.

use std::collections::BTreeSet;

use spinnery_records::{ApplicationId, Timestamp};

use super::Core;
use super::timers::Timer;

/// What is needed to correct the deadlines and drains that come from the store.
#[derive(Default)]
pub struct InheritedTimes {
    /// The start of this run, in monotonic time. What happened before it comes from the store.
    started_at: Timestamp,
    /// Whether an earlier run saved an unfinished application later than this one started.
    pub was_clock_slow: bool,
    /// How far the clock has been set forward since the start.
    total_step_ms: i64,
    /// The applications whose deadline an earlier run set.
    pub deadlines: BTreeSet<ApplicationId>,
}

impl InheritedTimes {
    pub fn new(started_at: Timestamp) -> Self {
        InheritedTimes { started_at, ..InheritedTimes::default() }
    }

    /// Notes a step of the clock, and returns the part of it that the inherited times follow.
    fn follow(&mut self, step_ms: i64) -> i64 {
        let before = self.total_step_ms;
        self.total_step_ms += step_ms;
        if self.was_clock_slow { step_ms } else { self.total_step_ms.min(0) - before.min(0) }
    }
}

impl Core {
    pub(super) fn correct_inherited_times(&mut self, step_ms: i64) {
        let started_at = self.inherited.started_at;
        let step_ms = self.inherited.follow(step_ms);
        let correct = |time: Timestamp| Timestamp(time.0.saturating_add_signed(-step_ms));
        for &id in &self.inherited.deadlines {
            if let Some(deadline) =
                self.applications.get_mut(&id).and_then(|application| application.deadline.as_mut())
            {
                *deadline = correct(*deadline);
                self.timers.set(*deadline, Timer::LifetimeOver(id));
            }
        }
        // A drain's start is never later than this run's, so only a step back can have made it
        // early.
        for (id, drain) in self.drains.iter_mut().filter(|(_, drain)| drain.since < started_at) {
            drain.since = correct(drain.since).clamp(drain.since, started_at);
            if let Some(node) = self.nodes.get_mut(id).filter(|node| node.drain.is_some()) {
                node.drain = Some(*drain);
            }
            if let Some(deadline) = drain.deadline() {
                self.timers.set(deadline, Timer::NodeDeadline(id.clone()));
            }
        }
    }
}
