//! Reads the books for others: reports, the reasons for waiting, and the audit.

mod audit;
mod deadlock;
mod demand;
mod keys;
mod policies;
mod queue_report;
mod reports;
mod sentences;
mod wait;
mod why;

pub use demand::{Blacklists, Demand, PartitionUsage};
pub use queue_report::{QueueReport, QueueStatus, UserReport};
pub use reports::{Activity, ApplicationUsage, ClusterUsage, LabelReport, NodeUsage};
pub use wait::{Wait, WaitKind};
