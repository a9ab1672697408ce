//! Admits a container and runs its command once, through the resource handlers and the runtime.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use spinnery_conf::node::LaunchSettings;
use spinnery_records::{ContainerClass, ContainerId, ExitStatus, LaunchContext, Timestamp};
use tokio::time::{timeout, timeout_at};

use super::limits::{ContainerLimits, RunPlacement};
use super::{ContainerTask, LAUNCH_FAILED, store_failed};
use crate::liveness::Liveness;
use crate::runtime::{ContainerSpec, Event, Execution, Exit, Outcome, Runtime, Update};
use crate::state::{Admission, Processes, SharedState, StopReason};
use crate::store::records::{SavedLeader, SavedRun};
use crate::store::{Kind, Store};
use crate::{admission, now};

/// How long admission waits for the heartbeat that would bring unknown kills. Containers must start
/// during an outage of the ResourceManager too.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(1);
/// How many stopping containers a diagnostic names.
const MAX_NAMED: usize = 5;

/// How one run ended.
pub(super) struct RunEnd {
    /// None if the run left no record, or was never started because of `stop`.
    pub outcome: Option<Outcome>,
    /// The reason to stop it, if there was one.
    pub stop: Option<StopReason>,
}

/// Runs containers' commands, and keeps the state and the store in step with each run.
pub struct Runner {
    admission_timeout: Duration,
    min_retry_pause: Duration,
    runtime: Arc<dyn Runtime>,
    limits: ContainerLimits,
    liveness: Arc<Liveness>,
    state: SharedState,
    store: Store,
}

impl Runner {
    pub fn new(
        settings: &LaunchSettings,
        runtime: Arc<dyn Runtime>,
        limits: ContainerLimits,
        liveness: Arc<Liveness>,
        state: SharedState,
        store: Store,
    ) -> Self {
        Runner {
            admission_timeout: admission::timeout(settings),
            min_retry_pause: settings.min_retry_pause,
            runtime,
            limits,
            liveness,
            state,
            store,
        }
    }

    /// Fails for a container that the runtime cannot run as it asks.
    pub(super) fn check(&self, context: &LaunchContext) -> Result<(), StopReason> {
        self.runtime.check(context).map_err(|reason| StopReason::new(LAUNCH_FAILED, reason))
    }

    /// See [`Liveness::await_membership`].
    pub(super) async fn await_membership(&self) {
        self.liveness.await_membership().await;
    }

    /// Waits until `admission` or `lower_tier` lets the container launch.
    ///
    /// If the containers that it waits for do not end, as when a process hangs in the kernel, and
    /// they hold more than vcores, it fails with a status that does not count against its
    /// application. For a container that is being stopped this may never return, so the caller must
    /// also wait for the stop.
    pub(super) async fn await_admission(&self, id: ContainerId) -> Result<(), StopReason> {
        while self.await_answer(id).await? == Admission::TierChanged {}
        Ok(())
    }

    async fn await_answer(&self, id: ContainerId) -> Result<Admission, StopReason> {
        let mut admitted = self.state.lock().request_admission(id);
        let mut answer = timeout(HEARTBEAT_TIMEOUT, &mut admitted).await;
        if answer.is_err() {
            self.state.lock().admit_without_heartbeat(id);
            let class = self.state.with_container(id, |container| container.grant().class);
            // An opportunistic container stays in the queue until there is room.
            answer = match class.is_some_and(ContainerClass::is_guaranteed) {
                true => timeout(self.admission_timeout, &mut admitted).await,
                false => Ok((&mut admitted).await),
            };
        }
        match answer {
            Ok(Ok(admission)) => Ok(admission),
            Ok(Err(_)) => std::future::pending().await,
            Err(_) => {
                let awaited = self.state.lock().admission_timed_out(id);
                admitted.try_recv().map_err(|_| self.aborted(id, &awaited))
            }
        }
    }

    fn aborted(&self, id: ContainerId, awaited: &[ContainerId]) -> StopReason {
        let holders: Vec<_> = awaited.iter().take(MAX_NAMED).map(|id| id.to_string()).collect();
        let reason = format!(
            "Container not launched, as its resources are still held after {} by containers that \
             are being stopped: {}. See yarn.nodemanager.process-kill-wait.ms.",
            humantime::format_duration(self.admission_timeout),
            holders.join(", ")
        );
        tracing::warn!(container = %id, "{reason}");
        StopReason::new(ExitStatus::ABORTED, reason)
    }

    /// Runs the command, until all its processes are gone and its resources are released.
    pub(super) async fn run(&self, task: &mut ContainerTask, spec: &ContainerSpec) -> RunEnd {
        let (exit, stop) = match self.execute(task, spec).await {
            Ok(ended) => ended,
            Err(error) => {
                (Exit { outcome: Some(Outcome::NotStarted(error.to_string())), pid: None }, None)
            }
        };
        self.release_resources(task, exit, stop).await
    }

