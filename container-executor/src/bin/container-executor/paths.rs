//! Turns paths into descriptors. A check is made on what was opened, never on its name, so a rename
//! between the check and the use changes nothing.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags, Stat, fstat, openat, readlinkat};
use rustix::io::Errno;
use rustix::process::getuid;

use crate::failure::{Code, IoContext, Result, quoted};

/// Linux's own limit.
const MAX_LINKS: usize = 40;

pub fn open_at(directory: impl AsFd, name: impl AsRef<Path>, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(openat(directory, name.as_ref(), flags | OFlags::CLOEXEC, Mode::empty())?)
}

pub fn open_subdirectory(parent: impl AsFd, name: impl AsRef<OsStr>) -> io::Result<OwnedFd> {
    open_at(parent, name.as_ref(), OFlags::DIRECTORY | OFlags::NOFOLLOW)
}

/// Resolves an absolute path one name at a time, and shows `inspect` each directory, link and file
/// on the way. The descriptor is an `O_PATH` one, which cannot be read.
pub fn walk(
    path: &Path,
    mut inspect: impl FnMut(&Path, &Stat) -> io::Result<()>,
) -> io::Result<OwnedFd> {
    let names = |path: &Path| path.iter().rev().map(OsString::from).collect::<Vec<_>>();
    let mut ahead = names(path);
    let mut current = open_at(CWD, "/", OFlags::PATH)?;
    let mut current_path = PathBuf::from("/");
    let mut links = 0;
    while let Some(name) = ahead.pop() {
        let next = open_at(&current, &name, OFlags::PATH | OFlags::NOFOLLOW)?;
        let place = step(&current_path, &name);
        let status = fstat(&next)?;
        inspect(&place, &status)?;
        if kind(&status) != FileType::Symlink {
            current = next;
            current_path = place;
        } else if links < MAX_LINKS {
            links += 1;
            let target = OsString::from_vec(readlinkat(&next, "", Vec::new())?.into_bytes());
            ahead.extend(names(target.as_ref()));
        } else {
            return Err(Errno::LOOP.into());
        }
    }
    Ok(current)
}

/// Where one more name leads from a path that has no link in it.
pub fn step(from: &Path, name: &OsStr) -> PathBuf {
    match name.to_str() {
        Some(".") => from.to_owned(),
        Some("..") => from.parent().unwrap_or(from).to_owned(),
        _ => from.join(name),
    }
}

/// Opens a directory by a path whose links are all root's, so that it is where its name says.
pub fn open_through_root_links(path: &Path) -> io::Result<OwnedFd> {
    let place = walk(path, |place, status| match kind(status) {
        FileType::Symlink if status.st_uid != 0 => {
            Err(io::Error::other(format!("the link {} is not root's", place.display())))
        }
        _ => Ok(()),
    })?;
    open_subdirectory(place, ".")
}

/// A path to what is already open, for the calls that take no descriptor.
pub fn path_of(descriptor: &OwnedFd) -> String {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd())
}

pub fn kind(status: &Stat) -> FileType {
    FileType::from_raw_mode(status.st_mode)
}

/// Fails unless the open directory belongs to the caller.
pub fn require_owned_by_caller(directory: &OwnedFd, path: &Path, code: Code) -> Result<Stat> {
    let status = fstat(directory).context(code, "examine", path)?;
    let owner = status.st_uid;
    let caller = getuid().as_raw();
    let path = quoted(path);
    if owner != caller {
        return Err(code.because(format!(
            "{path} belongs to uid {owner}, not to the NodeManager's account; if it is meant for \
             YARN alone, run: chown -R {caller} {path}"
        )));
    }
    Ok(status)
}
