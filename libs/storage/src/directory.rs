//! Creates, locks and versions a store's directory.
//!
//! The directory must be private: whoever could read it could sign tokens, and whoever could write
//! it could run anything.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, Instant};

use tracing::info;

use crate::{Format, OpenError};

/// The file that holds the format's version and marks a directory as a store. It is separate from
/// the database because merely opening a database changes it.
pub const VERSION_FILE: &str = "VERSION";
/// How long a daemon waits for processes that only read the store, such as a backup.
const READER_TIMEOUT: Duration = Duration::from_secs(600);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl Format {
    /// Creates the store's directory and its version file if they are missing, and locks the
    /// directory until the returned file is dropped. `daemon` names the caller in messages.
    pub fn lock_or_create(self, directory: &Path, daemon: &str) -> Result<File, OpenError> {
        let lock = self.lock(directory, daemon)?;
        if self.version_in(directory)?.is_none() {
            self.write_version(directory)?;
        }
        Ok(lock)
    }

    /// Like [`Format::lock_or_create`], but leaves it to the caller to write the version of a new
    /// store.
    pub fn lock(self, directory: &Path, daemon: &str) -> Result<File, OpenError> {
        let lock = lock_directory(directory, daemon)?;
        if self.version_in(directory)?.is_none() {
            crate::relocation::refuse_unfinished_move(directory)?;
        }
        Ok(lock)
    }

    /// The version of the store in `directory`, or `None` if there is none. A newer format is an
    /// error.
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

/// Replaces a file atomically: after a crash it has either its old or its new contents.
pub fn replace_file(directory: &Path, name: &str, contents: &[u8]) -> io::Result<()> {
    let draft_path = directory.join(format!("{name}.new"));
    let mut draft = File::create(&draft_path)?;
    draft.write_all(contents)?;
    draft.sync_all()?;
    fs::rename(draft_path, directory.join(name))?;
    File::open(directory)?.sync_all()
}

/// Creates the directory if it is missing, locks it and sets its mode to 0700, without checking for
/// a store. A directory that another user owns or could have written to is refused.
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

/// Takes the exclusive lock. It fails at once if another daemon holds that lock, and waits if
/// readers hold the shared one.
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