    /// Sees a run of an earlier NodeManager's to its end, which may be long past.
    pub(super) async fn reattach(
        &self,
        task: &mut ContainerTask,
        run: &SavedRun,
        leader: Option<SavedLeader>,
    ) -> RunEnd {
        let owner = task.application.owner().cloned();
        let mut execution = self.runtime.reattach(task.id, owner, run, leader).await;
        let age = now().since(Timestamp(run.started_ms));
        let since = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
        let stop = self.watch(task, &mut *execution, since, RunPlacement::default()).await;
        let stop = stop.or_else(|| task.requests.stop.try_recv().ok());
        self.release_resources(task, execution.finish().await, stop).await
    }

    /// Waits between a failed run and the next. Returns the reason, if a stop comes meanwhile.
    pub(super) async fn await_retry(&self, task: &mut ContainerTask) -> Option<StopReason> {
        let pause = task.retry.pause.max(self.min_retry_pause);
        timeout(pause, &mut task.requests.stop).await.ok()?.ok()
    }

    /// See [`Runtime::clean_up`].
    pub(super) async fn clean_up(&self, id: ContainerId, local: &Path) {
        self.runtime.clean_up(id, local).await;
    }

    async fn execute(
        &self,
        task: &mut ContainerTask,
        spec: &ContainerSpec,
    ) -> io::Result<(Exit, Option<StopReason>)> {
        let (isolation, placement) = self.limits.prepare(task.id).await?;
        let mut execution = self.runtime.prepare(spec, isolation, self.liveness.lease()).await?;
        // The record is written between the two steps of a launch, so that a crash at any point
        // neither loses the container nor runs it twice.
        let run = SavedRun {
            local: spec.local_directory().display().to_string(),
            supervisor: execution.supervisor(),
            started_ms: now().0,
            failures_ms: task.retry.failures.iter().map(|time| time.0).collect(),
            diagnostics: task.diagnostics.text().to_owned(),
        };
        self.store.put(Kind::Run, task.id, &run);
        if let Err(failure) = self.store.confirm_writes().await {
            execution.finish().await;
            return Ok((Exit::default(), Some(store_failed(&failure))));
        }
        execution.start().await;
        let stop = self.watch(task, &mut *execution, Instant::now(), placement).await;
        Ok((execution.finish().await, stop))
    }

    /// Passes stops, signals, renewals and new grants on until the run ends. Returns the reason, if
    /// it was stopped.
    async fn watch(
        &self,
        task: &mut ContainerTask,
        execution: &mut dyn Execution,
        since: Instant,
        mut placement: RunPlacement,
    ) -> Option<StopReason> {
        let id = task.id;
        let supervisor = execution.supervisor();
        let may_run_again = !task.retry.is_never();
        let requests = &mut task.requests;
        let mut renewals = self.liveness.renewals();
        let mut has_started = false;
        let mut stop = None;
        loop {
            let retry_at = placement.retry_at;
            let grant_changed = async {
                let updated = requests.updated.notified();
                match retry_at {
                    Some(time) => timeout_at(time, updated).await.unwrap_or(()),
                    None => updated.await,
                }
            };
            let update = tokio::select! {
                event = execution.next_event() => match event {
                    Event::Started { leader } => {
                        has_started = true;
                        self.note_start(id, Processes { supervisor, leader, since }, may_run_again);
                        continue;
                    }
                    Event::Ended => break,
                },
                Ok(reason) = &mut requests.stop, if !requests.stop.is_terminated() => {
                    let update = if reason.is_eviction { Update::Kill } else { Update::Stop };
                    stop = Some(reason);
                    self.limits.before_stop(id).await;
                    update
                }
                Ok(()) = renewals.changed(), if has_started => {
                    Update::RenewLease(self.liveness.lease())
                }
                () = grant_changed, if has_started => {
                    self.limits.update(id, execution, &mut placement).await;
                    continue;
                }
                Some(signal) = requests.signals.recv() => Update::Signal(signal),
            };
            execution.update(update).await;
        }
        self.state.lock().set_processes(id, None);
        stop
    }

    fn note_start(&self, id: ContainerId, processes: Processes, may_run_again: bool) {
        if let Some(record) = SavedLeader::of(processes.leader) {
            self.store.put(Kind::Leader, id, &record);
        }
        // Another run would need the whole launch context, secrets included.
        if !may_run_again {
            self.store.redact_launch(id);
        }
        self.state.lock().set_processes(id, Some(processes));
    }

    /// Has the handlers clean up, after asking whether the kernel ended the run for lack of memory.
    async fn release_resources(
        &self,
        task: &ContainerTask,
        exit: Exit,
        stop: Option<StopReason>,
    ) -> RunEnd {
        let by_kernel =
            self.limits.release(task.id, task.application.owner().cloned(), &exit).await;
        RunEnd { outcome: exit.outcome, stop: stop.or(by_kernel) }
    }
}
