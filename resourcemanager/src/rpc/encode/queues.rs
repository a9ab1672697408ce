//! Encodes queues as Hadoop's `QueueInfo`.

use spinnery_conf::queues::{
    AccessibleLabels, Amount, DEFAULT_PARTITION, Preemption, SchedulerKind,
};
use spinnery_protocol::wire::queue_info::{
    QueueConfigurations, QueueConfigurationsMap, QueueState, QueueStatistics,
};
use spinnery_protocol::{enumeration, field, wire};
use spinnery_schedulers::{QueueReport, QueueStatus};

use super::Encoder;
use super::{int, long};
use crate::core::QueueOverview;
use crate::lower_tier::LowerTierSummary;

impl Encoder {
    /// Encodes a queue without its children and applications.
    pub fn queue_info(
        &self,
        queue: &QueueOverview,
        kind: SchedulerKind,
        preemption: Option<Preemption>,
    ) -> wire::QueueInfo {
        let mut message = self.describe_queue(queue, kind);
        if kind == SchedulerKind::Capacity {
            let rules = queue.report.spec.preemption;
            let within = preemption.and_then(|preemption| preemption.within_queues);
            message.preemption_disabled = Some(preemption.is_none() || !rules.preemptable);
            message.intra_queue_preemption_disabled =
                Some(within.is_none() || !rules.preemptable || !rules.preemptable_within);
        }
        message
    }

    fn describe_queue(&self, queue: &QueueOverview, kind: SchedulerKind) -> wire::QueueInfo {
        let report = &queue.report;
        let spec = &report.spec;
        let weight = match spec.share(DEFAULT_PARTITION).capacity.memory() {
            Amount::Weight(weight) => weight,
            _ => -1.0,
        };
        let most_running = int(spec.maximum_running.unwrap_or(u32::MAX));
        let common = wire::QueueInfo {
            queue_name: Some(spec.name.clone()),
            queue_path: Some(report.path.to_string()),
            capacity: Some(report.capacity),
            maximum_capacity: Some(report.maximum_capacity),
            current_capacity: Some(report.current_capacity),
            state: enumeration(match report.status {
                QueueStatus::Running => QueueState::RUNNING,
                QueueStatus::Draining => QueueState::DRAINING,
                QueueStatus::Stopped => QueueState::STOPPED,
            }),
            queue_statistics: field(statistics(queue)),
            weight: Some(weight),
            lower_tier: self.lower_tier(LowerTierSummary::of_queue(report)),
            ..Default::default()
        };
        match kind {
            SchedulerKind::Capacity => {
                let labelled =
                    queue.labelled.iter().map(|(label, report)| (label.as_str(), report));
                let partitions = [(DEFAULT_PARTITION, report)].into_iter().chain(labelled);
                wire::QueueInfo {
                    scheduler_type: Some("CapacityScheduler".into()),
                    accessible_node_labels: match &spec.accessible_labels {
                        AccessibleLabels::Any => vec!["*".into()],
                        AccessibleLabels::Only(labels) => labels.iter().cloned().collect(),
                    },
                    default_node_label_expression: spec.default_label.clone(),
                    queue_configurations_map: partitions
                        .map(|(label, report)| self.limits(label, report))
                        .collect(),
                    max_parallel_apps: most_running,
                    ..common
                }
            }
            SchedulerKind::Fair => wire::QueueInfo {
                scheduler_type: Some("FairScheduler".into()),
                queue_name: common.queue_path.clone(),
                min_resource_v_core: int(report.minimum.vcores()),
                min_resource_memory: long(report.minimum.memory_mb()),
                max_resource_v_core: int(report.maximum.vcores()),
                max_resource_memory: long(report.maximum.memory_mb()),
                reserved_resource_v_core: int(report.reserved.vcores()),
                reserved_resource_memory: long(report.reserved.memory_mb()),
                steady_fair_share_v_core: int(report.steady_share.vcores()),
                steady_fair_share_memory: long(report.steady_share.memory_mb()),
                max_running_app: most_running,
                // `FSQueue.getQueueInfo` sends the opposite of this field's name, and so
                // `QueueCLI` reads it.
                preemption_disabled: Some(spec.preemption.preemptable),
                ..common
            },
            SchedulerKind::Fifo => common,
        }
    }

    fn limits(&self, label: &str, report: &QueueReport) -> QueueConfigurationsMap {
        let share = report.spec.share(label);
        let limits = QueueConfigurations {
            capacity: Some(report.capacity),
            absolute_capacity: Some(report.absolute_capacity),
            max_capacity: Some(report.maximum_capacity),
            absolute_max_capacity: Some(report.absolute_maximum_capacity),
            max_am_percentage: share.am_fraction.or(report.spec.am_fraction),
            effective_min_capacity: self.amounts(report.guarantee),
            effective_max_capacity: self.amounts(report.maximum),
            configured_min_capacity: self.amounts(share.capacity.absolute_part()),
            configured_max_capacity: self.amounts(share.maximum.absolute_part()),
            ..Default::default()
        };
        QueueConfigurationsMap {
            partition_name: Some(label.to_owned()),
            queue_configurations: field(limits),
            ..Default::default()
        }
    }
}

fn statistics(queue: &QueueOverview) -> QueueStatistics {
    let QueueOverview { report, cluster_free, .. } = queue;
    let application_counts = report.counts.applications;
    let available = (report.maximum - report.used).each_min(*cluster_free);
    QueueStatistics {
        num_apps_submitted: long(application_counts.submitted),
        num_apps_running: long(application_counts.running),
        num_apps_pending: long(application_counts.pending),
        num_apps_completed: long(application_counts.finished),
        num_apps_killed: long(application_counts.killed),
        num_apps_failed: long(application_counts.failed),
        num_active_users: long(report.users.len()),
        available_memory_mb: long(available.memory_mb()),
        allocated_memory_mb: long(report.used.memory_mb()),
        pending_memory_mb: long(report.pending.memory_mb()),
        reserved_memory_mb: long(report.reserved.memory_mb()),
        available_vcores: long(available.vcores()),
        allocated_vcores: long(report.used.vcores()),
        pending_vcores: long(report.pending.vcores()),
        reserved_vcores: long(report.reserved.vcores()),
        allocated_containers: long(report.containers),
        pending_containers: long(report.pending_containers),
        reserved_containers: long(report.reserved_containers),
        ..Default::default()
    }
}
