//! How the kernel keeps the lower tier from harming guaranteed containers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use spinnery_records::ContainerClass::{BestEffort, Guaranteed, Opportunistic};
use spinnery_records::{ContainerId, Resources};
use spinnery_testbed::cannot_run;

use crate::rig::{CGROUPS, Host, Job, Rig, assert_has, own_oom_score, until};
use crate::{BusyContainer, cap, processors, read};

const MB: u64 = 1 << 20;

/// A command that takes memory, prints `word`, and keeps the memory for ten minutes.
fn hold(megabytes: u64, word: &str) -> String {
    format!(
        "dd if=/dev/zero bs={megabytes}M count=1 | (head -c 1 >/dev/null; echo {word}; sleep 600)"
    )
}

fn lower_tier(host: &Host, controller: &str) -> PathBuf {
    host.parent(controller).join("best-effort")
}

/// The number in whichever of two files a group has: v2's, or else v1's. None if it is no limit.
fn bytes_in(group: &Path, v2: &str, v1: &str) -> Option<u64> {
    let text = read(group, v2).or_else(|| read(group, v1)).unwrap();
    text.parse().ok().filter(|&bytes| bytes < 1 << 62)
}

fn hard_limit(group: &Path) -> Option<u64> {
    bytes_in(group, "memory.max", "memory.limit_in_bytes")
}

fn lower_tier_limit(host: &Host) -> Option<u64> {
    bytes_in(&lower_tier(host, "memory"), "memory.high", "memory.limit_in_bytes")
}

fn has_processes(group: &Path) -> bool {
    read(group, "cgroup.procs").is_some_and(|members| !members.is_empty())
}

async fn assert_evicted(rig: &Rig, id: ContainerId, reason: &str) {
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, -102, "{}", status.diagnostics);
    assert_has(&status.diagnostics, reason);
}

/// On a node of 256 MB, starts a guaranteed container of 240 MB that takes `growth_mb` when `gate`
/// is opened, and a best-effort one that uses 180 MB.
async fn overcommit(rig: &Rig, gate: &str, growth_mb: u64) -> (ContainerId, ContainerId) {
    let script = format!("{}; {}", rig.ready_at_quiet_gate(gate), hold(growth_mb, "grown"));
    let guaranteed = rig.start_ready(&Job::script(&script).size(240, 1)).await;
    rig.await_slack().await;
    let best_effort = Job::script(&hold(180, "ready")).size(200, 1).class(BestEffort);
    (guaranteed, rig.start_ready(&best_effort).await)
}

/// Has the guaranteed container take its whole request, and checks that it keeps it.
async fn grow(host: &Host, rig: &Rig, gate: &str, guaranteed: ContainerId) {
    let start = Instant::now();
    rig.open_gate(gate);
    until("it has grown", || rig.output(guaranteed).contains("grown")).await;
    println!("with a {gate} NodeManager it grew in {:.2?}", start.elapsed());
    let group = host.parent("memory").join(guaranteed.to_string());
    assert!(bytes_in(&group, "memory.current", "memory.usage_in_bytes") > Some(230 * MB));
}

async fn assert_unharmed(rig: &Rig, guaranteed: ContainerId) {
    rig.next_heartbeat().await;
    let status = rig.stop(guaranteed).await;
    assert_eq!(status.exit_status.0, -105, "{}", status.diagnostics);
}

#[tokio::test]
async fn when_a_guaranteed_container_takes_its_request_at_once_only_the_best_effort_one_dies() {
    const KERNEL: &str = "by the kernel's OOM killer";
    let Some(host) = Host::with_cgroups() else { return };
    let mut rig = host.reclaiming_site(256).start_with(host.command()).await;

    let (guaranteed, best_effort) = overcommit(&rig, "running", 230).await;
    grow(&host, &rig, "running", guaranteed).await;
    assert_evicted(&rig, best_effort, "short of memory").await;
    assert_unharmed(&rig, guaranteed).await;

    // Everything happens between two samples.
    let (guaranteed, best_effort) = overcommit(&rig, "paused", 230).await;
    rig.daemon.signal(Signal::STOP);
    grow(&host, &rig, "paused", guaranteed).await;
    rig.daemon.signal(Signal::CONT);
    assert_evicted(&rig, best_effort, KERNEL).await;
    assert_unharmed(&rig, guaranteed).await;

    let (guaranteed, best_effort) = overcommit(&rig, "dead", 230).await;
    rig.kill().await;
    grow(&host, &rig, "dead", guaranteed).await;
    rig.restart(host.command()).await;
    assert_evicted(&rig, best_effort, KERNEL).await;
    assert_unharmed(&rig, guaranteed).await;
}

