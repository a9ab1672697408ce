//! Shares CPU time among containers by their vcores, through the `cpu` cgroup controller.

use std::io;

use spinnery_conf::node::Hardware;
use spinnery_records::ContainerId;

use super::{Allocation, Isolation, ResourceHandler, cpu_quota};
use crate::cgroups::{Group, Hierarchy};
use crate::executor::UserSwitch;

/// The resource handler for vcores.
pub struct CpuHandler {
    hierarchy: Hierarchy,
    hardware: Hardware,
    /// Whether a container is capped at its share even while processors are idle.
    is_strict: bool,
}

impl CpuHandler {
    /// Also caps all containers together, at the share of the machine that the site gives to YARN.
    pub fn new(hierarchy: Hierarchy, hardware: &Hardware, is_strict: bool) -> io::Result<Self> {
        hierarchy
            .parent()
            .set_cpu_cap(cpu_quota::for_parent(hardware).map_err(io::Error::other)?)?;
        Ok(CpuHandler { hierarchy, hardware: hardware.clone(), is_strict })
    }

    fn limit(&self, allocation: &Allocation) -> io::Result<Group> {
        let group = self.hierarchy.create(allocation.id)?;
        let vcores = allocation.size.vcores();
        group.set_cpu_weight(vcores)?;
        if self.is_strict {
            let cap =
                cpu_quota::for_container(&self.hardware, vcores, allocation.node_capacity.vcores());
            group.set_cpu_cap(cap.map_err(io::Error::other)?)?;
        }
        Ok(group)
    }
}

impl ResourceHandler for CpuHandler {
    fn prepare(&self, allocation: &Allocation, isolation: &mut Isolation) -> io::Result<()> {
        isolation.join_cgroup(self.limit(allocation)?.path);
        Ok(())
    }

    fn update(&self, allocation: &Allocation) -> io::Result<()> {
        self.limit(allocation).map(drop)
    }

    fn clean_up(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        self.hierarchy.remove(id, owner);
    }
}
