//! What is granted. There may be millions of these records, so they are kept small.

use std::sync::Arc;

use spinnery_records::{AttemptId, ContainerId, RequestKey, Resources, Timestamp};

use super::{AppKey, Closeness, NodeKey, PartitionKey};
use crate::collections::key;

key!(ContainerKey);

pub(crate) struct Container {
    /// [`ContainerId::number`].
    pub number: u64,
    pub application: AppKey,
    pub node: NodeKey,
    pub terms: Arc<Terms>,
    pub request: RequestKey,
    pub closeness: Closeness,
    pub is_master: bool,
    pub granted_at: Timestamp,
}

/// What most containers of an application have in common, and so share.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Terms {
    pub attempt: AttemptId,
    pub size: Resources,
    pub version: u32,
    /// The partition that was asked for, which a borrowed node is not in.
    pub asked_partition: PartitionKey,
    /// Whether the request would have taken any node.
    pub could_go_anywhere: bool,
}

/// The part of a container's id that is not its application's. Half the size is half the reads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(4))]
pub(crate) struct ContainerNumber {
    attempt: u32,
    number: u64,
}

impl Container {
    pub fn id(&self) -> ContainerId {
        ContainerId { attempt: self.terms.attempt, number: self.number }
    }

    pub fn size(&self) -> Resources {
        self.terms.size
    }
}

impl From<ContainerId> for ContainerNumber {
    fn from(id: ContainerId) -> Self {
        ContainerNumber { attempt: id.attempt.number, number: id.number }
    }
}
