//! One container's life: localize, run, report, clean up.

mod diagnostics;
mod retry;
mod supervised;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use spinnery_records::{ContainerId, ContainerStatus, ExitStatus, LaunchContext};

use self::diagnostics::Diagnostics;
pub use self::retry::Retry;
use crate::application::Application;
use crate::disks::Folders;
use crate::helper::Role;
use crate::launch::environment;
use crate::launch::exit_file::Outcome;
use crate::launch::supervisor::{Assignment, SwitchedLaunch};
use crate::launch::work_folder::WorkFolder;
use crate::ledger::{Orders, Stop};
use crate::localize::{Localized, localize};
use crate::logs::ContainerLogs;
use crate::node::Node;
use crate::tasks::blocking;
use crate::{layout, now};

/// The status of a container whose command never ran, which no command can exit with.
const LAUNCH_FAILED: ExitStatus = ExitStatus(-1);

pub struct Life {
    pub node: Arc<Node>,
    pub application: Arc<Application>,
    pub id: ContainerId,
}

impl Life {
    pub async fn run(self, mut context: LaunchContext, retry: Retry, mut orders: Orders) {
        let mut notes = Diagnostics::new(&self.node.settings.diagnostics);
        self.application.container_starts(&self.node, self.id).await;
        let prepared = tokio::select! {
            biased;
            Ok(stop) = &mut orders.stop => Err(before_launch(stop)),
            prepared = self.prepare(&mut context) => prepared,
        };
        let (folders, resources) = match prepared {
            Ok(prepared) => prepared,
            Err(Stop { exit_status, reason }) => {
                notes.add(reason);
                return self.complete(exit_status, notes);
            }
        };
        let (links, leases): (_, Vec<_>) =
            resources.into_iter().map(|it| ((it.name, it.path), it.lease)).unzip();
        let assignment = self.assignment(context, &folders, links);
        let exit_status = self.run_with_retries(&assignment, retry, orders, &mut notes).await;
        self.complete(exit_status, notes);
        drop(leases);

        let Assignment { work_folder, exit_file, .. } = assignment;
        self.node.discard(self.application.switch.clone(), vec![work_folder.path]).await;
        self.node.executor.remove(None, vec![exit_file]).await;
    }

    async fn prepare(
        &self,
        context: &mut LaunchContext,
    ) -> Result<(Folders, Vec<Localized>), Stop> {
        environment::check(context).map_err(|reason| Stop::new(LAUNCH_FAILED, reason))?;
        let usable =
            || self.node.disks.usable().map_err(|it| Stop::new(ExitStatus::DISKS_FAILED, it));
        usable()?;
        let resources = std::mem::take(&mut context.resources);
        let localized = localize(&self.node, &self.application, resources).await;
        let localized = localized.map_err(|reason| Stop::new(ExitStatus::UNSET, reason))?;
        let served = self.node.services.ready_for(&context.service_data).await;
        served.map_err(|reason| Stop::new(LAUNCH_FAILED, reason))?;
        self.await_room().await;
        Ok((usable()?, localized))
    }

    /// The ResourceManager grants a killed container's room again at once, while its processes
    /// may be alive, and before this node has even been told to end them.
    async fn await_room(&self) {
        let node = &self.node;
        let deadline = tokio::time::Instant::now() + node.settings.launch.kill_patience;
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
        folders: &Folders,
        links: Vec<(String, PathBuf)>,
    ) -> Assignment {
        let (node, id, user) = (&self.node, self.id, &*self.application.user);
        let settings = &node.settings.launch;
        let switch = self.application.switch.clone().map(|switch| {
            let job = (user, id.application());
            let cgroups = node.cgroups.as_ref().map(|it| it.folders(id)).unwrap_or_default();
            let arguments =
                node.executor.helper_arguments(&switch, job, folders, &cgroups, Role::Start);
            SwitchedLaunch { user: switch, arguments }
        });
        let scratch = |local: &PathBuf| layout::application_folder(local, user, id.application());
        let work_folder = WorkFolder {
            path: layout::work_folder(&folders.local[0], user, id),
            scratch_folders: folders.local[1..].iter().map(scratch).collect(),
            log_folders: folders.logs.iter().map(|logs| layout::container_logs(logs, id)).collect(),
            log_folder_mode: switch.is_none().then_some(settings.log_folder_mode),
            links,
            script: node.environment.script(
                (id, user),
                &context,
                folders,
                &node.services.metadata(),
            ),
            credentials: context.credentials,
            logs_debug_info: settings.logs_debug_info,
        };
        Assignment {
            work_folder,
            switch,
            exit_file: layout::exit_file(&folders.local[0], id),
            grace: settings.grace,
            niceness: settings.niceness,
        }
    }

    async fn run_with_retries(
        &self,
        assignment: &Assignment,
        mut retry: Retry,
        mut orders: Orders,
        notes: &mut Diagnostics,
    ) -> ExitStatus {
        loop {
            let (outcome, stop) = self.run_once(assignment, &mut orders).await;
            let exit_code = match (outcome, stop) {
                (outcome, Some(Stop { exit_status, reason })) => {
                    notes.add(reason);
                    if let Outcome::Exited(exit_code @ 1..) = outcome {
                        notes.add_kill(exit_code);
                    }
                    return exit_status;
                }
                (Outcome::NotStarted(reason), None) => {
                    notes.add(format_args!("Launch container failed: {reason}"));
                    return LAUNCH_FAILED;
                }
                (Outcome::Exited(exit_code), None) => exit_code,
            };
            self.explain(exit_code, notes).await;
            if !retry.follows(exit_code, Instant::now()) {
                return ExitStatus(exit_code);
            }
            let pause = retry.pause.max(self.node.settings.launch.min_retry_pause);
            if let Ok(Ok(stop)) = tokio::time::timeout(pause, &mut orders.stop).await {
                notes.add(stop.reason);
                return stop.exit_status;
            }
            tracing::info!(container = %self.id, exit_code, "running again");
        }
    }

    async fn explain(&self, exit_code: i32, notes: &mut Diagnostics) {
        if diagnostics::is_kill(exit_code) {
            notes.add_kill(exit_code);
            notes.add("Killed by external signal");
        } else if exit_code != 0 {
            let (node, id) = (Arc::clone(&self.node), self.id);
            let last_words = blocking(move || {
                let logs = ContainerLogs::find(&node.disks.all().logs, id);
                diagnostics::last_words(&logs, &node.settings.diagnostics)
            });
            notes.add_failure(id, exit_code, &last_words.await);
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

fn before_launch(stop: Stop) -> Stop {
    Stop { reason: format!("{}\nContainer is killed before being launched.", stop.reason), ..stop }
}
