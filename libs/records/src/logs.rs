//! What an application asks of log aggregation, and how far that has come.

use crate::ApplicationId;

/// Hadoop's `LogAggregationContext`. It travels to the nodes in each container's token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LogAggregationContext {
    /// Patterns for the names of the files to upload once their container has ended.
    pub include: Option<String>,
    pub exclude: Option<String>,
    /// The same, for uploads while it runs.
    pub rolled_include: Option<String>,
    pub rolled_exclude: Option<String>,
    /// The Java class that picks the containers.
    pub policy: Option<String>,
    pub policy_parameters: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogAggregationStatus {
    Disabled,
    NotStarted,
    Running,
    RunningWithFailure,
    Succeeded,
    Failed,
    TimedOut,
}

/// A node's word on its part of an application's logs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogAggregationReport {
    pub application: ApplicationId,
    pub status: LogAggregationStatus,
    pub diagnostics: String,
}
