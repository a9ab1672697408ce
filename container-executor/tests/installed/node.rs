//! What the tests share: an installation with two disks, and ways to call it.

use std::fs;
use std::ops::Deref;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use spinnery_testbed::{Account, Testbed};

pub const APP: &str = "application_1700000000000_0001";

/// An installation of the executor, with one local and one log directory.
pub struct Node {
    bed: Testbed,
    pub local: PathBuf,
    pub logs: PathBuf,
}

impl Deref for Node {
    type Target = Testbed;

    fn deref(&self) -> &Testbed {
        &self.bed
    }
}

impl Node {
    pub fn new() -> Option<Node> {
        let bed = Testbed::with_executor(env!("CARGO_BIN_EXE_container-executor"))?;
        // Commas and percent signs separate the lists of Hadoop's executor, and are plain here.
        let local = bed.directory("disk,1%", &bed.nodemanager);
        bed.directory(local.join("usercache"), &bed.nodemanager);
        let logs = bed.directory("logs", &bed.nodemanager);
        Some(Node { bed, local, logs })
    }

    /// The executor, as the NodeManager's account calls it.
    pub fn call(&self, arguments: &[&str]) -> Command {
        let mut command = self.nodemanager.command(&self.executor);
        command.args(arguments);
        command
    }

    /// Runs a shell script as the job's user, for the submitter alice.
    pub fn run(&self, options: &[&str], script: &str) -> Command {
        let mut command = self.call(&["run", self.job_user.name, "alice", APP]);
        command.args(options).args(["--", "/bin/bash", "-c", script]);
        command
    }

    pub fn disks(&self) -> [&str; 4] {
        ["--local-dir", text(&self.local), "--log-dir", text(&self.logs)]
    }

    /// Runs root's `script` in a mount namespace of its own, and then the executor there.
    pub fn call_after(&self, script: &str, arguments: &[&str]) -> Command {
        let Account { uid, gid, .. } = self.nodemanager;
        let call = format!("exec setpriv --reuid {uid} --regid {gid} --clear-groups \"$@\"");
        let mut command = Command::new("unshare");
        command.args(["--mount", "--propagation=private", "/bin/bash", "-ec"]);
        command.arg(format!("{script}\n{call}")).arg("bash").arg(&self.executor).args(arguments);
        command.current_dir(self.path());
        command
    }
}

/// Assertions on how a command ends.
pub trait Expect {
    /// Requires silence on standard error, and returns standard output.
    fn succeeds(&mut self) -> String;
    /// Requires silence on standard output, and returns standard error.
    fn fails(&mut self, code: i32, cause: &str) -> String;
}

impl Expect for Command {
    #[track_caller]
    fn succeeds(&mut self) -> String {
        let Output { status, stdout, stderr } = self.output().unwrap();
        assert_eq!((status.code(), &*String::from_utf8_lossy(&stderr)), (Some(0), ""), "{self:?}");
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn fails(&mut self, code: i32, cause: &str) -> String {
        let Output { status, stdout, stderr } = self.output().unwrap();
        let stderr = String::from_utf8(stderr).unwrap();
        assert_eq!((status.code(), &stdout[..]), (Some(code), &b""[..]), "{self:?}: {stderr}");
        assert!(stderr.contains(cause), "{self:?}: no {cause:?} in: {stderr}");
        stderr
    }
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

/// Owner, group and mode.
pub fn rights(path: impl AsRef<Path>) -> (u32, u32, u32) {
    let status = fs::symlink_metadata(path).unwrap();
    (status.uid(), status.gid(), status.mode() & 0o7777)
}

pub fn is_empty(directory: impl AsRef<Path>) -> bool {
    fs::read_dir(directory).unwrap().next().is_none()
}

/// Creates a link that belongs to `owner`.
pub fn link(owner: &Account, target: &Path, place: &Path) {
    std::os::unix::fs::symlink(target, place).unwrap();
    owner.own(place);
}
