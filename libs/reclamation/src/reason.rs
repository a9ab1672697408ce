//! Why a container is evicted or may not start, with the numbers, as its diagnostics say it.

use std::fmt;

use spinnery_records::{ContainerId, Resources};

use crate::Pressure;

const EVICT_KEY: &str = "spinnery.nodemanager.reclaim.evict";
const PRESSURE_KEY: &str = "spinnery.nodemanager.reclaim.pressure";

/// What a node has too little of, to hold all of its containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The requests for a resource that is not reclaimed exceed the node's capacity. `resource` is
    /// an index into [`Resources`].
    Allocation { resource: usize, requested: u64, capacity: u64 },
    /// The memory in use, and all that the containers which are starting may use, exceeds the
    /// limit for evictions.
    Memory { expected_mb: u64, limit_mb: u64 },
}

/// Why a node ends a container of the lower tier. It prints as that container's diagnostics.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// A guaranteed container starts, grows or is promoted, and needs the room.
    GuaranteedStart { guaranteed: ContainerId, shortage: Shortage },
    /// The node cannot hold it: the room was gone before it started, or the node has shrunk.
    NoRoom(Shortage),
    /// The containers together use more memory than the limit for evictions.
    MemoryUse { used_mb: u64, limit_mb: u64, capacity_mb: u64 },
    /// Processes have kept stalling for memory.
    MemoryPressure(Pressure),
    /// Memory ran out between two samples, and the kernel chose this container.
    KernelKill,
}

impl Reason {
    /// Every value of [`Reason::name`].
    pub const NAMES: [&str; 5] =
        ["guaranteed_start", "no_room", "memory_use", "memory_pressure", "kernel_kill"];

    /// A short name for the kind of reason, for labels of metrics.
    pub fn name(&self) -> &'static str {
        let [guaranteed_start, no_room, memory_use, memory_pressure, kernel_kill] = Reason::NAMES;
        match self {
            Reason::GuaranteedStart { .. } => guaranteed_start,
            Reason::NoRoom(_) => no_room,
            Reason::MemoryUse { .. } => memory_use,
            Reason::MemoryPressure(_) => memory_pressure,
            Reason::KernelKill => kernel_kill,
        }
    }
}

impl fmt::Display for Shortage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Shortage::Allocation { resource, requested, capacity } => {
                let unit = match resource {
                    Resources::MEMORY => "MB of memory",
                    Resources::VCORES => "vcores",
                    _ => "of a custom resource",
                };
                write!(f, "containers were granted {requested} {unit}, and the node has {capacity}")
            }
            Shortage::Memory { expected_mb, limit_mb } => write!(
                f,
                "running and starting containers need {expected_mb} MB of memory, and the limit \
                 is {limit_mb} MB ({EVICT_KEY})"
            ),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Best-effort container evicted ")?;
        match self {
            Reason::GuaranteedStart { guaranteed, shortage } => {
                write!(f, "to make room for the guaranteed container {guaranteed}: {shortage}.")
            }
            Reason::NoRoom(shortage) => {
                write!(f, "because its node has no room for it: {shortage}.")
            }
            Reason::MemoryUse { used_mb, limit_mb, capacity_mb } => write!(
                f,
                "because its node is short of memory: containers use {used_mb} MB of \
                 {capacity_mb} MB, and the limit is {limit_mb} MB ({EVICT_KEY})."
            ),
            Reason::MemoryPressure(Pressure { stalled, duration }) => write!(
                f,
                "because its node is under memory pressure: for {} s, processes stalled for \
                 memory at least {:.0}% of the time ({PRESSURE_KEY}).",
                duration.as_secs(),
                stalled * 100.0
            ),
            Reason::KernelKill => f.write_str(
                "by the kernel's OOM killer, because its node ran short of memory. It had not \
                 exceeded its own limit.",
            ),
        }
    }
}
