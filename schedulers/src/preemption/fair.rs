//! Under Fair: for a leaf below its minimum or an application below its share, after a timeout,
//! and only from applications that keep their own share.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use spinnery_records::{ApplicationId, Resources, Timestamp};

use super::outlook::{Changes, Holder, Outlook};
use super::{Inputs, PreemptionPolicy};
use crate::measure::scale;
use crate::state::{AppKey, Container, PartitionKey, QueueKey, State};
use crate::{limits, work};

const WHOLE: PartitionKey = PartitionKey::DEFAULT;

/// Who is starved now, and when each one's timeout ends.
#[derive(Default)]
pub(super) struct Starvation(BTreeMap<Starved, Timestamp>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Starved {
    Leaf(QueueKey),
    Application(ApplicationId),
    /// Its user or one of its queues has less than QKnober guarantees.
    Guaranteed(ApplicationId),
}

impl Starvation {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn next_timeout(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.values().copied().filter(|&at| at > now).min()
    }

    pub fn is_guarantee_overdue(&self, application: ApplicationId, now: Timestamp) -> bool {
        self.has_timed_out(Starved::Guaranteed(application), now)
    }

    fn has_timed_out(&self, who: Starved, now: Timestamp) -> bool {
        self.0.get(&who).is_some_and(|&at| at <= now)
    }
}

pub(super) fn track_starvation(inputs: Inputs) -> Starvation {
    let state = inputs.state;
    let mut starved = BTreeMap::new();
    let mut no_changes = Changes::default();
    let outlook = Outlook::new(inputs, WHOLE, &mut no_changes);
    let mut note = |who, timeout| {
        let earlier = inputs.preemptions.starvation.0.get(&who).copied();
        starved.insert(who, earlier.unwrap_or(state.now + timeout));
    };
    for key in state.queues.all() {
        work::count(1);
        let queue = &state.queues[key];
        let account = queue.accounts.at(WHOLE);
        let settings = queue.spec.preemption;
        if queue.is_parent || account.pending.is_zero() {
            continue;
        }
        let owed = queue.limits.at(WHOLE).minimum.each_min(account.demand());
        if let Some(timeout) =
            settings.minimum_share_timeout.filter(|_| !owed.fits_in(&account.used))
        {
            note(Starved::Leaf(key), timeout);
        }
        let Some(timeout) = settings.fair_share_timeout else { continue };
        let measure = limits::fair_measure(state, queue);
        work::count(1 + 2 * queue.applications as usize);
        for (app, share) in limits::application_shares(state, key) {
            let application = &state.applications[app];
            let total = state.applications[app].total;
            let owed = scale(share, settings.fair_share_threshold.into()).each_min(total.demand());
            if measure.share(total.used) < measure.share(owed) {
                note(Starved::Application(application.id), timeout);
            }
            if state.has_policies && super::policies::lacks_guarantee(&outlook, app) {
                note(Starved::Guaranteed(application.id), timeout);
            }
        }
    }
    Starvation(starved)
}

/// Each running application's share.
pub(super) struct FairShares(FxHashMap<ApplicationId, Resources>);

impl FairShares {
    pub fn new(state: &State) -> Self {
        let leaves = state.queues.all().into_iter().filter(|&key| !state.queues[key].is_parent);
        work::count(2 * state.queues.len() + state.applications.len());
        let shares = leaves.flat_map(|leaf| limits::application_shares(state, leaf));
        FairShares(shares.map(|(app, share)| (state.applications[app].id, share)).collect())
    }

    /// None for an application that did not run when the round began.
    fn share(&self, outlook: &Outlook, app: AppKey) -> Option<Resources> {
        self.0.get(&outlook.state.applications[app].id).copied()
    }

    /// Only whole containers are preempted for, so what is owed must cover all of `size`.
    fn is_owed_by_share(&self, outlook: &Outlook, app: AppKey, size: &Resources) -> bool {
        let state = outlook.state;
        let application = &outlook.state.applications[app];
        let queue = &state.queues[application.queue];
        let measure = limits::fair_measure(state, queue);
        let share = self.share(outlook, app).unwrap_or_default();
        let owed = scale(share, queue.spec.preemption.fair_share_threshold.into());
        outlook
            .preemptions
            .starvation
            .has_timed_out(Starved::Application(application.id), state.now)
            && measure.share(outlook.used(Holder::Application(app)) + *size) <= measure.share(owed)
    }

    fn is_owed_by_minimum(outlook: &Outlook, leaf: QueueKey, size: &Resources) -> bool {
        let state = outlook.state;
        let queue = &outlook.state.queues[leaf];
        let measure = limits::fair_measure(state, queue);
        outlook.preemptions.starvation.has_timed_out(Starved::Leaf(leaf), state.now)
            && measure.share(outlook.used(Holder::Queue(leaf)) + *size)
                <= measure.share(queue.limits.at(WHOLE).minimum)
    }
}

impl PreemptionPolicy for FairShares {
    fn is_starved(&self, outlook: &Outlook, app: AppKey, size: &Resources) -> bool {
        let leaf = outlook.state.applications[app].queue;
        self.is_owed_by_share(outlook, app, size) || Self::is_owed_by_minimum(outlook, leaf, size)
    }

    fn is_exposed(&self, outlook: &Outlook, app: AppKey) -> bool {
        let queue = &outlook.state.queues[outlook.state.applications[app].queue];
        let measure = limits::fair_measure(outlook.state, queue);
        queue.spec.preemption.preemptable
            && self.share(outlook, app).is_some_and(|share| {
                measure.share(outlook.used(Holder::Application(app))) > measure.share(share)
            })
    }

    fn may_take(
        &self,
        outlook: &Outlook,
        taker: AppKey,
        size: &Resources,
        victim: &Container,
    ) -> bool {
        let state = outlook.state;
        let loser = victim.application;
        let leaf = state.applications[loser].queue;
        let queue = &state.queues[leaf];
        let measure = limits::fair_measure(state, &state.queues[leaf]);
        let keeps =
            |holder, owed| measure.share(outlook.used(holder) - victim.size) >= measure.share(owed);
        let share = self.share(outlook, loser).unwrap_or_default();
        if !self.is_exposed(outlook, loser) || !keeps(Holder::Application(loser), share) {
            return false;
        }
        if leaf == state.applications[taker].queue {
            return self.is_owed_by_share(outlook, taker, size);
        }
        // A leaf that was taken below its minimum would take the room back.
        queue.spec.preemption.minimum_share_timeout.is_none()
            || keeps(Holder::Queue(leaf), queue.limits.at(WHOLE).minimum)
    }
}
