//! The timing of reviews. A review recomputes the shares of all busy tenants.
//!
//! It visits every busy queue and user, so at a fixed interval its cost for each placement would
//! grow with their number. Instead its cost is amortized: a review waits until enough time has
//! passed, or enough accounts have changed, to pay for its visits. A small tree, or a large one
//! whose cluster is busy, is reviewed twice a second. While a review is postponed, a tenant that
//! changes gets an estimate of its own shares.

use std::collections::VecDeque;
use std::time::Duration;

use spinnery_records::Timestamp;

use super::TenantKey;

/// The least time between two reviews of more than [`FEW`] queues and users.
const INTERVAL: Duration = Duration::from_millis(500);
/// A review of this many queues and users costs so little that it may follow every new demand.
const FEW: usize = 64;
/// The time that pays for the visit of one busy tenant. One change to an account pays for one too.
const TIME_PER_VISIT: Duration = Duration::from_millis(4);
/// Passing over this many idle queues or users counts as one visit.
const IDLE_PER_VISIT: usize = 16;
const SWEEP_INTERVAL: Duration = Duration::from_mins(10);

/// The schedule of reviews, and the reindexing that the last one has left to do.
#[derive(Default)]
pub(super) struct Reviews {
    number: u64,
    last_at: Timestamp,
    /// How many busy and idle queues and users the last review visited.
    busy: usize,
    idle: usize,
    /// How often an account has changed since.
    account_changes: usize,
    /// Whether demand, capacity or weights have changed since.
    has_changed: bool,
    is_forced: bool,
    /// The tenants that are still to be reindexed, each before its parent.
    backlog: VecDeque<TenantKey>,
    swept_at: Timestamp,
}

impl Reviews {
    /// The number of the current review. Shares that carry another are out of date.
    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn note_change(&mut self) {
        self.has_changed = true;
    }

    pub fn note_account_changes(&mut self, count: usize) {
        self.account_changes += count;
    }

    /// Forces a review before the next placement, whatever it costs.
    pub fn force(&mut self) {
        self.number += 1;
        self.is_forced = true;
    }

    /// When the next review is due. FLEX needs one at `next_epoch`.
    pub fn deadline(&self, next_epoch: Option<Timestamp>) -> Option<Timestamp> {
        if self.is_forced || self.has_backlog() {
            return Some(self.last_at);
        }
        let is_small = self.busy + self.idle <= FEW;
        let earliest = if is_small { self.last_at } else { self.paid_at() };
        if self.has_changed { Some(earliest) } else { next_epoch.map(|at| at.max(earliest)) }
    }

    /// Whether to review now. Ledgers move with time alone, so decisions that are about to be made
    /// call for a review too. Preemption cannot be undone, so it does not wait for a review to be
    /// paid for.
    pub fn is_due(&self, now: Timestamp, next_epoch: Option<Timestamp>, next: NextStep) -> bool {
        if self.is_forced || now < self.last_at {
            return true;
        }
        let is_stale = match next {
            NextStep::Nothing => false,
            NextStep::Placement => now >= self.paid_at(),
            NextStep::Preemption => now >= self.last_at + INTERVAL,
        };
        !self.has_backlog() && (is_stale || self.deadline(next_epoch).is_some_and(|at| at <= now))
    }

    /// Whether only the size of the tree keeps a review from coming before the next placement.
    pub fn is_postponed(&self, now: Timestamp) -> bool {
        !self.is_forced && (self.last_at + INTERVAL..self.paid_at()).contains(&now)
    }

    /// The longest that the size of the tree can delay the next review.
    pub fn extra_delay(&self) -> Duration {
        time_for(self.visits()).saturating_sub(INTERVAL)
    }

    fn paid_at(&self) -> Timestamp {
        self.last_at + time_for(self.visits().saturating_sub(self.account_changes)).max(INTERVAL)
    }

    fn visits(&self) -> usize {
        self.busy + self.idle / IDLE_PER_VISIT
    }

    /// Starts a review, and returns whether it is also time to forget old ledgers.
    pub fn begin(&mut self, now: Timestamp) -> bool {
        let sweeps = now.since(self.swept_at) >= SWEEP_INTERVAL;
        *self = Reviews {
            number: self.number + 1,
            last_at: now,
            swept_at: if sweeps { now } else { self.swept_at },
            ..Reviews::default()
        };
        sweeps
    }

    pub fn add_effort(&mut self, busy: usize, idle: usize) {
        self.busy += busy;
        self.idle += idle;
    }

    pub fn add_backlog(&mut self, tenants: impl IntoIterator<Item = TenantKey>) {
        self.backlog.extend(tenants);
    }

    pub fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    pub fn pop_backlog(&mut self) -> Option<TenantKey> {
        self.backlog.pop_front()
    }
}

/// What the engine is about to decide.
#[derive(Clone, Copy)]
pub(crate) enum NextStep {
    Nothing,
    Placement,
    Preemption,
}

fn time_for(visits: usize) -> Duration {
    TIME_PER_VISIT * u32::try_from(visits).unwrap_or(u32::MAX)
}
