//! Containers' logs: who may read them, how long they stay on the node, and their aggregation.

mod aggregation;
mod application;
mod files;
mod inherited;
mod inventory;
mod tfile;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use spinnery_conf::file_systems::Location;
use spinnery_conf::node::{LogSettings, NodeManagerSettings};
use spinnery_filesystems::{FileSystemSettings, FileUrl};
use spinnery_records::{
    ApplicationId, ContainerId, LogAggregationContext, LogAggregationReport, NodeId, Timestamp,
};
use tokio::sync::{Notify, Semaphore};

use self::aggregation::AppLogAggregator;
pub use self::aggregation::archive;
use self::aggregation::locks::UploadLocks;
pub use self::aggregation::operation::run as run_helper;
use self::aggregation::{journal, retention};
pub use self::application::ApplicationLogs;
pub use self::files::ContainerLogs;
use self::inherited::InheritedLogs;
use self::inventory::Inventory;
use crate::deletion::DeletionService;
use crate::disks::Disks;
use crate::executor::Executor;
use crate::heartbeat_trigger::HeartbeatTrigger;
use crate::login::{HelperLogin, NodeLogin};
use crate::tasks::{TaskGroup, blocking};
use crate::{layout, lock, now};

/// A node may have inherited the logs of thousands of applications. They are uploaded this many at
/// a time, so that the uploads of running applications need not wait behind them.
const PARALLEL_INHERITED_UPLOADS: usize = 2;

/// Who may read an application's logs: its owner, and those in its view ACL.
#[derive(Clone)]
pub struct Viewers {
    pub owner: Arc<str>,
    pub acl: Option<Arc<str>>,
}

/// Keeps each application's logs until they are uploaded or expire, and collects the reports of
/// uploads for the ResourceManager.
pub struct LogManager {
    settings: LogSettings,
    file_systems: FileSystemSettings,
    /// The account that the NodeManager runs as.
    account: String,
    login: Arc<NodeLogin>,
    node: NodeId,
    disks: Arc<Disks>,
    executor: Arc<Executor>,
    deletion: DeletionService,
    heartbeat: HeartbeatTrigger,
    /// The NodeManager's tasks, among which uploads run.
    tasks: TaskGroup,
    retained: Mutex<RetainedLogs>,
    /// Wakes the task that deletes expired logs.
    rescheduled: Notify,
    /// Held while an application's empty directories are removed, since it may be about to return.
    removing_directories: tokio::sync::Mutex<()>,
    /// Limits the uploads that run at a time.
    uploads: Semaphore,
    inherited_uploads: Semaphore,
    upload_locks: UploadLocks,
    /// The latest report on each application's upload that the ResourceManager has not received.
    reports: Mutex<BTreeMap<ApplicationId, LogAggregationReport>>,
    /// The aggregators that an earlier NodeManager left, until they are resumed.
    unfinished: Mutex<Vec<AppLogAggregator>>,
    /// The logs that no journal lists, until their uploads begin.
    inherited: Mutex<Vec<InheritedLogs>>,
}

/// The applications whose logs are on the node, and when each one's expire.
#[derive(Default)]
struct RetainedLogs {
    /// They are unknown for most logs that an earlier NodeManager left.
    viewers: HashMap<ApplicationId, Viewers>,
    /// How many reasons there are to keep an application's logs: it runs, or they await an upload.
    holds: HashMap<ApplicationId, usize>,
    expiry: HashMap<ApplicationId, Timestamp>,
    by_expiry: BTreeSet<(Timestamp, ApplicationId)>,
}

impl RetainedLogs {
    fn set_expiry(&mut self, id: ApplicationId, expiry: Option<Timestamp>) {
        if let Some(old) = self.expiry.remove(&id) {
            self.by_expiry.remove(&(old, id));
        }
        self.expiry.extend(expiry.map(|expiry| (id, expiry)));
        self.by_expiry.extend(expiry.map(|expiry| (expiry, id)));
    }

    fn hold(&mut self, id: ApplicationId, viewers: Option<Viewers>) {
        *self.holds.entry(id).or_default() += 1;
        self.viewers.extend(viewers.map(|viewers| (id, viewers)));
        self.set_expiry(id, None);
    }

