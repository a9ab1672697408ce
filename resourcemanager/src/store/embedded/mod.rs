//! The embedded store: a redb database in one private directory.
//!
//! | File | Holds |
//! |---|---|
//! | `VERSION` | The layout's version |
//! | `state.redb` | A redb database with a table for each section |
//! | `secrets.keys` | The keys with which its [secrets] are encrypted |
//! | `last-commit` | The id of the last commit that was finished |
//! | `snapshots.socket` | While the daemon runs: the socket that serves [snapshots] |
//! | `origin` | In a default [location]: who opened the store last |
//!
//! Version 1 had only the first two, and is rewritten when it is opened.

mod database;
mod draft;
mod image;
pub mod location;
mod pages;
mod secrets;
mod snapshots;

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use database::Database;
pub use draft::{Draft, NewDatabase};
pub use image::{Confidence, FoundRecord, Inspection, RecordVisitor, StoreImage};
use redb::TableDefinition;
pub use secrets::RecordName;
use snapshots::SnapshotServer;
use spinnery_conf::recovery::{StoreDirectory, warning_about};
use spinnery_storage::{Format, VERSION_FILE};
use tracing::{info, warn};

use super::{Backend, Change, OpenError, Section};

/// The version of the directory's layout. Values have [their own](super::FORMAT).
const LAYOUT: Format = Format { version: 2 };
pub const DATABASE_FILE: &str = "state.redb";
const KEY_FILE: &str = "secrets.keys";
const COMMIT_FILE: &str = "last-commit";
/// The table that only a backup has.
const BACKUP_TABLE: &str = "backup";
const OWNER: &str = "ResourceManager";
/// The size of redb's cache. It is small because the kernel's page cache does the rest, and does
/// not count as the daemon's memory.
const CACHE_BYTES: usize = 256 << 10;

/// The [`Backend`] on a local disk.
///
/// The fields are dropped in order, so the lock is held until the files are no longer used.
pub struct EmbeddedBackend {
    database: Arc<Mutex<Database>>,
    _snapshots: Option<SnapshotServer>,
    _lock: File,
}

impl EmbeddedBackend {
    /// Opens the store for the daemon. It first moves a store from an earlier default directory,
    /// and afterwards serves snapshots to `spinnery store`.
    pub fn start(directory: &StoreDirectory) -> Result<Self, OpenError> {
        match warning_about(&directory.path) {
            Some(warning) => warn!("{warning}"),
            None => info!(directory = ?directory.path, "opening the store"),
        }
        let open = || {
            location::prepare(directory)?;
            location::warn_of_other_stores(directory);
            let store = EmbeddedBackend::open(&directory.path)?;
            location::record_origin(directory)?;
            Ok(store)
        };
        let mut store = open().map_err(|error| with_remedy(error, directory))?;
        match SnapshotServer::start(&directory.path, Arc::downgrade(&store.database)) {
            Ok(server) => store._snapshots = Some(server),
            Err(error) => warn!(%error, "the store cannot be backed up while the daemon runs"),
        }
        Ok(store)
    }

    /// Locks and opens the store in this directory, creating or upgrading it if necessary.
    pub fn open(directory: &Path) -> Result<Self, OpenError> {
        let lock = LAYOUT.lock(directory, OWNER)?;
        let is_new = !holds_store(directory);
        draft::finish_or_discard(directory)?;
        if is_new {
            info!("there is no store yet, so this is a new cluster");
            Draft::create(directory)?.install()?;
        } else if !directory.join(DATABASE_FILE).exists() {
            return Err(damaged(directory, MISSING_DATABASE).into());
        } else if LAYOUT.version_in(directory)? != Some(LAYOUT.version.into()) {
            upgrade(directory)?;
        }
        let database = Arc::new(Mutex::new(Database::open(directory)?));
        Ok(EmbeddedBackend { database, _snapshots: None, _lock: lock })
    }

    fn database(&self) -> MutexGuard<'_, Database> {
        self.database.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend for EmbeddedBackend {
    fn get(&mut self, section: Section, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.database().get(section, names)
    }

    fn names(&mut self, section: Section) -> io::Result<Vec<String>> {
        self.database().names(section)
    }

    fn write(&mut self, changes: &[Change]) -> io::Result<()> {
        self.database().write(changes)
    }
}

const MISSING_DATABASE: &str = "the file state.redb is missing";
const STORE_FILES: [&str; 4] = [VERSION_FILE, DATABASE_FILE, KEY_FILE, COMMIT_FILE];

/// Whether any part of a store is there.
pub fn holds_store(directory: &Path) -> bool {
    draft::is_pending(directory)
        || STORE_FILES.iter().any(|name| directory.join(name).symlink_metadata().is_ok())
}

/// Adds a remedy to the error if the default directory cannot be used, as for an account without a
/// home. The remedy is `spinnery.state.dir`, because only with that key does an existing store move
/// along. A site that named a directory needs no hint.
fn with_remedy(error: OpenError, directory: &StoreDirectory) -> OpenError {
    use io::ErrorKind::{NotADirectory, PermissionDenied, ReadOnlyFilesystem};
    match error {
        OpenError::Io(cause)
            if matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem | NotADirectory)
                && directory.defaults.contains(&directory.path) =>
        {
            let remedy =
                "set spinnery.state.dir to a persistent directory that this account can write";
            io::Error::new(cause.kind(), format!("{cause}; {remedy}")).into()
        }
        other => other,
    }
}

