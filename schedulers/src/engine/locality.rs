//! The choice of a node: the closest that a request may have yet, and of those the roomiest.
//!
//! Hadoop counts the heartbeats on which a request passed over a node. Every node sends one per
//! interval, so here a count of offers is the same fraction of that interval.

use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::LocalityDelay;
use spinnery_records::{Location, Timestamp};

use super::Timer;
use crate::Scheduler;
use crate::books::{Closeness, Lane, Node, NodeKey, PartitionKey, Purpose, Request, RequestSlot};

impl Scheduler {
    pub(crate) fn node_to_take(
        &self,
        request: &Request,
        partition: PartitionKey,
    ) -> Option<NodeKey> {
        let size = *self.shapes.size(request.shape);
        let roomy = || self.cluster.partitions[partition].supply.nodes_with_room(size);
        let has_room = |node: &Node| node.partition == partition && size.fits_in(&node.free());
        match request.purpose {
            Purpose::Containers(_) => self.closest(request, self.reach(request).0, roomy, has_room),
            Purpose::Growth(container) => Some(self.containers[container].node).filter(|&key| {
                self.cluster.nodes[key].is_open() && has_room(&self.cluster.nodes[key])
            }),
        }
    }

    /// A request that is waiting for a closer node reserves none.
    pub(super) fn node_to_reserve(&self, request: &Request) -> Option<NodeKey> {
        let (reach, None) = self.reach(request) else { return None };
        let size = *self.shapes.size(request.shape);
        let large = || self.cluster.partitions[request.partition].supply.nodes_to_reserve(size);
        let is_large = |node: &Node| {
            let could_fit = size.fits_in(&node.capacity) && self.cluster.is_worth_reserving(node);
            node.partition == request.partition && could_fit
        };
        self.closest(request, reach, large, is_large)
    }

    /// `indexed` lists the open nodes that are `suitable`.
    fn closest<I: Iterator<Item = NodeKey>>(
        &self,
        request: &Request,
        reach: Closeness,
        indexed: impl Fn() -> I,
        suitable: impl Fn(&Node) -> bool,
    ) -> Option<NodeKey> {
        let is_within = |key: &NodeKey, reach| {
            let node = &self.cluster.nodes[*key];
            node.is_open()
                && suitable(node)
                && self.closeness(request, node).is_some_and(|c| c <= reach)
        };
        // Either list has every answer, so the two are read in step and the shorter sets the cost:
        // the index on a full cluster, and the named places on an empty one.
        let among = |places: &mut dyn Iterator<Item = &Arc<str>>, reach| {
            let named = places.flat_map(|place| self.cluster.nodes_at(place));
            let mut in_step = named.zip(indexed()).flat_map(|(named, indexed)| [indexed, named]);
            in_step.find(|node| is_within(node, reach))
        };
        let places = &request.places;
        let on_host = || among(&mut places.hosts.keys(), Closeness::Host);
        let in_rack = || among(&mut places.whole_racks(), Closeness::Rack);
        let anywhere = || indexed().find(|node| is_within(node, Closeness::Anywhere));
        on_host()
            .or_else(|| (reach >= Closeness::Rack).then(in_rack)?)
            .or_else(|| (reach == Closeness::Anywhere && places.anywhere).then(anywhere)?)
    }

    /// How close `node` is to what the request names, if the request may go there at all.
    pub(crate) fn closeness(&self, request: &Request, node: &Node) -> Option<Closeness> {
        let will_do = match request.purpose {
            Purpose::Growth(container) => {
                self.cluster.nodes[self.containers[container].node].id == node.id
            }
            Purpose::Containers(_) => !self.applications[request.application].shuns(node),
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

    pub(super) fn put_to_sleep(&mut self, slot: RequestSlot, lane: Lane) {
        let now = self.now;
        self.requests[slot].waiting_since.get_or_insert(now);
        let (reach, wake_at) = self.reach(&self.requests[slot]);
        let request = &mut self.requests[slot];
        request.asleep_in.push(lane);
        for place in places_within(request, reach) {
            self.sleepers.entry(place).or_default().insert(slot);
        }
        if let (None, Some(at)) = (request.wake_at, wake_at) {
            request.wake_at = wake_at;
            self.agenda.timers.insert((at, Timer::Relax(slot)));
        }
        let app = request.application;
        self.refile_request(slot);
        self.refile(app);
    }

    pub(super) fn wake(&mut self, slot: RequestSlot) {
        if self.stop_sleeping(slot) {
            self.refile_request(slot);
            self.refile(self.requests[slot].application);
        }
    }

    /// Wakes a request without refiling it, and says whether it was asleep.
    pub(super) fn stop_sleeping(&mut self, slot: RequestSlot) -> bool {
        let request = &mut self.requests[slot];
        if request.asleep_in.is_empty() {
            return false;
        }
        request.asleep_in.clear();
        if let Some(at) = request.wake_at.take() {
            self.agenda.timers.remove(&(at, Timer::Relax(slot)));
        }
        for place in places_within(request, Closeness::Anywhere) {
            if self.sleepers.get_mut(&place).is_some_and(|all| all.remove(&slot) && all.is_empty())
            {
                self.sleepers.remove(&place);
            }
        }
        true
    }

    pub(super) fn wake_sleepers_for(&mut self, node: NodeKey) {
        let node = &self.cluster.nodes[node];
        let places = [&*node.id.host, &*node.rack, Location::Anywhere.name()];
        let sleepers = places.into_iter().filter_map(|place| self.sleepers.get(place)).flatten();
        let may_go = |slot: &RequestSlot| self.closeness(&self.requests[*slot], node).is_some();
        let woken: Vec<RequestSlot> = sleepers.copied().filter(may_go).collect();
        woken.into_iter().for_each(|slot| self.wake(slot));
    }
}

fn places_within(request: &Request, reach: Closeness) -> impl Iterator<Item = Arc<str>> {
    let racks = request.places.whole_racks().filter(move |_| reach >= Closeness::Rack);
    let anywhere = reach == Closeness::Anywhere && request.places.anywhere;
    let named = request.places.hosts.keys().chain(racks).cloned();
    named.chain(anywhere.then(|| Location::Anywhere.name().into()))
}
