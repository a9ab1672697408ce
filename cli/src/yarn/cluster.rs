//! `yarn cluster`: lists the cluster's node labels and node attributes.

use clap::ArgGroup;
use serde_json::json;
use spinnery_protocol::wire;

use super::java::name;
use super::{Action, CommandResult, Output, YarnClient};

pub const EXAMPLES: &str = "Example:
  spinnery cluster --list-node-labels";

/// The flags of `yarn cluster`.
#[derive(clap::Args)]
#[command(group = ArgGroup::new("action"), next_help_heading = "Actions")]
pub struct Cluster {
    /// List the labels that nodes may have
    #[arg(long, visible_alias = "lnl", group = "action")]
    list_node_labels: bool,

    /// List the nodes' attributes, which only Apache's ResourceManager has
    #[arg(long, visible_alias = "lna", group = "action")]
    list_node_attributes: bool,
}

impl Action for Cluster {
    fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        if self.list_node_attributes {
            let attributes =
                client.call(&wire::GetClusterNodeAttributesRequest::new())?.node_attributes;
            let fields = attributes.iter().map(|attribute| {
                (
                    attribute.attribute_key.attribute_prefix(),
                    attribute.attribute_key.attribute_name(),
                    name(attribute.attribute_type),
                )
            });
            let lines =
                fields.clone().map(|(prefix, key, kind)| format!("{prefix}/{key}({kind})\n"));
            let objects = fields
                .map(|(prefix, key, kind)| json!({"prefix": prefix, "name": key, "type": kind}));
            return out.show(|| lines.collect::<String>() + "\n", || objects.collect());
        }
        let labels = client.call(&wire::GetClusterNodeLabelsRequest::new())?.node_labels;
        let texts = labels
            .iter()
            .map(|label| format!("<{}:exclusivity={}>", label.name(), label.is_exclusive()));
        let objects = labels
            .iter()
            .map(|label| json!({"name": label.name(), "exclusivity": label.is_exclusive()}));
        out.show(
            || format!("Node Labels: {}\n", Vec::from_iter(texts).join(",")),
            || objects.collect(),
        )
    }
}
