//! Takes requests out of the index while their hosts and racks have no room, and brings them back.

use spinnery_records::{Resources, Timestamp};

use crate::state::{
    ContainerTier, Locality, NodeKey, NodeScope, RequestSlot, SchedulerRequestKey, SleepOrder,
    State, Timer,
};

impl State {
    /// Puts a request to sleep in a scope, until a node within `allowed_locality` gains room or
    /// until `wake_at`.
    pub fn put_to_sleep(
        &mut self,
        slot: RequestSlot,
        scope: NodeScope,
        allowed_locality: Locality,
        wake_at: Option<Timestamp>,
    ) {
        let request = &mut self.records.requests[slot];
        request.waiting_since.get_or_insert(self.records.now);
        request.asleep_in.push(scope);
        // An automatic promotion is on its node's own list.
        if !matches!(request.scheduler_key, SchedulerRequestKey::AutomaticPromotion(_)) {
            let sleeping = &mut self.records.sleeping_requests[scope.tier()];
            sleeping.list(slot, request.shape, &request.locations, allowed_locality);
        }
        if let (None, Some(at)) = (request.wake_at, wake_at) {
            request.wake_at = wake_at;
            self.pending_work.timers.insert((at, Timer::Relax(slot)));
        }
        self.mark_request(slot);
    }

    pub fn wake(&mut self, slot: RequestSlot) {
        if self.stop_sleeping(slot) {
            self.mark_request(slot);
        }
    }

    /// Wakes a request without marking it as stale, and returns whether it was asleep.
    pub(in crate::state) fn stop_sleeping(&mut self, slot: RequestSlot) -> bool {
        let request = &mut self.records.requests[slot];
        if request.asleep_in.is_empty() {
            return false;
        }
        request.asleep_in.clear();
        if let Some(at) = request.wake_at.take() {
            self.pending_work.timers.remove(&(at, Timer::Relax(slot)));
        }
        true
    }

    /// The order of the last request to fall asleep, if any is listed.
    pub fn last_sleep_order(&self, tier: ContainerTier) -> Option<SleepOrder> {
        (!self.records.sleeping_requests[tier].is_empty())
            .then(|| self.records.sleeping_requests[tier].last_sleep_order())
    }

    /// Wakes up to `most` of the requests that were asleep by `until` and could use `room` on a
    /// node. Returns how many.
    pub fn wake_for(
        &mut self,
        node: NodeKey,
        tier: ContainerTier,
        room: Resources,
        until: SleepOrder,
        most: usize,
    ) -> usize {
        let node = &self.records.cluster.nodes[node];
        let suits = |shape| self.records.shapes.filter(shape).passes(node, &room);
        let woken = self.records.sleeping_requests[tier].take_for(node, until, most, suits);
        woken.iter().for_each(|&slot| self.wake(slot));
        woken.len()
    }
}
