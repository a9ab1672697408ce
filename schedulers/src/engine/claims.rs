//! Claims on nodes, which let room gather for a container that small ones would always overtake.
//!
//! A claim has had its turn and is charged to its queue, so it is served before anyone in line.

use rustc_hash::FxHashSet;

use crate::books::{
    Account, AppKey, Claim, ClaimKey, NodeKey, PartitionKey, Purpose, Request, RequestSlot, Shape,
    Want,
};
use crate::node_choice::Room;
use crate::{Scheduler, work};

/// For each shape: see [`Scheduler::serve_claims_elsewhere`].
const FAILED_MOVES_ALLOWED: usize = 4;

impl Scheduler {
    pub(crate) fn claim(&mut self, slot: RequestSlot, node: NodeKey, evicts: bool) -> ClaimKey {
        let seniority = self.next_seniority();
        let key = self.claims.insert(Claim { request: slot, node, seniority, evicts });
        self.cluster.edit_load(node, |node| node.claims.push(key));
        let request = &mut self.requests[slot];
        request.claims.push(key);
        let (app, partition, size) = (request.application, request.partition, request.size);
        self.cluster.partitions[partition].add_claim(request.shape, seniority, key);
        self.applications[app].claims += 1;
        self.charge(app, partition, &Account::reserved(size));
        self.refile_request(slot);
        self.refile(app);
        if evicts {
            // There may be room already, which only other claims kept from it.
            self.note_freed(node);
        }
        key
    }

    pub(crate) fn cancel_claim(&mut self, key: ClaimKey) {
        let slot = self.drop_claim(key);
        self.refile_request(slot);
        self.refile(self.requests[slot].application);
    }

    /// Ends a claim without refiling its request.
    pub(super) fn drop_claim(&mut self, key: ClaimKey) -> RequestSlot {
        let Claim { request: slot, node, seniority, .. } = self.claims.remove(key);
        self.cluster.edit_load(node, |node| node.claims.retain(|&claim| claim != key));
        self.note_freed(node);
        let request = &mut self.requests[slot];
        request.claims.retain(|&claim| claim != key);
        let (app, partition, size) = (request.application, request.partition, request.size);
        self.cluster.partitions[partition].remove_claim(request.shape, seniority);
        self.applications[app].claims -= 1;
        self.refund(app, partition, &Account::reserved(size));
        slot
    }

    pub(super) fn cancel_claims_on(&mut self, node: NodeKey) {
        while let Some(&claim) = self.cluster.nodes[node].claims.last() {
            self.cancel_claim(claim);
        }
    }

    pub(super) fn cancel_claims_of(&mut self, app: AppKey) {
        if self.applications[app].claims == 0 {
            return;
        }
        for slot in self.requests_of(app) {
            for claim in self.requests[slot].claims.clone() {
                self.cancel_claim(claim);
            }
        }
    }

    /// Cancels a request's claims on nodes that it may no longer use.
    pub(super) fn cancel_misplaced_claims(&mut self, slot: RequestSlot) {
        let request = &self.requests[slot];
        work::count(request.claims.len());
        let is_misplaced = |&claim: &ClaimKey| {
            self.closeness(request, &self.cluster.nodes[self.claims[claim].node]).is_none()
        };
        let misplaced: Vec<ClaimKey> =
            request.claims.iter().copied().filter(is_misplaced).collect();
        misplaced.into_iter().for_each(|claim| self.cancel_claim(claim));
    }

    pub(super) fn serve_claims_on(&mut self, node: NodeKey) {
        while let Some(&key) = self.cluster.nodes[node].claims.first() {
            let claim = &self.claims[key];
            let size = self.shapes.size(self.requests[claim.request].shape);
            if !size.fits_in(&self.cluster.nodes[node].free()) {
                return;
            }
            match (self.is_allowed(claim), claim.evicts) {
                (true, _) => self.redeem(key, node),
                // Its victims still fill a queue above it.
                (false, true) => return,
                (false, false) => self.cancel_claim(key),
            }
        }
    }

    /// Moves claims to the open nodes that have room for them, the oldest of each shape first.
    ///
    /// Claims that cannot use the room would be looked at after every release. So this gives up
    /// after a few, and the rest are tried only if nobody in line takes the room either.
    pub(super) fn serve_claims_elsewhere(&mut self, partition: PartitionKey) {
        if !self.move_claims(partition, FAILED_MOVES_ALLOWED) {
            self.agenda.claims_to_move.insert(partition);
        }
    }

    /// Tries all claims of a partition in which some were left out, and says whether there was one.
    pub(super) fn move_more_claims(&mut self) -> bool {
        let Some(partition) = self.agenda.claims_to_move.pop_first() else { return false };
        if self.cluster.partitions.contains(partition) {
            self.move_claims(partition, usize::MAX);
        }
        true
    }

    /// Returns whether every claim for which there is room has been tried.
    fn move_claims(&mut self, key: PartitionKey, failures_allowed: usize) -> bool {
        let partition = &self.cluster.partitions[key];
        let on_offer = |&shape: &Shape| partition.supply.offer().contains(Want::Take(shape));
        let shapes: Vec<Shape> = partition.claims.keys().copied().filter(on_offer).collect();
        let mut is_complete = true;
        for shape in shapes {
            let mut next_seniority = 0;
            let mut failed = FxHashSet::default();
            while let partition = &self.cluster.partitions[key]
                && partition.supply.offer().contains(Want::Take(shape))
                && let Some(of_shape) = partition.claims.get(&shape)
                && let Some((&seniority, &claim)) = of_shape.range(next_seniority..).next()
            {
                work::count(1);
                next_seniority = seniority + 1;
                let Claim { request, evicts, .. } = self.claims[claim];
                if failed.len() >= failures_allowed {
                    is_complete = false;
                    break;
                }
                if !failed.contains(&(request, evicts)) && !self.move_claim(claim) {
                    failed.insert((request, evicts));
                }
            }
        }
        is_complete
    }

    fn move_claim(&mut self, key: ClaimKey) -> bool {
        let claim = &self.claims[key];
        let Request { partition, shape, purpose, .. } = self.requests[claim.request];
        if (claim.evicts || self.plan.reservations.keep_looking)
            && self.is_allowed(claim)
            && let Some(node) = self.choose_node(claim.request, partition)
        {
            self.redeem(key, node);
            return true;
        }
        // Growth may be too slight for the supply to know of all the nodes with room for it.
        let is_whole = matches!(purpose, Purpose::Containers(_));
        if is_whole && !self.is_on_offer(shape, partition, Room::Free) {
            let filter = self.shapes.filter(shape).clone();
            self.cluster.partitions[partition].supply.note_failure(Want::Take(shape), filter);
        }
        false
    }

    /// A queue's maximum may have shrunk since the claim was made.
    fn is_allowed(&self, claim: &Claim) -> bool {
        let request = &self.requests[claim.request];
        let (leaf, lane) =
            (self.applications[request.application].queue, request.partition.own_lane());
        let size = self.shapes.size(request.shape);
        self.check_queue_maximums(leaf, lane, size, |account| account.used).is_ok()
    }

    fn redeem(&mut self, claim: ClaimKey, node: NodeKey) {
        let request = self.drop_claim(claim);
        self.grant(request, node);
    }
}
