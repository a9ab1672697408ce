//! An application's stay on this node, from its first container to the end of its logs.

use std::path::PathBuf;
use std::sync::Arc;

use spinnery_records::ApplicationId;
use tokio::sync::Semaphore;

use crate::executor::UserSwitch;
use crate::layout;
use crate::node::Node;
use crate::tasks::Tasks;

pub struct Application {
    pub id: ApplicationId,
    /// Who submitted it.
    pub user: Arc<str>,
    /// The way to the user that it runs as, unless that is the NodeManager's.
    pub switch: Option<UserSwitch>,
    /// Turns to fetch its resources, so that a slow source holds up no other application.
    pub fetches: Semaphore,
    /// Whatever writes into its folders.
    pub tasks: Tasks,
}

impl Application {
    pub fn new(node: &Node, id: ApplicationId, user: &Arc<str>) -> Self {
        Application {
            id,
            user: Arc::clone(user),
            switch: node.executor.switch_for(user),
            fetches: Semaphore::new(node.settings.localizer.parallel_fetches),
            tasks: Tasks::default(),
        }
    }

    /// Waits for the application's end, and then removes its files.
    pub async fn clean_up_after(self: Arc<Self>, node: Arc<Node>) {
        self.tasks.ending().await;
        self.tasks.all_finished().await;
        node.localizer.forget(&self);
        let folder = |local: &PathBuf| layout::application_folder(local, &self.user, self.id);
        let folders = node.disks.all().local.iter().map(folder).collect();
        node.discard(self.switch.clone(), folders).await;
        node.ledger().remove_application(self.id);
        node.logs.application_ended(self.id);
        tracing::info!(application = %self.id, "cleaned up");
    }
}
