//! One scheduling engine for Hadoop's Capacity, Fair and FIFO configurations.
//!
//! A [`Scheduler`] keeps the state: nodes, queues, applications, requests and containers. Its
//! owner, the ResourceManager's core, reports what changed, calls [`Scheduler::schedule`], and
//! carries out the [`Decision`]s. The scheduler reads no clock and does no I/O, so the same calls
//! always give the same decisions. Calls that name an unknown application, container or node do
//! nothing.
//!
//! # Modules
//!
//! Each module uses only those above it in this table.
//!
//! | Module | Its job |
//! |---|---|
//! | `work` | The count of visits, which bounds the length of one call |
//! | `invariants` | The comparisons that each part's `check_invariants` uses |
//! | `collections`, `calculator`, `wait` | Data structures; Hadoop's resource calculators; a reason for waiting |
//! | `orderings` | Hadoop's orderings, one file each |
//! | `placement_rules` | Which queue Hadoop's rules give an application |
//! | `state` | The records, every change to them, and the commit of a placement |
//! | `limits` | What a queue or user may have, and which limit binds |
//! | `access`, `validation` | Whether a user may do something, and whether what was sent is valid |
//! | `queues` | Which queues there are, and which one a submission goes to |
//! | `admission` | When an attempt passes the limits on applications and on ApplicationMasters (AMs) |
//! | `policies` | MRYARN, QKnober and FLEX, and the ledgers and shares that they use |
//! | `index` | The waiting queues, users, applications and requests, in order |
//! | `node_choice` | Which node a container goes to: a filter and a score |
//! | `allocator` | The loop that takes the next request, plans its container and commits that |
//! | `preemption` | Which containers are warned and killed, for a starved request or an overcommitted node |
//! | `explain` | Reports, and the reasons for waiting |
//! | `scheduler` | The public methods, and the order in which `schedule` runs the parts |
//!
//! # Terms
//!
//! | Term | Meaning |
//! |---|---|
//! | ask | One `ResourceRequest` from an AM: a count for a host, a rack or `*` |
//! | request | All of an application's asks with one priority and allocation id |
//! | grant | A container that has been allocated |
//! | room | Free resources, on a node or under a limit |
//! | stranded | Free on a node, but in excess of what containers would use beside its other free resources |
//! | held | Used or reserved |
//! | asking | Active, and with a request outstanding |
//! | shape | A container's size, together with its application's blacklist |
//! | partition | The nodes that have one label, or that have none |
//! | tier | Guaranteed or lower. Each has its own twin of every partition, and its own `index`, `allocator`, `policies` and `preemption` |
//! | slack | How much a node allows to be allocated beyond its capacity, in the lower tier |
//! | promotion, demotion | A running container's move to the guaranteed tier, or out of it |
//! | scope | The nodes that a request competes for: its partition, or all that it may borrow |
//! | open node | A node without a reservation |
//! | open scope | A scope in which something may still be placed. A closed one is skipped until a change |
//! | capped, stalled | Skipped because of a user limit, or a queue's maximum, until that limit or the usage changes |
//! | sleeping request | One that is skipped until a node that it names has room, or its locality delay ends |
//! | review | A periodic recomputation, such as that of the policies' shares |
//! | queue plan | The parsed configuration of the queue tree, a `QueuePlan` |
//! | ordering | A queue's rule for which child is served first |
//! | policy | MRYARN, QKnober or FLEX: the orderings that Hadoop does not have |
//! | automatic queue | An auto-created queue |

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
    Activity, ApplicationUsage, Blacklists, ClusterUsage, Demand, LabelReport, LowerTierUsage,
    NodeUsage, PartitionUsage, QueueReport, UserReport,
};
pub use policies::{
    FlexDecision, LedgerLine, PolicyReport, PolicyState, Prediction, QueuePolicy, Trial,
    TrialResult,
};
pub use scheduler::{ResizeError, Scheduler};
use spinnery_records::{ContainerClass, ContainerGrant, ContainerId};
pub use state::{ApplicationCounts, LaunchStage, Localities, QueueCounts, QueueStatus};
pub use validation::{Accepted, AskError, Rejection, Submission};
pub use wait::{WaitKind, WaitReason};
pub use work::work_done;

/// One thing that the scheduler's owner has to carry out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Grant(ContainerGrant),
    /// A container has the size that was asked for with [`Scheduler::resize`].
    Resized(ContainerGrant),
    /// A container has been promoted or demoted in place. If its ApplicationMaster (AM) has asked
    /// for that, its version is a new one. Otherwise the AM need not be told.
    ClassChanged {
        grant: ContainerGrant,
        was: ContainerClass,
    },
    /// A container is going to be preempted, and its AM is to be warned. It comes once, however
    /// many reasons there are.
    Warn(ContainerId),
    /// The last reason to preempt a warned container has gone.
    Withdraw(ContainerId),
    /// A container is to be ended as preempted, and released.
    Kill(ContainerId),
    /// A message for the administrator's log.
    Notice(String),
}

/// Why a submission or an administrator's change was refused, in Hadoop's words if it has any.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);
