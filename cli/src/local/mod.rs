//! `spinnery local`: a whole cluster, of a ResourceManager and its NodeManagers, in one process.

mod site;
mod user_command;

use std::ffi::OsString;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use spinnery_conf::{Address, Site};
use spinnery_nodemanager::NodeManager;
use spinnery_protocol::wire;
use spinnery_resourcemanager::ResourceManager;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::session::Session;
use crate::signals::Interrupts;
use crate::terminal::{print_note, shell_quote};
use site::LocalSite;
use user_command::Termination;

/// The flags of `spinnery local`.
#[derive(clap::Args)]
#[command(
    after_help = "With --config DIR it takes queues and limits from there, and still listens \
    only on loopback. It refuses a site that asks for Kerberos or HTTPS.\n\nExample:\n  spinnery local -- spark-submit --master yarn pi.py"
)]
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
        crate::daemons::raise_open_file_limit();
        let root = tempfile::Builder::new()
            .prefix("spinnery-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir();
        let root = root.context("cannot create a directory for the cluster's files; set TMPDIR")?;
        let mut site = LocalSite::create(root.path(), base)?;
        site.refuse_secure_site()?;
        let source = site.clone();
        let resource_manager = ResourceManager::start(move || source.load()).await?;
        site.publish(resource_manager.addresses())?;

        let (stop, stopping) = watch::channel(());
        let mut nodes = JoinSet::new();
        let termination = async {
            for number in 1..=self.nodes {
                let node = NodeManager::start(site.node_settings(number)?).await?;
                let mut stopping = stopping.clone();
                nodes.spawn(node.run_until(async move { drop(stopping.changed().await) }));
            }
            let web_address = &resource_manager.addresses().web;
            tokio::select! {
                termination = self.serve(&site.directory, web_address, &mut interrupts) => termination,
                Some(stopped) = nodes.join_next() => {
                    stopped??;
                    anyhow::bail!("a NodeManager has stopped")
                }
            }
        };
        let termination = termination.await;

        // The ResourceManager stops last, so that the nodes can unregister.
        drop(stop);
        nodes.join_all().await;
        drop(resource_manager);
        if let Ok(Termination::Exited(status)) = termination {
            return Ok(status);
        }
        user_command::kill_descendants();
        termination.map(|(Termination::Exited(status) | Termination::Interrupted(status))| status)
    }

    /// Waits for the nodes to register. Then runs the user's command, or without one waits for a
    /// signal.
    async fn serve(
        &self,
        config_dir: &Path,
        web_address: &Address,
        interrupts: &mut Interrupts,
    ) -> anyhow::Result<Termination> {
        tokio::select! {
            registered = self.await_nodes(config_dir) => registered?,
            interrupt = interrupts.next() => return Ok(Termination::Interrupted(interrupt.exit_code())),
        }
        if let [program, arguments @ ..] = &self.command[..] {
            return user_command::run(program, arguments, config_dir, interrupts).await;
        }
        print_note(format_args!("the cluster's pages are at http://{web_address}/"));
        print_note("it is up until Ctrl-C. To use it from another shell:");
        let quoted = shell_quote(&config_dir.to_string_lossy());
        writeln!(io::stdout(), "export HADOOP_CONF_DIR={quoted} YARN_CONF_DIR={quoted}")?;
        interrupts.next().await;
        Ok(Termination::Exited(ExitCode::SUCCESS))
    }

    async fn await_nodes(&self, config_dir: &Path) -> anyhow::Result<()> {
        let mut session = Session::open(&Site::load(config_dir))?;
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
