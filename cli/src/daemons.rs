//! `spinnery resourcemanager` and `spinnery nodemanager`.

use std::path::PathBuf;
use std::process::ExitCode;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use spinnery_conf::Site;
use spinnery_conf::node::NodeManagerSettings;
use spinnery_nodemanager::NodeManager;
use spinnery_resourcemanager::ResourceManager;
use tracing::info;

use crate::signals::Interrupts;

pub async fn resource_manager(config_dir: PathBuf) -> anyhow::Result<ExitCode> {
    let interrupts = Interrupts::listen()?;
    // Each node and each master holds a connection, and the usual soft limit is 1,024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let manager = ResourceManager::start(move || Site::load(&config_dir)).await?;
    manager.run_until(told_to_stop(interrupts)).await?;
    Ok(ExitCode::SUCCESS)
}

pub async fn node_manager(config_dir: PathBuf) -> anyhow::Result<ExitCode> {
    let interrupts = Interrupts::listen()?;
    let settings = NodeManagerSettings::load(&Site::load(&config_dir)).accept()?;
    NodeManager::start(settings).await?.run_until(told_to_stop(interrupts)).await?;
    Ok(ExitCode::SUCCESS)
}

async fn told_to_stop(mut interrupts: Interrupts) {
    interrupts.next().await;
    info!("stopping");
}
