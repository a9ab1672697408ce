//! Keeps the lower tier's room up to date, and follows the evictions from it.
//!
//! Every guaranteed grant and release changes that room. Following each at once would double its
//! cost, also at a site that has no tiers. So a change only marks its node, and the marked nodes
//! are updated together just before the lower tier is next served. At a site that has never used
//! the lower tier, that time never comes.

use smallvec::SmallVec;
use spinnery_records::{ContainerId, LowerTierSupport, NodeId, Resources, Timestamp};

use super::nodes::MAX_CAPACITY;
use crate::state::{AppKey, Container, ContainerTier, NodeKey, PartitionKey, State, Timer};
use crate::work;

const LOWER: ContainerTier = ContainerTier::Lower;
/// The queues' shares of the lower tier follow its size once that has moved by one part in this
/// many.
const DRIFT_DIVISOR: u64 = 20;
/// The work that is counted for moving one node in the indexes of room.
const WORK_PER_NODE: usize = 2;

impl State {
    pub fn start_using_lower_tier(&mut self) {
        if !std::mem::replace(&mut self.records.uses_lower_tier, true) {
            self.pending_work[LOWER].stale_limits.insert(self.records.queues.root);
            self.pending_work[LOWER].changed = true;
        }
    }

    pub fn set_lower_tier_support(&mut self, id: &NodeId, support: LowerTierSupport) {
        if let Some(node) = self.records.cluster.node(id)
            && self.records.cluster.nodes[node].lower_tier_support != support
        {
            self.cancel_reservations_in(node, LOWER);
            self.records.cluster.set_lower_tier_support(node, support);
            self.note_freed(node, LOWER);
        }
    }

    pub fn set_node_slack(&mut self, id: &NodeId, slack: Resources) {
        let slack = slack.map(|amount| amount.min(MAX_CAPACITY));
        if let Some(node) = self.records.cluster.node(id)
            && self.records.cluster.nodes[node].reported_slack != slack
        {
            self.records.cluster.set_slack(node, slack);
            self.review_if_overcommitted(node);
        }
    }

    /// Whether [`State::update_lower_tier_room`] has anything to do.
    pub fn is_lower_tier_room_stale(&self) -> bool {
        self.uses_lower_tier && !self.cluster.stale_in_lower_tier.is_empty()
    }

    /// Gives the lower tier what guaranteed containers now leave on the nodes that have changed.
    /// Nothing may be placed in that tier until this has been done.
    pub fn update_lower_tier_room(&mut self) {
        let mut resized = SmallVec::<[PartitionKey; 4]>::new();
        while let Some((key, before)) = self.records.cluster.update_next_lower_tier_room() {
            work::count(WORK_PER_NODE);
            let node = &self.records.cluster.nodes[key];
            let partition = node.partition_in(LOWER);
            let capacity = node.lower.capacity;
            if !capacity.fits_in(&before) {
                self.note_freed(key, LOWER);
            }
            if !before.fits_in(&capacity) {
                self.cancel_unattainable_reservations(key);
            }
            if !resized.contains(&partition) {
                resized.push(partition);
            }
        }
        resized.into_iter().for_each(|partition| self.watch_lower_tier_size(partition));
    }

    /// Cancels the reservations that would not fit on a node even if its lower tier were empty.
    fn cancel_unattainable_reservations(&mut self, node: NodeKey) {
        let load = &self.records.cluster.nodes[node].lower;
        let mut unattainable = load.reservations.clone();
        unattainable.retain(|&reservation| {
            let request = &self.records.requests[self.records.reservations[reservation].request];
            !self.records.shapes.size(request.shape).fits_in(&load.capacity)
        });
        unattainable.into_iter().for_each(|reservation| self.cancel_reservation(reservation));
    }

    /// Schedules the update of the queues' shares if a partition's size has moved far enough.
    ///
    /// No maximum depends on that size, but only the ranks and preemption. So it is followed at
    /// most once in a heartbeat interval, unless it has doubled, as when the first nodes register.
    pub(super) fn watch_lower_tier_size(&mut self, key: PartitionKey) {
        let partition = &self.records.cluster.partitions[key];
        let size = partition.lower_tier_room.size();
        let drift = size.zip_with(partition.capacity, u64::abs_diff);
        if !size.fits_in(&partition.capacity.times(2)) {
            self.pending_work[LOWER].update_limits_by(self.records.now);
        } else if !drift.fits_in(&partition.capacity.map(|amount| amount / DRIFT_DIVISOR)) {
            let due = self.time() + self.records.plan.heartbeat_interval;
            self.pending_work[LOWER].update_limits_by(due);
        }
    }

    /// Gives each of the lower tier's partitions its present size as its capacity, and returns
    /// those whose capacity that has changed.
    pub(super) fn adopt_lower_tier_sizes(&mut self) -> Vec<PartitionKey> {
        let partitions = &mut self.records.cluster.partitions;
        let mut pooled = Resources::ZERO;
        let mut resized = Vec::new();
        for key in partitions.keys_in(LOWER) {
            let partition = &mut partitions[key];
            let size = partition.lower_tier_room.size();
            if std::mem::replace(&mut partition.capacity, size) != size {
                resized.push(key);
            }
            if partition.is_shared {
                pooled += partition.capacity;
            }
        }
        partitions[PartitionKey::POOL.in_tier(LOWER)].capacity = pooled;
        resized
    }

    /// Counts a lower-tier container that is about to be released as evicted by its node, which
    /// may make its application back off that node.
    pub fn count_eviction(&mut self, id: ContainerId) {
        let Some(key) = self.container_key(id) else { return };
        let container = &self.records.containers[key];
        let Container { application: app, node, size, granted_at, .. } = *container;
        if !container.tier().is_lower() {
            return;
        }
        let now = self.time();
        let age = now.0.saturating_sub(granted_at.0);
        self.count(app, |counts| {
            counts.evicted += 1;
            counts.evicted_resources += size;
            counts.evicted_millis += size.times(age);
        });

        let node = &mut self.records.cluster.nodes[node];
        node.evicted += 1;
        let room = &self.records.cluster.partitions[node.partition_in(LOWER)].lower_tier_room;
        let node_count = room.nodes_with(self.records.containers[key].class.needed_support());
        let expires_at = now + self.records.plan.eviction_backoff;
        let evictions = self.records.applications[app].evictions.get_or_insert_default();
        if evictions.record(&node.id, node_count, now, expires_at) {
            let next_expiry = evictions.next_expiry();
            self.schedule_backoff_review(app, next_expiry);
            self.follow_exclusions(app, LOWER);
        }
    }

    /// Ends those of an application's back-offs whose time is over.
    pub fn review_backoff(&mut self, app: AppKey) {
        let Some(evictions) = &mut self.records.applications[app].evictions else { return };
        let has_ended = evictions.expire(self.records.now);
        let next_expiry = evictions.next_expiry();
        self.schedule_backoff_review(app, next_expiry);
        if has_ended {
            self.follow_exclusions(app, LOWER);
        }
    }

    /// Replaces the time of the next [`State::review_backoff`].
    pub(super) fn schedule_backoff_review(&mut self, app: AppKey, at: Option<Timestamp>) {
        let Some(evictions) = &mut self.records.applications[app].evictions else { return };
        if let Some(earlier) = std::mem::replace(&mut evictions.review_at, at) {
            self.pending_work.timers.remove(&(earlier, Timer::EndBackoff(app)));
        }
        self.pending_work.timers.extend(at.map(|at| (at, Timer::EndBackoff(app))));
    }
}
