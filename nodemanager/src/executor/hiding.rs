//! Hides the daemons' stores from jobs that run under the NodeManager's own account.
//!
//! File modes cannot keep an account from its own files. So each container gets a mount namespace
//! in which an empty, read-only directory covers each store. So do the helpers that open files
//! which a job has named: a resource's source, or the target of a link among its logs.
//!
//! An unprivileged process needs a user namespace for that. It maps the account to itself, so
//! access to files is as before, also through supplementary groups. The job has no capabilities
//! there, so it cannot remove the mounts. And the kernel lets no process trace, or look through
//! `/proc/PID/root` or `/proc/PID/fd` of, one outside its user namespace, such as a daemon.
//!
//! Containers share one user namespace, which the fork server creates, so that they can still
//! trace each other and share memory through `/proc`. The fork server sees the stores, but it has
//! capabilities in that namespace which jobs lack, and that keeps them out of it too.
//!
//! Landlock would not do: it can only allow, so it would deny jobs every new file in a directory
//! above a store, such as the account's home.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::process::{getegid, geteuid};
use spinnery_conf::node::NodeManagerSettings;
use tokio::process::Command;

use super::{own_program, run};
use crate::helper::Role;
use crate::layout;
use crate::os::{IoContext, sys};

const HIDE_FLAG: &str = "--hide=";
/// Has a helper enter the user namespace. The fork server gets only this flag, as its supervisors
/// hide the directories.
const PREPARE_FLAG: &str = "--hiding";

/// The directories that jobs must not see. The default hides nothing.
#[derive(Default)]
pub struct StoreHiding {
    directories: Vec<PathBuf>,
}

impl StoreHiding {
    /// What an administrator can do if the stores cannot be hidden.
    pub const REMEDY: &str =
        "use the LinuxContainerExecutor, or let this account create user and mount namespaces";

    /// Finds out what to hide and whether the kernel allows it, and logs the result.
    pub async fn plan(settings: &NodeManagerSettings, own_store: Option<&Path>) -> StoreHiding {
        let Some(stores) = &settings.hidden_stores else { return StoreHiding::default() };
        // The setuid executor gives jobs accounts of their own, and would not work in the
        // namespace.
        if settings.executor.linux.is_some() {
            return StoreHiding::default();
        }
        let mut directories = stores.clone();
        directories.extend(own_store.map(Path::to_owned));
        if !directories.iter().any(|directory| directory.is_dir()) {
            return StoreHiding::default();
        }
        // Services keep applications' secrets there.
        directories.extend(settings.disks.local.iter().map(|local| layout::services(local)));
        directories.retain(|directory| !is_needed_by_jobs(directory, settings));

        let hiding = StoreHiding { directories };
        if let Err(cause) = hiding.try_out().await {
            tracing::warn!(
                "jobs run as this daemon's account and can read the daemons' stores: {cause}; {}",
                StoreHiding::REMEDY
            );
            return StoreHiding::default();
        }
        tracing::info!("the daemons' stores are hidden from containers");
        hiding
    }

    /// Why this account could not hide the stores on this host, if the site wants that.
    pub async fn obstacle(settings: &NodeManagerSettings) -> Option<String> {
        settings.hidden_stores.as_ref()?;
        // The stores may not exist yet, and any directory shows whether one can be covered.
        StoreHiding { directories: vec!["/dev".into()] }.try_out().await.err()
    }

    /// Runs a helper that only hides the directories.
    async fn try_out(&self) -> Result<(), String> {
        let mut trial = own_program(Role::ProbeStoreHiding);
        self.apply_to(&mut trial, Role::ProbeStoreHiding);
        run(&mut trial).await.map(drop)
    }

    /// A note for a failed container whose error output suggests that its user namespace was the
    /// cause.
    pub fn explain(&self, error_output: &str) -> Option<&'static str> {
        // These are from the messages of sudo, su and ssh.
        let signs = ["setuid", "owned by uid 65534", "cannot set groups", "Bad owner"];
        let has_namespace = !self.directories.is_empty() && !geteuid().is_root();
        (has_namespace && signs.iter().any(|sign| error_output.contains(sign))).then_some(
            "This container ran in a user namespace, where setuid programs gain no rights and other \
             accounts' files seem to belong to nobody. The LinuxContainerExecutor needs none, nor \
             does spinnery.nodemanager.hide-stores=false.",
        )
    }

    pub fn directories(&self) -> &[PathBuf] {
        &self.directories
    }

    /// Adds the arguments that [`enter`] reads.
    pub fn apply_to(&self, helper: &mut Command, role: Role) {
        if self.directories.is_empty() {
            return;
        }
        helper.arg(PREPARE_FLAG);
        // Each supervisor covers what exists when its container starts.
        if !matches!(role, Role::Supervise) {
            for directory in &self.directories {
                let mut argument = OsString::from(HIDE_FLAG);
                argument.push(directory);
                helper.arg(argument);
            }
        }
    }
}

/// Whether hiding a directory would also hide what jobs need, as when a store's directory holds the
/// local directories. It logs a warning if so.
fn is_needed_by_jobs(directory: &Path, settings: &NodeManagerSettings) -> bool {
    let real = |path: &Path| fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let disks = &settings.disks;
    let needed = disks.local.iter().chain(&disks.logs).chain(&settings.config_directory);
    let covered = real(directory);
    let Some(inside) = needed.into_iter().find(|path| real(path).starts_with(&covered)) else {
        return false;
    };
    tracing::warn!(
        "jobs can read the store in {}, since they need {}; give the store a directory of its own",
        directory.display(),
        inside.display()
    );
    true
}

/// Hides what a helper's arguments ask it to hide. The process must have one thread only.
pub fn enter(arguments: &[OsString]) -> io::Result<()> {
    if !arguments.iter().any(|argument| argument == PREPARE_FLAG) {
        return Ok(());
    }
    // Root can mount as it is, and would lose its rights over other accounts' files.
    let is_root = geteuid().is_root();
    if !is_root {
        enter_user_namespace().map_err(|error| failure("create a user namespace", &error))?;
    }
    let directories = arguments.iter().filter_map(|argument| {
        Some(OsStr::from_bytes(argument.as_bytes().strip_prefix(HIDE_FLAG.as_bytes())?).into())
    });
    let directories: Vec<PathBuf> = directories.collect();
    cover(&directories)?;
    if !is_root && !directories.is_empty() {
        sys::drop_capabilities()?;
    }
    Ok(())
}

fn enter_user_namespace() -> io::Result<()> {
    let uid = geteuid().as_raw();
    let gid = getegid().as_raw();
    sys::unshare(libc::CLONE_NEWUSER)?;
    // The kernel asks for this first. The process keeps the groups that it has.
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Hides the directories from this process and its descendants.
pub fn cover(directories: &[PathBuf]) -> io::Result<()> {
    if directories.is_empty() {
        return Ok(());
    }
    sys::unshare(libc::CLONE_NEWNS)
        .and_then(|()| sys::keep_mounts_to_this_namespace())
        .map_err(|error| failure("create a mount namespace", &error))?;
    for directory in directories.iter().filter(|directory| directory.is_dir()) {
        sys::mount_empty_directory(directory).context("hide", directory)?;
    }
    Ok(())
}

fn failure(operation: &str, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {operation}: {error}"))
}
