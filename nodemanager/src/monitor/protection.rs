//! Has the kernel protect guaranteed containers from the lower tier between two samples, and while
//! no NodeManager runs.
//!
//! Evicting after a sample is not enough where memory is reclaimed, since a guaranteed container
//! can grow to its request in much less than the interval. So while the lower tier has containers,
//! two limits are set:
//!
//! - All containers together are limited to the node's capacity. At that limit the OOM killer picks
//!   the process with the highest score, and the lower tier's score is the highest possible. The
//!   guaranteed containers alone never reach it, because each has a limit of its own.
//! - The lower tier is limited to what the guaranteed containers left at the last sample, so that
//!   its page cache does not displace theirs.
//!
//! The OOM killer cannot pick a process that is exiting, and one with the lower tier's CPU priority
//! may take long to give its memory back. So the first limit also leaves room for the lower tier's
//! containers that are being stopped, beside all that the guaranteed ones were granted.
//!
//! No kill frees the files in a tmpfs, which stay charged to the parent after their container has
//! ended. So the first limit leaves room for those too, unless a guaranteed container's grant covers
//! them. Both limits are lifted when the lower tier is empty.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use spinnery_conf::node::ReclaimSettings;
use spinnery_records::{ContainerGrant, ContainerId};

use crate::cgroups::Subtree;
use crate::lock;
use crate::resources::{CpuHandler, MemoryHandler, ResourceHandlers, SharedLimits};
use crate::state::{Container, NodeState, Phase, SharedState};

/// How far the limit on all containers stays above what the guaranteed ones were granted.
///
/// The OOM killer stops waiting for a victim before the last of its pages are freed, which can be
/// 40 MB for each process. Without this margin it would then pick a guaranteed container.
const MARGIN_MB: u64 = 128;

/// What the shared limits need to know of a round of samples, in bytes.
#[derive(Default)]
struct MemorySamples {
    /// Each container's working set outside the lower tier's group.
    used_outside: HashMap<ContainerId, u64>,
    /// Each container's files in a tmpfs and shared memory.
    shmem: HashMap<ContainerId, u64>,
    /// The same for all containers together, including those that have ended.
    total_shmem: u64,
}

/// Keeps the limits that containers share in step with the node's state. Every method may block.
pub struct Protection {
    state: SharedState,
    cpu: Option<Arc<CpuHandler>>,
    /// None unless memory is reclaimed.
    memory: Option<Arc<MemoryHandler>>,
    /// The last round's. This is locked before the state.
    samples: Mutex<MemorySamples>,
    /// Held from computing the limits until they are written, so that the newest are written last.
    writing: Mutex<()>,
    /// The least that the limit on all containers is or is about to be, and 0 until that is known.
    /// It is computed under the state's lock, so each start either counts in it or sees it.
    limit_bytes: AtomicU64,
}

impl Protection {
    pub fn new(
        settings: &ReclaimSettings,
        handlers: &ResourceHandlers,
        state: SharedState,
    ) -> Self {
        Protection {
            state,
            cpu: handlers.cpu(),
            memory: if settings.reclaims_memory { handlers.memory() } else { None },
            samples: Mutex::default(),
            writing: Mutex::default(),
            limit_bytes: AtomicU64::new(0),
        }
    }

    /// Call this before a container runs under a new grant. A guaranteed one only ever raises a
    /// limit. It waits for another write, during which the kernel may take memory from the lower
    /// tier, only if it has to.
    pub fn before_run(&self, subtree: Subtree) {
        log_failure(match subtree {
            Subtree::Guaranteed => self.raise_limit(),
            Subtree::LowerTier => self.update_memory_limits(),
        });
    }

    /// Call this when a container of the lower tier has been stopped, before it is signalled.
    pub fn before_stop(&self) {
        log_failure(self.raise_limit());
    }

