//! One step of placement: find whose turn it is, make a plan for that request, and commit it.
//!
//! A step either grants or reserves a container, or takes out of line the most that its failure
//! speaks for: a shape, a queue, a user or one request. So no step is ever repeated in vain.

use spinnery_conf::queues::SchedulerKind;

use super::descent::{Descent, Turn};
use crate::books::{
    Account, Lane, NodeKey, PartitionKey, Places, Purpose, QueueKey, Request, Shape, UserKey, Want,
};
use crate::limits::Limit;
use crate::node_choice::{NodeChoice, Room};
use crate::{Scheduler, work};

/// What is to be done for the request whose turn it is.
enum Plan {
    Grant(NodeKey),
    Reserve(NodeKey),
}

/// Why there is no plan, by whom that holds for.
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

impl Scheduler {
    /// Takes a step, unless there is none to take.
    pub(super) fn place_next(&mut self) -> bool {
        while let Some(&lane) = self.agenda.open_lanes.first() {
            let Some(turn) = self.next_turn(lane) else {
                self.agenda.open_lanes.remove(&lane);
                continue;
            };
            match self.make_plan(&turn) {
                Ok(plan) => self.commit(&turn, plan),
                Err(obstacle) => self.take_out_of_line(&turn, obstacle),
            }
            return true;
        }
        false
    }

    fn next_turn(&self, lane: Lane) -> Option<Turn> {
        work::count(1);
        let root = &self.queues[self.queues.root];
        let mut offer = self.queue_wants(root, lane);
        if offer.is_empty() {
            return None;
        }
        let partition = &self.cluster.partitions[lane.partition()];
        offer.keep_only(partition.supply.offer());
        if !partition.allows_reserving() {
            offer.drop_reservations();
        }
        Descent::new(self, lane).turn_in(root, offer)
    }

    /// Changes nothing but what the search for a node remembers.
    fn make_plan(&mut self, turn: &Turn) -> Result<Plan, Obstacle> {
        let request = &self.requests[turn.request];
        let application = &self.applications[request.application];
        let (user, leaf, size) =
            (application.user, application.queue, *self.shapes.size(request.shape));
        if self.check_user_limit(user, turn.lane).is_err() {
            return Err(Obstacle::UserLimit(user));
        }
        let plan = self.find_node(turn)?;
        match self.check_queue_maximums(leaf, turn.lane, &size, Account::held) {
            Err(limit) if let Limit::QueueMaximum { queue, .. } = *limit => {
                Err(Obstacle::QueueMaximum(queue))
            }
            _ => Ok(plan),
        }
    }

    fn commit(&mut self, turn: &Turn, plan: Plan) {
        match plan {
            Plan::Grant(node) => self.grant(turn.request, node),
            Plan::Reserve(node) => drop(self.claim(turn.request, node, false)),
        }
    }

    fn take_out_of_line(&mut self, turn: &Turn, obstacle: Obstacle) {
        let partition = &mut self.cluster.partitions[turn.lane.partition()];
        match obstacle {
            Obstacle::UserLimit(user) => self.cap_user(user, turn.lane),
            Obstacle::QueueMaximum(queue) => self.stall_queue(queue, turn.lane),
            Obstacle::NotOnOffer(want) => {
                let filter = self.shapes.filter(self.requests[turn.request].shape);
                partition.supply.note_failure(want, filter.clone());
            }
            Obstacle::NobodyStarved => partition.is_reserving_paused = true,
            Obstacle::Places => self.put_to_sleep(turn.request, turn.lane),
        }
    }

    fn find_node(&mut self, turn: &Turn) -> Result<Plan, Obstacle> {
        let (request, partition) = (&self.requests[turn.request], turn.lane.partition());
        let shape = request.shape;
        let (take, reserve) = (Want::Take(shape), Want::Reserve(shape));
        if self.cluster.partitions[partition].supply.offer().contains(take) {
            let offered = turn.node.filter(|&node| self.is_indifferent_to(request, node));
            if let Some(node) = offered.or_else(|| self.choose_node(turn.request, partition)) {
                return Ok(Plan::Grant(node));
            }
            // Growth may be too slight for the supply to know of all the nodes with room for it.
            let is_whole = matches!(self.requests[turn.request].purpose, Purpose::Containers(_));
            if is_whole && !self.is_on_offer(shape, partition, Room::Free) {
                return Err(Obstacle::NotOnOffer(take));
            }
        }
        let request = &self.requests[turn.request];
        if turn.wants.contains(reserve) {
            if !self.is_on_offer(shape, partition, Room::Reservable) {
                return Err(Obstacle::NotOnOffer(reserve));
            }
            if !self.may_reserve(request) {
                return Err(Obstacle::NobodyStarved);
            }
            if let Some(node) = self.choose_node_to_reserve(turn.request) {
                return Ok(Plan::Reserve(node));
            }
        }
        Err(Obstacle::Places)
    }

    /// Whether any node in a partition's supply has such room for a shape, wherever it is.
    pub(crate) fn is_on_offer(&self, shape: Shape, partition: PartitionKey, room: Room) -> bool {
        let (filter, places) = (self.shapes.filter(shape), &Places::unnamed(true));
        let choice = NodeChoice { cluster: &self.cluster, partition, filter, places, room };
        let supply = &self.cluster.partitions[partition].supply;
        supply.nodes_with(room, filter.size).any(|node| choice.score(node).is_some())
    }

    /// Whether a request will take `node`, and names no place that it would rather have.
    fn is_indifferent_to(&self, request: &Request, node: NodeKey) -> bool {
        request.places.len() == 0 && self.closeness(request, &self.cluster.nodes[node]).is_some()
    }

    fn may_reserve(&self, request: &Request) -> bool {
        let is_due = || {
            self.plan.kind != SchedulerKind::Fair || self.is_below_fair_share(request.application)
        };
        self.is_guarded(request.application, request.partition)
            || (self.is_large_enough_to_reserve(request) && is_due())
    }

    /// Lets claims, and then everybody, know of the room that nodes have gained.
    pub(super) fn offer_freed_room(&mut self) {
        while !self.agenda.freed.is_empty() {
            let mut partitions = Vec::new();
            while let Some(node) = self.agenda.freed.pop() {
                if self.cluster.nodes.contains(node) {
                    self.serve_claims_on(node);
                    self.offer_node(node);
                    partitions.push(self.cluster.nodes[node].partition);
                }
            }
            partitions.sort_unstable();
            partitions.dedup();
            partitions.into_iter().for_each(|partition| self.serve_claims_elsewhere(partition));
        }
    }

    fn offer_node(&mut self, key: NodeKey) {
        let node = &self.cluster.nodes[key];
        let counted_in = self.cluster.partitions.counting(node.partition);
        self.agenda.open_lanes.extend(counted_in.map(PartitionKey::own_lane));
        if node.is_open() {
            self.cluster.partitions[node.partition].is_reserving_paused = false;
            self.wake_sleepers_for(key);
        }
    }

    pub(super) fn note_freed(&mut self, node: NodeKey) {
        self.shrink_if_draining(node);
        self.cluster.note_gain(node);
        self.agenda.freed.push(node);
        self.agenda.changed = true;
    }
}
