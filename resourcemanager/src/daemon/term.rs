//! One term as the active ResourceManager: a core, its store, its services, and their ports.

use std::sync::Arc;
use std::thread::JoinHandle;

use spinnery_conf::{Addresses, ResourceManagerSettings};
use spinnery_protocol::rpc::Server;
use spinnery_schedulers::Trial;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use tracing::info;

use super::security::{Sources, TermSecurity};
use super::{Daemon, RunError, StartError, bind};
use crate::configuration::TermLock;
use crate::core::{Core, CoreSettings, Input};
use crate::driver::{Clock, ClockMonitor, CoreHandle, CoreThread, Inbox, WorkQueues};
use crate::events::EventQueue;
use crate::ha::Lease;
use crate::history::History;
use crate::keys::{Keys, SavedKeys};
use crate::launcher::AmLauncher;
use crate::rpc::{AmPort, ClientPort, Encoder, TrackerPort};
use crate::service::{
    AccessControl, AdminService, AmService, ApplicationService, ClusterInfo, NodeService,
    ReportService, Services, WebUrls, feed_renewer,
};
use crate::store::{Backend, Contents, Outcome, SavedSecurity, Store, StoreHandle, StoreOptions};
use crate::tokens::TokenSigner;
use crate::usage::UsageTable;
use crate::{time, web};

/// The time from a start or a failover until this daemon stops being active, and all that runs
/// during it.
pub struct Term {
    daemon: Arc<Daemon>,
    core: Arc<CoreHandle>,
    addresses: Addresses,
    has_store: bool,
    /// Keeps the configuration from being reloaded under the core.
    _configuration_lock: TermLock,
    /// None of these tasks ends unless something has failed.
    parts: JoinSet<()>,
    threads: Vec<JoinHandle<()>>,
    /// The store's failures that end the term. Others only make the core refuse new work.
    store_failures: mpsc::UnboundedReceiver<String>,
}

/// The ports that only the active ResourceManager has.
struct Listeners {
    client: TcpListener,
    am: TcpListener,
    tracker: TcpListener,
}

impl Listeners {
    /// Also returns the daemon's addresses, with the ports that the system gave.
    async fn bind(settings: &ResourceManagerSettings) -> Result<(Self, Addresses), StartError> {
        let listen = &settings.listen;
        let mut public = settings.addresses.clone();
        let listeners = Listeners {
            client: bind(&listen.client, &mut public.client, "address").await?,
            am: bind(&listen.scheduler, &mut public.scheduler, "scheduler.address").await?,
            tracker: bind(&listen.tracker, &mut public.tracker, "resource-tracker.address").await?,
        };
        Ok((listeners, public))
    }
}

