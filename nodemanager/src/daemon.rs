//! Builds a NodeManager from its parts, runs them, and shuts them down.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;

use spinnery_conf::node::NodeManagerSettings;
use spinnery_protocol::rpc::{Authentication, Server};
use spinnery_records::{NodeId, Timestamp};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::container::{
    ContainerLifecycle, ContainerLimits, ExitCodeExplainer, LaunchSetup, Runner,
};
use crate::deletion::DeletionService;
use crate::disks::{Directories, Disks};
use crate::error::StartError;
use crate::executor::Executor;
use crate::executor::hiding::StoreHiding;
use crate::former_directories;
use crate::health::HealthChecker;
use crate::heartbeat_trigger::HeartbeatTrigger;
use crate::liveness::Liveness;
use crate::localize::Localizer;
use crate::login::NodeLogin;
use crate::logs::{self, LogManager};
use crate::lower_tier::LowerTier;
use crate::manager::{ApplicationLifecycle, ContainerManager, recovery};
use crate::monitor::{ContainersMonitor, log_limit};
use crate::os::{self, ports};
use crate::resources::ResourceHandlers;
use crate::rpc::keys::StoredKeys;
use crate::rpc::policy::AccessPolicy;
use crate::rpc::reports::StatusReporter;
use crate::rpc::status_updater::NodeStatusUpdater;
use crate::rpc::tracker_client::{RunError, TrackerClient};
use crate::runtime::Runtime;
use crate::runtime::environment::NodeEnvironment;
use crate::runtime::process::ProcessRuntime;
use crate::services::Services;
use crate::stale_files::StaleFiles;
use crate::state::{Container, NodeState, SharedState};
use crate::store::records::SavedNode;
use crate::store::{self, Contents, Kind, Store};
use crate::tasks::{TaskGroup, blocking};
use crate::web::{self, NodeView, WebPort};

/// How many connections may wait to be accepted, as all do until the node has registered.
const BACKLOG: u32 = 1024;
const ADDRESS_KEY: &str = "yarn.nodemanager.address";
const WEB_ADDRESS_KEY: &str = "yarn.nodemanager.webapp.address";
const EXECUTOR_KEY: &str = "yarn.nodemanager.linux-container-executor.path";
const CGROUPS_KEY: &str = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy";

/// A NodeManager that has its ports and directories. A process may hold several.
pub struct NodeManager {
    settings: NodeManagerSettings,
    endpoints: Endpoints,
    background: Background,
    updater: NodeStatusUpdater,
    stored_keys: StoredKeys,
    manager: Arc<ContainerManager>,
    runtime: Arc<dyn Runtime>,
    services: Arc<Services>,
    store: Store,
}

/// The node's addresses, and the sockets that listen on them.
struct Endpoints {
    id: NodeId,
    web_port: u16,
    rpc: TcpListener,
    web: WebPort,
}

/// The parts that work on their own, beside the calls and the heartbeats.
struct Background {
    view: Arc<NodeView>,
    login: Arc<NodeLogin>,
    stale_files: Arc<StaleFiles>,
    liveness: Arc<Liveness>,
    localizer: Arc<Localizer>,
    logs: Arc<LogManager>,
    monitor: Arc<ContainersMonitor>,
    health: Arc<HealthChecker>,
    disks: Arc<Disks>,
    state: SharedState,
    /// All that must finish before the NodeManager exits.
    tasks: TaskGroup,
}

