//! Finds or creates the group under which containers' groups go.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::process::{geteuid, getpid};
use spinnery_conf::node::CgroupSettings;
use tokio::process::Command;

use super::group::Group;
use super::mounts::{Mount, Version, lists};
use crate::executor;
use crate::os::IoContext;

/// The start of the configuration keys for cgroups.
pub const KEYS: &str = "yarn.nodemanager.linux-container-executor.cgroups";
/// Where the NodeManager moves inside a delegated group. Version 2 allows no process in a group
/// that passes controllers on.
const OWN_LEAF: &str = "nodemanager";

/// Returns the `hadoop-yarn` group of a controller, ready to take children. It mounts the
/// controller and creates the group if the site allows that.
pub async fn prepare(
    controller: &str,
    settings: &CgroupSettings,
    executor: &Path,
) -> io::Result<Group> {
    let parent = match locate(controller, settings)? {
        Some(parent) => parent,
        None => {
            mount(controller, settings, executor).await?;
            locate(controller, settings)?.ok_or_else(|| not_mounted(controller))?
        }
    };
    let path = &parent.path;
    let above = Group { path: path.parent().unwrap_or(path).to_owned(), ..parent };
    if is_writable(&above.path) {
        enable_for_children(controller, &above)?;
        fs::create_dir_all(path).context("create the cgroup", path)?;
    } else if settings.may_mount && !(is_writable(path) && has_controller(controller, &parent)) {
        let mut command = Command::new(executor);
        executor::run(command.arg("create-cgroup").arg(path)).await.map_err(io::Error::other)?;
    }
    if !is_writable(path) {
        let path = path.display();
        let uid = geteuid().as_raw();
        return Err(io::Error::other(format!(
            "the cgroup {path} is missing, or is not the NodeManager's to write. Set {KEYS}.mount \
             to true, or run as root: mkdir -p '{path}' && chown -R {uid} '{path}'"
        )));
    }
    enable_for_children(controller, &parent)?;
    Ok(parent)
}

/// Where the group is or would be. None if the controller is not mounted.
pub fn locate(controller: &str, settings: &CgroupSettings) -> io::Result<Option<Group>> {
    let table = Path::new("/proc/self/mountinfo");
    let mut mounts = Mount::parse_table(&fs::read(table).context("read", table)?);
    mounts.retain(|mount| mount.has(controller));
    let group = |mount: &Mount, base: &Path| Group {
        version: mount.version,
        path: base.join(&settings.hierarchy),
    };
    let configured = settings.v2_mount_path.iter().chain(&settings.mount_path);
    let configured = configured.flat_map(|path| named_by(path, controller));
    let mut configured = configured.filter_map(|base| {
        let base = base.canonicalize().ok()?;
        Some(group(mounts.iter().rfind(|mount| base.starts_with(&mount.point))?, &base))
    });
    let mounted = mounts.iter().map(|mount| group(mount, &mount.point));
    let candidates: Vec<Group> =
        configured.next().map_or_else(|| mounted.collect(), |group| vec![group]);
    // A group that an administrator has created comes first, and then one that systemd has
    // delegated.
    let existing = candidates.iter().find(|candidate| is_writable(&candidate.path)).cloned();
    let delegated = || {
        let unified = mounts.iter().find(|mount| mount.version == Version::V2)?;
        let top = delegated_to_us(unified)?;
        let named_inside = candidates.iter().find(|candidate| candidate.path.starts_with(&top));
        Some(named_inside.cloned().unwrap_or_else(|| group(unified, &top)))
    };
    Ok(existing.or_else(delegated).or(candidates.first().cloned()))
}

/// The directories that a configured mount path can mean: itself, or one in it that is named after
/// the controller.
fn named_by(mount_path: &Path, controller: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(mount_path).into_iter().flatten().flatten();
    let named = entries.filter(|entry| {
        entry.file_name().to_string_lossy().split(',').any(|name| name == controller)
    });
    named.map(|entry| entry.path()).chain([mount_path.to_owned()]).collect()
}

/// The highest group above this process that belongs to its user, as after `Delegate=yes`.
fn delegated_to_us(unified: &Mount) -> Option<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = memberships.lines().find_map(|line| line.strip_prefix("0::"))?;
    let own = unified.directory_of(own.as_ref())?;
    let is_owned = |directory: &&Path| {
        directory.starts_with(&unified.point)
            && fs::metadata(directory).is_ok_and(|metadata| is_delegate(metadata.uid()))
    };
    own.ancestors().take_while(is_owned).last().map(Path::to_owned)
}

/// Whether a group with this owner has been delegated to this process. Root owns every group, so
/// that does not count.
fn is_delegate(owner: u32) -> bool {
    owner == geteuid().as_raw() && owner != 0
}

/// Whether this process may create groups in a group.
pub fn is_writable(group: &Path) -> bool {
    access(group, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

/// Whether a group has a controller.
pub fn has_controller(controller: &str, group: &Group) -> bool {
    group.version == Version::V1 || lists(&group.path.join("cgroup.controllers"), controller)
}

/// Enables the controller for a group's children. In version 1 they always have it.
pub(super) fn enable_for_children(controller: &str, group: &Group) -> io::Result<()> {
    const CONTROL: &str = "cgroup.subtree_control";
    if group.version == Version::V1 || lists(&group.path.join(CONTROL), controller) {
        return Ok(());
    }
    if !has_controller(controller, group) {
        return Err(io::Error::other(format!(
            "the cgroup {} lacks the {controller} controller. Give the NodeManager's systemd unit \
             Delegate=yes, or write +{controller} to {CONTROL} in each group above it",
            group.path.display()
        )));
    }
    let members = group.members();
    let is_delegated = is_delegate(fs::metadata(&group.path)?.uid());
    if is_delegated && members.contains(&getpid().as_raw_pid()) {
        let leaf = group.child(OWN_LEAF);
        fs::create_dir_all(&leaf.path).context("create the cgroup", &leaf.path)?;
        // A process that cannot be moved has ended, or makes the next step fail.
        members.iter().for_each(|&pid| drop(leaf.add_member(pid)));
    }
    group.write(CONTROL, &format!("+{controller}")).map_err(|error| match error.kind() {
        ErrorKind::ResourceBusy => {
            io::Error::other(format!("{error}; it has processes of its own"))
        }
        _ => error,
    })
}

async fn mount(controller: &str, settings: &CgroupSettings, executor: &Path) -> io::Result<()> {
    let (Some(mount_path), true) = (&settings.mount_path, settings.may_mount) else {
        return Err(not_mounted(controller));
    };
    let point = mount_path.join(controller);
    let mut command = Command::new(executor);
    command.arg("--mount-cgroups").arg(&settings.hierarchy);
    let mounted = executor::run(command.arg(format!("{controller}={}", point.display()))).await;
    mounted.map(drop).map_err(io::Error::other).context(&format!("mount {controller} at"), &point)
}

fn not_mounted(controller: &str) -> io::Error {
    io::Error::other(format!(
        "no mounted cgroup file system has the {controller} controller. Mount one, or set \
         {KEYS}.mount and {KEYS}.mount-path, and feature.mount-cgroup.enabled=true in \
         container-executor.cfg"
    ))
}
