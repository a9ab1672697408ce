//! The lower tier's containers that have their files, and have yet to be started or refused.
//!
//! Spinnery's ResourceManager grants one only where there is room, so one that finds none is
//! refused and can be granted elsewhere. It first waits for one heartbeat, because its start may
//! have overtaken the order to stop the container whose room it was given. Apache's ResourceManager
//! grants regardless of room, and expects the node to queue.

use std::fmt;

use spinnery_conf::node::QueuePolicy;
use spinnery_reclamation::{Reason, Shortage};
use spinnery_records::{ContainerId, Resources};

use crate::admission::Heartbeat;

/// The waiters, in order of arrival.
#[derive(Default)]
pub struct StartQueue {
    waiters: Vec<Waiter>,
}

struct Waiter {
    id: ContainerId,
    size: Resources,
    heartbeat: Heartbeat,
}

/// What becomes of a waiter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    Start(ContainerId),
    Refuse(ContainerId, StartRefusal),
}

/// Why a waiter ends without having run. It prints as its diagnostics, which for the queue's limits
/// begin with the words of Hadoop's `ContainerScheduler`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartRefusal {
    NoRoom(Shortage),
    QueueFull {
        capacity: usize,
    },
    /// The ResourceManager has lowered the length of the queue.
    Trimmed {
        limit: usize,
    },
}

impl StartQueue {
    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn push(&mut self, id: ContainerId, size: Resources) {
        self.waiters.push(Waiter { id, size, heartbeat: Heartbeat::Unsent });
    }

    /// The waiters beyond the first `limit`.
    pub fn beyond(&self, limit: usize) -> Vec<ContainerId> {
        self.waiters.iter().skip(limit).map(|waiter| waiter.id).collect()
    }

    /// Whether a waiter needs a heartbeat that has not been sent.
    pub fn wants_heartbeat(&self) -> bool {
        self.waiters.iter().any(|waiter| waiter.heartbeat == Heartbeat::Unsent)
    }

    pub fn heartbeat_sent(&mut self) {
        self.waiters.iter_mut().for_each(|waiter| waiter.heartbeat.was_sent());
    }

    pub fn heartbeat_applied(&mut self) {
        self.waiters.iter_mut().for_each(|waiter| waiter.heartbeat.was_applied());
    }

    /// Has a waiter go by the stops that are known, when the ResourceManager does not answer.
    pub fn skip_heartbeat(&mut self, id: ContainerId) {
        if let Some(waiter) = self.waiter(id) {
            waiter.heartbeat = Heartbeat::NotNeeded;
        }
    }

    pub(super) fn resize(&mut self, id: ContainerId, size: Resources) {
        if let Some(waiter) = self.waiter(id) {
            waiter.size = size;
        }
    }

    pub(super) fn remove(&mut self, id: ContainerId) {
        self.waiters.retain(|waiter| waiter.id != id);
    }

    /// The next decision that is due. `may_start` says whether there is room for a size.
    pub(super) fn decide(
        &self,
        policy: QueuePolicy,
        may_start: impl Fn(Resources) -> Result<(), Shortage>,
    ) -> Option<Decision> {
        match policy {
            QueuePolicy::ByResources => {
                self.waiters.iter().find_map(|waiter| match may_start(waiter.size) {
                    Ok(()) => Some(Decision::Start(waiter.id)),
                    Err(_) if waiter.heartbeat != Heartbeat::NotNeeded => None,
                    Err(shortage) => {
                        Some(Decision::Refuse(waiter.id, StartRefusal::NoRoom(shortage)))
                    }
                })
            }
            QueuePolicy::ByQueueLength(capacity) => {
                let first = self.waiters.first()?;
                if capacity > 0 && may_start(first.size).is_ok() {
                    return Some(Decision::Start(first.id));
                }
                let excess = self.waiters.get(capacity)?;
                Some(Decision::Refuse(excess.id, StartRefusal::QueueFull { capacity }))
            }
        }
    }

    fn waiter(&mut self, id: ContainerId) -> Option<&mut Waiter> {
        self.waiters.iter_mut().find(|waiter| waiter.id == id)
    }
}

impl StartRefusal {
    /// The label under which the metrics count both of the queue's limits.
    pub const QUEUE_LIMIT: &str = "queue_limit";

    /// A short name for the kind of refusal, like [`Reason::name`].
    pub fn name(self) -> &'static str {
        match self {
            StartRefusal::NoRoom(shortage) => Reason::NoRoom(shortage).name(),
            StartRefusal::QueueFull { .. } | StartRefusal::Trimmed { .. } => Self::QUEUE_LIMIT,
        }
    }
}

impl fmt::Display for StartRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            StartRefusal::NoRoom(shortage) => Reason::NoRoom(shortage).fmt(f),
            StartRefusal::QueueFull { capacity } => write!(
                f,
                "Opportunistic container queue is full. It holds {capacity} ({}).",
                QueuePolicy::MAX_LENGTH_KEY
            ),
            StartRefusal::Trimmed { limit } => write!(
                f,
                "Container De-queued to meet NM queuing limits. The ResourceManager allows {limit} \
                 (yarn.resourcemanager.nm-container-queuing.max-queue-length)."
            ),
        }
    }
}
