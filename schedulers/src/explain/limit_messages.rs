//! The message for each limit: Hadoop's sentence, the numbers, and the key to change.

use spinnery_conf::queues::{Calculator, SchedulerKind};
use spinnery_records::Resources;

use super::keys;
use super::keys::Setting;
use crate::limits::{Limit, UserLimitCause};
use crate::state::{AppKey, ContainerTier, PartitionKey, State};
use crate::wait::{WaitKind, WaitReason};

/// The reason for waiting that `limit` gives to a container of `size`.
pub(super) fn describe_limit(
    state: &State,
    app: AppKey,
    partition: PartitionKey,
    size: Resources,
    limit: Limit,
) -> WaitReason {
    let application = &state.applications[app];
    let leaf = application.queue;
    let user = &state.users[application.user].name;
    let place =
        |queue| format!("queue {}{}", state.queues[queue].path, in_partition(state, partition));
    let size = state.types.show(size);
    let figures = |held, limit| {
        let held = state.types.show(held);
        let limit = show_limit(state, limit, partition);
        format!("{held} and may hold {limit}; the next container needs {size}")
    };
    let by_kind = |capacity: &str, fair: &str| match state.plan.kind {
        SchedulerKind::Fair => format!("(Resource request: {size} exceeds {fair})."),
        _ => capacity.to_owned(),
    };
    let has_reached = "has reached the maximum limit of runnable applications.";

    let (kind, hadoop, explanation, key) = match limit {
        Limit::RunningInQueue { queue, limit } => (
            WaitKind::QueueRunningLimit,
            format!("The queue \"{}\" {has_reached}", state.queues[queue].path),
            format!("Queue {} may run {limit} at once.", state.queues[queue].path),
            keys::setting_key(state, queue, Setting::MaximumRunning),
        ),
        Limit::RunningOfUser { limit } => (
            WaitKind::UserRunningLimit,
            format!("The user \"{user}\" {has_reached}"),
            format!("User {user} may run {limit} at once."),
            keys::running_per_user_key(state, user),
        ),
        Limit::AmsInQueue { held, limit } => (
            WaitKind::QueueAmLimit,
            by_kind("Queue's AM resource limit exceeded.", "maximum AM resource allowed"),
            format!("The ApplicationMasters of {} hold {}.", place(leaf), figures(held, limit)),
            keys::setting_key(state, leaf, Setting::AmFraction(partition)),
        ),
        Limit::AmsOfUser { held, limit } => (
            WaitKind::UserAmLimit,
            "User's AM resource limit exceeded.".to_owned(),
            format!(
                "The ApplicationMasters of user {user} in {} hold {}. The limit grows with the queue's \
                 capacity and user-limit-factor too.",
                place(leaf),
                figures(held, limit)
            ),
            keys::setting_key(state, leaf, Setting::AmFraction(partition)),
        ),
        Limit::QueueMaximum { queue, held, limit } => {
            // A queue has no maximum in a partition until it is given a capacity there.
            let label = &*state.cluster.partitions[partition].label;
            let has_share = state.queues[queue].spec.shares.contains_key(label);
            let setting = if has_share { Setting::Maximum } else { Setting::Capacity };
            (
                WaitKind::QueueMaximum,
                by_kind("", "current queue or its parents maximum resource allowed"),
                format!("The containers of {} hold {}.", place(queue), figures(held, limit)),
                keys::setting_key(state, queue, setting(partition)),
            )
        }
        Limit::User { held, limit, cause, weight } => {
            let (cause, setting) = cause.describe(partition);
            let cause = match weight {
                1.0 => cause.to_owned(),
                _ => format!("{cause}, times the user's weight of {weight}"),
            };
            let held = state.types.show(held);
            let limit = show_limit(state, limit, partition);
            (
                WaitKind::UserLimit,
                "User capacity has reached its maximum limit.".to_owned(),
                format!(
                    "User {user} holds {held} in {}, above the limit of {limit}, which is \
                     {cause}.",
                    place(leaf)
                ),
                keys::setting_key(state, leaf, setting),
            )
        }
    };
    WaitReason { kind, hadoop, explanation, key: Some(key) }
}

/// Formats a limit. A resource that has no limit is shown as the partition's whole amount.
fn show_limit(state: &State, limit: Resources, partition: PartitionKey) -> String {
    let calculator = state.cluster.calculator(partition);
    let limit =
        limit.zip_with(calculator.total, |own, all| if own == u64::MAX { all } else { own });
    match calculator.kind {
        Calculator::MemoryOnly => format!("<memory:{}>", limit.memory_mb()),
        Calculator::Dominant => state.types.show(limit).to_string(),
    }
}

impl UserLimitCause {
    fn describe(self, partition: PartitionKey) -> (&'static str, Setting) {
        match self {
            Self::Factor => ("the queue's capacity times its factor", Setting::UserLimitFactor),
            Self::Maximum => ("the queue's maximum", Setting::Maximum(partition)),
            Self::Sharing => ("a part of a queue that others want too", Setting::MinimumUserLimit),
        }
    }
}

/// The words that say where a figure counts, unless that is the guaranteed default partition.
pub(super) fn in_partition(state: &State, partition: PartitionKey) -> String {
    match (&*state.cluster.partitions[partition].label, partition.tier()) {
        ("", ContainerTier::Guaranteed) => String::new(),
        ("", ContainerTier::Lower) => " in the lower tier".to_owned(),
        (label, ContainerTier::Guaranteed) => format!(" in partition {label}"),
        (label, ContainerTier::Lower) => format!(" in the lower tier of partition {label}"),
    }
}
