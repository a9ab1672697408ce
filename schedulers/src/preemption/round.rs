//! One round of preemption, done in slices between which the scheduler does its other work.
//!
//! What a slice plans is carried out at its end, so a reservation holds each node that the round
//! has counted on. The [`PartitionPlan`] follows the releases and the ends of reservations that
//! come in between. Everything else that a round remembers is only a hint of where to search next,
//! and is checked before it is used.

use std::sync::Arc;

use spinnery_conf::queues::{Preemption, QueuePlan, SchedulerKind};
use spinnery_records::ContainerId;

use super::planner::{Eviction, PartitionPlan, PlannedAction};
use super::slice::{Paused, Slice};
use super::{Inputs, PreemptionPolicy, Preemptor, capacity, fair, intra_queue, policies};
use crate::state::{Action, ContainerTier, PartitionKey, PlacementPlan, ReservationKey, State};
use crate::work;

/// A round of preemption in progress.
pub(super) struct Round {
    /// The queue plan that the round began under. A refresh starts the round again.
    queue_plan: Arc<QueuePlan>,
    step: RoundStep,
    /// The partitions that are still to be planned, the next one last.
    partitions: Vec<PartitionKey>,
    /// Whether the next step that reads the whole tree has waited for a slice of its own.
    has_waited: bool,
}

/// The step that a round has reached.
enum RoundStep {
    TrackStarvation,
    NextPartition,
    BetweenQueues(PartitionKey),
    WithinQueues(PartitionKey, Vec<Box<dyn PreemptionPolicy>>),
    Plan(Box<PartitionPlan>),
    /// Withdraws the warnings that the round has not renewed. It resumes after this container.
    Withdraw(Option<ContainerId>),
}

impl Round {
    pub fn new(state: &State, tier: ContainerTier) -> Self {
        let mut partitions = state.cluster.partitions.keys_in(tier);
        partitions.reverse();
        let queue_plan = Arc::clone(&state.plan);
        Round { queue_plan, step: RoundStep::TrackStarvation, partitions, has_waited: false }
    }

    pub fn is_outdated(&self, state: &State) -> bool {
        !Arc::ptr_eq(&self.queue_plan, &state.plan)
    }

    pub fn plan_mut(&mut self) -> Option<&mut PartitionPlan> {
        match &mut self.step {
            RoundStep::Plan(plan) => Some(plan),
            _ => None,
        }
    }

    /// Continues until the round or the slice is over.
    pub fn resume(&mut self, preemptor: &mut Preemptor, slice: &Slice) -> Result<(), Paused> {
        let settings = preemptor.state.plan.preemption.filter(|settings| !settings.observe_only);
        let tier = preemptor.preemptions.tier;
        loop {
            slice.check()?;
            work::count(1);
            self.step = match (&mut self.step, &settings) {
                (RoundStep::TrackStarvation, Some(_))
                    if preemptor.state.plan.kind == SchedulerKind::Fair =>
                {
                    pause_unless_budget(&mut self.has_waited, preemptor.state, slice)?;
                    preemptor.preemptions.starvation = fair::track_starvation(preemptor.inputs());
                    let timeout =
                        preemptor.preemptions.starvation.next_timeout(preemptor.state.now);
                    preemptor.preemptions.plan_round(timeout);
                    RoundStep::NextPartition
                }
                (RoundStep::TrackStarvation, _) => RoundStep::NextPartition,
                (RoundStep::NextPartition, _) => self
                    .partitions
                    .pop()
                    .map_or(RoundStep::Withdraw(None), RoundStep::BetweenQueues),
                (RoundStep::BetweenQueues(key) | RoundStep::WithinQueues(key, _), _)
                    if !preemptor.state.cluster.partitions.contains(*key) =>
                {
                    RoundStep::NextPartition
                }
                (&mut RoundStep::BetweenQueues(key), Some(settings))
                    if is_contended(preemptor.state, key, settings) =>
                {
                    pause_unless_budget(&mut self.has_waited, preemptor.state, slice)?;
                    RoundStep::WithinQueues(
                        key,
                        Vec::from_iter(between_queues(preemptor.inputs(), key, settings)),
                    )
                }
                // With no policy, the partition's evictions are cancelled.
                (&mut RoundStep::BetweenQueues(key), _)
                | (&mut RoundStep::WithinQueues(key, _), None) => {
                    RoundStep::Plan(PartitionPlan::new(key, Vec::new()).into())
                }
                (RoundStep::WithinQueues(key, policies), Some(settings)) => {
                    if preemptor.state.plan.kind == SchedulerKind::Capacity
                        && let Some(settings) = settings.within_queues
                    {
                        pause_unless_budget(&mut self.has_waited, preemptor.state, slice)?;
                        policies.push(Box::new(intra_queue::WithinQueues::new(
                            preemptor.state,
                            *key,
                            settings,
                        )));
                    }
                    let mut preemption_policies = std::mem::take(policies);
                    if preemptor.policies.is_on() {
                        preemption_policies = policies::constrain(preemption_policies, settings);
                    }
                    RoundStep::Plan(PartitionPlan::new(*key, preemption_policies).into())
                }
                (RoundStep::Plan(plan), _) => {
                    while let Some(reservation) =
                        preemptor.state.pending_work[tier].pop_ended_eviction()
                    {
                        work::count(1);
                        plan.forget_reservation(reservation);
                        slice.check()?;
                    }
                    if preemptor.state.cluster.partitions.contains(plan.partition) {
                        let mut actions = Vec::new();
                        let progress = plan.resume(preemptor.inputs(), slice, &mut actions);
                        actions.into_iter().for_each(|action| preemptor.carry_out(action, plan));
                        // The evictions that ended just now were not this plan's, and their keys
                        // may have been reused for ones that are.
                        preemptor.state.pending_work[tier].clear_ended_evictions();
                        progress?;
                        preemptor.note_searches_cut_short(plan);
                    }
                    RoundStep::NextPartition
                }
                (RoundStep::Withdraw(after), _) => {
                    let Preemptor { preemptions, decisions, .. } = preemptor;
                    let round = preemptions.rounds;
                    return preemptions.warnings.withdraw_unpicked(round, after, slice, decisions);
                }
            };
        }
    }
}

