//! A container's lifecycle, which is one tokio task: localize, wait for admission, run as often as
//! the retry policy allows, record the end, and clean up.
//!
//! This file has that sequence, and decides the exit status. `launch_setup` does the steps before
//! a launch, `runner` admission and each run, `limits` the cgroups of a run, and `diagnostics` the
//! text about the end.

mod diagnostics;
mod launch_setup;
mod limits;
mod runner;

use std::path::PathBuf;
use std::sync::Arc;

use spinnery_records::{ContainerId, ContainerStatus, ExitStatus, LaunchContext, Timestamp};

use self::diagnostics::Diagnostics;
pub use self::diagnostics::ExitCodeExplainer;
pub use self::launch_setup::LaunchSetup;
pub use self::limits::ContainerLimits;
use self::runner::RunEnd;
pub use self::runner::Runner;
use crate::application::Application;
use crate::deletion::DeletionService;
use crate::localize::Lease;
use crate::runtime::Outcome;
use crate::services::Services;
use crate::start_request::{KeyStore, RetryPolicy, StartRequest};
use crate::state::{RequestReceivers, SharedState, StopReason};
use crate::store::records::{SavedLeader, SavedRun};
use crate::store::{Store, WriteConfirmation};
use crate::{layout, liveness, now};

/// The status of a container whose command never ran, which no command can exit with.
const LAUNCH_FAILED: ExitStatus = ExitStatus(-1);
/// Hadoop's `ExitCode.LOST`: how the container ended is unknown.
pub const LOST: ExitStatus = ExitStatus(154);

/// Where in its lifecycle a container's task begins.
pub enum EntryPoint {
    /// Its command has never run, and may once the request is confirmed to be in the store.
    Launch(WriteConfirmation),
    /// An earlier NodeManager has begun this run.
    Reattach { run: SavedRun, leader: Option<SavedLeader> },
}

/// Spawns containers' tasks, and holds the parts that those use.
pub struct ContainerLifecycle {
    setup: LaunchSetup,
    runner: Runner,
    explainer: ExitCodeExplainer,
    services: Arc<Services>,
    deletion: DeletionService,
    state: SharedState,
    store: Store,
}

/// The private state of one container's task.
struct ContainerTask {
    id: ContainerId,
    application: Arc<Application>,
    requests: RequestReceivers,
    retry: RetryPolicy,
    /// Empty once the container has been described to the runtime.
    key_stores: Vec<KeyStore>,
    diagnostics: Diagnostics,
    /// They keep its resources in the cache.
    leases: Vec<Lease>,
    /// The local directory that has its work directory, once it has one.
    local: Option<PathBuf>,
}

impl ContainerLifecycle {
    pub fn new(
        setup: LaunchSetup,
        runner: Runner,
        explainer: ExitCodeExplainer,
        services: Arc<Services>,
        deletion: DeletionService,
        state: SharedState,
        store: Store,
    ) -> Self {
        ContainerLifecycle { setup, runner, explainer, services, deletion, state, store }
    }

    /// Spawns the task of a container that is in the state. The caller may hold the state's lock.
    pub fn spawn(
        self: &Arc<Self>,
        application: &Arc<Application>,
        request: StartRequest,
        requests: RequestReceivers,
        entry: EntryPoint,
    ) {
        let StartRequest { token, context, retry, job_tokens, key_stores, is_redacted } = request;
        application.update_tokens(&job_tokens);
        let is_am = token.grant.is_am;
        let leases = match entry {
            EntryPoint::Launch(_) => Vec::new(),
            EntryPoint::Reattach { .. } => self.setup.lease_present(application, &context),
        };
        let mut task = ContainerTask {
            id: token.grant.id,
            application: Arc::clone(application),
            requests,
            retry,
            key_stores,
            diagnostics: self.explainer.empty_diagnostics(),
            leases,
            local: None,
        };
        let lifecycle = Arc::clone(self);
        application.tasks().spawn(async move {
            task.application.logs().container_starts(task.id, is_am, job_tokens).await;
            let exit_status = match entry {
                EntryPoint::Launch(confirmation) => match confirmation.await {
                    Ok(()) => lifecycle.launch(&mut task, context).await,
                    Err(failure) => task.stopped(store_failed(&failure)),
                },
                EntryPoint::Reattach { run, leader } => {
                    match lifecycle.reattach(&mut task, run, leader).await {
                        Some(exit_status) => exit_status,
                        None if is_redacted => {
                            task.diagnostics
                                .add("Launch container failed while its NodeManager was down");
                            LAUNCH_FAILED
                        }
                        None => lifecycle.launch(&mut task, context).await,
                    }
                }
            };
            lifecycle.complete(task, exit_status);
        });
    }

    /// Sees a run of an earlier NodeManager's to its end. None means that another run is due.
    async fn reattach(
        &self,
        task: &mut ContainerTask,
        run: SavedRun,
        leader: Option<SavedLeader>,
    ) -> Option<ExitStatus> {
        let end = self.runner.reattach(task, &run, leader).await;
        task.retry.failures = run.failures_ms.into_iter().map(Timestamp).collect();
        task.diagnostics.resume(run.diagnostics);
        task.local = Some(run.local.into());
        match end {
            RunEnd { outcome: Some(Outcome::NotStarted(_)), stop: None } => None,
            end => self.status_after(task, end).await,
        }
    }

