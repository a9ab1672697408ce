//! Chooses, for each starved request, a node and the fewest containers that must leave it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_records::{ContainerId, Resources};

use super::candidates::VictimRank;
use super::policy_pass::{PolicyPass, SearchBudget};
use super::projected_usage::{PlannedChanges, ProjectedUsage, UsageChange, UsageOwner};
use super::slice::{Paused, Slice};
use super::{Inputs, PreemptionPolicy};
use crate::state::{
    AppKey, Container, NodeKey, PartitionKey, RequestSlot, Reservation, ReservationKey, State,
};
use crate::{index, work};

/// The work of carrying out an action at the end of the slice. It is counted when the action is
/// planned.
const WORK_PER_ACTION: usize = 30;

/// A change that the planner wants, which the round carries out at the end of the slice.
pub(super) enum PlannedAction {
    Evict(Eviction),
    /// Cancels an earlier round's eviction.
    Cancel(ReservationKey),
}

/// A plan to make room on one node for one container of a request, with the victims that must go.
pub(super) struct Eviction {
    pub request: RequestSlot,
    pub node: NodeKey,
    pub victims: Vec<ContainerId>,
    /// The reservation that an earlier round created for it.
    pub reservation: Option<ReservationKey>,
    pub gain: UsageChange,
}

/// A round's progress in one partition, and what it has planned there so far.
pub(super) struct PartitionPlan {
    pub partition: PartitionKey,
    policies: Vec<Box<dyn PreemptionPolicy>>,
    step: PlanStep,
    changes: PlannedChanges,
    planned: PlannedCounts,
    /// The reservations that stand for the evictions planned so far.
    reservations: BTreeMap<ReservationKey, ExpectedGrant>,
    /// The nodes of the reservations from before the round, that of the oldest first.
    reserved_nodes: Vec<NodeKey>,
    /// The search budget of each preemption policy that has finished.
    budgets: Vec<SearchBudget>,
}

/// The container that a reservation is to become, as the projected usage counts it.
struct ExpectedGrant {
    request: RequestSlot,
    gain: UsageChange,
}

/// How many containers have been planned for each request, and where the last one was.
#[derive(Default)]
struct PlannedCounts {
    by_request: FxHashMap<RequestSlot, u32>,
    last_node: Option<NodeKey>,
}

/// The step that the planning of a partition has reached.
enum PlanStep {
    /// Counts the containers that are killed and not yet released as gone. It resumes after this
    /// one.
    CountKilled(Option<ContainerId>),
    /// Plans the evictions of earlier rounds again. These reservations are left, the oldest last.
    Renew {
        reservations: Vec<(u64, ReservationKey)>,
        seen: FxHashSet<NodeKey>,
    },
    NextPolicy,
    RunPolicy(Box<PolicyPass>),
}

/// The planner of single evictions, which lasts for one slice.
pub(super) struct Planner<'a> {
    state: &'a State,
    pub projected: ProjectedUsage<'a>,
    planned: &'a mut PlannedCounts,
    actions: &'a mut Vec<PlannedAction>,
}

/// Which containers a try on a node may pick as victims.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum VictimFilter {
    Nobody,
    Workers,
    WorkersAndAms,
    /// Any container, whatever the round's allowance, because the eviction is already under way.
    Renewal,
}

impl PartitionPlan {
    pub fn new(partition: PartitionKey, policies: Vec<Box<dyn PreemptionPolicy>>) -> Self {
        PartitionPlan {
            partition,
            policies,
            step: PlanStep::CountKilled(None),
            changes: PlannedChanges::default(),
            planned: PlannedCounts::default(),
            reservations: BTreeMap::new(),
            reserved_nodes: Vec::new(),
            budgets: Vec::new(),
        }
    }

    pub fn budgets(&self) -> &[SearchBudget] {
        &self.budgets
    }

    pub fn note_reservation(
        &mut self,
        reservation: ReservationKey,
        request: RequestSlot,
        gain: UsageChange,
    ) {
        self.reservations.insert(reservation, ExpectedGrant { request, gain });
    }

    /// Drops a reservation that has been fulfilled or cancelled from the projected usage.
    pub fn forget_reservation(&mut self, reservation: ReservationKey) {
        if let Some(ExpectedGrant { request, gain }) = self.reservations.remove(&reservation) {
            self.revoke(request, &gain);
        }
    }

    /// Takes back an eviction whose reservation was refused.
    pub fn cancel_eviction(&mut self, eviction: &Eviction) {
        self.revoke(eviction.request, &eviction.gain);
        eviction.victims.iter().for_each(|&victim| self.changes.unmark_victim(victim));
    }

