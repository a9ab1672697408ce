//! Starting and stopping a NodeManager.

use std::fmt::Display;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use spinnery_conf::Address;
use spinnery_conf::node::NodeManagerSettings;
use spinnery_protocol::rpc::Server;
use spinnery_records::NodeId;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::cgroups::Cgroups;
use crate::disks::Disks;
use crate::executor::Executor;
use crate::health::{self, Health};
use crate::launch::environment::NodeEnvironment;
use crate::ledger::Ledger;
use crate::localize::{self, Localizer};
use crate::logs::{self, Logs};
use crate::node::Node;
use crate::rpc::container_service::ContainerService;
use crate::rpc::tracker::{Link, RunError, Tracker};
use crate::services::Services;
use crate::tasks::{Tasks, blocking};
use crate::{leftovers, monitor, os, web};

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

/// A NodeManager that has its ports and folders. A process may hold several.
pub struct NodeManager {
    node: Arc<Node>,
    calls: TcpListener,
    pages: TcpListener,
}

impl NodeManager {
    /// Binds the ports, checks the folders, the executor and the cgroups, and starts the services.
    pub async fn start(settings: NodeManagerSettings) -> Result<NodeManager, StartError> {
        // As a JVM does. Each container takes two descriptors here, and inherits the limit.
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

        let (calls, port) = bind(&settings.address, "yarn.nodemanager.address").await?;
        let (pages, web_port) =
            bind(&settings.web_address, "yarn.nodemanager.webapp.address").await?;
        let host = match &settings.host {
            Some(host) => host.clone(),
            None => {
                let address = settings.address.clone();
                blocking(move || os::host::canonical_name(&address)).await
            }
        };
        let id = NodeId::new(&host, port);
        let disks = Disks::open(&settings.disks)?;
        let executor = Executor::open(&settings.executor, disks.all()).await;
        let executor = executor.map_err(|problem| StartError::new(EXECUTOR_KEY, problem))?;
        let cgroups = match settings.executor.linux.as_ref().map(|it| (&it.cgroups, &it.path)) {
            Some((Some(cgroups), executor)) => {
                let opened = Cgroups::open(cgroups, &settings.hardware, executor).await;
                Some(opened.map_err(|problem| StartError::new(CGROUPS_KEY, problem))?)
            }
            _ => None,
        };
        let node = Node {
            environment: NodeEnvironment::new(&settings.launch, id.clone(), web_port),
            localizer: Localizer::new(&settings.localizer),
            logs: Logs::open(&disks.all().logs, &settings.logs),
            ledger: Mutex::new(Ledger::new(settings.capacity)),
            services: Services::start(&settings).await?,
            health: Health::new(),
            news: Notify::new(),
            registration: Default::default(),
            room_freed: Notify::new(),
            tasks: Tasks::default(),
            id,
            web_port,
            disks,
            executor,
            cgroups,
            settings,
        };
        Ok(NodeManager { node: Arc::new(node), calls, pages })
    }

    pub fn id(&self) -> &NodeId {
        &self.node.id
    }

    pub fn web_port(&self) -> u16 {
        self.node.web_port
    }

    /// Serves until `shutdown` completes, or the ResourceManager dismisses the node or stays away
    /// too long. Then it ends every container, and waits for their processes.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let NodeManager { node, calls, pages } = self;
        let (mut tracker, shutdown) = (None, pin!(shutdown));
        let chores = async {
            tokio::join!(
                web::serve(pages, Arc::clone(&node)),
                leftovers::remove(&node),
                localize::trim_cache(&node),
                logs::attend(&node),
                monitor::run(&node),
                health::run(&node),
            )
        };
        let outcome = tokio::select! {
            outcome = serve(&node, calls, &mut tracker) => outcome,
            () = shutdown => Ok(()),
            _ = chores => Ok(()),
        };

        node.wind_up();
        let patience = node.settings.launch.grace + node.settings.launch.kill_patience;
        while timeout(patience, node.tasks.all_finished()).await.is_err() {
            // Files are worth waiting for, but a process stuck in the kernel may never end.
            let ledger = node.ledger();
            if let Some(stuck) = ledger.containers.values().find(|it| !it.has_ended()) {
                tracing::warn!(
                    "leaving {} to its supervisor, which keeps killing it",
                    stuck.grant.id
                );
                break;
            }
        }
        if let (Some(tracker), Ok(())) = (tracker, &outcome) {
            tracker.leave().await;
        }
        node.services.stop().await;
        outcome
    }
}

async fn bind(address: &Address, key: &str) -> Result<(TcpListener, u16), StartError> {
    let bound = async {
        let Address { host, port } = address.clone();
        let candidates = blocking(move || os::host::resolve(&host, port)).await?;
        let listener = TcpListener::bind(&candidates[..]).await?;
        listener.local_addr().map(|local| (listener, local.port()))
    };
    bound
        .await
        .map_err(|error| StartError::new(key, format!("cannot listen on {address}: {error}")))
}

/// Calls wait in the listener's queue until registration has brought the keys to check them with.
async fn serve(
    node: &Arc<Node>,
    calls: TcpListener,
    tracker: &mut Option<Tracker>,
) -> Result<(), RunError> {
    if node.settings.health.checks_before_joining {
        health::check_scripts(node).await;
    }
    node.services.first_attempts().await;
    let tracker = tracker.insert(Link::new(Arc::clone(node)).join().await?);
    let service = ContainerService { node: Arc::clone(node), keys: Arc::clone(&tracker.keys) };
    tokio::select! {
        outcome = tracker.run() => outcome,
        () = Server::new(calls, node.settings.max_frame_bytes).serve(Arc::new(service)) => Ok(()),
    }
}
