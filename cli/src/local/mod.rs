//! `spinnery local`: a ResourceManager and its NodeManagers in this one process.

mod guest;
mod site;

use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use spinnery_conf::Address;
use spinnery_nodemanager::NodeManager;
use spinnery_protocol::wire;
use spinnery_resourcemanager::ResourceManager;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::session::Session;
use crate::signals::Interrupts;
use crate::terminal::{note, shell_word};
use guest::Ending;
use site::LocalSite;

#[derive(clap::Args)]
#[command(after_help = "With --config DIR it takes queues and limits from there, and still keeps \
    to loopback.\n\nExample:\n  spinnery local -- spark-submit --master yarn pi.py")]
pub struct Local {
    /// How many NodeManagers to run
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=100))]
    nodes: u16,

    /// Run this with HADOOP_CONF_DIR set, then stop and exit with its status
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Local {
    pub async fn run(self, base: Option<&Path>) -> anyhow::Result<ExitCode> {
        let mut interrupts = Interrupts::listen()?;
        crate::daemons::allow_many_open_files();
        let root = tempfile::Builder::new()
            .prefix("spinnery-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir();
        let root = root.context("cannot make a directory for the cluster's files; set TMPDIR")?;
        let mut site = LocalSite::create(root.path(), base)?;
        let source = site.clone();
        let manager = ResourceManager::start(move || source.load()).await?;
        site.publish(manager.addresses())?;

        let (stop, stopping) = watch::channel(());
        let mut nodes = JoinSet::new();
        let ending = async {
            for number in 1..=self.nodes {
                let node = NodeManager::start(site.for_node(number)?).await?;
                let mut stopping = stopping.clone();
                nodes.spawn(node.run_until(async move { drop(stopping.changed().await) }));
            }
            tokio::select! {
                ending = self.attend(&site.directory, &manager.addresses().web, &mut interrupts) => ending,
                Some(stopped) = nodes.join_next() => {
                    stopped??;
                    anyhow::bail!("a NodeManager has stopped")
                }
            }
        };
        let ending = ending.await;

        // The ResourceManager goes last, so that the nodes can take their leave of it.
        drop(stop);
        nodes.join_all().await;
        drop(manager);
        if let Ok(Ending::Exited(status)) = ending {
            return Ok(status);
        }
        guest::end_descendants();
        ending.map(|(Ending::Exited(status) | Ending::Interrupted(status))| status)
    }

    async fn attend(
        &self,
        config_dir: &Path,
        pages: &Address,
        interrupts: &mut Interrupts,
    ) -> anyhow::Result<Ending> {
        tokio::select! {
            joined = self.await_nodes(config_dir) => joined?,
            interrupt = interrupts.next() => return Ok(Ending::Interrupted(interrupt.exit_code())),
        }
        if let [program, arguments @ ..] = &self.command[..] {
            return guest::run(program, arguments, config_dir, interrupts).await;
        }
        note(format_args!("the cluster's pages are at http://{pages}/"));
        note("it is up until Ctrl-C. To use it from another shell:");
        let quoted = shell_word(&config_dir.to_string_lossy());
        writeln!(io::stdout(), "export HADOOP_CONF_DIR={quoted} YARN_CONF_DIR={quoted}")?;
        interrupts.next().await;
        Ok(Ending::Exited(ExitCode::SUCCESS))
    }

    async fn await_nodes(&self, config_dir: &Path) -> anyhow::Result<()> {
        let mut session = Session::open(config_dir)?;
        while session
            .client
            .call(&wire::GetClusterMetricsRequest::new())
            .await?
            .cluster_metrics
            .num_node_managers()
            < self.nodes.into()
        {
            sleep(Duration::from_millis(2)).await;
        }
        Ok(())
    }
}
