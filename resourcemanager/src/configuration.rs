//! The one configuration that is in force, and the refreshes that replace it.
//!
//! A refresh reads the whole directory, builds the next settings from it, has the core accept its
//! part, and only then swaps them in. So a refresh that fails changes nothing, and whoever reads
//! [`Configuration::current`] never sees half of a change.

use std::path::PathBuf;
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use spinnery_conf::keys::{PendingKey, Refresh};
use spinnery_conf::{Problem, ResourceManagerSettings, Site};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::{error, info, warn};

use crate::Cluster;
use crate::core::{AdminCommand, Input, Refusal};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// Gives the site's files as they are at that moment.
type Source = dyn Fn() -> Site + Send + Sync;

pub struct Configuration {
    source: Arc<Source>,
    current: RwLock<Arc<ResourceManagerSettings>>,
    /// Held from reading the files until they apply, so that the last read wins.
    refreshing: Mutex<()>,
    term: Arc<Mutex<()>>,
}

/// While it is held, only refreshes change the configuration, so that the core hears of each
/// change.
pub type TermClaim = OwnedMutexGuard<()>;

/// What an administrator should know about a refresh that has succeeded.
#[derive(Default)]
pub struct RefreshReport {
    pub warnings: Vec<Problem>,
    pub pending: Vec<PendingKey>,
}

impl Configuration {
    pub fn new(
        settings: ResourceManagerSettings,
        source: impl Fn() -> Site + Send + Sync + 'static,
    ) -> Self {
        Configuration {
            source: Arc::new(source),
            current: RwLock::new(settings.into()),
            refreshing: Mutex::default(),
            term: Arc::default(),
        }
    }

    pub fn current(&self) -> Arc<ResourceManagerSettings> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn swap_in(&self, settings: ResourceManagerSettings) {
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = settings.into();
    }

    /// Reads everything again, unless a term is under way. No refresh reaches a standby, which may
    /// wait for months.
    pub async fn reload_if_standby(&self) {
        let _refreshing = self.refreshing.lock().await;
        if let Ok(_no_term) = self.term.try_lock() {
            self.reload().await;
        }
    }

    /// Begins a term, with the files read afresh if it `is_takeover`.
    pub async fn claim_for_term(&self, is_takeover: bool) -> TermClaim {
        let claim = Arc::clone(&self.term).lock_owned().await;
        if is_takeover {
            let _refreshing = self.refreshing.lock().await;
            self.reload().await;
        }
        claim
    }

    async fn reload(&self) {
        let source = Arc::clone(&self.source);
        match spawn_blocking(move || ResourceManagerSettings::load(&source()).accept()).await {
            Ok(Ok(fresh)) => self.swap_in(self.current().taken_over_with(fresh)),
            Ok(Err(refused)) => error!("going on with the files as they were last read: {refused}"),
            Err(error) => error!("going on with the files as they were last read: {error}"),
        }
    }
}

impl Cluster {
    /// Applies the keys of one refresh, or on any error nothing. `order` gives what the core needs
    /// to know of the next settings.
    pub async fn refresh(
        self: &Arc<Self>,
        refresh: Refresh,
        order: impl FnOnce(&ResourceManagerSettings) -> Option<AdminCommand> + Send + 'static,
    ) -> Result<RefreshReport, Refusal> {
        let cluster = Arc::clone(self);
        // In a task of its own, so that a caller who hangs up cannot leave it half done.
        let work = crate::audit::keeping_event(async move { cluster.apply(refresh, order).await });
        let outcome = tokio::spawn(work).await.unwrap_or(Err(Refusal::Stopping));
        let flag = refresh.flag().unwrap_or_default();
        match &outcome {
            Ok(report) => {
                report.warnings.iter().for_each(|warning| warn!("{warning}"));
                report.pending.iter().for_each(|key| warn!("{key}"));
                info!("applied {flag}");
            }
            Err(refusal) => error!("{flag} has changed nothing: {refusal}"),
        }
        outcome
    }

    async fn apply(
        &self,
        refresh: Refresh,
        order: impl FnOnce(&ResourceManagerSettings) -> Option<AdminCommand>,
    ) -> Result<RefreshReport, Refusal> {
        let configuration = &self.configuration;
        let _refreshing = configuration.refreshing.lock().await;
        let source = Arc::clone(&configuration.source);
        let current = configuration.current();
        let loading = spawn_blocking(move || current.refreshed(&source(), refresh));
        let (loaded, pending) = loading.await.map_err(|_| Refusal::Stopping)?;
        let (next, warnings) =
            loaded.with_warnings().map_err(|refused| Refusal::Rejected(refused.to_string()))?;
        if let Some(order) = order(&next) {
            self.core.ask(|reply| Input::Administer(order, reply)).await?;
        }
        configuration.swap_in(next);
        Ok(RefreshReport { warnings, pending })
    }

    pub async fn refresh_queues(self: &Arc<Self>) -> Result<RefreshReport, Refusal> {
        self.refresh(Refresh::Queues, order_for_plan).await
    }

    /// Refreshes when the watched queue file has changed and then stood still for a moment, so
    /// that a file which is half written is not read.
    pub async fn watch_queue_file(self: &Arc<Self>) {
        let mut applied = self.queue_file_version().await;
        let mut seen = applied.clone();
        loop {
            sleep(WATCH_INTERVAL).await;
            let earlier = std::mem::replace(&mut seen, self.queue_file_version().await);
            if seen.is_some() && seen == earlier && seen != applied {
                applied = seen.clone();
                let _ = self.refresh_queues().await;
            }
        }
    }

    async fn queue_file_version(&self) -> Option<(PathBuf, SystemTime, u64)> {
        let file = self.configuration.current().plan.watched_file.clone()?;
        let metadata = tokio::fs::metadata(&file).await.ok()?;
        Some((file, metadata.modified().ok()?, metadata.len()))
    }
}

pub fn order_for_plan(settings: &ResourceManagerSettings) -> Option<AdminCommand> {
    Some(AdminCommand::RefreshQueues(Arc::clone(&settings.plan)))
}
