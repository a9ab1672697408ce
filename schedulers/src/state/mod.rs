//! The scheduler's state: nodes, queues, users, applications, requests, reservations and
//! containers.
//!
//! Anybody may read the [`Records`], but only the methods of [`State`] in `changes` can write to
//! them. Those keep every total right, and note what follows from a change: what the index has to
//! update in [`Stale`], and other work in the [`PendingWork`]. So no caller has to remember either.

mod account;
mod application;
mod asking_users_usage;
mod available_nodes;
mod blacklist;
mod changes;
mod cluster;
mod container;
mod counts;
mod evictions;
mod fit_counts;
mod invariants;
mod largest_ask;
mod locations;
mod lookup;
mod lower_tier_room;
mod node;
mod partitions;
mod pending_work;
mod queue;
mod request;
mod shape_actions;
mod shapes;
mod sleeping_requests;
mod stale;
mod tiers;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use account::Account;
pub(crate) use application::{
    AdmissionState, AppKey, Application, ApplicationMaster, Attempt, User, UserKey,
};
pub(crate) use asking_users_usage::{AskingUsersUsage, UsersTotal};
pub(crate) use available_nodes::RoomKind;
pub(crate) use blacklist::Blacklist;
pub(crate) use changes::{Action, ClassChange, Conflict, PlacementPlan};
pub(crate) use cluster::Cluster;
pub use container::LaunchStage;
pub(crate) use container::{Container, ContainerKey, NodeContainer};
pub use counts::{ApplicationCounts, Localities, QueueCounts};
pub(crate) use counts::{Arrivals, MetricsState};
pub(crate) use evictions::{EVICTIONS_BEFORE_BACKOFF, Evictions};
pub(crate) use locations::{Locality, RequestedLocations};
pub(crate) use lower_tier_room::LowerTierRoom;
pub(crate) use node::{Node, NodeKey, NodeLoad, RoomVersion};
pub(crate) use partitions::{NodeScope, Partition, PartitionKey, Partitions};
pub(crate) use pending_work::{PendingWork, Timer};
pub use queue::QueueStatus;
pub(crate) use queue::{Child, Limits, Queue, QueueKey, QueueTree, TenantKey, TenantOfTier};
pub(crate) use request::{Request, RequestSlot, Reservation, ReservationKey, SchedulerRequestKey};
use rustc_hash::FxHashMap;
pub(crate) use shape_actions::{ActionSet, ShapeAction};
pub(crate) use shapes::{Exclusions, NodeFilter, Shape, Shapes};
pub(crate) use sleeping_requests::{SleepOrder, SleepingRequests};
use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ApplicationId, Latencies, ResourceTypes, Timestamp};
pub(crate) use stale::{ClosedRequest, Stale};
pub(crate) use tiers::{ByTier, ContainerTier};

use crate::collections::Arena;

/// The scheduler's records, together with the work that their latest changes call for.
pub(crate) struct State {
    records: Records,
    stale: ByTier<Stale>,
    pub pending_work: PendingWork,
}

/// The records of all nodes, queues, users, applications, requests, reservations and containers.
pub(crate) struct Records {
    pub plan: Arc<QueuePlan>,
    pub types: ResourceTypes,
    /// The time of the latest call of `schedule`.
    pub now: Timestamp,
    pub cluster: Cluster,
    pub queues: QueueTree,
    pub users: Arena<UserKey, User>,
    pub applications: Arena<AppKey, Application>,
    pub requests: Arena<RequestSlot, Request>,
    pub request_counts: ByTier<usize>,
    pub reservations: Arena<ReservationKey, Reservation>,
    pub containers: Arena<ContainerKey, Container>,
    pub shapes: Shapes,
    pub grant_waits: Latencies,
    /// Whether any queue is ordered by MRYARN, QKnober or FLEX, as of [`State::detect_policies`].
    pub has_policies: bool,
    /// Whether any application has ever used the lower tier. Until then its room and its limits are
    /// not kept up to date.
    pub uses_lower_tier: bool,
    /// A counter that numbers queues, applications and reservations in the order of their creation.
    pub last_creation_order: u64,
    by_id: FxHashMap<ApplicationId, AppKey>,
    sleeping_requests: ByTier<SleepingRequests>,
    /// See [`State::note_time`].
    noted_time: Timestamp,
    /// Whether no container may be larger than the largest node.
    nodes_limit_allocations: bool,
}

impl State {
    /// A state without nodes, whose only queue is the root.
    pub fn new(plan: Arc<QueuePlan>, types: ResourceTypes) -> Self {
        let records = Records {
            cluster: Cluster::new(plan.calculator, plan.allocation.minimum),
            queues: QueueTree::new(&plan.root),
            plan,
            types,
            now: Timestamp::default(),
            users: Arena::default(),
            applications: Arena::default(),
            requests: Arena::default(),
            request_counts: ByTier::default(),
            reservations: Arena::default(),
            containers: Arena::default(),
            shapes: Shapes::default(),
            grant_waits: Latencies::default(),
            has_policies: false,
            uses_lower_tier: false,
            last_creation_order: 0,
            by_id: FxHashMap::default(),
            sleeping_requests: ByTier::default(),
            noted_time: Timestamp::default(),
            nodes_limit_allocations: false,
        };
        State { records, stale: ByTier::default(), pending_work: PendingWork::default() }
    }
}

/// There is no `DerefMut`, which is what makes the records read-only outside this module.
impl Deref for State {
    type Target = Records;

    fn deref(&self) -> &Records {
        &self.records
    }
}
