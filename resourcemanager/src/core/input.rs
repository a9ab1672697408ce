//! The core's inputs: everything that can happen to it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::membership::{NodeLists, NodeSize, NodeSizes};
use spinnery_conf::queues::QueuePlan;
use spinnery_records::{
    Acl, ApplicationAcls, ApplicationId, Ask, AttemptId, ContainerClass, ContainerId,
    ContainerStatus, ContainerUsage, FinalStatus, LogAggregationContext, LogAggregationReport,
    LowerTierSupport, NodeHealth, NodeId, Priority, RequestKey, Resources, Signal, Timestamp,
};

use super::effect::{Allocation, HeartbeatResponse, RegisterAmResponse, ReplyTo};
use super::saved::SavedApplication;

/// One call, or one report from the driver, for [`Core::step`](super::Core::step) to apply.
pub enum Input {
    /// Asks for an unused id, and for the size of the largest container.
    NewApplication(ReplyTo<(ApplicationId, Resources)>),
    Submit(Box<Submission>, ReplyTo<()>),
    Kill {
        caller: Identity,
        application: ApplicationId,
        note: String,
        reply: ReplyTo<()>,
    },
    FailAttempt {
        caller: Identity,
        attempt: AttemptId,
        reply: ReplyTo<()>,
    },
    Signal {
        caller: Identity,
        container: ContainerId,
        signal: Signal,
        reply: ReplyTo<()>,
    },
    Move {
        caller: Identity,
        application: ApplicationId,
        queue: String,
        reply: ReplyTo<()>,
    },
    SetPriority {
        caller: Identity,
        application: ApplicationId,
        priority: Priority,
        reply: ReplyTo<Priority>,
    },
    /// Moves the time at which an application is killed. The reply is the time that then holds.
    SetDeadline {
        caller: Identity,
        application: ApplicationId,
        deadline: Timestamp,
        reply: ReplyTo<Timestamp>,
    },
    Administer(AdminCommand, ReplyTo<()>),
    /// Lets held applications go on: those named or, if none is, all. The reply lists them.
    ReleaseApplications(Vec<ApplicationId>, ReplyTo<Vec<ApplicationId>>),

    /// How the node took the request to start an attempt's ApplicationMaster (AM).
    AmLaunch(AttemptId, Result<(), LaunchFailure>),
    RegisterAm(AmCaller, AmAddress, ReplyTo<RegisterAmResponse>),
    Allocate(AmCaller, Box<AllocateCall>, ReplyTo<Arc<Allocation>>),
    FinishAm(AttemptId, AmFinalStatus, ReplyTo<()>),

    RegisterNode(Box<NodeRegistration>, ReplyTo<()>),
    Heartbeat(Heartbeat, ReplyTo<Arc<HeartbeatResponse>>),
    UnregisterNode(NodeId, ReplyTo<()>),

    /// Every batch up to this number is in the store.
    Saved(u64),
    /// The store could not be written. It is tried again until [`Input::Saved`] comes.
    SaveFailed(String),
    /// An ended application that was read back from the store, because a caller asks for it.
    ApplicationLoaded(Box<SavedApplication>),
    /// The result of an [`Effect::RunTrial`](super::Effect::RunTrial).
    TrialFinished(Box<spinnery_schedulers::TrialResult>),
    /// The outcome of a [`TokenWork::Check`](super::TokenWork::Check). An error is the diagnostics.
    TokensChecked(ApplicationId, Result<(), String>),
    /// Why a later renewal of an application's tokens fails, or `None` once it succeeds again.
    RenewalFailure(ApplicationId, Option<String>),
    /// The system's clock has been set, and now reads this.
    WallClockSet(Timestamp),
    /// For this long, up to now, the ResourceManager could not receive its peers' calls.
    Paused(Duration),
    /// The daemon is about to stop, so what is stored only from time to time is stored now.
    Stop,

    /// Ends a round: fires the timers that are due, places what fits, and answers the `allocate`
    /// calls, so that each reply carries the grants for its own asks. The round's changes and
    /// events leave as effects.
    Settle,
}

