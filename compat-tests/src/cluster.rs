//! Starts and stops the daemons of either implementation, as separate processes.

use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::hadoop_home;
use crate::java::Java;
use crate::process::{Process, wait_for};
use crate::site::{NODE_VARIABLE, Site};
use crate::suite::Suite;
use crate::tools::java_home;

pub const START_TIMEOUT: Duration = Duration::from_secs(240);
pub const STOP_TIMEOUT: Duration = Duration::from_secs(60);

/// The implementation of YARN that a run tests.
pub enum Implementation {
    /// Spinnery, with the path of its program.
    Spinnery(PathBuf),
    Apache,
}

#[derive(Clone, Copy)]
enum Daemon {
    ResourceManager,
    NodeManager,
}

impl Implementation {
    fn command(&self, daemon: Daemon, site: &Site, java: &Java) -> Result<Command> {
        let (verb, class) = match daemon {
            Daemon::ResourceManager => ("resourcemanager", "ResourceManager"),
            Daemon::NodeManager => ("nodemanager", "NodeManager"),
        };
        let mut command;
        match self {
            Self::Spinnery(program) => {
                command = match (&site.other_users, daemon) {
                    (Some(users), Daemon::NodeManager) => users.node_manager(),
                    _ => Command::new(program),
                };
                command.arg(verb).arg("--config").arg(&site.directory);
            }
            Self::Apache => {
                let mut added = vec![site.directory.clone()];
                if let Some(home) = &site.hadoop_home {
                    added.extend(hadoop_home::shuffle_jars(home)?);
                }
                command = java.command(Some(std::env::join_paths(added)?.as_ref()))?;
                command.arg(format!("org.apache.hadoop.yarn.server.{verb}.{class}"));
            }
        }
        // Hadoop's scripts export these before they start a daemon.
        command.env("JAVA_HOME", java_home()?).env("HADOOP_CONF_DIR", &site.directory);
        command.env("MALLOC_ARENA_MAX", "4");
        command.envs(site.daemon_environment.iter().cloned());
        if let Some(home) = &site.hadoop_home {
            command.envs(hadoop_home::VARIABLES.map(|name| (name, home)));
        }
        // For a suite that runs one of the harness's classes as an auxiliary service.
        command.env("COMPAT_CLASSES", &java.classes);
        // No container may see this: it is on no whitelist.
        command.env("COMPAT_DAEMON_SECRET", "leaked");
        Ok(match (daemon, site.local_disk_mb) {
            (Daemon::NodeManager, Some(size)) => crate::small_disk::confine(&command, size),
            _ => command,
        })
    }
}

/// Running daemons. Dropping them kills them.
pub struct Cluster {
    /// The ResourceManager comes first.
    daemons: Vec<Process>,
}

impl Cluster {
    /// Returns once the ResourceManager listens. Nodes may not have registered yet.
    pub fn start(
        implementation: &Implementation,
        site: &Site,
        suite: &Suite,
        java: &Java,
        root: &Path,
    ) -> Result<Self> {
        let start = |name: &str, daemon| {
            let is_apache = suite.apache.iter().any(|daemon| daemon == name);
            let implementation = if is_apache { &Implementation::Apache } else { implementation };
            let mut command = implementation.command(daemon, site, java)?;
            command.envs(suite.time_zone.iter().map(|zone| ("TZ", zone)));
            Process::start(name, command.current_dir(root).env(NODE_VARIABLE, name), root)
        };
        let mut cluster =
            Self { daemons: vec![start("resourcemanager", Daemon::ResourceManager)?] };
        let listens = |address| TcpStream::connect(address).is_ok();
        wait_for("the ResourceManager to listen", START_TIMEOUT, || {
            cluster.ensure_running()?;
            Ok(site.rpc_addresses.iter().all(listens).then_some(()))
        })?;
        for number in 1..=suite.nodes {
            cluster.daemons.push(start(&format!("node{number}"), Daemon::NodeManager)?);
        }
        Ok(cluster)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        self.daemons.iter_mut().try_for_each(Process::ensure_running)
    }

    /// Fails if a daemon does not stop on SIGTERM.
    pub fn stop(mut self) -> Result<()> {
        self.daemons.iter_mut().rev().try_for_each(|daemon| daemon.stop(STOP_TIMEOUT).map(drop))
    }
}
