//! Follows a change with placements, until nothing more fits or the round has done its work.
//!
//! One step finds whose turn it is, makes a plan for that request, and commits it. A step either
//! grants or reserves a container, or takes out of line the most that its failure speaks for: a
//! shape, a queue, a user or one request. So no step is ever repeated in vain.

mod descent;
mod reservations;

use std::collections::VecDeque;

use descent::{Descent, NextRequest};
use spinnery_conf::queues::SchedulerKind;
use spinnery_records::Resources;

use crate::index::{Index, Snapshot};
use crate::policies::Policies;
use crate::state::{
    Action, Conflict, Lane, NodeKey, PartitionKey, Plan, Purpose, QueueKey, Request, RequestSlot,
    Room, State, Ticket, UserKey, Want,
};
use crate::{Decision, index, limits, node_choice, work, work_done};

/// After this much [work](work_done) `schedule` returns, so that its caller can attend to other
/// things. It comes to about ten milliseconds.
pub(crate) const WORK_PER_CALL: u64 = 50_000;
/// What a step counts for besides its visits: the walk down the tree, and the way back up.
const WORK_PER_STEP: usize = 20;
/// How many sleepers a node wakes at a time. Those who are woken together compete in the usual
/// order; past this many, the longest asleep come first.
const WOKEN_AT_ONCE: usize = 8;

/// A node that has gained room, and has yet to offer it to some of those who slept at that time.
struct WakeUp {
    node: NodeKey,
    until: Ticket,
}

#[derive(Default)]
pub(crate) struct Allocator {
    wake_ups: VecDeque<WakeUp>,
}

/// One call of [`Allocator::place_all`].
struct Round<'a> {
    state: &'a mut State,
    index: &'a mut Index,
    policies: &'a mut Policies,
    wake_ups: &'a mut VecDeque<WakeUp>,
    decisions: &'a mut Vec<Decision>,
}

/// Why a request gets nothing, by whom that holds for.
enum Obstacle {
    /// The request's user is above the limit.
    UserLimit(UserKey),
    /// The queue has too little room left under its maximum.
    QueueMaximum(QueueKey),
    /// No node of the partition can satisfy this want, whoever has it.
    NotOnOffer(Want),
    /// Under Fair only the starved reserve, and the first in line is not.
    NobodyStarved,
    /// There is room, but not where the request may go.
    Places,
}

impl Allocator {
    /// Places what it can, until [`work_done`] comes to `limit`. If it has to stop there, the agenda
    /// still says that more may be placed.
    pub fn place_all(
        &mut self,
        state: &mut State,
        index: &mut Index,
        policies: &mut Policies,
        decisions: &mut Vec<Decision>,
        limit: u64,
    ) {
        let mut round = Round { state, index, policies, wake_ups: &mut self.wake_ups, decisions };
        while work_done() < limit {
            work::count(WORK_PER_STEP);
            if round.offer_freed_room(limit) && !round.step() {
                return round.state.agenda.note_all_placed();
            }
        }
    }
}

