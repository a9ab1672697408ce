//! An application's lifecycle on this node: it is registered with its first container, and cleaned
//! up after the ResourceManager has said that it ended.

use std::path::PathBuf;
use std::sync::Arc;

use spinnery_records::ApplicationId;

use crate::application::Application;
use crate::deletion::DeletionService;
use crate::disks::Disks;
use crate::executor::UserSwitch;
use crate::layout;
use crate::localize::Localizer;
use crate::logs::{ApplicationLogs, LogManager};
use crate::services::Services;
use crate::state::SharedState;
use crate::store::records::SavedApplication;
use crate::tasks::TaskGroup;

/// Creates applications, each with a task that cleans up after it.
pub struct ApplicationLifecycle {
    disks: Arc<Disks>,
    logs: Arc<LogManager>,
    localizer: Arc<Localizer>,
    services: Arc<Services>,
    deletion: DeletionService,
    state: SharedState,
    /// The NodeManager's tasks.
    tasks: TaskGroup,
}

impl ApplicationLifecycle {
    pub fn new(
        disks: Arc<Disks>,
        logs: Arc<LogManager>,
        localizer: Arc<Localizer>,
        services: Arc<Services>,
        deletion: DeletionService,
        state: SharedState,
        tasks: TaskGroup,
    ) -> Self {
        ApplicationLifecycle { disks, logs, localizer, services, deletion, state, tasks }
    }

    /// The caller holds the state's lock, and adds the application to it.
    pub(super) fn start(
        self: &Arc<Self>,
        id: ApplicationId,
        record: SavedApplication,
        owner: Option<UserSwitch>,
    ) -> Arc<Application> {
        let logs = ApplicationLogs::open(Arc::clone(&self.logs), id, &record);
        let application =
            Arc::new(Application::new(id, record, owner, logs, self.localizer.parallel_fetches()));
        self.tasks.spawn(Arc::clone(self).clean_up_after(Arc::clone(&application)));
        application
    }

    /// Tells the NodeManager's tasks to finish.
    pub(super) fn shut_down(&self) {
        self.tasks.end();
    }

    pub(super) fn is_shutting_down(&self) -> bool {
        self.tasks.is_ending()
    }

    /// Waits for the application's end, and then removes its files and uploads its logs.
    async fn clean_up_after(self: Arc<Self>, application: Arc<Application>) {
        let ended = async || {
            application.tasks().ending().await;
            application.tasks().all_finished().await;
        };
        let files = async {
            ended().await;
            self.remove_files(&application).await;
        };
        let logs = async {
            application.logs().roll(application.tasks()).await;
            ended().await;
            application.logs().finish().await;
        };
        tokio::join!(files, logs);
    }

    async fn remove_files(&self, application: &Application) {
        let id = application.id();
        self.services.application_ended(id);
        self.localizer.forget(application);
        let directory =
            |local: &PathBuf| layout::application_directory(local, application.user(), id);
        let directories = self.disks.all().local.iter().map(directory).collect();
        self.deletion.delete(application.owner().cloned(), directories).await;
        self.state.lock().remove_application(id);
        tracing::info!(application = %id, "cleaned up");
    }
}
