//! The admission queue's rules, as scenarios and under random sequences of events.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use spinnery_records::ApplicationId;

use super::*;

const GPUS: usize = 2;
const NONE: [u64; 0] = [];

fn id(number: u64) -> ContainerId {
    ApplicationId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, number)
}

fn size(memory_mb: u64, vcores: u64, gpus: u64) -> Resources {
    let mut size = Resources::new(memory_mb, vcores);
    size[GPUS] = gpus;
    size
}

/// A node of 8 MB, 8 vcores and one GPU, on which container 1 runs.
fn node_running(first: Resources) -> AdmissionQueue {
    let mut queue = AdmissionQueue::new(size(8, 8, 1));
    queue.occupy(id(1), first);
    queue
}

fn admitted(queue: &mut AdmissionQueue) -> Vec<u64> {
    std::iter::from_fn(|| queue.admit()).map(|id| id.sequence()).collect()
}

fn admitted_after_heartbeat(queue: &mut AdmissionQueue) -> Vec<u64> {
    queue.heartbeat_sent();
    queue.heartbeat_applied();
    admitted(queue)
}

#[test]
fn a_container_waits_for_any_type_that_a_stopping_one_holds() {
    for held in [size(8, 1, 0), size(1, 8, 0), size(1, 1, 1)] {
        let mut queue = node_running(held);
        queue.stop(id(1));
        queue.enqueue(id(2), size(1, 1, 1));
        assert_eq!(admitted_after_heartbeat(&mut queue), NONE);
        queue.remove(id(1));
        assert_eq!(admitted(&mut queue), [2]);
    }
}

#[test]
fn a_later_container_takes_only_what_no_earlier_one_waits_for() {
    let mut queue = node_running(size(4, 1, 1));
    queue.stop(id(1));
    queue.enqueue(id(2), size(2, 1, 1));
    queue.enqueue(id(3), size(3, 1, 0));
    assert_eq!(admitted(&mut queue), NONE);
    queue.stop(id(2));
    assert_eq!(admitted(&mut queue), [3]);

    queue.enqueue(id(4), size(0, 1, 1));
    queue.enqueue(id(5), size(1, 1, 0));
    assert_eq!(admitted(&mut queue), [5]);
}

#[test]
fn an_over_granted_type_holds_nothing_back() {
    let mut queue = node_running(size(1, 9, 0));
    queue.occupy(id(2), size(1, 1, 0));
    queue.stop(id(2));
    queue.enqueue(id(3), size(1, 1, 0));
    assert_eq!(admitted(&mut queue), [3]);

    queue.set_capacity(size(1, 8, 1));
    queue.enqueue(id(4), size(1, 1, 0));
    assert_eq!(admitted(&mut queue), [4]);
}

#[test]
fn a_start_that_overtakes_a_kill_waits_for_a_heartbeat_sent_after_it() {
    let mut queue = node_running(size(8, 1, 0));
    queue.heartbeat_sent();
    queue.enqueue(id(2), size(8, 1, 0));
    queue.heartbeat_applied();
    assert_eq!(admitted(&mut queue), NONE);
    assert!(queue.wants_heartbeat());

    queue.heartbeat_sent();
    queue.stop(id(1));
    queue.heartbeat_applied();
    queue.skip_heartbeat(id(2));
    assert_eq!(admitted(&mut queue), NONE);
}

#[test]
fn a_container_beyond_the_capacity_starts_if_no_kill_is_on_its_way() {
    let mut queue = node_running(size(1, 8, 0));
    queue.enqueue(id(2), size(1, 1, 0));
    assert_eq!(admitted_after_heartbeat(&mut queue), [2]);

    queue.enqueue(id(3), size(8, 1, 0));
    queue.skip_heartbeat(id(3));
    assert_eq!(admitted(&mut queue), [3]);
}

#[test]
fn after_a_timeout_the_vcores_of_a_stopping_container_hold_nothing_back() {
    let mut queue = node_running(size(1, 8, 0));
    queue.stop(id(1));
    queue.enqueue(id(2), size(1, 1, 0));
    assert_eq!(admitted(&mut queue), NONE);
    queue.release_stopping_vcores();
    queue.enqueue(id(3), size(1, 1, 0));
    assert_eq!(admitted(&mut queue), [2, 3]);
}

