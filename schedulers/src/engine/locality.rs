//! How far from the places that it names a request may go, and which node it gets.
//!
//! Hadoop counts the heartbeats on which a request passed over a node. Every node sends one per
//! interval, so here a count of offers is the same fraction of that interval.

use std::time::Duration;

use spinnery_conf::queues::LocalityDelay;
use spinnery_records::{Resources, Timestamp};

use crate::Scheduler;
use crate::books::{
    Closeness, Container, Gain, Node, NodeKey, PartitionKey, Purpose, Request, RequestSlot,
};
use crate::measure::counted;
use crate::node_choice::{NodeChoice, Room};

impl Scheduler {
    fn node_choice<'a>(
        &'a self,
        request: &'a Request,
        partition: PartitionKey,
        room: Room,
    ) -> NodeChoice<'a> {
        let filter = self.shapes.filter(request.shape);
        NodeChoice { cluster: &self.cluster, partition, filter, places: &request.places, room }
    }

    /// The node on which a request would get a container now.
    pub(crate) fn node_to_take(
        &self,
        request: &Request,
        partition: PartitionKey,
    ) -> Option<NodeKey> {
        self.search(request, partition).0
    }

    /// The same, and remembers which nodes the search has ruled out.
    pub(super) fn choose_node(
        &mut self,
        slot: RequestSlot,
        partition: PartitionKey,
    ) -> Option<NodeKey> {
        let request = &self.requests[slot];
        let (node, searched) = self.search(request, partition);
        let supply = &mut self.cluster.partitions[partition].supply;
        if request.is_unconstrained() {
            let until = searched[Closeness::Anywhere as usize];
            if until != Gain::default() {
                supply.note_searched(request.shape, until);
            }
        } else if partition == request.partition {
            self.requests[slot].searched.to_take = searched;
        }
        node
    }

    fn search(&self, request: &Request, partition: PartitionKey) -> (Option<NodeKey>, [Gain; 3]) {
        let choice = self.node_choice(request, partition, Room::Free);
        // What is ruled out for the shape is ruled out for each request that has it.
        let mut searched = [self.cluster.partitions[partition].supply.searched(request.shape); 3];
        if partition == request.partition {
            searched =
                std::array::from_fn(|level| searched[level].max(request.searched.to_take[level]));
        }
        let node = self.best_for(request, &choice, self.reach(request).0, &mut searched);
        (node, searched)
    }

    /// A request that is waiting for a closer node reserves none.
    pub(super) fn choose_node_to_reserve(&mut self, slot: RequestSlot) -> Option<NodeKey> {
        let request = &self.requests[slot];
        let (reach, None) = self.reach(request) else { return None };
        let choice = self.node_choice(request, request.partition, Room::Reservable);
        let mut searched = request.searched.to_reserve;
        let node = self.best_for(request, &choice, reach, &mut searched);
        self.requests[slot].searched.to_reserve = searched;
        node
    }

    fn best_for(
        &self,
        request: &Request,
        choice: &NodeChoice,
        reach: Closeness,
        searched: &mut [Gain; 3],
    ) -> Option<NodeKey> {
        match request.purpose {
            Purpose::Containers(_) => choice.best(reach, searched),
            Purpose::Growth(container) => {
                let container = &self.containers[container];
                let is_attainable =
                    choice.room == Room::Free || self.can_gather(container, request.size);
                choice.score(container.node).filter(|_| is_attainable).map(|_| container.node)
            }
        }
    }

    /// Whether a container's node can have room for `growth` while that container and the
    /// ApplicationMasters stay on it.
    fn can_gather(&self, container: &Container, growth: Resources) -> bool {
        let node = &self.cluster.nodes[container.node];
        let own = if container.is_master { Resources::ZERO } else { container.size() };
        counted(self.plan.calculator, growth).fits_in(&(node.capacity - node.am_used - own))
    }

    /// How close `node` is to what the request names, if the request may go there at all.
    pub(crate) fn closeness(&self, request: &Request, node: &Node) -> Option<Closeness> {
        let will_do = match request.purpose {
            Purpose::Growth(container) => {
                self.cluster.nodes[self.containers[container].node].id == node.id
            }
            Purpose::Containers(_) => !self.shapes.filter(request.shape).blacklist.excludes(node),
        };
        will_do.then(|| request.places.closeness(node))?
    }

    /// How far from its hosts a request may go now, and when it may next go farther.
    pub(crate) fn reach(&self, request: &Request) -> (Closeness, Option<Timestamp>) {
        let places = &request.places;
        if places.len() == 0 {
            return (Closeness::Anywhere, None);
        }
        let (for_rack, for_any) = self.locality_delays(request);
        let since = request.waiting_since.unwrap_or(self.now);
        let has_racks = places.whole_racks().next().is_some();
        let rack_at =
            has_racks.then(|| if places.hosts.is_empty() { since } else { since + for_rack });
        let any_at = places.anywhere.then(|| since + for_any);
        let has_come = |at: Option<Timestamp>| at.is_some_and(|at| at <= self.now);
        if has_come(any_at) {
            (Closeness::Anywhere, None)
        } else if has_come(rack_at) {
            (Closeness::Rack, any_at)
        } else {
            (Closeness::Host, rack_at.into_iter().chain(any_at).min())
        }
    }

    /// How long a request waits before it takes any node of its racks, and any node at all.
    fn locality_delays(&self, request: &Request) -> (Duration, Duration) {
        let nodes = self.cluster.nodes.len().max(1) as f64;
        let round = |fraction: f64| {
            let seconds = self.plan.heartbeat_interval.as_secs_f64() * fraction.min(1.0);
            Duration::try_from_secs_f64(seconds).unwrap_or_default()
        };
        match self.plan.locality {
            LocalityDelay::Off => (Duration::ZERO, Duration::ZERO),
            LocalityDelay::Times { node, rack } => (node, node.saturating_add(rack)),
            LocalityDelay::Fractions { node, rack } => {
                (round(node.into()), round(node.into()) + round(rack.into()))
            }
            LocalityDelay::Offers { node, additional_rack } => {
                let for_rack = f64::from(node.unwrap_or(0));
                let named_part = (request.places.len() as f64 / nodes).min(1.0);
                let for_any = additional_rack
                    .map_or(f64::from(request.count) * named_part, |more| {
                        for_rack + f64::from(more)
                    });
                (round(for_rack / nodes), round(for_any / nodes))
            }
        }
    }

    /// Masters and running containers stay in their own partition.
    pub(crate) fn may_borrow(&self, request: &Request) -> bool {
        let is_master = self.applications[request.application].master.is_awaited;
        !is_master && matches!(request.purpose, Purpose::Containers(_))
    }
}
