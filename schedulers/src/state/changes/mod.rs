//! Every change to the records, by the kind of record that it starts from.
//!
//! These methods decide nothing and, but for [`State::commit`], refuse nothing.

mod accounts;
mod applications;
mod asks;
mod containers;
mod counts;
mod nodes;
mod plan;
mod queues;
mod requests;
mod reservations;
mod sleeping;

pub(crate) use plan::{Action, Conflict, PlacementPlan};
use spinnery_records::Timestamp;

use crate::state::State;

impl State {
    pub fn set_now(&mut self, now: Timestamp) {
        self.records.now = now;
    }

    /// Dates the changes that come before the next `schedule`, for the counts and the ledgers.
    pub fn note_time(&mut self, now: Timestamp) {
        self.records.noted_time = now;
    }

    fn next_creation_order(&mut self) -> u64 {
        self.records.last_creation_order += 1;
        self.records.last_creation_order
    }
}
