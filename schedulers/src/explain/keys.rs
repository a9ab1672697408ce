//! The configuration keys and XML elements that set each limit, for the reasons for waiting.

use spinnery_conf::queues::SchedulerKind;

use crate::state::{PartitionKey, QueueKey, State};

/// A setting of a queue that can make an application wait.
#[derive(Clone, Copy)]
pub(super) enum Setting {
    Capacity(PartitionKey),
    Maximum(PartitionKey),
    AmFraction(PartitionKey),
    MaximumRunning,
    UserLimitFactor,
    MinimumUserLimit,
    /// A parameter of the queue's ordering.
    Parameter(&'static str),
}

pub(super) fn setting_key(state: &State, queue: QueueKey, setting: Setting) -> String {
    let ordering = state.queues[queue].spec.ordering.name();
    let (in_keys, in_elements);
    let (capacity, fair, partition) = match setting {
        Setting::Capacity(partition) => ("capacity", "weight", Some(partition)),
        Setting::Maximum(partition) => ("maximum-capacity", "maxResources", Some(partition)),
        Setting::AmFraction(partition) => {
            ("maximum-am-resource-percent", "maxAMShare", Some(partition))
        }
        Setting::MaximumRunning => ("max-parallel-apps", "maxRunningApps", None),
        Setting::UserLimitFactor => ("user-limit-factor", "", None),
        Setting::MinimumUserLimit => ("minimum-user-limit-percent", "", None),
        Setting::Parameter(name) => {
            in_keys = format!("ordering-policy.{ordering}.{name}");
            in_elements = format!("schedulingPolicy {name}");
            (&*in_keys, &*in_elements, None)
        }
    };
    let queue = &state.queues[queue];
    if state.plan.kind == SchedulerKind::Fair {
        return format!("<{fair}> of queue {} in the allocation file", queue.path);
    }
    let owner = match queue.parent.map(|parent| &state.queues[parent]) {
        Some(parent) if queue.is_automatic && parent.spec.is_managed() => {
            format!("{}.leaf-queue-template", parent.path)
        }
        Some(parent) if queue.is_automatic => {
            format!("{}.auto-queue-creation-v2.template", parent.path)
        }
        _ => queue.path.to_string(),
    };
    match partition.map_or("", |partition| &state.cluster.partitions[partition].label) {
        "" => format!("yarn.scheduler.capacity.{owner}.{capacity}"),
        label => {
            format!("yarn.scheduler.capacity.{owner}.accessible-node-labels.{label}.{capacity}")
        }
    }
}

pub(super) fn running_per_user_key(state: &State, user: &str) -> String {
    let is_named = state.plan.running_per_user.named.contains_key(user);
    match (state.plan.kind, is_named) {
        (SchedulerKind::Fair, true) => {
            format!("<maxRunningApps> of user {user} in the allocation file")
        }
        (SchedulerKind::Fair, false) => "<userMaxAppsDefault> in the allocation file".to_owned(),
        (_, true) => format!("yarn.scheduler.capacity.user.{user}.max-parallel-apps"),
        (_, false) => "yarn.scheduler.capacity.user.max-parallel-apps".to_owned(),
    }
}

pub(super) fn locality_key(state: &State) -> &'static str {
    match state.plan.kind {
        SchedulerKind::Fair => "yarn.scheduler.fair.locality.threshold.node",
        _ => "yarn.scheduler.capacity.node-locality-delay",
    }
}
