//! One container's life: localize, run, report, clean up.

mod diagnostics;
mod retry;
mod supervised;

use std::path::PathBuf;
use std::sync::Arc;

use spinnery_protocol::security::ContainerToken;
use spinnery_records::{ContainerId, ContainerStatus, ExitStatus, LaunchContext, Timestamp};

use self::diagnostics::Diagnostics;
pub use self::retry::Retry;
use self::supervised::Ending;
use crate::application::Application;
use crate::disks::Directories;
use crate::helper::Role;
use crate::launch::environment;
use crate::launch::exit_file::Outcome;
use crate::launch::supervisor::{SupervisorSpec, OomWatch, SwitchedLaunch};
use crate::launch::work_directory::WorkDirectory;
use crate::ledger::{Controls, StopReason};
use crate::localize::{Lease, Localized, localize};
use crate::logs::ContainerLogs;
use crate::node::Node;
use crate::store::WriteConfirmation;
use crate::store::records::{SavedLeader, SavedRun, SavedApplication};
use crate::tasks::blocking;
use crate::{layout, liveness, now};

/// The status of a container whose command never ran, which no command can exit with.
const LAUNCH_FAILED: ExitStatus = ExitStatus(-1);
/// Hadoop's `ExitCode.LOST`: how the container ended is unknown.
pub const LOST: ExitStatus = ExitStatus(154);

/// What an AM has asked the node to run.
pub struct Launch {
    pub token: ContainerToken,
    pub context: LaunchContext,
    pub retry: Retry,
    /// It comes from the store, without its secrets and its commands, and cannot be run.
    pub is_redacted: bool,
}

pub enum Beginning {
    /// Its command has never run, and may once the request is in the store.
    Stored(WriteConfirmation),
    /// An earlier NodeManager has handed it to a supervisor.
    Running { run: SavedRun, leader: Option<SavedLeader>, leases: Vec<Lease> },
}

pub struct ContainerTask {
    pub node: Arc<Node>,
    pub application: Arc<Application>,
    pub id: ContainerId,
    /// Whether a run that fails may be followed by another, which needs the whole launch context.
    pub may_run_again: bool,
}

/// What changes from one run of a container to the next.
struct Course {
    retry: Retry,
    orders: Controls,
    notes: Diagnostics,
    leases: Vec<Lease>,
    /// The local directory that has its work directory, once it has one.
    local: Option<PathBuf>,
}

impl Launch {
    /// What this says of its application.
    pub fn application(&self) -> SavedApplication {
        SavedApplication {
            user: self.token.grant.user.to_string(),
            acls: self.context.acls.clone(),
            log_rules: self.token.log_rules.as_deref().cloned().unwrap_or_default(),
            service_data: self.context.service_data.clone(),
        }
    }
}

impl ContainerTask {
    pub async fn run(self, launch: Launch, orders: Controls, beginning: Beginning) {
        let Launch { context, retry, is_redacted, .. } = launch;
        let node = &self.node;
        let id = self.id;
        let notes = Diagnostics::new(&node.settings.diagnostics);
        let mut course = Course { retry, orders, notes, leases: Vec::new(), local: None };
        self.application.container_starts(node, id).await;
        let exit_status = match beginning {
            Beginning::Stored(confirmation) => match confirmation.await {
                Ok(()) => self.launch(context, &mut course).await,
                Err(failure) => course.stopped(unstored(&failure)),
            },
            Beginning::Running { run, leader, leases } => {
                course.leases = leases;
                match self.take_back(run, leader, &mut course).await {
                    Some(exit_status) => exit_status,
                    None if is_redacted => {
                        course.notes.add("Launch container failed while its NodeManager was down");
                        LAUNCH_FAILED
                    }
                    None => self.launch(context, &mut course).await,
                }
            }
        };
        let Course { notes, leases, local, .. } = course;
        self.complete(exit_status, notes);
        drop(leases);

        if let Some(local) = local {
            // This task is large, and removals may have to wait.
            Arc::clone(&self.application).tasks.spawn(self.clean_up(local));
        }
    }

    async fn clean_up(self, local: PathBuf) {
        let ContainerTask { node, application, id, .. } = self;
        // Until the end is stored, only the exit file knows it.
        let is_stored = node.store.confirm_writes().await.is_ok();
        let work_directory = layout::work_directory(&local, &application.user, id);
        node.discard(application.switch.clone(), vec![work_directory]).await;
        if is_stored {
            let files = [layout::exit_file, layout::socket, layout::oom_record];
            let files = files.map(|file| file(&local, id)).into();
            node.executor.remove(None, files).await;
        }
    }

