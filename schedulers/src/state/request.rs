//! What an application still waits for, and the room kept for it.

use spinnery_records::{RequestKey, Resources, Timestamp};

use super::{
    AppKey, Arrivals, ContainerKey, NodeKey, NodeScope, PartitionKey, RequestedLocations,
    RoomVersion, Shape,
};
use crate::collections::key;

key!(RequestSlot);
key!(ReservationKey);

/// One or more containers of one size.
pub(crate) struct Request {
    pub application: AppKey,
    pub scheduler_key: SchedulerRequestKey,
    pub partition: PartitionKey,
    pub size: Resources,
    /// Stands for the part of `size` that the calculator counts, and for the blacklist.
    pub shape: Shape,
    pub count: u32,
    pub arrivals: Arrivals,
    pub locations: RequestedLocations,
    pub searched: Searched,
    /// Never more than `count`.
    pub reservations: Vec<ReservationKey>,
    /// When the request first passed over a node to wait for a closer one.
    pub waiting_since: Option<Timestamp>,
    /// The lanes that have room for its shape, but not where it may go. It stays out of them until
    /// one of its places gains room, or until `wake_at`.
    pub asleep_in: Vec<NodeScope>,
    pub wake_at: Option<Timestamp>,
    /// Whether it is in [`Stale::requests`](super::Stale::requests).
    pub(super) is_stale: bool,
}

/// What searches have ruled out. For each [`Locality`](super::Locality), no node that last gained
/// room by then will do.
#[derive(Default)]
pub(crate) struct Searched {
    pub to_grant: [RoomVersion; 3],
    pub to_reserve: [RoomVersion; 3],
}

/// Names a request within its application, in the order in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SchedulerRequestKey {
    /// What a running container is to grow by.
    Growth(ContainerKey),
    Containers(RequestKey),
}

/// A node held for one container of a request that does not fit yet.
pub(crate) struct Reservation {
    pub request: RequestSlot,
    pub node: NodeKey,
    pub creation_order: u64,
    /// Whether containers are being preempted for it. If not, it only waits for room.
    pub evicts: bool,
}

impl Request {
    /// Whether every node that passes its shape's filter will do equally well.
    pub fn is_unconstrained(&self) -> bool {
        self.locations.anywhere && self.locations.len() == 0
    }

    pub fn unreserved(&self) -> u32 {
        self.count.saturating_sub(self.reservations.len() as u32)
    }
}
