//! Everything that the core asks of its edges.

use std::sync::Arc;

use spinnery_records::{
    ApplicationAcls, ApplicationId, Ask, AttemptId, ContainerGrant, ContainerId, ContainerStatus,
    LogAggregationContext, NodeId, Priority, Resources, Signal, Timestamp,
};
use spinnery_schedulers::Trial;

use super::input::{EncodedLaunchContext, Resize, ResizeDirection};
use super::refusal::Refusal;
use super::reports::NodeReport;
use super::saved::Batch;
use super::{Event, NodeWebAddress};

/// Effects are carried out in order.
pub enum Effect {
    Reply(Reply),
    /// From now on the attempt's token opens connections.
    AuthorizeAm(AttemptId),
    RevokeAm(AttemptId),
    /// The outcome comes back as [`Input::AmLaunch`](super::Input::AmLaunch).
    LaunchAm(Box<AmLaunch>),
    /// The outcome comes back as [`Input::Saved`](super::Input::Saved).
    Save(Batch),
    /// The scheduler has granted or preempted containers. Real AMs keep calling, and so find
    /// out; simulated ones call only when there is something to hear.
    ApplicationUpdated(ApplicationId),
    /// FLEX's dry runs. The outcome comes back as
    /// [`Input::TrialFinished`](super::Input::TrialFinished).
    RunTrial(Box<Trial>),
    /// The lifecycle events of one round. Nothing comes back.
    Events(Vec<Event>),
}

/// Where the answer to a call goes.
pub struct ReplyTo<T>(Box<dyn FnOnce(Result<T, Refusal>) + Send>);

/// An answer that is ready to go. The core never sends one itself, so that its driver decides
/// when a caller may learn of a change.
pub struct Reply(Box<dyn FnOnce(Option<Refusal>) + Send>);

impl<T: Send + 'static> ReplyTo<T> {
    pub fn new(deliver: impl FnOnce(Result<T, Refusal>) + Send + 'static) -> Self {
        ReplyTo(Box::new(deliver))
    }

    pub(super) fn answer(self, answer: Result<T, Refusal>) -> Effect {
        Effect::Reply(Reply(Box::new(move |refusal| (self.0)(refusal.map_or(answer, Err)))))
    }
}

impl Reply {
    pub fn send(self) {
        (self.0)(None);
    }

    pub(super) fn replaced_by(self, refusal: Refusal) -> Reply {
        Reply(Box::new(move |_| (self.0)(Some(refusal))))
    }
}

#[derive(Debug)]
pub struct AmLaunch {
    pub grant: ContainerGrant,
    pub launch: EncodedLaunchContext,
    pub submitted_at: Timestamp,
    pub log_rules: Option<Arc<LogAggregationContext>>,
    /// Whether giving up on this node costs the application nothing, so that it may be done soon.
    pub can_move: bool,
}

/// A container, with what its AM needs to reach the node.
#[derive(Clone, Debug)]
pub struct PlacedContainer {
    pub grant: ContainerGrant,
    pub node_web_port: u16,
    /// For its token.
    pub log_rules: Option<Arc<LogAggregationContext>>,
}

impl PlacedContainer {
    pub fn node_web_address(&self) -> NodeWebAddress {
        NodeWebAddress { id: self.grant.node.clone(), web_port: self.node_web_port }
    }
}

#[derive(Debug)]
pub struct RegisterAmResponse {
    pub user: Arc<str>,
    pub queue: Arc<str>,
    pub maximum_allocation: Resources,
    pub schedules_vcores: bool,
    pub acls: ApplicationAcls,
    /// What earlier attempts left running.
    pub kept: Vec<PlacedContainer>,
    /// The nodes for which the AM needs a token.
    pub new_nodes: Vec<NodeId>,
}

/// The reply to `allocate`.
#[derive(Debug)]
pub struct Allocation {
    pub response_id: i32,
    /// The wall-clock time from which the grants' tokens are valid.
    pub at: Timestamp,
    pub user: Arc<str>,
    pub granted: Vec<PlacedContainer>,
    /// What earlier attempts left running on nodes that came back after the AM registered.
    pub inherited: Vec<PlacedContainer>,
    /// The nodes for which the AM needs a token.
    pub new_nodes: Vec<NodeId>,
    pub completed: Vec<ContainerStatus>,
    pub changed_nodes: Vec<NodeReport>,
    pub headroom: Resources,
    pub cluster_nodes: usize,
    pub priority: Priority,
    pub resized: Vec<(ResizeDirection, PlacedContainer)>,
    pub refused_resizes: Vec<RefusedResize>,
    pub preemption: Option<Box<PreemptionWarning>>,
}

#[derive(Debug)]
pub struct RefusedResize {
    pub resize: Resize,
    /// One of Hadoop's reason codes.
    pub reason: String,
    pub current_version: Option<u32>,
}

/// Containers that will be killed unless the AM makes room first.
#[derive(Debug)]
pub struct PreemptionWarning {
    pub victims: Vec<ContainerId>,
    /// What the AM may give up in their place, if it has a choice.
    pub alternative: Option<Ask>,
}

/// The reply to a heartbeat.
#[derive(Debug, Default)]
pub struct HeartbeatResponse {
    pub response_id: i32,
    pub stop: Vec<ContainerId>,
    /// Ended containers that need not be reported again.
    pub forget: Vec<ContainerId>,
    pub ended_applications: Vec<ApplicationId>,
    pub signals: Vec<(ContainerId, Signal)>,
    pub resized: Vec<PlacedContainer>,
    /// The node's new size.
    pub capacity: Option<Box<Resources>>,
}