#[tokio::test]
async fn the_node_evicts_before_the_kernel_must_and_sets_shared_limits_only_while_it_needs_them() {
    let Some(host) = Host::with_cgroups() else { return };
    let site = host.reclaiming_site(256).set(".sleep-delay-before-sigkill.ms", 600_000);
    let rig = site.start_with(host.command()).await;
    let parent = host.parent("memory");
    let tier_limit = || lower_tier_limit(&host);
    let (guaranteed, best_effort) = overcommit(&rig, "grow", 80).await;
    assert_eq!(hard_limit(&parent), Some((240 + 128) * MB));
    assert!((230 * MB..256 * MB).contains(&tier_limit().unwrap()), "{:?}", tier_limit());
    let small = rig.start_ready(&Job::script("echo ready; sleep 600").size(16, 1)).await;
    assert_eq!(hard_limit(&parent), Some((256 + 128) * MB));
    rig.stop(small).await;

    let script = format!("trap '' TERM; {}", rig.ready_at_quiet_gate("exit"));
    let slow = rig.start_ready(&Job::script(&script).size(32, 1).class(BestEffort)).await;
    rig.request_stop(slow).await;
    let leaves_room = || hard_limit(&parent) == Some((240 + 32 + 128) * MB);
    until("the limit leaves room for one that is being stopped", leaves_room).await;
    rig.open_gate("exit");
    rig.ended(slow).await;

    rig.open_gate("grow");
    assert_evicted(&rig, best_effort, "spinnery.nodemanager.reclaim.evict").await;
    until("the limits are lifted", || hard_limit(&parent).or(tier_limit()).is_none()).await;
    assert_unharmed(&rig, guaranteed).await;

    let greedy = rig.run(&Job::script(&hold(64, "ready")).size(32, 1).class(BestEffort)).await;
    assert_eq!(greedy.exit_status.0, -104, "{}", greedy.diagnostics);
}

#[tokio::test]
async fn the_lower_tier_may_use_the_room_of_a_container_that_is_being_stopped() {
    let Some(host) = Host::with_cgroups() else { return };
    let site = host.reclaiming_site(256).set(".sleep-delay-before-sigkill.ms", 600_000);
    let rig = site.start_with(host.command()).await;
    let gate = rig.gate("exit");
    let script = format!(
        "trap '' TERM; dd if=/dev/zero bs=100M count=1 | (head -c 1 >/dev/null; echo ready; {gate})"
    );
    let slow = rig.start_ready(&Job::script(&script).size(128, 1)).await;
    let job = Job::script(&format!("echo ready; {gate}")).size(64, 1).class(BestEffort);
    rig.start_ready(&job).await;
    until("it is measured", || lower_tier_limit(&host) < Some(160 * MB)).await;
    rig.request_stop(slow).await;
    rig.start_ready(&job).await;
    assert_eq!(lower_tier_limit(&host), Some(256 * MB));
    rig.open_gate("exit");
}

#[tokio::test]
async fn the_limit_on_all_containers_leaves_room_for_files_that_others_left_in_a_tmpfs() {
    let Some(host) = Host::with_cgroups() else { return };
    let Ok(tmpfs) = tempfile::tempdir_in("/dev/shm") else {
        return cannot_run("there is no /dev/shm");
    };
    fs::set_permissions(tmpfs.path(), fs::Permissions::from_mode(0o777)).unwrap();
    let write =
        |name| format!("dd if=/dev/zero bs=1M count=32 >{}", tmpfs.path().join(name).display());
    let rig = host.reclaiming_site(256).start_with(host.command()).await;
    let script = format!("{}; echo ready; sleep 600", write("covered"));
    let guaranteed = rig.start_ready(&Job::script(&script).size(192, 1)).await;
    rig.output_of(&Job::script(&write("left")).size(64, 1).class(BestEffort)).await;
    let job = Job::script("echo ready; sleep 600").size(16, 1).class(BestEffort);
    let best_effort = rig.start_ready(&job).await;
    // The kernel's statistics can be slightly behind.
    let expected = (192 + 30 + 128) * MB..=(192 + 34 + 128) * MB;
    let limit = || hard_limit(&host.parent("memory"));
    until("the limit rises", || limit().is_some_and(|limit| expected.contains(&limit))).await;
    tokio::join!(rig.stop(guaranteed), rig.stop(best_effort));
}

#[tokio::test]
async fn after_a_promotion_the_memory_of_both_groups_counts_and_shared_pages_count_once() {
    for checks_physical in [true, false] {
        let Some(host) = Host::with_cgroups() else { return };
        let site = host.site().set(".pmem-check-enabled", checks_physical);
        let site = site.set(".resource-monitor.interval-ms", 50);
        let rig = site.start_with(host.command()).await;
        // Sixteen subshells share the pages of a string of 8 MB.
        let share = "printf -v text %8000000s; for i in {1..16}; do (sleep 600; :) & done";
        let gate = rig.ready_at_quiet_gate("grow");
        let script = format!("{share}; {gate}; {}", hold(58, "grown"));
        let id = rig.start_ready(&Job::script(&script).size(64, 1).class(BestEffort)).await;
        rig.update(rig.update_token(id, 0, Resources::new(64, 1), Guaranteed)).await.unwrap();
        let former = lower_tier(&host, "memory").join(id.to_string());
        until("it has moved", || !has_processes(&former)).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        assert!(has_processes(&host.parent("memory").join(id.to_string())));

        rig.open_gate("grow");
        let status = rig.ended(id).await;
        assert_eq!(status.exit_status.0, -104, "{}", status.diagnostics);
        assert_has(&status.diagnostics, "B beyond the 'PHYSICAL' memory limit");
    }
}

