//! Finding, or making, the group under which containers' groups go.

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

pub const KEYS: &str = "yarn.nodemanager.linux-container-executor.cgroups";
/// Where the NodeManager moves inside a delegated group. Version 2 allows no process in a group
/// that passes controllers on.
const OWN_LEAF: &str = "nodemanager";

/// The `hadoop-yarn` group of a controller, ready to take children.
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
    if is_ours(&above.path) {
        pass_on(controller, &above)?;
        fs::create_dir_all(path).context("make the cgroup", path)?;
    } else if settings.may_mount && !(is_ours(path) && has(controller, &parent)) {
        let mut command = Command::new(executor);
        executor::run(command.arg("create-cgroup").arg(path)).await.map_err(io::Error::other)?;
    }
    if !is_ours(path) {
        let path = path.display();
        let uid = geteuid().as_raw();
        return Err(io::Error::other(format!(
            "the cgroup {path} is missing, or is not the NodeManager's to write. Set {KEYS}.mount \
             to true, or run as root: mkdir -p '{path}' && chown -R {uid} '{path}'"
        )));
    }
    pass_on(controller, &parent)?;
    Ok(parent)
}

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
    let candidates: Vec<Group> = configured.next().map_or_else(|| mounted.collect(), |it| vec![it]);
    // One that an administrator has made comes first, then what systemd has delegated.
    let existing = candidates.iter().find(|candidate| is_ours(&candidate.path)).cloned();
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
    let named =
        entries.filter(|it| it.file_name().to_string_lossy().split(',').any(|it| it == controller));
    named.map(|entry| entry.path()).chain([mount_path.to_owned()]).collect()
}

/// The highest group above this process that belongs to its user, as after `Delegate=yes`.
fn delegated_to_us(unified: &Mount) -> Option<PathBuf> {
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = memberships.lines().find_map(|line| line.strip_prefix("0::"))?;
    let own = unified.directory_of(own.as_ref())?;
    let is_owned = |directory: &&Path| {
        directory.starts_with(&unified.point)
            && fs::metadata(directory).is_ok_and(|it| is_delegate(it.uid()))
    };
    own.ancestors().take_while(is_owned).last().map(Path::to_owned)
}

/// Root owns every group, which delegates none of them.
fn is_delegate(owner: u32) -> bool {
    owner == geteuid().as_raw() && owner != 0
}

pub fn is_ours(group: &Path) -> bool {
    access(group, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

pub fn has(controller: &str, group: &Group) -> bool {
    group.version == Version::V1 || lists(&group.path.join("cgroup.controllers"), controller)
}

/// Has a group's children get the controller, which in version 1 they always do.
fn pass_on(controller: &str, group: &Group) -> io::Result<()> {
    const CONTROL: &str = "cgroup.subtree_control";
    if group.version == Version::V1 || lists(&group.path.join(CONTROL), controller) {
        return Ok(());
    }
    if !has(controller, group) {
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
        fs::create_dir_all(&leaf.path).context("make the cgroup", &leaf.path)?;
        // One that cannot be moved has ended, or makes the next step fail.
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
    let Some(mount_path) = settings.mount_path.as_ref().filter(|_| settings.may_mount) else {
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
