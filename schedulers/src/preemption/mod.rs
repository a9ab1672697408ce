//! Preemption: warns and then kills containers, for a starved request or on an overcommitted node.
//!
//! Both reasons go through the same [`warnings`]. The second is all in [`overcommit`], and the
//! other modules are about the first: a starved request reserves a node, and just enough containers
//! there are evicted.
//!
//! That is done in rounds, one for each preemption interval. Each round plans everything afresh,
//! the evictions that are under way included. A container is warned when a round first picks it,
//! its warning is withdrawn when a round no longer does, and it is killed only by a round that
//! finds it still in the way after the wait. The reservation then hands the room to the request
//! that it was freed for, so nothing is killed in vain and the victim cannot take the room back.
//!
//! Each tier has rounds of its own, under the same settings, and takes only from its own
//! containers. Nothing is preempted for the other tier's sake: that is eviction, which the nodes do
//! by themselves.
//!
//! A round reads every queue and application, and containers only if somebody is starved. It is
//! done in slices of bounded work: see [`round`].
//!
//! | Module | Decides |
//! |---|---|
//! | [`capacity`], [`fair`], [`intra_queue`], [`policies`] | Who is starved, and from whom it may take |
//! | [`candidates`] | The order of victims |
//! | [`planner`], [`policy_pass`] | The node for each starved request, and the containers that leave it |
//! | [`projected_usage`] | The usage once the planned evictions are done |

mod candidates;
mod capacity;
mod fair;
mod intra_queue;
mod overcommit;
mod planner;
mod policies;
mod policy_pass;
mod projected_usage;
mod round;
mod slice;
mod warnings;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

pub(crate) use overcommit::review_overcommitted_nodes;
use projected_usage::ProjectedUsage;
use round::Round;
use slice::Slice;
use spinnery_records::{ContainerId, Resources, Timestamp};
use warnings::Warnings;

use crate::index::Index;
use crate::invariants::Check;
use crate::policies::{Policies, Ranker};
use crate::state::{AppKey, Container, ContainerTier, PartitionKey, State};
use crate::{Decision, work_done};

/// A slice does this much work at least, so that a round ends however busy the scheduler is.
const LEAST_WORK_PER_SLICE: u64 = 5_000;

/// The state that preemption in one tier keeps between calls of `schedule`.
#[derive(Default)]
pub(crate) struct Preemptions {
    tier: ContainerTier,
    next_round: Option<Timestamp>,
    /// The round that is under way.
    round: Option<Round>,
    /// How many rounds have been begun.
    rounds: u64,
    warnings: Warnings,
    starvation: fair::Starvation,
    /// When to try again, if a ledger forbade a preemption in this round. Ledgers change with time
    /// alone.
    retry_at: Cell<Option<Timestamp>>,
    /// Where the next round's long searches start, for each partition and preemption policy. See
    /// [`policy_pass::SearchBudget`].
    first_long_searches: BTreeMap<(PartitionKey, usize), usize>,
}

/// The read-only parts of the scheduler that planning needs.
#[derive(Clone, Copy)]
struct Inputs<'a> {
    state: &'a State,
    ranker: Ranker<'a>,
    preemptions: &'a Preemptions,
}

/// The parts of the scheduler that preemption changes when it carries out what it has planned.
pub(crate) struct Preemptor<'a> {
    pub preemptions: &'a mut Preemptions,
    pub state: &'a mut State,
    pub index: &'a mut Index,
    pub policies: &'a mut Policies,
    pub decisions: &'a mut Vec<Decision>,
}

/// A rule for which applications are starved and which have too much. Every method reads the
/// [`ProjectedUsage`], so it takes the evictions planned so far as done.
trait PreemptionPolicy: Send {
    /// Whether the application is owed one more container of `size`. If so, it must also be owed
    /// any smaller one.
    fn is_starved(&self, projected: &ProjectedUsage, app: AppKey, size: &Resources) -> bool;

    /// Whether the application may have to give anything up. It only narrows the search.
    fn may_be_victim(&self, projected: &ProjectedUsage, app: AppKey) -> bool;

