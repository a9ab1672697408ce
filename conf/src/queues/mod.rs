//! Queue trees, as the Capacity and Fair schedulers' files describe them.

mod access;
pub(crate) mod capacity;
pub(crate) mod cluster;
mod defaults;
mod drawing;
pub(crate) mod fair;
mod lookup;
mod node_choice;
mod plan;
mod policies;
mod rules;
mod spelling;
pub(crate) mod tiers;

pub use access::{PriorityAcl, QueueAcls};
pub use cluster::read_own_keys;
pub(crate) use cluster::read_plan;
pub use drawing::draw;
pub use lookup::{
    BadTarget, DeclaredQueues, FoundQueue, NotFound, QueueLookup, QueueRole, mapping_target,
};
pub use node_choice::NodeChoiceRule;
pub use plan::*;
pub use policies::*;
pub use rules::*;
pub use tiers::{eviction_backoff_key, tier_key};

/// The most queues that a file may declare.
pub const MAX_QUEUES: usize = 50_000;
/// The most levels beneath the root, including auto-created queues.
pub const MAX_QUEUE_DEPTH: usize = 32;
/// The longest full path of a queue, in bytes.
pub const MAX_QUEUE_PATH: usize = 1024;

/// Why a file may not declare a queue at `path`, after `declared` others.
fn over_limit(path: &str, declared: usize) -> Option<String> {
    if declared >= MAX_QUEUES {
        Some(format!("there are more than {MAX_QUEUES} queues; auto-create some instead"))
    } else if path.len() > MAX_QUEUE_PATH {
        Some(format!("a queue's path is over {MAX_QUEUE_PATH} bytes; shorten its names"))
    } else if path.matches('.').count() > MAX_QUEUE_DEPTH {
        Some(format!("queues are nested more than {MAX_QUEUE_DEPTH} deep; flatten the tree"))
    } else {
        None
    }
}
