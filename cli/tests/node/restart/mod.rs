//! What a NodeManager recovers after a restart. The restart tests of logs, the shuffle and cgroups
//! are beside their other tests.

mod directories;
mod liveness;
mod secrets;
mod store;

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use spinnery_container_executor::processes::Process;
use spinnery_protocol::wire::container_launch_context::ContainerRetryContext;
use spinnery_protocol::wire::container_launch_context::container_retry_context::ContainerRetryPolicy;
use spinnery_protocol::wire::local_resource::{LocalResourceType, LocalResourceVisibility};
use spinnery_protocol::wire::{ContainerState, NodeAction};
use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::{ContainerId, Resources, Timestamp};

use crate::rig::{ATTEMPT, Host, Job, Lifeline, Rig, Site, assert_has, names_in, until};

const IDLE: &str = "echo ready $PPID; sleep 600";

/// A site that waits for killed processes however slow the machine is.
fn site() -> Site {
    Site::default().set(".process-kill-wait.ms", 600_000)
}

/// A job whose processes hold the lifeline.
fn holding(lifeline: &Lifeline, script: &str) -> Job {
    Job::script(&format!("exec 9>{}; {script}", lifeline.path.display()))
}

/// The containers in the latest registration, with their memory in MB.
fn registered(rig: &Rig) -> Vec<(ContainerId, i64)> {
    let state = rig.manager.state();
    let containers = state.registrations.last().unwrap().container_statuses.iter();
    containers.map(|status| (status.container_id.decode(), status.resource.memory())).collect()
}

async fn containers_outlive_a_kill(mut rig: Rig, command: impl Fn() -> std::process::Command) {
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let stubborn = rig.start_ready(&lifeline.stubborn_job()).await;
    let dumping =
        rig.start_ready(&Job::script("trap 'exit 3' QUIT; echo ready; sleep 600 & wait")).await;
    let failing = format!("echo ready; {}; echo why >&2; exit 7", rig.gate("end"));
    let failing = rig.start_ready(&Job::script(&failing)).await;
    let unconfirmed = rig.run(&Job::script("exit 4")).await;
    // This also waits until that end is stored.
    rig.resize(dumping, 1, Resources::new(512, 1)).await.unwrap();
    let node = rig.node();

    rig.kill().await;
    rig.open_gate("end");
    rig.await_exit_file(failing).await;
    rig.manager.state().ended.clear();
    // The second NodeManager finds only containers that the first has recovered, and none that it
    // has started.
    rig.restart(command()).await;
    rig.ended(failing).await;
    rig.kill().await;
    rig.restart(command()).await;

    assert_eq!(rig.node(), node);
    let sizes = [(stubborn, 256), (dumping, 512), (failing, 256), (unconfirmed.id, 256)];
    assert_eq!(registered(&rig), sizes);
    assert_eq!(
        rig.manager.state().registrations[2].running_applications,
        [ATTEMPT.application.into()]
    );
    assert_eq!(rig.ended(unconfirmed.id).await, unconfirmed);
    let failed = rig.ended(failing).await;
    assert_eq!(failed.exit_status.0, 7);
    assert_has(&failed.diagnostics, "why");

    assert!(lifeline.is_held());
    assert_eq!(rig.status(stubborn).await.unwrap().state(), ContainerState::C_RUNNING);
    rig.signal(dumping, wire::SignalContainerCommand::OUTPUT_THREAD_DUMP).await;
    assert_eq!(rig.ended(dumping).await.exit_status.0, 3);
    assert_eq!(rig.stop(stubborn).await.exit_status.0, -105);
    assert!(!lifeline.is_held());

    rig.end_application();
    until("only the spent tokens are remembered", || {
        let others = names_in(&rig.store()).into_iter().filter(|name| !name.starts_with("end."));
        others.eq(["VERSION", "keys", "node"]) && names_in(&rig.local("nmPrivate")) == ["store"]
    })
    .await;
    assert_eq!(names_in(&rig.local("usercache/alice/appcache")), [""; 0]);
}

#[tokio::test]
async fn containers_are_recovered_however_deep_the_local_directory() {
    let site = site();
    let deep = site.path(&"deep/".repeat(30));
    containers_outlive_a_kill(site.set(".local-dirs", deep.display()).start().await, Site::command)
        .await;
}

#[tokio::test]
async fn other_users_containers_are_recovered() {
    let Some(host) = Host::without_cgroups() else { return };
    containers_outlive_a_kill(host.site().start_with(host.command()).await, || host.command())
        .await;
}

#[tokio::test]
async fn under_supervision_containers_outlive_sigterm_but_not_a_shutdown_order() {
    let mut rig = site().set(".recovery.supervised", true).start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let id = rig.start_ready(&lifeline.stubborn_job()).await;
    assert!(rig.end_with(Signal::TERM).await.success());
    assert!(lifeline.is_held() && !rig.manager.state().has_left);

    rig.restart(Site::command()).await;
    assert_eq!(registered(&rig), [(id, 256)]);
    rig.manager.state().next_reply.node_action = enumeration(NodeAction::SHUTDOWN);
    assert!(rig.daemon.exit().await.success());
    assert!(!lifeline.is_held() && !rig.work_directory(id).exists());
}

