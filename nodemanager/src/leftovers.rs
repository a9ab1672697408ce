//! What an earlier run left in the local directories, and nobody takes back: whole directories that
//! `disks` has set aside, and elsewhere what the store does not know.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use spinnery_records::{ApplicationId, ContainerId};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::launch::socket;
use crate::layout::{APPLICATION_CACHE, FILE_CACHE, PRIVATE, SET_ASIDE, SOCKET, USER_CACHE};
use crate::lock;
use crate::node::Node;
use crate::tasks::blocking;

#[derive(Default)]
pub struct StaleFiles {
    /// Each list goes as the owner of its directory, which is one that no job can replace.
    unclaimed: Mutex<Vec<(PathBuf, Vec<PathBuf>)>>,
    /// Those whose directories are among them.
    applications: watch::Sender<BTreeSet<ApplicationId>>,
}

/// What is taken back.
pub struct Claims {
    pub entries: HashSet<PathBuf>,
    pub applications: BTreeSet<ApplicationId>,
    pub containers: BTreeSet<ContainerId>,
}

struct Survey {
    claims: Claims,
    applications: BTreeSet<ApplicationId>,
    highest_entry: u32,
}

impl StaleFiles {
    /// An application that comes back must not write into a directory that is being removed.
    pub async fn await_gone(&self, id: ApplicationId) {
        let _ = self.applications.subscribe().wait_for(|left| !left.contains(&id)).await;
    }
}

/// Ends the containers that still run but are not taken back, as their room is about to be granted
/// again.
pub async fn stop_strays(
    locals: &[PathBuf],
    running: &BTreeSet<ContainerId>,
    stop_timeout: Duration,
) {
    let private = |directory: &PathBuf| name_of(directory).starts_with(PRIVATE);
    let directories = locals.iter().flat_map(|local| children(local)).filter(private);
    let files = directories.flat_map(|directory| children(&directory)).filter_map(|file| {
        let id: ContainerId = file.file_stem()?.to_str()?.parse().ok()?;
        let is_taken_back = running.contains(&id) && file.parent()?.ends_with(PRIVATE);
        (!is_taken_back).then_some((id, file))
    });
    let files: Vec<_> = files.collect();
    let sockets = files.iter().filter(|(_, file)| file.extension().is_some_and(|it| it == SOCKET));
    let stop = async |(id, file): &(ContainerId, PathBuf)| {
        let Ok(supervisor) = socket::connect(file).await else { return };
        tracing::warn!(container = %id, "it still runs but cannot be taken back, so it is killed");
        if timeout(stop_timeout, socket::dismiss(supervisor)).await.is_err() {
            tracing::warn!("leaving {id} to its supervisor, which keeps killing it");
        }
    };
    join_all(sockets.map(stop)).await;
    for (_, file) in files {
        let _ = std::fs::remove_file(file);
    }
}

/// Lists what is to go, before anything new can appear. Returns the highest number of a cache
/// entry.
pub async fn survey(node: &Node, claims: Claims) -> u64 {
    let locals = node.disks.claimed();
    let cache_users = blocking({
        let locals = locals.clone();
        move || cache_users(&locals)
    });
    node.logs.note_earlier_run(&cache_users.await, &claims.containers);
    let (survey, unclaimed) = blocking(move || {
        let mut survey = Survey { claims, applications: BTreeSet::new(), highest_entry: 0 };
        let mut unclaimed = Vec::new();
        for local in locals {
            unclaimed.push((local.join(FILE_CACHE), survey.in_cache(&local)));
            for user in children(&local.join(USER_CACHE)) {
                unclaimed.push((user.clone(), survey.of_user(&user)));
            }
        }
        (survey, unclaimed)
    })
    .await;
    *lock(&node.leftovers.unclaimed) = unclaimed;
    node.leftovers.applications.send_replace(survey.applications);
    survey.highest_entry.into()
}

/// The users in whose caches each application has a directory, also in caches that are set aside.
fn cache_users(locals: &[PathBuf]) -> BTreeMap<ApplicationId, BTreeSet<String>> {
    let directories = locals.iter().flat_map(|local| children(local));
    let caches = directories.filter(|directory| name_of(directory).starts_with(USER_CACHE));
    let mut users: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for user in caches.flat_map(|cache| children(&cache)) {
        for directory in below(&user.join(APPLICATION_CACHE)) {
            if let Ok(id) = name_of(&directory).parse() {
                users.entry(id).or_default().insert(name_of(&user));
            }
        }
    }
    users
}

impl Survey {
    fn in_cache(&mut self, above: &Path) -> Vec<PathBuf> {
        let mut entries = below(&above.join(FILE_CACHE));
        let number = |entry: &PathBuf| name_of(entry).trim_end_matches("_tmp").parse().ok();
        self.highest_entry = entries.iter().filter_map(number).fold(self.highest_entry, u32::max);
        entries.retain(|entry| !self.claims.entries.contains(entry));
        entries
    }

    fn of_user(&mut self, user: &Path) -> Vec<PathBuf> {
        let mut unclaimed = self.in_cache(user);
        for directory in below(&user.join(APPLICATION_CACHE)) {
            let Ok(id) = name_of(&directory).parse() else { continue };
            if self.claims.applications.contains(&id) {
                unclaimed.extend(self.in_cache(&directory));
                let running = &self.claims.containers;
                let is_over =
                    |it: &PathBuf| name_of(it).parse().is_ok_and(|id| !running.contains(&id));
                unclaimed.extend(below(&directory).into_iter().filter(is_over));
            } else {
                self.applications.insert(id);
                unclaimed.push(directory);
            }
        }
        unclaimed
    }
}

pub async fn remove(node: &Arc<Node>) {
    let unclaimed = std::mem::take(&mut *lock(&node.leftovers.unclaimed));
    for (directory, paths) in unclaimed {
        if let Ok(owner) = node.executor.owner_of(&directory).await {
            node.executor.remove(owner.as_ref(), paths).await;
        }
    }
    node.leftovers.applications.send_replace(BTreeSet::new());
    for local in &node.disks.all().local {
        remove_set_aside(node, local).await;
    }
}

async fn remove_set_aside(node: &Node, local: &Path) {
    let list = |directory: PathBuf| blocking(move || children(&directory));
    for directory in list(local.to_owned()).await {
        match name_of(&directory).split_once(SET_ASIDE) {
            Some((USER_CACHE, _)) => {
                for users_directory in list(directory.clone()).await {
                    if let Ok(owner @ Some(_)) = node.executor.owner_of(&users_directory).await {
                        node.executor.remove(owner.as_ref(), vec![users_directory]).await;
                    }
                }
            }
            Some((FILE_CACHE | PRIVATE, _)) => {}
            _ => continue,
        }
        node.executor.remove(None, vec![directory]).await;
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn children(directory: &Path) -> Vec<PathBuf> {
    directory.read_dir().into_iter().flatten().flatten().map(|it| it.path()).collect()
}

/// The same, for a directory in whose place a job can have put a link.
fn below(directory: &Path) -> Vec<PathBuf> {
    if directory.is_symlink() { Vec::new() } else { children(directory) }
}
