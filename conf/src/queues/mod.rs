//! Queue trees, as the Capacity and Fair schedulers' files describe them.

mod access;
mod plan;
mod rules;

pub use access::{PriorityAcl, QueueAcls};
pub use plan::*;
pub use rules::*;

/// The stock tree: one queue, `root.default`.
pub(crate) fn read_plan(
    _reader: &mut crate::Reader,
    _types: &spinnery_records::ResourceTypes,
    allocation: AllocationSizes,
    heartbeat_interval: std::time::Duration,
) -> QueuePlan {
    let stock = QueuePlan::capacity([QueueSpec::percent("default", 100.0)]);
    QueuePlan { allocation, heartbeat_interval, ..stock }
}
