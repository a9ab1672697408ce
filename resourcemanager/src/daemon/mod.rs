//! Starts and stops the ResourceManager, and connects its parts.
//!
//! The admin and web ports are open for the daemon's whole life, on a standby too. Everything else
//! belongs to a [`Term`].

mod authentication;
mod election;
mod proxy_server;
mod secrets;
mod security;
mod term;
mod threads;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use spinnery_conf::recovery::{Election, StoreKind};
use spinnery_conf::{Address, Addresses, InvalidConfiguration, ResourceManagerSettings, Site};
use spinnery_protocol::rpc::Server;
use spinnery_security::canonical_host_name;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use tracing::info;

use crate::configuration::{Configuration, load_settings};
use crate::core::UnrecoverableApplication;
use crate::login::{DaemonLogin, LoginError};
use crate::rpc::HaPort;
use crate::service::{Authenticator, HaService, NodePrincipals, ServiceAuthorizer};
use crate::store::{Backend, EmbeddedBackend, OpenError};
use crate::{ha, web};
use authentication::PortAuthentication;
pub use proxy_server::ProxyServer;
use term::Term;
use threads::Threads;

/// How long a stop waits for the last write.
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

/// Why the ResourceManager or the proxy server could not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Configuration(#[from] InvalidConfiguration),
    #[error(transparent)]
    Login(#[from] LoginError),
    #[error(transparent)]
    WebPort(#[from] web::WebPortError),
    #[error("cannot listen on {address} ({key}): {cause}")]
    Listen { address: Address, key: String, cause: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("cannot use the store in {place}: {cause}")]
    Store { place: String, cause: OpenError },
    #[error(transparent)]
    UnrecoverableApplication(#[from] UnrecoverableApplication),
    #[error(
        "{0} of the ResourceManagers in yarn.resourcemanager.ha.rm-ids have an address on this \
         machine; say which this one is in yarn.resourcemanager.ha.id"
    )]
    UnknownMember(usize),
}

/// Why a running ResourceManager has stopped by itself.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("a part of the ResourceManager has failed, so all of it stops")]
    PartFailed,
    #[error("the store cannot be written: {0}")]
    Store(String),
    #[error(transparent)]
    Start(#[from] StartError),
}

/// A running ResourceManager. It stops when it is dropped.
pub struct ResourceManager {
    addresses: Addresses,
    stop: watch::Sender<bool>,
    parts: JoinSet<Result<(), RunError>>,
}

/// What lasts from one term to the next. Only this module and its children see it.
struct Daemon {
    configuration: Arc<Configuration>,
    /// Absent under simple authentication, as are `node_principals`.
    login: Option<Arc<DaemonLogin>>,
    node_principals: Option<Arc<NodePrincipals>>,
    ports: PortAuthentication,
    authenticator: Arc<Authenticator>,
    authorizer: ServiceAuthorizer,
    ha: Arc<HaService>,
    web_routes: Arc<web::DaemonRoutes>,
    threads: Threads,
}

impl ResourceManager {
    /// Starts the daemon. `source` gives the site's files: now, and again at each refresh. A daemon
    /// that needs ZooKeeper is a standby when this returns.
    pub async fn start(
        source: impl Fn() -> Site + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let mut settings = load_settings(&source())?;
        let mut own_id = None;
        if let Some(failover) = &settings.recovery.failover {
            let member = match ha::own_members(failover).await[..] {
                [only] => only.clone(),
                ref others => return Err(StartError::UnknownMember(others.len())),
            };
            own_id = Some(member.id);
            settings.addresses = member.addresses;
            settings.listen = member.listen;
        }
        let login = log_in(&mut settings).await?;
        let ports = PortAuthentication::new(login.as_deref(), settings.security.protections);
        let listen = &settings.listen;
        let public = &mut settings.addresses;
        let admin = bind(&listen.admin, &mut public.admin, "admin.address").await?;
        let admin = Server::new(admin, ports.without_tokens(), settings.max_frame_bytes);
        let web = bind(&listen.web, &mut public.web, "webapp.address").await?;
        let web = web::open(web, &settings).await?;
        let threads = Threads::start(settings.threads).map_err(StartError::Thread)?;
        let mut addresses = settings.addresses.clone();
        let zookeeper = settings.recovery.zookeeper.clone();

        let configuration = Arc::new(Configuration::new(settings, source));
        let authenticator = Arc::new(Authenticator::new(Arc::clone(&configuration), login.clone()));
        let authorizer =
            ServiceAuthorizer::new(Arc::clone(&configuration), Arc::clone(&authenticator));
        let node_principals = login.as_ref().map(|login| {
            Arc::new(NodePrincipals::new(login.node_principal.clone(), canonical_host_name))
        });
        let ha = HaService::new(own_id, Arc::clone(&configuration), Arc::clone(&authenticator));
        let ha = Arc::new(ha);
        let web_routes =
            Arc::new(web::DaemonRoutes::new(Arc::clone(&ha), Arc::clone(&configuration)));
        let daemon = Arc::new(Daemon {
            configuration,
            login,
            node_principals,
            ports,
            authenticator,
            authorizer,
            ha,
            web_routes,
            threads,
        });

        let (stop, mut stopping) = watch::channel(false);
        let mut parts = JoinSet::new();
        if let Some(zookeeper) = zookeeper {
            let daemon = Arc::clone(&daemon);
            info!(admin = %addresses.admin, "the ResourceManager stands by");
            parts.spawn(async move { election::run(&daemon, &zookeeper, stopping).await });
        } else {
            let mut term = Term::start(&daemon, daemon.local_store().await?, None).await?;
            addresses = term.addresses().clone();
            parts.spawn(async move {
                let outcome = tokio::select! {
                    _ = stopping.changed() => Ok(()),
                    failure = term.failure() => Err(failure),
                };
                term.end().await;
                outcome
            });
        }
        let port = Arc::new(HaPort::new(Arc::clone(&daemon.ha), daemon.authorizer.clone()));
        parts.spawn(async move {
            // Dropping this ends the web port.
            let mut pages = JoinSet::new();
            pages.spawn_on(Arc::clone(&daemon.web_routes).serve(web), &daemon.threads.web);
            tokio::select! {
                () = admin.serve(port) => {}
                _ = pages.join_next() => {}
            }
            Err(RunError::PartFailed)
        });
        Ok(ResourceManager { addresses, stop, parts })
    }

