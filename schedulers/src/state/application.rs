//! The records of applications, their attempts, their ApplicationMasters (AMs) and their users.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smallvec::SmallVec;
use spinnery_records::{
    ApplicationId, Ask, AttemptId, ContainerId, Location, Priority, RequestKey, Resources,
};

use super::{
    Account, Blacklist, ContainerKey, MetricsState, PartitionKey, QueueKey, RequestSlot,
    SchedulerRequestKey, TenantKey,
};
use crate::collections::{Table, key};

key! {
    /// The key of an [`Application`].
    AppKey
}

key! {
    /// The key of a [`User`].
    UserKey
}

/// An application that is in a queue, with all that it holds and asks for.
pub(crate) struct Application {
    pub id: ApplicationId,
    pub user: UserKey,
    pub queue: QueueKey,
    pub priority: Priority,
    pub creation_order: u64,
    /// The label for asks that name none.
    pub default_label: Option<Arc<str>>,
    pub am: ApplicationMaster,
    pub admission_state: AdmissionState,
    pub metrics_state: MetricsState,
    /// The latest attempt, which may have ended.
    pub attempt: Attempt,
    pub accounts: Table<PartitionKey, Account>,
    /// The sum of `accounts`.
    pub total: Account,
    /// The partitions that it has ever had a request for.
    pub asked_partitions: SmallVec<[PartitionKey; 2]>,
    /// Its position in [`Stale::applications`](super::Stale::applications), while it is there.
    pub(super) stale_at: Option<usize>,
    pub containers: BTreeMap<ContainerId, ContainerKey>,
    pub requests: BTreeMap<SchedulerRequestKey, RequestSlot>,
    /// Asks for hosts and racks that came before the ask that says how many containers are wanted.
    pub early_asks: BTreeMap<(RequestKey, Location), Ask>,
    /// How many hosts and racks `requests` name.
    pub named_locations: usize,
    pub reservations: usize,
    pub blacklist: Blacklist,
    pub am_blacklist: Blacklist,
}

/// An application's attempt, which numbers its containers.
pub(crate) struct Attempt {
    pub id: AttemptId,
    epoch: u32,
    last_sequence: u64,
}

/// The container that an application's AM needs.
pub(crate) struct ApplicationMaster {
    /// The asks for that container. There are none if the AM is unmanaged.
    pub asks: Vec<Ask>,
    /// What the application counts for against the limit on AMs.
    pub size: Resources,
    pub partition: PartitionKey,
    /// Whether the attempt's next container is the AM's.
    pub is_awaited: bool,
}

/// How far an attempt has come through admission. Only an active one is granted containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AdmissionState {
    NoAttempt,
    /// It waits for a limit on running applications.
    NonRunnable,
    /// It counts as running, and waits for a limit on AMs.
    Runnable,
    Active,
}

/// A user within one leaf queue.
pub(crate) struct User {
    pub name: Arc<str>,
    pub queue: QueueKey,
    pub weight: f32,
    pub applications: BTreeSet<AppKey>,
    /// How many of them are [`AdmissionState::Runnable`].
    pub runnable: u32,
    /// How many are [`AdmissionState::Active`].
    pub active: u32,
    /// How many are active and have requests. Hadoop calls a user with any an active user.
    pub asking: u32,
    pub accounts: Table<PartitionKey, Account>,
    pub ams: Table<PartitionKey, Resources>,
    pub tenants: Table<PartitionKey, Option<TenantKey>>,
}

impl Application {
    pub fn is_asking(&self) -> bool {
        self.admission_state == AdmissionState::Active && !self.requests.is_empty()
    }

    /// The blacklist that holds for a request.
    pub fn blacklist_for(&self, scheduler_key: SchedulerRequestKey) -> Blacklist {
        match scheduler_key {
            SchedulerRequestKey::Growth(_) => Blacklist::default(),
            SchedulerRequestKey::Containers(_) if self.am.is_awaited => self.am_blacklist.clone(),
            SchedulerRequestKey::Containers(_) => self.blacklist.clone(),
        }
    }
}

impl Attempt {
    pub fn new(id: AttemptId, epoch: u32) -> Self {
        Attempt { id, epoch, last_sequence: 0 }
    }

    pub fn next_container_id(&mut self) -> ContainerId {
        self.last_sequence += 1;
        self.id.container(self.epoch, self.last_sequence)
    }
}

impl User {
    pub fn new(name: Arc<str>, queue: QueueKey, weight: f32) -> Self {
        User {
            name,
            queue,
            weight,
            applications: BTreeSet::new(),
            runnable: 0,
            active: 0,
            asking: 0,
            accounts: Table::default(),
            ams: Table::default(),
            tenants: Table::default(),
        }
    }

    /// Whether Hadoop counts the user among those who divide a queue's limit on AMs.
    pub fn competes_for_ams(&self) -> bool {
        self.asking > 0 || (self.runnable > 0 && self.active == 0)
    }

    /// The weight in millionths, whose sums do not drift.
    pub fn fixed_weight(&self) -> u64 {
        (f64::from(self.weight.min(1e6)) * 1e6).round() as u64
    }
}
