//! Starting and stopping a NodeManager.

use std::fmt::Display;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use spinnery_conf::node::NodeManagerSettings;
use spinnery_protocol::rpc::Server;
use spinnery_records::{NodeId, Timestamp};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::cgroups::Cgroups;
use crate::disks::{Directories, Disks};
use crate::executor::Executor;
use crate::executor::hiding::StoreHiding;
use crate::health::{self, Health};
use crate::launch::environment::NodeEnvironment;
use crate::ledger::{Container, NodeState};
use crate::liveness::{self, Liveness};
use crate::localize::{self, Localizer};
use crate::logs::{self, Logs};
use crate::node::Node;
use crate::rpc::container_service::ContainerService;
use crate::rpc::keys::StoredKeys;
use crate::rpc::tracker::{Link, RunError, Tracker};
use crate::services::Services;
use crate::store::records::SavedNode;
use crate::store::{self, Kind, Store};
use crate::tasks::{TaskGroup, blocking};
use crate::{former_directories, leftovers, monitor, os, ports, recovery, web};

/// Connections that wait to be accepted, as all do until the node has registered.
const BACKLOG: u32 = 1024;
const ADDRESS_KEY: &str = "yarn.nodemanager.address";
const WEB_ADDRESS_KEY: &str = "yarn.nodemanager.webapp.address";
const EXECUTOR_KEY: &str = "yarn.nodemanager.linux-container-executor.path";
const CGROUPS_KEY: &str = "yarn.nodemanager.linux-container-executor.cgroups.hierarchy";

/// Why a NodeManager cannot start, and the key that has to do with it.
#[derive(Debug, thiserror::Error)]
#[error("{problem} (see {key})")]
pub struct StartError {
    key: String,
    problem: String,
}

impl StartError {
    pub(crate) fn new(key: &str, problem: impl Display) -> Self {
        StartError { key: key.to_owned(), problem: problem.to_string() }
    }
}

/// A NodeManager that has its ports and directories. A process may hold several.
pub struct NodeManager {
    node: Arc<Node>,
    calls: TcpListener,
    pages: TcpListener,
    keys: StoredKeys,
}

impl NodeManager {
    /// Binds the ports, checks the directories, the executor and the cgroups, starts the services,
    /// and takes back what the store holds.
    pub async fn start(settings: NodeManagerSettings) -> Result<NodeManager, StartError> {
        let (store, mut saved) = Store::open(&settings)?;
        let earlier = recovery::earlier_node(&settings, &saved);
        let (calls, port) =
            ports::bind(&settings.address, earlier.port, BACKLOG, ADDRESS_KEY).await?;
        if let Some(lost) = earlier.port.filter(|&it| settings.address.port == 0 && it != port)
            && !saved.applications.is_empty()
        {
            let problem = format!(
                "port {lost}, by which running applications know this node, is taken; start again \
                 when it is free, or fix another port, which ends their containers here"
            );
            return Err(StartError::new(ADDRESS_KEY, problem));
        }
        let (pages, web_port) =
            ports::bind(&settings.web_address, earlier.web_port, BACKLOG, WEB_ADDRESS_KEY).await?;
        let host = match &settings.host {
            Some(host) => host.clone(),
            None => {
                let address = settings.address.clone();
                blocking(move || os::host::canonical_name(&address)).await
            }
        };
        let id = NodeId::new(&host, port);
        let former = former_directories::find(&settings.disks, &mut saved);
        let local = [&settings.disks.local[..], &former.local].concat();
        let logs = [&settings.disks.logs[..], &former.logs].concat();
        let hiding = StoreHiding::plan(&settings, store.directory()).await;
        let executor =
            Executor::open(&settings.executor, &Directories { local, logs }, hiding).await;
        let executor = executor.map_err(|problem| StartError::new(EXECUTOR_KEY, problem))?;
        let disks =
            Disks::open(&settings.disks, store.is_on().then(|| earlier.mark.clone()), former)?;
        let running = recovery::running(&saved);
        let stop_timeout = settings.launch.grace + settings.launch.kill_timeout;
        leftovers::stop_strays(&disks.claimed(), &running, stop_timeout).await;
        let cgroups = match settings.executor.linux.as_ref().map(|it| (&it.cgroups, &it.path)) {
            Some((Some(cgroups), executor)) => {
                let opened = Cgroups::open(cgroups, &settings.hardware, executor, &running).await;
                Some(opened.map_err(|problem| StartError::new(CGROUPS_KEY, problem))?)
            }
            _ => None,
        };
        let node = Arc::new(Node {
            environment: NodeEnvironment::new(&settings.launch, id.clone(), web_port),
            liveness: Liveness::new(&settings.tracker, saved.silence.as_ref()),
            localizer: Localizer::new(&settings.localizer),
            logs: Logs::open(&disks.all().logs, &settings.logs),
            ledger: Mutex::new(NodeState::new(
                settings.capacity,
                settings.memory_of_ended,
                store.clone(),
            )),
            services: Services::start(&settings, &disks, earlier.shuffle_port).await?,
            health: Health::new(),
            news: Notify::new(),
            registration: Default::default(),
            room_freed: Notify::new(),
            tasks: TaskGroup::default(),
            spent_before: if saved.is_used { os::boot::time() } else { Timestamp(0) },
            leftovers: Default::default(),
            nursery: Default::default(),
            store,
            id,
            web_port,
            disks,
            executor,
            cgroups,
            settings,
        });
        let shuffle_port = node.services.shuffle_port();
        let texts = |paths: &[PathBuf]| paths.iter().map(|it| it.display().to_string()).collect();
        let restart = node.settings.restart.as_ref();
        let record = SavedNode {
            mark: earlier.mark,
            port: Some(port),
            web_port: Some(web_port),
            shuffle_port,
            identity: restart.map(|restart| store::identity(&node.settings, restart)),
            former_local: texts(&node.disks.former().local),
            former_logs: texts(&node.disks.former().logs),
        };
        node.store.put(Kind::Node, "", &record);
        let keys = StoredKeys::take(&node.store, &mut saved);
        recovery::take_back(&node, saved).await;
        node.services.open();
        Ok(NodeManager { node, calls, pages, keys })
    }

