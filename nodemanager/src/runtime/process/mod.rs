//! The process runtime: a container is a tree of plain processes below a supervisor.
//!
//! This file and `execution` run in the NodeManager. `fork_server` creates the supervisors, and
//! `supervisor`, `termination` and `lease` run inside one. `socket` and `exit_file` let a later
//! NodeManager find a supervisor, or what it left.

mod execution;
mod exit_file;
pub mod fork_server;
mod lease;
mod socket;
mod supervisor;
mod termination;

use std::collections::BTreeSet;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use spinnery_conf::node::NodeManagerSettings;
use spinnery_records::{ContainerId, LaunchContext};
use tokio::time::timeout;

use self::execution::{Container, SupervisedRun};
use self::fork_server::ForkServer;
use self::supervisor::{OomWatch, SupervisorSpec, SwitchedLaunch};
use super::{ContainerSpec, Execution, Runtime};
use crate::executor::{Executor, UserSwitch};
use crate::helper::{self, Role};
use crate::layout;
use crate::os::{children, name_of};
use crate::resources::Isolation;
use crate::store::records::{SavedLeader, SavedRun};
use crate::tasks::blocking;

/// The variable by which a container chooses its runtime.
const RUNTIME_TYPE: &str = "YARN_CONTAINER_RUNTIME_TYPE";

/// The runtime that Hadoop calls `default`.
pub struct ProcessRuntime {
    executor: Arc<Executor>,
    fork_server: ForkServer,
    /// The time between SIGTERM and SIGKILL.
    grace: Duration,
    kill_timeout: Duration,
    niceness: i32,
    /// Whether containers outlive this NodeManager.
    is_recoverable: bool,
    /// Whether containers are in cgroups, whose removal kills every process that is left.
    has_cgroups: bool,
}

impl ProcessRuntime {
    pub fn new(settings: &NodeManagerSettings, executor: Arc<Executor>) -> Self {
        ProcessRuntime {
            executor,
            fork_server: ForkServer::default(),
            grace: settings.launch.grace,
            kill_timeout: settings.launch.kill_timeout,
            niceness: settings.launch.niceness,
            is_recoverable: settings.restart.is_some(),
            has_cgroups: settings
                .executor
                .linux
                .as_ref()
                .is_some_and(|linux| linux.cgroups.is_some()),
        }
    }

    fn container(&self, id: ContainerId, owner: Option<UserSwitch>, local: &Path) -> Container {
        let exit_file = layout::exit_file(local, id);
        Container {
            id,
            owner,
            exit_file,
            oom_record: layout::oom_record(local, id),
            kill_timeout: self.kill_timeout,
            has_cgroups: self.has_cgroups,
        }
    }

    /// The line that has a supervisor start the container.
    fn start_message(
        &self,
        spec: &ContainerSpec,
        isolation: Isolation,
        lease: Duration,
    ) -> io::Result<Vec<u8>> {
        let switch = spec.owner.clone().map(|user| {
            let arguments = self.executor.helper_arguments(
                &user,
                &spec.submitter,
                spec.id.application(),
                &spec.directories,
                &isolation.placement,
                Role::Start,
            );
            SwitchedLaunch { user, arguments }
        });
        let oom_watch = isolation.oom_group.map(|group| OomWatch {
            group,
            record: layout::oom_record(spec.local_directory(), spec.id),
        });
        helper::encode(&SupervisorSpec {
            work_directory: &spec.work_directory,
            switch,
            grace: self.grace,
            niceness: self.niceness,
            lease,
            hidden_directories: self.executor.hiding().directories().to_vec(),
            oom_watch,
            has_highest_oom_score: isolation.placement.has_highest_oom_score,
        })
    }

    /// The socket on which the supervisor is to wait for the next NodeManager, if there is one.
    async fn recovery_socket(&self, id: ContainerId, local: &Path) -> Option<UnixListener> {
        if !self.is_recoverable {
            return None;
        }
        let path = layout::socket(local, id);
        let exit_file = layout::exit_file(local, id);
        let listening = blocking(move || {
            // The exit file of the last run must not be taken for this one's.
            let _ = fs::remove_file(exit_file);
            socket::listen(&path)
        });
        let listener = listening.await.inspect_err(|error| {
            tracing::warn!(container = %id, "it will not outlive this NodeManager: {error}");
        });
        listener.ok()
    }

