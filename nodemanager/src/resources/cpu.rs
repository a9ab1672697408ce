//! Shares CPU time among containers by their vcores, through the `cpu` cgroup controller. The lower
//! tier gets only the time that guaranteed containers leave.

use std::io;
use std::sync::Mutex;

use spinnery_conf::node::Hardware;
use spinnery_records::ContainerId;

use super::{Allocation, Isolation, ResourceHandler, cpu_quota};
use crate::cgroups::{Bandwidth, Group, Hierarchy, Subtree, Version};
use crate::executor::UserSwitch;
use crate::lock;

/// The resource handler for vcores.
pub struct CpuHandler {
    hierarchy: Hierarchy,
    hardware: Hardware,
    /// Whether a container is capped at its share even while processors are idle.
    is_strict: bool,
    /// The cap on all containers together, if there is one.
    parent_cap: Option<Bandwidth>,
    /// Held while caps in the lower tier change, since version 1 checks them against each other.
    lower_tier_caps: Mutex<()>,
}

impl CpuHandler {
    /// Also caps all containers together, at the share of the machine that the site gives to YARN.
    pub fn new(hierarchy: Hierarchy, hardware: &Hardware, is_strict: bool) -> io::Result<Self> {
        let parent_cap = cpu_quota::for_parent(hardware).map_err(io::Error::other)?;
        hierarchy.lower_tier().set_cpu_cap(None)?;
        hierarchy.parent().set_cpu_cap(parent_cap)?;
        Ok(CpuHandler {
            hierarchy,
            hardware: hardware.clone(),
            is_strict,
            parent_cap,
            lower_tier_caps: Mutex::default(),
        })
    }

    /// Caps the lower tier at what guaranteed containers leave of the parent's cap, if that has one.
    ///
    /// Priority is not enough there. The lower tier would run on the processors that the cap leaves
    /// idle and spend the parent's quota, and the kernel would then throttle all containers.
    pub fn cap_lower_tier(&self, guaranteed_cores: f32) -> io::Result<()> {
        let lower_tier = self.hierarchy.lower_tier();
        let Some(parent_cap) = self.parent_cap else { return Ok(()) };
        if !lower_tier.path.exists() {
            return Ok(());
        }
        let _changing = lock(&self.lower_tier_caps);
        let children = lower_tier.children().filter_map(|child| child.cpu_cap());
        let least = match lower_tier.version {
            Version::V1 => children.collect(),
            Version::V2 => Vec::new(),
        };
        let cap = Some(cpu_quota::for_lower_tier(parent_cap, guaranteed_cores, &least));
        // Each write grants a fresh quota.
        if lower_tier.cpu_cap() == cap { Ok(()) } else { lower_tier.set_cpu_cap(cap) }
    }

    fn limit(&self, allocation: &Allocation) -> io::Result<Group> {
        let group = self.hierarchy.create(allocation.id, allocation.subtree)?;
        let vcores = allocation.size.vcores();
        group.set_cpu_weight(vcores)?;
        if allocation.subtree == Subtree::LowerTier {
            self.hierarchy.lower_tier().set_cpu_idle()?;
        }
        if self.is_strict {
            let cap =
                cpu_quota::for_container(&self.hardware, vcores, allocation.node_capacity.vcores());
            self.cap_container(&group, allocation.subtree, cap.map_err(io::Error::other)?)?;
        }
        Ok(group)
    }

    fn cap_container(
        &self,
        group: &Group,
        subtree: Subtree,
        cap: Option<Bandwidth>,
    ) -> io::Result<()> {
        if subtree == Subtree::Guaranteed || group.version == Version::V2 {
            return group.set_cpu_cap(cap);
        }
        let _changing = lock(&self.lower_tier_caps);
        let lower_tier = self.hierarchy.lower_tier();
        // Version 1 refuses a cap above that of the group above.
        if let (Some(own), Some(shared)) = (cap, lower_tier.cpu_cap())
            && own.quota_per(shared.period) > shared.quota
        {
            lower_tier.set_cpu_cap(cap)?;
        }
        group.set_cpu_cap(cap)
    }
}

impl ResourceHandler for CpuHandler {
    fn prepare(&self, allocation: &Allocation, isolation: &mut Isolation) -> io::Result<()> {
        isolation.placement.join_cgroup(self.limit(allocation)?.path);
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
