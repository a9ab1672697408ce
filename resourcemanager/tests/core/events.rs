//! The order and the content of the core's lifecycle events.

use std::collections::BTreeMap;
use std::time::Duration;

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

const USAGE: ContainerUsage = ContainerUsage { memory_mb: 100, peak_memory_mb: 900, cores: 0.5 };

impl Rig {
    /// The events since the last call.
    fn take_events(&mut self) -> Vec<Event> {
        self.events.drain(..).flatten().collect()
    }

    /// The same, in a few words each.
    pub fn take_outline(&mut self) -> Vec<String> {
        self.take_events().iter().map(outline).collect()
    }
}

fn outline(event: &Event) -> String {
    use EventKind::*;
    match &event.kind {
        ApplicationSubmitted { context, queue } => format!("{} submits to {queue}", context.user),
        ApplicationStarted { .. } => "started".into(),
        ApplicationFinished { state, final_status, .. } => format!("{state} as {final_status}"),
        AttemptStateChanged { id, state } => format!("attempt {} {state}", id.number),
        ContainerGranted { container } => format!("granted {}", container.id.sequence()),
        ContainerResized { container } => format!("resized to {}", container.resources.memory_mb()),
        ContainerClassChanged { container } => format!("changed to {}", container.class),
        ContainerFinished { container, exit, .. } => {
            format!("finished {} with {}", container.id.sequence(), exit.status.0)
        }
        ReleasedContainerExited { id, exit, .. } => {
            format!("exited {} with {}", id.sequence(), exit.status.0)
        }
        NodeAdded { id, .. } => format!("added {}", id.host),
        NodeRemoved { id, state } => format!("removed {} as {state}", id.host),
    }
}

#[test]
fn an_applications_events_come_in_the_order_of_its_life() {
    let mut rig = Rig::with_nodes(&["a"]);
    rig.submit_with(|_| {}).unwrap();
    let attempt = rig.last_am().id.attempt;
    rig.register(attempt).unwrap();
    let worker = rig.obtain(attempt, 1)[0];
    rig.report("a", vec![exited(worker, 0)]);
    rig.finish(attempt, FinalStatus::Succeeded).unwrap();
    rig.end_am(0);
    let expected = [
        "added a",
        "alice submits to root.default",
        "attempt 1 SCHEDULED",
        "granted 1",
        "attempt 1 ALLOCATED",
        "attempt 1 LAUNCHED",
        "started",
        "attempt 1 RUNNING",
        "granted 2",
        "finished 2 with 0",
        "attempt 1 FINISHING",
        "FINISHED as SUCCEEDED",
        "finished 1 with 0",
        "attempt 1 FINISHED",
    ];
    assert_eq!(rig.take_outline(), expected);
}

#[test]
fn a_lost_node_fails_the_attempt_and_the_application_starts_only_once() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|_| {}).unwrap();
    rig.register(id.attempt(1)).unwrap();
    rig.join("a", Vec::new()).unwrap();
    assert_eq!(rig.take_outline().last().unwrap(), "attempt 1 RUNNING", "`a` was added twice");

    rig.call(|reply| Input::UnregisterNode(node("a"), reply)).unwrap();
    rig.join("b", Vec::new()).unwrap();
    rig.register(id.attempt(2)).unwrap();
    rig.kill("alice", id).unwrap();
    let expected = [
        "finished 1 with -100",
        "attempt 1 FAILED",
        "attempt 2 SCHEDULED",
        "removed a as SHUTDOWN",
        "added b",
        "granted 1",
        "attempt 2 ALLOCATED",
        "attempt 2 LAUNCHED",
        "attempt 2 RUNNING",
        "attempt 2 KILLED",
        "finished 1 with -100",
        "KILLED as KILLED",
    ];
    assert_eq!(rig.take_outline(), expected);
}

