//! Starting and stopping. The admin and web ports are open throughout; the rest is a [`Term`].

use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use spinnery_conf::recovery::{Election, StoreKind};
use spinnery_conf::{Address, Addresses, Refused, ResourceManagerSettings, Site};
use spinnery_protocol::rpc::Server;
use spinnery_records::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::timeout;
use tracing::info;

use crate::configuration::Configuration;
use crate::core::Misfit;
use crate::ha::{self, Wish};
use crate::rpc::AdminGate;
use crate::store::{Backend, Embedded, OpenError};
use crate::term::{Active, Term};
use crate::threads::Threads;
use crate::users::Users;
use crate::web;

/// How long a stop waits for the last write.
const STOP_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Configuration(#[from] Refused),
    #[error("cannot listen on {address} ({key}): {cause}")]
    Listen { address: Address, key: String, cause: io::Error },
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    #[error("cannot use the store in {place}: {cause}")]
    Store { place: String, cause: OpenError },
    #[error(transparent)]
    Misfit(#[from] Misfit),
    #[error(
        "{0} of the ResourceManagers in yarn.resourcemanager.ha.rm-ids have an address on this \
         machine; say which this one is in yarn.resourcemanager.ha.id"
    )]
    UnknownMember(usize),
}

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

/// What lasts from one term to the next.
pub(crate) struct Daemon {
    /// As they were at the start, with this daemon's own addresses.
    pub settings: ResourceManagerSettings,
    pub own_id: Option<String>,
    pub configuration: Arc<Configuration>,
    pub started_at: Timestamp,
    pub users: Arc<Users>,
    pub threads: Threads,
    pub active: watch::Sender<Option<Active>>,
    pub wish: watch::Sender<Wish>,
    /// Why the last try at being active came to an end.
    pub setback: watch::Sender<String>,
}

impl ResourceManager {
    /// `source` gives the site's files: now, and again at each refresh. One that needs ZooKeeper
    /// is a standby when this returns.
    pub async fn start(
        source: impl Fn() -> Site + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let mut settings = ResourceManagerSettings::load(&source()).accept()?;
        let mut own_id = None;
        let mut wish = Wish::Active;
        if let Some(failover) = &settings.recovery.failover {
            let member = ha::own_member(failover).await?.clone();
            wish = if failover.election.is_some() { Wish::Active } else { Wish::Standby };
            (own_id, settings.addresses, settings.listen) =
                (Some(member.id), member.addresses, member.listen);
        }
        let listen = &settings.listen;
        let public = &mut settings.addresses;
        let admin = bind(&listen.admin, &mut public.admin, "admin.address").await?;
        let admin = Server::new(admin, settings.max_frame_bytes);
        let web = bind(&listen.web, &mut public.web, "webapp.address").await?;
        let configuration = Arc::new(Configuration::new(settings.clone(), source));
        let daemon = Arc::new(Daemon {
            own_id,
            started_at: SystemTime::now().into(),
            users: Arc::new(Users::new(Arc::clone(&configuration))),
            configuration,
            threads: Threads::start(settings.threads).map_err(StartError::Thread)?,
            active: watch::Sender::new(None),
            wish: watch::Sender::new(wish),
            setback: watch::Sender::default(),
            settings,
        });

        let (stop, mut stopping) = watch::channel(false);
        let mut addresses = daemon.settings.addresses.clone();
        let mut parts = JoinSet::new();
        if let Some(zookeeper) = daemon.settings.recovery.zookeeper.clone() {
            let daemon = Arc::clone(&daemon);
            info!(admin = %addresses.admin, "the ResourceManager stands by");
            parts.spawn(async move { ha::take_turns(&daemon, &zookeeper, stopping).await });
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
        let gate = Arc::new(AdminGate(Arc::clone(&daemon)));
        let threads = daemon.threads.web.clone();
        parts.spawn(async move {
            // Dropping this ends the web port.
            let mut pages = JoinSet::new();
            pages.spawn_on(web::serve(web, web::front::router(daemon)), &threads);
            tokio::select! {
                () = admin.serve(gate) => {}
                _ = pages.join_next() => {}
            }
            Err(RunError::PartFailed)
        });
        Ok(ResourceManager { addresses, stop, parts })
    }

    /// With the ports that the system chose, where the site asked for port 0.
    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let ended = tokio::select! {
            ended = self.parts.join_next() => ended,
            () = shutdown => {
                self.stop.send_replace(true);
                let stopped = timeout(STOP_LIMIT, self.parts.join_next()).await;
                stopped.map_err(|_| RunError::Store("the last write did not end in time".into()))?
            }
        };
        ended.and_then(Result::ok).unwrap_or(Err(RunError::PartFailed))
    }
}

impl Daemon {
    pub fn is_one_of_several(&self) -> bool {
        self.own_id.is_some()
    }

    pub fn election(&self) -> Option<&Election> {
        self.settings.recovery.failover.as_ref()?.election.as_ref()
    }

    pub fn store_place(&self) -> String {
        match (&self.settings.recovery.store, &self.settings.recovery.zookeeper) {
            (StoreKind::Directory(directory), _) => directory.path.display().to_string(),
            (_, Some(zookeeper)) => format!("ZooKeeper, at {}", zookeeper.root),
            _ => "memory".into(),
        }
    }

    /// Runs what opens or reads the store, which may block and, on a ruined file, panic.
    pub async fn opening<T: Send + 'static>(
        &self,
        open: impl FnOnce() -> Result<T, OpenError> + Send + 'static,
    ) -> Result<T, StartError> {
        let ruined =
            |_| Err(io::Error::other("it is damaged; restore a backup, or move it away").into());
        let opened = spawn_blocking(open).await.unwrap_or_else(ruined);
        opened.map_err(|cause| StartError::Store { place: self.store_place(), cause })
    }

    async fn local_store(&self) -> Result<Option<Box<dyn Backend>>, StartError> {
        let StoreKind::Directory(directory) = self.settings.recovery.store.clone() else {
            return Ok(None);
        };
        Ok(Some(Box::new(self.opening(move || Embedded::start(&directory)).await?)))
    }
}

pub(crate) async fn bind(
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
