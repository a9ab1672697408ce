//! What has changed since the index was last brought up to date.
//!
//! Reindexing after each change would walk from the application to the root several times for one
//! grant, and once for each release of a batch. So a change only notes here what it has touched,
//! and the index takes all of it in one pass, just before it is next read.

use smallvec::SmallVec;

use super::{
    AppKey, ContainerTier, PartitionKey, QueueKey, RequestSlot, SchedulerRequestKey, Shape, State,
};

/// The records whose entries in one tier's index are out of date.
#[derive(Default)]
pub(crate) struct Stale {
    /// The changed requests, some of which may have been closed since, and their slots reused in
    /// either tier. Their applications are stale too.
    pub requests: Vec<RequestSlot>,
    pub closed_requests: Vec<ClosedRequest>,
    pub applications: Vec<StaleApplication>,
    /// The queues whose limits have changed, together with those of all beneath them.
    pub subtrees: Vec<QueueKey>,
    /// How often an account has changed.
    pub account_changes: usize,
    /// Whether demand, capacity or weights have changed.
    pub has_new_demand: bool,
    /// The shapes that requests have given up. The index may still show them, so their numbers are
    /// not yet free for other sizes.
    pub(super) retired_shapes: Vec<Shape>,
}

/// A request that no longer exists, with what is needed to find it in the index.
pub(crate) struct ClosedRequest {
    pub slot: RequestSlot,
    pub application: AppKey,
    pub scheduler_key: SchedulerRequestKey,
    pub partition: PartitionKey,
}

/// An application whose entries in the index are out of date.
pub(crate) struct StaleApplication {
    pub key: AppKey,
    /// The partitions in which its account has changed, and with it its user's and its queues'.
    pub partitions: SmallVec<[PartitionKey; 2]>,
}

impl Stale {
    pub fn is_empty(&self) -> bool {
        self.applications.is_empty() && self.subtrees.is_empty()
    }
}

impl State {
    pub fn stale(&self, tier: ContainerTier) -> &Stale {
        &self.stale[tier]
    }

    /// Whether a slot that is listed as stale in a tier still holds a request of that tier.
    pub fn has_request_in(&self, slot: RequestSlot, tier: ContainerTier) -> bool {
        self.requests.contains(slot) && self.requests[slot].tier() == tier
    }

    /// Passes all that is stale in a tier to `reindex`, and then clears the marks.
    pub fn drain_stale(&mut self, tier: ContainerTier, reindex: impl FnOnce(&State, &Stale)) {
        reindex(self, &self.stale[tier]);
        while let Some(slot) = self.stale[tier].requests.pop() {
            if self.has_request_in(slot, tier) {
                self.records.requests[slot].is_stale = false;
            }
        }
        let records = &mut self.records;
        let stale = &mut self.stale[tier];
        for application in stale.applications.drain(..) {
            records.applications[application.key].stale_at[tier] = None;
        }
        for shape in stale.retired_shapes.drain(..) {
            records.shapes.release(shape);
        }
        stale.closed_requests.clear();
        stale.subtrees.clear();
        stale.account_changes = 0;
        stale.has_new_demand = false;
    }

    /// Marks an application and its requests in a tier, after a change to what they are indexed by.
    pub fn mark_requests_of(&mut self, app: AppKey, tier: ContainerTier) {
        self.mark_application(app, tier);
        self.requests_of(app, tier).into_iter().for_each(|slot| self.mark_request(slot));
    }

    /// Marks everything, after a change of the plan or of the labels. Sleeping requests wake.
    pub fn mark_all_stale(&mut self) {
        for slot in self.requests.keys() {
            self.stop_sleeping(slot);
            self.mark_request(slot);
        }
        for app in self.applications.keys() {
            for tier in self.tiers_of(app) {
                self.mark_application(app, tier);
            }
        }
        self.note_cluster_changed();
        self.mark_subtree(self.queues.root, ContainerTier::Guaranteed);
    }

    /// The tiers in whose indexes an application may be.
    pub(super) fn tiers_of(&self, app: AppKey) -> impl Iterator<Item = ContainerTier> + use<> {
        let lower = self.applications[app].has_used_lower_tier().then_some(ContainerTier::Lower);
        [ContainerTier::Guaranteed].into_iter().chain(lower)
    }

    /// Marks a queue and all beneath it, whose limits have been worked out anew.
    pub(super) fn mark_subtree(&mut self, top: QueueKey, tier: ContainerTier) {
        if self.stale[tier].subtrees.last() != Some(&top) {
            self.stale[tier].subtrees.push(top);
        }
        for queue in self.queues.downward(top) {
            self.recount_asking_users_usage(queue, tier);
        }
        self.stale[tier].has_new_demand = true;
        self.pending_work[tier].changed = true;
    }

    pub(super) fn mark_request(&mut self, slot: RequestSlot) {
        let request = &mut self.records.requests[slot];
        let app = request.application;
        let tier = request.tier();
        if !std::mem::replace(&mut request.is_stale, true) {
            self.stale[tier].requests.push(slot);
        }
        self.mark_application(app, tier);
    }

    pub(super) fn mark_account(&mut self, app: AppKey, partition: PartitionKey) {
        self.stale[partition.tier()].account_changes += 1;
        let partitions = &mut self.mark_application(app, partition.tier()).partitions;
        if !partitions.contains(&partition) {
            partitions.push(partition);
        }
    }

    pub(super) fn mark_application(
        &mut self,
        key: AppKey,
        tier: ContainerTier,
    ) -> &mut StaleApplication {
        self.pending_work[tier].changed = true;
        let marked = &mut self.stale[tier].applications;
        let position = *self.records.applications[key].stale_at[tier].get_or_insert_with(|| {
            marked.push(StaleApplication { key, partitions: SmallVec::new() });
            marked.len() - 1
        });
        &mut marked[position]
    }
}