    fn may_preempt(
        &self,
        projected: &ProjectedUsage,
        requester: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool;

    /// Whether this round may start on another eviction at the application's expense.
    fn has_allowance(&self, _projected: &ProjectedUsage, _app: AppKey) -> bool {
        true
    }

    /// Whether only containers of the requester's own leaf may be taken. It only narrows the
    /// search.
    fn stays_within_leaf(&self) -> bool {
        false
    }

    /// Whether a starved request may also take free room that is reserved for others, where nothing
    /// has to be killed.
    fn overrides_reservations(&self) -> bool {
        true
    }
}

impl Preemptions {
    pub fn new(tier: ContainerTier) -> Self {
        Preemptions { tier, ..Preemptions::default() }
    }

    /// Checks that every container that is warned or killed is still live, and in this tier.
    pub fn check_invariants(&self, state: &State) -> Check {
        let tier_of = |id| state.container_key(id).map(|key| state.containers[key].tier());
        match self.warnings.containers().find(|&id| tier_of(id) != Some(self.tier)) {
            Some(id) => {
                Err(format!("{id} is being preempted, but has been released or has left its tier"))
            }
            None => Ok(()),
        }
    }

    pub fn forget(&mut self, container: ContainerId) {
        self.warnings.forget(container);
        if let Some(plan) = self.round.as_mut().and_then(Round::plan_mut) {
            plan.forget_container(container);
        }
    }

    /// Lets go of a container that has moved to the other tier, where nobody has picked it yet.
    /// Returns whether it is too late for that, because the container has been killed.
    pub fn let_go(&mut self, container: ContainerId, decisions: &mut Vec<Decision>) -> bool {
        let is_killed = self.warnings.is_killed(container);
        if self.warnings.is_warned(container) {
            decisions.push(Decision::Withdraw(container));
        }
        self.forget(container);
        is_killed
    }

    /// Takes over a container that the other tier has killed, so that it is not killed again.
    pub fn take_over_killed(&mut self, container: ContainerId) {
        self.warnings.note_killed(container);
    }

    /// When a round next has work to do, which is `now` if one is under way.
    pub fn next_deadline(&self, now: Timestamp) -> Option<Timestamp> {
        self.round.as_ref().map(|_| now).into_iter().chain(self.next_round).min()
    }

    /// Whether it is time for a round to begin.
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next_round.is_some_and(|at| at <= now)
    }

    /// Delays the kills of the containers that are warned for starvation.
    pub fn postpone(&mut self, delay: Duration) {
        self.warnings.postpone(delay);
    }

    /// Schedules a round after a change, if it could have anything to do.
    pub fn schedule_round_if_needed(&mut self, state: &State) {
        let has_warnings = self.warnings.has_any_for_starvation();
        let is_needed =
            state.request_counts[self.tier] > 0 || has_warnings || !self.starvation.is_empty();
        let at = match &state.plan.preemption {
            Some(settings) if is_needed => state.now + settings.interval,
            None if has_warnings => state.now,
            _ => return,
        };
        self.plan_round(Some(at));
    }

    /// Schedules the next round for no later than `at`.
    fn plan_round(&mut self, at: Option<Timestamp>) {
        self.next_round = self.next_round.into_iter().chain(at).min();
    }
}

impl Preemptor<'_> {
    fn inputs(&mut self) -> Inputs<'_> {
        self.index.update(self.state, self.policies);
        let ranker = Ranker::new(self.state, self.policies, self.index);
        Inputs { state: self.state, ranker, preemptions: self.preemptions }
    }

    /// Continues a round, or begins one that is due, until [`work_done`] reaches about `limit`.
    pub(crate) fn preempt_if_due(&mut self, limit: u64) {
        let mut round = match self.preemptions.round.take() {
            Some(round) if !round.is_outdated(self.state) => round,
            None if !self.preemptions.is_due(self.state.now) => return,
            _ => {
                self.preemptions.next_round.take_if(|at| *at <= self.state.now);
                self.preemptions.rounds += 1;
                Round::new(self.state, self.preemptions.tier)
            }
        };
        let slice = Slice::until(limit.max(work_done() + LEAST_WORK_PER_SLICE));
        if round.resume(self, &slice).is_err() {
            self.preemptions.round = Some(round);
        }
        let retry_at = self.preemptions.retry_at.take();
        self.preemptions.plan_round(retry_at);
    }
}
