//! Identifies the present boot of the machine, so that records from an earlier boot can be
//! recognized.

use std::fs;
use std::sync::LazyLock;

use spinnery_records::Timestamp;

/// The kernel's random id of this boot.
pub fn id() -> &'static str {
    static ID: LazyLock<String> =
        LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    ID.trim()
}

/// When the machine booted, by the clock as it is set at present.
pub fn time() -> Timestamp {
    let statistics = fs::read_to_string("/proc/stat").unwrap_or_default();
    let seconds = statistics.lines().find_map(|line| line.strip_prefix("btime ")?.parse().ok());
    Timestamp(seconds.unwrap_or(0u64).saturating_mul(1000))
}
