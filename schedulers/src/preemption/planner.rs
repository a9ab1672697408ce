//! Chooses, for each starved request, a node and the fewest containers that must leave it.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use spinnery_records::{ContainerId, Resources};

use super::Judge;
use super::outlook::{Holder, Outlook};
use crate::books::{AppKey, Application, ClaimKey, Container, NodeKey, PartitionKey, RequestSlot};
use crate::{Scheduler, work};

/// One container of a request, and what is in its way on one node.
pub(super) struct Eviction {
    pub request: RequestSlot,
    pub node: NodeKey,
    pub victims: Vec<ContainerId>,
    /// The claim that an earlier round made for it.
    pub claim: Option<ClaimKey>,
}

pub(super) struct Planner<'a> {
    books: &'a Scheduler,
    outlook: Outlook<'a>,
    evictions: Vec<Eviction>,
    planned: FxHashMap<RequestSlot, u32>,
}

/// Whom an attempt on a node may pick.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reach {
    Nobody,
    Workers,
    MastersToo,
    /// Anyone, and whatever the round's allowance: the eviction is under way.
    Renewal,
}

impl<'a> Planner<'a> {
    pub fn new(books: &'a Scheduler, partition: PartitionKey) -> Self {
        let mut outlook = Outlook::new(books, partition);
        let killed = books.preemptions.killed.iter().filter_map(|&id| books.container_key(id));
        for container in killed.map(|key| &books.containers[key]) {
            if books.cluster.nodes[container.node].partition == partition {
                outlook.doom(container);
            }
        }
        Planner { books, outlook, evictions: Vec::new(), planned: FxHashMap::default() }
    }

