//! The NodeManager: it fetches containers' files, runs them, holds them to their limits, serves
//! their logs and cleans up after them.
//!
//! # Layers
//!
//! The modules form four layers. A module imports only those that stand before it in this table,
//! so there is no import cycle.
//!
//! | Layer | Modules |
//! |---|---|
//! | Operating system and storage | `error`, `tasks`, `heartbeat_trigger`, `login`, `os`, `layout`, `helper`, `disks`, `executor`, `deletion`, `cgroups`, `start_request`, `store` |
//! | Resource handlers and runtimes | `resources`, `runtime` |
//! | Container lifecycle and admission | `admission`, `lower_tier`, `logs`, `services`, `application`, `localize`, `state`, `stale_files`, `former_directories`, `monitor`, `health`, `liveness`, `container`, `manager` |
//! | RPC, web and entry points | `rpc`, `web`, `inspection`, `helper_main`, `daemon` |
//!
//! No context object is shared. `daemon` builds each part once, and gives it the parts that it
//! uses.
//!
//! # The path of a container
//!
//! 1. `rpc` receives the start request of an ApplicationMaster (AM), and verifies its tokens.
//! 2. `manager` validates it, records it in `state` and `store`, and spawns the container's task.
//! 3. That task, in `container`, has `localize` fetch the files, and then waits in `admission` if
//!    containers that are being stopped still hold its resources. If it is best-effort or
//!    opportunistic, `lower_tier` decides instead whether it starts, and when it is evicted.
//! 4. `resources` sets its limits, `runtime` runs its command, and `monitor` measures it.
//! 5. Its end goes into `state`, from where `rpc` reports it in an immediate heartbeat.
//! 6. When the application ends, `logs` uploads its logs and `deletion` removes its files.
//!
//! Everything runs on one tokio runtime, apart from the store's writer thread. Fetching,
//! supervising and uploading happen in processes of their own; see `helper`.

mod admission;
mod application;
mod cgroups;
mod container;
mod daemon;
mod deletion;
mod disks;
mod error;
mod executor;
mod former_directories;
mod health;
mod heartbeat_trigger;
mod helper;
mod helper_main;
mod inspection;
mod layout;
mod liveness;
mod localize;
mod login;
mod logs;
mod lower_tier;
mod manager;
mod monitor;
mod os;
mod resources;
mod rpc;
mod runtime;
mod services;
mod stale_files;
mod start_request;
mod state;
mod store;
mod tasks;
mod web;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

pub use daemon::NodeManager;
pub use error::StartError;
pub use executor::check_executor_config;
pub use helper_main::helper_main;
pub use inspection::{Finding, Status, inspect_host};
pub use logs::archive;
pub use rpc::tracker_client::RunError;
pub use services::check_services;
use spinnery_records::Timestamp;

fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Locks a mutex even if it is poisoned, so that a panic in one container's task does not take the
/// others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
