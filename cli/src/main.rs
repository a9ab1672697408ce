//! The `spinnery` command.

mod check;
mod daemons;
mod local;
mod logging;
mod policy;
mod run;
mod session;
mod signals;
mod simulate;
mod terminal;
mod why;

use std::env;
use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "spinnery", version, about)]
struct Cli {
    /// The directory with yarn-site.xml [default: YARN_CONF_DIR, then HADOOP_CONF_DIR]
    #[arg(long, global = true, value_name = "DIR")]
    config: Option<PathBuf>,

    #[command(flatten)]
    logging: logging::Logging,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the cluster's ResourceManager, in the foreground
    Resourcemanager,
    /// Run this host's NodeManager, in the foreground
    Nodemanager,
    /// Run the web proxy at yarn.web-proxy.address, in the foreground
    Proxyserver,
    /// Run a whole cluster on loopback, with no configuration
    Local(local::Local),
    /// Run a command in containers and print its output
    Run(run::Run),
    /// Report every problem in a configuration directory, without starting anything
    Check(check::Check),
    /// Say what an application waits for, and what to change
    Why(why::Why),
    /// Play a workload on a virtual clock, to compare scheduling policies
    Simulate(simulate::Simulate),
    /// Show the ledgers of MRYARN, QKnober and FLEX, QKnober's bound and FLEX's decisions
    Policy(policy::Policy),
}

fn main() -> ExitCode {
    if let Some(status) = spinnery_nodemanager::helper_main() {
        return status;
    }
    let cli = Cli::parse();
    let is_daemon = matches!(
        cli.command,
        Command::Resourcemanager | Command::Nodemanager | Command::Proxyserver
    );
    cli.logging.start(is_daemon);
    let is_for_programs = cli.logging.is_for_programs();

    cli.run().unwrap_or_else(|error| {
        if is_for_programs {
            tracing::error!("{error:#}");
        // Whoever reads our output, such as `head`, has had enough.
        } else if error
            .downcast_ref::<io::Error>()
            .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
        {
            terminal::note(format_args!("{error:#}"));
        }
        ExitCode::FAILURE
    })
}

impl Cli {
    fn run(self) -> anyhow::Result<ExitCode> {
        let config_dir = || {
            let variable =
                |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
            (self
                .config
                .clone()
                .or_else(|| variable("YARN_CONF_DIR"))
                .or_else(|| variable("HADOOP_CONF_DIR")))
            .context("no configuration directory: pass --config DIR, or set HADOOP_CONF_DIR")
        };
        match self.command {
            Command::Resourcemanager => block_on(daemons::resource_manager(config_dir()?)),
            Command::Nodemanager => block_on(daemons::node_manager(config_dir()?)),
            Command::Proxyserver => block_on(daemons::proxy_server(config_dir()?)),
            Command::Local(local) => block_on(local.run(self.config.as_deref())),
            Command::Run(run) => block_on(run.run(&config_dir()?)),
            Command::Check(check) => check.run(&config_dir()?),
            Command::Policy(policy) => policy.run(&config_dir()?),
            Command::Why(why) => block_on(why.run(&config_dir()?)),
            Command::Simulate(simulate) => simulate.run(self.config),
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A look-up that hangs in LDAP or DNS must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
