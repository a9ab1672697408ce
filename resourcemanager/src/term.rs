//! One stretch as the active ResourceManager: a core, its store, and the ports that lead to it.

use std::sync::Arc;
use std::thread::JoinHandle;

use spinnery_conf::{Addresses, ResourceManagerSettings};
use spinnery_protocol::rpc::Server;
use spinnery_schedulers::Trial;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, spawn_blocking};
use tracing::info;

use crate::configuration::TermClaim;
use crate::core::{Core, CoreSettings, Input};
use crate::daemon::{Daemon, RunError, StartError, bind};
use crate::driver::{Clock, ClockWatch, CoreThread, Mailbox, WorkQueues};
use crate::ha::Lease;
use crate::keys::{Keys, SavedKeys};
use crate::racks::Racks;
use crate::rpc::{AmPort, ClientPort, TrackerPort};
use crate::store::{Backend, Contents, Opening, Outcome, Store, StoreHandle};
use crate::threads::Threads;
use crate::{Cluster, launcher, web};

/// What the ports that stay open pass their calls on to.
#[derive(Clone)]
pub struct Active {
    pub cluster: Arc<Cluster>,
    pub web: axum::Router,
}

pub struct Term {
    daemon: Arc<Daemon>,
    cluster: Arc<Cluster>,
    /// Keeps the configuration from being reloaded under the core.
    _claim: TermClaim,
    parts: JoinSet<()>,
    threads: Vec<JoinHandle<()>>,
    /// Those that end the term. Others only make the core refuse new work.
    store_failures: mpsc::UnboundedReceiver<String>,
}

impl Term {
    pub async fn start(
        daemon: &Arc<Daemon>,
        backend: Option<Box<dyn Backend>>,
        lease: Option<Arc<Lease>>,
    ) -> Result<Self, StartError> {
        // Taking over is a restart. Until the term ends, only refreshes change the configuration.
        let claim = daemon.configuration.claim_for_term(lease.is_some()).await;
        let mut settings = ResourceManagerSettings::clone(&daemon.configuration.current());
        // Callers who come while the store is read wait, and are not turned away for 30 seconds.
        let listen = &settings.listen;
        let public = &mut settings.addresses;
        let limit = settings.max_frame_bytes;
        let client = bind(&listen.client, &mut public.client, "address").await?;
        let am = bind(&listen.scheduler, &mut public.scheduler, "scheduler.address").await?;
        let tracker =
            bind(&listen.tracker, &mut public.tracker, "resource-tracker.address").await?;

        let clock = Clock::start();
        let watch = ClockWatch::new(
            clock.monotonic(),
            ClockWatch::tick_for(&CoreSettings::from(&settings)),
        );
        let (core, store, saved_keys) = recover(daemon, &settings, backend, clock).await?;
        let id = core.started_at().as_i64();
        let mailbox = Mailbox::new(lease.clone());
        let (fail, store_failures) = mpsc::unbounded_channel();
        let ends_term = settings.recovery.stops_on_failure || lease.is_some();
        let tell = mailbox.input_sender();
        let report = move |outcome: Outcome| match outcome {
            Ok(batch) => tell(Input::Saved(batch)),
            Err(cause) if ends_term => drop(fail.send(cause.to_string())),
            Err(cause) => tell(Input::SaveFailed(cause.to_string())),
        };
        let writer = store.map(|store| StoreHandle::start(store, report)).transpose();
        let (store, writer) =
            writer.map_err(StartError::Thread)?.map(|(it, thread)| (Arc::new(it), thread)).unzip();
        let (launches, to_launch) = mpsc::unbounded_channel();
        let (trials, to_try) = mpsc::unbounded_channel();
        let (driver, core) = CoreThread::new(
            core,
            clock,
            watch,
            mailbox,
            WorkQueues { launches, trials },
            store.clone(),
        );
        let driver = std::thread::Builder::new().name("core".into()).spawn(|| driver.run());
        let threads = writer.into_iter().chain([driver.map_err(StartError::Thread)?]).collect();

        let cluster = Arc::new(Cluster {
            id,
            web_url: web::url(&settings.addresses.web),
            clock,
            core,
            store,
            keys: Keys::new(&settings, &saved_keys),
            users: Arc::clone(&daemon.users),
            racks: Racks::new(settings.topology.clone()),
            recent: Default::default(),
            configuration: Arc::clone(&daemon.configuration),
            types: settings.resource_types.clone(),
            settings,
        });
        let shared = || Arc::clone(&cluster);
        let mut parts = JoinSet::new();
        let Threads { cluster: for_cluster, clients: for_clients, lists, .. } = &daemon.threads;
        let [client, am, tracker] = [client, am, tracker].map(|it| Server::new(it, limit));
        let client = client.with_threads_for_lists(lists.clone());
        parts.spawn_on(client.serve(Arc::new(ClientPort(shared()))), for_clients);
        parts.spawn_on(am.serve(Arc::new(AmPort(shared()))), for_cluster);
        parts.spawn_on(tracker.serve(Arc::new(TrackerPort(shared()))), for_cluster);
        parts.spawn(web::pages::keep_history(shared()));
        // This ends if the core's thread does.
        parts.spawn(launcher::launch_ams(shared(), to_launch));
        parts.spawn(run_trials(shared(), to_try));
        let own = shared();
        parts.spawn(async move {
            let rolling = own.keys.keep_rolling(saved_keys, clock, own.store.as_deref());
            tokio::join!(rolling, own.watch_queue_file());
        });
        let web = web::router(shared(), lists.clone());
        daemon.active.send_replace(Some(Active { cluster: shared(), web }));

        let Addresses { client, scheduler, tracker, admin, .. } = &cluster.settings.addresses;
        info!(%client, %scheduler, %tracker, %admin, "the ResourceManager is ready");
        Ok(Term {
            daemon: Arc::clone(daemon),
            cluster,
            _claim: claim,
            parts,
            threads,
            store_failures,
        })
    }

