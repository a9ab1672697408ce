//! A store's directory: private, locked, and of a known version. Whoever could read it could sign
//! tokens, and whoever could write it could run anything.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use tracing::info;

use crate::{Format, OpenError};

/// Holds the format's number, and marks a directory as a store. It is a file of its own because
/// merely opening a database changes that database.
pub const VERSION_FILE: &str = "VERSION";
/// How long a daemon waits for those who only read the store.
const READER_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Format {
    /// Creates the store's directory if need be, and locks it for this `daemon` until the result is
    /// dropped.
    pub fn claim(self, directory: &Path, daemon: &str) -> Result<File, OpenError> {
        let lock = self.lock(directory, daemon)?;
        if self.version_in(directory)?.is_none() {
            self.write_version(directory)?;
        }
        Ok(lock)
    }

    /// As [`Format::claim`], but leaves it to the caller to write the version of a new store.
    pub fn lock(self, directory: &Path, daemon: &str) -> Result<File, OpenError> {
        let lock = lock_directory(directory, daemon)?;
        if self.version_in(directory)?.is_none() {
            crate::relocation::refuse_unfinished_move(directory)?;
        }
        Ok(lock)
    }

    /// `None` if no store has been created there. A newer format is an error.
    pub fn version_in(self, directory: &Path) -> Result<Option<u64>, OpenError> {
        let bytes = match fs::read(directory.join(VERSION_FILE)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        match String::from_utf8_lossy(&bytes).trim().parse::<u64>() {
            Ok(version) if version > self.version.into() => Err(self.newer(version)),
            Ok(version) => Ok(Some(version)),
            Err(_) => {
                Err(io::Error::new(ErrorKind::InvalidData, "its file VERSION holds no number")
                    .into())
            }
        }
    }

    pub fn write_version(self, directory: &Path) -> io::Result<()> {
        replace_file(directory, VERSION_FILE, format!("{}\n", self.version).as_bytes())
    }
}

/// After a crash the file has either its old or its new contents.
pub fn replace_file(directory: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let draft_path = directory.join(format!("{name}.new"));
    let mut draft = File::create(&draft_path)?;
    draft.write_all(contents)?;
    draft.sync_all()?;
    fs::rename(draft_path, directory.join(name))?;
    File::open(directory)?.sync_all()
}

/// Creates the directory if need be, locks it and makes it private, whatever it holds.
pub fn lock_directory(directory: &Path, daemon: &str) -> io::Result<File> {
    directory.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let lock = File::open(directory)?;
    let metadata = lock.metadata()?;
    let user = rustix::process::geteuid().as_raw();
    if metadata.uid() != user {
        return Err(io::Error::other(format!(
            "the directory belongs to uid {}, and this daemon runs as uid {user}; if you trust what \
             is in it, chown it",
            metadata.uid()
        )));
    }
    if metadata.mode() & 0o022 != 0 && fs::read_dir(directory)?.next().is_some() {
        return Err(io::Error::other(
            "others may write to the directory; if you trust what is in it, chmod it to 0700",
        ));
    }
    lock_exclusively(&lock, directory, daemon)?;
    lock.set_permissions(Permissions::from_mode(0o700))?;
    Ok(lock)
}

/// A daemon's lock is exclusive, and is an error. A reader's is shared, and is waited for.
fn lock_exclusively(lock: &File, directory: &Path, daemon: &str) -> io::Result<()> {
    let mut waiting_since = None;
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => {}
            outcome => return Ok(outcome?),
        }
        match lock.try_lock_shared() {
            Ok(()) => lock.unlock()?,
            Err(TryLockError::WouldBlock) => {
                let cause = format!("another {daemon} is using it");
                return Err(io::Error::new(ErrorKind::WouldBlock, cause));
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
        let start = waiting_since.get_or_insert_with(|| {
            info!(?directory, "waiting for a process that reads the store, such as a backup");
            Instant::now()
        });
        if start.elapsed() > READER_TIMEOUT {
            let cause = format!(
                "a process such as `spinnery store backup` has been reading it for {} minutes",
                READER_TIMEOUT.as_secs() / 60
            );
            return Err(io::Error::new(ErrorKind::TimedOut, cause));
        }
        std::thread::sleep(POLL_INTERVAL);
    }
}
