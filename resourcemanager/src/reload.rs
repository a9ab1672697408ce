//! Reads the configuration again while the daemon runs.

use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::queues::SchedulerKind;
use spinnery_conf::{ResourceManagerSettings, Site};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::{error, info};

use crate::Cluster;
use crate::core::{AdminOrder, Input, Refusal};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Gives the site's files as they are at that moment.
pub type Source = dyn Fn() -> Site + Send + Sync;

pub async fn load(source: &Arc<Source>) -> Result<ResourceManagerSettings, Refusal> {
    let source = Arc::clone(source);
    let loaded = spawn_blocking(move || ResourceManagerSettings::load(&source())).await;
    loaded
        .map_err(|_| Refusal::Stopping)?
        .accept()
        .map_err(|refused| Refusal::Rejected(refused.to_string()))
}

impl Cluster {
    pub async fn reload(&self) -> Result<ResourceManagerSettings, Refusal> {
        load(&self.source).await
    }

    /// Applies all of the queue files, or on any error nothing.
    pub async fn refresh_queues(&self) -> Result<(), Refusal> {
        let _turn = self.refreshing.lock().await;
        let refreshed = async {
            let settings = self.reload().await?;
            if settings.resource_types != self.types {
                return Err(Refusal::Rejected(
                    "the resource types can change only with a restart".into(),
                ));
            }
            // Without its file the Fair Scheduler has no limits and no access lists.
            let is_fair = settings.plan.kind == SchedulerKind::Fair;
            if let Some(file) =
                settings.plan.watched_file.as_ref().filter(|file| is_fair && !file.exists())
            {
                return Err(Refusal::Rejected(format!("there is no allocation file {file:?}")));
            }
            let order = AdminOrder::RefreshQueues(Box::new(Arc::unwrap_or_clone(settings.plan)));
            self.core.ask(|reply| Input::Administer(order, reply)).await
        };
        (refreshed.await)
            .inspect(|()| info!("refreshed the queues"))
            .inspect_err(|refusal| error!("the queues stay as they were: {refusal}"))
    }

    /// Refreshes when the watched queue file has changed and then stood still for a moment, so
    /// that a file which is half written is not read.
    pub async fn watch_queue_file(&self) {
        let Some(file) = &self.settings.plan.watched_file else { return };
        let stamp = async || {
            let metadata = tokio::fs::metadata(file).await.ok()?;
            Some((metadata.modified().ok()?, metadata.len()))
        };
        let mut applied = stamp().await;
        let mut seen = applied;
        loop {
            sleep(WATCH_INTERVAL).await;
            let earlier = std::mem::replace(&mut seen, stamp().await);
            if seen.is_some() && seen == earlier && seen != applied {
                applied = seen;
                let _ = self.refresh_queues().await;
            }
        }
    }
}
