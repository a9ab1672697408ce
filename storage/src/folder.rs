//! A store's folder. Whoever could read it could sign tokens, and whoever could write it could run
//! anything.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

use crate::{Format, OpenError};

impl Format {
    /// Makes the folder if need be, and takes it for this `daemon` until the result is dropped.
    pub fn claim(self, folder: &Path, daemon: &str) -> Result<File, OpenError> {
        let lock = lock(folder, daemon)?;
        // It is a file of its own since merely opening a database changes that.
        let version_file = folder.join("VERSION");
        match fs::read_to_string(&version_file) {
            Ok(text) => match text.trim().parse::<u64>() {
                Ok(version) if version > self.version.into() => return Err(self.newer(version)),
                Ok(_) => {}
                Err(_) => return Err(io::Error::other("its file VERSION holds no number").into()),
            },
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let mut draft = File::create(folder.join("VERSION.new"))?;
                writeln!(draft, "{}", self.version)?;
                draft.sync_all()?;
                fs::rename(folder.join("VERSION.new"), version_file)?;
            }
            Err(error) => return Err(error.into()),
        }
        lock.set_permissions(Permissions::from_mode(0o700))?;
        Ok(lock)
    }
}

fn lock(folder: &Path, daemon: &str) -> io::Result<File> {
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
        TryLockError::WouldBlock => {
            io::Error::new(ErrorKind::WouldBlock, format!("another {daemon} is using it"))
        }
        TryLockError::Error(error) => error,
    })?;
    Ok(lock)
}