impl NodeManager {
    /// Binds the ports, checks the keytab, the directories, the executor and the cgroups, starts
    /// the auxiliary services, and recovers what the store holds.
    pub async fn start(settings: NodeManagerSettings) -> Result<NodeManager, StartError> {
        // The operating system and storage.
        let (store, mut saved) = Store::open(&settings)?;
        let earlier = recovery::earlier_node(&settings, &saved);
        let endpoints = Endpoints::bind(&settings, &earlier, &saved).await?;
        let Endpoints { id, web_port, .. } = &endpoints;
        let login = Arc::new(NodeLogin::open(&settings, &id.host).await?);
        let former = former_directories::find(&settings.disks, &mut saved);
        let executor = Arc::new(open_executor(&settings, &former, &store).await?);
        let marker = store.is_on().then(|| earlier.mark.clone());
        let disks = Arc::new(Disks::open(&settings.disks, marker, former)?);
        let tasks = TaskGroup::default();
        let heartbeat = HeartbeatTrigger::default();
        let deletion = DeletionService::new(&settings.executor, executor.clone(), tasks.clone());

        // The runtime and the resource handlers. Orphans end first, so that their cgroups are
        // empty.
        let running = recovery::running(&saved);
        let runtime: Arc<dyn Runtime> = Arc::new(ProcessRuntime::new(&settings, executor.clone()));
        runtime.stop_orphans(&disks.claimed(), &running).await;
        let handlers = ResourceHandlers::open(&settings, &disks, &running).await;
        let handlers = handlers.map_err(|problem| StartError::new(CGROUPS_KEY, problem))?;

        // The lifecycles, and what they use.
        let state = SharedState::new(NodeState::new(
            settings.capacity,
            LowerTier::new(&settings.reclaim, settings.queue_policy, settings.capacity),
            settings.completed_container_retention,
            store.clone(),
            heartbeat.clone(),
        ));
        let logs = Arc::new(LogManager::open(
            &settings,
            login.clone(),
            id.clone(),
            disks.clone(),
            executor.clone(),
            deletion.clone(),
            heartbeat.clone(),
            tasks.clone(),
        ));
        let services =
            Arc::new(Services::start(&settings, &login, &disks, earlier.shuffle_port).await?);
        let localizer = Arc::new(Localizer::new(
            &settings,
            login.clone(),
            disks.clone(),
            executor.clone(),
            store.clone(),
            tasks.clone(),
        ));
        let stale_files = Arc::new(StaleFiles::new(disks.clone(), executor.clone()));
        let monitor = Arc::new(ContainersMonitor::new(&settings, state.clone(), &handlers));
        let health = Arc::new(HealthChecker::new(
            &settings,
            disks.clone(),
            store.clone(),
            state.clone(),
            heartbeat.clone(),
        ));
        let liveness = Arc::new(Liveness::new(
            &settings.tracker,
            saved.silence.as_ref(),
            store.clone(),
            state.clone(),
        ));
        let environment = NodeEnvironment::new(&settings.launch, id.clone(), *web_port);
        let containers = ContainerLifecycle::new(
            LaunchSetup::new(
                &settings.launch,
                environment,
                disks.clone(),
                stale_files.clone(),
                localizer.clone(),
                services.clone(),
            ),
            Runner::new(
                &settings.launch,
                runtime.clone(),
                ContainerLimits::new(handlers, monitor.clone(), state.clone()),
                liveness.clone(),
                state.clone(),
                store.clone(),
            ),
            ExitCodeExplainer::new(&settings.diagnostics, disks.clone(), executor.clone()),
            services.clone(),
            deletion.clone(),
            state.clone(),
            store.clone(),
        );
        let applications = ApplicationLifecycle::new(
            disks.clone(),
            logs.clone(),
            localizer.clone(),
            services.clone(),
            deletion,
            state.clone(),
            tasks.clone(),
        );
        let earliest_grant = if saved.is_used { os::boot::time() } else { Timestamp(0) };
        let manager = Arc::new(ContainerManager::new(
            applications,
            containers,
            executor,
            services.clone(),
            state.clone(),
            store.clone(),
            earliest_grant,
        ));

        // Recovery.
        store.put(
            Kind::Node,
            "",
            &node_record(&settings, earlier.mark, &endpoints, &services, &disks),
        );
        let stored_keys = StoredKeys::take(&store, &mut saved);
        recovery::recover_files(&mut saved, &localizer, &stale_files, &logs).await;
        if manager.recover(id, saved) {
            // The ResourceManager still counts these containers as another node's.
            let _ = timeout(settings.launch.kill_timeout, state.stops_finished()).await;
        }
        services.open();

        // RPC and web.
        let updater = NodeStatusUpdater::new(
            &settings,
            TrackerClient::new(&settings, login.clone(), liveness.clone(), state.clone()),
            StatusReporter::new(&settings, id.clone(), *web_port, state.clone(), health.clone()),
            manager.clone(),
            logs.clone(),
            state.clone(),
            heartbeat,
        );
        let view = Arc::new(NodeView::new(
            settings.clone(),
            id.clone(),
            *web_port,
            state.clone(),
            disks.clone(),
            health.clone(),
            logs.clone(),
            localizer.clone(),
        ));
        let background = Background {
            view,
            login,
            stale_files,
            liveness,
            localizer,
            logs,
            monitor,
            health,
            disks,
            state,
            tasks,
        };
        Ok(NodeManager {
            settings,
            endpoints,
            background,
            updater,
            stored_keys,
            manager,
            runtime,
            services,
            store,
        })
    }

    pub fn id(&self) -> &NodeId {
        &self.endpoints.id
    }

    pub fn web_port(&self) -> u16 {
        self.endpoints.web_port
    }

