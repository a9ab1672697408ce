//! The core's timers.
//!
//! A timer is never cancelled or moved: when it fires, its handler checks whether it is really due,
//! and sets it again if not. So a heartbeat only updates a time in its node, and reorders nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use spinnery_records::{ApplicationId, AttemptId, NodeId, Timestamp};

use super::Core;
use super::recovery::LEDGER_INTERVAL;

const MIN_TIMERS_TO_SWEEP: usize = 64;

/// What a timer is for.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    /// The end of the wait for nodes after a start.
    NodeWaitOver {
        since: Timestamp,
    },
    SaveLedgers,
    SaveProgress(ApplicationId),
    AmExpiry(AttemptId),
    NodeExpiry {
        registration: u64,
    },
    SlackExpiry {
        registration: u64,
    },
    /// Any of a node's other deadlines: for a launch, for its drain, or until it is forgotten.
    NodeDeadline(NodeId),
    LifetimeOver(ApplicationId),
}

/// The timers that are set, ordered by when they are due.
#[derive(Default)]
pub struct Timers {
    heap: BinaryHeap<Reverse<(Timestamp, Timer)>>,
    /// How many timers the last sweep left.
    after_sweep: usize,
}

impl Timers {
    pub fn set(&mut self, due: Timestamp, timer: Timer) {
        self.heap.push(Reverse((due, timer)));
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.heap.peek().map(|Reverse((due, _))| *due)
    }
}

impl Core {
    /// Drops the timers of ended applications once they outnumber the rest. A lifetime's timer
    /// would otherwise stay for as long as the lifetime, which may be years.
    pub(super) fn sweep_timers(&mut self) {
        let Timers { heap, after_sweep } = &mut self.timers;
        if heap.len() < 2 * *after_sweep + MIN_TIMERS_TO_SWEEP {
            return;
        }
        let is_live =
            |id| self.applications.get(&id).is_some_and(|application| application.live.is_some());
        heap.retain(|Reverse((_, timer))| match *timer {
            Timer::NodeWaitOver { .. }
            | Timer::SaveLedgers
            | Timer::NodeExpiry { .. }
            | Timer::SlackExpiry { .. }
            | Timer::NodeDeadline(_) => true,
            Timer::SaveProgress(id) => {
                self.applications.get(&id).is_some_and(|found| found.has_unsaved_progress)
            }
            Timer::AmExpiry(attempt) => is_live(attempt.application),
            Timer::LifetimeOver(id) => is_live(id),
        });
        *after_sweep = heap.len();
    }

    pub(super) fn fire_timers(&mut self) {
        while self.timers.next().is_some_and(|due| due <= self.now)
            && let Some(Reverse((_, timer))) = self.timers.heap.pop()
        {
            match timer {
                Timer::NodeWaitOver { since } => self.end_wait_for_nodes(since),
                Timer::SaveProgress(id) => self.save_progress(id),
                Timer::SaveLedgers => {
                    self.save_ledgers();
                    self.timers.set(self.now + LEDGER_INTERVAL, Timer::SaveLedgers);
                }
                Timer::AmExpiry(attempt) => self.expire_am(attempt),
                Timer::NodeExpiry { registration } => self.expire_node(registration),
                Timer::SlackExpiry { registration } => self.expire_slack(registration),
                Timer::NodeDeadline(node) => self.handle_node_deadline(&node),
                Timer::LifetimeOver(application) => self.expire_lifetime(application),
            }
        }
    }
}
