//! Linux's control groups, in version 1 and 2: finding a controller's hierarchy, and creating and
//! removing containers' groups in it. The limits to set are decided in `resources`.
//!
//! ```text
//! hadoop-yarn/                  the parent
//!     CONTAINER/                a guaranteed container
//!     best-effort/              the lower tier, from its first container on
//!         CONTAINER/
//! ```
//!
//! A container that changes its tier gets a second group. It keeps the first until it ends, because
//! the kernel leaves memory charged to the group in which it was taken.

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
use spinnery_records::{ContainerClass, ContainerId};

pub use self::group::{Bandwidth, Group, MemoryAccount};
pub use self::mounts::Version;
use crate::executor::{Target, UserSwitch};
use crate::os::{IoContext, name_of};

/// The name of the group that holds the lower tier's containers.
const LOWER_TIER: &str = "best-effort";

/// The part of a hierarchy that a container's group is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subtree {
    Guaranteed,
    LowerTier,
}

impl Subtree {
    pub const BOTH: [Subtree; 2] = [Subtree::Guaranteed, Subtree::LowerTier];

    pub fn of(class: ContainerClass) -> Subtree {
        if class.is_guaranteed() { Subtree::Guaranteed } else { Subtree::LowerTier }
    }
}

/// YARN's part of one controller's hierarchy: a parent group, with the containers' below it.
///
/// On version 2, and for co-mounted controllers, several of these share their groups. So creating
/// a group that exists and removing one that is gone both succeed.
pub struct Hierarchy {
    controller: &'static str,
    parent: Group,
    lower_tier: Group,
    removal_timeout: Duration,
    removal_pause: Duration,
}

impl Hierarchy {
    /// Finds or creates the parent, and removes empty groups from it. Those of the `recovered`
    /// containers stay, since their counters may say why a container ended.
    pub async fn open(
        controller: &'static str,
        settings: &CgroupSettings,
        executor: &Path,
        recovered: &BTreeSet<ContainerId>,
    ) -> io::Result<Self> {
        let parent = parent::prepare(controller, settings, executor).await?;
        tracing::info!("containers' {controller} cgroups go in {}", parent.path.display());
        let lower_tier = parent.child(LOWER_TIER);
        remove_empty_containers(&parent, recovered);
        remove_empty_containers(&lower_tier, recovered);
        Ok(Hierarchy {
            controller,
            parent,
            lower_tier,
            removal_timeout: settings.removal_timeout,
            removal_pause: settings.removal_pause.max(Duration::from_millis(1)),
        })
    }

    pub fn parent(&self) -> &Group {
        &self.parent
    }

    /// The group that holds the lower tier, which may not exist yet.
    pub fn lower_tier(&self) -> &Group {
        &self.lower_tier
    }

    /// Where a container's group is or would be.
    pub fn group(&self, id: ContainerId, subtree: Subtree) -> Group {
        match subtree {
            Subtree::Guaranteed => self.parent.child(id),
            Subtree::LowerTier => self.lower_tier.child(id),
        }
    }

    /// Creates the lower tier's group, unless it exists.
    pub fn create_lower_tier(&self) -> io::Result<&Group> {
        let path = &self.lower_tier.path;
        fs::create_dir_all(path).context("create the cgroup", path)?;
        parent::enable_for_children(self.controller, &self.lower_tier)?;
        Ok(&self.lower_tier)
    }

    /// Creates a container's group, unless it exists.
    pub fn create(&self, id: ContainerId, subtree: Subtree) -> io::Result<Group> {
        if subtree == Subtree::LowerTier {
            self.create_lower_tier()?;
        }
        let group = self.group(id, subtree);
        fs::create_dir_all(&group.path).context("create the cgroup", &group.path)?;
        Ok(group)
    }

    /// Fails if a container has processes outside its group in this subtree.
    pub fn require_all_in(&self, id: ContainerId, subtree: Subtree) -> io::Result<()> {
        let others = Subtree::BOTH.into_iter().filter(|&other| other != subtree);
        match others.map(|other| self.group(id, other)).find(|group| !group.members().is_empty()) {
            Some(group) => {
                Err(io::Error::other(format!("{} still has processes", group.path.display())))
            }
            None => Ok(()),
        }
    }

    /// Kills whatever is still in a container's groups, and removes them. This blocks.
    pub fn remove(&self, id: ContainerId, owner: Option<&UserSwitch>) {
        for subtree in Subtree::BOTH {
            self.remove_group(&self.group(id, subtree), owner);
        }
    }

    fn remove_group(&self, group: &Group, owner: Option<&UserSwitch>) {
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
    for group in parent.children() {
        if name_of(&group.path).parse().is_ok_and(|id| !spared.contains(&id)) {
            let _ = fs::remove_dir(&group.path);
        }
    }
}
