//! What waits for the store, and what a restart makes of the reports of nodes and
//! ApplicationMasters.

use std::ops::Bound;
use std::time::Duration;

use spinnery_conf::queues::Amounts;
use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::rig::*;
use crate::stored::Stored;

#[test]
fn nothing_is_acknowledged_launched_or_shown_before_it_is_stored() {
    let mut stored = Stored::new();
    let (id, answer) = stored.submit(false);
    assert!(answer.try_recv().is_err() && stored.rig.launches.is_empty());
    assert_eq!(stored.rig.state(id), ApplicationState::NewSaving);
    stored.write();
    assert!(answer.try_recv().unwrap().is_ok() && stored.rig.launches.len() == 1);

    let first = stored.kill(id);
    let second = stored.kill(id);
    assert!(first.try_recv().is_err() && second.try_recv().is_err());
    assert_eq!(stored.rig.state(id), ApplicationState::Accepted);
    let unended = stored.rig.core.summaries(
        &caller("alice"),
        ApplicationSelection::Unended,
        Bound::Unbounded,
        9,
    );
    assert_eq!(unended.items.len(), 1);
    assert!(stored.rig.report("a", Vec::new()).ended_applications.is_empty());
    stored.write();
    assert!(first.try_recv().unwrap().is_ok() && second.try_recv().unwrap().is_ok());
    assert_eq!(stored.rig.state(id), ApplicationState::Killed);
    assert_eq!(stored.rig.report("a", Vec::new()).ended_applications, [id]);
}

#[test]
fn an_ended_attempt_keeps_its_ams_node_through_a_restart() {
    let mut stored = Stored::new();
    let (am, _) = stored.running(false);
    stored.kill(am.application());
    stored.write();
    stored.restart();
    let attempt = stored.rig.core.attempt_report(&caller("alice"), am.attempt).unwrap();
    assert_eq!(attempt.am_node, Some(NodeWebAddress { id: node("a"), web_port: 2 }));
}

#[test]
fn a_failing_store_refuses_new_work_and_leaves_running_work_alone() {
    let mut stored = Stored::new();
    let (am, _) = stored.running(false);
    let (caught, answer) = stored.submit(false);
    stored.rig.deliver(Input::SaveFailed("No space left on device".into()));

    for answer in [answer, stored.submit(false).1] {
        let refusal = answer.try_recv().unwrap().unwrap_err();
        assert!(matches!(&refusal, Refusal::StoreFailing(cause) if cause.contains("No space")));
    }
    assert_eq!(stored.rig.obtain(am.attempt, 2).len(), 2);
    let kill = stored.kill(am.application());
    assert!(matches!(kill.try_recv(), Ok(Err(Refusal::Unsaved(_)))));

    stored.write();
    assert_eq!(stored.rig.state(caught), ApplicationState::Failed);
    assert_eq!(stored.rig.launches.len(), 1, "the refused application was launched");
    assert!(stored.kill(am.application()).try_recv().unwrap().is_ok());
}

#[test]
fn an_am_that_was_never_launched_costs_no_attempt() {
    let mut stored = Stored::new();
    let (id, _) = stored.submit(false);
    stored.write();
    stored.restart();
    stored.rig.join("a", Vec::new()).unwrap();
    stored.write();
    assert_eq!(stored.rig.last_am().id, id.attempt(1).container(1, 1));
}

#[test]
fn a_registered_am_that_its_node_has_lost_is_replaced_at_once() {
    let mut stored = Stored::new();
    let (am, _) = stored.running(false);
    stored.restart();
    stored.rig.join("a", Vec::new()).unwrap();
    stored.write();
    assert_eq!(stored.rig.last_am().id.attempt, am.application().attempt(2));
}

#[test]
fn grants_wait_for_the_nodes_and_say_so() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    stored.rig.join("absent", Vec::new()).unwrap();
    stored.write();
    stored.start(CoreSettings { node_wait: MINUTE, ..settings() });
    stored.rig.join("a", [am, worker].map(ContainerStatus::running).into()).unwrap();
    assert!(matches!(stored.rig.allocate(am.attempt, wanting(1)), Err(Refusal::NotRegistered(_))));
    assert!(stored.register(am.attempt).kept.is_empty());
    assert!(stored.rig.obtain(am.attempt, 1).is_empty());
    assert!(stored.rig.diagnostics(am.application()).contains("scheduling-wait-ms"));
    stored.rig.wait(MINUTE);
    assert_eq!(stored.rig.poll(am.attempt).granted.len(), 1);
    assert_eq!(stored.rig.used(), GB.times(3));
}

