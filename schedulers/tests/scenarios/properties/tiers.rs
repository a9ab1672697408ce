//! Properties of the tiers, on random worlds with random events in the lower tier.

use std::collections::BTreeMap;

use spinnery_conf::queues::SchedulerKind;
use spinnery_records::{
    Ask, ContainerClass, ContainerGrant, ContainerId, ExecutionType, Location, MAX_RESOURCE_TYPES,
    Tier,
};
use spinnery_schedulers::{Decision, WaitKind};

use super::lower_tier_load::LowerTierLoad;
use super::world::{NODES, World};
use crate::cluster::{key, node};
use crate::seeds::{are_seeds_default, for_each_seed};

const SEEDS: u64 = 60;

/// The guaranteed tier's decisions so far. Opportunistic containers use up ids, so containers are
/// numbered afresh in the order of their grants.
fn guaranteed_decisions(world: &World) -> Vec<Decision> {
    let mut numbers = BTreeMap::<ContainerId, ContainerId>::new();
    let mut decisions = world.cluster.log.clone();
    decisions.retain_mut(|decision| {
        let id = match decision {
            Decision::Grant(grant) if grant.class.is_guaranteed() => {
                let renumbered = grant.id.attempt.container(0, numbers.len() as u64);
                numbers.insert(grant.id, renumbered);
                &mut grant.id
            }
            Decision::Grant(grant)
            | Decision::Resized(grant)
            | Decision::ClassChanged { grant, .. } => &mut grant.id,
            Decision::Warn(id) | Decision::Withdraw(id) | Decision::Kill(id) => id,
            Decision::Notice(_) => return false,
        };
        numbers.get(id).map(|&renumbered| *id = renumbered).is_some()
    });
    decisions
}

/// That covers which containers are granted, where and when, and which are preempted, under every
/// ordering.
#[test]
fn the_guaranteed_decisions_are_the_same_with_and_without_load_in_the_lower_tier() {
    let mut lower_grants = 0;
    for_each_seed(SEEDS, |seed| {
        let [mut alone, mut loaded] = [seed; 2].map(World::new);
        LowerTierLoad::new(seed, &mut alone);
        let mut load = LowerTierLoad::new(seed, &mut loaded);
        for step in 0..60 {
            alone.act();
            loaded.act();
            load.act(&mut loaded);
            alone.cluster.settle();
            loaded.cluster.settle();
            assert_eq!(guaranteed_decisions(&loaded), guaranteed_decisions(&alone), "step {step}");
        }
        let ledgers = |world: &World| {
            let mut queues = world.cluster.policy_report(world.cluster.now).queues;
            queues.retain(|queue| !queue.is_lower_tier);
            queues
        };
        assert_eq!(ledgers(&loaded), ledgers(&alone));
        lower_grants += loaded.cluster.queue_reports("")[0].counts.allocated_in_lower_tier;
    });
    assert!(lower_grants > 1000 || !are_seeds_default(), "too tame: {lower_grants} grants");
}

/// `Cluster::settle` also checks the invariants after every step.
#[test]
fn each_class_keeps_to_its_room_and_whatever_waits_has_a_reason() {
    let mut promotions = 0;
    for_each_seed(SEEDS, |seed| {
        let mut world = World::with_tiers(seed);
        let mut load = LowerTierLoad::new(seed, &mut world);
        for step in 0..60 {
            world.act();
            load.act(&mut world);
            if step % 3 == 0 {
                load.move_a_container(&mut world);
            }
            world.cluster.check_invariants().unwrap();
            let seen = world.cluster.log.len();
            world.cluster.settle();
            assert_grants_are_allowed(&world, &world.cluster.log[seen..]);
            assert_every_wait_has_a_reason(&world);
            assert_nothing_is_left_to_promote(&world);
            world.cluster.standing_warnings();
        }
        assert!(world.run_until_quiet(), "still preempting");
        promotions += world.cluster.queue_reports("")[0].counts.promoted;
    });
    assert!(promotions > 100 || !are_seeds_default(), "too tame: {promotions} promotions");
}

