//! The container monitor's settings: how usage is measured and memory limits are enforced.

use std::time::Duration;

use super::OrUnset;
use crate::Reader;
use crate::keys::keys;
use crate::values::{Flag, Float, Long};

keys! {
    "Measuring containers", read by "the NodeManager";
    ENABLED: Flag = "yarn.nodemanager.container-monitor.enabled" or "true",
        "Whether containers' memory and CPU are measured, which the checks below need.";
    INTERVAL: Long = "yarn.nodemanager.resource-monitor.interval-ms" or "3000",
        "Milliseconds between measurements. 0 or less turns the measurement of containers off.";
    CONTAINER_INTERVAL: OrUnset<Long> = "yarn.nodemanager.container-monitor.interval-ms",
        "Replaces `yarn.nodemanager.resource-monitor.interval-ms`.";
    CHECK_PHYSICAL: Flag = "yarn.nodemanager.pmem-check-enabled" or "true",
        "Whether a container is killed when it uses more physical memory than it was granted.";
    CHECK_VIRTUAL: Flag = "yarn.nodemanager.vmem-check-enabled" or "false",
        "Whether a container is killed when it exceeds its virtual memory limit. Apache YARN's \
         default is true, which kills healthy JVMs.";
    VIRTUAL_RATIO: Float = "yarn.nodemanager.vmem-pmem-ratio" or "2.1",
        "A container's virtual memory limit, as a multiple of its memory.";
    SPLIT_SHARED: Flag = "yarn.nodemanager.container-monitor.procfs-tree.smaps-based-rss.enabled"
        or "false",
        "Whether pages that processes share count once. It needs jobs to run as the NodeManager's user.";
}

/// How containers' memory and CPU usage is measured and checked.
#[derive(Clone, Debug)]
pub struct MonitorSettings {
    pub is_enabled: bool,
    pub interval: Duration,
    /// Whether a container is killed for using too much physical memory.
    pub checks_physical: bool,
    /// Whether a container is killed for using too much virtual memory.
    pub checks_virtual: bool,
    /// A container's virtual memory limit, as a multiple of its memory.
    pub virtual_ratio: f32,
    /// Whether a page that several processes share counts once, and not once for each.
    pub splits_shared_pages: bool,
}

impl MonitorSettings {
    pub(super) fn read(reader: &mut Reader) -> Self {
        let general = reader.get(&INTERVAL);
        let millis = reader.get(&CONTAINER_INTERVAL).unwrap_or(general);
        let virtual_ratio = reader.get(&VIRTUAL_RATIO);
        if virtual_ratio < 1.0 {
            reader.error(VIRTUAL_RATIO.name, "must be at least 1.0");
        }
        MonitorSettings {
            is_enabled: reader.get(&ENABLED) && millis > 0,
            interval: Duration::from_millis(if millis > 0 { millis.unsigned_abs() } else { 3000 }),
            checks_physical: reader.get(&CHECK_PHYSICAL),
            checks_virtual: reader.get(&CHECK_VIRTUAL),
            virtual_ratio,
            splits_shared_pages: reader.get(&SPLIT_SHARED),
        }
    }
}
