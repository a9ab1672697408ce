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
///
/// While look-ups fail, a user keeps the groups of the last good one. Otherwise an outage of the
/// directory would shut out the nodes, and so end their containers.
pub struct GroupCache {
    configuration: Arc<Configuration>,
    mapping: Mutex<Arc<GroupMapping>>,
    cache: DashMap<String, Arc<Entry>>,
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

#[derive(Default)]
struct Entry {
    /// It is empty during its look-up, which all callers for that user then share.
    latest: OnceCell<CachedGroups>,
    last_good: Option<UserGroups>,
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
        if let Some(entry) = self.cache.get(user)
            && let Some(cached) = entry.latest.get().filter(|cached| cached.is_fresh(settings))
        {
            return cached.groups.clone();
        }
        let entry = self.entry_for(user, settings);
        let look_up = || async {
            let mut found = self.look_up(user, settings).await;
            if found.groups.has_failed
                && let Some(last_good) = &entry.last_good
            {
                found.groups = last_good.clone();
            }
            found
        };
        entry.latest.get_or_init(look_up).await.groups.clone()
    }

    /// The user's entry, or a new one if that has expired.
    fn entry_for(&self, user: &str, settings: &GroupSettings) -> Arc<Entry> {
        if self.cache.len() >= MAX_CACHED_USERS {
            self.cache.clear();
        }
        let mut entry = self.cache.entry(user.to_owned()).or_default();
        if let Some(expired) = entry.latest.get().filter(|cached| !cached.is_fresh(settings)) {
            let last_good = (!expired.groups.has_failed).then(|| expired.groups.clone());
            *entry = Arc::new(Entry { latest: OnceCell::new(), last_good });
        }
        Arc::clone(&entry)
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
pub(super) mod tests {
    use std::time::Duration;

    use spinnery_conf::{ResourceManagerSettings, Site};
    use tokio::net::TcpListener;

    use super::*;

    /// A site whose LDAP server closes every connection at once.
    pub async fn with_failing_directory(pairs: &[(&str, &str)]) -> Arc<Configuration> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("ldap://{}", listener.local_addr().unwrap());
        tokio::spawn(async move { while listener.accept().await.is_ok() {} });
        let own = [
            ("yarn.resourcemanager.recovery.enabled", "false"),
            ("hadoop.security.group.mapping", "org.apache.hadoop.security.LdapGroupsMapping"),
            ("hadoop.security.group.mapping.ldap.url", url.as_str()),
            ("hadoop.security.group.mapping.ldap.base", "dc=example"),
        ];
        let site = Site::from_pairs(own.into_iter().chain(pairs.iter().copied()));
        let settings = ResourceManagerSettings::load(&site).settings;
        Arc::new(Configuration::new(settings, move || site.clone()))
    }

    impl GroupCache {
        /// Caches a group as if the directory had answered with it `age` ago.
        pub fn insert_answer(&self, user: &str, group: &str, age: Duration) {
            let groups = UserGroups { names: [group.to_owned()].into(), has_failed: false };
            let looked_up_at = Instant::now() - age;
            let latest = CachedGroups { groups, is_complete: true, looked_up_at }.into();
            self.cache.insert(user.into(), Arc::new(Entry { latest, last_good: None }));
        }
    }

    #[tokio::test]
    async fn a_user_keeps_the_last_good_groups_until_the_cache_is_cleared() {
        let never_cached = [("hadoop.security.groups.cache.secs", "0")];
        let users = GroupCache::new(with_failing_directory(&never_cached).await);
        users.insert_answer("yarn", "hadoop", Duration::from_secs(1));
        for _ in 0..3 {
            let groups = users.of("yarn").await;
            assert_eq!(*groups.names, ["hadoop"]);
            assert!(!groups.has_failed);
        }
        users.clear();
        assert!(users.of("yarn").await.has_failed);
    }

    #[tokio::test]
    async fn a_failed_look_up_is_remembered_for_thirty_seconds_and_a_good_one_for_five_minutes() {
        let site = || Site::from_pairs([("yarn.resourcemanager.recovery.enabled", "false")]);
        let settings = ResourceManagerSettings::load(&site()).settings;
        let groups = settings.groups.clone();
        let users = GroupCache::new(Arc::new(Configuration::new(settings, site)));
        let is_fresh_after = async |user: &str, seconds| {
            users.clear();
            users.of(user).await;
            let (_, entry) = users.cache.remove(user).unwrap();
            let mut cached = Arc::into_inner(entry).unwrap().latest.into_inner().unwrap();
            cached.looked_up_at -= Duration::from_secs(seconds);
            cached.is_fresh(&groups)
        };
        assert!(is_fresh_after("no such user", 0).await);
        assert!(!is_fresh_after("no such user", 30).await);
        assert!(is_fresh_after("root", 30).await);
        assert!(!is_fresh_after("root", 300).await);
    }
}
