//! Chooses, for each starved request, a node and the fewest containers that must leave it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_records::{ContainerId, Resources};

use super::candidates::Dispensability;
use super::outlook::{Changes, Holder, Outlook, Transfer};
use super::relief::{Rationing, Relief};
use super::slice::{Paused, Slice};
use super::{Inputs, PreemptionPolicy};
use crate::state::{
    AppKey, Container, NodeKey, PartitionKey, RequestSlot, Reservation, ReservationKey, State,
};
use crate::{index, work};

/// What it takes to carry out an action at the end of the slice, counted when it is planned.
const WORK_PER_ACTION: usize = 30;

pub(super) enum PlannedAction {
    Evict(Eviction),
    /// Calls off an earlier round's eviction.
    Cancel(ReservationKey),
}

/// One container of a request, and what is in its way on one node.
pub(super) struct Eviction {
    pub request: RequestSlot,
    pub node: NodeKey,
    pub victims: Vec<ContainerId>,
    /// The reservation that an earlier round made for it.
    pub reservation: Option<ReservationKey>,
    pub gain: Transfer,
}

/// How far a round has come in one partition.
pub(super) struct PartitionPlan {
    pub partition: PartitionKey,
    policies: Vec<Box<dyn PreemptionPolicy>>,
    stage: Stage,
    changes: Changes,
    planned: Planned,
    /// The reservations that stand for the evictions planned so far.
    reservations: BTreeMap<ReservationKey, (RequestSlot, Transfer)>,
    /// The nodes of the reservations from before the round, that of the oldest first.
    reserved_nodes: Vec<NodeKey>,
    /// One for each preemption policy that is done.
    rationings: Vec<Rationing>,
}

#[derive(Default)]
struct Planned {
    by_request: FxHashMap<RequestSlot, u32>,
    last_node: Option<NodeKey>,
}

enum Stage {
    /// Counts the containers that are killed and not yet released as gone, from after this one.
    CountKilled(Option<ContainerId>),
    /// Goes through the reservations from before the round, of which these are left, the oldest
    /// last.
    Renew {
        reservations: Vec<(u64, ReservationKey)>,
        seen: FxHashSet<NodeKey>,
    },
    NextPolicy,
    Relieve(Box<Relief>),
}

/// Plans single containers during one slice.
pub(super) struct Planner<'a> {
    state: &'a State,
    pub outlook: Outlook<'a>,
    planned: &'a mut Planned,
    actions: &'a mut Vec<PlannedAction>,
}

/// Whom an attempt on a node may pick.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Reach {
    Nobody,
    Workers,
    AmsToo,
    /// Anyone, and whatever the round's allowance: the eviction is under way.
    Renewal,
}

impl PartitionPlan {
    pub fn new(partition: PartitionKey, policies: Vec<Box<dyn PreemptionPolicy>>) -> Self {
        PartitionPlan {
            partition,
            policies,
            stage: Stage::CountKilled(None),
            changes: Changes::default(),
            planned: Planned::default(),
            reservations: BTreeMap::new(),
            reserved_nodes: Vec::new(),
            rationings: Vec::new(),
        }
    }

    pub fn rationings(&self) -> &[Rationing] {
        &self.rationings
    }

    pub fn note_reservation(
        &mut self,
        reservation: ReservationKey,
        request: RequestSlot,
        gain: Transfer,
    ) {
        self.reservations.insert(reservation, (request, gain));
    }

    /// A reservation has been served or cancelled, so its gain is no longer to come.
    pub fn forget_reservation(&mut self, reservation: ReservationKey) {
        if let Some((request, gain)) = self.reservations.remove(&reservation) {
            self.revoke(request, &gain);
        }
    }

    /// Takes back an eviction whose reservation was refused.
    pub fn call_off(&mut self, eviction: &Eviction) {
        self.revoke(eviction.request, &eviction.gain);
        eviction.victims.iter().for_each(|&victim| self.changes.spare(victim));
    }

    fn revoke(&mut self, request: RequestSlot, gain: &Transfer) {
        self.changes.revoke(gain);
        self.planned.by_request.entry(request).and_modify(|count| *count -= 1);
    }

    pub fn forget_container(&mut self, container: ContainerId) {
        self.changes.spare(container);
    }

