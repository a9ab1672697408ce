//! Turns what ApplicationMasters send, asks and blacklists, into requests.

use spinnery_records::{Ask, Location};

use crate::state::{AppKey, Blacklist, SchedulerRequestKey, State};

impl State {
    /// Applies asks that `validation` has checked and rounded.
    pub fn apply_asks(&mut self, app: AppKey, mut asks: Vec<Ask>) {
        self.mark_application(app);
        self.stale.has_new_demand = true;
        asks.sort_by_key(|ask| ask.key);
        for group in asks.chunk_by(|a, b| a.key == b.key) {
            self.apply_group(app, group);
            let names_locations =
                |ask: &Ask| ask.location != Location::Anywhere || !ask.relax_locality;
            let scheduler_key = SchedulerRequestKey::Containers(group[0].key);
            if group.iter().any(names_locations)
                && let Some(&slot) = self.records.applications[app].requests.get(&scheduler_key)
            {
                self.cancel_misplaced_reservations(slot);
            }
        }
    }

    /// Applies asks that share a key.
    fn apply_group(&mut self, app: AppKey, group: &[Ask]) {
        let key = group[0].key;
        let total = group.iter().rfind(|ask| ask.location == Location::Anywhere);
        let mut slot = self.records.applications[app]
            .requests
            .get(&SchedulerRequestKey::Containers(key))
            .copied();

        // Containers of another size or label are a new request, for the same hosts and racks.
        let mut locations = None;
        if let (Some(old), Some(total)) = (slot, total)
            && let request = &self.records.requests[old]
            && (request.size, request.partition) != (total.size, self.partition_for(total))
        {
            locations = Some(request.locations.clone());
            self.close_request(old);
            slot = None;
        }

        let early = &mut self.records.applications[app].early_asks;
        match (slot, total) {
            (Some(slot), _) => self.edit_request(slot, |request| {
                group.iter().for_each(|ask| request.locations.set(ask));
                request.count = total.map_or(request.count, |total| total.count);
            }),
            (None, None) => {
                for ask in group {
                    match ask.count {
                        0 => early.remove(&(key, ask.location.clone())),
                        _ => early.insert((key, ask.location.clone()), ask.clone()),
                    };
                }
            }
            (None, Some(total)) => {
                let of_key = (key, Location::Host("".into()))..=(key, Location::Anywhere);
                let mut locations = locations.unwrap_or_default();
                early.extract_if(of_key, |_, _| true).for_each(|(_, ask)| locations.set(&ask));
                group.iter().for_each(|ask| locations.set(ask));
                if total.count > 0 {
                    let scheduler_key = SchedulerRequestKey::Containers(key);
                    let partition = self.partition_for(total);
                    self.open_request(
                        app,
                        scheduler_key,
                        partition,
                        total.size,
                        total.count,
                        locations,
                    );
                }
            }
        }
    }

    pub fn update_blacklist(&mut self, app: AppKey, additions: &[String], removals: &[String]) {
        if self.records.applications[app].blacklist.update(additions, removals) {
            self.follow_blacklist(app);
        }
    }

    pub fn set_am_blacklist(&mut self, app: AppKey, hosts: &[String]) {
        let blacklist = &mut self.records.applications[app].am_blacklist;
        *blacklist = Blacklist::default();
        blacklist.update(hosts, &[]);
        self.follow_blacklist(app);
    }

    fn follow_blacklist(&mut self, app: AppKey) {
        self.reshape_requests(app);
        self.requests_of(app).into_iter().for_each(|slot| self.cancel_misplaced_reservations(slot));
    }
}
