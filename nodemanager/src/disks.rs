//! The local and log directories, and the checks of which of them are fit for use.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use spinnery_conf::node::DiskSettings;

use crate::error::StartError;
use crate::layout::{self, DELETION_INFIX, FILE_CACHE, PRIVATE, USER_CACHE};
use crate::os::IoContext;
use crate::{lock, now};

/// A list of local directories and one of log directories.
#[derive(Clone, Debug, Default)]
pub struct Directories {
    pub local: Vec<PathBuf>,
    pub logs: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Local,
    Logs,
}

/// Why a directory is not fit for use.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Fault {
    Broken(String),
    Full(String),
}

/// One configured directory, as its last check found it.
#[derive(Clone)]
struct Disk {
    kind: Kind,
    path: PathBuf,
    fault: Option<Fault>,
    used_percentage: f32,
}

/// A summary of the directories of one kind, as their last check found them.
#[derive(Clone, Copy)]
pub struct DirectoryStatistics {
    pub good: usize,
    pub bad: usize,
    /// The mean over the good ones.
    pub used_percentage: f32,
}

/// A summary of each kind of directory, for the metrics.
#[derive(Clone, Copy)]
pub struct DiskStatistics {
    pub local: DirectoryStatistics,
    pub logs: DirectoryStatistics,
}

/// The node's directories and their health. It also locks the local ones, so that two NodeManagers
/// never share one.
pub struct Disks {
    settings: DiskSettings,
    /// The configured directories, and then the former ones.
    all: Directories,
    /// The directories that have left the configuration; see `former_directories`.
    former: Directories,
    disks: Mutex<Vec<Disk>>,
    /// The local directories that this NodeManager has locked, each with its lock.
    claimed: Mutex<Vec<(PathBuf, File)>>,
    /// The store's marker, which is written in each local directory. None where there is no store.
    marker: Option<String>,
    /// Whether the start is over. What is in a directory that becomes usable after that is not
    /// recovered.
    is_open: bool,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Local => "local-dirs",
            Kind::Logs => "log-dirs",
        }
    }
}

impl Disks {
    /// Creates and locks the directories. A node runs without a few of its disks, so this fails
    /// only if too many are broken.
    pub fn open(
        settings: &DiskSettings,
        marker: Option<String>,
        former: Directories,
    ) -> Result<Disks, StartError> {
        let all = Directories { local: settings.local.clone(), logs: settings.logs.clone() };
        let disk = |kind, path: &PathBuf| Disk {
            kind,
            path: path.clone(),
            fault: None,
            used_percentage: 0.0,
        };
        let local = all.local.iter().map(|path| disk(Kind::Local, path));
        let disks = local.chain(all.logs.iter().map(|path| disk(Kind::Logs, path))).collect();
        let settings = settings.clone();
        let disks = Mutex::new(disks);
        let mut opened = Disks {
            settings,
            all,
            former: Directories::default(),
            disks,
            claimed: Mutex::default(),
            marker,
            is_open: false,
        };
        let examined = opened.examine_all();
        opened.keep_former(former);
        opened.is_open = true;
        for kind in [Kind::Local, Kind::Logs] {
            let of_kind = examined.iter().filter(|disk| disk.kind == kind);
            let causes = of_kind.clone().filter_map(|disk| match &disk.fault {
                Some(Fault::Broken(cause)) => Some(cause.as_str()),
                _ => None,
            });
            let causes: Vec<&str> = causes.collect();
            if !opened.are_enough(of_kind.count(), causes.len()) {
                let key = format!("yarn.nodemanager.{}", kind.name());
                return Err(StartError::new(&key, causes.join("; ")));
            }
        }
        opened.adopt(examined);
        Ok(opened)
    }

    fn keep_former(&mut self, former: Directories) {
        for local in former.local {
            match self.claim(&local) {
                Ok(()) => self.former.local.push(local),
                Err(error) => tracing::warn!("a former local directory is out of reach: {error}"),
            }
        }
        self.former.logs = former.logs;
        for directory in self.former.local.iter().chain(&self.former.logs) {
            let directory = directory.display();
            tracing::info!("{directory} is no longer configured, and is kept for what is in it");
        }
        self.all.local.extend(self.former.local.clone());
        self.all.logs.extend(self.former.logs.clone());
    }

    /// Every directory that may hold applications' files or logs.
    pub fn all(&self) -> &Directories {
        &self.all
    }

    pub fn former(&self) -> &Directories {
        &self.former
    }

