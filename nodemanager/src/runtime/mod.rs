//! Container runtimes, which turn a prepared container into running processes.
//!
//! The container's task decides when a container runs, and keeps its state. A [`Runtime`] decides
//! how. [`process`] is the only implementation. The launch script, the variables and the work
//! directory are the same under any runtime, so their modules stand beside it.
//!
//! One run of a command is an [`Execution`]. It is created first and started afterwards, so that
//! the caller can store it in between: then a crash at any point neither loses a container nor
//! runs it twice.

pub mod environment;
pub mod process;
mod script;
pub mod work_directory;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use spinnery_records::{ContainerId, LaunchContext, Signal};

use self::work_directory::WorkDirectory;
use crate::disks::Directories;
use crate::executor::UserSwitch;
use crate::resources::Isolation;
use crate::store::records::{SavedLeader, SavedRun};

/// A way to run containers.
pub trait Runtime: Send + Sync {
    /// Fails, with a message for the user, if the container asks for what this runtime cannot give.
    fn check(&self, context: &LaunchContext) -> Result<(), String>;

    /// Readies one run. No code of the job's runs before [`Execution::start`]. The run ends by
    /// itself after `lease`, unless that is renewed.
    fn prepare<'a>(
        &'a self,
        spec: &'a ContainerSpec,
        isolation: Isolation,
        lease: Duration,
    ) -> BoxFuture<'a, io::Result<Box<dyn Execution>>>;

    /// Finds a run that an earlier NodeManager began. It may have ended long ago.
    fn reattach<'a>(
        &'a self,
        id: ContainerId,
        owner: Option<UserSwitch>,
        run: &'a SavedRun,
        leader: Option<SavedLeader>,
    ) -> BoxFuture<'a, Box<dyn Execution>>;

    /// Removes the runtime's own files of a container. Call it only once the end is in the store.
    fn clean_up<'a>(&'a self, id: ContainerId, local: &'a Path) -> BoxFuture<'a, ()>;

    /// Ends the containers that an earlier NodeManager left running and that are not `recovered`,
    /// since their resources are about to be granted again.
    fn stop_orphans<'a>(
        &'a self,
        local_directories: &'a [PathBuf],
        recovered: &'a BTreeSet<ContainerId>,
    ) -> BoxFuture<'a, ()>;

    /// Ends the runtime's own processes. Containers run on.
    fn shut_down(&self) -> BoxFuture<'_, ()>;
}

/// One run of a container's command.
pub trait Execution: Send {
    /// The process that all of the container's processes descend from, and that is none of them.
    fn supervisor(&self) -> i32;

    /// Lets a prepared command run. A failure shows in [`Execution::finish`].
    fn start(&mut self) -> BoxFuture<'_, ()>;

    /// Waits for the next event. Safe to cancel.
    fn next_event(&mut self) -> BoxFuture<'_, Event>;

    /// Acts on the running container. An update that comes too late has no effect.
    fn update(&mut self, update: Update) -> BoxFuture<'_, ()>;

    /// Puts the processes of a command that has started under other limits.
    fn isolate(&mut self, isolation: Isolation) -> BoxFuture<'_, io::Result<()>>;

    /// Releases the run, after [`Event::Ended`] or in place of [`Execution::start`].
    fn finish(self: Box<Self>) -> BoxFuture<'static, Exit>;
}

/// All that a runtime needs to know of a container.
pub struct ContainerSpec {
    pub id: ContainerId,
    /// Who submitted the application.
    pub submitter: Arc<str>,
    /// The user that it runs as, unless that is the NodeManager's.
    pub owner: Option<UserSwitch>,
    /// The directories that it may use. It works and logs in the first of each kind.
    pub directories: Directories,
    pub work_directory: WorkDirectory,
}

impl ContainerSpec {
    /// The local directory that holds its work directory.
    pub fn local_directory(&self) -> &Path {
        &self.directories.local[0]
    }
}

/// What happens to an [`Execution`].
pub enum Event {
    /// The command runs as this process. A run that was reattached says so again.
    Started { leader: i32 },
    /// The run is over, or can no longer be watched.
    Ended,
}

/// What can be done to a running container. Its size is changed by the resource handlers.
pub enum Update {
    /// End every process, with SIGTERM and then SIGKILL.
    Stop,
    /// End every process at once, with SIGKILL.
    Kill,
    Signal(Signal),
    /// Let it run for this long from the present; see `liveness`.
    RenewLease(Duration),
}

/// What is known of a finished [`Execution`].
#[derive(Default)]
pub struct Exit {
    /// None if it left no record, as when the machine restarts.
    pub outcome: Option<Outcome>,
    /// The pid by which diagnostics name the container, if it ever had a process.
    pub pid: Option<i32>,
}

/// How a container ended, once all its processes were gone. Exit files store it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The command's exit code, or 128 plus the signal that ended it.
    Exited(i32),
    /// Why the command never ran.
    NotStarted(String),
    /// Its supervisor ended it when its lease ran out. This is the exit code that followed.
    LeaseExpired(i32),
}
