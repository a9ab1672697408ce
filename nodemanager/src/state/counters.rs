//! Counts what has happened on this node since the NodeManager started, for the metrics.

use std::collections::BTreeMap;

use spinnery_reclamation::Reason;
use spinnery_records::{ExitStatus, Latencies, Timestamp};

use crate::lower_tier::StartRefusal;
use crate::now;

/// The node's counts of containers, and its launch times.
#[derive(Clone)]
pub struct Counters {
    /// When the NodeManager started.
    pub since: Timestamp,
    pub started: u64,
    pub completed: u64,
    pub failed: u64,
    pub killed: u64,
    /// Those of the killed that had used more memory than they were granted.
    pub over_memory: u64,
    /// Those of the killed that the node has evicted or refused, by the name of the reason.
    pub evicted: BTreeMap<&'static str, u64>,
    /// The time from the request to start a container until its command runs.
    pub launches: Latencies,
    /// Whether the last call to the ResourceManager was answered.
    pub is_connected: bool,
}

impl Default for Counters {
    fn default() -> Self {
        let reasons =
            Reason::NAMES.into_iter().chain([StartRefusal::QUEUE_LIMIT, Counters::FAILED_DEMOTION]);
        Counters {
            since: now(),
            started: 0,
            completed: 0,
            failed: 0,
            killed: 0,
            over_memory: 0,
            evicted: reasons.map(|reason| (reason, 0)).collect(),
            launches: Latencies::default(),
            is_connected: false,
        }
    }
}

impl Counters {
    /// The reason for evicting a container whose processes could not be moved to the lower tier.
    pub const FAILED_DEMOTION: &str = "failed_demotion";

    pub fn count_end(&mut self, status: ExitStatus) {
        let is_over_memory = matches!(
            status,
            ExitStatus::EXCEEDED_PHYSICAL_MEMORY | ExitStatus::EXCEEDED_VIRTUAL_MEMORY
        );
        self.over_memory += u64::from(is_over_memory);
        // YARN's own statuses are -100 and below. All of them are kills, except for a failed disk
        // and "unset".
        *match status {
            ExitStatus::SUCCESS => &mut self.completed,
            ExitStatus::UNSET | ExitStatus::DISKS_FAILED | ExitStatus(-99..) => &mut self.failed,
            _ => &mut self.killed,
        } += 1;
    }
}
