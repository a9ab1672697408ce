//! Linux's control groups, in version 1 and 2: finding a controller's hierarchy, and creating and
//! removing containers' groups in it. The limits to set are decided in `resources`.

mod group;
mod mounts;
pub mod oom;
pub mod parent;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Signal;
use spinnery_conf::node::CgroupSettings;
use spinnery_records::ContainerId;

pub use self::group::{Bandwidth, Group, MemoryAccount};
pub use self::mounts::Version;
use crate::executor::{Target, UserSwitch};
use crate::os::IoContext;

/// YARN's part of one controller's hierarchy: a parent group, with a child for each container.
///
/// On version 2, and for co-mounted controllers, several of these share their groups. So creating
/// a group that exists and removing one that is gone both succeed.
pub struct Hierarchy {
    parent: Group,
    removal_timeout: Duration,
    removal_pause: Duration,
}

impl Hierarchy {
    /// Finds or creates the parent, and removes empty groups from it. Those of the `recovered`
    /// containers stay, since their counters may say why a container ended.
    pub async fn open(
        controller: &str,
        settings: &CgroupSettings,
        executor: &Path,
        recovered: &BTreeSet<ContainerId>,
    ) -> io::Result<Self> {
        let parent = parent::prepare(controller, settings, executor).await?;
        tracing::info!("containers' {controller} cgroups go in {}", parent.path.display());
        remove_empty_containers(&parent, recovered);
        Ok(Hierarchy {
            parent,
            removal_timeout: settings.removal_timeout,
            removal_pause: settings.removal_pause.max(Duration::from_millis(1)),
        })
    }

    pub fn parent(&self) -> &Group {
        &self.parent
    }

    /// Creates a container's group, unless it exists.
    pub fn create(&self, id: ContainerId) -> io::Result<Group> {
        let group = self.parent.child(id);
        fs::create_dir_all(&group.path).context("create the cgroup", &group.path)?;
        Ok(group)
    }

    /// Kills whatever is still in a container's group, and removes it. This blocks.
    pub fn remove(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        let group = self.parent.child(id);
        let mut empty_since = Instant::now();
        while let Err(error) = fs::remove_dir(&group.path) {
            if error.kind() == ErrorKind::NotFound {
                break;
            } else if !group.members().is_empty() {
                // Where the kernel has it, this also reaches processes that changed user.
                let _ = group.write("cgroup.kill", "1");
                Target::Cgroup(group.path.clone()).signal(Signal::KILL, owner);
                empty_since = Instant::now();
            } else if empty_since.elapsed() > self.removal_timeout {
                tracing::warn!("cannot remove the cgroup {}: {error}", group.path.display());
                break;
            }
            thread::sleep(self.removal_pause);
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
