//! A queue tree and its limits as plain data: what the Capacity and Fair schedulers' files say,
//! and all that the one scheduling engine reads.
//!
//! Every value is final. Defaults and inheritance from parents are resolved before a plan is built,
//! also for the templates of auto-created queues. Only a queue's tier is looked up by its path.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use spinnery_records::{MAX_RESOURCE_TYPES, Priority, Resources, Tier};

use super::{Flex, Mryarn, NodeChoiceRule, Placement, Qknober, QueueAcls};

/// The partition of the nodes that have no label.
pub const DEFAULT_PARTITION: &str = "";

/// The scheduler's whole configuration: the queue tree and the cluster-wide limits.
#[derive(Clone, Debug, PartialEq)]
pub struct QueuePlan {
    pub kind: SchedulerKind,
    pub root: QueueSpec,
    /// How resources are compared. Fair's queues compare them by their [`Ordering`] instead.
    pub calculator: Calculator,
    /// Whether Capacity keeps `legacy-queue-mode`, in which siblings share one kind of [`Amount`].
    pub legacy_queue_mode: bool,
    pub allocation: AllocationSizes,
    /// Whether requests and nodes may have labels at all.
    pub labels_enabled: bool,
    /// Higher application priorities are lowered to this one.
    pub maximum_priority: Priority,
    /// Capacity's `maximum-applications`: the cluster's limit, which queues divide.
    pub maximum_applications: u32,
    /// How many applications each user may run at once, in all queues together.
    pub running_per_user: PerUser<Option<u32>>,
    pub locality: LocalityDelay,
    pub node_choice: NodeChoiceRule,
    /// The NodeManagers' heartbeat interval, which converts Hadoop's counts of missed scheduling
    /// opportunities into time.
    pub heartbeat_interval: Duration,
    pub reservations: Reservations,
    /// `None` if preemption is off.
    pub preemption: Option<Preemption>,
    /// The tiers that are set, by full path. They are not part of a [`QueueSpec`], because they
    /// may name queues that are yet to be auto-created. [`QueuePlan::tier_of`] inherits them.
    pub tiers: BTreeMap<String, Tier>,
    /// How long a node's evictions of an application's containers are remembered after the last.
    pub eviction_backoff: Duration,
    /// `yarn.acl.enable`. Without it no queue's [`QueueAcls`] count.
    pub acls_enabled: bool,
    pub placement: Placement,
    /// The leaves that get settings of their own when they are auto-created, by full path.
    pub presets: BTreeMap<String, QueueSpec>,
    /// The paths of queues that are no longer declared but whose `state` is still set, to
    /// `STOPPED`. Hadoop lets a single refresh stop and remove those.
    pub retired: BTreeSet<String>,
    /// A file whose change reloads the queues. It need not exist yet.
    pub watched_file: Option<PathBuf>,
}

/// Which of Hadoop's schedulers the plan comes from. It decides the arithmetic of shares, and the
/// keys and sentences in messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SchedulerKind {
    Capacity,
    Fair,
    Fifo,
}

/// Capacity's resource calculator, which decides how amounts of resources are compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Calculator {
    /// `DefaultResourceCalculator`
    #[default]
    MemoryOnly,
    /// `DominantResourceCalculator`
    Dominant,
}

/// The allowed container sizes. A request is raised to `minimum` and rounded up to a multiple of
/// `step`, and is refused if it is above `maximum`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocationSizes {
    pub minimum: Resources,
    pub step: Resources,
    pub maximum: Resources,
}

/// A setting with exceptions for named users.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerUser<T> {
    pub default: T,
    pub named: BTreeMap<String, T>,
}

/// Delay scheduling: how long a request waits for the hosts and racks that it names. An offer is
/// what Hadoop calls a scheduling opportunity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LocalityDelay {
    Off,
    /// Capacity's `node-locality-delay` and `rack-locality-additional-delay`; `None` is -1.
    Offers {
        node: Option<u32>,
        additional_rack: Option<u32>,
    },
    /// Fair's `locality.threshold.node` and `.rack`, as fractions of the number of nodes.
    Fractions {
        node: f32,
        rack: f32,
    },
    /// Fair's `locality-delay-node-ms` and `-rack-ms`, under continuous scheduling.
    Times {
        node: Duration,
        rack: Duration,
    },
}

/// When a request that does not fit may reserve a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservations {
    /// Whether a request that has reserved a node may take room on another instead.
    pub keep_looking: bool,
    /// A request reserves a node only if it is at least this large.
    pub smallest_request: Resources,
    /// The fraction of the nodes that one application may reserve, rounded up.
    pub node_fraction: f32,
}

