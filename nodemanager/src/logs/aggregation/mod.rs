//! Log aggregation: uploads an application's logs, and removes them from the node once they are
//! uploaded, or once the upload has failed for as long as `failure` allows.
//!
//! This file is the NodeManager's side. `operation` runs `upload` and `retention` in a helper.

pub mod archive;
mod earlier;
mod failure;
pub mod journal;
pub mod locks;
mod omissions;
pub mod operation;
mod policy;
mod remote;
pub mod retention;
mod selection;
pub mod token_file;
mod upload;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use spinnery_conf::accounts;
use spinnery_conf::node::AggregationSettings;
use spinnery_records::{
    ApplicationAcls, ApplicationId, ContainerId, ExitStatus, LogAggregationContext,
    LogAggregationReport, LogAggregationStatus,
};

use self::failure::{Failure, FailureKind, RetryLimits};
use self::journal::{Header, Journal};
use self::operation::{Notice, Operation};
use self::policy::Policy;
use self::remote::Layout;
use self::selection::{ContainerUpload, Patterns, UploadedPrefix};
use self::upload::Upload;
use super::Viewers;
use crate::executor::UserSwitch;
use crate::login::{HelperLogin, JobTokens};
use crate::logs::LogManager;
use crate::tasks::{TaskGroup, blocking};
use crate::{layout, lock, now};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// After this many tries, clients that wait for the logs are told FAILED. The tries go on.
const TRIES_BEFORE_FAILED: u32 = 4;
/// How many containers a report names.
const MAX_NAMED: usize = 3;

/// Uploads the logs that one application has written on this node, since its first container here.
pub struct AppLogAggregator {
    pub(super) id: ApplicationId,
    header: Header,
    settings: AggregationSettings,
    policy: Policy,
    origin: Origin,
    /// None before the first container, if no disk would take it, and for inherited logs.
    journal: Mutex<Option<Journal>>,
    /// The latest tokens for the upload. They are empty under simple authentication.
    tokens: Mutex<JobTokens>,
    /// The containers whose logs are on the node.
    containers: Mutex<BTreeMap<ContainerId, Container>>,
    /// Whether some logs have been deleted without an upload, so that the end cannot be a success.
    has_lost_logs: AtomicBool,
}

/// Which NodeManager the containers ran under.
enum Origin {
    /// The containers ran under Spinnery with aggregation on.
    Own,
    /// No journal listed the logs. They are read and removed as the account that owns them.
    Inherited { account: Option<UserSwitch> },
}

/// The state of one container's logs.
#[derive(Default)]
struct Container {
    is_am: bool,
    is_running: bool,
    /// Whether the policy has its logs uploaded.
    is_wanted: bool,
    /// Some of its logs could not be read, so they stay as they would without aggregation.
    is_incomplete: bool,
    /// What rolling uploads have taken of its files while it runs.
    uploaded: Vec<UploadedPrefix>,
    /// When an upload first failed after its end.
    failing_since: Option<Instant>,
}

impl AppLogAggregator {
    /// None where logs are not aggregated.
    pub fn new(
        manager: &LogManager,
        id: ApplicationId,
        user: &str,
        acls: &ApplicationAcls,
        rules: &LogAggregationContext,
    ) -> Option<Arc<Self>> {
        let settings = manager.settings.aggregation.as_ref()?;
        let header = Header {
            user: user.to_owned(),
            node: remote::node_name(&manager.node),
            started_ms: now().0,
            view_acl: acls.view.clone(),
            modify_acl: acls.modify.clone(),
            patterns: Patterns::of(id, rules),
        };
        Some(Arc::new(AppLogAggregator::empty(id, header, settings).with_policy(rules)))
    }

    fn empty(id: ApplicationId, header: Header, settings: &AggregationSettings) -> Self {
        AppLogAggregator {
            id,
            header,
            settings: settings.clone(),
            policy: Policy::of(&LogAggregationContext::default(), settings),
            origin: Origin::Own,
            journal: Mutex::default(),
            tokens: Mutex::default(),
            containers: Mutex::default(),
            has_lost_logs: AtomicBool::new(false),
        }
    }

