//! Requests, which are what an application still waits for, and the reservations for them.

use spinnery_records::{ContainerClass, ExecutionType, Priority, RequestKey, Resources, Timestamp};

use super::{
    AppKey, Arrivals, ContainerKey, ContainerTier, NodeKey, NodeScope, PartitionKey,
    RequestedLocations, RoomVersion, Shape,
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

/// An application's outstanding demand for one or more containers of one size, in one tier. An
/// overflow application has the same request in both tiers, and a grant in either counts for both.
pub(crate) struct Request {
    pub application: AppKey,
    pub scheduler_key: SchedulerRequestKey,
    pub partition: PartitionKey,
    pub size: Resources,
    /// The part of `size` that the calculator counts, together with the nodes that it excludes.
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

/// The identity of a request within its application and its tier, like Hadoop's class of this
/// name. Requests are served in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SchedulerRequestKey {
    /// Guaranteed room for a best-effort container whose application is entitled to that. Nobody
    /// has asked for it, and the container runs meanwhile.
    AutomaticPromotion(ContainerKey),
    /// The increase of a running container's size.
    Growth(ContainerKey),
    /// Guaranteed room for an opportunistic container, which its ApplicationMaster has asked for.
    Promotion(ContainerKey),
    Containers(RequestKey, ExecutionType),
}

impl SchedulerRequestKey {
    /// The least key of a request for new containers.
    pub const FIRST_FOR_NEW_CONTAINERS: SchedulerRequestKey = SchedulerRequestKey::Containers(
        RequestKey { priority: Priority(i32::MIN), request_id: i64::MIN },
        ExecutionType::Guaranteed,
    );

    /// The running container that the request is for, and whose node is the only one that will do.
    pub fn container(self) -> Option<ContainerKey> {
        match self {
            SchedulerRequestKey::AutomaticPromotion(container)
            | SchedulerRequestKey::Growth(container)
            | SchedulerRequestKey::Promotion(container) => Some(container),
            SchedulerRequestKey::Containers(..) => None,
        }
    }

    pub fn is_for_new_containers(self) -> bool {
        self.container().is_none()
    }

    /// The class of the new containers that the request gets in a tier.
    pub fn class_in(self, tier: ContainerTier) -> ContainerClass {
        match (tier, self) {
            (ContainerTier::Guaranteed, _) => ContainerClass::Guaranteed,
            (_, SchedulerRequestKey::Containers(_, ExecutionType::Opportunistic)) => {
                ContainerClass::Opportunistic
            }
            _ => ContainerClass::BestEffort,
        }
    }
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
    pub fn tier(&self) -> ContainerTier {
        self.partition.tier()
    }

    /// Whether every node that passes its shape's filter will do equally well.
    pub fn is_unconstrained(&self) -> bool {
        self.locations.anywhere && self.locations.len() == 0
    }

    /// The size of all the containers that it asks for.
    pub fn pending(&self) -> Resources {
        self.size.times(self.count.into())
    }

    pub fn unreserved(&self) -> u32 {
        self.count.saturating_sub(self.reservations.len() as u32)
    }
}
