//! Implements `spinnery store`: backing up, verifying and restoring a store.
//!
//! These commands work directly on the store's files or on ZooKeeper, so they need the same rights
//! as the daemon, and no port has to hand out the signing keys. A backup is an unencrypted redb
//! file with the store's tables and one more table that describes it.

mod report;
mod salvage;
mod zookeeper;

use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub use report::Report;
use salvage::Salvage;
use serde::{Deserialize, Serialize};
use spinnery_conf::recovery::{RecoverySettings, StoreDirectory, StoreKind, ZooKeeperSettings};
use spinnery_records::Timestamp;
use spinnery_storage::{Format, Unreadable};
use tokio::runtime::Handle;

use super::OpenError;
use super::embedded::{
    self, Inspection, NewDatabase, RecordVisitor, Replacement, StoreImage, location,
};

const BACKUP_FORMAT: Format = Format { version: 1 };

#[derive(Serialize, Deserialize)]
struct BackupDescription {
    created_at: u64,
    /// The damage that the store had, because of which records may be missing from the backup.
    damage: Vec<String>,
}

/// Why a backup, a verification or a restore failed.
#[derive(Debug, thiserror::Error)]
pub enum MaintenanceError {
    #[error("this configuration has no store: see yarn.resourcemanager.recovery.enabled")]
    NoStore,
    #[error("cannot read {place}: {cause}")]
    Read { place: String, cause: OpenError },
    #[error("cannot write {place}: {cause}")]
    Write { place: String, cause: OpenError },
    #[error("{place} holds no record that can be read, so the store is left as it is: {damage}")]
    NothingToRestore { place: String, damage: String },
}

/// The result of a restore.
pub struct Restored {
    /// What was restored, and what was lost.
    pub report: Report,
    /// The epoch of the next start.
    pub epoch: u32,
    /// Where the files of the replaced store are kept.
    pub replaced: Option<PathBuf>,
}

/// The maintenance commands for the store that a configuration names. Its methods block, and must
/// run outside the tokio runtime.
pub struct Maintenance {
    location: Location,
    max_completed: u64,
    runtime: Handle,
}

enum Location {
    EmbeddedBackend(StoreDirectory),
    ZooKeeper(Box<ZooKeeperSettings>),
}

impl Maintenance {
    pub fn new(settings: &RecoverySettings, runtime: Handle) -> Result<Self, MaintenanceError> {
        let location = match (&settings.store, &settings.zookeeper) {
            (StoreKind::Directory(directory), _) => Location::EmbeddedBackend(directory.clone()),
            (StoreKind::ZooKeeper, Some(zookeeper)) => {
                Location::ZooKeeper(Box::new(zookeeper.clone()))
            }
            _ => return Err(MaintenanceError::NoStore),
        };
        Ok(Maintenance { location, max_completed: settings.max_stored_completed, runtime })
    }

    /// Where the store is, for messages.
    pub fn place(&self) -> String {
        match &self.location {
            Location::EmbeddedBackend(directory) => current_path(directory).display().to_string(),
            Location::ZooKeeper(zookeeper) => format!("ZooKeeper's {}", zookeeper.root),
        }
    }

    /// Reads every record, and reports what the store holds and what is damaged.
    pub fn verify(&self) -> Result<Report, MaintenanceError> {
        let mut report = Report::default();
        let inspection = self.read(&mut |found| report.check(&found).map(drop))?;
        if inspection.backup.is_some() {
            report.damage.push("the store's file is a backup, which has to be restored".into());
        }
        report.damage.splice(..0, inspection.damage);
        Ok(report)
    }

    /// Writes a backup, and returns its report and its path. The backup of a damaged store gets the
    /// suffix `.partial`, so that it never replaces a good one.
    pub fn backup(
        &self,
        path: &Path,
        now: Timestamp,
    ) -> Result<(Report, PathBuf), MaintenanceError> {
        let cannot_write = |cause: io::Error| MaintenanceError::Write {
            place: path.display().to_string(),
            cause: cause.into(),
        };
        let directory = self.directory_for_backup(path).map_err(cannot_write)?;
        let draft = tempfile::NamedTempFile::new_in(directory).map_err(cannot_write)?;
        let mut database = draft.reopen().and_then(NewDatabase::create).map_err(cannot_write)?;

        let mut report = Report::default();
        let mut written = Ok(());
        let inspection = self.read(&mut |found| {
            if report.check(&found)? && written.is_ok() {
                written = database.put(found.section, found.name, found.value);
            }
            Ok(())
        })?;
        report.damage.splice(..0, inspection.damage);

        let path = match report.damage.is_empty() {
            true => path.to_owned(),
            false => path.with_added_extension("partial"),
        };
        let description = BackupDescription { created_at: now.0, damage: report.damage.clone() };
        let finish = || {
            written?;
            database.describe_backup(&BACKUP_FORMAT.seal(&description))?;
            database.finish()?;
            draft.persist(&path)?;
            File::open(directory)?.sync_all()
        };
        finish().map_err(cannot_write)?;
        Ok((report, path))
    }

