//! One cgroup for each container, on version 1 or 2.

mod group;
mod mounts;
pub mod oom;
mod outlook;
mod parent;
mod quota;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Signal;
use spinnery_conf::node::{CgroupSettings, Hardware};
use spinnery_records::{ContainerId, Resources};

use self::group::Group;
pub use self::group::MemoryAccount;
pub use self::outlook::{Outlook, foresee};
use crate::executor::{Target, UserSwitch};
use crate::os::IoContext;

/// The parents of containers' groups. With version 2, both are the same.
pub struct Cgroups {
    cpu: Option<Group>,
    memory: Option<Group>,
    hardware: Hardware,
    settings: CgroupSettings,
}

impl Cgroups {
    /// The groups of the containers that are `taken_back` stay, since they may tell why one ended.
    pub async fn open(
        settings: &CgroupSettings,
        hardware: &Hardware,
        executor: &Path,
        taken_back: &BTreeSet<ContainerId>,
    ) -> io::Result<Self> {
        let prepare = async |controller: &str, is_wanted: bool| {
            if !is_wanted {
                return io::Result::Ok(None);
            }
            let parent = parent::prepare(controller, settings, executor).await?;
            tracing::info!("containers' {controller} cgroups go in {}", parent.path.display());
            remove_empty_containers(&parent, taken_back);
            Ok(Some(parent))
        };
        let cpu = prepare("cpu", settings.limits_cpu).await?;
        let memory = prepare("memory", settings.memory.is_some()).await?;
        if let Some(parent) = &cpu {
            parent.set_cpu_cap(quota::for_parent(hardware).map_err(io::Error::other)?)?;
        }
        Ok(Cgroups { cpu, memory, hardware: hardware.clone(), settings: settings.clone() })
    }

    fn groups(&self, id: ContainerId) -> Vec<Group> {
        let mut groups: Vec<Group> =
            self.cpu.iter().chain(&self.memory).map(|it| it.child(id)).collect();
        groups.dedup();
        groups
    }

    pub fn directories(&self, id: ContainerId) -> Vec<PathBuf> {
        self.groups(id).into_iter().map(|group| group.path).collect()
    }

    /// Makes a container's groups if they are missing, and sets their limits.
    pub fn limit(&self, id: ContainerId, size: Resources, node_vcores: u64) -> io::Result<()> {
        for directory in self.directories(id) {
            fs::create_dir_all(&directory).context("make the cgroup", &directory)?;
        }
        if let Some(group) = self.cpu.as_ref().map(|parent| parent.child(id)) {
            group.set_cpu_weight(size.vcores())?;
            if self.settings.is_strict {
                let cap = quota::for_container(&self.hardware, size.vcores(), node_vcores);
                group.set_cpu_cap(cap.map_err(io::Error::other)?)?;
            }
        }
        match (&self.memory, &self.settings.memory) {
            (Some(parent), Some(settings)) if settings.is_enforced => parent
                .child(id)
                .set_memory_limit(size.memory_mb().saturating_mul(1 << 20), settings),
            _ => Ok(()),
        }
    }

    pub fn enforces_memory(&self) -> bool {
        self.settings.memory.as_ref().is_some_and(|memory| memory.is_enforced)
    }

    /// The container's memory group, if it has a limit and needs an [`oom::OomListener`].
    pub fn group_to_listen_to(&self, id: ContainerId) -> Option<PathBuf> {
        let parent = self.memory.as_ref()?;
        (self.enforces_memory() && parent.version == mounts::Version::V1)
            .then(|| parent.child(id).path)
    }

    pub fn memory_account(&self, id: ContainerId) -> Option<MemoryAccount> {
        self.memory.as_ref()?.child(id).memory_account()
    }

    /// Kills whatever is still in a container's groups, and removes them. This blocks.
    pub fn remove(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        for group in self.groups(id) {
            let mut empty_since = Instant::now();
            while let Err(error) = fs::remove_dir(&group.path) {
                if error.kind() == ErrorKind::NotFound {
                    break;
                } else if !group.members().is_empty() {
                    // Where the kernel has it, this also reaches processes that changed user.
                    let _ = group.write("cgroup.kill", "1");
                    Target::Cgroup(group.path.clone()).signal(Signal::KILL, owner);
                    empty_since = Instant::now();
                } else if empty_since.elapsed() > self.settings.removal_timeout {
                    tracing::warn!("cannot remove the cgroup {}: {error}", group.path.display());
                    break;
                }
                thread::sleep(self.settings.removal_pause.max(Duration::from_millis(1)));
            }
        }
    }
}

/// Removes the groups that a NodeManager left when it was killed. The kernel refuses for a group
/// that has processes, which may be another NodeManager's.
fn remove_empty_containers(parent: &Group, spared: &BTreeSet<ContainerId>) {
    for entry in fs::read_dir(&parent.path).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().parse().is_ok_and(|id| !spared.contains(&id)) {
            let _ = fs::remove_dir(entry.path());
        }
    }
}
