//! The placement loop. It runs after a change, until nothing more fits or the call's work limit is
//! reached.
//!
//! One step finds the next request in the index, plans a container for it, and commits that plan. A
//! step either grants or reserves a container, or fails. A failure excludes from the index
//! everything that would fail for the same reason: a shape, a queue, a user or just that request.
//! So no failed step is repeated.

mod reservations;
mod tree_walk;

use std::collections::VecDeque;

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::Resources;
use tree_walk::{NextRequest, TreeWalk};

use crate::index::{Index, Snapshot};
use crate::policies::Policies;
use crate::state::{
    Action, Conflict, ContainerTier, NodeKey, NodeScope, PartitionKey, PlacementPlan, QueueKey,
    Request, RequestSlot, RoomKind, ShapeAction, SleepOrder, State, UserKey,
};
use crate::{Decision, index, limits, node_choice, work, work_done};

/// After this much [work](work_done) `schedule` returns, so that its caller can attend to other
/// things.
pub(crate) const WORK_PER_CALL: u64 = 30_000;
/// The work that is counted for a step besides its visits: the walk down the tree and back up.
const WORK_PER_STEP: usize = 20;
/// How many sleeping requests a node wakes at a time. Those that are woken together compete in the
/// usual order; if there are more, those that have slept longest come first.
const WOKEN_AT_ONCE: usize = 8;

/// A node that has gained room, and has yet to wake some of the requests that slept at that time.
struct WakeUp {
    node: NodeKey,
    until: SleepOrder,
}

/// What one tier's placement loop keeps between calls: the nodes that have more requests to wake.
#[derive(Default)]
pub(crate) struct Allocator {
    wake_ups: VecDeque<WakeUp>,
}

/// One call of [`Allocator::place_all`], with the parts of the scheduler that it changes.
struct PlacementPass<'a> {
    tier: ContainerTier,
    state: &'a mut State,
    index: &'a mut Index,
    policies: &'a mut Policies,
    wake_ups: &'a mut VecDeque<WakeUp>,
    decisions: &'a mut Vec<Decision>,
}

/// Why a request got no container. Each variant also says which other requests would fail alike.
enum PlacementFailure {
    /// The request's user is above the limit.
    UserLimit(UserKey),
    /// The queue has too little room left under its maximum.
    QueueMaximum(QueueKey),
    /// No node of the partition allows this action, for any request.
    NoNodeFits(ShapeAction),
    /// Under Fair only starved applications reserve, and the next request's is not starved.
    NobodyStarved,
    /// There is room, but not where the request may go.
    WrongLocation,
}

impl Allocator {
    /// Places what it can, until [`work_done`] comes to `limit`. If it has to stop there,
    /// [`PendingWork`](crate::state::PendingWork) still says that more may be placed.
    pub fn place_all(
        &mut self,
        state: &mut State,
        index: &mut Index,
        policies: &mut Policies,
        decisions: &mut Vec<Decision>,
        limit: u64,
    ) {
        let tier = index.tier();
        let mut pass =
            PlacementPass { tier, state, index, policies, wake_ups: &mut self.wake_ups, decisions };
        while work_done() < limit {
            work::count(WORK_PER_STEP);
            if pass.offer_freed_room(limit) && !pass.step() {
                return pass.state.pending_work[tier].note_all_placed();
            }
        }
    }
}

