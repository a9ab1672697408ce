//! Counts and limits containers' memory, through the `memory` cgroup controller. Without this
//! handler, `monitor` enforces the limits by polling.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use rustix::fs::{Access, access};
use spinnery_conf::node::MemoryCgroupSettings;
use spinnery_records::ContainerId;

use super::{Allocation, Isolation, ResourceHandler};
use crate::cgroups::{Group, Hierarchy, MemoryAccount, Subtree, Version, oom};
use crate::executor::UserSwitch;
use crate::layout;
use crate::os::IoContext;

/// The limits that containers share while the lower tier runs in reclaimed memory.
#[derive(Clone, Copy)]
pub struct SharedLimits {
    pub all_containers_bytes: u64,
    pub lower_tier_bytes: u64,
}

/// The resource handler for memory.
pub struct MemoryHandler {
    hierarchy: Hierarchy,
    settings: MemoryCgroupSettings,
    /// Where supervisors record that a container ran out of memory.
    local_directories: Vec<PathBuf>,
}

impl MemoryHandler {
    pub(super) fn new(
        hierarchy: Hierarchy,
        settings: &MemoryCgroupSettings,
        local_directories: &[PathBuf],
    ) -> Self {
        MemoryHandler {
            hierarchy,
            settings: settings.clone(),
            local_directories: local_directories.to_vec(),
        }
    }

    /// Whether containers' groups have limits, and do not only count.
    pub fn is_enforced(&self) -> bool {
        self.settings.is_enforced
    }

    /// The kernel's counters for each of a container's groups, corrected by its supervisor's
    /// record. It has two groups if it has changed its tier. This blocks.
    pub fn accounts(&self, id: ContainerId) -> Vec<(Subtree, MemoryAccount)> {
        let account = |subtree| Some((subtree, self.account(id, subtree)?));
        Subtree::BOTH.into_iter().filter_map(account).collect()
    }

    fn account(&self, id: ContainerId, subtree: Subtree) -> Option<MemoryAccount> {
        let mut account = self.hierarchy.group(id, subtree).memory_account()?;
        if account.kills != Some(0) {
            let mut records =
                self.local_directories.iter().map(|local| layout::oom_record(local, id));
            if let Some(ran_out) = records.find_map(|record| oom::ran_out(&record)) {
                account.has_hit_limit = ran_out;
            }
        }
        Some(account)
    }

    /// The working set of a container's group in one subtree, if it has a group there.
    pub fn working_set_bytes(&self, id: ContainerId, subtree: Subtree) -> Option<u64> {
        self.hierarchy.group(id, subtree).working_set_bytes()
    }

    /// The working set of all containers together.
    pub fn total_working_set_bytes(&self) -> Option<u64> {
        self.hierarchy.parent().working_set_bytes()
    }

    /// [`Group::shmem_bytes`] of all containers together, including those that have ended.
    pub fn total_shmem_bytes(&self) -> Option<u64> {
        self.hierarchy.parent().shmem_bytes()
    }

    /// [`Group::shmem_bytes`] of a container's groups together.
    pub fn shmem_bytes(&self, id: ContainerId) -> u64 {
        self.sum_over_groups(id, Group::shmem_bytes)
    }

    /// [`Group::unreclaimable_bytes`] of a container's groups together.
    pub fn unreclaimable_bytes(&self, id: ContainerId) -> u64 {
        self.sum_over_groups(id, Group::unreclaimable_bytes)
    }

    fn sum_over_groups(&self, id: ContainerId, read: fn(&Group) -> Option<u64>) -> u64 {
        let groups = Subtree::BOTH.map(|subtree| self.hierarchy.group(id, subtree));
        groups.iter().filter_map(read).fold(0, u64::saturating_add)
    }

    /// See [`Group::memory_stall_time`].
    pub fn stall_time(&self) -> Option<Duration> {
        self.hierarchy.parent().memory_stall_time()
    }

    /// Fails unless the shared limits can be set, and will hold.
    pub(super) fn enable_shared_limits(&self) -> io::Result<()> {
        let parent = self.hierarchy.parent();
        let limit = parent.path.join(parent.hard_memory_limit_file());
        let writable = access(&limit, Access::WRITE_OK).map_err(io::Error::from);
        writable.context("reclaim memory without the right to write", &limit)?;
        parent.limit_memory_of_children()
    }

    /// Sets both shared limits. The lower tier's comes first, since it marks the other as ours.
    pub fn set_shared_limits(&self, limits: SharedLimits) -> io::Result<()> {
        let lower_tier = self.hierarchy.create_lower_tier()?;
        let file = lower_tier.throttling_memory_limit_file();
        match lower_tier.write_memory_limit(file, Some(limits.lower_tier_bytes)) {
            // On version 1 the lower tier has more than that already, and is about to be evicted.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {}
            outcome => outcome?,
        }
        self.limit_all_containers(Some(limits.all_containers_bytes))
    }

    /// Raises the limit on all containers, if the shared limits are set and it is lower.
    pub fn raise_shared_limit(&self, bytes: u64) -> io::Result<()> {
        let parent = self.hierarchy.parent();
        let present = parent.read_memory_limit(parent.hard_memory_limit_file());
        if self.has_shared_limits() && present.is_some_and(|present| present < bytes) {
            self.limit_all_containers(Some(bytes))?;
        }
        Ok(())
    }

    /// Lifts the shared limits, which may be an earlier NodeManager's.
    pub fn lift_shared_limits(&self) -> io::Result<()> {
        if !self.has_shared_limits() {
            return Ok(());
        }
        self.limit_all_containers(None)?;
        let lower_tier = self.hierarchy.lower_tier();
        lower_tier.write_memory_limit(lower_tier.throttling_memory_limit_file(), None)
    }

    /// A limit on the parent alone is the administrator's.
    fn has_shared_limits(&self) -> bool {
        let lower_tier = self.hierarchy.lower_tier();
        lower_tier.read_memory_limit(lower_tier.throttling_memory_limit_file()).is_some()
    }

    fn limit_all_containers(&self, bytes: Option<u64>) -> io::Result<()> {
        let parent = self.hierarchy.parent();
        parent.write_memory_limit(parent.hard_memory_limit_file(), bytes)
    }

    fn limit(&self, allocation: &Allocation) -> io::Result<Group> {
        let group = self.hierarchy.create(allocation.id, allocation.subtree)?;
        let mut settings = self.settings.clone();
        if allocation.subtree == Subtree::LowerTier {
            // As in Hadoop, the kernel is to take the lower tier's page cache first.
            settings.soft_percentage = 0.0;
            group.set_oom_kills_all()?;
        }
        if self.is_enforced() {
            let bytes = allocation.size.memory_mb().saturating_mul(1 << 20);
            group.set_memory_limit(bytes, &settings)?;
        }
        Ok(group)
    }
}

impl ResourceHandler for MemoryHandler {
    fn prepare(&self, allocation: &Allocation, isolation: &mut Isolation) -> io::Result<()> {
        let group = self.limit(allocation)?;
        if self.is_enforced() && group.version == Version::V1 {
            isolation.oom_group = Some(group.path.clone());
        }
        isolation.placement.join_cgroup(group.path);
        Ok(())
    }

    fn update(&self, allocation: &Allocation) -> io::Result<()> {
        self.limit(allocation).map(drop)
    }

    fn confirm_move(&self, allocation: &Allocation) -> io::Result<()> {
        self.hierarchy.require_all_in(allocation.id, allocation.subtree)
    }

    fn clean_up(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        self.hierarchy.remove(id, owner);
    }
}