    /// Sees a run of an earlier NodeManager's to its end. None means that another is due.
    async fn take_back(
        &self,
        run: SavedRun,
        leader: Option<SavedLeader>,
        course: &mut Course,
    ) -> Option<ExitStatus> {
        let ending = self.rejoin(&run, leader, &mut course.orders).await;
        course.retry.failures = run.failures_ms.into_iter().map(Timestamp).collect();
        course.notes.resume(run.diagnostics);
        course.local = Some(run.local.into());
        match ending {
            Ending { outcome: Some(Outcome::NotStarted(_)), stop: None } => None,
            ending => self.conclude(ending, course).await,
        }
    }

    /// Fetches the container's files, and runs it as often as it asks for.
    async fn launch(&self, mut context: LaunchContext, course: &mut Course) -> ExitStatus {
        let prepared = tokio::select! {
            biased;
            Ok(stop) = &mut course.orders.stop => Err(before_launch(stop)),
            prepared = self.prepare(&mut context) => prepared,
        };
        let (mut directories, resources) = match prepared {
            Ok(prepared) => prepared,
            Err(stop) => return course.stopped(stop),
        };
        // A container that is run again finds what it left in its work directory.
        directories.local.sort_by_key(|local| Some(local) != course.local.as_ref());
        let links;
        (links, course.leases) =
            resources.into_iter().map(|it| ((it.name, it.path), it.lease)).unzip();
        let assignment = self.assignment(context, &directories, links);
        let local = &directories.local[0];
        course.local = Some(local.clone());
        loop {
            let ending = self.run_once(&assignment, local, course).await;
            if let Some(exit_status) = self.conclude(ending, course).await {
                return exit_status;
            }
        }
    }

    async fn prepare(
        &self,
        context: &mut LaunchContext,
    ) -> Result<(Directories, Vec<Localized>), StopReason> {
        environment::check(context).map_err(|reason| StopReason::new(LAUNCH_FAILED, reason))?;
        let usable =
            || self.node.disks.usable().map_err(|it| StopReason::new(ExitStatus::DISKS_FAILED, it));
        usable()?;
        self.node.leftovers.await_gone(self.application.id).await;
        let resources = std::mem::take(&mut context.resources);
        let localized = localize(&self.node, &self.application, resources).await;
        let localized = localized.map_err(|reason| StopReason::new(ExitStatus::UNSET, reason))?;
        let served = self.node.services.ready_for(&context.service_data).await;
        served.map_err(|reason| StopReason::new(LAUNCH_FAILED, reason))?;
        self.node.liveness.await_membership().await;
        self.await_room().await;
        Ok((usable()?, localized))
    }

    /// The ResourceManager grants a killed container's room again at once, while its processes
    /// may be alive, and before this node has even been told to end them.
    async fn await_room(&self) {
        let node = &self.node;
        let deadline = tokio::time::Instant::now() + node.settings.launch.kill_timeout;
        let mut is_late = false;
        loop {
            let an_end = node.room_freed.notified();
            if node.ledger().take_room(self.id, is_late) {
                return;
            }
            node.news.notify_one();
            is_late = tokio::time::timeout_at(deadline, an_end).await.is_err();
        }
    }

    fn assignment(
        &self,
        context: LaunchContext,
        directories: &Directories,
        links: Vec<(String, PathBuf)>,
    ) -> SupervisorSpec {
        let node = &self.node;
        let id = self.id;
        let user = &*self.application.user;
        let settings = &node.settings.launch;
        let switch = self.application.switch.clone().map(|switch| {
            let job = (user, id.application());
            let cgroups = node.cgroups.as_ref().map(|it| it.directories(id)).unwrap_or_default();
            let arguments =
                node.executor.helper_arguments(&switch, job, directories, &cgroups, Role::Start);
            SwitchedLaunch { user: switch, arguments }
        });
        let scratch =
            |local: &PathBuf| layout::application_directory(local, user, id.application());
        let work_directory = WorkDirectory {
            path: layout::work_directory(&directories.local[0], user, id),
            scratch_directories: directories.local[1..].iter().map(scratch).collect(),
            log_directories: directories
                .logs
                .iter()
                .map(|logs| layout::container_logs(logs, id))
                .collect(),
            log_directory_mode: switch.is_none().then_some(settings.log_directory_mode),
            links,
            script: node.environment.script(
                (id, user),
                &context,
                directories,
                &node.services.metadata(),
            ),
            credentials: context.credentials,
            logs_debug_info: settings.logs_debug_info,
        };
        let memory_group = node.cgroups.as_ref().and_then(|cgroups| cgroups.group_to_listen_to(id));
        let record = layout::oom_record(&directories.local[0], id);
        SupervisorSpec {
            work_directory,
            switch,
            grace: settings.grace,
            niceness: settings.niceness,
            lease: node.liveness.lease(),
            hidden_directories: node.executor.hiding().directories().to_vec(),
            oom_watch: memory_group.map(|group| OomWatch { group, record }),
        }
    }

