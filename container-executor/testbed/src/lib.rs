//! Fixtures for tests that need root: real accounts, a really installed `container-executor`, and
//! cgroups.
//!
//! The accounts stay on the machine, locked and without a shell. All else goes with the test.

mod accounts;
mod cgroups;

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

pub use accounts::{Account, GROUP, JOB_GROUP, account_files};
pub use cgroups::own_cgroup;

/// Names another build of the executor to test, such as the portable one.
pub const EXECUTOR_VARIABLE: &str = "SPINNERY_TEST_EXECUTOR";

/// Where installations go. The executor refuses a cfg below a directory that anyone can write in,
/// such as `/tmp`.
const HOME: &str = "/var/lib/spinnery-tests";

/// One test's installation of the executor, with the accounts to call it as. Dropping it removes
/// its files and cgroups.
pub struct Testbed {
    /// Installed as root:[`GROUP`], mode 6050.
    pub executor: PathBuf,
    pub cfg: PathBuf,
    /// The only member of [`GROUP`].
    pub nodemanager: Account,
    /// A member of [`JOB_GROUP`].
    pub job_user: Account,
    pub other_user: Account,
    /// Its uid is below 1000.
    pub system_user: Account,
    directory: TempDir,
    cgroups: Mutex<Vec<PathBuf>>,
}

impl Testbed {
    /// Installs the executor, building it first if need be. See [`Testbed::with_executor`].
    pub fn new() -> Option<Testbed> {
        static BUILT: OnceLock<PathBuf> = OnceLock::new();
        Testbed::install_with(|| BUILT.get_or_init(build_executor).clone())
    }

    /// Installs this build of the executor. Without root it reports the test as skipped and returns
    /// none, or in CI panics.
    pub fn with_executor(built: impl Into<PathBuf>) -> Option<Testbed> {
        Testbed::install_with(|| built.into())
    }

    fn install_with(built: impl FnOnce() -> PathBuf) -> Option<Testbed> {
        if !rustix::process::geteuid().is_root() {
            cannot_run("it needs root, to install a setuid program and to switch users");
            return None;
        }
        let binary = env::var_os(EXECUTOR_VARIABLE).map_or_else(built, PathBuf::from);
        fs::create_dir_all(HOME).unwrap();
        set_mode(Path::new(HOME), 0o755);
        let [nodemanager, job_user, other_user, system_user] = accounts::ensure(Path::new(HOME));
        let directory = tempfile::Builder::new().prefix("spinnery-test-").tempdir_in(HOME).unwrap();
        let root = directory.path();
        for name in ["", "bin", "etc", "etc/hadoop"] {
            fs::create_dir_all(root.join(name)).unwrap();
            set_mode(&root.join(name), 0o755);
        }
        let executor = root.join("bin/container-executor");
        copy_program(&binary, &executor);
        chown(&executor, Some(0), Some(nodemanager.gid)).unwrap();
        set_mode(&executor, 0o6050);
        let bed = Testbed {
            executor,
            cfg: root.join("etc/hadoop/container-executor.cfg"),
            nodemanager,
            job_user,
            other_user,
            system_user,
            directory,
            cgroups: Mutex::default(),
        };
        bed.configure("banned.users=root\nmin.user.id=1000");
        Some(bed)
    }

    /// The installation's directory, which is root's and is laid out as `HADOOP_HOME`.
    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write_cfg(&self, text: &str) {
        fs::write(&self.cfg, text).unwrap();
        set_mode(&self.cfg, 0o644);
    }

    /// Writes a cfg of the group's line and then `rest`.
    pub fn configure(&self, rest: &str) {
        self.write_cfg(&format!(
            "yarn.nodemanager.linux-container-executor.group={GROUP}\n{rest}\n"
        ));
    }

    /// Copies a program to where every user can run it.
    pub fn install(&self, program: impl AsRef<Path>) -> PathBuf {
        let copy = self.path().join("bin").join(program.as_ref().file_name().unwrap());
        copy_program(program.as_ref(), &copy);
        copy
    }

    /// Creates a directory of mode 755, whose parent must exist.
    pub fn directory(&self, name: impl AsRef<Path>, owner: &Account) -> PathBuf {
        let directory = self.path().join(name);
        fs::create_dir(&directory).unwrap();
        set_mode(&directory, 0o755);
        owner.own(&directory);
        directory
    }
}

/// Says that a test is skipped, past the capture of its output. In CI, that is a failure.
pub fn cannot_run(reason: &str) {
    let test = thread::current().name().unwrap_or("a test").to_owned();
    assert!(env::var("CI").as_deref() != Ok("true"), "{test} cannot run: {reason}");
    io::stderr().write_all(format!("SKIPPED {test}: {reason}\n").as_bytes()).unwrap();
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

/// Waits for as long as an emulated machine under load may need.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(comes_true(condition), "gave up waiting until {what}");
}

fn comes_true(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(10));
    }
    true
}

/// Copies a program in another process. A file that this process had open for writing could be held
/// by a child that another test has just forked, and running it would fail with "text file busy".
fn copy_program(from: &Path, to: &Path) {
    succeed(Command::new("cp").arg(from).arg(to));
    set_mode(to, 0o755);
}

/// Builds the executor, since Cargo builds only the tested package's programs for its tests.
fn build_executor() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    succeed(cargo.args(["build", "--quiet", "--package", "spinnery-container-executor"]));
    // A test program is TARGET/PROFILE/deps/NAME.
    env::current_exe().unwrap().ancestors().nth(3).unwrap().join("debug/container-executor")
}

fn succeed(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