#[test]
fn an_application_that_no_queue_takes_finishes_without_an_attempt() {
    let mut rig = Rig::with_nodes(&[]);
    rig.submit_with(|submission| submission.queue = "absent".into()).unwrap();
    assert_eq!(rig.take_outline(), ["alice submits to absent", "FAILED as FAILED"]);
}

#[test]
fn a_containers_end_has_its_grant_its_measured_use_and_wall_clock_times() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let granted_at = rig.now + 60 * MINUTE;
    rig.deliver(Input::WallClockSet(granted_at));
    let id = rig.obtain(attempt, 1)[0];
    rig.wait(MINUTE);
    rig.take_events();

    // The node repeats the end until the ApplicationMaster has confirmed it.
    for _ in 0..2 {
        rig.final_usage.insert(id, USAGE);
        rig.report("a", vec![exited(id, 3)]);
    }
    let events = rig.take_events();
    let [Event { at, kind: EventKind::ContainerFinished { container, was_launched, exit } }] =
        &events[..]
    else {
        panic!("{events:?}");
    };
    assert_eq!(*at, granted_at + MINUTE);
    let expected = ContainerInfo {
        id,
        node: node("a"),
        resources: GB,
        is_am: false,
        class: ContainerClass::Guaranteed,
        granted_at,
    };
    assert_eq!(*container, expected);
    assert!(was_launched);
    let diagnostics = exited(id, 3).diagnostics.into();
    assert_eq!(
        *exit,
        ContainerExit {
            status: ExitStatus(3),
            diagnostics,
            usage: Some(USAGE),
            is_eviction: false
        }
    );
}

#[test]
fn the_measured_use_of_a_released_container_follows_when_its_node_has_stopped_it() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    let id = rig.obtain(attempt, 1)[0];
    rig.report("a", vec![ContainerStatus::running(id)]);
    rig.take_events();
    rig.allocate(attempt, AllocateCall { releases: vec![id], ..AllocateCall::default() }).unwrap();
    assert_eq!(rig.take_outline(), [format!("finished {} with -100", id.sequence())]);

    rig.final_usage.insert(id, USAGE);
    rig.report("a", vec![exited(id, 143)]);
    let events = rig.take_events();
    let [Event { kind: EventKind::ReleasedContainerExited { exit, .. }, .. }] = &events[..] else {
        panic!("{events:?}");
    };
    assert_eq!(exit.usage, Some(USAGE));
}

#[test]
fn a_round_has_one_list_of_events_and_a_quiet_round_has_none() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    rig.take_events();
    let ids = rig.obtain(attempt, 5);
    rig.report("a", ids.into_iter().map(ContainerStatus::running).collect());
    rig.poll(attempt);
    assert_eq!(Vec::from_iter(rig.events.iter().map(Vec::len)), [5]);
}

#[test]
fn every_container_of_a_sliced_release_finishes_once() {
    let mut rig = Rig::with_nodes(&[]);
    rig.node_size = GB.times(5000);
    rig.join("a", Vec::new()).unwrap();
    let attempt = rig.start_unmanaged();
    rig.obtain(attempt, 5000);
    rig.wait(Duration::ZERO);
    rig.kill("alice", attempt.application).unwrap();
    rig.wait(Duration::ZERO);

    let mut lives: BTreeMap<ContainerId, Vec<&str>> = BTreeMap::new();
    for event in rig.take_events() {
        let (container, step) = match event.kind {
            EventKind::ContainerGranted { container } => (container, "granted"),
            EventKind::ContainerFinished { container, .. } => (container, "finished"),
            _ => continue,
        };
        lives.entry(container.id).or_default().push(step);
    }
    assert_eq!(lives.len(), 5000);
    assert!(lives.values().all(|life| *life == ["granted", "finished"]));
}

#[test]
fn recovery_repeats_no_event() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    stored.rig.take_events();
    stored.restart();
    stored.rig.join("a", vec![ContainerStatus::running(am), exited(worker, 0)]).unwrap();
    stored.register(am.attempt);
    assert_eq!(stored.rig.take_outline(), ["added a", "finished 2 with 0"]);
}
