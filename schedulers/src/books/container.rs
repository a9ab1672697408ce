//! What is granted. There may be millions of these records, so they are kept small.

use std::sync::Arc;
use std::time::Duration;

use spinnery_records::{AttemptId, ContainerId, RequestKey, Resources, Timestamp};

use super::{AppKey, Closeness, NodeKey, PartitionKey};
use crate::collections::key;

key!(ContainerKey);

pub(crate) struct Container {
    /// [`ContainerId::number`].
    pub number: u64,
    pub node: NodeKey,
    pub terms: Arc<Terms>,
    pub closeness: Closeness,
    pub is_master: bool,
    /// Since the start of [`Terms::era`].
    pub granted_at_ms: u32,
    pub presence: Presence,
    /// How long after the grant it came to be [`Presence::Awaited`].
    pub awaited_after_ms: u32,
}

/// How far a container has come on its node. No decision reads it: it is kept for the scheduler's
/// owner, to spare that a second record of every container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// Nobody has its token yet, or it has outlived an earlier run.
    Granted,
    /// Its token has gone out, and the node has not told of it.
    Awaited,
    Running,
    /// The node has told of its end, so it is about to be released.
    Ended,
}

/// What most containers of an application have in common, and so share.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Terms {
    pub application: AppKey,
    pub attempt: AttemptId,
    pub request: RequestKey,
    pub size: Resources,
    /// The high half of the time of the grant, which changes every 49 days.
    pub era: u32,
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

    pub fn application(&self) -> AppKey {
        self.terms.application
    }

    pub fn size(&self) -> Resources {
        self.terms.size
    }

    pub fn granted_at(&self) -> Timestamp {
        Timestamp(u64::from(self.terms.era) << u32::BITS | u64::from(self.granted_at_ms))
    }

    pub fn awaited_since(&self) -> Option<Timestamp> {
        let since = self.granted_at() + Duration::from_millis(self.awaited_after_ms.into());
        (self.presence == Presence::Awaited).then_some(since)
    }
}

/// For [`Terms::era`] and [`Container::granted_at_ms`].
pub(crate) fn halves(time: Timestamp) -> (u32, u32) {
    ((time.0 >> u32::BITS) as u32, time.0 as u32)
}

impl From<ContainerId> for ContainerNumber {
    fn from(id: ContainerId) -> Self {
        ContainerNumber { attempt: id.attempt.number, number: id.number }
    }
}
