//! Starting and stopping.

use std::io;
use std::sync::Arc;

use spinnery_conf::{Address, Addresses, Refused, ResourceManagerSettings, Site};
use spinnery_protocol::rpc::Server;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::info;

use crate::core::{Core, CoreSettings};
use crate::driver::{Clock, Driver};
use crate::keys::Keys;
use crate::racks::Racks;
use crate::rpc::{AdminPort, ClientPort, MasterPort, TrackerPort};
use crate::users::Users;
use crate::{Cluster, launcher, web};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Configuration(#[from] Refused),
    #[error("cannot listen on {address} ({key}): {cause}")]
    Listen { address: Address, key: String, cause: io::Error },
    #[error("cannot start the scheduling thread: {0}")]
    Thread(io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("a part of the ResourceManager has failed, so all of it stops")]
pub struct RunError;

/// A running ResourceManager. It stops when it is dropped.
pub struct ResourceManager {
    addresses: Addresses,
    parts: JoinSet<()>,
}

impl ResourceManager {
    /// `source` gives the site's files: now, and again at each refresh.
    pub async fn start(
        source: impl Fn() -> Site + Send + Sync + 'static,
    ) -> Result<Self, StartError> {
        let settings = ResourceManagerSettings::load(&source()).accept()?;
        let (listen, mut addresses) = (&settings.listen, settings.addresses.clone());
        let rpc = |listener| Server::new(listener, settings.max_frame_bytes);
        let client = rpc(bind(&listen.client, &mut addresses.client, "address").await?);
        let master =
            rpc(bind(&listen.scheduler, &mut addresses.scheduler, "scheduler.address").await?);
        let tracker =
            rpc(bind(&listen.tracker, &mut addresses.tracker, "resource-tracker.address").await?);
        let admin = rpc(bind(&listen.admin, &mut addresses.admin, "admin.address").await?);
        let web = bind(&listen.web, &mut addresses.web, "webapp.address").await?;

        let clock = Clock::start();
        let (started_at, types) = (clock.now(), settings.resource_types.clone());
        let core = Core::new(
            started_at,
            CoreSettings::from(&settings),
            settings.plan.clone(),
            types.clone(),
        );
        let (launches, to_launch) = mpsc::unbounded_channel();
        let (driver, core) = Driver::new(core, clock, launches);
        std::thread::Builder::new()
            .name("core".into())
            .spawn(|| driver.run())
            .map_err(StartError::Thread)?;

        let cluster = Arc::new(Cluster {
            id: started_at.as_i64(),
            types,
            web_url: web::url(&addresses.web),
            clock,
            core,
            keys: Keys::generate(&settings),
            users: Users::new(settings.groups.clone(), settings.proxy_users.clone()),
            racks: Racks::new(settings.topology.clone()),
            source: Arc::new(source),
            refreshing: Default::default(),
            settings,
        });
        let mut parts = JoinSet::new();
        parts.spawn(client.serve(Arc::new(ClientPort(Arc::clone(&cluster)))));
        parts.spawn(master.serve(Arc::new(MasterPort(Arc::clone(&cluster)))));
        parts.spawn(tracker.serve(Arc::new(TrackerPort(Arc::clone(&cluster)))));
        parts.spawn(admin.serve(Arc::new(AdminPort(Arc::clone(&cluster)))));
        parts.spawn(web::server::serve(web, web::router(Arc::clone(&cluster))));
        // This ends if the core's thread does.
        parts.spawn(launcher::launch_masters(Arc::clone(&cluster), to_launch));
        parts.spawn(async move {
            tokio::join!(cluster.keys.keep_rolling(), cluster.watch_queue_file());
        });

        let Addresses { client, scheduler, tracker, admin, .. } = &addresses;
        info!(%client, %scheduler, %tracker, %admin, "the ResourceManager is ready");
        Ok(ResourceManager { addresses, parts })
    }

    /// With the ports that the system chose, where the site asked for port 0.
    pub fn addresses(&self) -> &Addresses {
        &self.addresses
    }

    pub async fn run_until(mut self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        tokio::select! {
            () = shutdown => Ok(()),
            _ = self.parts.join_next() => Err(RunError),
        }
    }
}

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
