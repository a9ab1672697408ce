//! A store in one private folder: `VERSION`, and a redb database with a table for each section.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use super::envelope::VERSION;
use super::{Backend, Change, OpenError, Section};

/// The kernel's cache does the rest, and is not the daemon's memory.
const CACHE_BYTES: usize = 2 << 20;

pub struct Embedded {
    file: PathBuf,
    /// After an error redb takes no more calls until it is opened again.
    database: Option<Database>,
    /// Unlike redb's own lock, this one is held across that.
    _lock: File,
}

impl Embedded {
    pub fn open(folder: &Path) -> Result<Self, OpenError> {
        let lock = claim_folder(folder)?;
        // It is a file of its own since merely opening the database changes that.
        let version_file = folder.join("VERSION");
        match fs::read_to_string(&version_file) {
            Ok(text) => match text.trim().parse::<u64>() {
                Ok(version) if version > VERSION.into() => return Err(OpenError::Newer(version)),
                Ok(_) => {}
                Err(_) => return Err(io::Error::other("its file VERSION holds no number").into()),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let mut draft = File::create(folder.join("VERSION.new"))?;
                writeln!(draft, "{VERSION}")?;
                draft.sync_all()?;
                fs::rename(folder.join("VERSION.new"), version_file)?;
            }
            Err(error) => return Err(error.into()),
        }
        lock.set_permissions(Permissions::from_mode(0o700))?;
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

/// Whoever could read the folder could sign tokens, and whoever could write it could run anything.
fn claim_folder(folder: &Path) -> io::Result<File> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let lock = File::open(folder)?;
    let (metadata, user) = (lock.metadata()?, rustix::process::geteuid().as_raw());
    if metadata.uid() != user {
        return Err(io::Error::other(format!(
            "the folder belongs to uid {}, and this daemon runs as uid {user}; if you trust what \
             is in it, chown it",
            metadata.uid()
        )));
    }
    if metadata.mode() & 0o022 != 0 && fs::read_dir(folder)?.next().is_some() {
        return Err(io::Error::other(
            "others may write to the folder; if you trust what is in it, chmod it to 0700",
        ));
    }
    lock.try_lock().map_err(|error| match error {
        fs::TryLockError::WouldBlock => io::Error::other("another ResourceManager is using it"),
        fs::TryLockError::Error(error) => error,
    })?;
    Ok(lock)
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
