//! An application's stay on this node, from its first container to the end of its logs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use spinnery_records::{ApplicationId, ContainerId, ExitStatus};
use tokio::sync::Semaphore;

use crate::executor::UserSwitch;
use crate::logs::{AppLogAggregator, Viewers};
use crate::node::Node;
use crate::services::ByService;
use crate::store::records::SavedApplication;
use crate::store::{Kind, Store};
use crate::tasks::TaskGroup;
use crate::{layout, lock};

pub struct Application {
    pub id: ApplicationId,
    /// Who submitted it.
    pub user: Arc<str>,
    /// The way to the user that it runs as, unless that is the NodeManager's.
    pub switch: Option<UserSwitch>,
    /// Turns to fetch its resources, so that a slow source holds up no other application.
    pub fetches: Semaphore,
    /// Whatever writes into its directories.
    pub tasks: TaskGroup,
    /// None where logs are not aggregated.
    logs: Option<Arc<AppLogAggregator>>,
    record: Mutex<SavedApplication>,
}

impl Application {
    /// Its files and logs are looked after from now on.
    pub fn begin(node: &Arc<Node>, id: ApplicationId, record: SavedApplication) -> Arc<Self> {
        let (user, SavedApplication { acls, log_rules, .. }) = (record.user.as_str(), &record);
        let logs = node.logs.resume_aggregator(id, log_rules).or_else(|| {
            let acl = acls.view.as_deref().map(Arc::from);
            node.logs.hold(id, Viewers { owner: user.into(), acl });
            AppLogAggregator::new(node, (id, user), acls, log_rules)
        });
        node.store.put(Kind::Application, id, &record);
        let application = Arc::new(Application {
            id,
            user: user.into(),
            switch: node.executor.switch_for(user),
            fetches: Semaphore::new(node.settings.localizer.parallel_fetches),
            tasks: TaskGroup::default(),
            logs,
            record: Mutex::new(record),
        });
        node.tasks.spawn(Arc::clone(&application).clean_up_after(Arc::clone(node)));
        application
    }

    /// Stores what a container has brought for the auxiliary services, if that is news.
    pub fn keep_service_data(&self, store: &Store, data: &ByService) {
        let mut record = lock(&self.record);
        if data.iter().any(|(name, data)| record.service_data.get(name) != Some(data)) {
            record.service_data.extend(data.clone());
            store.put(Kind::Application, self.id, &*record);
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
    async fn clean_up_after(self: Arc<Self>, node: Arc<Node>) {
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
        node.localizer.forget(&node.store, self);
        let directory = |local: &PathBuf| layout::application_directory(local, &self.user, self.id);
        let directories = node.disks.all().local.iter().map(directory).collect();
        node.discard(self.switch.clone(), directories).await;
        node.ledger().remove_application(self.id);
        tracing::info!(application = %self.id, "cleaned up");
    }
}
