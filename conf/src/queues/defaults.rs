//! Plans and queues with Hadoop's defaults, for readers of files, tests and simulations.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use spinnery_records::{Priority, Resources};

use super::*;

impl QueuePlan {
    /// Hadoop's defaults for the Capacity Scheduler, with these queues beneath the root.
    pub fn capacity(queues: impl IntoIterator<Item = QueueSpec>) -> Self {
        let minimum = Resources::new(1024, 1);
        let mut maximum = Resources::UNLIMITED;
        maximum[Resources::MEMORY] = 8192;
        maximum[Resources::VCORES] = 4;
        QueuePlan {
            kind: SchedulerKind::Capacity,
            root: QueueSpec { acls: QueueAcls::OPEN, ..QueueSpec::percent("root", 100.0) }
                .with_children(queues),
            calculator: Calculator::MemoryOnly,
            legacy_queue_mode: true,
            allocation: AllocationSizes { minimum, step: minimum, maximum },
            labels_enabled: false,
            maximum_priority: Priority(0),
            maximum_applications: 10_000,
            running_per_user: PerUser::default(),
            locality: LocalityDelay::Offers { node: Some(40), additional_rack: None },
            node_choice: NodeChoiceRule::default(),
            heartbeat_interval: Duration::from_secs(1),
            reservations: Reservations {
                keep_looking: true,
                smallest_request: Resources::ZERO,
                node_fraction: 0.05,
            },
            preemption: None,
            tiers: BTreeMap::new(),
            eviction_backoff: tiers::DEFAULT_EVICTION_BACKOFF,
            presets: BTreeMap::new(),
            retired: BTreeSet::new(),
            watched_file: None,
            acls_enabled: false,
            placement: Placement::default(),
        }
    }

    /// Hadoop's defaults for the Fair Scheduler, with these queues beneath the root.
    pub fn fair(queues: impl IntoIterator<Item = QueueSpec>) -> Self {
        QueuePlan {
            kind: SchedulerKind::Fair,
            root: QueueSpec { acls: QueueAcls::OPEN, ..QueueSpec::fair("root", 1.0) }
                .with_children(queues),
            calculator: Calculator::Dominant,
            locality: LocalityDelay::Off,
            reservations: Reservations {
                keep_looking: true,
                smallest_request: Resources::new(2048, 2),
                node_fraction: 0.05,
            },
            ..QueuePlan::capacity([])
        }
    }

    /// `FifoScheduler`: the one queue `default`, with no limits.
    pub fn fifo() -> Self {
        let default = QueueSpec {
            user_limits: None,
            am_fraction: None,
            maximum_applications: Some(u32::MAX),
            ..QueueSpec::percent("default", 100.0)
        };
        let placement = Placement { rules: PlacementRules::AlwaysDefault, ..Placement::default() };
        QueuePlan { kind: SchedulerKind::Fifo, placement, ..QueuePlan::capacity([default]) }
    }
}

impl QueueSpec {
    /// A leaf with the Capacity Scheduler's defaults.
    pub fn new(name: &str, capacity: Amounts) -> Self {
        QueueSpec {
            name: name.to_owned(),
            children: Vec::new(),
            templates: None,
            state: QueueState::Running,
            ordering: Ordering::Fifo,
            priority: Priority(0),
            shares: [(DEFAULT_PARTITION.to_owned(), Share { capacity, ..Share::default() }.into())]
                .into(),
            accessible_labels: AccessibleLabels::Any,
            default_label: None,
            user_limits: Some(UserLimits::default()),
            am_fraction: Some(0.1),
            maximum_applications: None,
            maximum_running: None,
            maximum_allocation: None,
            default_priority: Priority(0),
            lifetimes: Lifetimes::default(),
            preemption: QueuePreemption::default(),
            acls: QueueAcls::default(),
        }
    }

    /// A Capacity leaf with a percentage of its parent.
    pub fn percent(name: &str, percent: f32) -> Self {
        QueueSpec::new(name, Amounts::percent(percent))
    }

    /// A leaf with the Fair Scheduler's defaults.
    pub fn fair(name: &str, weight: f32) -> Self {
        QueueSpec {
            ordering: Ordering::Fair { size_based_weight: false },
            user_limits: None,
            am_fraction: Some(0.5),
            ..QueueSpec::new(name, Amounts::weight(weight))
        }
    }

    /// Makes this a parent. An ordering that is only for leaves becomes the default for parents.
    pub fn with_children(mut self, children: impl IntoIterator<Item = QueueSpec>) -> Self {
        self.children = children.into_iter().collect();
        if self.ordering == Ordering::Fifo {
            self.ordering = Ordering::Utilization;
        }
        self
    }

    /// Sets the queue's maximum in the default partition.
    pub fn with_maximum(mut self, maximum: Amounts) -> Self {
        self.share_mut(DEFAULT_PARTITION).maximum = maximum;
        self
    }
}

impl Default for Share {
    fn default() -> Self {
        Share {
            capacity: Amounts::percent(0.0),
            minimum: Amounts::absolute(Resources::ZERO),
            maximum: Amounts::percent(100.0),
            am_fraction: None,
        }
    }
}

impl Default for UserLimits {
    fn default() -> Self {
        UserLimits { minimum_percent: 100.0, factor: Some(1.0), weights: BTreeMap::new() }
    }
}

impl Default for QueuePreemption {
    fn default() -> Self {
        QueuePreemption {
            preemptable: true,
            preemptable_within: true,
            minimum_share_timeout: None,
            fair_share_timeout: None,
            fair_share_threshold: 0.5,
        }
    }
}

impl Preemption {
    /// The defaults of Capacity's preemption monitor.
    pub const CAPACITY: Preemption = Preemption {
        interval: Duration::from_secs(3),
        wait_before_kill: Duration::from_secs(15),
        utilization_threshold: 0.0,
        ignored_over_capacity: 0.1,
        total_per_round: 0.1,
        natural_termination_factor: 0.2,
        observe_only: false,
        within_queues: None,
    };

    /// The defaults of the Fair Scheduler's preemption.
    pub const FAIR: Preemption = Preemption {
        interval: Duration::from_millis(500),
        utilization_threshold: 0.8,
        ignored_over_capacity: 0.0,
        total_per_round: 1.0,
        natural_termination_factor: 1.0,
        ..Preemption::CAPACITY
    };
}

impl Default for IntraQueuePreemption {
    fn default() -> Self {
        IntraQueuePreemption {
            minimum_threshold: 0.5,
            max_allowable_limit: 0.2,
            priority_first: false,
        }
    }
}
