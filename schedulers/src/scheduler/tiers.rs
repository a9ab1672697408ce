//! The scheduler's methods for the lower tier. The engine does not place there yet.

use spinnery_records::{ContainerId, LowerTierSupport, NodeId, Resources};

use super::{ResizeError, Scheduler};

impl Scheduler {
    pub fn set_lower_tier_support(&mut self, _id: &NodeId, _support: LowerTierSupport) {}

    pub fn set_node_slack(&mut self, _id: &NodeId, _slack: Resources) {}

    pub fn count_eviction(&mut self, _id: ContainerId) {}

    pub fn promote(&mut self, _id: ContainerId) -> Result<(), ResizeError> {
        Err(ResizeError::ExecutionTypeNotAllowed)
    }

    pub fn demote(&mut self, _id: ContainerId) -> Result<(), ResizeError> {
        Err(ResizeError::ExecutionTypeNotAllowed)
    }
}
