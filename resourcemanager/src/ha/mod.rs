//! The building blocks of high availability: a ZooKeeper session with its election, the fence that
//! leaves the store one writer, and the lease under which that writer acts.
//!
//! `daemon::election` puts them together.

mod leadership;
mod lease;
mod members;
mod session;

pub use leadership::{Leadership, LeadershipLoss, Takeover};
pub use lease::Lease;
pub use members::{find_active, own_members};
pub use session::{Session, retrying};
