//! A system clock that is set, and a ResourceManager that stands still.

use std::time::Duration;

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

const HOUR: Duration = Duration::from_hours(1);

impl Rig {
    /// Lets time pass in which the core does not run at all.
    fn freeze(&mut self, length: Duration) {
        self.now = self.now + length;
        self.deliver(Input::Paused(length));
    }

    fn node_state(&self, host: &str) -> NodeState {
        self.core.find_node_report(&node(host)).unwrap().state
    }
}

#[test]
fn tokens_and_reports_follow_the_wall_clock_and_timers_and_meters_do_not() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|submission| submission.lifetime = Some(5 * MINUTE)).unwrap();
    let attempt = id.attempt(1);
    rig.register(attempt).unwrap();
    let wall = rig.now + HOUR;
    rig.deliver(Input::WallClockSet(wall));

    let allocation = rig.allocate(attempt, wanting(1)).unwrap();
    assert_eq!((allocation.at, allocation.granted[0].grant.granted_at), (wall, wall));
    assert_eq!(rig.application(id).deadline, Some(wall + 5 * MINUTE));
    assert_eq!(rig.node_state("a"), NodeState::Running);
    let later = rig.submit_with(|_| {}).unwrap();
    assert_eq!(rig.application(later).context.submitted_at, wall);
    assert_eq!(rig.last_am().granted_at, wall);

    rig.wait(4 * MINUTE);
    assert_eq!(rig.state(id), ApplicationState::Running);
    rig.wait(MINUTE);
    let report = rig.application(id);
    assert_eq!(report.finished_at, Some(wall + 5 * MINUTE));
    assert_eq!(report.details.unwrap().resource_seconds, GB.times(2 * 300));
}

#[test]
fn a_new_deadline_is_read_on_the_wall_clock_also_when_that_is_set_back() {
    let mut rig = Rig::with_nodes(&["a"]);
    let application = rig.start_unmanaged().application;
    rig.deliver(Input::WallClockSet(Timestamp(1000)));
    let deadline = Timestamp(1000) + MINUTE;
    let set = rig.call(|reply| Input::SetDeadline {
        caller: caller("alice"),
        application,
        deadline,
        reply,
    });
    assert_eq!(set.unwrap(), deadline);
    rig.wait(MINUTE / 2);
    assert_eq!(rig.state(application), ApplicationState::Running);
    rig.wait(MINUTE / 2);
    assert_eq!(rig.application(application).finished_at, Some(deadline));
}

#[test]
fn a_lifetime_that_began_on_a_slow_clock_is_not_over_at_the_next_start() {
    let mut stored = Stored::new();
    let submission = Submission { lifetime: Some(5 * MINUTE), ..stored.rig.submission() };
    let id = submission.id;
    stored.call(|reply| Input::Submit(Box::new(submission), reply));
    stored.write();
    let wall = stored.rig.now + HOUR;
    stored.rig.deliver(Input::WallClockSet(wall));
    stored.write();

    stored.rig.now = wall;
    stored.restart();
    stored.rig.wait(MINUTE);
    stored.write();
    assert_eq!(stored.rig.state(id), ApplicationState::Accepted);
    assert_eq!(stored.rig.application(id).deadline, Some(wall + 5 * MINUTE));
}

/// An application with a lifetime of two hours, and its deadline.
fn stored_with_lifetime() -> (Stored, ApplicationId, Timestamp) {
    let mut stored = Stored::new();
    stored.rig.now = stored.rig.now + 10 * HOUR;
    stored.restart();
    let submission = Submission { lifetime: Some(2 * HOUR), ..stored.rig.submission() };
    let id = submission.id;
    let deadline = stored.rig.now + 2 * HOUR;
    stored.call(|reply| Input::Submit(Box::new(submission), reply));
    stored.write();
    (stored, id, deadline)
}

#[test]
fn a_stored_deadline_holds_when_a_clock_that_was_wrong_at_the_start_is_corrected() {
    for error_ms in [-3_600_000, 3_600_000] {
        let (mut stored, id, deadline) = stored_with_lifetime();
        let right = stored.rig.now;
        stored.rig.now = Timestamp(right.0.strict_add_signed(error_ms));
        stored.start(settings());
        stored.rig.deliver(Input::WallClockSet(right));
        stored.rig.wait(2 * HOUR - MINUTE);
        stored.write();
        assert_eq!(stored.rig.application(id).deadline, Some(deadline));
        assert_eq!(stored.rig.state(id), ApplicationState::Accepted);
        stored.rig.wait(MINUTE);
        stored.write();
        assert_eq!(stored.rig.state(id), ApplicationState::Killed);
    }
}

#[test]
fn a_clock_that_jumps_ahead_ends_no_recovered_application() {
    let (mut stored, id, deadline) = stored_with_lifetime();
    stored.restart();
    stored.rig.deliver(Input::WallClockSet(stored.rig.now + 24 * HOUR));
    stored.rig.wait(HOUR);
    stored.write();
    assert_eq!(stored.rig.state(id), ApplicationState::Accepted);
    stored.rig.deliver(Input::WallClockSet(stored.rig.now));
    assert_eq!(stored.rig.application(id).deadline, Some(deadline));
}

#[test]
fn a_freeze_counts_against_no_node_am_or_unstarted_container() {
    let mut rig = Rig::with_nodes(&["a"]);
    let attempt = rig.start_unmanaged();
    rig.obtain(attempt, 1);
    rig.wait(MINUTE);
    rig.freeze(HOUR);

    // Each expires when the ResourceManager has listened for its whole interval.
    rig.wait(3 * MINUTE);
    assert_eq!(rig.used(), GB);
    rig.wait(MINUTE);
    assert_eq!(rig.used(), Resources::ZERO);
    rig.wait(4 * MINUTE);
    assert_eq!(rig.state(attempt.application), ApplicationState::Running);
    rig.wait(MINUTE);
    assert_eq!(rig.state(attempt.application), ApplicationState::Failed);
    rig.wait(9 * MINUTE);
    assert_eq!(rig.node_state("a"), NodeState::Running);
    rig.wait(MINUTE);
    assert_eq!(rig.node_state("a"), NodeState::Lost);
}

#[test]
fn a_node_that_calls_after_a_freeze_has_the_usual_interval() {
    let mut rig = Rig::with_nodes(&["a"]);
    rig.freeze(HOUR);
    rig.report("a", Vec::new());
    rig.wait(20 * MINUTE);
    assert_eq!(rig.node_state("a"), NodeState::Lost);
}

#[test]
fn a_freeze_does_not_shorten_the_wait_for_nodes_after_a_restart() {
    let mut stored = Stored::new();
    let (am, _) = stored.running(false);
    stored.rig.join("absent", Vec::new()).unwrap();
    stored.write();
    stored.start(CoreSettings { node_wait: MINUTE, ..settings() });
    stored.rig.freeze(HOUR);
    stored.rig.join("a", vec![ContainerStatus::running(am)]).unwrap();
    stored.register(am.attempt);
    assert!(stored.rig.obtain(am.attempt, 1).is_empty());
    stored.rig.wait(MINUTE);
    assert_eq!(stored.rig.poll(am.attempt).granted.len(), 1);
}