#[test]
fn grants_resume_once_the_nodes_of_the_last_run_are_back() {
    for (second_host, expected) in [("b", 1), ("newcomer", 0)] {
        let mut stored = Stored::new();
        let (am, _) = stored.running(false);
        for host in ["b", "retired"] {
            stored.rig.join(host, Vec::new()).unwrap();
        }
        stored.rig.call(|reply| Input::UnregisterNode(node("retired"), reply)).unwrap();
        stored.write();
        // A run that ends before its nodes are back does not forget them.
        for _ in 0..2 {
            stored.start(CoreSettings { node_wait: MINUTE, ..settings() });
            stored.rig.join("a", vec![ContainerStatus::running(am)]).unwrap();
            stored.register(am.attempt);
            assert!(stored.rig.obtain(am.attempt, 1).is_empty());
            stored.write();
        }
        stored.rig.join(second_host, Vec::new()).unwrap();
        assert_eq!(stored.rig.poll(am.attempt).granted.len(), expected);
    }
}

#[test]
fn a_kept_container_whose_node_is_late_reaches_the_next_am() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(true);
    stored.rig.join("b", Vec::new()).unwrap();
    stored.rig.report("a", vec![exited(am, 1), ContainerStatus::running(worker)]);
    stored.write();
    let second = stored.rig.last_am();
    assert_eq!(second.node, node("b"));

    stored.restart();
    stored.rig.join("b", vec![ContainerStatus::running(second.id)]).unwrap();
    assert!(stored.register(second.id.attempt).kept.is_empty());
    stored.rig.join("a", [am, worker].map(ContainerStatus::running).into()).unwrap();
    let allocation = stored.rig.poll(second.id.attempt);
    assert_eq!(
        allocation.inherited.iter().map(|placed| placed.grant.id).collect::<Vec<_>>(),
        [worker]
    );
    assert_eq!(stored.rig.report("a", vec![ContainerStatus::running(worker)]).stop, [am]);
}

#[test]
fn an_excluded_node_that_still_has_work_drains_on_and_an_idle_one_is_refused() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    stored.start(CoreSettings { node_lists: crate::membership::lists("", "a b"), ..settings() });
    stored.rig.join("a", [am, worker].map(ContainerStatus::running).into()).unwrap();
    assert!(matches!(stored.rig.join("b", Vec::new()), Err(Refusal::NodeRefused(_))));
    let draining = stored.rig.core.node_reports(&[NodeState::Decommissioning], None).items;
    assert_eq!((draining[0].used, draining[0].capacity), (GB.times(2), GB.times(2)));
    stored.register(am.attempt);
    assert!(stored.rig.obtain(am.attempt, 1).is_empty());
}

#[test]
fn use_is_counted_once_across_a_restart() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    stored.rig.wait(Duration::from_secs(99));
    stored.restart();
    stored.rig.join("a", [am, worker].map(ContainerStatus::running).into()).unwrap();
    let details = stored.rig.application(am.application()).details.unwrap();
    assert_eq!(details.resource_seconds, GB.times(200));
}

/// Runs three workers for 100 seconds, and then only the ApplicationMaster.
fn with_ended_workers(stored: &mut Stored) -> ContainerId {
    let (am, worker) = stored.running(false);
    let mut workers = stored.rig.obtain(am.attempt, 2);
    workers.push(worker);
    stored.rig.wait(Duration::from_secs(100));
    let ends = workers.iter().map(|&id| exited(id, 0));
    stored.rig.report("a", ends.chain([ContainerStatus::running(am)]).collect());
    am
}

fn memory_seconds(stored: &Stored, am: ContainerId) -> u64 {
    stored.rig.application(am.application()).details.unwrap().resource_seconds.memory_mb() / 1024
}

#[test]
fn a_clean_restart_keeps_what_ended_containers_have_used() {
    let mut stored = Stored::new();
    let am = with_ended_workers(&mut stored);
    assert_eq!(memory_seconds(&stored, am), 400);
    stored.stop();
    stored.restart();
    assert_eq!(memory_seconds(&stored, am), 400);
    stored.rig.join("a", vec![ContainerStatus::running(am)]).unwrap();
    assert_eq!(memory_seconds(&stored, am), 401);
}

#[test]
fn a_crash_keeps_the_use_of_containers_that_ended_a_minute_before() {
    let mut stored = Stored::new();
    let am = with_ended_workers(&mut stored);
    stored.rig.wait(MINUTE);
    stored.write();
    stored.restart();
    stored.rig.join("a", vec![ContainerStatus::running(am)]).unwrap();
    assert_eq!(memory_seconds(&stored, am), 461);
}

#[test]
fn the_counts_of_preempted_containers_outlast_a_restart() {
    let mut stored = Stored::new();
    let (am, _) = stored.running(false);
    stored.rig.resize("a", 1, 0).unwrap();
    stored.stop();
    stored.restart();
    let preemptions = stored.rig.application(am.application()).details.unwrap().preemptions;
    assert_eq!(preemptions, Preemptions { ams: 0, others: 1, memory_mb: 1024, vcores: 1 });
}

