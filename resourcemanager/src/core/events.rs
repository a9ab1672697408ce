//! The lifecycle events of applications, attempts, containers and nodes.
//!
//! The core appends each event to one list, which leaves as a single [`Effect::Events`] at the end
//! of a round. An event copies numbers and clones `Arc`s; only a node's diagnostics are allocated.
//!
//! Events come in the order of the changes. They do not wait for the store, so a crash may undo
//! what one reports. Recovery repeats none, so after a restart a container may finish whose grant
//! was an event of the run before.

use std::borrow::Cow;
use std::sync::Arc;

use spinnery_records::{
    ApplicationId, ApplicationState, AttemptId, AttemptState, ContainerClass, ContainerGrant,
    ContainerId, ContainerUsage, ExitStatus, FinalStatus, NodeId, NodeState, Resources, Timestamp,
};

use super::{Effect, SubmissionContext};

/// Something that has happened to an application, an attempt, a container or a node.
#[derive(Clone, Debug)]
pub struct Event {
    /// The wall-clock time, as are all times in an event.
    pub at: Timestamp,
    pub kind: EventKind,
}

/// What an [`Event`] reports.
#[derive(Clone, Debug)]
pub enum EventKind {
    /// The application has been recorded. If no queue takes it, it finishes next, with no attempt.
    ApplicationSubmitted {
        context: Arc<SubmissionContext>,
        queue: Arc<str>,
    },
    /// Its first ApplicationMaster has been launched. This is the launch time of its reports.
    ApplicationStarted {
        id: ApplicationId,
    },
    /// Its outcome is settled. After a good end, its containers finish a little later.
    ApplicationFinished {
        id: ApplicationId,
        state: ApplicationState,
        final_status: FinalStatus,
        diagnostics: Arc<str>,
    },
    /// An attempt has begun, or has entered another state.
    AttemptStateChanged {
        id: AttemptId,
        state: AttemptState,
    },
    ContainerGranted {
        container: ContainerInfo,
    },
    /// The container has the size that is given from here on.
    ContainerResized {
        container: ContainerInfo,
    },
    /// The container has been promoted or demoted, and has the class that is given from here on.
    ContainerClassChanged {
        container: ContainerInfo,
    },
    /// The scheduler has its resources back. Every granted container finishes once.
    ContainerFinished {
        container: ContainerInfo,
        /// Whether its node has ever reported it.
        was_launched: bool,
        exit: ContainerExit,
    },
    /// A node has reported the exit of a container that the ResourceManager had taken back before,
    /// as it does for a release, a preemption or the end of an application. Only this event has the
    /// measured use of such a container. A node may repeat its report, and so this event.
    ReleasedContainerExited {
        id: ContainerId,
        node: NodeId,
        exit: ContainerExit,
    },
    /// A node that was not registered has registered.
    NodeAdded {
        id: NodeId,
        capacity: Resources,
    },
    /// A registered node is lost, shut down, decommissioned or rebooted.
    NodeRemoved {
        id: NodeId,
        state: NodeState,
    },
}

/// The part of a container's grant that events repeat.
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerInfo {
    pub id: ContainerId,
    pub node: NodeId,
    pub resources: Resources,
    pub is_am: bool,
    pub class: ContainerClass,
    pub granted_at: Timestamp,
}

/// How a container has ended.
#[derive(Clone, Debug, PartialEq)]
pub struct ContainerExit {
    pub status: ExitStatus,
    pub diagnostics: Cow<'static, str>,
    /// The node's last measurement, with the peak. Apache's NodeManagers send none.
    pub usage: Option<ContainerUsage>,
    /// Whether its node has evicted it from the lower tier. A preemption has the same status.
    pub is_eviction: bool,
}

impl ContainerExit {
    /// The end of a container that the ResourceManager takes back.
    pub(super) fn aborted(diagnostics: impl Into<Cow<'static, str>>) -> Self {
        ContainerExit::new(ExitStatus::ABORTED, diagnostics)
    }

    /// An end that no node has measured.
    pub fn new(status: ExitStatus, diagnostics: impl Into<Cow<'static, str>>) -> Self {
        ContainerExit { status, diagnostics: diagnostics.into(), usage: None, is_eviction: false }
    }
}

/// The events of the present round.
pub struct EventBuffer {
    events: Vec<Event>,
    /// The wall-clock time of the present step.
    now: Timestamp,
}

impl EventBuffer {
    pub fn new(now: Timestamp) -> Self {
        EventBuffer { events: Vec::new(), now }
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn push(&mut self, kind: EventKind) {
        self.events.push(Event { at: self.now, kind });
    }

    /// The round's events as one effect, if there were any.
    pub fn take(&mut self) -> Option<Effect> {
        (!self.events.is_empty()).then(|| Effect::Events(std::mem::take(&mut self.events)))
    }
}

impl super::Core {
    pub(super) fn container_info(&self, grant: &ContainerGrant) -> ContainerInfo {
        ContainerInfo {
            id: grant.id,
            node: grant.node.clone(),
            resources: grant.resources,
            is_am: grant.is_am,
            class: grant.class,
            granted_at: self.wall_clock.to_wall(grant.granted_at),
        }
    }
}
