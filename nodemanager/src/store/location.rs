//! Finds this NodeManager's store, and moves it from an earlier default.
//!
//! A site that names a directory has one store beneath it. The default directory is harder, because
//! all NodeManagers of a host share it, and all hosts too if it is in a home on NFS. No setting can
//! serve as a store's name there: a site may change its local directories or its ports while
//! containers run. So each store records the settings of its NodeManager, and a NodeManager takes
//! the store that has most in common with its own; see [`Similarity`].

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use rustix::fs::{Access, access};
use sha1::{Digest, Sha1};
use spinnery_conf::node::{NodeManagerSettings, NodeRecoverySettings};
use spinnery_storage::{OpenError, unfinished_move};

use super::records::{Identity, SavedNode};
use super::{FORMAT, loading};
use crate::disks::{create_directory, read_marker};
use crate::error::StartError;

const DAEMON: &str = "NodeManager";
/// The store's name beneath a directory that the site names, and the start of every other's.
const STORE_NAME: &str = "spinnery";
/// The store's name in a local directory, where no default directory can be written.
const IN_LOCAL_DIRECTORY: &str = "nm-recovery";
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

/// What a store has in common with this NodeManager. The fields are in the order of their weight.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Similarity {
    /// Whether one of the local directories holds the store's marker.
    has_marked_directory: bool,
    /// Whether a fixed address is the same. Two NodeManagers cannot listen on one address.
    shares_address: bool,
    shared_directories: usize,
    shares_config_directory: bool,
}

/// A store that could be this NodeManager's. The best is the greatest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    similarity: Similarity,
    is_in_current_default: bool,
    changed_at: Option<SystemTime>,
    directory: PathBuf,
}

/// Returns the store's directory and the lock on it. The store may be new.
pub(super) fn claim(
    settings: &NodeManagerSettings,
    restart: &NodeRecoverySettings,
) -> Result<(PathBuf, File), StartError> {
    let identity = identity(settings, restart);
    let (directory, source) = match &restart.directory {
        Some(named) => {
            let directory = named.join(STORE_NAME);
            // The site may have named a directory only since the last start.
            let earlier = match is_store(&directory) {
                true => None,
                false => find(settings, restart, &identity),
            };
            let earlier = earlier.filter(|found| found.similarity.has_marked_directory);
            (directory, earlier.map(|found| found.directory))
        }
        None => default_location(settings, restart, &identity),
    };
    let open = || {
        directory.parent().map_or(Ok(()), |parent| create_directory(parent, 0o755))?;
        if let Some(source) = unfinished_move(&directory).or_else(|| source.clone()) {
            FORMAT.relocate(&source, &directory, DAEMON)?;
        }
        FORMAT.lock_or_create(&directory, DAEMON)
    };
    // A NodeManager that has just been killed, or a child that it was starting, may hold the lock
    // for another moment.
    let start = Instant::now();
    loop {
        match open() {
            Ok(lock) => return Ok((directory, lock)),
            Err(cause) if is_taken(&cause) && start.elapsed() < LOCK_TIMEOUT => {
                std::thread::sleep(LOCK_TIMEOUT / 100);
            }
            Err(cause) => return Err(refusal(&directory, &cause)),
        }
    }
}

/// The settings that the store records, so that this NodeManager can recognize it later.
pub fn identity(settings: &NodeManagerSettings, restart: &NodeRecoverySettings) -> Identity {
    let text = |path: &PathBuf| path.display().to_string();
    let addresses = [&settings.address, &settings.web_address];
    let fixed = addresses.into_iter().filter(|address| address.port != 0);
    Identity {
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        fixed_addresses: fixed.map(ToString::to_string).collect(),
        config_directory: restart.own_config_directory.as_ref().map(text),
        local_directories: settings.disks.local.iter().map(text).collect(),
        log_directories: settings.disks.logs.iter().map(text).collect(),
    }
}

/// Where the store is to be, and where it must be moved from if it is elsewhere.
fn default_location(
    settings: &NodeManagerSettings,
    restart: &NodeRecoverySettings,
    identity: &Identity,
) -> (PathBuf, Option<PathBuf>) {
    let usable = restart.default_directories.iter().position(|directory| {
        let created = create_directory(directory, 0o755);
        let usable = created.and_then(|()| Ok(access(directory, Access::WRITE_OK)?));
        if let Err(cause) = &usable {
            tracing::warn!("{} cannot hold the store: {cause}", directory.display());
        }
        usable.is_ok()
    });
    match (find(settings, restart, identity), usable) {
        (Some(found), Some(0)) if !found.is_in_current_default => {
            (new_store(&restart.default_directories[0], identity), Some(found.directory))
        }
        (Some(found), _) => (found.directory, None),
        (None, Some(index)) => (new_store(&restart.default_directories[index], identity), None),
        // A site that names its local directories has had no reason to give the NodeManager any
        // other.
        (None, None) => {
            let first = settings.disks.local.first().cloned().unwrap_or_default();
            (first.join(IN_LOCAL_DIRECTORY), None)
        }
    }
}