    /// An aggregator that goes on from the journal of one that an earlier NodeManager did not
    /// finish.
    pub(super) fn resume(
        id: ApplicationId,
        journal: Journal,
        header: Header,
        containers: BTreeMap<ContainerId, bool>,
        settings: &AggregationSettings,
    ) -> Self {
        let ended = |(id, is_wanted)| (id, Container { is_wanted, ..Default::default() });
        let tokens = journal.token_file().read().unwrap_or_else(|error| {
            tracing::warn!(application = %id, "the tokens for its logs are lost: {error}");
            JobTokens::default()
        });
        AppLogAggregator {
            tokens: Mutex::new(tokens),
            journal: Mutex::new(Some(journal)),
            containers: Mutex::new(containers.into_iter().map(ended).collect()),
            ..AppLogAggregator::empty(id, header, settings)
        }
    }

    /// An aggregator for the logs of ended containers that no journal lists. Neither their exit
    /// statuses nor the application's own policy are known, so no policy can judge them and all are
    /// uploaded.
    pub(super) fn inherit(
        id: ApplicationId,
        header: Header,
        containers: BTreeSet<ContainerId>,
        account: Option<UserSwitch>,
        settings: &AggregationSettings,
    ) -> Self {
        let ended = |id| (id, Container { is_wanted: true, ..Default::default() });
        AppLogAggregator {
            origin: Origin::Inherited { account },
            containers: Mutex::new(containers.into_iter().map(ended).collect()),
            ..AppLogAggregator::empty(id, header, settings)
        }
    }

    /// Applies the application's own policy to the containers that end from now on.
    pub(super) fn with_policy(self, rules: &LogAggregationContext) -> Self {
        AppLogAggregator { policy: Policy::of(rules, &self.settings), ..self }
    }

    pub(super) fn started_ms(&self) -> u64 {
        self.header.started_ms
    }

    pub fn viewers(&self) -> Viewers {
        let Header { user, view_acl, .. } = &self.header;
        Viewers { owner: user.as_str().into(), acl: view_acl.as_deref().map(Arc::from) }
    }

    /// Adds a container to the journal. Call this before it can write any log.
    pub async fn container_starts(
        self: &Arc<Self>,
        manager: &LogManager,
        id: ContainerId,
        is_am: bool,
    ) {
        // As in `AppLogAggregatorImpl`, one that runs is judged as if it had succeeded.
        let is_wanted = self.policy.wants(id, is_am, ExitStatus::SUCCESS);
        let container = Container { is_am, is_running: true, is_wanted, ..Default::default() };
        lock(&self.containers).insert(id, container);

        let directories = manager.disks.usable().unwrap_or_else(|_| manager.disks.all().clone());
        let is_wanted_if_lost = self.policy.wants(id, is_am, ExitStatus::ABORTED);
        self.in_journal(move |aggregator, journal| {
            if let (None, Some(directory)) = (&journal, directories.logs.first()) {
                *journal = Some(Journal::create(directory, aggregator.id, &aggregator.header)?);
                aggregator.write_tokens(journal)?;
            }
            journal.iter().try_for_each(|journal| journal.note(&[id], is_wanted_if_lost))
        })
        .await;
    }

    /// Takes newer tokens for the uploads, and keeps them beside the journal.
    pub async fn keep_tokens(self: &Arc<Self>, manager: &LogManager, tokens: JobTokens) {
        if manager.login.uses_kerberos() && lock(&self.tokens).update(&tokens) {
            self.in_journal(AppLogAggregator::write_tokens).await;
        }
    }

    fn write_tokens(&self, journal: &mut Option<Journal>) -> io::Result<()> {
        let tokens = lock(&self.tokens).clone();
        match journal {
            Some(journal) if !tokens.is_empty() => journal.token_file().write(tokens),
            _ => Ok(()),
        }
    }

    /// The login for an upload. System credentials are kept like the job's own tokens, since a
    /// ResourceManager that restarts forgets those of ended applications.
    async fn login(self: &Arc<Self>, manager: &LogManager) -> HelperLogin {
        self.keep_tokens(manager, manager.login.system_credentials().of(self.id)).await;
        manager.login.for_job(self.id, &lock(&self.tokens))
    }

