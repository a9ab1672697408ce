//! Resource handlers, each of which holds containers to their share of one resource type.
//!
//! To add one, implement [`ResourceHandler`] and list it in [`ResourceHandlers::open`]. A handler
//! starts no process. It writes what the container's processes must be placed in into an
//! [`Isolation`], which the runtime applies.

mod cpu;
mod cpu_quota;
mod memory;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_records::{ContainerId, Resources};

pub use self::cpu::CpuHandler;
pub use self::memory::{MemoryHandler, SharedLimits};
use crate::cgroups::{Hierarchy, Subtree};
use crate::disks::Disks;
use crate::executor::{Placement, UserSwitch};

/// A container's share of the node.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub id: ContainerId,
    pub size: Resources,
    /// Where its tier has its cgroups.
    pub subtree: Subtree,
    /// What the whole node offers at present.
    pub node_capacity: Resources,
}

/// What a runtime must do to a container's processes for the handlers' limits to hold.
#[derive(Default)]
pub struct Isolation {
    pub placement: Placement,
    /// A memory cgroup of version 1 that needs a `cgroups::oom::OomListener`.
    pub oom_group: Option<PathBuf>,
}

/// The enforcement of one resource type. Every method may block.
///
/// A container that is recovered after a restart gets `update` and `clean_up` from a handler that
/// never saw its `prepare`.
pub trait ResourceHandler: Send + Sync {
    /// Sets the limits up before each run of a container's command, and when it changes its tier.
    fn prepare(&self, allocation: &Allocation, isolation: &mut Isolation) -> io::Result<()>;

    /// Fits the limits of a running container to its new size.
    fn update(&self, allocation: &Allocation) -> io::Result<()>;

    /// Fails unless all of a container's processes have left the limits of its former tier.
    fn confirm_move(&self, allocation: &Allocation) -> io::Result<()>;

    /// Releases what `prepare` set up, after each run, and also after a `prepare` that failed.
    fn clean_up(&self, id: ContainerId, owner: Option<&UserSwitch>);
}

/// The handlers that the site has turned on, which act in order as one.
#[derive(Default)]
pub struct ResourceHandlers {
    handlers: Vec<Arc<dyn ResourceHandler>>,
    cpu: Option<Arc<CpuHandler>>,
    memory: Option<Arc<MemoryHandler>>,
}

impl ResourceHandlers {
    /// What the `recovered` containers hold is left as it is.
    pub async fn open(
        settings: &NodeManagerSettings,
        disks: &Disks,
        recovered: &BTreeSet<ContainerId>,
    ) -> io::Result<Self> {
        let mut opened = ResourceHandlers::default();
        let Some(executor) = &settings.executor.linux else { return Ok(opened) };
        let Some(cgroups) = &executor.cgroups else { return Ok(opened) };
        let hierarchy =
            |controller| Hierarchy::open(controller, cgroups, &executor.path, recovered);
        if cgroups.limits_cpu {
            let cpu =
                CpuHandler::new(hierarchy("cpu").await?, &settings.hardware, cgroups.is_strict)?;
            let cpu = Arc::new(cpu);
            opened.handlers.push(cpu.clone());
            opened.cpu = Some(cpu);
        }
        if let Some(memory) = &cgroups.memory {
            let memory = Arc::new(MemoryHandler::new(
                hierarchy("memory").await?,
                memory,
                &disks.all().local,
            ));
            if settings.reclaim.reclaims_memory {
                memory.enable_shared_limits()?;
            } else {
                memory.lift_shared_limits()?;
            }
            opened.handlers.push(memory.clone());
            opened.memory = Some(memory);
        }
        Ok(opened)
    }

    /// If so, callers can spare themselves the hop to a blocking thread.
    pub fn is_empty(&self) -> bool {
        self.handlers.is_empty()
    }

    /// The CPU handler, through which the monitor caps the lower tier.
    pub fn cpu(&self) -> Option<Arc<CpuHandler>> {
        self.cpu.clone()
    }

    /// The memory handler, whose counters the monitor reads.
    pub fn memory(&self) -> Option<Arc<MemoryHandler>> {
        self.memory.clone()
    }

    pub fn prepare(&self, allocation: &Allocation) -> io::Result<Isolation> {
        let mut isolation = Isolation::default();
        // This takes no handler, so that it holds without cgroups too.
        isolation.placement.has_highest_oom_score = allocation.subtree == Subtree::LowerTier;
        self.handlers.iter().try_for_each(|handler| handler.prepare(allocation, &mut isolation))?;
        Ok(isolation)
    }

    pub fn update(&self, allocation: &Allocation) -> io::Result<()> {
        self.handlers.iter().try_for_each(|handler| handler.update(allocation))
    }

    pub fn confirm_move(&self, allocation: &Allocation) -> io::Result<()> {
        self.handlers.iter().try_for_each(|handler| handler.confirm_move(allocation))
    }

    pub fn clean_up(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        self.handlers.iter().for_each(|handler| handler.clean_up(id, owner));
    }
}
