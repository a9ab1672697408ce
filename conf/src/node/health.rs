//! The node's local and log directories, its disk checks, and its health scripts.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use super::{OrUnset, up_to};
use crate::keys::{Key, keys};
use crate::values::{Flag, Float, Interval, List, LongCount, Millis, Text};
use crate::{Program, Reader, quoted};

keys! {
    "Directories and health", read by "the NodeManager";
    LOCAL_DIRS: List = "yarn.nodemanager.local-dirs" or "${hadoop.tmp.dir}/nm-local-dir",
        "Directories for caches and work directories, usually one on each disk.";
    LOG_DIRS: List = "yarn.nodemanager.log-dirs" or "${yarn.log.dir}/userlogs",
        "Directories for containers' logs.";
    CHECK_DISKS: Flag = "yarn.nodemanager.disk-health-checker.enable" or "true",
        "Whether directories are checked periodically and for being full, and not only at \
         start-up.";
    DISK_INTERVAL: Interval = "yarn.nodemanager.disk-health-checker.interval-ms" or "120000",
        "How often the directories are checked.";
    MIN_HEALTHY: Float = "yarn.nodemanager.disk-health-checker.min-healthy-disks" or "0.25",
        "With a smaller fraction of good local or log directories, the node is unhealthy.";
    CHECK_USED: Flag = "yarn.nodemanager.disk-health-checker.disk-utilization-threshold.enabled"
        or "true",
        "Whether the two keys for disk utilization apply.";
    MAX_USED: Float = "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage"
        or "90.0",
        "A directory is not used while its disk is fuller than this percentage.";
    USED_AGAIN: OrUnset<Float> =
        "yarn.nodemanager.disk-health-checker.disk-utilization-watermark-low-per-disk-percentage",
        "A full directory is used again at this percentage, if it is lower than the maximum.";
    CHECK_FREE: Flag = "yarn.nodemanager.disk-health-checker.disk-free-space-threshold.enabled"
        or "true",
        "Whether the two keys for free space apply.";
    MIN_FREE: LongCount = "yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb" or "0",
        "A directory is not used while its disk has fewer MB free.";
    FREE_AGAIN: LongCount =
        "yarn.nodemanager.disk-health-checker.min-free-space-per-disk-watermark-high-mb" or "0",
        "A full directory is used again with this many MB free, if that is more than the minimum.";
    SCRIPTS: List = "yarn.nodemanager.health-checker.scripts" or "script",
        "The names of up to four health scripts.";
    SCRIPT_PATH: Text = "yarn.nodemanager.health-checker.<name>.path",
        "The script's path. An output line that starts with `ERROR` makes the node unhealthy.";
    SCRIPT_ARGUMENTS: List = "yarn.nodemanager.health-checker.<name>.opts",
        "The script's arguments.";
    INTERVAL: Millis = "yarn.nodemanager.health-checker.interval-ms" or "600000",
        "The time between two runs of a script. With 0 it runs only at the start.";
    TIMEOUT: Interval = "yarn.nodemanager.health-checker.timeout-ms" or "1200000",
        "A script that takes longer makes the node unhealthy.";
    SCRIPT_INTERVAL: Millis = "yarn.nodemanager.health-checker.<name>.interval-ms",
        "Replaces `health-checker.interval-ms` for one script.";
    SCRIPT_TIMEOUT: Interval = "yarn.nodemanager.health-checker.<name>.timeout-ms",
        "Replaces `health-checker.timeout-ms` for one script.";
    BEFORE_JOINING: Flag = "yarn.nodemanager.health-checker.run-before-startup" or "false",
        "Whether the scripts run before the node registers.";
}

const MAX_SCRIPTS: usize = 4;

/// The node's directories, and when their disks count as full.
#[derive(Clone, Debug)]
pub struct DiskSettings {
    /// The local directories, for caches and containers' work directories.
    pub local: Vec<PathBuf>,
    pub logs: Vec<PathBuf>,
    /// With a smaller fraction of good local or log directories, the node is unhealthy.
    pub min_healthy_fraction: f32,
    /// The thresholds past which a directory is taken out of use.
    pub fails_at: DiskThresholds,
    /// The thresholds within which it is used again.
    pub recovers_at: DiskThresholds,
    /// `None` if the disks are checked only at start-up.
    pub check_interval: Option<Duration>,
}

/// The thresholds of a full disk: it is full if more of it is used, or if less is free.
#[derive(Clone, Debug, PartialEq)]
pub struct DiskThresholds {
    pub used_percentage: f32,
    pub free_mb: u64,
}