#[test]
fn an_abort_marks_only_the_holders_of_what_was_lacking() {
    let mut queue = node_running(size(1, 1, 0));
    queue.occupy(id(2), size(1, 1, 1));
    queue.stop(id(1));
    queue.stop(id(2));
    queue.enqueue(id(3), size(1, 1, 1));
    assert_eq!(queue.abort(id(3)), [id(2)]);
    let marks = Vec::from_iter(queue.stopping_holders().map(|holder| holder.has_aborted_launch));
    assert_eq!(marks, [false, true]);
}

#[derive(Clone, Debug)]
enum Event {
    Start(Resources),
    Resize(Index, Resources),
    Stop(Index),
    End(Index),
    SetCapacity(Resources),
    Heartbeat,
    Timeout(Index),
}

fn any_event() -> impl Strategy<Value = Event> {
    let up_to = |most: u64| {
        (0..=most, 0..=most, 0..=most / 3)
            .prop_map(|(memory_mb, vcores, gpus)| size(memory_mb, vcores, gpus))
    };
    prop_oneof![
        4 => up_to(4).prop_map(Event::Start),
        1 => (any::<Index>(), up_to(4)).prop_map(|(which, size)| Event::Resize(which, size)),
        3 => any::<Index>().prop_map(Event::Stop),
        2 => any::<Index>().prop_map(Event::End),
        1 => up_to(12).prop_map(Event::SetCapacity),
        2 => Just(Event::Heartbeat),
        1 => any::<Index>().prop_map(Event::Timeout),
    ]
}

/// The sums over the running and the stopping holders, computed from scratch.
fn totals(queue: &AdmissionQueue) -> (Resources, Resources) {
    let sum = |is_stopping| {
        queue
            .holders
            .values()
            .filter(|holder| holder.is_stopping == is_stopping)
            .map(|holder| holder.size)
            .sum()
    };
    (sum(false), sum(true))
}

/// Admits all that may start, and checks that none takes what a stopping container still holds.
fn admit_and_check(queue: &mut AdmissionQueue) {
    while let Some(id) = queue.admit() {
        let (running, stopping) = totals(queue);
        for kind in (0..=GPUS).filter(|&kind| queue.holders[&id].size[kind] > 0) {
            let is_over_granted = running[kind] > queue.capacity[kind];
            assert!(is_over_granted || running[kind] + stopping[kind] <= queue.capacity[kind]);
        }
    }
    assert_eq!(totals(queue), (queue.running, queue.stopping));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn none_starts_in_held_resources_and_all_start_once_the_stops_are_over(
        events in prop::collection::vec(any_event(), 1..60)
    ) {
        let mut queue = AdmissionQueue::new(size(8, 8, 2));
        let mut live = vec![id(0)];
        for (number, event) in (1..).zip(events) {
            match event {
                Event::Start(size) => {
                    live.push(id(number));
                    queue.enqueue(id(number), size);
                }
                Event::Resize(which, size) => queue.resize(*which.get(&live), size),
                Event::Stop(which) => queue.stop(*which.get(&live)),
                Event::End(which) => queue.remove(*which.get(&live)),
                Event::SetCapacity(capacity) => queue.set_capacity(capacity),
                Event::Timeout(which) => {
                    queue.release_stopping_vcores();
                    queue.abort(*which.get(&live));
                }
                Event::Heartbeat => {
                    queue.heartbeat_sent();
                    queue.heartbeat_applied();
                }
            }
            admit_and_check(&mut queue);
        }
        let stopping = queue.holders.iter().filter(|(_, holder)| holder.is_stopping);
        for id in Vec::from_iter(stopping.map(|(&id, _)| id)) {
            queue.remove(id);
        }
        let waiting = Vec::from_iter(queue.waiters.iter().map(|waiter| waiter.id.sequence()));
        prop_assert!(waiting.is_sorted());
        prop_assert_eq!(admitted_after_heartbeat(&mut queue), waiting);
    }
}
