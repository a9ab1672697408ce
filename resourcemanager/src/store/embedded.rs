//! A store in one private folder: `VERSION`, and a redb database with a table for each section.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};
use spinnery_conf::recovery::{StoreDirectory, warning_about};
use tracing::{info, warn};

use super::{Backend, Change, FORMAT, OpenError, Section};

/// The kernel's cache does the rest, and is not the daemon's memory.
const CACHE_BYTES: usize = 256 << 10;

pub struct Embedded {
    file: PathBuf,
    /// After an error redb takes no more calls until it is opened again.
    database: Option<Database>,
    /// Unlike redb's own lock, this one is held across that.
    _lock: File,
}

impl Embedded {
    /// Opens the store for the daemon, after moving one that lies at an earlier default.
    pub fn start(directory: &StoreDirectory) -> Result<Self, OpenError> {
        for former in &directory.former {
            FORMAT.relocate(former, &directory.path, "ResourceManager")?;
        }
        match warning_about(&directory.path) {
            Some(warning) => warn!("{warning}"),
            None => info!(directory = ?directory.path, "opening the store"),
        }
        Embedded::open(&directory.path)
    }

    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        let lock = FORMAT.claim(folder, "ResourceManager")?;
        let mut store = Embedded { file: folder.join("state.redb"), database: None, _lock: lock };
        store.with_database(|_| Ok(()))?;
        store._lock.sync_all()?;
        Ok(store)
    }

    fn with_database<T>(
        &mut self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> io::Result<T> {
        let open = || Database::builder().set_cache_size(CACHE_BYTES).create(&self.file);
        let database = self.database.take().map_or_else(open, Ok).map_err(io::Error::other)?;
        let result = work(&database).map_err(io::Error::other)?;
        self.database = Some(database);
        Ok(result)
    }
}

fn table(section: Section) -> TableDefinition<'static, &'static [u8], &'static [u8]> {
    TableDefinition::new(section.name())
}

impl Backend for Embedded {
    fn get(&mut self, section: Section, names: &[String]) -> io::Result<Vec<Option<Vec<u8>>>> {
        self.with_database(|database| match database.begin_read()?.open_table(table(section)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(vec![None; names.len()]),
            table => {
                let table = table?;
                let get =
                    |name: &String| Ok(table.get(name.as_bytes())?.map(|it| it.value().into()));
                names.iter().map(get).collect()
            }
        })
    }

    fn names(&mut self, section: Section) -> io::Result<Vec<String>> {
        self.with_database(|database| match database.begin_read()?.open_table(table(section)) {
            Err(TableError::TableDoesNotExist(_)) => Ok(Vec::new()),
            table => (table?.iter()?)
                .map(|entry| Ok(String::from_utf8_lossy(entry?.0.value()).into_owned()))
                .collect(),
        })
    }

    fn write(&mut self, changes: &[Change]) -> io::Result<()> {
        self.with_database(|database| {
            let transaction = database.begin_write()?;
            for section in Section::ALL {
                let mut own = changes.iter().filter(|change| change.section == section).peekable();
                if own.peek().is_none() {
                    continue;
                }
                let mut table = transaction.open_table(table(section))?;
                for Change { name, value, .. } in own {
                    match value {
                        Some(value) => table.insert(name.as_bytes(), &value[..])?,
                        None => table.remove(name.as_bytes())?,
                    };
                }
            }
            Ok(transaction.commit()?)
        })
    }
}