    /// Lets the policy decide on a container's logs.
    pub async fn container_ended(self: &Arc<Self>, id: ContainerId, status: ExitStatus) {
        let is_wanted = lock(&self.containers).get_mut(&id).map(|container| {
            container.is_running = false;
            container.is_wanted = self.policy.wants(id, container.is_am, status);
            container.is_wanted
        });
        if is_wanted == Some(false) {
            self.note_not_pending(vec![id]).await;
        }
    }

    /// Uploads at intervals, if the application asks for that, until `tasks` are told to end.
    pub async fn roll(self: &Arc<Self>, manager: &Arc<LogManager>, tasks: &TaskGroup) {
        let Some(interval) = self.roll_interval() else { return };
        while tasks.sleep(interval).await {
            match self.upload(manager, false).await {
                Ok(remarks) => self.report(manager, LogAggregationStatus::Running, remarks),
                Err(failure) => {
                    self.give_up_overdue(manager, &failure).await;
                    self.report(manager, LogAggregationStatus::RunningWithFailure, failure.cause);
                }
            }
        }
    }

    /// Uploads all that is left once every container has ended. If the NodeManager stops first, its
    /// next run finds the journal.
    pub async fn finish(self: Arc<Self>, manager: Arc<LogManager>) {
        self.report(&manager, LogAggregationStatus::Running, String::new());
        let Some((status, diagnostics)) = self.upload_with_retries(&manager).await else { return };
        if status == LogAggregationStatus::Succeeded {
            tracing::info!(application = %self.id, "its logs are uploaded");
        }
        let logs_stay = manager.release(self.id).await;
        self.in_journal(move |aggregator, journal| {
            journal.take().map_or(Ok(()), |journal| journal.close(aggregator.id, logs_stay))
        })
        .await;
        self.report(&manager, status, diagnostics);
    }

    /// The final status and its diagnostics, or none if the NodeManager is stopping.
    async fn upload_with_retries(
        self: &Arc<Self>,
        manager: &Arc<LogManager>,
    ) -> Option<(LogAggregationStatus, String)> {
        let mut tries = 1;
        let mut backoff = FIRST_PAUSE;
        loop {
            let system_credentials = manager.login.system_credentials();
            let tried_with = system_credentials.of(self.id);
            let failure = match self.upload(manager, true).await {
                Ok(_) if self.has_lost_logs.load(Ordering::Relaxed) => {
                    let loss = "some logs were deleted after earlier uploads had failed";
                    return Some((LogAggregationStatus::Failed, loss.to_owned()));
                }
                Ok(remarks) => return Some((LogAggregationStatus::Succeeded, remarks)),
                Err(failure) => failure,
            };
            let cause = &failure.cause;
            if manager.tasks.is_ending() {
                let diagnostics = format!("{cause}. The NodeManager's next run tries again");
                self.report(manager, LogAggregationStatus::Failed, diagnostics);
                return None;
            }
            let Some(time_left) = self.give_up_overdue(manager, &failure).await else {
                let diagnostics = format!("{cause}. The node has given up, and deletes the logs");
                return Some((LogAggregationStatus::Failed, diagnostics));
            };
            let span = humantime::format_duration(Duration::from_secs(time_left.as_secs() + 1));
            let (may_yet_succeed, plan, pause) = match failure.kind {
                FailureKind::Permanent => (false, "tries once more in", time_left),
                FailureKind::Refused | FailureKind::Temporary => {
                    // Nodes that failed together should not all come back together.
                    let pause = backoff.mul_f64(1.0 - fastrand::f64() / 4.0).min(time_left);
                    (tries < TRIES_BEFORE_FAILED, "keeps trying for up to", pause)
                }
            };
            let status = if may_yet_succeed {
                LogAggregationStatus::RunningWithFailure
            } else {
                LogAggregationStatus::Failed
            };
            let diagnostics = format!("{cause}. The node {plan} {span}, and then deletes the logs");
            self.report(manager, status, diagnostics);
            let goes_on = tokio::select! {
                has_slept = manager.tasks.sleep(pause) => has_slept,
                () = system_credentials.changed(self.id, &tried_with) => true,
            };
            if !goes_on {
                return None;
            }
            tries = tries.saturating_add(1);
            backoff = LONGEST_PAUSE.min(backoff * 2);
        }
    }

