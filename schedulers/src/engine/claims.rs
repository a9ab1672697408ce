//! Claims on nodes, which let room gather for a container that small ones would always overtake.
//!
//! A claim has had its turn and is charged to its queue, so it is served before anyone in line.

use crate::Scheduler;
use crate::books::{Account, AppKey, Claim, ClaimKey, NodeKey, PartitionKey, RequestSlot, Want};

impl Scheduler {
    pub(crate) fn claim(&mut self, slot: RequestSlot, node: NodeKey, evicts: bool) -> ClaimKey {
        let seniority = self.next_seniority();
        let key = self.claims.insert(Claim { request: slot, node, seniority, evicts });
        self.cluster.edit_load(node, |node| node.claims.push(key));
        let request = &mut self.requests[slot];
        request.claims.push(key);
        let (app, partition, size) = (request.application, request.partition, request.size);
        let of_shape = self.cluster.partitions[partition].claims.entry(request.shape).or_default();
        of_shape.insert(seniority, key);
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
        let by_shape = &mut self.cluster.partitions[partition].claims;
        if by_shape
            .get_mut(&request.shape)
            .is_some_and(|all| all.remove(&seniority).is_some() && all.is_empty())
        {
            by_shape.remove(&request.shape);
        }
        self.applications[app].claims -= 1;
        self.refund(app, partition, &Account::reserved(size));
        slot
    }

    pub(super) fn cancel_claims_on(&mut self, node: NodeKey) {
        while let Some(&claim) = self.cluster.nodes[node].claims.last() {
            self.cancel_claim(claim);
        }
    }

    /// Cancels the claims of an application that `is_stale` picks.
    pub(super) fn cancel_claims_of(
        &mut self,
        app: AppKey,
        is_stale: impl Fn(&Self, &Claim) -> bool,
    ) {
        let application = &self.applications[app];
        if application.claims > 0 {
            let claims =
                application.requests.values().flat_map(|&slot| &self.requests[slot].claims);
            let stale: Vec<ClaimKey> =
                claims.copied().filter(|&c| is_stale(self, &self.claims[c])).collect();
            stale.into_iter().for_each(|claim| self.cancel_claim(claim));
        }
    }

    /// Whether a claim is on a node that its request may no longer use.
    pub(super) fn is_misplaced(&self, claim: &Claim) -> bool {
        self.closeness(&self.requests[claim.request], &self.cluster.nodes[claim.node]).is_none()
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

    /// Moves claims to the open nodes that have room for them.
    pub(super) fn serve_claims_elsewhere(&mut self, key: PartitionKey) {
        let partition = &self.cluster.partitions[key];
        let shapes = partition.claims.keys().copied();
        let shapes: Vec<_> =
            shapes.filter(|&shape| partition.supply.offer().contains(Want::Take(shape))).collect();
        for shape in shapes {
            let mut next_seniority = 0;
            while let partition = &self.cluster.partitions[key]
                && let Some(of_shape) = partition.claims.get(&shape)
                && let Some((_, &claim_key)) = of_shape.range(next_seniority..).next()
                && partition.supply.nodes_with_room(*self.shapes.size(shape)).next().is_some()
            {
                let claim = &self.claims[claim_key];
                next_seniority = claim.seniority + 1;
                if (claim.evicts || self.plan.reservations.keep_looking)
                    && self.is_allowed(claim)
                    && let Some(node) = self.node_to_take(&self.requests[claim.request], key)
                {
                    self.redeem(claim_key, node);
                }
            }
        }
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