impl Input {
    /// The application whose changes must be stored before this input's reply is sent.
    pub(super) fn must_be_durable_for(&self) -> Option<ApplicationId> {
        match self {
            Input::Submit(submission, _) => Some(submission.id),
            Input::Kill { application, .. }
            | Input::Move { application, .. }
            | Input::SetPriority { application, .. }
            | Input::SetDeadline { application, .. } => Some(*application),
            Input::FailAttempt { attempt, .. }
            | Input::RegisterAm(AmCaller { attempt, .. }, ..)
            | Input::FinishAm(attempt, ..) => Some(attempt.application),
            // These wait for the records of their round instead: see `Core::step`.
            Input::Administer(..) => None,
            // A crash that undoes this only holds the applications again.
            Input::ReleaseApplications(..) => None,
            // These change nothing that is stored, or must never wait for the store.
            Input::NewApplication(_)
            | Input::Signal { .. }
            | Input::Allocate(..)
            | Input::RegisterNode(..)
            | Input::Heartbeat(..)
            | Input::UnregisterNode(..) => None,
            // These have no reply.
            Input::AmLaunch(..)
            | Input::Saved(_)
            | Input::SaveFailed(_)
            | Input::ApplicationLoaded(_)
            | Input::TrialFinished(_)
            | Input::TokensChecked(..)
            | Input::RenewalFailure(..)
            | Input::WallClockSet(_)
            | Input::Paused(_)
            | Input::Stop
            | Input::Settle => None,
        }
    }
}

/// Why an ApplicationMaster's container was not started.
#[derive(Debug)]
pub enum LaunchFailure {
    /// The node has refused it.
    Refused(String),
    /// No answer came in time.
    Unreachable(String),
}

/// A user as the core needs one to apply ACLs: name, groups and address.
#[derive(Clone, Debug)]
pub struct Identity {
    pub user: Arc<str>,
    /// The primary group first.
    pub groups: Arc<[String]>,
    pub address: IpAddr,
}

/// A change by a user whom the service layer has found to be an administrator.
#[derive(Debug)]
pub enum AdminCommand {
    RefreshQueues(Arc<QueuePlan>),
    SetAdmins(Acl),
    /// Adds node labels, each given with whether it is exclusive.
    AddLabels(Vec<(String, bool)>),
    RemoveLabels(Vec<String>),
    /// Port 0 stands for every node on the host, and an empty label for none.
    LabelNodes {
        labels: Vec<(NodeId, String)>,
        must_be_known: bool,
    },
    RefreshNodes(Box<NodeLists>, Decommissioning),
    /// Decommissions the nodes that are draining, whatever they still run.
    ForceDecommission,
    /// Resizes nodes until each registers again.
    ResizeNodes(BTreeMap<NodeId, NodeSize>),
    /// Applies dynamic-resources.xml, whose sizes hold also when a node registers again.
    RefreshNodeSizes(NodeSizes),
}

/// How the nodes leave that the include and exclude lists no longer admit.
#[derive(Clone, Copy, Debug)]
pub enum Decommissioning {
    AtOnce,
    /// When their work is done, or after this long.
    Graceful(Option<Duration>),
}

/// An application as it is submitted, after the service layer's checks.
#[derive(Debug)]
pub struct Submission {
    pub id: ApplicationId,
    pub submitter: Identity,
    pub name: String,
    pub kind: String,
    pub tags: Vec<String>,
    /// The groups of the user as whom a `userid=` tag has the application placed.
    pub tagged_groups: Vec<String>,
    pub queue: String,
    pub priority: Option<Priority>,
    /// The node label of the asks that name none.
    pub partition: Option<Arc<str>>,
    /// `None` for an unmanaged AM, which its user starts, unless it has tokens to be renewed.
    pub am: Option<AmSpec>,
    pub max_attempts: Option<u32>,
    /// Failures older than this do not count against `max_attempts`.
    pub failure_window: Option<Duration>,
    pub keep_containers: bool,
    /// Whether its tokens are left valid at its end, for other jobs that share them.
    pub keep_tokens: bool,
    pub lifetime: Option<Duration>,
    pub acls: ApplicationAcls,
    pub log_aggregation_context: Option<Arc<LogAggregationContext>>,
}

impl Submission {
    pub fn is_unmanaged(&self) -> bool {
        self.am.as_ref().is_none_or(|am| am.asks.is_empty())
    }
}

/// How to place and launch an application's AM.
#[derive(Debug)]
pub struct AmSpec {
    /// Where it may run. The first is the ask for anywhere. An unmanaged AM has none, and its launch
    /// context is kept only for the tokens in it.
    pub asks: Vec<Ask>,
    pub launch: EncodedLaunchContext,
}

/// An AM's `ContainerLaunchContext` in Hadoop's encoding. The core stores it without reading it.
#[derive(Clone)]
pub struct EncodedLaunchContext(pub Arc<[u8]>);

/// It holds credentials, so only its size is shown.
impl std::fmt::Debug for EncodedLaunchContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "EncodedLaunchContext({} bytes)", self.0.len())
    }
}