/// Pauses once if the slice has too little left for a step that reads every queue and application,
/// since such a step cannot be paused.
fn pause_unless_budget(has_waited: &mut bool, state: &State, slice: &Slice) -> Result<(), Paused> {
    let visits = capacity::WORK_PER_QUEUE * state.queues.len() + 2 * state.applications.len();
    *has_waited = !*has_waited && !slice.has_budget_for(visits);
    if *has_waited { Err(Paused) } else { Ok(()) }
}

fn is_contended(state: &State, partition: PartitionKey, settings: &Preemption) -> bool {
    let root = state.queues[state.queues.root].accounts.at(partition);
    let use_of_partition = state.cluster.calculator(partition).share(root.used);
    !root.pending.is_zero() && use_of_partition > settings.utilization_threshold.into()
}

fn between_queues(
    inputs: Inputs,
    partition: PartitionKey,
    settings: &Preemption,
) -> Option<Box<dyn PreemptionPolicy>> {
    let state = inputs.state;
    match state.plan.kind {
        SchedulerKind::Capacity => {
            Some(Box::new(capacity::IdealShares::new(state, partition, settings)))
        }
        SchedulerKind::Fair if !inputs.preemptions.starvation.is_empty() => {
            Some(Box::new(fair::FairShares::new(state, partition.tier())))
        }
        _ => None,
    }
}

impl Preemptor<'_> {
    fn carry_out(&mut self, action: PlannedAction, plan: &mut PartitionPlan) {
        match action {
            PlannedAction::Cancel(reservation) => self.state.cancel_reservation(reservation),
            PlannedAction::Evict(eviction) => {
                let Some(reservation) =
                    eviction.reservation.or_else(|| self.reserve_for(&eviction))
                else {
                    return plan.cancel_eviction(&eviction);
                };
                plan.note_reservation(reservation, eviction.request, eviction.gain);
                if eviction.victims.is_empty() {
                    self.state.retry_reservation(reservation);
                }
                self.warn_or_kill(eviction.victims);
            }
        }
    }

    /// Reserves an eviction's node. That replaces a plain reservation on the node, and one of the
    /// request's own if all its containers are reserved.
    fn reserve_for(&mut self, eviction: &Eviction) -> Option<ReservationKey> {
        let tier = self.preemptions.tier;
        let plain = |state: &State, reservations: &[ReservationKey]| {
            reservations
                .iter()
                .copied()
                .rfind(|&reservation| !state.reservations[reservation].evicts)
        };
        if let Some(reservation) =
            plain(self.state, &self.state.cluster.nodes[eviction.node].load(tier).reservations)
        {
            self.state.cancel_reservation(reservation);
        }
        let request = &self.state.requests[eviction.request];
        if request.unreserved() == 0
            && let Some(reservation) = plain(self.state, &request.reservations)
        {
            self.state.cancel_reservation(reservation);
        }
        let plan =
            PlacementPlan::single(eviction.request, eviction.node, Action::ReserveForPreemption);
        self.state.commit(&plan, self.decisions).ok()?;
        self.state.cluster.nodes[eviction.node].load(tier).reservations.last().copied()
    }

    /// Warns those of one eviction's victims that are new, or kills all if their wait is over.
    fn warn_or_kill(&mut self, mut victims: Vec<ContainerId>) {
        let Preemptor { state, preemptions, decisions, .. } = self;
        let wait = state.plan.preemption.map(|settings| settings.wait_before_kill);
        let kill_at = state.now + wait.unwrap_or_default();
        let round = preemptions.rounds;
        let warnings = &mut preemptions.warnings;
        // A victim may have been killed for its overcommitted node since the round began.
        victims.retain(|&id| !warnings.is_killed(id));
        let warn = |&id: &ContainerId| warnings.warn_for_starvation(id, round, kill_at, decisions);
        // Killing some before the others would free too little to be of use.
        match victims.iter().map(warn).max() {
            Some(due) if due > state.now => preemptions.plan_round(Some(due)),
            _ => victims.into_iter().for_each(|id| warnings.kill(id, decisions)),
        }
    }

    /// Schedules a later round for the searches that were cut short, even if nothing changes.
    fn note_searches_cut_short(&mut self, plan: &PartitionPlan) {
        for (policy, budget) in plan.budgets().iter().enumerate() {
            let key = (plan.partition, policy);
            self.preemptions.first_long_searches.insert(key, budget.first_for_next_round());
            if budget.has_refused() {
                let interval = self.state.plan.preemption.map(|settings| settings.interval);
                self.preemptions.plan_round(interval.map(|interval| self.state.now + interval));
            }
        }
    }
}
