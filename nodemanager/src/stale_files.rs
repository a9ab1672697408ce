//! Finds and removes the files that an earlier NodeManager left in the local directories and that
//! nothing uses: whole directories that `disks` has set aside, and elsewhere whatever the store
//! does not know.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use spinnery_records::{ApplicationId, ContainerId};
use tokio::sync::watch;

use crate::disks::Disks;
use crate::executor::Executor;
use crate::layout::{APPLICATION_CACHE, DELETION_INFIX, FILE_CACHE, PRIVATE, USER_CACHE};
use crate::lock;
use crate::os::{children, name_of};
use crate::tasks::blocking;

/// The stale files that were found at the start, until they have been removed in the background.
pub struct StaleFiles {
    disks: Arc<Disks>,
    executor: Arc<Executor>,
    /// Pairs of a directory and the stale paths below it. They are removed as the owner of that
    /// directory, which no job can replace.
    stale: Mutex<Vec<(PathBuf, Vec<PathBuf>)>>,
    /// The applications whose directories are among the stale paths.
    applications: watch::Sender<BTreeSet<ApplicationId>>,
}

/// What has been recovered from the store, and so is not stale.
pub struct InUse {
    /// The directories of cache entries.
    pub entries: HashSet<PathBuf>,
    pub applications: BTreeSet<ApplicationId>,
    pub containers: BTreeSet<ContainerId>,
}

/// One walk over the local directories.
struct Survey {
    in_use: InUse,
    applications: BTreeSet<ApplicationId>,
    highest_entry: u32,
}

impl StaleFiles {
    pub fn new(disks: Arc<Disks>, executor: Arc<Executor>) -> Self {
        StaleFiles {
            disks,
            executor,
            stale: Mutex::default(),
            applications: watch::Sender::default(),
        }
    }

    /// The users in whose caches each application has a directory, also in caches that are set
    /// aside.
    pub async fn cache_users(&self) -> BTreeMap<ApplicationId, BTreeSet<String>> {
        let locals = self.disks.claimed();
        blocking(move || cache_users(&locals)).await
    }

    /// Lists what is stale, and returns the highest number of a cache entry. Call it before
    /// anything new is written.
    pub async fn survey(&self, in_use: InUse) -> u64 {
        let locals = self.disks.claimed();
        let (survey, stale) = blocking(move || {
            let mut survey = Survey { in_use, applications: BTreeSet::new(), highest_entry: 0 };
            let mut stale = Vec::new();
            for local in locals {
                stale.push((local.join(FILE_CACHE), survey.in_cache(&local)));
                for user in children(&local.join(USER_CACHE)) {
                    stale.push((user.clone(), survey.of_user(&user)));
                }
            }
            (survey, stale)
        })
        .await;
        *lock(&self.stale) = stale;
        self.applications.send_replace(survey.applications);
        survey.highest_entry.into()
    }

    /// Removes what the survey listed, and the directories that have been set aside.
    pub async fn remove(&self) {
        let stale = std::mem::take(&mut *lock(&self.stale));
        for (directory, paths) in stale {
            if let Ok(owner) = self.executor.owner_of(&directory).await {
                self.executor.remove(owner.as_ref(), paths).await;
            }
        }
        self.applications.send_replace(BTreeSet::new());
        for local in &self.disks.all().local {
            self.remove_set_aside(local).await;
        }
    }

    async fn remove_set_aside(&self, local: &Path) {
        let list = |directory: PathBuf| blocking(move || children(&directory));
        for directory in list(local.to_owned()).await {
            match name_of(&directory).split_once(DELETION_INFIX) {
                Some((USER_CACHE, _)) => {
                    for users_directory in list(directory.clone()).await {
                        if let Ok(owner @ Some(_)) = self.executor.owner_of(&users_directory).await
                        {
                            self.executor.remove(owner.as_ref(), vec![users_directory]).await;
                        }
                    }
                }
                Some((FILE_CACHE | PRIVATE, _)) => {}
                _ => continue,
            }
            self.executor.remove(None, vec![directory]).await;
        }
    }

    /// Waits until an application's stale directories are gone, so that it does not write into one
    /// that is being removed.
    pub async fn await_gone(&self, id: ApplicationId) {
        let _ = self.applications.subscribe().wait_for(|left| !left.contains(&id)).await;
    }
}

fn cache_users(locals: &[PathBuf]) -> BTreeMap<ApplicationId, BTreeSet<String>> {
    let directories = locals.iter().flat_map(|local| children(local));
    let caches = directories.filter(|directory| name_of(directory).starts_with(USER_CACHE));
    let mut users: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for user in caches.flat_map(|cache| children(&cache)) {
        for directory in children_unless_link(&user.join(APPLICATION_CACHE)) {
            if let Ok(id) = name_of(&directory).parse() {
                users.entry(id).or_default().insert(name_of(&user));
            }
        }
    }
    users
}

impl Survey {
    fn in_cache(&mut self, above: &Path) -> Vec<PathBuf> {
        let mut entries = children_unless_link(&above.join(FILE_CACHE));
        let number = |entry: &PathBuf| name_of(entry).trim_end_matches("_tmp").parse().ok();
        self.highest_entry = entries.iter().filter_map(number).fold(self.highest_entry, u32::max);
        entries.retain(|entry| !self.in_use.entries.contains(entry));
        entries
    }

    fn of_user(&mut self, user: &Path) -> Vec<PathBuf> {
        let mut stale = self.in_cache(user);
        for directory in children_unless_link(&user.join(APPLICATION_CACHE)) {
            let Ok(id) = name_of(&directory).parse() else { continue };
            if self.in_use.applications.contains(&id) {
                stale.extend(self.in_cache(&directory));
                let running = &self.in_use.containers;
                let is_over =
                    |path: &PathBuf| name_of(path).parse().is_ok_and(|id| !running.contains(&id));
                stale.extend(children_unless_link(&directory).into_iter().filter(is_over));
            } else {
                self.applications.insert(id);
                stale.push(directory);
            }
        }
        stale
    }
}

/// The entries of a directory in whose place a job can have put a link.
fn children_unless_link(directory: &Path) -> Vec<PathBuf> {
    if directory.is_symlink() { Vec::new() } else { children(directory) }
}
