//! The diagnostics of a container that used too much memory. Spark extracts its own message from
//! them.

use std::fmt::{self, Write};

use spinnery_container_executor::processes::Process;
use spinnery_records::{ContainerId, ExitStatus};

use super::meter::page_bytes;
use crate::state::{Measurement, StopReason};

/// How many processes a message lists, the largest first.
const LISTED_PROCESSES: usize = 10;

/// A container's limits, in bytes.
#[derive(Clone, Copy)]
pub struct Limits {
    pub physical: u64,
    pub virtual_: u64,
}

impl Limits {
    pub fn new(memory_mb: u64, virtual_ratio: f32) -> Self {
        let physical = memory_mb.saturating_mul(1 << 20);
        Limits { physical, virtual_: (physical as f32 * virtual_ratio) as u64 }
    }
}

/// Which limit a container exceeded.
pub enum Cause {
    Physical,
    Virtual,
    /// The kernel held the container to its cgroup's limit, by killing in it.
    Kernel,
}

/// A container that has exceeded a memory limit.
pub struct Overrun {
    pub cause: Cause,
    pub id: ContainerId,
    pub leader: i32,
    pub measurement: Measurement,
    pub limits: Limits,
}

impl Overrun {
    /// The reason to stop it, which lists the largest of these processes.
    pub fn into_stop(self, mut processes: Vec<&Process>) -> StopReason {
        let Overrun { cause, id, leader, measurement, limits } = self;
        let beyond = |used: u64, limit| format!("{}B ", used.saturating_sub(limit));
        let (exit_status, kind, excess) = match cause {
            Cause::Virtual => {
                let excess = beyond(measurement.virtual_bytes, limits.virtual_);
                (ExitStatus::EXCEEDED_VIRTUAL_MEMORY, "VIRTUAL", excess)
            }
            Cause::Physical => {
                let excess = beyond(measurement.physical_bytes, limits.physical);
                (ExitStatus::EXCEEDED_PHYSICAL_MEMORY, "PHYSICAL", excess)
            }
            Cause::Kernel => (ExitStatus::EXCEEDED_PHYSICAL_MEMORY, "PHYSICAL", String::new()),
        };
        let mut reason = format!(
            "Container [pid={leader},containerID={id}] is running {excess}beyond the '{kind}' \
             memory limit. Current usage: {} of {} physical memory used; {} of {} virtual memory \
             used. Killing container.\nPeak physical memory: {}.",
            Size(measurement.physical_bytes),
            Size(limits.physical),
            Size(measurement.virtual_bytes),
            Size(limits.virtual_),
            Size(measurement.peak_bytes),
        );
        if matches!(cause, Cause::Kernel) {
            reason.push_str(" The kernel stopped it there, at the limit of its cgroup.");
        }
        if !processes.is_empty() {
            let _ = write!(reason, "\nDump of the process-tree for {id} :");
            reason.push_str("\n\t|- PID PPID CMD_NAME PHYSICAL VIRTUAL");
        }
        processes.sort_by_key(|process| std::cmp::Reverse(process.resident_pages));
        for Process { pid, parent, name, resident_pages, virtual_bytes, .. } in
            processes.into_iter().take(LISTED_PROCESSES)
        {
            let physical = Size(resident_pages * page_bytes());
            let virtual_ = Size(*virtual_bytes);
            let _ = write!(reason, "\n\t|- {pid} {parent} {name:?} {physical} {virtual_}");
        }
        StopReason::new(exit_status, reason)
    }
}

/// Bytes as `TraditionalBinaryPrefix.long2String` prints them, in the units that Spark knows.
struct Size(u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let larger =
            [(1 << 30, "GB"), (1 << 20, "MB")].into_iter().find(|&(unit, _)| self.0 >= unit);
        let (unit, name): (u64, _) = larger.unwrap_or((1 << 10, "KB"));
        let decimals = usize::from(!self.0.is_multiple_of(unit));
        write!(f, "{:.decimals$} {name}", self.0 as f64 / unit as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spark_finds_its_figures() {
        let physical_bytes = 1200 << 20;
        let peak_bytes = 1300 << 20;
        let overrun = Overrun {
            cause: Cause::Physical,
            id: "container_1_0001_01_000002".parse().unwrap(),
            leader: 77,
            measurement: Measurement {
                physical_bytes,
                peak_bytes,
                virtual_bytes: 3 << 40,
                cores: 0.0,
            },
            limits: Limits::new(1024, 2.1),
        };
        let expected = "Container [pid=77,containerID=container_1_0001_01_000002] is running \
             184549376B beyond the 'PHYSICAL' memory limit. Current usage: 1.2 GB of 1 GB physical \
             memory used; 3072 GB of 2.1 GB virtual memory used. Killing container.\n\
             Peak physical memory: 1.3 GB.";
        let stop = overrun.into_stop(Vec::new());
        assert_eq!((stop.exit_status.0, stop.reason.as_str()), (-104, expected));
    }
}
