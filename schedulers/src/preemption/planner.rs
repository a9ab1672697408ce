//! Chooses, for each starved request, a node and the fewest containers that must leave it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_records::{ContainerId, Resources};

use super::candidates::Dispensability;
use super::outlook::{Changes, Holder, Outlook, Transfer};
use super::relief::{Rationing, Relief};
use super::slice::{Paused, Slice};
use super::{Inputs, Judge};
use crate::books::{AppKey, Claim, ClaimKey, Container, NodeKey, PartitionKey, RequestSlot, State};
use crate::{index, work};

/// What it takes to carry out an action at the end of the slice, counted when it is planned.
const WORK_PER_ACTION: usize = 30;

pub(super) enum PlannedAction {
    Evict(Eviction),
    /// Calls off an earlier round's eviction.
    Cancel(ClaimKey),
}

/// One container of a request, and what is in its way on one node.
pub(super) struct Eviction {
    pub request: RequestSlot,
    pub node: NodeKey,
    pub victims: Vec<ContainerId>,
    /// The claim that an earlier round made for it.
    pub claim: Option<ClaimKey>,
    pub gain: Transfer,
}

/// How far a round has come in one partition.
pub(super) struct PartitionPlan {
    pub partition: PartitionKey,
    judges: Vec<Box<dyn Judge>>,
    stage: Stage,
    changes: Changes,
    planned: Planned,
    /// The claims that stand for the evictions planned so far.
    claims: BTreeMap<ClaimKey, (RequestSlot, Transfer)>,
    /// The nodes of the claims from before the round, that of the oldest first.
    claimed_nodes: Vec<NodeKey>,
    /// One for each judge that is done.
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
    /// Goes through the claims from before the round, of which these are left, the oldest last.
    Renew {
        claims: Vec<(u64, ClaimKey)>,
        seen: FxHashSet<NodeKey>,
    },
    NextJudge,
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
    MastersToo,
    /// Anyone, and whatever the round's allowance: the eviction is under way.
    Renewal,
}

impl PartitionPlan {
    pub fn new(partition: PartitionKey, judges: Vec<Box<dyn Judge>>) -> Self {
        PartitionPlan {
            partition,
            judges,
            stage: Stage::CountKilled(None),
            changes: Changes::default(),
            planned: Planned::default(),
            claims: BTreeMap::new(),
            claimed_nodes: Vec::new(),
            rationings: Vec::new(),
        }
    }

    pub fn rationings(&self) -> &[Rationing] {
        &self.rationings
    }

    pub fn note_claim(&mut self, claim: ClaimKey, request: RequestSlot, gain: Transfer) {
        self.claims.insert(claim, (request, gain));
    }

    /// A claim has been served or cancelled, so its gain is no longer to come.
    pub fn forget_claim(&mut self, claim: ClaimKey) {
        if let Some((request, gain)) = self.claims.remove(&claim) {
            self.revoke(request, &gain);
        }
    }

