//! Delay scheduling: how far from its preferred hosts a request may go, and which node it gets.
//!
//! Hadoop counts missed scheduling opportunities, which are heartbeats on which a request passed
//! over a node. Every node sends one heartbeat per interval, so here a count of opportunities
//! becomes the same fraction of that interval.

use std::time::Duration;

use spinnery_conf::queues::LocalityDelay;
use spinnery_records::{Resources, Timestamp};

use super::NodeChoice;
use crate::state::{
    Container, Locality, NodeKey, PartitionKey, Request, RequestedLocations, RoomKind, RoomVersion,
    Shape, State,
};

pub(super) fn node_choice<'a>(
    state: &'a State,
    request: &'a Request,
    partition: PartitionKey,
    room: RoomKind,
) -> NodeChoice<'a> {
    let filter = state.shapes.filter(request.shape);
    NodeChoice { cluster: &state.cluster, partition, filter, locations: &request.locations, room }
}

/// The node on which a request would get a container now.
pub(crate) fn node_to_grant(
    state: &State,
    request: &Request,
    partition: PartitionKey,
) -> Option<NodeKey> {
    search(state, request, partition).0
}

/// Like [`node_to_grant`], but also returns, for each locality, the version up to which nodes are
/// ruled out.
pub(crate) fn search(
    state: &State,
    request: &Request,
    partition: PartitionKey,
) -> (Option<NodeKey>, [RoomVersion; 3]) {
    let choice = node_choice(state, request, partition, RoomKind::Free);
    // What is ruled out for the shape is ruled out for each request that has it.
    let mut searched =
        [state.cluster.partitions[partition].available_nodes.searched(request.shape); 3];
    if partition == request.partition {
        searched =
            std::array::from_fn(|level| searched[level].max(request.searched.to_grant[level]));
    }
    let node = best_for(state, request, &choice, allowed_locality(state, request).0, &mut searched);
    (node, searched)
}

fn best_for(
    state: &State,
    request: &Request,
    choice: &NodeChoice,
    allowed_locality: Locality,
    searched: &mut [RoomVersion; 3],
) -> Option<NodeKey> {
    let Some(container) = request.scheduler_key.container() else {
        return choice.best(allowed_locality, searched);
    };
    let container = &state.containers[container];
    let is_attainable = choice.room == RoomKind::Free || can_gather(state, container, request);
    (choice.score(container.node).is_some() && is_attainable).then_some(container.node)
}

/// Whether a container's node can have room for its growth or its promotion, while that container
/// and the ApplicationMasters stay on it.
fn can_gather(state: &State, container: &Container, request: &Request) -> bool {
    let load = state.cluster.nodes[container.node].load(request.tier());
    let is_in_the_way = container.tier() == request.tier() && !container.is_am;
    let own = if is_in_the_way { container.size } else { Resources::ZERO };
    state.shapes.size(request.shape).fits_in(&(load.capacity - load.am_used - own))
}

/// The farthest locality that a request accepts now, and when it will accept the next.
pub(crate) fn allowed_locality(state: &State, request: &Request) -> (Locality, Option<Timestamp>) {
    let locations = &request.locations;
    if locations.len() == 0 {
        return (Locality::Anywhere, None);
    }
    let (for_rack, for_any) = locality_delays(state, request);
    let since = request.waiting_since.unwrap_or(state.now);
    let has_racks = locations.whole_racks().next().is_some();
    let rack_at =
        has_racks.then(|| if locations.hosts.is_empty() { since } else { since + for_rack });
    let any_at = locations.anywhere.then(|| since + for_any);
    let has_come = |at: Option<Timestamp>| at.is_some_and(|at| at <= state.now);
    if has_come(any_at) {
        (Locality::Anywhere, None)
    } else if has_come(rack_at) {
        (Locality::Rack, any_at)
    } else {
        (Locality::Host, rack_at.into_iter().chain(any_at).min())
    }
}

/// How long a request waits before it takes any node of its racks, and any node at all.
fn locality_delays(state: &State, request: &Request) -> (Duration, Duration) {
    let nodes = state.cluster.nodes.len().max(1) as f64;
    let round = |fraction: f64| {
        let seconds = state.plan.heartbeat_interval.as_secs_f64() * fraction.min(1.0);
        Duration::try_from_secs_f64(seconds).unwrap_or_default()
    };
    match state.plan.locality {
        LocalityDelay::Off => (Duration::ZERO, Duration::ZERO),
        LocalityDelay::Times { node, rack } => (node, node.saturating_add(rack)),
        LocalityDelay::Fractions { node, rack } => {
            (round(node.into()), round(node.into()) + round(rack.into()))
        }
        LocalityDelay::Offers { node, additional_rack } => {
            let for_rack = f64::from(node.unwrap_or(0));
            let named_part = (request.locations.len() as f64 / nodes).min(1.0);
            let for_any = additional_rack
                .map_or(f64::from(request.count) * named_part, |more| for_rack + f64::from(more));
            (round(for_rack / nodes), round(for_any / nodes))
        }
    }
}

/// Like [`search`], for a node to reserve. A request that is waiting for a closer node reserves
/// none.
pub(crate) fn search_to_reserve(
    state: &State,
    request: &Request,
) -> (Option<NodeKey>, [RoomVersion; 3]) {
    let mut searched = request.searched.to_reserve;
    let (allowed_locality, None) = allowed_locality(state, request) else {
        return (None, searched);
    };
    let choice = node_choice(state, request, request.partition, RoomKind::Reservable);
    (best_for(state, request, &choice, allowed_locality, &mut searched), searched)
}

/// Whether any available node of a partition has this kind of room for a shape, at any locality.
pub(crate) fn has_fitting_node(
    state: &State,
    shape: Shape,
    partition: PartitionKey,
    room: RoomKind,
) -> bool {
    let filter = state.shapes.filter(shape);
    let locations = &RequestedLocations::unnamed(true);
    let choice = NodeChoice { cluster: &state.cluster, partition, filter, locations, room };
    let available_nodes = &state.cluster.partitions[partition].available_nodes;
    available_nodes.nodes_with(room, filter.size).any(|node| choice.score(node).is_some())
}