/// The node's health scripts.
#[derive(Clone, Debug)]
pub struct HealthSettings {
    pub scripts: Vec<HealthScript>,
    /// Whether the scripts run before the node registers.
    pub checks_before_joining: bool,
}

/// A script whose output says whether the node is healthy.
#[derive(Clone, Debug)]
pub struct HealthScript {
    pub name: String,
    pub program: Program,
    pub arguments: Vec<String>,
    pub timeout: Duration,
    /// The time between two runs, or zero if the script runs only once.
    pub interval: Duration,
}

impl DiskSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let is_checked = reader.get(&CHECK_DISKS);
        let max_used = up_to(reader, &MAX_USED, 100.0);
        let min_free = reader.get(&MIN_FREE);
        let used_again = reader.get(&USED_AGAIN).unwrap_or(max_used).clamp(0.0, max_used);
        let free_again = reader.get(&FREE_AGAIN).max(min_free);
        let checks_used = reader.get(&CHECK_USED) && is_checked;
        let checks_free = reader.get(&CHECK_FREE) && is_checked;
        let marks = |used_percentage, free_mb| DiskThresholds {
            used_percentage: if checks_used { used_percentage } else { 100.0 },
            free_mb: if checks_free { free_mb } else { 0 },
        };
        DiskSettings {
            local: directories(reader, &LOCAL_DIRS),
            logs: directories(reader, &LOG_DIRS),
            min_healthy_fraction: up_to(reader, &MIN_HEALTHY, 1.0),
            fails_at: marks(max_used, min_free),
            recovers_at: marks(used_again, free_again),
            check_interval: is_checked.then_some(reader.get(&DISK_INTERVAL)),
        }
    }
}

/// Reads a list of directories as absolute paths, in the given order and without duplicates.
fn directories(reader: &mut Reader, key: &Key<List>) -> Vec<PathBuf> {
    let names = reader.get(key);
    let mut directories = Vec::new();
    if names.is_empty() {
        reader.error(key.name, "names no directory; give one, or take the key out");
    }
    for directory in names.iter().filter_map(|name| local_directory(reader, key.name, name)) {
        if !directories.contains(&directory) {
            directories.push(directory);
        }
    }
    directories
}

pub(super) fn local_directory(reader: &mut Reader, key: &str, name: &str) -> Option<PathBuf> {
    let path = name.strip_prefix("file:").unwrap_or(name);
    if path.contains("://") || path.contains("${") {
        let message = "is not a local directory; write a plain path, with every ${...} defined";
        reader.error(key, format!("{} {message}", quoted(name)));
        return None;
    }
    let Ok(directory) = std::path::absolute(path) else {
        reader.error(key, format!("{} is not a path", quoted(name)));
        return None;
    };
    // Collecting the parts drops doubled and trailing slashes.
    Some(directory.components().collect())
}

impl HealthSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let names = reader.get(&SCRIPTS);
        if names.len() > MAX_SCRIPTS {
            reader.error(SCRIPTS.name, format!("names more than {MAX_SCRIPTS} scripts"));
        }
        let interval = reader.get(&INTERVAL);
        let timeout = reader.get(&TIMEOUT);
        let checks_before_joining = reader.get(&BEFORE_JOINING);
        let scripts = names.into_iter().filter_map(|name| {
            let path = reader.get_for(&SCRIPT_PATH, &[&name]);
            // Hadoop takes a bare name for a file in the working directory.
            let path = std::path::absolute(&path).unwrap_or(path.into());
            let script = HealthScript {
                program: Program::new(path, reader.site().environment()),
                arguments: reader.get_for(&SCRIPT_ARGUMENTS, &[&name]),
                timeout: reader.optional_for(&SCRIPT_TIMEOUT, &[&name]).unwrap_or(timeout),
                interval: reader.optional_for(&SCRIPT_INTERVAL, &[&name]).unwrap_or(interval),
                name,
            };
            script.can_run(reader).then_some(script)
        });
        HealthSettings { scripts: scripts.collect(), checks_before_joining }
    }
}

impl HealthScript {
    /// Whether the script is an executable file. As in `NodeHealthScriptRunner.shouldRun`, a node
    /// starts without one that is not.
    fn can_run(&self, reader: &mut Reader) -> bool {
        let path = &self.program.path;
        let is_program =
            path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
        if let Some(defect) = self.program.defect()
            && !path.as_os_str().is_empty()
        {
            let effect = if is_program { "so it may fail" } else { "so it will not be run" };
            let message = format!("{} {defect}, {effect}", quoted(&path.to_string_lossy()));
            reader.warn(&SCRIPT_PATH.name_for(&[&self.name]), message);
        }
        is_program
    }
}
