//! The work that changes to the records have left for the next call of `schedule`.
//!
//! A node or partition that is noted here may have been removed by the time it is taken.

use std::collections::BTreeSet;
use std::mem::take;
use std::ops::{Index, IndexMut};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use spinnery_records::{ContainerId, Timestamp};

use super::{
    AppKey, ByTier, ContainerTier, NodeKey, PartitionKey, QueueKey, RequestSlot, ReservationKey,
};

/// The to-do lists and timers that `schedule` works through.
#[derive(Default)]
pub(crate) struct PendingWork {
    tiers: ByTier<TierWork>,
    /// Queues that became empty.
    pub(super) emptied: BTreeSet<QueueKey>,
    /// Nodes on which the containers to preempt for overcommit have to be chosen again.
    pub(super) overcommits_to_review: BTreeSet<NodeKey>,
    /// Containers that have moved to another tier, each with the one that it has left. Preemption
    /// has yet to hear of them.
    pub(super) moved_containers: Vec<(ContainerId, ContainerTier)>,
    pub(super) timers: BTreeSet<(Timestamp, Timer)>,
}

/// The work that is left for placement and preemption in one tier.
#[derive(Default)]
pub(crate) struct TierWork {
    /// Whether a placement may have become possible.
    pub(super) changed: bool,
    /// Nodes that gained room.
    pub(super) freed: IndexSet<NodeKey, FxBuildHasher>,
    /// Partitions in which some reservations have yet to be offered the room on other nodes.
    pub(super) reservations_to_move: BTreeSet<PartitionKey>,
    /// Reservations for preemption that have been fulfilled or cancelled, which the current round
    /// has yet to drop from its plan.
    pub(super) ended_evictions: Vec<ReservationKey>,
    /// When the limits in partitions whose capacity has changed are next brought up to date.
    pub(super) limits_due_at: Option<Timestamp>,
    /// Parents whose children's limits are out of date.
    pub(super) stale_limits: BTreeSet<QueueKey>,
    /// Fair parents with a child that became busy or idle.
    pub(super) stale_fair_shares: BTreeSet<QueueKey>,
    /// When `stale_fair_shares` are next computed, unless a round of preemption needs them sooner.
    fair_shares_due_at: Timestamp,
}

/// Something that `schedule` has to do at a set time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// A request has waited long enough for a closer node.
    Relax(RequestSlot),
    Expire(QueueKey),
    /// An overcommitted node has reached its deadline.
    Overcommit(NodeKey),
    /// An application has backed off a node for long enough.
    EndBackoff(AppKey),
}

impl TierWork {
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

    /// When the earliest of this work is due.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let unfinished = self.changed.then_some(now);
        let fair_shares_at =
            (!self.stale_fair_shares.is_empty()).then_some(self.fair_shares_due_at);
        [unfinished, self.limits_due_at, fair_shares_at].into_iter().flatten().min()
    }

    /// Has the limits brought up to date no later than `at`.
    pub(super) fn update_limits_by(&mut self, at: Timestamp) {
        self.limits_due_at = Some(self.limits_due_at.map_or(at, |due| due.min(at)));
    }

    pub fn has_freed_nodes(&self) -> bool {
        !self.freed.is_empty()
    }

    pub fn pop_freed_node(&mut self) -> Option<NodeKey> {
        self.freed.pop()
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
        self.stale_limits.is_empty() && self.limits_due_at.is_none()
    }

    /// The parents whose instantaneous shares are to be worked out now.
    pub fn take_stale_fair_shares(
        &mut self,
        now: Timestamp,
        is_urgent: bool,
    ) -> BTreeSet<QueueKey> {
        let is_due = is_urgent || self.fair_shares_due_at <= now;
        if is_due { take(&mut self.stale_fair_shares) } else { BTreeSet::new() }
    }

    pub fn postpone_fair_shares(&mut self, until: Timestamp) {
        self.fair_shares_due_at = until;
    }
}

impl PendingWork {
    /// When the earliest of the work that belongs to neither tier is due.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        let unfinished = (!self.overcommits_to_review.is_empty()).then_some(now);
        unfinished.into_iter().chain(self.timers.first().map(|&(at, _)| at)).min()
    }

    pub fn pop_due_timer(&mut self, now: Timestamp) -> Option<Timer> {
        self.timers.first().filter(|(at, _)| *at <= now)?;
        self.timers.pop_first().map(|(_, timer)| timer)
    }

    pub fn review_overcommit(&mut self, node: NodeKey) {
        self.overcommits_to_review.insert(node);
    }

    pub fn pop_overcommit_to_review(&mut self) -> Option<NodeKey> {
        self.overcommits_to_review.pop_first()
    }

    pub fn take_moved_containers(&mut self) -> Vec<(ContainerId, ContainerTier)> {
        take(&mut self.moved_containers)
    }

    pub fn has_emptied_queues(&self) -> bool {
        !self.emptied.is_empty()
    }

    pub fn take_emptied_queues(&mut self) -> BTreeSet<QueueKey> {
        take(&mut self.emptied)
    }

    /// Notes that the limits of a parent's children are out of date. Those in the lower tier follow
    /// from those in the guaranteed one.
    pub(super) fn note_stale_limits(&mut self, parent: QueueKey) {
        self[ContainerTier::Guaranteed].stale_limits.insert(parent);
    }

    pub(super) fn forget(&mut self, queue: QueueKey) {
        self.emptied.remove(&queue);
        for tier in self.tiers.values_mut() {
            tier.stale_limits.remove(&queue);
            tier.stale_fair_shares.remove(&queue);
        }
    }
}

impl Index<ContainerTier> for PendingWork {
    type Output = TierWork;

    fn index(&self, tier: ContainerTier) -> &TierWork {
        &self.tiers[tier]
    }
}

impl IndexMut<ContainerTier> for PendingWork {
    fn index_mut(&mut self, tier: ContainerTier) -> &mut TierWork {
        &mut self.tiers[tier]
    }
}
