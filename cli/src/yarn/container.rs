//! `yarn container`: lists, shows and signals containers.

use anyhow::{Context, bail};
use clap::ArgGroup;
use protobuf::{Enum, EnumOrUnknown};
use serde_json::{Value, json};
use spinnery_protocol::{ExceptionClass, enumeration, field, wire};
use spinnery_records::{AttemptId, ContainerClass, ContainerId, ExecutionType};

use super::client::is_exception;
use super::java::{self, name, or_null};
use super::{Action, CommandResult, Output, YarnClient};

pub const EXAMPLES: &str = "Examples:
  spinnery container -list appattempt_1700000000000_0042_000001
  spinnery container -signal container_1700000000000_0042_01_000007 OUTPUT_THREAD_DUMP";

const COLUMNS: [usize; 7] = [30, 20, 20, 20, 20, 20, 35];

/// The flags of `yarn container`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Container {
    /// List an attempt's containers
    #[arg(long, value_name = "ATTEMPT_ID", group = "action")]
    list: Option<AttemptId>,

    /// Show a container's report
    #[arg(long, value_name = "CONTAINER_ID", group = "action")]
    status: Option<ContainerId>,

    /// Send a container OUTPUT_THREAD_DUMP (the default), GRACEFUL_SHUTDOWN or FORCEFUL_SHUTDOWN
    #[arg(long, value_names = ["CONTAINER_ID", "SIGNAL"], num_args = 1..=2, group = "action")]
    signal: Vec<String>,
}

impl Action for Container {
    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        match (self.list, self.status, &self.signal[..]) {
            (Some(attempt), ..) => {
                let reports = of_attempt(client, attempt)?;
                out.show(|| table(&reports), || reports.iter().map(to_json).collect())
            }
            (_, Some(id), _) => status(client, out, id),
            (.., [id]) => {
                signal(client, out, id.parse()?, wire::SignalContainerCommand::OUTPUT_THREAD_DUMP)
            }
            (.., [id, signal_name]) => {
                let known = java::names(wire::SignalContainerCommand::VALUES).join(", ");
                let named = java::named(signal_name)
                    .with_context(|| format!("{signal_name:?} is none of {known}"));
                signal(client, out, id.parse()?, named?)
            }
            _ => bail!("name an action"),
        }
    }
}

/// Fetches the reports of an attempt's containers.
pub fn of_attempt(
    client: &mut YarnClient,
    id: AttemptId,
) -> anyhow::Result<Vec<wire::ContainerReport>> {
    Ok(client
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
    for report in reports {
        let cells: [&str; 7] = [
            &report.container_id.decode().to_string(),
            &java::time(report.creation_time()),
            &java::time(report.finish_time()),
            &name(report.container_state),
            &java::node(&report.node_id),
            report.node_http_address.as_deref().unwrap_or("N/A"),
            or_null(&report.log_url),
        ];
        text += &java::row(COLUMNS, cells);
    }
    text
}

fn status(client: &mut YarnClient, out: Output, id: ContainerId) -> CommandResult {
    let error = match client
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
    let what =
        unknown.into_iter().find_map(|(class, what)| is_exception(&error, class).then_some(what));
    let what = what.ok_or(error)?;
    out.refuse(format_args!("{what} with id '{id}' doesn't exist in RM or Timeline Server."))
}

fn describe(report: &wire::ContainerReport) -> String {
    let mut fields = java::fields(&[
        ("Container-Id", &report.container_id.decode()),
        ("Start-Time", &report.creation_time()),
        ("Finish-Time", &report.finish_time()),
        ("State", &name(report.container_state)),
        ("Execution-Type", &name(EnumOrUnknown::new(report.execution_type()))),
        ("LOG-URL", &or_null(&report.log_url)),
        ("Host", &java::node(&report.node_id)),
        ("NodeHttpAddress", &report.node_http_address.as_deref().unwrap_or("N/A")),
        ("ExposedPorts", &report.exposed_ports()),
        ("Diagnostics", &or_null(&report.diagnostics_info)),
    ]);
    if report.is_best_effort() {
        fields += &java::fields(&[("Class", &ContainerClass::BestEffort)]);
    }
    format!("Container Report : \n{fields}")
}

fn class(report: &wire::ContainerReport) -> ContainerClass {
    match report.execution_type().into() {
        ExecutionType::Opportunistic => ContainerClass::Opportunistic,
        ExecutionType::Guaranteed if report.is_best_effort() => ContainerClass::BestEffort,
        ExecutionType::Guaranteed => ContainerClass::Guaranteed,
    }
}

fn to_json(report: &wire::ContainerReport) -> Value {
    let mut object = json!({
        "id": report.container_id.decode().to_string(),
        "state": name(report.container_state),
        "allocatedResources": java::resources_json(&report.resource),
        "priority": report.priority.priority(),
        "nodeId": java::node(&report.node_id),
        "nodeHttpAddress": report.node_http_address,
        "logUrl": report.log_url,
        "startedTime": report.creation_time(),
        "finishedTime": report.finish_time(),
        "diagnostics": report.diagnostics_info,
    });
    if !class(report).is_guaranteed() {
        object["containerClass"] = class(report).name().into();
    }
    object
}

fn signal(
    client: &mut YarnClient,
    out: Output,
    id: ContainerId,
    signal: wire::SignalContainerCommand,
) -> CommandResult {
    out.print_progress(format_args!("Signalling container {id}"));
    let container = field(id);
    let signal = enumeration::<wire::SignalContainerCommand>(signal);
    client.call(&wire::ClientSignalContainerRequest {
        container_id: container,
        command: signal,
        ..Default::default()
    })?;
    out.done(json!({"id": id.to_string(), "signal": name(signal)}))
}