    /// Sets all that the former local directories hold aside for deletion. This blocks.
    pub fn set_aside_former(&self) {
        for error in self.former.local.iter().filter_map(|local| set_aside(local).err()) {
            tracing::warn!("{error}");
        }
    }

    /// Lets another NodeManager use the former local directories.
    pub fn unlock_former(&self) {
        lock(&self.claimed).retain(|(path, _)| !self.former.local.contains(path));
        for local in &self.former.local {
            tracing::info!("{} is no longer in use", local.display());
        }
    }

    /// The local directories that no other NodeManager can be using.
    pub fn claimed(&self) -> Vec<PathBuf> {
        lock(&self.claimed).iter().map(|(path, _)| path.clone()).collect()
    }

    /// The directories that are fit for use, with a random one first to spread the load.
    pub fn usable(&self) -> Result<Directories, String> {
        let (is_healthy, report) = self.health();
        let rotation = fastrand::usize(..);
        let disks = lock(&self.disks);
        let usable = |kind| {
            let fit = disks.iter().filter(|disk| disk.kind == kind && disk.fault.is_none());
            let mut paths: Vec<PathBuf> = fit.map(|disk| disk.path.clone()).collect();
            let first = rotation.checked_rem(paths.len())?;
            paths.rotate_left(first);
            Some(paths)
        };
        match (is_healthy, usable(Kind::Local), usable(Kind::Logs)) {
            (true, Some(local), Some(logs)) => Ok(Directories { local, logs }),
            _ => Err(format!("Most of the disks failed. {report}")),
        }
    }

    /// Whether enough directories are fit for use, and what is wrong with the others.
    pub fn health(&self) -> (bool, String) {
        let disks = lock(&self.disks);
        let mut is_healthy = true;
        let mut report = Vec::new();
        for kind in [Kind::Local, Kind::Logs] {
            let of_kind = disks.iter().filter(|disk| disk.kind == kind);
            let faults: Vec<String> = of_kind.clone().filter_map(Disk::describe_fault).collect();
            let total = of_kind.count();
            is_healthy &= self.are_enough(total, faults.len());
            if !faults.is_empty() {
                let bad = faults.len();
                let name = kind.name();
                report.push(format!("{bad}/{total} {name} are bad: [ {} ]", faults.join(", ")));
            }
        }
        (is_healthy, report.join("; "))
    }

    pub fn statistics(&self) -> DiskStatistics {
        let disks = lock(&self.disks);
        let of_kind = |kind| {
            let (good, bad): (Vec<&Disk>, _) = disks
                .iter()
                .filter(|disk| disk.kind == kind)
                .partition(|disk| disk.fault.is_none());
            let used: f32 = good.iter().map(|disk| disk.used_percentage).sum();
            let used_percentage = used / good.len().max(1) as f32;
            DirectoryStatistics { good: good.len(), bad: bad.len(), used_percentage }
        };
        DiskStatistics { local: of_kind(Kind::Local), logs: of_kind(Kind::Logs) }
    }

    /// Whether a log directory is over its limit of use.
    pub fn is_a_log_directory_full(&self) -> bool {
        let is_full = |disk: &Disk| matches!(disk.fault, Some(Fault::Full(_)));
        lock(&self.disks).iter().any(|disk| disk.kind == Kind::Logs && is_full(disk))
    }

    /// Checks every directory again. This blocks, and on a failing disk it can take long.
    pub fn check(&self) {
        self.adopt(self.examine_all());
    }

    fn are_enough(&self, total: usize, bad: usize) -> bool {
        bad < total && (total - bad) as f32 / total as f32 >= self.settings.min_healthy_fraction
    }

    fn examine_all(&self) -> Vec<Disk> {
        let mut disks = lock(&self.disks).clone();
        for disk in &mut disks {
            disk.fault = match self.prepare_directory(disk) {
                Err(error) if error.kind() == ErrorKind::StorageFull => {
                    Some(Fault::Full(error.to_string()))
                }
                Err(error) => Some(Fault::Broken(error.to_string())),
                Ok(()) => self.fullness(disk).map(Fault::Full),
            };
        }
        disks
    }

    /// Stores the results of a check, and logs what has changed.
    fn adopt(&self, examined: Vec<Disk>) {
        let before = std::mem::replace(&mut *lock(&self.disks), examined.clone());
        for (before, after) in before.iter().zip(&examined) {
            match (&before.fault, after.describe_fault()) {
                (None, Some(fault)) => tracing::warn!("not using the directory {fault}"),
                (Some(_), None) => tracing::info!("using {} again", after.path.display()),
                _ => {}
            }
        }
    }

