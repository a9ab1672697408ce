//! A node's health and its default rack.

use crate::Timestamp;

/// The rack of every node that the site's topology does not place.
pub const DEFAULT_RACK: &str = "/default-rack";

/// The result of a node's latest health check.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeHealth {
    pub is_healthy: bool,
    /// What is wrong, if anything.
    pub report: String,
    pub checked_at: Timestamp,
}

impl NodeHealth {
    pub fn healthy(checked_at: Timestamp) -> Self {
        NodeHealth { is_healthy: true, report: String::new(), checked_at }
    }
}
