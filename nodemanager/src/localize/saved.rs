//! Stores the cache's entries, and restores them after a restart. Leases are not stored: recovered
//! containers take theirs again.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use spinnery_records::{ApplicationId, LocalResource};

use super::cache::{CachedCopy, Key, Scope};
use super::{Lease, Localizer};
use crate::application::Application;

use crate::os::boot;
use crate::store::records::SavedResource;
use crate::store::{Kind, Store};

/// Stores a copy that has just been fetched.
pub(super) fn put(store: &Store, key: &Key, user: &str, stored: &CachedCopy) {
    let record = SavedResource {
        user: (key.scope != Scope::Public).then(|| user.to_owned()),
        application: match key.scope {
            Scope::Application(id) => Some(id.to_string()),
            _ => None,
        },
        url: key.url.clone(),
        kind: key.kind.clone(),
        timestamp: key.timestamp,
        entry: stored.entry.display().to_string(),
        bytes: stored.bytes,
        boot: boot::id().to_owned(),
    };
    store.put(Kind::Resource, stored.number, &record);
}

impl Localizer {
    /// Restores the entries that are still good, and returns their directories. `is_here` says
    /// whether an application has been recovered.
    pub fn restore(
        &self,

        records: BTreeMap<u64, SavedResource>,
        is_here: impl Fn(ApplicationId) -> bool,
    ) -> HashSet<PathBuf> {
        let restore = |number, record: SavedResource| {
            let SavedResource { user, application, url, kind, timestamp, entry, bytes, boot } =
                record;
            let scope = match (application, &user) {
                (Some(id), _) => Scope::Application(id.parse().ok().filter(|&id| is_here(id))?),
                (None, Some(user)) => Scope::User(user.as_str().into()),
                (None, None) => Scope::Public,
            };
            let entry = PathBuf::from(entry);
            let is_in = |locals: &[PathBuf]| locals.iter().any(|local| entry.starts_with(local));
            // An entry in a former directory stays for the running containers, and is offered to no
            // new one.
            if is_in(&self.disks.former().local) {
                return Some(entry);
            }
            let is_on_a_disk = is_in(&self.disks.all().local);
            let owner = user.and_then(|user| self.executor.switch_for(&user));
            let stored = CachedCopy {
                number,
                path: entry.join(url.name()),
                entry: entry.clone(),
                bytes,
                owner,
            };
            let key = Key { scope, url, kind, timestamp };
            (is_on_a_disk && boot == boot::id() && self.cache.restore(key, stored)).then_some(entry)
        };
        let mut entries = HashSet::new();
        // Of two copies of one source, the later replaced one that had vanished.
        for (number, record) in records.into_iter().rev() {
            match restore(number, record) {
                Some(entry) => drop(entries.insert(entry)),
                None => self.store.remove(Kind::Resource, number),
            }
        }
        entries
    }

    /// Has new entries get higher numbers than this, so that none takes a stale directory's name.
    pub fn number_after(&self, number: u64) {
        self.cache.number_after(number);
    }

    /// Leases the copies of a container that runs already.
    pub fn lease_present(
        &self,

        application: &Application,
        resources: &BTreeMap<String, LocalResource>,
    ) -> Vec<Lease> {
        let keys = resources.values().map(|resource| self.key_of(application, resource));
        keys.filter_map(|key| self.cache.lease_present(&key)).collect()
    }
}
