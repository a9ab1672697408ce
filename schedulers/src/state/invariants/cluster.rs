//! Recounts the totals of nodes and partitions, and rebuilds the indexes of nodes.

use std::collections::BTreeMap;

use spinnery_records::Resources;

use crate::invariants::{Check, check_equal, check_same_items};
use crate::state::{
    Account, ByTier, Cluster, ContainerTier, LowerTierRoom, Node, NodeKey, PartitionKey,
    RoomVersion, State,
};

pub(super) fn check(state: &State) -> Check {
    let cluster = &state.cluster;
    check_node_lookups(cluster)?;

    let mut members = BTreeMap::<PartitionKey, Vec<NodeKey>>::new();
    for tier in ContainerTier::BOTH {
        let partitions = cluster.partitions.keys_in(tier).into_iter();
        let partitions = partitions.chain([PartitionKey::POOL.in_tier(tier)]);
        members.extend(partitions.map(|key| (key, Vec::new())));
    }
    for (key, node) in cluster.nodes.iter() {
        check_node(state, node)?;
        for tier in ContainerTier::BOTH {
            for partition in cluster.partitions.accounted_under(node.partition_in(tier)) {
                members.entry(partition).or_default().push(key);
            }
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

fn check_node(state: &State, node: &Node) -> Check {
    let mut totals = ByTier::<Account>::default();
    for container in node.container_keys().map(|key| &state.containers[key]) {
        totals[container.tier()] += &Account::container(container);
    }
    let guaranteed = totals[ContainerTier::Guaranteed];
    let lower = totals[ContainerTier::Lower];
    check_equal(&node.id, "used resources", node.guaranteed.used, guaranteed.used)?;
    check_equal(
        &node.id,
        "resources of ApplicationMasters",
        node.guaranteed.am_used,
        guaranteed.am_used,
    )?;
    check_equal(&node.id, "resources used in the lower tier", node.lower.used, lower.used)?;
    check_equal(
        &node.id,
        "ApplicationMasters in the lower tier",
        node.lower.am_used + lower.am_used,
        Resources::ZERO,
    )?;
    for tier in ContainerTier::BOTH {
        let kept = node.load(tier).containers as usize;
        check_equal(&node.id, "number of containers", kept, totals[tier].containers)?;
    }
    if node.is_lower_tier_stale {
        return Ok(());
    }
    let room = (node.lower.capacity, node.unallocated);
    check_equal(&node.id, "room in the lower tier", room, node.room_left_by_guaranteed())
}

fn check_node_lookups(cluster: &Cluster) -> Check {
    let nodes = || cluster.nodes.iter();
    let by_id = cluster.by_id.iter().map(|(id, &key)| (id, key));
    check_same_items("the nodes", "ids", by_id, nodes().map(|(key, node)| (&node.id, key)))?;

    for tier in ContainerTier::BOTH {
        let by_version =
            cluster.by_room_version[tier].iter().map(|(&version, &key)| (version, key));
        let versions = nodes().map(|(key, node)| (node.load(tier).room_version, key));
        let versions = versions.filter(|&(version, _)| version != RoomVersion::default());
        check_same_items("the nodes", "room versions", by_version, versions)?;
    }
    let listed = cluster.stale_in_lower_tier.iter().copied();
    let stale = nodes().filter(|(_, node)| node.is_lower_tier_stale).map(|(key, _)| key);
    check_same_items("the lower tier", "stale nodes", listed, stale)?;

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
    let tier = key.tier();
    let mut name = match key.is_pool() {
        true => "the non-exclusive partitions".to_owned(),
        false => format!("partition {:?}", partition.label),
    };
    let nodes = || members.iter().map(|&node| &cluster.nodes[node]);
    if tier.is_lower() {
        name += " in the lower tier";
    } else {
        let capacity = nodes().map(|node| node.guaranteed.capacity).sum();
        check_equal(&name, "capacity", partition.capacity, capacity)?;
    }

    let rooms = members.iter().filter_map(|&node| Some((node, cluster.node_room(node, tier)?)));
    partition.available_nodes.check_invariants(&name, cluster, &rooms.collect())?;
    if key.is_pool() {
        return Ok(());
    }

    check_equal(&name, "node count", partition.node_count, members.len())?;
    let reserved = nodes().filter(|node| !node.load(tier).is_open()).count();
    check_equal(&name, "reserved nodes", partition.reserved_nodes, reserved)?;
    if tier.is_lower() {
        let mut room = LowerTierRoom::default();
        nodes().for_each(|node| room.add(node));
        check_equal(&name, "room", partition.lower_tier_room, room)?;
        return check_equal(&name, "slack", partition.slack, nodes().map(Node::slack).sum());
    }
    let mut sizes = BTreeMap::<Resources, usize>::new();
    nodes().for_each(|node| *sizes.entry(node.configured_capacity()).or_default() += 1);
    check_same_items(&name, "node sizes", &partition.node_sizes, &sizes)
}
