//! The subcommands of Hadoop's `yarn` command, with its flags, output and exit statuses.
//!
//! Scripts parse this output, so its spacing and spelling are Hadoop's, even where they are odd.
//! The code is blocking, because each subcommand is a short sequence of calls.

mod application;
mod attempt;
mod client;
mod cluster;
mod container;
pub mod flags;
mod java;
mod logs;
mod lower_tier;
mod node;
mod output;
mod queue;
mod rmadmin;
mod top;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use spinnery_protocol::HADOOP_VERSION;

use crate::terminal::print_note;
pub use client::parse_definition;
use client::{SiteOptions, YarnClient};
use output::{Output, OutputError};

/// The exit status of Java's `System.exit(-1)`.
const EXIT_REFUSED: u8 = 255;
/// The exit status of a JVM that ends with an uncaught exception.
const EXIT_EXCEPTION: u8 = 1;

/// A subcommand's exit status, or an error that is still to be printed.
type CommandResult = anyhow::Result<u8>;

/// A subcommand that Hadoop's `yarn` also has.
#[derive(clap::Subcommand)]
pub enum YarnCommand {
    /// List, show, kill, move or change applications
    #[command(visible_alias = "app", after_help = application::EXAMPLES)]
    Application(WithCommonFlags<application::Application>),
    /// List, show or fail an application's attempts
    #[command(after_help = attempt::EXAMPLES)]
    Applicationattempt(WithCommonFlags<attempt::Attempt>),
    /// List, show or signal running containers
    #[command(after_help = container::EXAMPLES)]
    Container(WithCommonFlags<container::Container>),
    /// Print an application's logs, or follow them
    #[command(after_help = logs::EXAMPLES)]
    Logs(WithCommonFlags<logs::Logs>),
    /// List or show nodes
    #[command(after_help = node::EXAMPLES)]
    Node(WithCommonFlags<node::Node>),
    /// List or show queues
    #[command(after_help = queue::EXAMPLES)]
    Queue(WithCommonFlags<queue::Queue>),
    /// List the cluster's node labels
    #[command(after_help = cluster::EXAMPLES)]
    Cluster(WithCommonFlags<cluster::Cluster>),
    /// Reload the ResourceManager's configuration; drain, label or resize nodes; fail over
    #[command(after_help = rmadmin::EXAMPLES)]
    Rmadmin(WithCommonFlags<rmadmin::Rmadmin>),
    /// Watch the applications that use the most resources
    #[command(after_help = top::EXAMPLES)]
    Top(WithCommonFlags<top::Top>),
    /// Print the release of Hadoop that Spinnery follows, and its own
    Version {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

/// The flags of a subcommand that calls the ResourceManager.
trait Action: clap::Args {
    /// The exit status after an error.
    const FAILURE: u8 = EXIT_EXCEPTION;

    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult;
}

/// A subcommand's own flags, together with those that all subcommands accept.
#[derive(clap::Args)]
#[group(skip)]
pub struct WithCommonFlags<A: clap::Args> {
    #[command(flatten)]
    action: A,

    /// Print JSON, and send all other messages to standard error
    #[arg(long, help_heading = "Output and settings")]
    json: bool,

    #[command(flatten)]
    site: SiteOptions,
}

impl YarnCommand {
    pub fn run(self, config_dir: anyhow::Result<PathBuf>) -> ExitCode {
        ExitCode::from(match self {
            YarnCommand::Application(subcommand) => run(subcommand, config_dir),
            YarnCommand::Applicationattempt(subcommand) => run(subcommand, config_dir),
            YarnCommand::Container(subcommand) => run(subcommand, config_dir),
            YarnCommand::Logs(subcommand) => run(subcommand, config_dir),
            YarnCommand::Node(subcommand) => run(subcommand, config_dir),
            YarnCommand::Queue(subcommand) => run(subcommand, config_dir),
            YarnCommand::Cluster(subcommand) => run(subcommand, config_dir),
            YarnCommand::Rmadmin(subcommand) => run(subcommand, config_dir),
            YarnCommand::Top(subcommand) => run(subcommand, config_dir),
            YarnCommand::Version { json } => status_of(version(Output { json }), EXIT_EXCEPTION),
        })
    }
}

fn run<A: Action>(subcommand: WithCommonFlags<A>, config_dir: anyhow::Result<PathBuf>) -> u8 {
    let WithCommonFlags { action, json, site } = subcommand;
    let client = config_dir.and_then(|directory| YarnClient::new(site.load(&directory)?));
    status_of(client.and_then(|mut client| action.run(&mut client, Output { json })), A::FAILURE)
}

fn status_of(outcome: CommandResult, failure: u8) -> u8 {
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref().is_some_and(OutputError::is_closed_pipe) {
            return 0;
        }
        print_note(format_args!("{error:#}"));
        failure
    })
}

/// Prints the versions. Scripts read Hadoop's version from the first line, so that comes first.
fn version(out: Output) -> CommandResult {
    let own = env!("CARGO_PKG_VERSION");
    let program = env::current_exe()?.display().to_string();
    out.show(
        || {
            format!(
                "Hadoop {HADOOP_VERSION}\nSpinnery {own}\nThis command was run using {program}\n"
            )
        },
        || json!({"hadoopVersion": HADOOP_VERSION, "spinneryVersion": own, "program": program}),
    )
}