    /// Fetches the container's files, and runs it as often as its retry policy allows.
    async fn launch(&self, task: &mut ContainerTask, mut context: LaunchContext) -> ExitStatus {
        let prepare = async {
            self.runner.check(&context)?;
            let resources = self.setup.localize(&task.application, &mut context).await?;
            self.runner.await_membership().await;
            // A recovered container that is run again holds its resources already.
            if task.local.is_none() {
                self.runner.await_admission(task.id).await?;
            }
            Ok((self.setup.usable_directories()?, resources))
        };
        let prepared = tokio::select! {
            biased;
            Ok(stop) = &mut task.requests.stop => Err(before_launch(stop)),
            prepared = prepare => prepared,
        };
        let (mut directories, resources) = match prepared {
            Ok(prepared) => prepared,
            Err(stop) => return task.stopped(stop),
        };
        // A container that is run again finds what it left in its work directory.
        directories.local.sort_by_key(|local| Some(local) != task.local.as_ref());
        let (links, leases) = resources
            .into_iter()
            .map(|resource| ((resource.name, resource.path), resource.lease))
            .unzip();
        task.leases = leases;
        let key_stores = std::mem::take(&mut task.key_stores);
        let spec =
            self.setup.spec(task.id, &task.application, context, key_stores, directories, links);
        task.local = Some(spec.local_directory().to_owned());
        loop {
            let end = self.runner.run(task, &spec).await;
            if let Some(exit_status) = self.status_after(task, end).await {
                return exit_status;
            }
        }
    }

    /// The container's exit status after a run, or none when it is time for the next run.
    async fn status_after(&self, task: &mut ContainerTask, end: RunEnd) -> Option<ExitStatus> {
        let exit_code = match (end.outcome, end.stop) {
            (outcome, Some(stop)) => {
                let exit_status = task.stopped(stop);
                if let Some(Outcome::Exited(exit_code @ 1..)) = outcome {
                    task.diagnostics.add_kill(exit_code);
                }
                return Some(exit_status);
            }
            (Some(Outcome::NotStarted(reason)), None) => {
                task.diagnostics.add(format_args!("Launch container failed: {reason}"));
                return Some(LAUNCH_FAILED);
            }
            (Some(Outcome::LeaseExpired(exit_code)), None) => {
                let stop = liveness::node_lost("its NodeManager was down, frozen or cut off");
                let exit_status = task.stopped(stop);
                task.diagnostics.add_kill(exit_code);
                return Some(exit_status);
            }
            (None, None) => {
                task.diagnostics.add(
                    "Container lost: it ended while its NodeManager was down and left no exit \
                     code, as when the machine restarts",
                );
                return Some(LOST);
            }
            (Some(Outcome::Exited(exit_code)), None) => exit_code,
        };
        self.explainer.explain(task.id, exit_code, &mut task.diagnostics).await;
        if !task.retry.should_retry(exit_code, now()) {
            return Some(ExitStatus(exit_code));
        }
        if let Some(stop) = self.runner.await_retry(task).await {
            return Some(task.stopped(stop));
        }
        tracing::info!(container = %task.id, exit_code, "running again");
        None
    }

    /// Records the end, and then has the container's files removed.
    fn complete(self: Arc<Self>, task: ContainerTask, exit_status: ExitStatus) {
        let ContainerTask { id, application, diagnostics, local, .. } = task;
        let status = ContainerStatus::complete(id, exit_status, diagnostics.into_text());
        if matches!(exit_status, ExitStatus::UNSET | LAUNCH_FAILED) {
            tracing::warn!(container = %id, cause = ?status.diagnostics, "could not start");
        } else {
            tracing::info!(container = %id, %exit_status, "ended");
        }
        application.container_ended(id, exit_status);
        self.services.container_ended(id);
        self.state.lock().complete(status, now());
        if let Some(local) = local {
            // Removals may have to wait, and a task of their own is far smaller than the
            // container's.
            application.tasks().spawn(self.clean_up(id, Arc::clone(&application), local));
        }
    }

    async fn clean_up(
        self: Arc<Self>,
        id: ContainerId,
        application: Arc<Application>,
        local: PathBuf,
    ) {
        // Until the end is stored, only the runtime's files record it.
        let is_stored = self.store.confirm_writes().await.is_ok();
        let work_directory = layout::work_directory(&local, application.user(), id);
        self.deletion.delete(application.owner().cloned(), vec![work_directory]).await;
        if is_stored {
            self.runner.clean_up(id, &local).await;
        }
    }
}

impl ContainerTask {
    /// Adds the reason to the diagnostics, and returns its exit status.
    fn stopped(&mut self, stop: StopReason) -> ExitStatus {
        self.diagnostics.add(stop.reason);
        stop.exit_status
    }
}

/// The reason for a container that cannot be recorded. ApplicationMasters do not count its status
/// against the application.
fn store_failed(failure: &str) -> StopReason {
    StopReason::new(ExitStatus::DISKS_FAILED, format!("Container not launched, as {failure}"))
}

fn before_launch(stop: StopReason) -> StopReason {
    StopReason {
        reason: format!("{}\nContainer is killed before being launched.", stop.reason),
        ..stop
    }
}