    /// Serves until `shutdown` completes, or the ResourceManager tells the node to stop or stays
    /// unreachable for too long. Then it ends every container and waits for their processes, unless
    /// the site has said that another NodeManager will follow.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let NodeManager {
            settings,
            endpoints,
            background,
            mut updater,
            stored_keys,
            manager,
            runtime,
            services,
            store,
        } = self;
        let mut registered_keys = None;
        let serve = async {
            background.health.check_before_registering().await;
            services.first_attempts().await;
            let policy = AccessPolicy::resolve(settings.service_policy.clone()).await;
            // Calls wait in the listener's queue until there are keys to check them with.
            let keys = registered_keys.insert(updater.join(stored_keys).await?);
            let service = Arc::new(updater.container_service(Arc::clone(keys), policy));
            let server = Server::new(
                endpoints.rpc,
                Authentication::tokens(settings.security.protections),
                settings.max_frame_bytes,
            );
            tokio::select! {
                outcome = updater.run(keys) => outcome,
                () = server.serve(service) => Err(RunError::PortFailed),
            }
        };
        let shutdown = pin!(shutdown);
        let outcome = tokio::select! {
            outcome = serve => outcome,
            () = shutdown => Ok(()),
            () = background.run(&settings, endpoints.web) => Ok(()),
        };

        let is_unwanted =
            matches!(outcome, Err(RunError::Refused { .. })) || updater.was_told_to_shut_down();
        // As in `ContainerManagerImpl.cleanUpApplicationsOnNMShutDown`.
        if settings.restart.as_ref().is_some_and(|restart| restart.is_supervised) && !is_unwanted {
            let lease = humantime::format_duration(settings.tracker.node_expiry);
            tracing::info!("leaving the containers to the next NodeManager, for up to {lease}");
        } else {
            manager.shut_down();
            background.await_tasks(&settings).await;
            if let (Some(keys), Ok(())) = (registered_keys, &outcome) {
                updater.unregister(&keys).await;
            }
            if background.state.lock().containers().all(Container::has_ended) {
                store.forget_keys().await;
            }
        }
        runtime.shut_down().await;
        services.stop().await;
        if let Err(failure) = store.confirm_writes().await {
            tracing::warn!("the last changes are lost, as {failure}");
        }
        outcome
    }
}

impl Endpoints {
    /// Prefers the `earlier` ports where the site leaves the choice open.
    async fn bind(
        settings: &NodeManagerSettings,
        earlier: &SavedNode,
        saved: &Contents,
    ) -> Result<Self, StartError> {
        let (rpc, port) =
            ports::bind(&settings.address, earlier.port, BACKLOG, ADDRESS_KEY).await?;
        if let Some(lost) = earlier.port.filter(|&earlier| earlier != port)
            && settings.address.port == 0
            && !saved.applications.is_empty()
        {
            let problem = format!(
                "port {lost}, by which running applications know this node, is taken; start again \
                 when it is free, or fix another port, which ends their containers here"
            );
            return Err(StartError::new(ADDRESS_KEY, problem));
        }
        let (web, web_port) =
            ports::bind(&settings.web_address, earlier.web_port, BACKLOG, WEB_ADDRESS_KEY).await?;
        let web = web::open(web, settings).await;
        let web = web.map_err(|error| StartError::new(WEB_ADDRESS_KEY, error))?;
        let named = settings.clone();
        let host = blocking(move || os::host::node_name(&named)).await;
        Ok(Endpoints { id: NodeId::new(&host, port), web_port, rpc, web })
    }
}

impl Background {
    /// Runs every part until it is dropped.
    async fn run(&self, settings: &NodeManagerSettings, web: WebPort) {
        let recovered =
            self.state.lock().applications().map(|application| application.id()).collect();
        let remove_stale_files = async {
            self.stale_files.remove().await;
            former_directories::release(&self.disks, &self.stale_files, &self.state, recovered)
                .await;
        };
        tokio::join!(
            Arc::clone(&self.view).serve(web),
            remove_stale_files,
            self.login.keep_tickets(),
            self.liveness.run(),
            self.localizer.trim_cache(),
            logs::run(&self.logs),
            log_limit::enforce(settings.logs.cap.as_ref(), &self.state, &self.disks, &self.tasks),
            self.monitor.run(),
            self.health.run(),
        );
    }

    /// Waits for the containers' ends, the uploads and the removals. Files are worth any wait, but
    /// a process that is stuck in the kernel may never end.
    async fn await_tasks(&self, settings: &NodeManagerSettings) {
        let stop_timeout = settings.launch.grace + settings.launch.kill_timeout;
        while timeout(stop_timeout, self.tasks.all_finished()).await.is_err() {
            if let Some(stuck) =
                self.state.lock().containers().find(|container| !container.has_ended())
            {
                let id = stuck.grant().id;
                tracing::warn!("leaving {id} to its supervisor, which keeps killing it");
                break;
            }
        }
    }
}

async fn open_executor(
    settings: &NodeManagerSettings,
    former: &Directories,
    store: &Store,
) -> Result<Executor, StartError> {
    let local = [&settings.disks.local[..], &former.local].concat();
    let logs = [&settings.disks.logs[..], &former.logs].concat();
    let hiding = StoreHiding::plan(settings, store.directory()).await;
    let executor = Executor::open(&settings.executor, &Directories { local, logs }, hiding).await;
    executor.map_err(|problem| StartError::new(EXECUTOR_KEY, problem))
}

/// What the next NodeManager needs to know of this one.
fn node_record(
    settings: &NodeManagerSettings,
    mark: String,
    endpoints: &Endpoints,
    services: &Services,
    disks: &Disks,
) -> SavedNode {
    let texts = |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
    SavedNode {
        mark,
        port: Some(endpoints.id.port),
        web_port: Some(endpoints.web_port),
        shuffle_port: services.shuffle_port(),
        identity: settings.restart.as_ref().map(|restart| store::identity(settings, restart)),
        former_local: texts(&disks.former().local),
        former_logs: texts(&disks.former().logs),
    }
}
