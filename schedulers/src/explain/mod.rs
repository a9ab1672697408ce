//! Read-only views of the state: usage reports, and the reasons why applications wait.

mod deadlock;
mod demand;
mod keys;
mod limit_messages;
mod lower_tier;
mod policies;
mod queue_report;
mod reports;
mod why;

pub use demand::{Blacklists, Demand, PartitionUsage};
pub(crate) use demand::{blacklists, demand};
pub use queue_report::{QueueReport, UserReport};
pub(crate) use queue_report::{queue_paths, queue_paths_after, queue_report, queue_reports};
pub use reports::{
    Activity, ApplicationUsage, ClusterUsage, LabelReport, LowerTierUsage, NodeUsage,
};
pub(crate) use reports::{
    activity, application_usage, cluster_usage, container, containers, containers_after,
    containers_on, default_partition_usage, is_am, labels, node_usage,
};
pub(crate) use why::Explainer;
