//! Takes requests out of line while their places have no room, and brings them back.

use super::Timer;
use crate::Scheduler;
use crate::books::{Lane, NodeKey, RequestSlot, Ticket};

/// How many sleepers a node wakes at a time. Those who are woken together compete in the usual
/// order; past this many, the longest asleep come first.
const WOKEN_AT_ONCE: usize = 8;

/// A node that has gained room, and has yet to offer it to some of those who slept at that time.
pub(crate) struct WakeUp {
    node: NodeKey,
    until: Ticket,
}

impl Scheduler {
    pub(super) fn put_to_sleep(&mut self, slot: RequestSlot, lane: Lane) {
        let now = self.now;
        self.requests[slot].waiting_since.get_or_insert(now);
        let (reach, wake_at) = self.reach(&self.requests[slot]);
        let request = &mut self.requests[slot];
        request.asleep_in.push(lane);
        self.sleepers.list(slot, request.shape, &request.places, reach);
        if let (None, Some(at)) = (request.wake_at, wake_at) {
            request.wake_at = wake_at;
            self.agenda.timers.insert((at, Timer::Relax(slot)));
        }
        let app = request.application;
        self.refile_request(slot);
        self.refile(app);
    }

    pub(super) fn wake(&mut self, slot: RequestSlot) {
        if self.stop_sleeping(slot) {
            self.refile_request(slot);
            self.refile(self.requests[slot].application);
        }
    }

    /// Wakes a request without refiling it, and says whether it was asleep.
    pub(super) fn stop_sleeping(&mut self, slot: RequestSlot) -> bool {
        let request = &mut self.requests[slot];
        if request.asleep_in.is_empty() {
            return false;
        }
        request.asleep_in.clear();
        if let Some(at) = request.wake_at.take() {
            self.agenda.timers.remove(&(at, Timer::Relax(slot)));
        }
        true
    }

    /// Wakes the first of those who could take or reserve a node that has gained room.
    pub(super) fn wake_sleepers_for(&mut self, node: NodeKey) {
        if !self.sleepers.is_empty() {
            self.wake_some(WakeUp { node, until: self.sleepers.last_ticket() }, true);
        }
    }

    /// Wakes more for a node whose room the first have left unused. Says whether there was one.
    pub(super) fn wake_more_sleepers(&mut self) -> bool {
        let Some(wake_up) = self.agenda.wake_ups.pop_front() else { return false };
        let nodes = &self.cluster.nodes;
        if nodes.contains(wake_up.node) && nodes[wake_up.node].is_open() {
            self.wake_some(wake_up, false);
        }
        true
    }

    fn wake_some(&mut self, wake_up: WakeUp, also_to_reserve: bool) {
        let node = &self.cluster.nodes[wake_up.node];
        let reservable = self.cluster.reservable_room(node).filter(|_| also_to_reserve);
        let room = reservable.unwrap_or(node.free());
        let suits = |shape| self.shapes.filter(shape).passes(node, &room);
        let woken = self.sleepers.take_for(node, wake_up.until, WOKEN_AT_ONCE, suits);
        if woken.len() == WOKEN_AT_ONCE {
            self.agenda.wake_ups.push_back(wake_up);
        }
        woken.into_iter().for_each(|slot| self.wake(slot));
    }
}
