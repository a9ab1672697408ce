//! A node's decisions: how much it lends, what may start, and what is evicted.

use std::cmp::Reverse;

use spinnery_conf::node::ReclaimSettings;
use spinnery_records::{ContainerId, MAX_RESOURCE_TYPES, Resources};

use crate::usage::scale;
use crate::{Container, Pressure, Reason, Shortage, Usage};

/// The rules of one node, which it applies to a list of its containers.
///
/// Each resource follows one of three rules:
///
/// - For one that is not reclaimed, the requests must fit in the node's capacity.
/// - Reclaimed vcores never refuse or evict a container, because the kernel gives the lower tier
///   only the CPU time that is left.
/// - Reclaimed memory is judged by use, but only while the requests exceed the capacity.
///
/// So nothing is evicted while all requests fit. A guaranteed container is never refused or evicted.
#[derive(Clone, Copy, Debug)]
pub struct NodeRules<'a> {
    pub settings: &'a ReclaimSettings,
    pub capacity: Resources,
    /// Whether the scheduler counts vcores. One that counts only memory grants more vcores than the
    /// node has, and would grant a refused container again.
    pub counts_vcores: bool,
}

/// A container that must end, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Eviction {
    pub container: ContainerId,
    pub reason: Reason,
}

/// The sums over the containers that stay on a node.
#[derive(Clone, Copy)]
struct Load {
    requested: Resources,
    memory_mb: u64,
}

/// How to tell whether reclaimed memory is short.
#[derive(Clone, Copy)]
struct MemoryLimit {
    limit_mb: u64,
    /// Whether a container that has not been measured counts at its request, or not at all.
    counts_unmeasured: bool,
}

