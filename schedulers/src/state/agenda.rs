//! The work that changes to the records have left for the next call of `schedule`.
//!
//! A node or partition that is noted here may have been removed by the time it is taken.

use std::collections::BTreeSet;
use std::mem::take;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use spinnery_records::Timestamp;

use super::{NodeKey, PartitionKey, QueueKey, RequestSlot, ReservationKey};

#[derive(Default)]
pub(crate) struct Agenda {
    /// Whether a placement may have become possible.
    pub(super) changed: bool,
    /// Nodes that gained room.
    pub(super) freed: IndexSet<NodeKey, FxBuildHasher>,
    /// Partitions in which some reservations have yet to be offered the room on other nodes.
    pub(super) reservations_to_move: BTreeSet<PartitionKey>,
    /// Reservations for preemption that have been served or cancelled, of which a round has to
    /// learn.
    pub(super) ended_evictions: Vec<ReservationKey>,
    /// When the limits in partitions whose capacity has changed are next brought up to date.
    pub(super) apportion_at: Option<Timestamp>,
    /// Parents whose children's limits are out of date.
    pub(super) to_apportion: BTreeSet<QueueKey>,
    /// Fair parents with a child that became busy or idle.
    pub(super) to_reshare: BTreeSet<QueueKey>,
    /// Those wait until this time, unless a round of preemption needs their shares.
    reshare_after: Timestamp,
    /// Queues that became empty.
    pub(super) emptied: BTreeSet<QueueKey>,
    /// Nodes on which the containers to preempt for overcommit have to be chosen again.
    pub(super) overcommits_to_review: BTreeSet<NodeKey>,
    pub(super) timers: BTreeSet<(Timestamp, Timer)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// A request has waited long enough for a closer node.
    Relax(RequestSlot),
    Expire(QueueKey),
    /// An overcommitted node has reached its deadline.
    Overcommit(NodeKey),
}

impl Agenda {
    /// Whether a placement may have become possible.
    pub fn may_place(&self) -> bool {
        self.changed
    }

    pub fn note_change(&mut self) {
        self.changed = true;
    }

    /// Notes that nothing more can be placed until something changes.
    pub fn note_all_placed(&mut self) {
        self.changed = false;
    }

    /// When there is next something to do.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let unfinished = (self.changed || !self.overcommits_to_review.is_empty()).then_some(now);
        let timer = self.timers.first().map(|&(at, _)| at);
        let reshare_at = (!self.to_reshare.is_empty()).then_some(self.reshare_after);
        [unfinished, timer, self.apportion_at, reshare_at].into_iter().flatten().min()
    }

    pub fn pop_due_timer(&mut self, now: Timestamp) -> Option<Timer> {
        self.timers.first().filter(|(at, _)| *at <= now)?;
        self.timers.pop_first().map(|(_, timer)| timer)
    }

    pub fn has_freed_nodes(&self) -> bool {
        !self.freed.is_empty()
    }

    pub fn pop_freed_node(&mut self) -> Option<NodeKey> {
        self.freed.pop()
    }

    pub fn review_overcommit(&mut self, node: NodeKey) {
        self.overcommits_to_review.insert(node);
    }

    pub fn pop_overcommit_to_review(&mut self) -> Option<NodeKey> {
        self.overcommits_to_review.pop_first()
    }

    pub fn pop_ended_eviction(&mut self) -> Option<ReservationKey> {
        self.ended_evictions.pop()
    }

    pub fn clear_ended_evictions(&mut self) {
        self.ended_evictions.clear();
    }

    pub fn move_reservations_later(&mut self, partition: PartitionKey) {
        self.reservations_to_move.insert(partition);
    }

    pub fn pop_reservations_to_move(&mut self) -> Option<PartitionKey> {
        self.reservations_to_move.pop_first()
    }

    /// Whether every queue's limits are those for the cluster's present size.
    pub fn are_limits_current(&self) -> bool {
        self.to_apportion.is_empty() && self.apportion_at.is_none()
    }

    /// The parents whose instantaneous shares are to be worked out now.
    pub fn take_to_reshare(&mut self, now: Timestamp, is_urgent: bool) -> BTreeSet<QueueKey> {
        let is_due = is_urgent || self.reshare_after <= now;
        if is_due { take(&mut self.to_reshare) } else { BTreeSet::new() }
    }

    pub fn put_off_resharing(&mut self, until: Timestamp) {
        self.reshare_after = until;
    }

    pub fn has_emptied_queues(&self) -> bool {
        !self.emptied.is_empty()
    }

    pub fn take_emptied_queues(&mut self) -> BTreeSet<QueueKey> {
        take(&mut self.emptied)
    }

    pub(super) fn forget(&mut self, queue: QueueKey) {
        for queues in [&mut self.to_apportion, &mut self.to_reshare, &mut self.emptied] {
            queues.remove(&queue);
        }
    }
}
