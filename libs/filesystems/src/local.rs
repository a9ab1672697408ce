//! `file://`: this machine's files, or a shared directory that is mounted on it.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown};
use std::path::Path;
use std::rc::Rc;

use nix::unistd::Group;
use spinnery_conf::accounts;

use crate::{FileStatus, FileSystem, NewFile};

/// The local file system, accessed with this process's own permissions.
pub struct LocalFileSystem;

impl FileSystem for LocalFileSystem {
    fn status(&self, path: &str) -> io::Result<FileStatus> {
        Ok(status_of(Path::new(path), &fs::metadata(path)?))
    }

    fn list(
        &self,
        path: &str,
        visit: &mut dyn FnMut(FileStatus) -> io::Result<()>,
    ) -> io::Result<()> {
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // Links are not followed, so that a recursive walk cannot leave the directory through
            // one.
            if let Some(metadata) = unless_missing(entry.metadata())? {
                visit(status_of(&entry.path(), &metadata))?;
            }
        }
        Ok(())
    }

    fn open(self: Rc<Self>, path: &str, part: Range<u64>) -> io::Result<Box<dyn Read>> {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(part.start))?;
        Ok(Box::new(file.take(part.end.saturating_sub(part.start))))
    }

    fn create(self: Rc<Self>, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>> {
        // The file is created afresh, so that nothing is written through a link left at this path.
        unless_missing(fs::remove_file(path))?;
        let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        Ok(Box::new(file))
    }

    fn create_directories(&self, path: &str, mode: u32) -> io::Result<()> {
        let missing: Vec<_> =
            Path::new(path).ancestors().take_while(|ancestor| !ancestor.is_dir()).collect();
        for directory in missing.into_iter().rev() {
            match DirBuilder::new().mode(mode).create(directory) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists && directory.is_dir() => {}
                created => created.and_then(|()| set_mode(directory, mode))?,
            }
        }
        Ok(())
    }

    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        set_mode(Path::new(path), mode)
    }

    fn set_owner(&self, path: &str, user: Option<&str>, group: Option<&str>) -> io::Result<()> {
        let unknown = |name| io::Error::other(format!("this machine does not know {name:?}"));
        let gid_of = |name| Some(Group::from_name(name).ok()??.gid.as_raw());
        let uid = user.map(|name| accounts::uid_of(name).ok_or_else(|| unknown(name)));
        let gid = group.map(|name| gid_of(name).ok_or_else(|| unknown(name)));
        chown(path, uid.transpose()?, gid.transpose()?)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn delete(&self, path: &str) -> io::Result<bool> {
        let removed = fs::symlink_metadata(path).and_then(|metadata| match metadata.is_dir() {
            true => fs::remove_dir_all(path),
            false => fs::remove_file(path),
        });
        Ok(unless_missing(removed)?.is_some())
    }
}

impl NewFile for File {
    fn finish(self: Box<Self>) -> io::Result<()> {
        self.sync_all()
    }
}

/// Sets the permissions. Like `chmod`, it keeps a directory's set-group-id bit, which gives new
/// files the directory's group.
fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let metadata = fs::metadata(path)?;
    let kept = if metadata.is_dir() { metadata.mode() & 0o2000 } else { 0 };
    fs::set_permissions(path, Permissions::from_mode(mode | kept))
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

fn status_of(path: &Path, metadata: &Metadata) -> FileStatus {
    let uid = metadata.uid();
    let gid = metadata.gid();
    let seconds = metadata.mtime();
    FileStatus {
        name: path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        is_directory: metadata.is_dir(),
        bytes: metadata.len(),
        modified_ms: seconds.saturating_mul(1000).saturating_add(metadata.mtime_nsec() / 1_000_000),
        mode: metadata.mode() & 0o1777,
        owner: accounts::name_of(uid).unwrap_or_else(|| uid.to_string()),
        group: accounts::group_name_of(gid).unwrap_or_else(|| gid.to_string()),
    }
}
