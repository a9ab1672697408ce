//! What has happened on this node since the NodeManager started, for the metrics.

use spinnery_records::{ExitStatus, Latencies, Timestamp, Timing};

use crate::now;

#[derive(Clone, Copy)]
pub struct Counters {
    pub since: Timestamp,
    pub started: u64,
    pub completed: u64,
    pub failed: u64,
    pub killed: u64,
    /// Those of the killed that had used more memory than they were granted.
    pub over_memory: u64,
    /// From the request to start a container until its command runs.
    pub launches: Latencies,
    /// Of the containers that have resources.
    pub localizations: Timing,
    pub cache_hits: Files,
    pub cache_misses: Files,
    /// Whether the last call to the ResourceManager was answered.
    pub is_connected: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Files {
    pub count: u64,
    pub bytes: u64,
}

impl Default for Counters {
    fn default() -> Self {
        let (started, completed, failed, killed, over_memory) = Default::default();
        let (launches, localizations, cache_hits, cache_misses) = Default::default();
        Counters {
            since: now(),
            started,
            completed,
            failed,
            killed,
            over_memory,
            launches,
            localizations,
            cache_hits,
            cache_misses,
            is_connected: false,
        }
    }
}

impl Counters {
    pub fn count_end(&mut self, status: ExitStatus) {
        let is_over_memory = matches!(
            status,
            ExitStatus::EXCEEDED_PHYSICAL_MEMORY | ExitStatus::EXCEEDED_VIRTUAL_MEMORY
        );
        self.over_memory += u64::from(is_over_memory);
        // YARN's own statuses start at -100. All but a failed disk and "none" are its kills.
        *match status {
            ExitStatus::SUCCESS => &mut self.completed,
            ExitStatus::UNSET | ExitStatus::DISKS_FAILED | ExitStatus(-99..) => &mut self.failed,
            _ => &mut self.killed,
        } += 1;
    }

    /// `size` is the submitter's word.
    pub fn count_resource(&mut self, was_cached: bool, size: i64) {
        let files = if was_cached { &mut self.cache_hits } else { &mut self.cache_misses };
        files.count += 1;
        files.bytes = files.bytes.saturating_add(size.try_into().unwrap_or(0));
    }
}