#[test]
fn a_drain_keeps_its_start_and_its_timeout_through_a_restart() {
    for timeout in [None, Some(15 * MINUTE)] {
        let mut stored = Stored::new();
        let (am, _) = stored.running(false);
        let since = stored.rig.now;
        stored.rig.exclude("a", Decommissioning::Graceful(timeout));
        stored.write();
        stored.rig.wait(9 * MINUTE);
        stored.start(CoreSettings { node_lists: crate::membership::lists("", "a"), ..settings() });
        stored.rig.join("a", vec![ContainerStatus::running(am)]).unwrap();
        let report = |stored: &Stored| stored.rig.core.find_node_report(&node("a")).unwrap();
        assert_eq!(report(&stored).drain, Some(Drain { since, timeout }));
        stored.rig.wait(6 * MINUTE);
        assert_eq!(report(&stored).state == NodeState::Decommissioned, timeout.is_some());
    }
}

#[test]
fn a_container_on_a_borrowed_label_is_still_known_as_borrowed_after_a_restart() {
    let plan = || {
        let mut plan = one_queue();
        plan.labels_enabled = true;
        plan.root.children[0].share_mut("spot").capacity = Amounts::percent(100.0);
        plan.root.share_mut("spot").capacity = Amounts::percent(100.0);
        plan
    };
    let mut stored = Stored::with(settings(), plan());
    let (am, _) = stored.running(false);
    let response = [
        AdminCommand::AddLabels(vec![("spot".into(), false)]),
        AdminCommand::LabelNodes { labels: vec![(node("b"), "spot".into())], must_be_known: false },
    ];
    for command in response {
        stored.call(|reply| Input::Administer(command, reply));
    }
    stored.rig.join("b", Vec::new()).unwrap();
    let mut asks = wanting(1).asks;
    asks[0].partition = Some("spot".into());
    asks[0].key.priority = Priority(1);
    let own = stored.rig.allocate(am.attempt, AllocateCall { asks, ..wanting(0) }).unwrap();
    let own = own.granted[0].grant.id;
    let all = stored.rig.obtain(am.attempt, 7);
    let borrowed = *all.iter().find(|id| stored.rig.tokens[id].node == node("b")).unwrap();
    stored.stop();

    stored.start_with(settings(), plan());
    stored.rig.join("b", [own, borrowed].map(ContainerStatus::running).into()).unwrap();
    let asked_for = |id| stored.rig.core.scheduler().container(id).unwrap().partition;
    assert_eq!([&*asked_for(own), &*asked_for(borrowed)], ["spot", ""]);
}

/// The rig checks after each step that an application is charged for what it holds.
#[test]
fn a_container_that_shrinks_while_grants_wait_for_the_nodes_is_charged_at_its_new_size() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    stored.rig.join("absent", Vec::new()).unwrap();
    stored.write();
    let mut plan = one_queue();
    plan.allocation.minimum = Resources::new(512, 1);
    plan.allocation.step = plan.allocation.minimum;
    stored.start_with(CoreSettings { node_wait: MINUTE, ..settings() }, plan);
    stored.rig.join("a", [am, worker].map(ContainerStatus::running).into()).unwrap();
    stored.register(am.attempt);

    let size = Resources::new(512, 1);
    let resize =
        UpdateRequest { container: worker, version: 0, change: ContainerChange::Decrease(size) };
    let request = AllocateCall { updates: vec![resize], ..AllocateCall::default() };
    stored.rig.allocate(am.attempt, request).unwrap();
    assert_eq!(stored.rig.used(), GB + size);
    stored.rig.report("a", vec![ContainerStatus::running(am), exited(worker, 0)]);
    assert_eq!(stored.rig.used(), GB);
}

#[test]
fn a_node_that_is_shrunk_while_grants_wait_gets_its_whole_warning_afterwards() {
    let mut stored = Stored::new();
    let (am, worker) = stored.running(false);
    stored.rig.join("absent", Vec::new()).unwrap();
    stored.write();
    stored.start(CoreSettings { node_wait: 2 * MINUTE, ..settings() });
    stored.rig.join("a", [am, worker].map(ContainerStatus::running).into()).unwrap();
    stored.register(am.attempt);
    stored.rig.resize("a", 1, 60_000).unwrap();

    stored.rig.wait(2 * MINUTE + MINUTE / 2);
    let allocation = stored.rig.poll(am.attempt);
    assert!(allocation.completed.is_empty());
    assert_eq!(allocation.preemption.as_ref().unwrap().victims, [worker]);
    stored.rig.wait(MINUTE / 2);
    assert_eq!(stored.rig.poll(am.attempt).completed[0].exit_status, ExitStatus::PREEMPTED);
}
