//! `spinnery resourcemanager`, `nodemanager` and `proxyserver`.

use std::path::PathBuf;
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use spinnery_conf::Site;
use spinnery_conf::node::NodeManagerSettings;
use spinnery_nodemanager::NodeManager;
use spinnery_resourcemanager::{ProxyServer, ResourceManager};
use tracing::info;

use crate::signals::Interrupts;

pub async fn resource_manager(config_dir: PathBuf, is_detached: bool) -> anyhow::Result<ExitCode> {
    let interrupts = Interrupts::listen()?;
    allow_many_connections()?;
    let manager = ResourceManager::start(move || Site::load(&config_dir)).await?;
    manager.run_until(told_to_stop(interrupts, is_detached)).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn node_manager(config_dir: PathBuf, is_detached: bool) -> anyhow::Result<ExitCode> {
    let interrupts = Interrupts::listen()?;
    let settings = NodeManagerSettings::load(&Site::load(&config_dir)).accept()?;
    NodeManager::start(settings).await?.run_until(told_to_stop(interrupts, is_detached)).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn proxy_server(config_dir: PathBuf, is_detached: bool) -> anyhow::Result<ExitCode> {
    let interrupts = Interrupts::listen()?;
    allow_many_connections()?;
    ProxyServer::start(&Site::load(&config_dir))
        .await?
        .run_until(told_to_stop(interrupts, is_detached))
        .await;
    Ok(ExitCode::SUCCESS)
}

/// Each node, master and viewer holds a connection, and the usual soft limit is 1,024.
fn allow_many_connections() -> rustix::io::Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })
}

/// A daemon begins to wait for this once it has started.
async fn told_to_stop(mut interrupts: Interrupts, is_detached: bool) {
    if is_detached {
        crate::scripts::announce_readiness();
    }
    interrupts.next().await;
    info!("stopping");
}
