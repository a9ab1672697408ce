//! Predicts whether the NodeManager could set its cgroups up, without changing any group.

use rustix::process::geteuid;
use spinnery_conf::node::{CgroupSettings, NodeManagerSettings};

use super::{Finding, shell_quoted};
use crate::cgroups::parent::{KEYS, has_controller, is_writable, locate};
use crate::cgroups::{Group, Version};

const HIERARCHY_KEY: &str = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy";

pub fn inspect(settings: &NodeManagerSettings) -> Vec<Finding> {
    let Some(cgroups) = settings.executor.linux.as_ref().and_then(|linux| linux.cgroups.as_ref())
    else {
        return vec![finding("they are off: memory is polled, and CPU is not limited".into())];
    };
    let mut findings = Vec::new();
    if cgroups.limits_cpu {
        findings.push(inspect_controller("cpu", cgroups));
    }
    if cgroups.memory.is_some() {
        findings.push(inspect_controller("memory", cgroups));
    }
    findings
}

fn finding(found: String) -> Finding {
    Finding::new("cgroups", Some(HIERARCHY_KEY), found)
}

/// Follows the steps of `cgroups::parent::prepare`.
fn inspect_controller(controller: &str, settings: &CgroupSettings) -> Finding {
    let parent = match locate(controller, settings) {
        Ok(Some(parent)) => parent,
        Ok(None) if settings.may_mount && settings.mount_path.is_some() => {
            return finding(format!(
                "the {controller} controller is not mounted, so the executor will try to"
            ))
            .warning("see that container-executor.cfg has feature.mount-cgroup.enabled=true");
        }
        Ok(None) => {
            return finding(format!(
                "no mounted cgroup file system has the {controller} controller"
            ))
            .fatal(format!("mount one, or set {KEYS}.mount and .mount-path"));
        }
        Err(error) => {
            return finding(error.to_string()).fatal("mount /proc");
        }
    };
    let path = &parent.path;
    let is_v2 = parent.version == Version::V2;
    let above = Group { path: path.parent().unwrap_or(path).to_owned(), ..parent };
    let place = format!("{} (v{})", path.display(), if is_v2 { 2 } else { 1 });
    let is_ready = is_writable(path) && has_controller(controller, &parent);
    if is_ready || is_writable(&above.path) && has_controller(controller, &above) {
        return finding(format!("containers' {controller} groups go in {place}"));
    }
    if above.path.exists() && !has_controller(controller, &above) {
        return finding(format!("{} lacks the {controller} controller", above.path.display()))
            .fatal(format!(
                "write +{controller} to cgroup.subtree_control in each group above it"
            ));
    }
    if settings.may_mount && !path.exists() {
        return finding(format!("the executor will create {place} for {controller}"));
    }
    let name = shell_quoted(path);
    let uid = geteuid().as_raw();
    let by_hand = format!("as root: mkdir -p {name} && chown -R {uid} {name}");
    let found = format!("{place} is missing, or is not the NodeManager's to write");
    match (is_v2, path.exists()) {
        // This check does not run inside the NodeManager's unit.
        (true, _) => finding(found).warning(format!(
            "run the NodeManager in a systemd unit with Delegate=yes, or, {by_hand}"
        )),
        (false, true) => finding(found).fatal(by_hand),
        (false, false) => finding(found).fatal(format!("set {KEYS}.mount to true, or, {by_hand}")),
    }
}
