//! `yarn logs`: prints an application's logs, from its nodes while it runs and from the aggregated
//! logs afterwards.

mod finder;
mod follow;
mod listing;
mod nodes;
mod print;
mod selection;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use clap::ArgGroup;
use regex_lite::Regex;
use spinnery_protocol::wire::YarnApplicationState as State;
use spinnery_records::{ApplicationId, AttemptId, ContainerId};

use super::output::print_error;
use super::{Action, CommandResult, EXIT_EXCEPTION, EXIT_REFUSED, Output, YarnClient, java};
use finder::{FoundLogs, LogFinder};
use nodes::NodeLogClient;
use print::Printer;
use selection::Selection;

pub const EXAMPLES: &str = "Examples:
  spinnery logs -applicationId application_1700000000000_0042
  spinnery logs -applicationId application_1700000000000_0042 -am -1 -log_files stderr -size -8192
  spinnery logs -containerId container_1700000000000_0042_01_000007 -log_files stdout -follow";

/// The flags of `yarn logs`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action").multiple(true), next_help_heading = "Which logs")]
#[command(allow_negative_numbers = true)]
pub struct Logs {
    /// The logs of this application
    #[arg(long = "applicationId", value_name = "ID", group = "action")]
    application: Option<ApplicationId>,

    /// The logs of this attempt
    #[arg(long = "applicationAttemptId", value_name = "ID", group = "action")]
    attempt: Option<AttemptId>,

    /// The logs of this container
    #[arg(long = "containerId", value_name = "ID", group = "action")]
    container: Option<ContainerId>,

    /// The logs of the ApplicationMasters of these attempts: ALL, numbers from 1, or -1 for the
    /// latest
    #[arg(long = "am", value_name = "A,B", num_args = 1..)]
    ams: Vec<String>,

    /// Only the logs on this node
    #[arg(long = "nodeAddress", value_name = "HOST:PORT")]
    node: Option<String>,

    /// Only the files with these names
    #[arg(long = "log_files", alias = "logFiles", value_name = "A,B", num_args = 1..)]
    names: Vec<String>,

    /// Only the files whose names match one of these regular expressions
    #[arg(long = "log_files_pattern", value_name = "A,B", num_args = 1.., value_delimiter = ',')]
    #[arg(conflicts_with = "names")]
    patterns: Vec<Regex>,

    /// Only the first bytes of each file, or with a minus sign the last
    #[arg(long, value_name = "BYTES")]
    size: Option<i64>,

    /// The application's owner, if the ResourceManager no longer knows it
    #[arg(long = "appOwner", value_name = "USER")]
    owner: Option<String>,

    /// Print output as it is written, until the application or the container ends
    #[arg(short, long, group = "mode", help_heading = "Instead of printing them once")]
    follow: bool,

    /// Write the logs to DIR/NODE/CONTAINER
    #[arg(long, value_name = "DIR", group = "mode", conflicts_with = "json")]
    #[arg(help_heading = "Instead of printing them once")]
    out: Option<PathBuf>,

    /// List the files, with their sizes
    #[arg(long = "show_container_log_info", group = "mode")]
    #[arg(help_heading = "Instead of printing them once")]
    lists_files: bool,

    /// List the containers
    #[arg(long = "show_application_log_info", group = "mode")]
    #[arg(help_heading = "Instead of printing them once")]
    lists_containers: bool,

    /// List the nodes that have uploaded logs
    #[arg(long = "list_nodes", group = "mode", help_heading = "Instead of printing them once")]
    lists_nodes: bool,

    /// Refuse to print more than this; -1 is no limit
    #[arg(long = "size_limit_mb", value_name = "MB", default_value_t = 10_240)]
    #[arg(help_heading = "Limits")]
    limit_mb: i64,

    /// How many times to retry a node; negative means without limit
    #[arg(long = "client_max_retries", value_name = "N", default_value_t = 2)]
    #[arg(help_heading = "Limits")]
    retries: i32,

    /// The time between those retries
    #[arg(long = "client_retry_interval_ms", value_name = "MS", default_value_t = 1000)]
    #[arg(help_heading = "Limits")]
    retry_interval_ms: u64,
}

/// A container's log file.
#[derive(Clone)]
struct LogFile {
    container: ContainerId,
    /// The node's id, or the name of its aggregated log file.
    node: String,
    name: String,
    bytes: u64,
    modified: String,
    is_aggregated: bool,
}

impl LogFile {
    fn kind(&self) -> &'static str {
        if self.is_aggregated { "AGGREGATED" } else { "LOCAL" }
    }
}

