//! The parts of the scheduler that exist once for each tier, and the order in which they run.

use spinnery_records::Timestamp;

use crate::allocator::{Allocator, WORK_PER_CALL};
use crate::index::{Index, Snapshot};
use crate::invariants::Check;
use crate::policies::{NextStep, Policies};
use crate::preemption::{Preemptions, Preemptor};
use crate::state::{ContainerTier, State};
use crate::{Decision, limits, work_done};

/// The index, the placement loop, the policies and the preemption of one tier.
///
/// The two tiers run the same code on different partitions, and share only the records. So nothing
/// that happens in the lower tier can reorder, delay or preempt a guaranteed request, not even
/// through the timing of a review or of a round of preemption.
pub(super) struct TierScheduler {
    tier: ContainerTier,
    pub index: Index,
    allocator: Allocator,
    pub policies: Policies,
    pub preemptions: Preemptions,
}

/// How far a tier has come in one call of `schedule`.
#[derive(Clone, Copy)]
pub(super) struct Progress {
    /// Whether the placement loop has run, so that what anybody holds may have changed.
    pub has_placed: bool,
    /// Whether nothing more can be placed until something changes.
    pub is_complete: bool,
}

impl TierScheduler {
    pub fn new(tier: ContainerTier) -> Self {
        TierScheduler {
            tier,
            index: Index::new(tier),
            allocator: Allocator::default(),
            policies: Policies::new(tier),
            preemptions: Preemptions::new(tier),
        }
    }

    /// Places and preempts, for a call of `schedule` that began when [`work_done`] was `began`.
    /// Placement may do `budget` work however long the call has taken so far.
    pub fn run(
        &mut self,
        state: &mut State,
        decisions: &mut Vec<Decision>,
        began: u64,
        budget: u64,
    ) -> Progress {
        if !self.review_if_due(state) {
            return Progress { has_placed: false, is_complete: false };
        }
        let mut has_placed = self.place_all(state, decisions, work_done() + budget);
        if !state.pending_work[self.tier].may_place() {
            // Preemption gets only half of the work limit, since its steps are large and
            // placements follow it.
            let TierScheduler { preemptions, index, policies, .. } = self;
            Preemptor { preemptions, state, index, policies, decisions }
                .preempt_if_due(began + WORK_PER_CALL / 2);
            has_placed |= self.place_all(state, decisions, began + WORK_PER_CALL);
        }
        Progress { has_placed, is_complete: !state.pending_work[self.tier].may_place() }
    }

    pub fn next_deadline(&self, state: &State) -> Option<Timestamp> {
        let deadlines = [
            state.pending_work[self.tier].next_deadline(state.now),
            self.preemptions.next_deadline(state.now),
            self.policies.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    /// Brings the tier's limits up to date, and returns whether any are new.
    pub fn update_limits(&self, state: &mut State) -> bool {
        limits::update_limits(state, self.tier, self.preemptions.is_due(state.now))
    }

    pub fn reindex(&mut self, state: &mut State) {
        self.index.update(state, &mut self.policies);
    }

    pub fn snapshot<'a>(&'a self, state: &'a State) -> Snapshot<'a> {
        Snapshot { state, index: &self.index, policies: &self.policies }
    }

    pub fn check_invariants(&self, state: &State) -> Check {
        self.preemptions.check_invariants(state)?;
        self.policies.check_invariants(state)?;
        self.snapshot(state).check_index()
    }

    /// Does a bounded part of the policies' work that is due, and returns whether that was all.
    /// Until then the ranks are a mix of old and new, and nothing is to be placed or preempted.
    fn review_if_due(&mut self, state: &mut State) -> bool {
        if !self.policies.is_on() {
            return true;
        }
        let next = if self.preemptions.is_due(state.now) {
            NextStep::Preemption
        } else if state.pending_work[self.tier].may_place() {
            NextStep::Placement
        } else {
            NextStep::Nothing
        };
        if self.policies.has_restored_waits() {
            // A wait from before a restart resumes when its tenant asks again, and may be overdue
            // at once.
            self.reindex(state);
            self.policies.update_touched_ledgers(state);
        }
        let are_all_promoted = self.policies.promote_overdue(state);
        if !are_all_promoted {
            return false;
        }
        self.reindex(state);
        self.policies.review_if_due(state, next);
        self.index.reindex_changed_shares(state, &mut self.policies)
    }

    /// Runs the placement loop if anything has changed, and returns whether it had.
    fn place_all(&mut self, state: &mut State, decisions: &mut Vec<Decision>, limit: u64) -> bool {
        if !state.pending_work[self.tier].may_place() {
            return false;
        }
        self.allocator.place_all(state, &mut self.index, &mut self.policies, decisions, limit);
        self.preemptions.schedule_round_if_needed(state);
        true
    }
}
