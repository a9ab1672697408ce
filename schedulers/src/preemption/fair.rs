//! Preemption under the Fair Scheduler. It acts after a timeout, for a leaf below its minimum or an
//! application below its share, and takes only from applications that keep their own share.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use spinnery_records::{ApplicationId, Resources, Timestamp};

use super::projected_usage::{PlannedChanges, ProjectedUsage, UsageOwner};
use super::{Inputs, PreemptionPolicy};
use crate::calculator::scale;
use crate::state::{AppKey, Container, ContainerTier, PartitionKey, QueueKey, State};
use crate::{limits, work};

/// The leaves and applications that are starved now, and when each one's timeout ends.
#[derive(Default)]
pub(super) struct Starvation {
    timeouts: BTreeMap<Starved, Timestamp>,
}

/// A leaf below its minimum, or an application below its share or its guarantee.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Starved {
    Leaf(QueueKey),
    Application(ApplicationId),
    /// Its user or one of its queues has less than QKnober guarantees.
    Guaranteed(ApplicationId),
}

impl Starvation {
    pub fn is_empty(&self) -> bool {
        self.timeouts.is_empty()
    }

    pub fn next_timeout(&self, now: Timestamp) -> Option<Timestamp> {
        self.timeouts.values().copied().filter(|&at| at > now).min()
    }

    pub fn is_guarantee_overdue(&self, application: ApplicationId, now: Timestamp) -> bool {
        self.has_timed_out(Starved::Guaranteed(application), now)
    }

    fn has_timed_out(&self, who: Starved, now: Timestamp) -> bool {
        self.timeouts.get(&who).is_some_and(|&at| at <= now)
    }
}

pub(super) fn track_starvation(inputs: Inputs) -> Starvation {
    let state = inputs.state;
    let mut starved = BTreeMap::new();
    let tier = inputs.preemptions.tier;
    let partition = PartitionKey::DEFAULT.in_tier(tier);
    let mut no_changes = PlannedChanges::default();
    let projected = ProjectedUsage::new(inputs, partition, &mut no_changes);
    let mut note = |who, timeout| {
        let earlier = inputs.preemptions.starvation.timeouts.get(&who).copied();
        starved.insert(who, earlier.unwrap_or(state.now + timeout));
    };
    for key in state.queues.all() {
        work::count(1);
        let queue = &state.queues[key];
        let account = queue.accounts.at(partition);
        let settings = queue.spec.preemption;
        if queue.is_parent || account.pending.is_zero() {
            continue;
        }
        let owed = queue.limits.at(partition).minimum.each_min(account.demand());
        if let Some(timeout) = settings.minimum_share_timeout
            && !owed.fits_in(&account.used)
        {
            note(Starved::Leaf(key), timeout);
        }
        let Some(timeout) = settings.fair_share_timeout else { continue };
        let calculator = limits::fair_calculator(state, queue);
        work::count(1 + 2 * queue.applications as usize);
        for (app, share) in limits::application_shares(state, key, tier) {
            let application = &state.applications[app];
            let total = application.total_in(tier);
            let owed = scale(share, settings.fair_share_threshold.into()).each_min(total.demand());
            if calculator.share(total.used) < calculator.share(owed) {
                note(Starved::Application(application.id), timeout);
            }
            if state.has_policies && super::policies::lacks_guarantee(&projected, app) {
                note(Starved::Guaranteed(application.id), timeout);
            }
        }
    }
    Starvation { timeouts: starved }
}

/// The Fair Scheduler's preemption policy, with each running application's share for one round.
pub(super) struct FairShares {
    by_application: FxHashMap<ApplicationId, Resources>,
}

impl FairShares {
    pub fn new(state: &State, tier: ContainerTier) -> Self {
        let leaves = state.queues.all().into_iter().filter(|&key| !state.queues[key].is_parent);
        work::count(2 * state.queues.len() + state.applications.len());
        let shares = leaves.flat_map(|leaf| limits::application_shares(state, leaf, tier));
        let shares = shares.map(|(app, share)| (state.applications[app].id, share));
        FairShares { by_application: shares.collect() }
    }

    /// An application's share, or `None` if it did not run when the round began.
    fn share(&self, projected: &ProjectedUsage, app: AppKey) -> Option<Resources> {
        self.by_application.get(&projected.state.applications[app].id).copied()
    }

    /// Whether an application has been below its share for the timeout. Only whole containers are
    /// preempted for, so what is owed must cover all of `size`.
    fn is_owed_by_share(&self, projected: &ProjectedUsage, app: AppKey, size: &Resources) -> bool {
        let state = projected.state;
        let application = &projected.state.applications[app];
        let queue = &state.queues[application.queue];
        let calculator = limits::fair_calculator(state, queue);
        let share = self.share(projected, app).unwrap_or_default();
        let owed = scale(share, queue.spec.preemption.fair_share_threshold.into());
        projected
            .preemptions
            .starvation
            .has_timed_out(Starved::Application(application.id), state.now)
            && calculator.share(projected.used(UsageOwner::Application(app)) + *size)
                <= calculator.share(owed)
    }

    fn is_owed_by_minimum(projected: &ProjectedUsage, leaf: QueueKey, size: &Resources) -> bool {
        let state = projected.state;
        let queue = &projected.state.queues[leaf];
        let calculator = limits::fair_calculator(state, queue);
        projected.preemptions.starvation.has_timed_out(Starved::Leaf(leaf), state.now)
            && calculator.share(projected.used(UsageOwner::Queue(leaf)) + *size)
                <= calculator.share(queue.limits.at(projected.partition).minimum)
    }
}

impl PreemptionPolicy for FairShares {
    fn is_starved(&self, projected: &ProjectedUsage, app: AppKey, size: &Resources) -> bool {
        let leaf = projected.state.applications[app].queue;
        self.is_owed_by_share(projected, app, size)
            || Self::is_owed_by_minimum(projected, leaf, size)
    }

    fn may_be_victim(&self, projected: &ProjectedUsage, app: AppKey) -> bool {
        let queue = &projected.state.queues[projected.state.applications[app].queue];
        let calculator = limits::fair_calculator(projected.state, queue);
        queue.spec.preemption.preemptable
            && self.share(projected, app).is_some_and(|share| {
                calculator.share(projected.used(UsageOwner::Application(app)))
                    > calculator.share(share)
            })
    }

    fn may_preempt(
        &self,
        projected: &ProjectedUsage,
        requester: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool {
        let state = projected.state;
        let victim_app = victim.application;
        let leaf = state.applications[victim_app].queue;
        let queue = &state.queues[leaf];
        let calculator = limits::fair_calculator(state, &state.queues[leaf]);
        let keeps = |owner, owed| {
            calculator.share(projected.used(owner) - victim.size) >= calculator.share(owed)
        };
        let share = self.share(projected, victim_app).unwrap_or_default();
        if !self.may_be_victim(projected, victim_app)
            || !keeps(UsageOwner::Application(victim_app), share)
        {
            return false;
        }
        if leaf == state.applications[requester].queue {
            return self.is_owed_by_share(projected, requester, size);
        }
        // A leaf that was taken below its minimum would take the room back.
        queue.spec.preemption.minimum_share_timeout.is_none()
            || keeps(UsageOwner::Queue(leaf), queue.limits.at(projected.partition).minimum)
    }
}
