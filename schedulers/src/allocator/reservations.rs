//! Reservations on nodes, which let room gather for a container that small ones would always
//! overtake.
//!
//! A reservation has had its turn and is charged to its queue, so it is served before anyone in
//! line.

use rustc_hash::FxHashSet;

use super::Round;
use crate::state::{
    Action, NodeKey, PartitionKey, Plan, Purpose, Request, Reservation, ReservationKey, Room,
    Shape, Want,
};
use crate::{limits, node_choice, work};

/// For each shape: see [`Round::serve_reservations_elsewhere`].
const FAILED_MOVES_ALLOWED: usize = 4;

impl Round<'_> {
    pub(super) fn serve_reservations_on(&mut self, node: NodeKey) {
        while let Some(&key) = self.state.cluster.nodes[node].reservations.first() {
            let reservation = &self.state.reservations[key];
            let size = self.state.shapes.size(self.state.requests[reservation.request].shape);
            if !size.fits_in(&self.state.cluster.nodes[node].free()) {
                return;
            }
            let evicts = reservation.evicts;
            if !self.redeem(key, node) {
                if evicts {
                    // Its victims still fill a queue above it.
                    return;
                }
                self.state.cancel_reservation(key);
            }
        }
    }

    /// Moves reservations to the open nodes that have room for them, the oldest of each shape
    /// first.
    ///
    /// Reservations that cannot use the room would be looked at after every release. So this gives
    /// up after a few, and the rest are tried only if nobody in line takes the room either.
    pub(super) fn serve_reservations_elsewhere(&mut self, partition: PartitionKey) {
        if !self.move_reservations(partition, FAILED_MOVES_ALLOWED) {
            self.state.agenda.move_reservations_later(partition);
        }
    }

    /// Tries all reservations of a partition in which some were left out, and says whether there
    /// was one.
    pub(super) fn move_more_reservations(&mut self) -> bool {
        let Some(partition) = self.state.agenda.pop_reservations_to_move() else { return false };
        if self.state.cluster.partitions.contains(partition) {
            self.move_reservations(partition, usize::MAX);
        }
        true
    }

    /// Returns whether every reservation for which there is room has been tried.
    fn move_reservations(&mut self, key: PartitionKey, failures_allowed: usize) -> bool {
        let partition = &self.state.cluster.partitions[key];
        let on_offer = |&shape: &Shape| partition.supply.offer().contains(Want::Take(shape));
        let shapes: Vec<Shape> = partition.reservations.keys().copied().filter(on_offer).collect();
        let mut is_complete = true;
        for shape in shapes {
            let mut next_seniority = 0;
            let mut failed = FxHashSet::default();
            while let partition = &self.state.cluster.partitions[key]
                && partition.supply.offer().contains(Want::Take(shape))
                && let Some(of_shape) = partition.reservations.get(&shape)
                && let Some((&seniority, &reservation)) = of_shape.range(next_seniority..).next()
            {
                work::count(1);
                next_seniority = seniority + 1;
                let Reservation { request, evicts, .. } = self.state.reservations[reservation];
                if failed.len() >= failures_allowed {
                    is_complete = false;
                    break;
                }
                if !failed.contains(&(request, evicts)) && !self.move_reservation(reservation) {
                    failed.insert((request, evicts));
                }
            }
        }
        is_complete
    }

    fn move_reservation(&mut self, key: ReservationKey) -> bool {
        let reservation = &self.state.reservations[key];
        let Request { partition, shape, purpose, .. } = self.state.requests[reservation.request];
        if (reservation.evicts || self.state.plan.reservations.keep_looking)
            && self.is_allowed(reservation)
            && let Some(node) = self.choose_node(reservation.request, partition)
        {
            return self.redeem(key, node);
        }
        // Growth may be too slight for the supply to know of all the nodes with room for it.
        let is_whole = matches!(purpose, Purpose::Containers(_));
        if is_whole && !node_choice::is_on_offer(self.state, shape, partition, Room::Free) {
            self.state.note_not_on_offer(partition, Want::Take(shape));
        }
        false
    }

    /// A queue's maximum may have shrunk since the reservation was made.
    fn is_allowed(&self, reservation: &Reservation) -> bool {
        let request = &self.state.requests[reservation.request];
        let leaf = self.state.applications[request.application].queue;
        let lane = request.partition.own_lane();
        let size = self.state.shapes.size(request.shape);
        limits::check_queue_maximums(self.state, leaf, lane, size, |account| account.used).is_ok()
    }

    /// Grants a reservation's container on `node`, and says whether that was allowed.
    fn redeem(&mut self, reservation: ReservationKey, node: NodeKey) -> bool {
        let plan = Plan::single(
            self.state.reservations[reservation].request,
            node,
            Action::Redeem(reservation),
        );
        self.state.commit(&plan, self.decisions).is_ok()
    }
}
