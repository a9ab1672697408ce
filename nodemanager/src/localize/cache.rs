//! The cache's index: which resources the node has or is fetching, and which containers use them.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use spinnery_filesystems::FileUrl;
use spinnery_records::{ApplicationId, ResourceKind};
use tokio::sync::watch;

use crate::executor::UserSwitch;
use crate::lock;

/// What an entry counts as at least, so that empty files cannot pile up without end.
const MIN_ENTRY_BYTES: u64 = 4096;

/// The containers that may share a copy, which follows from the resource's visibility.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    Public,
    User(Arc<str>),
    Application(ApplicationId),
}

/// The identity of a resource. Requests with equal keys share one copy.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub scope: Scope,
    pub url: FileUrl,
    pub kind: ResourceKind,
    pub timestamp: i64,
}

/// A resource that has been fetched.
#[derive(Clone, Debug)]
pub struct CachedCopy {
    /// The number that names its directory and its record in the store.
    pub number: u64,
    /// The directory that holds the copy.
    pub entry: PathBuf,
    /// The copy itself.
    pub path: PathBuf,
    pub bytes: u64,
    /// The user whose files these are, unless that is the NodeManager's.
    pub owner: Option<UserSwitch>,
}

/// The result of an entry's fetch, or none while that is under way.
type Progress = Option<Result<CachedCopy, String>>;

/// One container's use of an entry, which keeps it from being trimmed.
pub struct Lease(watch::Receiver<Progress>);

/// A new entry that its holder must fetch, and then pass to [`Cache::complete`].
pub struct PendingFetch {
    /// Names the entry's directory. No two entries get the same.
    pub number: u64,
    progress: watch::Sender<Progress>,
}

struct Entry {
    /// Its receivers are the leases.
    progress: watch::Sender<Progress>,
    last_use: u64,
}

/// The index of all cached resources. It reads and writes no content itself.
#[derive(Default)]
pub struct Cache(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    by_scope: HashMap<Scope, HashMap<Key, Entry>>,
    /// Counts the leases given, and so orders the uses.
    leases: u64,
}

impl Lease {
    /// Waits for the fetch, and returns the copy's path.
    pub async fn ready(&mut self) -> Result<PathBuf, String> {
        match self.0.wait_for(Option::is_some).await.as_deref() {
            Ok(Some(Ok(copy))) => Ok(copy.path.clone()),
            Ok(Some(Err(reason))) => Err(reason.clone()),
            _ => Err("The fetch was given up".to_owned()),
        }
    }
}

impl Cache {
    /// Leases a resource. The first caller also gets the fetch to carry out.
    pub fn lease(&self, key: &Key) -> (Lease, Option<PendingFetch>) {
        let mut entries = lock(&self.0);
        entries.leases += 1;
        let number = entries.leases;
        let in_scope = entries.by_scope.entry(key.scope.clone()).or_default();
        // Disks die, and cleaners of /tmp remove files behind the NodeManager's back.
        if let Some(entry) = in_scope.get_mut(key).filter(|entry| !entry.has_vanished()) {
            entry.last_use = number;
            return (Lease(entry.progress.subscribe()), None);
        }
        let (progress, lease) = watch::channel(None);
        in_scope.insert(key.clone(), Entry { progress: progress.clone(), last_use: number });
        (Lease(lease), Some(PendingFetch { number, progress }))
    }

    /// Ends a fetch. A failure reaches those who wait, and is not remembered.
    pub fn complete(&self, key: &Key, pending: &PendingFetch, outcome: Result<CachedCopy, String>) {
        if outcome.is_err() {
            lock(&self.0).remove(key);
        }
        pending.progress.send_replace(Some(outcome));
    }

    /// Waits until nobody waits for a fetch any more, and then withdraws its entry.
    pub async fn abandoned(&self, key: &Key, pending: &PendingFetch) {
        loop {
            pending.progress.closed().await;
            let mut entries = lock(&self.0);
            if pending.progress.is_closed() {
                return entries.remove(key);
            }
        }
    }

    /// Leases a resource that is in the cache, and starts no fetch of one that is not.
    pub fn lease_present(&self, key: &Key) -> Option<Lease> {
        Some(Lease(lock(&self.0).by_scope.get(&key.scope)?.get(key)?.progress.subscribe()))
    }

    /// Adds a copy that an earlier NodeManager fetched, and returns true, unless its files are gone
    /// or the cache has one.
    pub fn restore(&self, key: Key, copy: CachedCopy) -> bool {
        let last_use = copy.number;
        let entry = Entry { progress: watch::Sender::new(Some(Ok(copy))), last_use };
        self.number_after(last_use);
        let is_wanted = !entry.has_vanished() && self.lease_present(&key).is_none();
        if is_wanted {
            lock(&self.0).by_scope.entry(key.scope.clone()).or_default().insert(key, entry);
        }
        is_wanted
    }

    /// Has new entries get higher numbers than this.
    pub fn number_after(&self, number: u64) {
        let mut entries = lock(&self.0);
        entries.leases = entries.leases.max(number);
    }