    pub fn plan(mut self, judges: &[Box<dyn Judge + '_>]) -> Vec<Eviction> {
        let claims = self.claims();
        for &key in claims.iter().filter(|&&key| self.books.claims[key].evicts) {
            let (request, node) = (self.books.claims[key].request, self.books.claims[key].node);
            if judges.iter().any(|judge| self.attempt(&**judge, request, node, Reach::Renewal))
                && let Some(eviction) = self.evictions.last_mut()
            {
                eviction.claim = Some(key);
            }
        }
        let reserved: Vec<NodeKey> =
            claims.iter().map(|&key| self.books.claims[key].node).collect();
        judges.iter().for_each(|judge| self.relieve_all(&**judge, &reserved));
        self.evictions
    }

    /// The partition's claims, the oldest first.
    fn claims(&self) -> Vec<ClaimKey> {
        let by_shape = &self.books.cluster.partitions[self.outlook.partition].claims;
        let mut claims: Vec<_> = by_shape.values().flatten().collect();
        claims.sort_unstable();
        claims.into_iter().map(|(_, &key)| key).collect()
    }

    fn relieve_all(&mut self, judge: &dyn Judge, claimed_nodes: &[NodeKey]) {
        let books = self.books;
        let starved = self.starved_applications(judge);
        if starved.is_empty() {
            return;
        }
        let mut candidates = self.candidates(judge);
        let mut claimed_nodes = claimed_nodes.to_vec();
        // What has failed for one request would fail for the next of its kind.
        let mut hopeless = FxHashSet::default();
        for application in starved.into_iter().map(|app| &books.applications[app]) {
            let mut satisfied = FxHashSet::default();
            for &slot in application.requests.values() {
                work::count(1);
                let request = &books.requests[slot];
                if request.partition != self.outlook.partition || satisfied.contains(&request.shape)
                {
                    continue;
                }
                let insists_on = (!request.places.anywhere).then_some(&request.places);
                let kind = (request.shape, insists_on, application.user, application.priority);
                if hopeless.contains(&kind) {
                    continue;
                }
                if !self.is_starved(judge, slot) {
                    satisfied.insert(request.shape);
                    continue;
                }
                if judge.overrides_reservations() {
                    self.take_free_room(judge, slot, &mut claimed_nodes);
                }
                self.relieve(judge, slot, &mut candidates);
                if self.wants_more(judge, slot) {
                    hopeless.insert(kind);
                }
            }
        }
    }

    /// Claims room that is free already, on an open node or on one that is reserved for another.
    fn take_free_room(&mut self, judge: &dyn Judge, slot: RequestSlot, claimed: &mut Vec<NodeKey>) {
        let (books, request) = (self.books, &self.books.requests[slot]);
        if let Some(open) = books.node_to_take(request, self.outlook.partition) {
            self.fill_room(judge, slot, open);
        }
        let size = books.shapes.size(request.shape);
        let least = self.outlook.measure.counted(books.plan.allocation.minimum);
        let mut is_wanted = self.wants_more(judge, slot);
        claimed.retain(|&node| {
            if !is_wanted {
                return true;
            }
            work::count(1);
            let room = self.outlook.room_on(node);
            if size.fits_in(&room) {
                self.fill_room(judge, slot, node);
                is_wanted = self.wants_more(judge, slot);
            }
            least.fits_in(&room)
        });
    }

    /// Tries the node of each candidate in turn, for as long as the request is starved. Containers
    /// that are no longer candidates are dropped on the way, so that nobody passes them again.
    fn relieve(
        &mut self,
        judge: &dyn Judge,
        slot: RequestSlot,
        candidates: &mut VecDeque<&'a Container>,
    ) {
        if let Some(node) = self.evictions.last().map(|eviction| eviction.node) {
            self.fill_room(judge, slot, node);
        }
        let mut failed = FxHashSet::default();
        let mut passed = Vec::new();
        let mut is_wanted = self.wants_more(judge, slot);
        while is_wanted && let Some(container) = candidates.pop_front() {
            if !self.is_candidate(judge, container) {
                continue;
            }
            passed.push(container);
            let reach = if container.is_master { Reach::MastersToo } else { Reach::Workers };
            if failed.contains(&(container.node, reach)) {
                continue;
            }
            if self.attempt(judge, slot, container.node, reach) {
                self.fill_room(judge, slot, container.node);
                is_wanted = self.wants_more(judge, slot);
            } else {
                failed.insert((container.node, reach));
            }
        }
        passed.into_iter().rev().for_each(|container| candidates.push_front(container));
    }

    /// Claims what room a node has, or will have, without any further victim.
    fn fill_room(&mut self, judge: &dyn Judge, slot: RequestSlot, node: NodeKey) {
        while self.attempt(judge, slot, node, Reach::Nobody) {}
    }

    /// Plans one container of a request on `node`, if that can be done.
    fn attempt(
        &mut self,
        judge: &dyn Judge,
        slot: RequestSlot,
        node: NodeKey,
        reach: Reach,
    ) -> bool {
        let (books, request) = (self.books, &self.books.requests[slot]);
        if !self.wants_more(judge, slot)
            || books.cluster.nodes[node].is_draining()
            || books.closeness(request, &books.cluster.nodes[node]).is_none()
        {
            return false;
        }
        let (taker, size) = (request.application, *books.shapes.size(request.shape));
        let Some(victims) = self.doom_enough(judge, taker, size, node, reach) else { return false };
        let frees_room = !self.outlook.loss(Holder::Node(node)).is_zero();
        if !frees_room && !judge.overrides_reservations() {
            return false;
        }
        self.outlook.grant(taker, node, size);
        *self.planned.entry(slot).or_default() += 1;
        let victims = victims.iter().map(|victim| victim.id()).collect();
        self.evictions.push(Eviction { request: slot, node, victims, claim: None });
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
        let books = self.books;
        let mut shortfall = self.outlook.shortfall(taker, node, size);
        if shortfall.is_zero() || reach == Reach::Nobody {
            return shortfall.is_zero().then(Vec::new);
        }
        let present = books.cluster.nodes[node].container_keys().map(|key| &books.containers[key]);
        let mut present: Vec<&Container> =
            present.filter(|c| !c.is_master || reach != Reach::Workers).collect();
        self.sort_by_dispensability(&mut present);

        let mut victims = Vec::new();
        for container in present {
            let may_start = || {
                reach == Reach::Renewal
                    || judge.has_allowance(&self.outlook, container.application())
            };
            if shortfall.is_zero()
                || self.outlook.is_doomed(container)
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

    fn wants_more(&self, judge: &dyn Judge, slot: RequestSlot) -> bool {
        self.planned.get(&slot).copied().unwrap_or(0) < self.books.requests[slot].count
            && self.is_starved(judge, slot)
    }

    fn is_starved(&self, judge: &dyn Judge, slot: RequestSlot) -> bool {
        work::count(1);
        let request = &self.books.requests[slot];
        judge.is_starved(&self.outlook, request.application, self.books.shapes.size(request.shape))
    }

    fn is_candidate(&self, judge: &dyn Judge, container: &Container) -> bool {
        work::count(1);
        let (outlook, app) = (&self.outlook, container.application());
        !outlook.is_doomed(container)
            && judge.is_exposed(outlook, app)
            && judge.has_allowance(outlook, app)
    }

    /// Those of the queue that has least of its guarantee first, and there in the queue's order.
    fn starved_applications(&self, judge: &dyn Judge) -> Vec<AppKey> {
        let (books, Outlook { partition, measure, .. }) = (self.books, &self.outlook);
        let is_starved = |application: &Application| {
            let mut asked = FxHashSet::default();
            work::count(application.requests.len());
            application.requests.values().any(|&slot| {
                let request = &books.requests[slot];
                request.partition == *partition
                    && asked.insert(request.shape)
                    && self.is_starved(judge, slot)
            })
        };
        let starved = (books.applications.iter())
            .filter(|(_, application)| application.is_asking() && is_starved(application));
        let mut starved: Vec<AppKey> = starved.map(|(app, _)| app).collect();
        starved.sort_by_cached_key(|&app| {
            let application = &books.applications[app];
            let guarantee = books.queues[application.queue].limits.at(*partition).guarantee;
            let use_of_guarantee =
                measure.ratio(self.outlook.used(Holder::Queue(application.queue)), guarantee);
            let rank = books.application_rank(application, *partition);
            (guarantee.is_zero(), use_of_guarantee.to_bits(), rank)
        });
        starved
    }

    fn candidates(&self, judge: &dyn Judge) -> VecDeque<&'a Container> {
        let books = self.books;
        let exposed =
            books.applications.iter().filter(|&(app, _)| judge.is_exposed(&self.outlook, app));
        let mut containers: Vec<&Container> = exposed
            .flat_map(|(_, application)| application.containers.values())
            .map(|&key| &books.containers[key])
            .filter(|container| {
                books.cluster.nodes[container.node].partition == self.outlook.partition
            })
            .collect();
        self.sort_by_dispensability(&mut containers);
        containers.into()
    }

    /// First those already warned, and masters last. Between them, first those on a borrowed
    /// node, of the application that its queue would serve last, of low priority, and new.
    fn sort_by_dispensability(&self, containers: &mut [&Container]) {
        let (books, partition) = (self.books, self.outlook.partition);
        work::count(containers.len());
        let mut ranks = FxHashMap::default();
        containers.sort_by_cached_key(|container| {
            let rank =
                || books.application_rank(&books.applications[container.application()], partition);
            (
                !books.preemptions.warned.contains_key(&container.id()),
                container.is_master,
                container.asked_partition == partition,
                Reverse((
                    *ranks.entry(container.application()).or_insert_with(rank),
                    container.request.priority,
                    container.id(),
                )),
            )
        });
    }
}
