//! Counts the nodes, requests, queues and users that the scheduler visits.
//!
//! The scheduler reads no clock, yet has to stop in time to let heartbeats through. So it measures
//! a call by this count, which is the same on every machine. Tests compare the count at two sizes
//! to find work that grows with the product of two sizes.

use std::cell::Cell;

thread_local! {
    static VISITS: Cell<u64> = const { Cell::new(0) };
}

/// Adds to the count. Every loop whose length grows with the cluster calls this. A loop whose
/// steps are much cheaper than a visit, such as a copy, adds only a fraction of its length.
pub(crate) fn count(visits: usize) {
    VISITS.set(VISITS.get() + visits as u64);
}

/// The visits that all schedulers on this thread have made so far.
pub fn work_done() -> u64 {
    VISITS.get()
}
