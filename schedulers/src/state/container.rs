//! The containers that have been granted and not yet released.

use spinnery_records::{ContainerClass, ContainerId, RequestKey, Resources, Timestamp};

use super::{AppKey, ContainerTier, Locality, NodeKey, PartitionKey};
use crate::collections::key;

key! {
    /// The key of a [`Container`].
    ContainerKey
}

/// One live container.
pub(crate) struct Container {
    pub id: ContainerId,
    pub application: AppKey,
    pub node: NodeKey,
    pub request: RequestKey,
    pub size: Resources,
    pub class: ContainerClass,
    /// How often its size or execution type has changed at its ApplicationMaster's request.
    pub version: u32,
    /// The partition that was asked for, which a borrowed node is not in. Whatever the container's
    /// tier, this is the guaranteed tier's key.
    pub asked_partition: PartitionKey,
    /// Whether the request would have taken any node.
    pub could_go_anywhere: bool,
    pub locality: Locality,
    pub is_am: bool,
    pub granted_at: Timestamp,
}

impl Container {
    pub fn tier(&self) -> ContainerTier {
        ContainerTier::of(self.class)
    }
}

/// A container in its node's own list. It has all that a heartbeat compares with the node's report,
/// so that a heartbeat reads one array and not a record for each container.
#[derive(Clone, Copy)]
pub(crate) struct NodeContainer {
    pub key: ContainerKey,
    pub id: ContainerId,
    pub launch_stage: LaunchStage,
    /// When its token was sent, if it is [`LaunchStage::Awaited`].
    pub awaited_since: Timestamp,
}

/// How far a container has come towards running on its node. No decision reads it: it is kept here
/// so that the scheduler's owner needs no second record of every container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchStage {
    /// Its token has not been sent yet, or it was recovered after a restart.
    Granted,
    /// Its token has been sent, and the node has not reported it.
    Awaited,
    Running,
    /// The node has reported its end, so it is about to be released.
    Ended,
}
