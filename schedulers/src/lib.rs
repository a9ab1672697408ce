//! One scheduling engine for Hadoop's Capacity, Fair and FIFO configurations.
//!
//! A [`Scheduler`] keeps the books: nodes, queues, applications, requests and containers. Its
//! owner reports what changed, calls [`Scheduler::schedule`], and carries out the [`Decision`]s.
//! It reads no clock and does no I/O, so the same calls always give the same decisions.
//!
//! | Module | Its job |
//! |---|---|
//! | `books` | The records |
//! | `orderings` | Who goes first under Hadoop's orderings; one file each |
//! | `policies` | MRYARN, QKnober and FLEX, and the ledgers and shares that they go by |
//! | `limits` | What a queue or user may have, and which limit binds |
//! | `placement` | Which queue an application goes to |
//! | `node_choice` | Which node a container goes to: a filter and a score |
//! | `engine` | Every change to the books, and the choice of a request |
//! | `preemption` | Whose containers make way for a starved request |
//! | `explain` | Reports, the reasons for waiting, and the audit |
//! | `work` | The count of visits, which bounds a round |
//!
//! Calls that name an unknown application, container or node do nothing.

mod books;
mod collections;
mod engine;
mod explain;
mod limits;
mod measure;
mod node_choice;
mod orderings;
mod placement;
mod policies;
mod preemption;
mod work;

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use spinnery_conf::queues::QueuePlan;
use spinnery_records::{
    ApplicationId, ContainerGrant, ContainerId, Latencies, ResourceTypes, Timestamp,
};

use books::{
    AppKey, Application, Claim, ClaimKey, Cluster, Container, ContainerKey, QueueKey, QueueTree,
    Request, RequestSlot, Shapes, Sleepers, User, UserKey,
};
pub use books::{Localities, Presence, QueueCounts, Tally};
use collections::{Arena, WaitingLine};
use engine::Agenda;
pub use engine::{Accepted, AskError, Rejection, ResizeError, Submission};
pub use explain::{
    Activity, ApplicationUsage, Blacklists, ClusterUsage, Demand, LabelReport, NodeUsage,
    PartitionUsage, QueueReport, QueueStatus, UserReport, Wait, WaitKind,
};
use policies::Policies;
pub use policies::{
    Choice, FlexDecision, LedgerLine, PolicyReport, PolicyState, Prediction, QueuePolicy, Trial,
};
use preemption::Preemptions;
pub use work::work_done;

pub struct Scheduler {
    plan: Arc<QueuePlan>,
    types: ResourceTypes,
    /// The time of the latest call of `schedule`.
    now: Timestamp,
    /// See [`Scheduler::note_time`].
    noted_time: Timestamp,
    /// Counts queues, applications and claims, to tell which came first.
    last_seniority: u64,

    cluster: Cluster,
    queues: QueueTree,
    users: Arena<UserKey, User>,
    applications: Arena<AppKey, Application>,
    requests: Arena<RequestSlot, Request>,
    claims: Arena<ClaimKey, Claim>,
    containers: Arena<ContainerKey, Container>,
    shapes: Shapes,
    by_id: FxHashMap<ApplicationId, AppKey>,

    running_by_user: FxHashMap<Arc<str>, u32>,
    /// The applications behind a limit on running applications.
    held: WaitingLine<QueueKey, Arc<str>, (u64, AppKey)>,
    /// The leaves that have applications behind a limit on masters.
    leaves_with_runnable: BTreeSet<QueueKey>,
    sleepers: Sleepers,
    policies: Policies,
    preemptions: Preemptions,
    agenda: Agenda,
    grant_waits: Latencies,

    /// Whether no container may be larger than the largest node.
    nodes_limit_allocations: bool,
    has_noted_ignored_vcores: bool,
}

/// What the scheduler's owner is to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Grant(ContainerGrant),
    /// A container has the size that was asked for with [`Scheduler::resize`].
    Resized(ContainerGrant),
    /// Tell the container's master that it will be preempted.
    Warn(ContainerId),
    /// A container that was warned may stay after all.
    Withdraw(ContainerId),
    /// End a container as preempted, and release it.
    Kill(ContainerId),
    /// Something for the administrator's log.
    Notice(String),
}

/// Why a submission or an administrator's change was refused, in Hadoop's words if it has any.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Scheduler {
    pub fn new(plan: impl Into<Arc<QueuePlan>>, types: ResourceTypes) -> Self {
        let plan = plan.into();
        let mut scheduler = Scheduler {
            cluster: Cluster::new(plan.calculator, plan.allocation.minimum),
            queues: QueueTree::new(&plan.root),
            plan,
            types,
            now: Timestamp::default(),
            noted_time: Timestamp::default(),
            last_seniority: 0,
            users: Arena::default(),
            applications: Arena::default(),
            requests: Arena::default(),
            claims: Arena::default(),
            containers: Arena::default(),
            shapes: Shapes::default(),
            by_id: FxHashMap::default(),
            running_by_user: FxHashMap::default(),
            held: WaitingLine::default(),
            leaves_with_runnable: BTreeSet::new(),
            sleepers: Sleepers::default(),
            policies: Policies::default(),
            preemptions: Preemptions::default(),
            agenda: Agenda::default(),
            grant_waits: Latencies::default(),
            nodes_limit_allocations: false,
            has_noted_ignored_vcores: false,
        };
        scheduler.adopt_plan();
        scheduler
    }

    pub fn plan(&self) -> &QueuePlan {
        &self.plan
    }

    fn next_seniority(&mut self) -> u64 {
        self.last_seniority += 1;
        self.last_seniority
    }

    fn application(&self, id: ApplicationId) -> Option<AppKey> {
        self.by_id.get(&id).copied()
    }

    fn applications_of(&self, leaf: QueueKey) -> impl Iterator<Item = AppKey> {
        let users = self.queues[leaf].leaf.users.values();
        users.flat_map(|&user| self.users[user].applications.iter().copied())
    }
}
