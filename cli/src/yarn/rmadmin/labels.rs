//! The flags of `yarn rmadmin` that add and remove node labels, and assign them to nodes.

use anyhow::{Context, bail, ensure};
use spinnery_protocol::{field, wire};
use spinnery_records::NodeId;

use super::call_silently;
use crate::yarn::{CommandResult, Output, YarnClient, java};

const NO_LABELS: &str = "No cluster node-labels are specified";

/// The flags that change node labels.
#[derive(clap::Args)]
#[command(next_help_heading = "Node labels")]
pub struct Labels {
    /// Add these labels. With (exclusive=false), any application may use the label's idle nodes
    #[arg(long = "addToClusterNodeLabels", value_name = "A,B", group = "action")]
    add: Option<String>,

    /// Remove these labels
    #[arg(long = "removeFromClusterNodeLabels", value_name = "A,B", group = "action")]
    remove: Option<String>,

    /// Give each HOST[:PORT] its label, or none
    #[arg(long = "replaceLabelsOnNode", value_name = "\"HOST=LABEL ...\"", group = "action")]
    replace: Option<String>,

    /// Fail -replaceLabelsOnNode for a node that has not registered
    #[arg(long = "failOnUnknownNodes", requires = "replace")]
    must_be_known: bool,
}

impl Labels {
    pub fn has_action(&self) -> bool {
        self.add.is_some() || self.remove.is_some() || self.replace.is_some()
    }

    pub fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        if let Some(text) = self.replace {
            let mappings = text.split_whitespace().filter(|mapping| !mapping.starts_with('#'));
            let nodes: Vec<_> = mappings.map(parse_node_mapping).collect::<anyhow::Result<_>>()?;
            ensure!(!nodes.is_empty(), "No node-to-labels mappings are specified");
            let must_be_known = Some(self.must_be_known);
            let request = wire::ReplaceLabelsOnNodeRequest {
                node_to_labels: nodes,
                fail_on_unknown_nodes: must_be_known,
                ..Default::default()
            };
            return call_silently(client, out, request);
        }
        let is_removal = self.remove.is_some();
        let listed = Vec::from_iter(self.remove.or(self.add));
        let labels: Vec<_> = java::items(&listed).map(str::to_owned).collect();
        ensure!(!labels.is_empty(), NO_LABELS);
        if is_removal {
            return call_silently(
                client,
                out,
                wire::RemoveFromClusterNodeLabelsRequest {
                    node_labels: labels,
                    ..Default::default()
                },
            );
        }
        let labels = labels.iter().map(|text| parse_label(text)).collect::<anyhow::Result<_>>()?;
        call_silently(
            client,
            out,
            wire::AddToClusterNodeLabelsRequest { node_labels: labels, ..Default::default() },
        )
    }
}

fn parse_label(text: &str) -> anyhow::Result<wire::NodeLabel> {
    let (name, property) = text.split_once('(').unwrap_or((text, ")"));
    let is_exclusive = match &*property.replace(' ', "") {
        ")" | "exclusive=true)" => Some(true),
        "exclusive=false)" => Some(false),
        _ => bail!("{text:?} is neither NAME nor NAME(exclusive=true|false)"),
    };
    Ok(wire::NodeLabel { name: Some(name.trim().to_owned()), is_exclusive, ..Default::default() })
}

/// Parses `HOST[:PORT]=LABEL`. Hadoop 2.6 wrote a comma in place of the `=`. Port 0 stands for
/// every node on the host.
fn parse_node_mapping(mapping: &str) -> anyhow::Result<wire::NodeIdToLabels> {
    let (node, label) = mapping.split_once(['=', ',']).unwrap_or((mapping, ""));
    let id = if node.contains(':') { node.parse()? } else { NodeId::new(node, 0) };
    let id = Some(id).filter(|id| !id.host.is_empty()).context("node name cannot be empty")?;
    let labels: Vec<_> =
        label.split(',').filter(|label| !label.is_empty()).map(str::to_owned).collect();
    ensure!(labels.len() <= 1, "{} labels specified on host={node}; a node has one", labels.len());
    Ok(wire::NodeIdToLabels { node_id: field(&id), node_labels: labels, ..Default::default() })
}
