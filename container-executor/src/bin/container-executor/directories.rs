//! Creates a job's directories on the NodeManager's disks.
//!
//! A job's part of a disk begins at `usercache/APP_USER` on a local disk, and at `APP_ID` on a log
//! disk. The directories above are the NodeManager's, and all below is the job's own work.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, Mode, OFlags, fchmod, fchown, fstat};
use rustix::io::Errno;
use spinnery_container_executor::config::{FILE_NAME, LOCAL_DIRS, LOG_DIRS};

use crate::accounts::User;
use crate::command::{Application, Disks};
use crate::failure::{Code, Failure, IoContext, Result, quoted};
use crate::setup::Setup;
use crate::{paths, sys};

pub const USERCACHE: &str = "usercache";
/// The mode of a job's top directory. It is setgid, so that the NodeManager, through the executor's
/// group, can read what the job writes.
const JOB_DIRECTORY: Mode = Mode::from_bits_retain(0o2750);

/// Opens a local or log directory that is YARN's: the caller's, and one of `named` if any are.
pub fn open_disk(path: &Path, named: &[PathBuf], key: &str) -> Result<OwnedFd> {
    let disk = paths::open_at(CWD, path, OFlags::DIRECTORY).context(Code::Disk, "open", path)?;
    let status = paths::require_owned_by_caller(&disk, path, Code::Disk)?;
    let is_this = |named: &PathBuf| {
        let named =
            paths::open_through_root_links(named).and_then(|directory| Ok(fstat(directory)?));
        named.is_ok_and(|found| (found.st_dev, found.st_ino) == (status.st_dev, status.st_ino))
    };
    // The directory of the same name is tried first, so that another disk that hangs is left alone.
    let mut candidates = named.iter().filter(|candidate| *candidate == path).chain(named);
    if !named.is_empty() && !candidates.any(is_this) {
        return Err(Code::Disk.because(format!(
            "{} is not among {key} in {FILE_NAME}, where only root's links are followed",
            path.display()
        )));
    }
    Ok(disk)
}

/// Creates the application's top directory on each disk.
pub fn prepare(setup: &Setup, disks: &Disks, application: &Application, user: &User) -> Result<()> {
    on_working_disks(&disks.local, |path| {
        let disk = open_disk(path, &setup.config.local_dirs, LOCAL_DIRS)?;
        let path = path.join(USERCACHE);
        let cache = paths::open_subdirectory(disk, USERCACHE).context(
            Code::UserDirectory,
            "open",
            &path,
        )?;
        paths::require_owned_by_caller(&cache, &path, Code::UserDirectory)?;
        ensure(setup, &cache, &path.join(&application.user), user, Code::UserDirectory)
    })?;
    on_working_disks(&disks.log, |path| {
        let disk = open_disk(path, &setup.config.log_dirs, LOG_DIRS)?;
        ensure(setup, &disk, &path.join(&application.id), user, Code::LogDirectory)
    })
}

/// Runs `action` on each disk, and tolerates disk faults unless all disks have one: a disk that has
/// just failed must not fail every job. A refusal is never tolerated.
fn on_working_disks(disks: &[PathBuf], action: impl Fn(&Path) -> Result<()>) -> Result<()> {
    let is_disk_fault = |failure: &Failure| {
        use Errno as E;
        let faults = [E::IO, E::ROFS, E::NOSPC, E::DQUOT, E::NOENT, E::ACCESS, E::STALE, E::UCLEAN];
        failure.errno.is_some_and(|errno| faults.contains(&errno))
    };
    let mut faults = Vec::new();
    for disk in disks {
        match action(disk) {
            Err(failure) if is_disk_fault(&failure) => faults.push(failure),
            outcome => outcome?,
        }
    }
    if faults.len() < disks.len() { Ok(()) } else { faults.pop().map_or(Ok(()), Err) }
}

/// Ensures that `path`, whose parent is open, is a directory of the user's.
fn ensure(setup: &Setup, parent: &OwnedFd, path: &Path, user: &User, code: Code) -> Result<()> {
    let name = path.file_name().unwrap_or_default();
    let directory = sys::ensure_directory(parent, name, user.uid, JOB_DIRECTORY)
        .context(code, "create", path)?;
    let status = fstat(&directory).context(code, "examine", path)?;
    if status.st_uid != user.uid.as_raw() {
        let path = quoted(path);
        let owner = status.st_uid;
        let user = &user.name;
        return Err(code.because(format!(
            "{path} belongs to uid {owner}, not to {user}; if an earlier set-up left it, remove it"
        )));
    }
    sys::acting_as(user.uid, || {
        fchown(&directory, None, Some(setup.group))?;
        fchmod(&directory, JOB_DIRECTORY)
    })
    .context(code, "set the group and mode of", path)
}
