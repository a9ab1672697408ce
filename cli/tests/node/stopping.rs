//! However a container ends, nothing of it stays.

use std::fs;

use rustix::process::Signal;
use spinnery_protocol::{enumeration, field, wire};

use crate::rig::{Job, Lifeline, Rig, Site, assert_has, names_in, until};

#[tokio::test]
async fn a_stopped_container_is_reported_only_when_all_its_processes_are_gone() {
    let rig = Site::default().start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let id = rig.start_ready(&lifeline.stubborn_job()).await;
    assert!(lifeline.is_held());
    let status = rig.stop(id).await;
    assert!(!lifeline.is_held());
    assert_eq!(status.exit_status.0, -105);
    assert_has(&status.diagnostics, "Container killed by the ApplicationMaster.");
    assert_has(&status.diagnostics, "Container killed on request. Exit code is 137");
    until("the work directory is gone", || !rig.work_directory(id).exists()).await;
    until("the exit file is gone", || names_in(&rig.local("nmPrivate")) == ["store"]).await;
}

#[tokio::test]
async fn what_a_command_leaves_behind_is_asked_to_end_first() {
    let rig = Site::default().set(".sleep-delay-before-sigkill.ms", 600_000).start().await;
    let daemon = "trap \"echo asked; exit\" TERM; touch up; while :; do sleep 0.05; done";
    let job = format!("(setsid bash -c '{daemon}' &); until [ -e up ]; do sleep 0.02; done");
    assert_eq!(rig.output_of(&Job::script(&job)).await, "asked\n");
}

/// Prints `name` for each SIGTERM, and ends `sleeps` twentieths of a second after the first.
fn trapping(name: &str, sleeps: u32) -> String {
    format!(
        "trap \"echo {name}; asked=1\" TERM; touch {name}; until [ -n \"$asked\" ]; do sleep 0.05; done; \
         for ((nap = 0; nap < {sleeps}; nap++)); do sleep 0.05; done; echo {name} ends"
    )
}

async fn output_when_stopped(rig: &Rig, command: &str, escaped: &str) -> Vec<String> {
    let job = format!(
        "setsid bash -c '{escaped}' & until [ -e escaped ]; do sleep 0.02; done; \
         (until [ -e command ]; do sleep 0.02; done; echo ready) & {command}"
    );
    let id = rig.start_ready(&Job::script(&job)).await;
    rig.stop(id).await;
    rig.output(id).lines().skip(1).map(str::to_owned).collect()
}

/// The command outlasts its SIGTERM by waiting for a process in another session.
pub async fn assert_each_process_gets_one_sigterm(rig: &Rig) {
    let command = "trap 'echo command' TERM; touch command; until wait; do :; done; echo done";
    let output = output_when_stopped(rig, command, &trapping("escaped", 4)).await;
    assert_eq!(output, ["command", "escaped", "escaped ends", "done"]);
}

#[tokio::test]
async fn each_process_gets_one_sigterm_whether_or_not_it_left_the_group() {
    let rig = Site::default().set(".sleep-delay-before-sigkill.ms", 600_000).start().await;
    assert_each_process_gets_one_sigterm(&rig).await;
}

/// One process leaves the command's group on its SIGTERM, before the supervisor signals the others.
pub async fn assert_leaving_the_group_brings_no_second_sigterm(rig: &Rig) {
    let leaver = "trap 'echo again' TERM; until [ -e other-ended ]; do sleep 0.05; done; \
        sleep 0.3; echo left";
    fs::write(rig.path("leaver"), leaver).unwrap();
    let other = "trap \"touch other-ended; exit\" TERM; touch other; while :; do sleep 0.05; done";
    // The first child keeps the group alive until the second has had time to leave it.
    let job = format!(
        "setsid bash -c '{other}' & \
         (trap 'sleep 0.7; exit' TERM; touch first; sleep 600 & wait) & \
         (trap 'exec setsid bash {}' TERM; touch second; sleep 600 & wait) & \
         until [ -e other -a -e first -a -e second ]; do sleep 0.02; done; echo ready; wait",
        rig.path("leaver").display()
    );
    let id = rig.start_ready(&Job::script(&job)).await;
    rig.stop(id).await;
    assert_eq!(rig.output(id), "ready\nleft\n");
}

#[tokio::test]
async fn a_process_that_leaves_the_group_after_its_sigterm_gets_no_second() {
    let rig = Site::default().set(".sleep-delay-before-sigkill.ms", 600_000).start().await;
    assert_leaving_the_group_brings_no_second_sigterm(&rig).await;
}

#[tokio::test]
async fn a_process_in_another_session_has_its_grace_period_after_the_command_is_killed() {
    let rig = Site::default().set(".sleep-delay-before-sigkill.ms", 900).start().await;
    let output =
        output_when_stopped(&rig, &trapping("command", 9999), &trapping("escaped", 0)).await;
    assert_eq!(output, ["command", "escaped", "escaped ends"]);
}

