//! Reports on queues and on the policies' ledgers.

use std::sync::Arc;

use spinnery_conf::queues::DEFAULT_PARTITION;
use spinnery_records::{Resources, Timestamp};
use spinnery_schedulers::{PolicyReport, QueueReport};

use super::reports::page;
use super::{Core, Identity, Page};

/// A queue's reports in all the node partitions that it may use.
pub struct QueueOverview {
    /// Its report in the default partition.
    pub report: QueueReport,
    /// Its report under each node label that it may use.
    pub labelled: Vec<(String, QueueReport)>,
    pub cluster_free: Resources,
}

impl Core {
    /// The policies' ledgers and decisions. Where lists are filtered by user, so are the users'
    /// lines of the ledgers.
    pub fn policy_report(&self, caller: &Identity) -> PolicyReport {
        let mut report = self.scheduler.policy_report(self.now);
        for decision in &mut report.decisions {
            decision.at_ms = self.wall_clock.to_wall(Timestamp(decision.at_ms)).0;
        }
        for policy in &mut report.queues {
            if !self.shows_users_of(&policy.queue, caller) {
                policy.ledger.retain(|line| !line.is_user || line.name == *caller.user);
            }
        }
        report
    }

    pub fn queue_overviews(&self, after: Option<Arc<str>>) -> Page<Arc<str>, QueueOverview> {
        let paths = self.scheduler.queue_paths_after(after.as_deref());
        page(paths, |&path| Arc::clone(path), |path| self.queue_overview(path))
    }

    pub fn queue_overview(&self, name: &str) -> Option<QueueOverview> {
        let report = self.scheduler.queue_report(name, DEFAULT_PARTITION)?;
        let labels = self.scheduler.labels().into_iter().map(|label| label.name.to_string());
        let labelled = labels
            .filter(|label| report.spec.accessible_labels.allows(label))
            .filter_map(|label| {
                self.scheduler.queue_report(name, &label).map(|report| (label, report))
            })
            .collect();
        let cluster = self.scheduler.cluster_usage();
        Some(QueueOverview { report, labelled, cluster_free: cluster.capacity - cluster.used })
    }
}