impl Term {
    pub async fn start(
        daemon: &Arc<Daemon>,
        backend: Option<Box<dyn Backend>>,
        lease: Option<Arc<Lease>>,
    ) -> Result<Self, StartError> {
        // Taking over is a restart. Until the term ends, only refreshes change the configuration.
        let configuration_lock = daemon.configuration.lock_for_term(lease.is_some()).await;
        let settings = daemon.configuration.current();
        // Callers who come while the store is read wait, and are not refused for 30 seconds.
        let (listeners, addresses) = Listeners::bind(&settings).await?;

        let clock = Clock::start();
        let tick = ClockMonitor::tick_for(&CoreSettings::from(&*settings));
        let clock_monitor = ClockMonitor::new(clock.monotonic(), tick);
        let TermStart { core, store, keys: saved_keys, security } =
            recover(daemon, &settings, backend, clock).await?;
        let cluster_id = core.started_at().as_i64();

        let inbox = Inbox::new(lease.clone());
        let (fail, store_failures) = mpsc::unbounded_channel();
        let ends_term = settings.recovery.stops_on_failure || lease.is_some();
        let send_input = inbox.input_sender();
        let report = move |outcome: Outcome| match outcome {
            Ok(batch) => send_input(Input::Saved(batch)),
            Err(cause) if ends_term => drop(fail.send(cause.to_string())),
            Err(cause) => send_input(Input::SaveFailed(cause.to_string())),
        };
        let writer = store.map(|store| StoreHandle::start(store, report)).transpose();
        let (store, store_thread) = writer.map_err(StartError::Thread)?.unzip();
        let store = store.map(Arc::new);

        let (launches, to_launch) = mpsc::unbounded_channel();
        let (trials, to_try) = mpsc::unbounded_channel();
        let events = Arc::new(EventQueue::default());
        let (tokens, token_work) = mpsc::unbounded_channel();
        let work_queues = WorkQueues { launches, trials, tokens, events: Arc::clone(&events) };
        let (driver, core) =
            CoreThread::new(core, clock, clock_monitor, inbox, work_queues, store.clone());
        let core_thread = std::thread::Builder::new().name("core".into()).spawn(|| driver.run());
        let core_thread = core_thread.map_err(StartError::Thread)?;
        let mut term = Term {
            daemon: Arc::clone(daemon),
            core: Arc::new(core),
            addresses,
            has_store: store.is_some(),
            _configuration_lock: configuration_lock,
            parts: JoinSet::new(),
            threads: store_thread.into_iter().chain([core_thread]).collect(),
            store_failures,
        };

        let keys = Keys::new(&settings, &saved_keys);
        let sources =
            Sources { core: &term.core, store: store.as_ref(), cluster_id, keys, saved: security };
        let security = TermSecurity::start(daemon, &settings, sources).await?;
        let expiring = Arc::clone(&security.delegation);
        term.parts.spawn(async move { expiring.remove_expired_periodically().await });
        if let Some(renewer) = &security.renewer {
            term.parts.spawn(feed_renewer(Arc::clone(renewer), token_work));
        }
        let launcher = AmLauncher {
            core: Arc::clone(&term.core),
            tokens: Arc::clone(&security.signer),
            certificate_authority: security.certificate_authority.clone(),
            protections: settings.security.protections,
        };
        // The launcher ends if the core's thread does.
        term.parts.spawn(launcher.run(to_launch));
        term.parts.spawn(run_trials(Arc::clone(&term.core), to_try));
        term.parts.spawn(roll_keys(Arc::clone(&security.signer), saved_keys, store));
        let history = term.start_history(events);
        term.serve(&settings, listeners, security, history);

        let Addresses { client, scheduler, tracker, admin, .. } = &term.addresses;
        info!(%client, %scheduler, %tracker, %admin, "the ResourceManager is ready");
        Ok(term)
    }

    /// Starts the consumers of the core's events, and the sampling of its figures.
    fn start_history(&mut self, events: Arc<EventQueue>) -> Arc<History> {
        let history = Arc::new(History::default());
        let consumer = Arc::clone(&history);
        self.parts.spawn(async move { events.deliver(&[consumer]).await });
        let sampled = Arc::clone(&history);
        let core = Arc::clone(&self.core);
        self.parts.spawn(async move { sampled.utilization.sample_periodically(&core).await });
        history
    }

    /// Builds the services, and lets the RPC and web ports reach them.
    fn serve(
        &mut self,
        settings: &ResourceManagerSettings,
        listeners: Listeners,
        security: TermSecurity,
        history: Arc<History>,
    ) {
        let Daemon {
            configuration,
            node_principals,
            ports,
            authenticator,
            authorizer,
            ha,
            web_routes,
            threads,
            ..
        } = &*self.daemon;
        let TermSecurity { signer: tokens, delegation, renewer, certificate_authority } = security;
        let core = || Arc::clone(&self.core);
        let usage = Arc::new(UsageTable::default());
        let urls = WebUrls::new(
            settings.security.web_scheme(),
            &self.addresses.web,
            settings.web_proxy.address.as_ref(),
        );
        let info = ClusterInfo {
            id: tokens.cluster_id(),
            resource_types: settings.resource_types.clone(),
            client_address: self.addresses.client.clone(),
            urls: urls.clone(),
            has_store: self.has_store,
        };
        let admin = AdminService::new(core(), Arc::clone(configuration), Arc::clone(authenticator));
        let services = Arc::new(Services {
            authenticator: Arc::clone(authenticator),
            access: AccessControl::new(Arc::clone(configuration)),
            applications: ApplicationService::new(
                core(),
                Arc::clone(configuration),
                Arc::clone(authenticator),
            ),
            admin,
            reports: ReportService::new(core(), info, Arc::clone(&usage), history),
            tokens: delegation,
            renewer: renewer.clone(),
            certificate_authority,
        });
        let nodes =
            NodeService::new(core(), settings.topology.clone(), Arc::clone(&usage), renewer);

        let encoder = Arc::new(Encoder::new(settings.resource_types.clone(), urls, tokens));
        let client_port =
            ClientPort::new(Arc::clone(&services), authorizer.clone(), Arc::clone(&encoder));
        let ams = AmService::new(core(), settings.distributed_scheduling_nodes);
        let am_port = AmPort::new(ams, authorizer.clone(), Arc::clone(&encoder));
        let tracker_port = TrackerPort::new(
            nodes,
            node_principals.clone(),
            authorizer.clone(),
            encoder,
            settings.heartbeat_interval,
        );
        let server = |listener, authentication| {
            Server::new(listener, authentication, settings.max_frame_bytes)
        };
        let client =
            server(listeners.client, ports.client()).with_threads_for_lists(threads.lists.clone());
        self.parts.spawn_on(client.serve(Arc::new(client_port)), &threads.clients);
        let am = server(listeners.am, ports.scheduler());
        self.parts.spawn_on(am.serve(Arc::new(am_port)), &threads.cluster);
        let tracker = server(listeners.tracker, ports.without_tokens());
        self.parts.spawn_on(tracker.serve(Arc::new(tracker_port)), &threads.cluster);

        self.parts.spawn(async move { usage.expire_periodically(time::now).await });
        let watcher = Arc::clone(&services);
        self.parts.spawn(async move { watcher.admin.watch_queue_file().await });
        let routes = web::routes(Arc::clone(&services), configuration, threads.lists.clone());
        web_routes.set_active_routes(Some(routes));
        ha.set_active(Some(services));
    }

    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Waits until a part of the term fails.
    pub async fn failure(&mut self) -> RunError {
        let store_failure = async {
            let cause = self.store_failures.recv().await;
            // The channel closes if the store's thread dies, and at once if there is no store.
            cause.or_else(|| self.has_store.then(|| "its thread has failed".into()))
        };
        tokio::select! {
            Some(cause) = store_failure => RunError::Store(cause),
            _ = self.parts.join_next() => RunError::PartFailed,
        }
    }