    /// Takes back an eviction whose claim was refused.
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
                    if !self.judges.is_empty() {
                        planner.count_killed(after, slice)?;
                    }
                    Stage::Renew { claims: planner.claims(), seen: FxHashSet::default() }
                }
                Stage::Renew { claims, seen } => {
                    let Some((seniority, key)) = claims.pop() else {
                        self.stage = Stage::NextJudge;
                        continue;
                    };
                    work::count(1);
                    if state.claims.contains(key) && state.claims[key].seniority == seniority {
                        if seen.insert(state.claims[key].node) {
                            self.claimed_nodes.push(state.claims[key].node);
                        }
                        planner.renew(key, &self.judges);
                    }
                    continue;
                }
                Stage::NextJudge if self.rationings.len() == self.judges.len() => return Ok(()),
                Stage::NextJudge => {
                    let key = (self.partition, self.rationings.len());
                    let first = inputs.preemptions.first_long_searches.get(&key).copied();
                    let claimed = self.claimed_nodes.clone();
                    Stage::Relieve(
                        Relief::new(&planner.outlook, claimed, first.unwrap_or(0)).into(),
                    )
                }
                Stage::Relieve(relief) => {
                    relief.resume(&mut planner, &*self.judges[self.rationings.len()], slice)?;
                    self.rationings.push(relief.rationing);
                    Stage::NextJudge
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
        for &id in
            self.outlook.preemptions.killed.range((after.map_or(Unbounded, Excluded), Unbounded))
        {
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

    /// The partition's claims with their seniority, the oldest last.
    fn claims(&self) -> Vec<(u64, ClaimKey)> {
        let by_shape = &self.state.cluster.partitions[self.outlook.partition].claims;
        let claims = by_shape.values().flat_map(|claims| claims.iter().rev());
        let mut claims: Vec<_> = claims.map(|(&seniority, &key)| (seniority, key)).collect();
        work::count(claims.len() / 8);
        claims.sort_by_key(|&(seniority, _)| Reverse(seniority));
        claims
    }

    /// Plans an eviction that is under way again, or calls it off.
    fn renew(&mut self, key: ClaimKey, judges: &[Box<dyn Judge>]) {
        let Claim { request, node, evicts, .. } = self.state.claims[key];
        if !evicts {
            return;
        }
        if judges.iter().any(|judge| self.attempt(&**judge, request, node, Reach::Renewal))
            && let Some(PlannedAction::Evict(eviction)) = self.actions.last_mut()
        {
            eviction.claim = Some(key);
        } else {
            work::count(WORK_PER_ACTION);
            self.actions.push(PlannedAction::Cancel(key));
        }
    }

    /// That of the latest eviction, whose victims may have left more room than it needs.
    pub fn last_node(&self) -> Option<NodeKey> {
        self.planned.last_node.filter(|&node| self.state.cluster.nodes.contains(node))
    }

    /// Claims what room a node has, or will have, without any further victim.
    pub fn fill_room(&mut self, judge: &dyn Judge, slot: RequestSlot, node: NodeKey) {
        while self.attempt(judge, slot, node, Reach::Nobody) {}
    }

    /// Plans one container of a request on `node`, if that can be done.
    pub fn attempt(
        &mut self,
        judge: &dyn Judge,
        slot: RequestSlot,
        node: NodeKey,
        reach: Reach,
    ) -> bool {
        let (state, request) = (self.state, &self.state.requests[slot]);
        if !self.wants_more(judge, slot)
            || state.cluster.nodes[node].partition != self.outlook.partition
            || state.cluster.nodes[node].is_draining()
            || state.closeness(request, &state.cluster.nodes[node]).is_none()
        {
            return false;
        }
        let (taker, size) = (request.application, *state.shapes.size(request.shape));
        let Some(victims) = self.doom_enough(judge, taker, size, node, reach) else { return false };
        let frees_room = !self.outlook.loss(Holder::Node(node)).is_zero();
        if !frees_room && !judge.overrides_reservations() {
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
            claim: None,
            gain,
        }));
        true
    }

    /// Dooms containers on `node` until `size` fits, and none that is not needed; or else none.
    fn doom_enough(
        &mut self,
        judge: &dyn Judge,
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
            present.filter(|c| !c.is_master || reach != Reach::Workers).collect();
        self.sort_by_dispensability(&mut present);

        let mut victims = Vec::new();
        for container in present {
            let may_start = || {
                reach == Reach::Renewal || judge.has_allowance(&self.outlook, container.application)
            };
            if shortfall.is_zero() {
                break;
            }
            work::count(1);
            if self.outlook.is_doomed(container)
                || (victims.is_empty() && !may_start())
                || !judge.may_take(&self.outlook, taker, &size, container)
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

    pub fn wants_more(&self, judge: &dyn Judge, slot: RequestSlot) -> bool {
        self.planned.by_request.get(&slot).copied().unwrap_or(0) < self.state.requests[slot].count
            && self.is_starved(judge, slot)
    }

    pub fn is_starved(&self, judge: &dyn Judge, slot: RequestSlot) -> bool {
        work::count(1);
        let request = &self.state.requests[slot];
        judge.is_starved(&self.outlook, request.application, self.state.shapes.size(request.shape))
    }

    fn sort_by_dispensability(&self, containers: &mut [&Container]) {
        let (state, partition) = (self.state, self.outlook.partition);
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