    /// The container's status after a run, or none when it is time for the next.
    async fn conclude(&self, ending: Ending, course: &mut Course) -> Option<ExitStatus> {
        let exit_code = match (ending.outcome, ending.stop) {
            (outcome, Some(stop)) => {
                let exit_status = course.stopped(stop);
                if let Some(Outcome::Exited(exit_code @ 1..)) = outcome {
                    course.notes.add_kill(exit_code);
                }
                return Some(exit_status);
            }
            (Some(Outcome::NotStarted(reason)), None) => {
                course.notes.add(format_args!("Launch container failed: {reason}"));
                return Some(LAUNCH_FAILED);
            }
            (Some(Outcome::LeaseExpired(exit_code)), None) => {
                let stop = liveness::node_lost("its NodeManager was down, frozen or cut off");
                let exit_status = course.stopped(stop);
                course.notes.add_kill(exit_code);
                return Some(exit_status);
            }
            (None, None) => {
                course.notes.add(
                    "Container lost: it ended while its NodeManager was down and left no exit \
                     code, as when the machine restarts",
                );
                return Some(LOST);
            }
            (Some(Outcome::Exited(exit_code)), None) => exit_code,
        };
        self.explain(exit_code, &mut course.notes).await;
        if !course.retry.follows(exit_code, now()) {
            return Some(ExitStatus(exit_code));
        }
        let pause = course.retry.pause.max(self.node.settings.launch.min_retry_pause);
        if let Ok(Ok(stop)) = tokio::time::timeout(pause, &mut course.orders.stop).await {
            return Some(course.stopped(stop));
        }
        tracing::info!(container = %self.id, exit_code, "running again");
        None
    }

    async fn explain(&self, exit_code: i32, notes: &mut Diagnostics) {
        if diagnostics::is_kill(exit_code) {
            notes.add_kill(exit_code);
            notes.add("Killed by external signal");
        } else if exit_code != 0 {
            let node = Arc::clone(&self.node);
            let id = self.id;
            let error_output = blocking(move || {
                let logs = ContainerLogs::find(&node.disks.all().logs, id);
                diagnostics::error_output(&logs, &node.settings.diagnostics)
            });
            let error_output = error_output.await;
            notes.add_failure(id, exit_code, &error_output);
            if let Some(note) = self.node.executor.hiding().explain(&error_output) {
                notes.add(note);
            }
        }
    }

    fn complete(&self, exit_status: ExitStatus, notes: Diagnostics) {
        let status = ContainerStatus::complete(self.id, exit_status, notes.into_text());
        if matches!(exit_status, ExitStatus::UNSET | LAUNCH_FAILED) {
            tracing::warn!(container = %self.id, cause = ?status.diagnostics, "could not start");
        } else {
            tracing::info!(container = %self.id, %exit_status, "ended");
        }
        self.application.container_ended(self.id, exit_status);
        self.node.services.container_ended(self.id);
        self.node.ledger().complete(status, now());
        self.node.news.notify_one();
        self.node.room_freed.notify_waiters();
    }
}

impl Course {
    fn stopped(&mut self, stop: StopReason) -> ExitStatus {
        self.notes.add(stop.reason);
        stop.exit_status
    }
}

/// The application is not to blame, and AMs read this status so.
fn unstored(failure: &str) -> StopReason {
    StopReason::new(ExitStatus::DISKS_FAILED, format!("Container not launched, as {failure}"))
}

fn before_launch(stop: StopReason) -> StopReason {
    StopReason { reason: format!("{}\nContainer is killed before being launched.", stop.reason), ..stop }
}
