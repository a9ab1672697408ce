//! Encodes nodes as Hadoop's `NodeReport`, and their counts as `YarnClusterMetrics`.

use std::collections::BTreeMap;
use std::time::Duration;

use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::NodeState;

use super::Encoder;
use super::int;
use crate::core::{NodeReport, Utilization};
use crate::lower_tier::LowerTierSummary;

impl Encoder {
    pub fn node_report(&self, node: &NodeReport) -> wire::NodeReport {
        // Hadoop gives port -1 to an excluded host that has never registered.
        let port = |port: u16| if node.id.port == 0 { -1 } else { i32::from(port) };
        let seconds = |timeout: Duration| u32::try_from(timeout.as_secs()).unwrap_or(u32::MAX);
        wire::NodeReport {
            node_id: field(wire::NodeId { port: Some(port(node.id.port)), ..(&node.id).into() }),
            http_address: Some(format!("{}:{}", node.id.host, port(node.web_port))),
            decommissioning_timeout: node.drain.and_then(|drain| drain.timeout).map(seconds),
            rack_name: Some(node.rack.to_string()),
            used: self.amounts(node.used),
            capability: self.amounts(node.capacity),
            num_containers: int(node.containers),
            node_state: enumeration(node.state),
            health_report: Some(node.health.report.clone()),
            last_health_report_time: Some(node.health.checked_at.as_i64()),
            node_labels: Some(node.label.clone())
                .filter(|label| !label.is_empty())
                .into_iter()
                .collect(),
            containers_utilization: field(node.utilization.containers),
            node_utilization: field(node.utilization.whole_node),
            lower_tier: self.lower_tier(LowerTierSummary::of_node(node)),
            ..Default::default()
        }
    }
}

impl From<Utilization> for wire::ResourceUtilization {
    fn from(utilization: Utilization) -> Self {
        wire::ResourceUtilization {
            pmem: Some(utilization.physical_memory_mb),
            vmem: Some(utilization.virtual_memory_mb),
            cpu: Some(utilization.cpu),
            ..Default::default()
        }
    }
}

pub fn cluster_metrics(counts: &BTreeMap<NodeState, usize>) -> wire::YarnClusterMetrics {
    let count = |state| int(counts.get(&state).copied().unwrap_or(0));
    let registered = counts.iter().filter(|(state, _)| state.is_active()).map(|(_, count)| count);
    wire::YarnClusterMetrics {
        num_node_managers: int(registered.sum::<usize>()),
        num_decommissioned_nms: count(NodeState::Decommissioned),
        num_active_nms: count(NodeState::Running),
        num_lost_nms: count(NodeState::Lost),
        num_unhealthy_nms: count(NodeState::Unhealthy),
        num_rebooted_nms: count(NodeState::Rebooted),
        num_decommissioning_nms: count(NodeState::Decommissioning),
        num_shutdown_nms: count(NodeState::Shutdown),
        ..Default::default()
    }
}
