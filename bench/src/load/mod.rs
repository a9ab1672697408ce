//! The peers that the generator plays, all on one thread.

pub mod books;
pub mod browser;
pub mod churn;
pub mod clients;
pub mod master;
pub mod nodes;
pub mod worker;

use std::time::Duration;

use spinnery_protocol::{Typed, wire};
use spinnery_records::{ResourceTypes, Resources};
use tokio::task::{JoinError, spawn_blocking};

pub const SMALL: Resources = Resources::new(1024, 1);

fn amounts(resources: Resources) -> wire::Resources {
    wire::Resources::encode(&resources, &ResourceTypes::default())
}

/// A millisecond. Tokio's own would be nearer two, and would end just as heartbeats fall due.
pub async fn pause() -> Result<(), JoinError> {
    spawn_blocking(|| std::thread::sleep(Duration::from_millis(1))).await
}
