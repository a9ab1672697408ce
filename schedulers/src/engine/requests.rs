//! Opens, changes and closes requests. Their application is left for the caller to refile.

use spinnery_records::Resources;

use crate::Scheduler;
use crate::books::{
    Account, AppKey, Arrivals, NodeFilter, PartitionKey, Places, Purpose, Request, RequestSlot,
    Shape,
};
use crate::measure::counted;

impl Scheduler {
    pub(super) fn open_request(
        &mut self,
        app: AppKey,
        purpose: Purpose,
        partition: PartitionKey,
        size: Resources,
        count: u32,
        places: Places,
    ) {
        let shape = self.acquire_shape(app, purpose, partition, size);
        let slot = self.requests.insert(Request {
            application: app,
            purpose,
            partition,
            size,
            shape,
            count: 0,
            arrivals: Arrivals::default(),
            places,
            searched: Default::default(),
            claims: Vec::new(),
            waiting_since: None,
            asleep_in: Vec::new(),
            wake_at: None,
        });
        self.tracking_asking(app, |application| {
            application.requests.insert(purpose, slot);
        });
        self.applications[app].named_places += self.requests[slot].places.len();
        self.edit_request(slot, |request| request.count = count);
    }

    fn acquire_shape(
        &mut self,
        app: AppKey,
        purpose: Purpose,
        partition: PartitionKey,
        size: Resources,
    ) -> Shape {
        let filter = NodeFilter {
            size: counted(self.plan.calculator, size),
            blacklist: self.applications[app].blacklist_for(purpose),
        };
        let shape = self.shapes.acquire(filter);
        for key in [partition, PartitionKey::POOL] {
            self.cluster.partitions[key].supply.introduce(shape, self.shapes.filter(shape));
        }
        shape
    }

    /// Gives an application's requests the shapes that go with its new blacklist.
    pub(super) fn reshape_requests(&mut self, app: AppKey) {
        let mut earlier_shapes = Vec::new();
        for slot in self.requests_of(app) {
            let Request { purpose, partition, size, .. } = self.requests[slot];
            let shape = self.acquire_shape(app, purpose, partition, size);
            self.stop_sleeping(slot);
            self.sleepers.forget(slot);
            let request = &mut self.requests[slot];
            let earlier = std::mem::replace(&mut request.shape, shape);
            request.searched = Default::default();
            let partition = &mut self.cluster.partitions[request.partition];
            for &claim in &request.claims {
                let seniority = self.claims[claim].seniority;
                partition.remove_claim(earlier, seniority);
                partition.add_claim(shape, seniority, claim);
            }
            if !request.claims.is_empty() {
                self.agenda.claims_to_move.insert(request.partition);
            }
            earlier_shapes.push(earlier);
            self.refile_request(slot);
        }
        self.refile(app);
        earlier_shapes.into_iter().for_each(|shape| self.shapes.release(shape));
    }

    /// Changes a request's count or places. At a count of 0 it is closed.
    pub(super) fn edit_request(&mut self, slot: RequestSlot, edit: impl FnOnce(&mut Request)) {
        self.stop_sleeping(slot);
        let now = self.time();
        let request = &mut self.requests[slot];
        let (app, partition, shape) = (request.application, request.partition, request.shape);
        let count_before = request.count;
        self.applications[app].named_places -= request.places.len();
        edit(request);
        let widenings = request.places.take_widenings();
        if !widenings.is_empty() {
            request.searched = Default::default();
            self.sleepers.widen(slot, widenings, &request.places);
            if !request.claims.is_empty() {
                self.agenda.claims_to_move.insert(partition);
            }
        }
        let (count, size) = (request.count, request.size);
        request.arrivals.resize(count, now);
        if count > 0 {
            self.applications[app].named_places += request.places.len();
        }

        if count > count_before {
            self.charge(app, partition, &Account::pending(size, count - count_before));
            self.cluster.partitions[partition].is_reserving_paused = false;
        } else if count < count_before {
            self.refund(app, partition, &Account::pending(size, count_before - count));
        }
        while let Some(&claim) =
            self.requests[slot].claims.get(count as usize..).and_then(<[_]>::last)
        {
            self.drop_claim(claim);
        }
        self.refile_request(slot);
        if count == 0 {
            self.sleepers.forget(slot);
            let purpose = self.requests.remove(slot).purpose;
            self.tracking_asking(app, |application| {
                application.requests.remove(&purpose);
            });
            // Nothing may show the shape once its number is free for another size.
            self.refile(app);
            self.shapes.release(shape);
        }
    }

    pub(super) fn close_request(&mut self, slot: RequestSlot) {
        self.edit_request(slot, |request| request.count = 0);
    }

    pub(crate) fn requests_of(&self, app: AppKey) -> Vec<RequestSlot> {
        self.applications[app].requests.values().copied().collect()
    }
}
