//! How attempts and their applications fail, finish and are killed.

use spinnery_records::ApplicationState::{Accepted, Failed, Finished, Killed, Running};
use spinnery_records::{ContainerStatus, ExitStatus, FinalStatus, Resources};
use spinnery_resourcemanager::core::{CoreSettings, Input, LaunchFailure, Refusal};

use crate::rig::*;

#[test]
fn an_am_runs_on_after_its_final_status_until_it_exits() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|_| {}).unwrap();
    let am = rig.last_am().id;
    assert_eq!((rig.state(id), am.sequence()), (Accepted, 1));
    rig.register(am.attempt).unwrap();
    assert_eq!(rig.state(id), Running);

    rig.finish(am.attempt, FinalStatus::Failed).unwrap();
    assert_eq!((rig.state(id), rig.application(id).final_status), (Finished, FinalStatus::Failed));
    assert_eq!(rig.diagnostics(id), "the AM's diagnostics");
    rig.kill("alice", id).unwrap();
    assert_eq!(rig.report("a", vec![ContainerStatus::running(am)]).stop, []);

    let response = rig.report("a", vec![exited(am, 1)]);
    assert_eq!((&response.forget[..], &response.ended_applications[..]), (&[am][..], &[id][..]));
    assert_eq!((rig.state(id), rig.used(), rig.launches.len()), (Finished, Resources::ZERO, 1));
}

#[test]
fn an_am_that_lingers_after_its_final_status_is_stopped_however_often_it_calls() {
    let mut rig = Rig::with_nodes(&["a"]);
    rig.submit_with(|_| {}).unwrap();
    let am = rig.last_am().id;
    rig.register(am.attempt).unwrap();
    rig.finish(am.attempt, FinalStatus::Succeeded).unwrap();
    rig.report("a", vec![ContainerStatus::running(am)]);
    rig.wait(6 * MINUTE);
    assert_eq!(rig.obtain(am.attempt, 1), []);
    rig.wait(6 * MINUTE);
    assert_eq!(rig.report("a", vec![ContainerStatus::running(am)]).stop, [am]);
}

#[test]
fn the_last_failed_attempt_fails_the_application_with_its_cause() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|_| {}).unwrap();
    rig.end_am(3);
    assert_eq!((rig.state(id), rig.last_am().id.attempt), (Accepted, id.attempt(2)));
    rig.end_am(4);
    assert_eq!(rig.state(id), Failed);
    assert_eq!(
        rig.diagnostics(id),
        format!(
            "Application {id} failed 2 times (global limit =5; local limit is =2) due to AM \
             Container for {} exited with  exitCode: 4\nFailing this attempt.Diagnostics: the \
             node's diagnostics. Failing the application.",
            id.attempt(2)
        )
    );
}

#[test]
fn an_application_gets_no_more_attempts_than_the_cluster_allows() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|submission| submission.max_attempts = Some(99)).unwrap();
    while rig.state(id) != Failed {
        rig.end_am(1);
    }
    assert_eq!(rig.launches.len(), 5);
}

#[test]
fn failures_that_are_old_or_caused_by_the_cluster_do_not_count() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|submission| submission.failure_window = Some(MINUTE)).unwrap();
    rig.end_am(1);
    for status in [ExitStatus::PREEMPTED, ExitStatus::DISKS_FAILED, ExitStatus::ABORTED] {
        rig.end_am(status.0);
    }
    rig.wait(2 * MINUTE);
    rig.end_am(1);
    assert_eq!(rig.state(id), Accepted);
    rig.end_am(1);
    assert_eq!(rig.state(id), Failed);
}

#[test]
fn a_single_attempt_is_never_repeated() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|submission| submission.max_attempts = Some(1)).unwrap();
    rig.end_am(ExitStatus::PREEMPTED.0);
    assert_eq!(rig.state(id), Failed);
}

#[test]
fn a_new_am_avoids_the_host_where_one_failed_to_launch() {
    let mut rig = Rig::with_nodes(&["a", "b"]);
    rig.submit_with(|_| {}).unwrap();
    let first = rig.last_am();
    rig.deliver(Input::AmLaunch(first.id.attempt, Err(LaunchFailure::Refused("refused".into()))));
    assert_eq!(rig.last_am().id.attempt.number, 2);
    assert_ne!(rig.last_am().node, first.node);
}