    fn revoke(&mut self, request: RequestSlot, gain: &UsageChange) {
        self.changes.revoke(gain);
        self.planned.by_request.entry(request).and_modify(|count| *count -= 1);
    }

    pub fn forget_container(&mut self, container: ContainerId) {
        self.changes.unmark_victim(container);
    }

    /// Continues planning. The `actions` must be carried out before anything else changes.
    pub fn resume(
        &mut self,
        inputs: Inputs,
        slice: &Slice,
        actions: &mut Vec<PlannedAction>,
    ) -> Result<(), Paused> {
        let state = inputs.state;
        let projected = ProjectedUsage::new(inputs, self.partition, &mut self.changes);
        let mut planner = Planner { state, projected, planned: &mut self.planned, actions };
        loop {
            slice.check()?;
            self.step = match &mut self.step {
                PlanStep::CountKilled(after) => {
                    if !self.policies.is_empty() {
                        planner.count_killed(after, slice)?;
                    }
                    PlanStep::Renew {
                        reservations: planner.reservations(),
                        seen: FxHashSet::default(),
                    }
                }
                PlanStep::Renew { reservations, seen } => {
                    let Some((creation_order, key)) = reservations.pop() else {
                        self.step = PlanStep::NextPolicy;
                        continue;
                    };
                    work::count(1);
                    if state.reservations.contains(key)
                        && state.reservations[key].creation_order == creation_order
                    {
                        if seen.insert(state.reservations[key].node) {
                            self.reserved_nodes.push(state.reservations[key].node);
                        }
                        planner.renew(key, &self.policies);
                    }
                    continue;
                }
                PlanStep::NextPolicy if self.budgets.len() == self.policies.len() => return Ok(()),
                PlanStep::NextPolicy => {
                    let key = (self.partition, self.budgets.len());
                    let first = inputs.preemptions.first_long_searches.get(&key).copied();
                    let reserved = self.reserved_nodes.clone();
                    PlanStep::RunPolicy(
                        PolicyPass::new(&planner.projected, reserved, first.unwrap_or(0)).into(),
                    )
                }
                PlanStep::RunPolicy(pass) => {
                    pass.resume(&mut planner, &*self.policies[self.budgets.len()], slice)?;
                    self.budgets.push(pass.budget);
                    PlanStep::NextPolicy
                }
            };
        }
    }
}

impl<'a> Planner<'a> {
    fn count_killed(
        &mut self,
        after: &mut Option<ContainerId>,
        slice: &Slice,
    ) -> Result<(), Paused> {
        let state = self.state;
        for id in self.projected.preemptions.warnings.killed_after(*after) {
            slice.check()?;
            work::count(2);
            *after = Some(id);
            if let Some(container) = state.container_key(id).map(|key| &state.containers[key])
                && state.partition_of(container) == self.projected.partition
            {
                self.projected.mark_victim(container);
            }
        }
        Ok(())
    }

    /// The partition's reservations with their creation order, the oldest last.
    fn reservations(&self) -> Vec<(u64, ReservationKey)> {
        let by_shape = &self.state.cluster.partitions[self.projected.partition].reservations;
        let reservations = by_shape.values().flat_map(|reservations| reservations.iter().rev());
        let mut reservations: Vec<_> =
            reservations.map(|(&creation_order, &key)| (creation_order, key)).collect();
        work::count(reservations.len() / 8);
        reservations.sort_by_key(|&(creation_order, _)| Reverse(creation_order));
        reservations
    }

    /// Plans an eviction that is under way again, or cancels it.
    fn renew(&mut self, key: ReservationKey, policies: &[Box<dyn PreemptionPolicy>]) {
        let Reservation { request, node, evicts, .. } = self.state.reservations[key];
        if !evicts {
            return;
        }
        if policies
            .iter()
            .any(|policy| self.try_node(&**policy, request, node, VictimFilter::Renewal))
            && let Some(PlannedAction::Evict(eviction)) = self.actions.last_mut()
        {
            eviction.reservation = Some(key);
        } else {
            work::count(WORK_PER_ACTION);
            self.actions.push(PlannedAction::Cancel(key));
        }
    }

    /// The node of the latest eviction, whose victims may free more room than it needs.
    pub fn last_node(&self) -> Option<NodeKey> {
        self.planned.last_node.filter(|&node| self.state.cluster.nodes.contains(node))
    }

    /// Reserves what room a node has, or will have, without any further victim.
    pub fn fill_room(&mut self, policy: &dyn PreemptionPolicy, slot: RequestSlot, node: NodeKey) {
        while self.try_node(policy, slot, node, VictimFilter::Nobody) {}
    }

