//! One step of placement: find whose turn it is, and act on it.
//!
//! A step either grants or reserves a container, or takes out of line the most that its failure
//! speaks for: a shape, a queue, a user or one request. So no step is ever repeated in vain.

use spinnery_conf::queues::SchedulerKind;

use super::descent::{Descent, Turn};
use crate::Scheduler;
use crate::books::{Account, Lane, NodeKey, Purpose, Request, Want};
use crate::limits::Limit;

enum Outcome {
    Grant(NodeKey),
    Reserve(NodeKey),
    /// No node of the partition can satisfy this want, whoever has it.
    NotOnOffer(Want),
    /// Under Fair only the starved reserve, and the first in line is not.
    NobodyStarved,
    /// There is room, but not where the request may go.
    Sleep,
}

impl Scheduler {
    /// Takes a step, unless there is none to take.
    pub(super) fn place_next(&mut self) -> bool {
        let lanes = || self.queues[self.queues.root].lanes.keys();
        let own_first =
            lanes().filter(|lane| !lane.borrows()).chain(lanes().filter(|l| l.borrows()));
        let turn = { own_first }.find_map(|lane| self.next_turn(lane));
        turn.map(|turn| self.take_turn(&turn)).is_some()
    }

    fn next_turn(&self, lane: Lane) -> Option<Turn> {
        let root = &self.queues[self.queues.root];
        let mut offer = self.queue_wants(root, lane);
        if offer.is_empty() {
            return None;
        }
        let partition = &self.cluster.partitions[lane.partition()];
        offer.keep_only(partition.supply.offer());
        if partition.is_reserving_paused {
            offer.drop_reservations();
        }
        Descent::new(self, lane).turn_in(root, offer)
    }

    fn take_turn(&mut self, turn: &Turn) {
        let &Turn { request: slot, lane, .. } = turn;
        let request = &self.requests[slot];
        let application = &self.applications[request.application];
        if self.check_user_limit(application.user, lane).is_err() {
            return self.cap_user(application.user, lane);
        }
        let (outcome, size) = (self.find_outcome(turn), self.shapes.size(request.shape));
        if let Outcome::Grant(_) | Outcome::Reserve(_) = outcome
            && let Err(limit) =
                self.check_queue_maximums(application.queue, lane, size, Account::held)
            && let Limit::QueueMaximum { queue, .. } = *limit
        {
            return self.stall_queue(queue, lane);
        }
        let partition = &mut self.cluster.partitions[lane.partition()];
        match outcome {
            Outcome::Grant(node) => self.grant(slot, node),
            Outcome::Reserve(node) => drop(self.claim(slot, node, false)),
            Outcome::NotOnOffer(want) => partition.supply.note_failure(want, *size),
            Outcome::NobodyStarved => partition.is_reserving_paused = true,
            Outcome::Sleep => self.put_to_sleep(slot, lane),
        }
    }

    fn find_outcome(&self, turn: &Turn) -> Outcome {
        let request = &self.requests[turn.request];
        let partition = &self.cluster.partitions[turn.lane.partition()];
        let (take, reserve) = (Want::Take(request.shape), Want::Reserve(request.shape));
        let size = *self.shapes.size(request.shape);

        if partition.supply.offer().contains(take) {
            let offered = turn.node.filter(|&node| self.is_indifferent_to(request, node));
            if let Some(node) =
                offered.or_else(|| self.node_to_take(request, turn.lane.partition()))
            {
                return Outcome::Grant(node);
            }
            // Growth may be too slight for the supply to know of all the nodes with room for it.
            let is_whole = matches!(request.purpose, Purpose::Containers(_));
            if is_whole && partition.supply.nodes_with_room(size).next().is_none() {
                return Outcome::NotOnOffer(take);
            }
        }
        if turn.wants.contains(reserve) {
            if partition.supply.nodes_to_reserve(size).next().is_none() {
                return Outcome::NotOnOffer(reserve);
            }
            if !self.may_reserve(request) {
                return Outcome::NobodyStarved;
            }
            if let Some(node) = self.node_to_reserve(request) {
                return Outcome::Reserve(node);
            }
        }
        Outcome::Sleep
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
        if node.is_open() {
            self.cluster.partitions[node.partition].is_reserving_paused = false;
            self.wake_sleepers_for(key);
        }
    }

    pub(super) fn note_freed(&mut self, node: NodeKey) {
        self.shrink_if_draining(node);
        self.agenda.freed.push(node);
        self.agenda.changed = true;
    }
}