#[tokio::test]
async fn tokens_stay_good_and_spent_ones_stay_spent() {
    let mut rig = site().start().await;
    let job = Job::script("true");
    let mut old_am = rig.client(ATTEMPT);
    let running = rig.start(&Job::script(IDLE)).await;
    let spent = rig.grant(job.size);
    rig.try_start(rig.sign(&spent), &job).await.unwrap();
    rig.ended(spent.grant.id).await;
    rig.manager.state().next_reply.containers_to_be_removed_from_nm.push(spent.grant.id.into());
    let roll = |rig: &Rig| {
        let state = &mut *rig.manager.state();
        state.node_key = state.node_key.successor();
        state.container_key = state.container_key.successor();
    };
    roll(&rig);
    rig.next_heartbeat().await;
    let unused = rig.sign(&rig.grant(job.size));
    rig.await_store(spent.grant.id).await;
    rig.kill().await;
    roll(&rig);
    rig.restart(Site::command()).await;

    assert_eq!(registered(&rig), [(running, 256)]);
    let stop =
        wire::StopContainersRequest { container_id: vec![running.into()], ..Default::default() };
    // Its first call may only find that its connection has gone.
    let _ = old_am.call(&wire::StopContainersRequest::default()).await;
    assert_eq!(old_am.call(&stop).await.unwrap().succeeded_requests.len(), 1);
    assert_has(&rig.try_start(rig.sign(&spent), &job).await.unwrap_err().message, "relaunch");
    rig.try_start(unused, &job).await.unwrap();
    let mut ancient = rig.grant(job.size);
    ancient.grant.granted_at = Timestamp(1);
    let refusal = rig.try_start(rig.sign(&ancient), &job).await.unwrap_err();
    assert_has(&refusal.message, "before this node's machine restarted");
}

#[tokio::test]
async fn a_launch_and_a_stop_that_were_under_way_are_carried_out() {
    let site = site().set(".resource.memory-mb", 1024);
    let mut rig = site.set(".sleep-delay-before-sigkill.ms", 600_000).start().await;
    let slow = format!("trap '' TERM; echo ready; {}", rig.gate("end"));
    let stopping = rig.start_ready(&Job::script(&slow).size(1024, 1)).await;
    rig.request_stop(stopping).await;
    fs::write(rig.path("data"), "fetched").unwrap();
    let job = Job::script("cat data; echo \" $NOTE\"").variable("NOTE", "and run");
    let job = job.resource(
        "data",
        &rig.path("data"),
        LocalResourceType::FILE,
        LocalResourceVisibility::APPLICATION,
    );
    let waiting = rig.start(&job).await;
    // Granted before the boot, as far as the next NodeManager can tell.
    let mut doubtful = rig.grant(job.size);
    doubtful.grant.granted_at = Timestamp(1);
    rig.try_start(rig.sign(&doubtful), &job).await.unwrap();

    rig.kill().await;
    rig.restart(Site::command()).await;

    assert_eq!(rig.ended(doubtful.grant.id).await.exit_status.0, 154);
    assert_eq!(rig.output(waiting), "", "the room is still taken");
    rig.open_gate("end");
    assert_eq!(rig.ended(stopping).await.exit_status.0, -105);
    assert_eq!(rig.ended(waiting).await.exit_status.0, 0);
    assert_eq!(rig.output(waiting), "fetched and run\n");
}

#[tokio::test]
async fn retries_go_on_where_they_were() {
    let mut rig = site().set(".container-retry-minimum-interval-ms", 0).start().await;
    let second_waits = format!("[ $(wc -l < runs) = 2 ] && echo ready && {}", rig.gate("end"));
    let mut job = Job::script(&format!("echo run >> runs; {second_waits}; cat runs; exit 3"));
    let policy = enumeration(ContainerRetryPolicy::RETRY_ON_ALL_ERRORS);
    job.context.container_retry_context = field(ContainerRetryContext {
        retry_policy: policy,
        max_retries: Some(2),
        ..Default::default()
    });
    let id = rig.start_ready(&job).await;
    rig.kill().await;
    rig.open_gate("end");
    rig.await_exit_file(id).await;
    rig.restart(Site::command()).await;
    let status = rig.ended(id).await;
    assert_eq!((status.exit_status.0, rig.output(id).as_str()), (3, "run\nrun\nrun\n"));
    assert_eq!(status.diagnostics.matches("Exit code: 3").count(), 3);
}

