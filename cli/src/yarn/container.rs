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
            (.., [id]) => signal(remote, out, id.parse()?, wire::Signal::OUTPUT_THREAD_DUMP),
            (.., [id, word]) => {
                let known = java::names(wire::Signal::VALUES).join(", ");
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
    Ok(remote.call(&wire::ContainersRequest { attempt: field(id), ..Default::default() })?.reports)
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
            &it.id.decode().to_string(),
            &java::time(it.created_at()),
            &java::time(it.finished_at()),
            &name(it.state),
            &java::node(&it.node),
            it.node_web_address.as_deref().unwrap_or("N/A"),
            or_null(&it.log_url),
        ];
        text += &java::row(COLUMNS, cells);
    }
    text
}

fn status(remote: &mut Remote, out: Output, id: ContainerId) -> Outcome {
    let error =
        match remote.call(&wire::ContainerRequest { container: field(id), ..Default::default() }) {
            Ok(reply) => return out.show(|| describe(&reply.report), || to_json(&reply.report)),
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
        ("Container-Id", &it.id.decode()),
        ("Start-Time", &it.created_at()),
        ("Finish-Time", &it.finished_at()),
        ("State", &name(it.state)),
        ("Execution-Type", &name(EnumOrUnknown::new(it.execution_type()))),
        ("LOG-URL", &or_null(&it.log_url)),
        ("Host", &java::node(&it.node)),
        ("NodeHttpAddress", &it.node_web_address.as_deref().unwrap_or("N/A")),
        ("ExposedPorts", &it.exposed_ports()),
        ("Diagnostics", &or_null(&it.diagnostics)),
    ]);
    format!("Container Report : \n{fields}")
}

fn to_json(it: &wire::ContainerReport) -> Value {
    json!({
        "id": it.id.decode().to_string(),
        "state": name(it.state),
        "allocatedResources": java::resources_json(&it.resources),
        "priority": it.priority.value(),
        "nodeId": java::node(&it.node),
        "nodeHttpAddress": it.node_web_address,
        "logUrl": it.log_url,
        "startedTime": it.created_at(),
        "finishedTime": it.finished_at(),
        "diagnostics": it.diagnostics,
    })
}

fn signal(remote: &mut Remote, out: Output, id: ContainerId, signal: wire::Signal) -> Outcome {
    out.say(format_args!("Signalling container {id}"));
    let (container, signal) = (field(id), enumeration::<wire::Signal>(signal));
    remote.call(&wire::RelaySignalRequest { container, signal, ..Default::default() })?;
    out.done(json!({"id": id.to_string(), "signal": name(signal)}))
}
