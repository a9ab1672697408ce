//! What Hadoop's `yarn` script does around a verb, so that `start-yarn.sh` and its kin can call us.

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

use crate::terminal::shell_word;
pub use background::{announce_readiness, detach};
pub use log_file::LogFile;

/// The script's options that come before the verb.
#[derive(clap::Args)]
#[command(next_help_heading = "Before the command")]
pub struct Options {
    /// Start a daemon in the background, stop it, or exit with 0 if it runs
    #[arg(long, value_name = "WHAT")]
    daemon: Option<Order>,

    /// Do it over ssh, on each host in the configuration directory's `workers` file
    #[arg(long)]
    workers: bool,

    /// Or on these hosts
    #[arg(long, value_name = "A,B")]
    hostnames: Option<String>,

    /// Or on those in this file
    #[arg(long, value_name = "FILE", conflicts_with = "hostnames")]
    hosts: Option<PathBuf>,

    /// These steer only Hadoop's script.
    #[arg(long = "debug", aliases = ["buildpaths", "reexec"], hide = true)]
    #[arg(action = clap::ArgAction::Count)]
    _without_effect: u8,

    /// The process that `--daemon start` leaves. Hadoop's scripts know it by `-Dproc_VERB`.
    #[arg(short = 'D', hide = true, requires = "log_file")]
    _mark: Option<String>,

    /// Where that process logs.
    #[arg(long, hide = true)]
    pub log_file: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    Start,
    Stop,
    Status,
}

/// The command as it was typed.
pub struct Invocation<'a> {
    pub words: &'a [OsString],
    pub verb_index: usize,
    pub verb: &'a str,
    pub is_daemon: bool,
    pub config_dir: &'a Path,
}

impl Options {
    /// Whether the verb is to be run by another process than this one.
    pub fn are_set(&self) -> bool {
        self.daemon.is_some() || self.workers
    }

    pub fn run(&self, call: &Invocation) -> anyhow::Result<ExitCode> {
        let verb = call.verb;
        ensure!(
            call.is_daemon || self.daemon.is_none(),
            "--daemon is for resourcemanager, nodemanager and proxyserver, and not for {verb}"
        );
        let mut site = Site::load(call.config_dir);
        if let Some(daemon) = Daemon::ALL.into_iter().find(|daemon| daemon.command() == verb) {
            site = site.for_daemon(daemon);
        }
        let environment = site.environment();
        let key = format!("YARN_{}_USER", verb.to_uppercase());
        if let Some(user) =
            environment.shell_variable(&key).filter(|&user| user != environment.user())
        {
            let is_root = rustix::process::geteuid().is_root();
            ensure!(is_root, "{verb} can only be executed by {user}, as {key} says");
            let error = Command::new("su").args(["-l", user, "-c", &call.for_shell(&[])?]).exec();
            return Err(error).context("cannot run su");
        }
        match self.daemon {
            Some(order) if !self.workers => background::obey(order, call, environment),
            _ => workers::run(self, call, environment),
        }
    }
}

impl Invocation<'_> {
    /// The words after the program's name, without these options, and with the directory.
    fn arguments(&self, without: &[&str]) -> anyhow::Result<Vec<OsString>> {
        let mut kept = vec!["--config".into(), std::path::absolute(self.config_dir)?.into()];
        let mut words = self.words.iter().enumerate().skip(1);
        while let Some((index, word)) = words.next() {
            let text = word.to_string_lossy();
            let name = text.split('=').next().unwrap_or_default();
            let is_dropped =
                name == "--config" || (index < self.verb_index && without.contains(&name));
            if !is_dropped {
                kept.push(word.clone());
            } else if name == text && name != "--workers" {
                words.next();
            }
        }
        Ok(kept)
    }

    /// The same command for a login shell, which has neither our variables nor our directory.
    fn for_shell(&self, without: &[&str]) -> anyhow::Result<String> {
        let program = link::invoked_path().map_or_else(std::env::current_exe, Ok)?;
        let words = [program.into()].into_iter().chain(self.arguments(without)?);
        let quoted = words.map(|word| shell_word(&word.to_string_lossy()));
        Ok(quoted.collect::<Vec<_>>().join(" "))
    }
}

fn number<N: std::str::FromStr>(
    environment: &Environment,
    name: &str,
) -> anyhow::Result<Option<N>> {
    let parsed = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .with_context(|| format!("{name} is {text:?}, which is no such number"))
    };
    environment.shell_variable(name).map(parsed).transpose()
}
