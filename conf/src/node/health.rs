//! The node's directories, and the checks by which it judges itself.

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
        "Whether directories are checked again after the start, and for being full.";
    DISK_INTERVAL: Interval = "yarn.nodemanager.disk-health-checker.interval-ms" or "120000",
        "How often they are checked.";
    MIN_HEALTHY: Float = "yarn.nodemanager.disk-health-checker.min-healthy-disks" or "0.25",
        "With a smaller fraction of good local or log directories, the node is unhealthy.";
    CHECK_USED: Flag = "yarn.nodemanager.disk-health-checker.disk-utilization-threshold.enabled"
        or "true", "Whether the next two keys apply.";
    MAX_USED: Float = "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage"
        or "90.0", "A directory on a fuller disk is not used.";
    USED_AGAIN: OrUnset<Float> =
        "yarn.nodemanager.disk-health-checker.disk-utilization-watermark-low-per-disk-percentage",
        "It is used again from this mark, if that is lower.";
    CHECK_FREE: Flag = "yarn.nodemanager.disk-health-checker.disk-free-space-threshold.enabled"
        or "true", "Whether the next two keys apply.";
    MIN_FREE: LongCount = "yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb" or "0",
        "A directory with less free space is not used.";
    FREE_AGAIN: LongCount =
        "yarn.nodemanager.disk-health-checker.min-free-space-per-disk-watermark-high-mb" or "0",
        "It is used again from this mark, if that is higher.";
    SCRIPTS: List = "yarn.nodemanager.health-checker.scripts" or "script",
        "The names of up to four health scripts.";
    SCRIPT_PATH: Text = "yarn.nodemanager.health-checker.<name>.path",
        "The script. A line that starts with `ERROR` makes the node unhealthy.";
    SCRIPT_ARGUMENTS: List = "yarn.nodemanager.health-checker.<name>.opts", "Its arguments.";
    INTERVAL: Millis = "yarn.nodemanager.health-checker.interval-ms" or "600000",
        "The time between two runs of a script. With 0 it runs only at the start.";
    TIMEOUT: Interval = "yarn.nodemanager.health-checker.timeout-ms" or "1200000",
        "A script that takes longer makes the node unhealthy.";
    SCRIPT_INTERVAL: Millis = "yarn.nodemanager.health-checker.<name>.interval-ms",
        "One script's own interval.";
    SCRIPT_TIMEOUT: Interval = "yarn.nodemanager.health-checker.<name>.timeout-ms",
        "One script's own timeout.";
    BEFORE_JOINING: Flag = "yarn.nodemanager.health-checker.run-before-startup" or "false",
        "Whether the scripts run before the node registers.";
}

const MAX_SCRIPTS: usize = 4;

#[derive(Clone, Debug)]
pub struct DiskSettings {
    pub local: Vec<PathBuf>,
    pub logs: Vec<PathBuf>,
    pub min_healthy_fraction: f32,
    pub fails_at: DiskMarks,
    pub recovers_at: DiskMarks,
    /// None where disks are checked only at the start.
    pub check_interval: Option<Duration>,
}

/// A disk is full when more of it is used, or less is free.
#[derive(Clone, Debug, PartialEq)]
pub struct DiskMarks {
    pub used_percentage: f32,
    pub free_mb: u64,
}

#[derive(Clone, Debug)]
pub struct HealthSettings {
    pub scripts: Vec<HealthScript>,
    pub checks_before_joining: bool,
}

#[derive(Clone, Debug)]
pub struct HealthScript {
    pub name: String,
    pub program: Program,
    pub arguments: Vec<String>,
    pub timeout: Duration,
    /// Zero if it runs only once.
    pub interval: Duration,
}

impl DiskSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let is_checked = reader.get(&CHECK_DISKS);
        let max_used = up_to(reader, &MAX_USED, 100.0);
        let min_free = reader.get(&MIN_FREE);
        let used = (max_used, reader.get(&USED_AGAIN).unwrap_or(max_used).clamp(0.0, max_used));
        let free = (min_free, reader.get(&FREE_AGAIN).max(min_free));
        let used = if reader.get(&CHECK_USED) && is_checked { used } else { (100.0, 100.0) };
        let free = if reader.get(&CHECK_FREE) && is_checked { free } else { (0, 0) };
        DiskSettings {
            local: directories(reader, &LOCAL_DIRS),
            logs: directories(reader, &LOG_DIRS),
            min_healthy_fraction: up_to(reader, &MIN_HEALTHY, 1.0),
            fails_at: DiskMarks { used_percentage: used.0, free_mb: free.0 },
            recovers_at: DiskMarks { used_percentage: used.1, free_mb: free.1 },
            check_interval: is_checked.then_some(reader.get(&DISK_INTERVAL)),
        }
    }
}

/// Absolute, in the given order, and each once.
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
    /// Like `NodeHealthScriptRunner.shouldRun`, a node starts without a script that is not there.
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
