//! Starting a NodeManager, and its registration with the ResourceManager.

use std::fs;
use std::net::TcpListener;
use std::process::Command;

use spinnery_protocol::security::MasterKey;
use spinnery_protocol::wire::{ContainerState, NodeAction};
use spinnery_protocol::{ExceptionClass, enumeration};

use crate::rig::{ATTEMPT, Job, Rig, Site, assert_has, until};

#[tokio::test]
async fn a_node_manager_that_cannot_work_says_why_and_names_the_key() {
    let running = Site::default().start().await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    fs::write(running.path("file"), "").unwrap();
    let under_a_file = running.path("file/logs").display().to_string();
    let cases = [
        (".address", address.clone(), "Address already in use"),
        (".webapp.address", address, "Address already in use"),
        (".log-dirs", under_a_file, "Not a directory"),
        (".local-dirs", running.local("").display().to_string(), "another NodeManager uses"),
        (".resource.percentage-physical-cpu-limit", "0".to_owned(), "yarn-site.xml"),
    ];
    for (key, value, cause) in cases {
        let output = Site::default().set(key, value).failure(Site::command()).await;
        assert_has(&output, cause);
        assert_has(&output, &format!("yarn.nodemanager{key}"));
    }
    assert_has(
        &Site::default().failure(Site::command()).await,
        "127.0.0.1:1 (yarn.resourcemanager.",
    );
}

#[tokio::test]
async fn containers_may_open_as_many_files_as_the_hard_limit_allows() {
    let mut command = Command::new("/bin/bash");
    command.args(["-c", r#"ulimit -Sn 200 && ulimit -Hn 900 && exec "$0" "$@""#]);
    command.arg(Site::command().get_program());
    let rig = Site::default().start_with(command).await;
    assert_eq!(rig.output_of(&Job::script("ulimit -n")).await, "900\n");
}

async fn restart_resource_manager(rig: &mut Rig) {
    {
        let mut state = rig.manager.state();
        state.id += 1;
        state.node_key = MasterKey::generate();
        state.container_key = MasterKey::generate();
        state.next_reply.node_action = enumeration(NodeAction::RESYNC);
    }
    rig.await_registration(2).await;
}

#[tokio::test]
async fn a_restarted_resource_manager_is_told_what_runs() {
    let mut rig = Site::default().start().await;
    let job = Job::script("sleep 600");
    let running = rig.start(&job).await;
    let ended = rig.run(&Job::script("exit 4")).await.id;
    let unused = rig.sign(&rig.grant(job.size));
    restart_resource_manager(&mut rig).await;

    let registration = rig.manager.state().registrations[1].clone();
    let known: Vec<_> = registration
        .container_statuses
        .iter()
        .map(|status| {
            (status.container_id.decode(), status.container_state(), status.container_exit_status())
        })
        .collect();
    assert_eq!(
        known,
        [(running, ContainerState::C_RUNNING, -1000), (ended, ContainerState::C_COMPLETE, 4)]
    );
    assert_eq!(
        (
            registration.container_statuses[0].priority.priority(),
            registration.container_statuses[0].resource.memory()
        ),
        (7, 256)
    );
    assert_eq!(registration.running_applications, [ATTEMPT.application.into()]);
    assert_eq!(
        rig.try_start(unused, &job).await.unwrap_err().class,
        ExceptionClass::INVALID_CONTAINER
    );
    assert_eq!(rig.stop(running).await.exit_status.0, -105);
}

#[tokio::test]
async fn without_work_preserving_recovery_a_resync_ends_the_containers() {
    let site = Site::default().set("yarn.resourcemanager.work-preserving-recovery.enabled", false);
    let mut rig = site.start().await;
    let id = rig.start(&Job::script("sleep 600")).await;
    restart_resource_manager(&mut rig).await;
    assert_eq!(rig.ended(id).await.exit_status.0, -106);
}

#[tokio::test]
async fn a_node_manager_stops_when_the_resource_manager_says_so() {
    let mut rig = Site::default().start().await;
    let id = rig.start_ready(&Job::script("echo ready; sleep 600")).await;
    {
        let reply = &mut rig.manager.state().next_reply;
        reply.node_action = enumeration(NodeAction::SHUTDOWN);
        reply.diagnostics_message = Some("decommissioned".to_owned());
    }
    assert!(rig.daemon.exit().await.success());
    assert_has(&rig.daemon.site.daemon_log(), "decommissioned");
    assert!(!rig.work_directory(id).exists() && !rig.manager.state().has_left);
}

#[tokio::test]
async fn a_node_that_is_told_to_try_again_does_so_past_its_timeout() {
    let site = Site::default().set("yarn.resourcemanager.connect.max-wait.ms", 100);
    let mut rig = site.start().await;
    // The pauses between these add up to several times the timeout.
    rig.manager.state().retriable_refusals = 5;
    let has_retried =
        until("the node has tried again each time", || rig.manager.state().retriable_refusals == 0);
    tokio::select! {
        () = has_retried => {}
        status = rig.daemon.exit() => panic!("the node has given up: {status}"),
    }
    rig.next_heartbeat().await;
}
