//! How far the nodes have come in uploading each application's logs.

use std::collections::BTreeMap;

use spinnery_records::{LogAggregationReport, LogAggregationStatus, NodeId};
use tracing::warn;

use super::Core;
use super::application::Application;

/// The status of one application's log aggregation, by node.
#[derive(Default)]
pub struct LogProgress {
    /// A node that has succeeded is dropped, so that an ended application takes little memory.
    pub(super) unfinished: BTreeMap<NodeId, LogAggregationStatus>,
    pub(super) has_any_succeeded: bool,
}

impl LogProgress {
    fn is_under_way(&self) -> bool {
        self.unfinished.values().any(|&status| status != LogAggregationStatus::Failed)
    }

    /// Notes that a container has written logs on `node`.
    pub(super) fn expect(&mut self, node: &NodeId) {
        if !self.unfinished.contains_key(node) {
            self.unfinished.insert(node.clone(), LogAggregationStatus::NotStarted);
        }
    }
}

impl Core {
    pub(super) fn apply_log_reports(&mut self, node: &NodeId, reports: Vec<LogAggregationReport>) {
        for LogAggregationReport { application: id, status, diagnostics } in reports {
            if matches!(
                status,
                LogAggregationStatus::Failed | LogAggregationStatus::RunningWithFailure
            ) {
                let cause = self.truncate_diagnostics(&diagnostics);
                warn!(?cause, "node {node} could not upload the logs of {id}");
            }
            let Some(application) = self.applications.get_mut(&id) else { continue };
            let logs = &mut application.logs;
            let has_changed = if status == LogAggregationStatus::Succeeded
                || self.settings.log_timeout.is_none()
            {
                let is_first = !std::mem::replace(&mut logs.has_any_succeeded, true);
                logs.unfinished.remove(node).is_some() || is_first
            } else {
                logs.unfinished.insert(node.clone(), status) != Some(status)
            };
            if has_changed {
                // No node repeats its last report, so the outcome is stored at once.
                if application.live.is_none() && !logs.is_under_way() {
                    self.journal.note_progress(id);
                }
                self.defer_progress(id);
            }
        }
    }

    /// Whether a node still has logs to upload that are not overdue. A failed upload counts too: the
    /// node reports FAILED after a few seconds, and goes on trying for as long as it runs.
    pub(super) fn awaits_logs_from(&self, node: &NodeId) -> bool {
        self.applications.values().any(|application| {
            application.logs.unfinished.contains_key(node) && !self.are_logs_overdue(application)
        })
    }

    /// Whether any node still has logs of the application to upload that are neither overdue nor
    /// failed.
    pub(super) fn awaits_logs_of(&self, application: &Application) -> bool {
        self.settings.log_timeout.is_some()
            && application.logs.is_under_way()
            && !self.are_logs_overdue(application)
    }

    fn are_logs_overdue(&self, application: &Application) -> bool {
        let due = application.finished_at.zip(self.settings.log_timeout);
        due.is_some_and(|(end, timeout)| self.wall_now() > end + timeout)
    }

    /// Follows `RMAppImpl.getLogAggregationStatusForAppReport`, except that no answer is final: a
    /// node goes on trying after it has failed.
    pub(super) fn log_status(&self, application: &Application) -> LogAggregationStatus {
        if self.settings.log_timeout.is_none() {
            return LogAggregationStatus::Disabled;
        }
        let LogProgress { unfinished, has_any_succeeded } = &application.logs;
        let any = |wanted| unfinished.values().any(|&status| status == wanted);
        let all = |wanted| unfinished.values().all(|&status| status == wanted);
        let is_overdue = self.are_logs_overdue(application);
        let is_over =
            is_overdue || (application.live.is_none() && all(LogAggregationStatus::Failed));
        if is_over && any(LogAggregationStatus::Failed) {
            LogAggregationStatus::Failed
        } else if is_over && !unfinished.is_empty() {
            LogAggregationStatus::TimedOut
        } else if !has_any_succeeded && all(LogAggregationStatus::NotStarted) {
            LogAggregationStatus::NotStarted
        } else if is_over {
            LogAggregationStatus::Succeeded
        } else if any(LogAggregationStatus::RunningWithFailure) || any(LogAggregationStatus::Failed)
        {
            LogAggregationStatus::RunningWithFailure
        } else {
            LogAggregationStatus::Running
        }
    }
}
