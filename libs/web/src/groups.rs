//! Callers' groups, for the daemons that have no service layer to look them up.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use spinnery_conf::GroupSettings;
use spinnery_groups::GroupMapping;

/// The most users whose groups are kept. Under simple authentication, callers can invent names.
const MAX_USERS: usize = 1024;

/// The site's group mapping behind a cache, since one page may check a thousand ACLs.
pub struct CallerGroups {
    mapping: GroupMapping,
    cache_for: Duration,
    cache_failures_for: Duration,
    cached: Mutex<HashMap<String, CachedGroups>>,
}

struct CachedGroups {
    names: Arc<[String]>,
    looked_up_at: Instant,
    valid_for: Duration,
}

impl CallerGroups {
    pub fn new(settings: &GroupSettings) -> Self {
        CallerGroups {
            mapping: GroupMapping::new(settings),
            cache_for: settings.cache_for,
            cache_failures_for: settings.cache_failures_for,
            cached: Mutex::default(),
        }
    }

    /// Blocking. It must not be called from an async task.
    pub fn of(&self, user: &str) -> Arc<[String]> {
        if let Some(groups) = self.cached().get(user)
            && groups.looked_up_at.elapsed() < groups.valid_for
        {
            return Arc::clone(&groups.names);
        }
        let found = self.mapping.look_up(user);
        let valid_for = if found.is_complete { self.cache_for } else { self.cache_failures_for };
        let names = Arc::<[String]>::from(found.names);
        let groups =
            CachedGroups { names: Arc::clone(&names), looked_up_at: Instant::now(), valid_for };
        let mut cached = self.cached();
        if cached.len() >= MAX_USERS {
            cached.clear();
        }
        cached.insert(user.to_owned(), groups);
        names
    }

    fn cached(&self) -> MutexGuard<'_, HashMap<String, CachedGroups>> {
        self.cached.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
