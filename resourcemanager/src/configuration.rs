//! The one configuration that is in force, and the refreshes that replace it.
//!
//! A refresh reads the whole directory, builds the next settings from it, has the core accept its
//! part, and only then swaps them in. So a refresh that fails changes nothing, and whoever reads
//! [`Configuration::current`] never sees half of a change.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, PoisonError, RwLock};

use spinnery_conf::keys::{PendingKey, Refresh};
use spinnery_conf::{InvalidConfiguration, Origin, Problem, ResourceManagerSettings, Site};
use tokio::sync::{Mutex, MutexGuard, OwnedMutexGuard};
use tokio::task::{JoinError, spawn_blocking};
use tracing::{error, warn};

/// Gives the site's files as they are at that moment.
type Source = dyn Fn() -> Site + Send + Sync;

/// The live settings of the daemon, and the means to read them again.
pub struct Configuration {
    source: Arc<Source>,
    current: RwLock<Arc<ResourceManagerSettings>>,
    generation: AtomicU64,
    /// Held from reading the files until they apply, so that the last read wins.
    refreshing: Mutex<()>,
    term: Arc<Mutex<()>>,
}

/// A lock that the active ResourceManager holds. While it does, only refreshes change the
/// configuration, so that the core learns of each change.
pub type TermLock = OwnedMutexGuard<()>;

/// The settings that a refresh would put in force. No other refresh starts while this exists, and
/// to drop it changes nothing.
pub struct PreparedRefresh<'a> {
    configuration: &'a Configuration,
    next: ResourceManagerSettings,
    report: RefreshReport,
    _refreshing: MutexGuard<'a, ()>,
}

/// What an administrator should know about a refresh that has succeeded.
#[derive(Default)]
pub struct RefreshReport {
    pub warnings: Vec<Problem>,
    /// The keys that have changed in the files, and need another refresh or a restart.
    pub pending: Vec<PendingKey>,
}

/// Why the files gave no new settings.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Invalid(#[from] InvalidConfiguration),
    #[error(transparent)]
    Interrupted(#[from] JoinError),
}

impl Configuration {
    pub fn new(
        settings: ResourceManagerSettings,
        source: impl Fn() -> Site + Send + Sync + 'static,
    ) -> Self {
        Configuration {
            source: Arc::new(source),
            current: RwLock::new(settings.into()),
            generation: AtomicU64::new(1),
            refreshing: Mutex::default(),
            term: Arc::default(),
        }
    }

    pub fn current(&self) -> Arc<ResourceManagerSettings> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// A number above 0 that grows with each change, for those who keep a result derived from the
    /// settings. Read it before them.
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Reads the files, and takes from them the keys of one kind of refresh.
    pub async fn prepare(&self, refresh: Refresh) -> Result<PreparedRefresh<'_>, LoadError> {
        let refreshing = self.refreshing.lock().await;
        let source = Arc::clone(&self.source);
        let current = self.current();
        let load = move || {
            let (mut loaded, pending) = current.refreshed(&source(), refresh);
            loaded.problems.extend(resolve_policy_hosts(&mut loaded.settings));
            (loaded, pending)
        };
        let (loaded, pending) = spawn_blocking(load).await?;
        let (next, warnings) = loaded.with_warnings()?;
        let report = RefreshReport { warnings, pending };
        Ok(PreparedRefresh { configuration: self, next, report, _refreshing: refreshing })
    }

    /// Reads everything again, unless this daemon is active. No refresh reaches a standby, which
    /// may wait for months.
    pub async fn reload_if_standby(&self) {
        let _refreshing = self.refreshing.lock().await;
        if let Ok(_no_term) = self.term.try_lock() {
            self.reload().await;
        }
    }

    /// Locks the configuration for a term, after reading the files again if it `is_takeover`.
    pub async fn lock_for_term(&self, is_takeover: bool) -> TermLock {
        let lock = Arc::clone(&self.term).lock_owned().await;
        if is_takeover {
            let _refreshing = self.refreshing.lock().await;
            self.reload().await;
        }
        lock
    }

    async fn reload(&self) {
        let source = Arc::clone(&self.source);
        match spawn_blocking(move || load_settings(&source())).await {
            Ok(Ok(fresh)) => self.swap_in(self.current().after_failover(fresh)),
            Ok(Err(refused)) => error!("going on with the files as they were last read: {refused}"),
            Err(error) => error!("going on with the files as they were last read: {error}"),
        }
    }

    fn swap_in(&self, settings: ResourceManagerSettings) {
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = settings.into();
        self.generation.fetch_add(1, Ordering::Release);
    }
}

/// Reads all settings, as at a start. Blocking.
pub fn load_settings(site: &Site) -> Result<ResourceManagerSettings, InvalidConfiguration> {
    let mut settings = ResourceManagerSettings::load(site).accept()?;
    resolve_policy_hosts(&mut settings).iter().for_each(|warning| warn!("{warning}"));
    Ok(settings)
}

/// Looks up the host names in hadoop-policy.xml, and returns a warning for each that is unknown.
/// Blocking.
fn resolve_policy_hosts(settings: &mut ResourceManagerSettings) -> Vec<Problem> {
    let unknown = settings.service_policy.iter_mut().flat_map(|policy| policy.resolve_hosts());
    let warning = |name| {
        let message =
            format!("the host {name} does not resolve, so it is neither allowed nor blocked");
        Problem::warning(&Origin::file("hadoop-policy.xml"), message)
    };
    unknown.map(warning).collect()
}

impl PreparedRefresh<'_> {
    pub fn settings(&self) -> &ResourceManagerSettings {
        &self.next
    }

    /// Puts the new settings in force.
    pub fn commit(self) -> RefreshReport {
        self.configuration.swap_in(self.next);
        self.report
    }
}