    /// Plans one container of a request on `node`, if that can be done.
    pub fn try_node(
        &mut self,
        policy: &dyn PreemptionPolicy,
        slot: RequestSlot,
        node: NodeKey,
        victim_filter: VictimFilter,
    ) -> bool {
        let state = self.state;
        let request = &self.state.requests[slot];
        if !self.wants_more(policy, slot)
            || state.cluster.nodes[node].partition != self.projected.partition.guaranteed()
            || state.cluster.nodes[node].is_draining()
            || state.locality(request, &state.cluster.nodes[node]).is_none()
        {
            return false;
        }
        let requester = request.application;
        let size = *state.shapes.size(request.shape);
        let Some(victims) = self.pick_victims(policy, requester, size, node, victim_filter) else {
            return false;
        };
        let frees_room = !self.projected.loss(UsageOwner::Node(node)).is_zero();
        if !frees_room && !policy.overrides_reservations() {
            return false;
        }
        work::count(if victim_filter == VictimFilter::Renewal {
            victims.len()
        } else {
            WORK_PER_ACTION
        });
        let gain = self.projected.grant(requester, node, size);
        *self.planned.by_request.entry(slot).or_default() += 1;
        self.planned.last_node = Some(node);
        let victims = victims.iter().map(|victim| victim.id).collect();
        self.actions.push(PlannedAction::Evict(Eviction {
            request: slot,
            node,
            victims,
            reservation: None,
            gain,
        }));
        true
    }

    /// Marks just enough containers on `node` as victims for `size` to fit. If that is impossible,
    /// it marks none.
    fn pick_victims(
        &mut self,
        policy: &dyn PreemptionPolicy,
        requester: AppKey,
        size: Resources,
        node: NodeKey,
        victim_filter: VictimFilter,
    ) -> Option<Vec<&'a Container>> {
        let state = self.state;
        let mut shortfall = self.projected.shortfall(requester, node, size);
        if shortfall.is_zero() || victim_filter == VictimFilter::Nobody {
            return shortfall.is_zero().then(Vec::new);
        }
        let present = state.cluster.nodes[node].container_keys().map(|key| &state.containers[key]);
        let mut present: Vec<&Container> = present
            .filter(|container| container.tier() == self.projected.partition.tier())
            .filter(|container| !container.is_am || victim_filter != VictimFilter::Workers)
            .collect();
        self.sort_by_victim_rank(&mut present);

        let mut victims = Vec::new();
        for container in present {
            let may_start = || {
                victim_filter == VictimFilter::Renewal
                    || policy.has_allowance(&self.projected, container.application)
            };
            if shortfall.is_zero() {
                break;
            }
            work::count(1);
            if self.projected.is_victim(container)
                || (victims.is_empty() && !may_start())
                || !policy.may_preempt(&self.projected, requester, &size, container)
            {
                continue;
            }
            self.projected.mark_victim(container);
            let before =
                std::mem::replace(&mut shortfall, self.projected.shortfall(requester, node, size));
            if shortfall == before {
                self.projected.unmark_victim(container)
            } else {
                victims.push(container)
            }
        }

        // A large victim may have made smaller ones before it needless.
        victims.reverse();
        victims.retain(|victim| {
            self.projected.unmark_victim(victim);
            let is_needed =
                shortfall.is_zero() && !self.projected.shortfall(requester, node, size).is_zero();
            if is_needed {
                self.projected.mark_victim(victim);
            }
            is_needed
        });
        shortfall.is_zero().then_some(victims)
    }

    pub fn wants_more(&self, policy: &dyn PreemptionPolicy, slot: RequestSlot) -> bool {
        self.planned.by_request.get(&slot).copied().unwrap_or(0) < self.state.requests[slot].count
            && self.is_starved(policy, slot)
    }

    pub fn is_starved(&self, policy: &dyn PreemptionPolicy, slot: RequestSlot) -> bool {
        work::count(1);
        let request = &self.state.requests[slot];
        policy.is_starved(
            &self.projected,
            request.application,
            self.state.shapes.size(request.shape),
        )
    }

    fn sort_by_victim_rank(&self, containers: &mut [&Container]) {
        let state = self.state;
        let partition = self.projected.partition;
        work::count(2 * containers.len());
        let mut ranks = FxHashMap::default();
        containers.sort_by_cached_key(|container| {
            let rank = || {
                index::application_rank(
                    state,
                    &state.applications[container.application],
                    partition,
                )
            };
            let rank = *ranks.entry(container.application).or_insert_with(rank);
            (VictimRank::of(container, rank, &self.projected), Reverse(container.id))
        });
    }
}
