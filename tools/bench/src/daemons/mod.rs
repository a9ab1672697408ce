//! Starts the daemons of Spinnery or Apache YARN on a generated configuration directory.

mod realm;
mod setup;
mod site;

pub use realm::{Krb5ConfLocation, Realm};
pub use setup::{Implementation, Scheduler, Setup};
pub use site::{Daemon, Site};
