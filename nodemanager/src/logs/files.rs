//! Reads a container's log files.
//!
//! The NodeManager reads only plain files of the job's own, since a link could lead it to a file
//! that the job may not read. Only a process with no more than the job's rights follows links.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, fstat, openat, readlinkat, statat, unlinkat,
};
use rustix::io::Errno;
use spinnery_records::{ContainerId, Timestamp};

/// The most files of one directory that are listed.
const MAX_LISTED: usize = 10_000;

/// One log file in a listing.
pub struct LogFile {
    pub name: String,
    pub length: u64,
    pub modified: ModificationTime,
}

/// When a file was last written, as the file system has it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModificationTime {
    seconds: i64,
    nanoseconds: u64,
}

impl ModificationTime {
    /// The time in whole seconds.
    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_i64(self.seconds.saturating_mul(1000))
    }
}

/// A container's log directory on one disk.
pub struct LogDirectory {
    directory: OwnedFd,
    owner: u32,
}

/// A container's logs on all disks, for the NodeManager to read.
pub struct ContainerLogs(Vec<LogDirectory>);

impl LogDirectory {
    /// Opens the directory. None if there is no such directory, or a link in its place.
    pub fn open(root: &Path, container: ContainerId) -> io::Result<Option<Self>> {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let enter = |above, name: String, flags| openat(above, name, flags, Mode::empty());
        let directory = openat(CWD, root, flags | OFlags::PATH, Mode::empty())
            .and_then(|root| {
                let flags = flags | OFlags::NOFOLLOW | OFlags::PATH;
                enter(root, container.application().to_string(), flags)
            })
            .and_then(|above| enter(above, container.to_string(), flags | OFlags::NOFOLLOW));
        let Some(directory) = unless_absent(directory)? else { return Ok(None) };
        Ok(Some(LogDirectory { owner: fstat(&directory)?.st_uid, directory }))
    }

    /// Up to `limit` of the names in it, in any order.
    pub fn names(&self, limit: usize) -> io::Result<Vec<CString>> {
        let names = Dir::read_from(&self.directory)?.map(|entry| Ok(entry?.file_name().to_owned()));
        let is_dots = |name: &CString| matches!(name.as_bytes(), b"." | b"..");
        names.filter(|name| !name.as_ref().is_ok_and(is_dots)).take(limit).collect()
    }

    /// Opens an entry. None for anything but a plain file of the directory's owner.
    pub fn open_own(&self, name: &CStr) -> io::Result<Option<File>> {
        if self.status(name)?.is_none() {
            return Ok(None);
        }
        // A pipe may have taken its place by now, and opening that would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        match unless_absent(openat(&self.directory, name, flags, Mode::empty()))? {
            Some(file) if self.is_own(&fstat(&file)?) => Ok(Some(file.into())),
            _ => Ok(None),
        }
    }

    /// Opens an entry for an upload. None if it has gone. For anything but a file that the job may
    /// read, the error says what it is.
    pub fn open_as_job(&self, name: &CStr) -> io::Result<Option<File>> {
        let Some(entry) = unless_absent(statat(&self.directory, name, AtFlags::SYMLINK_NOFOLLOW))?
        else {
            return Ok(None);
        };
        // The accounts differ if the site has changed its executor since the container ran.
        if self.owner != rustix::process::geteuid().as_raw() {
            let refusal = || io::Error::other("it is not a plain file of the job's account");
            return self.open_own(name)?.ok_or_else(refusal).map(Some);
        }
        self.open_followed(name).map(Some).map_err(|error| {
            if !FileType::from_raw_mode(entry.st_mode).is_symlink() {
                return error;
            }
            let target = readlinkat(&self.directory, name, Vec::new()).unwrap_or_default();
            let target = OsStr::from_bytes(target.as_bytes());
            io::Error::new(error.kind(), format!("a link to {target:?}: {error}"))
        })
    }

    /// Like [`Self::open_as_job`], for a process that can read more than the job could, and so
    /// follows no link.
    pub fn open_unlinked(&self, name: &CStr) -> io::Result<Option<File>> {
        if unless_absent(statat(&self.directory, name, AtFlags::SYMLINK_NOFOLLOW))?.is_none() {
            return Ok(None);
        }
        match self.open_own(name)? {
            Some(file) if has_one_name(&fstat(&file)?) => Ok(Some(file)),
            _ => Err(io::Error::other(
                "it is a link or not a plain file, and these logs are read as the NodeManager's \
                 account",
            )),
        }
    }

    fn open_followed(&self, name: &CStr) -> io::Result<File> {
        // Opening a device can have effects, so the type is checked before as well as after.
        require_file(&statat(&self.directory, name, AtFlags::empty())?)?;
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let file = openat(&self.directory, name, flags, Mode::empty())?;
        require_file(&fstat(&file)?)?;
        Ok(file.into())
    }

    pub fn is_link(&self, name: &CStr) -> bool {
        readlinkat(&self.directory, name, Vec::new()).is_ok()
    }

    pub fn remove(&self, name: &CStr) -> bool {
        unlinkat(&self.directory, name, AtFlags::empty()).is_ok()
    }

    fn status(&self, name: &CStr) -> io::Result<Option<Stat>> {
        let status = unless_absent(statat(&self.directory, name, AtFlags::SYMLINK_NOFOLLOW))?;
        Ok(status.filter(|status| self.is_own(status)))
    }

    fn is_own(&self, status: &Stat) -> bool {
        FileType::from_raw_mode(status.st_mode).is_file() && status.st_uid == self.owner
    }
}

impl ContainerLogs {
    pub fn find(roots: &[PathBuf], container: ContainerId) -> Self {
        let found = roots.iter().filter_map(|root| LogDirectory::open(root, container).ok()?);
        ContainerLogs(found.collect())
    }

    /// Whether the container has a log directory on any disk.
    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    /// A log file and its present length.
    pub fn open(&self, name: &str) -> Option<(File, u64)> {
        if name.contains('/') {
            return None;
        }
        let name = CString::new(name).ok()?;
        self.0.iter().find_map(|directory| {
            let file = directory.open_own(&name).ok()??;
            let status = fstat(&file).ok().filter(has_one_name)?;
            Some((file, status.st_size.cast_unsigned()))
        })
    }

    /// The files, by name.
    pub fn list(&self) -> Vec<LogFile> {
        let mut files = BTreeMap::new();
        for directory in &self.0 {
            for name in directory.names(MAX_LISTED).unwrap_or_default() {
                let status = directory.status(&name).ok().flatten().filter(has_one_name);
                if let (Ok(name), Some(status)) = (name.to_str(), status) {
                    files.entry(name.to_owned()).or_insert_with(|| LogFile {
                        name: name.to_owned(),
                        length: status.st_size.cast_unsigned(),
                        modified: ModificationTime {
                            seconds: status.st_mtime,
                            nanoseconds: status.st_mtime_nsec,
                        },
                    });
                }
            }
        }
        files.into_values().collect()
    }
}

fn require_file(status: &Stat) -> io::Result<()> {
    let what = match FileType::from_raw_mode(status.st_mode) {
        FileType::RegularFile => return Ok(()),
        FileType::Directory => "a directory",
        FileType::Fifo => "a pipe",
        FileType::Socket => "a socket",
        _ => "a device",
    };
    Err(io::Error::other(format!("it is {what}, and only files are uploaded")))
}

/// Whether a file has no hard link. A file with a second name may be a hard link to one that the
/// NodeManager alone should read.
fn has_one_name(status: &Stat) -> bool {
    status.st_nlink == 1
}

fn unless_absent<T>(outcome: rustix::io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}
