//! Slices: the bounded part of preemption that one call of `schedule` does.

use crate::work_done;

/// The signal that a slice is used up. A function that returns it has saved its position, and
/// continues from there when called again.
pub(super) struct Paused;

/// A budget of work, in the visits that [`work_done`] counts.
pub(super) struct Slice {
    /// The value of [`work_done`] at which it ends.
    end: u64,
}

impl Slice {
    pub fn until(end: u64) -> Self {
        Slice { end }
    }

    pub fn check(&self) -> Result<(), Paused> {
        if self.has_budget_for(0) { Ok(()) } else { Err(Paused) }
    }

    pub fn has_budget_for(&self, visits: usize) -> bool {
        work_done() + (visits as u64) < self.end
    }
}
