//! How containers get their files, start and end.

use std::collections::BTreeMap;
use std::time::Duration;

use regex_lite::Regex;

#[derive(Clone, Debug)]
pub struct LaunchSettings {
    /// The whitelisted variables that are set, with their values.
    pub inherited: BTreeMap<String, String>,
    /// What the administrator adds to every container's variables, as shell text.
    pub forced: BTreeMap<String, String>,
    /// What goes first in every container's PATH.
    pub forced_path: Option<String>,
    pub home: String,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Duration,
    /// How long anything waits for processes that have been killed.
    pub kill_patience: Duration,
    pub min_retry_pause: Duration,
    pub niceness: i32,
    pub log_folder_mode: u32,
    pub logs_debug_info: bool,
}

#[derive(Clone, Debug)]
pub struct LocalizerSettings {
    /// The scheme of a resource that names none.
    pub default_scheme: String,
    pub parallel_fetches: usize,
    pub cleanup_interval: Duration,
    pub cache_target_bytes: u64,
    pub max_resource_bytes: u64,
    pub max_resource_entries: u64,
}

#[derive(Clone, Debug)]
pub struct DiagnosticsSettings {
    pub max_bytes: usize,
    pub tail_bytes: u64,
    /// Matches the names of the log files that hold a job's errors.
    pub error_files: Regex,
}
