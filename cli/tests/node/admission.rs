//! A container waits for resources that stopping containers still hold, and for nothing else.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use spinnery_protocol::wire::container_status::ContainerSubState;
use spinnery_records::ContainerId;
use tokio::net::UnixListener;

use crate::health::await_health;
use crate::logs::fetch;
use crate::rig::{Job, Rig, Site, assert_has};

/// A node of 1024 MB and 2 vcores, on which a stopped container takes as long as it likes to end.
fn small_site() -> Site {
    let site = Site::default().set(".resource.memory-mb", 1024).set(".resource.cpu-vcores", 2);
    site.set(".sleep-delay-before-sigkill.ms", 600_000)
}

/// Starts a container that ignores SIGTERM, and ends when the gate `end` is opened.
async fn start_slow_to_stop(rig: &Rig, memory_mb: u64, vcores: u64) -> ContainerId {
    let script = format!("trap '' TERM; echo ready; {}", rig.gate("end"));
    rig.start_ready(&Job::script(&script).size(memory_mb, vcores)).await
}

async fn await_scheduled(rig: &Rig, id: ContainerId) {
    while !fetch(rig, &format!("/ws/v1/node/containers/{id}")).await.contains("SCHEDULED") {
        rig.next_heartbeat().await;
        assert!(!rig.log_directory(id).exists(), "it has been launched");
    }
    assert_eq!(rig.status(id).await.unwrap().container_sub_state(), ContainerSubState::SCHEDULED);
}

#[tokio::test]
async fn a_container_waits_for_memory_or_vcores_and_can_be_stopped_meanwhile() {
    for (memory_mb, vcores) in [(1024, 1), (256, 2)] {
        let rig = small_site().start().await;
        let holder = start_slow_to_stop(&rig, memory_mb, vcores).await;
        rig.request_stop(holder).await;
        let stopped = rig.start(&Job::script("true")).await;
        let waiting = rig.start(&Job::script("true")).await;
        await_scheduled(&rig, stopped).await;

        let status = rig.stop(stopped).await;
        assert_eq!(status.exit_status.0, -105);
        assert_has(&status.diagnostics, "killed before being launched");
        rig.next_heartbeat().await;
        await_scheduled(&rig, waiting).await;

        rig.open_gate("end");
        assert_eq!(rig.ended(waiting).await.exit_status.0, 0);
    }
}

#[tokio::test]
async fn a_start_that_overtakes_the_resource_managers_kill_waits_too() {
    let mut site = small_site();
    site.heartbeat_ms = 3_600_000;
    let rig = site.start().await;
    let preempted = start_slow_to_stop(&rig, 1024, 1).await;
    rig.manager.state().next_reply.containers_to_cleanup.push(preempted.into());

    let waiting = rig.start(&Job::script("true")).await;
    while rig.status(preempted).await.unwrap().container_sub_state()
        != ContainerSubState::COMPLETING
    {
        assert!(!rig.log_directory(waiting).exists(), "it has been launched");
    }
    await_scheduled(&rig, waiting).await;
    rig.open_gate("end");
    assert_eq!(rig.ended(waiting).await.exit_status.0, 0);
}

#[tokio::test]
async fn containers_start_on_an_over_granted_node() {
    let rig = small_site().start().await;
    start_slow_to_stop(&rig, 1024, 2).await;
    let stopping = start_slow_to_stop(&rig, 256, 1).await;
    rig.request_stop(stopping).await;
    assert_eq!(rig.output_of(&Job::script("echo ran")).await, "ran\n");
    rig.open_gate("end");
}

/// A node of 1024 MB and 2 vcores with a stopped container that does not end, as if it hung in the
/// kernel. The returned socket plays its supervisor.
async fn node_with_stuck_container(memory_mb: u64) -> (Rig, ContainerId, UnixListener) {
    let site = Site::default().set(".resource.memory-mb", 1024).set(".resource.cpu-vcores", 2);
    let mut rig = site.set(".process-kill-wait.ms", 50).start().await;
    let stuck =
        rig.start_ready(&Job::script("echo ready $PPID; sleep 600").size(memory_mb, 2)).await;
    rig.kill().await;
    let supervisor = rig.output(stuck)["ready".len()..].trim().parse().unwrap();
    kill_process(Pid::from_raw(supervisor).unwrap(), Signal::TERM).unwrap();
    rig.await_exit_file(stuck).await;
    let socket = rig.local(&format!("nmPrivate/{stuck}.socket"));
    fs::remove_file(&socket).unwrap();
    let silent_supervisor = UnixListener::bind(socket).unwrap();
    rig.restart(Site::command()).await;
    rig.request_stop(stuck).await;
    (rig, stuck, silent_supervisor)
}

#[tokio::test]
async fn a_container_is_launched_if_it_lacks_only_the_vcores_of_one_that_never_ends() {
    let (rig, stuck, _supervisor) = node_with_stuck_container(256).await;
    assert_eq!(rig.output_of(&Job::script("echo ran")).await, "ran\n");
    rig.next_heartbeat().await;
    await_health(&rig, true, &format!("still hold resources: {stuck}")).await;
}

#[tokio::test]
async fn a_launch_that_is_aborted_for_held_memory_makes_the_node_unhealthy_until_that_is_free() {
    let (rig, stuck, supervisor) = node_with_stuck_container(1024).await;
    let report = format!("still hold resources: {stuck}");
    await_health(&rig, true, &report).await;

    let status = rig.run(&Job::script("true")).await;
    assert_eq!(status.exit_status.0, -100);
    assert_has(&status.diagnostics, &format!("that are being stopped: {stuck}"));
    assert!(!rig.log_directory(status.id).exists());
    await_health(&rig, false, &report).await;

    drop(supervisor);
    assert_eq!(await_health(&rig, true, "").await, "");
}