    /// After a failed upload, deletes the logs of the ended containers that have waited as long as
    /// this failure allows. Returns the time until the next are due, if any are left.
    async fn give_up_overdue(
        self: &Arc<Self>,
        manager: &Arc<LogManager>,
        failure: &Failure,
    ) -> Option<Duration> {
        let limits = RetryLimits {
            usual: self.settings.retry_limit,
            local_retention: manager.settings.local_retention,
        };
        let limit = limits.after(failure.kind, manager.disks.is_a_log_directory_full());
        let mut overdue = Vec::new();
        let mut times_left = Vec::new();
        lock(&self.containers).retain(|&id, container| {
            if container.is_running {
                return true;
            }
            let waited = container.failing_since.get_or_insert_with(Instant::now).elapsed();
            if waited < limit {
                times_left.push(limit - waited);
                return true;
            }
            if container.is_wanted {
                self.has_lost_logs.store(true, Ordering::Relaxed);
                tracing::error!(
                    container = %id,
                    user = self.header.user,
                    cause = failure.cause,
                    "deleting logs that could not be uploaded"
                );
            }
            overdue.push(id);
            false
        });
        self.note_not_pending(overdue.clone()).await;
        self.remove(manager, &overdue).await;
        times_left.into_iter().min()
    }

    /// The account that the logs belong to. None is the NodeManager's own.
    fn account(&self, manager: &LogManager) -> Option<UserSwitch> {
        match &self.origin {
            Origin::Own => manager.executor.switch_for(&self.header.user),
            Origin::Inherited { account } => account.clone(),
        }
    }

    fn roll_interval(&self) -> Option<Duration> {
        if self.header.patterns.ask_for_rolling() { self.settings.roll_interval } else { None }
    }

    /// Uploads once, and then removes the logs of the containers that had ended. Returns what could
    /// not be read.
    async fn upload(
        self: &Arc<Self>,
        manager: &Arc<LogManager>,
        is_last: bool,
    ) -> Result<String, Failure> {
        let mut containers = Vec::new();
        let mut ended = Vec::new();
        for (&id, Container { is_running, is_wanted, uploaded, .. }) in &*lock(&self.containers) {
            ended.extend((!is_running).then_some(id));
            containers.extend(is_wanted.then(|| ContainerUpload {
                container: id.to_string(),
                is_running: *is_running,
                uploaded: uploaded.clone(),
            }));
        }
        let notices = self.send(manager, containers, is_last).await?;
        let remarks = self.record_notices(notices);

        let mut fully_uploaded = ended.clone();
        fully_uploaded.retain(|id| {
            lock(&self.containers).remove(id).is_some_and(|container| !container.is_incomplete)
        });
        self.note_not_pending(ended).await;
        if self.settings.removes_local_logs {
            self.remove(manager, &fully_uploaded).await;
        }
        Ok(remarks)
    }

    /// Has a helper upload these containers' logs, and creates the root if that is missing.
    async fn send(
        self: &Arc<Self>,
        manager: &LogManager,
        containers: Vec<ContainerUpload>,
        is_last: bool,
    ) -> Result<Vec<Notice>, Failure> {
        let is_inherited = matches!(self.origin, Origin::Inherited { .. });
        let permits = if is_inherited { &manager.inherited_uploads } else { &manager.uploads };
        let _permit = permits.acquire().await;
        if is_inherited && manager.tasks.is_ending() {
            return Err(Failure::temporary("the NodeManager is stopping"));
        }
        let mut log_directories = manager.disks.all().logs.clone();
        log_directories.sort();
        let account = self.account(manager);
        let upload = Operation::Upload(Box::new(Upload {
            application: self.id.to_string(),
            header: self.header.clone(),
            layout: Layout::of(&self.settings),
            log_directories,
            containers,
            is_last,
            is_compressed: self.settings.is_compressed,
            name_has_timestamp: self.settings.roll_interval.is_some(),
            max_files: self.roll_interval().map(|_| self.settings.max_files),
            is_inherited,
            follows_links: manager.executor.has_jobs_rights(account.as_ref()),
        }));
        let login = self.login(manager).await;
        for _ in 0..2 {
            let sent = upload.send(manager, &self.header.user, &login, account.as_ref());
            match manager.upload_locks.run_exclusively(self.id, sent).await? {
                notices if matches!(notices[..], [Notice::NoRoot]) => {
                    self.create_root(manager).await?
                }
                notices => return Ok(notices),
            }
        }
        Err(Failure::temporary(format!("{} is missing", self.settings.root)))
    }

