//! Decides which best-effort and opportunistic containers start, which are evicted, and how much
//! slack the node offers.
//!
//! The ResourceManager places guaranteed containers as if the lower tier did not exist, so the node
//! must make room for them by itself. The rules are those of `spinnery_reclamation`, which the
//! simulator runs too. This module keeps what they need to know: each container that holds room,
//! with its estimate. A container that is being stopped holds none, so nothing waits for an evicted
//! container, and none is evicted for memory that is about to be free. If the machine runs out
//! meanwhile, the kernel kills in the lower tier.
//!
//! Like `admission`, it has no clock, lock or I/O. `state` tells it what happens, and carries out
//! what it returns. What the kernel does between two samples is arranged in `monitor::protection`.

mod queue;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use spinnery_conf::node::{QueuePolicy, ReclaimSettings};
use spinnery_reclamation::{Container, Estimator, Eviction, NodeRules, Pressure, Usage};
use spinnery_records::{ContainerGrant, ContainerId, Resources, Timestamp};

use self::queue::StartQueue;
pub use self::queue::{Decision, StartRefusal};

/// What a ResourceManager says of itself when the node registers.
#[derive(Clone, Copy)]
pub struct SchedulerAbilities {
    /// Whether it grants the lower tier only where there is room. Apache's does not.
    pub knows_tiers: bool,
    pub counts_vcores: bool,
}

/// The containers of both tiers that hold room, and those of the lower tier that wait for it.
pub struct LowerTier {
    configured: ReclaimSettings,
    /// The configured settings, but under Apache's ResourceManager with reclamation off.
    settings: ReclaimSettings,
    configured_policy: QueuePolicy,
    /// None until the node has registered.
    scheduler: Option<SchedulerAbilities>,
    capacity: Resources,
    holders: BTreeMap<ContainerId, Holder>,
    queue: StartQueue,
}

/// A container that has been admitted, and is not being stopped.
struct Holder {
    size: Resources,
    is_guaranteed: bool,
    started_at: Timestamp,
    estimator: Estimator,
    /// It ran before this NodeManager started, and has not been measured since.
    is_unmeasured_after_restart: bool,
}

impl Holder {
    /// Has it count at its request until the next sample, and warm up again.
    fn forget_samples(&mut self) {
        self.estimator = Estimator::default();
        self.is_unmeasured_after_restart = false;
    }
}

/// The lower tier's figures, for heartbeats, pages and metrics.
#[derive(Clone, Copy)]
pub struct LowerTierReport {
    /// How many of its containers have been admitted, and what they hold.
    pub running: usize,
    pub allocated: Resources,
    pub queued: usize,
    /// How many may wait for room.
    pub queue_capacity: usize,
    /// What the containers of both tiers are expected to use.
    pub estimated: Usage,
    /// How far the node may be allocated beyond its capacity. None while reclamation is off.
    pub slack: Option<Resources>,
    /// What the slack would be if both memory and vcores were reclaimed.
    pub potential_slack: Resources,
}

impl LowerTier {
    pub fn new(settings: &ReclaimSettings, policy: QueuePolicy, capacity: Resources) -> Self {
        LowerTier {
            configured: settings.clone(),
            settings: settings.clone(),
            configured_policy: policy,
            scheduler: None,
            capacity,
            holders: BTreeMap::new(),
            queue: StartQueue::default(),
        }
    }

    pub fn set_capacity(&mut self, capacity: Resources) {
        self.capacity = capacity;
    }

    /// Apache's ResourceManager takes no slack, and expects opportunistic containers to run only in
    /// unallocated room.
    pub fn set_scheduler(&mut self, scheduler: SchedulerAbilities) {
        self.scheduler = Some(scheduler);
        self.settings = self.configured.clone();
        if !scheduler.knows_tiers {
            self.settings.reclaims_memory = false;
            self.settings.reclaims_vcores = false;
        }
    }

    /// Counts a container of either tier that starts.
    pub fn occupy(&mut self, grant: &ContainerGrant, started_at: Timestamp) {
        let holder = Holder {
            size: grant.resources,
            is_guaranteed: grant.class.is_guaranteed(),
            started_at,
            estimator: Estimator::default(),
            is_unmeasured_after_restart: false,
        };
        self.holders.insert(grant.id, holder);
    }

    /// Counts a container of either tier that an earlier NodeManager has launched.
    pub fn recover(&mut self, grant: &ContainerGrant, started_at: Timestamp) {
        self.occupy(grant, started_at);
        if let Some(holder) = self.holders.get_mut(&grant.id) {
            holder.is_unmeasured_after_restart = true;
        }
    }

    pub fn is_holder(&self, id: ContainerId) -> bool {
        self.holders.contains_key(&id)
    }