/// The cluster-wide settings of preemption, for both schedulers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preemption {
    /// The time between two rounds.
    pub interval: Duration,
    /// The time from warning an ApplicationMaster (AM) to killing its container.
    pub wait_before_kill: Duration,
    /// Nothing is preempted until this fraction of the cluster is in use. Capacity has 0.
    pub utilization_threshold: f32,
    /// Queues within this fraction above their guarantee are spared. Fair has 0.
    pub ignored_over_capacity: f32,
    /// The fraction of the cluster that one round may take. Fair has 1.
    pub total_per_round: f32,
    /// The fraction of an excess that one round takes. Fair has 1.
    pub natural_termination_factor: f32,
    /// Capacity's `observe_only`: nobody is warned and nothing killed.
    pub observe_only: bool,
    /// Capacity's `intra-queue-preemption`.
    pub within_queues: Option<IntraQueuePreemption>,
}

/// The settings of preemption between the applications of one Capacity queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IntraQueuePreemption {
    /// A queue that uses less than this fraction of its guarantee is left alone.
    pub minimum_threshold: f32,
    /// The fraction of a queue's guarantee that one round may take.
    pub max_allowable_limit: f32,
    /// `priority_first`, rather than `userlimit_first`.
    pub priority_first: bool,
}

/// The configuration of one queue and, through `children`, of its subtree.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueSpec {
    /// The last part of the queue's path.
    pub name: String,
    pub children: Vec<QueueSpec>,
    /// Set on every queue that auto-creates children, which under Fair is every parent.
    pub templates: Option<Box<Templates>>,
    pub state: QueueState,
    pub ordering: Ordering,
    /// The queue's rank among its siblings under [`Ordering::PriorityUtilization`].
    pub priority: Priority,
    /// The queue's share for each node label. It gets nothing in a partition that has no entry. The
    /// shares are boxed because a `BTreeMap` of one entry allocates room for eleven.
    pub shares: BTreeMap<String, Box<Share>>,
    pub accessible_labels: AccessibleLabels,
    /// The label of requests that name none.
    pub default_label: Option<String>,
    /// `None` where users are not limited, as under Fair.
    pub user_limits: Option<UserLimits>,
    /// The fraction of the queue that AMs may hold, unless a [`Share`] has its own.
    pub am_fraction: Option<f32>,
    /// Submissions beyond this are refused. Without it, a Capacity queue takes its part of
    /// [`QueuePlan::maximum_applications`].
    pub maximum_applications: Option<u32>,
    /// `max-parallel-apps` or `maxRunningApps`. Applications beyond it wait.
    pub maximum_running: Option<u32>,
    /// The largest container, where it is below the cluster's.
    pub maximum_allocation: Option<Resources>,
    /// The priority of applications that ask for none.
    pub default_priority: Priority,
    pub lifetimes: Lifetimes,
    pub preemption: QueuePreemption,
    pub acls: QueueAcls,
}

/// A queue's guarantee and limits in one node partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    /// Capacity's `capacity`, with percentages of the parent's; or Fair's `weight`.
    pub capacity: Amounts,
    /// Fair's `minResources`, with percentages of the cluster.
    pub minimum: Amounts,
    /// Percentages are of the parent's maximum under Capacity, and of the cluster under Fair.
    pub maximum: Amounts,
    /// A label's own `maximum-am-resource-percent`.
    pub am_fraction: Option<f32>,
}

/// One [`Amount`] per resource type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Amounts(pub [Amount; MAX_RESOURCE_TYPES]);

/// A queue's part of one resource type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// A percentage from 0 to 100.
    Percent(f32),
    Weight(f32),
    Absolute(u64),
}

/// Whether a queue accepts new applications.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueState {
    #[default]
    Running,
    Stopped,
}

/// The policy that decides which child queue, or which of a leaf's applications, is served first.
/// In a leaf, `Mryarn`, `Qknober` and `Flex` order users, and an `ApplicationOrder` orders each
/// user's applications.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ordering {
    /// The least use of its guarantee.
    Utilization,
    /// Those below their guarantee, then queue priority, then [`Ordering::Utilization`].
    PriorityUtilization,
    /// Application priority, then age.
    Fifo,
    /// The least memory for its weight.
    Fair { size_based_weight: bool },
    /// The least dominant share for its weight.
    Drf { size_based_weight: bool },
    /// The one that has received least over time, compared with its static share.
    Mryarn(Mryarn),
    /// A guaranteed part of each one's DRF share, and then whichever fits the node best.
    Qknober(Qknober),
    /// Whichever of several orderings is predicted to serve a goal best.
    Flex(Flex),
}

/// The node labels that a queue may use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AccessibleLabels {
    Any,
    /// These, and the default partition, which is open to all.
    Only(BTreeSet<String>),
}

/// How much of a Capacity leaf one user may hold.
#[derive(Clone, Debug, PartialEq)]
pub struct UserLimits {
    /// `minimum-user-limit-percent`, from 0 to 100.
    pub minimum_percent: f32,
    /// `user-limit-factor`; `None` is -1.
    pub factor: Option<f32>,
    /// The weights that scale users' limits. Users who are not named have the weight 1.
    pub weights: BTreeMap<String, f32>,
}