    pub fn addresses(&self) -> &Addresses {
        &self.cluster.settings.addresses
    }

    pub async fn failure(&mut self) -> RunError {
        let store_failure = async {
            let cause = self.store_failures.recv().await;
            // The channel closes if the store's thread dies, and at once if there is no store.
            cause.or(self.cluster.store.as_ref().map(|_| "its thread has failed".into()))
        };
        tokio::select! {
            Some(cause) = store_failure => RunError::Store(cause),
            _ = self.parts.join_next() => RunError::PartFailed,
        }
    }

    /// Returns when the ports are closed, and the last changes written if that can be done.
    pub async fn end(mut self) {
        self.daemon.active.send_replace(None);
        self.parts.shutdown().await;
        let threads = std::mem::take(&mut self.threads);
        drop(self);
        let _ = spawn_blocking(|| threads.into_iter().for_each(|thread| drop(thread.join()))).await;
    }
}

impl Drop for Term {
    fn drop(&mut self) {
        self.cluster.core.stop();
    }
}

/// FLEX's dry runs, one at a time. A fault in one ends the term, since its queue may wait for it.
async fn run_trials(cluster: Arc<Cluster>, mut trials: mpsc::UnboundedReceiver<Box<Trial>>) {
    while let Some(trial) = trials.recv().await
        && let Ok(choice) = spawn_blocking(|| trial.run()).await
    {
        cluster.core.tell(Input::TrialFinished(Box::new(choice)));
    }
}

async fn recover(
    daemon: &Daemon,
    settings: &ResourceManagerSettings,
    backend: Option<Box<dyn Backend>>,
    clock: Clock,
) -> Result<(Core, Option<Store>, SavedKeys), StartError> {
    let own = CoreSettings::from(settings);
    let plan = settings.plan.clone();
    let types = settings.resource_types.clone();
    let Some(backend) = backend else {
        return Ok((
            Core::new(clock.monotonic(), own, plan, types),
            None,
            SavedKeys::resumed(None, clock.now()),
        ));
    };
    let opening = Opening {
        now: clock.now(),
        first_epoch: settings.recovery.first_epoch,
        ended_in_memory: settings.max_ended_applications as u64,
        ended_in_store: settings.recovery.max_stored_ended,
    };
    let (store, Contents { recovered, keys }) =
        daemon.opening(move || Store::open(backend, &opening)).await?;
    let core =
        spawn_blocking(move || Core::recover(clock.monotonic(), own, plan, types, recovered)).await;
    Ok((core.map_err(|error| StartError::Thread(error.into()))??, Some(store), keys))
}
