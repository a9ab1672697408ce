//! Containers end once their node has been declared lost, and not before.

use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use spinnery_protocol::wire::ContainerState;
use spinnery_protocol::wire::container_launch_context::ContainerRetryContext;
use spinnery_protocol::wire::container_launch_context::container_retry_context::ContainerRetryPolicy;
use spinnery_protocol::{enumeration, field};
use spinnery_records::ContainerId;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::time::sleep;

use super::{IDLE, holding, site};
use crate::rig::{Host, Job, Lifeline, Rig, Route, Site, assert_has, until};

const EXPIRY_KEY: &str = "yarn.nm.liveness-monitor.expiry-interval-ms";
const TRACKER_KEY: &str = "yarn.resourcemanager.resource-tracker.address";
/// Long enough for a NodeManager on a busy machine to renew a lease in time.
const EXPIRY: Duration = Duration::from_secs(5);

fn expiring_site() -> Site {
    site().set(EXPIRY_KEY, EXPIRY.as_millis()).set(".recovery.supervised", true)
}

async fn assert_aborted(rig: &Rig, id: ContainerId) {
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, -100, "{}", status.diagnostics);
    assert_has(&status.diagnostics, "its node counts as lost");
}

/// Has the node reach its ResourceManager through the first of `routes`. Returns the real address.
async fn reroute(rig: &mut Rig, routes: &mut [Route]) -> String {
    rig.kill().await;
    let site = &mut rig.daemon.site;
    let target = site.get(TRACKER_KEY);
    routes[0].forward_to(&target).await;
    site.change(TRACKER_KEY, routes[0].address);
    if routes.len() > 1 {
        site.change("yarn.resourcemanager.ha.enabled", true);
        site.change("yarn.resourcemanager.ha.rm-ids", "0,1");
        for (id, route) in routes.iter().enumerate() {
            site.change(&format!("yarn.resourcemanager.hostname.{id}"), "127.0.0.1");
            site.change(&format!("{TRACKER_KEY}.{id}"), route.address);
        }
    }
    rig.restart(Site::command()).await;
    target
}

async fn containers_end_without_their_node_manager(signal: Signal) {
    let mut rig = expiring_site().start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    // An exit code of its own must not have it run again.
    let mut job = holding(&lifeline, "trap 'exit 3' TERM; echo ready; sleep 600 & wait");
    let policy = enumeration(ContainerRetryPolicy::RETRY_ON_ALL_ERRORS);
    job.context.container_retry_context = field(ContainerRetryContext {
        retry_policy: policy,
        max_retries: Some(2),
        ..Default::default()
    });
    let id = rig.start_ready(&job).await;
    let _held = rig.hold_port().await;
    rig.daemon.signal(signal);
    until("the container has ended", || !lifeline.is_held()).await;
    if signal == Signal::STOP {
        rig.daemon.signal(Signal::CONT);
    } else {
        rig.daemon.exit().await;
        rig.restart(Site::command()).await;
    }
    assert_aborted(&rig, id).await;
}

#[tokio::test]
async fn containers_end_when_their_node_manager_stays_stopped_dead_or_frozen() {
    tokio::join!(
        containers_end_without_their_node_manager(Signal::TERM),
        containers_end_without_their_node_manager(Signal::KILL),
        containers_end_without_their_node_manager(Signal::STOP),
    );
}

