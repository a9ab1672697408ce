//! Best-effort and opportunistic containers: their starts, evictions, promotions and recovery.
//! What the kernel does for them is tested in `cgroups`.

use std::time::Duration;

use spinnery_protocol::wire::container_status::ContainerSubState;
use spinnery_protocol::{Typed, field, wire};
use spinnery_records::ContainerClass::{self, BestEffort, Guaranteed, Opportunistic};
use spinnery_records::{ContainerId, Resources};
use spinnery_testbed::cannot_run;

use crate::logs::{browse, fetch};
use crate::rig::{Host, Job, Rig, Site, assert_has, own_oom_score, until};

const QUEUE_LENGTH: &str = ".opportunistic-containers-max-queue-length";

/// A node of 1024 MB and 4 vcores, on which a container that is stopped may take ten minutes.
fn small_site() -> Site {
    let site = Site::default().set(".resource.memory-mb", 1024).set(".resource.cpu-vcores", 4);
    site.set(".sleep-delay-before-sigkill.ms", 600_000)
}

fn under_apache(queue_length: u32) -> Site {
    let mut site = small_site().set(QUEUE_LENGTH, queue_length);
    site.knows_tiers = false;
    site
}

/// A job that outlasts SIGTERM, also with a process in another session, until the test is over.
fn stubborn(rig: &Rig, class: ContainerClass, memory_mb: u64) -> Job {
    let gate = rig.gate("end");
    let script = format!("trap '' TERM; setsid bash -c '{gate}' & echo ready $$; {gate}");
    Job::script(&script).size(memory_mb, 1).class(class)
}

async fn start(rig: &Rig, class: ContainerClass, memory_mb: u64) -> ContainerId {
    rig.start_ready(&stubborn(rig, class, memory_mb)).await
}

async fn state_of(rig: &Rig, id: ContainerId) -> ContainerSubState {
    rig.status(id).await.unwrap().container_sub_state()
}

async fn assert_ends(rig: &Rig, id: ContainerId, exit_status: i32, reason: &str) {
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, exit_status, "{}", status.diagnostics);
    assert_has(&status.diagnostics, reason);
}

fn queue_status(rig: &Rig) -> wire::OpportunisticContainersStatus {
    rig.manager.state().status.opportunistic_containers_status.clone().unwrap()
}

async fn enqueue(rig: &Rig, memory_mb: u64) -> ContainerId {
    let queued = queue_status(rig).queued_opport_containers();
    let id = rig.start(&stubborn(rig, Opportunistic, memory_mb)).await;
    until("it is queued", || queue_status(rig).queued_opport_containers() > queued).await;
    id
}

#[tokio::test]
async fn a_guaranteed_start_evicts_the_newest_at_once_and_no_more_than_it_must() {
    let rig = small_site().start().await;
    let oldest = start(&rig, BestEffort, 256).await;
    let opportunistic = start(&rig, Opportunistic, 256).await;
    let newest = start(&rig, BestEffort, 256).await;
    assert_eq!(rig.oom_score(oldest), "1000");

    let guaranteed = start(&rig, Guaranteed, 768).await;
    assert_eq!(rig.oom_score(guaranteed), own_oom_score());
    let reason = format!("to make room for the guaranteed container {guaranteed}");
    assert_ends(&rig, newest, -102, &reason).await;
    assert_ends(&rig, opportunistic, -108, &reason).await;
    assert_eq!(state_of(&rig, oldest).await, ContainerSubState::RUNNING);

    let metrics = fetch(&rig, "/prom").await;
    assert_has(&metrics, "spinnery_node_containers_evicted_total{reason=\"guaranteed_start\"} 2");
    assert_has(&metrics, "spinnery_node_vcores{measure=\"lower_tier\"} 1");
    assert_has(&fetch(&rig, "/ws/v1/node/lower-tier").await, "\"allocatedMB\":256");
    assert_has(&fetch(&rig, &format!("/ws/v1/node/containers/{oldest}")).await, "OPPORTUNISTIC");
    assert_has(&browse(&rig, "/node").await, "guaranteed start: 2");

    rig.resize(guaranteed, 1, Resources::new(1024, 1)).await.unwrap();
    assert_ends(&rig, oldest, -102, &reason).await;
    rig.open_gate("end");
}

#[tokio::test]
async fn a_guaranteed_start_does_not_wait_for_a_best_effort_container_that_is_slow_to_stop() {
    let rig = small_site().start().await;
    let slow = start(&rig, BestEffort, 1024).await;
    rig.request_stop(slow).await;
    assert_eq!(rig.output_of(&Job::script("echo ran").size(1024, 4)).await, "ran\n");
    assert_eq!(state_of(&rig, slow).await, ContainerSubState::COMPLETING);
    rig.open_gate("end");
}

