//! One scheduling engine for Hadoop's Capacity, Fair and FIFO configurations.
//!
//! A [`Scheduler`] keeps the state: nodes, queues, applications, requests and containers. Its
//! owner reports what changed, calls [`Scheduler::schedule`], and carries out the [`Decision`]s.
//! It reads no clock and does no I/O, so the same calls always give the same decisions.
//!
//! Each module uses only those above it in this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `work` | The count of visits, which bounds a round |
//! | `collections`, `calculator`, `wait` | Data structures; Hadoop's resource calculators; a reason for waiting |
//! | `orderings` | Who goes first under Hadoop's orderings; one file each |
//! | `placement_rules` | Which queue Hadoop's rules give an application |
//! | `state` | The records, every change to them, and the commit of a plan |
//! | `limits` | What a queue or user may have, and which limit binds |
//! | `access`, `validation` | Whether a user may do something, and whether what was sent is valid |
//! | `queues` | Which queues there are, and which one a submission goes to |
//! | `admission` | When an attempt passes the limits on applications and on ApplicationMasters (AMs) |
//! | `policies` | MRYARN, QKnober and FLEX, and the ledgers and shares that they go by |
//! | `index` | Everybody who waits, in order |
//! | `node_choice` | Which node a container goes to: a filter and a score |
//! | `allocator` | The loop that takes the next request, plans its container and commits that |
//! | `preemption` | Whose containers make way for a starved request |
//! | `explain` | Reports, the reasons for waiting, and the audit |
//! | `scheduler` | The public methods, which own the parts and pass between them |
//!
//! Calls that name an unknown application, container or node do nothing.

mod access;
mod admission;
mod allocator;
mod calculator;
mod collections;
mod explain;
mod index;
mod invariants;
mod limits;
mod node_choice;
mod orderings;
mod placement_rules;
mod policies;
mod preemption;
mod queues;
mod scheduler;
mod state;
mod validation;
mod wait;
mod work;

pub use explain::{
    Activity, ApplicationUsage, Blacklists, ClusterUsage, Demand, LabelReport, NodeUsage,
    PartitionUsage, QueueReport, UserReport,
};
pub use policies::{
    FlexDecision, LedgerLine, PolicyReport, PolicyState, Prediction, QueuePolicy, Trial,
    TrialResult,
};
pub use scheduler::{ResizeError, Scheduler};
use spinnery_records::{ContainerGrant, ContainerId};
pub use state::{ApplicationCounts, LaunchStage, Localities, QueueCounts, QueueStatus};
pub use validation::{Accepted, AskError, Rejection, Submission};
pub use wait::{WaitKind, WaitReason};
pub use work::work_done;

/// What the scheduler's owner is to do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Grant(ContainerGrant),
    /// A container has the size that was asked for with [`Scheduler::resize`].
    Resized(ContainerGrant),
    /// Tell the container's AM that it will be preempted.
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