#[tokio::test]
async fn the_packages_script_ends_the_containers_of_a_stopped_node_manager() {
    let Some(host) = Host::without_cgroups() else { return };
    let mut rig = host.site().set(".recovery.supervised", true).start_with(host.command()).await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    rig.start_ready(&lifeline.stubborn_job()).await;
    assert!(rig.end_with(Signal::TERM).await.success() && lifeline.is_held());
    // As after an upgrade.
    fs::remove_file(host.program()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/end-containers.sh");
    assert!(std::process::Command::new(script).arg(host.program()).status().unwrap().success());
    assert!(!lifeline.is_held());
}

#[tokio::test]
async fn containers_outlast_an_outage_of_the_resource_manager_and_a_restart_during_it() {
    let mut rig = expiring_site().start().await;
    let mut routes = [Route::reserve()];
    let target = reroute(&mut rig, &mut routes).await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let id = rig.start_ready(&holding(&lifeline, IDLE)).await;
    let _held = rig.hold_port().await;

    // Its machine may only be down, so the node waits as long as the site has said.
    routes[0].fall_silent().await;
    sleep(EXPIRY * 3 / 2).await;
    routes[0].refuse().await;
    rig.daemon.signal(Signal::KILL);
    rig.daemon.exit().await;
    rig.respawn(Site::command());
    sleep(EXPIRY * 3 / 2).await;
    assert!(lifeline.is_held());

    routes[0].forward_to(&target).await;
    rig.await_registration(3).await;
    assert_eq!(rig.status(id).await.unwrap().state(), ContainerState::C_RUNNING);
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
}

/// Starts a container, and then has the only ResourceManager fall silent.
async fn run_behind_a_silent_route(max_wait_ms: i64) -> (Rig, Lifeline, Route) {
    let site = expiring_site().set("yarn.resourcemanager.connect.max-wait.ms", max_wait_ms);
    let mut rig = site.start().await;
    let mut routes = [Route::reserve()];
    reroute(&mut rig, &mut routes).await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    rig.start_ready(&holding(&lifeline, IDLE)).await;
    let [mut route] = routes;
    route.fall_silent().await;
    (rig, lifeline, route)
}

async fn restart_unregistered(rig: &mut Rig) {
    rig.daemon.signal(Signal::KILL);
    rig.daemon.exit().await;
    rig.respawn(Site::command());
}

#[tokio::test]
async fn a_restart_does_not_shorten_the_wait_for_a_silent_resource_manager() {
    let (mut rig, lifeline, _route) = run_behind_a_silent_route(-1).await;
    let _held = rig.hold_port().await;
    restart_unregistered(&mut rig).await;
    sleep(EXPIRY * 2).await;
    assert!(lifeline.is_held());
}

#[tokio::test]
async fn restarts_do_not_begin_the_wait_for_a_silent_resource_manager_anew() {
    let (mut rig, lifeline, _route) = run_behind_a_silent_route(12_000).await;
    let _held = rig.hold_port().await;
    // Each NodeManager runs for long enough to renew the lease, and for less than the wait.
    for _ in 0..10 {
        sleep(EXPIRY * 3 / 5).await;
        if !lifeline.is_held() {
            return;
        }
        restart_unregistered(&mut rig).await;
    }
    panic!("the container has outlasted the wait");
}

async fn containers_end_behind(mut routes: Vec<Route>, site: Site) {
    let mut rig = site.start().await;
    reroute(&mut rig, &mut routes).await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    rig.start_ready(&holding(&lifeline, IDLE)).await;
    for route in &mut routes {
        route.fall_silent().await;
    }
    until("the container has ended", || !lifeline.is_held()).await;
}

#[tokio::test]
async fn containers_end_when_their_node_is_cut_off() {
    let short_wait = expiring_site().set("yarn.resourcemanager.connect.max-wait.ms", 7000);
    tokio::join!(
        containers_end_behind(vec![Route::reserve(), Route::reserve()], expiring_site()),
        containers_end_behind(vec![Route::reserve()], short_wait),
    );
}

#[tokio::test]
async fn a_stored_launch_waits_for_the_first_heartbeat_response() {
    let site = site().set(".resource.memory-mb", 1024);
    let mut rig = site.set(".sleep-delay-before-sigkill.ms", 600_000).start().await;
    let first = Job::script(&format!("trap '' TERM; echo ready; {}", rig.gate("end")));
    let first = rig.start_ready(&first.size(1024, 1)).await;
    rig.request_stop(first).await;
    let waiting = rig.start(&Job::script(&format!("touch {}", rig.path("ran").display()))).await;
    rig.kill().await;
    rig.open_gate("end");
    rig.await_exit_file(first).await;

    // It keeps the node from registering for a while.
    let script = rig.path("health");
    fs::write(&script, "#!/bin/sh\nsleep 1\n").unwrap();
    spinnery_testbed::set_mode(&script, 0o755);
    rig.daemon.site.change(".health-checker.script.path", script.display());
    rig.daemon.site.change(".health-checker.run-before-startup", true);
    rig.manager.state().next_reply.containers_to_cleanup.push(waiting.into());
    rig.restart(Site::command()).await;
    assert_eq!(rig.ended(waiting).await.exit_status.0, -106);
    assert!(!rig.path("ran").exists());
}

/// The test plays the supervisor, which would disconnect on a request that it does not know.
#[tokio::test]
async fn a_supervisor_of_the_first_version_is_sent_no_renewals_and_is_stopped_with_its_node() {
    let mut rig = expiring_site().start().await;
    let mut routes = [Route::reserve(), Route::reserve()];
    reroute(&mut rig, &mut routes).await;
    let id = rig.start_ready(&Job::script(IDLE)).await;
    rig.kill().await;
    let real = Pid::from_raw(rig.output(id)["ready".len()..].trim().parse().unwrap()).unwrap();
    kill_process(real, Signal::TERM).unwrap();
    rig.await_exit_file(id).await;
    let socket = rig.local(&format!("nmPrivate/{id}.socket"));
    fs::remove_file(&socket).unwrap();
    let listener = tokio::net::UnixListener::bind(socket).unwrap();

    rig.restart(Site::command()).await;
    let mut supervisor = BufReader::new(listener.accept().await.unwrap().0);
    let started = format!("{{\"Started\":{{\"leader\":{}}}}}\n", i32::MAX);
    supervisor.write_all(started.as_bytes()).await.unwrap();
    sleep(EXPIRY / 4).await;
    assert_eq!(rig.status(id).await.unwrap().state(), ContainerState::C_RUNNING);
    for route in &mut routes {
        route.fall_silent().await;
    }
    let mut order = String::new();
    tokio::time::timeout(EXPIRY * 12, supervisor.read_line(&mut order)).await.unwrap().unwrap();
    assert_eq!(order, "\"Stop\"\n");
    supervisor.write_all(b"{\"Ended\":{\"exited\":143}}\n").await.unwrap();
    until("its end is stored", || rig.store().join(format!("end.{id}")).exists()).await;
    assert_eq!(rig.status(id).await.unwrap().exit_status(), -100);
}