impl PlacementPass<'_> {
    /// Does the most urgent thing that there is to do, and says whether there was one.
    fn step(&mut self) -> bool {
        self.index.update(self.state, self.policies);
        self.place_next()
            || self.move_more_reservations()
            || self.wake_more_requests()
            || self.index.uncap_more_users(self.state, self.policies)
    }

    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { state: self.state, index: self.index, policies: self.policies }
    }

    fn place_next(&mut self) -> bool {
        while let Some(scope) = self.index.first_open_scope() {
            let Some(next) = self.next_request(scope) else {
                self.index.close_scope(scope);
                continue;
            };
            if let Err(failure) = self.plan_for(&next).and_then(|plan| self.commit(&plan)) {
                self.exclude_after(&next, failure);
            }
            return true;
        }
        false
    }

    fn next_request(&self, scope: NodeScope) -> Option<NextRequest> {
        work::count(1);
        let root = &self.state.queues[self.state.queues.root];
        let mut possible = self.snapshot().wanted_by_queue(root, scope);
        if possible.is_empty() {
            return None;
        }
        let partition = &self.state.cluster.partitions[scope.partition()];
        possible.keep_only(partition.available_nodes.possible_actions());
        if !partition.allows_reserving(self.tier) {
            possible.drop_reservations();
        }
        TreeWalk::new(self.snapshot(), scope).next_in(root, possible)
    }

    /// Checks the user limit and finds a node. It changes only what node searches have cached.
    fn plan_for(&mut self, next: &NextRequest) -> Result<PlacementPlan, PlacementFailure> {
        let user = self.state.applications[self.state.requests[next.request].application].user;
        if limits::check_user_limit(self.state, user, next.scope).is_err() {
            return Err(PlacementFailure::UserLimit(user));
        }
        self.find_node(next)
    }

    fn commit(&mut self, plan: &PlacementPlan) -> Result<(), PlacementFailure> {
        self.state.commit(plan, self.decisions).map_err(|conflict| match conflict {
            Conflict::QueueMaximum(queue) => PlacementFailure::QueueMaximum(queue),
            Conflict::NotWanted | Conflict::WrongNode | Conflict::NoRoom => {
                debug_assert!(false, "the search has chosen a node that will not do: {conflict:?}");
                PlacementFailure::WrongLocation
            }
        })
    }

    fn exclude_after(&mut self, next: &NextRequest, failure: PlacementFailure) {
        let PlacementPass { state, index, policies, .. } = self;
        match failure {
            PlacementFailure::UserLimit(user) => index.cap_user(state, policies, user, next.scope),
            PlacementFailure::QueueMaximum(queue) => {
                index.skip_queue_at_maximum(state, policies, queue, next.scope)
            }
            PlacementFailure::NoNodeFits(action) => {
                state.note_no_node_fits(next.scope.partition(), action)
            }
            PlacementFailure::NobodyStarved => state.pause_reserving(next.scope.partition()),
            PlacementFailure::WrongLocation => {
                let (allowed_locality, wake_at) =
                    node_choice::allowed_locality(state, &state.requests[next.request]);
                state.put_to_sleep(next.request, next.scope, allowed_locality, wake_at);
            }
        }
    }

    fn find_node(&mut self, next: &NextRequest) -> Result<PlacementPlan, PlacementFailure> {
        let request = &self.state.requests[next.request];
        let partition = next.scope.partition();
        let shape = request.shape;
        let take = ShapeAction::Grant(shape);
        let reserve = ShapeAction::Reserve(shape);
        if self.state.cluster.partitions[partition]
            .available_nodes
            .possible_actions()
            .contains(take)
        {
            let offered = next.node.filter(|&node| self.is_indifferent_to(request, node));
            if let Some(node) = offered.or_else(|| self.choose_node(next.request, partition)) {
                return Ok(PlacementPlan::single(next.request, node, Action::Grant));
            }
            // A container's growth may be small enough to fit on a node that `AvailableNodes`
            // leaves out, so its failure says nothing about the shape.
            if self.state.requests[next.request].scheduler_key.is_for_new_containers()
                && !node_choice::has_fitting_node(self.state, shape, partition, RoomKind::Free)
            {
                return Err(PlacementFailure::NoNodeFits(take));
            }
        }
        let request = &self.state.requests[next.request];
        if next.wanted.contains(reserve) {
            if !node_choice::has_fitting_node(self.state, shape, partition, RoomKind::Reservable) {
                return Err(PlacementFailure::NoNodeFits(reserve));
            }
            if !self.may_reserve(request) {
                return Err(PlacementFailure::NobodyStarved);
            }
            if let Some(node) = self.choose_node_to_reserve(next.request) {
                return Ok(PlacementPlan::single(next.request, node, Action::Reserve));
            }
        }
        Err(PlacementFailure::WrongLocation)
    }

    /// Whether a request accepts `node`, and prefers no host or rack.
    fn is_indifferent_to(&self, request: &Request, node: NodeKey) -> bool {
        request.locations.len() == 0
            && self.state.locality(request, &self.state.cluster.nodes[node]).is_some()
    }

    fn may_reserve(&self, request: &Request) -> bool {
        let is_due = || {
            self.state.plan.kind != SchedulerKind::Fair
                || limits::is_below_fair_share(self.state, request.application, self.tier)
        };
        self.snapshot().ranker().may_reserve_as_overdue(request.application, request.partition)
            || (index::is_large_enough_to_reserve(self.state, request) && is_due())
    }

    /// The node on which a request gets a container now. The nodes that failed are cached as ruled
    /// out.
    fn choose_node(&mut self, slot: RequestSlot, partition: PartitionKey) -> Option<NodeKey> {
        let (node, searched) =
            node_choice::search(self.state, &self.state.requests[slot], partition);
        self.state.note_searched(slot, partition, searched);
        let request = &self.state.requests[slot];
        node.map(|found| node_choice::preferred_node(self.state, request, partition, found))
    }

    fn choose_node_to_reserve(&mut self, slot: RequestSlot) -> Option<NodeKey> {
        let (node, searched) =
            node_choice::search_to_reserve(self.state, &self.state.requests[slot]);
        self.state.note_searched_to_reserve(slot, searched);
        node
    }

    /// Offers the room that nodes have gained, first to reservations and then to all requests.
    /// Returns whether that was done before [`work_done`] reached `limit`.
    fn offer_freed_room(&mut self, limit: u64) -> bool {
        while self.state.pending_work[self.tier].has_freed_nodes() {
            if work_done() >= limit {
                return false;
            }
            let mut partitions = Vec::new();
            while let Some(node) = self.state.pending_work[self.tier].pop_freed_node() {
                if self.state.cluster.nodes.contains(node) {
                    self.serve_reservations_on(node);
                    self.offer_node(node);
                    partitions.push(self.state.cluster.nodes[node].partition_in(self.tier));
                }
                if work_done() >= limit {
                    break;
                }
            }
            partitions.sort_unstable();
            partitions.dedup();
            partitions
                .into_iter()
                .for_each(|partition| self.serve_reservations_elsewhere(partition));
        }
        true
    }

    /// Opens a node's scopes, and wakes the first sleeping requests that could use or reserve it.
    fn offer_node(&mut self, key: NodeKey) {
        if !self.tier.is_lower() {
            self.state.review_promotions_on(key);
        }
        let node = &self.state.cluster.nodes[key];
        let partition = node.partition_in(self.tier);
        let load = node.load(self.tier);
        for counted_in in self.state.cluster.partitions.accounted_under(partition) {
            self.index.open_scope(counted_in.own_scope());
        }
        if !load.is_open() {
            return;
        }
        let room = self.state.cluster.reservable_room(load).unwrap_or(load.free());
        self.state.resume_reserving(partition);
        if let Some(until) = self.state.last_sleep_order(self.tier) {
            self.wake_some(WakeUp { node: key, until }, room);
        }
    }

    /// Wakes more requests for a node whose room the first ones left unused. Returns whether there
    /// was such a node.
    fn wake_more_requests(&mut self) -> bool {
        let Some(wake_up) = self.wake_ups.pop_front() else { return false };
        let nodes = &self.state.cluster.nodes;
        if nodes.contains(wake_up.node) && nodes[wake_up.node].load(self.tier).is_open() {
            let room = nodes[wake_up.node].load(self.tier).free();
            self.wake_some(wake_up, room);
        }
        true
    }

    fn wake_some(&mut self, wake_up: WakeUp, room: Resources) {
        if self.state.wake_for(wake_up.node, self.tier, room, wake_up.until, WOKEN_AT_ONCE)
            == WOKEN_AT_ONCE
        {
            self.wake_ups.push_back(wake_up);
        }
    }
}