impl Action for Logs {
    const FAILURE: u8 = EXIT_REFUSED;

    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        let selection = self.selection()?;
        let retries = self.retries.try_into().unwrap_or(u32::MAX);
        let nodes =
            NodeLogClient::new(client, retries, Duration::from_millis(self.retry_interval_ms))?;
        let mut finder = LogFinder::new(client, nodes, selection, self.owner.clone());
        let state = finder.report.as_ref().map(|report| report.yarn_application_state());
        if !self.follow && matches!(state, Some(State::NEW | State::NEW_SAVING | State::SUBMITTED))
        {
            print_error("Logs are not available right now.");
            return Ok(EXIT_REFUSED);
        }
        if !self.ams.is_empty() {
            finder.select_ams(&self.ams, self.follow)?;
        }
        if java::items(&self.ams).any(|arg| arg.eq_ignore_ascii_case("ALL")) {
            out.print_progress(
                "\nSpecified ALL for -am option. Printed logs for all am containers.",
            );
        }
        let mut printer = Printer::new(out, self.out.clone());
        match self {
            Self { follow: true, .. } => follow::follow(&mut finder, &mut printer),
            Self { lists_files: true, .. } => listing::files(&mut finder, out),
            Self { lists_containers: true, .. } => listing::containers(&mut finder, out),
            Self { lists_nodes: true, .. } => listing::nodes(&mut finder, out),
            _ => {
                let found = finder.find()?;
                if exceeds_limit(&finder, &found, self.limit_mb)? {
                    print_error(format_args!(
                        "The total log size is too large. The limit is {}MB. Choose less with \
                         -log_files or -size, or lift it with -size_limit_mb -1.",
                        self.limit_mb
                    ));
                    return Ok(EXIT_EXCEPTION);
                }
                print_all(&finder, &found, &mut printer)
            }
        }
    }
}

impl Logs {
    fn selection(&self) -> anyhow::Result<Selection> {
        let attempt = self.attempt.or(self.container.map(|id| id.attempt));
        let application = self.application.or(attempt.map(|id| id.application));
        let application = application.ok_or_else(|| anyhow::anyhow!("name an application"))?;
        if let Some(attempt) = attempt {
            ensure!(
                attempt.application == application,
                "{attempt} is not an attempt of {application}"
            );
            let foreign_container = self.container.filter(|id| id.attempt != attempt);
            ensure!(foreign_container.is_none(), "the container is not one of {attempt}");
        }
        ensure!(
            !self.follow || self.size.is_none_or(|size| size <= 0),
            "with -follow, -size can only say how far back to begin: write a negative one"
        );
        let names: Vec<_> = java::items(&self.names).map(str::to_owned).collect();
        Ok(Selection {
            application,
            attempt,
            containers: self.container.map(|id| [id].into()),
            node: self.node.clone(),
            names: if names.iter().any(|name| name == "ALL" || name == "*") {
                Vec::new()
            } else {
                names
            },
            patterns: self.patterns.clone(),
            size: self.size,
        })
    }
}

/// Whether the selected logs exceed `-size_limit_mb`. Aggregated logs are read only if the upper
/// bound from their indexes does not settle it.
fn exceeds_limit(finder: &LogFinder, found: &FoundLogs, limit_mb: i64) -> anyhow::Result<bool> {
    let Ok(limit) = u64::try_from(limit_mb.saturating_mul(1 << 20)) else { return Ok(false) };
    let printed = |log: &LogFile| finder.selection.range_of(log.bytes).bytes;
    let mut total = found.on_nodes().map(|(_, log)| printed(log)).fold(0, u64::saturating_add);
    if total.saturating_add(finder.bytes_uploaded(found)) > limit {
        finder.visit_uploads(found, |log, _| {
            total = total.saturating_add(printed(log));
            Ok(())
        })?;
    }
    Ok(total > limit)
}

fn print_all(finder: &LogFinder, found: &FoundLogs, printer: &mut Printer) -> CommandResult {
    let selection = &finder.selection;
    let mut count = 0;
    for (location, log) in found.on_nodes() {
        count += 1;
        finder.skip_if_unreadable(printer.print_from_node(
            &finder.nodes,
            location,
            log,
            selection,
        ))?;
    }
    finder.visit_uploads(found, |log, content| {
        count += 1;
        printer.print_uploaded(log, content, selection.range_of(log.bytes))
    })?;
    Ok(finder.exit_status(count))
}