    async fn create_root(&self, manager: &LogManager) -> Result<(), Failure> {
        let user = manager.login.user();
        // A principal's short name need not have an account.
        let names = [user.to_owned(), manager.account.clone()];
        let named = self.settings.root_group.clone();
        let group = blocking(move || {
            named.or_else(|| names.iter().flat_map(|name| accounts::groups_of(name)).next())
        });
        let root = manager.file_systems.resolve(&self.settings.root);
        let root = root.map_err(|cause| Failure { kind: FailureKind::Permanent, cause })?;
        let has_retention = self.settings.retention.is_some();
        let login = manager.own_login_for(&root);
        let operation = Operation::CreateRoot { root, group: group.await, has_retention };
        operation.send(manager, user, &login, None).await.map(drop)
    }

    /// Notes what an upload took and left out. Returns the remarks for the report, which name the
    /// first few containers.
    fn record_notices(&self, notices: Vec<Notice>) -> String {
        let mut containers = lock(&self.containers);
        for container in containers.values_mut() {
            container.uploaded.clear();
            container.is_incomplete = false;
        }
        let mut remarks = Vec::new();
        for notice in notices {
            let (Notice::Uploaded(UploadedPrefix { container, .. })
            | Notice::LeftOut { container, .. }) = &notice
            else {
                continue;
            };
            let Ok(id) = container.parse::<ContainerId>() else { continue };
            match (containers.get_mut(&id), notice) {
                (Some(known), Notice::Uploaded(prefix)) => known.uploaded.push(prefix),
                (Some(known), Notice::LeftOut { summary, .. }) if !known.is_incomplete => {
                    known.is_incomplete = true;
                    tracing::warn!(container = %id, summary, "some of its logs were left out");
                    remarks.push(format!("some logs of {id} were left out: {summary}"));
                }
                _ => {}
            }
        }
        let unnamed = remarks.len().saturating_sub(MAX_NAMED);
        if unnamed > 0 {
            remarks.truncate(MAX_NAMED);
            remarks.push(format!("and some of {unnamed} more containers"));
        }
        remarks.join("\n")
    }

    async fn remove(&self, manager: &Arc<LogManager>, containers: &[ContainerId]) {
        let roots = &manager.disks.all().logs;
        let directories = |&id| roots.iter().map(move |root| layout::container_logs(root, id));
        manager
            .deletion
            .delete(self.account(manager), containers.iter().flat_map(directories).collect())
            .await;
    }

    /// Notes that these containers' logs need no upload, or no more.
    async fn note_not_pending(self: &Arc<Self>, containers: Vec<ContainerId>) {
        self.in_journal(move |_, journal| {
            journal.iter().try_for_each(|journal| journal.note(&containers, false))
        })
        .await;
    }

    /// Writes to the journal on a blocking thread. A failure costs no logs: after a restart, those
    /// that the journal lacks are inherited.
    async fn in_journal(
        self: &Arc<Self>,
        write: impl FnOnce(&AppLogAggregator, &mut Option<Journal>) -> io::Result<()> + Send + 'static,
    ) {
        let aggregator = Arc::clone(self);
        if let Err(error) =
            blocking(move || write(&aggregator, &mut lock(&aggregator.journal))).await
        {
            tracing::warn!(application = %self.id, "{error}");
        }
    }

    /// Has the next heartbeat, which is sent at once, report this status.
    fn report(&self, manager: &LogManager, status: LogAggregationStatus, diagnostics: String) {
        if matches!(status, LogAggregationStatus::Failed | LogAggregationStatus::RunningWithFailure)
        {
            tracing::warn!(application = %self.id, cause = diagnostics, "its logs were not uploaded");
        }
        manager.report(LogAggregationReport { application: self.id, status, diagnostics });
        manager.heartbeat.request();
    }
}
