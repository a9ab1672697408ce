//! What has changed since the index was last brought up to date.
//!
//! Reindexing after each change would walk from the application to the root several times for one
//! grant, and once for each release of a batch. So a change only notes here what it has touched,
//! and the index takes all of it in one pass, just before it is next read.

use smallvec::SmallVec;

use super::{AppKey, PartitionKey, QueueKey, RequestSlot, SchedulerRequestKey, Shape, State};

/// The records whose entries in the index are out of date.
#[derive(Default)]
pub(crate) struct Stale {
    /// The changed requests, some of which may have been closed since. Their applications are stale
    /// too.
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
    pub fn stale(&self) -> &Stale {
        &self.stale
    }

    /// Passes all that is stale to `reindex`, and then clears the marks.
    pub fn drain_stale(&mut self, reindex: impl FnOnce(&State, &Stale)) {
        reindex(self, &self.stale);
        let State { records, stale, .. } = self;
        for slot in stale.requests.drain(..) {
            if records.requests.contains(slot) {
                records.requests[slot].is_stale = false;
            }
        }
        for application in stale.applications.drain(..) {
            records.applications[application.key].stale_at = None;
        }
        for shape in stale.retired_shapes.drain(..) {
            records.shapes.release(shape);
        }
        stale.closed_requests.clear();
        stale.subtrees.clear();
        stale.account_changes = 0;
        stale.has_new_demand = false;
    }

    /// Marks an application and all its requests, after a change to what they are indexed by.
    pub fn mark_requests_of(&mut self, app: AppKey) {
        self.mark_application(app);
        self.requests_of(app).into_iter().for_each(|slot| self.mark_request(slot));
    }

    /// Marks everything, after a change of the plan or of the labels. Sleeping requests wake.
    pub fn mark_all_stale(&mut self) {
        for slot in self.requests.keys() {
            self.stop_sleeping(slot);
            self.mark_request(slot);
        }
        for app in self.applications.keys() {
            self.mark_application(app);
        }
        self.note_cluster_changed();
        self.mark_subtree(self.queues.root);
    }

    /// Marks a queue and all beneath it, whose limits have been worked out anew.
    pub(super) fn mark_subtree(&mut self, top: QueueKey) {
        if self.stale.subtrees.last() != Some(&top) {
            self.stale.subtrees.push(top);
        }
        self.queues
            .downward(top)
            .into_iter()
            .for_each(|queue| self.recount_asking_users_usage(queue));
        self.stale.has_new_demand = true;
        self.pending_work.changed = true;
    }

    pub(super) fn mark_request(&mut self, slot: RequestSlot) {
        let request = &mut self.records.requests[slot];
        let app = request.application;
        if !std::mem::replace(&mut request.is_stale, true) {
            self.stale.requests.push(slot);
        }
        self.mark_application(app);
    }

    pub(super) fn mark_account(&mut self, app: AppKey, partition: PartitionKey) {
        self.stale.account_changes += 1;
        let partitions = &mut self.mark_application(app).partitions;
        if !partitions.contains(&partition) {
            partitions.push(partition);
        }
    }

    pub(super) fn mark_application(&mut self, key: AppKey) -> &mut StaleApplication {
        self.pending_work.changed = true;
        let marked = &mut self.stale.applications;
        let position = *self.records.applications[key].stale_at.get_or_insert_with(|| {
            marked.push(StaleApplication { key, partitions: SmallVec::new() });
            marked.len() - 1
        });
        &mut marked[position]
    }
}