/// A name that no other NodeManager's store has. A start that fails early gets the same one again.
fn new_store(parent: &Path, identity: &Identity) -> PathBuf {
    let mut directories = identity.local_directories.clone();
    directories.sort();
    let digest = Sha1::digest(directories.join(","));
    let hash = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
    let name = format!("{STORE_NAME}-{}-{hash:08x}", identity.host.replace('/', "_"));
    let mut directory = parent.join(&name);
    let mut number = 1;
    while is_store(&directory) && loading::peek_node(&directory).is_some() {
        number += 1;
        directory = parent.join(format!("{name}-{number}"));
    }
    directory
}

/// The best of the stores in the default places, if any has something in common with this node.
fn find(
    settings: &NodeManagerSettings,
    restart: &NodeRecoverySettings,
    identity: &Identity,
) -> Option<Candidate> {
    let local = &settings.disks.local;
    let markers: Vec<String> =
        local.iter().filter_map(|directory| read_marker(directory)).collect();
    let is_marked = |directory: &PathBuf| {
        loading::peek_node(directory).is_some_and(|node| markers.contains(&node.mark))
    };
    let stores = stores_in(&restart.default_directories)
        .chain(stores_in(&restart.account_directories).filter(is_marked))
        .chain(local.iter().map(|directory| directory.join(IN_LOCAL_DIRECTORY)));
    let current_default = restart.default_directories.first().map(PathBuf::as_path);
    let candidate = |directory: PathBuf| {
        let metadata = directory.symlink_metadata().ok()?;
        // Anyone can create a directory in /tmp. The copy of an unfinished move is not a store yet.
        let is_ours = metadata.is_dir() && metadata.uid() == rustix::process::geteuid().as_raw();
        if !is_ours || (!is_store(&directory) && unfinished_move(&directory).is_some()) {
            return None;
        }
        let similarity = match loading::peek_node(&directory) {
            Some(node) => similarity(&node, &markers, identity),
            None => similarity_by_runs(&directory, identity),
        };
        if similarity == Similarity::default() {
            return None;
        }
        // A store that is locked is another NodeManager's, however much the two have in common.
        if !similarity.has_marked_directory && is_in_use(&directory) {
            return None;
        }
        Some(Candidate {
            similarity,
            is_in_current_default: directory.parent() == current_default,
            changed_at: metadata.modified().ok(),
            directory,
        })
    };
    stores.filter_map(candidate).max()
}

fn stores_in(parents: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
    let entries = parents.iter().flat_map(fs::read_dir).flatten().flatten();
    entries
        .filter(|entry| entry.file_name().to_string_lossy().starts_with(STORE_NAME))
        .map(|entry| entry.path())
}

fn similarity(node: &SavedNode, markers: &[String], ours: &Identity) -> Similarity {
    let has_marked_directory = markers.contains(&node.mark);
    let Some(theirs) = &node.identity else {
        // The first release recorded only the ports.
        let mut ports = [node.port, node.web_port].into_iter().flatten();
        let is_ours = |port| {
            ours.fixed_addresses.iter().any(|address| address.ends_with(&format!(":{port}")))
        };
        let shares_address = ports.any(is_ours);
        return Similarity { has_marked_directory, shares_address, ..Similarity::default() };
    };
    if theirs.host != ours.host {
        return Similarity { has_marked_directory, ..Similarity::default() };
    }
    let shared =
        |one: &[String], other: &[String]| one.iter().filter(|entry| other.contains(entry)).count();
    Similarity {
        has_marked_directory,
        shares_address: shared(&theirs.fixed_addresses, &ours.fixed_addresses) > 0,
        shared_directories: shared(&theirs.local_directories, &ours.local_directories),
        shares_config_directory: ours.config_directory.is_some()
            && theirs.config_directory == ours.config_directory,
    }
}

/// The similarity of a store whose `node` record is damaged, judged by whether its containers'
/// sockets are in our directories.
fn similarity_by_runs(directory: &Path, ours: &Identity) -> Similarity {
    let has_marked_directory = loading::peek_runs(directory).iter().any(|(id, run)| {
        ours.local_directories.contains(&run.local)
            && crate::layout::socket(Path::new(&run.local), *id).exists()
    });
    Similarity { has_marked_directory, ..Similarity::default() }
}

fn is_store(directory: &Path) -> bool {
    !matches!(FORMAT.version_in(directory), Ok(None))
}

fn is_in_use(directory: &Path) -> bool {
    let is_locked = || {
        let attempt = File::open(directory).map(|lock| lock.try_lock_shared());
        matches!(attempt, Ok(Err(TryLockError::WouldBlock)))
    };
    let start = Instant::now();
    while is_locked() {
        if start.elapsed() >= LOCK_TIMEOUT {
            return true;
        }
        std::thread::sleep(LOCK_TIMEOUT / 100);
    }
    false
}

fn is_taken(cause: &OpenError) -> bool {
    let is_held = |error: &io::Error| error.kind() == ErrorKind::WouldBlock;
    matches!(cause, OpenError::Io(error) if is_held(error))
}

pub(super) fn refusal(directory: &Path, cause: &OpenError) -> StartError {
    let remedy = match is_taken(cause) {
        true => "; each on a host needs its own yarn.nodemanager.local-dirs, ports and store",
        false => "",
    };
    let problem = format!("cannot open the store in {}: {cause}{remedy}", directory.display());
    StartError::new(NodeRecoverySettings::DIRECTORY_KEY, problem)
}
