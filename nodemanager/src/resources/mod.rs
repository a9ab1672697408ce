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

use self::cpu::CpuHandler;
pub use self::memory::MemoryHandler;
use crate::cgroups::Hierarchy;
use crate::disks::Disks;
use crate::executor::UserSwitch;

/// A container's share of the node.
#[derive(Clone, Copy)]
pub struct Allocation {
    pub id: ContainerId,
    pub size: Resources,
    /// What the whole node offers at present.
    pub node_capacity: Resources,
}

/// What a runtime must do to a container's processes for the handlers' limits to hold.
#[derive(Default)]
pub struct Isolation {
    /// The cgroups that the first process must join.
    pub cgroups: Vec<PathBuf>,
    /// A memory cgroup of version 1 that needs a `cgroups::oom::OomListener`.
    pub oom_group: Option<PathBuf>,
}

impl Isolation {
    fn join_cgroup(&mut self, group: PathBuf) {
        if !self.cgroups.contains(&group) {
            self.cgroups.push(group);
        }
    }
}

/// The enforcement of one resource type. Every method may block.
///
/// A container that is recovered after a restart gets `update` and `clean_up` from a handler that
/// never saw its `prepare`.
pub trait ResourceHandler: Send + Sync {
    /// Sets the limits up before each run of a container's command.
    fn prepare(&self, allocation: &Allocation, isolation: &mut Isolation) -> io::Result<()>;

    /// Fits the limits of a running container to its new size.
    fn update(&self, allocation: &Allocation) -> io::Result<()>;

    /// Releases what `prepare` set up, after each run, and also after a `prepare` that failed.
    fn clean_up(&self, id: ContainerId, owner: Option<&UserSwitch>);
}

/// The handlers that the site has turned on, which act in order as one.
#[derive(Default)]
pub struct ResourceHandlers {
    handlers: Vec<Arc<dyn ResourceHandler>>,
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
            opened.handlers.push(Arc::new(cpu));
        }
        if let Some(memory) = &cgroups.memory {
            let memory = Arc::new(MemoryHandler::new(
                hierarchy("memory").await?,
                memory,
                &disks.all().local,
            ));
            opened.handlers.push(memory.clone());
            opened.memory = Some(memory);
        }
        Ok(opened)
    }

    /// If so, callers can spare themselves the hop to a blocking thread.
    pub fn is_empty(&self) -> bool {
        self.handlers.is_empty()
    }

    /// The memory handler, whose counters the monitor reads.
    pub fn memory(&self) -> Option<Arc<MemoryHandler>> {
        self.memory.clone()
    }

    pub fn prepare(&self, allocation: &Allocation) -> io::Result<Isolation> {
        let mut isolation = Isolation::default();
        self.handlers.iter().try_for_each(|handler| handler.prepare(allocation, &mut isolation))?;
        Ok(isolation)
    }

    pub fn update(&self, allocation: &Allocation) -> io::Result<()> {
        self.handlers.iter().try_for_each(|handler| handler.update(allocation))
    }

    pub fn clean_up(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        self.handlers.iter().for_each(|handler| handler.clean_up(id, owner));
    }
}
