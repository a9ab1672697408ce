//! Properties that hold for every queue tree and workload, on random ones from [`crate::seeds`].

mod lower_tier_load;
mod tiers;
mod world;

use spinnery_records::{ContainerGrant, MAX_RESOURCE_TYPES, Resources};
use spinnery_schedulers::{Decision, WaitKind};
use world::World;

use crate::seeds::{are_seeds_default, for_each_seed};

const SEEDS: u64 = 170;

/// `Cluster::settle` also checks the invariants after every step.
#[test]
fn limits_hold_and_whatever_waits_has_a_reason() {
    for_each_seed(SEEDS, |seed| {
        let mut world = World::new(seed);
        for _ in 0..60 {
            world.act();
            let seen = world.cluster.log.len();
            world.cluster.settle();
            for decision in &world.cluster.log[seen..] {
                if let Decision::Grant(grant) = decision {
                    assert_within_limits(&world, grant);
                }
            }
            assert_every_wait_has_a_reason(&world);
            assert_the_excess_is_warned_or_gone(&world);
        }
    });
}

/// The index follows changes only at the next `schedule`, however many there have been.
#[test]
fn reports_can_be_read_in_the_middle_of_a_batch_of_changes() {
    for_each_seed(SEEDS, |seed| {
        let mut world = World::new(seed);
        for step in 1..=48 {
            world.act();
            let cluster = &world.cluster;
            cluster.check_invariants().unwrap();
            cluster.policy_report(cluster.now);
            for &id in world.outstanding().keys() {
                cluster.waits(id).for_each(drop);
            }
            if step % 8 == 0 {
                world.cluster.settle();
                assert_every_wait_has_a_reason(&world);
            }
        }
    });
}

#[test]
fn preemption_settles_and_kills_only_the_warned_for_somebody() {
    let mut kills = 0;
    for_each_seed(SEEDS, |seed| {
        let mut world = World::new(seed);
        (0..60).for_each(|_| world.act());
        let seen = world.cluster.log.len();
        assert!(world.run_until_quiet(), "still preempting");
        assert_the_excess_is_warned_or_gone(&world);

        let log = &world.cluster.log;
        for (index, decision) in log.iter().enumerate().skip(seen) {
            let Decision::Kill(victim) = decision else { continue };
            let node = &world.grant_of(*victim).node;
            if world.shrunken_nodes.contains(node) {
                continue;
            }
            assert!(log[..index].contains(&Decision::Warn(*victim)));
            let uses_room = |later: &Decision| matches!(later, Decision::Grant(grant) | Decision::Resized(grant) if grant.node == *node);
            assert!(log[index..].iter().any(uses_room), "{victim} was killed in vain");
            kills += 1;
        }
    });
    assert!(kills > 100 || !are_seeds_default(), "the workloads are too tame: {kills} kills");
}

#[test]
fn a_seed_replays_exactly() {
    let history = |seed| {
        let mut world = World::new(seed);
        (0..60).for_each(|_| world.act());
        world.run_until_quiet();
        world.cluster.log
    };
    for_each_seed(20, |seed| assert_eq!(history(seed), history(seed)));
}

/// On a node that was resized with a deadline, the containers without a warning fit, and from the
/// deadline on all do.
fn assert_the_excess_is_warned_or_gone(world: &World) {
    let cluster = &world.cluster;
    let warned = cluster.standing_warnings();
    for (node, &deadline) in &world.overcommit_deadlines {
        let Some(usage) = cluster.node_usage(node) else { continue };
        let mut staying = cluster.containers_on(node);
        if cluster.now < deadline {
            staying.retain(|grant| !warned.contains(&grant.id));
        }
        let used = staying.iter().map(|grant| grant.resources).sum();
        assert!(world.counted(used).fits_in(&usage.capacity), "{node} keeps {staying:?}");
    }
}

/// Nodes and maximums may shrink below what is held, so limits are checked only at the time of a
/// grant.
fn assert_within_limits(world: &World, grant: &ContainerGrant) {
    let cluster = &world.cluster;
    if cluster.container(grant.id).is_none() {
        return;
    }
    let within = |used: Resources, limit: Resources| {
        let asked = world.counted(grant.resources);
        (0..MAX_RESOURCE_TYPES).all(|kind| asked[kind] == 0 || used[kind] <= limit[kind])
    };
    let node = cluster.node_usage(&grant.node).unwrap();
    assert!(within(node.used, node.capacity), "{grant:?} overfills {node:?}");
    let partition = world.cluster.node_label(&grant.node);
    if world.is_lent(partition) {
        return;
    }
    let leaf = cluster.application_usage(grant.id.application()).unwrap().queue;
    for queue in cluster.queue_reports(partition) {
        if format!("{leaf}.").starts_with(&format!("{}.", queue.path))
            && queue.absolute_maximum_capacity < 1.0
        {
            assert!(within(queue.used, queue.maximum), "{grant:?} overfills {}", queue.path);
        }
    }
}

/// `waits` searches for a node and checks the limits afresh, without the index that placement uses,
/// and gives no reason for a request that fits and is allowed.
fn assert_every_wait_has_a_reason(world: &World) {
    let cluster = &world.cluster;
    for (&id, asks) in &world.outstanding() {
        let waits: Vec<_> = cluster.waits(id).collect();
        assert!(waits.iter().all(|wait| !wait.to_string().contains("application_")));
        let is_admitted = world.is_admitted(id);
        // Limits on ApplicationMasters are checked again within a heartbeat, not at every release.
        assert!(
            !is_admitted || waits.len() >= asks.len(),
            "{id} asks for {asks:?} and waits for {waits:?}"
        );
        if waits.len() != asks.len() {
            continue;
        }
        for (ask, wait) in asks.iter().zip(&waits) {
            if wait.kind == WaitKind::NoRoom || wait.explanation.contains("No node has") {
                assert_eq!(world.node_with_room_for(ask), None, "{id} waits for {wait}");
            }
        }
    }
}
