//! Limits and clean-up on a real kernel, with the setuid executor and a NodeManager that is not
//! root. The same cases run on this machine's cgroups and, in a guest, on other layouts.

mod lower_tier;
#[path = "../node_rig/mod.rs"]
pub mod rig;
mod slowdown;

use std::fs;
use std::path::Path;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use spinnery_container_executor::processes::Process;
use spinnery_records::{ContainerId, Resources};

use crate::rig::{CGROUPS, Host, Job, Lifeline, Rig, assert_has, eventually, names_in, until};

const BUSY_LOOP: &str = "echo ready $$; while ((SECONDS < 600)); do :; done";

/// A container that keeps one processor busy.
struct BusyContainer {
    id: ContainerId,
    pid: i32,
}

impl BusyContainer {
    async fn start(rig: &Rig, vcores: u64) -> BusyContainer {
        let id = rig.start_ready(&Job::script(BUSY_LOOP).size(64, vcores)).await;
        BusyContainer { id, pid: rig.output(id)["ready".len()..].trim().parse().unwrap() }
    }

    /// The CPU time that the kernel has charged it, in hundredths of a second.
    fn ticks(&self) -> f64 {
        Process::read(self.pid).unwrap().own_ticks as f64
    }
}

fn read(group: &Path, file: &str) -> Option<String> {
    fs::read_to_string(group.join(file)).ok().map(|text| text.trim().to_owned())
}

/// How many processors a group may use, if it is capped.
fn cap(group: &Path) -> Option<f64> {
    let v1 = || Some(read(group, "cpu.cfs_quota_us")? + " " + &read(group, "cpu.cfs_period_us")?);
    let text = read(group, "cpu.max").or_else(v1).unwrap();
    let (quota, period) = text.split_once(' ').unwrap();
    Some(f64::from(quota.parse::<u32>().ok()?) / period.parse::<f64>().unwrap())
}

