//! The admission queue, which holds a container back while others that are being stopped still
//! have the resources that it was granted.
//!
//! The ResourceManager grants a killed container's resources again at once, while its processes may
//! live for seconds more. The simple guard is to wait until everything fits in the node's capacity.
//! That fails because a node can be over-granted for good: the default resource calculator ignores
//! vcores, and an administrator can shrink a node under its containers. So the queue judges each
//! resource type by itself, and a container waits for a type only if
//!
//! - it does not fit now, after the earlier waiters have been served, and
//! - it would fit beside the containers that are not being stopped.
//!
//! A start request can also overtake the heartbeat response that orders the kill, and the node then
//! merely looks over-granted. So a container that takes a type beyond the node's capacity first
//! waits for the response to one new heartbeat, which the caller sends at once. A type in which the
//! node is over-granted already asks for no heartbeat, since the scheduler plainly does not count
//! it.
//!
//! A stopping container may never end, as when a process hangs in the kernel, so a wait has a
//! timeout. Vcores are compressible, and from then on those of stopping containers are not counted.
//! A waiter that lacks memory or another type is aborted. The containers that it waited for are
//! marked, so that `health` can take the node out of service until they end.
//!
//! Only guaranteed containers are here, so none waits for the lower tier; see `lower_tier`.
//!
//! The queue has no clock, lock or I/O. `state` tells it what happens and wakes the containers that
//! it admits, and `container` decides how long one may wait.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use spinnery_conf::node::LaunchSettings;
use spinnery_records::{ContainerId, MAX_RESOURCE_TYPES, Resources};

/// How many times `yarn.nodemanager.process-kill-wait.ms` a container waits for admission, beyond
/// the grace period. A large process can take long to give its memory back, and a longer wait costs
/// the application less than a failed container.
const KILL_TIMEOUTS_FOR_ADMISSION: u32 = 12;

/// How long a container may wait for those that are being stopped.
pub fn timeout(settings: &LaunchSettings) -> Duration {
    settings.grace.saturating_add(settings.kill_timeout.saturating_mul(KILL_TIMEOUTS_FOR_ADMISSION))
}

/// The containers that hold a node's resources, and those that wait for them in order of arrival.
///
/// Call [`AdmissionQueue::admit`] after every change.
#[derive(Default)]
pub struct AdmissionQueue {
    capacity: Resources,
    holders: BTreeMap<ContainerId, Holder>,
    /// The sum over the holders that are not being stopped.
    running: Resources,
    /// The sum over those that are.
    stopping: Resources,
    waiters: Vec<Waiter>,
}

#[derive(Clone, Copy)]
struct Holder {
    size: Resources,
    is_stopping: bool,
    has_aborted_launch: bool,
}

/// A container that is being stopped, and still holds a resource type other than vcores.
pub struct StoppingHolder {
    pub id: ContainerId,
    /// Whether a waiter has been aborted for lack of what this container holds.
    pub has_aborted_launch: bool,
}

struct Waiter {
    id: ContainerId,
    size: Resources,
    heartbeat: Heartbeat,
}

/// The state of the heartbeat that tells a waiter whether kills are on their way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heartbeat {
    Unsent,
    Unanswered,
    /// It has been answered or skipped, or the waiter never needed one.
    NotNeeded,
}

impl Heartbeat {
    pub fn was_sent(&mut self) {
        if *self == Heartbeat::Unsent {
            *self = Heartbeat::Unanswered;
        }
    }

    pub fn was_applied(&mut self) {
        if *self == Heartbeat::Unanswered {
            *self = Heartbeat::NotNeeded;
        }
    }
}

impl AdmissionQueue {
    pub fn new(capacity: Resources) -> Self {
        AdmissionQueue { capacity, ..Default::default() }
    }

    pub fn capacity(&self) -> Resources {
        self.capacity
    }

    pub fn set_capacity(&mut self, capacity: Resources) {
        self.capacity = capacity;
    }

    /// What the holders have together, including those that are being stopped.
    pub fn held(&self) -> Resources {
        self.running + self.stopping
    }

    /// Puts a container at the end of the queue.
    pub fn enqueue(&mut self, id: ContainerId, size: Resources) {
        let granted = self.running + self.waiters.iter().map(|waiter| waiter.size).sum() + size;
        let overflows = |kind: usize| {
            size[kind] > 0
                && self.running[kind] <= self.capacity[kind]
                && granted[kind] > self.capacity[kind]
        };
        let heartbeat = if (0..MAX_RESOURCE_TYPES).any(overflows) {
            Heartbeat::Unsent
        } else {
            Heartbeat::NotNeeded
        };
        self.waiters.push(Waiter { id, size, heartbeat });
    }

    /// Counts a container that runs already, as after a restart or a promotion.
    pub fn occupy(&mut self, id: ContainerId, size: Resources) {
        self.add_holder(id, Holder { size, is_stopping: false, has_aborted_launch: false });
    }