/// Upgrades a store of version 1 by copying its records to a new file, which also drops the secrets
/// in free pages.
fn upgrade(directory: &Path) -> io::Result<()> {
    let mut draft = Draft::create(directory)?;
    let image = StoreImage::open_offline(&directory.join(DATABASE_FILE))?;
    let inspection = image.read(&mut |found| draft.put(found.section, found.name, found.value))?;
    refuse_if_damaged(directory, &inspection)?;
    draft.install()?;
    info!("the store now has format {}", LAYOUT.version);
    Ok(())
}

fn refuse_if_damaged(directory: &Path, inspection: &Inspection) -> io::Result<()> {
    if inspection.backup.is_some() {
        let file = directory.join(DATABASE_FILE);
        let remedy = format!("run `spinnery store restore {}`", file.display());
        return Err(io::Error::other(format!("its {DATABASE_FILE} is a backup; {remedy}")));
    }
    inspection.damage.first().map_or(Ok(()), |first| Err(damaged(directory, first)))
}

fn damaged(directory: &Path, cause: &str) -> io::Error {
    io::Error::other(format!(
        "it is damaged: {cause}. With the daemon stopped, `spinnery store verify` lists the damage, \
         `spinnery store restore {}` salvages what is left, and `spinnery store restore BACKUP` \
         returns to a backup. To start a new cluster instead, empty the directory",
        directory.display()
    ))
}

/// Runs `read` on the store in `directory`, whether or not a daemon has it open. Nothing is
/// written.
pub fn read_directory(
    directory: &Path,
    read: impl FnOnce(&StoreImage) -> io::Result<Inspection>,
) -> Result<Inspection, OpenError> {
    let lock = File::open(directory)?;
    match lock.try_lock_shared() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(snapshots::read_live(directory, read)?),
        Err(TryLockError::Error(error)) => return Err(error.into()),
    }
    if draft::is_pending(directory) {
        let cause = "a restore or an upgrade was interrupted; start the daemon to finish it";
        return Err(io::Error::other(cause).into());
    }
    if !holds_store(directory) {
        return Err(io::Error::new(io::ErrorKind::NotFound, "there is no store there").into());
    }
    let mut damage = match LAYOUT.version_in(directory) {
        Err(OpenError::Io(cause)) if cause.kind() == io::ErrorKind::InvalidData => {
            vec![cause.to_string()]
        }
        version => version.map(|_| Vec::new())?,
    };
    let file = directory.join(DATABASE_FILE);
    if !file.exists() {
        damage.push(MISSING_DATABASE.to_owned());
        return Ok(Inspection { damage, backup: None });
    }
    let mut inspection = read(&StoreImage::open_offline(&file)?)?;
    inspection.damage.extend(damage);
    Ok(inspection)
}

/// An operation that replaces the store in a directory that no daemon has open.
pub struct Replacement {
    directory: PathBuf,
    _lock: File,
}

impl Replacement {
    pub fn begin(directory: &StoreDirectory) -> Result<Self, OpenError> {
        location::prepare(directory)?;
        let lock = spinnery_storage::lock_directory(&directory.path, OWNER)?;
        if let Err(newer @ OpenError::Newer { .. }) = LAYOUT.version_in(&directory.path) {
            return Err(newer);
        }
        draft::finish_or_discard(&directory.path)?;
        Ok(Replacement { directory: directory.path.clone(), _lock: lock })
    }

    /// The store that is to be replaced, if its database can be opened at all.
    pub fn current(&self) -> Option<StoreImage> {
        StoreImage::open_offline(&self.directory.join(DATABASE_FILE)).ok()
    }

    /// Installs the store that `fill` writes. The files of the replaced one, if there was one, are
    /// kept in a subdirectory with the given name, whose path is returned.
    pub fn finish(
        self,
        subdirectory: &str,
        fill: impl FnOnce(&mut Draft) -> io::Result<()>,
    ) -> io::Result<Option<PathBuf>> {
        let mut draft = Draft::create(&self.directory)?;
        fill(&mut draft)?;
        let kept = holds_store(&self.directory).then(|| self.directory.join(subdirectory));
        if let Some(kept) = &kept {
            DirBuilder::new().mode(0o700).create(kept)?;
            for name in STORE_FILES {
                draft::ignore_not_found(fs::hard_link(self.directory.join(name), kept.join(name)))?;
            }
            File::open(kept)?.sync_all()?;
        }
        draft.install()?;
        spinnery_storage::abandon_move(&self.directory)?;
        Ok(kept)
    }
}

fn table(name: &str) -> TableDefinition<'_, &'static [u8], &'static [u8]> {
    TableDefinition::new(name)
}