    /// Fits the limits to a round of samples, which has found each running container's working set
    /// outside the lower tier's group.
    pub(super) fn after_samples(&self, used_outside: HashMap<ContainerId, u64>) {
        if let Some(memory) = &self.memory {
            let running = Vec::from_iter(live_grants(&self.state.lock()).map(|grant| grant.id));
            let shmem = running.into_iter().map(|id| (id, memory.shmem_bytes(id))).collect();
            let total_shmem = memory.total_shmem_bytes().unwrap_or(0);
            *lock(&self.samples) = MemorySamples { used_outside, shmem, total_shmem };
        }
        log_failure(self.update_memory_limits().and(self.update_cpu_cap()));
    }

    fn raise_limit(&self) -> io::Result<()> {
        let Some(memory) = &self.memory else { return Ok(()) };
        if self.raised_limit().is_none() {
            return Ok(());
        }
        let _writing = lock(&self.writing);
        let Some(bytes) = self.raised_limit() else { return Ok(()) };
        memory.raise_shared_limit(bytes)?;
        self.limit_bytes.store(bytes, Ordering::Relaxed);
        Ok(())
    }

    /// The limit on all containers, if it has to be higher than it is.
    fn raised_limit(&self) -> Option<u64> {
        let samples = lock(&self.samples);
        let state = self.state.lock();
        let needed = limit_on_all(&state, &samples);
        (needed > self.limit_bytes.load(Ordering::Relaxed)).then_some(needed)
    }

    fn update_memory_limits(&self) -> io::Result<()> {
        let Some(memory) = &self.memory else { return Ok(()) };
        let _writing = lock(&self.writing);
        match self.next_limits() {
            Some(limits) => memory.set_shared_limits(limits),
            None => memory.lift_shared_limits(),
        }
        .inspect_err(|_| self.limit_bytes.store(0, Ordering::Relaxed))
    }

    fn next_limits(&self) -> Option<SharedLimits> {
        let samples = lock(&self.samples);
        let state = self.state.lock();
        let has_lower_tier = live_grants(&state).any(|grant| !grant.class.is_guaranteed());
        // The room of a container that is being stopped may have been given to the lower tier.
        let staying =
            samples.used_outside.iter().filter(|&(&id, _)| state.lower_tier().is_holder(id));
        let used_outside: u64 = staying.map(|(_, bytes)| bytes).sum();
        let limits = SharedLimits {
            all_containers_bytes: limit_on_all(&state, &samples),
            lower_tier_bytes: bytes(state.capacity().memory_mb()).saturating_sub(used_outside),
        };
        self.limit_bytes.store(limits.all_containers_bytes, Ordering::Relaxed);
        has_lower_tier.then_some(limits)
    }

    fn update_cpu_cap(&self) -> io::Result<()> {
        let Some(cpu) = &self.cpu else { return Ok(()) };
        let state = self.state.lock();
        let guaranteed = state.containers().filter(|each| each.grant().class.is_guaranteed());
        let cores = guaranteed.filter_map(|each| each.usage()).map(|usage| usage.cores).sum();
        drop(state);
        cpu.cap_lower_tier(cores)
    }
}

/// The grants of the containers that have not ended.
fn live_grants(state: &NodeState) -> impl Iterator<Item = &ContainerGrant> {
    state.containers().filter(|container| !container.has_ended()).map(Container::grant)
}

fn limit_on_all(state: &NodeState, samples: &MemorySamples) -> u64 {
    let stopping = state.containers().filter(|container| container.phase() == Phase::Stopping);
    let leaving = stopping.map(Container::grant).filter(|grant| !grant.class.is_guaranteed());
    let protected = state.held_by_guaranteed() + leaving.map(|grant| grant.resources).sum();
    let guaranteed = live_grants(state).filter(|grant| grant.class.is_guaranteed());
    let covered_shmem: u64 = guaranteed.filter_map(|grant| samples.shmem.get(&grant.id)).sum();
    let other_shmem_mb = samples.total_shmem.saturating_sub(covered_shmem) >> 20;
    let needed_mb = protected.memory_mb().saturating_add(other_shmem_mb + MARGIN_MB);
    bytes(state.capacity().memory_mb().max(needed_mb))
}

/// A failure is no container's fault, and the next sample tries again.
fn log_failure(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!("containers keep an old shared limit: {error}");
    }
}

fn bytes(megabytes: u64) -> u64 {
    megabytes.saturating_mul(1 << 20)
}
