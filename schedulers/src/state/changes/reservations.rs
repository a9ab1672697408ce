//! Creates and cancels reservations on nodes. A reservation is charged to its application like a
//! container.

use crate::state::{
    Account, AppKey, ByTier, ContainerTier, NodeKey, PartitionKey, RequestSlot, Reservation,
    ReservationKey, State,
};
use crate::work;

impl State {
    pub(super) fn add_reservation(&mut self, slot: RequestSlot, node: NodeKey, evicts: bool) {
        let creation_order = self.next_creation_order();
        let key = self.records.reservations.insert(Reservation {
            request: slot,
            node,
            creation_order,
            evicts,
        });
        let tier = self.records.requests[slot].tier();
        self.records.cluster.edit_load(node, tier, |load| load.reservations.push(key));
        let request = &mut self.records.requests[slot];
        request.reservations.push(key);
        let app = request.application;
        let partition = request.partition;
        let size = request.size;
        self.records.cluster.partitions[partition].add_reservation(
            request.shape,
            creation_order,
            key,
        );
        self.records.applications[app].reservations[tier] += 1;
        self.charge(app, partition, &Account::reserved(size));
        self.mark_request(slot);
        if evicts {
            // There may be room already, which only other reservations kept from it.
            self.note_freed(node, tier);
        }
    }

    /// Offers a reservation's node to it again. A queue's maximum may have kept it from that room,
    /// and the queue may since have released containers on other nodes.
    pub fn retry_reservation(&mut self, key: ReservationKey) {
        let Reservation { request, node, .. } = self.records.reservations[key];
        let tier = self.records.requests[request].tier();
        self.pending_work[tier].freed.insert(node);
        self.pending_work[tier].changed = true;
    }

    pub fn cancel_reservation(&mut self, key: ReservationKey) {
        let Reservation { request: slot, node, creation_order, evicts } =
            self.records.reservations.remove(key);
        let tier = self.records.requests[slot].tier();
        if evicts {
            self.pending_work[tier].ended_evictions.push(key);
        }
        self.records.cluster.edit_load(node, tier, |load| {
            load.reservations.retain(|&reservation| reservation != key)
        });
        self.note_freed(node, tier);
        let request = &mut self.records.requests[slot];
        work::count(request.reservations.len() / 256);
        request.reservations.retain(|&reservation| reservation != key);
        let app = request.application;
        let partition = request.partition;
        let size = request.size;
        self.records.cluster.partitions[partition]
            .remove_reservation(request.shape, creation_order);
        self.records.applications[app].reservations[tier] -= 1;
        self.refund(app, partition, &Account::reserved(size));
        self.mark_request(slot);
    }

    pub(super) fn cancel_reservations_on(&mut self, node: NodeKey) {
        ContainerTier::BOTH.into_iter().for_each(|tier| self.cancel_reservations_in(node, tier));
    }

    pub(super) fn cancel_reservations_in(&mut self, node: NodeKey, tier: ContainerTier) {
        while let Some(&reservation) =
            self.records.cluster.nodes[node].load(tier).reservations.last()
        {
            self.cancel_reservation(reservation);
        }
    }

    pub(super) fn cancel_reservations_of(&mut self, app: AppKey) {
        if self.records.applications[app].reservations == ByTier::default() {
            return;
        }
        for slot in self.all_requests_of(app) {
            for reservation in self.records.requests[slot].reservations.clone() {
                self.cancel_reservation(reservation);
            }
        }
    }

    /// Cancels a request's reservations on nodes that it may no longer use.
    pub(super) fn cancel_misplaced_reservations(&mut self, slot: RequestSlot) {
        let request = &self.records.requests[slot];
        work::count(request.reservations.len());
        let is_misplaced = |&reservation: &ReservationKey| {
            self.locality(
                request,
                &self.records.cluster.nodes[self.records.reservations[reservation].node],
            )
            .is_none()
        };
        let misplaced: Vec<ReservationKey> =
            request.reservations.iter().copied().filter(is_misplaced).collect();
        misplaced.into_iter().for_each(|reservation| self.cancel_reservation(reservation));
    }

    /// Lets nobody reserve in a partition, until it gains room or demand or is resumed.
    pub fn pause_reserving(&mut self, partition: PartitionKey) {
        self.records.cluster.partitions[partition].is_reserving_paused = true;
    }

    pub fn resume_reserving(&mut self, partition: PartitionKey) {
        self.records.cluster.partitions[partition].is_reserving_paused = false;
    }
}
