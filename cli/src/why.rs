//! `spinnery why`: explains what an application waits for, and what to change.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;

use spinnery_conf::Site;
use spinnery_protocol::{known, wire};
use spinnery_records::{ApplicationId, ApplicationState, FinalStatus};

use crate::session::Session;
use crate::terminal::escape_controls;

/// The arguments of `spinnery why`.
#[derive(clap::Args)]
pub struct Why {
    #[arg(value_name = "APPLICATION_ID")]
    application: ApplicationId,
}

impl Why {
    pub async fn run(self, site: &Site) -> anyhow::Result<ExitCode> {
        let report = Session::open(site)?.application_report(self.application).await?;
        write!(io::stdout(), "{}", escape_controls(explain(&report)?))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn explain(report: &wire::ApplicationReport) -> anyhow::Result<String> {
    let state = ApplicationState::from(known(report.yarn_application_state)?);
    let id = report.application_id.decode();
    let name = report.name();
    let user = report.user();
    let queue = report.queue();
    let mut text = format!("{id} ({name:?}, user {user}, queue {queue}) is {state}");

    let containers = report.app_resource_usage.num_used_containers();
    let used = &report.app_resource_usage.used_resources;
    if state == ApplicationState::Finished {
        write!(
            text,
            ", with final status {}",
            FinalStatus::from(known(report.final_application_status)?)
        )?;
    } else if containers > 0 {
        let memory = used.memory();
        let vcores = used.virtual_cores();
        let noun = if containers == 1 { "container" } else { "containers" };
        write!(text, ", and holds <memory:{memory}, vCores:{vcores}> in {containers} {noun}")?;
    }
    match report.diagnostics().trim() {
        "" if state.has_ended() => writeln!(text, ".")?,
        "" => {
            writeln!(text, ".\n\nIt waits for nothing: it has every container that it asked for.")?
        }
        "N/A" => {
            writeln!(text, ".\n\nOnly its owner, its view ACL and administrators may see more.")?
        }
        diagnostics => writeln!(text, ".\n\n{diagnostics}")?,
    }
    Ok(text)
}
