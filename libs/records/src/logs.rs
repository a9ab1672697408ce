//! An application's settings for log aggregation, and the status of that aggregation.

use crate::ApplicationId;

/// An application's settings for log aggregation. They travel to the nodes in each container's
/// token.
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

/// The progress of the upload of an application's logs, on one node or on all.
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

/// One node's report on the aggregation of an application's logs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogAggregationReport {
    pub application: ApplicationId,
    pub status: LogAggregationStatus,
    pub diagnostics: String,
}
