//! The NodeManager: it fetches containers' files, runs them, holds them to their limits, serves
//! their logs and cleans up after them.
//!
//! Each container is one task, in `container`, over shared books, in `ledger`. The edges are `rpc`
//! and `web`, and `store`, from which `recovery` takes everything back after a restart. Fetching,
//! supervising and uploading happen in processes of their own; see `helper`.

mod application;
mod cgroups;
mod confined;
mod container;
mod counters;
mod daemon;
mod disks;
mod executor;
mod former_directories;
mod health;
mod helper;
mod inspection;
mod launch;
mod layout;
mod ledger;
mod leftovers;
mod liveness;
mod localize;
mod logs;
mod monitor;
mod node;
mod os;
mod ports;
mod recovery;
mod rpc;
mod services;
mod store;
mod tasks;
mod web;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

pub use daemon::{NodeManager, StartError};
pub use executor::review_executor;
pub use helper::helper_main;
pub use inspection::{Finding, Status, inspect_host};
pub use logs::archive;
pub use rpc::tracker::RunError;
pub use services::review_services;
use spinnery_records::Timestamp;

fn now() -> Timestamp {
    SystemTime::now().into()
}

/// A panic in one container's task must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
