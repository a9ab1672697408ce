//! Checks that every key in the records names a record that exists, and that links in both
//! directions agree.
//!
//! Each link is kept twice: a container names its node, and the node lists the container. Both
//! sides are listed as pairs and compared, so no key has to be followed in order to check it.

use rustc_hash::FxHashSet;

use crate::invariants::{Check, check_equal, check_same_items};
use crate::state::{ByTier, ContainerTier, State};

pub(super) fn check(state: &State) -> Check {
    check_queue_tree(state)?;
    check_applications(state)?;
    check_containers(state)?;
    check_partitions(state)?;
    check_requests(state)?;
    check_reservations(state)
}

/// The queues must form one tree, or a walk up or down it might never end.
fn check_queue_tree(state: &State) -> Check {
    let queues = &state.queues;
    let mut seen = FxHashSet::default();
    let mut unvisited = vec![(queues.root, None)];
    while let Some((key, parent)) = unvisited.pop() {
        if !queues.contains(key) || !seen.insert(key) {
            return Err(format!("{key:?} is missing, or is in the queue tree twice"));
        }
        let queue = &queues[key];
        check_equal(&queue.path, "key", queue.key, key)?;
        check_equal(&queue.path, "parent", queue.parent, parent)?;
        check_equal(&queue.path, "entry by path", queues.at_path(&queue.path), Some(key))?;
        unvisited.extend(queue.children.iter().map(|&child| (child, Some(key))));
    }
    check_equal("the queue tree", "size", queues.len(), seen.len())
}

fn check_applications(state: &State) -> Check {
    let listed = state.queues.all().into_iter().flat_map(|queue| {
        state.queues[queue].leaf.users.iter().map(move |(name, &user)| (queue, user, name))
    });
    let users = state.users.iter().map(|(key, user)| (user.queue, key, &user.name));
    check_same_items("the queues", "users", listed, users)?;

    let listed = state
        .users
        .iter()
        .flat_map(|(key, user)| user.applications.iter().map(move |&app| (user.queue, key, app)));
    let applications = state.applications.iter().map(|(key, app)| (app.queue, app.user, key));
    check_same_items("the users", "applications", listed, applications)?;

    let listed = state.by_id.iter().map(|(&id, &key)| (id, key));
    let applications = state.applications.iter().map(|(key, app)| (app.id, key));
    check_same_items("the applications", "ids", listed, applications)
}

fn check_containers(state: &State) -> Check {
    let containers = || state.containers.iter();
    let listed = state.cluster.nodes.iter().flat_map(|(key, node)| {
        node.containers.iter().map(move |container| (container.id, container.key, key))
    });
    let on_nodes = containers().map(|(key, container)| (container.id, key, container.node));
    check_same_items("the nodes", "containers", listed, on_nodes)?;

    let listed = state.applications.iter().flat_map(|(app, application)| {
        application.containers.iter().map(move |(&id, &key)| (id, key, app))
    });
    let owned = containers().map(|(key, container)| (container.id, key, container.application));
    check_same_items("the applications", "containers", listed, owned)
}

fn check_partitions(state: &State) -> Check {
    let of_nodes = state.cluster.nodes.iter().map(|(_, node)| node.partition);
    let of_requests = state.requests.iter().map(|(_, request)| request.partition);
    let of_ams = state.applications.iter().map(|(_, application)| application.am.partition);
    let mut in_use = of_nodes.chain(of_requests).chain(of_ams);
    match in_use.find(|&key| !state.cluster.partitions.contains(key)) {
        Some(key) => Err(format!("{key:?} is in use, but there is no such partition")),
        None => Ok(()),
    }
}

fn check_requests(state: &State) -> Check {
    let listed = state.applications.iter().flat_map(|(app, application)| {
        ContainerTier::BOTH.into_iter().flat_map(move |tier| {
            application.requests[tier].iter().map(move |(&key, &slot)| (app, tier, key, slot))
        })
    });
    let requests = state.requests.iter();
    let requests = requests
        .map(|(slot, request)| (request.application, request.tier(), request.scheduler_key, slot));
    check_same_items("the applications", "requests", listed, requests)?;

    let mut counts = ByTier::<usize>::default();
    for (_, request) in state.requests.iter() {
        counts[request.tier()] += 1;
        if request.scheduler_key.container().is_some_and(|key| !state.containers.contains(key)) {
            let id = state.applications[request.application].id;
            return Err(format!("{id} asks to grow or promote a container that is gone"));
        }
    }
    check_equal("the tiers", "numbers of requests", state.request_counts, counts)?;
    let of_requests = state.requests.iter().map(|(_, request)| request.shape);
    let retired = state.stale.values().flat_map(|stale| stale.retired_shapes.iter().copied());
    state.shapes.check_references(of_requests.chain(retired))
}

fn check_reservations(state: &State) -> Check {
    let reservations = || state.reservations.iter();
    let listed = state.requests.iter().flat_map(|(slot, request)| {
        request.reservations.iter().map(move |&reservation| (slot, reservation))
    });
    let of_requests = reservations().map(|(key, reservation)| (reservation.request, key));
    check_same_items("the requests", "reservations", listed, of_requests)?;

    let listed = state.cluster.nodes.iter().flat_map(|(key, node)| {
        ContainerTier::BOTH.into_iter().flat_map(move |tier| {
            node.load(tier).reservations.iter().map(move |&reservation| (key, tier, reservation))
        })
    });
    let on_nodes = reservations().map(|(key, reservation)| {
        (reservation.node, state.requests[reservation.request].tier(), key)
    });
    check_same_items("the nodes", "reservations", listed, on_nodes)?;

    let partitions = &state.cluster.partitions;
    let mut listed = Vec::new();
    for partition_key in ContainerTier::BOTH.into_iter().flat_map(|tier| partitions.keys_in(tier)) {
        for (&shape, of_shape) in &partitions[partition_key].reservations {
            listed.extend(of_shape.iter().map(|(&order, &key)| (partition_key, shape, order, key)));
        }
    }
    let in_partitions = reservations().map(|(key, reservation)| {
        let request = &state.requests[reservation.request];
        (request.partition, request.shape, reservation.creation_order, key)
    });
    check_same_items("the partitions", "reservations", listed, in_partitions)
}
