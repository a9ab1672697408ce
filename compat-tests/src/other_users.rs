//! The set-up for suites whose NodeManager is not root, and runs jobs as a third user in cgroups.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use spinnery_testbed::Testbed;

use crate::build;
use crate::tools::output_of;

/// The NodeManager's `PATH`. Root's own may lead into its home, which other users cannot read.
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The accounts, the setuid executor and the cgroup of one such suite. Dropping it removes its
/// directories and cgroups.
pub struct OtherUsers {
    pub testbed: Testbed,
    program: PathBuf,
}

impl OtherUsers {
    /// Whether this process is root. If it is not, this prints that the suite is skipped, or in CI
    /// fails.
    pub fn can_be_set_up() -> bool {
        let is_root = rustix::process::geteuid().is_root();
        if !is_root {
            spinnery_testbed::cannot_run("a suite with other users needs root");
        }
        is_root
    }

    pub fn set_up(program: &Path) -> Result<Self> {
        let executor = build::program("container-executor")?;
        let testbed = Testbed::with_executor(executor).context("it needs root")?;
        let [_, _, cgroup_mounts] =
            ["local", "logs", "cgroup"].map(|name| testbed.directory(name, &testbed.nodemanager));
        symlink(testbed.cgroup("cpu"), cgroup_mounts.join("cpu"))?;
        Ok(Self { program: testbed.install(program), testbed })
    }

    /// What `@NAME@` stands for in the suite's settings.
    pub fn placeholders(&self) -> Vec<(&'static str, String)> {
        vec![
            ("@INSTALLED@", self.testbed.path().display().to_string()),
            ("@JOB_USER@", self.testbed.job_user.name.to_owned()),
        ]
    }

    /// The `spinnery` command, run as the NodeManager's user.
    pub fn node_manager(&self) -> Command {
        let mut command = self.testbed.nodemanager.command(&self.program);
        command.env("PATH", SYSTEM_PATH);
        command
    }

    /// A copy of an installed program that every user can read.
    pub fn share(&self, home: &Path, name: &str) -> Result<PathBuf> {
        let shared = self.testbed.path().join(name);
        let copy = |options| output_of(Command::new("cp").arg(options).arg(home).arg(&shared));
        // Links cost nothing, but cannot cross file systems.
        if copy("-rl").is_err() {
            fs::remove_dir_all(&shared)?;
            copy("-r")?;
        }
        Ok(shared)
    }
}
