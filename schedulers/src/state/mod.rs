//! The scheduler's state: nodes, queues, users, applications, requests, reservations and
//! containers.
//!
//! Anybody may read the [`Records`], but only the methods of [`State`] in `changes` can write to
//! them. Those keep every total right, and note what follows from a change: what the index has to
//! look at again in [`Stale`], and other work in the [`Agenda`]. So no caller has to remember
//! either.

mod account;
mod agenda;
mod application;
mod asking_use;
mod blacklist;
mod changes;
mod cluster;
mod container;
mod counts;
mod lookup;
mod partitions;
mod places;
mod queue;
mod request;
mod shapes;
mod sleepers;
mod stale;
mod supply;
mod tallies;
mod wants;

use std::ops::Deref;
use std::sync::Arc;

pub(crate) use account::Account;
pub(crate) use agenda::{Agenda, Timer};
pub(crate) use application::{
    AppKey, Application, ApplicationMaster, Attempt, Stage, User, UserKey,
};
pub(crate) use asking_use::{AskingUse, UsersTotal};
pub(crate) use blacklist::Blacklist;
pub(crate) use changes::{Action, Conflict, Plan};
pub(crate) use cluster::{Cluster, Gain, Node, NodeKey};
pub use container::LaunchStage;
pub(crate) use container::{Container, ContainerKey, NodeContainer};
pub use counts::{ApplicationCounts, Localities, QueueCounts};
pub(crate) use counts::{Arrivals, Phase};
pub(crate) use partitions::{Lane, Partition, PartitionKey, Partitions};
pub(crate) use places::{Locality, Places};
pub use queue::QueueStatus;
pub(crate) use queue::{Child, Limits, Queue, QueueKey, QueueTree, TenantKey};
pub(crate) use request::{Purpose, Request, RequestSlot, Reservation, ReservationKey};
use rustc_hash::FxHashMap;
pub(crate) use shapes::{NodeFilter, Shape, Shapes};
pub(crate) use sleepers::{Sleepers, Ticket};
use spinnery_conf::queues::QueuePlan;
use spinnery_records::{ApplicationId, Latencies, ResourceTypes, Timestamp};
pub(crate) use stale::{ClosedRequest, Stale};
pub(crate) use supply::Room;
pub(crate) use wants::{Want, Wants};

use crate::collections::Arena;

/// The records, and what their latest changes call for.
pub(crate) struct State {
    records: Records,
    stale: Stale,
    pub agenda: Agenda,
}

/// Who holds what, and who wants what.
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
    pub reservations: Arena<ReservationKey, Reservation>,
    pub containers: Arena<ContainerKey, Container>,
    pub shapes: Shapes,
    pub grant_waits: Latencies,
    /// Whether any queue was ordered by MRYARN, QKnober or FLEX when the policies last looked.
    pub has_policies: bool,
    /// Counts queues, applications and reservations, to tell which came first.
    pub last_seniority: u64,
    by_id: FxHashMap<ApplicationId, AppKey>,
    sleepers: Sleepers,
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
            reservations: Arena::default(),
            containers: Arena::default(),
            shapes: Shapes::default(),
            grant_waits: Latencies::default(),
            has_policies: false,
            last_seniority: 0,
            by_id: FxHashMap::default(),
            sleepers: Sleepers::default(),
            noted_time: Timestamp::default(),
            nodes_limit_allocations: false,
        };
        State { records, stale: Stale::default(), agenda: Agenda::default() }
    }
}

/// There is no `DerefMut`, which is what makes the records read-only outside this module.
impl Deref for State {
    type Target = Records;

    fn deref(&self) -> &Records {
        &self.records
    }
}