fn assert_grants_are_allowed(world: &World, decisions: &[Decision]) {
    let cluster = &world.cluster;
    for (index, decision) in decisions.iter().enumerate() {
        let Decision::Grant(grant) = decision else { continue };
        let tier = cluster.application_usage(grant.id.application()).unwrap().tier;
        let is_allowed = match grant.class {
            ContainerClass::Guaranteed => grant.is_am || tier != Tier::BestEffort,
            ContainerClass::BestEffort => !grant.is_am && tier != Tier::Guaranteed,
            ContainerClass::Opportunistic => !grant.is_am,
        };
        assert!(is_allowed, "{grant:?} for a {tier} application");
        if grant.class.is_guaranteed() {
            super::assert_within_limits(world, grant);
            continue;
        }
        let takes_room_back = |later: &Decision| match later {
            Decision::Grant(other) | Decision::Resized(other) => {
                other.node == grant.node && other.class.is_guaranteed()
            }
            _ => false,
        };
        if !decisions[index..].iter().any(takes_room_back) {
            assert_fits_in_lower_tier(world, grant);
        }
    }
}

fn assert_fits_in_lower_tier(world: &World, grant: &ContainerGrant) {
    let node = world.cluster.node_usage(&grant.node).unwrap();
    assert!(node.lower_tier_support >= grant.class.needed_support(), "{grant:?} on {node:?}");
    let asked = world.counted(grant.resources);
    let used = node.used + node.lower_tier.used;
    let most = node.capacity + node.slack;
    let fits = (0..MAX_RESOURCE_TYPES).all(|kind| asked[kind] == 0 || used[kind] <= most[kind]);
    assert!(fits, "{grant:?} overfills {node:?}");
}

/// `waits` gives no reason for a request that fits and is allowed. An overflow application's
/// request needs one in each tier.
fn assert_every_wait_has_a_reason(world: &World) {
    let cluster = &world.cluster;
    for &id in world.applications().iter().filter(|&&id| world.is_admitted(id)) {
        let is_overflow = cluster.application_usage(id).unwrap().tier == Tier::Overflow;
        let asks = cluster.demand(id).unwrap().asks;
        let totals = asks.iter().filter(|ask| ask.location == Location::Anywhere);
        let reasons = |ask: &Ask| match ask.execution_type {
            ExecutionType::Guaranteed if is_overflow && ask.key != key(0) => 2,
            _ => 1,
        };
        let waits: Vec<_> = cluster.waits(id).collect();
        assert!(
            waits.len() >= totals.map(reasons).sum(),
            "{id} asks for {asks:?} and waits for {waits:?}"
        );
    }
}

/// Under Fair, only a maximum, a reservation or a lack of room can hold up a promotion.
fn assert_nothing_is_left_to_promote(world: &World) {
    let cluster = &world.cluster;
    if cluster.plan().kind != SchedulerKind::Fair {
        return;
    }
    let queues = cluster.queue_reports("");
    for grant in (0..NODES).flat_map(|number| cluster.containers_on(&node(number))) {
        let id = grant.id.application();
        let application = cluster.application_usage(id).unwrap();
        let node = cluster.node_usage(&grant.node).unwrap();
        let path = format!("{}.", application.queue);
        let mut above = queues.iter().filter(|queue| path.starts_with(&format!("{}.", queue.path)));
        let is_left = grant.class == ContainerClass::BestEffort
            && application.tier != Tier::BestEffort
            && node.reserved.is_zero()
            && grant.resources.fits_in(&(node.capacity - node.used))
            && above.all(|queue| {
                grant.resources.fits_in(&(queue.configured_maximum - queue.used - queue.reserved))
            })
            && !matches!(
                cluster.why(id).map(|wait| wait.kind),
                Some(
                    WaitKind::QueueRunningLimit
                        | WaitKind::UserRunningLimit
                        | WaitKind::QueueAmLimit
                )
            );
        assert!(!is_left, "{grant:?} has not been promoted");
    }
}
