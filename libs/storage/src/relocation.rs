//! Moves a store to another directory, so that a crash at any point loses nothing.
//!
//! A rename is not enough: the source may be in /tmp, which is often another file system, and the
//! packages' directories have a parent that only root can write. So the files are copied. The
//! target counts as a store once it has its `VERSION`, which is copied last, and the source stops
//! being one when its `VERSION` is deleted. A marker file in the target names the source
//! throughout, so that the next start can finish an interrupted move.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tracing::{info, warn};

use crate::directory::{VERSION_FILE, lock_directory, replace_file};
use crate::{Format, OpenError};

const MARKER_FILE: &str = "MOVED-FROM";
const MARKER_DRAFT: &str = "MOVED-FROM.new";

impl Format {
    /// Moves the store in `source` to `target`, if there is one and it is private to this account.
    /// Returns whether a store was moved. Call it before [`Format::lock_or_create`]. Only regular
    /// files are moved.
    ///
    /// If both directories hold a store, the target's is kept, and it is an error if the source's
    /// was written later.
    pub fn relocate(self, source: &Path, target: &Path, daemon: &str) -> Result<bool, OpenError> {
        let is_resumed = unfinished_move(target).is_some_and(|named| named == source);
        let has_store = |directory: &Path| directory.join(VERSION_FILE).exists();
        let is_copied = is_resumed && has_store(target);
        let is_source_ours = is_private(source);
        let has_work = is_copied || (is_source_ours && has_store(source));
        if !has_work {
            if has_store(source) {
                warn!("{} is not private to this account, so it is ignored", source.display());
            }
            return Ok(false);
        }
        if is_same_directory(source, target) {
            return Ok(false);
        }

        let in_source = |error: io::Error| {
            io::Error::new(error.kind(), format!("moving it from {}: {error}", source.display()))
        };
        let target_lock = lock_directory(target, daemon)?;
        let _source_lock = is_source_ours
            .then(|| lock_directory(source, daemon))
            .transpose()
            .map_err(in_source)?;
        if !is_resumed && has_store(target) {
            return keep_target(source, target).map(|()| false).map_err(OpenError::from);
        }
        if !is_copied {
            self.version_in(source)?;
            copy(source, target, is_resumed).map_err(in_source)?;
        }
        if is_source_ours {
            delete(source).map_err(in_source)?;
        }
        fs::remove_file(target.join(MARKER_FILE))?;
        target_lock.sync_all()?;
        info!("moved the store from {} to {}", source.display(), target.display());
        Ok(true)
    }
}

/// The source of a move to this directory that was interrupted, if there was one.
pub fn unfinished_move(directory: &Path) -> Option<PathBuf> {
    Some(OsStr::from_bytes(&fs::read(directory.join(MARKER_FILE)).ok()?).into())
}

/// Fails if the directory holds an unfinished copy of a store. That happens if a reboot empties the
/// source during a move, and the copy must not be mistaken for a new store.
pub(crate) fn refuse_unfinished_move(directory: &Path) -> io::Result<()> {
    let Some(source) = unfinished_move(directory) else { return Ok(()) };
    Err(io::Error::other(format!(
        "it is an unfinished copy of the store in {}, which is gone; restore a backup, or empty the \
         directory to start anew",
        source.display()
    )))
}

/// Forgets an unfinished move to this directory, whose store has been replaced since.
pub fn abandon_move(directory: &Path) -> io::Result<()> {
    remove_if_present(&directory.join(MARKER_FILE))
}

fn remove_if_present(file: &Path) -> io::Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed,
    }
}

/// Whether this is a real directory that only this account can write. Anyone can create directories
/// and links in /tmp, and must not be able to plant a store there.
fn is_private(directory: &Path) -> bool {
    let account = rustix::process::geteuid().as_raw();
    directory
        .symlink_metadata()
        .is_ok_and(|found| found.is_dir() && found.uid() == account && found.mode() & 0o022 == 0)
}

fn is_same_directory(one: &Path, other: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

fn keep_target(source: &Path, target: &Path) -> io::Result<()> {
    if last_change(source)? > last_change(target)? {
        return Err(io::Error::other(format!(
            "{} holds a store too, which was written later; delete the one that is out of date",
            source.display()
        )));
    }
    warn!("{} holds an older store, which is not used; delete it", source.display());
    Ok(())
}

fn last_change(directory: &Path) -> io::Result<SystemTime> {
    files_in(directory)?.iter().try_fold(SystemTime::UNIX_EPOCH, |latest, file| {
        Ok(latest.max(file.symlink_metadata()?.modified()?))
    })
}

fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let is_marker = entry.file_name() == MARKER_FILE || entry.file_name() == MARKER_DRAFT;
        if entry.file_type()?.is_file() && !is_marker {
            files.push(entry.path());
        }
    }
    Ok(files)
}

fn copy(source: &Path, target: &Path, is_resumed: bool) -> io::Result<()> {
    for file in files_in(target)? {
        if !is_resumed {
            return Err(io::Error::other(format!("{} is in the way", file.display())));
        }
        fs::remove_file(file)?;
    }
    replace_file(target, MARKER_FILE, source.as_os_str().as_bytes())?;
    for file in files_in(source)? {
        if let Some(name) = file.file_name().filter(|&name| name != VERSION_FILE) {
            fs::copy(&file, target.join(name))?;
            File::open(target.join(name))?.sync_all()?;
        }
    }
    File::open(target)?.sync_all()?;
    replace_file(target, VERSION_FILE, &fs::read(source.join(VERSION_FILE))?)
}

fn delete(source: &Path) -> io::Result<()> {
    remove_if_present(&source.join(VERSION_FILE))?;
    File::open(source)?.sync_all()?;
    files_in(source)?.into_iter().try_for_each(fs::remove_file)?;
    // This may fail: the directory may hold other entries, or its parent may be read-only to us.
    let _ = fs::remove_dir(source);
    Ok(())
}
