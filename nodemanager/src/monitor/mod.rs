//! Measures what containers use, and ends those that take more memory, or write more logs, than
//! they may. Each round of samples also feeds the estimates, and may evict from the lower tier.

pub mod log_limit;
mod machine;
mod meter;
mod overrun;
mod pressure;
mod protection;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use spinnery_conf::node::{Hardware, MonitorSettings, NodeManagerSettings, ReclaimSettings};
use spinnery_container_executor::processes::{Process, ProcessTable};
use spinnery_reclamation::{Reason, Usage};
use spinnery_records::{ContainerId, ExitStatus};

use self::machine::MachineMeter;
use self::meter::Meter;
use self::overrun::{Cause, Limits, Overrun};
use self::pressure::PressureMeter;
pub use self::protection::Protection;
use crate::cgroups::{MemoryAccount, Subtree};
use crate::os::sys;
use crate::resources::{MemoryHandler, ResourceHandlers};
use crate::state::{Measurement, Processes, SharedState, StopReason};
use crate::tasks::blocking;

/// Samples the machine and the running containers at an interval, and enforces memory limits.
pub struct ContainersMonitor {
    settings: MonitorSettings,
    reclaim: ReclaimSettings,
    hardware: Hardware,
    /// The origin of the clock by which the estimates go.
    started_at: Instant,
    state: SharedState,
    protection: Protection,
    /// None where containers have no memory cgroups.
    memory: Option<Arc<MemoryHandler>>,
}

/// What one round of sampling leaves for the next.
#[derive(Default)]
struct Meters {
    machine: MachineMeter,
    pressure: PressureMeter,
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

/// What one sample has found of a container.
struct Checked {
    measurement: Measurement,
    /// The reason to stop it, if it is over a limit.
    stop: Option<StopReason>,
    /// The kernel has killed in it as one of the lower tier, and not for its own limit.
    was_evicted: bool,
}

impl ContainersMonitor {
    pub fn new(
        settings: &NodeManagerSettings,
        state: SharedState,
        handlers: &ResourceHandlers,
    ) -> Self {
        ContainersMonitor {
            settings: settings.monitor.clone(),
            reclaim: settings.reclaim.clone(),
            hardware: settings.hardware.clone(),
            started_at: Instant::now(),
            protection: Protection::new(&settings.reclaim, handlers, state.clone()),
            state,
            memory: handlers.memory(),
        }
    }

    pub fn protection(&self) -> &Protection {
        &self.protection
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
        let machine = meters.machine.sample().unwrap_or_default();
        self.state.lock().set_machine_usage(machine);
        if !self.settings.is_enabled {
            return;
        }
        let used_outside_lower_tier = self.sample_containers(meters);
        self.state.lock().evict_for_use();
        self.sample_pressure(&mut meters.pressure, machine);
        self.protection.after_samples(used_outside_lower_tier);
    }

    /// Returns each container's working set outside the lower tier's cgroup.
    fn sample_containers(&self, meters: &mut Meters) -> HashMap<ContainerId, u64> {
        let running = self.running();
        let mut earlier = std::mem::take(&mut meters.containers);
        let mut used_outside_lower_tier = HashMap::new();
        if running.is_empty() {
            return used_outside_lower_tier;
        }
        // One pass over /proc serves all containers.
        let table = ProcessTable::read();
        for container in running {
            let Running { id, processes, .. } = container;
            let key = (id, processes.supervisor);
            let mut meter = earlier.remove(&key).unwrap_or_else(|| Meter::new(processes.since));
            let checked = self.check(container, &table, &mut meter);
            meters.containers.insert(key, meter);

            let [outside, inside] =
                Subtree::BOTH.map(|subtree| self.memory.as_ref()?.working_set_bytes(id, subtree));
            used_outside_lower_tier.extend(outside.map(|bytes| (id, bytes)));
            let working_set = outside.into_iter().chain(inside).reduce(u64::saturating_add);
            let used_bytes = working_set.unwrap_or(checked.measurement.physical_bytes);
            self.record(container, checked, used_bytes);
        }
        used_outside_lower_tier
    }

    /// Notes a container's sample in the state, and ends the container if it must.
    fn record(&self, container: Running, checked: Checked, used_bytes: u64) {
        let Running { id, memory_mb, .. } = container;
        let mut state = self.state.lock();
        state.set_usage(id, checked.measurement);
        let vcores_per_core = self.hardware.vcores_per_core(state.capacity().vcores());
        let usage = Usage {
            memory_mb: used_bytes.div_ceil(1 << 20),
            millivcores: (checked.measurement.cores * vcores_per_core * 1000.0) as u64,
        };
        state.record_sample(id, self.started_at.elapsed(), usage);
        // It may have been given more memory while /proc was being read.
        if let Some(stop) = checked.stop
            && state
                .container(id)
                .is_some_and(|container| container.grant().resources.memory_mb() <= memory_mb)
        {
            state.stop([id], &stop);
        } else if checked.was_evicted {
            state.evict(id, Reason::KernelKill.name(), Reason::KernelKill);
        }
    }

