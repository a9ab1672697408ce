//! Acts as a job's user: directly with the default executor, and otherwise through the setuid
//! `container-executor`. Whatever touches a job's processes or files comes through here.

mod check;
pub mod hiding;
mod placement;
mod removal;
mod signal;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;

use rustix::fs::{Access, access};
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};
use spinnery_conf::accounts;
use spinnery_conf::node::{ExecutorSettings, LinuxExecutorSettings};
use spinnery_records::ApplicationId;
use tokio::process::Command;

pub use self::check::check_executor_config;
use self::hiding::StoreHiding;
pub use self::placement::Placement;
use self::removal::Remover;
pub use self::signal::Target;
use crate::disks::Directories;
use crate::helper::Role;
use crate::os::IoContext;
use crate::tasks::blocking;

/// This program, even after an upgrade has replaced its file.
const OWN_PROGRAM: &str = "/proc/self/exe";
const EXECUTOR_VERSION: &str = "spinnery container-executor 3";

/// The site's container executor: Hadoop's `DefaultContainerExecutor` or `LinuxContainerExecutor`.
pub struct Executor {
    /// None for the default executor, under which jobs run as the NodeManager's user.
    linux: Option<LinuxExecutorSettings>,
    /// This program's file, for the executor to run.
    program: PathBuf,
    remover: Arc<Remover>,
    hiding: StoreHiding,
}

/// A user other than the NodeManager's, and the setuid executor that can act as that user.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UserSwitch {
    pub executor: PathBuf,
    pub user: String,
}

impl Executor {
    /// Fails unless the setuid executor, if one is configured, is installed correctly.
    pub async fn open(
        settings: &ExecutorSettings,
        directories: &Directories,
        hiding: StoreHiding,
    ) -> io::Result<Self> {
        let program = std::env::current_exe().context("resolve", Path::new(OWN_PROGRAM))?;
        if let Some(LinuxExecutorSettings { path, .. }) = &settings.linux {
            check_setup(path).await.map_err(io::Error::other).context("use the executor", path)?;
            check_runnable_by_all(&program)?;
        }
        let remover = Remover::new(directories.clone(), settings.parallel_removals);
        Ok(Executor { linux: settings.linux.clone(), program, remover, hiding })
    }

    /// Whether this submitter's name matches the site's pattern for users.
    pub fn admits(&self, submitter: &str) -> bool {
        let pattern = self.linux.as_ref().and_then(|linux| linux.user_pattern.as_ref());
        pattern.is_none_or(|pattern| pattern.is_match(submitter))
    }

    /// The switch to a directory's owner. None means the NodeManager's own user.
    pub async fn owner_of(&self, directory: &Path) -> io::Result<Option<UserSwitch>> {
        let uid = tokio::fs::symlink_metadata(directory).await?.uid();
        let Some(linux) = &self.linux else { return Ok(None) };
        if uid == geteuid().as_raw() {
            return Ok(None);
        }
        let name = blocking(move || accounts::name_of(uid)).await;
        Ok(name.map(|user| UserSwitch { executor: linux.path.clone(), user }))
    }

    /// The switch to the user that runs the jobs of `submitter`. None means the NodeManager's own
    /// user.
    pub fn switch_for(&self, submitter: &str) -> Option<UserSwitch> {
        let linux = self.linux.as_ref()?;
        let user = linux.local_user.as_deref().unwrap_or(submitter).to_owned();
        Some(UserSwitch { executor: linux.path.clone(), user })
    }

    /// Whether a helper that runs as `account` can read no more than a job can. Where jobs have
    /// accounts of their own, nothing is hidden from a helper of the NodeManager's.
    pub fn has_jobs_rights(&self, account: Option<&UserSwitch>) -> bool {
        account.is_some() || self.linux.is_none()
    }

    /// The command for a helper that runs as the NodeManager's user, and sees no more of the stores
    /// than jobs do.
    pub fn own_helper(&self, role: Role) -> Command {
        let mut command = own_program(role);
        self.hiding.apply_to(&mut command, role);
        command
    }

    pub fn hiding(&self) -> &StoreHiding {
        &self.hiding
    }

    /// The executor's arguments to create an application's directories and run a helper.
    pub fn helper_arguments(
        &self,
        switch: &UserSwitch,
        submitter: &str,
        application: ApplicationId,
        directories: &Directories,
        placement: &Placement,
        role: Role,
    ) -> Vec<String> {
        let mut arguments =
            vec!["run".into(), switch.user.clone(), submitter.into(), application.to_string()];
        arguments.extend(flags("--local-dir", &directories.local));
        arguments.extend(flags("--log-dir", &directories.logs));
        arguments.extend(placement.options());
        arguments.extend(["--".into(), self.program.display().to_string(), role.flag().into()]);
        arguments
    }

    /// Removes trees as their owner. A failure is logged, since nobody waits for the answer.
    pub async fn remove(&self, owner: Option<&UserSwitch>, paths: Vec<PathBuf>) {
        self.remover.remove(owner.cloned(), paths).await;
    }
}

/// The command for a helper that runs as the NodeManager's user, and from which nothing is hidden.
pub fn own_program(role: Role) -> Command {
    let mut command = Command::new(OWN_PROGRAM);
    command.arg0("spinnery").arg(role.flag());
    command
}

fn flags(flag: &str, paths: &[PathBuf]) -> impl Iterator<Item = String> {
    paths.iter().flat_map(move |path| [flag.to_owned(), path.display().to_string()])
}

async fn check_setup(executor: &Path) -> Result<(), String> {
    match run(Command::new(executor).arg("--version")).await {
        Ok(version) if version.trim_ascii() == EXECUTOR_VERSION.as_bytes() => {}
        Err(_) if access(executor, Access::EXEC_OK).is_err() => {
            return Err("it is missing, or the NodeManager's user is not in its group".to_owned());
        }
        other => {
            let output = other
                .map_or_else(|error| error, |output| String::from_utf8_lossy(&output).into_owned());
            return Err(format!(
                "it is not the container-executor that comes with this Spinnery; Apache's takes \
                 other arguments. Asked for its --version, it said: {:.300}",
                output.trim()
            ));
        }
    }
    run(Command::new(executor).arg("--checksetup")).await.map(drop)
}

/// Jobs' users run this program too, to fetch their files and to enter their work directories.
fn check_runnable_by_all(program: &Path) -> io::Result<()> {
    let is_closed =
        |path: &&Path| path.metadata().is_ok_and(|metadata| metadata.mode() & 0o001 == 0);
    program.ancestors().find(is_closed).map_or(Ok(()), |closed| {
        Err(io::Error::other(format!(
            "jobs' users must be able to run {}, but {} is closed to them. Install it in \
             /usr/local/bin, for example",
            program.display(),
            closed.display()
        )))
    })
}

/// Runs a command to its end, and returns its standard output. The error has its standard error and
/// its exit status.
pub async fn run(command: &mut Command) -> Result<Vec<u8>, String> {
    output_of(command.env_clear().process_group(0).stdin(Stdio::null()).output().await)
}

fn output_of(output: io::Result<Output>) -> Result<Vec<u8>, String> {
    let output = output.map_err(|error| error.to_string())?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(format!("{} ({})", String::from_utf8_lossy(output.stderr.trim_ascii()), output.status))
}
