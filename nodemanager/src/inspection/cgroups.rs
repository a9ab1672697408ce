//! Predicts whether the NodeManager could set its cgroups up, without changing any group.

use std::fs;

use rustix::process::geteuid;
use spinnery_conf::node::{CgroupSettings, NodeManagerSettings, ReclaimSettings};

use super::{Finding, shell_quoted};
use crate::cgroups::parent::{KEYS, has_controller, is_writable, locate};
use crate::cgroups::{Group, Version};

const HIERARCHY_KEY: &str = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy";
const RECLAIM_KEY: &str = "spinnery.nodemanager.reclaim.enabled";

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
    findings.extend(inspect_reclamation(&settings.reclaim, cgroups));
    findings
}

/// Says what this kernel lacks to protect guaranteed containers. That the site has configured no
/// cgroups for reclamation is reported with the configuration's other problems.
fn inspect_reclamation(reclaim: &ReclaimSettings, settings: &CgroupSettings) -> Vec<Finding> {
    let finding = |found: &str| Finding::new("cgroups", Some(RECLAIM_KEY), found);
    let mut findings = Vec::new();
    if reclaim.reclaims_vcores {
        let parent = locate("cpu", settings).ok().flatten().filter(|parent| parent.path.exists());
        let lacks_idle = parent.is_some_and(|parent| {
            has_controller("cpu", &parent) && !parent.path.join("cpu.idle").exists()
        });
        findings.push(match lacks_idle {
            true => finding("without cpu.idle, best-effort containers only get the least weight")
                .warning(
                    "use Linux 5.15 or later, or expect them to delay guaranteed ones a little",
                ),
            false => finding("vcores are reclaimed"),
        });
    }
    if reclaim.reclaims_memory {
        findings.push(match fs::read("/proc/pressure/memory") {
            Ok(_) => finding("memory is reclaimed"),
            Err(_) => finding("the kernel does not report pressure, so only memory in use evicts")
                .warning("use Linux 4.20 or later, and boot it with psi=1"),
        });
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