#[tokio::test]
async fn the_resource_manager_ends_containers_and_applications() {
    let rig = Site::default().set(".log.retain-seconds", 0).start().await;
    let job = Job::script("echo ready; sleep 600");
    let first = rig.start_ready(&job).await;
    let second = rig.start_ready(&job).await;
    rig.manager.state().next_reply.containers_to_cleanup.push(first.into());
    let status = rig.ended(first).await;
    assert_eq!(status.exit_status.0, -106);
    assert_has(&status.diagnostics, "Exit code is 143");

    assert_eq!(rig.status(first).await.unwrap().exit_status(), -106);
    rig.manager.state().next_reply.containers_to_be_removed_from_nm.push(first.into());
    rig.next_heartbeat().await;
    assert_has(&rig.status(first).await.unwrap_err().message, "was recently stopped");

    rig.end_application();
    assert_eq!(rig.ended(second).await.exit_status.0, -107);
    until("its directory is gone", || names_in(&rig.local("usercache/alice/appcache")).is_empty())
        .await;
    until("its logs are gone", || !rig.log_directory(first).parent().unwrap().exists()).await;
}

#[tokio::test]
async fn signals_reach_the_command() {
    let rig = Site::default().start().await;
    let job = Job::script("trap 'echo dump' QUIT; echo ready; while :; do sleep 0.05; done");
    let id = rig.start_ready(&job).await;
    let container = field(id);
    let signal = enumeration(wire::SignalContainerCommand::OUTPUT_THREAD_DUMP);
    let dump = wire::SignalContainerRequest {
        container_id: container,
        command: signal,
        ..Default::default()
    };
    rig.manager.state().next_reply.containers_to_signal.push(dump);
    until("it dumps", || rig.output(id).contains("dump")).await;

    rig.signal(id, wire::SignalContainerCommand::GRACEFUL_SHUTDOWN).await;
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, 143);
    assert_has(&status.diagnostics, "Killed by external signal");
}

#[tokio::test]
async fn a_job_that_kills_or_pauses_its_supervisor_still_ends() {
    let rig = Site::default().start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let job = |signal| {
        let held = lifeline.path.display();
        Job::script(&format!(
            "exec 9>{held}; setsid sleep 600 & sleep 0.2; kill -{signal} $PPID; echo ready; wait"
        ))
    };
    assert_eq!(rig.run(&job("KILL")).await.exit_status.0, 137);
    assert!(!lifeline.is_held());
    assert_eq!(rig.stop(rig.start_ready(&job("STOP")).await).await.exit_status.0, -105);
    assert!(!lifeline.is_held());
}

#[tokio::test]
async fn containers_run_on_and_start_after_the_helper_that_forks_supervisors_is_killed() {
    let rig = Site::default().start().await;
    let running = rig.start_ready(&Job::script("echo ready; sleep 600")).await;
    let killer = r"kill -KILL `sed -n 's/^PPid://p' /proc/$PPID/status`";
    assert_eq!(rig.run(&Job::script(killer)).await.exit_status.0, 0);

    let next = rig.run(&Job::script(r"tr -s '\0' ' ' < /proc/$PPID/cmdline")).await.id;
    assert_eq!(rig.output(next), format!("spinnery --helper=supervise {next} "));
    assert_has(&rig.stop(running).await.diagnostics, "Exit code is 143");
}

#[tokio::test]
async fn a_shutdown_ends_every_container_and_tells_the_resource_manager() {
    let mut rig = Site::default().start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let id = rig.start_ready(&lifeline.stubborn_job()).await;
    rig.daemon.signal(Signal::INT);
    assert!(rig.daemon.exit().await.success());
    assert!(!lifeline.is_held() && !rig.work_directory(id).exists());
    assert_eq!(rig.ended(id).await.exit_status.0, -100);
    assert!(rig.manager.state().has_left);
}

#[tokio::test]
async fn without_recovery_containers_end_with_a_killed_node_manager_and_the_next_one_tidies_up() {
    let mut rig = Site::default().set(".recovery.enabled", false).start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let id = rig.start_ready(&lifeline.stubborn_job()).await;
    rig.daemon.signal(Signal::KILL);
    rig.daemon.exit().await;
    let exit_file = rig.local(&format!("nmPrivate/{id}.exit"));
    until("the end is recorded", || exit_file.exists()).await;
    assert!(!lifeline.is_held());
    assert_eq!(fs::read_to_string(exit_file).unwrap(), r#"{"version":1,"exited":137}"#);

    // The directories are as a release without a store leaves them.
    rig.daemon.site.change(".recovery.enabled", true);
    rig.restart(Site::command()).await;
    let is_tidy = || names_in(&rig.local("")) == ["filecache", "nmPrivate", "usercache"];
    until("the stale files are gone", is_tidy).await;
    assert!(!rig.work_directory(id).exists() && rig.log_directory(id).exists());
}

#[tokio::test]
async fn a_debug_delay_keeps_the_work_directory() {
    let mut rig = Site::default().set(".delete.debug-delay-sec", 600).start().await;
    let id = rig.run(&Job::script("true")).await.id;
    rig.daemon.signal(Signal::TERM);
    rig.daemon.exit().await;
    assert!(rig.work_directory(id).join("launch_container.sh").exists());
}
