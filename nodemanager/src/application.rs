//! An application's stay on this node, from its first container to the end of its logs.

use std::path::PathBuf;
use std::sync::Arc;

use spinnery_records::{ApplicationAcls, ApplicationId, ContainerId, ExitStatus, LogRules};
use tokio::sync::Semaphore;

use crate::executor::UserSwitch;
use crate::layout;
use crate::logs::{Stay, Viewers};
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
    /// None where logs are not aggregated.
    logs: Option<Arc<Stay>>,
}

impl Application {
    pub fn new(
        node: &Node,
        id: ApplicationId,
        user: &Arc<str>,
        acls: &ApplicationAcls,
        log_rules: &LogRules,
    ) -> Self {
        node.logs.hold(
            id,
            Viewers { owner: Arc::clone(user), acl: acls.view.as_deref().map(Arc::from) },
        );
        Application {
            id,
            user: Arc::clone(user),
            switch: node.executor.switch_for(user),
            fetches: Semaphore::new(node.settings.localizer.parallel_fetches),
            tasks: Tasks::default(),
            logs: Stay::new(node, (id, user), acls, log_rules),
        }
    }

    /// Call this before the container can write any log.
    pub async fn container_starts(&self, node: &Node, id: ContainerId) {
        node.logs.await_tidying().await;
        if let Some(logs) = &self.logs {
            logs.container_starts(node, id).await;
        }
    }

    pub fn container_ended(&self, id: ContainerId, status: ExitStatus) {
        if let Some(logs) = self.logs.clone() {
            self.tasks.spawn(async move { logs.container_ended(id, status).await });
        }
    }

    /// Waits for the application's end, and then removes its files and sees to its logs.
    pub async fn clean_up_after(self: Arc<Self>, node: Arc<Node>) {
        tokio::join!(self.remove_files(&node), self.hand_over_logs(&node));
    }

    async fn hand_over_logs(&self, node: &Arc<Node>) {
        if let Some(logs) = &self.logs {
            logs.roll(node, &self.tasks).await;
        }
        self.end().await;
        match self.logs.clone() {
            Some(logs) => logs.finish(Arc::clone(node)).await,
            None => drop(node.logs.release(node, self.id).await),
        }
    }

    async fn end(&self) {
        self.tasks.ending().await;
        self.tasks.all_finished().await;
    }

    async fn remove_files(&self, node: &Arc<Node>) {
        self.end().await;
        node.services.application_ended(self.id);
        node.localizer.forget(self);
        let folder = |local: &PathBuf| layout::application_folder(local, &self.user, self.id);
        let folders = node.disks.all().local.iter().map(folder).collect();
        node.discard(self.switch.clone(), folders).await;
        node.ledger().remove_application(self.id);
        tracing::info!(application = %self.id, "cleaned up");
    }
}
