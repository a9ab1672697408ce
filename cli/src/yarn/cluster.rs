//! `cluster`.

use clap::ArgGroup;
use serde_json::json;
use spinnery_protocol::wire;

use super::java::name;
use super::{Action, Outcome, Output, Remote};

pub const EXAMPLES: &str = "Example:
  spinnery cluster --list-node-labels";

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
    fn run(self, remote: &mut Remote, out: Output) -> Outcome {
        if self.list_node_attributes {
            let attributes =
                remote.call(&wire::GetClusterNodeAttributesRequest::new())?.node_attributes;
            let each = attributes.iter().map(|it| {
                (
                    it.attribute_key.attribute_prefix(),
                    it.attribute_key.attribute_name(),
                    name(it.attribute_type),
                )
            });
            let lines = each.clone().map(|(prefix, key, kind)| format!("{prefix}/{key}({kind})\n"));
            let objects = each
                .map(|(prefix, key, kind)| json!({"prefix": prefix, "name": key, "type": kind}));
            return out.show(|| lines.collect::<String>() + "\n", || objects.collect());
        }
        let labels = remote.call(&wire::GetClusterNodeLabelsRequest::new())?.node_labels;
        let texts =
            labels.iter().map(|it| format!("<{}:exclusivity={}>", it.name(), it.is_exclusive()));
        let objects =
            labels.iter().map(|it| json!({"name": it.name(), "exclusivity": it.is_exclusive()}));
        out.show(
            || format!("Node Labels: {}\n", Vec::from_iter(texts).join(",")),
            || objects.collect(),
        )
    }
}
