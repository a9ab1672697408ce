//! The peers that the generator plays, all on one thread.

pub mod books;
pub mod browser;
pub mod churn;
pub mod clients;
pub mod master;
pub mod nodes;
pub mod worker;

use spinnery_protocol::{Typed, wire};
use spinnery_records::{ResourceTypes, Resources};

pub const SMALL: Resources = Resources::new(1024, 1);

fn amounts(resources: Resources) -> wire::Resources {
    wire::Resources::encode(&resources, &ResourceTypes::default())
}
