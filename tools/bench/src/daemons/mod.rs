//! Either implementation's daemons, and the configuration directory that they run on.

mod setup;
mod site;

pub use setup::{Implementation, Scheduler, Setup};
pub use site::{Daemon, Site};