#[tokio::test]
async fn a_start_without_room_is_an_eviction_unless_it_has_only_overtaken_a_kill() {
    let mut site = small_site().set(QUEUE_LENGTH, 10);
    site.heartbeat_ms = 3_600_000;
    let rig = site.start().await;
    let full = start(&rig, Guaranteed, 1024).await;
    for (class, exit_status) in [(BestEffort, -102), (Opportunistic, -108)] {
        let refused = rig.start(&stubborn(&rig, class, 256)).await;
        assert_ends(&rig, refused, exit_status, "its node has no room for it").await;
        assert!(!rig.log_directory(refused).exists());
    }
    rig.manager.state().next_reply.containers_to_cleanup.push(full.into());
    start(&rig, BestEffort, 256).await;
    rig.open_gate("end");
}

#[tokio::test]
async fn vcores_count_only_if_the_scheduler_counts_them() {
    let mut rig = small_site().start().await;
    let wide = Job::script("true").size(256, 5).class(BestEffort);
    assert_ends(&rig, rig.start(&wide).await, -102, "granted 5 vcores").await;
    rig.manager.state().ignores_vcores = true;
    rig.manager.state().next_reply.set_node_action(wire::NodeAction::RESYNC);
    rig.await_registration(2).await;
    rig.output_of(&wide).await;
}

#[tokio::test]
async fn a_node_that_shrinks_evicts() {
    let rig = small_site().start().await;
    let evicted = start(&rig, BestEffort, 768).await;
    let smaller = wire::Resource::encode(&Resources::new(512, 4), &Default::default());
    rig.manager.state().next_reply.resource = field(smaller);
    assert_ends(&rig, evicted, -102, "granted 768 MB of memory, and the node has 512").await;
}

#[tokio::test]
async fn promotions_and_demotions_decide_who_is_evicted_also_after_a_restart() {
    let mut rig = small_site().start().await;
    let size = Resources::new(256, 1);
    let demoted = start(&rig, Guaranteed, 256).await;
    let best_effort = start(&rig, BestEffort, 256).await;
    let promoted = start(&rig, Opportunistic, 256).await;
    let overflow = start(&rig, BestEffort, 256).await;
    let type_for_am = async |id| rig.status(id).await.unwrap().execution_type();
    assert_eq!(type_for_am(promoted).await, wire::ExecutionType::OPPORTUNISTIC);
    assert_eq!(type_for_am(overflow).await, wire::ExecutionType::GUARANTEED);

    rig.update(rig.update_token(promoted, 1, size, Guaranteed)).await.unwrap();
    let demotion = rig.update_token(demoted, 1, size, Opportunistic);
    rig.update_by_heartbeat(demotion.clone()).await;
    rig.update(demotion).await.unwrap();
    rig.update(rig.update_token(demoted, 0, size, Guaranteed)).await.unwrap_err();
    rig.update_by_heartbeat(rig.update_token(overflow, 0, size, Guaranteed)).await;
    rig.update(rig.update_token(overflow, 1, size, BestEffort)).await.unwrap();
    let expected = [own_oom_score(), own_oom_score(), "1000".to_owned()];
    until("the scores follow", || {
        [promoted, overflow, demoted].map(|id| rig.oom_score(id)) == expected
    })
    .await;

    rig.kill().await;
    rig.restart(Site::command()).await;
    let registration = rig.manager.state().registrations[1].clone();
    assert!(registration.knows_tiers());
    let classes = registration.container_statuses.iter().map(|status| status.class());
    assert_eq!(Vec::from_iter(classes), [Opportunistic, BestEffort, Guaranteed, Guaranteed]);

    start(&rig, Guaranteed, 512).await;
    assert_ends(&rig, best_effort, -102, "to make room").await;
    assert_ends(&rig, demoted, -108, "to make room").await;
    for id in [promoted, overflow] {
        assert_eq!(state_of(&rig, id).await, ContainerSubState::RUNNING);
    }
    rig.open_gate("end");
}

#[tokio::test]
async fn an_increase_succeeds_although_a_promotion_has_overtaken_it() {
    let rig = small_site().start().await;
    let id = start(&rig, BestEffort, 256).await;
    let larger = Resources::new(512, 1);
    rig.update_by_heartbeat(rig.update_token(id, 1, larger, Guaranteed)).await;
    until("it is promoted", || rig.oom_score(id) == own_oom_score()).await;
    rig.update(rig.update_token(id, 1, larger, BestEffort)).await.unwrap();
    rig.update(rig.update_token(id, 0, larger, BestEffort)).await.unwrap_err();
    assert_has(&fetch(&rig, "/ws/v1/node/lower-tier").await, "\"allocatedMB\":0");
    rig.open_gate("end");
}

