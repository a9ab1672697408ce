//! Measures what containers use, and ends those that take more memory, or write more logs, than
//! they may.

pub mod log_limit;
mod machine;
mod meter;
mod overrun;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use spinnery_conf::node::MonitorSettings;
use spinnery_container_executor::processes::{Process, ProcessTable};
use spinnery_records::{ContainerId, ExitStatus};

use self::machine::MachineMeter;
use self::meter::Meter;
use self::overrun::{Cause, Limits, Overrun};
use crate::cgroups::MemoryAccount;
use crate::os::sys;
use crate::resources::MemoryHandler;
use crate::state::{Measurement, Processes, SharedState, StopReason};
use crate::tasks::blocking;

/// Samples the machine and the running containers at an interval, and enforces memory limits.
pub struct ContainersMonitor {
    settings: MonitorSettings,
    state: SharedState,
    /// None where containers have no memory cgroups.
    memory: Option<Arc<MemoryHandler>>,
}

/// What one round of sampling leaves for the next.
#[derive(Default)]
struct Meters {
    machine: MachineMeter,
    /// By container and supervisor, so that a container that is run again starts afresh.
    containers: HashMap<(ContainerId, i32), Meter>,
}

/// A running container, copied so that the state is not locked while `/proc` is read.
#[derive(Clone, Copy)]
struct Running {
    id: ContainerId,
    processes: Processes,
    memory_mb: u64,
}

impl ContainersMonitor {
    pub fn new(
        settings: &MonitorSettings,
        state: SharedState,
        memory: Option<Arc<MemoryHandler>>,
    ) -> Self {
        ContainersMonitor { settings: settings.clone(), state, memory }
    }

    /// Samples until it is dropped.
    pub async fn run(self: &Arc<Self>) {
        let mut meters = Meters::default();
        loop {
            let monitor = Arc::clone(self);
            meters = blocking(move || {
                monitor.sample(&mut meters);
                // Otherwise the daemon would stay as large as at its busiest moment.
                sys::return_free_memory();
                meters
            })
            .await;
            tokio::time::sleep(self.settings.interval).await;
        }
    }

    fn sample(&self, meters: &mut Meters) {
        let machine = meters.machine.sample();
        self.state.lock().set_machine_usage(machine.unwrap_or_default());
        if !self.settings.is_enabled {
            return;
        }
        let running = self.running();
        let mut earlier = std::mem::take(&mut meters.containers);
        if running.is_empty() {
            return;
        }
        // One pass over /proc serves all containers.
        let table = ProcessTable::read();
        for container in running {
            let Running { id, processes, memory_mb } = container;
            let key = (id, processes.supervisor);
            let mut meter = earlier.remove(&key).unwrap_or_else(|| Meter::new(processes.since));
            let (measurement, stop) = self.check(container, &table, &mut meter);
            meters.containers.insert(key, meter);

            let mut state = self.state.lock();
            state.set_usage(id, measurement);
            // It may have been given more memory while /proc was being read.
            if let Some(stop) = stop
                && state
                    .container(id)
                    .is_some_and(|container| container.grant().resources.memory_mb() <= memory_mb)
            {
                state.stop([id], &stop);
            }
        }
    }

    fn running(&self) -> Vec<Running> {
        let state = self.state.lock();
        let running = state.containers().filter_map(|container| {
            let grant = container.grant();
            Some(Running {
                id: grant.id,
                processes: container.processes()?,
                memory_mb: grant.resources.memory_mb(),
            })
        });
        running.collect()
    }

    /// Measures one container, and gives the reason to stop it if it is over a limit.
    fn check(
        &self,
        container: Running,
        table: &ProcessTable,
        meter: &mut Meter,
    ) -> (Measurement, Option<StopReason>) {
        let settings = &self.settings;
        let Running { id, processes: Processes { supervisor, leader, .. }, memory_mb } = container;
        let processes = table.below(supervisor);
        let supervisor = table.iter().find(|process| process.pid == supervisor);
        let collected_ticks = supervisor.map_or(0, |supervisor| supervisor.collected_ticks);
        let physical_bytes = |process: &Process| {
            let proportional =
                settings.splits_shared_pages.then(|| meter::proportional_bytes(process.pid));
            proportional.flatten().unwrap_or(process.resident_pages * meter::page_bytes())
        };
        let sample = meter.sample(&processes, collected_ticks, physical_bytes, Instant::now());
        let mut measurement = sample.measurement;
        let limits = Limits::new(memory_mb, settings.virtual_ratio);
        let account = self.memory.as_ref().and_then(|memory| memory.account(id));
        // The group's real limit decides, since the kernel can refuse to lower one.
        let is_enforced =
            account.as_ref().is_some_and(|account| account.limit_bytes <= limits.physical);
        let cause = if let Some(account) = account.filter(|account| account.was_overrun(false)) {
            measurement = at_the_limit(measurement, &account);
            Cause::Kernel
        } else if settings.checks_virtual && sample.virtual_.exceeds(limits.virtual_) {
            Cause::Virtual
        } else if settings.checks_physical
            && !is_enforced
            && sample.physical.exceeds(limits.physical)
        {
            Cause::Physical
        } else {
            return (measurement, None);
        };
        (measurement, Some(Overrun { cause, id, leader, measurement, limits }.into_stop(processes)))
    }

    /// Why a container whose run has just ended counts as stopped, if the kernel killed in it for
    /// lack of memory. `was_killed` says whether its exit code is that of SIGKILL. Call this before
    /// its cgroups are removed. It blocks.
    pub fn overrun_at_exit(
        &self,
        id: ContainerId,
        leader: i32,
        was_killed: bool,
    ) -> Option<StopReason> {
        let memory = self.memory.as_ref()?;
        let account = memory.account(id)?;
        if !account.was_overrun(was_killed) {
            let reason = "Container killed by the kernel's OOM killer, as its host or a cgroup \
                above the container's ran out of memory. It had not exceeded its own limit.";
            let was_killed_for_others =
                was_killed && memory.is_enforced() && account.kills > Some(0);
            return was_killed_for_others
                .then(|| StopReason::new(ExitStatus(128 + libc::SIGKILL), reason));
        }
        let mut state = self.state.lock();
        let usage = state.container(id).and_then(|container| container.usage());
        let measurement = at_the_limit(usage.unwrap_or_default(), &account);
        state.set_usage(id, measurement);
        drop(state);
        let limits = Limits::new(account.limit_bytes >> 20, self.settings.virtual_ratio);
        Some(
            Overrun { cause: Cause::Kernel, id, leader, measurement, limits }.into_stop(Vec::new()),
        )
    }
}

/// What a container used when the kernel killed in it, which happened between two samples.
fn at_the_limit(last: Measurement, account: &MemoryAccount) -> Measurement {
    let peak_bytes = account.peak_bytes.unwrap_or(account.limit_bytes);
    let virtual_bytes = last.virtual_bytes.max(peak_bytes);
    Measurement { physical_bytes: peak_bytes, peak_bytes, virtual_bytes, ..last }
}
