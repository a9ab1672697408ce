//! Recounts the totals of nodes and partitions, and rebuilds the indexes of nodes.

use std::collections::BTreeMap;

use spinnery_records::Resources;

use crate::invariants::{Check, check_equal, check_same_items};
use crate::state::{Account, Cluster, NodeKey, PartitionKey, State};

pub(super) fn check(state: &State) -> Check {
    let cluster = &state.cluster;
    check_node_lookups(cluster)?;

    let partitions = cluster.partitions.keys().into_iter().chain([PartitionKey::POOL]);
    let mut members: BTreeMap<PartitionKey, Vec<NodeKey>> =
        partitions.map(|key| (key, Vec::new())).collect();
    for (key, node) in cluster.nodes.iter() {
        let mut total = Account::default();
        for container in node.container_keys() {
            total += &Account::container(&state.containers[container]);
        }
        check_equal(&node.id, "used resources", node.used, total.used)?;
        check_equal(&node.id, "resources of ApplicationMasters", node.am_used, total.am_used)?;
        for partition in cluster.partitions.accounted_under(node.partition) {
            members.entry(partition).or_default().push(key);
        }
    }
    for (&key, nodes) in &members {
        check_partition(cluster, key, nodes)?;
    }

    let sizes = cluster.nodes.iter().map(|(_, node)| node.configured_capacity());
    let largest = sizes.reduce(Resources::each_max);
    check_equal("the cluster", "largest node", cluster.largest_node, largest)?;
    let shared = cluster.partitions.iter().filter(|(_, partition)| partition.is_shared).count();
    check_equal("the cluster", "non-exclusive labels", cluster.partitions.shared_count, shared)
}

fn check_node_lookups(cluster: &Cluster) -> Check {
    let nodes = || cluster.nodes.iter();
    let by_id = cluster.by_id.iter().map(|(id, &key)| (id, key));
    check_same_items("the nodes", "ids", by_id, nodes().map(|(key, node)| (&node.id, key)))?;

    let by_version = cluster.by_room_version.iter().map(|(&version, &key)| (version, key));
    let versions = nodes().map(|(key, node)| (node.room_version, key));
    check_same_items("the nodes", "room versions", by_version, versions)?;

    let by_location = cluster.by_location.iter();
    let listed = by_location.flat_map(|(name, keys)| keys.iter().map(move |&key| (key, name)));
    let mut locations: Vec<_> =
        nodes().flat_map(|(key, node)| [(key, &node.id.host), (key, &node.rack)]).collect();
    // A node whose host and rack have the same name is listed once.
    locations.dedup();
    check_same_items("the nodes", "hosts and racks", listed, locations)
}

/// `members` are the nodes that count in the partition, which may be the pool.
fn check_partition(cluster: &Cluster, key: PartitionKey, members: &[NodeKey]) -> Check {
    let partition = &cluster.partitions[key];
    let name = match key {
        PartitionKey::POOL => "the non-exclusive partitions".to_owned(),
        _ => format!("partition {:?}", partition.label),
    };
    let nodes = || members.iter().map(|&node| &cluster.nodes[node]);
    check_equal(&name, "capacity", partition.capacity, nodes().map(|node| node.capacity).sum())?;

    let rooms = members.iter().filter_map(|&node| Some((node, cluster.node_room(node)?)));
    partition.available_nodes.check_invariants(&name, cluster, &rooms.collect())?;
    if key == PartitionKey::POOL {
        return Ok(());
    }

    check_equal(&name, "node count", partition.node_count, members.len())?;
    let reserved = nodes().filter(|node| !node.is_open()).count();
    check_equal(&name, "reserved nodes", partition.reserved_nodes, reserved)?;
    let mut sizes = BTreeMap::<Resources, usize>::new();
    nodes().for_each(|node| *sizes.entry(node.configured_capacity()).or_default() += 1);
    check_same_items(&name, "node sizes", &partition.node_sizes, &sizes)
}
