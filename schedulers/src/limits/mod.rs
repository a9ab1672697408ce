//! What queues and users may have. Each check answers with the [`Limit`] that binds.

mod capacity;
mod fair;
mod fill;
mod headroom;
mod masters;
mod users;

pub(crate) use fill::{Vessel, fill};
use spinnery_conf::queues::SchedulerKind;
use spinnery_records::Resources;

use crate::books::{Account, AppKey, Lane, Limits, PartitionKey, Queue, QueueKey};
use crate::{Scheduler, work};

pub(crate) type Verdict = Result<(), Box<Limit>>;

/// A limit that stands in an application's way, with its numbers.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    RunningInQueue { queue: QueueKey, limit: u32 },
    RunningOfUser { limit: u32 },
    MastersInQueue { held: Resources, limit: Resources },
    MastersOfUser { held: Resources, limit: Resources },
    QueueMaximum { queue: QueueKey, held: Resources, limit: Resources },
    User { held: Resources, limit: Resources, cause: UserLimitCause },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UserLimitCause {
    /// `user-limit-factor` times the queue's capacity.
    Factor,
    /// The queue's maximum, where there is no factor or no capacity for it to multiply.
    Maximum,
    /// A part of the queue, which other users want too.
    Sharing,
}

impl Scheduler {
    /// Works out the limits of the queues beneath `top`, in every partition.
    pub(crate) fn apportion(&mut self, top: QueueKey) {
        let queues = self.queues.downward(top);
        for partition in self.cluster.partitions.keys() {
            work::count(queues.len());
            for &queue in &queues {
                match self.plan.kind {
                    SchedulerKind::Fair => self.apportion_fair(queue, partition),
                    _ => self.apportion_capacity(queue, partition),
                }
            }
        }
        for queue in queues {
            self.pool_guarantees(queue);
        }
    }

    /// Borrowers are ordered by what they have of their guarantees in all partitions that lend.
    fn pool_guarantees(&mut self, key: QueueKey) {
        let (partitions, queue) = (&self.cluster.partitions, &mut self.queues[key]);
        let lends = |&(partition, _): &(PartitionKey, &Limits)| {
            partitions.contains(partition) && partitions[partition].is_shared
        };
        let pooled =
            queue.limits.iter().filter(lends).map(|(_, limits)| *limits).reduce(|sum, limits| {
                Limits {
                    guarantee: sum.guarantee + limits.guarantee,
                    maximum: sum.maximum + limits.maximum,
                    ..sum
                }
            });
        if let Some(pooled) = pooled {
            *queue.limits.at_mut(PartitionKey::POOL) = pooled;
        }
    }

    /// The most that a queue may hold through a lane. Borrowers are bound only by the partition.
    pub(crate) fn maximum_in(&self, queue: &Queue, lane: Lane) -> Resources {
        if lane.borrows() {
            self.cluster.partitions[lane.partition()].capacity
        } else {
            queue.limits.get(lane.partition()).map_or(Resources::ZERO, |limits| limits.maximum)
        }
    }

    /// Whether `size` more stays within the maximum of `leaf` and of every queue above it, going
    /// by the given reading of their accounts.
    pub(crate) fn check_queue_maximums(
        &self,
        leaf: QueueKey,
        lane: Lane,
        size: &Resources,
        reading: impl Fn(&Account) -> Resources,
    ) -> Verdict {
        for (key, queue) in self.queues.upward(leaf) {
            let held = queue.accounts.get(lane.partition()).map_or(Resources::ZERO, &reading);
            let limit = self.maximum_in(queue, lane);
            if !size.fits_in(&(limit - held)) {
                return Err(Limit::QueueMaximum { queue: key, held, limit }.into());
            }
        }
        Ok(())
    }

    /// What a leaf could hold if it took all that is free and allowed now.
    pub(crate) fn reachable(&self, leaf: QueueKey, partition: PartitionKey) -> Resources {
        let held = |queue: &Queue| queue.accounts.at(partition).held();
        let room = |(_, queue): (_, &Queue)| queue.limits.at(partition).maximum - held(queue);
        let least =
            self.queues.upward(leaf).map(room).fold(Resources::UNLIMITED, Resources::each_min);
        let leaf = &self.queues[leaf];
        (held(leaf) + least).each_min(leaf.limits.at(partition).maximum)
    }

    pub(crate) fn free_in(&self, partition: PartitionKey) -> Resources {
        let used = self.queues[self.queues.root].accounts.at(partition).used;
        self.cluster.partitions[partition].capacity - used
    }

    /// Whether one more application of this user may run in this queue.
    pub(crate) fn check_running_limits(&self, app: AppKey) -> Verdict {
        let application = &self.applications[app];
        let user = &self.users[application.user].name;
        if let Some(limit) = *self.plan.running_per_user.of(user)
            && self.running_by_user.get(user).copied().unwrap_or(0) >= limit
        {
            return Err(Limit::RunningOfUser { limit }.into());
        }
        for (key, queue) in self.queues.upward(application.queue) {
            if let Some(limit) = queue.spec.maximum_running.filter(|&limit| queue.running >= limit)
            {
                return Err(Limit::RunningInQueue { queue: key, limit }.into());
            }
        }
        Ok(())
    }
}
