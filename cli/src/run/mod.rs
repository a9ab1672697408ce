//! `spinnery run`: runs one command in each of several containers. This process is the
//! application's unmanaged ApplicationMaster.

mod job;
mod outage;
mod output;
mod quoting;
mod tokens;

use std::process::ExitCode;

use spinnery_conf::Site;
use tokio::task::block_in_place;

use crate::session::Session;
use crate::signals::Interrupts;
use job::Job;
use tokens::JobTokens;

/// The flags of `spinnery run`.
#[derive(clap::Args)]
pub struct Run {
    /// How many containers run the command. Each finds its number, from 0, in SPINNERY_RANK.
    /// One that is evicted or preempted runs again, with the same number
    #[arg(short = 'n', long = "containers", value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,

    /// The queue to submit to
    #[arg(long, value_name = "Q", default_value = "default")]
    queue: String,

    /// A tag for the application, such as spinnery.tier=best-effort. It may be repeated
    #[arg(long = "tag", value_name = "T")]
    tags: Vec<String>,

    /// Memory for each container
    #[arg(long, value_name = "MB", default_value_t = 1024)]
    memory: u32,

    /// Virtual cores for each container
    #[arg(long, value_name = "V", default_value_t = 1)]
    vcores: u16,

    /// Begin each line of output with its container's number
    #[arg(long)]
    label: bool,

    /// The program and its arguments. No shell reads them: for one, use `sh -c '...'`
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Run {
    pub async fn run(self, site: &Site) -> anyhow::Result<ExitCode> {
        let mut session = Session::open(site)?;
        let web = output::web_client(&session)?;
        let tokens =
            block_in_place(|| JobTokens::obtain(site, &session.settings, &session.credentials))?;
        let mut interrupts = Interrupts::listen()?;
        let application = tokio::select! {
            submitted = job::submit(&mut session, &self, &tokens) => submitted?,
            signal = interrupts.next() => return Ok(signal.exit_code()),
        };
        let work = async {
            Job::register(&mut session, application, &self, tokens, web).await?.run_to_end().await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            signal = interrupts.next() => Ok(signal.exit_code()),
        };
        // This does nothing to an application that has finished.
        tokio::select! {
            _ = job::kill(&mut session, application) => {}
            _ = interrupts.next() => {}
        }
        outcome
    }
}
