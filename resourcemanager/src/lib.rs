//! The ResourceManager: a deterministic [`core`], and the layers that connect it to the world.
//!
//! Each module imports only from the rows below its own.
//!
//! | Modules | Job |
//! |---|---|
//! | `daemon` | Starts and stops everything, and takes part in the election |
//! | `rpc`, `web` | Decode a request, call the service layer, and encode its result |
//! | `service` | Authenticates, authorizes, audits and carries out each operation |
//! | `launcher`, `history`, `lower_tier` | Launch ApplicationMasters; remember what has happened; sum up the lower tier |
//! | `driver` | Runs the core against the real clock, and carries out its effects |
//! | [`store`], `events`, `tokens` | Keep the state on disk; queue the core's events; sign tokens |
//! | [`core`] | Owns all state of applications and nodes, and has no clock or I/O |
//! | `configuration`, `delegation`, `ha`, `keys`, `login`, `renewal`, `time`, `usage` | Building blocks that import no other module |

mod configuration;
pub mod core;
mod daemon;
mod delegation;
mod driver;
mod events;
mod ha;
mod history;
mod keys;
mod launcher;
mod login;
mod lower_tier;
mod renewal;
mod rpc;
mod service;
pub mod store;
mod time;
mod tokens;
mod usage;
mod web;

pub use daemon::{ProxyServer, ResourceManager, RunError, StartError};
pub use service::AUDIT_TARGET;
