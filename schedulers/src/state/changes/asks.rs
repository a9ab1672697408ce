//! Turns what ApplicationMasters send, asks and blacklists, into requests.

use spinnery_records::{Ask, Location};

use crate::state::{AppKey, Blacklist, ContainerTier, SchedulerRequestKey, State};

impl State {
    /// Applies asks that `validation` has checked and rounded.
    pub fn apply_asks(&mut self, app: AppKey, mut asks: Vec<Ask>) {
        asks.sort_by_key(|ask| (ask.key, ask.execution_type));
        for group in asks.chunk_by(|a, b| (a.key, a.execution_type) == (b.key, b.execution_type)) {
            self.apply_group(app, group);
        }
    }

    /// Applies asks that belong to one request, in each tier in which that waits.
    fn apply_group(&mut self, app: AppKey, group: &[Ask]) {
        let Ask { key, execution_type, .. } = group[0];
        let scheduler_key = SchedulerRequestKey::Containers(key, execution_type);
        let application = &mut self.records.applications[app];
        let tiers = application.tiers_for(execution_type);
        let total = group.iter().rfind(|ask| ask.location == Location::Anywhere);
        let is_open = application.requests[tiers[0]].contains_key(&scheduler_key);
        let early_key = |location| (key, execution_type, location);

        let mut early_asks = Vec::new();
        if !is_open && total.is_none() {
            for ask in group {
                match ask.count {
                    0 => application.early_asks.remove(&early_key(ask.location.clone())),
                    _ => {
                        application.early_asks.insert(early_key(ask.location.clone()), ask.clone())
                    }
                };
            }
            return;
        } else if !is_open && !application.early_asks.is_empty() {
            let of_key = early_key(Location::Host("".into()))..=early_key(Location::Anywhere);
            let extracted = application.early_asks.extract_if(of_key, |_, _| true);
            early_asks.extend(extracted.map(|(_, ask)| ask));
        }
        for &tier in tiers {
            self.mark_application(app, tier);
            self.stale[tier].has_new_demand = true;
            self.apply_in_tier(app, tier, scheduler_key, total, early_asks.iter().chain(group));
            let names_locations =
                |ask: &Ask| ask.location != Location::Anywhere || !ask.relax_locality;
            if group.iter().any(names_locations)
                && let Some(&slot) =
                    self.records.applications[app].requests[tier].get(&scheduler_key)
            {
                self.cancel_misplaced_reservations(slot);
            }
        }
    }

    /// Changes, opens or closes one request. `total` is the last of `asks` that is for any node.
    fn apply_in_tier<'a>(
        &mut self,
        app: AppKey,
        tier: ContainerTier,
        scheduler_key: SchedulerRequestKey,
        total: Option<&Ask>,
        asks: impl Iterator<Item = &'a Ask>,
    ) {
        let mut slot = self.records.applications[app].requests[tier].get(&scheduler_key).copied();

        // Containers of another size or label are a new request, for the same hosts and racks.
        let mut locations = None;
        if let (Some(old), Some(total)) = (slot, total)
            && let request = &self.records.requests[old]
            && (request.size, request.partition.guaranteed())
                != (total.size, self.partition_for(total))
        {
            locations = Some(request.locations.clone());
            self.close_request(old);
            slot = None;
        }

        match (slot, total) {
            (Some(slot), _) => self.edit_request(slot, |request| {
                asks.for_each(|ask| request.locations.set(ask));
                request.count = total.map_or(request.count, |total| total.count);
            }),
            (None, Some(total)) if total.count > 0 => {
                let mut locations = locations.unwrap_or_default();
                asks.for_each(|ask| locations.set(ask));
                let partition = self.partition_for(total).in_tier(tier);
                self.open_request(
                    app,
                    scheduler_key,
                    partition,
                    total.size,
                    total.count,
                    locations,
                );
            }
            (None, _) => {}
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
        ContainerTier::BOTH.into_iter().for_each(|tier| self.follow_exclusions(app, tier));
    }
}
