//! The lower tier's starts and evictions, as scenarios and under random sequences of events.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use spinnery_records::{ApplicationId, ContainerClass, NodeId, Priority, RequestKey};

use super::*;

const OURS: SchedulerAbilities = SchedulerAbilities { knows_tiers: true, counts_vcores: true };
const APACHE: SchedulerAbilities = SchedulerAbilities { knows_tiers: false, counts_vcores: true };
const CAPACITY: Resources = Resources::new(100, 4);

fn id(number: u64) -> ContainerId {
    ApplicationId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, number)
}

fn grant(id: ContainerId, class: ContainerClass, resources: Resources) -> ContainerGrant {
    ContainerGrant {
        id,
        node: NodeId::new("node", 1),
        user: "alice".into(),
        resources,
        request: RequestKey { priority: Priority(0), request_id: 0 },
        partition: "".into(),
        is_am: false,
        class,
        version: 0,
        granted_at: Timestamp(0),
    }
}

/// A node that is set to reclaim without a warm-up, on which the guaranteed container 1 runs.
fn node_running(first: Resources, queue_length: usize) -> LowerTier {
    let settings = ReclaimSettings {
        reclaims_memory: true,
        reclaims_vcores: true,
        warm_up: Duration::ZERO,
        ..Default::default()
    };
    let mut tier = LowerTier::new(&settings, QueuePolicy::ByQueueLength(queue_length), CAPACITY);
    tier.occupy(&grant(id(1), ContainerClass::Guaranteed, first), Timestamp(0));
    tier
}

#[test]
fn nothing_is_decided_until_the_resource_manager_is_known() {
    let mut tier = node_running(Resources::new(10, 1), 0);
    tier.queue().push(id(2), Resources::new(10, 1));
    assert_eq!(tier.next_decision(Resources::ZERO), None);
    tier.set_scheduler(OURS);
    assert_eq!(tier.next_decision(Resources::ZERO), Some(Decision::Start(id(2))));
}

#[test]
fn a_start_is_refused_only_after_a_heartbeat_that_was_sent_after_it() {
    let mut tier = node_running(Resources::new(50, 1), 5);
    tier.set_scheduler(OURS);
    let arriving = Resources::new(50, 1);
    tier.queue().heartbeat_sent();
    tier.queue().push(id(2), Resources::new(10, 1));
    tier.queue().heartbeat_applied();
    assert_eq!(tier.next_decision(arriving), None);
    tier.queue().heartbeat_sent();
    tier.queue().heartbeat_applied();
    assert!(matches!(
        tier.next_decision(arriving),
        Some(Decision::Refuse(_, StartRefusal::NoRoom(_)))
    ));
}

#[test]
fn under_apaches_resource_manager_nothing_is_reclaimed_and_none_overtakes() {
    let mut tier = node_running(Resources::new(80, 1), 2);
    tier.record(id(1), Duration::ZERO, Usage::ZERO);
    assert_eq!(tier.report().slack, Some(Resources::new(50, 0)));
    tier.set_scheduler(APACHE);
    assert_eq!(tier.report().slack, None);
    for (number, memory_mb) in [(2, 30), (3, 10), (4, 10)] {
        tier.queue().push(id(number), Resources::new(memory_mb, 1));
    }
    let full = StartRefusal::QueueFull { capacity: 2 };
    assert_eq!(tier.next_decision(Resources::ZERO), Some(Decision::Refuse(id(4), full)));
    assert_eq!(tier.next_decision(Resources::ZERO), None);
    tier.remove(id(1));
    assert_eq!(tier.next_decision(Resources::ZERO), Some(Decision::Start(id(2))));
}

#[test]
fn a_container_that_grows_counts_at_its_new_size_until_it_is_measured() {
    let mut tier = node_running(Resources::new(50, 1), 0);
    tier.occupy(&grant(id(2), ContainerClass::BestEffort, Resources::new(50, 1)), Timestamp(1));
    tier.record(id(1), Duration::ZERO, Usage::ZERO);
    tier.update(&grant(id(1), ContainerClass::Guaranteed, Resources::new(90, 1)));
    let evicted = tier.evict_for_start(id(1));
    assert_eq!(Vec::from_iter(evicted.iter().map(|eviction| eviction.container)), [id(2)]);
}