#[test]
fn a_lost_reply_to_a_launch_costs_no_attempt_once_the_node_has_reported_the_container() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|submission| submission.max_attempts = Some(1)).unwrap();
    let am = rig.last_am().id;
    rig.report("a", vec![ContainerStatus::running(am)]);
    rig.deliver(Input::AmLaunch(am.attempt, Err(LaunchFailure::Unreachable("reset".into()))));
    rig.register(am.attempt).unwrap();
    assert_eq!(rig.state(id), Running);
}

#[test]
fn the_first_unreachable_hosts_use_up_no_attempt() {
    let hosts = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];
    let mut rig = Rig::with_nodes(&hosts);
    let id = rig.submit_with(|submission| submission.max_attempts = Some(2)).unwrap();
    for _ in 0..5 {
        assert_eq!(rig.state(id), Accepted);
        let failure = LaunchFailure::Unreachable("no route".into());
        rig.deliver(Input::AmLaunch(rig.last_am().id.attempt, Err(failure)));
    }
    assert_eq!(rig.state(id), Failed);
    assert!(rig.diagnostics(id).contains("no route"));
}

#[test]
fn a_silent_am_expires_and_a_calling_one_does_not() {
    let mut rig = Rig::with_nodes(&["a"]);
    let silent = rig.start_unmanaged();
    let calling = rig.start_unmanaged();
    rig.wait(9 * MINUTE);
    rig.poll(calling);
    rig.wait(MINUTE);
    assert_eq!((rig.state(silent.application), rig.state(calling.application)), (Failed, Running));
    assert!(rig.diagnostics(silent.application).contains("timed out"));
    assert!(matches!(rig.allocate(silent, wanting(1)), Err(Refusal::AttemptOver(_))));
}

#[test]
fn kept_containers_and_their_ends_pass_to_the_next_am() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|submission| submission.keep_containers = true).unwrap();
    let am = rig.last_am().id;
    rig.register(am.attempt).unwrap();
    let [runs, ends, _unstarted] = rig.obtain(am.attempt, 3)[..] else { panic!() };
    rig.report("a", vec![exited(ends, 0), ContainerStatus::running(runs), exited(am, 1)]);

    let response = rig.register(id.attempt(2)).unwrap();
    assert_eq!(response.kept.iter().map(|placed| placed.grant.id).collect::<Vec<_>>(), [runs]);
    assert_eq!(response.new_nodes, [node("a")]);
    assert_eq!(rig.poll(id.attempt(2)).completed, [exited(ends, 0)]);
    assert_eq!(rig.used(), GB.times(2));
}

#[test]
fn a_kill_stops_every_container() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|_| {}).unwrap();
    let am = rig.last_am().id;
    rig.register(am.attempt).unwrap();
    let worker = rig.obtain(am.attempt, 1)[0];
    rig.kill("bob", id).unwrap();
    assert_eq!((rig.state(id), rig.used()), (Killed, Resources::ZERO));
    assert_eq!(
        rig.diagnostics(id),
        format!("Application {id} was killed by user bob at 127.0.0.1")
    );
    assert_eq!(rig.report("a", Vec::new()).stop, [am, worker]);
}

#[test]
fn a_repeated_submission_changes_nothing() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|_| {}).unwrap();
    rig.submit_with(|submission| submission.id = id).unwrap();
    assert_eq!(rig.launches.len(), 1);
}

#[test]
fn only_so_many_ended_applications_are_remembered() {
    let mut rig =
        Rig::new(CoreSettings { max_completed_applications: 1, ..settings() }, one_queue());
    let ids =
        [(); 2].map(|()| rig.submit_with(|submission| submission.queue = "absent".into()).unwrap());
    assert!(matches!(rig.kill("alice", ids[0]), Err(Refusal::NothingToKill(_))));
    assert_eq!(rig.state(ids[1]), Failed);
}

#[test]
fn long_diagnostics_keep_their_end() {
    let mut rig = Rig::with_nodes(&["a"]);
    let id = rig.submit_with(|submission| submission.max_attempts = Some(1)).unwrap();
    let am = rig.last_am().id;
    rig.report(
        "a",
        vec![ContainerStatus::complete(am, ExitStatus(1), "错".repeat(9000) + "cause")],
    );
    let diagnostics = rig.diagnostics(id);
    assert!(
        diagnostics.contains("exitCode: 1") && diagnostics.contains("错cause"),
        "{diagnostics}"
    );
    assert!(diagnostics.len() < 1500);
}
