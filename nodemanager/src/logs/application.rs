//! The part of log handling that follows one application's lifecycle.

use std::sync::Arc;

use spinnery_records::{ApplicationId, ContainerId, ExitStatus};

use super::{AppLogAggregator, LogManager, Viewers};
use crate::login::JobTokens;
use crate::store::records::SavedApplication;
use crate::tasks::TaskGroup;

/// One application's logs, which stay on the node until [`ApplicationLogs::finish`].
pub struct ApplicationLogs {
    id: ApplicationId,
    manager: Arc<LogManager>,
    /// None where logs are not aggregated.
    aggregator: Option<Arc<AppLogAggregator>>,
}

impl ApplicationLogs {
    /// Goes on with an earlier NodeManager's aggregator, if that has left one.
    pub fn open(manager: Arc<LogManager>, id: ApplicationId, record: &SavedApplication) -> Self {
        let SavedApplication { user, acls, log_aggregation_context, .. } = record;
        let aggregator = manager.resume_aggregator(id, log_aggregation_context).or_else(|| {
            let acl = acls.view.as_deref().map(Arc::from);
            manager.hold(id, Viewers { owner: user.as_str().into(), acl });
            AppLogAggregator::new(&manager, id, user, acls, log_aggregation_context)
        });
        ApplicationLogs { id, manager, aggregator }
    }

    /// Call this before the container can write any log.
    pub async fn container_starts(&self, id: ContainerId, is_am: bool, tokens: JobTokens) {
        self.manager.await_directory_removal().await;
        if let Some(aggregator) = &self.aggregator {
            aggregator.container_starts(&self.manager, id, is_am).await;
            aggregator.keep_tokens(&self.manager, tokens).await;
        }
    }

    /// The work that notes a container's end, if there is any.
    pub fn container_ended(
        &self,
        id: ContainerId,
        status: ExitStatus,
    ) -> Option<impl Future<Output = ()> + use<>> {
        let aggregator = self.aggregator.clone()?;
        Some(async move { aggregator.container_ended(id, status).await })
    }

    /// Uploads at intervals, if the application asks for that, until `tasks` are told to end.
    pub async fn roll(&self, tasks: &TaskGroup) {
        if let Some(aggregator) = &self.aggregator {
            aggregator.roll(&self.manager, tasks).await;
        }
    }

    /// Uploads the logs, or lets them expire. Every container must have ended.
    pub async fn finish(&self) {
        match self.aggregator.clone() {
            Some(aggregator) => aggregator.finish(Arc::clone(&self.manager)).await,
            None => drop(self.manager.release(self.id).await),
        }
    }
}