    /// The addresses that it listens on, with the ports that the system chose where the site asked
    /// for port 0.
    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    /// Runs until `shutdown` completes or a part fails. After `shutdown` it waits for the store's
    /// last write.
    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let ended = tokio::select! {
            ended = self.parts.join_next() => ended,
            () = shutdown => {
                self.stop.send_replace(true);
                let stopped = timeout(STOP_TIMEOUT, self.parts.join_next()).await;
                stopped.map_err(|_| RunError::Store("the last write did not end in time".into()))?
            }
        };
        ended.and_then(Result::ok).unwrap_or(Err(RunError::PartFailed))
    }
}

impl Daemon {
    fn election(&self) -> Option<Election> {
        self.configuration.current().recovery.failover.as_ref()?.election.clone()
    }

    /// Where the store is, for messages.
    fn store_place(&self) -> String {
        let settings = self.configuration.current();
        match (&settings.recovery.store, &settings.recovery.zookeeper) {
            (StoreKind::Directory(directory), _) => directory.path.display().to_string(),
            (_, Some(zookeeper)) => format!("ZooKeeper, at {}", zookeeper.root),
            _ => "memory".into(),
        }
    }

    /// Runs what opens or reads the store, which may block and, on a damaged file, panic.
    async fn open_store<T: Send + 'static>(
        &self,
        open: impl FnOnce() -> Result<T, OpenError> + Send + 'static,
    ) -> Result<T, StartError> {
        let damaged =
            |_| Err(io::Error::other("it is damaged; restore a backup, or move it away").into());
        let opened = spawn_blocking(open).await.unwrap_or_else(damaged);
        opened.map_err(|cause| self.store_error(cause))
    }

    fn store_error(&self, cause: OpenError) -> StartError {
        StartError::Store { place: self.store_place(), cause }
    }

    /// Opens the embedded store, if that is the configured one.
    async fn local_store(&self) -> Result<Option<Box<dyn Backend>>, StartError> {
        let StoreKind::Directory(directory) = self.configuration.current().recovery.store.clone()
        else {
            return Ok(None);
        };
        Ok(Some(Box::new(self.open_store(move || EmbeddedBackend::start(&directory)).await?)))
    }
}

/// Under Kerberos, checks the daemon's keytab and makes its principal the daemon's user.
async fn log_in(
    settings: &mut ResourceManagerSettings,
) -> Result<Option<Arc<DaemonLogin>>, StartError> {
    let copy = settings.clone();
    let started = spawn_blocking(move || DaemonLogin::start(&copy)).await;
    let login = started.map_err(|error| StartError::Thread(error.into()))??;
    if let Some(login) = &login {
        settings.set_user(login.user.clone());
    }
    Ok(login.map(Arc::new))
}

/// Listens on `address`, and puts the port that the system gave into `public`.
async fn bind(
    address: &Address,
    public: &mut Address,
    key: &'static str,
) -> Result<TcpListener, StartError> {
    let key = || format!("yarn.resourcemanager.{key}");
    let failed = |cause| StartError::Listen { address: address.clone(), key: key(), cause };
    let listener = TcpListener::bind(address.to_string()).await.map_err(failed)?;
    public.port = listener.local_addr().map_err(failed)?.port();
    Ok(listener)
}
