//! Every change to the records, in one module for each kind of record.
//!
//! These methods decide nothing, and only [`State::commit`] can refuse a change.

mod accounts;
mod applications;
mod asks;
mod containers;
mod counts;
mod lower_tier;
mod nodes;
mod plan;
mod promotions;
mod queues;
mod requests;
mod reservations;
mod sleeping;

pub(crate) use plan::{Action, Conflict, PlacementPlan};
pub(crate) use promotions::ClassChange;
use spinnery_records::Timestamp;

use crate::state::State;

impl State {
    pub fn set_now(&mut self, now: Timestamp) {
        self.records.now = now;
    }

    /// Sets the time of the changes that come before the next `schedule`, for the metrics and the
    /// ledgers.
    pub fn note_time(&mut self, now: Timestamp) {
        self.records.noted_time = now;
    }

    fn next_creation_order(&mut self) -> u64 {
        self.records.last_creation_order += 1;
        self.records.last_creation_order
    }
}
