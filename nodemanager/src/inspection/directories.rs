//! Checks whether the NodeManager could create and use its directories.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use spinnery_conf::node::{NodeManagerSettings, NodeRecoverySettings};

use super::{Finding, closed_to_others, shell_quoted};

const LOCAL_KEY: &str = "yarn.nodemanager.local-dirs";
const LOGS_KEY: &str = "yarn.nodemanager.log-dirs";

pub fn inspect(settings: &NodeManagerSettings) -> Vec<Finding> {
    let disks = &settings.disks;
    let mut findings = Vec::new();
    for (key, directories) in [(LOCAL_KEY, &disks.local), (LOGS_KEY, &disks.logs)] {
        let mut found: Vec<_> =
            directories.iter().map(|directory| inspect_one(key, directory, settings)).collect();
        // A node starts without a few of its disks.
        let usable = found.iter().filter(|finding| finding.stops.is_empty()).count();
        if usable > 0 && usable as f32 / found.len() as f32 >= disks.min_healthy_fraction {
            found.iter_mut().for_each(|finding| finding.stops.clear());
        }
        findings.extend(found);
    }
    // In place of a default that it cannot use, the NodeManager takes a local directory.
    if let Some(directory) =
        settings.restart.as_ref().and_then(|restart| restart.directory.as_ref())
    {
        findings.push(inspect_one(NodeRecoverySettings::DIRECTORY_KEY, directory, settings));
    }
    findings
}

fn inspect_one(key: &'static str, directory: &Path, settings: &NodeManagerSettings) -> Finding {
    let finding =
        |what: &str| Finding::new("folders", Some(key), format!("{} {what}", directory.display()));
    let user = shell_quoted(settings.user.as_ref());
    let name = shell_quoted(directory);
    let give_to_user = format!("as root: install -d -m 755 -o {user} {name}");
    let is_there = |path: &&Path| {
        let is_absent = |error: std::io::Error| error.kind() == ErrorKind::NotFound;
        !path.symlink_metadata().is_err_and(is_absent)
    };
    let nearest = directory.ancestors().find(is_there).unwrap_or(Path::new("."));
    let exists = nearest == directory;

    // Permission bits say nothing of a disk that is read-only.
    let probe = nearest.join(format!(".probe-{}", std::process::id()));
    if let Err(error) = File::create_new(&probe).and_then(|_| fs::remove_file(&probe)) {
        let remedy = match error.kind() {
            ErrorKind::PermissionDenied => give_to_user,
            ErrorKind::NotADirectory | ErrorKind::NotFound => {
                "move away the file or broken link that is in its way, or name another".into()
            }
            _ => "repair the disk, or name a directory on another".into(),
        };
        return finding(&format!("cannot be {}: {error}", if exists { "written" } else { "made" }))
            .fatal(remedy);
    }
    let is_locked =
        |directory: File| matches!(directory.try_lock_shared(), Err(TryLockError::WouldBlock));
    if key == LOCAL_KEY && File::open(directory).is_ok_and(is_locked) {
        return finding("is in use by a NodeManager")
            .fatal("stop that one, or name another directory");
    }

    let is_for_jobs = key != NodeRecoverySettings::DIRECTORY_KEY;
    if is_for_jobs && settings.executor.linux.is_some() {
        if let Some(closed) = closed_to_others(directory) {
            return finding("is out of reach of jobs' users")
                .error(format!("as root: chmod o+x {}", shell_quoted(&closed)));
        }
        let is_foreign =
            directory.metadata().is_ok_and(|metadata| metadata.uid() != geteuid().as_raw());
        if is_foreign && !geteuid().is_root() {
            return finding("is another user's, so the executor refuses it").error(give_to_user);
        }
    }
    let Some(space) = statvfs(nearest).ok().filter(|space| space.f_blocks > 0) else {
        return finding("can be written");
    };
    let used = 100.0 - 100.0 * space.f_bavail as f32 / space.f_blocks as f32;
    let free_mb = space.f_bavail.saturating_mul(space.f_frsize) >> 20;
    let thresholds = &settings.disks.fails_at;
    if is_for_jobs && (used > thresholds.used_percentage || free_mb < thresholds.free_mb) {
        return finding(&format!("counts as full, with {used:.1}% used and {free_mb} MB free"))
            .error(
                "make room, or change yarn.nodemanager.disk-health-checker.\
             max-disk-utilization-per-disk-percentage or .min-free-space-per-disk-mb",
            );
    }
    if key == LOCAL_KEY && space.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return finding("is mounted noexec, so jobs cannot run the programs that they bring")
            .warning(format!(
                "as root: mount -o remount,exec \"$(findmnt -no TARGET -T {})\"",
                shell_quoted(nearest)
            ));
    }
    finding(&format!(
        "{}, with {free_mb} MB free",
        if exists { "can be written" } else { "can be made" }
    ))
}