    /// Changes the size of a holder or a waiter. Growth never waits.
    pub fn resize(&mut self, id: ContainerId, size: Resources) {
        if let Some(holder) = self.remove_holder(id) {
            self.add_holder(id, Holder { size, ..holder });
        } else if let Some(waiter) = self.waiters.iter_mut().find(|waiter| waiter.id == id) {
            waiter.size = size;
        }
    }

    /// Notes that a container is being stopped. A holder keeps its resources until it is removed,
    /// and a waiter leaves the queue.
    pub fn stop(&mut self, id: ContainerId) {
        match self.remove_holder(id) {
            Some(holder) => self.add_holder(id, Holder { is_stopping: true, ..holder }),
            None => self.remove(id),
        }
    }

    /// Forgets a container that has ended or been demoted.
    pub fn remove(&mut self, id: ContainerId) {
        self.remove_holder(id);
        self.waiters.retain(|waiter| waiter.id != id);
    }

    /// Whether a waiter needs a heartbeat that has not been sent.
    pub fn wants_heartbeat(&self) -> bool {
        self.waiters.iter().any(|waiter| waiter.heartbeat == Heartbeat::Unsent)
    }

    pub fn heartbeat_sent(&mut self) {
        self.waiters.iter_mut().for_each(|waiter| waiter.heartbeat.was_sent());
    }

    /// Call this after the stops in the response have been passed to [`AdmissionQueue::stop`].
    pub fn heartbeat_applied(&mut self) {
        self.waiters.iter_mut().for_each(|waiter| waiter.heartbeat.was_applied());
    }

    /// Has a waiter go by the stops that are known, when the ResourceManager does not answer.
    pub fn skip_heartbeat(&mut self, id: ContainerId) {
        if let Some(waiter) = self.waiters.iter_mut().find(|waiter| waiter.id == id) {
            waiter.heartbeat = Heartbeat::NotNeeded;
        }
    }

    /// Turns the first waiter that may start into a holder, and returns it. Call this until it
    /// returns none.
    pub fn admit(&mut self) -> Option<ContainerId> {
        let mut ahead = Resources::ZERO;
        let position = self.waiters.iter().position(|waiter| {
            let may_start = waiter.heartbeat == Heartbeat::NotNeeded
                && !(0..MAX_RESOURCE_TYPES)
                    .any(|kind| self.must_wait_for(kind, waiter.size, ahead));
            ahead += waiter.size;
            may_start
        })?;
        let Waiter { id, size, .. } = self.waiters.remove(position);
        self.occupy(id, size);
        Some(id)
    }

    /// Stops counting the vcores of the holders that are being stopped.
    pub fn release_stopping_vcores(&mut self) {
        for holder in self.holders.values_mut().filter(|holder| holder.is_stopping) {
            holder.size[Resources::VCORES] = 0;
        }
        self.stopping[Resources::VCORES] = 0;
    }

    /// Removes a waiter whose time is up. Marks and returns the holders that it waited for.
    pub fn abort(&mut self, id: ContainerId) -> Vec<ContainerId> {
        let Some(position) = self.waiters.iter().position(|waiter| waiter.id == id) else {
            return Vec::new();
        };
        let ahead = self.waiters[..position].iter().map(|waiter| waiter.size).sum();
        let size = self.waiters.remove(position).size;
        let lacking: Vec<_> =
            (0..MAX_RESOURCE_TYPES).filter(|&kind| self.must_wait_for(kind, size, ahead)).collect();
        let mut awaited = Vec::new();
        for (&id, holder) in &mut self.holders {
            if holder.is_stopping && lacking.iter().any(|&kind| holder.size[kind] > 0) {
                holder.has_aborted_launch = true;
                awaited.push(id);
            }
        }
        awaited
    }

    pub fn stopping_holders(&self) -> impl Iterator<Item = StoppingHolder> {
        let holds_more_than_vcores = |holder: &Holder| {
            (0..MAX_RESOURCE_TYPES).any(|kind| kind != Resources::VCORES && holder.size[kind] > 0)
        };
        self.holders
            .iter()
            .filter(move |(_, holder)| holder.is_stopping && holds_more_than_vcores(holder))
            .map(|(&id, holder)| StoppingHolder {
                id,
                has_aborted_launch: holder.has_aborted_launch,
            })
    }

    /// `ahead` is the sum over the earlier waiters.
    fn must_wait_for(&self, kind: usize, size: Resources, ahead: Resources) -> bool {
        let after_stops = self.running[kind].saturating_add(size[kind]);
        let at_present =
            after_stops.saturating_add(self.stopping[kind]).saturating_add(ahead[kind]);
        size[kind] > 0
            && self.stopping[kind] > 0
            && after_stops <= self.capacity[kind]
            && at_present > self.capacity[kind]
    }

    fn add_holder(&mut self, id: ContainerId, holder: Holder) {
        *self.total_of(holder) += holder.size;
        self.holders.insert(id, holder);
    }

    fn remove_holder(&mut self, id: ContainerId) -> Option<Holder> {
        let holder = self.holders.remove(&id)?;
        *self.total_of(holder) -= holder.size;
        Some(holder)
    }

    fn total_of(&mut self, holder: Holder) -> &mut Resources {
        if holder.is_stopping { &mut self.stopping } else { &mut self.running }
    }
}
