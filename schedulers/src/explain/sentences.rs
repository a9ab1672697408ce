//! Puts each limit into words: Hadoop's sentence, the numbers, and the key to change.

use spinnery_conf::queues::{Calculator, SchedulerKind};
use spinnery_records::Resources;

use super::keys::Setting;
use super::{Wait, WaitKind};
use crate::Scheduler;
use crate::books::{AppKey, PartitionKey};
use crate::limits::{Limit, UserLimitCause};

impl Scheduler {
    /// `size` is that of the container which `limit` holds back.
    pub(super) fn describe_limit(
        &self,
        app: AppKey,
        partition: PartitionKey,
        size: Resources,
        limit: Limit,
    ) -> Wait {
        let application = &self.applications[app];
        let (leaf, user) = (application.queue, &self.users[application.user].name);
        let place =
            |queue| format!("queue {}{}", self.queues[queue].path, self.in_partition(partition));
        let size = self.types.show(size);
        let figures = |held, limit| {
            let (held, limit) = (self.types.show(held), self.show_limit(limit, partition));
            format!("{held} and may hold {limit}; the next container needs {size}")
        };
        let by_kind = |capacity: &str, fair: &str| match self.plan.kind {
            SchedulerKind::Fair => format!("(Resource request: {size} exceeds {fair})."),
            _ => capacity.to_owned(),
        };
        let has_reached = "has reached the maximum limit of runnable applications.";

        let (kind, hadoop, explanation, key) = match limit {
            Limit::RunningInQueue { queue, limit } => (
                WaitKind::QueueRunningLimit,
                format!("The queue \"{}\" {has_reached}", self.queues[queue].path),
                format!("Queue {} may run {limit} at once.", self.queues[queue].path),
                self.key(queue, Setting::MaximumRunning),
            ),
            Limit::RunningOfUser { limit } => (
                WaitKind::UserRunningLimit,
                format!("The user \"{user}\" {has_reached}"),
                format!("User {user} may run {limit} at once."),
                self.running_per_user_key(user),
            ),
            Limit::MastersInQueue { held, limit } => (
                WaitKind::QueueMasterLimit,
                by_kind("Queue's AM resource limit exceeded.", "maximum AM resource allowed"),
                format!("The masters of {} hold {}.", place(leaf), figures(held, limit)),
                self.key(leaf, Setting::MasterFraction(partition)),
            ),
            Limit::MastersOfUser { held, limit } => (
                WaitKind::UserMasterLimit,
                "User's AM resource limit exceeded.".to_owned(),
                format!(
                    "The masters of user {user} in {} hold {}. The limit grows with the queue's \
                     capacity and user-limit-factor too.",
                    place(leaf),
                    figures(held, limit)
                ),
                self.key(leaf, Setting::MasterFraction(partition)),
            ),
            Limit::QueueMaximum { queue, held, limit } => {
                // A queue has no maximum in a partition until it is given a capacity there.
                let label = &*self.cluster.partitions[partition].label;
                let has_share = self.queues[queue].spec.shares.contains_key(label);
                let setting = if has_share { Setting::Maximum } else { Setting::Capacity };
                (
                    WaitKind::QueueMaximum,
                    by_kind("", "current queue or its parents maximum resource allowed"),
                    format!("The containers of {} hold {}.", place(queue), figures(held, limit)),
                    self.key(queue, setting(partition)),
                )
            }
            Limit::User { held, limit, cause } => {
                let (cause, setting) = cause.describe(partition);
                let (held, limit) = (self.types.show(held), self.show_limit(limit, partition));
                (
                    WaitKind::UserLimit,
                    "User capacity has reached its maximum limit.".to_owned(),
                    format!(
                        "User {user} holds {held} in {}, above the limit of {limit}, which is \
                         {cause}.",
                        place(leaf)
                    ),
                    self.key(leaf, setting),
                )
            }
        };
        Wait { kind, hadoop, explanation, key: Some(key) }
    }

    /// A resource that has no limit is shown as all that there is of it.
    fn show_limit(&self, limit: Resources, partition: PartitionKey) -> String {
        let measure = self.cluster.measure(partition);
        let limit =
            limit.zip_with(measure.total, |own, all| if own == u64::MAX { all } else { own });
        match measure.calculator {
            Calculator::MemoryOnly => format!("<memory:{}>", limit.memory_mb()),
            Calculator::Dominant => self.types.show(limit).to_string(),
        }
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
