//! Reads the books for others: reports, the reasons for waiting, and the audit.

mod audit;
mod keys;
mod reports;
mod wait;
mod why;

pub use reports::{
    ApplicationUsage, ClusterUsage, LabelReport, NodeUsage, QueueReport, QueueStatus, UserReport,
};
pub use wait::{Wait, WaitKind};
