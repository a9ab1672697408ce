//! Users' groups, from the site's overrides or its group mapping.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Instant;

use dashmap::DashMap;
use spinnery_conf::GroupSettings;
use spinnery_groups::{GroupLookup, GroupMapping};
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;

use crate::configuration::Configuration;

/// Anyone can make up names, so the cache starts afresh at this size.
const MAX_CACHED_USERS: usize = 100_000;

/// A directory that hangs must not take all of the runtime's blocking threads.
const MAX_CONCURRENT_LOOKUPS: usize = 64;

/// A cache of users' groups. A failed look-up is kept for a shorter time than a good one.
pub struct GroupCache {
    configuration: Arc<Configuration>,
    mapping: Mutex<Arc<GroupMapping>>,
    /// A cell is empty during its look-up, which all callers for that user then share.
    cache: DashMap<String, Arc<OnceCell<CachedGroups>>>,
    lookups: Arc<Semaphore>,
}

/// What is known of one user's groups.
#[derive(Clone)]
pub struct UserGroups {
    /// The primary group comes first.
    pub names: Arc<[String]>,
    /// Whether the lookup ended in an error, so that the user may be in others too.
    pub has_failed: bool,
}

struct CachedGroups {
    groups: UserGroups,
    is_complete: bool,
    looked_up_at: Instant,
}

impl CachedGroups {
    fn is_fresh(&self, settings: &GroupSettings) -> bool {
        let lifetime = match self.is_complete {
            true => settings.cache_for,
            false => settings.cache_failures_for.min(settings.cache_for),
        };
        self.looked_up_at.elapsed() < lifetime
    }
}

impl GroupCache {
    pub fn new(configuration: Arc<Configuration>) -> Self {
        GroupCache {
            mapping: Mutex::new(Arc::new(GroupMapping::new(&configuration.current().groups))),
            configuration,
            cache: DashMap::new(),
            lookups: Arc::new(Semaphore::new(MAX_CONCURRENT_LOOKUPS)),
        }
    }

    pub fn clear(&self) {
        self.cache.clear();
    }

    pub async fn of(&self, user: &str) -> UserGroups {
        let settings = self.configuration.current();
        let settings = &settings.groups;
        if let Some(fixed) = settings.overrides.get(user) {
            return UserGroups { names: fixed.as_slice().into(), has_failed: false };
        }
        if let Some(cell) = self.cache.get(user)
            && let Some(cached) = cell.get().filter(|cached| cached.is_fresh(settings))
        {
            return cached.groups.clone();
        }
        let cell = self.cell_for(user, settings);
        cell.get_or_init(|| self.look_up(user, settings)).await.groups.clone()
    }

    /// The user's cell, or a new one if that has expired.
    fn cell_for(&self, user: &str, settings: &GroupSettings) -> Arc<OnceCell<CachedGroups>> {
        if self.cache.len() >= MAX_CACHED_USERS {
            self.cache.clear();
        }
        let mut cell = self.cache.entry(user.to_owned()).or_default();
        if cell.get().is_some_and(|cached| !cached.is_fresh(settings)) {
            *cell = Arc::default();
        }
        Arc::clone(&cell)
    }

    async fn look_up(&self, user: &str, settings: &GroupSettings) -> CachedGroups {
        let mapping = self.mapping_for(settings);
        let user = user.to_owned();
        let permit = Arc::clone(&self.lookups).acquire_owned().await;
        let look_up = move || {
            let _permit = permit;
            mapping.look_up(&user)
        };
        let found = spawn_blocking(look_up).await.unwrap_or_else(|_| GroupLookup::failed());
        CachedGroups {
            groups: UserGroups { names: found.names.into(), has_failed: found.has_failed },
            is_complete: found.is_complete,
            looked_up_at: Instant::now(),
        }
    }

    /// The mapping remembers which server answers, so it is replaced only with its settings.
    fn mapping_for(&self, settings: &GroupSettings) -> Arc<GroupMapping> {
        let mut mapping = self.mapping.lock().unwrap_or_else(PoisonError::into_inner);
        if !mapping.is_built_from(settings) {
            *mapping = Arc::new(GroupMapping::new(settings));
        }
        Arc::clone(&mapping)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use spinnery_conf::{ResourceManagerSettings, Site};

    use super::*;

    #[tokio::test]
    async fn a_failed_look_up_is_remembered_for_thirty_seconds_and_a_good_one_for_five_minutes() {
        let site = || Site::from_pairs([("yarn.resourcemanager.recovery.enabled", "false")]);
        let settings = ResourceManagerSettings::load(&site()).settings;
        let groups = settings.groups.clone();
        let users = GroupCache::new(Arc::new(Configuration::new(settings, site)));
        let is_fresh_after = async |user: &str, seconds| {
            users.clear();
            users.of(user).await;
            let (_, cell) = users.cache.remove(user).unwrap();
            let mut cached = Arc::into_inner(cell).unwrap().into_inner().unwrap();
            cached.looked_up_at -= Duration::from_secs(seconds);
            cached.is_fresh(&groups)
        };
        assert!(is_fresh_after("no such user", 0).await);
        assert!(!is_fresh_after("no such user", 30).await);
        assert!(is_fresh_after("root", 30).await);
        assert!(!is_fresh_after("root", 300).await);
    }
}
