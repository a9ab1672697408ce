//! The work that Hadoop's `yarn` shell script does around a subcommand: running daemons in the
//! background, switching user, and ssh to workers. With it, `start-yarn.sh` and the other sbin
//! scripts can call Spinnery.

mod background;
pub mod link;
mod log_file;
mod workers;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, ensure};
use spinnery_conf::{Daemon, Environment, Site};

use crate::terminal::shell_quote;
pub use background::{announce_readiness, detach};
pub use log_file::LogFile;

/// The options of Hadoop's script that come before the subcommand.
#[derive(clap::Args)]
#[command(next_help_heading = "Before the command")]
pub struct Options {
    /// Start a daemon in the background, stop it, or exit with 0 if it runs
    #[arg(long, value_name = "WHAT")]
    daemon: Option<DaemonAction>,

    /// Run the command over ssh, on each host in the configuration directory's `workers` file
    #[arg(long)]
    workers: bool,

    /// With --workers, use these hosts instead
    #[arg(long, value_name = "A,B")]
    hostnames: Option<String>,

    /// With --workers, use the hosts in this file instead
    #[arg(long, value_name = "FILE", conflicts_with = "hostnames")]
    hosts: Option<PathBuf>,

    /// Flags that affect only Hadoop's script, and are accepted and ignored.
    #[arg(long = "debug", aliases = ["buildpaths", "reexec"], hide = true)]
    #[arg(action = clap::ArgAction::Count)]
    _without_effect: u8,

    /// `-Dproc_SUBCOMMAND`, by which Hadoop's scripts recognize a background daemon's process.
    #[arg(short = 'D', hide = true, requires = "log_file")]
    _process_marker: Option<String>,

    /// The log file of the process that `--daemon start` spawns.
    #[arg(long, hide = true)]
    pub log_file: Option<PathBuf>,
}

/// The argument of `--daemon`.
#[derive(Clone, Copy, clap::ValueEnum)]
enum DaemonAction {
    Start,
    Stop,
    Status,
}

/// The command as it was typed.
pub struct Invocation<'a> {
    pub args: &'a [OsString],
    pub subcommand_index: usize,
    pub subcommand: &'a str,
    pub is_daemon: bool,
    pub config_dir: &'a Path,
}

impl Options {
    /// Whether another process runs the subcommand, in the background or on other hosts.
    pub fn runs_elsewhere(&self) -> bool {
        self.daemon.is_some() || self.workers
    }

    pub fn run(&self, invocation: &Invocation) -> anyhow::Result<ExitCode> {
        let subcommand = invocation.subcommand;
        ensure!(
            invocation.is_daemon || self.daemon.is_none(),
            "--daemon is for resourcemanager, nodemanager and proxyserver, and not for {subcommand}"
        );
        let mut site = Site::load(invocation.config_dir);
        if let Some(daemon) = Daemon::ALL.into_iter().find(|daemon| daemon.command() == subcommand)
        {
            site = site.for_daemon(daemon);
        }
        let environment = site.environment();
        let key = format!("YARN_{}_USER", subcommand.to_uppercase());
        if let Some(user) =
            environment.shell_variable(&key).filter(|&user| user != environment.user())
        {
            let is_root = rustix::process::geteuid().is_root();
            ensure!(is_root, "{subcommand} can only be executed by {user}, as {key} says");
            let error =
                Command::new("su").args(["-l", user, "-c", &invocation.shell_command(&[])?]).exec();
            return Err(error).context("cannot run su");
        }
        match self.daemon {
            Some(action) if !self.workers => background::run(action, invocation, environment),
            _ => workers::run(self, invocation, environment),
        }
    }
}

impl Invocation<'_> {
    /// The arguments to pass to another process: those after the program's name, with an absolute
    /// `--config` and without the options named in `without`.
    fn forwarded_args(&self, without: &[&str]) -> anyhow::Result<Vec<OsString>> {
        let mut kept = vec!["--config".into(), std::path::absolute(self.config_dir)?.into()];
        let mut args = self.args.iter().enumerate().skip(1);
        while let Some((index, arg)) = args.next() {
            let text = arg.to_string_lossy();
            let name = text.split('=').next().unwrap_or_default();
            let is_dropped =
                name == "--config" || (index < self.subcommand_index && without.contains(&name));
            if !is_dropped {
                kept.push(arg.clone());
            } else if name == text && name != "--workers" {
                args.next();
            }
        }
        Ok(kept)
    }

    /// The same command, quoted for a login shell, which has neither this process's environment nor
    /// its working directory.
    fn shell_command(&self, without: &[&str]) -> anyhow::Result<String> {
        let program = link::invoked_path().map_or_else(std::env::current_exe, Ok)?;
        let args = [program.into()].into_iter().chain(self.forwarded_args(without)?);
        let quoted = args.map(|arg| shell_quote(&arg.to_string_lossy()));
        Ok(quoted.collect::<Vec<_>>().join(" "))
    }
}

/// Parses a variable of the `-env.sh` scripts as a number, if it is set.
fn numeric_variable<N: std::str::FromStr>(
    environment: &Environment,
    name: &str,
) -> anyhow::Result<Option<N>> {
    let parsed = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .with_context(|| format!("{name} is {text:?}, which is not a valid number"))
    };
    environment.shell_variable(name).map(parsed).transpose()
}
