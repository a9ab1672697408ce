//! The set-up for suites whose NodeManager is not root, and runs jobs as a third user in cgroups.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use spinnery_testbed::Testbed;

use crate::build;
use crate::tools::output_of;

/// Other users cannot reach what root has in its home, such as a Python of its own.
const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Dropping it removes its directories and cgroups.
pub struct OtherUsers {
    bed: Testbed,
    program: PathBuf,
}

impl OtherUsers {
    /// It takes root. Without, this says so loudly, and in CI fails.
    pub fn can_be_set_up() -> bool {
        let is_root = rustix::process::geteuid().is_root();
        if !is_root {
            spinnery_testbed::cannot_run("a suite with other users needs root");
        }
        is_root
    }

    pub fn set_up(program: &Path) -> Result<Self> {
        let executor = build::program("container-executor")?;
        let bed = Testbed::with_executor(executor).context("it needs root")?;
        let [_, _, links] =
            ["local", "logs", "cgroup"].map(|it| bed.directory(it, &bed.nodemanager));
        symlink(bed.cgroup("cpu"), links.join("cpu"))?;
        Ok(Self { program: bed.install(program), bed })
    }

    /// What `@NAME@` stands for in the suite's settings.
    pub fn placeholders(&self) -> Vec<(&'static str, String)> {
        vec![
            ("@INSTALLED@", self.bed.path().display().to_string()),
            ("@JOB_USER@", self.bed.job_user.name.to_owned()),
        ]
    }

    pub fn node_manager(&self) -> Command {
        let mut command = self.bed.nodemanager.command(&self.program);
        command.env("PATH", SYSTEM_PATH);
        command
    }

    /// A copy of an installed program that every user can read.
    pub fn share(&self, home: &Path, name: &str) -> Result<PathBuf> {
        let shared = self.bed.path().join(name);
        let copy = |how| output_of(Command::new("cp").arg(how).arg(home).arg(&shared));
        // Links cost nothing, but cannot cross file systems.
        if copy("-rl").is_err() {
            fs::remove_dir_all(&shared)?;
            copy("-r")?;
        }
        Ok(shared)
    }
}
