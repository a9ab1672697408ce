//! The nodes of one partition that can take a container, and which shapes fit on any of them.

use rustc_hash::FxHashMap;
use spinnery_records::Resources;

use super::fit_counts::{FitCounts, besides_memory};
use super::{
    ActionSet, Cluster, ContainerTier, Node, NodeFilter, NodeKey, RoomVersion, Shape, ShapeAction,
};
use crate::collections::{FreeGroup, FreeIndex, TieBreak};
use crate::invariants::Check;

/// The kind of room that a node must have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RoomKind {
    /// Room that is free now.
    Free,
    /// Room that a reservation could gather.
    Reservable,
}

/// The indexes of one partition's [available](super::Cluster::is_available) nodes.
#[derive(Default)]
pub(crate) struct AvailableNodes {
    /// The nodes, grouped by what they have free besides memory.
    by_room: FreeIndex<NodeKey>,
    /// The nodes that are worth reserving, grouped by the room that a reservation could gather.
    by_capacity: FreeIndex<NodeKey>,
    /// The actions that some node may allow. An action is assumed to be possible until a search for
    /// it fails. At that moment no node allows it, and from then on [`FitCounts`] counts the nodes
    /// that do.
    possible: ActionSet,
    grants: FitCounts,
    reservations: FitCounts,
    shapes: FxHashMap<Shape, KnownShape>,
}

/// What a partition remembers about a shape.
struct KnownShape {
    filter: NodeFilter,
    /// No node with this version or an earlier one passes the filter.
    searched: RoomVersion,
}

/// The room of an open node, in the resources that the calculator counts.
#[derive(PartialEq)]
pub(super) struct NodeRoom {
    pub free: Resources,
    /// See [`Cluster::reservable_room`](super::Cluster::reservable_room).
    pub reservable: Option<Resources>,
}

impl AvailableNodes {
    /// The two tiers take equal nodes from opposite ends. The guaranteed tier does not see the lower
    /// one, and would otherwise go next to the very node that the lower tier has just filled.
    pub(super) fn new(tier: ContainerTier) -> Self {
        Self::with_tie_break(match tier {
            ContainerTier::Guaranteed => TieBreak::LowestKey,
            ContainerTier::Lower => TieBreak::HighestKey,
        })
    }

    fn with_tie_break(tie_break: TieBreak) -> Self {
        AvailableNodes {
            by_room: FreeIndex::new(tie_break),
            by_capacity: FreeIndex::new(tie_break),
            ..AvailableNodes::default()
        }
    }

    pub fn possible_actions(&self) -> &ActionSet {
        &self.possible
    }

    /// The nodes on which `size` fits now, the roomiest first.
    pub fn nodes_with_room(&self, size: Resources) -> impl Iterator<Item = NodeKey> {
        self.nodes_with(RoomKind::Free, size)
    }

    pub fn nodes_with(&self, room: RoomKind, size: Resources) -> impl Iterator<Item = NodeKey> {
        match room {
            RoomKind::Free => self.by_room.search(besides_memory(size), size.memory_mb()),
            RoomKind::Reservable => self.by_capacity.search(size, 0),
        }
    }

    /// The nodes in groups that have the same room besides memory, from the fullest that could have
    /// room for `size`.
    pub fn free_groups_from(
        &self,
        size: Resources,
    ) -> impl DoubleEndedIterator<Item = FreeGroup<'_, NodeKey>> {
        self.by_room.groups_from(besides_memory(size))
    }

    /// Registers a shape. If its key was used for another filter before, what was known of that is
    /// dropped.
    pub fn register_shape(&mut self, shape: Shape, filter: &NodeFilter) {
        if self.shapes.get(&shape).is_some_and(|known| known.filter == *filter) {
            return;
        }
        let known = KnownShape { filter: filter.clone(), searched: RoomVersion::default() };
        if let Some(earlier) = self.shapes.insert(shape, known) {
            self.grants.stop(ShapeAction::Grant(shape), earlier.filter.size);
            self.reservations.stop(ShapeAction::Reserve(shape), earlier.filter.size);
        }
        self.possible.insert(ShapeAction::Grant(shape));
        self.possible.insert(ShapeAction::Reserve(shape));
    }

    pub fn searched(&self, shape: Shape) -> RoomVersion {
        self.shapes.get(&shape).map_or_else(RoomVersion::default, |known| known.searched)
    }

    pub fn note_searched(&mut self, shape: Shape, until: RoomVersion) {
        self.shapes.entry(shape).and_modify(|known| known.searched = until);
    }

    /// Notes that a search found no node for `action`.
    pub fn note_failure(&mut self, action: ShapeAction, filter: NodeFilter) {
        self.possible.remove(action);
        match action {
            ShapeAction::Grant(_) => self.grants.start(action, filter),
            ShapeAction::Reserve(_) => self.reservations.start(action, filter),
        }
    }

    /// Follows a change of a node's room. `None` stands for a node that is not available.
    pub(super) fn follow(
        &mut self,
        key: NodeKey,
        node: &Node,
        before: Option<&NodeRoom>,
        after: Option<&NodeRoom>,
    ) {
        if before == after {
            return;
        }
        if let Some(before) = before {
            self.index(key, before, FreeIndex::remove);
        }
        if let Some(after) = after {
            self.index(key, after, FreeIndex::insert);
        }
        let [free_before, free_after] = [before, after].map(|node_room| Some(&node_room?.free));
        self.grants.follow(node, free_before, free_after, &mut self.possible);
        let [before, after] = [before, after].map(|node_room| node_room?.reservable.as_ref());
        self.reservations.follow(node, before, after, &mut self.possible);
    }

    /// Checks the indexes and counts against `rooms`, which has every available node.
    pub(super) fn check_invariants(
        &self,
        owner: &str,
        cluster: &Cluster,
        rooms: &FxHashMap<NodeKey, NodeRoom>,
    ) -> Check {
        let mut rebuilt = AvailableNodes::with_tie_break(self.by_room.tie_break());
        rooms.iter().for_each(|(&node, room)| rebuilt.index(node, room, FreeIndex::insert));
        if self.by_room != rebuilt.by_room || self.by_capacity != rebuilt.by_capacity {
            return Err(format!("the index of free room in {owner} does not match its nodes"));
        }
        let free = rooms.iter().map(|(&node, room)| (node, room.free));
        self.grants.check_invariants(owner, cluster, &free.collect(), &self.possible)?;
        let reservable = rooms.iter().filter_map(|(&node, room)| Some((node, room.reservable?)));
        self.reservations.check_invariants(owner, cluster, &reservable.collect(), &self.possible)
    }

    fn index(
        &mut self,
        node: NodeKey,
        node_room: &NodeRoom,
        apply: impl Fn(&mut FreeIndex<NodeKey>, Resources, u64, NodeKey),
    ) {
        let NodeRoom { free, reservable } = *node_room;
        apply(&mut self.by_room, besides_memory(free), free.memory_mb(), node);
        if let Some(capacity) = reservable {
            apply(&mut self.by_capacity, capacity, free.memory_mb(), node);
        }
    }
}