    /// Creates a directory and its layout, and checks that it can be written.
    fn prepare_directory(&self, disk: &Disk) -> io::Result<()> {
        let root = &disk.path;
        create_directory(root, 0o755)?;
        if disk.kind == Kind::Local {
            self.claim(root)?;
            for (name, mode) in [(FILE_CACHE, 0o755), (USER_CACHE, 0o755), (PRIVATE, 0o700)] {
                create_directory(&root.join(name), mode)?;
            }
            if let Some(marker) = &self.marker
                && read_marker(root) != self.marker
            {
                fs::write(layout::store_marker(root), marker).context("write in", root)?;
            }
        }
        // Permission bits say nothing of a disk that has turned read-only.
        let probe = root.join(format!(".probe-{}-{:p}", std::process::id(), self));
        let written = fs::write(&probe, b"probe");
        written.and(fs::remove_file(&probe)).context("write in", root)
    }

    /// Takes a local directory for this NodeManager alone, and sets aside what an earlier one left,
    /// unless that had the same store.
    fn claim(&self, root: &Path) -> io::Result<()> {
        let mut claimed = lock(&self.claimed);
        if claimed.iter().any(|(path, _)| path == root) {
            return Ok(());
        }
        let directory = File::open(root).context("open", root)?;
        // Some network file systems have no locks, which is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = directory.try_lock() {
            return Err(io::Error::other(format!("another NodeManager uses {}", root.display())));
        }
        let is_kept = !self.is_open && self.marker.is_some() && read_marker(root) == self.marker;
        if !is_kept {
            set_aside(root)?;
        }
        claimed.push((root.to_owned(), directory));
        Ok(())
    }

    /// Measures a directory's disk, and says why it counts as full if it does.
    fn fullness(&self, disk: &mut Disk) -> Option<String> {
        // A full disk returns to use at stricter thresholds, so that it does not flap.
        let was_full = matches!(disk.fault, Some(Fault::Full(_)));
        let thresholds =
            if was_full { &self.settings.recovers_at } else { &self.settings.fails_at };
        let space = rustix::fs::statvfs(&disk.path).ok().filter(|space| space.f_blocks > 0)?;
        let used = 100.0 - 100.0 * space.f_bavail as f32 / space.f_blocks as f32;
        disk.used_percentage = used;
        let free_mb = space.f_bavail.saturating_mul(space.f_frsize) >> 20;
        if used > thresholds.used_percentage {
            return Some(format!(
                "used space above threshold of {:.1}%: {used:.1}% is used (yarn.nodemanager.\
                 disk-health-checker.max-disk-utilization-per-disk-percentage)",
                thresholds.used_percentage
            ));
        }
        (free_mb < thresholds.free_mb).then(|| {
            format!(
                "free space below limit of {}MB: {free_mb}MB is free (yarn.nodemanager.\
                 disk-health-checker.min-free-space-per-disk-mb)",
                thresholds.free_mb
            )
        })
    }
}

impl Disk {
    fn describe_fault(&self) -> Option<String> {
        let (Fault::Broken(cause) | Fault::Full(cause)) = self.fault.as_ref()?;
        Some(format!("{} : {cause}", self.path.display()))
    }
}

/// Renames a local directory's contents, which `stale_files` then removes.
fn set_aside(root: &Path) -> io::Result<()> {
    // `nmPrivate` has the store's marker and goes first, so that a half-renamed directory is never
    // trusted.
    for name in [PRIVATE, FILE_CACHE, USER_CACHE] {
        let old = root.join(name);
        match fs::rename(&old, root.join(format!("{name}{DELETION_INFIX}{}", now().0))) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            renamed => renamed.context("set aside", &old)?,
        }
    }
    Ok(())
}

/// The marker of the store that describes a local directory, if it has one.
pub fn read_marker(local: &Path) -> Option<String> {
    fs::read_to_string(layout::store_marker(local)).ok()
}

/// Creates a directory and those above it. Jobs' users must pass through them, whatever the umask.
pub fn create_directory(path: &Path, mode: u32) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(above) = path.parent().filter(|above| !above.exists()) {
        create_directory(above, 0o755)?;
    }
    let created = DirBuilder::new().recursive(true).mode(mode).create(path);
    created
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .context("create the directory", path)
}
