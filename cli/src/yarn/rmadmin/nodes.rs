//! The flags of `yarn rmadmin` that decommission nodes and change their resources.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use spinnery_conf::parse_amount;
use spinnery_protocol::wire::refresh_nodes_request::DecommissionType;
use spinnery_protocol::wire::update_node_resource_request::{NodeResourceMap, ResourceOption};
use spinnery_protocol::{Typed, enumeration, field, wire};
use spinnery_records::{NodeId, ResourceTypes, Resources};

use super::{call_silently, print_warnings, refresh, refreshed};
use crate::yarn::{CommandResult, Output, YarnClient, java};

/// How much longer than the timeout the ResourceManager gets to finish decommissioning by itself.
const GRACE_SECONDS: i64 = 5;
const NO_LIMIT: i32 = -1;

/// The flags that decommission or resize nodes.
#[derive(clap::Args)]
#[command(next_help_heading = "Nodes")]
pub struct Nodes {
    /// Reload the include and exclude files, and decommission excluded nodes at once
    #[arg(long = "refreshNodes", group = "action")]
    refresh: bool,

    /// Drain excluded nodes first, for this long unless the exclude file gives a timeout [default: no limit]
    #[arg(short, long, value_name = "SECONDS", num_args = 0..=1, default_missing_value = "-1")]
    #[arg(allow_negative_numbers = true, requires_all = ["refresh", "tracker"])]
    graceful: Option<String>,

    /// With -g, wait until the nodes are decommissioned
    #[arg(long, group = "tracker")]
    client: bool,

    /// With -g, return at once and let the ResourceManager track the timeout
    #[arg(long, group = "tracker")]
    server: bool,

    /// Reload dynamic-resources.xml
    #[arg(long = "refreshNodesResources", group = "action")]
    sizes: bool,

    /// Resize a node. SIZE is `MB VCORES` or `memory-mb=8Gi,vcores=4,...`. An optional timeout in
    /// milliseconds may follow, after which containers that no longer fit are killed
    #[arg(long = "updateNodeResource", value_names = ["HOST:PORT", "SIZE"], num_args = 2..=4)]
    #[arg(allow_negative_numbers = true, group = "action")]
    resize: Vec<String>,
}

impl Nodes {
    pub fn has_action(&self) -> bool {
        self.refresh || self.sizes || !self.resize.is_empty()
    }

    pub fn run(self, client: &mut YarnClient, out: Output) -> CommandResult {
        if let [node, size @ ..] = &self.resize[..] {
            let size = field(parse_resource_option(size, &client.settings.resource_types)?);
            let node = NodeResourceMap {
                node_id: field(&node.parse::<NodeId>()?),
                resource_option: size,
                ..Default::default()
            };
            let request = wire::UpdateNodeResourceRequest {
                node_resource_map: vec![node],
                ..Default::default()
            };
            return call_silently(client, out, request);
        }
        if self.sizes {
            return refresh(client, out, wire::RefreshNodesResourcesRequest::new());
        }
        let Some(text) = self.graceful else {
            return refresh(client, out, refresh_request(DecommissionType::NORMAL, None));
        };
        let seconds = text.parse().ok().filter(|&seconds| seconds >= NO_LIMIT);
        let seconds = seconds.with_context(|| format!("Invalid timeout specified : {text}"))?;
        if self.server {
            return refresh(
                client,
                out,
                refresh_request(DecommissionType::GRACEFUL, Some(seconds)),
            );
        }
        let reply =
            client.call_admin(&refresh_request(DecommissionType::GRACEFUL, Some(seconds)))?;
        print_warnings(&reply);
        refreshed(out, await_drain(client, out, seconds)?, &reply)
    }
}

fn refresh_request(
    kind: DecommissionType,
    timeout_seconds: Option<i32>,
) -> wire::RefreshNodesRequest {
    wire::RefreshNodesRequest {
        decommission_type: enumeration(kind),
        decommission_timeout: timeout_seconds,
        ..Default::default()
    }
}

/// Waits until no node is decommissioning, and forces the rest out after the timeout. Returns the
/// `result` for `--json`.
fn await_drain(client: &mut YarnClient, out: Output, seconds: i32) -> anyhow::Result<&'static str> {
    let limit = if seconds == NO_LIMIT { i64::MAX } else { i64::from(seconds) + GRACE_SECONDS };
    for waited in 0..limit {
        sleep(Duration::from_secs(1));
        let nodes = client
            .call_admin(&wire::CheckForDecommissioningNodesRequest::new())?
            .decommissioning_nodes;
        if nodes.is_empty() {
            out.print_progress(format_args!(
                "Graceful decommissioning completed in {waited} seconds."
            ));
            return Ok("SUCCEEDED");
        }
        let nodes: Vec<_> = nodes.iter().map(java::node).collect();
        out.print_progress(format_args!("Nodes '{}' are still decommissioning.", nodes.join(",")));
    }
    out.print_progress(format_args!(
        "Graceful decommissioning not completed in {seconds} seconds, issuing forceful \
         decommissioning command."
    ));
    client.call_admin(&refresh_request(DecommissionType::FORCEFUL, None))?;
    Ok("FORCED")
}

fn parse_resource_option(args: &[String], types: &ResourceTypes) -> anyhow::Result<ResourceOption> {
    let amount = |index, text: &str| parse_amount(types, index, text).map_err(anyhow::Error::msg);
    let (capacity, timeout) = match args {
        [named, timeout @ ..] if named.contains('=') && timeout.len() < 2 => {
            let mut capacity = Resources::ZERO;
            let mut given = Vec::new();
            for pair in named.split(',') {
                let (name, text) =
                    pair.split_once('=').with_context(|| format!("{pair:?} lacks ="))?;
                let unknown = || format!("Invalid resource type: {name}. Not allowed.");
                let index = types.index_of(name.trim()).with_context(unknown)?;
                capacity[index] = amount(index, text)?;
                given.push(index);
            }
            // Hadoop treats an omitted resource as 0, and the node would then run nothing.
            let has_both = given.contains(&Resources::MEMORY) && given.contains(&Resources::VCORES);
            ensure!(has_both, "a size needs both memory-mb and vcores");
            (capacity, timeout)
        }
        [memory, vcores, timeout @ ..] => {
            let memory = amount(Resources::MEMORY, memory)?;
            (Resources::new(memory, amount(Resources::VCORES, vcores)?), timeout)
        }
        _ => bail!("a size is `MB VCORES`, or such as memory-mb=8Gi,vcores=4"),
    };
    let timeout = timeout.first().map_or(Ok(NO_LIMIT), |text| text.parse());
    Ok(ResourceOption {
        resource: field(wire::Resource::encode(&capacity, types)),
        over_commit_timeout: Some(timeout.context("the timeout is not a number of milliseconds")?),
        ..Default::default()
    })
}
