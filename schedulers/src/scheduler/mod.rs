//! The [`Scheduler`], which owns the parts, and the order in which one call of `schedule` runs them.

mod applications;
mod cluster;
mod containers;
mod policies;
mod reports;

use std::ops::Deref;
use std::sync::Arc;

pub use containers::ResizeError;
use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ResourceTypes, Timestamp};

use crate::admission::Admission;
use crate::allocator::{Allocator, WORK_PER_CALL};
use crate::books::{Application, Lane, NodeKey, PartitionKey, Queue, Request, State, Timer};
use crate::index::{Index, Snapshot};
use crate::orderings::Rank;
use crate::policies::{NextStep, Policies, Ranker, Rule};
use crate::preemption::Preemptions;
use crate::{Decision, index, node_choice, queues, work_done};

/// Decides which containers run where. See the [crate's documentation](crate) for its parts.
pub struct Scheduler {
    pub(crate) state: State,
    index: Index,
    admission: Admission,
    allocator: Allocator,
    pub(crate) policies: Policies,
    pub(crate) preemptions: Preemptions,
    /// Those that the next call of `schedule` returns.
    pub(crate) decisions: Vec<Decision>,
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

    /// Dates the changes that come before the next [`Scheduler::schedule`], for the counts and the ledgers.
    pub fn note_time(&mut self, now: Timestamp) {
        self.state.note_time(now);
    }

    /// Places whatever the changes since the last call allow, and does what is due at `now`.
    /// It costs next to nothing if there were none.
    pub fn schedule(&mut self, now: Timestamp, decisions: &mut Vec<Decision>) {
        let began = work_done();
        self.state.set_now(now);
        self.run_timers();
        self.update_limits();
        self.admission.admit_masters(&mut self.state);
        if self.review_if_due() {
            self.place_all(work_done() + WORK_PER_CALL);
            if !self.state.agenda.may_place() {
                // A round pauses early, since its steps are large and placements follow it.
                self.preempt_if_due(began + WORK_PER_CALL / 2);
                self.place_all(began + WORK_PER_CALL);
            }
        }
        self.reindex();
        self.policies.enter_touched(&mut self.state);
        decisions.append(&mut self.decisions);
    }

    /// Keeps limits and reports current while nothing may be placed.
    pub fn catch_up(&mut self, now: Timestamp) {
        self.state.set_now(now);
        self.update_limits();
        self.reindex();
    }

    /// When `schedule` next has something to do although nothing else happens. A time that is
    /// already past means at once.
    pub fn next_deadline(&self) -> Option<Timestamp> {
        let deadlines = [
            self.state.agenda.next_deadline(self.state.now),
            self.admission.next_deadline(),
            self.preemptions.next_round,
            self.preemptions.is_in_round().then_some(self.state.now),
            self.policies.next_deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn run_timers(&mut self) {
        let now = self.state.now;
        while let Some(timer) = self.state.agenda.pop_due_timer(now) {
            match timer {
                Timer::Relax(request) => self.state.wake(request),
                Timer::Expire(queue) => self.policies.release(self.state.remove_queue(queue)),
            }
        }
        if self.plan_is_deferred && self.state.agenda.has_emptied_queues() {
            self.adopt_plan();
        }
        queues::start_expiries(&mut self.state);
    }

    fn is_preemption_due(&self) -> bool {
        self.preemptions.next_round.is_some_and(|at| at <= self.state.now)
    }

    fn update_limits(&mut self) {
        let will_preempt = self.is_preemption_due();
        if self.state.update_limits(will_preempt) {
            self.admission.review_master_limits();
        }
    }

    /// Does a bounded part of the policies' work that is due, and returns whether that was all.
    /// Until then the ranks are a mix of old and new, and nothing is to be placed or preempted.
    fn review_if_due(&mut self) -> bool {
        if !self.policies.is_on() {
            return true;
        }
        let next = if self.is_preemption_due() {
            NextStep::Preemption
        } else if self.state.agenda.may_place() {
            NextStep::Placement
        } else {
            NextStep::Nothing
        };
        let are_all_promoted = self.policies.promote_overdue(&mut self.state);
        if !are_all_promoted {
            return false;
        }
        self.reindex();
        self.policies.review_if_due(&mut self.state, next);
        self.index.follow_review(&mut self.state, &mut self.policies)
    }

    fn place_all(&mut self, limit: u64) {
        if !self.state.agenda.may_place() {
            return;
        }
        let Scheduler { allocator, state, index, policies, decisions, .. } = self;
        allocator.place_all(state, index, policies, decisions, limit);
        self.admission.plan_review(&self.state);
        self.plan_preemption_round();
    }

    fn reindex(&mut self) {
        self.index.update(&mut self.state, &mut self.policies);
    }

    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { state: &self.state, index: &self.index, policies: &self.policies }
    }
}

/// What preemption reads.
impl Scheduler {
    pub(crate) fn ranker(&self) -> Ranker<'_> {
        self.snapshot().ranker()
    }

    pub(crate) fn rule_in(&self, queue: &Queue, lane: Lane) -> Option<Rule> {
        self.snapshot().rule_in(queue, lane)
    }

    pub(crate) fn application_rank(
        &self,
        application: &Application,
        partition: PartitionKey,
    ) -> Rank {
        index::application_rank(&self.state, application, partition)
    }

    pub(crate) fn node_to_take(
        &self,
        request: &Request,
        partition: PartitionKey,
    ) -> Option<NodeKey> {
        node_choice::node_to_take(&self.state, request, partition)
    }
}

#[doc(hidden)]
impl Deref for Scheduler {
    type Target = State;

    fn deref(&self) -> &State {
        &self.state
    }
}
