//! The ResourceManager: a deterministic [`core`], and the edges that connect it to the world.

mod audit;
mod configuration;
pub mod core;
mod daemon;
mod driver;
mod ha;
mod keys;
mod launcher;
mod racks;
mod rpc;
pub mod store;
mod term;
mod threads;
mod users;
mod web;

use std::sync::Arc;

use spinnery_conf::ResourceManagerSettings;
use spinnery_records::ResourceTypes;

pub use audit::AUDIT_TARGET;
pub use daemon::{ResourceManager, RunError, StartError};
pub use web::ProxyServer;

/// What the edges share during one term as the active ResourceManager.
struct Cluster {
    /// Tells this run of the ResourceManager from others.
    id: i64,
    /// As they were at the start, for the keys that need a restart. `configuration` has the others.
    settings: ResourceManagerSettings,
    types: ResourceTypes,
    web_url: String,
    clock: driver::Clock,
    core: driver::CoreHandle,
    store: Option<Arc<store::StoreHandle>>,
    keys: keys::Keys,
    users: Arc<users::Users>,
    racks: racks::Racks,
    recent: web::pages::Recent,
    configuration: Arc<configuration::Configuration>,
}
