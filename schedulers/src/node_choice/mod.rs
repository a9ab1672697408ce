//! The choice of a node for one container: a filter, and then a score.
//!
//! The filter is the request's [`NodeFilter`], its partition, and whether its
//! [`RequestedLocations`] allow the node. The score is the node's [`Locality`] to those locations,
//! and after that what the site's rule prefers. So a choice has two steps. This module finds a node
//! at the best locality, the roomiest if it can. Then `rules` looks for a better one that is as
//! close.
//!
//! No list holds just the nodes that pass. But there are up to three that each hold them all: the
//! nodes at the named hosts and racks, those with room, and those that have gained room since the
//! last search. Any of them can be long when the others are short, so a search reads them in
//! lockstep, and ends with the shortest. The third makes each failure count: a node is ruled out
//! once, and not once for every container of a large request.

mod cheapest;
mod cost;
mod demand;
mod locality;
mod rules;

use std::sync::Arc;

pub(crate) use locality::{
    allowed_locality, has_fitting_node, node_to_grant, search, search_to_reserve,
};
pub(crate) use rules::{node_to_offer, preferred_node};
use spinnery_records::Resources;

use crate::state::{
    Cluster, Locality, Node, NodeFilter, NodeKey, PartitionKey, RequestedLocations, RoomKind,
    RoomVersion,
};
use crate::work;

/// How many of the roomiest nodes a search tries before it settles for any that passes.
const ROOMIEST_TRIED: usize = 16;

/// One search for a node: where it may be, and what it must have.
pub(crate) struct NodeChoice<'a> {
    pub cluster: &'a Cluster,
    pub partition: PartitionKey,
    pub filter: &'a NodeFilter,
    pub locations: &'a RequestedLocations,
    pub room: RoomKind,
}

impl NodeChoice<'_> {
    /// The locality of a node that passes the filter, where less is better, or `None` if it fails.
    pub fn score(&self, key: NodeKey) -> Option<Locality> {
        work::count(1);
        let node = &self.cluster.nodes[key];
        let tier = self.partition.tier();
        let mut counted_in = self.cluster.partitions.accounted_under(node.partition_in(tier));
        let is_candidate = node.load(tier).is_open() && counted_in.any(|key| key == self.partition);
        if !is_candidate || !self.filter.passes(node, &self.room_on(node)?) {
            return None;
        }
        self.locations.locality(node)
    }

    fn room_on(&self, node: &Node) -> Option<Resources> {
        let load = node.load(self.partition.tier());
        match self.room {
            RoomKind::Free => Some(load.free()),
            RoomKind::Reservable => self.cluster.reservable_room(load),
        }
    }

    /// The closest node within `allowed_locality`. For each locality, `searched` is the
    /// [`RoomVersion`] up to which all nodes have failed, and this search advances it.
    pub fn best(
        &self,
        allowed_locality: Locality,
        searched: &mut [RoomVersion; 3],
    ) -> Option<NodeKey> {
        let [on_hosts, in_racks, anywhere] = searched;
        let locations = self.locations;
        let mut best = self.among(Locality::Host, locations.hosts.keys(), on_hosts);
        if best.is_none() && allowed_locality >= Locality::Rack {
            best = self.among(Locality::Rack, locations.whole_racks(), in_racks);
        }
        if best.is_none() && allowed_locality == Locality::Anywhere && locations.anywhere {
            best = self.anywhere(anywhere);
        }
        best
    }

    /// The roomiest node that will do, if one of the first few does, and otherwise any.
    pub fn anywhere(&self, searched: &mut RoomVersion) -> Option<NodeKey> {
        let mut roomy = self.with_room();
        let passes = |&key: &NodeKey| self.score(key).is_some();
        let roomiest = roomy.by_ref().take(ROOMIEST_TRIED).find(passes);
        roomiest.or_else(|| self.in_step(Locality::Anywhere, &mut [&mut roomy], searched))
    }

    fn among<'p>(
        &self,
        level: Locality,
        names: impl Iterator<Item = &'p Arc<str>>,
        searched: &mut RoomVersion,
    ) -> Option<NodeKey> {
        let mut names = names.peekable();
        names.peek()?;
        let mut named = names.flat_map(|name| {
            work::count(1);
            self.cluster.nodes_at(name)
        });
        self.in_step(level, &mut [&mut self.with_room(), &mut named], searched)
    }

    /// Reads `lists` and the nodes that have gained room in lockstep, until one gives a node or
    /// ends.
    fn in_step(
        &self,
        level: Locality,
        lists: &mut [&mut dyn Iterator<Item = NodeKey>],
        searched: &mut RoomVersion,
    ) -> Option<NodeKey> {
        let will_do = |key| self.score(key).is_some_and(|locality| locality <= level);
        'search: for (version, gained) in self.cluster.freed_since(self.partition.tier(), *searched)
        {
            for list in lists.iter_mut() {
                match list.next() {
                    Some(key) if will_do(key) => return Some(key),
                    Some(_) => {}
                    None => break 'search,
                }
            }
            if will_do(gained) {
                return Some(gained);
            }
            *searched = version;
        }
        *searched = self.cluster.room_version(self.partition.tier());
        None
    }

    /// The open nodes that have the room, the roomiest first.
    fn with_room(&self) -> impl Iterator<Item = NodeKey> {
        self.cluster.partitions[self.partition]
            .available_nodes
            .nodes_with(self.room, self.filter.size)
    }
}
