//! The core's outputs: the work that it asks its driver to do, and the replies to calls.

use std::sync::Arc;

use spinnery_records::{
    ApplicationAcls, ApplicationId, Ask, AttemptId, ContainerGrant, ContainerId, ContainerStatus,
    LogAggregationContext, NodeId, Priority, Resources, Signal, Timestamp,
};
use spinnery_schedulers::Trial;

use super::input::{ContainerChange, EncodedLaunchContext, UpdateRequest};
use super::refusal::Refusal;
use super::reports::NodeReport;
use super::saved::Batch;
use super::{Event, NodeWebAddress};

/// Something that the core asks its driver to do. Effects are carried out in order.
pub enum Effect {
    Reply(Reply),
    /// From here on the token of the attempt's ApplicationMaster (AM) opens connections.
    AuthorizeAm(AttemptId),
    /// From here on it does not.
    RevokeAm(AttemptId),
    /// The outcome comes back as [`Input::AmLaunch`](super::Input::AmLaunch).
    LaunchAm(Box<AmLaunch>),
    /// The outcome comes back as [`Input::Saved`](super::Input::Saved).
    Save(Batch),
    /// The application's next `allocate` has something to report. Real AMs keep calling, and so
    /// find out; simulated ones call only after this.
    ApplicationUpdated(ApplicationId),
    /// FLEX's trials. The outcome comes back as
    /// [`Input::TrialFinished`](super::Input::TrialFinished).
    RunTrial(Box<Trial>),
    /// The lifecycle events of one round. Nothing comes back.
    Events(Vec<Event>),
    /// Work for the renewer of jobs' tokens.
    Tokens(TokenWork),
}

/// A change to the set of applications whose tokens are renewed.
#[derive(Debug)]
pub enum TokenWork {
    /// Renews a new application's tokens. The outcome comes back as
    /// [`Input::TokensChecked`](super::Input::TokensChecked).
    Check(Box<JobTokens>),
    /// Renews those of an application that does not wait for the outcome.
    Resume(Box<JobTokens>),
    /// The application is retired, and that is stored.
    Complete(ApplicationId),
}

/// Where an application's tokens are, and what becomes of them at its end.
#[derive(Debug)]
pub struct JobTokens {
    pub id: ApplicationId,
    pub user: Arc<str>,
    /// It holds the tokens. An unmanaged application may have none.
    pub launch: Option<EncodedLaunchContext>,
    pub cancel_when_complete: bool,
}

/// The destination of a call's result.
pub struct ReplyTo<T>(Box<dyn FnOnce(Result<T, Refusal>) + Send>);

/// A result that is ready to be sent. The core never sends one itself, so that it can be held until
/// the change that it reports is stored.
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

/// What the launcher needs to start an AM on its node.
#[derive(Debug)]
pub struct AmLaunch {
    pub grant: ContainerGrant,
    pub launch: EncodedLaunchContext,
    pub submitted_at: Timestamp,
    pub log_aggregation_context: Option<Arc<LogAggregationContext>>,
    /// Whether giving up on this node costs the application nothing, so that it may be done soon.
    pub may_retry_elsewhere: bool,
}

/// A container, with what its AM needs to reach the node.
#[derive(Clone, Debug)]
pub struct PlacedContainer {
    pub grant: ContainerGrant,
    pub node_web_port: u16,
    /// The application's log aggregation context, which goes into the container's token.
    pub log_aggregation_context: Option<Arc<LogAggregationContext>>,
}

impl PlacedContainer {
    pub fn node_web_address(&self) -> NodeWebAddress {
        NodeWebAddress { id: self.grant.node.clone(), web_port: self.node_web_port }
    }
}

/// The reply to `registerApplicationMaster`.
#[derive(Debug)]
pub struct RegisterAmResponse {
    pub user: Arc<str>,
    pub queue: Arc<str>,
    pub maximum_allocation: Resources,
    pub schedules_vcores: bool,
    pub acls: ApplicationAcls,
    /// The containers that earlier attempts left running.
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
    /// How much more the application could be granted at present.
    pub headroom: Resources,
    pub cluster_nodes: usize,
    pub priority: Priority,
    pub updated: Vec<(ContainerChange, PlacedContainer)>,
    pub refused_updates: Vec<RefusedUpdate>,
    pub preemption: Option<Box<PreemptionWarning>>,
}

/// A request to change a container, with the reason for which it is refused.
#[derive(Debug)]
pub struct RefusedUpdate {
    pub request: UpdateRequest,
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
    /// Containers that the node must stop.
    pub stop: Vec<ContainerId>,
    /// Ended containers that need not be reported again.
    pub forget: Vec<ContainerId>,
    /// Applications whose files the node may delete, and whose logs it should upload.
    pub ended_applications: Vec<ApplicationId>,
    pub signals: Vec<(ContainerId, Signal)>,
    /// Containers whose size or class has changed.
    pub updated: Vec<PlacedContainer>,
    /// The node's new size.
    pub capacity: Option<Box<Resources>>,
}
