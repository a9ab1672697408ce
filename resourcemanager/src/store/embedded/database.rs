//! The open redb database of the embedded store, with its key file and its commit file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use redb::{
    DatabaseError, ReadTransaction, ReadableDatabase, ReadableTable, StorageError, TableError,
};

use super::image::StoreImage;
use super::pages::Header;
use super::secrets::{self, RecordName, Secrets};
use super::{CACHE_BYTES, COMMIT_FILE, DATABASE_FILE, KEY_FILE, damaged, refuse_if_damaged, table};
use crate::store::{Change, FORMAT, Section};

/// An open embedded store, which encrypts secrets and records each finished commit.
pub struct Database {
    directory: PathBuf,
    /// `None` after an error, because redb refuses further calls until it is reopened.
    redb: Option<redb::Database>,
    /// How often the database has been reopened.
    generation: u64,
    /// The database's file, for reading its header.
    file: File,
    secrets: Secrets,
    commit_file: File,
}

/// A commit whose pages redb does not reuse until this value is dropped.
pub struct Snapshot {
    pub header: Header,
    /// The contents of the key file at that commit.
    pub keys: Vec<u8>,
    generation: u64,
    _transaction: ReadTransaction,
}

impl Database {
    /// Opens the database. It checks every page first, and changes nothing if one is damaged.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let path = directory.join(DATABASE_FILE);
        let mut slots = BTreeMap::new();
        let inspection = StoreImage::open_offline(&path)?.read(&mut |found| {
            slots.extend(found.slot.map(|slot| (RecordName::new(found.section, found.name), slot)));
            Ok(())
        })?;
        refuse_if_damaged(directory, &inspection)?;

        let open = |name| {
            let mut options = File::options();
            options.read(true).write(true).create(true).mode(0o600).open(directory.join(name))
        };
        // Open redb before erasing unused keys: until it has chosen a commit, the other commit's
        // secrets may be needed.
        let redb = open_redb(directory)?;
        let database = Database {
            directory: directory.to_owned(),
            redb: Some(redb),
            generation: 0,
            file: File::open(&path)?,
            secrets: Secrets::resume(open(KEY_FILE)?, slots)?,
            commit_file: open(COMMIT_FILE)?,
        };
        database.record_commit()?;
        database.commit_file.sync_all()?;
        File::open(directory)?.sync_all()?;
        Ok(database)
    }

    pub fn get(&mut self, section: Section, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        let mut values: Vec<Option<Vec<u8>>> =
            self.with_redb(|redb| match redb.begin_read()?.open_table(table(section.name())) {
                Err(TableError::TableDoesNotExist(_)) => Ok(vec![None; names.len()]),
                table => {
                    let table = table?;
                    let get = |name: &String| {
                        Ok(table.get(name.as_bytes())?.map(|stored| stored.value().into()))
                    };
                    names.iter().map(get).collect()
                }
            })?;
        for (name, value) in names.iter().zip(&mut values) {
            if let Some(value) = value
                && section.holds_secret(name)
                && secrets::is_encrypted(value)
            {
                *value = self.secrets.decrypt(name, value)?;
            }
        }
        Ok(values)
    }

    pub fn names(&mut self, section: Section) -> io::Result<Vec<String>> {
        self.with_redb(|redb| match redb.begin_read()?.open_table(table(section.name())) {
            Err(TableError::TableDoesNotExist(_)) => Ok(Vec::new()),
            table => (table?.iter()?)
                .map(|entry| Ok(String::from_utf8_lossy(entry?.0.value()).into_owned()))
                .collect(),
        })
    }

    pub fn write(&mut self, changes: &[Change]) -> io::Result<()> {
        let record = |change: &Change| RecordName::new(change.section, &change.name);
        let is_secret = |change: &&Change| change.section.holds_secret(&change.name);
        let mut encrypted = Vec::with_capacity(changes.len());
        for change in changes {
            let secret = if is_secret(&change) { change.value.as_ref() } else { None };
            encrypted.push(
                secret.map(|value| self.secrets.encrypt(&record(change), value)).transpose()?,
            );
        }
        self.with_redb(|redb| {
            let transaction = redb.begin_write()?;
            for section in Section::ALL {
                let in_section = |(change, _): &(&Change, _)| change.section == section;
                let mut own = changes.iter().zip(&encrypted).filter(in_section).peekable();
                if own.peek().is_none() {
                    continue;
                }
                let mut table = transaction.open_table(table(section.name()))?;
                for (Change { name, value, .. }, encrypted) in own {
                    match encrypted.as_ref().or(value.as_ref()) {
                        Some(value) => table.insert(name.as_bytes(), &value[..])?,
                        None => table.remove(name.as_bytes())?,
                    };
                }
            }
            Ok(transaction.commit()?)
        })?;
        // The changes are durable even if the commit file cannot be written.
        let _ = self.record_commit();
        for change in changes.iter().filter(is_secret) {
            self.secrets.confirm(&record(change), change.value.is_none());
        }
        Ok(())
    }

    pub fn snapshot(&mut self) -> io::Result<Snapshot> {
        Ok(Snapshot {
            _transaction: self.with_redb(|redb| Ok(redb.begin_read()?))?,
            header: Header::read(&self.file)?,
            keys: self.secrets.keys()?,
            generation: self.generation,
        })
    }

    /// Whether the snapshot's pages are still intact, which they may not be after redb was
    /// reopened.
    pub fn has_preserved(&self, snapshot: &Snapshot) -> bool {
        self.redb.is_some() && self.generation == snapshot.generation
    }

    /// Records that the latest commit is finished, so that damage to it cannot be mistaken for a
    /// crash in the middle of it. This needs no sync, because an older id is still true.
    fn record_commit(&self) -> io::Result<()> {
        let id = Header::read(&self.file)?.primary().id;
        self.commit_file.write_all_at(&FORMAT.seal_bytes(&id.to_be_bytes()), 0)
    }

    /// Runs `work` on redb, reopening it first if an earlier call failed.
    fn with_redb<T>(
        &mut self,
        work: impl FnOnce(&redb::Database) -> Result<T, redb::Error>,
    ) -> io::Result<T> {
        let redb = match self.redb.take() {
            Some(redb) => redb,
            None => self.reopen()?,
        };
        let (result, redb) = catch_panics(&self.directory, move || {
            Ok((work(&redb).map_err(io::Error::other)?, redb))
        })?;
        self.redb = Some(redb);
        Ok(result)
    }

    fn reopen(&mut self) -> io::Result<redb::Database> {
        self.generation += 1;
        let image = StoreImage::open_offline(&self.directory.join(DATABASE_FILE))?;
        refuse_if_damaged(&self.directory, &image.read(&mut |_| Ok(()))?)?;
        open_redb(&self.directory)
    }
}

fn open_redb(directory: &Path) -> io::Result<redb::Database> {
    let mut builder = redb::Database::builder();
    builder.set_cache_size(CACHE_BYTES);
    catch_panics(directory, || match builder.open(directory.join(DATABASE_FILE)) {
        Err(DatabaseError::Storage(StorageError::Corrupted(cause))) => {
            Err(damaged(directory, &cause))
        }
        opened => opened.map_err(io::Error::other),
    })
}

/// Runs `work`, and turns a panic into an error. redb panics on some pages that are damaged while
/// it has the file open.
fn catch_panics<T>(directory: &Path, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(damaged(directory, "a page cannot be read")))
}
