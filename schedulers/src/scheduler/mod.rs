//! The [`Scheduler`], which owns the parts, and the order in which one call of `schedule` runs
//! them.

mod applications;
mod cluster;
mod containers;
mod policies;
mod reports;
mod tiers;

use std::sync::Arc;

pub use containers::ResizeError;
use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ResourceTypes, Timestamp};

use crate::admission::Admission;
use crate::allocator::{Allocator, WORK_PER_CALL};
use crate::index::{Index, Snapshot};
use crate::policies::{NextStep, Policies};
use crate::preemption::{Preemptions, Preemptor};
use crate::state::{State, Timer};
use crate::{Decision, limits, queues, work_done};

/// The scheduler, which decides which containers run where. See the [crate's documentation](crate)
/// for its parts.
pub struct Scheduler {
    state: State,
    index: Index,
    admission: Admission,
    allocator: Allocator,
    policies: Policies,
    preemptions: Preemptions,
    /// The decisions that the next call of `schedule` returns.
    decisions: Vec<Decision>,
    /// Whether some of the plan waits for a queue to empty before it can apply.
    plan_is_deferred: bool,
    has_noted_ignored_vcores: bool,
}

impl Scheduler {
    pub fn new(plan: impl Into<Arc<QueuePlan>>, types: ResourceTypes) -> Self {
        let mut scheduler = Scheduler {
            state: State::new(plan.into(), types),
            index: Index::default(),
            admission: Admission::default(),
            allocator: Allocator::default(),
            policies: Policies::default(),
            preemptions: Preemptions::default(),
            decisions: Vec::new(),
            plan_is_deferred: false,
            has_noted_ignored_vcores: false,
        };
        scheduler.adopt_plan();
        scheduler
    }

    pub fn plan(&self) -> &QueuePlan {
        &self.state.plan
    }

    /// Sets the time of the changes that come before the next [`Scheduler::schedule`], for the
    /// metrics and the ledgers.
    pub fn note_time(&mut self, now: Timestamp) {
        self.state.note_time(now);
    }

    /// Places whatever the changes since the last call allow, and does what is due at `now`.
    /// It costs next to nothing if there were none.
    pub fn schedule(&mut self, now: Timestamp, decisions: &mut Vec<Decision>) {
        let began = work_done();
        self.state.set_now(now);
        self.run_timers();
        self.preemptor().review_overcommitted_nodes();
        self.update_limits();
        self.admission.admit_ams(&mut self.state);
        if self.review_if_due() {
            self.place_all(work_done() + WORK_PER_CALL);
            if !self.state.pending_work.may_place() {
                // Preemption gets only half of the work limit, since its steps are large and
                // placements follow it.
                self.preemptor().preempt_if_due(began + WORK_PER_CALL / 2);
                self.place_all(began + WORK_PER_CALL);
            }
        }
        self.reindex();
        self.policies.update_touched_ledgers(&mut self.state);
        decisions.append(&mut self.decisions);
    }

    /// Keeps limits and reports current while nothing may be placed.
    pub fn update_without_placing(&mut self, now: Timestamp) {
        self.state.set_now(now);
        self.update_limits();
        self.reindex();
    }

    /// When `schedule` next has something to do although nothing else happens. A time that is
    /// already past means at once.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let deadlines = [
            self.state.pending_work.next_deadline(self.state.now),
            self.admission.next_deadline(),
            self.preemptions.next_deadline(self.state.now),
            self.policies.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn run_timers(&mut self) {
        let now = self.state.now;
        while let Some(timer) = self.state.pending_work.pop_due_timer(now) {
            match timer {
                Timer::Relax(request) => self.state.wake(request),
                Timer::Expire(queue) => self.policies.release(self.state.remove_queue(queue)),
                Timer::Overcommit(node) => self.state.pending_work.review_overcommit(node),
            }
        }
        if self.plan_is_deferred && self.state.pending_work.has_emptied_queues() {
            self.adopt_plan();
        }
        queues::start_expiries(&mut self.state);
    }

    fn update_limits(&mut self) {
        let will_preempt = self.preemptions.is_due(self.state.now);
        if limits::update_limits(&mut self.state, will_preempt) {
            self.admission.review_am_limits();
        }
    }

    /// Does a bounded part of the policies' work that is due, and returns whether that was all.
    /// Until then the ranks are a mix of old and new, and nothing is to be placed or preempted.
    fn review_if_due(&mut self) -> bool {
        if !self.policies.is_on() {
            return true;
        }
        let next = if self.preemptions.is_due(self.state.now) {
            NextStep::Preemption
        } else if self.state.pending_work.may_place() {
            NextStep::Placement
        } else {
            NextStep::Nothing
        };
        if self.policies.has_restored_waits() {
            // A wait from before a restart resumes when its tenant asks again, and may be overdue
            // at once.
            self.reindex();
            self.policies.update_touched_ledgers(&mut self.state);
        }
        let are_all_promoted = self.policies.promote_overdue(&mut self.state);
        if !are_all_promoted {
            return false;
        }
        self.reindex();
        self.policies.review_if_due(&mut self.state, next);
        self.index.reindex_changed_shares(&mut self.state, &mut self.policies)
    }

    fn place_all(&mut self, limit: u64) {
        if !self.state.pending_work.may_place() {
            return;
        }
        let Scheduler { allocator, state, index, policies, decisions, .. } = self;
        allocator.place_all(state, index, policies, decisions, limit);
        self.admission.schedule_review(&self.state);
        self.preemptions.schedule_round_if_needed(&self.state);
    }

    fn reindex(&mut self) {
        self.index.update(&mut self.state, &mut self.policies);
    }

    fn preemptor(&mut self) -> Preemptor<'_> {
        let Scheduler { preemptions, state, index, policies, decisions, .. } = self;
        Preemptor { preemptions, state, index, policies, decisions }
    }

    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { state: &self.state, index: &self.index, policies: &self.policies }
    }
}
