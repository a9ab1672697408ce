//! Requests, which are what an application still waits for, and the reservations for them.

use spinnery_records::{RequestKey, Resources, Timestamp};

use super::{
    AppKey, Arrivals, ContainerKey, NodeKey, NodeScope, PartitionKey, RequestedLocations,
    RoomVersion, Shape,
};
use crate::collections::key;

key! {
    /// The key of a [`Request`].
    RequestSlot
}

key! {
    /// The key of a [`Reservation`].
    ReservationKey
}

/// An application's outstanding demand for one or more containers of one size.
pub(crate) struct Request {
    pub application: AppKey,
    pub scheduler_key: SchedulerRequestKey,
    pub partition: PartitionKey,
    pub size: Resources,
    /// The part of `size` that the calculator counts, together with the blacklist.
    pub shape: Shape,
    pub count: u32,
    pub arrivals: Arrivals,
    pub locations: RequestedLocations,
    pub searched: Searched,
    /// Its reservations, of which there are never more than `count`.
    pub reservations: Vec<ReservationKey>,
    /// When the request first passed over a node to wait for a closer one.
    pub waiting_since: Option<Timestamp>,
    /// The scopes that have room for its shape, but not on a node that it accepts. It stays out of
    /// their indexes until one of its hosts or racks gains room, or until `wake_at`.
    pub asleep_in: Vec<NodeScope>,
    pub wake_at: Option<Timestamp>,
    /// Whether it is in [`Stale::requests`](super::Stale::requests).
    pub(super) is_stale: bool,
}

/// The nodes that earlier searches for a request have ruled out. For each
/// [`Locality`](super::Locality), no node with that version or an earlier one will do.
#[derive(Default)]
pub(crate) struct Searched {
    pub to_grant: [RoomVersion; 3],
    pub to_reserve: [RoomVersion; 3],
}

/// The identity of a request within its application, like Hadoop's class of this name. Requests are
/// served in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SchedulerRequestKey {
    /// The increase of a running container's size.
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
