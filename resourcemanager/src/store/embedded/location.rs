//! Decides which of the stores in the default places is this daemon's.
//!
//! All ResourceManagers of an account share the default directory, and so do those of all hosts if
//! it is in a home directory on NFS. A store there therefore has a file that records who opened it
//! last.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use spinnery_conf::recovery::StoreDirectory;
use spinnery_storage::{Format, replace_file, unfinished_move};
use tracing::warn;

use super::{LAYOUT, OWNER, OpenError, holds_store};

const ORIGIN_FILE: &str = "origin";
const ORIGIN_FORMAT: Format = Format { version: 1 };

/// The daemon that last opened a store in a default place.
#[derive(PartialEq, Serialize, Deserialize)]
struct Origin {
    host: String,
    config_directory: Option<String>,
}

impl Origin {
    fn own(directory: &StoreDirectory) -> Self {
        let config_directory = directory.config_directory.as_ref();
        Origin {
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            config_directory: config_directory.map(|path| path.display().to_string()),
        }
    }

    fn of(store: &Path) -> io::Result<Option<Self>> {
        let file = store.join(ORIGIN_FILE);
        if !holds_store(store) || !file.exists() {
            return Ok(None);
        }
        ORIGIN_FORMAT.open(&fs::read(&file)?).map(Some).map_err(|_| {
            io::Error::other(format!(
                "{} cannot be read, and says which host the store belongs to; if that is this one, \
                 delete the file",
                file.display()
            ))
        })
    }
}

/// Records this daemon as the last user of a store in a default place. The store must be locked.
pub fn record_origin(directory: &StoreDirectory) -> io::Result<()> {
    let own = Origin::own(directory);
    let is_recorded =
        || Origin::of(&directory.path).is_ok_and(|found| found.as_ref() == Some(&own));
    if directory.defaults.contains(&directory.path) && !is_recorded() {
        replace_file(&directory.path, ORIGIN_FILE, &ORIGIN_FORMAT.seal(&own))?;
    }
    Ok(())
}

/// Fails if `place` is in a home directory and holds the store of another host.
pub fn check_host(directory: &StoreDirectory, place: &Path) -> io::Result<()> {
    if directory.in_home.as_deref() != Some(place) {
        return Ok(());
    }
    let own_host = Origin::own(directory).host;
    match Origin::of(place)? {
        Some(Origin { host, .. }) if host != own_host => Err(io::Error::other(format!(
            "it belongs to the ResourceManager on {host}, and this host is {own_host}. If the two \
             share a home, set spinnery.state.dir to a directory on a local disk. If the host was \
             renamed, or the ResourceManager has moved here, delete {}",
            place.join(ORIGIN_FILE).display()
        ))),
        _ => Ok(()),
    }
}

/// The places from which a store is to be moved to `directory.path`.
pub fn sources(directory: &StoreDirectory) -> Vec<PathBuf> {
    let mut sources = Vec::new();
    if directory.replaces_defaults && directory.config_directory.is_some() {
        let own = Origin::own(directory);
        let is_ours =
            |place: &Path| Origin::of(place).is_ok_and(|found| found.as_ref() == Some(&own));
        // The source of an interrupted move may have lost its record already.
        let resumed = unfinished_move(&directory.path);
        for place in &directory.defaults {
            if is_ours(place) || resumed.as_ref() == Some(place) {
                sources.push(place.clone());
            }
        }
    }
    let former = directory.former.iter().filter(|place| check_host(directory, place).is_ok());
    sources.extend(former.cloned());
    sources
}

/// Brings this daemon's store to `directory.path`, or refuses the one that is there.
pub fn prepare(directory: &StoreDirectory) -> Result<(), OpenError> {
    check_host(directory, &directory.path)?;
    for source in sources(directory) {
        LAYOUT.relocate(&source, &directory.path, OWNER)?;
    }
    Ok(())
}

/// Warns if a new store is about to be created while a default place holds one. A site that has
/// just named a directory may not mean to start a new cluster.
pub fn warn_of_other_stores(directory: &StoreDirectory) {
    if holds_store(&directory.path) {
        return;
    }
    for place in directory.defaults.iter().filter(|place| holds_store(place)) {
        warn!(
            "a new cluster starts in {}, though {place} holds a store. If that one is this \
             cluster's, stop the daemon and run `spinnery store restore {place}`",
            directory.path.display(),
            place = place.display()
        );
    }
}
