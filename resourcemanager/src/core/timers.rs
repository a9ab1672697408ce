//! Deadlines. A timer is never cancelled or moved: when it fires, its owner looks whether it is
//! really due, and sets it again if not. So a heartbeat costs one store and no reordering.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use spinnery_records::{ApplicationId, AttemptId, NodeId, Timestamp};

use super::Core;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    NodesGathered,
    MasterSilent(AttemptId),
    NodeSilent { node: NodeId, registration: u64 },
    ContainersUnlaunched(ApplicationId),
    LifetimeOver(ApplicationId),
}

#[derive(Default)]
pub struct Timers(BinaryHeap<Reverse<(Timestamp, Timer)>>);

impl Timers {
    pub fn set(&mut self, due: Timestamp, timer: Timer) {
        self.0.push(Reverse((due, timer)));
    }

    pub fn next(&self) -> Option<Timestamp> {
        self.0.peek().map(|Reverse((due, _))| *due)
    }
}

impl Core {
    pub(super) fn fire_timers(&mut self) {
        while self.timers.next().is_some_and(|due| due <= self.now)
            && let Some(Reverse((_, timer))) = self.timers.0.pop()
        {
            match timer {
                Timer::NodesGathered => self.scheduler.limit_allocations_to_nodes(),
                Timer::MasterSilent(attempt) => self.expire_master(attempt),
                Timer::NodeSilent { node, registration } => self.expire_node(node, registration),
                Timer::ContainersUnlaunched(application) => self.expire_unlaunched(application),
                Timer::LifetimeOver(application) => self.expire_lifetime(application),
            }
        }
    }
}