fn counter(group: &Path, name: &str) -> u32 {
    let counters = read(group, "cpu.stat").unwrap();
    counters.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

fn is_near(found: f64, expected: f64, tolerance: f64) -> bool {
    (found / expected - 1.0).abs() <= tolerance
}

fn processors() -> usize {
    fs::read_to_string("/proc/cpuinfo")
        .unwrap()
        .lines()
        .filter(|line| line.starts_with("processor"))
        .count()
}

#[tokio::test]
async fn a_strict_quota_holds_and_follows_a_resize() {
    let Some(host) = Host::with_cgroups() else { return };
    let site = host
        .site()
        .set(&format!("{CGROUPS}.strict-resource-usage"), true)
        .set(".resource.percentage-physical-cpu-limit", 90)
        .set(".resource.count-logical-processors-as-cores", true)
        .set(".resource.cpu-vcores", 4 * processors());
    let rig = site.start_with(host.command()).await;
    assert!(is_near(cap(&host.parent("cpu")).unwrap(), 0.9 * processors() as f64, 0.001));
    let container = BusyContainer::start(&rig, 1).await;
    let group = host.parent("cpu").join(container.id.to_string());
    assert!(is_near(cap(&group).unwrap(), 0.225, 0.0001));

    // A period is one second. On a starved machine a window can fall short, so take another.
    let periods = || counter(&group, "nr_periods");
    let mut windows = Vec::new();
    while !windows.last().is_some_and(|&used| is_near(used, 0.225, 0.1)) {
        assert!(windows.len() < 10, "the loop used {windows:?} of a processor");
        let first = periods() + 1;
        until("a period begins", || periods() >= first).await;
        let start = periods();
        let before = container.ticks();
        until("four periods have passed", || periods() >= start + 4).await;
        windows.push((container.ticks() - before) / 100.0 / f64::from(periods() - start));
    }
    println!("a quota of 0.225 gave {windows:.3?}");
    assert!(counter(&group, "nr_throttled") >= 3);

    for (version, vcores, expected) in [(1, 3, Some(0.675)), (2, 4 * processors() as u64, None)] {
        rig.resize(container.id, version, Resources::new(64, vcores)).await.unwrap();
        let rounded = || cap(&group).map(|cap| (cap * 1000.0).round() / 1000.0);
        until("the quota follows", || rounded() == expected).await;
    }
    rig.stop(container.id).await;
}

#[tokio::test]
async fn under_contention_cpu_time_follows_vcores() {
    let Some(host) = Host::with_cgroups() else { return };
    let rig = host.site().start_with(host.command()).await;
    let (small, large) = tokio::join!(BusyContainer::start(&rig, 1), BusyContainer::start(&rig, 3));
    assert_eq!(cap(&host.parent("cpu")), None);
    assert_eq!(cap(&host.parent("cpu").join(small.id.to_string())), None);

    let allowed = sched_getaffinity(None).unwrap();
    let mut one = CpuSet::new();
    one.set((0..CpuSet::MAX_CPU).find(|&cpu| allowed.is_set(cpu)).unwrap());
    for container in [&small, &large] {
        sched_setaffinity(Pid::from_raw(container.pid), &one).unwrap();
    }
    // The kernel takes a moment to move a group's weight to the processor that it now runs on.
    let moved = large.ticks();
    until("the loops have settled", || large.ticks() >= moved + 30.0).await;
    let small_before = small.ticks();
    let large_before = large.ticks();
    until("the loops have run for a while", || large.ticks() >= large_before + 240.0).await;
    let ratio = (large.ticks() - large_before) / (small.ticks() - small_before);
    println!("1 and 3 vcores gave 1:{ratio:.2}");
    assert!(is_near(ratio, 3.0, 0.1), "1:{ratio}");
    tokio::join!(rig.stop(small.id), rig.stop(large.id));
}

#[tokio::test]
async fn the_kernel_holds_a_container_to_its_memory() {
    let Some(host) = Host::with_cgroups() else { return };
    // Polling is off, so whatever stops these is the kernel.
    let site =
        host.site().set(".pmem-check-enabled", false).set(".resource-monitor.interval-ms", 500);
    let rig = site.start_with(host.command()).await;
    let take = |megabytes| format!("dd if=/dev/zero of=/dev/null bs={megabytes}M count=1");
    rig.output_of(&Job::script(&take(8)).size(32, 1)).await;
    for afterwards in ["exit", "exit 0", "sleep 600"] {
        let status =
            rig.run(&Job::script(&format!("{}; {afterwards}", take(96))).size(32, 1)).await;
        assert_eq!(status.exit_status.0, -104, "{}", status.diagnostics);
        for part in [
            "'PHYSICAL' memory limit",
            "MB of 32 MB physical memory used",
            "Peak physical memory: 3",
        ] {
            assert_has(&status.diagnostics, part);
        }
    }
    let killed = rig.run(&Job::script("kill -KILL $$").size(32, 1)).await;
    assert_eq!(killed.exit_status.0, 137);
}

/// A limit on the group above stands in for the host's memory: to a container both look the same.
#[tokio::test]
async fn a_kill_for_want_of_the_hosts_memory_is_not_blamed_on_the_job() {
    let Some(host) = Host::with_cgroups() else { return };
    let site = host.site().set(".resource-monitor.interval-ms", 100);
    let mut rig = site.start_with(host.command()).await;
    // Reading a large file takes it to its own limit, with pages that the kernel can drop.
    let read = "dd if=/dev/null of=sparse bs=1M seek=80; cat sparse > /dev/null; rm sparse";
    let take = "dd if=/dev/zero of=/dev/null bs=48M count=1";
    let mut jobs = Vec::new();
    for (gate, afterwards) in [("first", "exit"), ("second", "sleep 1"), ("third", "exit")] {
        // A job that took memory while it waited could be killed too, before the pages of the
        // kernel's first victim are free.
        let script = format!("{read}; {}; {take}; {afterwards}", rig.ready_at_quiet_gate(gate));
        jobs.push(rig.start_ready(&Job::script(&script).size(64, 1)).await);
    }
    let parent = host.parent("memory");
    let limit = ["memory.max", "memory.limit_in_bytes"].map(|file| parent.join(file));
    fs::write(limit.iter().find(|file| file.exists()).unwrap(), (40 << 20).to_string()).unwrap();

    rig.open_gate("first");
    let killed = rig.ended(jobs[0]).await;
    assert_eq!(killed.exit_status.0, 137, "{}", killed.diagnostics);
    assert_has(&killed.diagnostics, "its host or a cgroup above");
    rig.open_gate("second");
    assert_eq!(rig.ended(jobs[1]).await.exit_status.0, 0);
    rig.kill().await;
    rig.open_gate("third");
    rig.await_exit_file(jobs[2]).await;
    rig.restart(host.command()).await;
    assert_eq!(rig.ended(jobs[2]).await.exit_status.0, 137);
}

#[tokio::test]
async fn nothing_outlasts_a_kill() {
    let Some(host) = Host::with_cgroups() else { return };
    let mut rig = host.site().start_with(host.command()).await;
    let lifeline = Lifeline::new(rig.path("lifeline"));
    let job = lifeline.stubborn_job();
    let groups = |id: ContainerId| {
        ["cpu", "memory"].map(|controller| host.parent(controller).join(id.to_string()))
    };
    let assert_gone = async |rig: &Rig, id| {
        assert!(!lifeline.is_held());
        assert!(!groups(id).iter().any(|group| group.exists()));
        until("the work directory is gone", || !rig.work_directory(id).exists()).await;
    };

    let launch = std::time::Instant::now();
    let id = rig.start_ready(&job).await;
    let launch: Duration = launch.elapsed();
    for group in groups(id) {
        assert!(read(&group, "cgroup.procs").unwrap().lines().count() >= 2);
    }
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
    assert_gone(&rig, id).await;

    // Kills that land all along the launch.
    for step in 0..6 {
        let id = rig.start(&job).await;
        tokio::time::sleep(launch * step / 8).await;
        assert_eq!(rig.stop(id).await.exit_status.0, -105);
        assert_gone(&rig, id).await;
    }

    // Without its supervisor, only the cgroup knows the container's processes.
    let id = rig.start_ready(&job).await;
    let supervisor = eventually("the supervisor is named", || {
        rig.output(id).split_whitespace().nth(1)?.parse().ok()
    });
    kill_process(Pid::from_raw(supervisor.await).unwrap(), Signal::KILL).unwrap();
    assert_eq!(rig.ended(id).await.exit_status.0, 137);
    assert_gone(&rig, id).await;

    let id = rig.start_ready(&job).await;
    rig.kill().await;
    rig.restart(host.command()).await;
    assert!(lifeline.is_held());
    assert_eq!(rig.stop(id).await.exit_status.0, -105);
    assert_gone(&rig, id).await;

    // One that the store does not know.
    let id = rig.start_ready(&job).await;
    rig.kill().await;
    fs::remove_dir_all(rig.store()).unwrap();
    rig.daemon.site.change(".process-kill-wait.ms", 600_000);
    rig.restart(host.command()).await;
    assert_gone(&rig, id).await;
    until("the old directories are gone", || names_in(&rig.local("")).len() == 3).await;
}

#[tokio::test]
async fn cgroups_hold_while_no_node_manager_runs_and_are_recovered() {
    let Some(host) = Host::with_cgroups() else { return };
    let mut rig = host.site().set(".pmem-check-enabled", false).start_with(host.command()).await;
    let take = "dd if=/dev/zero of=/dev/null bs=96M count=1";
    let job = |gate| Job::script(&format!("echo ready; {}; {take}", rig.gate(gate))).size(32, 1);
    let killed = rig.start_ready(&job("first")).await;
    let resized = rig.start_ready(&job("second")).await;
    rig.kill().await;
    rig.open_gate("first");
    rig.await_exit_file(killed).await;
    rig.restart(host.command()).await;
    assert_eq!(rig.ended(killed).await.exit_status.0, -104);

    rig.resize(resized, 1, Resources::new(256, 1)).await.unwrap();
    let group = host.parent("memory").join(resized.to_string());
    let limit = || read(&group, "memory.max").or_else(|| read(&group, "memory.limit_in_bytes"));
    until("the limit follows", || limit() == Some((256 << 20).to_string())).await;
    rig.open_gate("second");
    assert_eq!(rig.ended(resized).await.exit_status.0, 0);
    assert!(!names_in(&host.parent("memory")).iter().any(|name| name.starts_with("container_")));
}
