//! Writes a complete new database: a backup, or a store that then replaces the directory's.
//!
//! A store has several files, which must be replaced together. They are first written under other
//! names, as a draft. Renaming the draft's database to [`READY`] is the commit point. If a crash
//! interrupts the steps after it, whoever opens the directory next finishes them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use redb::backends::FileBackend;
use redb::{Database, WriteTransaction};

use super::secrets::{RecordName, Secrets};
use super::{BACKUP_TABLE, CACHE_BYTES, COMMIT_FILE, DATABASE_FILE, KEY_FILE, LAYOUT, table};
use crate::store::Section;

const DATABASE_DRAFT: &str = "state.redb.new";
const KEY_DRAFT: &str = "secrets.keys.new";
const READY: &str = "state.redb.ready";

/// A database that is filled in one transaction.
pub struct NewDatabase {
    transaction: WriteTransaction,
    database: Database,
}

impl NewDatabase {
    /// Creates a database in `file`, which must be empty.
    pub fn create(file: File) -> io::Result<Self> {
        let mut builder = Database::builder();
        let database =
            builder.set_cache_size(CACHE_BYTES).create_with_backend(FileBackend::new(file));
        let database = database.map_err(io::Error::other)?;
        Ok(NewDatabase { transaction: database.begin_write().map_err(io::Error::other)?, database })
    }

    pub fn put(&mut self, section: Section, name: &str, value: &[u8]) -> io::Result<()> {
        self.insert(section.name(), name, value)
    }

    /// Marks the database as a backup, which no daemon opens as its store.
    pub fn describe_backup(&mut self, description: &[u8]) -> io::Result<()> {
        self.insert(BACKUP_TABLE, "description", description)
    }

    pub fn finish(self) -> io::Result<()> {
        self.transaction.commit().map_err(io::Error::other)?;
        self.database.close().map_err(io::Error::other)
    }

    fn insert(&mut self, table_name: &str, name: &str, value: &[u8]) -> io::Result<()> {
        let mut table = self.transaction.open_table(table(table_name)).map_err(io::Error::other)?;
        table.insert(name.as_bytes(), value).map(drop).map_err(io::Error::other)
    }
}

/// A new store that is being written under temporary names, in a directory that the caller has
/// locked.
pub struct Draft {
    database: NewDatabase,
    secrets: Secrets,
    files: DraftFiles,
}

/// A guard that deletes the files of an abandoned draft.
struct DraftFiles {
    directory: PathBuf,
}

impl Drop for DraftFiles {
    fn drop(&mut self) {
        if !self.directory.join(READY).exists() {
            let _ = discard(&self.directory);
        }
    }
}

impl Draft {
    pub fn create(directory: &Path) -> io::Result<Self> {
        let files = DraftFiles { directory: directory.to_owned() };
        let create = |name| {
            let mut options = File::options();
            options.read(true).write(true).create_new(true).mode(0o600).open(directory.join(name))
        };
        let secrets = Secrets::resume(create(KEY_DRAFT)?, BTreeMap::new())?;
        Ok(Draft { database: NewDatabase::create(create(DATABASE_DRAFT)?)?, secrets, files })
    }

    pub fn put(&mut self, section: Section, name: &str, value: &[u8]) -> io::Result<()> {
        if !section.holds_secret(name) {
            return self.database.put(section, name, value);
        }
        let encrypted = self.secrets.encrypt(&RecordName::new(section, name), value)?;
        self.database.put(section, name, &encrypted)
    }

    /// Commits the draft, and makes it the directory's store.
    pub fn install(self) -> io::Result<()> {
        let directory = &self.files.directory;
        self.database.finish()?;
        File::open(directory)?.sync_all()?;
        fs::rename(directory.join(DATABASE_DRAFT), directory.join(READY))?;
        File::open(directory)?.sync_all()?;
        finish_or_discard(directory)
    }
}

/// Whether a draft has been committed but is not in place yet.
pub fn is_pending(directory: &Path) -> bool {
    directory.join(READY).exists()
}

/// Puts a committed draft in place, or deletes an uncommitted one.
pub fn finish_or_discard(directory: &Path) -> io::Result<()> {
    if !is_pending(directory) {
        return discard(directory);
    }
    // This comes first, so that an older release stays away from a half-replaced store.
    LAYOUT.write_version(directory)?;
    ignore_not_found(fs::remove_file(directory.join(COMMIT_FILE)))?;
    ignore_not_found(fs::rename(directory.join(KEY_DRAFT), directory.join(KEY_FILE)))?;
    File::open(directory)?.sync_all()?;
    fs::rename(directory.join(READY), directory.join(DATABASE_FILE))?;
    File::open(directory)?.sync_all()
}

fn discard(directory: &Path) -> io::Result<()> {
    ignore_not_found(fs::remove_file(directory.join(DATABASE_DRAFT)))?;
    ignore_not_found(fs::remove_file(directory.join(KEY_DRAFT)))
}

pub fn ignore_not_found(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
