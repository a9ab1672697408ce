//! The status of log aggregation.

use std::sync::Arc;

use spinnery_records::LogAggregationStatus::*;
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::{MINUTE, Rig, exited, node, one_queue, settings, wanting};
use crate::stored::Stored;

/// An application whose containers have run on the nodes `a` and `b`.
fn on_two_nodes() -> (Rig, ApplicationId) {
    let mut rig =
        Rig::new(CoreSettings { log_timeout: Some(10 * MINUTE), ..settings() }, one_queue());
    for host in ["a", "b"] {
        rig.join(host, Vec::new()).unwrap();
    }
    let attempt = rig.start_unmanaged();
    let granted = &rig.allocate(attempt, wanting(12)).unwrap().granted;
    for PlacedContainer { grant, .. } in granted {
        rig.report(&grant.node.host, vec![exited(grant.id, 0)]);
    }
    (rig, attempt.application)
}

fn shown(rig: &Rig, id: ApplicationId) -> LogAggregationStatus {
    rig.application(id).details.unwrap().log_status
}

/// Has a node report `status`, and returns the status that the application then shows.
fn after(
    rig: &mut Rig,
    application: ApplicationId,
    host: &str,
    status: LogAggregationStatus,
) -> LogAggregationStatus {
    let heartbeat = Heartbeat {
        node: node(host),
        response_id: rig.node_response_ids[&node(host)],
        health: NodeHealth::healthy(rig.now),
        containers: Vec::new(),
        final_usage: Default::default(),
        utilization: NodeUtilization::default(),
        slack: None,
        log_reports: vec![LogAggregationReport { application, status, diagnostics: String::new() }],
    };
    let response = rig.call(|reply| Input::Heartbeat(heartbeat, reply)).unwrap();
    rig.node_response_ids.insert(node(host), response.response_id);
    shown(rig, application)
}

#[test]
fn success_needs_every_node_and_the_applications_end() {
    let (mut rig, id) = on_two_nodes();
    assert_eq!(shown(&rig, id), NotStarted);
    assert_eq!(after(&mut rig, id, "a", Succeeded), Running);
    assert_eq!(after(&mut rig, id, "b", Succeeded), Running);
    rig.kill("alice", id).unwrap();
    assert_eq!(shown(&rig, id), Succeeded);
}

#[test]
fn a_failure_lasts_until_the_node_succeeds() {
    let (mut rig, id) = on_two_nodes();
    rig.kill("alice", id).unwrap();
    assert_eq!(after(&mut rig, id, "a", Failed), RunningWithFailure);
    assert_eq!(after(&mut rig, id, "b", Succeeded), Failed);
    assert_eq!(after(&mut rig, id, "a", Succeeded), Succeeded);
}

#[test]
fn a_silent_node_times_out() {
    let (mut rig, id) = on_two_nodes();
    rig.kill("alice", id).unwrap();
    assert_eq!(after(&mut rig, id, "a", Succeeded), Running);
    rig.now = rig.now + 11 * MINUTE;
    rig.deliver(Input::Settle);
    assert_eq!(shown(&rig, id), TimedOut);
}

#[test]
fn a_draining_node_waits_for_its_upload() {
    let (mut rig, id) = on_two_nodes();
    rig.exclude("a", Decommissioning::Graceful(None));
    rig.kill("alice", id).unwrap();
    for _ in 0..3 {
        assert_eq!(after(&mut rig, id, "a", Running), Running);
    }
    rig.now = rig.now + 11 * MINUTE;
    assert!(matches!(rig.heartbeat(&node("a"), true, Vec::new()), Err(Refusal::NodeRefused(_))));
}

#[test]
fn a_draining_node_waits_also_for_an_upload_that_has_failed() {
    let (mut rig, id) = on_two_nodes();
    rig.exclude("a", Decommissioning::Graceful(None));
    rig.kill("alice", id).unwrap();
    for status in [Running, Running, Failed, Failed] {
        after(&mut rig, id, "a", status);
    }
    assert!(rig.heartbeat(&node("a"), true, Vec::new()).is_ok());
    rig.now = rig.now + 11 * MINUTE;
    assert!(matches!(rig.heartbeat(&node("a"), true, Vec::new()), Err(Refusal::NodeRefused(_))));
}

#[test]
fn the_rules_go_with_each_grant() {
    let mut rig = Rig::with_nodes(&["a"]);
    let rules =
        Some(Arc::new(LogAggregationContext { include: Some("out".into()), ..Default::default() }));
    let submitted = rig.submit_with(|submission| {
        submission.am = None;
        submission.log_aggregation_context = rules.clone();
    });
    let attempt = submitted.unwrap().attempt(1);
    rig.register(attempt).unwrap();
    assert_eq!(
        rig.allocate(attempt, wanting(1)).unwrap().granted[0].log_aggregation_context,
        rules
    );
}

#[test]
fn the_status_outlasts_a_restart_also_of_an_application_that_has_ended() {
    let aggregating = || CoreSettings { log_timeout: Some(10 * MINUTE), ..settings() };
    for (reported, ends, expected) in [
        (Succeeded, true, Succeeded),
        (Failed, true, Failed),
        (Running, true, Running),
        (RunningWithFailure, false, RunningWithFailure),
    ] {
        let mut stored = Stored::with(aggregating(), one_queue());
        let id = stored.running(false).0.application();
        if ends {
            stored.kill(id);
        }
        stored.write();
        assert_eq!(after(&mut stored.rig, id, "a", reported), expected);
        // An outcome is stored at once, and anything else by a clean stop.
        match reported {
            Succeeded | Failed => stored.write(),
            _ => stored.stop(),
        }
        stored.start(aggregating());
        assert_eq!(shown(&stored.rig, id), expected);
    }
}
