//! The subcommands that run a daemon: `resourcemanager`, `nodemanager` and `proxyserver`.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use spinnery_conf::node::NodeManagerSettings;
use spinnery_conf::{Daemon, Site};
use spinnery_nodemanager::NodeManager;
use spinnery_resourcemanager::{ProxyServer, ResourceManager};
use tracing::{info, warn};

use crate::signals::Interrupts;
use crate::yarn::parse_definition;
use crate::{allocator, kerberos_environment};

const SHRINK_INTERVAL: Duration = Duration::from_secs(10);

/// The flags that all daemons accept.
#[derive(clap::Args)]
pub struct Options {
    /// Set a key, overriding the configuration files
    #[arg(short = 'D', value_name = "KEY=VALUE", value_parser = parse_definition)]
    definitions: Vec<(String, String)>,
}

/// A daemon's configuration, in a process that has been prepared to run it.
pub struct Launch {
    site: Site,
    /// Whether `--daemon start` spawned this process and is waiting for it to become ready.
    is_detached: bool,
}

impl Launch {
    /// Loads the configuration, and applies the umask, limits and Kerberos variables that the
    /// `-env.sh` scripts set. It must be called before any thread starts.
    pub fn prepare(
        daemon: Daemon,
        config_dir: &Path,
        options: Options,
        is_detached: bool,
    ) -> anyhow::Result<Self> {
        let site = Site::load(config_dir).for_daemon(daemon).with(options.definitions);
        kerberos_environment::apply(&site)?;
        site.environment().apply_limits();
        raise_open_file_limit();
        Ok(Launch { site, is_detached })
    }
}

pub async fn resource_manager(launch: Launch) -> anyhow::Result<ExitCode> {
    allocator::switch_to_mimalloc();
    let interrupts = Interrupts::listen()?;
    let site = launch.site;
    tokio::spawn(release_free_memory());
    let stop = shutdown_signal(interrupts, launch.is_detached);
    ResourceManager::start(move || site.reload()).await?.run_until(stop).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn node_manager(launch: Launch) -> anyhow::Result<ExitCode> {
    let interrupts = Interrupts::listen()?;
    let settings = NodeManagerSettings::load(&launch.site).accept()?;
    NodeManager::start(settings)
        .await?
        .run_until(shutdown_signal(interrupts, launch.is_detached))
        .await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn proxy_server(launch: Launch) -> anyhow::Result<ExitCode> {
    let interrupts = Interrupts::listen()?;
    ProxyServer::start(&launch.site)
        .await?
        .run_until(shutdown_signal(interrupts, launch.is_detached))
        .await;
    Ok(ExitCode::SUCCESS)
}

/// Raises the soft limit on open files to the hard limit, as a JVM does. Each node,
/// ApplicationMaster, web client and container takes a descriptor, and the usual soft limit is
/// 1,024. Containers inherit the raised limit.
pub fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        warn!(%error, "cannot raise the limit on open files");
    }
}

/// Periodically returns free memory to the kernel. Otherwise the daemon would stay at the size that
/// its largest response or busiest second needed.
async fn release_free_memory() {
    loop {
        tokio::time::sleep(SHRINK_INTERVAL).await;
        allocator::shrink_mimalloc();
    }
}

/// Reports readiness to `--daemon start`, then waits for SIGINT or SIGTERM. A daemon first polls
/// this future once it has started.
async fn shutdown_signal(mut interrupts: Interrupts, is_detached: bool) {
    if is_detached {
        crate::scripts::announce_readiness();
    }
    interrupts.next().await;
    info!("stopping");
}
