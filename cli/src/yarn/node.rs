//! `node`.

use anyhow::ensure;
use clap::ArgGroup;
use protobuf::{Enum, MessageField};
use serde_json::{Value, json};
use spinnery_protocol::wire::{self, NodeState};

use super::java::{self, name};
use super::{Action, Outcome, Output, Remote};

pub const EXAMPLES: &str = "Examples:
  spinnery node -list -states UNHEALTHY,LOST
  spinnery node -list -all --json
  spinnery node -status worker7.example.com:45454";

const COLUMNS: [usize; 4] = [16, 15, 17, 28];

#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Node {
    /// List the running nodes
    #[arg(long, group = "action")]
    list: bool,

    /// Show one
    #[arg(long, value_name = "HOST:PORT", group = "action")]
    status: Option<String>,

    /// Those in any state
    #[arg(long, help_heading = "With -list")]
    all: bool,

    /// Of NEW, RUNNING, UNHEALTHY, DECOMMISSIONING, DECOMMISSIONED, LOST, REBOOTED and SHUTDOWN
    #[arg(long, value_name = "A,B", num_args = 1.., help_heading = "With -list")]
    states: Vec<String>,

    /// Add their resources and labels
    #[arg(long = "showDetails", help_heading = "With -list")]
    show_details: bool,
}

impl Action for Node {
    fn run(self, remote: &mut Remote, out: Output) -> Outcome {
        if let Some(id) = &self.status {
            return status(remote, out, id);
        }
        let mut states = if self.all { NodeState::VALUES.to_vec() } else { Vec::new() };
        for word in java::items(&self.states).filter(|_| !self.all) {
            let Some(state) = java::named(word) else {
                return out.refuse(format_args!(
                    "The node state {word} is invalid.\n\
                     The valid node state can be one of the following: {}.",
                    java::names(NodeState::VALUES).join(",")
                ));
            };
            states.push(state);
        }
        let reports =
            remote.nodes(if states.is_empty() { &[NodeState::NS_RUNNING] } else { &states })?;
        out.show(|| table(&reports, self.show_details), || reports.iter().map(to_json).collect())
    }
}

fn table(reports: &[wire::NodeReport], with_details: bool) -> String {
    let mut text = format!("Total Nodes:{}\n", reports.len());
    let header = ["Node-Id", "Node-State", "Node-Http-Address", "Number-of-Running-Containers"];
    text += &java::row(COLUMNS, header);
    for it in reports {
        let web = it.http_address().to_owned();
        let containers = it.num_containers().to_string();
        text +=
            &java::row(COLUMNS, [java::node(&it.node_id), name(it.node_state), web, containers]);
        if with_details {
            text += "Detailed Node Information :\n";
            text += &java::fields(&[
                ("Configured Resources", &java::resources(&it.capability)),
                ("Allocated Resources", &it.used.as_ref().map(java::resources).unwrap_or_default()),
                ("Resource Utilization by Node", &utilization(&it.node_utilization)),
                ("Resource Utilization by Containers", &utilization(&it.containers_utilization)),
                ("Node-Labels", &it.node_labels.join(",")),
            ]);
        }
    }
    text
}

/// As in `NodeCLI.printNodeStatus`, an unknown node is no failure, unless JSON is asked for.
fn status(remote: &mut Remote, out: Output, id: &str) -> Outcome {
    let has_port = id.rsplit_once(':').is_some_and(|(_, port)| port.parse::<i32>().is_ok());
    ensure!(has_port, "{id:?} is not a node's id, which is HOST:PORT as `node -list` shows it");
    let reports = remote.nodes(NodeState::VALUES)?;
    match reports.iter().find(|report| java::node(&report.node_id) == id) {
        Some(report) => out.show(|| describe(report), || to_json(report)),
        None => out
            .refuse(format_args!("Could not find the node report for node id : {id}"))
            .map(|status| if out.json { status } else { 0 }),
    }
}

fn describe(it: &wire::NodeReport) -> String {
    let checked = java::local(it.last_health_report_time());
    let clock = checked.strftime("%a %d/%b/%y %I:%M:%S");
    let zone = checked.strftime("%Z");
    let fields = java::fields(&[
        ("Node-Id", &java::node(&it.node_id)),
        ("Rack", &it.rack_name()),
        ("Node-State", &name(it.node_state)),
        ("Node-Http-Address", &it.http_address()),
        ("Last-Health-Update", &format!("{clock}:{:02}{zone}", checked.millisecond())),
        ("Health-Report", &it.health_report()),
        ("Containers", &it.num_containers()),
        ("Memory-Used", &format!("{}MB", it.used.memory())),
        ("Memory-Capacity", &format!("{}MB", it.capability.memory())),
        ("CPU-Used", &format!("{} vcores", it.used.virtual_cores())),
        ("CPU-Capacity", &format!("{} vcores", it.capability.virtual_cores())),
        ("Node-Labels", &it.node_labels.join(",")),
        ("Node Attributes", &""),
        ("Resource Utilization by Node", &utilization(&it.node_utilization)),
        ("Resource Utilization by Containers", &utilization(&it.containers_utilization)),
    ]);
    format!("Node Report : \n{fields}\n")
}

fn utilization(measured: &MessageField<wire::ResourceUtilization>) -> String {
    measured.as_ref().map_or_else(String::new, |it| {
        let physical = it.pmem();
        let all = it.vmem();
        format!("PMem:{physical} MB, VMem:{all} MB, VCores:{}", java::float(it.cpu()))
    })
}

fn to_json(it: &wire::NodeReport) -> Value {
    let measured = |it: &wire::ResourceUtilization| {
        json!({
            "physicalMemoryMB": it.pmem(),
            "virtualMemoryMB": it.vmem(),
            "vCores": java::number(it.cpu()),
        })
    };
    json!({
        "id": java::node(&it.node_id),
        "state": name(it.node_state),
        "rack": it.rack_name(),
        "nodeHttpAddress": it.http_address(),
        "nodeLabels": it.node_labels,
        "numContainers": it.num_containers(),
        "usedResources": java::resources_json(&it.used),
        "totalResources": java::resources_json(&it.capability),
        "healthReport": it.health_report(),
        "lastHealthUpdate": it.last_health_report_time(),
        "nodeUtilization": it.node_utilization.as_ref().map(measured),
        "containersUtilization": it.containers_utilization.as_ref().map(measured),
    })
}
