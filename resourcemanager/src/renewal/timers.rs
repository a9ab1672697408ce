//! Deadlines by name, in the order of their times.

use std::collections::{BTreeMap, BTreeSet};

use spinnery_records::Timestamp;

/// A set of timers, each of which has at most one deadline.
pub struct Timers<T> {
    deadlines: BTreeMap<T, Timestamp>,
    in_order: BTreeSet<(Timestamp, T)>,
}

impl<T: Clone + Ord> Timers<T> {
    pub fn new() -> Self {
        Timers { deadlines: BTreeMap::new(), in_order: BTreeSet::new() }
    }

    pub fn set(&mut self, timer: T, deadline: Timestamp) {
        self.clear(&timer);
        self.deadlines.insert(timer.clone(), deadline);
        self.in_order.insert((deadline, timer));
    }

    pub fn clear(&mut self, timer: &T) {
        if let Some((timer, deadline)) = self.deadlines.remove_entry(timer) {
            self.in_order.remove(&(deadline, timer));
        }
    }

    pub fn is_set(&self, timer: &T) -> bool {
        self.deadlines.contains_key(timer)
    }

    pub fn next_deadline(&self) -> Option<Timestamp> {
        self.in_order.first().map(|(deadline, _)| *deadline)
    }

    /// Removes the earliest timer, if it is due.
    pub fn pop_due(&mut self, now: Timestamp) -> Option<T> {
        if self.next_deadline()? > now {
            return None;
        }
        let (_, timer) = self.in_order.pop_first()?;
        self.deadlines.remove(&timer);
        Some(timer)
    }
}
