//! `spinnery why`: explains what an application waits for, and what to change.

use std::fmt::Write as _;
use std::io::{self, Write};
use std::process::ExitCode;

use spinnery_conf::Site;
use spinnery_protocol::{known, wire};
use spinnery_records::{ApplicationId, ApplicationState, FinalStatus, Tier};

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
        let mut session = Session::open(site)?;
        let report = session.application_report(self.application).await?;
        let mut text = explain(&report)?;
        let mut notes = Vec::from_iter(real_use(&mut session, &report).await);
        notes.extend(report.app_resource_usage.lower_tier.iter().flat_map(explain_lower_tier));
        if !notes.is_empty() {
            writeln!(text, "\n{}", notes.join("\n"))?;
        }
        write!(io::stdout(), "{}", escape_controls(text))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A sentence on what the application's containers really use, if all of them are measured.
async fn real_use(session: &mut Session, report: &wire::ApplicationReport) -> Option<String> {
    if report.app_resource_usage.num_used_containers() <= 0 {
        return None;
    }
    let request = wire::GetContainersRequest {
        application_attempt_id: report.current_application_attempt_id.clone(),
        ..Default::default()
    };
    // The attempt may have ended meanwhile, and the rest of the answer is good without this.
    let containers = session.client.call(&request).await.ok()?.containers;
    let mut memory_mb = 0u64;
    let mut cores = 0.0;
    for container in &containers {
        let usage = container.usage.as_ref()?;
        memory_mb = memory_mb.saturating_add(usage.memory_mb());
        cores += f64::from(usage.millicores()) / 1000.0;
    }
    (!containers.is_empty()).then(|| {
        format!("Its containers really use {memory_mb} MB of memory and {cores:.2} cores.")
    })
}

/// Sentences on the application's tier, its containers in the lower tier, and its evictions.
fn explain_lower_tier(report: &wire::LowerTierReport) -> Vec<String> {
    let mut sentences = Vec::new();
    match report.tier().parse() {
        Ok(Tier::BestEffort) => sentences.push(
            "It is best-effort: its containers run in room that guaranteed ones leave.".to_owned(),
        ),
        Ok(Tier::Overflow) => sentences.push(
            "It may overflow: a container without guaranteed room starts in the lower tier."
                .to_owned(),
        ),
        Ok(Tier::Guaranteed) | Err(_) => {}
    }
    if report.allocated_containers() > 0 {
        sentences.push(format!(
            "In the lower tier, where nodes may evict, it holds {} in {}.",
            amounts(&report.allocated),
            counted(report.allocated_containers())
        ));
    }
    if report.evicted_containers() > 0 {
        sentences.push(format!(
            "Nodes have evicted {}, which had held {} MB-seconds and {} vcore-seconds.",
            counted(report.evicted_containers()),
            report.evicted_memory_seconds(),
            report.evicted_vcore_seconds()
        ));
    }
    sentences
}

fn amounts(resources: &wire::Resource) -> String {
    format!("<memory:{}, vCores:{}>", resources.memory(), resources.virtual_cores())
}

fn counted(containers: i64) -> String {
    format!("{containers} {}", if containers == 1 { "container" } else { "containers" })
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
        write!(text, ", and holds {} in {}", amounts(used), counted(containers.into()))?;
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