#[tokio::test]
async fn under_apaches_resource_manager_opportunistic_containers_are_queued_and_trimmed() {
    let rig = under_apache(3).start().await;
    let running = start(&rig, Opportunistic, 1024).await;
    let first = enqueue(&rig, 512).await;
    let promoted = enqueue(&rig, 512).await;
    let trimmed = enqueue(&rig, 512).await;
    let refused = rig.start(&stubborn(&rig, Opportunistic, 512)).await;
    assert_ends(&rig, refused, -108, "Opportunistic container queue is full.").await;
    assert_eq!(state_of(&rig, first).await, ContainerSubState::SCHEDULED);
    let status = queue_status(&rig);
    assert_eq!([status.running_opport_containers(), status.opport_cores_used()], [1, 1]);
    assert_eq!([status.wait_queue_length(), status.opport_queue_capacity()], [3, 3]);
    assert_has(&fetch(&rig, "/jmx").await.replace(' ', ""), "\"ContainersOpportunisticQueued\":3");

    let limit = wire::ContainerQueuingLimit { max_queue_length: Some(2), ..Default::default() };
    rig.manager.state().next_reply.container_queuing_limit = field(limit);
    assert_ends(&rig, trimmed, -108, "Container De-queued to meet NM queuing limits.").await;

    rig.update(rig.update_token(promoted, 1, Resources::new(512, 1), Guaranteed)).await.unwrap();
    assert_ends(&rig, running, -108, &format!("the guaranteed container {promoted}")).await;
    for (id, score) in [(promoted, own_oom_score()), (first, "1000".to_owned())] {
        until("it runs", || rig.output(id).contains("ready")).await;
        assert_eq!(rig.oom_score(id), score);
    }
    rig.open_gate("end");
}

#[tokio::test]
async fn under_apaches_resource_manager_a_node_without_a_queue_runs_none_unless_by_resources() {
    let job = Job::script("true").class(Opportunistic);
    let rig = under_apache(0).start().await;
    assert_ends(&rig, rig.start(&job).await, -108, "max-queue-length").await;
    let site = under_apache(0).set(".opportunistic-containers-queue-policy", "BY_RESOURCES");
    site.start().await.output_of(&job).await;
}

#[tokio::test]
async fn without_cgroups_a_node_says_so_and_reports_only_what_it_could_offer() {
    let site = small_site()
        .set("spinnery.nodemanager.reclaim.enabled", true)
        .set("spinnery.nodemanager.reclaim.warm-up", 0)
        .set(".resource-monitor.interval-ms", 50);
    let rig = site.start().await;
    assert_has(&rig.daemon.site.daemon_log(), "reclaims nothing without cgroups");
    start(&rig, Guaranteed, 1024).await;
    until("it is measured", || rig.manager.state().status.potential_slack.memory() == 512).await;
    assert!(rig.manager.state().status.slack.is_none());
    assert_ends(&rig, rig.start(&stubborn(&rig, BestEffort, 256)).await, -102, "no room").await;
    rig.open_gate("end");
}

/// This needs a page cache, which the guests of `cgroups` lack.
#[tokio::test]
async fn stalls_evict_only_while_the_working_set_nearly_fills_the_node() {
    if std::fs::read("/proc/pressure/memory").is_err() {
        return cannot_run("the kernel has no pressure stall information");
    }
    let Some(host) = Host::with_cgroups() else { return };
    let site = host.reclaiming_site(256).set("spinnery.nodemanager.reclaim.pressure", 0.0001);
    let site = site.set("spinnery.nodemanager.reclaim.pressure-duration", 0);
    let site = site.set("spinnery.nodemanager.reclaim.evict-to", 0.65);
    let rig = site.start_with(host.command()).await;
    let hold = "dd if=/dev/zero bs=176M count=1 | sleep 600";
    let script = format!("{}; {hold}", rig.ready_at_quiet_gate("grow"));
    rig.start_ready(&Job::script(&script).size(256, 1)).await;
    rig.await_slack().await;
    // Each reads far more than it can cache, and so uses little but fills the node.
    let read = "dd if=/dev/null of=sparse bs=1M seek=1000000; echo ready; timeout 100 cat sparse >/dev/null";
    let reader = Job::script(read).size(160, 1).class(BestEffort);
    rig.start_ready(&reader).await;
    until("it is measured", || rig.manager.state().status.lower_tier_utilization.pmem() > 0).await;
    let newest = rig.start_ready(&reader).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(state_of(&rig, newest).await, ContainerSubState::RUNNING);
    rig.open_gate("grow");
    assert_ends(&rig, newest, -102, "under memory pressure").await;
}

#[test]
fn check_says_what_a_node_would_reclaim() {
    let Some(host) = Host::with_cgroups() else { return };
    let check = |site: Site| {
        site.write();
        let mut command = host.command();
        command.args(["check", "--node", "--config"]).arg(site.path(""));
        String::from_utf8(command.output().unwrap().stdout).unwrap()
    };
    let report = check(host.reclaiming_site(256).set(".resource.memory.enabled", false));
    assert_has(&report, "vcores are reclaimed");
    assert_has(&report, "reclaims no memory");
    let report = check(small_site().set("spinnery.nodemanager.reclaim.enabled", true));
    assert_has(&report, "reclaims nothing without cgroups");
}
