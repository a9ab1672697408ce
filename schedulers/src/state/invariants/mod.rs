//! Checks the records: first that they refer to one another correctly, and then every running
//! total against a recount.

mod cluster;
mod references;
#[cfg(test)]
mod tests;
mod tiers;
mod totals;

use super::State;
use crate::invariants::Check;

impl State {
    /// Once this has passed, every key in the records names a record that exists.
    pub fn check_invariants(&self) -> Check {
        references::check(self)?;
        cluster::check(self)?;
        totals::check(self)?;
        tiers::check(self)
    }
}