    /// Removes one hold, and returns whether that was the last.
    fn release_hold(&mut self, id: ApplicationId) -> bool {
        let others = self.holds.remove(&id).unwrap_or_default().saturating_sub(1);
        self.holds.extend((others > 0).then_some((id, others)));
        others == 0
    }
}

impl LogManager {
    /// Takes over the logs that are in the log directories.
    #[expect(clippy::too_many_arguments, reason = "each is a part that it uses")]
    pub fn open(
        site: &NodeManagerSettings,
        login: Arc<NodeLogin>,
        node: NodeId,
        disks: Arc<Disks>,
        executor: Arc<Executor>,
        deletion: DeletionService,
        heartbeat: HeartbeatTrigger,
        tasks: TaskGroup,
    ) -> Self {
        let settings = site.logs.clone();
        let Inventory { retained, unfinished, inherited } =
            Inventory::take(&disks.all().logs, &settings);
        let parallel_uploads =
            settings.aggregation.as_ref().map_or(0, |aggregation| aggregation.parallel_uploads);
        LogManager {
            settings,
            file_systems: site.file_systems.clone(),
            account: site.user.clone(),
            login,
            node,
            disks,
            executor,
            deletion,
            heartbeat,
            tasks,
            retained: Mutex::new(retained),
            rescheduled: Notify::new(),
            removing_directories: Default::default(),
            uploads: Semaphore::new(parallel_uploads),
            inherited_uploads: Semaphore::new(PARALLEL_INHERITED_UPLOADS),
            upload_locks: UploadLocks::default(),
            reports: Mutex::default(),
            unfinished: Mutex::new(unfinished),
            inherited: Mutex::new(inherited),
        }
    }

    /// Notes whose `usercache` each application's files are in, and which containers have been
    /// recovered. Call it before [`run`], and before those files are removed.
    pub fn note_earlier_run(
        &self,
        cache_users: &BTreeMap<ApplicationId, BTreeSet<String>>,
        recovered: &BTreeSet<ContainerId>,
    ) {
        inherited::complete(&mut lock(&self.inherited), cache_users, recovered);
    }

    /// The latest aggregator that an earlier NodeManager left for a recovered application. It has a
    /// hold on the logs already.
    fn resume_aggregator(
        &self,
        id: ApplicationId,
        rules: &LogAggregationContext,
    ) -> Option<Arc<AppLogAggregator>> {
        let mut unfinished = lock(&self.unfinished);
        let own = unfinished.iter().enumerate().filter(|(_, aggregator)| aggregator.id == id);
        let (latest, _) = own.max_by_key(|(_, aggregator)| aggregator.started_ms())?;
        Some(Arc::new(unfinished.swap_remove(latest).with_policy(rules)))
    }

    /// The login for what the node does below `root` in its own name. A local directory needs none.
    fn own_login_for(&self, root: &FileUrl) -> HelperLogin {
        match self.file_systems.locate(root) {
            Ok(Location::Local(_)) => HelperLogin::Simple,
            _ => self.login.for_own_helper(),
        }
    }

    /// Keeps an application's logs until they are released.
    fn hold(&self, id: ApplicationId, viewers: Viewers) {
        lock(&self.retained).hold(id, Some(viewers));
    }

    /// Removes one hold. After the last, the logs begin to expire. Returns whether the application's
    /// logs stay on the node.
    async fn release(&self, id: ApplicationId) -> bool {
        let _tidying = self.removing_directories.lock().await;
        let is_last = lock(&self.retained).holds.get(&id) == Some(&1);
        let directory = |root: &PathBuf| layout::application_logs(root, id);
        let directories: Vec<_> = self.disks.all().logs.iter().map(directory).collect();
        let remove_empty = move || {
            let failures =
                directories.iter().filter_map(|directory| std::fs::remove_dir(directory).err());
            failures.filter(|error| error.kind() != ErrorKind::NotFound).count() == 0
        };
        let is_gone = is_last && blocking(remove_empty).await;
        let mut retained = lock(&self.retained);
        match (retained.release_hold(id), is_gone) {
            (true, true) => drop(retained.viewers.remove(&id)),
            (true, false) => retained.set_expiry(id, Some(now() + self.settings.local_retention)),
            (false, _) => {}
        }
        self.rescheduled.notify_one();
        !is_gone
    }