    pub fn id(&self) -> &NodeId {
        &self.node.id
    }

    pub fn web_port(&self) -> u16 {
        self.node.web_port
    }

    /// Serves until `shutdown` completes, or the ResourceManager dismisses the node or stays away
    /// too long. Then it ends every container and waits for their processes, unless the site has
    /// said that another NodeManager will follow.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let NodeManager { node, calls, pages, keys } = self;
        let mut tracker = None;
        let shutdown = pin!(shutdown);
        let taken_back = node.ledger().applications.keys().copied().collect();
        let tidy_up = async {
            leftovers::remove(&node).await;
            former_directories::release(&node, taken_back).await;
        };
        let chores = async {
            tokio::join!(
                web::serve(pages, Arc::clone(&node)),
                tidy_up,
                liveness::run(&node),
                localize::trim_cache(&node),
                logs::attend(&node),
                monitor::run(&node),
                health::run(&node),
            )
        };
        let outcome = tokio::select! {
            outcome = serve(&node, calls, keys, &mut tracker) => outcome,
            () = shutdown => Ok(()),
            _ = chores => Ok(()),
        };

        let is_unwanted = matches!(outcome, Err(RunError::Refused { .. }))
            || tracker.as_ref().is_some_and(|tracker| tracker.was_told_to_shut_down);
        // As in `ContainerManagerImpl.cleanUpApplicationsOnNMShutDown`.
        if node.settings.restart.as_ref().is_some_and(|it| it.is_supervised) && !is_unwanted {
            let lease = humantime::format_duration(node.settings.tracker.node_expiry);
            tracing::info!("leaving the containers to the next NodeManager, for up to {lease}");
        } else {
            end_containers(&node).await;
            if let (Some(tracker), Ok(())) = (tracker, &outcome) {
                tracker.leave().await;
            }
            if node.ledger().containers.values().all(Container::has_ended) {
                node.store.forget_keys().await;
            }
        }
        node.nursery.close().await;
        node.services.stop().await;
        if let Err(failure) = node.store.confirm_writes().await {
            tracing::warn!("the last changes are lost, as {failure}");
        }
        outcome
    }
}

async fn end_containers(node: &Node) {
    node.wind_up();
    let stop_timeout = node.settings.launch.grace + node.settings.launch.kill_timeout;
    while timeout(stop_timeout, node.tasks.all_finished()).await.is_err() {
        // Files are worth waiting for, but a process stuck in the kernel may never end.
        let ledger = node.ledger();
        if let Some(stuck) = ledger.containers.values().find(|it| !it.has_ended()) {
            tracing::warn!("leaving {} to its supervisor, which keeps killing it", stuck.grant.id);
            break;
        }
    }
}

/// Calls wait in the listener's queue until registration has brought the keys to check them with.
async fn serve(
    node: &Arc<Node>,
    calls: TcpListener,
    keys: StoredKeys,
    tracker: &mut Option<Tracker>,
) -> Result<(), RunError> {
    if node.settings.health.checks_before_joining {
        health::check_scripts(node).await;
    }
    node.services.first_attempts().await;
    let tracker = tracker.insert(Link::new(Arc::clone(node)).join(keys).await?);
    let service = ContainerService { node: Arc::clone(node), keys: Arc::clone(&tracker.keys) };
    tokio::select! {
        outcome = tracker.run() => outcome,
        () = Server::new(calls, node.settings.max_frame_bytes).serve(Arc::new(service)) => Err(RunError::PortFailed),
    }
}