    fn sample_pressure(&self, meter: &mut PressureMeter, machine: Measurement) {
        let (Some(memory), true) = (&self.memory, self.reclaim.reclaims_memory) else { return };
        let is_nearly_all = |bytes: u64, whole_mb: u64| {
            (bytes >> 20) as f64 >= whole_mb as f64 * self.reclaim.evict_to
        };
        let capacity_mb = self.state.lock().capacity().memory_mb();
        // Page cache that is not used again fills any node on which containers read and write.
        let is_scarce = is_nearly_all(memory.total_working_set_bytes().unwrap_or(0), capacity_mb)
            || is_nearly_all(machine.physical_bytes, self.hardware.memory_mb);
        let now = self.started_at.elapsed();
        if let Some(pressure) = meter.sample(&self.reclaim, memory, is_scarce, now) {
            self.state.lock().evict_for_pressure(pressure);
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

    /// Measures one container, and judges it by its limits.
    fn check(&self, container: Running, table: &ProcessTable, meter: &mut Meter) -> Checked {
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
        let accounts = self.memory.as_ref().map(|memory| memory.accounts(id)).unwrap_or_default();
        // The group's real limit decides, since the kernel can refuse to lower one.
        let is_enforced =
            matches!(&accounts[..], [(_, account)] if account.limit_bytes <= limits.physical);
        let split_bytes = self.split_memory_bytes(id, &accounts);
        let cause = if let Some(account) = overrun_in(&accounts, false) {
            measurement = at_the_limit(measurement, account);
            Cause::Kernel
        } else if settings.checks_virtual && sample.virtual_.exceeds(limits.virtual_) {
            Cause::Virtual
        } else if let Some(bytes) = split_bytes
            && bytes > limits.physical
        {
            measurement.physical_bytes = bytes;
            measurement.peak_bytes = measurement.peak_bytes.max(bytes);
            Cause::Physical
        } else if settings.checks_physical
            && !is_enforced
            && split_bytes.is_none()
            && sample.physical.exceeds(limits.physical)
        {
            Cause::Physical
        } else {
            return Checked { measurement, stop: None, was_evicted: was_evicted(&accounts, false) };
        };
        let stop = Overrun { cause, id, leader, measurement, limits }.into_stop(processes);
        Checked { measurement, stop: Some(stop), was_evicted: false }
    }

    /// The memory by which to judge a container whose enforced limit is split over two groups by a
    /// change of tier. Each group has the whole limit, so the kernel would allow twice that. The sum
    /// over its processes would be too strict, since it counts a shared page once for each.
    fn split_memory_bytes(
        &self,
        id: ContainerId,
        accounts: &[(Subtree, MemoryAccount)],
    ) -> Option<u64> {
        let memory = self.memory.as_ref()?;
        (memory.is_enforced() && accounts.len() > 1).then(|| memory.unreclaimable_bytes(id))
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
        let accounts = memory.accounts(id);
        let Some(account) = overrun_in(&accounts, was_killed) else {
            if was_evicted(&accounts, was_killed) {
                let mut state = self.state.lock();
                // This counts it, unless it has been evicted already.
                state.evict(id, Reason::KernelKill.name(), Reason::KernelKill);
                let class = state.container(id)?.grant().class;
                return Some(StopReason::eviction(class, Reason::KernelKill));
            }
            let reason = "Container killed by the kernel's OOM killer, as its host or a cgroup \
                above the container's ran out of memory. It had not exceeded its own limit.";
            let has_kills = accounts.iter().any(|(_, account)| account.has_kills(false));
            return (was_killed && memory.is_enforced() && has_kills)
                .then(|| StopReason::new(ExitStatus(128 + libc::SIGKILL), reason));
        };
        let mut state = self.state.lock();
        let usage = state.container(id).and_then(|container| container.usage());
        let measurement = at_the_limit(usage.unwrap_or_default(), account);
        state.set_usage(id, measurement);
        drop(state);
        let limits = Limits::new(account.limit_bytes >> 20, self.settings.virtual_ratio);
        Some(
            Overrun { cause: Cause::Kernel, id, leader, measurement, limits }.into_stop(Vec::new()),
        )
    }
}

/// The account of the group at whose own limit the kernel has killed, if there is one.
fn overrun_in(accounts: &[(Subtree, MemoryAccount)], was_killed: bool) -> Option<&MemoryAccount> {
    accounts.iter().map(|(_, account)| account).find(|account| account.was_overrun(was_killed))
}

/// Whether the kernel has killed in the group that a container has in the lower tier.
fn was_evicted(accounts: &[(Subtree, MemoryAccount)], was_killed: bool) -> bool {
    accounts
        .iter()
        .any(|(subtree, account)| *subtree == Subtree::LowerTier && account.has_kills(was_killed))
}

/// What a container used when the kernel killed in it, which happened between two samples.
fn at_the_limit(last: Measurement, account: &MemoryAccount) -> Measurement {
    let peak_bytes = account.peak_bytes.unwrap_or(account.limit_bytes);
    let virtual_bytes = last.virtual_bytes.max(peak_bytes);
    Measurement { physical_bytes: peak_bytes, peak_bytes, virtual_bytes, ..last }
}
