//! Users' groups, from the operating system or the site's overrides.

use std::sync::Arc;
use std::time::Instant;

use dashmap::DashMap;
use spinnery_conf::{GroupSettings, accounts};
use tokio::task::spawn_blocking;

use crate::configuration::Configuration;

/// Anyone can make up names, so the cache starts afresh at this size.
const MAX_CACHED_USERS: usize = 100_000;

/// A cache of users' groups. A failed look-up is kept for a shorter time than a good one.
pub struct GroupCache {
    configuration: Arc<Configuration>,
    cache: DashMap<String, CachedGroups>,
}

struct CachedGroups {
    names: Arc<[String]>,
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
        GroupCache { configuration, cache: DashMap::new() }
    }

    pub fn clear(&self) {
        self.cache.clear();
    }

    /// The primary group comes first.
    pub async fn of(&self, user: &str) -> Arc<[String]> {
        let settings = self.configuration.current();
        if let Some(fixed) = settings.groups.overrides.get(user) {
            return fixed.as_slice().into();
        }
        if let Some(cached) =
            self.cache.get(user).filter(|cached| cached.is_fresh(&settings.groups))
        {
            return Arc::clone(&cached.names);
        }
        let name = user.to_owned();
        let found =
            spawn_blocking(move || accounts::look_up_groups(&name)).await.unwrap_or_default();
        let names: Arc<[String]> = found.names.into();
        if self.cache.len() >= MAX_CACHED_USERS {
            self.cache.clear();
        }
        let cached = CachedGroups {
            names: Arc::clone(&names),
            is_complete: found.is_complete,
            looked_up_at: Instant::now(),
        };
        self.cache.insert(user.to_owned(), cached);
        names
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
            let mut cached = users.cache.get_mut(user).unwrap();
            cached.looked_up_at -= Duration::from_secs(seconds);
            cached.is_fresh(&groups)
        };
        assert!(is_fresh_after("no such user", 0).await);
        assert!(!is_fresh_after("no such user", 30).await);
        assert!(is_fresh_after("root", 30).await);
        assert!(!is_fresh_after("root", 300).await);
    }
}
