//! `yarn node`: lists and shows nodes.

use anyhow::ensure;
use clap::ArgGroup;
use protobuf::{Enum, MessageField};
use serde_json::{Value, json};
use spinnery_protocol::wire::{self, NodeState};

use super::java::{self, name};
use super::{Action, CommandResult, Output, YarnClient, lower_tier};

pub const EXAMPLES: &str = "Examples:
  spinnery node -list -states UNHEALTHY,LOST
  spinnery node -list -all --json
  spinnery node -status worker7.example.com:45454";

const COLUMNS: [usize; 4] = [16, 15, 17, 28];

/// The flags of `yarn node`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Node {
    /// List the running nodes
    #[arg(long, group = "action")]
    list: bool,

    /// Show a node's report
    #[arg(long, value_name = "HOST:PORT", group = "action")]
    status: Option<String>,

    /// List the nodes in any state
    #[arg(long, help_heading = "With -list")]
    all: bool,

    /// Any of NEW, RUNNING, UNHEALTHY, DECOMMISSIONING, DECOMMISSIONED, LOST, REBOOTED and SHUTDOWN
    #[arg(long, value_name = "A,B", num_args = 1.., help_heading = "With -list")]
    states: Vec<String>,

    /// Also show each node's resources and labels
    #[arg(long = "showDetails", help_heading = "With -list")]
    show_details: bool,
}

impl Action for Node {
    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        if let Some(id) = &self.status {
            return status(client, out, id);
        }
        let mut states = if self.all { NodeState::VALUES.to_vec() } else { Vec::new() };
        let state_names = if self.all { &[] } else { &self.states[..] };
        for state_name in java::items(state_names) {
            let Some(state) = java::named(state_name) else {
                return out.refuse(format_args!(
                    "The node state {state_name} is invalid.\n\
                     The valid node state can be one of the following: {}.",
                    java::names(NodeState::VALUES).join(",")
                ));
            };
            states.push(state);
        }
        let reports =
            client.nodes(if states.is_empty() { &[NodeState::NS_RUNNING] } else { &states })?;
        out.show(|| table(&reports, self.show_details), || reports.iter().map(to_json).collect())
    }
}

fn table(reports: &[wire::NodeReport], with_details: bool) -> String {
    let mut text = format!("Total Nodes:{}\n", reports.len());
    let header = ["Node-Id", "Node-State", "Node-Http-Address", "Number-of-Running-Containers"];
    text += &java::row(COLUMNS, header);
    for report in reports {
        let web = report.http_address().to_owned();
        let containers = report.num_containers().to_string();
        text += &java::row(
            COLUMNS,
            [java::node(&report.node_id), name(report.node_state), web, containers],
        );
        if with_details {
            text += "Detailed Node Information :\n";
            text += &java::fields(&[
                ("Configured Resources", &java::resources(&report.capability)),
                (
                    "Allocated Resources",
                    &report.used.as_ref().map(java::resources).unwrap_or_default(),
                ),
                ("Resource Utilization by Node", &utilization(&report.node_utilization)),
                (
                    "Resource Utilization by Containers",
                    &utilization(&report.containers_utilization),
                ),
                ("Node-Labels", &report.node_labels.join(",")),
            ]);
            text += &lower_tier::fields(&report.lower_tier);
        }
    }
    text
}

/// Shows one node. As in `NodeCLI.printNodeStatus`, an unknown node is not a failure, unless JSON
/// is requested.
fn status(client: &mut YarnClient, out: Output, id: &str) -> CommandResult {
    let has_port = id.rsplit_once(':').is_some_and(|(_, port)| port.parse::<i32>().is_ok());
    ensure!(has_port, "{id:?} is not a node's id, which is HOST:PORT as `node -list` shows it");
    let reports = client.nodes(NodeState::VALUES)?;
    match reports.iter().find(|report| java::node(&report.node_id) == id) {
        Some(report) => out.show(|| describe(report), || to_json(report)),
        None => out
            .refuse(format_args!("Could not find the node report for node id : {id}"))
            .map(|status| if out.json { status } else { 0 }),
    }
}

fn describe(report: &wire::NodeReport) -> String {
    let checked = java::local(report.last_health_report_time());
    let clock = checked.strftime("%a %d/%b/%y %I:%M:%S");
    let zone = checked.strftime("%Z");
    let fields = java::fields(&[
        ("Node-Id", &java::node(&report.node_id)),
        ("Rack", &report.rack_name()),
        ("Node-State", &name(report.node_state)),
        ("Node-Http-Address", &report.http_address()),
        ("Last-Health-Update", &format!("{clock}:{:02}{zone}", checked.millisecond())),
        ("Health-Report", &report.health_report()),
        ("Containers", &report.num_containers()),
        ("Memory-Used", &format!("{}MB", report.used.memory())),
        ("Memory-Capacity", &format!("{}MB", report.capability.memory())),
        ("CPU-Used", &format!("{} vcores", report.used.virtual_cores())),
        ("CPU-Capacity", &format!("{} vcores", report.capability.virtual_cores())),
        ("Node-Labels", &report.node_labels.join(",")),
        ("Node Attributes", &""),
        ("Resource Utilization by Node", &utilization(&report.node_utilization)),
        ("Resource Utilization by Containers", &utilization(&report.containers_utilization)),
    ]);
    format!("Node Report : \n{fields}{}\n", lower_tier::fields(&report.lower_tier))
}

fn utilization(measured: &MessageField<wire::ResourceUtilization>) -> String {
    measured.as_ref().map_or_else(String::new, |usage| {
        let physical = usage.pmem();
        let virtual_memory = usage.vmem();
        format!("PMem:{physical} MB, VMem:{virtual_memory} MB, VCores:{}", java::float(usage.cpu()))
    })
}

fn to_json(report: &wire::NodeReport) -> Value {
    let measured = |usage: &wire::ResourceUtilization| {
        json!({
            "physicalMemoryMB": usage.pmem(),
            "virtualMemoryMB": usage.vmem(),
            "vCores": java::number(usage.cpu()),
        })
    };
    let object = json!({
        "id": java::node(&report.node_id),
        "state": name(report.node_state),
        "rack": report.rack_name(),
        "nodeHttpAddress": report.http_address(),
        "nodeLabels": report.node_labels,
        "numContainers": report.num_containers(),
        "usedResources": java::resources_json(&report.used),
        "totalResources": java::resources_json(&report.capability),
        "healthReport": report.health_report(),
        "lastHealthUpdate": report.last_health_report_time(),
        "nodeUtilization": report.node_utilization.as_ref().map(measured),
        "containersUtilization": report.containers_utilization.as_ref().map(measured),
    });
    lower_tier::add_to_json(object, &report.lower_tier)
}
