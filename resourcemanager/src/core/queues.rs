//! What the core adds to the scheduler's account of a queue: how its applications have ended.

use std::collections::BTreeMap;

use spinnery_conf::queues::DEFAULT_PARTITION;
use spinnery_records::{ApplicationState, Resources};
use spinnery_schedulers::{PolicyReport, QueueReport};

use super::{Caller, Core};

/// Counts of the applications in a queue and beneath it, since the start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub submitted: u64,
    pub finished: u64,
    pub killed: u64,
    pub failed: u64,
}

#[derive(Default)]
pub struct Tallies(BTreeMap<String, Tally>);

impl Tallies {
    /// Counts an application that has been accepted, or has ended, in a queue and all above it.
    pub fn count(&mut self, queue: &str, state: ApplicationState) {
        let ends = queue.match_indices('.').map(|(end, _)| end).chain([queue.len()]);
        for path in ends.map(|end| &queue[..end]) {
            let tally = self.0.entry(path.to_owned()).or_default();
            *match state {
                ApplicationState::Finished => &mut tally.finished,
                ApplicationState::Killed => &mut tally.killed,
                ApplicationState::Failed => &mut tally.failed,
                _ => &mut tally.submitted,
            } += 1;
        }
    }
}

pub struct QueueOverview {
    /// In the default partition.
    pub report: QueueReport,
    /// In each labelled partition that the queue may use.
    pub labelled: Vec<(String, QueueReport)>,
    pub tally: Tally,
    pub cluster_free: Resources,
}

impl Core {
    /// Where lists are filtered by user, so are the users' lines of the ledgers.
    pub fn policy_report(&self, caller: &Caller) -> PolicyReport {
        let mut report = self.scheduler.policy_report(self.now);
        let access = &self.settings.access;
        if access.is_enforced && access.filters_lists && !access.is_admin(caller) {
            for policy in &mut report.queues {
                if !self.scheduler.may_administer(&policy.queue, &caller.user, &caller.groups) {
                    policy.ledger.retain(|line| !line.is_user || line.name == *caller.user);
                }
            }
        }
        report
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
        let tally = self.tallies.0.get(&*report.path).copied().unwrap_or_default();
        Some(QueueOverview {
            report,
            labelled,
            tally,
            cluster_free: cluster.capacity - cluster.used,
        })
    }
}
