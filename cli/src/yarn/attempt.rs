//! `yarn applicationattempt`: lists, shows and fails an application's attempts.

use anyhow::bail;
use clap::ArgGroup;
use serde_json::{Value, json};
use spinnery_protocol::{ExceptionClass, field, wire};
use spinnery_records::{ApplicationId, AttemptId};

use super::client::is_exception;
use super::java::{self, name, or_null};
use super::{Action, CommandResult, Output, YarnClient};

pub const EXAMPLES: &str = "Examples:
  spinnery applicationattempt -list application_1700000000000_0042
  spinnery applicationattempt -fail appattempt_1700000000000_0042_000001";

const COLUMNS: [usize; 4] = [30, 20, 35, 35];

/// The flags of `yarn applicationattempt`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Attempt {
    /// List an application's attempts
    #[arg(long, value_name = "APPLICATION_ID", group = "action")]
    list: Option<ApplicationId>,

    /// Show an attempt's report
    #[arg(long, value_name = "ATTEMPT_ID", group = "action")]
    status: Option<AttemptId>,

    /// Fail an attempt, so that the next one starts
    #[arg(long, value_name = "ATTEMPT_ID", group = "action")]
    fail: Option<AttemptId>,
}

impl Action for Attempt {
    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        match self {
            Self { list: Some(id), .. } => {
                let reports = client.attempts(id)?;
                out.show(|| table(&reports), || reports.iter().map(to_json).collect())
            }
            Self { status: Some(id), .. } => status(client, out, id),
            Self { fail: Some(id), .. } => {
                out.print_progress(format_args!(
                    "Failing attempt {id} of application {}",
                    id.application
                ));
                client.call(&wire::FailApplicationAttemptRequest {
                    application_attempt_id: field(id),
                    ..Default::default()
                })?;
                out.done(json!({"id": id.to_string(), "result": "FAILED"}))
            }
            _ => bail!("name an action"),
        }
    }
}

fn am_container(report: &wire::ApplicationAttemptReport) -> Option<String> {
    report.am_container_id.as_ref().map(|id| id.decode().to_string())
}

fn table(reports: &[wire::ApplicationAttemptReport]) -> String {
    let mut text = format!("Total number of application attempts :{}\n", reports.len());
    text +=
        &java::row(COLUMNS, ["ApplicationAttempt-Id", "State", "AM-Container-Id", "Tracking-URL"]);
    for report in reports {
        let am = am_container(report).unwrap_or("N/A".into());
        let url = or_null(&report.tracking_url);
        text += &java::row(
            COLUMNS,
            [
                &report.application_attempt_id.decode().to_string(),
                &name(report.yarn_application_attempt_state),
                &am,
                &url.into(),
            ],
        );
    }
    text
}

fn status(client: &mut YarnClient, out: Output, id: AttemptId) -> CommandResult {
    let unknown = |what| {
        out.refuse(format_args!("{what} with id '{id}' doesn't exist in RM or Timeline Server."))
    };
    match client.call(&wire::GetApplicationAttemptReportRequest {
        application_attempt_id: field(id),
        ..Default::default()
    }) {
        Ok(reply) => out.show(
            || describe(&reply.application_attempt_report),
            || to_json(&reply.application_attempt_report),
        ),
        Err(error) if is_exception(&error, ExceptionClass::APPLICATION_NOT_FOUND) => {
            unknown("Application for AppAttempt")
        }
        Err(error) if is_exception(&error, ExceptionClass::ATTEMPT_NOT_FOUND) => {
            unknown("Application Attempt")
        }
        Err(error) => Err(error),
    }
}

fn describe(report: &wire::ApplicationAttemptReport) -> String {
    let fields = java::fields(&[
        ("ApplicationAttempt-Id", &report.application_attempt_id.decode()),
        ("State", &name(report.yarn_application_attempt_state)),
        ("AMContainer", &am_container(report).unwrap_or("N/A".into())),
        ("Tracking-URL", &or_null(&report.tracking_url)),
        ("RPC Port", &report.rpc_port()),
        ("AM Host", &or_null(&report.host)),
        ("Diagnostics", &or_null(&report.diagnostics)),
    ]);
    format!("Application Attempt Report : \n{fields}")
}

fn to_json(report: &wire::ApplicationAttemptReport) -> Value {
    json!({
        "id": report.application_attempt_id.decode().to_string(),
        "state": name(report.yarn_application_attempt_state),
        "amContainerId": am_container(report),
        "amHost": report.host,
        "amRpcPort": report.rpc_port(),
        "trackingUrl": report.tracking_url,
        "startedTime": report.start_time(),
        "finishedTime": report.finish_time(),
        "diagnostics": report.diagnostics,
    })
}