    /// Goes on planning. The `actions` must be carried out before anything else changes.
    pub fn resume(
        &mut self,
        inputs: Inputs,
        slice: &Slice,
        actions: &mut Vec<PlannedAction>,
    ) -> Result<(), Paused> {
        let state = inputs.state;
        let outlook = Outlook::new(inputs, self.partition, &mut self.changes);
        let mut planner = Planner { state, outlook, planned: &mut self.planned, actions };
        loop {
            slice.check()?;
            self.stage = match &mut self.stage {
                Stage::CountKilled(after) => {
                    if !self.policies.is_empty() {
                        planner.count_killed(after, slice)?;
                    }
                    Stage::Renew {
                        reservations: planner.reservations(),
                        seen: FxHashSet::default(),
                    }
                }
                Stage::Renew { reservations, seen } => {
                    let Some((seniority, key)) = reservations.pop() else {
                        self.stage = Stage::NextPolicy;
                        continue;
                    };
                    work::count(1);
                    if state.reservations.contains(key)
                        && state.reservations[key].seniority == seniority
                    {
                        if seen.insert(state.reservations[key].node) {
                            self.reserved_nodes.push(state.reservations[key].node);
                        }
                        planner.renew(key, &self.policies);
                    }
                    continue;
                }
                Stage::NextPolicy if self.rationings.len() == self.policies.len() => return Ok(()),
                Stage::NextPolicy => {
                    let key = (self.partition, self.rationings.len());
                    let first = inputs.preemptions.first_long_searches.get(&key).copied();
                    let reserved = self.reserved_nodes.clone();
                    Stage::Relieve(
                        Relief::new(&planner.outlook, reserved, first.unwrap_or(0)).into(),
                    )
                }
                Stage::Relieve(relief) => {
                    relief.resume(&mut planner, &*self.policies[self.rationings.len()], slice)?;
                    self.rationings.push(relief.rationing);
                    Stage::NextPolicy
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
        for id in self.outlook.preemptions.warnings.killed_after(*after) {
            slice.check()?;
            work::count(2);
            *after = Some(id);
            if let Some(container) = state.container_key(id).map(|key| &state.containers[key])
                && state.cluster.nodes[container.node].partition == self.outlook.partition
            {
                self.outlook.doom(container);
            }
        }
        Ok(())
    }

    /// The partition's reservations with their seniority, the oldest last.
    fn reservations(&self) -> Vec<(u64, ReservationKey)> {
        let by_shape = &self.state.cluster.partitions[self.outlook.partition].reservations;
        let reservations = by_shape.values().flat_map(|reservations| reservations.iter().rev());
        let mut reservations: Vec<_> =
            reservations.map(|(&seniority, &key)| (seniority, key)).collect();
        work::count(reservations.len() / 8);
        reservations.sort_by_key(|&(seniority, _)| Reverse(seniority));
        reservations
    }

    /// Plans an eviction that is under way again, or calls it off.
    fn renew(&mut self, key: ReservationKey, policies: &[Box<dyn PreemptionPolicy>]) {
        let Reservation { request, node, evicts, .. } = self.state.reservations[key];
        if !evicts {
            return;
        }
        if policies.iter().any(|policy| self.attempt(&**policy, request, node, Reach::Renewal))
            && let Some(PlannedAction::Evict(eviction)) = self.actions.last_mut()
        {
            eviction.reservation = Some(key);
        } else {
            work::count(WORK_PER_ACTION);
            self.actions.push(PlannedAction::Cancel(key));
        }
    }

    /// That of the latest eviction, whose victims may have left more room than it needs.
    pub fn last_node(&self) -> Option<NodeKey> {
        self.planned.last_node.filter(|&node| self.state.cluster.nodes.contains(node))
    }

    /// Reserves what room a node has, or will have, without any further victim.
    pub fn fill_room(&mut self, policy: &dyn PreemptionPolicy, slot: RequestSlot, node: NodeKey) {
        while self.attempt(policy, slot, node, Reach::Nobody) {}
    }

    /// Plans one container of a request on `node`, if that can be done.
    pub fn attempt(
        &mut self,
        policy: &dyn PreemptionPolicy,
        slot: RequestSlot,
        node: NodeKey,
        reach: Reach,
    ) -> bool {
        let state = self.state;
        let request = &self.state.requests[slot];
        if !self.wants_more(policy, slot)
            || state.cluster.nodes[node].partition != self.outlook.partition
            || state.cluster.nodes[node].is_draining()
            || state.locality(request, &state.cluster.nodes[node]).is_none()
        {
            return false;
        }
        let taker = request.application;
        let size = *state.shapes.size(request.shape);
        let Some(victims) = self.doom_enough(policy, taker, size, node, reach) else {
            return false;
        };
        let frees_room = !self.outlook.loss(Holder::Node(node)).is_zero();
        if !frees_room && !policy.overrides_reservations() {
            return false;
        }
        work::count(if reach == Reach::Renewal { victims.len() } else { WORK_PER_ACTION });
        let gain = self.outlook.grant(taker, node, size);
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

    /// Dooms containers on `node` until `size` fits, and none that is not needed; or else none.
    fn doom_enough(
        &mut self,
        policy: &dyn PreemptionPolicy,
        taker: AppKey,
        size: Resources,
        node: NodeKey,
        reach: Reach,
    ) -> Option<Vec<&'a Container>> {
        let state = self.state;
        let mut shortfall = self.outlook.shortfall(taker, node, size);
        if shortfall.is_zero() || reach == Reach::Nobody {
            return shortfall.is_zero().then(Vec::new);
        }
        let present = state.cluster.nodes[node].container_keys().map(|key| &state.containers[key]);
        let mut present: Vec<&Container> =
            present.filter(|c| !c.is_am || reach != Reach::Workers).collect();
        self.sort_by_dispensability(&mut present);

        let mut victims = Vec::new();
        for container in present {
            let may_start = || {
                reach == Reach::Renewal
                    || policy.has_allowance(&self.outlook, container.application)
            };
            if shortfall.is_zero() {
                break;
            }
            work::count(1);
            if self.outlook.is_doomed(container)
                || (victims.is_empty() && !may_start())
                || !policy.may_take(&self.outlook, taker, &size, container)
            {
                continue;
            }
            self.outlook.doom(container);
            let before =
                std::mem::replace(&mut shortfall, self.outlook.shortfall(taker, node, size));
            if shortfall == before {
                self.outlook.spare(container)
            } else {
                victims.push(container)
            }
        }

        // A large victim may have made smaller ones before it needless.
        victims.reverse();
        victims.retain(|victim| {
            self.outlook.spare(victim);
            let is_needed =
                shortfall.is_zero() && !self.outlook.shortfall(taker, node, size).is_zero();
            if is_needed {
                self.outlook.doom(victim);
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
        policy.is_starved(&self.outlook, request.application, self.state.shapes.size(request.shape))
    }

    fn sort_by_dispensability(&self, containers: &mut [&Container]) {
        let state = self.state;
        let partition = self.outlook.partition;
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
            (Dispensability::of(container, rank, &self.outlook), Reverse(container.id))
        });
    }
}
