//! The load generator: simulated nodes, ApplicationMasters and clients, all on one thread.

pub mod am;
mod applications;
pub mod clients;
pub mod cluster;
pub mod demand;
pub mod http;
pub mod model;
pub mod nodes;
pub mod probe;
pub mod runner;
mod statuses;
pub mod tiers;
pub mod topology;
pub mod workload;

use std::time::Duration;

use spinnery_protocol::{Typed, wire};
use spinnery_records::{ResourceTypes, Resources};
use tokio::task::{JoinError, spawn_blocking};

pub const SMALL: Resources = Resources::new(1024, 1);

fn amounts(resources: Resources) -> wire::Resource {
    wire::Resource::encode(&resources, &ResourceTypes::default())
}

/// Sleeps precisely. Tokio's timer rounds up to a millisecond, and would wake just as heartbeats
/// are due.
pub async fn pause(length: Duration) -> Result<(), JoinError> {
    spawn_blocking(move || std::thread::sleep(length)).await
}
