//! The node that the calls, the heartbeats and the web server all act on.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

use spinnery_conf::node::NodeManagerSettings;
use spinnery_protocol::security::ContainerToken;
use spinnery_records::{ApplicationId, ContainerId, ExitStatus, LaunchContext, NodeId, Timestamp};
use tokio::sync::Notify;

use crate::application::Application;
use crate::cgroups::Cgroups;
use crate::container::{Beginning, Launch, ContainerTask};
use crate::disks::Disks;
use crate::executor::{Executor, UserSwitch};
use crate::health::Health;
use crate::launch::environment::NodeEnvironment;
use crate::launch::nursery::ForkServer;
use crate::launch::work_directory::{SCRIPT, TOKENS};
use crate::ledger::{NodeState, StopReason};
use crate::leftovers::StaleFiles;
use crate::liveness::Liveness;
use crate::localize::Localizer;
use crate::logs::Logs;
use crate::services::{MAX_DATA_BYTES, Services};
use crate::store::{Kind, MAX_RECORD_BYTES, WriteConfirmation, Store};
use crate::tasks::TaskGroup;
use crate::{confined, lock, now};

const MAX_RESOURCES: usize = 100_000;

pub struct Node {
    pub id: NodeId,
    pub web_port: u16,
    pub settings: NodeManagerSettings,
    pub environment: NodeEnvironment,
    pub disks: Disks,
    pub executor: Executor,
    pub nursery: ForkServer,
    pub cgroups: Option<Cgroups>,
    pub health: Health,
    pub liveness: Liveness,
    pub localizer: Localizer,
    pub logs: Logs,
    pub services: Services,
    pub ledger: Mutex<NodeState>,
    pub store: Store,
    /// Containers granted before this may have run here, and a power cut have wiped the record.
    pub spent_before: Timestamp,
    pub leftovers: StaleFiles,
    /// Something has happened that the ResourceManager should hear of at once.
    pub news: Notify,
    pub room_freed: Notify,
    /// Written while the node registers again, and read while containers are started.
    pub registration: tokio::sync::RwLock<()>,
    /// All that must finish before the NodeManager exits.
    pub tasks: TaskGroup,
}

/// Why a request about a container was turned down. Clients show these words, which are Hadoop's
/// where it has any.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "Unauthorized request to start container.\n Attempt to relaunch the same container with id {0}."
    )]
    Relaunch(ContainerId),
    #[error("Container {0} was recently stopped on node manager.")]
    RecentlyStopped(ContainerId),
    #[error("Container {0} is not handled by this NodeManager")]
    Unknown(ContainerId),
    #[error("Container {id} has update version [{current}] >= requested version [{requested}]")]
    OldVersion { id: ContainerId, current: u32, requested: u32 },
    #[error("Container start failed as the NodeManager is in the process of shutting down")]
    ShuttingDown,
    #[error("Container start failed as {0} has ended")]
    ApplicationEnded(ApplicationId),
    #[error("The auxService:{0} does not exist")]
    NoSuchService(String),
    #[error("The auxService:{service} does not exist, as it has not been able to start: {cause}")]
    ServiceNeverStarted { service: String, cause: String },
    #[error(
        "The data for auxService:{service} has {bytes} bytes, and the limit is {MAX_DATA_BYTES}"
    )]
    TooMuchServiceData { service: String, bytes: usize },
    #[error("Invalid user name {0:?}: a directory cannot be named after it")]
    BadUser(String),
    #[error(
        "Invalid user name {0:?}, it must match \
         yarn.nodemanager.linux-container-executor.nonsecure-mode.user-pattern"
    )]
    UnlistedUser(Arc<str>),
    #[error(
        "Invalid local resource name {0:?}: it must be a path inside the container's directory"
    )]
    BadResourceName(String),
    #[error("Invalid local resource name {0:?}: the NodeManager needs that name itself")]
    ReservedResourceName(String),
    #[error("The container has {0} local resources, and the limit is {MAX_RESOURCES}")]
    TooManyResources(usize),
    #[error(
        "The request to start the container has {0} bytes, and the limit is {MAX_RECORD_BYTES}"
    )]
    TooLarge(usize),
    #[error("Container {0} was granted before this node's machine restarted; ask for another")]
    GrantedBeforeBoot(ContainerId),
    #[error("The request could not be recorded, as {0}")]
    Unstored(String),
}