    /// Replaces the store by what `source` holds: a backup, a store's directory, or its database.
    pub fn restore(&self, source: &Path, now: Timestamp) -> Result<Restored, MaintenanceError> {
        let cannot_write = |cause| MaintenanceError::Write { place: self.place(), cause };
        if let Location::EmbeddedBackend(directory) = &self.location {
            check_restorable(&current_path(directory))
                .map_err(|cause| cannot_write(cause.into()))?;
        }
        let mut salvage = Salvage::default();
        let keys_directory = match &self.location {
            Location::EmbeddedBackend(directory) => Some(current_path(directory)),
            Location::ZooKeeper(_) => None,
        };
        let inspection = read_file(source, keys_directory.as_deref(), |image| salvage.read(image))?;
        let (mut records, mut report) = salvage.finish(self.max_completed);
        add_inspection(source, inspection, &mut report)?;
        if records.is_empty() {
            let place = source.display().to_string();
            let damage = report.damage.join("; ");
            return Err(MaintenanceError::NothingToRestore { place, damage });
        }

        let replaced = match &self.location {
            Location::EmbeddedBackend(directory) => {
                let replacement = Replacement::begin(directory).map_err(cannot_write)?;
                let current_run =
                    replacement.current().and_then(|image| salvage::last_startup_in(&image));
                records.jump_epoch(current_run, now);
                let kept = replacement.finish(&format!("replaced-{}", now.0), |draft| {
                    records
                        .iter()
                        .try_for_each(|(section, name, value)| draft.put(section, name, value))
                });
                kept.map_err(|cause| cannot_write(cause.into()))?
            }
            Location::ZooKeeper(settings) => {
                zookeeper::replace(&self.runtime, settings, &mut records, now)
                    .map_err(cannot_write)?;
                None
            }
        };
        Ok(Restored { report, epoch: records.next_epoch(), replaced })
    }

    fn read(&self, visit: &mut RecordVisitor) -> Result<Inspection, MaintenanceError> {
        let inspection = match &self.location {
            Location::EmbeddedBackend(directory) => {
                let path = current_path(directory);
                location::check_host(directory, &path)
                    .map_err(OpenError::from)
                    .and_then(|()| embedded::read_directory(&path, |image| image.read(visit)))
            }
            Location::ZooKeeper(settings) => zookeeper::read(&self.runtime, settings, visit),
        };
        inspection.map_err(|cause| MaintenanceError::Read { place: self.place(), cause })
    }

    fn directory_for_backup<'a>(&self, path: &'a Path) -> io::Result<&'a Path> {
        if path.symlink_metadata().is_ok_and(|found| !found.is_file()) {
            return Err(io::Error::other("it exists, and is not a regular file"));
        }
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
        let parent = parent.unwrap_or(Path::new("."));
        if let Location::EmbeddedBackend(directory) = &self.location
            && current_path(directory).canonicalize().ok() == Some(parent.canonicalize()?)
        {
            return Err(io::Error::other("a backup belongs outside the store's directory"));
        }
        Ok(parent)
    }
}

/// Checks a backup, a store's directory, or its database, whatever the configuration names.
pub fn verify_file(path: &Path) -> Result<Report, MaintenanceError> {
    let mut report = Report::default();
    let inspection =
        read_file(path, None, |image| image.read(&mut |found| report.check(&found).map(drop)))?;
    add_inspection(path, inspection, &mut report)?;
    Ok(report)
}

/// Runs `read` on a backup, a store's directory or its database. If the database has no key file
/// beside it, the one in `keys_directory` is used.
fn read_file(
    path: &Path,
    keys_directory: Option<&Path>,
    read: impl FnOnce(&StoreImage) -> io::Result<Inspection>,
) -> Result<Inspection, MaintenanceError> {
    let is_in_store =
        path.ends_with(embedded::DATABASE_FILE) && path.with_file_name("VERSION").exists();
    let inspection = if path.is_dir() {
        embedded::read_directory(path, read)
    } else if is_in_store {
        embedded::read_directory(&path.with_file_name("."), read)
    } else {
        let image = StoreImage::open_offline(path).map(|image| match keys_directory {
            Some(directory) => image.or_keys_in(directory),
            None => image,
        });
        image.and_then(|image| read(&image)).map_err(OpenError::from)
    };
    inspection.map_err(|cause| MaintenanceError::Read { place: path.display().to_string(), cause })
}

fn add_inspection(
    path: &Path,
    inspection: Inspection,
    report: &mut Report,
) -> Result<(), MaintenanceError> {
    report.damage.splice(..0, inspection.damage);
    match inspection.backup.map(|value| BACKUP_FORMAT.open::<BackupDescription>(&value)) {
        Some(Ok(description)) => {
            report.backed_up_at = Some(Timestamp(description.created_at));
            let earlier = description.damage.iter().map(|damage| format!("in the store, {damage}"));
            report.damage.extend(earlier);
        }
        Some(Err(Unreadable::Newer(version))) => {
            let cause = BACKUP_FORMAT.newer(version.into());
            return Err(MaintenanceError::Read { place: path.display().to_string(), cause });
        }
        // Its page is reported as damaged.
        Some(Err(Unreadable::Damaged(_))) | None => {}
    }
    Ok(())
}

/// The store's directory, which is an earlier default if the daemon has not moved the store yet.
fn current_path(directory: &StoreDirectory) -> PathBuf {
    let account = rustix::process::geteuid().as_raw();
    // Anyone can create a directory in /tmp.
    let is_ours =
        |path: &PathBuf| path.symlink_metadata().is_ok_and(|found| found.uid() == account);
    let sources = location::sources(directory).into_iter().filter(is_ours);
    let mut places = [directory.path.clone()].into_iter().chain(sources);
    places.find(|place| embedded::holds_store(place)).unwrap_or_else(|| directory.path.clone())
}

/// Fails early, with advice for this command, where taking the directory's lock would fail.
fn check_restorable(directory: &Path) -> io::Result<()> {
    let Ok(opened) = File::open(directory) else { return Ok(()) };
    let owner = opened.metadata()?.uid();
    if owner != rustix::process::geteuid().as_raw() {
        let name = spinnery_conf::accounts::name_of(owner).unwrap_or_else(|| owner.to_string());
        return Err(io::Error::other(format!("it belongs to {name}; run this as that account")));
    }
    opened
        .try_lock_shared()
        .map_err(|_| io::Error::other("a ResourceManager has it open; stop it first"))
}
