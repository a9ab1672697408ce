//! The `spinnery` command: the daemons, the `yarn` client commands, and Spinnery's own tools.
//!
//! This file lists the subcommands and dispatches to the module of each. `yarn` holds the
//! subcommands of Hadoop's `yarn` command, and `scripts` holds what Hadoop's shell script does
//! around them, such as `--daemon start`.

mod allocator;
mod arguments;
mod check;
mod credentials;
mod daemons;
mod kerberos_environment;
mod local;
mod logging;
mod policy;
mod run;
mod scripts;
mod session;
mod signals;
mod simulate;
mod store;
mod terminal;
mod web_client;
mod why;
mod yarn;

use std::env;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use spinnery_conf::{Daemon, Site};

use arguments::{Parsed, config_dir};
use scripts::{Invocation, LogFile};

const EXAMPLES: &str = "Examples:
  spinnery local -- spark-submit --master yarn pi.py
  spinnery --daemon start resourcemanager
  spinnery application -list
  spinnery why application_1700000000000_0042
  spinnery logs -applicationId application_1700000000000_0042 -follow

Linked as yarn, it hands other commands, such as jar and classpath, to Hadoop's script.";

const COMPLETION_EXAMPLES: &str = "Examples:
  spinnery completions bash > /etc/bash_completion.d/spinnery
  spinnery completions zsh --name yarn > ~/.zfunc/_yarn";

#[derive(Parser)]
#[command(name = "spinnery", version, about, after_help = EXAMPLES)]
struct Cli {
    /// The directory with yarn-site.xml [default: YARN_CONF_DIR, then HADOOP_CONF_DIR, then the
    /// package's /etc/spinnery]
    #[arg(long, global = true, value_name = "DIR")]
    config: Option<PathBuf>,

    #[command(flatten)]
    logging: logging::Logging,

    #[command(subcommand)]
    command: Command,

    #[command(flatten)]
    script: scripts::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the cluster's ResourceManager, in the foreground
    Resourcemanager(daemons::Options),
    /// Run this host's NodeManager, in the foreground
    Nodemanager(daemons::Options),
    /// Run the web proxy at yarn.web-proxy.address, in the foreground
    Proxyserver(daemons::Options),
    /// Run a whole cluster on loopback, with no configuration
    Local(local::Local),
    /// Run a command in containers and print its output
    Run(run::Run),
    /// Report every problem in a configuration directory, without starting anything
    Check(check::Check),
    /// Say what an application waits for, and what to change
    Why(why::Why),
    /// Run a workload on a virtual clock, to compare scheduling policies
    Simulate(simulate::Simulate),
    /// Show the ledgers of MRYARN, QKnober and FLEX, QKnober's bound and FLEX's decisions
    Policy(policy::Policy),
    /// Back up, verify or restore the ResourceManager's store
    Store(store::Store),
    #[command(flatten)]
    Yarn(Box<yarn::YarnCommand>),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = COMPLETION_EXAMPLES)]
    Completions {
        shell: clap_complete::Shell,
        /// The name under which the program is called
        #[arg(long, default_value = "spinnery", value_parser = ["spinnery", "yarn"])]
        name: String,
    },
}

fn main() -> ExitCode {
    spinnery_nodemanager::helper_main().unwrap_or_else(|| run().unwrap_or_else(fail))
}

fn fail(error: anyhow::Error) -> ExitCode {
    // A closed pipe only means that the reader, such as `head`, needs no more output.
    if error
        .downcast_ref::<io::Error>()
        .is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe)
    {
        terminal::print_note(format_args!("{error:#}"));
    }
    ExitCode::FAILURE
}

fn run() -> anyhow::Result<ExitCode> {
    let args: Vec<_> = env::args_os().collect();
    let (matches, subcommand_index) = match arguments::parse(Cli::command(), &args)? {
        Parsed::Command { matches, subcommand_index } => (matches, subcommand_index),
        Parsed::Exit(status) => return Ok(status),
    };
    let cli = Cli::from_arg_matches(&matches)?;
    let is_daemon = matches!(
        cli.command,
        Command::Resourcemanager(_) | Command::Nodemanager(_) | Command::Proxyserver(_)
    );
    if cli.script.runs_elsewhere() {
        let subcommand = matches.subcommand_name().unwrap_or_default();
        let config_dir = &config_dir(cli.config)?;
        return cli.script.run(&Invocation {
            args: &args,
            subcommand_index,
            subcommand,
            is_daemon,
            config_dir,
        });
    }
    let log_file = cli.script.log_file.as_deref().map(LogFile::open).transpose()?;
    let is_detached = log_file.is_some();
    let is_json = cli.logging.is_json();
    if is_detached {
        scripts::detach();
    }
    cli.logging.start(is_daemon, log_file);
    cli.command.run(cli.config, is_detached).or_else(|error| {
        if is_json || is_detached {
            tracing::error!("{error:#}");
        }
        if is_json && !is_detached { Ok(ExitCode::FAILURE) } else { Err(error) }
    })
}

impl Command {
    fn run(self, config: Option<PathBuf>, is_detached: bool) -> anyhow::Result<ExitCode> {
        let config_dir = || config_dir(config.clone());
        let launch = |daemon, options| {
            daemons::Launch::prepare(daemon, &config_dir()?, options, is_detached)
        };
        let client_site = || {
            let site = Site::load(&config_dir()?);
            kerberos_environment::apply(&site).map(|()| site)
        };
        match self {
            Command::Resourcemanager(options) => {
                block_on(daemons::resource_manager(launch(Daemon::ResourceManager, options)?))
            }
            Command::Nodemanager(options) => {
                block_on(daemons::node_manager(launch(Daemon::NodeManager, options)?))
            }
            Command::Proxyserver(options) => {
                block_on(daemons::proxy_server(launch(Daemon::ProxyServer, options)?))
            }
            Command::Local(local) => block_on(local.run(config.as_deref())),
            Command::Run(run) => block_on(run.run(&client_site()?)),
            Command::Check(check) => check.run(&config_dir()?),
            Command::Policy(policy) => policy.run(&client_site()?),
            Command::Why(why) => block_on(why.run(&client_site()?)),
            Command::Simulate(simulate) => simulate.run(config),
            Command::Store(store) => store.run(config_dir),
            Command::Yarn(subcommand) => Ok(subcommand.run(config_dir())),
            Command::Completions { shell, name } => {
                let script = yarn::flags::completions(Cli::command(), shell, &name);
                io::stdout().write_all(script.as_bytes())?;
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(command);
    // A lookup that hangs in LDAP or DNS must not keep the process alive.
    runtime.shutdown_background();
    outcome
}
