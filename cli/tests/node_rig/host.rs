//! A machine set up as an administrator would: real users, the setuid executor, and cgroups.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use spinnery_testbed::{Testbed, cannot_run};

use super::Site;

pub const EXECUTOR: &str = ".linux-container-executor";
pub const CGROUPS: &str = ".linux-container-executor.cgroups";
const PACKAGE: &str = "org.apache.hadoop.yarn.server.nodemanager";
const CONTROLLERS: [&str; 2] = ["cpu", "memory"];

/// How the NodeManager gets its cgroups. A guest chooses with `SPINNERY_TEST_CGROUPS`.
enum Cgroups {
    None,
    /// By `mount-path`, with links to groups beneath the test's own, wherever those are.
    Linked,
    /// From the mount table, which needs the test to run in the top groups.
    Mounted,
    /// By starting inside this group.
    Delegated(PathBuf),
}

/// A machine with the setuid executor installed. Creating one needs root.
pub struct Host {
    pub bed: Testbed,
    program: PathBuf,
    cgroups: Cgroups,
}

impl Host {
    pub fn without_cgroups() -> Option<Host> {
        let bed = Testbed::new()?;
        for name in ["local", "logs", "recovery"] {
            bed.directory(name, &bed.nodemanager);
        }
        Some(Host {
            program: bed.install(env!("CARGO_BIN_EXE_spinnery")),
            bed,
            cgroups: Cgroups::None,
        })
    }

    pub fn with_cgroups() -> Option<Host> {
        let host = Host::without_cgroups()?;
        let bed = &host.bed;
        let cpu = host.bed.cgroup("cpu");
        let control = cpu.join("cgroup.subtree_control");
        if control.exists() && fs::write(control, "+cpu +memory").is_err() {
            cannot_run("the test's own cgroup does not pass the cpu and memory controllers on");
            return None;
        }
        let cgroups = match std::env::var("SPINNERY_TEST_CGROUPS").as_deref() {
            Ok("delegated") => Cgroups::Delegated(bed.delegated_cgroup()),
            Ok(_) => Cgroups::Mounted,
            Err(_) => Cgroups::Linked,
        };
        let links = bed.directory("cgroup", &bed.nodemanager);
        for controller in CONTROLLERS {
            symlink(bed.cgroup(controller), links.join(controller)).unwrap();
        }
        Some(Host { cgroups, ..host })
    }

    pub fn site(&self) -> Site {
        let directory = |name| self.bed.path().join(name).display().to_string();
        let site = Site::default()
            .set(".local-dirs", directory("local"))
            .set(".log-dirs", directory("logs"))
            .set(".recovery.dir", directory("recovery"))
            .set(".container-executor.class", format!("{PACKAGE}.LinuxContainerExecutor"))
            .set(&format!("{EXECUTOR}.path"), self.bed.executor.display())
            .set(&format!("{EXECUTOR}.nonsecure-mode.local-user"), self.bed.job_user.name);
        let own_name = self.bed.path().file_name().unwrap().display();
        let site = match self.cgroups {
            Cgroups::None => return site,
            Cgroups::Delegated(_) => site,
            Cgroups::Linked => site
                .set(&format!("{CGROUPS}.mount"), true)
                .set(&format!("{CGROUPS}.mount-path"), directory("cgroup")),
            Cgroups::Mounted => site
                .set(&format!("{CGROUPS}.mount"), true)
                .set(&format!("{CGROUPS}.mount-path"), "/cgroup")
                .set(&format!("{CGROUPS}.hierarchy"), format!("/{own_name}/hadoop-yarn")),
        };
        let handler = format!("{PACKAGE}.util.CgroupsLCEResourcesHandler");
        site.set(&format!("{EXECUTOR}.resources-handler.class"), handler)
            .set(".resource.memory.enabled", true)
    }

    /// A node that reclaims without a warm-up, and measures often.
    pub fn reclaiming_site(&self, memory_mb: u64) -> Site {
        self.site()
            .set(".resource.memory-mb", memory_mb)
            .set(".resource-monitor.interval-ms", 200)
            .set("spinnery.nodemanager.reclaim.enabled", true)
            .set("spinnery.nodemanager.reclaim.warm-up", 0)
    }

    /// A copy of `spinnery` that every account can run.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Runs `spinnery` as the NodeManager's user.
    pub fn command(&self) -> Command {
        let Cgroups::Delegated(group) = &self.cgroups else {
            return self.bed.nodemanager.command(&self.program);
        };
        // A group that passes controllers on takes no process. So a second start is in the first
        // one's subgroup, as with systemd's `DelegateSubgroup=nodemanager`.
        let subgroup = group.join("nodemanager");
        let group = if subgroup.exists() { &subgroup } else { group };
        // Root has opened the file, and the kernel judges a move by who opened it.
        let mut command = self.bed.nodemanager.command("/bin/bash");
        command.args(["-c", r#"echo $$ && exec "$0" "$@" >/dev/null"#]).arg(&self.program);
        command.stdout(File::create(group.join("cgroup.procs")).unwrap());
        command
    }

    /// The group that containers' groups must appear in.
    pub fn parent(&self, controller: &str) -> PathBuf {
        match &self.cgroups {
            Cgroups::Delegated(group) => group.join("hadoop-yarn"),
            _ => self.bed.cgroup(controller).join("hadoop-yarn"),
        }
    }
}
