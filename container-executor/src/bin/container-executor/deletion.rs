//! Deletes files inside a job's directories, and nowhere else.

use std::collections::HashMap;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;
use spinnery_container_executor::config::{Config, LOCAL_DIRS, LOG_DIRS};
use spinnery_container_executor::remove;

use crate::command::{Disks, is_application_id};
use crate::directories::{USERCACHE, open_disk};
use crate::failure::{Code, IoContext, Result};

/// What a NodeManager renames the last run's `usercache` to, before a number.
const OLD_USERCACHE: &str = "usercache_DEL_";

/// The paths to delete on one disk, which is open.
pub struct Deletion<'a> {
    disk: OwnedFd,
    disk_path: &'a Path,
    kind: Kind,
    relative_paths: Vec<&'a Path>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Local,
    Log,
}

impl Kind {
    /// How many names lead from a disk to the top of a job's directory.
    fn depth(self) -> usize {
        if self == Kind::Local { 2 } else { 1 }
    }

    fn is_in_job_directory(self, relative: &Path) -> bool {
        let first = relative.iter().next().and_then(|name| name.to_str()).unwrap_or_default();
        let begins_well = match self {
            Kind::Local => first == USERCACHE || first.starts_with(OLD_USERCACHE),
            Kind::Log => is_application_id(first),
        };
        begins_well && relative.iter().count() >= self.depth()
    }
}

/// Opens the disks that `paths` are on. Unless each is in a job's directory, none is deleted.
pub fn verify<'a>(
    config: &Config,
    disks: &'a Disks,
    paths: &'a [PathBuf],
) -> Result<Vec<Deletion<'a>>> {
    let mut by_disk: HashMap<_, Vec<_>> = HashMap::new();
    for path in paths {
        let (disk, kind, relative) = locate(disks, path).ok_or_else(|| {
            let path = path.display();
            Code::Command.because(format!("{path} is not in a job's directory on the given disks"))
        })?;
        by_disk.entry((disk, kind)).or_default().push(relative);
    }
    let mut deletions = Vec::new();
    for ((disk_path, kind), relative_paths) in by_disk {
        let disk = match kind {
            Kind::Local => open_disk(disk_path, &config.local_dirs, LOCAL_DIRS),
            Kind::Log => open_disk(disk_path, &config.log_dirs, LOG_DIRS),
        };
        match disk {
            Err(failure) if failure.errno == Some(Errno::NOENT) => {}
            disk => deletions.push(Deletion { disk: disk?, disk_path, kind, relative_paths }),
        }
    }
    Ok(deletions)
}

fn locate<'a>(disks: &'a Disks, path: &'a Path) -> Option<(&'a Path, Kind, &'a Path)> {
    let local = disks.local.iter().map(|disk| (disk, Kind::Local));
    let log = disks.log.iter().map(|disk| (disk, Kind::Log));
    local.chain(log).find_map(|(disk, kind)| {
        let relative = path.strip_prefix(disk).ok()?;
        kind.is_in_job_directory(relative).then_some((disk.as_path(), kind, relative))
    })
}

/// Deletes the paths. It goes on past one that fails, and reports the first that did.
pub fn execute(deletions: &[Deletion]) -> Result<()> {
    let mut outcome = Ok(());
    for Deletion { disk, disk_path, kind, relative_paths } in deletions {
        for relative in relative_paths {
            let deleted = delete(disk, *kind, relative);
            outcome = outcome.and(deleted.context(Code::Other, "delete", disk_path.join(relative)));
        }
    }
    outcome
}

fn delete(disk: &OwnedFd, kind: Kind, relative: &Path) -> io::Result<()> {
    let mut parent = disk.try_clone()?;
    for name in relative.parent().into_iter().flatten() {
        parent = match remove::unlock(parent.as_fd(), &CString::new(name.as_bytes())?) {
            Err(Errno::NOENT) => return Ok(()),
            directory => directory?,
        };
    }
    let name = CString::new(relative.file_name().unwrap_or_default().as_bytes())?;
    if relative.iter().count() == kind.depth() {
        // Its parent is the NodeManager's, which removes it once it is empty.
        remove::empty_at(parent.as_fd(), &name)
    } else {
        remove::remove_at(parent.as_fd(), &name)
    }
}
