use std::collections::BTreeMap;
use std::time::Duration;

use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::NodeState;

use super::int;
use crate::Cluster;
use crate::core::{NodeReport, Utilization};

impl Cluster {
    pub fn node_report(&self, node: &NodeReport) -> wire::NodeReport {
        // Hadoop gives port -1 to an excluded host that has never registered.
        let port = |port: u16| if node.id.port == 0 { -1 } else { i32::from(port) };
        let seconds = |timeout: Duration| u32::try_from(timeout.as_secs()).unwrap_or(u32::MAX);
        wire::NodeReport {
            id: field(wire::NodeId { port: Some(port(node.id.port)), ..(&node.id).into() }),
            web_address: Some(format!("{}:{}", node.id.host, port(node.web_port))),
            drain_timeout_seconds: node.drain.and_then(|drain| drain.timeout).map(seconds),
            rack: Some(node.rack.to_string()),
            used: self.amounts(node.used),
            capacity: self.amounts(node.capacity),
            containers: int(node.containers),
            state: enumeration(node.state),
            health_report: Some(node.health.report.clone()),
            health_checked_at: Some(node.health.checked_at.as_i64()),
            labels: Some(node.label.clone())
                .filter(|label| !label.is_empty())
                .into_iter()
                .collect(),
            containers_utilization: field(node.utilization.containers),
            node_utilization: field(node.utilization.whole_node),
            ..Default::default()
        }
    }
}

impl From<Utilization> for wire::Utilization {
    fn from(utilization: Utilization) -> Self {
        wire::Utilization {
            physical_memory_mb: Some(utilization.physical_memory_mb),
            virtual_memory_mb: Some(utilization.virtual_memory_mb),
            cpu: Some(utilization.cpu),
            ..Default::default()
        }
    }
}

pub fn cluster_metrics(counts: &BTreeMap<NodeState, usize>) -> wire::ClusterMetrics {
    let count = |state| int(counts.get(&state).copied().unwrap_or(0));
    let registered = counts.iter().filter(|(state, _)| state.is_active()).map(|(_, count)| count);
    wire::ClusterMetrics {
        nodes: int(registered.sum::<usize>()),
        decommissioned_nodes: count(NodeState::Decommissioned),
        active_nodes: count(NodeState::Running),
        lost_nodes: count(NodeState::Lost),
        unhealthy_nodes: count(NodeState::Unhealthy),
        rebooted_nodes: count(NodeState::Rebooted),
        decommissioning_nodes: count(NodeState::Decommissioning),
        shutdown_nodes: count(NodeState::Shutdown),
        ..Default::default()
    }
}
