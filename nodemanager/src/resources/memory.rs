//! Counts and limits containers' memory, through the `memory` cgroup controller. Without this
//! handler, `monitor` enforces the limits by polling.

use std::io;
use std::path::PathBuf;

use spinnery_conf::node::MemoryCgroupSettings;
use spinnery_records::ContainerId;

use super::{Allocation, Isolation, ResourceHandler};
use crate::cgroups::{Group, Hierarchy, MemoryAccount, Version, oom};
use crate::executor::UserSwitch;
use crate::layout;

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

    /// The kernel's counters for a container, corrected by its supervisor's record. This blocks.
    pub fn account(&self, id: ContainerId) -> Option<MemoryAccount> {
        let mut account = self.hierarchy.parent().child(id).memory_account()?;
        if account.kills != Some(0) {
            let mut records =
                self.local_directories.iter().map(|local| layout::oom_record(local, id));
            if let Some(ran_out) = records.find_map(|record| oom::ran_out(&record)) {
                account.has_hit_limit = ran_out;
            }
        }
        Some(account)
    }

    fn limit(&self, allocation: &Allocation) -> io::Result<Group> {
        let group = self.hierarchy.create(allocation.id)?;
        if self.is_enforced() {
            group.set_memory_limit(
                allocation.size.memory_mb().saturating_mul(1 << 20),
                &self.settings,
            )?;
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
        isolation.join_cgroup(group.path);
        Ok(())
    }

    fn update(&self, allocation: &Allocation) -> io::Result<()> {
        self.limit(allocation).map(drop)
    }

    fn clean_up(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        self.hierarchy.remove(id, owner);
    }
}
