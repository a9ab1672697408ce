//! Under Fair: for a leaf below its minimum or an application below its share, after a timeout,
//! and only from applications that keep their own share.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use spinnery_records::{ApplicationId, Resources, Timestamp};

use super::Judge;
use super::outlook::{Changes, Holder, Outlook};
use crate::books::{AppKey, Container, PartitionKey, QueueKey};
use crate::measure::scale;
use crate::{Scheduler, work};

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

impl Scheduler {
    pub(super) fn track_starvation(&self) -> Starvation {
        let mut starved = BTreeMap::new();
        let mut no_changes = Changes::default();
        let outlook = Outlook::new(self, WHOLE, &mut no_changes);
        let mut note = |who, timeout| {
            let earlier = self.preemptions.starvation.0.get(&who).copied();
            starved.insert(who, earlier.unwrap_or(self.now + timeout));
        };
        for key in self.queues.all() {
            work::count(1);
            let queue = &self.queues[key];
            let (account, settings) = (queue.accounts.at(WHOLE), queue.spec.preemption);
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
            let measure = self.fair_measure(queue);
            work::count(1 + 2 * queue.applications as usize);
            for (app, share) in self.application_shares(key) {
                let (application, total) = (&self.applications[app], self.applications[app].total);
                let owed =
                    scale(share, settings.fair_share_threshold.into()).each_min(total.demand());
                if measure.share(total.used) < measure.share(owed) {
                    note(Starved::Application(application.id), timeout);
                }
                if self.policies.is_on() && super::policies::lacks_guarantee(&outlook, app) {
                    note(Starved::Guaranteed(application.id), timeout);
                }
            }
        }
        Starvation(starved)
    }
}

/// Each running application's share.
pub(super) struct FairShares(FxHashMap<ApplicationId, Resources>);

impl FairShares {
    pub fn new(books: &Scheduler) -> Self {
        let leaves = books.queues.all().into_iter().filter(|&key| !books.queues[key].is_parent);
        work::count(2 * books.queues.len() + books.applications.len());
        let shares = leaves.flat_map(|leaf| books.application_shares(leaf));
        FairShares(shares.map(|(app, share)| (books.applications[app].id, share)).collect())
    }

    /// None for an application that did not run when the round began.
    fn share(&self, outlook: &Outlook, app: AppKey) -> Option<Resources> {
        self.0.get(&outlook.books.applications[app].id).copied()
    }

    /// Only whole containers are preempted for, so what is owed must cover all of `size`.
    fn is_owed_by_share(&self, outlook: &Outlook, app: AppKey, size: &Resources) -> bool {
        let (books, application) = (outlook.books, &outlook.books.applications[app]);
        let queue = &books.queues[application.queue];
        let measure = books.fair_measure(queue);
        let share = self.share(outlook, app).unwrap_or_default();
        let owed = scale(share, queue.spec.preemption.fair_share_threshold.into());
        books.preemptions.starvation.has_timed_out(Starved::Application(application.id), books.now)
            && measure.share(outlook.used(Holder::Application(app)) + *size) <= measure.share(owed)
    }

    fn is_owed_by_minimum(outlook: &Outlook, leaf: QueueKey, size: &Resources) -> bool {
        let (books, queue) = (outlook.books, &outlook.books.queues[leaf]);
        let measure = books.fair_measure(queue);
        books.preemptions.starvation.has_timed_out(Starved::Leaf(leaf), books.now)
            && measure.share(outlook.used(Holder::Queue(leaf)) + *size)
                <= measure.share(queue.limits.at(WHOLE).minimum)
    }
}

impl Judge for FairShares {
    fn is_starved(&self, outlook: &Outlook, app: AppKey, size: &Resources) -> bool {
        let leaf = outlook.books.applications[app].queue;
        self.is_owed_by_share(outlook, app, size) || Self::is_owed_by_minimum(outlook, leaf, size)
    }

    fn is_exposed(&self, outlook: &Outlook, app: AppKey) -> bool {
        let queue = &outlook.books.queues[outlook.books.applications[app].queue];
        let measure = outlook.books.fair_measure(queue);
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
        let (books, loser) = (outlook.books, victim.application());
        let leaf = books.applications[loser].queue;
        let (queue, measure) = (&books.queues[leaf], books.fair_measure(&books.queues[leaf]));
        let keeps = |holder, owed| {
            measure.share(outlook.used(holder) - victim.size()) >= measure.share(owed)
        };
        let share = self.share(outlook, loser).unwrap_or_default();
        if !self.is_exposed(outlook, loser) || !keeps(Holder::Application(loser), share) {
            return false;
        }
        if leaf == books.applications[taker].queue {
            return self.is_owed_by_share(outlook, taker, size);
        }
        // A leaf that was taken below its minimum would take the room back.
        queue.spec.preemption.minimum_share_timeout.is_none()
            || keeps(Holder::Queue(leaf), queue.limits.at(WHOLE).minimum)
    }
}
