//! The accounts that tests act as.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::lchown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::succeed;

/// The executor's group, which is the NodeManager account's primary one.
pub const GROUP: &str = "spinnery-test-nm";
/// A supplementary group of the job's user.
pub const JOB_GROUP: &str = "spinnery-test-team";

const JOB_USER: &str = "spinnery-test-job";
const SYSTEM_USER: &str = "spinnery-test-system";
const USERS: [&str; 4] = [GROUP, JOB_USER, "spinnery-test-other", SYSTEM_USER];

/// A real, locked account on this machine.
#[derive(Clone, Debug)]
pub struct Account {
    pub name: &'static str,
    pub uid: u32,
    pub gid: u32,
}

impl Account {
    /// Runs as this account, with its primary group alone.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.uid(self.uid).gid(self.gid).current_dir("/");
        command
    }

    /// Gives a file to this account, following no link.
    pub fn own(&self, path: impl AsRef<Path>) {
        lchown(path, Some(self.uid), Some(self.gid)).unwrap();
    }
}

/// Adds the accounts that are missing, and changes none that exists.
pub fn ensure(home: &Path) -> [Account; 4] {
    let lock = File::open(home).unwrap();
    lock.lock().unwrap();
    if entry("/etc/group", JOB_GROUP).is_none() {
        succeed(Command::new("groupadd").arg(JOB_GROUP));
    }
    let accounts = USERS.map(|name| {
        let fields = entry("/etc/passwd", name).unwrap_or_else(|| add_user(name));
        Account { name, uid: fields[2].parse().unwrap(), gid: fields[3].parse().unwrap() }
    });
    // Closing the file would not unlock it while another test's fork shares the descriptor.
    lock.unlock().unwrap();
    accounts
}

fn add_user(name: &str) -> Vec<String> {
    let mut useradd = Command::new("useradd");
    useradd.args(["--user-group", "--no-create-home", "--no-log-init", "--home-dir=/nonexistent"]);
    useradd.args(["--shell=/bin/false", "--comment=Made by Spinnery's tests"]);
    useradd.args(match name {
        JOB_USER => ["--groups", JOB_GROUP].as_slice(),
        SYSTEM_USER => &["--system"],
        _ => &[],
    });
    succeed(useradd.arg(name));
    entry("/etc/passwd", name).unwrap()
}

fn entry(file: &str, name: &str) -> Option<Vec<String>> {
    let entries = fs::read_to_string(file).unwrap();
    let line = entries.lines().find(|line| line.split(':').next() == Some(name))?;
    Some(line.split(':').map(String::from).collect())
}

/// `/etc/passwd` and `/etc/group` for a machine that has no `useradd`.
pub fn account_files() -> (String, String) {
    let mut passwd = "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n".to_owned();
    let mut group = format!("root:x:0:\nnogroup:x:65534:\n{JOB_GROUP}:x:2000:{JOB_USER}\n");
    for (id, name) in (2001..).zip(USERS) {
        let id = if name == SYSTEM_USER { 900 } else { id };
        passwd += &format!("{name}:x:{id}:{id}::/nonexistent:/bin/false\n");
        group += &format!("{name}:x:{id}:\n");
    }
    (passwd, group)
}