/// How long a queue's applications may run before they are killed. `None` means no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lifetimes {
    /// The lifetime of applications that ask for none.
    pub default: Option<Duration>,
    pub maximum: Option<Duration>,
}

/// One queue's preemption settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueuePreemption {
    /// False if `disable_preemption` is true, or `allowPreemptionFrom` is false.
    pub preemptable: bool,
    /// False under `intra-queue-preemption.disable_preemption`.
    pub preemptable_within: bool,
    /// Fair: how long the queue may stay below its minimum before it preempts. `None` means
    /// forever.
    pub minimum_share_timeout: Option<Duration>,
    /// Fair: how long an application may stay below `fair_share_threshold` of its share.
    pub fair_share_timeout: Option<Duration>,
    pub fair_share_threshold: f32,
}

/// The settings of the queues that a parent auto-creates. The templates' names are not used.
#[derive(Clone, Debug, PartialEq)]
pub struct Templates {
    pub style: CreationStyle,
    pub leaf: QueueSpec,
    /// For the queues between this parent and a new leaf; `None` allows children only. If it has
    /// no templates of its own, these apply beneath it too.
    pub parent: Option<QueueSpec>,
    /// How many levels beneath this parent a new leaf may be.
    pub maximum_depth: u32,
    /// How many children the parent may have.
    pub maximum_queues: u32,
    /// An auto-created queue is removed when it has been empty for this long.
    pub expiry: Option<Duration>,
}

/// Which of Hadoop's two mechanisms auto-creates a parent's children.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CreationStyle {
    /// `auto-create-child-queue`: leaves get the template's capacity while the parent has any
    /// left, and after that nothing, or a refusal.
    Managed { refuse_when_full: bool },
    /// `auto-queue-creation-v2`, and Fair's undeclared queues.
    Flexible,
}

impl QueueSpec {
    /// Whether the queue has children or can auto-create them.
    pub fn is_parent(&self) -> bool {
        !self.children.is_empty() || self.templates.is_some()
    }

    /// How the queue auto-creates children, if it does.
    pub fn creation_style(&self) -> Option<CreationStyle> {
        self.templates.as_ref().map(|templates| templates.style)
    }

    /// Whether this is a parent under `auto-create-child-queue`.
    pub fn is_managed(&self) -> bool {
        matches!(self.creation_style(), Some(CreationStyle::Managed { .. }))
    }

    /// The queue's share in the partition with this label, or an empty share.
    pub fn share(&self, label: &str) -> Share {
        self.shares.get(label).map_or_else(Share::default, |share| **share)
    }

    /// The queue's share for this label, which is added if it is missing.
    pub fn share_mut(&mut self, label: &str) -> &mut Share {
        self.shares.entry(label.to_owned()).or_default()
    }
}

impl Amount {
    pub fn as_weight(self) -> Option<f32> {
        match self {
            Amount::Weight(weight) => Some(weight),
            _ => None,
        }
    }
}

impl Amounts {
    /// The same percentage of every resource type.
    pub fn percent(percent: f32) -> Self {
        Amounts([Amount::Percent(percent); MAX_RESOURCE_TYPES])
    }

    /// The same weight for every resource type.
    pub fn weight(weight: f32) -> Self {
        Amounts([Amount::Weight(weight); MAX_RESOURCE_TYPES])
    }

    pub fn absolute(resources: Resources) -> Self {
        Amounts(resources.amounts().map(Amount::Absolute))
    }

    /// The amount of memory, which stands for all where Hadoop shows a single figure.
    pub fn memory(&self) -> Amount {
        self.0[Resources::MEMORY]
    }

    /// The absolute amounts, with 0 for the others.
    pub fn absolute_part(&self) -> Resources {
        let mut resources = Resources::ZERO;
        for (index, amount) in self.0.into_iter().enumerate() {
            if let Amount::Absolute(amount) = amount {
                resources[index] = amount;
            }
        }
        resources
    }

    /// The percentage, if it is the same one for every resource.
    pub fn as_percent(&self) -> Option<f32> {
        match self.memory() {
            Amount::Percent(percent) if *self == Amounts::percent(percent) => Some(percent),
            _ => None,
        }
    }
}

impl AccessibleLabels {
    /// Whether a queue with these labels may use the partition `label`.
    pub fn allows(&self, label: &str) -> bool {
        match self {
            AccessibleLabels::Any => true,
            AccessibleLabels::Only(labels) => label == DEFAULT_PARTITION || labels.contains(label),
        }
    }
}

impl<T> PerUser<T> {
    /// The setting that applies to this user.
    pub fn of(&self, user: &str) -> &T {
        self.named.get(user).unwrap_or(&self.default)
    }
}
