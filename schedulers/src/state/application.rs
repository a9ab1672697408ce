//! The records of applications, their attempts, their ApplicationMasters (AMs) and their users.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smallvec::SmallVec;
use spinnery_records::{
    ApplicationId, Ask, AttemptId, ContainerId, ExecutionType, Location, Priority, RequestKey,
    Resources, Tier,
};

use super::{
    Account, Blacklist, ByTier, ContainerKey, ContainerTier, Evictions, Exclusions, MetricsState,
    PartitionKey, QueueKey, RequestSlot, SchedulerRequestKey, TenantKey,
};
use crate::collections::{Key, Table, key};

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
    /// The tier that its tags name, above which no queue can lift it.
    pub tagged_tier: Tier,
    /// The lower of `tagged_tier` and its queue's tier.
    pub tier: Tier,
    pub creation_order: u64,
    /// The label for asks that name none.
    pub default_label: Option<Arc<str>>,
    pub am: ApplicationMaster,
    pub admission_state: AdmissionState,
    pub metrics_state: MetricsState,
    /// The latest attempt, which may have ended.
    pub attempt: Attempt,
    pub accounts: Table<PartitionKey, Account>,
    /// The sum of its accounts in the guaranteed tier.
    pub total: Account,
    /// The partitions that it has ever had a request for.
    pub asked_partitions: SmallVec<[PartitionKey; 2]>,
    /// Its position in [`Stale::applications`](super::Stale::applications), while it is there.
    pub(super) stale_at: ByTier<Option<usize>>,
    pub containers: BTreeMap<ContainerId, ContainerKey>,
    pub requests: ByTier<BTreeMap<SchedulerRequestKey, RequestSlot>>,
    /// Asks for hosts and racks that came before the ask that says how many containers are wanted.
    pub early_asks: BTreeMap<(RequestKey, ExecutionType, Location), Ask>,
    /// How many hosts and racks `requests` name.
    pub named_locations: usize,
    pub reservations: ByTier<usize>,
    pub blacklist: Blacklist,
    pub am_blacklist: Blacklist,
    /// `None` until a node first evicts one of its containers.
    pub evictions: Option<Box<Evictions>>,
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
    pub asking: ByTier<u32>,
    pub accounts: Table<PartitionKey, Account>,
    pub ams: Table<PartitionKey, Resources>,
    pub tenants: Table<PartitionKey, Option<TenantKey>>,
}

impl Application {
    pub fn is_asking(&self, tier: ContainerTier) -> bool {
        self.admission_state == AdmissionState::Active && !self.requests[tier].is_empty()
    }

    /// Its requests of both tiers in the order of service, without automatic promotions, for which
    /// it does not wait.
    pub fn awaited_requests(&self) -> impl Iterator<Item = RequestSlot> + Clone {
        let first = SchedulerRequestKey::Growth(ContainerKey::from_index(0));
        self.requests
            .values()
            .flat_map(move |requests| requests.range(first..))
            .map(|(_, &slot)| slot)
    }

    /// The tiers in which it waits for new containers of this execution type.
    pub fn tiers_for(&self, execution_type: ExecutionType) -> &'static [ContainerTier] {
        ContainerTier::used_by(match execution_type {
            _ if self.am.is_awaited => Tier::Guaranteed,
            ExecutionType::Guaranteed => self.tier,
            ExecutionType::Opportunistic => Tier::BestEffort,
        })
    }

    /// Whether it has ever held or asked for anything in the lower tier.
    pub fn has_used_lower_tier(&self) -> bool {
        self.accounts.iter().any(|(partition, _)| partition.tier().is_lower())
    }

    /// The sum of its accounts in a tier. That of the lower tier is not stored, so that an
    /// application which never uses it pays nothing for it.
    pub fn total_in(&self, tier: ContainerTier) -> Cow<'_, Account> {
        if !tier.is_lower() {
            return Cow::Borrowed(&self.total);
        }
        let accounts = self.accounts.iter().filter(|(partition, _)| partition.tier() == tier);
        let mut accounts = accounts.map(|(_, account)| account).peekable();
        match (accounts.next(), accounts.peek()) {
            (Some(only), None) => Cow::Borrowed(only),
            (first, _) => Cow::Owned(first.into_iter().chain(accounts).sum()),
        }
    }

    /// The nodes that a request is kept off.
    pub fn exclusions_for(
        &self,
        scheduler_key: SchedulerRequestKey,
        tier: ContainerTier,
    ) -> Exclusions {
        if !scheduler_key.is_for_new_containers() {
            return Exclusions::default();
        }
        let blacklist = if self.am.is_awaited { &self.am_blacklist } else { &self.blacklist };
        let backed_off = match tier {
            ContainerTier::Guaranteed => None,
            ContainerTier::Lower => {
                self.evictions.as_ref().and_then(|evictions| evictions.backed_off())
            }
        };
        Exclusions {
            blacklist: blacklist.clone(),
            backed_off: backed_off.cloned(),
            needed_support: scheduler_key.class_in(tier).needed_support(),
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
            asking: ByTier::default(),
            accounts: Table::default(),
            ams: Table::default(),
            tenants: Table::default(),
        }
    }

    /// Whether Hadoop counts the user among those who divide a queue's limit on AMs.
    pub fn competes_for_ams(&self) -> bool {
        self.asking[ContainerTier::Guaranteed] > 0 || (self.runnable > 0 && self.active == 0)
    }

    /// The weight in millionths, whose sums do not drift.
    pub fn weight_in_millionths(&self) -> u64 {
        (f64::from(self.weight.min(1e6)) * 1e6).round() as u64
    }
}
