//! How much of a queue application masters may hold, so that they leave room for their work.

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::Resources;

use super::{Limit, Verdict};
use crate::books::{AppKey, Master, PartitionKey, QueueKey, State, User};
use crate::measure::{round_up, scale_up};

impl State {
    pub(crate) fn check_master_limits(&self, app: AppKey) -> Verdict {
        let application = &self.applications[app];
        let Master { size, partition, .. } = application.master;
        let measure = self.cluster.measure(partition);
        let fits = |held, limit| measure.counted(held + size).fits_in(&limit);

        let Some(limit) = self.master_limit(application.queue, partition, size) else {
            return Ok(());
        };
        let held = self.queues[application.queue].leaf.masters.at(partition);
        // Capacity lets a queue's first master start whatever its size. Fair does not.
        let is_first = held.is_zero() && self.plan.kind == SchedulerKind::Capacity;
        if is_first || size.is_zero() {
            return Ok(());
        }
        if !fits(held, limit) {
            return Err(Limit::MastersInQueue { held, limit }.into());
        }
        let user = &self.users[application.user];
        match (user.masters.at(partition), self.user_master_limit(user, partition)) {
            (held, Some(limit)) if !fits(held, limit) => {
                Err(Limit::MastersOfUser { held, limit }.into())
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn master_fraction(&self, leaf: QueueKey, partition: PartitionKey) -> Option<f32> {
        let spec = &self.queues[leaf].spec;
        let own = spec.shares.get(&*self.cluster.partitions[partition].label);
        own.and_then(|share| share.master_fraction).or(spec.master_fraction)
    }

    /// What a leaf's masters may hold once one of `size` joins them.
    pub(crate) fn master_limit(
        &self,
        leaf: QueueKey,
        partition: PartitionKey,
        size: Resources,
    ) -> Option<Resources> {
        let fraction = self.master_fraction(leaf, partition)?.into();
        let limits = self.queues[leaf].limits.at(partition);
        if self.plan.kind == SchedulerKind::Fair {
            // `FSLeafQueue.computeMaxAMResource` stands in what is free for a resource of which the
            // queue has no share. It runs when a node has room, so the master's size is free then.
            let free = self.free_in(partition).each_max(size).each_min(limits.maximum);
            let share =
                limits.guarantee.zip_with(free, |own, free| if own > 0 { own } else { free });
            return Some(scale_up(share, fraction));
        }
        let reachable = self.reachable(leaf, partition);
        let guarantee = self.cluster.measure(partition).counted(limits.guarantee);
        let may_borrow = partition == PartitionKey::DEFAULT && guarantee.fits_in(&reachable);
        let usable = if may_borrow { reachable } else { limits.guarantee };
        Some(round_up(scale_up(usable, fraction), self.plan.allocation.minimum))
    }

    pub(crate) fn user_master_limit(
        &self,
        user: &User,
        partition: PartitionKey,
    ) -> Option<Resources> {
        let queue = &self.queues[user.queue];
        let settings = queue.spec.user_limits.as_ref()?;
        let mut fraction = self.master_fraction(user.queue, partition)?;
        if let Some(factor) = settings.factor {
            let mut part = settings.minimum_percent / 100.0;
            if part < 1.0 {
                part = part.max(1.0 / queue.leaf.competitors.max(1) as f32);
            }
            fraction *= (part * user.weight).min(1.0) * factor;
        }
        let guarantee = queue.limits.at(partition).guarantee;
        Some(round_up(scale_up(guarantee, fraction.into()), self.plan.allocation.minimum))
    }
}
