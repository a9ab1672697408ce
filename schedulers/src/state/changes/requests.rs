//! Opens, changes and closes requests.

use spinnery_records::Resources;

use crate::calculator::only_counted_types;
use crate::state::{
    Account, AppKey, Arrivals, ClosedRequest, ContainerTier, Locality, NodeFilter, PartitionKey,
    Request, RequestSlot, RequestedLocations, RoomVersion, SchedulerRequestKey, Shape, ShapeAction,
    State,
};

impl State {
    pub(super) fn open_request(
        &mut self,
        app: AppKey,
        scheduler_key: SchedulerRequestKey,
        partition: PartitionKey,
        size: Resources,
        count: u32,
        locations: RequestedLocations,
    ) -> RequestSlot {
        let tier = partition.tier();
        if tier.is_lower() {
            self.start_using_lower_tier();
        }
        let shape = self.acquire_shape(app, scheduler_key, partition, size);
        self.records.request_counts[tier] += 1;
        let slot = self.records.requests.insert(Request {
            application: app,
            scheduler_key,
            partition,
            size,
            shape,
            count: 0,
            arrivals: Arrivals::default(),
            locations,
            searched: Default::default(),
            reservations: Vec::new(),
            waiting_since: None,
            asleep_in: Vec::new(),
            wake_at: None,
            is_stale: false,
        });
        self.tracking_asking(app, |application| {
            application.requests[tier].insert(scheduler_key, slot);
        });
        let application = &mut self.records.applications[app];
        if let Err(gap) = application.asked_partitions.binary_search(&partition) {
            application.asked_partitions.insert(gap, partition);
        }
        application.named_locations += self.records.requests[slot].locations.len();
        self.edit_request(slot, |request| request.count = count);
        slot
    }

    fn acquire_shape(
        &mut self,
        app: AppKey,
        scheduler_key: SchedulerRequestKey,
        partition: PartitionKey,
        size: Resources,
    ) -> Shape {
        let tier = partition.tier();
        let filter = NodeFilter {
            size: only_counted_types(self.records.plan.calculator, size),
            exclusions: self.records.applications[app].exclusions_for(scheduler_key, tier),
        };
        let shape = self.records.shapes.acquire(tier, filter);
        let filter = self.records.shapes.filter(shape);
        for key in [partition, PartitionKey::POOL.in_tier(tier)] {
            let asked = &mut self.records.cluster.partitions[key];
            asked.available_nodes.register_shape(shape, filter);
            asked.largest_ask.note(filter.size, self.records.now);
        }
        shape
    }

    /// Gives an application's requests the shapes that go with the nodes that it now excludes, and
    /// cancels their reservations on those.
    pub(super) fn follow_exclusions(&mut self, app: AppKey, tier: ContainerTier) {
        let first = SchedulerRequestKey::FIRST_FOR_NEW_CONTAINERS;
        let requests = self.records.applications[app].requests[tier].range(first..);
        for slot in Vec::from_iter(requests.map(|(_, &slot)| slot)) {
            let Request { scheduler_key, partition, size, .. } = self.records.requests[slot];
            let shape = self.acquire_shape(app, scheduler_key, partition, size);
            self.stop_sleeping(slot);
            self.records.sleeping_requests[tier].forget(slot);
            let request = &mut self.records.requests[slot];
            let earlier = std::mem::replace(&mut request.shape, shape);
            request.searched = Default::default();
            let partition = &mut self.records.cluster.partitions[request.partition];
            for &reservation in &request.reservations {
                let creation_order = self.records.reservations[reservation].creation_order;
                partition.remove_reservation(earlier, creation_order);
                partition.add_reservation(shape, creation_order, reservation);
            }
            if !request.reservations.is_empty() {
                self.pending_work[tier].reservations_to_move.insert(request.partition);
            }
            self.stale[tier].retired_shapes.push(earlier);
            self.mark_request(slot);
            self.cancel_misplaced_reservations(slot);
        }
    }

    /// Changes a request's count or locations. At a count of 0 it is closed.
    pub(super) fn edit_request(&mut self, slot: RequestSlot, edit: impl FnOnce(&mut Request)) {
        self.stop_sleeping(slot);
        let now = self.time();
        let request = &mut self.records.requests[slot];
        let app = request.application;
        let partition = request.partition;
        let tier = partition.tier();
        let shape = request.shape;
        let count_before = request.count;
        self.records.applications[app].named_locations -= request.locations.len();
        edit(request);
        let widenings = request.locations.take_widenings();
        if !widenings.is_empty() {
            request.searched = Default::default();
            self.records.sleeping_requests[tier].widen(slot, widenings, &request.locations);
            if !request.reservations.is_empty() {
                self.pending_work[tier].reservations_to_move.insert(partition);
            }
        }
        let count = request.count;
        let size = request.size;
        request.arrivals.resize(count, now);
        if count > 0 {
            self.records.applications[app].named_locations += request.locations.len();
        }

        if count > count_before {
            self.charge(app, partition, &Account::pending(size, count - count_before));
            self.records.cluster.partitions[partition].is_reserving_paused = false;
        } else if count < count_before {
            self.refund(app, partition, &Account::pending(size, count_before - count));
        }
        while let Some(&reservation) =
            self.records.requests[slot].reservations.get(count as usize..).and_then(<[_]>::last)
        {
            self.cancel_reservation(reservation);
        }
        self.mark_request(slot);
        if count == 0 {
            self.records.sleeping_requests[tier].forget(slot);
            let scheduler_key = self.records.requests.remove(slot).scheduler_key;
            self.records.request_counts[tier] -= 1;
            if let SchedulerRequestKey::AutomaticPromotion(container) = scheduler_key {
                let node = &mut self.records.cluster.nodes[self.records.containers[container].node];
                node.promotions.retain(|&(listed, _)| listed != slot);
            }
            self.tracking_asking(app, |application| {
                application.requests[tier].remove(&scheduler_key);
            });
            let closed = ClosedRequest { slot, application: app, scheduler_key, partition };
            self.stale[tier].closed_requests.push(closed);
            self.stale[tier].retired_shapes.push(shape);
        }
    }

    pub(super) fn close_request(&mut self, slot: RequestSlot) {
        self.edit_request(slot, |request| request.count = 0);
    }

    /// Remembers which nodes of a partition a search for free room has ruled out.
    pub fn note_searched(
        &mut self,
        slot: RequestSlot,
        partition: PartitionKey,
        searched: [RoomVersion; 3],
    ) {
        let request = &mut self.records.requests[slot];
        if request.is_unconstrained() {
            let until = searched[Locality::Anywhere as usize];
            if until != RoomVersion::default() {
                self.records.cluster.partitions[partition]
                    .available_nodes
                    .note_searched(request.shape, until);
            }
        } else if partition == request.partition {
            request.searched.to_grant = searched;
        }
    }

    /// Remembers which nodes a search for a node to reserve has ruled out.
    pub fn note_searched_to_reserve(&mut self, slot: RequestSlot, searched: [RoomVersion; 3]) {
        self.records.requests[slot].searched.to_reserve = searched;
    }

    /// Remembers that no node of a partition allows an action, until one does.
    pub fn note_no_node_fits(&mut self, partition: PartitionKey, action: ShapeAction) {
        let (ShapeAction::Grant(shape) | ShapeAction::Reserve(shape)) = action;
        let filter = self.records.shapes.filter(shape).clone();
        self.records.cluster.partitions[partition].available_nodes.note_failure(action, filter);
    }
}
