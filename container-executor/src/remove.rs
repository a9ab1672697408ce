//! Removes a directory tree that a job has written, whatever links, modes or depth it has.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, chmod, fstat, openat, unlinkat};
use rustix::io::Errno;

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A directory on the way down, which is closed while the walk is below it.
struct Level {
    name: CString,
    identity: (u64, u64),
    subdirectories: Vec<CString>,
}

/// Removes whatever is at `path`, following no link. It is fine if nothing is.
///
/// Unlike `std::fs::remove_dir_all`, this gets into directories without permission bits, and needs
/// neither a descriptor nor a stack frame for each level of nesting.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    remove_at(CWD, &CString::new(path.as_os_str().as_bytes())?)
}

/// Like [`remove_tree`], for a name in an open directory.
pub fn remove_at(parent: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
    if let Ok(()) | Err(Errno::NOENT) = unlinkat(parent, name, AtFlags::empty()) {
        return Ok(());
    }
    empty_at(parent, name)?;
    match unlinkat(parent, name, AtFlags::REMOVEDIR) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// Removes all that a directory holds, and goes on past what cannot be removed.
pub fn empty_at(parent: BorrowedFd<'_>, name: &CStr) -> io::Result<()> {
    let mut first_failure = Ok(());
    let (mut directory, top) = match enter(parent, name.to_owned(), &mut first_failure) {
        Err(Errno::NOENT) => return Ok(()),
        entered => entered?,
    };
    let mut levels = vec![top];
    while let Some(mut level) = levels.pop() {
        if let Some(name) = level.subdirectories.pop() {
            levels.push(level);
            match enter(directory.as_fd(), name, &mut first_failure) {
                Ok((inner, level)) => {
                    directory = inner;
                    levels.push(level);
                }
                Err(error) => note(&mut first_failure, Err(error)),
            }
        } else if let Some(above) = levels.last() {
            directory = openat(&directory, c"..", DIRECTORY, Mode::empty())?;
            if identity(&directory)? != above.identity {
                return Err(io::Error::other("a directory was moved while it was being removed"));
            }
            note(&mut first_failure, unlinkat(&directory, &level.name, AtFlags::REMOVEDIR));
        }
    }
    Ok(first_failure?)
}

/// Opens a directory, and removes everything in it but its subdirectories.
fn enter(
    parent: BorrowedFd<'_>,
    name: CString,
    first_failure: &mut Result<(), Errno>,
) -> Result<(OwnedFd, Level), Errno> {
    let directory = openat(unlock(parent, &name)?, c".", DIRECTORY, Mode::empty())?;
    let mut subdirectories = Vec::new();
    for entry in Dir::read_from(&directory)? {
        let entry = entry?;
        if entry.file_name() != c"." && entry.file_name() != c".." {
            match unlinkat(&directory, entry.file_name(), AtFlags::empty()) {
                Err(Errno::ISDIR) => subdirectories.push(entry.file_name().to_owned()),
                outcome => note(first_failure, outcome),
            }
        }
    }
    let level = Level { name, identity: identity(&directory)?, subdirectories };
    Ok((directory, level))
}

/// Opens a directory, following no link, and restores any permission that its owner has taken from
/// itself.
pub fn unlock(parent: BorrowedFd<'_>, name: &CStr) -> Result<OwnedFd, Errno> {
    let place = openat(parent, name, DIRECTORY | OFlags::PATH, Mode::empty())?;
    let mode = Mode::from_raw_mode(fstat(&place)?.st_mode);
    if !mode.contains(Mode::RWXU) {
        // `fchmod` refuses such a descriptor, and going by name could follow a new link.
        chmod(format!("/proc/self/fd/{}", place.as_raw_fd()), mode | Mode::RWXU)?;
    }
    Ok(place)
}

fn identity(directory: &OwnedFd) -> Result<(u64, u64), Errno> {
    fstat(directory).map(|status| (status.st_dev, status.st_ino))
}

/// Keeps the first failure. A file that is gone already is not one.
fn note(first_failure: &mut Result<(), Errno>, outcome: Result<(), Errno>) {
    if first_failure.is_ok() && outcome != Err(Errno::NOENT) {
        *first_failure = outcome;
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn links_go_and_their_targets_stay() {
        let scratch = tempfile::tempdir().unwrap();
        let tree = scratch.path().join("tree");
        let kept = scratch.path().join("kept");
        fs::create_dir_all(tree.join("a/locked")).unwrap();
        fs::create_dir_all(kept.join("inner")).unwrap();
        symlink(&kept, tree.join("a/locked/link")).unwrap();
        symlink(&kept, scratch.path().join("link")).unwrap();
        fs::set_permissions(tree.join("a/locked"), fs::Permissions::from_mode(0o0)).unwrap();

        for name in ["tree", "link", "missing"] {
            remove_tree(&scratch.path().join(name)).unwrap();
        }
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
        assert!(kept.join("inner").exists());
    }

    #[test]
    fn nesting_beyond_the_longest_path_is_removed() {
        let scratch = tempfile::tempdir().unwrap();
        let mut directory = openat(CWD, scratch.path(), DIRECTORY, Mode::empty()).unwrap();
        for _ in 0..5000 {
            rustix::fs::mkdirat(&directory, "d", Mode::RWXU).unwrap();
            directory = openat(&directory, "d", DIRECTORY, Mode::empty()).unwrap();
        }
        drop(directory);
        remove_tree(&scratch.path().join("d")).unwrap();
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
    }
}