impl NodeRules<'_> {
    /// How far the node may be allocated beyond its capacity.
    ///
    /// The simple thing to report would be the room that is free. But the node does not know of
    /// containers that were granted and have not yet arrived, so the scheduler would give their room
    /// away twice. The slack depends only on what running containers leave unused. The scheduler
    /// adds it to the capacity and subtracts its own grants, and so counts each of them once.
    pub fn slack(&self, containers: &[Container]) -> Resources {
        let potential = self.potential_slack(containers);
        Resources::new(
            if self.settings.reclaims_memory { potential.memory_mb() } else { 0 },
            if self.settings.reclaims_vcores { potential.vcores() } else { 0 },
        )
    }

    /// The slack that the node would have if it reclaimed both memory and vcores.
    pub fn potential_slack(&self, containers: &[Container]) -> Resources {
        let requested: Usage = containers.iter().map(|each| Usage::of(each.request)).sum();
        let estimated: Usage = containers.iter().map(|each| each.estimate).sum();
        let capacity = Usage::of(self.capacity);
        let kept_free = capacity - capacity.scaled(self.settings.admit);
        let most = capacity.scaled(self.settings.max_ratio) - capacity;
        (requested - estimated - kept_free).each_min(most).to_resources()
    }

    /// Whether a container of the lower tier may start beside `containers`.
    ///
    /// This is more lenient than the slack, which the scheduler knows only with a delay: a container
    /// is refused only if it would have to be evicted once it used its request.
    pub fn may_start(&self, containers: &[Container], request: Resources) -> Result<(), Shortage> {
        let limit = MemoryLimit {
            limit_mb: self.part_of_memory(self.settings.evict.max(self.settings.admit)),
            counts_unmeasured: true,
        };
        let mut load = limit.load_of(containers);
        load.requested += request;
        load.memory_mb = load.memory_mb.saturating_add(request.memory_mb());
        self.shortage(load, limit, request).map_or(Ok(()), Err)
    }

    /// The evictions that make room for a guaranteed container that starts, grows or is promoted.
    /// `containers` includes it, at its new size.
    pub fn evict_for_start(
        &self,
        containers: &[Container],
        starting: ContainerId,
    ) -> Vec<Eviction> {
        let limit = MemoryLimit {
            limit_mb: self.part_of_memory(self.settings.evict),
            counts_unmeasured: true,
        };
        let reason = |shortage| Reason::GuaranteedStart { guaranteed: starting, shortage };
        self.evict_while_short(containers, limit, reason)
    }

    /// The evictions that the latest samples call for. They go further than they must, down to
    /// `evict-to`, so that the next sample does not evict again.
    pub fn evict_for_use(&self, containers: &[Container]) -> Vec<Eviction> {
        let limit_mb = self.part_of_memory(self.settings.evict);
        let mut limit = MemoryLimit { limit_mb, counts_unmeasured: false };
        let used_mb = limit.load_of(containers).memory_mb;
        if used_mb > limit_mb {
            limit.limit_mb = self.part_of_memory(self.settings.evict_to);
        }
        let capacity_mb = self.capacity.memory_mb();
        self.evict_while_short(containers, limit, |shortage| match shortage {
            Shortage::Allocation { .. } => Reason::NoRoom(shortage),
            Shortage::Memory { .. } => Reason::MemoryUse { used_mb, limit_mb, capacity_mb },
        })
    }

    /// The one eviction that sustained pressure calls for. There is none while all requests for
    /// memory fit, because the pressure then has another cause.
    pub fn evict_for_pressure(
        &self,
        containers: &[Container],
        pressure: Pressure,
    ) -> Option<Eviction> {
        let requested: Resources = containers.iter().map(|container| container.request).sum();
        if requested.memory_mb() <= self.capacity.memory_mb() {
            return None;
        }
        let newest = *lower_tier_newest_first(containers).first()?;
        Some(Eviction { container: newest.id, reason: Reason::MemoryPressure(pressure) })
    }

    /// Evicts, newest first, each container that holds something of which the node is still short.
    fn evict_while_short(
        &self,
        containers: &[Container],
        limit: MemoryLimit,
        reason: impl Fn(Shortage) -> Reason,
    ) -> Vec<Eviction> {
        let mut load = limit.load_of(containers);
        let mut evictions = Vec::new();
        // This is the usual case, and needs no sorting.
        if self.shortage(load, limit, Resources::UNLIMITED).is_none() {
            return evictions;
        }
        for container in lower_tier_newest_first(containers) {
            if let Some(shortage) = self.shortage(load, limit, container.request) {
                load.requested -= container.request;
                load.memory_mb = load.memory_mb.saturating_sub(limit.memory_of(container));
                evictions.push(Eviction { container: container.id, reason: reason(shortage) });
            }
        }
        evictions
    }

    /// The first shortage under `load`, among the resources of which `held` has any.
    fn shortage(&self, load: Load, limit: MemoryLimit, held: Resources) -> Option<Shortage> {
        (0..MAX_RESOURCE_TYPES).find_map(|resource| {
            let requested = load.requested[resource];
            let capacity = self.capacity[resource];
            match resource {
                _ if held[resource] == 0 || requested <= capacity => None,
                Resources::VCORES if self.settings.reclaims_vcores || !self.counts_vcores => None,
                Resources::MEMORY if self.settings.reclaims_memory => limit.shortage(load),
                _ => Some(Shortage::Allocation { resource, requested, capacity }),
            }
        })
    }

    fn part_of_memory(&self, fraction: f64) -> u64 {
        scale(self.capacity.memory_mb(), fraction)
    }
}

impl MemoryLimit {
    fn memory_of(self, container: &Container) -> u64 {
        match container.usage {
            Some(usage) => usage.memory_mb,
            None if self.counts_unmeasured => container.request.memory_mb(),
            None => 0,
        }
    }

    fn load_of(self, containers: &[Container]) -> Load {
        let memory = containers.iter().map(|container| self.memory_of(container));
        Load {
            requested: containers.iter().map(|container| container.request).sum(),
            memory_mb: memory.fold(0, u64::saturating_add),
        }
    }

    fn shortage(self, load: Load) -> Option<Shortage> {
        let shortage = Shortage::Memory { expected_mb: load.memory_mb, limit_mb: self.limit_mb };
        (load.memory_mb > self.limit_mb).then_some(shortage)
    }
}

fn lower_tier_newest_first(containers: &[Container]) -> Vec<&Container> {
    let mut lower_tier: Vec<&Container> =
        containers.iter().filter(|container| !container.is_guaranteed).collect();
    lower_tier.sort_unstable_by_key(|container| Reverse((container.started_at, container.id)));
    lower_tier
}