    async fn stop_orphan(&self, id: ContainerId, socket: &Path) {
        let Ok(supervisor) = socket::connect(socket).await else { return };
        tracing::warn!(container = %id, "it still runs but cannot be recovered, so it is killed");
        if timeout(self.grace + self.kill_timeout, socket::stop_and_wait(supervisor)).await.is_err()
        {
            tracing::warn!("leaving {id} to its supervisor, which keeps killing it");
        }
    }
}

impl Runtime for ProcessRuntime {
    fn check(&self, context: &LaunchContext) -> Result<(), String> {
        let runtime = context.environment.get(RUNTIME_TYPE).map_or("", |runtime| runtime.trim());
        if runtime.is_empty() || runtime.eq_ignore_ascii_case("default") {
            return Ok(());
        }
        Err(format!(
            "Requested runtime not allowed: {RUNTIME_TYPE} is {runtime:?}, and Spinnery runs \
             containers only as plain processes."
        ))
    }

    fn prepare<'a>(
        &'a self,
        spec: &'a ContainerSpec,
        isolation: Isolation,
        lease: Duration,
    ) -> BoxFuture<'a, io::Result<Box<dyn Execution>>> {
        Box::pin(async move {
            let start_message = self.start_message(spec, isolation, lease)?;
            let container = self.container(spec.id, spec.owner.clone(), spec.local_directory());
            let listener = self.recovery_socket(spec.id, spec.local_directory()).await;
            let exit_file = container.exit_file.clone();
            let started =
                self.fork_server.start_supervisor(&self.executor, spec.id, exit_file, listener);
            let (channel, supervisor) = started
                .await
                .map_err(|error| io::Error::other(format!("cannot start a supervisor: {error}")))?;
            Ok(Box::new(SupervisedRun::prepared(container, channel, supervisor, start_message))
                as _)
        })
    }

    fn reattach<'a>(
        &'a self,
        id: ContainerId,
        owner: Option<UserSwitch>,
        run: &'a SavedRun,
        leader: Option<SavedLeader>,
    ) -> BoxFuture<'a, Box<dyn Execution>> {
        Box::pin(async move {
            let local = Path::new(&run.local);
            let channel = socket::connect(&layout::socket(local, id)).await.ok();
            let container = self.container(id, owner, local);
            Box::new(SupervisedRun::reattached(container, channel, run.supervisor, leader)) as _
        })
    }

    fn clean_up<'a>(&'a self, id: ContainerId, local: &'a Path) -> BoxFuture<'a, ()> {
        let files =
            [layout::exit_file, layout::socket, layout::oom_record].map(|file| file(local, id));
        self.executor.remove(None, files.into()).boxed()
    }

    fn stop_orphans<'a>(
        &'a self,
        local_directories: &'a [PathBuf],
        recovered: &'a BTreeSet<ContainerId>,
    ) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let files = files_of_orphans(local_directories, recovered);
            let mut stops = Vec::new();
            for (id, file) in &files {
                if file.extension().is_some_and(|extension| extension == layout::SOCKET) {
                    stops.push(self.stop_orphan(*id, file));
                }
            }
            join_all(stops).await;
            for (_, file) in files {
                let _ = fs::remove_file(file);
            }
        })
    }

    fn shut_down(&self) -> BoxFuture<'_, ()> {
        self.fork_server.close().boxed()
    }
}

/// The supervisors' files that belong to no recovered container. Every file in an `nmPrivate` that
/// has been set aside is among them.
fn files_of_orphans(
    local_directories: &[PathBuf],
    recovered: &BTreeSet<ContainerId>,
) -> Vec<(ContainerId, PathBuf)> {
    let directories = local_directories.iter().flat_map(|local| children(local));
    let private = directories.filter(|directory| name_of(directory).starts_with(layout::PRIVATE));
    let files = private.flat_map(|directory| children(&directory)).filter_map(|file| {
        let id: ContainerId = file.file_stem()?.to_str()?.parse().ok()?;
        let is_recovered = recovered.contains(&id) && file.parent()?.ends_with(layout::PRIVATE);
        (!is_recovered).then_some((id, file))
    });
    files.collect()
}