    /// Returns when the ports are closed, and the last changes written if that can be done.
    pub async fn end(mut self) {
        self.daemon.ha.set_active(None);
        self.daemon.web_routes.set_active_routes(None);
        self.parts.shutdown().await;
        let threads = std::mem::take(&mut self.threads);
        drop(self);
        let _ = spawn_blocking(|| threads.into_iter().for_each(|thread| drop(thread.join()))).await;
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.core.stop();
    }
}

/// Runs FLEX's trials, one at a time. A panic in one ends the term, since its queue may wait for
/// it.
async fn run_trials(core: Arc<CoreHandle>, mut trials: mpsc::UnboundedReceiver<Box<Trial>>) {
    while let Some(trial) = trials.recv().await
        && let Ok(choice) = spawn_blocking(|| trial.run()).await
    {
        core.send(Input::TrialFinished(Box::new(choice)));
    }
}

async fn roll_keys(tokens: Arc<TokenSigner>, saved: SavedKeys, store: Option<Arc<StoreHandle>>) {
    let store = store.as_deref();
    let save = |keys| async move {
        match store {
            Some(store) => store.save_keys(keys).await,
            None => Ok(()),
        }
    };
    tokens.keys().keep_rolling(saved, time::now, save).await;
}

/// What a term starts from.
struct TermStart {
    core: Core,
    store: Option<Store>,
    keys: SavedKeys,
    security: SavedSecurity,
}

/// Builds the core from what the store holds, or an empty one if there is no store.
async fn recover(
    daemon: &Daemon,
    settings: &ResourceManagerSettings,
    backend: Option<Box<dyn Backend>>,
    clock: Clock,
) -> Result<TermStart, StartError> {
    let own = CoreSettings::from(settings);
    let plan = settings.plan.clone();
    let types = settings.resource_types.clone();
    let Some(backend) = backend else {
        return Ok(TermStart {
            core: Core::new(clock.monotonic(), own, plan, types),
            store: None,
            keys: SavedKeys::resumed(None, time::now()),
            security: SavedSecurity::default(),
        });
    };
    let opening = StoreOptions {
        now: time::now(),
        first_epoch: settings.recovery.first_epoch,
        completed_in_memory: settings.max_completed_applications as u64,
        completed_in_store: settings.recovery.max_stored_completed,
    };
    let (store, Contents { recovered, keys, security }) =
        daemon.open_store(move || Store::open(backend, &opening)).await?;
    let core =
        spawn_blocking(move || Core::recover(clock.monotonic(), own, plan, types, recovered)).await;
    let core = core.map_err(|error| StartError::Thread(error.into()))??;
    Ok(TermStart { core, store: Some(store), keys, security })
}