    /// Drops all entries of a scope, and returns the numbers of their copies.
    pub fn forget(&self, scope: &Scope) -> Vec<u64> {
        let entries = lock(&self.0).by_scope.remove(scope).unwrap_or_default();
        let number = |entry: &Entry| Some(entry.progress.borrow().as_ref()?.as_ref().ok()?.number);
        entries.values().filter_map(number).collect()
    }

    /// Withdraws unused public and private entries, the longest unused first, until those kinds
    /// take no more than `target_bytes`. The caller removes their files.
    pub fn trim(&self, target_bytes: u64) -> Vec<CachedCopy> {
        let mut entries = lock(&self.0);
        let now = entries.leases;
        let mut total = 0;
        let mut unused = Vec::new();
        let shared = entries
            .by_scope
            .iter_mut()
            .filter(|(scope, _)| !matches!(scope, Scope::Application(_)));
        for (key, entry) in shared.flat_map(|(_, in_scope)| in_scope) {
            let Some(Ok(copy)) = entry.progress.borrow().clone() else { continue };
            total += copy.bytes.max(MIN_ENTRY_BYTES);
            if entry.progress.is_closed() {
                unused.push((entry.last_use, key.clone(), copy));
            } else {
                entry.last_use = now;
            }
        }
        unused.sort_by_key(|(last_use, ..)| *last_use);
        let mut withdrawn = Vec::new();
        for (_, key, copy) in unused {
            if total <= target_bytes {
                break;
            }
            total -= copy.bytes.max(MIN_ENTRY_BYTES);
            entries.remove(&key);
            withdrawn.push(copy);
        }
        withdrawn
    }
}

impl Entries {
    fn remove(&mut self, key: &Key) {
        if let Some(in_scope) = self.by_scope.get_mut(&key.scope) {
            in_scope.remove(key);
            if in_scope.is_empty() {
                self.by_scope.remove(&key.scope);
            }
        }
    }
}

impl Entry {
    fn has_vanished(&self) -> bool {
        // Another user's entry is closed to the NodeManager, which does not mean that it is gone.
        let is_lost = |path: &PathBuf| {
            path.metadata().is_err_and(|error| error.kind() != ErrorKind::PermissionDenied)
        };
        matches!(&*self.progress.borrow(), Some(Ok(copy)) if is_lost(&copy.path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(scope: Scope, path: &str) -> Key {
        let url = FileUrl::parse(path);
        Key { scope, url, kind: ResourceKind::File, timestamp: 1 }
    }

    fn fill(cache: &Cache, key: &Key, megabytes: u64) -> Lease {
        let (lease, pending) = cache.lease(key);
        let entry = key.url.path.clone().into();
        let copy =
            CachedCopy { number: 0, entry, path: "/".into(), bytes: megabytes << 20, owner: None };
        cache.complete(key, &pending.unwrap(), Ok(copy));
        lease
    }

    #[tokio::test]
    async fn one_fetch_serves_all_in_its_scope_and_a_failure_is_not_kept() {
        let cache = Cache::default();
        let alices = key(Scope::User("alice".into()), "a");
        let (_first, pending) = cache.lease(&alices);
        let (mut second, no_pending) = cache.lease(&alices);
        assert!(no_pending.is_none());
        assert!(cache.lease(&key(Scope::User("bob".into()), "a")).1.is_some());

        cache.complete(&alices, &pending.unwrap(), Err("no such file".to_owned()));
        assert_eq!(second.ready().await, Err("no such file".to_owned()));
        assert!(cache.lease(&alices).1.is_some());
    }

    #[tokio::test]
    async fn a_fetch_is_abandoned_only_by_its_last_waiter() {
        let cache = Cache::default();
        let key = key(Scope::Public, "a");
        let (first, pending) = cache.lease(&key);
        let second = cache.lease(&key).0;
        let pending = pending.unwrap();
        drop(first);
        assert!(futures_util::FutureExt::now_or_never(cache.abandoned(&key, &pending)).is_none());
        drop(second);
        cache.abandoned(&key, &pending).await;
        assert!(cache.lease(&key).1.is_some());
    }

    #[test]
    fn trimming_takes_the_longest_unused_and_spares_what_is_in_use() {
        let cache = Cache::default();
        let application = Scope::Application(ApplicationId { cluster_timestamp: 1, number: 1 });
        fill(&cache, &key(application, "the application's"), 100);
        let _held = fill(&cache, &key(Scope::Public, "held"), 1);
        for name in ["used again", "oldest", "newer"] {
            fill(&cache, &key(Scope::Public, name), 1);
        }
        cache.lease(&key(Scope::Public, "used again"));

        let trim = |target: u64| -> Vec<PathBuf> {
            cache.trim(target << 20).into_iter().map(|copy| copy.entry).collect()
        };
        assert_eq!(trim(2), ["oldest", "newer"].map(PathBuf::from));
        assert_eq!(trim(0), ["used again"].map(PathBuf::from));
    }
}
