use std::collections::BTreeMap;

use spinnery_protocol::{enumeration, field, wire};
use spinnery_records::NodeState;

use super::int;
use crate::Cluster;
use crate::core::{NodeReport, Utilization};

impl Cluster {
    pub fn node_report(&self, node: &NodeReport) -> wire::NodeReport {
        wire::NodeReport {
            id: field(&node.id),
            web_address: Some(format!("{}:{}", node.id.host, node.web_port)),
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
