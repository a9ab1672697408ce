//! Opens, changes and closes requests. Their application is left for the caller to refile.

use spinnery_records::Resources;

use crate::Scheduler;
use crate::books::{
    Account, AppKey, Arrivals, PartitionKey, Places, Purpose, Request, RequestSlot,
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
        let (shape, is_new) = self.shapes.acquire(counted(self.plan.calculator, size));
        if is_new {
            for key in self.cluster.partitions.keys() {
                self.cluster.partitions[key].supply.reset(shape);
            }
        }
        let slot = self.requests.insert(Request {
            application: app,
            purpose,
            partition,
            size,
            shape,
            count: 0,
            arrivals: Arrivals::default(),
            places: Places::default(),
            claims: Vec::new(),
            waiting_since: None,
            asleep_in: Vec::new(),
            wake_at: None,
        });
        self.tracking_asking(app, |application| {
            application.requests.insert(purpose, slot);
        });
        self.edit_request(slot, |request| (request.count, request.places) = (count, places));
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