impl Round<'_> {
    /// Does the most urgent thing that there is to do, and says whether there was one.
    fn step(&mut self) -> bool {
        self.index.update(self.state, self.policies);
        self.place_next()
            || self.move_more_reservations()
            || self.wake_more_sleepers()
            || self.index.uncap_more_users(self.state, self.policies)
    }

    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { state: self.state, index: self.index, policies: self.policies }
    }

    fn place_next(&mut self) -> bool {
        while let Some(lane) = self.index.first_open_lane() {
            let Some(next) = self.next_request(lane) else {
                self.index.close_lane(lane);
                continue;
            };
            if let Err(obstacle) = self.make_plan(&next).and_then(|plan| self.commit(&plan)) {
                self.take_out_of_line(&next, obstacle);
            }
            return true;
        }
        false
    }

    fn next_request(&self, lane: Lane) -> Option<NextRequest> {
        work::count(1);
        let root = &self.state.queues[self.state.queues.root];
        let mut offer = self.snapshot().queue_wants(root, lane);
        if offer.is_empty() {
            return None;
        }
        let partition = &self.state.cluster.partitions[lane.partition()];
        offer.keep_only(partition.supply.offer());
        if !partition.allows_reserving() {
            offer.drop_reservations();
        }
        Descent::new(self.snapshot(), lane).next_in(root, offer)
    }

    /// Changes nothing but what the search for a node remembers.
    fn make_plan(&mut self, next: &NextRequest) -> Result<Plan, Obstacle> {
        let user = self.state.applications[self.state.requests[next.request].application].user;
        if limits::check_user_limit(self.state, user, next.lane).is_err() {
            return Err(Obstacle::UserLimit(user));
        }
        self.find_node(next)
    }

    fn commit(&mut self, plan: &Plan) -> Result<(), Obstacle> {
        self.state.commit(plan, self.decisions).map_err(|conflict| match conflict {
            Conflict::QueueMaximum(queue) => Obstacle::QueueMaximum(queue),
            Conflict::NotWanted | Conflict::WrongNode | Conflict::NoRoom => {
                debug_assert!(false, "the search has chosen a node that will not do: {conflict:?}");
                Obstacle::Places
            }
        })
    }

    fn take_out_of_line(&mut self, next: &NextRequest, obstacle: Obstacle) {
        let Round { state, index, policies, .. } = self;
        match obstacle {
            Obstacle::UserLimit(user) => index.cap_user(state, policies, user, next.lane),
            Obstacle::QueueMaximum(queue) => index.stall_queue(state, policies, queue, next.lane),
            Obstacle::NotOnOffer(want) => state.note_not_on_offer(next.lane.partition(), want),
            Obstacle::NobodyStarved => state.pause_reserving(next.lane.partition()),
            Obstacle::Places => {
                let (reach, wake_at) = node_choice::reach(state, &state.requests[next.request]);
                state.put_to_sleep(next.request, next.lane, reach, wake_at);
            }
        }
    }

    fn find_node(&mut self, next: &NextRequest) -> Result<Plan, Obstacle> {
        let request = &self.state.requests[next.request];
        let partition = next.lane.partition();
        let shape = request.shape;
        let take = Want::Take(shape);
        let reserve = Want::Reserve(shape);
        if self.state.cluster.partitions[partition].supply.offer().contains(take) {
            let offered = next.node.filter(|&node| self.is_indifferent_to(request, node));
            if let Some(node) = offered.or_else(|| self.choose_node(next.request, partition)) {
                return Ok(Plan::single(next.request, node, Action::Grant));
            }
            // Growth may be too slight for the supply to know of all the nodes with room for it.
            let is_whole =
                matches!(self.state.requests[next.request].purpose, Purpose::Containers(_));
            if is_whole && !node_choice::is_on_offer(self.state, shape, partition, Room::Free) {
                return Err(Obstacle::NotOnOffer(take));
            }
        }
        let request = &self.state.requests[next.request];
        if next.wants.contains(reserve) {
            if !node_choice::is_on_offer(self.state, shape, partition, Room::Reservable) {
                return Err(Obstacle::NotOnOffer(reserve));
            }
            if !self.may_reserve(request) {
                return Err(Obstacle::NobodyStarved);
            }
            if let Some(node) = self.choose_node_to_reserve(next.request) {
                return Ok(Plan::single(next.request, node, Action::Reserve));
            }
        }
        Err(Obstacle::Places)
    }

    /// Whether a request will take `node`, and names no place that it would rather have.
    fn is_indifferent_to(&self, request: &Request, node: NodeKey) -> bool {
        request.places.len() == 0
            && self.state.locality(request, &self.state.cluster.nodes[node]).is_some()
    }

    fn may_reserve(&self, request: &Request) -> bool {
        let is_due = || {
            self.state.plan.kind != SchedulerKind::Fair
                || limits::is_below_fair_share(self.state, request.application)
        };
        self.snapshot().ranker().is_guarded(request.application, request.partition)
            || (index::is_large_enough_to_reserve(self.state, request) && is_due())
    }

    /// The node on which a request gets a container now. Remembers which were ruled out.
    fn choose_node(&mut self, slot: RequestSlot, partition: PartitionKey) -> Option<NodeKey> {
        let (node, searched) =
            node_choice::search(self.state, &self.state.requests[slot], partition);
        self.state.note_searched(slot, partition, searched);
        node
    }

    fn choose_node_to_reserve(&mut self, slot: RequestSlot) -> Option<NodeKey> {
        let (node, searched) =
            node_choice::search_to_reserve(self.state, &self.state.requests[slot]);
        self.state.note_searched_to_reserve(slot, searched);
        node
    }

    /// Lets reservations, and then everybody, know of the room that nodes have gained. Returns
    /// whether that was done before [`work_done`] came to `limit`.
    fn offer_freed_room(&mut self, limit: u64) -> bool {
        while self.state.agenda.has_freed_nodes() {
            if work_done() >= limit {
                return false;
            }
            let mut partitions = Vec::new();
            while let Some(node) = self.state.agenda.pop_freed_node() {
                if self.state.cluster.nodes.contains(node) {
                    self.serve_reservations_on(node);
                    self.offer_node(node);
                    partitions.push(self.state.cluster.nodes[node].partition);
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

    /// Opens a node's lanes, and wakes the first of those who could take or reserve it.
    fn offer_node(&mut self, key: NodeKey) {
        let node = &self.state.cluster.nodes[key];
        let partition = node.partition;
        for counted_in in self.state.cluster.partitions.counting(partition) {
            self.index.open_lane(counted_in.own_lane());
        }
        if !node.is_open() {
            return;
        }
        let room = self.state.cluster.reservable_room(node).unwrap_or(node.free());
        self.state.resume_reserving(partition);
        if let Some(until) = self.state.last_sleeper() {
            self.wake_some(WakeUp { node: key, until }, room);
        }
    }

    /// Wakes more for a node whose room the first have left unused. Says whether there was one.
    fn wake_more_sleepers(&mut self) -> bool {
        let Some(wake_up) = self.wake_ups.pop_front() else { return false };
        let nodes = &self.state.cluster.nodes;
        if nodes.contains(wake_up.node) && nodes[wake_up.node].is_open() {
            let room = nodes[wake_up.node].free();
            self.wake_some(wake_up, room);
        }
        true
    }

    fn wake_some(&mut self, wake_up: WakeUp, room: Resources) {
        if self.state.wake_for(wake_up.node, room, wake_up.until, WOKEN_AT_ONCE) == WOKEN_AT_ONCE {
            self.wake_ups.push_back(wake_up);
        }
    }
}