/// An AM whose token has been checked.
#[derive(Clone, Copy, Debug)]
pub struct AmCaller {
    pub attempt: AttemptId,
    /// The key that signs node tokens at present. When it changes, AMs need new ones.
    pub node_key_id: i32,
}

/// Where an AM says that its clients and its web pages can reach it.
#[derive(Clone, Debug, Default)]
pub struct AmAddress {
    pub host: String,
    pub port: i32,
    pub tracking_url: Option<String>,
}

/// The arguments of an AM's `allocate`.
#[derive(Debug, Default)]
pub struct AllocateCall {
    /// The id of the last reply that the AM got.
    pub response_id: i32,
    pub progress: f32,
    pub tracking_url: Option<String>,
    pub asks: Vec<Ask>,
    pub releases: Vec<ContainerId>,
    pub blacklist_additions: Vec<String>,
    pub blacklist_removals: Vec<String>,
    pub updates: Vec<UpdateRequest>,
    /// What a distributed scheduler has granted to the AM with this call.
    pub remote_grants: Vec<RemoteGrant>,
}

/// An AM's request to change one of its containers, like Hadoop's `UpdateContainerRequest`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UpdateRequest {
    pub container: ContainerId,
    /// The version of the container that the AM has seen.
    pub version: u32,
    pub change: ContainerChange,
}

/// How an AM wants a container to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerChange {
    Increase(Resources),
    Decrease(Resources),
    /// From opportunistic to guaranteed.
    Promote,
    /// From guaranteed to opportunistic.
    Demote,
}

/// An opportunistic container that the proxy in one of Apache's NodeManagers has granted.
#[derive(Clone, Debug)]
pub struct RemoteGrant {
    pub id: ContainerId,
    pub node: NodeId,
    pub resources: Resources,
    pub request: RequestKey,
}

/// The outcome that an AM reports when it unregisters.
#[derive(Debug)]
pub struct AmFinalStatus {
    pub status: FinalStatus,
    pub diagnostics: String,
    pub tracking_url: Option<String>,
}

/// What a NodeManager says of itself when it registers, with its addresses and rack.
#[derive(Debug)]
pub struct NodeRegistration {
    pub id: NodeId,
    /// What the node's host name resolves to.
    pub addresses: Vec<IpAddr>,
    pub web_port: u16,
    pub version: Arc<str>,
    pub rack: Arc<str>,
    pub capacity: Resources,
    pub lower_tier_support: LowerTierSupport,
    pub health: Option<NodeHealth>,
    pub containers: Vec<ContainerStatus>,
    /// The applications that still have files on the node.
    pub applications: Vec<ApplicationId>,
    /// How each of `containers` was granted, which a restarted core knows from nowhere else.
    pub recovered_containers: Vec<RecoveredContainer>,
}

/// A container's grant as its node remembers it.
#[derive(Clone, Debug)]
pub struct RecoveredContainer {
    pub id: ContainerId,
    pub resources: Resources,
    pub request: RequestKey,
    /// The node label that was asked for, which a borrowed node does not have.
    pub partition: Arc<str>,
    pub class: ContainerClass,
    pub is_running: bool,
    pub version: u32,
    pub granted_at: Timestamp,
}

/// A NodeManager's regular report on its health and its containers.
#[derive(Debug)]
pub struct Heartbeat {
    pub node: NodeId,
    /// The id of the last response that the node got.
    pub response_id: i32,
    pub health: NodeHealth,
    /// Every running container, and the ended ones that the node has not been allowed to forget.
    pub containers: Vec<ContainerStatus>,
    /// The last measurement of each of those that have ended, where there is one.
    pub final_usage: BTreeMap<ContainerId, ContainerUsage>,
    pub utilization: NodeUtilization,
    /// How much may be allocated on the node beyond its capacity. `None` if it reclaims nothing.
    pub slack: Option<Resources>,
    pub log_reports: Vec<LogAggregationReport>,
}

/// What a node's containers really use together, and what the whole machine does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeUtilization {
    pub containers: Utilization,
    pub whole_node: Utilization,
}

/// Hadoop's `ResourceUtilization`: measured memory and CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Utilization {
    pub physical_memory_mb: i32,
    pub virtual_memory_mb: i32,
    pub cpu: f32,
}

impl Utilization {
    /// The physical memory, or zero if the node has sent a negative amount.
    pub fn memory_mb(&self) -> u64 {
        u64::try_from(self.physical_memory_mb).unwrap_or(0)
    }

    /// The CPU, or zero if the node has sent a negative amount or no number.
    pub fn vcores(&self) -> f64 {
        f64::from(if self.cpu.is_finite() { self.cpu.max(0.0) } else { 0.0 })
    }
}
