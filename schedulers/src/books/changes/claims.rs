//! Makes and cancels claims on nodes. A claim is charged to its application like a container.

use crate::books::{Account, AppKey, Claim, ClaimKey, NodeKey, PartitionKey, RequestSlot, State};
use crate::work;

impl State {
    pub(super) fn add_claim(&mut self, slot: RequestSlot, node: NodeKey, evicts: bool) {
        let seniority = self.next_seniority();
        let key = self.records.claims.insert(Claim { request: slot, node, seniority, evicts });
        self.records.cluster.edit_load(node, |node| node.claims.push(key));
        let request = &mut self.records.requests[slot];
        request.claims.push(key);
        let (app, partition, size) = (request.application, request.partition, request.size);
        self.records.cluster.partitions[partition].add_claim(request.shape, seniority, key);
        self.records.applications[app].claims += 1;
        self.charge(app, partition, &Account::reserved(size));
        self.mark_request(slot);
        if evicts {
            // There may be room already, which only other claims kept from it.
            self.note_freed(node);
        }
    }

    pub fn cancel_claim(&mut self, key: ClaimKey) {
        let Claim { request: slot, node, seniority, evicts } = self.records.claims.remove(key);
        if evicts {
            self.agenda.ended_evictions.push(key);
        }
        self.records.cluster.edit_load(node, |node| node.claims.retain(|&claim| claim != key));
        self.note_freed(node);
        let request = &mut self.records.requests[slot];
        work::count(request.claims.len() / 256);
        request.claims.retain(|&claim| claim != key);
        let (app, partition, size) = (request.application, request.partition, request.size);
        self.records.cluster.partitions[partition].remove_claim(request.shape, seniority);
        self.records.applications[app].claims -= 1;
        self.refund(app, partition, &Account::reserved(size));
        self.mark_request(slot);
    }

    pub(super) fn cancel_claims_on(&mut self, node: NodeKey) {
        while let Some(&claim) = self.records.cluster.nodes[node].claims.last() {
            self.cancel_claim(claim);
        }
    }

    pub(super) fn cancel_claims_of(&mut self, app: AppKey) {
        if self.records.applications[app].claims == 0 {
            return;
        }
        for slot in self.requests_of(app) {
            for claim in self.records.requests[slot].claims.clone() {
                self.cancel_claim(claim);
            }
        }
    }

    /// Cancels a request's claims on nodes that it may no longer use.
    pub(super) fn cancel_misplaced_claims(&mut self, slot: RequestSlot) {
        let request = &self.records.requests[slot];
        work::count(request.claims.len());
        let is_misplaced = |&claim: &ClaimKey| {
            self.closeness(request, &self.records.cluster.nodes[self.records.claims[claim].node])
                .is_none()
        };
        let misplaced: Vec<ClaimKey> =
            request.claims.iter().copied().filter(is_misplaced).collect();
        misplaced.into_iter().for_each(|claim| self.cancel_claim(claim));
    }

    /// Lets nobody reserve in a partition, until it gains room or demand or is resumed.
    pub fn pause_reserving(&mut self, partition: PartitionKey) {
        self.records.cluster.partitions[partition].is_reserving_paused = true;
    }

    pub fn resume_reserving(&mut self, partition: PartitionKey) {
        self.records.cluster.partitions[partition].is_reserving_paused = false;
    }
}
