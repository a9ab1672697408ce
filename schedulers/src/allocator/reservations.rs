//! Fulfils reservations, which let room gather on a node for a container that small ones would
//! always overtake.
//!
//! A reservation's request has been chosen already and its queue is charged for it, so it is served
//! before any request in the index.

use rustc_hash::FxHashSet;

use super::PlacementPass;
use crate::state::{
    Action, NodeKey, PartitionKey, PlacementPlan, Request, Reservation, ReservationKey, RoomKind,
    Shape, ShapeAction,
};
use crate::{limits, node_choice, work};

/// How many requests of one shape may fail to move before
/// [`PlacementPass::serve_reservations_elsewhere`] gives up.
const FAILED_MOVES_ALLOWED: usize = 4;

impl PlacementPass<'_> {
    pub(super) fn serve_reservations_on(&mut self, node: NodeKey) {
        while let Some(&key) = self.state.cluster.nodes[node].load(self.tier).reservations.first() {
            let reservation = &self.state.reservations[key];
            let size = self.state.shapes.size(self.state.requests[reservation.request].shape);
            if !size.fits_in(&self.state.cluster.nodes[node].load(self.tier).free()) {
                return;
            }
            let evicts = reservation.evicts;
            if !self.fulfill(key, node) {
                if evicts {
                    // The reservation's victims still fill a queue above it, so it has to wait.
                    return;
                }
                self.state.cancel_reservation(key);
            }
        }
    }

    /// Moves reservations to the open nodes that have room for them, the oldest of each shape
    /// first.
    ///
    /// Reservations that cannot use the room would be tried after every release. So this gives up
    /// after a few, and the rest are tried only if no request in the index takes the room either.
    pub(super) fn serve_reservations_elsewhere(&mut self, partition: PartitionKey) {
        if !self.move_reservations(partition, FAILED_MOVES_ALLOWED) {
            self.state.pending_work[self.tier].move_reservations_later(partition);
        }
    }

    /// Tries all reservations of a partition in which some were left out, and says whether there
    /// was one.
    pub(super) fn move_more_reservations(&mut self) -> bool {
        let Some(partition) = self.state.pending_work[self.tier].pop_reservations_to_move() else {
            return false;
        };
        if self.state.cluster.partitions.contains(partition) {
            self.move_reservations(partition, usize::MAX);
        }
        true
    }

    /// Moves a partition's reservations to nodes with room. Returns whether every reservation for
    /// which there is room has been tried.
    fn move_reservations(&mut self, key: PartitionKey, failures_allowed: usize) -> bool {
        let partition = &self.state.cluster.partitions[key];
        let only_possible = |&shape: &Shape| {
            partition.available_nodes.possible_actions().contains(ShapeAction::Grant(shape))
        };
        let shapes: Vec<Shape> =
            partition.reservations.keys().copied().filter(only_possible).collect();
        let mut is_complete = true;
        for shape in shapes {
            let mut next_creation_order = 0;
            let mut failed = FxHashSet::default();
            while let partition = &self.state.cluster.partitions[key]
                && partition.available_nodes.possible_actions().contains(ShapeAction::Grant(shape))
                && let Some(of_shape) = partition.reservations.get(&shape)
                && let Some((&creation_order, &reservation)) =
                    of_shape.range(next_creation_order..).next()
            {
                work::count(1);
                next_creation_order = creation_order + 1;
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
        let Request { partition, shape, scheduler_key, .. } =
            self.state.requests[reservation.request];
        if (reservation.evicts || self.state.plan.reservations.keep_looking)
            && self.is_allowed(reservation)
            && let Some(node) = self.choose_node(reservation.request, partition)
        {
            return self.fulfill(key, node);
        }
        // A container's growth may be small enough to fit on a node that `AvailableNodes` leaves
        // out, so its failure says nothing about the shape.
        if scheduler_key.is_for_new_containers()
            && !node_choice::has_fitting_node(self.state, shape, partition, RoomKind::Free)
        {
            self.state.note_no_node_fits(partition, ShapeAction::Grant(shape));
        }
        false
    }

    /// Whether the queues' maximums still allow a reservation. One may have shrunk since it was
    /// created.
    fn is_allowed(&self, reservation: &Reservation) -> bool {
        let request = &self.state.requests[reservation.request];
        let leaf = self.state.applications[request.application].queue;
        let scope = request.partition.own_scope();
        let size = self.state.shapes.size(request.shape);
        limits::check_queue_maximums(self.state, leaf, scope, size, |account| account.used).is_ok()
    }

    /// Grants a reservation's container on `node`, and says whether that was allowed.
    fn fulfill(&mut self, reservation: ReservationKey, node: NodeKey) -> bool {
        let plan = PlacementPlan::single(
            self.state.reservations[reservation].request,
            node,
            Action::Fulfill(reservation),
        );
        self.state.commit(&plan, self.decisions).is_ok()
    }
}