    /// Gives a holder its new size and class, or a waiter its new size.
    pub fn update(&mut self, grant: &ContainerGrant) {
        self.queue.resize(grant.id, grant.resources);
        if let Some(holder) = self.holders.get_mut(&grant.id) {
            if !grant.resources.fits_in(&holder.size) {
                holder.forget_samples();
            }
            holder.size = grant.resources;
            holder.is_guaranteed = grant.class.is_guaranteed();
        }
    }

    /// Forgets a holder or a waiter.
    pub fn remove(&mut self, id: ContainerId) {
        self.holders.remove(&id);
        self.queue.remove(id);
    }

    /// Takes a sample of a holder's use. `now` is the time on a clock that does not jump.
    pub fn record(&mut self, id: ContainerId, now: Duration, usage: Usage) {
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.estimator.record(&self.settings, now, holder.size, usage);
            holder.is_unmeasured_after_restart = false;
        }
    }

    /// Has a holder warm up again, as its command is about to be run anew.
    pub fn forget_samples(&mut self, id: ContainerId) {
        if let Some(holder) = self.holders.get_mut(&id) {
            holder.forget_samples();
        }
    }

    /// What a holder is expected to use.
    pub fn estimate(&self, id: ContainerId) -> Option<Usage> {
        self.holders.get(&id).map(|holder| holder.estimator.estimate(holder.size))
    }

    /// The queue of the lower tier's containers that are ready to start.
    pub fn queue(&mut self) -> &mut StartQueue {
        &mut self.queue
    }

    /// Takes a waiter that may start or is refused out of the queue. Call this until it returns
    /// none, and [`LowerTier::occupy`] for each that starts. `arriving` is the sum over the
    /// guaranteed containers that have yet to be admitted, whose room is not free.
    pub fn next_decision(&mut self, arriving: Resources) -> Option<Decision> {
        let policy = self.policy()?;
        let holders = self.list();
        let rules = self.rules();
        let decision =
            self.queue.decide(policy, |size| rules.may_start(&holders, size + arriving))?;
        let (Decision::Start(id) | Decision::Refuse(id, _)) = decision;
        self.queue.remove(id);
        Some(decision)
    }

    /// The evictions that make room for a guaranteed holder that starts, grows or is promoted.
    ///
    /// Recovered holders do not count until they are measured. At their requests, they would evict
    /// all that runs in reclaimed memory. The kernel's limits hold until the next sample.
    pub fn evict_for_start(&self, starting: ContainerId) -> Vec<Eviction> {
        let mut containers = self.list();
        for (container, holder) in containers.iter_mut().zip(self.holders.values()) {
            if holder.is_unmeasured_after_restart {
                container.usage = Some(Usage::ZERO);
            }
        }
        self.rules().evict_for_start(&containers, starting)
    }

    /// The evictions that the latest samples, or a smaller capacity, call for.
    pub fn evict_for_use(&self) -> Vec<Eviction> {
        self.rules().evict_for_use(&self.list())
    }

    pub fn evict_for_pressure(&self, pressure: Pressure) -> Option<Eviction> {
        self.rules().evict_for_pressure(&self.list(), pressure)
    }

    pub fn report(&self) -> LowerTierReport {
        let holders = self.list();
        let lower = holders.iter().filter(|holder| !holder.is_guaranteed);
        LowerTierReport {
            running: lower.clone().count(),
            allocated: lower.map(|holder| holder.request).sum(),
            queued: self.queue.len(),
            queue_capacity: match self.policy().unwrap_or(self.configured_policy) {
                QueuePolicy::ByQueueLength(length) => length,
                QueuePolicy::ByResources => 0,
            },
            estimated: holders.iter().map(|holder| holder.estimate).sum(),
            slack: self.settings.is_enabled().then(|| self.rules().slack(&holders)),
            potential_slack: self.rules().potential_slack(&holders),
        }
    }

    fn policy(&self) -> Option<QueuePolicy> {
        let knows_tiers = self.scheduler?.knows_tiers;
        Some(if knows_tiers { QueuePolicy::ByResources } else { self.configured_policy })
    }

    fn rules(&self) -> NodeRules<'_> {
        NodeRules {
            settings: &self.settings,
            capacity: self.capacity,
            counts_vcores: self.scheduler.is_some_and(|scheduler| scheduler.counts_vcores),
        }
    }

    fn list(&self) -> Vec<Container> {
        let describe = |(&id, holder): (_, &Holder)| Container {
            id,
            request: holder.size,
            is_guaranteed: holder.is_guaranteed,
            started_at: holder.started_at,
            usage: holder.estimator.latest(),
            estimate: holder.estimator.estimate(holder.size),
        };
        self.holders.iter().map(describe).collect()
    }
}

impl Default for LowerTier {
    fn default() -> Self {
        LowerTier::new(&ReclaimSettings::default(), QueuePolicy::ByResources, Resources::ZERO)
    }
}
