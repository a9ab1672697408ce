//! The lower tier in the simulation: the kinds of job, nodes that evict by themselves, and changes
//! of class.

use std::collections::BTreeSet;

use spinnery_records::*;
use spinnery_resourcemanager::core::*;

use crate::ams::CONTAINER;
use crate::nodes::CAPACITY;
use crate::world::{Check, World};

/// How a job comes to its tier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobKind {
    #[default]
    Guaranteed,
    /// By its queue.
    Overflow,
    /// By its tag.
    BestEffort,
    /// By its asks. It also promotes and demotes its containers.
    Opportunistic,
}

/// How often the lower tier came into play, so that a test can tell that it did.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TierCounts {
    evictions: usize,
    promotions_in_place: usize,
    requested_updates: usize,
    pub reported_at_registration: usize,
}

impl JobKind {
    pub fn queue(self) -> &'static str {
        if self == JobKind::Overflow { "overflow" } else { "default" }
    }

    pub fn tags(self) -> Vec<String> {
        Vec::from_iter((self == JobKind::BestEffort).then(|| "spinnery.tier=best-effort".into()))
    }

    pub fn execution_type(self) -> ExecutionType {
        match self {
            JobKind::Opportunistic => ExecutionType::Opportunistic,
            _ => ExecutionType::Guaranteed,
        }
    }

    pub fn may_get(self, class: ContainerClass) -> bool {
        match self {
            JobKind::Guaranteed => class == ContainerClass::Guaranteed,
            JobKind::Overflow => class != ContainerClass::Opportunistic,
            JobKind::BestEffort => class == ContainerClass::BestEffort,
            JobKind::Opportunistic => class == ContainerClass::Opportunistic,
        }
    }
}

impl TierCounts {
    pub fn add(&mut self, other: TierCounts) {
        self.evictions += other.evictions;
        self.promotions_in_place += other.promotions_in_place;
        self.requested_updates += other.requested_updates;
        self.reported_at_registration += other.reported_at_registration;
    }

    pub fn has_each_kind(&self) -> bool {
        self.evictions > 0
            && self.promotions_in_place > 0
            && self.requested_updates > 0
            && self.reported_at_registration > 0
    }
}

impl World {
    pub fn change_slack(&mut self, index: usize) {
        self.nodes[index].slack = CONTAINER.times(self.random.u64(..3));
        self.evict_excess(index);
    }

    fn newest_in_lower_tier(&self, index: usize) -> Option<&ContainerGrant> {
        let lower_tier = self.nodes[index].running().filter(|grant| !grant.class.is_guaranteed());
        lower_tier.max_by_key(|grant| grant.granted_at)
    }

    pub fn evict_newest(&mut self, index: usize) {
        if let Some(&ContainerGrant { id, class, .. }) = self.newest_in_lower_tier(index) {
            self.evicted.insert(id);
            self.summary.tiers.evictions += 1;
            self.end_container(id, class.eviction_status());
        }
    }

    /// Evicts until the node's containers fit its capacity and its slack.
    pub fn evict_excess(&mut self, index: usize) {
        while self.newest_in_lower_tier(index).is_some() {
            let node = &self.nodes[index];
            let used: Resources = node.running().map(|grant| grant.resources).sum();
            if used.fits_in(&(CAPACITY + node.slack)) {
                return;
            }
            self.evict_newest(index);
        }
    }

    /// Whether an end is that of an evicted container, with the status that this job expects.
    pub fn is_rightly_evicted(&self, ended: &ContainerStatus, kind: JobKind) -> bool {
        let expected = match kind {
            JobKind::Guaranteed => return false,
            JobKind::Overflow | JobKind::BestEffort => ExitStatus::PREEMPTED,
            JobKind::Opportunistic => ExitStatus::KILLED_BY_CONTAINER_SCHEDULER,
        };
        self.evicted.contains(&ended.id) && ended.exit_status == expected
    }

    /// Now and then, a request to move one of these containers to the other tier.
    pub fn pick_update(&mut self, workers: &BTreeSet<ContainerId>) -> Option<UpdateRequest> {
        if !self.chance(0.2) {
            return None;
        }
        let container = self.random.choice(workers.iter().copied())?;
        let (grant, _) = self.nodes.iter().find_map(|node| node.containers.get(&container))?;
        let change = if grant.class.is_guaranteed() {
            self.demoting.insert(container);
            ContainerChange::Demote
        } else {
            ContainerChange::Promote
        };
        Some(UpdateRequest { container, version: grant.version, change })
    }

    /// Has a node take a container's new token, by the NodeManager's rule on versions.
    pub fn update_container(&mut self, update: &ContainerGrant) -> Check {
        let index = usize::from(update.node.port);
        let Some((grant, _)) = self.nodes[index].containers.get_mut(&update.id) else {
            return Ok(());
        };
        if update.version > grant.version {
            self.summary.tiers.requested_updates += 1;
        } else if grant.class == ContainerClass::BestEffort && update.class.is_guaranteed() {
            self.summary.tiers.promotions_in_place += 1;
        } else {
            return Ok(());
        }
        *grant = update.clone();
        self.check_guaranteed_fit(index)
    }

    /// Checks that the guaranteed containers on a node never need more than it has.
    pub fn check_guaranteed_fit(&self, index: usize) -> Check {
        let node = &self.nodes[index];
        let is_guaranteed = |grant: &&ContainerGrant| {
            grant.class.is_guaranteed()
                && !self.demoting.contains(&grant.id)
                && !self.may_be_stopped(grant.id)
        };
        let used: Resources =
            node.running().filter(is_guaranteed).map(|grant| grant.resources).sum();
        self.check(used.fits_in(&CAPACITY), || format!("{} is over-committed: {used}", node.id))
    }

    /// Checks that a node learns of each change of class within two heartbeats. A promotion that an
    /// ApplicationMaster has asked for is left out, since that must pass it on.
    pub fn check_classes(&mut self, index: usize, run: usize) -> Check {
        let scheduler = self.managers[&run].core.scheduler();
        let is_outdated = |known: &&ContainerGrant| {
            known.class != ContainerClass::Opportunistic
                && scheduler.container(known.id).is_some_and(|grant| grant.class != known.class)
        };
        let node = &mut self.nodes[index];
        let outdated: Vec<_> = node.running().filter(is_outdated).map(|grant| grant.id).collect();
        let still_outdated = outdated.iter().copied().find(|id| node.outdated.contains(id));
        node.outdated = outdated;
        self.check(still_outdated.is_none(), || {
            format!("a node was never told the class of {still_outdated:?}")
        })
    }
}
