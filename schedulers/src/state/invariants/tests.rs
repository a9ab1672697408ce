//! Breaks the records in one way at a time. The check has to report each, and not panic.

use spinnery_conf::queues::{Amounts, QueuePlan, QueueSpec};
use spinnery_records::{
    ApplicationId, Ask, ContainerClass, NodeId, Priority, RequestKey, ResourceTypes, Resources,
    Tier,
};

use crate::collections::Key;
use crate::state::*;

const GB: Resources = Resources::new(1024, 1);
const GUARANTEED: ContainerTier = ContainerTier::Guaranteed;
const LOWER: ContainerTier = ContainerTier::Lower;
const DEFAULT: PartitionKey = PartitionKey::DEFAULT;

/// The key of the first record in an arena.
fn first<K: Key>() -> K {
    K::from_index(0)
}

fn missing<K: Key>() -> K {
    K::from_index(99)
}

fn leaf() -> QueueKey {
    QueueKey::from_index(1)
}

/// One application, with two containers on the first node and a reservation on the second.
fn healthy() -> State {
    let spec = QueueSpec::new("q", Amounts::percent(100.0));
    let mut state =
        State::new(QueuePlan::capacity([spec.clone()]).into(), ResourceTypes::default());
    state.add_queue(first(), "q", &spec);
    for queue in state.queues.all() {
        state.limits_mut(queue, DEFAULT).maximum = Resources::UNLIMITED;
    }
    for port in 1..=2 {
        state.add_node(NodeId::new("host", port), "/rack", GB.times(4));
    }
    let id = ApplicationId { cluster_timestamp: 1, number: 1 };
    let am =
        ApplicationMaster { asks: Vec::new(), size: GB, partition: DEFAULT, is_awaited: false };
    let app = state.add_application(id, "ann".into(), leaf(), Priority(0), None, am);
    state.start_attempt(app, Attempt::new(id.attempt(1), 0), false);
    state.set_admission_state(app, AdmissionState::Active);
    state.apply_asks(app, vec![Ask::anywhere(RequestKey::default(), GB, 5)]);
    for (action, node) in [(Action::Grant, 0), (Action::Grant, 0), (Action::Reserve, 1)] {
        let plan = PlacementPlan::single(first(), NodeKey::from_index(node), action);
        state.commit(&plan, &mut Vec::new()).unwrap();
    }
    state
}

#[test]
fn a_container_that_is_refunded_twice_is_reported() {
    let mut state = healthy();
    assert_eq!(state.check_invariants(), Ok(()));
    state.release_container(first());
    assert_eq!(state.check_invariants(), Ok(()));
    state.records.cluster.edit_load(first(), GUARANTEED, |load| load.used -= GB.times(2));
    assert_eq!(
        state.check_invariants().unwrap_err(),
        "the scheduler has [0, 0] for the used resources of host:1, but a recount gives [1024, 1]"
    );
}

fn assert_each_is_reported(faults: &[fn(&mut Records)]) {
    for (number, fault) in faults.iter().enumerate() {
        let mut state = healthy();
        fault(&mut state.records);
        assert!(state.check_invariants().is_err(), "fault {number} went unnoticed");
    }
}

#[test]
fn every_wrong_total_is_reported() {
    assert_each_is_reported(&[
        |records| records.cluster.nodes[first()].guaranteed.am_used = GB,
        |records| records.cluster.nodes[first()].guaranteed.capacity = GB,
        |records| records.cluster.nodes[first()].lower.used = GB,
        |records| records.cluster.nodes[first()].lower.capacity = GB,
        |records| records.cluster.stale_in_lower_tier.clear(),
        |records| records.cluster.partitions[DEFAULT.in_tier(LOWER)].slack = GB,
        |records| records.cluster.partitions[DEFAULT.in_tier(LOWER)].lower_tier_room.reclaimed = GB,
        |records| records.request_counts[LOWER] = 1,
        |records| records.users[first()].asking[LOWER] = 1,
        |records| records.queues[leaf()].tier = Tier::Overflow,
        |records| records.applications[first()].tier = Tier::BestEffort,
        |records| records.containers[first()].class = ContainerClass::BestEffort,
        |records| records.cluster.largest_node = None,
        |records| records.cluster.partitions.shared_count = 1,
        |records| records.cluster.partitions[DEFAULT].node_count = usize::MAX,
        |records| records.cluster.partitions[DEFAULT].reserved_nodes = 0,
        |records| records.cluster.partitions[DEFAULT].node_sizes.clear(),
        |records| records.cluster.partitions[DEFAULT].available_nodes = Default::default(),
        |records| records.cluster.partitions[PartitionKey::POOL].capacity = GB,
        |records| {
            let filter = records.shapes.filter(first()).clone();
            let nodes = &mut records.cluster.partitions[DEFAULT].available_nodes;
            nodes.note_failure(ShapeAction::Grant(first()), filter);
        },
        |records| _ = records.shapes.acquire(GUARANTEED, records.shapes.filter(first()).clone()),
        |records| records.requests[first()].count = 0,
        |records| records.applications[first()].total.containers = usize::MAX,
        |records| records.applications[first()].accounts.at_mut(missing()).used = GB,
        |records| records.applications[first()].named_locations = 1,
        |records| records.applications[first()].reservations[GUARANTEED] = 0,
        |records| records.users[first()].accounts.at_mut(PartitionKey::POOL).used = GB,
        |records| records.users[first()].runnable = u32::MAX,
        |records| records.users[first()].ams = Default::default(),
        |records| records.queues[leaf()].accounts.at_mut(DEFAULT).containers = usize::MAX,
        |records| records.queues[leaf()].running = u32::MAX,
        |records| records.queues[leaf()].leaf.asking_weight[GUARANTEED] = 0,
        |records| records.queues[leaf()].leaf.asking_users_usage = Default::default(),
        |records| records.queues[leaf()].leaf.competitors = 0,
        |records| records.queues[leaf()].counts.unmanaged.running = u64::MAX,
        |records| records.queues[first()].counts.released += 3,
    ]);
}

#[test]
fn every_dangling_key_and_a_cycle_of_queues_are_reported() {
    assert_each_is_reported(&[
        |records| drop(records.cluster.nodes.remove(first())),
        |records| _ = records.containers.remove(first()),
        |records| _ = records.reservations.remove(first()),
        |records| drop(records.requests.remove(first())),
        |records| drop(records.applications.remove(first())),
        |records| drop(records.users.remove(first())),
        |records| records.shapes.release(first()),
        |records| records.by_id.clear(),
        |records| records.cluster.nodes[first()].partition = missing(),
        |records| records.cluster.partitions[DEFAULT].reservations.clear(),
        |records| records.containers[first()].node = missing(),
        |records| records.requests[first()].partition = missing(),
        |records| records.applications[first()].queue = missing(),
        |records| records.queues[leaf()].children.push(missing()),
        |records| records.queues[leaf()].children.push(first()),
        |records| records.queues[first()].parent = Some(leaf()),
        |records| {
            let containers = &mut records.cluster.nodes[first()].containers;
            containers[1] = containers[0];
        },
    ]);
}
