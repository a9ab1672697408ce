//! What masters send, asks and blacklists, into the books.

use spinnery_records::{ApplicationId, Ask, Location};

use super::AskError;
use crate::Scheduler;
use crate::books::{AppKey, Blacklist, Purpose, Stage};

/// How many requests, named places and blacklisted places one application may have, in all.
const MAX_ENTRIES: usize = 1_000_000;

impl Scheduler {
    /// Replaces the counts that `asks` name. If one of them is invalid, none applies.
    pub fn set_asks(&mut self, id: ApplicationId, mut asks: Vec<Ask>) -> Result<(), AskError> {
        let Some(app) = self.application(id).filter(|_| !asks.is_empty()) else { return Ok(()) };
        let application = &self.applications[app];
        if application.stage == Stage::NoAttempt || application.master.is_awaited {
            return Ok(());
        }
        if asks.iter().any(|ask| ask.count > 0) {
            self.check_entries(app, asks.len()).map_err(AskError::Resource)?;
        }
        let (leaf, label) = (application.queue, application.default_label.clone());
        self.prepare_asks(leaf, label.as_ref(), &mut asks)?;
        self.apply_asks(app, asks);
        Ok(())
    }

    /// Keeps an application's containers off some hosts and racks, or lets them back on.
    pub fn update_blacklist(
        &mut self,
        id: ApplicationId,
        additions: &[String],
        removals: &[String],
    ) -> Result<(), AskError> {
        let has_changes = !(additions.is_empty() && removals.is_empty());
        let Some(app) = self.application(id).filter(|_| has_changes) else { return Ok(()) };
        if additions.iter().any(|place| place == Location::Anywhere.name()) {
            return Err(AskError::Blacklist("Cannot add * to the blacklist!".to_owned()));
        }
        if !additions.is_empty() {
            self.check_entries(app, additions.len()).map_err(AskError::Blacklist)?;
        }
        if self.applications[app].blacklist.update(additions, removals) {
            self.follow_blacklist(app);
        }
        Ok(())
    }

    /// Replaces the hosts that the master's own container is kept off.
    pub fn set_master_blacklist(&mut self, id: ApplicationId, hosts: &[String]) {
        if let Some(app) = self.application(id) {
            let blacklist = &mut self.applications[app].master_blacklist;
            *blacklist = Blacklist::default();
            blacklist.update(hosts, &[]);
            self.follow_blacklist(app);
        }
    }

    fn check_entries(&self, app: AppKey, more: usize) -> Result<(), String> {
        let application = &self.applications[app];
        let entries = application.requests.len() + application.named_places;
        if entries + application.early_asks.len() + application.blacklist.len() + more > MAX_ENTRIES
        {
            return Err(format!(
                "An application may have at most {MAX_ENTRIES} outstanding requests, requested \
                 locations and blacklisted locations in all"
            ));
        }
        Ok(())
    }

    /// Applies asks that are prepared.
    pub(super) fn apply_asks(&mut self, app: AppKey, mut asks: Vec<Ask>) {
        self.policies.note_change();
        asks.sort_by_key(|ask| ask.key);
        for group in asks.chunk_by(|a, b| a.key == b.key) {
            self.apply_group(app, group);
            let is_picky = |ask: &Ask| ask.location != Location::Anywhere || !ask.relax_locality;
            let purpose = Purpose::Containers(group[0].key);
            if group.iter().any(is_picky)
                && let Some(&slot) = self.applications[app].requests.get(&purpose)
            {
                self.cancel_misplaced_claims(slot);
            }
        }
        self.refile(app);
    }

    /// Applies asks that share a key.
    fn apply_group(&mut self, app: AppKey, group: &[Ask]) {
        let key = group[0].key;
        let total = group.iter().rfind(|ask| ask.location == Location::Anywhere);
        let mut slot = self.applications[app].requests.get(&Purpose::Containers(key)).copied();

        // Containers of another size or label are a new request, for the same places.
        let mut places = None;
        if let (Some(old), Some(total)) = (slot, total)
            && let request = &self.requests[old]
            && (request.size, request.partition) != (total.size, self.partition_for(total))
        {
            places = Some(request.places.clone());
            self.close_request(old);
            slot = None;
        }

        let early = &mut self.applications[app].early_asks;
        match (slot, total) {
            (Some(slot), _) => self.edit_request(slot, |request| {
                group.iter().for_each(|ask| request.places.set(ask));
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
                let mut places = places.unwrap_or_default();
                early.extract_if(of_key, |_, _| true).for_each(|(_, ask)| places.set(&ask));
                group.iter().for_each(|ask| places.set(ask));
                if total.count > 0 {
                    let (purpose, partition) =
                        (Purpose::Containers(key), self.partition_for(total));
                    self.open_request(app, purpose, partition, total.size, total.count, places);
                }
            }
        }
    }

    fn follow_blacklist(&mut self, app: AppKey) {
        self.reshape_requests(app);
        self.requests_of(app).into_iter().for_each(|slot| self.cancel_misplaced_claims(slot));
    }
}
