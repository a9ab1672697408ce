//! The [`Scheduler`], which owns the parts, and the order in which one call of `schedule` runs
//! them.

mod applications;
mod cluster;
mod containers;
mod policies;
mod reports;
mod tier_scheduler;
mod tiers;

use std::sync::Arc;

pub use containers::ResizeError;
use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ResourceTypes, Timestamp};
use tier_scheduler::TierScheduler;

use crate::admission::Admission;
use crate::allocator::WORK_PER_CALL;
use crate::state::{ByTier, ContainerTier, QueueKey, State, TenantOfTier, Timer};
use crate::{Decision, preemption, queues, work_done};

const GUARANTEED: ContainerTier = ContainerTier::Guaranteed;
const LOWER: ContainerTier = ContainerTier::Lower;

/// The scheduler, which decides which containers run where. See the [crate's documentation](crate)
/// for its parts.
pub struct Scheduler {
    state: State,
    admission: Admission,
    tiers: ByTier<TierScheduler>,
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
            admission: Admission::default(),
            tiers: ByTier::new(TierScheduler::new),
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
        let preemptions = self.tiers.each_mut(|tier| &mut tier.preemptions);
        preemption::review_overcommitted_nodes(&mut self.state, preemptions, &mut self.decisions);
        self.update_guaranteed_limits();
        self.admission.admit_ams(&mut self.state);

        let guaranteed =
            self.tiers[GUARANTEED].run(&mut self.state, &mut self.decisions, began, WORK_PER_CALL);
        if guaranteed.has_placed {
            self.admission.schedule_review(&self.state);
        }
        self.follow_moved_containers();
        // Waiting for the guaranteed tier is also what makes an overflow application's request go
        // to the lower tier only once it has been refused.
        if guaranteed.is_complete && self.state.uses_lower_tier {
            self.update_lower_tier_limits();
            let budget = WORK_PER_CALL.saturating_sub(work_done() - began).max(WORK_PER_CALL / 4);
            self.tiers[LOWER].run(&mut self.state, &mut self.decisions, began, budget);
        }

        for tier in self.tiers.values_mut() {
            tier.reindex(&mut self.state);
            tier.policies.update_touched_ledgers(&mut self.state);
        }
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
        let state = &self.state;
        let deadlines = [
            state.pending_work.next_deadline(state.now),
            self.admission.next_deadline(),
            self.tiers[GUARANTEED].next_deadline(state),
            state.is_lower_tier_room_stale().then_some(state.now),
            state.uses_lower_tier.then(|| self.tiers[LOWER].next_deadline(state)).flatten(),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn run_timers(&mut self) {
        let now = self.state.now;
        while let Some(timer) = self.state.pending_work.pop_due_timer(now) {
            match timer {
                Timer::Relax(request) => self.state.wake(request),
                Timer::Expire(queue) => self.remove_queue(queue),
                Timer::EndBackoff(app) => self.state.review_backoff(app),
                Timer::Overcommit(node) => self.state.pending_work.review_overcommit(node),
            }
        }
        if self.plan_is_deferred && self.state.pending_work.has_emptied_queues() {
            self.adopt_plan();
        }
        queues::start_expiries(&mut self.state);
    }

    fn update_limits(&mut self) {
        self.update_guaranteed_limits();
        if self.state.uses_lower_tier {
            self.update_lower_tier_limits();
        }
    }

    fn update_guaranteed_limits(&mut self) {
        if self.tiers[GUARANTEED].update_limits(&mut self.state) {
            self.admission.review_am_limits();
        }
    }

    fn update_lower_tier_limits(&mut self) {
        self.state.update_lower_tier_room();
        self.tiers[LOWER].update_limits(&mut self.state);
    }

    fn reindex(&mut self) {
        self.tiers.values_mut().for_each(|tier| tier.reindex(&mut self.state));
    }

    fn remove_queue(&mut self, top: QueueKey) {
        let tenants = self.state.remove_queue(top);
        self.release_tenants(tenants);
    }

    fn release_tenants(&mut self, tenants: impl IntoIterator<Item = TenantOfTier>) {
        tenants.into_iter().for_each(|(tier, tenant)| self.tiers[tier].policies.release(tenant));
    }

    /// Has the policies of both tiers follow a new queue plan or a new queue.
    fn adopt_policies(&mut self) {
        self.tiers.values_mut().for_each(|tier| tier.policies.adopt_plan(&mut self.state));
    }
}