#[test]
fn after_a_restart_a_guaranteed_start_evicts_only_for_memory_that_has_been_measured() {
    let mut tier = node_running(Resources::new(20, 1), 0);
    tier.recover(&grant(id(2), ContainerClass::Guaranteed, Resources::new(80, 1)), Timestamp(1));
    tier.recover(&grant(id(3), ContainerClass::BestEffort, Resources::new(50, 1)), Timestamp(2));
    tier.set_scheduler(OURS);
    assert_eq!(tier.evict_for_start(id(1)), []);
    tier.record(id(2), Duration::ZERO, Usage::of(Resources::new(40, 1)));
    tier.record(id(3), Duration::ZERO, Usage::of(Resources::new(50, 1)));
    let evicted = tier.evict_for_start(id(1));
    assert_eq!(Vec::from_iter(evicted.iter().map(|eviction| eviction.container)), [id(3)]);
}

#[derive(Clone, Debug)]
enum Event {
    Guaranteed(Resources),
    Opportunistic(Resources),
    Promote(Index),
    End(Index),
    Heartbeat,
}

fn any_event() -> impl Strategy<Value = Event> {
    let size = || (1..60u64, 1..3u64).prop_map(|(memory, vcores)| Resources::new(memory, vcores));
    prop_oneof![
        size().prop_map(Event::Guaranteed),
        size().prop_map(Event::Opportunistic),
        size().prop_map(Event::Opportunistic),
        any::<Index>().prop_map(Event::Promote),
        any::<Index>().prop_map(Event::End),
        Just(Event::Heartbeat),
    ]
}

fn make_room_for(tier: &mut LowerTier, guaranteed: ContainerId) {
    for eviction in tier.evict_for_start(guaranteed) {
        assert!(!tier.holders[&eviction.container].is_guaranteed);
        tier.remove(eviction.container);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn without_reclamation_the_lower_tier_runs_only_in_unallocated_room(
        knows_tiers in any::<bool>(),
        queue_length in 0..3usize,
        events in prop::collection::vec(any_event(), 1..60),
    ) {
        let policy = QueuePolicy::ByQueueLength(queue_length);
        let mut tier = LowerTier { configured_policy: policy, capacity: CAPACITY, ..Default::default() };
        tier.set_scheduler(SchedulerAbilities { knows_tiers, counts_vcores: true });
        let mut sizes = BTreeMap::new();
        for (number, event) in (1..).zip(events) {
            let is_heartbeat = matches!(event, Event::Heartbeat);
            let any_so_far = |which: Index| id(which.index(number as usize) as u64);
            match event {
                Event::Guaranteed(size) => {
                    tier.occupy(&grant(id(number), ContainerClass::Guaranteed, size), Timestamp(number));
                    make_room_for(&mut tier, id(number));
                }
                Event::Opportunistic(size) => {
                    sizes.insert(id(number), size);
                    tier.queue().push(id(number), size);
                }
                Event::Promote(which) => {
                    let id = any_so_far(which);
                    if let Some(size) = tier.holders.get(&id).map(|holder| holder.size) {
                        tier.update(&grant(id, ContainerClass::Guaranteed, size));
                        make_room_for(&mut tier, id);
                    }
                }
                Event::End(which) => tier.remove(any_so_far(which)),
                Event::Heartbeat => {
                    tier.queue().heartbeat_sent();
                    tier.queue().heartbeat_applied();
                }
            }
            while let Some(decision) = tier.next_decision(Resources::ZERO) {
                if let Decision::Start(id) = decision {
                    let grant = grant(id, ContainerClass::Opportunistic, sizes[&id]);
                    tier.occupy(&grant, Timestamp(number));
                }
            }
            let report = tier.report();
            let held: Resources = tier.holders.values().map(|holder| holder.size).sum();
            prop_assert!(report.running == 0 || held.fits_in(&CAPACITY));
            if is_heartbeat || !knows_tiers {
                prop_assert!(report.queued <= report.queue_capacity);
            }
        }
    }
}
