//! The record of one node, with what each tier holds on it.

use std::sync::Arc;

use spinnery_records::{LowerTierSupport, NodeId, Resources, Timestamp};

use super::{
    ContainerKey, ContainerTier, NodeContainer, PartitionKey, RequestSlot, ReservationKey, Shape,
};
use crate::collections::key;

key! {
    /// The key of a [`Node`].
    NodeKey
}

/// A counter that goes up whenever any node gains room in a tier. Each node carries the value from
/// its latest gain, so a search that has failed up to some version need only try the nodes with a
/// later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RoomVersion(pub(super) u64);

/// One NodeManager, with its containers and reservations.
pub(crate) struct Node {
    pub id: NodeId,
    pub rack: Arc<str>,
    /// Its partition in the guaranteed tier.
    pub partition: PartitionKey,
    /// The configured capacity while the node drains, when its guaranteed capacity follows its use.
    pub capacity_before_draining: Option<Box<Resources>>,
    /// When the containers that exceed its capacity are killed. It is set only while there are any.
    pub overcommit_deadline: Option<Timestamp>,
    /// Its containers of both tiers.
    pub containers: Vec<NodeContainer>,
    /// The requests for the automatic promotion of its containers, each with its shape.
    pub(super) promotions: Vec<(RequestSlot, Shape)>,
    pub guaranteed: NodeLoad,
    /// Whether `lower.capacity` and `unallocated` have yet to follow a change. See
    /// [`State::update_lower_tier_room`](super::State::update_lower_tier_room).
    pub(super) is_lower_tier_stale: bool,
    pub lower_tier_support: LowerTierSupport,
    pub lower: NodeLoad,
    /// The part of `lower.capacity` that is within the node's own capacity.
    pub(super) unallocated: Resources,
    /// How much the node has last said may be allocated beyond its capacity.
    pub(super) reported_slack: Resources,
    /// How many containers it has evicted.
    pub evicted: u64,
}

/// What one tier has and holds on one node.
#[derive(Default)]
pub(crate) struct NodeLoad {
    /// In the guaranteed tier, the node's capacity. In the lower tier, what guaranteed containers
    /// leave of that and of its slack, which may be less than `used`.
    pub capacity: Resources,
    pub used: Resources,
    /// The part of `used` that ApplicationMasters (AMs) hold.
    pub am_used: Resources,
    pub containers: u32,
    pub room_version: RoomVersion,
    /// Its reservations, which are served in this order. A node with any is closed to all other
    /// requests of this tier.
    pub reservations: Vec<ReservationKey>,
}

impl NodeLoad {
    pub fn free(&self) -> Resources {
        self.capacity - self.used
    }

    pub fn is_open(&self) -> bool {
        self.reservations.is_empty()
    }
}

impl Node {
    pub fn new(id: NodeId, rack: Arc<str>, partition: PartitionKey, capacity: Resources) -> Self {
        Node {
            id,
            rack,
            partition,
            capacity_before_draining: None,
            overcommit_deadline: None,
            containers: Vec::new(),
            promotions: Vec::new(),
            guaranteed: NodeLoad { capacity, ..NodeLoad::default() },
            is_lower_tier_stale: false,
            lower_tier_support: LowerTierSupport::None,
            lower: NodeLoad::default(),
            unallocated: Resources::ZERO,
            reported_slack: Resources::ZERO,
            evicted: 0,
        }
    }

    pub fn load(&self, tier: ContainerTier) -> &NodeLoad {
        if tier.is_lower() { &self.lower } else { &self.guaranteed }
    }

    pub(super) fn load_mut(&mut self, tier: ContainerTier) -> &mut NodeLoad {
        if tier.is_lower() { &mut self.lower } else { &mut self.guaranteed }
    }

    pub fn partition_in(&self, tier: ContainerTier) -> PartitionKey {
        self.partition.in_tier(tier)
    }

    pub fn container_keys(&self) -> impl Iterator<Item = ContainerKey> {
        self.containers.iter().map(|container| container.key)
    }

    /// The capacity that the node would have if it were not draining. It sets the largest
    /// allocation: if that shrank as nodes drain, the AMs that they wait for would fail on their
    /// next ask.
    pub fn configured_capacity(&self) -> Resources {
        *self.capacity_before_draining.as_deref().unwrap_or(&self.guaranteed.capacity)
    }

    pub fn is_draining(&self) -> bool {
        self.capacity_before_draining.is_some()
    }

    /// How much may be allocated beyond its capacity. Only a node that evicts by itself has any.
    pub fn slack(&self) -> Resources {
        match self.lower_tier_support {
            LowerTierSupport::Full => self.reported_slack,
            LowerTierSupport::None | LowerTierSupport::OpportunisticOnly => Resources::ZERO,
        }
    }

    /// How much the lower tier holds beyond the node's capacity.
    pub fn reclaimed(&self) -> Resources {
        self.lower.used - self.unallocated
    }

    /// What `lower.capacity` and `unallocated` should now be. Reservations in the guaranteed tier
    /// are not subtracted, since the node evicts when they are fulfilled.
    pub(super) fn room_left_by_guaranteed(&self) -> (Resources, Resources) {
        let capacity = self.configured_capacity();
        let unallocated = capacity - self.guaranteed.used;
        if self.is_draining() || self.lower_tier_support == LowerTierSupport::None {
            return (Resources::ZERO, unallocated);
        }
        (capacity + self.slack() - self.guaranteed.used, unallocated)
    }
}