    /// Returns once no removal that began before the application was held is under way.
    async fn await_directory_removal(&self) {
        drop(self.removing_directories.lock().await);
    }

    pub fn viewers(&self, id: ApplicationId) -> Option<Viewers> {
        lock(&self.retained).viewers.get(&id).cloned()
    }

    fn set_viewers(&self, id: ApplicationId, viewers: Viewers) {
        lock(&self.retained).viewers.entry(id).or_insert(viewers);
    }

    fn report(&self, report: LogAggregationReport) {
        lock(&self.reports).insert(report.application, report);
    }

    /// The reports for the next heartbeat.
    pub fn to_report(&self) -> Vec<LogAggregationReport> {
        lock(&self.reports).values().cloned().collect()
    }

    /// Drops the reports that the ResourceManager has received, unless they have been replaced
    /// since.
    pub fn were_reported(&self, received: impl Iterator<Item = LogAggregationReport>) {
        let mut reports = lock(&self.reports);
        for report in received {
            if reports.get(&report.application) == Some(&report) {
                reports.remove(&report.application);
            }
        }
    }

    /// Waits for the next application whose time is up. Its expiry is still set.
    async fn next_due(&self) -> (Timestamp, ApplicationId) {
        loop {
            let first = lock(&self.retained).by_expiry.first().copied();
            let pause = first.map_or(Duration::MAX, |(expiry, _)| expiry.since(now()));
            if let (Some(due), true) = (first, pause.is_zero()) {
                return due;
            }
            let _ = tokio::time::timeout(pause, self.rescheduled.notified()).await;
        }
    }

    /// Waits for logs that are to be deleted, and forgets them.
    async fn next_expired(&self) -> ApplicationId {
        loop {
            let (due, id) = self.next_due().await;
            // For logs from before a restart, only the time of their directory was known.
            let roots = self.disks.all().logs.clone();
            let expiry =
                blocking(move || last_write(&roots, id)).await + self.settings.local_retention;
            let mut retained = lock(&self.retained);
            if retained.expiry.get(&id) != Some(&due) {
                continue;
            }
            if expiry > now() {
                retained.set_expiry(id, Some(expiry));
                continue;
            }
            retained.set_expiry(id, None);
            retained.viewers.remove(&id);
            return id;
        }
    }
}

/// When any log of the application was last written. A time in the future does not count, or a job
/// could keep its logs for ever.
fn last_write(roots: &[PathBuf], id: ApplicationId) -> Timestamp {
    let directories: Vec<_> = roots.iter().map(|root| layout::application_logs(root, id)).collect();
    let containers = inventory::containers_in(&directories, id).into_iter();
    let files = containers.flat_map(|container| ContainerLogs::find(roots, container).list());
    let times = files.map(|file| file.modified.timestamp());
    times.filter(|&time| time <= now()).max().unwrap_or_default()
}

/// Finishes earlier uploads and deletes expired logs, local and uploaded, for as long as the
/// NodeManager runs.
pub async fn run(manager: &Arc<LogManager>) {
    for aggregator in std::mem::take(&mut *lock(&manager.unfinished)) {
        manager.tasks.spawn(Arc::new(aggregator).finish(Arc::clone(manager)));
    }
    let inherited = std::mem::take(&mut *lock(&manager.inherited));
    tokio::join!(expire(manager), inherited::upload(manager, inherited), retention::run(manager));
}

/// Removes each application's logs when their time is up.
async fn expire(manager: &Arc<LogManager>) {
    loop {
        let id = manager.next_expired().await;
        for root in &manager.disks.all().logs {
            let directory = layout::application_logs(root, id);
            if let Ok(owner) = manager.executor.owner_of(&directory).await {
                tracing::info!(
                    directory = ?directory,
                    "deleting logs that are older than yarn.nodemanager.log.retain-seconds"
                );
                manager.deletion.delete(owner, vec![directory]).await;
            }
        }
        let closed_journal = |root: &PathBuf| root.join(format!("{id}.{}", journal::UPLOADED));
        manager
            .deletion
            .delete(None, manager.disks.all().logs.iter().map(closed_journal).collect())
            .await;
    }
}
