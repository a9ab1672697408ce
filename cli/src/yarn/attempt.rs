//! `applicationattempt`.

use anyhow::bail;
use clap::ArgGroup;
use serde_json::{Value, json};
use spinnery_protocol::{ExceptionClass, field, wire};
use spinnery_records::{ApplicationId, AttemptId};

use super::java::{self, name, or_null};
use super::remote::is;
use super::{Action, Outcome, Output, Remote};

pub const EXAMPLES: &str = "Examples:
  spinnery applicationattempt -list application_1700000000000_0042
  spinnery applicationattempt -fail appattempt_1700000000000_0042_000001";

const COLUMNS: [usize; 4] = [30, 20, 35, 35];

#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Attempt {
    /// List an application's attempts
    #[arg(long, value_name = "APPLICATION_ID", group = "action")]
    list: Option<ApplicationId>,

    /// Show one
    #[arg(long, value_name = "ATTEMPT_ID", group = "action")]
    status: Option<AttemptId>,

    /// Fail it, so that the next one starts
    #[arg(long, value_name = "ATTEMPT_ID", group = "action")]
    fail: Option<AttemptId>,
}

impl Action for Attempt {
    fn run(self, remote: &mut Remote, out: Output) -> Outcome {
        match self {
            Self { list: Some(id), .. } => {
                let reports = remote.attempts(id)?;
                out.show(|| table(&reports), || reports.iter().map(to_json).collect())
            }
            Self { status: Some(id), .. } => status(remote, out, id),
            Self { fail: Some(id), .. } => {
                out.say(format_args!("Failing attempt {id} of application {}", id.application));
                remote.call(&wire::FailApplicationAttemptRequest {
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
    for it in reports {
        let am = am_container(it).unwrap_or("N/A".into());
        let url = or_null(&it.tracking_url);
        text += &java::row(
            COLUMNS,
            [
                &it.application_attempt_id.decode().to_string(),
                &name(it.yarn_application_attempt_state),
                &am,
                &url.into(),
            ],
        );
    }
    text
}

fn status(remote: &mut Remote, out: Output, id: AttemptId) -> Outcome {
    let unknown = |what| {
        out.refuse(format_args!("{what} with id '{id}' doesn't exist in RM or Timeline Server."))
    };
    match remote.call(&wire::GetApplicationAttemptReportRequest {
        application_attempt_id: field(id),
        ..Default::default()
    }) {
        Ok(reply) => out.show(
            || describe(&reply.application_attempt_report),
            || to_json(&reply.application_attempt_report),
        ),
        Err(it) if is(&it, ExceptionClass::APPLICATION_NOT_FOUND) => {
            unknown("Application for AppAttempt")
        }
        Err(it) if is(&it, ExceptionClass::ATTEMPT_NOT_FOUND) => unknown("Application Attempt"),
        Err(error) => Err(error),
    }
}

fn describe(it: &wire::ApplicationAttemptReport) -> String {
    let fields = java::fields(&[
        ("ApplicationAttempt-Id", &it.application_attempt_id.decode()),
        ("State", &name(it.yarn_application_attempt_state)),
        ("AMContainer", &am_container(it).unwrap_or("N/A".into())),
        ("Tracking-URL", &or_null(&it.tracking_url)),
        ("RPC Port", &it.rpc_port()),
        ("AM Host", &or_null(&it.host)),
        ("Diagnostics", &or_null(&it.diagnostics)),
    ]);
    format!("Application Attempt Report : \n{fields}")
}

fn to_json(it: &wire::ApplicationAttemptReport) -> Value {
    json!({
        "id": it.application_attempt_id.decode().to_string(),
        "state": name(it.yarn_application_attempt_state),
        "amContainerId": am_container(it),
        "amHost": it.host,
        "amRpcPort": it.rpc_port(),
        "trackingUrl": it.tracking_url,
        "startedTime": it.start_time(),
        "finishedTime": it.finish_time(),
        "diagnostics": it.diagnostics,
    })
}