#[tokio::test]
async fn a_running_container_changes_its_cgroups_and_its_oom_score_with_its_tier() {
    let Some(host) = Host::with_cgroups() else { return };
    let site = host.site().set(".pmem-check-enabled", false);
    let mut rig = site.start_with(host.command()).await;
    let take = "dd if=/dev/zero of=/dev/null bs=96M count=1";
    let script = format!("(setsid sleep 600 &); echo ready $$; {}; {take}", rig.gate("overrun"));
    let size = Resources::new(32, 1);
    let id = rig.start_ready(&Job::script(&script).size(32, 1).class(Opportunistic)).await;
    let groups = |is_lower: bool| {
        ["cpu", "memory"].map(|controller| {
            let above =
                if is_lower { lower_tier(&host, controller) } else { host.parent(controller) };
            above.join(id.to_string())
        })
    };
    let await_tier = async |rig: &Rig, is_lower: bool| {
        let score = if is_lower { "1000".to_owned() } else { own_oom_score() };
        until("all its processes have moved", || {
            groups(is_lower).iter().all(|group| has_processes(group))
                && !groups(!is_lower).iter().any(|group| has_processes(group))
                && rig.oom_score(id) == score
        })
        .await;
        assert_eq!(hard_limit(&groups(is_lower)[1]), Some(32 * MB));
    };
    await_tier(&rig, true).await;
    let priority = ["cpu.idle", "cpu.weight", "cpu.shares"].into_iter();
    let priority = priority.filter_map(|file| read(&lower_tier(&host, "cpu"), file)).next();
    assert!(matches!(priority.as_deref(), Some("1" | "2")), "{priority:?}");

    rig.update(rig.update_token(id, 1, size, Guaranteed)).await.unwrap();
    await_tier(&rig, false).await;
    rig.kill().await;
    rig.restart(host.command()).await;
    rig.update_by_heartbeat(rig.update_token(id, 2, size, Opportunistic)).await;
    await_tier(&rig, true).await;
    rig.update(rig.update_token(id, 3, size, Guaranteed)).await.unwrap();
    await_tier(&rig, false).await;

    rig.open_gate("overrun");
    let status = rig.ended(id).await;
    assert_eq!(status.exit_status.0, -104, "{}", status.diagnostics);
    assert!(!groups(true).iter().chain(&groups(false)).any(|group| group.exists()));

    // A promotion that lands during the launch.
    let id =
        rig.start(&Job::script("echo ready $$; sleep 600").size(32, 1).class(BestEffort)).await;
    rig.update(rig.update_token(id, 0, size, Guaranteed)).await.unwrap();
    let group = host.parent("cpu").join(id.to_string());
    until("it runs as guaranteed", || {
        has_processes(&group)
            && rig.output(id).contains("ready")
            && rig.oom_score(id) == own_oom_score()
    })
    .await;
    rig.stop(id).await;
}

#[tokio::test]
async fn under_a_cap_on_all_containers_the_lower_tier_cannot_spend_what_the_others_use() {
    let Some(host) = Host::with_cgroups() else { return };
    // Together, containers get under half of a processor, and the guaranteed one takes it all.
    let percentage = (40 / processors()).max(1);
    let site = host
        .reclaiming_site(1024)
        .set(&format!("{CGROUPS}.strict-resource-usage"), true)
        .set(".resource.percentage-physical-cpu-limit", percentage)
        .set(".resource.count-logical-processors-as-cores", true)
        .set(".resource.cpu-vcores", 2);
    let rig = site.start_with(host.command()).await;
    let all = cap(&host.parent("cpu")).unwrap();
    let share = || cap(&lower_tier(&host, "cpu")).map(|cap| cap / all);
    let job = Job::script("echo ready; sleep 600").size(32, 1).class(BestEffort);
    let first = rig.start_ready(&job).await;
    until("the lower tier may have nearly all", || share() > Some(0.9)).await;

    let busy = BusyContainer::start(&rig, 2).await;
    // On v1 the cap cannot go below the strict one of a container in it, which is a half.
    until("its cap falls", || share().is_some_and(|share| share < 0.9)).await;
    rig.stop(busy.id).await;
    rig.stop(first).await;
}