#[tokio::test]
async fn each_acknowledged_container_runs_once_wherever_a_kill_lands() {
    let mut rig = site().set(".resource.memory-mb", 65_536).start().await;
    let job = Job::script(&format!("echo $CONTAINER_ID >> {}; exit 5", rig.path("runs").display()));
    let mut started = Vec::new();
    for _ in 0..4 {
        let _held = rig.hold_port().await;
        // The last of each round are still on their way when the kill comes.
        for _ in 0..8 {
            started.push(rig.start(&job).await);
        }
        rig.daemon.signal(Signal::KILL);
        rig.daemon.exit().await;
        rig.restart(Site::command()).await;
    }
    for &id in &started {
        let status = rig.ended(id).await;
        assert_eq!(status.exit_status.0, 5, "{}", status.diagnostics);
    }
    let runs = fs::read_to_string(rig.path("runs")).unwrap();
    let mut runs: Vec<ContainerId> = runs.lines().map(|line| line.parse().unwrap()).collect();
    runs.sort();
    assert_eq!(runs, started);
}

#[tokio::test]
async fn the_cache_is_kept_with_its_users_and_without_its_drafts() {
    let mut rig = site().start().await;
    let job = |rig: &Rig, script, visibilities: &[LocalResourceVisibility]| {
        visibilities.iter().fold(Job::script(script), |job, &visibility| {
            let name = format!("{visibility:?}");
            fs::write(rig.path(&name), "kept ").unwrap();
            job.resource(&name, &rig.path(&name), LocalResourceType::FILE, visibility)
        })
    };
    let all = [
        LocalResourceVisibility::PUBLIC,
        LocalResourceVisibility::PRIVATE,
        LocalResourceVisibility::APPLICATION,
    ];
    let reader = job(&rig, "cat PUBLIC PRIVATE APPLICATION", &all);
    rig.output_of(&reader).await;
    let mut user = Job::script(IDLE);
    user.context.local_resources.push(reader.context.local_resources[1].clone());
    let user = rig.start_ready(&user).await;
    rig.kill().await;
    all.iter().for_each(|name| fs::remove_file(rig.path(&format!("{name:?}"))).unwrap());
    let stale = [
        "filecache/90_tmp",
        "usercache/alice/filecache/91",
        "usercache/bob/appcache/application_1_0009",
    ];
    stale.iter().for_each(|path| fs::create_dir_all(rig.local(path).join("x")).unwrap());

    rig.restart(Site::command()).await;
    assert_eq!(rig.output_of(&reader).await, "kept kept kept ");
    until("the stale files are gone", || !stale.iter().any(|path| rig.local(path).exists())).await;

    rig.kill().await;
    rig.daemon.site.change(".localizer.cache.target-size-mb", 0);
    rig.daemon.site.change(".localizer.cache.cleanup.interval-ms", 20);
    rig.restart(Site::command()).await;
    until("the unused copy is gone", || names_in(&rig.local("filecache")).is_empty()).await;
    assert_eq!(fs::read_to_string(rig.work_directory(user).join("PRIVATE")).unwrap(), "kept ");
    rig.stop(user).await;
    until("the other is too", || names_in(&rig.local("usercache/alice/filecache")).is_empty())
        .await;
}

#[tokio::test]
async fn a_container_whose_supervisor_has_gone_is_lost_and_does_not_run_on() {
    let mut rig = site().start().await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let id = rig.start_ready(&holding(&lifeline, IDLE)).await;
    until("its pid is stored", || rig.store().join(format!("leader.{id}")).exists()).await;
    rig.kill().await;
    let supervisor =
        Pid::from_raw(rig.output(id)["ready".len()..].trim().parse().unwrap()).unwrap();
    kill_process(supervisor, Signal::KILL).unwrap();
    let has_died =
        || Process::read(supervisor.as_raw_pid()).is_none_or(|process| process.is_zombie);
    until("it has died", has_died).await;
    rig.restart(Site::command()).await;
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, 154);
    assert_has(&status.diagnostics, "left no exit code");
    assert!(!lifeline.is_held());
}

#[tokio::test]
async fn a_recovered_container_is_held_to_its_memory() {
    let mut rig = site().set(".resource-monitor.interval-ms", 50).start().await;
    let grow = "printf -v filler %64000000s; sleep 600; echo ${#filler}";
    let job = Job::script(&format!("echo ready; {}; {grow}", rig.gate("grow")));
    let id = rig.start_ready(&job.size(32, 1)).await;
    rig.kill().await;
    rig.restart(Site::command()).await;
    rig.open_gate("grow");
    assert_eq!(rig.ended(id).await.exit_status.0, -104);
}

#[tokio::test]
async fn a_node_needs_its_port_for_as_long_as_applications_know_it() {
    let mut rig = site().start().await;
    let id = rig.start_ready(&Job::script(IDLE)).await;
    let old = rig.node();
    rig.kill().await;
    let _other_listener = tokio::net::TcpListener::bind(("127.0.0.1", old.port)).await.unwrap();
    assert_has(&rig.failed_restart().await, &format!("port {}, by which running", old.port));

    rig.daemon.site.change(".hostname", "127.0.0.2");
    rig.daemon.site.change(".bind-host", "127.0.0.2");
    rig.restart(Site::command()).await;
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, -100);
    assert_has(&status.diagnostics, &format!("its node {old} has become 127.0.0.2:{}", old.port));
}
