//! The verbs of Hadoop's `yarn` command, with its flags, output and exit statuses.
//!
//! Scripts parse this output, so its spacing and spelling are Hadoop's, also where they are odd.
//! All of it blocks: each verb is a short sequence of calls.

mod application;
mod attempt;
mod cluster;
mod container;
pub mod flags;
mod java;
mod logs;
mod node;
mod output;
mod queue;
mod remote;
mod rmadmin;
mod top;

use std::env;
use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use spinnery_protocol::HADOOP_VERSION;

use crate::terminal::note;
use output::{Output, Unwritable};
pub use remote::definition;
use remote::{Remote, SiteOptions};

/// What a shell sees of Java's `System.exit(-1)`.
const REFUSED: u8 = 255;
/// The status of a JVM that ends with an exception.
const THROWN: u8 = 1;

/// The exit status.
type Outcome = anyhow::Result<u8>;

#[derive(clap::Subcommand)]
pub enum Verb {
    /// List, show, kill, move or change applications
    #[command(visible_alias = "app", after_help = application::EXAMPLES)]
    Application(With<application::Application>),
    /// List, show or fail an application's attempts
    #[command(after_help = attempt::EXAMPLES)]
    Applicationattempt(With<attempt::Attempt>),
    /// List, show or signal running containers
    #[command(after_help = container::EXAMPLES)]
    Container(With<container::Container>),
    /// Print an application's logs, or follow them
    #[command(after_help = logs::EXAMPLES)]
    Logs(With<logs::Logs>),
    /// List or show nodes
    #[command(after_help = node::EXAMPLES)]
    Node(With<node::Node>),
    /// List or show queues
    #[command(after_help = queue::EXAMPLES)]
    Queue(With<queue::Queue>),
    /// List the cluster's node labels
    #[command(after_help = cluster::EXAMPLES)]
    Cluster(With<cluster::Cluster>),
    /// Have the ResourceManager read its files again; drain, label or resize nodes; fail over
    #[command(after_help = rmadmin::EXAMPLES)]
    Rmadmin(With<rmadmin::Rmadmin>),
    /// Watch the applications that use the most
    #[command(after_help = top::EXAMPLES)]
    Top(With<top::Top>),
    /// Print the release of Hadoop that Spinnery follows, and its own
    Version {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

trait Action: clap::Args {
    /// The exit status after an error.
    const FAILURE: u8 = THROWN;

    fn run(self, remote: &mut Remote, out: Output) -> Outcome;
}

/// A verb's own flags, and those that all have.
#[derive(clap::Args)]
#[group(skip)]
pub struct With<A: clap::Args> {
    #[command(flatten)]
    action: A,

    /// Print JSON, and all else on standard error
    #[arg(long, help_heading = "Output and settings")]
    json: bool,

    #[command(flatten)]
    site: SiteOptions,
}

impl Verb {
    pub fn run(self, config_dir: anyhow::Result<PathBuf>) -> ExitCode {
        ExitCode::from(match self {
            Verb::Application(verb) => run(verb, config_dir),
            Verb::Applicationattempt(verb) => run(verb, config_dir),
            Verb::Container(verb) => run(verb, config_dir),
            Verb::Logs(verb) => run(verb, config_dir),
            Verb::Node(verb) => run(verb, config_dir),
            Verb::Queue(verb) => run(verb, config_dir),
            Verb::Cluster(verb) => run(verb, config_dir),
            Verb::Rmadmin(verb) => run(verb, config_dir),
            Verb::Top(verb) => run(verb, config_dir),
            Verb::Version { json } => status_of(version(Output { json }), THROWN),
        })
    }
}

fn run<A: Action>(verb: With<A>, config_dir: anyhow::Result<PathBuf>) -> u8 {
    let With { action, json, site } = verb;
    let remote = config_dir.and_then(|directory| Remote::new(site.load(&directory)?));
    status_of(remote.and_then(|mut remote| action.run(&mut remote, Output { json })), A::FAILURE)
}

fn status_of(outcome: Outcome, failure: u8) -> u8 {
    outcome.unwrap_or_else(|error| {
        if error.downcast_ref().is_some_and(Unwritable::is_closed_pipe) {
            return 0;
        }
        note(format_args!("{error:#}"));
        failure
    })
}

/// Scripts take the first line for the protocol's release.
fn version(out: Output) -> Outcome {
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
