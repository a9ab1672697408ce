//! `container`.

use anyhow::{Context, bail};
use clap::ArgGroup;
use protobuf::{Enum, EnumOrUnknown};
use serde_json::{Value, json};
use spinnery_protocol::{ExceptionClass, enumeration, field, wire};
use spinnery_records::{AttemptId, ContainerId};

use super::java::{self, name, or_null};
use super::remote::is;
use super::{Action, Outcome, Output, Remote};

pub const EXAMPLES: &str = "Examples:
  spinnery container -list appattempt_1700000000000_0042_000001
  spinnery container -signal container_1700000000000_0042_01_000007 OUTPUT_THREAD_DUMP";

const COLUMNS: [usize; 7] = [30, 20, 20, 20, 20, 20, 35];

#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Container {
    /// List an attempt's containers
    #[arg(long, value_name = "ATTEMPT_ID", group = "action")]
    list: Option<AttemptId>,

    /// Show one
    #[arg(long, value_name = "CONTAINER_ID", group = "action")]
    status: Option<ContainerId>,

    /// Send it OUTPUT_THREAD_DUMP (the default), GRACEFUL_SHUTDOWN or FORCEFUL_SHUTDOWN
    #[arg(long, value_names = ["CONTAINER_ID", "SIGNAL"], num_args = 1..=2, group = "action")]
    signal: Vec<String>,
}

impl Action for Container {
    fn run(self, remote: &mut Remote, out: Output) -> Outcome {
        match (self.list, self.status, &self.signal[..]) {
            (Some(attempt), ..) => {
                let reports = of_attempt(remote, attempt)?;
                out.show(|| table(&reports), || reports.iter().map(to_json).collect())
            }
            (_, Some(id), _) => status(remote, out, id),
            (.., [id]) => {
                signal(remote, out, id.parse()?, wire::SignalContainerCommand::OUTPUT_THREAD_DUMP)
            }
            (.., [id, word]) => {
                let known = java::names(wire::SignalContainerCommand::VALUES).join(", ");
                let named =
                    java::named(word).with_context(|| format!("{word:?} is none of {known}"));
                signal(remote, out, id.parse()?, named?)
            }
            _ => bail!("name an action"),
        }
    }
}

pub fn of_attempt(
    remote: &mut Remote,
    id: AttemptId,
) -> anyhow::Result<Vec<wire::ContainerReport>> {
    Ok(remote
        .call(&wire::GetContainersRequest {
            application_attempt_id: field(id),
            ..Default::default()
        })?
        .containers)
}

fn table(reports: &[wire::ContainerReport]) -> String {
    let mut text = format!("Total number of containers :{}\n", reports.len());
    let header = [
        "Container-Id",
        "Start Time",
        "Finish Time",
        "State",
        "Host",
        "Node Http Address",
        "LOG-URL",
    ];
    text += &java::row(COLUMNS, header);
    for it in reports {
        let cells: [&str; 7] = [
            &it.container_id.decode().to_string(),
            &java::time(it.creation_time()),
            &java::time(it.finish_time()),
            &name(it.container_state),
            &java::node(&it.node_id),
            it.node_http_address.as_deref().unwrap_or("N/A"),
            or_null(&it.log_url),
        ];
        text += &java::row(COLUMNS, cells);
    }
    text
}

fn status(remote: &mut Remote, out: Output, id: ContainerId) -> Outcome {
    let error = match remote
        .call(&wire::GetContainerReportRequest { container_id: field(id), ..Default::default() })
    {
        Ok(reply) => {
            return out
                .show(|| describe(&reply.container_report), || to_json(&reply.container_report));
        }
        Err(error) => error,
    };
    let unknown = [
        (ExceptionClass::APPLICATION_NOT_FOUND, "Application for Container"),
        (ExceptionClass::ATTEMPT_NOT_FOUND, "Application Attempt for Container"),
        (ExceptionClass::CONTAINER_NOT_FOUND, "Container"),
    ];
    let what = unknown.into_iter().find_map(|(class, what)| is(&error, class).then_some(what));
    let what = what.ok_or(error)?;
    out.refuse(format_args!("{what} with id '{id}' doesn't exist in RM or Timeline Server."))
}

fn describe(it: &wire::ContainerReport) -> String {
    let fields = java::fields(&[
        ("Container-Id", &it.container_id.decode()),
        ("Start-Time", &it.creation_time()),
        ("Finish-Time", &it.finish_time()),
        ("State", &name(it.container_state)),
        ("Execution-Type", &name(EnumOrUnknown::new(it.execution_type()))),
        ("LOG-URL", &or_null(&it.log_url)),
        ("Host", &java::node(&it.node_id)),
        ("NodeHttpAddress", &it.node_http_address.as_deref().unwrap_or("N/A")),
        ("ExposedPorts", &it.exposed_ports()),
        ("Diagnostics", &or_null(&it.diagnostics_info)),
    ]);
    format!("Container Report : \n{fields}")
}

fn to_json(it: &wire::ContainerReport) -> Value {
    json!({
        "id": it.container_id.decode().to_string(),
        "state": name(it.container_state),
        "allocatedResources": java::resources_json(&it.resource),
        "priority": it.priority.priority(),
        "nodeId": java::node(&it.node_id),
        "nodeHttpAddress": it.node_http_address,
        "logUrl": it.log_url,
        "startedTime": it.creation_time(),
        "finishedTime": it.finish_time(),
        "diagnostics": it.diagnostics_info,
    })
}

fn signal(
    remote: &mut Remote,
    out: Output,
    id: ContainerId,
    signal: wire::SignalContainerCommand,
) -> Outcome {
    out.say(format_args!("Signalling container {id}"));
    let container = field(id);
    let signal = enumeration::<wire::SignalContainerCommand>(signal);
    remote.call(&wire::ClientSignalContainerRequest {
        container_id: container,
        command: signal,
        ..Default::default()
    })?;
    out.done(json!({"id": id.to_string(), "signal": name(signal)}))
}
