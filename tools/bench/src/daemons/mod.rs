//! Starts the daemons of Spinnery or Apache YARN on a generated configuration directory.

mod setup;
mod site;

pub use setup::{Implementation, Scheduler, Setup};
pub use site::{Daemon, Site};
