//! What the rules need to know of a container.

use spinnery_records::{ContainerId, Resources, Timestamp};

use crate::Usage;

/// A container that holds room on a node, because it has started or is starting.
///
/// A node leaves out those that it is stopping already, so that no others are evicted for memory
/// that is about to be free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Container {
    pub id: ContainerId,
    pub request: Resources,
    /// A guaranteed container is never evicted.
    pub is_guaranteed: bool,
    /// The newest containers are evicted first, since they lose the least work.
    pub started_at: Timestamp,
    /// The latest sample, or `None` if it has not been measured at this size.
    pub usage: Option<Usage>,
    pub estimate: Usage,
}
