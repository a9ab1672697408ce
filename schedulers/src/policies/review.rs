//! Works out afresh whatever depends on everybody, and refiles those who are busy.

use std::time::Duration;

use spinnery_records::Timestamp;

use super::survey::Survey;
use crate::Scheduler;
use crate::books::Child;

/// A placement goes by a review that is no older than this.
const INTERVAL: Duration = Duration::from_millis(500);
/// A review of this many queues and users costs so little that it may follow every new demand.
const FEW: usize = 64;
const SWEEP_INTERVAL: Duration = Duration::from_mins(10);

#[derive(Default)]
pub(crate) struct Reviews {
    pub(super) number: u64,
    last_at: Timestamp,
    was_costly: bool,
    /// Whether demand, capacity or weights have changed since.
    pub has_news: bool,
    /// When FLEX next chooses, if anybody waits under it.
    pub(super) next_epoch: Option<Timestamp>,
    swept_at: Timestamp,
}

impl Reviews {
    /// Has the next review come before the next placement, whatever it costs.
    pub(super) fn force(&mut self) {
        self.number += 1;
        (self.has_news, self.was_costly) = (true, false);
    }

    fn deadline(&self) -> Option<Timestamp> {
        let earliest = if self.was_costly { self.last_at + INTERVAL } else { self.last_at };
        if self.has_news { Some(earliest) } else { self.next_epoch.map(|at| at.max(earliest)) }
    }
}

impl Scheduler {
    pub(crate) fn next_review(&self) -> Option<Timestamp> {
        self.policies.is_on.then(|| self.policies.reviews.deadline())?
    }

    pub(crate) fn review_if_due(&mut self) {
        if !self.policies.is_on {
            return;
        }
        let (reviews, now) = (&self.policies.reviews, self.now);
        let will_decide =
            self.agenda.changed || self.preemptions.next_round.is_some_and(|at| at <= now);
        let is_stale = now >= reviews.last_at + INTERVAL;
        if (will_decide && is_stale)
            || now < reviews.last_at
            || reviews.deadline().is_some_and(|at| at <= now)
        {
            self.review();
        }
    }

    fn review(&mut self) {
        let reviews = &mut self.policies.reviews;
        reviews.number += 1;
        (reviews.last_at, reviews.has_news, reviews.next_epoch) = (self.now, false, None);
        if self.now.since(reviews.swept_at) >= SWEEP_INTERVAL {
            reviews.swept_at = self.now;
            self.policies.forget_departed(self.now);
            self.forget_unused_choosers();
            self.close_gap_if_due();
        }
        let mut effort = 0;
        for partition in self.cluster.partitions.keys() {
            let survey = self.survey(partition);
            effort += survey.effort;
            self.take_up(&survey);
            self.run_choosers(&survey);
            for seat in survey.seats.iter().rev() {
                match seat.child {
                    Child::Queue(queue) => self.refile_queue(queue, partition.own_lane()),
                    Child::User(user) => self.refile_user(user),
                }
            }
        }
        self.policies.reviews.was_costly = effort > FEW;
        self.agenda.changed = true;
    }

    fn take_up(&mut self, survey: &Survey) {
        for (index, seat) in survey.seats.iter().enumerate() {
            let Some(key) = self.tenant_key(seat.child, survey.partition) else { continue };
            let tenant = &mut self.policies.tenants[key];
            (tenant.review, tenant.seen) =
                (self.policies.reviews.number, tenant.ledger.at(self.now));
            (tenant.weight, tenant.partition) = (seat.weight, seat.partition);
            (tenant.fluid_share, tenant.order) = (seat.fluid_share, index as u32);
            tenant.ceiling = seat.is_limited.then_some(seat.demand);
            tenant.has_rivals = seat.children.len() > 1;
            self.policies.mark(key);
        }
    }
}