impl Node {
    pub fn ledger(&self) -> MutexGuard<'_, NodeState> {
        lock(&self.ledger)
    }

    /// Starts the container of a token that has been verified. `request` is its form for the store,
    /// and nothing runs unless the receipt is good.
    pub fn start(self: &Arc<Self>, launch: Launch, request: &[u8]) -> Result<WriteConfirmation, Refusal> {
        let grant = &launch.token.grant;
        let context = &launch.context;
        let id = grant.id;
        check_launch(&grant.user, context)?;
        self.services.admit(&context.service_data)?;
        if !self.executor.admits(&grant.user) {
            return Err(Refusal::UnlistedUser(Arc::clone(&grant.user)));
        } else if request.len() > MAX_RECORD_BYTES {
            return Err(Refusal::TooLarge(request.len()));
        } else if let Some(failure) = self.store.failure() {
            return Err(Refusal::Unstored(failure));
        }
        let mut ledger = self.ledger();
        if self.tasks.is_ending() {
            return Err(Refusal::ShuttingDown);
        } else if ledger.has_seen(id) {
            return Err(Refusal::Relaunch(id));
        } else if grant.granted_at < self.spent_before {
            return Err(Refusal::GrantedBeforeBoot(id));
        }
        let begin = || Application::begin(self, id.application(), launch.application());
        let application =
            Arc::clone(ledger.applications.entry(id.application()).or_insert_with(begin));
        if application.tasks.is_ending() {
            return Err(Refusal::ApplicationEnded(application.id));
        }
        tracing::info!(container = %id, user = &*grant.user, "starting");
        ledger.remember(id, launch.token.expires_at, now());
        application.keep_service_data(&self.store, &context.service_data);
        self.store.put_bytes(Kind::Launch, id, request);
        let confirmation = self.store.confirm_writes();
        self.services.container_started(grant, &context.service_data);
        let orders = ledger.admit(grant.clone());
        ledger.count_start(id);
        let life = ContainerTask {
            node: Arc::clone(self),
            application: Arc::clone(&application),
            id,
            may_run_again: !launch.retry.is_never(),
        };
        let beginning = Beginning::Stored(confirmation.clone());
        application.tasks.spawn(life.run(launch, orders, beginning));
        Ok(confirmation)
    }

    /// Does something with a container that is in the ledger.
    pub fn with_container<T>(
        &self,
        id: ContainerId,
        action: impl FnOnce(&mut crate::ledger::Container) -> T,
    ) -> Result<T, Refusal> {
        let mut ledger = self.ledger();
        match ledger.containers.get_mut(&id).map(action) {
            Some(value) => Ok(value),
            None if ledger.has_seen(id) => Err(Refusal::RecentlyStopped(id)),
            None => Err(Refusal::Unknown(id)),
        }
    }

    pub fn stop(&self, id: ContainerId, stop: &StopReason) -> Result<(), Refusal> {
        match self.with_container(id, |container| container.stop(stop)) {
            Err(Refusal::RecentlyStopped(_)) => Ok(()),
            outcome => outcome,
        }
    }

    /// Gives a container the size in a newer token, of which the store keeps the `identifier`.
    pub fn resize(&self, token: ContainerToken, identifier: &[u8]) -> Result<(), Refusal> {
        let ContainerToken { grant, expires_at, .. } = token;
        let id = grant.id;
        self.with_container(id, |container| {
            let current = container.grant.version;
            let requested = grant.version;
            if container.has_ended() {
                return Err(Refusal::RecentlyStopped(id));
            } else if requested <= current {
                return Err(Refusal::OldVersion { id, current, requested });
            }
            container.resize(grant);
            self.store.put_bytes(Kind::Size, id, identifier);
            Ok(())
        })??;
        // The new token would start the container just as the first did.
        self.ledger().remember(id, expires_at, now());
        self.news.notify_one();
        self.room_freed.notify_waiters();
        Ok(())
    }

    pub fn end_application(&self, id: ApplicationId, reason: &str) {
        let reason = format!("Container killed on application-finish event: {reason}");
        let stop = StopReason::new(ExitStatus::KILLED_AFTER_APPLICATION_ENDED, reason);
        let mut ledger = self.ledger();
        ledger.containers_of(id).for_each(|container| container.stop(&stop));
        if let Some(application) = ledger.applications.get(&id) {
            application.tasks.end();
        }
    }

    /// Waits, though not for ever, until the containers that are being stopped have ended. It takes
    /// the news, so it is for when no heartbeats are sent.
    pub async fn await_stops(&self) {
        let all_end = async {
            while self.ledger().containers.values().any(|it| it.is_stopping() && !it.has_ended()) {
                self.news.notified().await;
            }
        };
        let _ = tokio::time::timeout(self.settings.launch.kill_timeout, all_end).await;
    }

    /// Ends every container and takes no more.
    pub fn wind_up(&self) {
        let mut ledger = self.ledger();
        self.tasks.end();
        // The applications are not to blame, and Spark and MapReduce read this status so.
        let stop = StopReason::new(ExitStatus::ABORTED, "Container killed as its NodeManager shut down");
        ledger.containers.values_mut().for_each(|container| container.stop(&stop));
        ledger.applications.values().for_each(|application| application.tasks.end());
    }

    /// Removes what a job has left: now, or later if the site keeps it for debugging.
    pub async fn discard(self: &Arc<Self>, owner: Option<UserSwitch>, paths: Vec<PathBuf>) {
        let node = Arc::clone(self);
        match self.settings.executor.removal_delay {
            None => {}
            Some(delay) if delay.is_zero() => self.executor.remove(owner.as_ref(), paths).await,
            Some(delay) => self.tasks.spawn(async move {
                if node.tasks.sleep(delay).await {
                    node.executor.remove(owner.as_ref(), paths).await;
                }
            }),
        }
    }
}

fn check_launch(user: &str, context: &LaunchContext) -> Result<(), Refusal> {
    // A comma would split LOCAL_DIRS.
    if matches!(user, "" | "." | "..") || user.contains(['/', '\0', ',']) {
        return Err(Refusal::BadUser(user.to_owned()));
    }
    if context.resources.len() > MAX_RESOURCES {
        return Err(Refusal::TooManyResources(context.resources.len()));
    }
    for name in context.resources.keys() {
        let path = confined::normalize(Path::new(name))
            .filter(|path| path.file_name().is_some() && !name.contains('\0'))
            .ok_or_else(|| Refusal::BadResourceName(name.clone()))?;
        if path.starts_with(SCRIPT) || path.starts_with(TOKENS) {
            return Err(Refusal::ReservedResourceName(name.clone()));
        }
    }
    Ok(())
}
