//! What the running containers use, and what could be reclaimed, as the nodes last measured it.
//!
//! Every heartbeat of a Spinnery NodeManager measures all of its containers; Apache's measure none.
//! Scheduling needs none of this, so it is kept here, by the thread that decodes the heartbeat, and
//! never reaches the core. Only a container's last measurement does, along with its end.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::time::Duration;

use dashmap::DashMap;
use spinnery_records::{ApplicationId, ContainerId, ContainerUsage, NodeId, Resources, Timestamp};

/// A node's measurements are dropped when it has sent none for this long.
const MAX_AGE: Duration = Duration::from_secs(120);
const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);

/// The latest measurement of each running container, by node.
#[derive(Default)]
pub struct UsageTable {
    by_node: DashMap<NodeId, NodeMeasurements>,
}

/// What one node, or the whole cluster, reports about reclamation for display only.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ReclamationFigures {
    /// The slack that nodes with reclamation off would have with it on.
    pub potential_slack: Resources,
    /// How many nodes have reclamation off, and report what they would gain by it.
    pub nodes_not_reclaiming: usize,
    /// The memory that the lower tier's containers really use.
    pub lower_tier_used_mb: u64,
    pub lower_tier_used_vcores: f64,
    /// This is left out of the cluster's total.
    pub opportunistic: OpportunisticStatus,
}

/// A node's own count of its lower tier, as in Hadoop's `OpportunisticContainersStatus`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OpportunisticStatus {
    pub running: i32,
    pub queued: i32,
    /// What the running containers were granted, rounded up.
    pub memory_gb: i64,
    pub vcores: i32,
}

/// What several containers really use together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TotalUse {
    pub memory_mb: u64,
    pub cores: f64,
}

impl AddAssign for TotalUse {
    fn add_assign(&mut self, other: TotalUse) {
        self.memory_mb = self.memory_mb.saturating_add(other.memory_mb);
        self.cores += other.cores;
    }
}

struct NodeMeasurements {
    received_at: Timestamp,
    figures: ReclamationFigures,
    containers: Vec<(ContainerId, ContainerUsage)>,
}

impl UsageTable {
    /// Replaces all that is known of a node's containers by what one heartbeat says.
    pub fn replace(
        &self,
        node: &NodeId,
        containers: Vec<(ContainerId, ContainerUsage)>,
        figures: ReclamationFigures,
        now: Timestamp,
    ) {
        if containers.is_empty() && figures == ReclamationFigures::default() {
            self.remove(node);
        } else {
            let measurements = NodeMeasurements { received_at: now, figures, containers };
            self.by_node.insert(node.clone(), measurements);
        }
    }

    pub fn remove(&self, node: &NodeId) {
        self.by_node.remove(node);
    }

    /// One node's figures, which are zero if it has sent none lately.
    pub fn figures_of(&self, node: &NodeId) -> ReclamationFigures {
        self.by_node.get(node).map(|measurements| measurements.figures).unwrap_or_default()
    }

    /// The sum of all nodes' figures.
    pub fn total_figures(&self) -> ReclamationFigures {
        let mut total = ReclamationFigures::default();
        for measurements in &self.by_node {
            total.potential_slack += measurements.figures.potential_slack;
            total.nodes_not_reclaiming += measurements.figures.nodes_not_reclaiming;
            total.lower_tier_used_mb += measurements.figures.lower_tier_used_mb;
            total.lower_tier_used_vcores += measurements.figures.lower_tier_used_vcores;
        }
        total
    }

    /// What each application's measured containers use. It visits every container.
    pub fn by_application(&self) -> HashMap<ApplicationId, TotalUse> {
        let mut totals: HashMap<ApplicationId, TotalUse> = HashMap::new();
        for measurements in &self.by_node {
            for (id, usage) in &measurements.containers {
                let used = TotalUse { memory_mb: usage.memory_mb, cores: usage.cores.into() };
                *totals.entry(id.application()).or_default() += used;
            }
        }
        totals
    }

    pub fn get(&self, node: &NodeId, container: ContainerId) -> Option<ContainerUsage> {
        let measurements = self.by_node.get(node)?;
        measurements.containers.iter().find(|(id, _)| *id == container).map(|&(_, usage)| usage)
    }

    /// Drops the measurements of silent nodes from time to time. It never returns.
    pub async fn expire_periodically(&self, clock: fn() -> Timestamp) {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            self.expire(clock());
        }
    }

    fn expire(&self, now: Timestamp) {
        self.by_node.retain(|_, measurements| now.since(measurements.received_at) < MAX_AGE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_lasts_until_the_next_heartbeat_or_until_it_is_old() {
        let table = UsageTable::default();
        let node = NodeId::new("n", 1);
        let id = ApplicationId { cluster_timestamp: 1, number: 1 }.attempt(1).container(0, 1);
        let usage = ContainerUsage { memory_mb: 10, peak_memory_mb: 30, cores: 0.5 };
        table.replace(&node, vec![(id, usage)], ReclamationFigures::default(), Timestamp(0));
        table.expire(Timestamp(1));
        assert_eq!(table.get(&node, id), Some(usage));
        table.expire(Timestamp(0) + MAX_AGE);
        assert_eq!(table.get(&node, id), None);

        table.replace(&node, vec![(id, usage)], ReclamationFigures::default(), Timestamp(0));
        table.replace(&node, Vec::new(), ReclamationFigures::default(), Timestamp(1));
        assert!(table.by_node.is_empty());
    }

    #[test]
    fn the_total_is_of_the_latest_figures_of_the_nodes_that_still_report() {
        let table = UsageTable::default();
        let figures = |amount: u32| ReclamationFigures {
            potential_slack: Resources::new(amount.into(), 0),
            nodes_not_reclaiming: amount as usize,
            opportunistic: OpportunisticStatus::default(),
            lower_tier_used_mb: amount.into(),
            lower_tier_used_vcores: amount.into(),
        };
        let [a, b] = ["a", "b"].map(|host| NodeId::new(host, 1));
        table.replace(&a, Vec::new(), figures(1), Timestamp(0));
        table.replace(&b, Vec::new(), figures(2), Timestamp(0));
        table.replace(&b, Vec::new(), figures(4), Timestamp(1));
        assert_eq!(table.figures_of(&b), figures(4));
        assert_eq!(table.total_figures(), figures(5));

        table.expire(Timestamp(0) + MAX_AGE);
        assert_eq!(table.figures_of(&a), ReclamationFigures::default());
        assert_eq!(table.total_figures(), figures(4));
    }
}
