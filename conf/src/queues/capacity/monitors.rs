//! Hadoop's scheduling monitors: preemption, the removal of empty queues, and reloading.

use std::time::Duration;

use super::keys::EXPIRY;
use crate::keys::{Key, keys};
use crate::queues::{IntraQueuePreemption, Preemption, SchedulerKind};
use crate::values::{Flag, Float, Interval, List, Millis, Text};
use crate::{Reader, quoted};

pub const PREFIX: &str = "yarn.resourcemanager.monitor.capacity.preemption.";

keys! {
    "Capacity Scheduler: preemption", read by "the ResourceManager" => Queues;
    ENABLED: Flag = "yarn.resourcemanager.scheduler.monitor.enable" or "false",
        "Whether the policies of `scheduler.monitor.policies` run.";
    POLICIES: List = "yarn.resourcemanager.scheduler.monitor.policies"
        or "org.apache.hadoop.yarn.server.resourcemanager.monitor.capacity.ProportionalCapacityPreemptionPolicy",
        "The monitors to run, by full class name. `AutoCreatedQueueDeletionPolicy` and \
         `QueueConfigurationAutoRefreshPolicy` are also supported.";
    INTERVAL: Interval = "yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval"
        or "3000",
        "The time between two rounds of preemption.";
    WAIT: Millis = "yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill"
        or "15000",
        "The time from warning an ApplicationMaster to killing its container.";
    OBSERVE_ONLY: Flag = "yarn.resourcemanager.monitor.capacity.preemption.observe_only" or "false",
        "If true, preemption warns nobody and kills nothing.";
    IGNORED: Float = "yarn.resourcemanager.monitor.capacity.preemption.max_ignored_over_capacity"
        or "0.1", "Queues within this fraction above their guarantee are spared.";
    PER_ROUND: Float = "yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round"
        or "0.1", "The fraction of the cluster that one round may take.";
    NATURAL: Float = "yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor"
        or "0.2",
        "The fraction of a queue's excess that one round takes.";
    WITHIN: Flag = "yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.enabled"
        or "false",
        "Whether preemption also acts within a queue, for priorities and user limits.";
    WITHIN_THRESHOLD: Float =
        "yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.minimum-threshold"
        or "0.5", "A queue that uses less than this fraction of its guarantee is left alone.";
    WITHIN_LIMIT: Float =
        "yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.max-allowable-limit"
        or "0.2", "The fraction of a queue's guarantee that one round may take.";
    WITHIN_ORDER: Text =
        "yarn.resourcemanager.monitor.capacity.preemption.intra-queue-preemption.preemption-order-policy"
        or "userlimit_first",
        "What decides first within a queue: `userlimit_first` or `priority_first`.";
}

const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.";
const PREEMPTION: &str = "monitor.capacity.ProportionalCapacityPreemptionPolicy";
const DELETION: &str = "scheduler.capacity.AutoCreatedQueueDeletionPolicy";
const RELOADING: &str = "scheduler.capacity.QueueConfigurationAutoRefreshPolicy";
/// This policy is accepted and ignored, because managed parents always redistribute their capacity.
const MANAGEMENT: &str = "scheduler.capacity.QueueManagementDynamicEditPolicy";

/// The scheduling monitors that a site has turned on.
#[derive(Default)]
pub struct Monitors {
    pub preemption: Option<Preemption>,
    /// How long an empty flexible queue stays.
    pub expiry: Option<Duration>,
    /// Whether a change to the file applies without a refresh.
    pub reloads: bool,
}

impl Monitors {
    pub fn read(reader: &mut Reader) -> Self {
        let mut monitors = Monitors::default();
        let classes = if reader.get(&ENABLED) { reader.get(&POLICIES) } else { Vec::new() };
        for class in classes {
            match class.strip_prefix(PACKAGE) {
                Some(PREEMPTION) => monitors.preemption = Some(preemption(reader)),
                Some(DELETION) => monitors.expiry = Some(reader.get(&EXPIRY)),
                Some(RELOADING) => monitors.reloads = true,
                Some(MANAGEMENT) => {}
                _ => {
                    let message = format!(
                        "{} is not supported; for preemption, write {PACKAGE}{PREEMPTION}",
                        quoted(&class)
                    );
                    reader.error(POLICIES.name, message);
                }
            }
        }
        if monitors.expiry.is_none() && reader.optional(&EXPIRY).is_some() {
            let message = format!(
                "has no effect; set {} to true, and add {PACKAGE}{DELETION} to {}",
                ENABLED.name, POLICIES.name
            );
            reader.warn(EXPIRY.name, message);
        }
        monitors
    }
}

fn preemption(reader: &mut Reader) -> Preemption {
    let priority_first = match reader.get(&WITHIN_ORDER).to_lowercase().as_str() {
        "priority_first" => true,
        "userlimit_first" => false,
        _ => {
            reader
                .error(WITHIN_ORDER.name, "is not valid; write userlimit_first or priority_first");
            false
        }
    };
    let mut fraction = |key: &Key<Float>| reader.get(key).max(0.0);
    let within_queues = IntraQueuePreemption {
        minimum_threshold: fraction(&WITHIN_THRESHOLD),
        max_allowable_limit: fraction(&WITHIN_LIMIT),
        priority_first,
    };
    Preemption {
        ignored_over_capacity: fraction(&IGNORED),
        total_per_round: fraction(&PER_ROUND),
        natural_termination_factor: fraction(&NATURAL),
        interval: reader.get(&INTERVAL),
        wait_before_kill: reader.get(&WAIT),
        observe_only: reader.get(&OBSERVE_ONLY),
        within_queues: reader.get(&WITHIN).then_some(within_queues),
        ..Preemption::CAPACITY
    }
}

/// Reports an error if a monitor is on under another scheduler, since none of Hadoop's can start
/// there.
pub fn refuse_under(reader: &mut Reader, chosen: SchedulerKind) {
    if reader.get(&ENABLED) && !reader.get(&POLICIES).is_empty() {
        let instead = match chosen {
            SchedulerKind::Fair => ", and set yarn.scheduler.fair.preemption instead",
            _ => "",
        };
        reader.error(
            ENABLED.name,
            format!("is for the Capacity Scheduler alone; remove it{instead}"),
        );
    }
}
