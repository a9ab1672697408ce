//! Measuring what containers use, and ending those that take more memory than they were granted.

mod machine;
mod meter;
mod overrun;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use spinnery_container_executor::processes::{Process, ProcessTable};
use spinnery_records::{ContainerId, ExitStatus};

use self::machine::MachineMeter;
use self::meter::Meter;
pub use self::meter::Measurement;
use self::overrun::{Cause, Limits, Overrun};
use crate::cgroups::{Cgroups, MemoryAccount, oom};
use crate::layout;
use crate::ledger::{Processes, StopReason};
use crate::node::Node;
use crate::os::sys;
use crate::tasks::blocking;

#[derive(Default)]
struct Monitor {
    machine: MachineMeter,
    /// By supervisor, so that a container that is run again starts afresh.
    meters: HashMap<(ContainerId, i32), Meter>,
}

pub async fn run(node: &Arc<Node>) {
    let mut monitor = Monitor::default();
    loop {
        let watched = Arc::clone(node);
        monitor = blocking(move || {
            monitor.sample(&watched);
            // Or the daemon would stay as large as at its busiest moment.
            sys::return_free_memory();
            monitor
        })
        .await;
        tokio::time::sleep(node.settings.monitor.interval).await;
    }
}

impl Monitor {
    fn sample(&mut self, node: &Node) {
        let machine = self.machine.sample();
        let mut ledger = node.ledger();
        ledger.machine_usage = machine.unwrap_or_default();
        let running = ledger.containers.values().filter_map(|container| {
            Some((container.grant.id, container.processes?, container.grant.resources.memory_mb()))
        });
        let running: Vec<_> = running.filter(|_| node.settings.monitor.is_enabled).collect();
        drop(ledger);

        let mut earlier = std::mem::take(&mut self.meters);
        if running.is_empty() {
            return;
        }
        // One pass over /proc serves all containers.
        let table = ProcessTable::read();
        for (id, processes, memory_mb) in running {
            let key = (id, processes.supervisor);
            let mut meter = earlier.remove(&key).unwrap_or_else(|| Meter::new(processes.since));
            let (measurement, stop) = check_container(node, (id, processes, memory_mb), &table, &mut meter);
            self.meters.insert(key, meter);
            let _ = node.with_container(id, |container| {
                container.usage = Some(measurement);
                // It may have been given more memory while /proc was being read.
                if let Some(stop) =
                    stop.filter(|_| container.grant.resources.memory_mb() <= memory_mb)
                {
                    container.stop(&stop);
                }
            });
        }
    }
}

fn check_container(
    node: &Node,
    (id, Processes { supervisor, leader, .. }, memory_mb): (ContainerId, Processes, u64),
    table: &ProcessTable,
    meter: &mut Meter,
) -> (Measurement, Option<StopReason>) {
    let settings = &node.settings.monitor;
    let processes = table.below(supervisor);
    let collected = table.iter().find(|it| it.pid == supervisor).map_or(0, |it| it.collected_ticks);
    let physical_bytes = |process: &Process| {
        let shared_out =
            settings.splits_shared_pages.then(|| meter::proportional_bytes(process.pid));
        shared_out.flatten().unwrap_or(process.resident_pages * meter::page_bytes())
    };
    let sample = meter.sample(&processes, collected, physical_bytes, Instant::now());

    let mut measurement = sample.measurement;
    let limits = Limits::new(memory_mb, settings.virtual_ratio);
    let account = memory_account(node, id);
    // The group's real limit decides, since the kernel can refuse to lower one.
    let is_enforced = account.as_ref().is_some_and(|it| it.limit_bytes <= limits.physical);
    let cause = if let Some(account) = account.filter(|account| account.was_overrun(false)) {
        measurement = at_the_limit(measurement, &account);
        Cause::Kernel
    } else if settings.checks_virtual && sample.virtual_.exceeds(limits.virtual_) {
        Cause::Virtual
    } else if settings.checks_physical && !is_enforced && sample.physical.exceeds(limits.physical) {
        Cause::Physical
    } else {
        return (measurement, None);
    };
    (measurement, Some(Overrun { cause, id, leader, measurement, limits }.into_stop(processes)))
}

/// Why a container that has just ended must count as stopped, if the kernel killed in it for want
/// of memory. `was_killed` says whether its exit code is that of SIGKILL.
pub fn overrun_at_exit(
    node: &Node,
    id: ContainerId,
    leader: i32,
    was_killed: bool,
) -> Option<StopReason> {
    let account = memory_account(node, id)?;
    if !account.was_overrun(was_killed) {
        let reason = "Container killed by the kernel's OOM killer, as its host or a cgroup above \
                      the container's ran out of memory. It had not exceeded its own limit.";
        let has_limit = node.cgroups.as_ref().is_some_and(Cgroups::enforces_memory);
        let is_bystander = was_killed && has_limit && account.kills > Some(0);
        return is_bystander.then(|| StopReason::new(ExitStatus(128 + libc::SIGKILL), reason));
    }
    let usage = node.with_container(id, |container| container.usage).ok().flatten();
    let measurement = at_the_limit(usage.unwrap_or_default(), &account);
    let limits = Limits::new(account.limit_bytes >> 20, node.settings.monitor.virtual_ratio);
    Some(Overrun { cause: Cause::Kernel, id, leader, measurement, limits }.into_stop(Vec::new()))
}

/// The kernel's counts, corrected by what the container's supervisor has heard.
fn memory_account(node: &Node, id: ContainerId) -> Option<MemoryAccount> {
    let mut account = node.cgroups.as_ref()?.memory_account(id)?;
    if account.kills != Some(0) {
        let mut records = node.disks.all().local.iter().map(|local| layout::oom_record(local, id));
        if let Some(ran_out) = records.find_map(|record| oom::ran_out(&record)) {
            account.has_hit_limit = ran_out;
        }
    }
    Some(account)
}

/// What the container used when the kernel stepped in, which no look was there to see.
fn at_the_limit(last: Measurement, account: &MemoryAccount) -> Measurement {
    let peak_bytes = account.peak_bytes.unwrap_or(account.limit_bytes);
    let virtual_bytes = last.virtual_bytes.max(peak_bytes);
    Measurement { physical_bytes: peak_bytes, peak_bytes, virtual_bytes, ..last }
}
