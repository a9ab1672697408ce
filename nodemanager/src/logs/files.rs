//! Reading a container's log files, and nothing that the job has linked among them.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{AtFlags, CWD, Dir, FileType, Mode, OFlags, Stat, fstat, openat, statat};
use spinnery_records::ContainerId;

/// The most files of one folder that are listed.
const MAX_LISTED: usize = 10_000;

pub struct LogFile {
    pub name: String,
    pub length: u64,
    /// Seconds and nanoseconds.
    pub modified: (i64, u64),
}

/// A container's log folder on each disk, and who owns it.
pub struct ContainerLogs(Vec<(OwnedFd, u32)>);

impl ContainerLogs {
    pub fn find(roots: &[PathBuf], container: ContainerId) -> Self {
        let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
        let enter = |above: OwnedFd, name: String| {
            openat(above, name, flags | OFlags::NOFOLLOW, Mode::empty()).ok()
        };
        let found = roots.iter().filter_map(|root| {
            let root = openat(CWD, root, flags, Mode::empty()).ok()?;
            let application = enter(root, container.application().to_string())?;
            let folder = enter(application, container.to_string())?;
            let owner = fstat(&folder).ok()?.st_uid;
            Some((folder, owner))
        });
        ContainerLogs(found.collect())
    }

    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    /// A log file and its present length.
    pub fn open(&self, name: &str) -> Option<(File, u64)> {
        if name.contains('/') {
            return None;
        }
        // Opening a pipe would otherwise wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        self.0.iter().find_map(|(folder, owner)| {
            let file = openat(folder, name, flags, Mode::empty()).ok()?;
            let status = fstat(&file).ok().filter(|status| is_own_file(status, *owner))?;
            Some((file.into(), status.st_size.cast_unsigned()))
        })
    }

    /// The files, by name.
    pub fn list(&self) -> Vec<LogFile> {
        let mut files = BTreeMap::new();
        for (folder, owner) in &self.0 {
            let entries = Dir::read_from(folder).into_iter().flatten().map_while(Result::ok);
            for entry in entries.take(MAX_LISTED) {
                let status = statat(folder, entry.file_name(), AtFlags::SYMLINK_NOFOLLOW).ok();
                let status = status.filter(|status| is_own_file(status, *owner));
                if let (Ok(name), Some(status)) = (entry.file_name().to_str(), status) {
                    files.entry(name.to_owned()).or_insert_with(|| LogFile {
                        name: name.to_owned(),
                        length: status.st_size.cast_unsigned(),
                        modified: (status.st_mtime, status.st_mtime_nsec),
                    });
                }
            }
        }
        files.into_values().collect()
    }
}

/// A file with a second name, or of another owner, may be a hard link to one elsewhere.
fn is_own_file(status: &Stat, owner: u32) -> bool {
    FileType::from_raw_mode(status.st_mode).is_file()
        && status.st_nlink == 1
        && status.st_uid == owner
}
